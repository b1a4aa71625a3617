// Checks a case against the reference, and then times it.
#ifndef SINTER_BENCH_MEASURE_H
#define SINTER_BENCH_MEASURE_H

#include "bench/cases.h"
#include "bench/ceilings.h"
#include "harness/timing.h"

enum outcome { MEASURED, SKIPPED, FAILED };

static inline const char *outcome_name(enum outcome outcome) {
    return outcome == MEASURED ? "ok" : outcome == SKIPPED ? "skipped" : "FAILED";
}

// A figure that does not apply is zero.
struct result {
    const sinter_device *device;
    char name[SCENE_NAME_SIZE];
    enum outcome outcome;
    char problem[MESSAGE_SIZE];
    double error; // the worst, against the reference; NaN if nothing ran
    struct timing fused, unfused;
    int64_t fused_bytes, unfused_bytes;
    double flops;
    struct ceilings ceilings;
    double old_seconds; // from an earlier run
};

// Fills the result, whose device, ceilings and name the caller has set.
void measure_case(sinter_device *device, struct scene *scene, enum method method, struct result *result);

#endif
