// A host chooses homes as if nodes ran singly and in order. Fusion changes lifetimes, so each home is checked again.
#include "backend/placement.h"

#include "backend/arena.h"
#include "backend/intervals.h"

#include <inttypes.h>
#include <stdlib.h>

// Homes are compared as addresses, with each buffer in a span of its own. Values in further buffers are moved.
enum { MAX_HOME_BUFFERS = 64, SPAN_BITS = 56 };
enum { LINGERING_BYTES = 256 << 10 };

struct value {
    struct interval place; // its home's addresses; then its place in the arena, and once it is dead a gap there
    struct interval gap;   // the end of a buffer of the arena, if it was the first to use that
    int root;
    int first, last;           // the groups that use it; 0 is before the graph, and group g is g + 1
    struct value *next_to_die; // with the same last use
    bool movable, moved, written, listed;
    struct buffer *buffer;
    int64_t offset, bytes;
};

struct placer {
    const struct graph *graph;
    struct schedule *schedule;
    struct value *values; // in order of first use
    int count;
    struct value **value_of;     // by root; NULL if it is unused or does not matter
    struct value **first_to_die; // by time
    const struct buffer *home_buffers[MAX_HOME_BUFFERS];
    int home_buffer_count;
    struct interval *at_home[2]; // the live values that are fixed, and those that are movable
    struct interval *gaps;       // in the arena, whose buffer b starts at address b * pitch
    int64_t largest_buffer, pitch;
    int arena_buffers, branch_reach;
};

// Gives the count of home buffers for any other buffer.
static int home_buffer_number(const struct placer *placer, const struct buffer *buffer) {
    int number = 0;
    while (number < placer->home_buffer_count && placer->home_buffers[number] != buffer)
        number++;
    return number;
}

static void note_home_buffer(struct placer *placer, const struct buffer *buffer) {
    int number = home_buffer_number(placer, buffer);
    if (buffer && number == placer->home_buffer_count && number < MAX_HOME_BUFFERS)
        placer->home_buffers[placer->home_buffer_count++] = buffer;
}

static void find_home_buffers(struct placer *placer) {
    const struct group *end = placer->schedule->groups + placer->schedule->count;
    for (const struct group *group = placer->schedule->groups; group < end; group++)
        for (int i = 0; i < group->operand_count; i++)
            if (group->operands[i].region.value != NO_NODE)
                note_home_buffer(placer, placer->graph->nodes[group->operands[i].region.value].buffer);
}

// Weights and caches usually lie in buffers that hold no temporary, and then they can clash with nothing.
static bool matters(const struct placer *placer, const struct node *root) {
    return !root->kept || home_buffer_number(placer, root->buffer) < placer->home_buffer_count;
}

static size_t count_values(const struct placer *placer) {
    size_t count = 0;
    for (int i = 0; i < placer->graph->count; i++)
        count += placer->graph->nodes[i].root == i && matters(placer, &placer->graph->nodes[i]);
    return count;
}

static void use(struct placer *placer, int root, int time, bool written) {
    const struct node *node = &placer->graph->nodes[root];
    struct value *value = placer->value_of[root];
    if (!value && !matters(placer, node))
        return;
    if (!value) {
        value = placer->value_of[root] = &placer->values[placer->count++];
        *value = (struct value){.root = root,
                                .first = node->op == OP_NONE ? 0 : time,
                                .movable = !node->kept,
                                .buffer = node->buffer,
                                .offset = node->home,
                                .bytes = layout_span(&node->layout)};
    }
    value->written |= written;
    value->last = node->kept && value->written ? INT32_MAX : time;
    // To reuse its bytes at once would make independent groups wait for each other.
    if (value->movable && value->bytes <= LINGERING_BYTES)
        value->last += placer->branch_reach;
}

static void use_if_fixed(struct placer *placer, int node, int time, bool written) {
    if (node != NO_NODE && placer->graph->nodes[placer->graph->nodes[node].root].kept)
        use(placer, placer->graph->nodes[node].root, time, written);
}

// A value that is handed over may be larger than its node.
static void use_operand(struct placer *placer, const struct operand *operand, int time) {
    use(placer, operand->region.value, time, operand_is_written(operand));
    if (operand->access == ACCESS_WRITE_NARROWED)
        placer->value_of[operand->region.value]->bytes = operand->region.bytes;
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
        for (const struct operand *operand = group->operands; operand < group->operands + group->operand_count;
             operand++)
            if (operand->region.value != NO_NODE)
                use_operand(placer, operand, g + 1);
    }
}

static void list_deaths(struct placer *placer) {
    for (struct value *value = placer->values; value < placer->values + placer->count; value++) {
        if (value->last <= placer->schedule->count) {
            value->next_to_die = placer->first_to_die[value->last];
            placer->first_to_die[value->last] = value;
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

static bool is_one_to_one(const struct operand *operand) {
    return operand->access == ACCESS_READ || operand->access == ACCESS_WRITE;
}

// True if, in the group where one value dies and the other is born, each position overwrites only what it has read.
static bool may_overwrite(const struct placer *placer, const struct value *dying, const struct value *born) {
    const struct group *group = &placer->schedule->groups[born->first - 1];
    if (runs_alone(group->anchor) || dying->first == born->first)
        return false;
    struct region old_bytes = node_region(placer->graph, dying->root),
                  new_bytes = node_region(placer->graph, born->root);
    for (const struct step *new = group->steps; new < group->steps + group->step_count; new ++) {
        if (new->operand == NONE || !regions_overlap(&group->operands[new->operand].region, &new_bytes))
            continue;
        struct operand write = at_home(placer->graph, group->operands[new->operand]);
        for (const struct step *old = group->steps; old < group->steps + group->step_count; old++) {
            if (old->operand == NONE || !regions_overlap(&group->operands[old->operand].region, &old_bytes))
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

// The next live value after `after` whose home the newer one would spoil, or NULL.
static struct value *next_clash(const struct placer *placer, const struct value *newer, bool movable,
                                struct value *after) {
    do
        after = (struct value *)intervals_overlapping(placer->at_home[movable], newer->place.start, newer->place.end,
                                                      (struct interval *)after);
    while (after && after->last == newer->first && may_overwrite(placer, after, newer));
    return after;
}

// The arena is memory that the host has not counted on, so the side with fewer bytes moves there.
static bool gives_way(const struct placer *placer, const struct value *value) {
    enum { MOST_DISPLACED = 16 };
    int64_t bytes = 0, count = 0;
    for (struct value *other = NULL; (other = next_clash(placer, value, true, other));) {
        bytes += other->bytes;
        if (bytes >= value->bytes || ++count > MOST_DISPLACED)
            return true;
    }
    return next_clash(placer, value, false, NULL) != NULL;
}

static void leave_home(struct placer *placer, struct value *value) {
    if (value->listed)
        intervals_remove(&placer->at_home[value->movable], &value->place);
    value->listed = false;
}

static sinter_status take_home(struct placer *placer, struct value *value) {
    int64_t buffer = home_buffer_number(placer, value->buffer);
    if (buffer == placer->home_buffer_count || !value->bytes) {
        value->moved = value->movable;
        return SINTER_OK;
    }
    value->place.start = (buffer << SPAN_BITS) + value->offset;
    value->place.end = value->place.start + value->bytes;
    value->moved = value->movable && gives_way(placer, value);
    if (value->moved)
        return SINTER_OK;
    for (struct value *other; (other = next_clash(placer, value, true, NULL));) {
        leave_home(placer, other);
        other->moved = true;
    }
    intervals_add(&placer->at_home[value->movable], &value->place);
    value->listed = true;
    return SINTER_OK;
}

// Looks from the top down, as a host fills its buffer from the bottom.
static void try_room(const struct placer *placer, struct value *value, const struct region *room) {
    enum { MOST_PASSES = 8 };
    int64_t end = room->offset + room->bytes;
    for (int pass = 0; pass < MOST_PASSES && end - value->bytes >= room->offset; pass++) {
        int64_t start = (end - value->bytes) / BUFFER_ALIGNMENT * BUFFER_ALIGNMENT;
        bool is_free = start >= room->offset;
        for (const struct value *other = placer->values;
             other < placer->values + placer->count && other->first <= value->last; other++) {
            if (other->moved || other->buffer != room->buffer || other->last < value->first ||
                other->offset >= start + value->bytes || other->offset + other->bytes <= start)
                continue;
            end = min64(end, other->offset);
            is_free = false;
        }
        if (is_free) {
            value->moved = false;
            value->buffer = room->buffer;
            value->offset = start;
            return;
        }
    }
}

// The host has set aside room for scores or patches that are never stored. Large values go there before the arena.
static void use_spare_room(const struct placer *placer) {
    enum { FEWEST_BYTES = 8 << 20, MOST_TRIES = 1024 };
    const struct region *room = &placer->schedule->roomiest;
    int tries = home_buffer_number(placer, room->buffer) < placer->home_buffer_count && room->buffer->transient
                    ? MOST_TRIES
                    : 0;
    for (struct value *value = placer->values; value < placer->values + placer->count && tries; value++) {
        if (value->moved && value->bytes >= FEWEST_BYTES) {
            try_room(placer, value, room);
            tries--;
        }
    }
}

// First fit. A gap's record stays with what is left of it.
static sinter_status take_gap(struct placer *placer, struct value *value) {
    int64_t bytes = round_up(value->bytes, BUFFER_ALIGNMENT);
    if (!value->moved || !bytes)
        return SINTER_OK;
    if (bytes > placer->largest_buffer)
        return FAIL(SINTER_NO_MEMORY, "a temporary's %" PRId64 " bytes are more than its largest buffer, %" PRId64,
                    bytes, placer->largest_buffer);
    struct interval *gap = intervals_of_length(placer->gaps, bytes);
    if (gap) {
        intervals_remove(&placer->gaps, gap);
    } else {
        gap = &value->gap;
        gap->start = placer->arena_buffers++ * placer->pitch;
        gap->end = gap->start + placer->largest_buffer;
    }
    value->offset = value->place.start = gap->start;
    value->place.end = gap->start += bytes;
    if (gap->start < gap->end)
        intervals_add(&placer->gaps, gap);
    return SINTER_OK;
}

static void leave_gap(struct placer *placer, struct value *value) {
    struct interval *gap = &value->place;
    if (!value->moved || !value->bytes)
        return;
    for (struct interval *next; (next = intervals_overlapping(placer->gaps, gap->start - 1, gap->end + 1, NULL));) {
        intervals_remove(&placer->gaps, next);
        gap->start = min64(gap->start, next->start);
        gap->end = max64(gap->end, next->end);
    }
    intervals_add(&placer->gaps, gap);
}

// Values are born in order, each after those have died that nothing needs in its first group.
static sinter_status sweep(struct placer *placer, sinter_status (*on_birth)(struct placer *, struct value *),
                           void (*on_death)(struct placer *, struct value *)) {
    for (int i = 0, time = 0; i < placer->count; i++) {
        struct value *value = &placer->values[i];
        for (; time < value->first; time++)
            for (struct value *dead = placer->first_to_die[time]; dead; dead = dead->next_to_die)
                on_death(placer, dead);
        TRY(on_birth(placer, value));
    }
    return SINTER_OK;
}

// Turns addresses in the arena into buffers and offsets.
static sinter_status settle_in_arena(const struct placer *placer, struct buffer *arena, int64_t *arena_bytes) {
    int64_t *ends = allocate((size_t)placer->arena_buffers, sizeof *ends);
    if (!ends || !arena_buffer(arena, placer->arena_buffers - 1)) {
        free(ends);
        return SINTER_NO_MEMORY;
    }
    *arena_bytes = 0;
    for (struct value *value = placer->values; value < placer->values + placer->count; value++) {
        if (!value->moved || !value->bytes)
            continue;
        int64_t buffer = value->offset / placer->pitch;
        value->buffer = arena_buffer(arena, (int)buffer);
        value->offset %= placer->pitch;
        int64_t growth = max64(round_up(value->offset + value->bytes, BUFFER_ALIGNMENT) - ends[buffer], 0);
        ends[buffer] += growth;
        *arena_bytes += growth;
    }
    free(ends);
    return SINTER_OK;
}

static void resolve(const struct placer *placer, struct region *region, struct buffer *arena) {
    if (!region->bytes) {
        *region = (struct region){arena, NO_NODE, 0, 0};
    } else if (region->value != NO_NODE) {
        const struct value *value = placer->value_of[region->value];
        *region = (struct region){value->buffer, NO_NODE, value->offset + region->offset, region->bytes};
    }
}

static sinter_status place(struct placer *placer, struct buffer *arena, int64_t *arena_bytes) {
    find_home_buffers(placer);
    placer->values = allocate(count_values(placer), sizeof *placer->values);
    if (!placer->values)
        return SINTER_NO_MEMORY;
    find_lifetimes(placer);
    list_deaths(placer);
    TRY(sweep(placer, take_home, leave_home));
    use_spare_room(placer);
    TRY(sweep(placer, take_gap, leave_gap));
    TRY(settle_in_arena(placer, arena, arena_bytes));
    for (int g = 0; g < placer->schedule->count; g++)
        for (int i = 0; i < placer->schedule->groups[g].operand_count; i++)
            resolve(placer, &placer->schedule->groups[g].operands[i].region, arena);
    return SINTER_OK;
}

sinter_status place_values(struct schedule *schedule, struct buffer *arena, int64_t largest_buffer, int branch_reach,
                           int64_t *arena_bytes) {
    const struct graph *graph = &schedule->graph;
    largest_buffer = min64(largest_buffer, MAX_TENSOR_SIZE) / BUFFER_ALIGNMENT * BUFFER_ALIGNMENT;
    struct placer placer = {.graph = graph,
                            .schedule = schedule,
                            .value_of = allocate((size_t)graph->count, sizeof(struct value *)),
                            .first_to_die = allocate((size_t)schedule->count + 1, sizeof(struct value *)),
                            .largest_buffer = largest_buffer,
                            .branch_reach = branch_reach,
                            .pitch = largest_buffer + BUFFER_ALIGNMENT}; // so that gaps of two buffers never join
    sinter_status status =
        placer.value_of && placer.first_to_die ? place(&placer, arena, arena_bytes) : SINTER_NO_MEMORY;
    free(placer.values);
    free((void *)placer.value_of);
    free((void *)placer.first_to_die);
    return status;
}
