// What the environment asks to see inside a host: explanations, a profile, a trace and checks. See docs/tools.md.
// Plans are passed with their device's lock held.
#ifndef SINTER_INSPECT_H
#define SINTER_INSPECT_H

#include "backend/driver.h"

// Names a file to create when a check finds a fault, which is how `sinter run --check` learns of one.
#define FAULT_MARK_VARIABLE "SINTER_FAULT_MARK"

// True if a run may need its graph, so that a plan cannot be started by its uid alone.
bool inspection_needs_graphs(void);
// For a plan that is fused and labelled, but not yet placed.
sinter_status inspect_plan(sinter_device *device, const struct graph *graph, struct plan *plan);
// plan_run(), unless the run is to be timed or checked. The graph may be NULL if it is not needed.
sinter_status inspect_run(sinter_device *device, const struct graph *graph, struct plan *plan);

#endif
