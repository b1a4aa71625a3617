// Runs a plan a group at a time, and compares what each writes with the reference's answer for the same inputs.
#ifndef SINTER_CHECK_MODE_H
#define SINTER_CHECK_MODE_H

#include "backend/driver.h"

// Start from zero.
struct findings {
    int64_t checked, differing; // groups
    double worst_share;         // of its limit, that any result's error reached
    char first[MESSAGE_SIZE], worst[MESSAGE_SIZE];
};

// A difference is a finding, not a failure: the run goes on from the device's results.
sinter_status check_run(sinter_device *device, const struct graph *graph, struct plan *plan, struct findings *findings);
void findings_add(struct findings *total, const struct findings *later);
void findings_summarise(const struct findings *findings, struct text *text);

#endif
