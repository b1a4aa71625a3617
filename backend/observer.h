// What watches plans as they are built and run. Like a driver, it is declared here and defined by its folder,
// diagnostics/. Its functions are called with the device's lock held.
#ifndef SINTER_OBSERVER_H
#define SINTER_OBSERVER_H

#include "backend/driver.h"

struct observer {
    bool needs_graphs; // so a plan cannot be started by its uid alone
    // For a plan that is fused and labelled, but not yet placed.
    sinter_status (*on_plan)(sinter_device *device, struct plan *plan);
    // For the same plan, once it has its launches.
    sinter_status (*on_launches)(sinter_device *device, const struct graph *graph, const struct plan *plan);
    // Takes the place of plan_run(). The graph may be NULL if it is not needed.
    sinter_status (*run)(sinter_device *device, const struct graph *graph, struct plan *plan);
};

// NULL unless the environment asks for one and the device is past its probe.
const struct observer *observer_of(const sinter_device *device);

#endif
