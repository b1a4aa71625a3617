// Takes memory from a driver and gives it back. Every call expects the device's lock to be held.
#ifndef SINTER_MEMORY_H
#define SINTER_MEMORY_H

#include "backend/driver.h"

// What the arena may come to hold beyond a host's own buffers: kernels' scratch, and values that fusion has moved.
enum { SCRATCH_HEADROOM = 288 << 20, VALUES_HEADROOM = 96 << 20 };

// The driver's figures, within the host's if that is whose memory it is.
void measure_memory(sinter_device *device, size_t *free_bytes, size_t *total_bytes);
// Gives an empty buffer its memory.
sinter_status buffer_allocate(struct buffer *buffer, int64_t size);
// Waits for the device, and leaves the buffer empty. No plan may still use it.
void buffer_release(struct buffer *buffer);

#endif
