#include "diagnostics/mirror.h"

#include "backend/judge.h"
#include "backend/packing.h"

#include <stdlib.h>
#include <string.h>

// Use number MAX_SOURCES is the node's own result. An absent source is NO_NODE.
static int use_of(const struct graph *graph, int node, int use) {
    return use == MAX_SOURCES ? node : graph->nodes[node].sources[use];
}

static void needed_until(struct mirror *mirror, int node, int group) {
    for (int use = 0; use <= MAX_SOURCES; use++) {
        int used = use_of(mirror->graph, node, use);
        int *last = used == NO_NODE ? NULL : &mirror->last_use[mirror->graph->nodes[used].root];
        if (last && *last < group)
            *last = group;
    }
}

// A node that is in no group is computed when something first reads it, so its sources last as long as it does.
static void find_last_uses(struct mirror *mirror) {
    const struct graph *graph = mirror->graph;
    bool *grouped = mirror->computed;
    for (int g = 0; g < mirror->unplaced.count; g++) {
        for (int i = 0; i < mirror->unplaced.groups[g].node_count; i++) {
            grouped[mirror->unplaced.groups[g].nodes[i]] = true;
            needed_until(mirror, mirror->unplaced.groups[g].nodes[i], g);
        }
    }
    for (int i = graph->count - 1; i >= 0; i--) {
        if (!grouped[i] && node_has_work(graph, i))
            needed_until(mirror, i, mirror->last_use[graph->nodes[i].root]);
        mirror->computed[i] = !node_has_work(graph, i);
    }
}

sinter_status mirror_open(struct mirror *mirror, const struct graph *graph, const struct plan *plan) {
    size_t count = (size_t)plan->schedule.graph.count;
    *mirror = (struct mirror){.graph = &plan->schedule.graph,
                              .plan = plan,
                              .memory = allocate(count, sizeof(uint8_t *)),
                              .last_use = allocate(count, sizeof(int)),
                              .computed = allocate(count, sizeof(bool)),
                              .due = allocate(count, sizeof(int)),
                              .marked = allocate(count, sizeof(uint8_t *))};
    if (!mirror->memory || !mirror->last_use || !mirror->computed || !mirror->due || !mirror->marked)
        return SINTER_NO_MEMORY;
    TRY(fuse(graph, plan->fusion, plan->schedule.norm_columns, &mirror->unplaced));
    find_last_uses(mirror);
    return SINTER_OK;
}

static void drop_marks(struct mirror *mirror) {
    for (int i = 0; i < mirror->due_count; i++) {
        free(mirror->marked[i]);
        mirror->marked[i] = NULL;
    }
}

void mirror_close(struct mirror *mirror) {
    drop_marks(mirror);
    free((void *)mirror->marked);
    for (int i = 0; mirror->memory && i < mirror->graph->count; i++)
        free(mirror->memory[i]);
    schedule_free(&mirror->unplaced);
    free((void *)mirror->memory);
    free(mirror->last_use);
    free(mirror->computed);
    free(mirror->due);
}

static int ascending(const void *a, const void *b) {
    return *(const int *)a - *(const int *)b;
}

static void list_due_nodes(struct mirror *mirror, const struct group *group) {
    const struct graph *graph = mirror->graph;
    mirror->due_count = 0;
    for (int i = 0; i < group->node_count; i++) {
        mirror->due[mirror->due_count++] = group->nodes[i];
        mirror->computed[group->nodes[i]] = true;
    }
    for (int i = 0; i < mirror->due_count; i++) {
        for (int use = 0; use <= MAX_SOURCES; use++) {
            int used = use_of(graph, mirror->due[i], use), root = used == NO_NODE ? used : graph->nodes[used].root;
            if (root == NO_NODE || mirror->computed[root])
                continue;
            mirror->due[mirror->due_count++] = root;
            mirror->computed[root] = true;
        }
    }
    qsort(mirror->due, (size_t)mirror->due_count, sizeof(int), ascending);
}

static sinter_status mirror_use(struct mirror *mirror, int index) {
    const struct node *node = &mirror->graph->nodes[index], *root = &mirror->graph->nodes[node->root];
    uint8_t **memory = &mirror->memory[node->root];
    if (!*memory)
        *memory = allocate(1, (size_t)layout_span(&root->layout));
    if (!*memory)
        return SINTER_NO_MEMORY;
    struct region region = node_region(mirror->graph, index);
    return root->kept ? read_leaving_packed(&region, *memory + node->offset) : SINTER_OK;
}

sinter_status mirror_begin(struct mirror *mirror, int group) {
    list_due_nodes(mirror, &mirror->unplaced.groups[group]);
    for (int i = 0; i < mirror->due_count; i++)
        for (int use = 0; use <= MAX_SOURCES; use++)
            if (use_of(mirror->graph, mirror->due[i], use) != NO_NODE)
                TRY(mirror_use(mirror, use_of(mirror->graph, mirror->due[i], use)));
    return SINTER_OK;
}

sinter_status mirror_compute(struct mirror *mirror) {
    for (int i = 0; i < mirror->due_count; i++)
        TRY(cpu_judge.compute(mirror->graph, mirror->memory, mirror->due[i]));
    return SINTER_OK;
}

sinter_status mirror_mark(struct mirror *mirror) {
    for (int i = 0; i < mirror->due_count; i++) {
        const struct node *node = &mirror->graph->nodes[mirror->due[i]];
        size_t size = (size_t)layout_span(&node->layout);
        if (node->root == mirror->due[i])
            continue;
        mirror->marked[i] = allocate(1, size);
        if (!mirror->marked[i])
            return SINTER_NO_MEMORY;
        memcpy(mirror->marked[i], mirror->memory[node->root] + node->offset, size);
    }
    return SINTER_OK;
}

void mirror_rewind(struct mirror *mirror) {
    for (int i = 0; i < mirror->due_count; i++) {
        const struct node *node = &mirror->graph->nodes[mirror->due[i]];
        if (mirror->marked[i])
            memcpy(mirror->memory[node->root] + node->offset, mirror->marked[i], (size_t)layout_span(&node->layout));
    }
}

void mirror_end(struct mirror *mirror, int group) {
    drop_marks(mirror);
    for (int i = 0; i < mirror->due_count; i++) {
        for (int use = 0; use <= MAX_SOURCES; use++) {
            int used = use_of(mirror->graph, mirror->due[i], use);
            int root = used == NO_NODE ? used : mirror->graph->nodes[used].root;
            if (root == NO_NODE || !(mirror->graph->nodes[root].kept || mirror->last_use[root] <= group))
                continue;
            free(mirror->memory[root]);
            mirror->memory[root] = NULL;
        }
    }
}

uint8_t *mirror_result(const struct mirror *mirror, const struct operand *unplaced, int *node) {
    for (int i = mirror->due_count - 1; i >= 0; i--) {
        int root = mirror->graph->nodes[ *node = mirror->due[i]].root;
        struct region written = node_region(mirror->graph, *node), whole = node_region(mirror->graph, root);
        int64_t offset = unplaced->region.offset - whole.offset;
        if (regions_overlap(&written, &unplaced->region) && offset >= 0 &&
            offset + unplaced->region.bytes <= whole.bytes)
            return mirror->memory[root] + offset;
    }
    return NULL;
}
