// Finding and opening devices.
#ifndef SINTER_REGISTRY_H
#define SINTER_REGISTRY_H

#include "backend/driver.h"

// The devices that SINTER_DEVICES allows, best first: GPUs, then the CPU, then software devices.
// A driver is loaded at the first call that needs it. The devices live as long as the process, open or not.
int registry_count(void);
sinter_device *registry_device(int index);
// True if SINTER_DEVICES names what to offer.
bool registry_is_restricted(void);
// Why a back end, such as "cuda", has no devices; or NULL if it has some.
const char *registry_absence(const char *driver_name);

// Counts a user. The first one starts the device and checks a probe kernel's answer.
sinter_status device_open(sinter_device *device);
// A NULL name means the best device that works.
sinter_status device_open_named(const char *name, sinter_device **device);
void device_close(sinter_device *device);

#endif
