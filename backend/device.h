// Memory and work on an open device. Every call is thread-safe, and takes effect after those before it.
#ifndef SINTER_DEVICE_H
#define SINTER_DEVICE_H

#include "backend/driver.h"

sinter_status device_wait(sinter_device *device);
// 0 leaves the choice to the CPU device. Others ignore it.
sinter_status device_set_threads(sinter_device *device, int threads);
// Room is left for the arena to grow, so that a host may fill what is called free.
void device_memory(sinter_device *device, size_t *free_bytes, size_t *total_bytes);
// Host memory that transfers faster. Fails if the driver has none.
sinter_status device_allocate_pinned(sinter_device *device, size_t size, void **memory);
void device_release_pinned(sinter_device *device, void *memory);

// The contents start undefined. Any byte range may be used, and reads give back the bytes that were written.
// The device gives back its temporaries before it refuses a buffer, and when its last buffer is freed.
sinter_status buffer_new(sinter_device *device, int64_t size, struct buffer **buffer);
// A buffer over the caller's memory, which it never frees. Only the CPU device has them.
sinter_status buffer_borrow(sinter_device *device, void *memory, int64_t size, struct buffer **buffer);
bool device_can_borrow(const sinter_device *device);
void buffer_free(struct buffer *buffer);
sinter_status buffer_write(struct buffer *buffer, int64_t offset, const void *data, int64_t size);
sinter_status buffer_read(struct buffer *buffer, int64_t offset, void *data, int64_t size);
// `data` is complete only after device_wait().
sinter_status buffer_read_later(struct buffer *buffer, int64_t offset, void *data, int64_t size);
sinter_status buffer_fill(struct buffer *buffer, int64_t offset, uint8_t byte, int64_t size);
// The ranges must be on one device and must not overlap.
sinter_status buffer_copy(struct buffer *to, int64_t to_offset, struct buffer *from, int64_t from_offset, int64_t size);

// False if SINTER_FUSION=0.
bool fusion_by_default(void);
// Starts the graph, planning it unless an equal one was planned. Every kept root needs a buffer on this device.
// A non-zero `uid` promises that the same uid always means the same nodes and addresses.
sinter_status device_compute(sinter_device *device, const struct graph *graph, uint64_t uid, bool fusion);
// Starts the graph last computed with this uid, if its plan is still at hand. This spares importing and hashing it.
sinter_status device_repeat(sinter_device *device, uint64_t uid, bool fusion, bool *found);
// Forgets every plan. Call it after changing the device's target.
void device_forget_plans(sinter_device *device);

#endif
