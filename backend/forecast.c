// One background thread takes the forecasts in turn, and ends when none is left.
//
// It has the host's own priority: a request or an exit may come to wait for one of its kernels, and a compiler's
// threads share locks. To keep out of the host's way, it starts work only on a core that the process is not using.
#include "backend/forecast.h"

#include "backend/compilation.h"
#include "backend/disk_cache.h"
#include "backend/guesses.h"
#include "backend/slices.h"
#include "backend/warm.h"

#include <math.h>
#include <stdlib.h>

enum { MOST_THREADS = 8, FEW_COLUMNS = 16, MOST_MET = 1 << 14, PAUSE_MICROSECONDS = 5000 };
static const double PLANNING_SECONDS = 0.25;

struct forecast {
    struct launch_sink sink;
    struct guesser guesser;
    const sinter_device *device;
    char **environment;
    char **sources; // of this round's new kernels
    int count, capacity;
    atomic_int waiting, compiled;
    double plans_until; // before it looks for a spare core again
    struct forecast *next;
};

static struct {
    os_mutex lock, watching;
    struct forecast *queue; // the first is under way
    os_thread thread;
    bool joinable, exiting;
    struct hash *met; // of models' steps and of kernels
    int met_count, met_capacity;
} all = {.lock = OS_MUTEX_INIT, .watching = OS_MUTEX_INIT};

static bool is_new(struct hash hash) {
    os_lock(&all.lock);
    bool fresh = all.met_count < MOST_MET;
    for (int i = 0; fresh && i < all.met_count; i++)
        fresh = !hash_equal(all.met[i], hash);
    fresh = fresh && reserve(&all.met, &all.met_capacity, all.met_count, sizeof hash) == SINTER_OK;
    if (fresh)
        all.met[all.met_count++] = hash;
    os_unlock(&all.lock);
    return fresh;
}

// One thread at a time, so that each sees the work that the one before has started.
static void await_spare_core(const struct guesser *guesser) {
    os_lock(&all.watching);
    while (!guesser->cancelled && !guesser->thorough && !watch_for_spare_core())
        continue;
    os_unlock(&all.watching);
}

static sinter_status note_source(struct forecast *forecast, const char *prefix, struct recipe recipe) {
    struct hash hash = {0};
    hash_string(&hash, prefix);
    hash_string(&hash, binary_identity(forecast->device));
    hash_bytes(&hash, recipe.terms, (size_t)recipe.count * sizeof *recipe.terms);
    TRY(reserve((void *)&forecast->sources, &forecast->capacity, forecast->count, sizeof(char *)));
    if (!is_new(hash))
        return SINTER_OK;
    struct text source = {0};
    text_add(&source, prefix);
    recipe_print(recipe, &source);
    if (source.failed || disk_cache_has(binary_identity(forecast->device), source.data))
        text_free(&source);
    else
        forecast->sources[forecast->count++] = source.data;
    return SINTER_OK;
}

// Under a watchdog, a GEMM or attention runs in slices once it is long enough.
static sinter_status note_kernel(struct launch_sink *sink, const struct launch *launch, struct recipe recipe) {
    struct forecast *forecast = (struct forecast *)sink;
    const struct problem *problem = &launch->choice.problem;
    bool may_be_long =
        problem->work != WORK_MATVEC && (problem->work == WORK_ATTENTION ? problem->m : problem->n) > FEW_COLUMNS;
    if (os_seconds() > forecast->plans_until) {
        await_spare_core(&forecast->guesser);
        forecast->plans_until = os_seconds() + PLANNING_SECONDS;
    }
    if (!recipe.count)
        return SINTER_OK;
    TRY(note_source(forecast, "", recipe));
    return forecast->guesser.target.slice_work && may_be_long ? note_source(forecast, SLICED_PREFIX, recipe)
                                                              : SINTER_OK;
}

static void compile_ahead(void *context, int index) {
    struct forecast *forecast = context;
    struct guesser *guesser = &forecast->guesser;
    await_spare_core(guesser);
    struct compilation *compilation =
        guesser->cancelled ? NULL : compilation_claim(forecast->device, forecast->sources[index], false);
    bool tried = compilation && compilation_try(forecast->device, compilation);
    if (tried && compilation->status == SINTER_OK && !compilation->from_disk) {
        forecast->compiled++;
        // The disk is the only way by which the kernel could reach a plan.
        if (!compilation->on_disk)
            guesser->cancelled = true;
        // A compiler registers exit handlers as it runs, which must not run while it does.
        forecasts_watch_for_exit();
    }
    compilation_release(compilation);
    free(forecast->sources[index]);
    if (guesser->thorough)
        log_always(WARM_WAITING " %d", --forecast->waiting);
}

static void run_forecast(struct forecast *forecast, int threads) {
    double start = os_seconds();
    int found = 0;
    for (int round = 0; guess_round(&forecast->guesser, round, &forecast->sink); round++) {
        found += forecast->count;
        forecast->waiting = forecast->count;
        os_parallel_on(threads, forecast->count, compile_ahead, forecast);
        forecast->count = 0;
    }
    if (found)
        log_info("%s: foresaw %d kernels and built %d of them, in %.0f ms", forecast->device->info.name, found,
                 forecast->compiled, (os_seconds() - start) * 1e3);
}

static void free_forecast(struct forecast *forecast) {
    guesser_free(&forecast->guesser);
    free((void *)forecast->sources);
    free((void *)forecast->environment);
    free(forecast);
}

static void *work_through_queue(void *first) {
    for (struct forecast *forecast = first, *next; forecast; forecast = next) {
        os_adopt_environment(forecast->environment);
        run_forecast(forecast, (int)min64(os_core_allowance(), MOST_THREADS));
        os_adopt_environment(NULL);
        os_lock(&all.lock);
        all.queue = next = forecast->next;
        os_unlock(&all.lock);
        free_forecast(forecast);
    }
    return NULL;
}

// With the queue empty, the thread takes the lock no more.
static void join_if_idle(void) {
    if (all.joinable && !all.queue) {
        os_join_thread(all.thread);
        all.joinable = false;
    }
}

static bool enqueue(struct forecast *forecast) {
    os_lock(&all.lock);
    join_if_idle();
    struct forecast **last = &all.queue;
    while (*last)
        last = &(*last)->next;
    if (!all.exiting && !all.joinable)
        all.joinable = os_start_thread(&all.thread, work_through_queue, forecast);
    bool queued = !all.exiting && all.joinable;
    if (queued)
        *last = forecast;
    os_unlock(&all.lock);
    return queued;
}

// Steps that hash alike would lead to the same guesses.
static struct hash outline(const sinter_device *device, const struct graph *graph, const struct model_step *step,
                           struct batch_limits limits) {
    const struct batch_shape *shape = &step->shape;
    int64_t facts[] = {shape->sequences == 1 ? shape->queries > 1 : shape->queries,
                       shape->sequences,
                       min64(shape->outputs, 2),
                       shape->outputs > limits.sequences,
                       step->most_keys,
                       limits.tokens,
                       limits.sequences};
    struct hash hash = {0};
    hash_string(&hash, device->identity);
    hash_bytes(&hash, facts, sizeof facts);
    for (const struct node *node = graph->nodes; node < graph->nodes + graph->count; node++) {
        bool lasts = node->op == OP_NONE && node->buffer && !node->buffer->transient;
        int64_t parts[] = {node->op, node->layout.type, lasts * node->layout.ne[0], lasts * node->layout.ne[1]};
        hash_bytes(&hash, parts, sizeof parts);
    }
    return hash;
}

static bool has_disk_cache(void) {
    char path[PATH_SIZE];
    return disk_cache_directory(path) && os_make_directories(path);
}

static bool may_detach(const sinter_device *device) {
    bool (*detach)(const sinter_device *) = device->driver->detach_compiler;
    return !detach || detach(device) || switch_is_on(AHEAD_VARIABLE, false);
}

void forecast_from(sinter_device *device, const struct graph *graph, bool fusion, struct batch_limits limits) {
    bool warming = is_warming();
    struct model_step step;
    if (warming)
        log_always(WARM_GRAPH);
    if (!device->driver->lower || !(warming || switch_is_on(AHEAD_VARIABLE, device->info.is_gpu)) ||
        !recognise_model_step(graph, &step))
        return;
    limits.tokens = max64(limits.tokens, step.shape.queries * step.shape.sequences);
    limits.sequences = max64(limits.sequences, step.shape.sequences);
    bool starts = is_new(outline(device, graph, &step, limits)) && has_disk_cache() && (warming || may_detach(device));
    struct forecast *forecast = starts ? allocate(1, sizeof *forecast) : NULL;
    if (!forecast)
        return;
    *forecast = (struct forecast){.sink.add = note_kernel,
                                  .guesser = {.step = step, .limits = limits, .fusion = fusion, .thorough = warming},
                                  .device = device,
                                  .environment = os_copy_environment()};
    os_lock(&device->lock);
    bool copied = forecast->environment && guesser_copy(&forecast->guesser, device, graph) == SINTER_OK;
    os_unlock(&device->lock);
    forecasts_watch_for_exit();
    if (copied && warming)
        run_forecast(forecast, os_core_allowance());
    if (!copied || warming || !enqueue(forecast))
        free_forecast(forecast);
}

// NULL stands for every device. Waits until the deadline at most.
static void cancel(const sinter_device *device, double deadline) {
    for (bool waits = true; waits; os_pause(waits ? PAUSE_MICROSECONDS : 0)) {
        waits = false;
        os_lock(&all.lock);
        for (struct forecast **link = &all.queue, *forecast; (forecast = *link);) {
            bool drops = !device || forecast->device == device;
            if (drops && forecast != all.queue) {
                *link = forecast->next;
                free_forecast(forecast);
                continue;
            }
            if (drops)
                forecast->guesser.cancelled = waits = true;
            link = &forecast->next;
        }
        join_if_idle();
        if (!all.queue) {
            free(all.met);
            all.met = NULL;
            all.met_count = all.met_capacity = 0;
        }
        os_unlock(&all.lock);
        waits &= os_seconds() < deadline;
    }
}

void forecasts_cancel(const sinter_device *device) {
    cancel(device, INFINITY);
}

// exit() may come from a compiler's fatal error or a signal handler, on a thread that holds a lock which the
// background's compiler needs.
static void end_forecasts(void) {
    enum { LONGEST_WAIT_SECONDS = 20 };
    os_lock(&all.lock);
    all.exiting = true;
    os_unlock(&all.lock);
    cancel(NULL, os_seconds() + (is_compiling_thread() ? 0 : LONGEST_WAIT_SECONDS));
}

void forecasts_watch_for_exit(void) {
    os_before_exit(end_forecasts);
}

void forecasts_forget(void) {
    os_recover_lock(&all.lock);
    os_recover_lock(&all.watching);
    all.queue = NULL;
    all.met = NULL;
    all.joinable = false;
    all.met_count = all.met_capacity = 0;
}
