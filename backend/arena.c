#include "backend/arena.h"

#include "backend/memory.h"
#include "backend/plan_cache.h"

#include <stdlib.h>

enum { ARENA_STEP = 1 << 20, MOST_SPARE = 32 << 20 };

struct buffer *arena_buffer(struct buffer *arena, int index) {
    for (; arena && index > 0; index--, arena = arena->next)
        if (!arena->next && (arena->next = allocate(1, sizeof *arena)))
            *arena->next = (struct buffer){.device = arena->device, .transient = true};
    return arena;
}

bool is_in_arena(const struct buffer *buffer) {
    const struct buffer *link = buffer->device->arena;
    while (link && link != buffer)
        link = link->next;
    return link != NULL;
}

int64_t arena_size(const sinter_device *device) {
    int64_t size = 0;
    for (const struct buffer *buffer = device->arena; buffer; buffer = buffer->next)
        size += buffer->size;
    return size;
}

// With some to spare if there is room, so that a growing context seldom replaces it.
static sinter_status grow(struct buffer *buffer, int64_t size) {
    if (buffer->size && size <= buffer->size)
        return SINTER_OK;
    if (buffer->size) {
        plans_unbind(buffer->device, buffer);
        buffer_release(buffer);
    }
    int64_t ample =
        min64(round_up(size + min64(size / 4, MOST_SPARE) + 1, ARENA_STEP), buffer->device->max_buffer_size);
    sinter_status status = buffer_allocate(buffer, max64(size, ample));
    if (status == SINTER_NO_MEMORY && ample > size)
        status = buffer_allocate(buffer, size);
    if (status != SINTER_OK)
        plans_drop(buffer->device, buffer);
    return status;
}

static int64_t end_of_values(const struct schedule *schedule, const struct buffer *buffer) {
    int64_t end = 0;
    for (const struct group *group = schedule->groups; group < schedule->groups + schedule->count; group++)
        for (int i = 0; i < group->operand_count; i++)
            if (group->operands[i].region.buffer == buffer)
                end = max64(end, group->operands[i].region.offset + group->operands[i].region.bytes);
    return round_up(end, BUFFER_ALIGNMENT);
}

// Returns its size. A NULL buffer only measures it.
static int64_t place_scratch(struct plan *plan, struct buffer *buffer, int64_t start) {
    int64_t size = 0, below = 0;
    for (const struct launch *launch = plan->launches; launch < plan->launches + plan->launch_count; launch++)
        for (int i = 0; i < launch->memory_count; i++)
            below = launch->memory[i].buffer ? below : max64(below, -launch->memory[i].offset);
    for (struct launch *launch = plan->launches; launch < plan->launches + plan->launch_count; launch++) {
        for (struct binding *binding = launch->memory; binding < launch->memory + launch->memory_count; binding++) {
            if (binding->buffer)
                continue;
            size = max64(size, below + binding->offset + binding->bytes);
            binding->buffer = buffer;
            binding->offset += buffer ? start + below : 0;
        }
    }
    return size;
}

sinter_status arena_accommodate(sinter_device *device, struct plan *plan, int64_t *bytes) {
    int64_t scratch = place_scratch(plan, NULL, 0);
    bool scratch_placed = false;
    *bytes = 0;
    for (struct buffer *buffer = device->arena; buffer; buffer = buffer->next) {
        int64_t end = end_of_values(&plan->schedule, buffer);
        if (!scratch_placed && (!end || end + scratch <= device->max_buffer_size)) {
            end += place_scratch(plan, buffer, end);
            scratch_placed = true;
        }
        if (!scratch_placed && !arena_buffer(buffer, 1))
            return SINTER_NO_MEMORY;
        // Empty operands point to the first.
        if (end || buffer == device->arena)
            TRY(grow(buffer, end));
        *bytes += end;
    }
    return SINTER_OK;
}

void arena_release(sinter_device *device) {
    plans_drop(device, NULL);
    buffer_release(device->arena);
    while (device->arena->next) {
        struct buffer *second = device->arena->next;
        device->arena->next = second->next;
        buffer_release(second);
        free(second);
    }
}
