#include "bench/bench.h"

#include <stdio.h>

#define NAME_COLUMN "%-72s"

enum { SEED = 1, HOST_LAYERS = 32, HOST_SAMPLES = 51, PLAN_SAMPLES = 5 };

// A list of scenes, and how to measure and print each.
struct section {
    void (*cases)(struct scene *s);
    sinter_status (*measure)(sinter_device *device, const struct scene *scene, const struct truth *truth);
    const char *heading;
};

struct bench {
    sinter_device *device;
    const struct filter *filter;
    bool full, headed;
    const struct section *section;
    int run, failed;
};

static sinter_status check_and_time(sinter_device *device, const struct scene *scene, const struct truth *truth,
                                    bool fusion, double *seconds, double *error) {
    TRY(check_on_device(device, scene, truth, PLACE_APART, fusion, error));
    return time_on_device(device, scene, truth, fusion, seconds);
}

static sinter_status compare_fusion(sinter_device *device, const struct scene *scene, const struct truth *truth) {
    int groups, nodes = 0;
    double fused, unfused, error = 0;
    for (int i = 0; i < scene->graph.count; i++)
        nodes += node_has_work(&scene->graph, i);
    TRY(check_fusion(scene, &groups));
    TRY(check_and_time(device, scene, truth, false, &unfused, &error));
    TRY(check_and_time(device, scene, truth, true, &fused, &error));
    printf("%6d %6d %11.2f %11.2f %7.2fx %8.1e\n", nodes, groups, unfused * 1e6, fused * 1e6, unfused / fused, error);
    return SINTER_OK;
}

static sinter_status measure_rates(sinter_device *device, const struct scene *scene, const struct truth *truth) {
    double seconds, error = 0;
    TRY(check_and_time(device, scene, truth, true, &seconds, &error));
    printf("%11.2f %9.1f %9.3f %8.1e\n", seconds * 1e6, (double)scene_bytes(scene) / seconds / 1e9,
           scene_flops(scene) / seconds / 1e12, error);
    return SINTER_OK;
}

static sinter_status copy_half(void *context) {
    struct buffer *buffer = context;
    return buffer_copy(buffer, buffer->size / 2, buffer, 0, buffer->size / 2);
}

static sinter_status compare_with_copy(sinter_device *device, const struct scene *scene, const struct truth *truth) {
    double seconds, copy_seconds, error = 0, gigabytes = (double)scene_bytes(scene) / 1e9;
    struct buffer *buffer;
    TRY(check_and_time(device, scene, truth, true, &seconds, &error));
    TRY(buffer_new(device, scene_bytes(scene), &buffer));
    sinter_status status = buffer_fill(buffer, 0, 1, buffer->size);
    if (status == SINTER_OK)
        status = median_seconds(device, copy_half, buffer, &copy_seconds);
    buffer_free(buffer);
    TRY(status);
    printf("%11.2f %9.1f %9.1f %7.0f%%\n", seconds * 1e6, gigabytes / seconds, gigabytes / copy_seconds,
           100 * copy_seconds / seconds);
    return SINTER_OK;
}

// Without a uid, the graph is hashed to find its plan.
static sinter_status print_host_time(struct repeated_trial *run, bool by_uid) {
    double samples[HOST_SAMPLES];
    run->uid = by_uid ? run->uid : 0;
    for (int i = 0; i < HOST_SAMPLES; i++) {
        double start = os_seconds();
        TRY(repeated_start(run));
        samples[i] = os_seconds() - start;
        TRY(device_wait(run->trial.device));
    }
    printf(by_uid ? "%11.2f " : "%11.2f\n", median(samples, HOST_SAMPLES) * 1e6);
    return SINTER_OK;
}

static sinter_status measure_host(sinter_device *device, const struct scene *scene, const struct truth *truth) {
    struct repeated_trial run;
    double error = 0;
    TRY(check_on_device(device, scene, truth, PLACE_APART, true, &error));
    sinter_status status = repeated_open(&run, device, scene, truth, true, HOST_LAYERS);
    if (status == SINTER_OK)
        status = print_host_time(&run, true);
    if (status == SINTER_OK)
        status = print_host_time(&run, false);
    trial_close(&run.trial);
    return status;
}

static sinter_status measure_planning(sinter_device *device, const struct scene *scene, const struct truth *truth) {
    struct trial trial;
    double samples[PLAN_SAMPLES], error = 0;
    TRY(check_on_device(device, scene, truth, PLACE_APART, true, &error));
    sinter_status status = trial_open(&trial, device, scene, PLACE_APART, 1);
    for (int i = 0; status == SINTER_OK && i < PLAN_SAMPLES; i++) {
        device_forget_plans(device);
        double start = os_seconds();
        status = device_compute(device, &trial.graph, 0, true);
        samples[i] = os_seconds() - start;
    }
    trial_close(&trial);
    TRY(status);
    double seconds = median(samples, PLAN_SAMPLES);
    printf("%11.2f %11.2f\n", seconds * 1e3, seconds * 1e6 / scene->graph.count);
    return SINTER_OK;
}

static const struct section sections[] = {
    {bench_fusions, compare_fusion, " nodes groups  unfused us    fused us speed-up    error"},
    {bench_products, measure_rates, "         us      GB/s   TFLOP/s    error"},
    {bench_bandwidth, compare_with_copy, "         us      GB/s copy GB/s  of copy"},
    {bench_host, measure_host, "repeated us   hashed us"},
    {bench_planning, measure_planning, "         ms us per node"},
};

static bool is_selected(struct scene *scene) {
    const struct bench *bench = scene->visitor;
    return (!scene->full_only || bench->full || bench->filter->ops) && filter_accepts(bench->filter, scene->name);
}

static void run_case(struct scene *scene) {
    struct bench *bench = scene->visitor;
    if (!bench->headed)
        printf("\n" NAME_COLUMN "%s\n", "case", bench->section->heading);
    bench->headed = true;
    printf(NAME_COLUMN, scene->name);
    if (!scene_fits(scene, bench->device)) {
        printf("skipped: %s\n", sinter_last_error());
        return;
    }
    struct truth truth;
    scene->runs = 1;
    bench->run++;
    if (truth_find(&truth, scene, SEED) != SINTER_OK ||
        bench->section->measure(bench->device, scene, &truth) != SINTER_OK) {
        printf("FAILED: %s\n", sinter_last_error());
        bench->failed++;
    }
    truth_free(&truth);
    (void)fflush(stdout);
}

int bench_run(sinter_device *device, const struct filter *filter, bool full) {
    struct bench bench = {.device = device, .filter = filter, .full = full};
    struct scene scene = {.wanted = is_selected, .visit = run_case, .visitor = &bench};
    printf("%s: %s\n", device->info.name, device->info.description);
    for (bench.section = sections; bench.section < sections + COUNT_OF(sections); bench.section++) {
        bench.headed = false;
        bench.section->cases(&scene);
    }
    if (!bench.run)
        puts("no case was run");
    return bench.run ? bench.failed : 1;
}
