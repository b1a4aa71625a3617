#include "backend/plan.h"

#include "backend/inspect.h"
#include "backend/kernel_cache.h"
#include "backend/memory.h"
#include "backend/packing.h"
#include "backend/placement.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_PLANS = 256, MAX_PLANNED_GROUPS = 16384, FEWEST_THREADS = 64, ARENA_STEP = 1 << 20 };
enum { MOST_SPARE = 32 << 20 }; // in the arena, so that a growing context seldom replaces it

// Plans share one arena, as they never run at the same time.
static sinter_status grow_arena(sinter_device *device, int64_t size) {
    struct buffer *arena = device->arena;
    if (arena->size && size <= arena->size)
        return SINTER_OK;
    if (arena->size) {
        plans_drop(device, arena);
        buffer_release(arena);
    }
    return buffer_allocate(arena, max64(size, min64(round_up(size + min64(size / 4, MOST_SPARE) + 1, ARENA_STEP),
                                                    device->max_buffer_size)));
}

// What the threads that lower a plan share.
struct builder {
    struct plan *plan;
    struct kernel_batch kernels;
    os_mutex lock;
    int threads, failed_group;
    sinter_status status;
    char message[MESSAGE_SIZE];
};

struct group_sink {
    struct launch_sink sink;
    struct builder *builder;
    int group;
};

static sinter_status append_launch(const struct group_sink *sink, const struct launch *launch, const char *source,
                                   struct hash key) {
    struct plan *plan = sink->builder->plan;
    TRY(reserve(&plan->launches, &plan->launch_capacity, plan->launch_count, sizeof *launch));
    uint32_t *words = allocate((size_t)launch->word_count, sizeof *words);
    if (!words)
        return SINTER_NO_MEMORY;
    struct launch *copy = &plan->launches[plan->launch_count++];
    *copy = *launch;
    copy->group = sink->group;
    copy->arrival = plan->launch_count;
    copy->words = memcpy(words, launch->words, (size_t)launch->word_count * sizeof *words);
    copy->kernel = NULL;
    return kernel_request(&sink->builder->kernels, copy, source, key);
}

static sinter_status add_launch(struct launch_sink *face, const struct launch *launch, const char *source) {
    const struct group_sink *sink = (struct group_sink *)face;
    struct hash key = kernel_key(sink->builder->kernels.device, source);
    os_lock(&sink->builder->lock);
    sinter_status status = append_launch(sink, launch, source, key);
    os_unlock(&sink->builder->lock);
    return status;
}

static void drop_launch(struct launch *launch) {
    if (launch->kernel)
        launch->kernel->users--;
    free(launch->words);
}

static void drop_launches(struct plan *plan) {
    while (plan->launch_count)
        drop_launch(&plan->launches[--plan->launch_count]);
}

// These only asked for a kernel to be compiled ahead of need.
static void drop_empty_launches(struct plan *plan) {
    int kept = 0;
    for (int i = 0; i < plan->launch_count; i++) {
        if (plan->launches[i].blocks)
            plan->launches[kept++] = plan->launches[i];
        else
            drop_launch(&plan->launches[i]);
    }
    plan->launch_count = kept;
}

// A block that turns out too large for the compiled kernel is made smaller.
static sinter_status make_launches(sinter_device *device, struct plan *plan, launch_emitter emit, void *context) {
    for (;;) {
        struct builder builder = {.plan = plan, .kernels.device = device, .lock = OS_MUTEX_INIT};
        struct group_sink sink = {.sink.add = add_launch, .builder = &builder};
        sinter_status status = emit(context, &device->target, &sink.sink);
        if (status == SINTER_OK)
            status = kernel_batch_build(&builder.kernels);
        if (status != SINTER_OK)
            drop_launches(plan);
        drop_empty_launches(plan);
        int too_many = builder.kernels.oversized_threads;
        kernel_batch_end(&builder.kernels);
        if (status != SINTER_UNSUPPORTED || too_many <= FEWEST_THREADS || too_many > device->target.max_threads)
            return status;
        log_info("%s: %s; trying blocks of %d threads", device->info.name, sinter_last_error(), too_many / 2);
        device->target.max_threads = too_many / 2;
    }
}

static void lower_share(void *context, int thread) {
    struct builder *builder = context;
    const sinter_device *device = builder->kernels.device;
    const struct schedule *schedule = &builder->plan->schedule;
    for (int g = thread; g < schedule->count; g += builder->threads) {
        struct group_sink sink = {{add_launch}, builder, g};
        sinter_status status = device->driver->lower(&device->target, &schedule->groups[g], &sink.sink);
        if (status == SINTER_OK)
            continue;
        os_lock(&builder->lock);
        if (builder->status == SINTER_OK || g < builder->failed_group) {
            builder->status = status;
            builder->failed_group = g;
            (void)snprintf(builder->message, sizeof builder->message, "%s", sinter_last_error());
        }
        os_unlock(&builder->lock);
        return;
    }
}

static int in_running_order(const void *a, const void *b) {
    const struct launch *x = a, *y = b;
    return x->group != y->group ? x->group - y->group : x->arrival - y->arrival;
}

// Writing kernel text is most of the time that planning takes, so a large plan shares it out.
static sinter_status lower_groups(void *context, const struct target *target, struct launch_sink *sink) {
    enum { GROUPS_FOR_A_THREAD = 32, MOST_THREADS = 8 };
    struct builder *builder = ((struct group_sink *)sink)->builder;
    struct plan *plan = builder->plan;
    (void)context, (void)target;
    builder->threads = (int)min64(plan->schedule.count / GROUPS_FOR_A_THREAD + 1, MOST_THREADS);
    os_parallel(builder->threads, lower_share, builder);
    if (builder->status != SINTER_OK)
        return FAIL(builder->status, "%s (in %s)", builder->message, plan->labels[builder->failed_group]);
    if (plan->launch_count)
        qsort(plan->launches, (size_t)plan->launch_count, sizeof *plan->launches, in_running_order);
    return SINTER_OK;
}

// Scratch space follows the arena's values. Returns where it ends.
static int64_t place_scratch(struct plan *plan, struct buffer *arena, int64_t start) {
    int64_t end = start;
    for (int i = 0; i < plan->launch_count; i++) {
        for (int m = 0; m < plan->launches[i].memory_count; m++) {
            struct binding *binding = &plan->launches[i].memory[m];
            if (binding->buffer)
                continue;
            binding->buffer = arena;
            binding->offset += start;
            end = max64(end, binding->offset + binding->bytes);
        }
    }
    return end;
}

static bool plan_uses(const struct plan *plan, const struct buffer *buffer) {
    for (int i = plan->buffer_count - 1; i >= 0; i--)
        if (plan->buffers[i] == buffer)
            return true;
    return false;
}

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
    TRY(note_buffer(plan, device->arena));
    for (int g = 0; g < plan->schedule.count; g++) {
        const struct group *group = &plan->schedule.groups[g];
        for (int i = 0; i < group->operand_count; i++) {
            const struct region *region = &group->operands[i].region;
            if (!region->buffer || region->buffer->device != device)
                return FAIL(SINTER_INVALID, "a tensor is not on %s (in %s)", device->info.name, plan->labels[g]);
            if (region->buffer != device->arena && region->offset + region->bytes > region->buffer->size)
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

static sinter_status fill_plan(sinter_device *device, const struct graph *graph, struct plan *plan) {
    double start = os_seconds();
    int64_t arena_bytes = 0;
    TRY(fuse(graph, plan->fusion, &plan->schedule));
    graph = &plan->schedule.graph;
    TRY(label_groups(plan, graph));
    TRY(inspect_plan(device, graph, plan));
    TRY(place_values(&plan->schedule, device->arena, &arena_bytes));
    TRY(note_buffers(device, plan));
    if (device->driver->lower) {
        TRY(pack_weights(device, &plan->schedule));
        TRY(make_launches(device, plan, lower_groups, NULL));
        arena_bytes = place_scratch(plan, device->arena, arena_bytes);
    }
    TRY(grow_arena(device, arena_bytes));
    device->counters.plans++;
    log_info("%s: planned %d nodes as %d groups and %d launches, with %" PRId64 " bytes of temporaries, in %.1f ms",
             device->info.name, graph->count, plan->schedule.count, plan->launch_count, arena_bytes,
             (os_seconds() - start) * 1e3);
    return SINTER_OK;
}

sinter_status plan_build(sinter_device *device, const struct graph *graph, bool fusion, struct plan **plan) {
    *plan = allocate(1, sizeof **plan);
    if (!*plan)
        return SINTER_NO_MEMORY;
    (*plan)->fusion = fusion;
    sinter_status status = fill_plan(device, graph, *plan);
    if (status != SINTER_OK) {
        plan_free(device, *plan);
        *plan = NULL;
    }
    return status;
}

static int launches_of(const sinter_device *device, const struct plan *plan) {
    return device->driver->lower ? plan->launch_count : plan->schedule.count;
}

void plan_count_run(sinter_device *device, struct plan *plan) {
    plan->last_use = ++device->clock;
    plan->runs++;
    device->counters.launches += launches_of(device, plan);
}

sinter_status plan_run(sinter_device *device, struct plan *plan) {
    plan->last_use = ++device->clock;
    if (!launches_of(device, plan))
        return SINTER_OK;
    device->last_started = plan;
    sinter_status status = device->driver->run(device, plan);
    plan_count_run(device, plan);
    return status;
}

sinter_status plan_run_group(sinter_device *device, const struct plan *plan, int group) {
    struct plan part = {.schedule = plan->schedule, .labels = plan->labels, .launches = plan->launches};
    for (int i = 0; i < plan->launch_count; i++) {
        part.launches += plan->launches[i].group < group;
        part.launch_count += plan->launches[i].group == group;
    }
    if (!device->driver->lower)
        part = (struct plan){.schedule = {.groups = &plan->schedule.groups[group], .count = 1},
                             .labels = &plan->labels[group]};
    device->last_started = NULL;
    sinter_status status = launches_of(device, &part) ? device->driver->run(device, &part) : SINTER_OK;
    if (status == SINTER_OK)
        status = device->driver->wait(device);
    if (status != SINTER_OK) {
        note_failure(device, FAIL(status, "%s (in %s)", sinter_last_error(), plan->labels[group]));
        wait_for_idle(device);
    }
    if (part.recording)
        device->driver->discard(device, part.recording);
    return status;
}

static sinter_status time_on_host(sinter_device *device, const struct plan *plan, struct span *spans) {
    double origin = os_seconds();
    for (int g = 0; g < plan->schedule.count; g++) {
        TRY(plan_run_group(device, plan, g));
        spans[g] = (struct span){g ? spans[g - 1].end : 0, os_seconds() - origin};
    }
    return SINTER_OK;
}

static sinter_status time_on_gpu(sinter_device *device, struct plan *plan, struct span *spans) {
    struct span *launches = allocate((size_t)plan->launch_count, sizeof *launches);
    if (!launches)
        return SINTER_NO_MEMORY;
    device->last_started = plan;
    sinter_status status = plan->launch_count ? device->driver->run_timed(device, plan, launches) : SINTER_OK;
    for (int g = 0, i = 0; g < plan->schedule.count; g++) {
        spans[g].start = spans[g].end = g ? spans[g - 1].end : 0;
        for (int first = i; i < plan->launch_count && plan->launches[i].group == g; i++)
            spans[g] = (struct span){launches[first].start, launches[i].end};
    }
    free(launches);
    return status;
}

sinter_status plan_run_timed(sinter_device *device, struct plan *plan, struct span *spans) {
    plan_count_run(device, plan);
    return device->driver->lower ? time_on_gpu(device, plan, spans) : time_on_host(device, plan, spans);
}

static void clear_plan(sinter_device *device, struct plan *plan) {
    if (plan->runs)
        wait_for_idle(device);
    if (device->last_started == plan)
        device->last_started = NULL;
    if (plan->recording)
        device->driver->discard(device, plan->recording);
    drop_launches(plan);
    free(plan->launches);
}

void plan_free(sinter_device *device, struct plan *plan) {
    clear_plan(device, plan);
    for (int g = 0; plan->labels && g < plan->schedule.count; g++)
        free(plan->labels[g]);
    free((void *)plan->labels);
    free((void *)plan->buffers);
    free(plan->profiled);
    schedule_free(&plan->schedule);
    free(plan);
}

sinter_status plan_run_once(sinter_device *device, const char *label, launch_emitter emit, void *context) {
    struct plan plan = {.labels = (char **)&label};
    sinter_status status = make_launches(device, &plan, emit, context);
    if (status == SINTER_OK)
        status = plan_run(device, &plan);
    if (status == SINTER_OK)
        status = device->driver->wait(device);
    note_failure(device, status);
    clear_plan(device, &plan);
    return status;
}

static void remove_plan(sinter_device *device, int index) {
    plan_free(device, device->plans[index]);
    device->plans[index] = device->plans[--device->plan_count];
}

sinter_status plans_add(sinter_device *device, struct plan *plan) {
    while (device->plan_count) {
        int oldest = 0;
        int64_t groups = plan->schedule.count;
        for (int i = 0; i < device->plan_count; i++) {
            groups += device->plans[i]->schedule.count;
            oldest = device->plans[i]->last_use < device->plans[oldest]->last_use ? i : oldest;
        }
        if (device->plan_count < MAX_PLANS && groups <= MAX_PLANNED_GROUPS)
            break;
        remove_plan(device, oldest);
    }
    if (reserve((void *)&device->plans, &device->plan_capacity, device->plan_count, sizeof(struct plan *)) !=
        SINTER_OK) {
        plan_free(device, plan);
        return SINTER_NO_MEMORY;
    }
    device->plans[device->plan_count++] = plan;
    return SINTER_OK;
}

void plans_drop(sinter_device *device, const struct buffer *buffer) {
    for (int i = device->plan_count - 1; i >= 0; i--)
        if (!buffer || plan_uses(device->plans[i], buffer))
            remove_plan(device, i);
}
