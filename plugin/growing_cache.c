#include "plugin/growing_cache.h"

#include "fusion/operand.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { KEYS = 1, VALUES = 2, MASK = 3, CELLS = 5, KEY_PADDING = 256 };

struct twin {
    int node; // in the steady graph, once that has needed it
    bool is_cache;
};

struct restatement {
    struct growing_cache *cache;
    const struct graph *graph;
    int mask;             // that is replaced by a longer one, or NO_NODE
    struct layout padded; // of that one, at the start of the room
    int64_t ids_home;
};

int64_t cells_to_the_end(const struct graph *graph, const struct node *view) {
    int64_t spare = layout_span(&graph->nodes[view->root].layout) - view->offset - layout_span(&view->layout);
    return view->layout.ne[1] + spare / view->layout.nb[1];
}

static bool attends_under_mask(const struct node *node) {
    return node->op == OP_FLASH_ATTN_EXT && node->sources[MASK] != NO_NODE && node->sources[CELLS] == NO_NODE;
}

static const struct node *first_attention(const struct graph *graph) {
    for (const struct node *node = graph->nodes; node < graph->nodes + graph->count; node++)
        if (attends_under_mask(node))
            return node;
    return NULL;
}

// True for a copy of a result's rows to whole rows of a leaf.
static bool appends_rows(const struct graph *graph, const struct node *node) {
    const struct node *table = &graph->nodes[node->root];
    if (node->op != OP_CPY || table->op != OP_NONE || !table->buffer || table->buffer->transient)
        return false;
    const struct node *source = &graph->nodes[node->sources[0]];
    const struct layout *rows = &source->layout;
    return graph->nodes[source->root].op != OP_NONE && is_float(rows->type) && is_float(node->layout.type) &&
           node->layout.type == table->layout.type && rows->ne[0] > 0 && rows->ne[2] * rows->ne[3] == 1 &&
           layout_is_contiguous(&node->layout) && layout_is_contiguous(&table->layout) &&
           node->offset % (rows->ne[0] * type_info(node->layout.type)->bytes) == 0 &&
           layout_elements(&table->layout) / rows->ne[0] <= INT32_MAX;
}

bool cache_grows(const struct graph *graph) {
    const struct node *attention = first_attention(graph);
    for (const struct node *node = graph->nodes; attention && node < attention; node++)
        if (node->root == graph->nodes[attention->sources[KEYS]].root && appends_rows(graph, node))
            return true;
    return false;
}

// The mask itself, or what it is a cast of.
static int mask_origin(const struct graph *graph, int mask) {
    const struct node *node = &graph->nodes[mask];
    bool is_cast = node->op == OP_CPY && node->root == mask && !node->kept &&
                   same_shape(&node->layout, &graph->nodes[node->sources[0]].layout);
    return is_cast ? node->sources[0] : mask;
}

static bool can_lengthen(const struct graph *graph, const struct node *attention, int source, int64_t cells) {
    const struct node *view = &graph->nodes[attention->sources[source]];
    return view->op == OP_VIEW && graph->nodes[view->root].op == OP_NONE && view->layout.nb[1] > 0 &&
           view->layout.ne[1] == graph->nodes[attention->sources[MASK]].layout.ne[0] &&
           cells_to_the_end(graph, view) >= cells;
}

// The longer mask is made before the graph runs, so it must come from a leaf that nothing writes before it is read.
static bool can_pad(const struct graph *graph, int mask, int64_t cells) {
    int origin = mask_origin(graph, mask);
    struct region given = node_region(graph, origin);
    bool can = graph->nodes[origin].op == OP_NONE;
    for (int i = 0; can && i < graph->count; i++) {
        const struct node *node = &graph->nodes[i];
        struct region written =
            node_has_work(graph, i) && (origin == mask || i < mask) ? node_region(graph, i) : (struct region){0};
        can = !regions_overlap(&written, &given) && (node->root != mask || i == mask);
        for (int s = 0; can && s < MAX_SOURCES; s++)
            can = node->sources[s] != mask ||
                  (s == MASK && attends_under_mask(node) && can_lengthen(graph, node, KEYS, cells) &&
                   can_lengthen(graph, node, VALUES, cells));
    }
    return can;
}

static sinter_status survey(struct restatement *work) {
    const struct graph *graph = work->graph;
    struct growing_cache *cache = work->cache;
    TRY(reserve(&cache->twins, &cache->twin_capacity, graph->count, sizeof *cache->twins));
    for (int i = 0; i < graph->count; i++) {
        cache->twins[i] = (struct twin){.node = NO_NODE};
        for (int s = KEYS; s <= VALUES && attends_under_mask(&graph->nodes[i]); s++)
            cache->twins[graph->nodes[graph->nodes[i].sources[s]].root].is_cache = true;
    }
    int mask = first_attention(graph)->sources[MASK];
    int64_t keys = graph->nodes[mask].layout.ne[0];
    work->padded = graph->nodes[mask].layout;
    work->padded.ne[0] = round_up(keys, KEY_PADDING);
    if (keys % KEY_PADDING == 0 || !can_pad(graph, mask, work->padded.ne[0]))
        return SINTER_OK;
    TRY(layout_make_contiguous(&work->padded));
    work->mask = mask;
    work->ids_home = round_up(layout_span(&work->padded), BUFFER_ALIGNMENT);
    return SINTER_OK;
}

static bool appends_to_cache(const struct restatement *work, const struct node *node) {
    return work->cache->twins[node->root].is_cache && appends_rows(work->graph, node);
}

static sinter_status make_room(const struct restatement *work, sinter_device *device) {
    enum { FEWEST_BYTES = 1 << 20 };
    const struct graph *graph = work->graph;
    struct growing_cache *cache = work->cache;
    int64_t ids = 0;
    for (const struct node *node = graph->nodes; node < graph->nodes + graph->count; node++)
        ids += appends_to_cache(work, node) ? graph->nodes[node->sources[0]].layout.ne[1] : 0;
    int64_t bytes = work->ids_home + ids * (int64_t)sizeof *cache->ids;
    if (cache->room && cache->room->size >= bytes)
        return SINTER_OK;
    buffer_free(cache->room);
    TRY(buffer_new(device, round_up(bytes, FEWEST_BYTES), &cache->room));
    cache->room->transient = true;
    return SINTER_OK;
}

static int copy_leaf(struct graph *to, const struct node *leaf) {
    int node = graph_leaf(to, &leaf->layout, leaf->buffer, leaf->home);
    graph_name(to, node, leaf->name);
    return node;
}

// Leaves and views are added when first used, so that those which differ from step to step are left out.
static int root_twin(const struct restatement *work, int root) {
    struct twin *twin = &work->cache->twins[root];
    if (twin->node == NO_NODE)
        twin->node = root == work->mask ? graph_leaf(&work->cache->steady, &work->padded, work->cache->room, 0)
                                        : copy_leaf(&work->cache->steady, &work->graph->nodes[root]);
    return twin->node;
}

static int view_of_twin(const struct restatement *work, const struct node *node, const struct layout *layout) {
    return graph_view(&work->cache->steady, root_twin(work, node->root), layout, node->offset);
}

static int twin_of(const struct restatement *work, int index) {
    const struct node *node = &work->graph->nodes[index];
    struct twin *twin = &work->cache->twins[index];
    if (node->root == index)
        return root_twin(work, index);
    if (twin->node == NO_NODE)
        twin->node = view_of_twin(work, node, &node->layout);
    return twin->node;
}

static sinter_status add_set_rows(const struct restatement *work, const struct node *copy) {
    struct growing_cache *cache = work->cache;
    const int64_t *ne = work->graph->nodes[copy->sources[0]].layout.ne;
    int64_t cells = layout_elements(&work->graph->nodes[copy->root].layout) / ne[0];
    struct layout table = {.type = copy->layout.type, .ne = {ne[0], cells, 1, 1}};
    struct layout ids = {.type = SINTER_I32, .ne = {ne[1], 1, 1, 1}};
    TRY(layout_make_contiguous(&table));
    TRY(layout_make_contiguous(&ids));
    struct node_request request = node_request(OP_SET_ROWS);
    request.sources[0] = twin_of(work, copy->sources[0]);
    request.sources[1] = graph_leaf(&cache->steady, &ids, cache->room, work->ids_home + cache->id_count * ids.nb[0]);
    request.into = graph_view(&cache->steady, root_twin(work, copy->root), &table, 0);
    graph_name(&cache->steady, graph_add(&cache->steady, &request), copy->name);
    for (int64_t row = 0; row < ne[1]; row++) {
        TRY(reserve(&cache->ids, &cache->id_capacity, cache->id_count, sizeof *cache->ids));
        cache->ids[cache->id_count++] = (int32_t)(copy->offset / table.nb[1] + row);
    }
    return graph_status(&cache->steady);
}

static int source_twin(const struct restatement *work, const struct node *node, int source) {
    bool is_padded = attends_under_mask(node) && node->sources[MASK] == work->mask;
    if (!is_padded || (source != KEYS && source != VALUES))
        return twin_of(work, node->sources[source]);
    const struct node *view = &work->graph->nodes[node->sources[source]];
    struct layout longer = view->layout;
    longer.ne[1] = work->padded.ne[0];
    return view_of_twin(work, view, &longer);
}

static sinter_status add_same_op(const struct restatement *work, int index) {
    const struct node *node = &work->graph->nodes[index];
    struct graph *steady = &work->cache->steady;
    struct node_request request = node_request(node->op);
    request.params = node->params;
    request.layout = &node->layout;
    for (int s = 0; s < MAX_SOURCES; s++)
        request.sources[s] = node->sources[s] == NO_NODE ? NO_NODE : source_twin(work, node, s);
    if (node->root != index)
        request.into = view_of_twin(work, node, &node->layout);
    int added = work->cache->twins[index].node = graph_add(steady, &request);
    TRY(graph_status(steady));
    graph_name(steady, added, node->name);
    steady->nodes[added].kept = node->kept;
    steady->nodes[added].buffer = node->buffer;
    steady->nodes[added].home = node->home;
    return SINTER_OK;
}

static sinter_status restate(const struct restatement *work) {
    graph_clear(&work->cache->steady);
    work->cache->id_count = 0;
    for (int i = 0; i < work->graph->count; i++) {
        const struct node *node = &work->graph->nodes[i];
        if (node->op != OP_NONE && node->op != OP_VIEW && i != work->mask)
            TRY(appends_to_cache(work, node) ? add_set_rows(work, node) : add_same_op(work, i));
    }
    return SINTER_OK;
}

// This graph does differ from step to step, but has only two ops.
static sinter_status pad_mask(const struct restatement *work, sinter_device *device, bool fusion) {
    const struct node *given = &work->graph->nodes[mask_origin(work->graph, work->mask)];
    struct graph *graph = &work->cache->padding;
    graph_clear(graph);
    int whole = graph_leaf(graph, &work->padded, work->cache->room, 0);
    struct layout front = work->padded, back = work->padded;
    front.ne[0] = given->layout.ne[0];
    back.ne[0] -= front.ne[0];
    struct node_request copy = node_request(OP_CPY), close = node_request(OP_FILL);
    copy.sources[0] = copy_leaf(graph, given);
    copy.into = graph_view(graph, whole, &front, 0);
    graph_add(graph, &copy);
    close.sources[0] = close.into = graph_view(graph, whole, &back, front.ne[0] * front.nb[0]);
    close.params.k[0] = -INFINITY;
    graph_add(graph, &close);
    return device_compute(device, graph, 0, fusion);
}

sinter_status growing_cache_compute(struct growing_cache *cache, sinter_device *device, const struct graph *graph,
                                    bool fusion) {
    struct restatement work = {.cache = cache, .graph = graph, .mask = NO_NODE};
    TRY(survey(&work));
    TRY(make_room(&work, device));
    if (work.mask != NO_NODE)
        TRY(pad_mask(&work, device, fusion));
    TRY(restate(&work));
    TRY(buffer_write(cache->room, work.ids_home, cache->ids, cache->id_count * (int64_t)sizeof *cache->ids));
    return device_compute(device, &cache->steady, 0, fusion);
}

void growing_cache_free(struct growing_cache *cache) {
    graph_free(&cache->steady);
    graph_free(&cache->padding);
    free(cache->twins);
    free(cache->ids);
    buffer_free(cache->room);
}
