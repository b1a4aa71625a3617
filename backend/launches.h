// Gives a plan its launches and their kernels. Everything here expects the device's lock to be held.
#ifndef SINTER_LAUNCHES_H
#define SINTER_LAUNCHES_H

#include "backend/driver.h"

typedef sinter_status (*launch_emitter)(void *context, const struct target *target, struct launch_sink *sink);
// If it `unlocks`, it lets go of the lock while it waits for kernels, and anything on the device may change meanwhile.
sinter_status launches_emit(sinter_device *device, struct plan *plan, launch_emitter emit, void *context, bool unlocks);
// Those of the plan's groups. It unlocks.
sinter_status launches_lower(sinter_device *device, struct plan *plan);
// With their recording. Waits for the device if the plan has run.
void launches_free(sinter_device *device, struct plan *plan);

#endif
