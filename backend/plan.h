// Building, running and caching plans. Everything here expects the device's lock to be held.
#ifndef SINTER_PLAN_H
#define SINTER_PLAN_H

#include "backend/driver.h"
#include "backend/failure.h"

sinter_status plan_build(sinter_device *device, const struct graph *graph, bool fusion, struct plan **plan);
sinter_status plan_run(sinter_device *device, struct plan *plan);
// These two wait for the work. The first gives each group's span; the second runs one group, and counts as no run.
sinter_status plan_run_timed(sinter_device *device, struct plan *plan, struct span *spans);
sinter_status plan_run_group(sinter_device *device, const struct plan *plan, int group);
void plan_count_run(sinter_device *device, struct plan *plan);
// Waits for the device if the plan has run.
void plan_free(sinter_device *device, struct plan *plan);

// Calls `emit` to make launches that belong to no graph, runs them and waits.
typedef sinter_status (*launch_emitter)(void *context, const struct target *target, struct launch_sink *sink);
sinter_status plan_run_once(sinter_device *device, const char *label, launch_emitter emit, void *context);

// Takes the plan, even on failure, and evicts the least recently used if there are too many.
sinter_status plans_add(sinter_device *device, struct plan *plan);
// Those that use this buffer, or all of them if it is NULL.
void plans_drop(sinter_device *device, const struct buffer *buffer);

#endif
