#include "harness/timing.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { FEWEST_SAMPLES = 3, MOST_SAMPLES = 41, LARGEST_BATCH = 256, MOST_COPIES = 128, PAST_CACHE_BYTES = 256 << 20 };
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

static sinter_status sample_for(double seconds, sinter_device *device, sinter_status (*start)(void *context),
                                void *context, struct timing *timing) {
    double samples[MOST_SAMPLES], end = os_seconds() + seconds;
    int count = 0, batch = 1;
    int64_t launches = device->counters.launches, runs = 0;
    while (count < FEWEST_SAMPLES || (count < MOST_SAMPLES && os_seconds() < end)) {
        double begun = os_seconds();
        for (int i = 0; i < batch; i++)
            TRY(start(context));
        TRY(device_wait(device));
        double taken = os_seconds() - begun;
        runs += batch;
        if (taken < SHORTEST_SAMPLE_SECONDS && batch < LARGEST_BATCH)
            batch *= 2;
        else
            samples[count++] = taken / batch;
    }
    *timing = timing_of(samples, count);
    timing->launches = (device->counters.launches - launches) / runs;
    return SINTER_OK;
}

sinter_status time_work(sinter_device *device, sinter_status (*start)(void *context), void *context,
                        struct timing *timing) {
    return sample_for(SAMPLING_SECONDS, device, start, context, timing);
}

sinter_status repeated_start(void *repeated_trial) {
    const struct repeated_trial *run = repeated_trial;
    bool found;
    TRY(device_repeat(run->trial.device, run->uid, run->fusion, &found));
    return found ? SINTER_OK : device_compute(run->trial.device, &run->trial.graph, run->uid, run->fusion);
}

sinter_status repeated_open(struct repeated_trial *run, sinter_device *device, const struct scene *scene,
                            const struct truth *truth, bool fusion, int copies) {
    static atomic_ullong last_uid;
    *run = (struct repeated_trial){.uid = ++last_uid, .fusion = fusion};
    TRY(trial_open(&run->trial, device, scene, PLACE_APART, copies));
    TRY(trial_load(&run->trial, truth));
    TRY(repeated_start(run));
    TRY(repeated_start(run));
    return device_wait(device);
}

static sinter_status time_copies(sinter_device *device, const struct scene *scene, const struct truth *truth,
                                 bool fusion, int copies, double seconds, struct timing *timing) {
    struct repeated_trial run;
    sinter_status status = repeated_open(&run, device, scene, truth, fusion, copies);
    if (status == SINTER_OK)
        status = sample_for(seconds, device, repeated_start, &run, timing);
    if (status == SINTER_OK)
        timing->seconds /= copies;
    trial_close(&run.trial);
    return status;
}

sinter_status time_scene(sinter_device *device, const struct scene *scene, const struct truth *truth, bool fusion,
                         struct timing *timing) {
    TRY(time_copies(device, scene, truth, fusion, 1, 0, timing));
    int64_t bytes = max64(scene_bytes(scene), 1), launches = timing->launches;
    int64_t copies = min64(divide_up(PAST_CACHE_BYTES, bytes), device->max_buffer_size / 2 / bytes);
    copies = min64(copies, (int64_t)fmin(MOST_COPIES, LONGEST_GRAPH_SECONDS / timing->seconds));
    // The fewest samples of slow work have already filled the time.
    if (copies > 1 || timing->seconds < LONGEST_GRAPH_SECONDS)
        TRY(time_copies(device, scene, truth, fusion, (int)max64(copies, 1), SAMPLING_SECONDS, timing));
    timing->launches = launches;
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
    if (node->op == OP_FLASH_ATTN_EXT)
        return second[1] * (second[0] + node->layout.ne[0]);
    return node->layout.ne[0] * (node->op == OP_CONV_2D ? first[0] * first[1] * first[2] : second[0]);
}

double scene_flops(const struct scene *scene) {
    double flops = 0;
    for (const struct node *node = scene->graph.nodes; node < scene->graph.nodes + scene->graph.count; node++)
        flops += 2.0 * (double)multiply_adds_per_row(&scene->graph, node) * (double)row_count(&node->layout);
    return flops;
}
