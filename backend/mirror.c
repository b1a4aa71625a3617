#include "backend/mirror.h"

#include "backend/judge.h"
#include "backend/memory.h"
#include "backend/plan.h"

#include <stdlib.h>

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
                              .due = allocate(count, sizeof(int))};
    if (!mirror->memory || !mirror->last_use || !mirror->computed || !mirror->due)
        return SINTER_NO_MEMORY;
    TRY(fuse(graph, plan->fusion, &mirror->unplaced));
    find_last_uses(mirror);
    return SINTER_OK;
}

void mirror_close(struct mirror *mirror) {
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

struct unpacking {
    sinter_type type;
    struct region tiles;
};

static sinter_status emit_unpacking(void *context, const struct target *target, struct launch_sink *sink) {
    const struct unpacking *unpacking = context;
    return generate_repack(target, unpacking->type, &unpacking->tiles, false, sink);
}

// Unpacks a copy, a piece at a time, so that the plan goes on reading the layout that it was compiled for.
static sinter_status read_packed(const struct operand *weights, uint8_t *bytes) {
    enum { TILES_PER_PIECE = 1 << 14 };
    const struct region *leaf = &weights->leaf;
    sinter_device *device = leaf->buffer->device;
    struct buffer copy = {.device = device, .transient = true};
    int64_t piece = min64(leaf->bytes, (int64_t)TILES_PER_PIECE * weights->tile * type_info(weights->type)->bytes);
    TRY(buffer_allocate(&copy, piece));
    sinter_status status = SINTER_OK;
    for (int64_t done = 0; status == SINTER_OK && done < leaf->bytes; done += piece) {
        struct unpacking unpacking = {weights->type, {&copy, NO_NODE, 0, min64(piece, leaf->bytes - done)}};
        status = device->driver->copy(&copy, 0, leaf->buffer, leaf->offset + done, unpacking.tiles.bytes);
        if (status == SINTER_OK)
            status = plan_run_once(device, "unpacking weights to check", emit_unpacking, &unpacking);
        if (status == SINTER_OK)
            status = device->driver->read(&copy, 0, bytes + done, unpacking.tiles.bytes);
    }
    note_failure(device, status);
    buffer_release(&copy);
    return status;
}

static sinter_status mirror_use(struct mirror *mirror, const struct group *placed, int index) {
    const struct node *node = &mirror->graph->nodes[index], *root = &mirror->graph->nodes[node->root];
    uint8_t **memory = &mirror->memory[node->root];
    if (!*memory)
        *memory = allocate(1, (size_t)layout_span(&root->layout));
    if (!*memory)
        return SINTER_NO_MEMORY;
    struct region region = node_region(mirror->graph, index);
    if (!root->kept || !region.bytes)
        return SINTER_OK;
    for (const struct operand *operand = placed->operands; operand < placed->operands + placed->operand_count;
         operand++)
        if (operand->tile > 1 && regions_overlap(&operand->region, &region))
            return read_packed(operand, *memory);
    return region.buffer->device->driver->read(region.buffer, region.offset, *memory + node->offset, region.bytes);
}

sinter_status mirror_begin(struct mirror *mirror, int group) {
    list_due_nodes(mirror, &mirror->unplaced.groups[group]);
    for (int i = 0; i < mirror->due_count; i++)
        for (int use = 0; use <= MAX_SOURCES; use++)
            if (use_of(mirror->graph, mirror->due[i], use) != NO_NODE)
                TRY(mirror_use(mirror, &mirror->plan->schedule.groups[group],
                               use_of(mirror->graph, mirror->due[i], use)));
    return SINTER_OK;
}

sinter_status mirror_compute(struct mirror *mirror) {
    for (int i = 0; i < mirror->due_count; i++)
        TRY(cpu_judge.compute(mirror->graph, mirror->memory, mirror->due[i]));
    return SINTER_OK;
}

void mirror_end(struct mirror *mirror, int group) {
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
