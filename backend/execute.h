// Runs plans. Everything here expects the device's lock to be held.
#ifndef SINTER_EXECUTE_H
#define SINTER_EXECUTE_H

#include "backend/launches.h"

sinter_status plan_run(sinter_device *device, struct plan *plan);
// These two wait for the work. The first gives each group's span; the second runs one group, and counts as no run.
sinter_status plan_run_timed(sinter_device *device, struct plan *plan, struct span *spans);
sinter_status plan_run_group(sinter_device *device, const struct plan *plan, int group);
void plan_count_run(sinter_device *device, struct plan *plan);
// Calls `emit` to make launches that belong to no graph, runs them and waits.
sinter_status plan_run_once(sinter_device *device, const char *label, launch_emitter emit, void *context);

#endif
