// A host that hands a layer to its CPU waits for a plan, and then reads a few small results, each at the cost of a
// round trip. So the reads that followed a plan's last run are queued behind its next. All need the device's lock.
#ifndef SINTER_READ_AHEAD_H
#define SINTER_READ_AHEAD_H

#include "backend/driver.h"

// Straight after the plan has been started.
void read_ahead_start(sinter_device *device, struct plan *plan);
// As the driver's `read`.
sinter_status read_ahead_finish(struct buffer *buffer, int64_t offset, void *data, int64_t size);
void read_ahead_release(sinter_device *device);

// Before anything changes a buffer, or frees a plan.
static inline void read_ahead_cancel(sinter_device *device) {
    device->read_ahead.plan = NULL;
}

#endif
