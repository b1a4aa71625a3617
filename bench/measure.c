#include "bench/measure.h"

#include "backend/plan.h"
#include "diagnostics/traffic.h"

#include <math.h>
#include <stdio.h>

enum { SEED = 1, HOST_SAMPLES = 51, PLAN_SAMPLES = 5 };

static sinter_status count_bytes(const struct scene *scene, bool fusion, int64_t *bytes) {
    struct fused_scene fused;
    sinter_status status = fuse_scene(&fused, scene, PLACE_APART, fusion);
    for (int g = 0; g < fused.schedule.count; g++)
        *bytes += group_bytes(&fused.schedule.groups[g], &fused.schedule.graph);
    schedule_free(&fused.schedule);
    return status;
}

static sinter_status sample_starts(struct repeated_trial *run, struct timing *timing) {
    double samples[HOST_SAMPLES];
    for (int i = 0; i < HOST_SAMPLES; i++) {
        double start = os_seconds();
        TRY(repeated_start(run));
        samples[i] = os_seconds() - start;
        TRY(device_wait(run->trial.device));
    }
    *timing = timing_of(samples, HOST_SAMPLES);
    return SINTER_OK;
}

static sinter_status time_host(sinter_device *device, const struct scene *scene, const struct truth *truth, bool by_uid,
                               struct timing *timing) {
    struct repeated_trial run;
    sinter_status status = repeated_open(&run, device, scene, truth, true, HOST_LAYERS);
    run.uid = by_uid ? run.uid : 0;
    if (status == SINTER_OK)
        status = sample_starts(&run, timing);
    trial_close(&run.trial);
    return status;
}

static sinter_status time_planning(sinter_device *device, const struct scene *scene, struct timing *timing) {
    struct trial trial;
    double samples[PLAN_SAMPLES];
    sinter_status status = trial_open(&trial, device, scene, PLACE_APART, 1);
    for (int i = 0; status == SINTER_OK && i < PLAN_SAMPLES; i++) {
        device_forget_plans(device);
        double start = os_seconds();
        status = device_compute(device, &trial.graph, 0, true);
        samples[i] = os_seconds() - start;
    }
    trial_close(&trial);
    if (status == SINTER_OK)
        *timing = timing_of(samples, PLAN_SAMPLES);
    return status;
}

// The first plan is not timed, as it packs the weights and loads the kernels.
static sinter_status time_plans(sinter_device *device, const struct scene *scene, struct timing *timing) {
    struct trial trial;
    double samples[1 + HOST_SAMPLES];
    int64_t launches = 0;
    sinter_status status = trial_open(&trial, device, scene, PLACE_APART, 1);
    os_lock(&device->lock);
    for (int i = 0; status == SINTER_OK && i < COUNT_OF(samples); i++) {
        struct plan *plan = NULL;
        double start = os_seconds();
        status = plan_build(device, &trial.graph, true, &plan);
        samples[i] = os_seconds() - start;
        if (status == SINTER_OK) {
            launches = device->driver->lower ? plan->launch_count : plan->schedule.count;
            plan_free(device, plan);
        }
    }
    os_unlock(&device->lock);
    trial_close(&trial);
    TRY(status);
    *timing = timing_of(samples + 1, HOST_SAMPLES);
    timing->launches = launches;
    return SINTER_OK;
}

static sinter_status check_and_time(sinter_device *device, const struct scene *scene, const struct truth *truth,
                                    enum method method, struct result *result) {
    TRY(check_on_device(device, scene, truth, PLACE_APART, true, &result->error));
    if (method == PLANNING)
        return time_planning(device, scene, &result->fused);
    if (method == HOST_REPEATING || method == HOST_HASHING)
        return time_host(device, scene, truth, method == HOST_REPEATING, &result->fused);
    result->flops = scene_flops(scene);
    TRY(count_bytes(scene, true, &result->fused_bytes));
    if (method != FUSED_AND_UNFUSED)
        return time_scene(device, scene, truth, true, &result->fused);
    TRY(check_on_device(device, scene, truth, PLACE_APART, false, &result->error));
    TRY(count_bytes(scene, false, &result->unfused_bytes));
    return time_unfused_and_fused(device, scene, truth, &result->unfused, &result->fused);
}

void measure_case(sinter_device *device, struct scene *scene, enum method method, struct result *result) {
    struct truth truth = {0};
    scene->runs = 1;
    result->error = method == PLANNING_ALONE ? NAN : 0;
    if (!scene_fits(scene, device))
        result->outcome = SKIPPED;
    else if (method == PLANNING_ALONE)
        result->outcome = time_plans(device, scene, &result->fused) == SINTER_OK ? MEASURED : FAILED;
    else if (truth_find(&truth, scene, SEED) != SINTER_OK ||
             check_and_time(device, scene, &truth, method, result) != SINTER_OK)
        result->outcome = FAILED;
    if (result->outcome != MEASURED)
        (void)snprintf(result->problem, sizeof result->problem, "%s", sinter_last_error());
    truth_free(&truth);
}
