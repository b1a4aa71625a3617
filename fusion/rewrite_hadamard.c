// A product with a Hadamard matrix needs neither the matrix nor any multiplication.
#include "fusion/rewrite.h"

void rewrite_hadamard(struct rewriter *rewriter, int node) {
    const struct node *product = node_at(rewriter, node);
    if (product->op != OP_MUL_MAT || !product->params.precision.is_hadamard || product->root != node)
        return;
    struct layout result = product->layout;
    struct node_request request = node_request(OP_HADAMARD);
    request.sources[0] = source_of(rewriter, node, 1);
    request.layout = &result;
    const char *refusal = why_invalid(rewriter, &request);
    note_rewrite(rewriter, node, REWRITE_HADAMARD, refusal);
    if (!refusal)
        replace_node(rewriter, node, &request);
}
