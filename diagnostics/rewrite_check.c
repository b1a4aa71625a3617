#include "diagnostics/rewrite_check.h"

#include "backend/judge.h"
#include "backend/packing.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// One of the two graphs, and its values in host memory.
struct version {
    struct graph graph;
    int *twin;        // by node: the same node in the other version, or NO_NODE
    int *last_use;    // by root, as a node of the given graph
    bool *written;    // by root
    uint8_t **memory; // by root. A leaf that nothing writes is shared with its twin, which owns it
};

struct versions {
    struct version given, rewritten;
    struct findings *findings;
};

// Use number MAX_SOURCES is the node's own result. An absent source has no root.
static int root_of_use(const struct graph *graph, int node, int use) {
    int used = use == MAX_SOURCES ? node : graph->nodes[node].sources[use];
    return used == NO_NODE ? NO_NODE : graph->nodes[used].root;
}

static sinter_status open_version(struct version *version) {
    size_t count = (size_t)version->graph.count;
    version->twin = allocate(count, sizeof(int));
    version->last_use = allocate(count, sizeof(int));
    version->written = allocate(count, sizeof(bool));
    version->memory = allocate(count, sizeof(uint8_t *));
    if (!version->twin || !version->last_use || !version->written || !version->memory)
        return SINTER_NO_MEMORY;
    for (size_t i = 0; i < count; i++)
        version->twin[i] = NO_NODE;
    return SINTER_OK;
}

static void note_uses(struct version *version, int node, int time) {
    if (!node_has_work(&version->graph, node))
        return;
    version->written[version->graph.nodes[node].root] = true;
    for (int use = 0; use <= MAX_SOURCES; use++)
        if (root_of_use(&version->graph, node, use) != NO_NODE)
            version->last_use[root_of_use(&version->graph, node, use)] = time;
}

// Rewrites keep nodes in order, with their names. So each is named by its number, to be found again.
static sinter_status open_versions(struct versions *both, sinter_status (*rewriter)(struct graph *)) {
    struct version *given = &both->given, *rewritten = &both->rewritten;
    int count = given->graph.count;
    struct node *nodes = allocate((size_t)count, sizeof *nodes);
    if (!nodes)
        return SINTER_NO_MEMORY;
    rewritten->graph = (struct graph){.nodes = nodes, .count = count, .capacity = count};
    for (int i = 0; i < count; i++) {
        nodes[i] = given->graph.nodes[i];
        (void)snprintf(nodes[i].name, sizeof nodes[i].name, "%d", i + 1);
    }
    TRY(rewriter(&rewritten->graph));
    TRY(open_version(given));
    TRY(open_version(rewritten));
    for (int i = 0, found = 0; i < rewritten->graph.count; i++) {
        if (strtol(rewritten->graph.nodes[i].name, NULL, 10) == found + 1) {
            given->twin[rewritten->twin[i] = found] = i;
            note_uses(given, found, found);
            found++;
        }
        note_uses(rewritten, i, found - 1);
    }
    return given->twin[count - 1] != NO_NODE ? SINTER_OK : FAIL(SINTER_INVALID, "a rewrite has lost a node");
}

static bool is_shared(const struct versions *both, int given_root) {
    return given_root != NO_NODE && both->given.graph.nodes[given_root].op == OP_NONE &&
           !both->given.written[given_root] && !both->rewritten.written[both->given.twin[given_root]];
}

static void close_versions(struct versions *both) {
    struct version *given = &both->given, *rewritten = &both->rewritten;
    for (int i = 0; rewritten->memory && i < rewritten->graph.count; i++)
        if (rewritten->memory[i] && !is_shared(both, rewritten->twin[i]))
            free(rewritten->memory[i]);
    for (int i = 0; given->memory && i < given->graph.count; i++)
        free(given->memory[i]);
    for (int side = 0; side < 2; side++) {
        struct version *version = side ? rewritten : given;
        free(version->twin);
        free(version->last_use);
        free(version->written);
        free((void *)version->memory);
    }
    graph_free(&rewritten->graph);
}

static sinter_status load_root(struct version *version, int root) {
    if (version->memory[root])
        return SINTER_OK;
    struct region region = node_region(&version->graph, root);
    version->memory[root] = allocate(1, (size_t)region.bytes);
    if (!version->memory[root])
        return SINTER_NO_MEMORY;
    bool is_leaf = version->graph.nodes[root].op == OP_NONE && region.buffer;
    return is_leaf ? read_leaving_packed(&region, version->memory[root]) : SINTER_OK;
}

static sinter_status load_uses(struct versions *both, struct version *version, int node) {
    for (int use = 0; use <= MAX_SOURCES; use++) {
        int root = root_of_use(&version->graph, node, use);
        if (root != NO_NODE && version == &both->rewritten && is_shared(both, version->twin[root])) {
            TRY(load_root(&both->given, version->twin[root]));
            version->memory[root] = both->given.memory[version->twin[root]];
        } else if (root != NO_NODE) {
            TRY(load_root(version, root));
        }
    }
    return SINTER_OK;
}

static uint8_t *bytes_of(const struct version *version, int node) {
    return version->memory[version->graph.nodes[node].root] + version->graph.nodes[node].offset;
}

static bool same_place(const struct versions *both, int given_node, int rewritten_node) {
    if (given_node == NO_NODE || rewritten_node == NO_NODE)
        return given_node == rewritten_node;
    const struct node *a = &both->given.graph.nodes[given_node], *b = &both->rewritten.graph.nodes[rewritten_node];
    return both->given.twin[a->root] == b->root && a->offset == b->offset && a->kept == b->kept &&
           memcmp(&a->layout, &b->layout, sizeof a->layout) == 0;
}

static bool is_intact(const struct versions *both, int node) {
    int twin = both->given.twin[node];
    const struct node *a = &both->given.graph.nodes[node], *b = &both->rewritten.graph.nodes[twin];
    bool same = a->op == b->op && memcmp(a->params.words, b->params.words, sizeof a->params.words) == 0 &&
                same_place(both, node, twin);
    for (int s = 0; same && s < MAX_SOURCES; s++)
        same = same_place(both, a->sources[s], b->sources[s]);
    return same;
}

// Whether an intact node starts from the same bytes in both versions, and so need only be computed once.
static bool starts_alike(const struct versions *both, int node) {
    const struct node *given = &both->given.graph.nodes[node];
    int twin = both->given.twin[node];
    for (int use = 0; use < MAX_SOURCES + (given->root != node); use++) {
        int used = use == MAX_SOURCES ? node : given->sources[use];
        if (used == NO_NODE)
            continue;
        const uint8_t *a = bytes_of(&both->given, used),
                      *b = bytes_of(&both->rewritten,
                                    use == MAX_SOURCES ? twin : both->rewritten.graph.nodes[twin].sources[use]);
        if (a != b && memcmp(a, b, (size_t)layout_span(&both->given.graph.nodes[used].layout)) != 0)
            return false;
    }
    return true;
}

// Equal rows are left out, or a cache's old rows would hide an error in its new one. The rewritten version goes on
// from the given one's values, so that no difference is counted twice.
static struct comparison compare_and_adopt(const struct layout *wanted_layout, const uint8_t *wanted,
                                           const struct layout *got_layout, uint8_t *got) {
    const struct type_info *type = type_info(wanted_layout->type);
    const int64_t *ne = wanted_layout->ne, *a = wanted_layout->nb, *b = got_layout->nb, blocks = ne[0] / type->block;
    struct comparison comparison = {0};
    for (int64_t row = 0; row < ne[1] * ne[2] * ne[3]; row++) {
        int64_t i1 = row % ne[1], i2 = row / ne[1] % ne[2], i3 = row / ne[1] / ne[2], same = 0;
        const uint8_t *from = wanted + i1 * a[1] + i2 * a[2] + i3 * a[3];
        uint8_t *to = got + i1 * b[1] + i2 * b[2] + i3 * b[3];
        while (same < blocks && memcmp(to + same * b[0], from + same * a[0], (size_t)type->bytes) == 0)
            same++;
        for (int64_t i = 0; same < blocks && i < blocks; i++) {
            compare_block(&comparison, wanted_layout->type, to + i * b[0], from + i * a[0], row * blocks + i);
            memcpy(to + i * b[0], from + i * a[0], (size_t)type->bytes);
        }
    }
    return comparison;
}

// A node whose op was replaced gives the same bytes, perhaps under another shape.
static void judge_node(struct versions *both, int node, bool counts) {
    int twin = both->given.twin[node];
    const struct node *given = &both->given.graph.nodes[node], *now = &both->rewritten.graph.nodes[twin];
    bool moved = given->op == now->op && same_shape(&given->layout, &now->layout);
    struct comparison found =
        compare_and_adopt(&given->layout, bytes_of(&both->given, node), moved ? &now->layout : &given->layout,
                          bytes_of(&both->rewritten, twin));
    bool right = findings_judge(both->findings, &found, type_limit(given->layout.type),
                                (struct origin){"rewrites", op_table[now->op].name, given});
    both->findings->rewritten_nodes.checked += counts || !right;
    both->findings->rewritten_nodes.differing += !right;
}

// Not if the node was dropped, or is now a private copy, which a rewrite may arrange to suit its reader. That reader is
// judged instead.
static bool is_comparable(const struct versions *both, int node) {
    int twin = both->given.twin[node];
    const struct node *given = &both->given.graph.nodes[node], *now = &both->rewritten.graph.nodes[twin];
    if (!node_has_work(&both->rewritten.graph, twin) || given->layout.type != now->layout.type ||
        (now->op == OP_CPY && !both->rewritten.graph.nodes[now->root].kept))
        return false;
    return (given->op == now->op && same_shape(&given->layout, &now->layout)) ||
           layout_span(&given->layout) == layout_span(&now->layout);
}

// What the host will read is judged whole, in case a write to it was dropped.
static sinter_status release(struct versions *both, int root, int time) {
    struct version *given = &both->given, *rewritten = &both->rewritten;
    int twin = given->twin[root];
    if (max64(given->last_use[root], rewritten->last_use[twin]) != time ||
        !(given->memory[root] || rewritten->memory[twin]))
        return SINTER_OK;
    if (given->graph.nodes[root].kept && !is_shared(both, root)) {
        TRY(load_root(given, root));
        TRY(load_root(rewritten, twin));
        judge_node(both, root, false);
    }
    if (!is_shared(both, root))
        free(rewritten->memory[twin]);
    free(given->memory[root]);
    given->memory[root] = rewritten->memory[twin] = NULL;
    return SINTER_OK;
}

static sinter_status release_uses(struct versions *both, struct version *version, int node, int time) {
    for (int use = 0; node_has_work(&version->graph, node) && use <= MAX_SOURCES; use++) {
        int root = root_of_use(&version->graph, node, use);
        if (root == NO_NODE)
            continue;
        if (version == &both->given || version->twin[root] != NO_NODE) {
            TRY(release(both, version == &both->given ? root : version->twin[root], time));
        } else if (version->last_use[root] == time) {
            free(version->memory[root]);
            version->memory[root] = NULL;
        }
    }
    return SINTER_OK;
}

// Takes a given node, with its twin and the nodes that were added after that.
static sinter_status check_node(struct versions *both, int node) {
    struct version *given = &both->given, *rewritten = &both->rewritten;
    int twin = given->twin[node], end = node + 1 < given->graph.count ? given->twin[node + 1] : rewritten->graph.count;
    bool works = node_has_work(&given->graph, node), intact = is_intact(both, node);
    for (int i = twin; i < end; i++)
        if (node_has_work(&rewritten->graph, i))
            TRY(load_uses(both, rewritten, i));
    if (works)
        TRY(load_uses(both, given, node));
    bool alike = works && intact && starts_alike(both, node);
    if (works)
        TRY(cpu_judge.compute(&given->graph, given->memory, node));
    if (alike)
        memcpy(bytes_of(rewritten, twin), bytes_of(given, node), (size_t)layout_span(&given->graph.nodes[node].layout));
    for (int i = twin + alike; i < end; i++)
        if (node_has_work(&rewritten->graph, i))
            TRY(cpu_judge.compute(&rewritten->graph, rewritten->memory, i));
    if (works && !(alike && end == twin + 1) && is_comparable(both, node))
        judge_node(both, node, !intact);
    TRY(release_uses(both, given, node, node));
    for (int i = twin; i < end; i++)
        TRY(release_uses(both, rewritten, i, node));
    return SINTER_OK;
}

static bool any_work_changed(const struct versions *both) {
    for (int i = 0; i < both->rewritten.graph.count; i++) {
        int twin = both->rewritten.twin[i];
        bool works = node_has_work(&both->rewritten.graph, i);
        if (twin == NO_NODE ? works : (works || node_has_work(&both->given.graph, twin)) && !is_intact(both, twin))
            return true;
    }
    return false;
}

sinter_status check_rewrites(const struct graph *graph, sinter_status (*rewriter)(struct graph *),
                             struct findings *findings) {
    struct versions both = {.given.graph = *graph, .findings = findings};
    sinter_status status = graph->count ? open_versions(&both, rewriter) : SINTER_OK;
    bool changed = status == SINTER_OK && any_work_changed(&both);
    for (int i = 0; changed && status == SINTER_OK && i < graph->count; i++)
        status = check_node(&both, i);
    close_versions(&both);
    return status;
}
