// Runs a plan a group at a time, and compares what each writes with the reference's answer for the same inputs.
#ifndef SINTER_CHECK_MODE_H
#define SINTER_CHECK_MODE_H

#include "backend/driver.h"
#include "diagnostics/findings.h"

// A difference is a finding, not a failure: the run goes on from the device's results.
sinter_status check_run(sinter_device *device, const struct graph *graph, struct plan *plan, struct findings *findings);

#endif
