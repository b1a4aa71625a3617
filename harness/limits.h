// The numerical contract: how far each result of a scene may lie from the reference's.
#ifndef SINTER_LIMITS_H
#define SINTER_LIMITS_H

#include "backend/device.h"
#include "harness/verdict.h"

// Fills in the limits, given the reference's results. Without a device, they hold whatever is narrowed.
sinter_status find_limits(struct truth *truth, const sinter_device *device);

#endif
