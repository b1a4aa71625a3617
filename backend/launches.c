#include "backend/launches.h"

#include "backend/failure.h"
#include "backend/kernel_cache.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FEWEST_THREADS = 64 };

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
                                   size_t length) {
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
    return kernel_request(&sink->builder->kernels, copy, source, length);
}

static sinter_status add_launch(struct launch_sink *face, const struct launch *launch, const char *source) {
    const struct group_sink *sink = (struct group_sink *)face;
    size_t length = strlen(source);
    os_lock(&sink->builder->lock);
    sinter_status status = append_launch(sink, launch, source, length);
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
sinter_status launches_emit(sinter_device *device, struct plan *plan, launch_emitter emit, void *context) {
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

sinter_status launches_lower(sinter_device *device, struct plan *plan) {
    return launches_emit(device, plan, lower_groups, NULL);
}

void launches_free(sinter_device *device, struct plan *plan) {
    if (plan->runs)
        wait_for_idle(device);
    if (device->last_started == plan)
        device->last_started = NULL;
    if (plan->recording)
        device->driver->discard(device, plan->recording);
    drop_launches(plan);
    free(plan->launches);
}
