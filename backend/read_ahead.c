#include "backend/read_ahead.h"

#include "backend/failure.h"

#include <string.h>

enum { SLOT_BYTES = 256 << 10 };

static char *slot_of(const struct read_ahead *ahead, int read) {
    return (char *)ahead->staging + (size_t)read * SLOT_BYTES;
}

static sinter_status start_reads(sinter_device *device, const struct small_reads *reads) {
    struct read_ahead *ahead = &device->read_ahead;
    if (!ahead->staging) {
        void *staging = NULL;
        TRY(device->driver->allocate_pinned(device, (size_t)MAX_SMALL_READS * SLOT_BYTES, &staging));
        ahead->staging = staging;
    }
    for (const struct region *read = reads->list; read < reads->list + reads->count; read++) {
        // A plan outlives its buffer if one of nearly the same size takes its place.
        if (!read->buffer->transient || read->offset + read->bytes > read->buffer->size)
            continue;
        TRY(device->driver->read_later(read->buffer, read->offset, slot_of(ahead, ahead->started.count), read->bytes));
        ahead->started.list[ahead->started.count++] = *read;
    }
    return SINTER_OK;
}

// The plan has run, so a failure here is not the plan's. A lost device is reported by the next call.
void read_ahead_start(sinter_device *device, struct plan *plan) {
    if (!device->driver->read_later)
        return;
    device->read_ahead.plan = plan;
    device->read_ahead.started.count = 0;
    if (plan->reads.count)
        note_failure(device, start_reads(device, &plan->reads));
    plan->reads.count = 0;
}

static int find_read(const struct small_reads *reads, struct region wanted) {
    for (int i = 0; i < reads->count; i++)
        if (reads->list[i].buffer == wanted.buffer && reads->list[i].offset == wanted.offset &&
            reads->list[i].bytes == wanted.bytes)
            return i;
    return NONE;
}

// Only the plan's own buffers last as long as it does, and transient ones are never packed.
static void remember(struct plan *plan, struct region read) {
    if (read.bytes > SLOT_BYTES || !read.buffer->transient || plan->reads.count == MAX_SMALL_READS)
        return;
    for (int i = 0; i < plan->buffer_count; i++)
        if (plan->buffers[i] == read.buffer && find_read(&plan->reads, read) == NONE)
            plan->reads.list[plan->reads.count++] = read;
}

sinter_status read_ahead_finish(struct buffer *buffer, int64_t offset, void *data, int64_t size) {
    sinter_device *device = buffer->device;
    const struct read_ahead *ahead = &device->read_ahead;
    struct region read = {buffer, NO_NODE, offset, size};
    int slot = ahead->plan ? find_read(&ahead->started, read) : NONE;
    if (ahead->plan)
        remember(ahead->plan, read);
    if (slot == NONE)
        return device->driver->read(buffer, offset, data, size);
    TRY(device->driver->wait(device));
    memcpy(data, slot_of(ahead, slot), (size_t)size);
    return SINTER_OK;
}

void read_ahead_release(sinter_device *device) {
    if (device->read_ahead.staging) {
        wait_for_idle(device);
        device->driver->release_pinned(device, device->read_ahead.staging);
    }
    device->read_ahead = (struct read_ahead){0};
}
