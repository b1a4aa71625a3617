// For tests that need a process in which Sinter has not started, and a small graph that shows whether it works.
#ifndef SINTER_APART_H
#define SINTER_APART_H

#include "tests/check.h"

#include <stdbool.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { HANG_SECONDS = 300 };

static inline pid_t start_child(void) {
    (void)fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        tests_failed = 0;
        alarm(HANG_SECONDS);
    }
    return child;
}

static inline bool child_succeeded(pid_t child) {
    int status = -1;
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

// The child leaves through exit(), where a sanitizer looks for leaks.
#define RUN_APART(call)                  \
    do {                                 \
        pid_t child_ = start_child();    \
        if (child_ == 0) {               \
            call;                        \
            exit(tests_failed != 0);     \
        }                                \
        tests_run++;                     \
        if (!child_succeeded(child_)) {  \
            printf("%s: FAIL\n", #call); \
            tests_failed++;              \
        }                                \
    } while (0)

// y = x * rms_norm(x), which the stand-in driver can compute too.
struct probe_graph {
    sinter_device *device;
    sinter_graph *graph;
    sinter_tensor *x, *y;
};

// Close it even on failure.
static inline sinter_status probe_open(struct probe_graph *probe, const char *device) {
    *probe = (struct probe_graph){.device = sinter_device_open(device)};
    if (!probe->device || !(probe->graph = sinter_graph_new(probe->device)) ||
        !(probe->x = sinter_tensor_new(probe->device, SINTER_F32, 2, 1, 1, 1)))
        return SINTER_UNAVAILABLE;
    probe->y = sinter_mul(probe->graph, probe->x, sinter_rms_norm(probe->graph, probe->x, 1e-8F));
    return sinter_tensor_named(probe->y, "result") ? SINTER_OK : SINTER_NO_MEMORY;
}

// A wrong answer is SINTER_INVALID.
static inline sinter_status probe_run(struct probe_graph *probe) {
    float values[] = {1, 2};
    sinter_status status = sinter_tensor_write(probe->x, values, 0, sizeof values);
    if (status == SINTER_OK)
        status = sinter_graph_compute(probe->graph);
    if (status == SINTER_OK)
        status = sinter_tensor_read(probe->y, values, 0, sizeof values);
    bool right = fabsf(values[0] - 0.632456F) < 1e-5F && fabsf(values[1] - 2.529822F) < 1e-5F;
    return status == SINTER_OK && !right ? SINTER_INVALID : status;
}

static inline void probe_close(struct probe_graph *probe) {
    sinter_graph_free(probe->graph);
    sinter_tensor_free(probe->x);
    sinter_device_close(probe->device);
}

static inline sinter_status probe_once(const char *device) {
    struct probe_graph probe;
    sinter_status status = probe_open(&probe, device);
    if (status == SINTER_OK)
        status = probe_run(&probe);
    probe_close(&probe);
    return status;
}

#endif
