// A host chooses homes as if nodes ran singly and in order. Fusion changes lifetimes, so each home is checked again.
#include "backend/placement.h"

#include <stdlib.h>
#include <string.h>

// Bounds the work for each value. Past it, values go to the end of the arena.
enum { MAX_LIVE = 1024 };

struct value {
    int first, last; // the groups that use it; 0 is before the graph, and group g is g + 1
    bool used, movable, moved, written;
    int64_t offset, bytes;
};

struct placer {
    const struct graph *graph;
    struct schedule *schedule;
    struct value *values; // by root
    int *order, count;    // the used roots, by first use
    int live[MAX_LIVE], live_count;
    struct buffer *shared_buffer; // the one that movable values have homes in
};

static void use(struct placer *placer, int root, int time, bool written) {
    const struct node *node = &placer->graph->nodes[root];
    struct value *value = &placer->values[root];
    if (!value->used) {
        *value = (struct value){.first = node->op == OP_NONE ? 0 : time,
                                .used = true,
                                .movable = !node->kept,
                                .offset = node->home,
                                .bytes = layout_span(&node->layout)};
        placer->order[placer->count++] = root;
    }
    value->written |= written;
    value->last = node->kept && value->written ? INT32_MAX : time;
}

static void use_if_fixed(struct placer *placer, int node, int time, bool written) {
    if (node != NO_NODE && placer->graph->nodes[placer->graph->nodes[node].root].kept)
        use(placer, placer->graph->nodes[node].root, time, written);
}

static void find_lifetimes(struct placer *placer) {
    const struct graph *graph = placer->graph;
    for (int i = 0; i < graph->count; i++)
        if (graph->nodes[i].op == OP_NONE)
            use(placer, i, 0, false);
    for (int g = 0; g < placer->schedule->count; g++) {
        const struct group *group = &placer->schedule->groups[g];
        for (int i = 0; i < group->node_count; i++) {
            use_if_fixed(placer, group->nodes[i], g + 1, true);
            for (int s = 0; s < MAX_SOURCES; s++)
                use_if_fixed(placer, graph->nodes[group->nodes[i]].sources[s], g + 1, false);
        }
        for (int i = 0; i < group->operand_count; i++) {
            int root = group->operands[i].region.value;
            if (root == NO_NODE)
                continue;
            use(placer, root, g + 1, operand_is_written(&group->operands[i]));
            if (!placer->shared_buffer)
                placer->shared_buffer = graph->nodes[root].buffer;
        }
    }
}

static struct operand at_home(const struct graph *graph, struct operand operand) {
    if (operand.region.value != NO_NODE) {
        const struct node *root = &graph->nodes[operand.region.value];
        operand.region =
            (struct region){root->buffer, NO_NODE, root->home + operand.region.offset, operand.region.bytes};
    }
    return operand;
}

static bool belongs_to(const struct placer *placer, const struct operand *operand, int root) {
    struct region whole = node_region(placer->graph, root);
    return regions_overlap(&operand->region, &whole);
}

static bool is_one_to_one(const struct operand *operand) {
    return operand->access == ACCESS_READ || operand->access == ACCESS_WRITE;
}

// True if, in the group where one value dies and the other is born, each position overwrites only what it has read.
static bool may_overwrite(const struct placer *placer, int dying, int born) {
    const struct group *group = &placer->schedule->groups[placer->values[born].first - 1];
    if (runs_alone(group->anchor) || placer->values[dying].first == placer->values[born].first)
        return false;
    for (const struct step *new = group->steps; new < group->steps + group->step_count; new ++) {
        if (new->operand == NONE || !belongs_to(placer, &group->operands[new->operand], born))
            continue;
        struct operand write = at_home(placer->graph, group->operands[new->operand]);
        for (const struct step *old = group->steps; old < group->steps + group->step_count; old++) {
            if (old->operand == NONE || !belongs_to(placer, &group->operands[old->operand], dying))
                continue;
            struct operand read = at_home(placer->graph, group->operands[old->operand]);
            if (regions_overlap(&read.region, &write.region) &&
                (old > new || read.access != ACCESS_READ || !is_one_to_one(&write) || old->part != new->part ||
                 !same_elements(&read, &write)))
                return false;
        }
    }
    return true;
}

static bool clashes(const struct placer *placer, int older, int newer) {
    const struct value *a = &placer->values[older], *b = &placer->values[newer];
    return !a->moved && !b->moved && max64(a->offset, b->offset) < min64(a->offset + a->bytes, b->offset + b->bytes) &&
           !(a->last == b->first && may_overwrite(placer, older, newer));
}

static void retire_before(struct placer *placer, int time) {
    int kept = 0;
    for (int i = 0; i < placer->live_count; i++)
        if (placer->values[placer->live[i]].last >= time)
            placer->live[kept++] = placer->live[i];
    placer->live_count = kept;
}

static void move_all(struct placer *placer) {
    for (int i = 0; i < placer->count; i++)
        placer->values[placer->order[i]].moved = placer->values[placer->order[i]].movable;
}

static void check_homes(struct placer *placer) {
    for (int i = 0; i < placer->count; i++) {
        int root = placer->order[i];
        struct value *value = &placer->values[root];
        if (!placer->shared_buffer || placer->graph->nodes[root].buffer != placer->shared_buffer) {
            value->moved = value->movable;
            continue;
        }
        retire_before(placer, value->first);
        for (int l = 0; l < placer->live_count; l++) {
            struct value *other = &placer->values[placer->live[l]];
            if ((value->movable || other->movable) && clashes(placer, placer->live[l], root))
                (value->movable ? value : other)->moved = true;
        }
        if (placer->live_count == MAX_LIVE) {
            move_all(placer);
            return;
        }
        if (!value->moved)
            placer->live[placer->live_count++] = root;
    }
}

// First fit. The live list is kept in order of address.
static int64_t fill_arena(struct placer *placer) {
    int64_t size = 0, floor = 0;
    placer->live_count = 0;
    for (int i = 0; i < placer->count; i++) {
        struct value *value = &placer->values[placer->order[i]];
        if (!value->moved)
            continue;
        retire_before(placer, value->first);
        if (placer->live_count == MAX_LIVE) {
            placer->live_count = 0;
            floor = size;
        }
        int at = 0;
        for (value->offset = floor; at < placer->live_count; at++) {
            const struct value *next = &placer->values[placer->live[at]];
            if (value->offset + value->bytes <= next->offset)
                break;
            value->offset = round_up(next->offset + next->bytes, BUFFER_ALIGNMENT);
        }
        memmove(placer->live + at + 1, placer->live + at, (size_t)(placer->live_count++ - at) * sizeof(int));
        placer->live[at] = placer->order[i];
        size = max64(size, round_up(value->offset + value->bytes, BUFFER_ALIGNMENT));
    }
    return size;
}

static void resolve(const struct placer *placer, struct region *region, struct buffer *arena) {
    if (!region->bytes) {
        *region = (struct region){arena, NO_NODE, 0, 0};
    } else if (region->value != NO_NODE) {
        const struct value *value = &placer->values[region->value];
        *region = (struct region){value->moved ? arena : placer->shared_buffer, NO_NODE, value->offset + region->offset,
                                  region->bytes};
    }
}

sinter_status place_values(struct schedule *schedule, struct buffer *arena, int64_t *arena_bytes) {
    const struct graph *graph = &schedule->graph;
    struct placer placer = {.graph = graph,
                            .schedule = schedule,
                            .values = allocate((size_t)graph->count, sizeof(struct value)),
                            .order = allocate((size_t)graph->count, sizeof(int))};
    bool allocated = placer.values && placer.order;
    if (allocated) {
        find_lifetimes(&placer);
        check_homes(&placer);
        *arena_bytes = fill_arena(&placer);
        for (int g = 0; g < schedule->count; g++)
            for (int i = 0; i < schedule->groups[g].operand_count; i++)
                resolve(&placer, &schedule->groups[g].operands[i].region, arena);
    }
    free(placer.values);
    free(placer.order);
    return allocated ? SINTER_OK : SINTER_NO_MEMORY;
}
