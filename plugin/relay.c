#include "plugin/relay.h"

#include "backend/device.h"
#include "backend/registry.h"

enum { LARGEST_SLOT_BYTES = 32 << 20, PIECE_BYTES = 4 << 20 };

static void empty_slot(struct relay_slot *slot) {
    if (!slot->memory)
        return;
    sinter_device *cpu = slot->memory->device;
    device_release_pinned(slot->taken.device, slot->memory->handle);
    buffer_free(slot->memory);
    device_close(cpu);
    event_release(&slot->taken);
    *slot = (struct relay_slot){0};
}

static bool fill_slot(struct relay_slot *slot, sinter_device *device, int64_t size) {
    sinter_device *cpu = NULL;
    void *pinned = NULL;
    if (device_open_cpu(&cpu) != SINTER_OK)
        return false;
    if (device_allocate_pinned(device, (size_t)size, &pinned) == SINTER_OK &&
        buffer_borrow(cpu, pinned, size, &slot->memory) != SINTER_OK)
        device_release_pinned(device, pinned);
    if (slot->memory)
        slot->taken.device = device;
    else
        device_close(cpu);
    return slot->memory;
}

// Replacing a slot waits for the device, so sizes double.
static bool make_room(struct relay *relay, struct relay_slot *slot, sinter_device *device, int64_t size) {
    if (slot->memory && size <= slot->memory->size)
        return true;
    while (relay->slot_size < size)
        relay->slot_size = max64(2 * relay->slot_size, SMALL_WRITE_BYTES);
    empty_slot(slot);
    return fill_slot(slot, device, relay->slot_size);
}

static sinter_status write_through_slot(struct relay *relay, struct buffer *buffer, int64_t offset, const void *data,
                                        int64_t size) {
    struct relay_slot *slot = &relay->slots[relay->next];
    if (!make_room(relay, slot, buffer->device, size))
        return buffer_write(buffer, offset, data, size);
    relay->next = (relay->next + 1) % RELAY_SLOTS;
    TRY(event_wait(&slot->taken));
    TRY(buffer_write(slot->memory, 0, data, size));
    TRY(buffer_write_later(buffer, offset, slot->memory->handle, size));
    return event_record(&slot->taken);
}

sinter_status relay_write(struct relay *relay, struct buffer *buffer, int64_t offset, const void *data, int64_t size,
                          bool streams) {
    if (size <= SMALL_WRITE_BYTES || !buffer->device->driver->write_later)
        return buffer_write(buffer, offset, data, size);
    int64_t piece = streams || size > LARGEST_SLOT_BYTES ? PIECE_BYTES : size;
    sinter_status status = SINTER_OK;
    os_lock(&relay->lock);
    for (int64_t done = 0; status == SINTER_OK && done < size; done += piece)
        status = write_through_slot(relay, buffer, offset + done, (const char *)data + done, min64(piece, size - done));
    os_unlock(&relay->lock);
    return status;
}

void relay_empty(struct relay *relay) {
    os_lock(&relay->lock);
    for (int i = 0; i < RELAY_SLOTS; i++)
        empty_slot(&relay->slots[i]);
    relay->slot_size = 0;
    os_unlock(&relay->lock);
}
