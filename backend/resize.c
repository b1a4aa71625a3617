// The inputs are given their new sizes, the op table derives each result's, and a view follows the root that it shows.
#include "backend/resize.h"

#include <stdlib.h>
#include <string.h>

enum { Q, K, V, MASK, SINKS, CELLS };

enum role { ROLE_ANY, ROLE_WEIGHTS, ROLE_CACHE, ROLE_MASK, ROLE_CELLS, ROLE_OUTPUT_IDS };

// The dimension of a root that changes: from `before` to `after` entries, which used to end at byte `end`.
struct change {
    int64_t before, after, end;
};

struct twin {
    int node; // in the resized graph; NO_NODE if it is empty or could not be guessed
    enum role role;
    int64_t keys; // of a mask or a list of cells
    struct change change;
};

struct resizer {
    const struct graph *graph;
    const struct batch_shape *seen, *wanted;
    struct graph *resized;
    struct twin *twins;
};

static int64_t tokens_of(const struct batch_shape *shape) {
    return shape->queries * shape->sequences;
}

static const struct node *source_of(const struct graph *graph, const struct node *node, int source) {
    return node->sources[source] == NO_NODE ? NULL : &graph->nodes[node->sources[source]];
}

static bool is_lasting(const struct graph *graph, const struct node *node) {
    const struct node *root = &graph->nodes[node->root];
    return root->op == OP_NONE && root->buffer && !root->buffer->transient;
}

static const struct node *mask_of(const struct graph *graph, const struct node *node) {
    return node->op == OP_FLASH_ATTN_EXT ? source_of(graph, node, MASK)
           : node->op == OP_SOFT_MAX     ? source_of(graph, node, 1)
                                         : NULL;
}

// The operand that is a view of a KV cache as [head size, keys, heads, streams], or NULL.
static const struct node *keys_of(const struct graph *graph, const struct node *node) {
    const struct node *keys = node->op == OP_FLASH_ATTN_EXT ? source_of(graph, node, K)
                              : node->op == OP_MUL_MAT      ? source_of(graph, node, 0)
                                                            : NULL;
    bool is_cache = keys && keys->op == OP_VIEW && is_lasting(graph, keys) &&
                    keys->layout.nb[1] >= keys->layout.nb[2] && keys->layout.nb[1] > 0;
    return is_cache && !node_weighs_values(graph, node) ? keys : NULL;
}

static int64_t cells_in_a_stream(const struct node *keys) {
    return max64(keys->layout.nb[3] / keys->layout.nb[1], keys->layout.ne[1]);
}

static bool picks_outputs(const struct graph *graph, const struct node *node, int64_t tokens) {
    const struct node *table = source_of(graph, node, 0), *ids = source_of(graph, node, 1);
    return node->op == OP_GET_ROWS && ids->op == OP_NONE && !is_lasting(graph, table) &&
           table->layout.ne[1] == tokens && layout_elements(&ids->layout) == ids->layout.ne[0];
}

static bool attend_alike(const struct graph *graph, const struct node *a, const struct node *b) {
    bool alike = a->op == b->op && mask_of(graph, a) == mask_of(graph, b) &&
                 memcmp(a->params.words, b->params.words, sizeof a->params.words) == 0;
    for (int s = 0; alike && s < MAX_SOURCES; s++) {
        const struct node *x = source_of(graph, a, s), *y = source_of(graph, b, s);
        alike = x && y ? x->layout.type == y->layout.type && same_shape(&x->layout, &y->layout) : x == y;
    }
    return alike;
}

bool node_attends(const struct graph *graph, int index) {
    const struct node *node = &graph->nodes[index];
    return mask_of(graph, node) || keys_of(graph, node) || node_weighs_values(graph, node);
}

// Up to the attention after the last new kind, so that all the nodes which make up that one are there.
static int count_attention_nodes(const struct graph *graph) {
    const struct node *kinds[16];
    int kind_count = 0, start = 0, end = graph->count;
    for (int i = 0; i < graph->count; i++) {
        const struct node *node = &graph->nodes[i];
        start = keys_of(graph, node) ? i : start;
        if (!mask_of(graph, node))
            continue;
        bool known = kind_count == COUNT_OF(kinds);
        for (int k = 0; k < kind_count; k++)
            known |= attend_alike(graph, node, kinds[k]);
        if (!known)
            kinds[kind_count++] = node;
        end = known ? (int)min64(end, start) : graph->count;
    }
    return end;
}

bool recognise_model_step(const struct graph *graph, struct model_step *step) {
    struct batch_shape *shape = &step->shape;
    bool stores = false;
    *step = (struct model_step){0};
    for (const struct node *node = graph->nodes; node < graph->nodes + graph->count; node++) {
        const struct node *mask = mask_of(graph, node), *keys = keys_of(graph, node);
        stores |= node->op == OP_SET_ROWS && is_lasting(graph, node);
        if (keys)
            step->most_keys = max64(step->most_keys, cells_in_a_stream(keys));
        if (mask && !shape->keys && !is_lasting(graph, mask)) {
            const int64_t *ne = graph->nodes[node->sources[0]].layout.ne;
            *shape = (struct batch_shape){.queries = ne[1], .sequences = ne[3], .keys = mask->layout.ne[0]};
        }
        if (picks_outputs(graph, node, tokens_of(shape)))
            shape->outputs = node->layout.ne[1];
    }
    if (!stores || !step->most_keys || !shape->keys || !tokens_of(shape))
        return false;
    step->attention_nodes = count_attention_nodes(graph);
    return true;
}

// Older hosts cast the mask within the graph.
static void mark_per_key(struct resizer *resizer, const struct node *node, enum role role, int64_t keys) {
    const struct graph *graph = resizer->graph;
    if (node && node->op == OP_CPY)
        node = source_of(graph, node, 0);
    if (node)
        resizer->twins[node->root] = (struct twin){.role = role, .keys = keys};
}

static void find_roles(struct resizer *resizer) {
    const struct graph *graph = resizer->graph;
    int64_t keys = resizer->seen->keys;
    for (const struct node *node = graph->nodes; node < graph->nodes + graph->count; node++) {
        if (keys_of(graph, node))
            keys = min64(resizer->wanted->keys, cells_in_a_stream(keys_of(graph, node)));
        mark_per_key(resizer, mask_of(graph, node), ROLE_MASK, keys);
        if (node->op == OP_FLASH_ATTN_EXT)
            mark_per_key(resizer, source_of(graph, node, CELLS), ROLE_CELLS, keys);
        if (node->op == OP_SET_ROWS && is_lasting(graph, node))
            resizer->twins[node->root].role = ROLE_CACHE;
        if ((node->op == OP_MUL_MAT || node->op == OP_MUL_MAT_ID) && source_of(graph, node, 0)->op == OP_NONE)
            resizer->twins[node->sources[0]].role = ROLE_WEIGHTS;
        if (picks_outputs(graph, node, tokens_of(resizer->seen)))
            resizer->twins[node->sources[1]].role = ROLE_OUTPUT_IDS;
    }
}

static int outermost_dimension(const struct layout *layout) {
    int d = 3;
    while (d > 0 && layout->ne[d] == 1)
        d--;
    return d;
}

// With nothing better to go by, tokens are the outermost dimension. Each may have several indices.
static struct layout by_token_count(const struct resizer *resizer, struct layout layout) {
    int64_t *size = &layout.ne[outermost_dimension(&layout)], tokens = tokens_of(resizer->seen);
    if (is_integer(layout.type) ? *size % tokens == 0 : *size == tokens)
        *size = *size / tokens * tokens_of(resizer->wanted);
    return layout;
}

static int add_leaf(const struct resizer *resizer, int index) {
    const struct node *node = &resizer->graph->nodes[index], *root = &resizer->graph->nodes[node->root];
    const struct twin *twin = &resizer->twins[index];
    const struct batch_shape *wanted = resizer->wanted;
    struct layout layout = node->layout;
    if (twin->role == ROLE_MASK)
        memcpy(layout.ne, (int64_t[]){twin->keys, wanted->queries, layout.ne[2], wanted->sequences}, sizeof layout.ne);
    else if (twin->role == ROLE_CELLS)
        memcpy(layout.ne, (int64_t[]){twin->keys, wanted->sequences, 1, 1}, sizeof layout.ne);
    else if (twin->role == ROLE_OUTPUT_IDS)
        layout.ne[0] = wanted->outputs;
    else if (twin->role == ROLE_ANY && !is_lasting(resizer->graph, node))
        layout = by_token_count(resizer, layout);
    if (!same_shape(&layout, &node->layout) && layout_make_contiguous(&layout) != SINTER_OK)
        return NO_NODE;
    return graph_leaf(resizer->resized, &layout, root->buffer, root->home);
}

// Strides beyond the changing dimension scale with it, and so does whichever dimension of the view reaches its end.
// If it had one entry, it can only be told by its stride.
static int add_view(const struct resizer *resizer, const struct node *node) {
    const struct twin *root = &resizer->twins[node->root];
    const struct change *change = &root->change;
    struct layout layout = node->layout;
    int64_t offset = node->offset;
    bool found = false;
    if (root->node == NO_NODE)
        return NO_NODE;
    for (int d = 0; change->end && d < 4; d++) {
        bool changes = change->before == 1 ? !found && layout.ne[d] == 1 && layout.nb[d] == change->end
                                           : layout.nb[d] < change->end && layout.nb[d] * layout.ne[d] >= change->end;
        int64_t *scaled = changes ? &layout.ne[d] : layout.nb[d] >= change->end ? &layout.nb[d] : NULL;
        found |= changes;
        if (scaled && *scaled * change->after % change->before)
            return NO_NODE;
        if (scaled)
            *scaled = *scaled * change->after / change->before;
    }
    if (change->end)
        offset += offset / change->end * (change->end / change->before) * (change->after - change->before);
    return graph_view(resizer->resized, root->node, &layout, offset);
}

static const struct layout *new_layout(const struct resizer *resizer, int node) {
    return &resizer->resized->nodes[node].layout;
}

static void replace_view(const struct resizer *resizer, int *source, const struct layout *layout) {
    *source = graph_view(resizer->resized, *source, layout, 0);
}

static void resize_cache_view(const struct resizer *resizer, int *source, int dimension, int64_t keys) {
    struct layout layout = *new_layout(resizer, *source);
    layout.ne[dimension] = keys;
    layout.ne[3] = resizer->wanted->sequences;
    replace_view(resizer, source, &layout);
}

// Elsewhere the tokens are one dimension. Here each sequence's are a batch of their own.
static void fit_flash_attention(const struct resizer *resizer, int sources[MAX_SOURCES]) {
    const struct batch_shape *wanted = resizer->wanted;
    struct layout q = *new_layout(resizer, sources[Q]);
    int64_t keys = new_layout(resizer, sources[MASK])->ne[0];
    if (q.ne[3] != wanted->sequences) {
        q.ne[1] = wanted->queries;
        q.ne[3] = wanted->sequences;
        q.nb[3] = q.nb[1] * q.ne[1];
        replace_view(resizer, &sources[Q], &q);
    }
    for (int s = K; s <= V && sources[CELLS] == NO_NODE; s++)
        resize_cache_view(resizer, &sources[s], 1, keys);
}

// Some operands' sizes are known only from how they are used.
static void fit_sources(const struct resizer *resizer, const struct node *node, int sources[MAX_SOURCES]) {
    const struct graph *graph = resizer->graph;
    if (node->op == OP_FLASH_ATTN_EXT && mask_of(graph, node)) {
        fit_flash_attention(resizer, sources);
    } else if (node->op == OP_MUL_MAT && resizer->twins[source_of(graph, node, 0)->root].role == ROLE_CACHE) {
        const struct node *keys = keys_of(graph, node);
        resize_cache_view(resizer, &sources[0], keys != NULL,
                          keys ? min64(resizer->wanted->keys, cells_in_a_stream(keys))
                               : new_layout(resizer, sources[1])->ne[0]);
    } else if (node->op == OP_MUL_MAT_ID && new_layout(resizer, sources[1])->ne[2] == 1) {
        // [depth, 1, tokens] and [depth, tokens, 1] looked alike at one token.
        struct layout x = *new_layout(resizer, sources[1]);
        if (source_of(graph, node, 1)->layout.ne[1] == 1 && x.ne[1] > 1)
            replace_view(resizer, &sources[1],
                         &(struct layout){.type = x.type,
                                          .ne = {x.ne[0], 1, x.ne[1], 1},
                                          .nb = {x.nb[0], x.nb[1], x.nb[1], x.nb[3]}});
    }
}

// For the few ops that are told their result's shape. The rules of the others replace it.
static struct layout propose_result(const struct resizer *resizer, const struct node *node, int first_source) {
    struct layout layout = node->layout;
    if (node->op != OP_CPY)
        return by_token_count(resizer, layout);
    const struct layout *before = &source_of(resizer->graph, node, 0)->layout;
    const struct layout *after = new_layout(resizer, first_source);
    int64_t *size = &layout.ne[outermost_dimension(&layout)];
    if (same_shape(before, &layout))
        memcpy(layout.ne, after->ne, sizeof layout.ne);
    else
        *size = layout_elements(after) / max64(layout_elements(&layout) / max64(*size, 1), 1);
    return layout;
}

static int add_op(const struct resizer *resizer, int index) {
    const struct node *node = &resizer->graph->nodes[index];
    struct graph *resized = resizer->resized;
    struct node_request request = node_request(node->op);
    request.params = node->params;
    for (int s = 0; s < MAX_SOURCES; s++)
        if (node->sources[s] != NO_NODE && (request.sources[s] = resizer->twins[node->sources[s]].node) == NO_NODE)
            return NO_NODE;
    fit_sources(resizer, node, request.sources);
    if (node->root != index)
        return (request.into = add_view(resizer, node)) == NO_NODE ? NO_NODE : graph_add(resized, &request);
    struct layout layout = propose_result(resizer, node, request.sources[0]);
    struct op_call call = {.op = node->op, .params = &request.params};
    for (int s = 0; s < MAX_SOURCES; s++)
        call.sources[s] = request.sources[s] == NO_NODE ? NULL : new_layout(resizer, request.sources[s]);
    if (resized->status != SINTER_OK || layout_make_contiguous(&layout) != SINTER_OK ||
        op_table[node->op].rule(&call, &layout) != SINTER_OK || layout_make_contiguous(&layout) != SINTER_OK)
        return NO_NODE;
    request.layout = &layout;
    int added = graph_add(resized, &request);
    if (added != NO_NODE) {
        resized->nodes[added].kept = node->kept;
        resized->nodes[added].buffer = node->buffer;
        resized->nodes[added].home = node->home;
    }
    return added;
}

// The outermost dimension to change. Views of an attention take its queries and sequences as one.
static struct change find_change(const struct node *node, const struct layout *after) {
    const struct layout *before = &node->layout;
    for (int d = 3; d >= 0; d--) {
        bool is_tokens = node->op == OP_FLASH_ATTN_EXT && d == 2;
        int64_t from = before->ne[d] * (is_tokens ? before->ne[3] : 1),
                to = after->ne[d] * (is_tokens ? after->ne[3] : 1);
        if (from != to && (node->op != OP_FLASH_ATTN_EXT || is_tokens))
            return (struct change){from, to, before->nb[d] * from};
    }
    return (struct change){0};
}

// A host leaves out the nodes of no outputs, so what they would read is kept.
static bool leave_out_if_empty(const struct resizer *resizer, int index) {
    const struct node *node = &resizer->graph->nodes[index];
    struct twin *twins = resizer->twins;
    bool empty = twins[node->root].role == ROLE_OUTPUT_IDS;
    for (int s = 0; s < MAX_SOURCES; s++)
        empty |= node->sources[s] != NO_NODE && twins[node->sources[s]].role == ROLE_OUTPUT_IDS;
    if (!empty || resizer->wanted->outputs)
        return false;
    twins[index] = (struct twin){.node = NO_NODE, .role = ROLE_OUTPUT_IDS};
    for (int s = 0; s < MAX_SOURCES; s++)
        if (node->sources[s] != NO_NODE && twins[node->sources[s]].node != NO_NODE)
            resizer->resized->nodes[resizer->resized->nodes[twins[node->sources[s]].node].root].kept = true;
    return true;
}

static sinter_status add_twin(const struct resizer *resizer, int index) {
    const struct node *node = &resizer->graph->nodes[index];
    struct graph *resized = resizer->resized;
    struct twin *twin = &resizer->twins[index];
    if (leave_out_if_empty(resizer, index))
        return SINTER_OK;
    twin->node = node->op == OP_NONE   ? add_leaf(resizer, index)
                 : node->op == OP_VIEW ? add_view(resizer, node)
                                       : add_op(resizer, index);
    if (resized->status != SINTER_NO_MEMORY)
        resized->status = SINTER_OK;
    if (twin->node == NO_NODE && node->op != OP_VIEW && node->root == index)
        twin->node = add_leaf(resizer, index);
    if (twin->node != NO_NODE && node->root == index)
        twin->change = find_change(node, new_layout(resizer, twin->node));
    return graph_status(resized);
}

static bool can_show(const struct graph *graph, const struct batch_shape *seen, const struct batch_shape *wanted) {
    if (seen->queries == wanted->queries && seen->sequences == wanted->sequences)
        return true;
    bool can = seen->queries > 1 && seen->sequences == 1;
    for (const struct node *node = graph->nodes; wanted->sequences > 1 && node < graph->nodes + graph->count; node++)
        can &= !mask_of(graph, node) || node->op == OP_FLASH_ATTN_EXT;
    return can;
}

sinter_status resize_graph(const struct graph *graph, int count, const struct batch_shape *seen,
                           const struct batch_shape *wanted, struct graph *resized) {
    graph_clear(resized);
    if (!can_show(graph, seen, wanted))
        return FAIL(SINTER_UNSUPPORTED, "the graph does not show how it would look for that batch");
    struct resizer resizer = {graph, seen, wanted, resized, allocate((size_t)graph->count, sizeof(struct twin))};
    if (!resizer.twins)
        return SINTER_NO_MEMORY;
    find_roles(&resizer);
    sinter_status status = SINTER_OK;
    for (int i = 0; status == SINTER_OK && i < count; i++)
        status = add_twin(&resizer, i);
    free(resizer.twins);
    return status;
}
