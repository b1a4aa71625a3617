// A product, a softmax and a second product become attention, which never stores the scores.
#include "fusion/rewrite.h"

enum { MOST_LINKS = 6 };

static const int transposed[4] = {1, 0, 2, 3};

// The nodes from the scores to the weights.
struct chain {
    int links[MOST_LINKS], count;
    int mask, sinks;
    struct softmax_params params;
};

// Returns the second product, or NO_NODE.
static int follow_scores(const struct rewriter *rewriter, int scores, struct chain *chain) {
    *chain = (struct chain){{scores}, 1, NO_NODE, NO_NODE, {.scale = 1}};
    for (int last = scores; chain->count < MOST_LINKS;) {
        int next = sole_reader(rewriter, last, 0);
        const struct node *node = next == NO_NODE ? NULL : node_at(rewriter, next);
        if (!node || !reads_whole(rewriter, next, 0, last) || node->layout.type != SINTER_F32 ||
            !same_shape(&node->layout, &node_at(rewriter, scores)->layout) ||
            (node->root != next && node->root != node_at(rewriter, last)->root))
            return NO_NODE;
        chain->links[chain->count++] = last = next;
        bool masked = chain->mask != NO_NODE;
        if (node->op == OP_SCALE && node->params.k[1] == 0 && !masked) {
            chain->params.scale *= node->params.k[0];
        } else if (node->op == OP_ADD && !masked) {
            chain->mask = source_of(rewriter, next, 1);
        } else if (node->op == OP_SOFT_MAX &&
                   (!masked || (node->params.softmax.scale == 1 && node->sources[1] == NO_NODE))) {
            chain->params.scale *= node->params.softmax.scale;
            chain->params.max_bias = masked ? 0 : node->params.softmax.max_bias;
            chain->mask = masked ? chain->mask : source_of(rewriter, next, 1);
            chain->sinks = source_of(rewriter, next, 2);
            int product = sole_reader(rewriter, next, 1);
            bool found = product != NO_NODE && node_at(rewriter, product)->op == OP_MUL_MAT &&
                         node_at(rewriter, product)->root == product && reads_whole(rewriter, product, 1, next);
            return found ? product : NO_NODE;
        } else {
            return NO_NODE;
        }
    }
    return NO_NODE;
}

// The copy that transposes the values for this product alone, or NO_NODE.
static int transposing_copy(const struct rewriter *rewriter, int product) {
    const struct node *values = node_at(rewriter, source_of(rewriter, product, 0)),
                      *copy = node_at(rewriter, values->root);
    if (copy->op != OP_CPY || sole_reader(rewriter, values->root, 0) != product)
        return NO_NODE;
    const struct layout *from = &node_at(rewriter, source_of(rewriter, values->root, 0))->layout;
    bool whole = layout_is_contiguous(&values->layout) && layout_is_contiguous(&copy->layout) &&
                 values->layout.type == copy->layout.type && !is_quantised(from->type) &&
                 layout_elements(&values->layout) == layout_elements(&copy->layout);
    return whole && from->ne[0] == values->layout.ne[0] && from->ne[1] == values->layout.ne[1] ? values->root : NO_NODE;
}

// A copy that puts the heads of each query side by side, as attention does by itself; else the product.
static int last_node(const struct rewriter *rewriter, int product, const struct layout *result) {
    int copy = sole_reader(rewriter, product, 0);
    const struct node *node = copy == NO_NODE ? NULL : node_at(rewriter, copy);
    if (!node || node->op != OP_CPY || node->root != copy || node->layout.type != SINTER_F32 ||
        !layout_is_contiguous(&node->layout))
        return product;
    struct operand read = make_operand(rewriter->graph, source_of(rewriter, copy, 0), ACCESS_READ);
    struct index_map wanted = {0};
    map_repeated(&read, read.ne);
    for (int d = 0; d < 4; d++)
        map_append(&wanted, result->ne[d], result->nb[d] / (int64_t)sizeof(float));
    return read.type == SINTER_F32 && map_equal(&read.map, &wanted) ? copy : product;
}

static int mask_for_every_query(struct rewriter *rewriter, int mask, int64_t queries) {
    if (mask == NO_NODE || node_at(rewriter, mask)->layout.ne[1] != 1)
        return mask;
    struct layout layout = node_at(rewriter, mask)->layout;
    layout.ne[1] = queries;
    layout.nb[1] = 0;
    return graph_view(rewriter->graph, mask, &layout, 0);
}

// Makes the copy keep each key's values together, and returns `values` as they then lie.
static int untranspose(struct rewriter *rewriter, int copy, int values) {
    struct layout layout = node_at(rewriter, values)->layout;
    int source = view_of_dims(rewriter, source_of(rewriter, copy, 0), transposed);
    layout_make_contiguous(&layout);
    if (source != NO_NODE) {
        node_at(rewriter, copy)->sources[0] = source;
        node_at(rewriter, copy)->layout = layout;
    }
    return copy;
}

void rewrite_attention(struct rewriter *rewriter, int scores) {
    struct chain chain;
    if (node_at(rewriter, scores)->op != OP_MUL_MAT || node_at(rewriter, scores)->root != scores)
        return;
    int product = follow_scores(rewriter, scores, &chain);
    if (product == NO_NODE || !(chain.params.scale > 0) || forbids_narrowing(rewriter, scores) ||
        forbids_narrowing(rewriter, product))
        return;
    // Attention reads keys and values by rows. A cache that is stored transposed is better left to the products.
    int k = source_of(rewriter, scores, 0), v = source_of(rewriter, product, 0),
        copy = transposing_copy(rewriter, product);
    const struct layout keys = node_at(rewriter, k)->layout, values = node_at(rewriter, v)->layout;
    if (is_quantised(values.type) || keys.nb[0] != type_info(keys.type)->bytes ||
        (copy == NO_NODE && values.nb[1] != type_info(values.type)->bytes))
        return;
    struct layout made = node_at(rewriter, product)->layout;
    struct layout result = {.type = SINTER_F32,
                            .ne = {made.ne[0], made.ne[2], made.ne[1], made.ne[3]},
                            .nb = {made.nb[0], made.nb[2], made.nb[1], made.nb[3]}};
    int last = last_node(rewriter, product, &result);
    if (last != product)
        layout_make_contiguous(&result);
    struct node_request request = node_request(OP_FLASH_ATTN_EXT);
    request.sources[0] = source_of(rewriter, scores, 1);
    request.sources[1] = k;
    request.sources[2] = view_of_dims(rewriter, v, transposed);
    request.sources[3] = mask_for_every_query(rewriter, chain.mask, made.ne[1]);
    request.sources[4] = chain.sinks;
    request.params.softmax = chain.params;
    request.layout = &result;
    if (!is_valid(rewriter, &request))
        return;
    for (int s = 0; s < MAX_SOURCES; s++) {
        // The values and the mask may be made after the scores, but not after they are read.
        int read_at = s < 2 ? scores : s == 2 ? product : chain.links[chain.count - 1];
        for (int i = 1; s == 3 && i < chain.count; i++)
            read_at = node_at(rewriter, chain.links[i])->op == OP_ADD ? chain.links[i] : read_at;
        if (!stays_unchanged(rewriter, request.sources[s], read_at, last))
            return;
    }
    if (copy != NO_NODE)
        request.sources[2] = untranspose(rewriter, copy, request.sources[2]);
    for (int i = 0; i < chain.count; i++)
        drop_node(rewriter, chain.links[i]);
    if (last != product)
        drop_node(rewriter, product);
    replace_node(rewriter, last, &request);
}
