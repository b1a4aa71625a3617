#include "backend/memory.h"

#include "backend/failure.h"

#include <inttypes.h>

void measure_memory(sinter_device *device, size_t *free_bytes, size_t *total_bytes) {
    device->driver->memory(device, free_bytes, total_bytes);
    if (!device->info.shares_host_memory)
        return;
    size_t host_free, host_total;
    os_memory(&host_free, &host_total);
    *free_bytes = (size_t)min64((int64_t)*free_bytes, (int64_t)host_free);
    *total_bytes = (size_t)min64((int64_t)*total_bytes, (int64_t)host_total);
}

sinter_status buffer_allocate(struct buffer *buffer, int64_t size) {
    sinter_device *device = buffer->device;
    if (size > device->max_buffer_size)
        return FAIL(SINTER_NO_MEMORY, "%s: %" PRId64 " bytes are more than its largest buffer, %" PRId64,
                    device->info.name, size, device->max_buffer_size);
    if (allocation_must_fail())
        return FAIL(SINTER_NO_MEMORY, "%s: cannot allocate %" PRId64 " bytes", device->info.name, size);
    buffer->size = round_up(max64(size, 1), BUFFER_ALIGNMENT);
    sinter_status status = device->driver->allocate(buffer);
    if (status != SINTER_OK)
        buffer->size = 0;
    return status;
}

void buffer_release(struct buffer *buffer) {
    if (!buffer->size)
        return;
    wait_for_idle(buffer->device);
    if (!buffer->borrowed)
        buffer->device->driver->release(buffer);
    buffer->size = 0;
    buffer->address = 0;
    buffer->handle = NULL;
}
