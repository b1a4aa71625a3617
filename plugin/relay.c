#include "plugin/relay.h"

#include "backend/device.h"

#include <string.h>

enum { LARGEST_SLOT_BYTES = 32 << 20 };

static void empty_slot(struct relay_slot *slot) {
    if (!slot->memory)
        return;
    device_release_pinned(slot->taken.device, slot->memory);
    event_release(&slot->taken);
    *slot = (struct relay_slot){0};
}

// Replacing a slot waits for the device, so sizes double.
static bool make_room(struct relay *relay, struct relay_slot *slot, sinter_device *device, int64_t size) {
    if (size <= slot->size)
        return true;
    while (relay->slot_size < size)
        relay->slot_size = max64(2 * relay->slot_size, SMALL_WRITE_BYTES);
    empty_slot(slot);
    void *memory = NULL;
    if (device_allocate_pinned(device, (size_t)relay->slot_size, &memory) != SINTER_OK)
        return false;
    *slot = (struct relay_slot){memory, relay->slot_size, {.device = device}};
    return true;
}

static sinter_status write_through_slot(struct relay *relay, struct buffer *buffer, int64_t offset, const void *data,
                                        int64_t size) {
    struct relay_slot *slot = &relay->slots[relay->next];
    if (!make_room(relay, slot, buffer->device, size))
        return buffer_write(buffer, offset, data, size);
    relay->next = (relay->next + 1) % RELAY_SLOTS;
    TRY(event_wait(&slot->taken));
    TRY(buffer_write_later(buffer, offset, memcpy(slot->memory, data, (size_t)size), size));
    return event_record(&slot->taken);
}

sinter_status relay_write(struct relay *relay, struct buffer *buffer, int64_t offset, const void *data, int64_t size) {
    if (size <= SMALL_WRITE_BYTES || size > LARGEST_SLOT_BYTES || !buffer->device->driver->write_later)
        return buffer_write(buffer, offset, data, size);
    os_lock(&relay->lock);
    sinter_status status = write_through_slot(relay, buffer, offset, data, size);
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
