// A product, a softmax and a second product become attention, which never stores the scores.
#include "fusion/rewrite.h"

#include <stdio.h>

enum { MOST_LINKS = 6 };

static const int transposed[4] = {1, 0, 2, 3};

// The nodes from the scores to the softmax, and the product of that with the values.
struct chain {
    int links[MOST_LINKS], count;
    int mask, sinks, product;
    struct softmax_params params;
};

// This and the next two refuse in words that follow the name of the chain's last link.
static const char *add_link(const struct rewriter *rewriter, struct chain *chain) {
    int last = chain->links[chain->count - 1], next = sole_reader(rewriter, last, 0);
    if (next == NO_NODE)
        return "gives scores that are kept, read elsewhere, or not the first source of their reader";
    if (chain->count == MOST_LINKS)
        return "is one node too many between the scores and the softmax";
    const struct node *node = node_at(rewriter, next);
    chain->links[chain->count++] = next;
    if (!reads_whole(rewriter, next, 0, last) || !same_shape(&node->layout, &node_at(rewriter, last)->layout))
        return "takes the scores in part or in another shape";
    if (node->layout.type != SINTER_F32)
        return "rounds the scores";
    return node->root == next || node->root == node_at(rewriter, last)->root ? NULL : "writes into another tensor";
}

static const char *fold_link(const struct rewriter *rewriter, struct chain *chain) {
    int link = chain->links[chain->count - 1];
    const struct node *node = node_at(rewriter, link);
    bool masked = chain->mask != NO_NODE;
    if (node->op == OP_SCALE) {
        chain->params.scale *= node->params.k[0];
        return masked ? "follows the mask" : node->params.k[1] != 0 ? "has a bias" : NULL;
    }
    if (node->op == OP_ADD) {
        chain->mask = source_of(rewriter, link, 1);
        return masked ? "adds a second mask" : NULL;
    }
    if (node->op != OP_SOFT_MAX)
        return "lies between the scores and the softmax, where only scales and an added mask may";
    if (masked && (node->params.softmax.scale != 1 || node->sources[1] != NO_NODE))
        return "scales or masks scores that are already masked";
    chain->params.scale *= node->params.softmax.scale;
    chain->params.max_bias = masked ? 0 : node->params.softmax.max_bias;
    chain->mask = masked ? chain->mask : source_of(rewriter, link, 1);
    chain->sinks = source_of(rewriter, link, 2);
    int product = sole_reader(rewriter, link, 1);
    if (product == NO_NODE || node_at(rewriter, product)->op != OP_MUL_MAT ||
        node_at(rewriter, product)->root != product)
        return "gives a result that is kept, or that something besides the second product reads";
    if (!reads_whole(rewriter, product, 1, link))
        return "gives a result that the second product takes in part or in another shape";
    chain->product = product;
    return NULL;
}

static const char *follow_scores(const struct rewriter *rewriter, int scores, struct chain *chain) {
    const char *refusal = NULL;
    *chain = (struct chain){{scores}, 1, NO_NODE, NO_NODE, NO_NODE, {.scale = 1}};
    while (!refusal && chain->product == NO_NODE) {
        refusal = add_link(rewriter, chain);
        refusal = refusal ? refusal : fold_link(rewriter, chain);
    }
    return refusal;
}

// Walks back from a source, through ops that keep their values apart, to a node with this op. Else gives NO_NODE.
static int made_by(const struct rewriter *rewriter, int node, int source, enum op op) {
    for (int passed = 0; passed < 2 * MOST_LINKS && node_at(rewriter, node)->sources[source] != NO_NODE; passed++) {
        node = node_at(rewriter, node)->sources[source];
        node = node_at(rewriter, node)->op == OP_VIEW ? node_at(rewriter, node)->root : node;
        enum op found = node_at(rewriter, node)->op;
        if (found == op)
            return node;
        if (!op_table[found].expression && !op_table[found].is_formula && found != OP_CPY)
            break;
        source = 0;
    }
    return NO_NODE;
}

// Most products start no chain, so a broken one is logged only from its far end: a product of a softmax of a product.
static void note_broken_chain(const struct rewriter *rewriter, int product) {
    int softmax = made_by(rewriter, product, 1, OP_SOFT_MAX);
    int scores = softmax == NO_NODE ? NO_NODE : made_by(rewriter, softmax, 0, OP_MUL_MAT);
    struct chain chain;
    const char *refusal = scores == NO_NODE ? NULL : follow_scores(rewriter, scores, &chain);
    if (!refusal)
        return;
    char sentence[REFUSAL_SIZE];
    (void)snprintf(sentence, sizeof sentence, "%s %s",
                   op_table[node_at(rewriter, chain.links[chain.count - 1])->op].name, refusal);
    note_rewrite(rewriter, scores, REWRITE_ATTENTION, sentence);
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

// Attention reads keys and values by rows. A cache that is stored transposed is better left to the products.
static const char *operand_refusal(const struct rewriter *rewriter, const struct chain *chain, bool copied) {
    const struct layout *keys = &node_at(rewriter, source_of(rewriter, chain->links[0], 0))->layout;
    const struct layout *values = &node_at(rewriter, source_of(rewriter, chain->product, 0))->layout;
    if (!(chain->params.scale > 0))
        return "the scale is not positive";
    if (forbids_narrowing(rewriter, chain->links[0]) || forbids_narrowing(rewriter, chain->product))
        return "a product asks for an input of F32";
    if (is_quantised(values->type))
        return "the values are quantised across keys";
    if (keys->nb[0] != type_info(keys->type)->bytes)
        return "the keys are stored transposed";
    return copied || values->nb[1] == type_info(values->type)->bytes ? NULL : "the values are stored transposed";
}

// Attention reads all of its sources at node `last`.
static const char *hazard(const struct rewriter *rewriter, const struct chain *chain,
                          const struct node_request *request, int last) {
    static const char *const changes[] = {
        "the queries change before the last node", "the keys change before the last node",
        "the values change before the last node", "the mask changes before the last node",
        "the sinks change before the last node"};
    for (int s = 0; s < COUNT_OF(changes); s++) {
        // The values and the mask may be made after the scores, but not after they are read.
        int read_at = s < 2 ? chain->links[0] : s == 2 ? chain->product : chain->links[chain->count - 1];
        for (int i = 1; s == 3 && i < chain->count; i++)
            read_at = node_at(rewriter, chain->links[i])->op == OP_ADD ? chain->links[i] : read_at;
        if (!stays_unchanged(rewriter, request->sources[s], read_at, last))
            return last - read_at > REWRITE_REACH ? REFUSAL_TOO_FAR : changes[s];
    }
    return NULL;
}

static const char *make_attention(struct rewriter *rewriter, const struct chain *chain) {
    int scores = chain->links[0], product = chain->product, copy = transposing_copy(rewriter, product);
    const char *refusal = operand_refusal(rewriter, chain, copy != NO_NODE);
    if (refusal)
        return refusal;
    struct layout made = node_at(rewriter, product)->layout;
    struct layout result = {.type = SINTER_F32,
                            .ne = {made.ne[0], made.ne[2], made.ne[1], made.ne[3]},
                            .nb = {made.nb[0], made.nb[2], made.nb[1], made.nb[3]}};
    int last = last_node(rewriter, product, &result);
    if (last != product)
        layout_make_contiguous(&result);
    struct node_request request = node_request(OP_FLASH_ATTN_EXT);
    request.sources[0] = source_of(rewriter, scores, 1);
    request.sources[1] = source_of(rewriter, scores, 0);
    request.sources[2] = view_of_dims(rewriter, source_of(rewriter, product, 0), transposed);
    request.sources[3] = mask_for_every_query(rewriter, chain->mask, made.ne[1]);
    request.sources[4] = chain->sinks;
    request.params.softmax = chain->params;
    request.layout = &result;
    refusal = why_invalid(rewriter, &request);
    refusal = refusal ? refusal : hazard(rewriter, chain, &request, last);
    if (refusal)
        return refusal;
    if (copy != NO_NODE)
        request.sources[2] = untranspose(rewriter, copy, request.sources[2]);
    for (int i = 0; i < chain->count; i++)
        drop_node(rewriter, chain->links[i]);
    if (last != product)
        drop_node(rewriter, product);
    replace_node(rewriter, last, &request);
    note_rewrite(rewriter, last, REWRITE_ATTENTION, NULL);
    return NULL;
}

void rewrite_attention(struct rewriter *rewriter, int product) {
    struct chain chain;
    if (node_at(rewriter, product)->op != OP_MUL_MAT)
        return;
    note_broken_chain(rewriter, product);
    if (node_at(rewriter, product)->root != product || follow_scores(rewriter, product, &chain))
        return;
    const char *refusal = make_attention(rewriter, &chain);
    if (refusal)
        note_rewrite(rewriter, product, REWRITE_ATTENTION, refusal);
}
