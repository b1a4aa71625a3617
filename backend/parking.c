#include "backend/parking.h"

#include "backend/memory.h"
#include "backend/plan_cache.h"

#include <stdlib.h>

enum { MOST_PARKED = 16 };

void buffer_discard(struct buffer *buffer) {
    plans_drop(buffer->device, buffer);
    buffer_release(buffer);
    free(buffer->ranges);
    free(buffer);
}

void trim_parked(sinter_device *device, int kept) {
    struct buffer **link = &device->parked;
    for (; *link && kept > 0; kept--)
        link = &(*link)->next;
    while (*link) {
        struct buffer *oldest = *link;
        *link = oldest->next;
        buffer_discard(oldest);
    }
}

void buffer_retire(struct buffer *buffer) {
    sinter_device *device = buffer->device;
    // Plans rely on how weights are packed, and on the alignment of a caller's memory.
    if (buffer->borrowed || buffer->range_count || !plans_park(device, buffer)) {
        buffer_discard(buffer);
        return;
    }
    // Without a handle, a recording knows the buffer only by its address, which the next one often gets again.
    if (buffer->handle)
        plans_unbind(device, buffer);
    struct buffer parked = {
        .device = device, .address = buffer->address, .parked_size = buffer->size, .next = device->parked};
    buffer_release(buffer);
    free(buffer->ranges);
    *buffer = parked;
    device->parked = buffer;
    trim_parked(device, MOST_PARKED);
}

struct buffer *buffer_record(sinter_device *device, int64_t size) {
    struct buffer **link = &device->parked;
    while (*link && (size > (*link)->parked_size || size <= (*link)->parked_size - BUFFER_ALIGNMENT))
        link = &(*link)->next;
    struct buffer *record = *link ? *link : allocate(1, sizeof *record);
    if (*link)
        *link = record->next;
    if (record)
        *record = (struct buffer){.device = device, .address = record->address};
    return record;
}
