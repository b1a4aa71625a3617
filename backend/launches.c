#include "backend/launches.h"

#include "backend/failure.h"
#include "backend/kernel_cache.h"
#include "backend/read_ahead.h"
#include "backend/slices.h"

#include <stdlib.h>
#include <string.h>

enum { FEWEST_THREADS = 64 };

struct builder {
    struct launch_sink sink;
    struct plan *plan;
    struct kernel_batch kernels;
    int group;
};

static sinter_status append(struct builder *builder, const struct launch *launch, struct recipe recipe) {
    struct plan *plan = builder->plan;
    TRY(reserve(&plan->launches, &plan->launch_capacity, plan->launch_count, sizeof *launch));
    uint32_t *words = allocate((size_t)launch->word_count, sizeof *words);
    if (!words)
        return SINTER_NO_MEMORY;
    struct launch *copy = &plan->launches[plan->launch_count++];
    *copy = *launch;
    copy->group = builder->group;
    copy->words = memcpy(words, launch->words, (size_t)launch->word_count * sizeof *words);
    copy->kernel = NULL;
    return kernel_request(&builder->kernels, copy, recipe);
}

// A slice's kernel takes its first block from one more word.
static sinter_status append_slices(struct builder *builder, struct launch slice, struct recipe recipe, int64_t most) {
    uint32_t words[MAX_WORDS + 1];
    struct term *terms = allocate((size_t)recipe.count + 1, sizeof *terms);
    if (!terms)
        return SINTER_NO_MEMORY;
    terms[0] = literal(SLICED_PREFIX);
    memcpy(terms + 1, recipe.terms, (size_t)recipe.count * sizeof *terms);
    slice.words = memcpy(words, slice.words, (size_t)slice.word_count++ * sizeof *words);
    sinter_status status = SINTER_OK;
    for (int64_t first = 0, blocks = slice.blocks; status == SINTER_OK && first < blocks; first += most) {
        words[slice.word_count - 1] = (uint32_t)first;
        slice.blocks = min64(most, blocks - first);
        status = append(builder, &slice, (struct recipe){terms, recipe.count + 1});
    }
    free(terms);
    return status;
}

static sinter_status add_launch(struct launch_sink *sink, const struct launch *launch, struct recipe recipe) {
    struct builder *builder = (struct builder *)sink;
    const struct target *target = &builder->kernels.device->target;
    if (!target->slice_work)
        return append(builder, launch, recipe);
    struct launch whole = *launch;
    whole.group = builder->group;
    int64_t most = slice_blocks(target, launch, launch_work(builder->plan, &whole), target->slice_work);
    return launch->blocks > most ? append_slices(builder, whole, recipe, most) : append(builder, launch, recipe);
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

static bool same_bytes(const struct binding *a, const struct binding *b) {
    return a->buffer == b->buffer && a->offset == b->offset && a->bytes == b->bytes;
}

static bool is_repeat(const struct launch *earlier, const struct launch *later) {
    bool same = earlier->kernel == later->kernel && earlier->blocks == later->blocks &&
                !memcmp(earlier->words, later->words, (size_t)later->word_count * sizeof *later->words);
    for (int i = 0; same && i < later->memory_count; i++)
        same = same_bytes(&earlier->memory[i], &later->memory[i]);
    return same;
}

static bool disturbs(const struct launch *later, const struct launch *earlier) {
    for (const struct binding *a = later->memory; a < later->memory + later->memory_count; a++)
        for (const struct binding *b = earlier->memory; b < earlier->memory + earlier->memory_count; b++)
            if (bindings_overlap(a, b) && (a->written || (!a->buffer && !same_bytes(a, b))))
                return true;
    return false;
}

// A layer may have both a mask's summary and a grouping of its experts.
static void empty_repeats(struct plan *plan) {
    enum { MOST_STANDING = 4 };
    const struct launch *standing[MOST_STANDING];
    int count = 0;
    for (struct launch *launch = plan->launches; launch < plan->launches + plan->launch_count; launch++) {
        for (int i = 0; i < count; i++)
            launch->blocks = is_repeat(standing[i], launch) ? 0 : launch->blocks;
        if (!launch->blocks)
            continue;
        for (int i = count - 1; i >= 0; i--)
            if (disturbs(launch, standing[i]))
                standing[i] = standing[--count];
        if (launch->need_not_repeat && count < MOST_STANDING)
            standing[count++] = launch;
    }
}

// These repeat another, or only asked for a kernel to be compiled ahead of need.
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
sinter_status launches_emit(sinter_device *device, struct plan *plan, launch_emitter emit, void *context,
                            bool unlocks) {
    for (;;) {
        struct builder builder = {
            .sink.add = add_launch, .plan = plan, .kernels = {.device = device, .unlocks = unlocks}};
        int most_threads = device->target.max_threads;
        sinter_status status = emit(context, &device->target, &builder.sink);
        if (status == SINTER_OK)
            status = kernel_batch_build(&builder.kernels);
        if (status != SINTER_OK)
            drop_launches(plan);
        empty_repeats(plan);
        drop_empty_launches(plan);
        int too_many = builder.kernels.oversized_threads;
        kernel_batch_end(&builder.kernels);
        if (status != SINTER_UNSUPPORTED || too_many <= FEWEST_THREADS || too_many > most_threads)
            return status;
        log_info("%s: %s; trying blocks of %d threads", device->info.name, sinter_last_error(), too_many / 2);
        device->target.max_threads = (int)min64(device->target.max_threads, too_many / 2);
    }
}

static sinter_status lower_groups(void *context, const struct target *target, struct launch_sink *sink) {
    struct builder *builder = (struct builder *)sink;
    const struct plan *plan = builder->plan;
    (void)context;
    for (; builder->group < plan->schedule.count; builder->group++) {
        sinter_status status =
            builder->kernels.device->driver->lower(target, &plan->schedule.groups[builder->group], sink);
        if (status != SINTER_OK)
            return FAIL(status, "%s (in %s)", sinter_last_error(), plan->labels[builder->group]);
    }
    return SINTER_OK;
}

sinter_status launches_lower(sinter_device *device, struct plan *plan) {
    return launches_emit(device, plan, lower_groups, NULL, true);
}

void launches_free(sinter_device *device, struct plan *plan) {
    if (plan->runs)
        wait_for_idle(device);
    if (device->last_started == plan)
        device->last_started = NULL;
    read_ahead_cancel(device);
    if (plan->recording)
        device->driver->discard(device, plan->recording);
    drop_launches(plan);
    free(plan->launches);
}
