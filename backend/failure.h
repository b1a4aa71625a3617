// A lost device. Both calls expect its lock to be held.
#ifndef SINTER_FAILURE_H
#define SINTER_FAILURE_H

#include "backend/driver.h"

// Makes a lost device's failure stick. Returns the status.
sinter_status note_failure(sinter_device *device, sinter_status status);
// For releasing things: a failure is only noted.
void wait_for_idle(sinter_device *device);

#endif
