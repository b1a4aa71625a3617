#include "backend/device.h"

#include "backend/guard.h"
#include "backend/inspect.h"
#include "backend/memory.h"

#include <inttypes.h>
#include <stdlib.h>

sinter_status device_wait(sinter_device *device) {
    RETURN_LOCKED(device, device->driver->wait(device));
}

void device_memory(sinter_device *device, size_t *free_bytes, size_t *total_bytes) {
    *free_bytes = *total_bytes = 0;
    os_lock(&device->lock);
    if (device->failure == SINTER_OK)
        device->driver->memory(device, free_bytes, total_bytes);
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
    plans_drop(device, NULL);
    buffer_release(device->arena);
    if (device->driver->release_scratch)
        device->driver->release_scratch(device);
}

static sinter_status add_buffer(struct buffer *buffer, int64_t size) {
    sinter_device *device = buffer->device;
    sinter_status status = buffer_allocate(buffer, size);
    if (status == SINTER_NO_MEMORY && size <= device->max_buffer_size) {
        release_temporaries(device);
        status = device->failure == SINTER_OK ? buffer_allocate(buffer, size)
                                              : FAIL(device->failure, "%s", device->failure_message);
    }
    device->buffer_count += status == SINTER_OK;
    return status;
}

static sinter_status allocate_locked(struct buffer *buffer, int64_t size) {
    RETURN_LOCKED(buffer->device, add_buffer(buffer, size));
}

sinter_status buffer_new(sinter_device *device, int64_t size, struct buffer **buffer) {
    *buffer = NULL;
    if (size < 0)
        return FAIL(SINTER_INVALID, "a buffer's size must not be negative");
    struct buffer *made = allocate(1, sizeof *made);
    if (!made)
        return SINTER_NO_MEMORY;
    made->device = device;
    sinter_status status = allocate_locked(made, size);
    if (status == SINTER_OK)
        *buffer = made;
    else
        free(made);
    return status;
}

void buffer_free(struct buffer *buffer) {
    if (!buffer)
        return;
    sinter_device *device = buffer->device;
    os_lock(&device->lock);
    plans_drop(device, buffer);
    buffer_release(buffer);
    if (--device->buffer_count == 0)
        release_temporaries(device);
    os_unlock(&device->lock);
    free(buffer->ranges);
    free(buffer);
}

static sinter_status write_range(struct buffer *buffer, int64_t offset, const void *data, int64_t size) {
    TRY(open_range(buffer, offset, size));
    return size ? buffer->device->driver->write(buffer, offset, data, size) : SINTER_OK;
}

static sinter_status read_range(struct buffer *buffer, int64_t offset, void *data, int64_t size, bool later) {
    const struct driver *driver = buffer->device->driver;
    TRY(open_range(buffer, offset, size));
    return size ? (later && driver->read_later ? driver->read_later : driver->read)(buffer, offset, data, size)
                : SINTER_OK;
}

static sinter_status fill_range(struct buffer *buffer, int64_t offset, uint8_t byte, int64_t size) {
    TRY(open_range(buffer, offset, size));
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
    TRY(open_range(to, to_offset, size));
    TRY(open_range(from, from_offset, size));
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

static sinter_status compute(sinter_device *device, const struct graph *graph, struct hash key, uint64_t uid,
                             bool fusion) {
    struct plan *plan = NULL;
    for (int i = 0; !plan && i < device->plan_count; i++)
        if (hash_equal(device->plans[i]->key, key) && device->plans[i]->fusion == fusion)
            plan = device->plans[i];
    if (!plan) {
        TRY(plan_build(device, graph, fusion, &plan));
        plan->key = key;
        TRY(plans_add(device, plan));
    }
    plan->uid = uid;
    return inspect_run(device, graph, plan);
}

sinter_status device_compute(sinter_device *device, const struct graph *graph, uint64_t uid, bool fusion) {
    TRY(graph_status(graph));
    struct hash key = {0};
    for (int i = 0; i < graph->count; i++)
        hash_bytes(&key, &graph->nodes[i], offsetof(struct node, name));
    RETURN_LOCKED(device, compute(device, graph, key, uid, fusion));
}

static sinter_status repeat(sinter_device *device, uint64_t uid, bool fusion, bool *found) {
    for (int i = 0; uid && i < device->plan_count; i++) {
        *found = device->plans[i]->uid == uid && device->plans[i]->fusion == fusion;
        if (*found)
            return inspect_run(device, NULL, device->plans[i]);
    }
    return SINTER_OK;
}

sinter_status device_repeat(sinter_device *device, uint64_t uid, bool fusion, bool *found) {
    *found = false;
    if (inspection_needs_graphs())
        return SINTER_OK;
    RETURN_LOCKED(device, repeat(device, uid, fusion, found));
}

void device_forget_plans(sinter_device *device) {
    os_lock(&device->lock);
    plans_drop(device, NULL);
    os_unlock(&device->lock);
}
