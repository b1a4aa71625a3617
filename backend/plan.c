#include "backend/plan.h"

#include "backend/arena.h"
#include "backend/launches.h"
#include "backend/memory.h"
#include "backend/observer.h"
#include "backend/packing.h"
#include "backend/placement.h"
#include "kernels/handover.h"
#include "kernels/mixed_formats.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static sinter_status note_buffer(struct plan *plan, struct buffer *buffer) {
    // A repeat does no harm, so only recent buffers are searched, which keeps planning linear.
    enum { RECENT = 16 };
    for (int i = plan->buffer_count - 1; i >= 0 && i >= plan->buffer_count - RECENT; i--)
        if (plan->buffers[i] == buffer)
            return SINTER_OK;
    TRY(reserve((void *)&plan->buffers, &plan->buffer_capacity, plan->buffer_count, sizeof(struct buffer *)));
    plan->buffers[plan->buffer_count++] = buffer;
    return SINTER_OK;
}

static sinter_status note_buffers(sinter_device *device, struct plan *plan) {
    for (int g = 0; g < plan->schedule.count; g++) {
        const struct group *group = &plan->schedule.groups[g];
        for (int i = 0; i < group->operand_count; i++) {
            const struct region *region = &group->operands[i].region;
            if (!region->buffer || region->buffer->device != device)
                return FAIL(SINTER_INVALID, "a tensor is not on %s (in %s)", device->info.name, plan->labels[g]);
            if (region->offset + region->bytes > region->buffer->size && !is_in_arena(region->buffer))
                return FAIL(SINTER_INVALID, "a tensor ends past its buffer (in %s)", plan->labels[g]);
            TRY(note_buffer(plan, region->buffer));
        }
    }
    return SINTER_OK;
}

static sinter_status label_groups(struct plan *plan, const struct graph *graph) {
    plan->labels = allocate((size_t)plan->schedule.count, sizeof(char *));
    if (!plan->labels)
        return SINTER_NO_MEMORY;
    struct text label = {0};
    bool made = true;
    for (int g = 0; made && g < plan->schedule.count; g++) {
        text_clear(&label);
        group_describe(&plan->schedule.groups[g], graph, &label);
        plan->labels[g] = label.failed ? NULL : allocate(label.length + 1, 1);
        made = plan->labels[g] != NULL;
        if (made)
            memcpy(plan->labels[g], label.data, label.length);
    }
    text_free(&label);
    return made ? SINTER_OK : SINTER_NO_MEMORY;
}

static bool has_homes(const struct graph *graph) {
    for (int i = 0; i < graph->count; i++)
        if (graph->nodes[i].root == i && !graph->nodes[i].kept && graph->nodes[i].buffer)
            return true;
    return false;
}

// A host sets memory aside for nodes that run one at a time. What fusion moves to the arena comes on top of that, and
// may grow with the context. An allocation's success would prove nothing where memory is overcommitted.
static bool fusion_is_too_costly(sinter_device *device, const struct plan *plan, int64_t moved_bytes) {
    int64_t growth = moved_bytes - arena_size(device);
    if (!plan->fusion || growth <= 0 || moved_bytes <= VALUES_HEADROOM || !has_homes(&plan->schedule.graph))
        return false;
    size_t free_bytes, total_bytes;
    measure_memory(device, &free_bytes, &total_bytes);
    return growth + SCRATCH_HEADROOM > (int64_t)free_bytes;
}

static sinter_status schedule_and_place(sinter_device *device, const struct graph *graph, struct plan *plan,
                                        int64_t *moved_bytes) {
    const struct observer *observer = observer_of(device);
    TRY(fuse(graph, plan->fusion, device->target.norm_columns, &plan->schedule));
    TRY(label_groups(plan, &plan->schedule.graph));
    if (observer)
        TRY(observer->on_plan(device, plan));
    if (plan->fusion)
        TRY(hand_over_inputs(&device->target, &plan->schedule));
    return place_values(&plan->schedule, device->arena, device->max_buffer_size, device->driver->branch_reach,
                        moved_bytes);
}

static void forget_schedule(struct plan *plan) {
    for (int g = 0; plan->labels && g < plan->schedule.count; g++)
        free(plan->labels[g]);
    free((void *)plan->labels);
    free((void *)plan->buffers);
    free(plan->profiled);
    schedule_free(&plan->schedule);
    *plan = (struct plan){0};
}

// The plan is `stale` if another thread moved memory or repacked weights while this one waited for kernels, or if
// blocks had to shrink, which may change the kernels that inputs were handed over to.
static sinter_status fill_plan(sinter_device *device, const struct graph *graph, struct plan *plan, bool *stale) {
    double start = os_seconds();
    int64_t arena_bytes = 0;
    TRY(schedule_and_place(device, graph, plan, &arena_bytes));
    if (fusion_is_too_costly(device, plan, arena_bytes)) {
        log_info("%s: fusion would need %" PRId64 " bytes of temporaries, so the graph runs unfused", device->info.name,
                 arena_bytes);
        forget_schedule(plan);
        TRY(schedule_and_place(device, graph, plan, &arena_bytes));
    }
    TRY(note_buffers(device, plan));
    if (device->driver->lower) {
        TRY(pack_weights(device, &plan->schedule));
        share_formats(&device->target, &plan->schedule);
        uint64_t drops = device->plan_drops;
        int most_threads = device->target.max_threads;
        TRY(launches_lower(device, plan));
        *stale = device->plan_drops != drops || device->target.max_threads != most_threads;
        if (*stale)
            return SINTER_OK;
    }
    TRY(arena_accommodate(device, plan, &arena_bytes));
    for (struct buffer *buffer = device->arena; buffer; buffer = buffer->next)
        TRY(note_buffer(plan, buffer));
    if (observer_of(device))
        TRY(observer_of(device)->on_launches(device, graph, plan));
    device->counters.plans++;
    log_info("%s: planned %d nodes as %d groups and %d launches, with %" PRId64 " bytes of temporaries, in %.1f ms",
             device->info.name, plan->schedule.graph.count, plan->schedule.count, plan->launch_count, arena_bytes,
             (os_seconds() - start) * 1e3);
    return SINTER_OK;
}

// Another try usually finds its kernels loaded, and so keeps the lock.
sinter_status plan_build(sinter_device *device, const struct graph *graph, bool fusion, struct plan **plan) {
    *plan = NULL;
    if (device->driver->lower)
        TRY(prepare_packing(device, graph));
    for (;;) {
        struct plan *tried = allocate(1, sizeof *tried);
        if (!tried)
            return SINTER_NO_MEMORY;
        tried->fusion = fusion;
        bool stale = false;
        sinter_status status = fill_plan(device, graph, tried, &stale);
        if (status == SINTER_OK && !stale)
            *plan = tried;
        else
            plan_free(device, tried);
        if (!stale)
            return status;
    }
}

void plan_free(sinter_device *device, struct plan *plan) {
    launches_free(device, plan);
    forget_schedule(plan);
    free(plan);
}
