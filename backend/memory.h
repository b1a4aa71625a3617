// Takes memory from a driver and gives it back. Both calls expect the device's lock to be held.
#ifndef SINTER_MEMORY_H
#define SINTER_MEMORY_H

#include "backend/driver.h"

// Gives an empty buffer its memory.
sinter_status buffer_allocate(struct buffer *buffer, int64_t size);
// Waits for the device, and leaves the buffer empty. No plan may still use it.
void buffer_release(struct buffer *buffer);

#endif
