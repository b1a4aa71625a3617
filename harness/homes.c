#include "harness/homes.h"

#include <stdlib.h>

#include "backend/driver.h"
#include "harness/verdict.h"

enum { GUARD_BYTES = 4096 };

bool homes_overlap(const struct home *a, const struct home *b) {
    return a->pool != NO_POOL && a->pool == b->pool &&
           max64(a->offset, b->offset) < min64(a->offset + a->bytes, b->offset + b->bytes);
}

static int source_root(const struct graph *graph, int node, int source) {
    int index = graph->nodes[node].sources[source];
    return index == NO_NODE ? NO_NODE : graph->nodes[index].root;
}

// The last node that needs the root's bytes. A kept result needs them for good; an input does not.
static int last_use(const struct graph *graph, int root) {
    if (graph->nodes[root].kept && graph->nodes[root].op != OP_NONE)
        return graph->count;
    int last = root;
    for (int i = root; i < graph->count; i++)
        for (int s = 0; s < MAX_SOURCES; s++)
            if (source_root(graph, i, s) == root || graph->nodes[i].root == root)
                last = i;
    return last;
}

static bool is_weight_or_cache(const struct graph *graph, int root) {
    if (graph->nodes[root].op != OP_NONE)
        return false;
    for (int i = root; i < graph->count; i++)
        if (op_is_product(graph->nodes[i].op) && source_root(graph, i, 0) == root)
            return true;
    return root_is_written(graph, root);
}

static bool lies_alike(const struct node *a, const struct node *b) {
    bool alike = a->offset == b->offset && a->layout.type == b->layout.type && same_shape(&a->layout, &b->layout);
    for (int d = 0; d < 4; d++)
        alike &= a->layout.nb[d] == b->layout.nb[d];
    return alike;
}

// A source that the node is the last to read, and reads only element for element; or NO_NODE.
static int source_to_overwrite(const struct graph *graph, const struct homes *homes, int index) {
    const struct node *node = &graph->nodes[index];
    if (!op_table[node->op].expression && node->op != OP_RMS_NORM && node->op != OP_SOFT_MAX && node->op != OP_ROPE)
        return NO_NODE;
    for (int s = 0; s < MAX_SOURCES; s++) {
        int root = source_root(graph, index, s);
        bool reusable = root != NO_NODE && homes->of[root].pool == POOL_TRANSIENT && last_use(graph, root) == index;
        for (int other = 0; reusable && other < MAX_SOURCES; other++)
            if (source_root(graph, index, other) == root)
                reusable = lies_alike(node, &graph->nodes[node->sources[other]]);
        if (reusable)
            return root;
    }
    return NO_NODE;
}

// Takes the lowest address that nothing alive at node `now` holds.
static void place_in_first_gap(const struct graph *graph, struct homes *homes, int root, int now) {
    struct home home = {POOL_TRANSIENT, GUARD_BYTES, homes->of[root].bytes};
    for (bool moved = true; moved;) {
        moved = false;
        for (int i = 0; i < graph->count; i++) {
            if (homes_overlap(&home, &homes->of[i]) && last_use(graph, i) >= now) {
                home.offset = round_up(homes->of[i].offset + homes->of[i].bytes, BUFFER_ALIGNMENT);
                moved = true;
            }
        }
    }
    homes->of[root] = home;
    int64_t *size = &homes->pool_bytes[POOL_TRANSIENT];
    *size = max64(*size, round_up(home.offset + home.bytes, BUFFER_ALIGNMENT) + GUARD_BYTES);
}

static void place_between_guards(struct homes *homes, int root) {
    int64_t *size = &homes->pool_bytes[POOL_LASTING];
    homes->of[root].pool = POOL_LASTING;
    homes->of[root].offset = *size;
    *size += round_up(homes->of[root].bytes, BUFFER_ALIGNMENT) + GUARD_BYTES;
}

static void place_over(struct homes *homes, int root, int host) {
    homes->of[root].pool = homes->of[host].pool;
    homes->of[root].offset = homes->of[host].offset;
}

static void place_recycled(const struct graph *graph, struct homes *homes) {
    for (int i = 0; i < graph->count; i++) {
        if (is_weight_or_cache(graph, i))
            place_between_guards(homes, i);
        else if (graph->nodes[i].op == OP_NONE)
            place_in_first_gap(graph, homes, i, 0);
    }
    for (int i = 0; i < graph->count; i++) {
        if (graph->nodes[i].root != i || graph->nodes[i].op == OP_NONE)
            continue;
        int host = source_to_overwrite(graph, homes, i);
        if (host == NO_NODE)
            place_in_first_gap(graph, homes, i, i);
        else
            place_over(homes, i, host);
    }
}

static void place_apart(const struct scene *scene, struct homes *homes) {
    for (int i = 0; i < scene->graph.count; i++)
        if (scene->graph.nodes[i].root == i && scene->graph.nodes[i].kept)
            place_between_guards(homes, i);
    for (const struct note *note = scene->notes; note < scene->notes + scene->note_count; note++) {
        if (note->kind != NOTE_HOME)
            continue;
        if (homes->of[note->host].pool == NO_POOL)
            place_between_guards(homes, note->host);
        place_over(homes, note->node, note->host);
    }
}

sinter_status homes_choose(const struct scene *scene, enum placement placement, struct homes *homes) {
    const struct graph *graph = &scene->graph;
    *homes = (struct homes){allocate((size_t)graph->count, sizeof(struct home)), {GUARD_BYTES, GUARD_BYTES}};
    if (!homes->of)
        return SINTER_NO_MEMORY;
    TRY(graph_status(graph));
    for (int i = 0; i < graph->count; i++)
        homes->of[i] = (struct home){NO_POOL, 0, layout_span(&graph->nodes[i].layout)};
    if (placement == PLACE_RECYCLED)
        place_recycled(graph, homes);
    else
        place_apart(scene, homes);
    return SINTER_OK;
}

sinter_status homes_apply(const struct scene *scene, const struct homes *homes, struct buffer *const pools[POOL_COUNT],
                          int copy, struct graph *graph) {
    for (int i = 0, first = graph->count; i < scene->graph.count; i++) {
        struct node node = scene->graph.nodes[i];
        node.root += first;
        for (int s = 0; s < MAX_SOURCES; s++)
            node.sources[s] += node.sources[s] == NO_NODE ? 0 : first;
        const struct home *home = &homes->of[i];
        if (home->pool != NO_POOL) {
            node.buffer = pools[home->pool];
            node.home = home->offset + copy * homes->pool_bytes[home->pool];
        }
        TRY(reserve(&graph->nodes, &graph->capacity, graph->count, sizeof node));
        graph->nodes[graph->count++] = node;
    }
    return SINTER_OK;
}

sinter_status fuse_scene(struct fused_scene *fused, const struct scene *scene, enum placement placement, bool fusion) {
    struct homes homes;
    struct graph graph = {0};
    *fused = (struct fused_scene){0};
    TRY(graph_status(&scene->graph));
    sinter_status status = homes_choose(scene, placement, &homes);
    if (status == SINTER_OK)
        status = homes_apply(scene, &homes, (struct buffer *[]){&fused->pools[0], &fused->pools[1]}, 0, &graph);
    if (status == SINTER_OK)
        status = fuse(&graph, fusion, 0, &fused->schedule);
    graph_free(&graph);
    free(homes.of);
    return status;
}
