// What every call on a device goes through: its lock, its lasting failure, and the bounds of its buffers.
#ifndef SINTER_GUARD_H
#define SINTER_GUARD_H

#include "backend/failure.h"
#include "backend/packing.h"
#include "backend/read_ahead.h"

#include <inttypes.h>

// Both a failure and a success must be followed by leave().
static inline sinter_status enter(sinter_device *device) {
    os_lock(&device->lock);
    if (device->failure != SINTER_OK)
        return FAIL(device->failure, "%s", device->failure_message);
    return device->arena ? SINTER_OK : FAIL(SINTER_INVALID, "%s has been closed", device->info.name);
}

static inline sinter_status leave(sinter_device *device, sinter_status status) {
    note_failure(device, status);
    os_unlock(&device->lock);
    return status;
}

// Evaluates the call under the device's lock, unless the device is lost.
#define RETURN_LOCKED(device, call)                                    \
    do {                                                               \
        sinter_status status_ = enter(device);                         \
        return leave(device, status_ == SINTER_OK ? (call) : status_); \
    } while (0)

static inline sinter_status open_range(struct buffer *buffer, int64_t offset, int64_t size, enum transfer transfer) {
    if (offset < 0 || size < 0 || size > buffer->size || offset > buffer->size - size)
        return FAIL(SINTER_INVALID, "%" PRId64 " bytes at offset %" PRId64 " do not fit a buffer of %" PRId64, size,
                    offset, buffer->size);
    if (transfer == TRANSFER_WRITE)
        read_ahead_cancel(buffer->device);
    return size ? unpack_range(buffer, offset, size, transfer) : SINTER_OK;
}

#endif
