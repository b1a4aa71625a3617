// A language model's last layer keeps only the tokens whose logits are wanted, just after a product. Taking those first
// spares the others' work, and lets the ops after the product join it as they do in every other layer.
#include "fusion/rewrite.h"

#include "fusion/group.h"

static const char *find_refusal(const struct rewriter *rewriter, int product, int gather) {
    int weights = source_of(rewriter, product, 0), input = source_of(rewriter, product, 1);
    const struct layout *all = &node_at(rewriter, input)->layout;
    if (sole_reader(rewriter, product, 0) != gather)
        return "the whole product is kept or read elsewhere";
    if (!is_float(all->type) || all->ne[2] != 1 || all->ne[3] != 1)
        return "the input is not one matrix of floats";
    if (node_at(rewriter, gather)->layout.ne[1] > all->ne[1])
        return "more rows are taken than there are";
    if (!stays_unchanged(rewriter, weights, product, gather) || !stays_unchanged(rewriter, input, product, gather))
        return "a source of the product changes meanwhile";
    return NULL;
}

// A mat-vec may round its input to 8 bits, which a GEMM on tensor cores would not have done.
static bool would_lose_bits(const struct rewriter *rewriter, int product, const struct layout *result) {
    struct op_call call = node_call(rewriter->graph, node_at(rewriter, product));
    return is_quantised(call.sources[0]->type) && product_precision(&call) == PRECISION_Q8 &&
           call.sources[1]->ne[1] > MATVEC_COLUMNS && result->ne[1] <= MATVEC_COLUMNS;
}

void rewrite_rows(struct rewriter *rewriter, int gather) {
    if (node_at(rewriter, gather)->op != OP_GET_ROWS || node_at(rewriter, gather)->root != gather)
        return;
    int product = source_at(rewriter, gather, 0)->root, first = rewriter->graph->count;
    if (node_at(rewriter, product)->op != OP_MUL_MAT || !reads_whole(rewriter, gather, 0, product))
        return;
    const char *refusal = find_refusal(rewriter, product, gather);
    note_rewrite(rewriter, gather, REWRITE_ROWS, refusal);
    if (refusal)
        return;
    struct layout result = node_at(rewriter, gather)->layout;
    struct node_request rows = node_request(OP_GET_ROWS), fewer = node_request(OP_MUL_MAT);
    rows.sources[0] = source_of(rewriter, product, 1);
    rows.sources[1] = source_of(rewriter, gather, 1);
    fewer.params = node_at(rewriter, product)->params;
    if (would_lose_bits(rewriter, product, &result))
        fewer.params.precision.input = PRECISION_F16;
    fewer.layout = &result;
    fewer.sources[0] = source_of(rewriter, product, 0);
    fewer.sources[1] = graph_add(rewriter->graph, &rows);
    if (fewer.sources[1] == NO_NODE)
        return;
    precede_with_added(rewriter, gather, first);
    replace_node(rewriter, gather, &fewer);
    drop_node(rewriter, product);
}
