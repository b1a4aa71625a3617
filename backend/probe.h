#ifndef SINTER_PROBE_H
#define SINTER_PROBE_H

#include "backend/driver.h"

// Runs a small graph and checks its answer, so that a device that cannot compute fails before any weights load.
sinter_status probe_device(sinter_device *device);

#endif
