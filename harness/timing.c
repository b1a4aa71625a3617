#include "harness/timing.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { FEWEST_SAMPLES = 3, MOST_SAMPLES = 41, LARGEST_BATCH = 256, MOST_COPIES = 128, PAST_CACHE_BYTES = 256 << 20 };
enum { MOST_WAYS = 2 };
#define SAMPLING_SECONDS 0.25
#define SHORTEST_SAMPLE_SECONDS 0.003
#define LONGEST_GRAPH_SECONDS 0.1

static int by_value(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

struct timing timing_of(double *samples, int count) {
    qsort(samples, (size_t)count, sizeof *samples, by_value);
    double median = samples[count / 2];
    return (struct timing){median, (samples[count - 1 - count / 4] - samples[count / 4]) / median, 0};
}

struct sampler {
    sinter_status (*start)(void *context);
    void *context;
    int doublings, count; // a sample is 1 << doublings runs
    int64_t launches;     // of one run
    double samples[MOST_SAMPLES];
};

static sinter_status take_sample(sinter_device *device, struct sampler *sampler) {
    for (;; sampler->doublings++) {
        int batch = 1 << sampler->doublings;
        int64_t launches = device->counters.launches;
        double begun = os_seconds();
        for (int i = 0; i < batch; i++)
            TRY(sampler->start(sampler->context));
        TRY(device_wait(device));
        double taken = os_seconds() - begun;
        if (taken >= SHORTEST_SAMPLE_SECONDS || batch == LARGEST_BATCH) {
            sampler->samples[sampler->count++] = taken / batch;
            sampler->launches = (device->counters.launches - launches) / batch;
            return SINTER_OK;
        }
    }
}

// `seconds` is each sampler's share.
static sinter_status sample_in_turn(double seconds, sinter_device *device, struct sampler *samplers, int count,
                                    struct timing *timings) {
    double end = os_seconds() + seconds * count;
    for (int turn = 0; turn < FEWEST_SAMPLES || (turn < MOST_SAMPLES && os_seconds() < end); turn++)
        for (int i = 0; i < count; i++)
            TRY(take_sample(device, &samplers[i]));
    for (int i = 0; i < count; i++) {
        timings[i] = timing_of(samplers[i].samples, samplers[i].count);
        timings[i].launches = samplers[i].launches;
    }
    return SINTER_OK;
}

sinter_status time_work(sinter_device *device, sinter_status (*start)(void *context), void *context,
                        struct timing *timing) {
    return sample_in_turn(SAMPLING_SECONDS, device, &(struct sampler){.start = start, .context = context}, 1, timing);
}

sinter_status repeated_start(void *repeated_trial) {
    const struct repeated_trial *run = repeated_trial;
    bool found;
    TRY(device_repeat(run->trial.device, run->uid, run->fusion, &found));
    return found ? SINTER_OK : device_compute(run->trial.device, &run->trial.graph, run->uid, run->fusion);
}

static sinter_status warm_up(struct repeated_trial *run, bool fusion) {
    static atomic_ullong last_uid;
    run->uid = ++last_uid;
    run->fusion = fusion;
    TRY(repeated_start(run));
    TRY(repeated_start(run));
    return device_wait(run->trial.device);
}

sinter_status repeated_open(struct repeated_trial *run, sinter_device *device, const struct scene *scene,
                            const struct truth *truth, bool fusion, int copies) {
    *run = (struct repeated_trial){0};
    TRY(trial_open(&run->trial, device, scene, PLACE_APART, copies));
    TRY(trial_load(&run->trial, truth));
    return warm_up(run, fusion);
}

sinter_status repeated_time(struct repeated_trial *run, double seconds, struct timing *timing) {
    device_forget_plans(run->trial.device);
    TRY(warm_up(run, run->fusion));
    struct sampler sampler = {.start = repeated_start, .context = run};
    TRY(sample_in_turn(seconds, run->trial.device, &sampler, 1, timing));
    timing->seconds /= run->trial.copies;
    return SINTER_OK;
}

int copies_past_cache(const sinter_device *device, const struct scene *scene, double seconds) {
    int64_t bytes = max64(scene_bytes(scene), 1);
    int64_t copies = min64(divide_up(PAST_CACHE_BYTES, bytes), device->max_buffer_size / 2 / bytes);
    return (int)max64(min64(copies, (int64_t)fmin(MOST_COPIES, LONGEST_GRAPH_SECONDS / seconds)), 1);
}

// A scene, with fusion on or off for each of its timings.
struct ways {
    const struct scene *scene;
    const struct truth *truth;
    int count;
    bool fusion[MOST_WAYS];
};

static sinter_status time_copies(sinter_device *device, const struct ways *ways, int copies, double seconds,
                                 struct timing *timings) {
    struct repeated_trial runs[MOST_WAYS];
    struct sampler samplers[MOST_WAYS];
    sinter_status status = repeated_open(runs, device, ways->scene, ways->truth, ways->fusion[0], copies);
    // The first is warmed again last, as a plan that needs more scratch memory drops the others.
    for (int i = ways->count - 1; status == SINTER_OK && ways->count > 1 && i >= 0; i--) {
        runs[i].trial = runs[0].trial;
        status = warm_up(&runs[i], ways->fusion[i]);
    }
    for (int i = 0; i < ways->count; i++)
        samplers[i] = (struct sampler){.start = repeated_start, .context = &runs[i]};
    if (status == SINTER_OK)
        status = sample_in_turn(seconds, device, samplers, ways->count, timings);
    trial_close(&runs[0].trial);
    return status;
}

// The first way, taken to be the slowest, sets the number of copies.
static sinter_status time_ways(sinter_device *device, const struct ways *ways, struct timing *timings) {
    TRY(time_copies(device, ways, 1, 0, timings));
    int copies = copies_past_cache(device, ways->scene, timings->seconds);
    // The fewest samples of slow work have already filled the time.
    if (timings->seconds >= LONGEST_GRAPH_SECONDS)
        return SINTER_OK;
    struct timing of_copies[MOST_WAYS];
    TRY(time_copies(device, ways, copies, SAMPLING_SECONDS, of_copies));
    for (int i = 0; i < ways->count; i++)
        timings[i] = (struct timing){of_copies[i].seconds / (double)copies, of_copies[i].spread, timings[i].launches};
    return SINTER_OK;
}

sinter_status time_scene(sinter_device *device, const struct scene *scene, const struct truth *truth, bool fusion,
                         struct timing *timing) {
    return time_ways(device, &(struct ways){scene, truth, 1, {fusion}}, timing);
}

sinter_status time_unfused_and_fused(sinter_device *device, const struct scene *scene, const struct truth *truth,
                                     struct timing *unfused, struct timing *fused) {
    struct timing timings[MOST_WAYS];
    TRY(time_ways(device, &(struct ways){scene, truth, MOST_WAYS, {false, true}}, timings));
    *unfused = timings[0];
    *fused = timings[1];
    return SINTER_OK;
}

sinter_status time_on_device(sinter_device *device, const struct scene *scene, const struct truth *truth, bool fusion,
                             double *seconds) {
    struct timing timing;
    TRY(time_scene(device, scene, truth, fusion, &timing));
    *seconds = timing.seconds;
    return SINTER_OK;
}

int64_t scene_bytes(const struct scene *scene) {
    int64_t bytes = 0;
    for (int i = 0; i < scene->graph.count; i++)
        if (scene->graph.nodes[i].kept)
            bytes += layout_span(&scene->graph.nodes[i].layout);
    return bytes;
}

static int64_t multiply_adds_per_row(const struct graph *graph, const struct node *node) {
    if (!op_is_product(node->op) && node->op != OP_FLASH_ATTN_EXT && node->op != OP_CONV_2D)
        return 0;
    const int64_t *first = graph->nodes[node->sources[0]].layout.ne, *second = graph->nodes[node->sources[1]].layout.ne;
    struct op_call call = node_call(graph, node);
    if (node->op == OP_FLASH_ATTN_EXT)
        return attention_keys(&call) * (second[0] + node->layout.ne[0]);
    return node->layout.ne[0] * (node->op == OP_CONV_2D ? first[0] * first[1] * first[2] : second[0]);
}

double scene_flops(const struct scene *scene) {
    double flops = 0;
    for (const struct node *node = scene->graph.nodes; node < scene->graph.nodes + scene->graph.count; node++)
        flops += 2.0 * (double)multiply_adds_per_row(&scene->graph, node) * (double)row_count(&node->layout);
    return flops;
}
