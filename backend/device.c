#include "backend/device.h"

#include "backend/arena.h"
#include "backend/execute.h"
#include "backend/guard.h"
#include "backend/memory.h"
#include "backend/observer.h"
#include "backend/parking.h"
#include "backend/plan.h"
#include "backend/plan_cache.h"

#include <inttypes.h>
#include <stdlib.h>

sinter_status device_wait(sinter_device *device) {
    RETURN_LOCKED(device, device->driver->wait(device));
}

sinter_status device_set_threads(sinter_device *device, int threads) {
    RETURN_LOCKED(device, (device->threads = threads, SINTER_OK));
}

void device_memory(sinter_device *device, size_t *free_bytes, size_t *total_bytes) {
    *free_bytes = *total_bytes = 0;
    os_lock(&device->lock);
    if (device->failure == SINTER_OK) {
        measure_memory(device, free_bytes, total_bytes);
        int64_t headroom = min64(SCRATCH_HEADROOM + VALUES_HEADROOM, (int64_t)*total_bytes / 2);
        *free_bytes = (size_t)max64((int64_t)*free_bytes - max64(headroom - arena_size(device), 0), 0);
    }
    os_unlock(&device->lock);
}

sinter_status device_allocate_pinned(sinter_device *device, size_t size, void **memory) {
    if (!device->driver->allocate_pinned)
        return FAIL(SINTER_UNSUPPORTED, "%s has no pinned host memory", device->info.name);
    RETURN_LOCKED(device, device->driver->allocate_pinned(device, size ? size : 1, memory));
}

void device_release_pinned(sinter_device *device, void *memory) {
    os_lock(&device->lock);
    wait_for_idle(device);
    device->driver->release_pinned(device, memory);
    os_unlock(&device->lock);
}

// The arena is as large as the largest graph so far has needed. Every plan points into it.
static void release_temporaries(sinter_device *device) {
    arena_release(device);
    trim_parked(device, 0);
    read_ahead_release(device);
    if (device->driver->release_scratch)
        device->driver->release_scratch(device);
}

static sinter_status add_buffer(sinter_device *device, int64_t size, struct buffer **buffer) {
    struct buffer *made = buffer_record(device, size);
    if (!made)
        return SINTER_NO_MEMORY;
    uint64_t recorded_address = made->address;
    sinter_status status = buffer_allocate(made, size);
    if (status == SINTER_NO_MEMORY && size <= device->max_buffer_size) {
        release_temporaries(device);
        status = device->failure == SINTER_OK ? buffer_allocate(made, size)
                                              : FAIL(device->failure, "%s", device->failure_message);
    }
    if (status != SINTER_OK) {
        buffer_discard(made);
        return status;
    }
    if (recorded_address && recorded_address != made->address)
        plans_unbind(device, made);
    device->buffer_count++;
    *buffer = made;
    return SINTER_OK;
}

sinter_status buffer_new(sinter_device *device, int64_t size, struct buffer **buffer) {
    *buffer = NULL;
    if (size < 0)
        return FAIL(SINTER_INVALID, "a buffer's size must not be negative");
    RETURN_LOCKED(device, add_buffer(device, size, buffer));
}

static sinter_status count_buffer(sinter_device *device) {
    RETURN_LOCKED(device, (device->buffer_count++, SINTER_OK));
}

bool device_can_borrow(const sinter_device *device) {
    return device->driver == &cpu_driver;
}

sinter_status buffer_borrow(sinter_device *device, void *memory, int64_t size, struct buffer **buffer) {
    *buffer = NULL;
    if (!device_can_borrow(device))
        return FAIL(SINTER_UNSUPPORTED, "%s cannot compute on the caller's memory; only cpu can", device->info.name);
    struct buffer *made = allocate(1, sizeof *made);
    sinter_status status = made ? count_buffer(device) : SINTER_NO_MEMORY;
    if (status != SINTER_OK) {
        free(made);
        return status;
    }
    *made = (struct buffer){
        .device = device, .size = size, .address = (uintptr_t)memory, .handle = memory, .borrowed = true};
    *buffer = made;
    return SINTER_OK;
}

void buffer_free(struct buffer *buffer) {
    if (!buffer)
        return;
    sinter_device *device = buffer->device;
    os_lock(&device->lock);
    buffer_retire(buffer);
    if (--device->buffer_count == 0)
        release_temporaries(device);
    os_unlock(&device->lock);
}

static sinter_status write_range(struct buffer *buffer, int64_t offset, const void *data, int64_t size) {
    TRY(open_range(buffer, offset, size, TRANSFER_WRITE));
    return size ? buffer->device->driver->write(buffer, offset, data, size) : SINTER_OK;
}

static sinter_status read_range(struct buffer *buffer, int64_t offset, void *data, int64_t size, bool later) {
    const struct driver *driver = buffer->device->driver;
    TRY(open_range(buffer, offset, size, TRANSFER_READ));
    return size ? (later && driver->read_later ? driver->read_later : read_ahead_finish)(buffer, offset, data, size)
                : SINTER_OK;
}

static sinter_status fill_range(struct buffer *buffer, int64_t offset, uint8_t byte, int64_t size) {
    TRY(open_range(buffer, offset, size, TRANSFER_WRITE));
    const uint8_t edge[4] = {byte, byte, byte, byte};
    int64_t head = min64(size, round_up(offset, 4) - offset), body = (size - head) / 4 * 4;
    TRY(write_range(buffer, offset, edge, head));
    if (body)
        TRY(buffer->device->driver->fill(buffer, offset + head, byte, body));
    return write_range(buffer, offset + head + body, edge, size - head - body);
}

static sinter_status copy_range(struct buffer *to, int64_t to_offset, struct buffer *from, int64_t from_offset,
                                int64_t size) {
    if (to->device != from->device)
        return FAIL(SINTER_INVALID, "a copy's buffers are on different devices");
    TRY(open_range(to, to_offset, size, TRANSFER_WRITE));
    TRY(open_range(from, from_offset, size, TRANSFER_COPY));
    if (to == from && llabs(to_offset - from_offset) < size)
        return to_offset == from_offset ? SINTER_OK : FAIL(SINTER_INVALID, "a copy's ranges overlap");
    return size ? to->device->driver->copy(to, to_offset, from, from_offset, size) : SINTER_OK;
}

sinter_status buffer_write(struct buffer *buffer, int64_t offset, const void *data, int64_t size) {
    RETURN_LOCKED(buffer->device, write_range(buffer, offset, data, size));
}

sinter_status buffer_read(struct buffer *buffer, int64_t offset, void *data, int64_t size) {
    RETURN_LOCKED(buffer->device, read_range(buffer, offset, data, size, false));
}

sinter_status buffer_read_later(struct buffer *buffer, int64_t offset, void *data, int64_t size) {
    RETURN_LOCKED(buffer->device, read_range(buffer, offset, data, size, true));
}

sinter_status buffer_fill(struct buffer *buffer, int64_t offset, uint8_t byte, int64_t size) {
    RETURN_LOCKED(buffer->device, fill_range(buffer, offset, byte, size));
}

sinter_status buffer_copy(struct buffer *to, int64_t to_offset, struct buffer *from, int64_t from_offset,
                          int64_t size) {
    RETURN_LOCKED(to->device, copy_range(to, to_offset, from, from_offset, size));
}

bool fusion_by_default(void) {
    return switch_is_on("SINTER_FUSION", true);
}

static sinter_status start(sinter_device *device, const struct graph *graph, struct plan *plan) {
    const struct observer *observer = observer_of(device);
    return observer ? observer->run(device, graph, plan) : plan_run(device, plan);
}

static sinter_status compute(sinter_device *device, const struct graph *graph, uint64_t uid, bool fusion) {
    struct plan *plan = plans_find(device, graph, uid, fusion);
    if (!plan) {
        TRY(plan_build(device, graph, fusion, &plan));
        TRY(plans_add(device, plan, graph, uid, fusion));
    }
    return start(device, graph, plan);
}

sinter_status device_compute(sinter_device *device, const struct graph *graph, uint64_t uid, bool fusion) {
    TRY(graph_status(graph));
    RETURN_LOCKED(device, compute(device, graph, uid, fusion));
}

static sinter_status repeat(sinter_device *device, uint64_t uid, bool fusion, bool *found) {
    const struct observer *observer = observer_of(device);
    struct plan *plan = observer && observer->needs_graphs ? NULL : plans_find_uid(device, uid, fusion);
    *found = plan != NULL;
    return plan ? start(device, NULL, plan) : SINTER_OK;
}

sinter_status device_repeat(sinter_device *device, uint64_t uid, bool fusion, bool *found) {
    *found = false;
    RETURN_LOCKED(device, repeat(device, uid, fusion, found));
}

void device_forget_plans(sinter_device *device) {
    os_lock(&device->lock);
    plans_drop(device, NULL);
    os_unlock(&device->lock);
}
