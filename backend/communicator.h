// Sums across the cards that share a layer. Every call is thread-safe.
#ifndef SINTER_COMMUNICATOR_H
#define SINTER_COMMUNICATOR_H

#include "backend/driver.h"

// Fails, and leaves the devices as they were, unless their driver joins them and gets a small known sum right.
sinter_status communicator_open(struct communicator *communicator, sinter_device *const *devices, int count);
// Each device's share, of equally many F32 values, becomes the sum of all. It takes its place in every queue, and waits
// for none. A failure to start it loses all the devices.
sinter_status communicator_sum(const struct communicator *communicator, const struct region *shares);
void communicator_close(struct communicator *communicator);

#endif
