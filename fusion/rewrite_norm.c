// Puts norms where they can share a group with their readers.
#include "fusion/group.h"
#include "fusion/rewrite.h"

static bool are_of_a_kind(const struct rewriter *rewriter, int a, int b) {
    return node_at(rewriter, a)->op == node_at(rewriter, b)->op &&
           is_quantised(source_at(rewriter, a, 0)->layout.type) == is_quantised(source_at(rewriter, b, 0)->layout.type);
}

static bool could_take_norm(const struct rewriter *rewriter, int reader, int weighted) {
    const struct node *product = node_at(rewriter, reader);
    if (!op_is_product(product->op) || source_at(rewriter, reader, 0)->root == weighted)
        return false;
    const struct node *x = source_at(rewriter, reader, 1);
    return x->root == weighted && x->offset == 0 && layout_is_contiguous(&x->layout) &&
           same_shape(&x->layout, &node_at(rewriter, weighted)->layout) &&
           product->layout.ne[2] * product->layout.ne[3] == 1 && product->layout.ne[1] <= MOST_NORMED_EXPERTS;
}

static int add_like(struct rewriter *rewriter, int model, int x, int y) {
    struct node_request request = node_request(node_at(rewriter, model)->op);
    request.params = node_at(rewriter, model)->params;
    request.sources[0] = x;
    request.sources[1] = y;
    return add_in_place_of(rewriter, model, &request);
}

// The copy stands just before the product, and has a row for each of its columns.
static int repeat_norm(struct rewriter *rewriter, int norm, int weighted, int product) {
    int first = rewriter->graph->count;
    struct layout rows = source_at(rewriter, norm, 0)->layout;
    rows.ne[1] = node_at(rewriter, product)->layout.ne[1];
    rows.nb[1] = 0;
    int copy = add_like(rewriter, norm, graph_view(rewriter->graph, source_of(rewriter, norm, 0), &rows, 0), NO_NODE);
    copy = add_like(rewriter, weighted, copy, source_of(rewriter, weighted, 1));
    follow_with_added(rewriter, product - 1, first);
    return copy;
}

// A mat-vec can take over the norm before it only if nothing else needs the result. Where products that cannot share a
// launch read one token's norm, as a router and its experts do, each kind gets a norm of its own to take over.
void rewrite_norm(struct rewriter *rewriter, int norm) {
    const struct node *node = node_at(rewriter, norm);
    if (node->op != OP_RMS_NORM || node->root != norm || layout_elements(&node->layout) != node->layout.ne[0] ||
        node->layout.type != SINTER_F32)
        return;
    int weighted = sole_reader(rewriter, norm, 0), readers[MOST_READERS], inputs[MOST_READERS] = {NO_NODE};
    if (weighted == NO_NODE || node_at(rewriter, weighted)->op != OP_MUL || !reads_whole(rewriter, weighted, 0, norm) ||
        node_at(rewriter, weighted)->layout.type != SINTER_F32)
        return;
    int count = private_readers(rewriter, weighted, readers);
    bool suits = count > 1 && node_at(rewriter, readers[0])->op == OP_MUL_MAT;
    for (int r = 0; r < count && suits; r++)
        suits = could_take_norm(rewriter, readers[r], weighted);
    if (!suits || !stays_unchanged(rewriter, source_of(rewriter, norm, 0), norm, readers[count - 1]) ||
        !stays_unchanged(rewriter, source_of(rewriter, weighted, 1), weighted, readers[count - 1]))
        return;
    for (int r = 1; r < count; r++) {
        int like = 0;
        while (!are_of_a_kind(rewriter, readers[like], readers[r]) ||
               node_at(rewriter, readers[like])->layout.ne[1] != node_at(rewriter, readers[r])->layout.ne[1])
            like++;
        inputs[r] = like == r ? repeat_norm(rewriter, norm, weighted, readers[r]) : inputs[like];
        if (inputs[r] != NO_NODE) {
            node_at(rewriter, readers[r])->sources[1] = inputs[r];
            note_rewrite(rewriter, readers[r], REWRITE_OWN_NORM, NULL);
        }
    }
}

// A host orders nodes depth first, so it makes a norm's modulation between the norm and the ops that apply it. The norm
// is moved past that, where those ops can join it.
void rewrite_late_norm(struct rewriter *rewriter, int norm) {
    const struct node *node = node_at(rewriter, norm);
    int readers[MOST_READERS];
    int count = node->op == OP_NORM || node->op == OP_RMS_NORM ? private_readers(rewriter, norm, readers) : 0;
    if (!count || node_at(rewriter, readers[0])->op != OP_MUL || !reads_whole(rewriter, readers[0], 0, norm))
        return;
    const struct node *gain = source_at(rewriter, readers[0], 1);
    if (gain->root <= norm || layout_elements(&gain->layout) == layout_elements(&node->layout) ||
        !node_has_work(rewriter->graph, gain->root) ||
        !stays_unchanged(rewriter, source_of(rewriter, norm, 0), norm, readers[0]))
        return;
    const struct node early = *node;
    struct node_request request = node_request(early.op);
    request.params = early.params;
    request.sources[0] = source_of(rewriter, norm, 0);
    request.layout = &early.layout;
    int late = add_in_place_of(rewriter, norm, &request);
    if (late == NO_NODE)
        return;
    node_at(rewriter, late)->buffer = early.buffer;
    node_at(rewriter, late)->home = early.home;
    note_rewrite(rewriter, late, REWRITE_LATE_NORM, NULL);
    follow_with_added(rewriter, readers[0] - 1, late);
    for (int r = 0; r < count; r++) {
        for (int s = 0; s < MAX_SOURCES; s++) {
            if (node_at(rewriter, readers[r])->sources[s] == NO_NODE ||
                source_at(rewriter, readers[r], s)->root != norm)
                continue;
            const struct node read = *source_at(rewriter, readers[r], s);
            int view = graph_view(rewriter->graph, late, &read.layout, read.offset);
            node_at(rewriter, readers[r])->sources[s] = view;
        }
    }
    drop_node(rewriter, norm);
}
