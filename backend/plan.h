// Builds a graph's plan. Everything here expects the device's lock to be held.
#ifndef SINTER_PLAN_H
#define SINTER_PLAN_H

#include "backend/driver.h"

// Lets go of the lock while it waits for kernels, so that other threads can use the device.
// The plan is unfused if fusion would need memory that the graph's host has not set aside and the device lacks.
sinter_status plan_build(sinter_device *device, const struct graph *graph, bool fusion, struct plan **plan);
// Waits for the device if the plan has run.
void plan_free(sinter_device *device, struct plan *plan);

#endif
