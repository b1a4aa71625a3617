// Writes, reads, fills and copies: straight through a mapping where that is safe, else through the staging buffer.
#include "vulkan/state.h"

#include <string.h>

// Drivers fill and copy with shaders of their own, some of which count in 32 bits.
enum { MAX_COMMAND_BYTES = 1 << 30 };

static void record_copy(VkCommandBuffer commands, const struct allocation *to, int64_t to_offset,
                        const struct allocation *from, int64_t from_offset, int64_t size) {
    for (int64_t done = 0; done < size; done += MAX_COMMAND_BYTES) {
        VkBufferCopy range = {.srcOffset = (VkDeviceSize)(from->start + from_offset + done),
                              .dstOffset = (VkDeviceSize)(to->start + to_offset + done),
                              .size = (VkDeviceSize)min64(size - done, MAX_COMMAND_BYTES)};
        vk.CmdCopyBuffer(commands, from->buffer, to->buffer, 1, &range);
    }
}

// A long write fills one batch while the device copies those before it.
sinter_status vulkan_write(struct buffer *buffer, int64_t offset, const void *data, int64_t size) {
    struct vulkan_state *state = buffer->device->state;
    const struct allocation *allocation = buffer->handle;
    if (allocation->mapping && (size > SMALL_WRITE_BYTES || vulkan_is_idle(state))) {
        TRY(vulkan_finish(state));
        memcpy(allocation->mapping + offset, data, (size_t)size);
        return SINTER_OK;
    }
    for (int64_t done = 0; done < size; done += BATCH_STAGING_BYTES) {
        struct binding piece = {buffer, offset + done, min64(size - done, BATCH_STAGING_BYTES), true};
        int64_t staged;
        VkCommandBuffer commands;
        TRY(vulkan_stage(state, piece.bytes, &staged));
        TRY(vulkan_transfer(state, &piece, 1, &commands));
        memcpy(state->staging.mapping + staged, (const char *)data + done, (size_t)piece.bytes);
        record_copy(commands, allocation, piece.offset, &state->staging, staged, piece.bytes);
    }
    return SINTER_OK;
}

sinter_status vulkan_write_later(struct buffer *buffer, int64_t offset, const void *data, int64_t size) {
    int64_t pinned_offset;
    struct buffer *pinned = vulkan_find_pinned(buffer->device->state, data, size, &pinned_offset);
    return pinned ? vulkan_copy(buffer, offset, pinned, pinned_offset, size) : vulkan_write(buffer, offset, data, size);
}

static sinter_status read_now(struct buffer *buffer, int64_t offset, void *data, int64_t size) {
    struct vulkan_state *state = buffer->device->state;
    const struct allocation *allocation = buffer->handle;
    if (allocation->host_cached) {
        TRY(vulkan_finish(state));
        memcpy(data, allocation->mapping + offset, (size_t)size);
        return SINTER_OK;
    }
    for (int64_t done = 0; done < size; done += BATCH_STAGING_BYTES) {
        struct binding piece = {buffer, offset + done, min64(size - done, BATCH_STAGING_BYTES), false};
        int64_t staged;
        VkCommandBuffer commands;
        TRY(vulkan_stage(state, piece.bytes, &staged));
        TRY(vulkan_transfer(state, &piece, 1, &commands));
        record_copy(commands, &state->staging, staged, allocation, piece.offset, piece.bytes);
        TRY(vulkan_finish(state));
        memcpy((char *)data + done, state->staging.mapping + staged, (size_t)piece.bytes);
    }
    return SINTER_OK;
}

sinter_status vulkan_read_later(struct buffer *buffer, int64_t offset, void *data, int64_t size) {
    int64_t pinned_offset;
    struct buffer *pinned = vulkan_find_pinned(buffer->device->state, data, size, &pinned_offset);
    if (pinned)
        return vulkan_copy(pinned, pinned_offset, buffer, offset, size);
    return read_now(buffer, offset, data, size);
}

sinter_status vulkan_read(struct buffer *buffer, int64_t offset, void *data, int64_t size) {
    const struct allocation *allocation = buffer->handle;
    TRY((allocation->host_cached ? read_now : vulkan_read_later)(buffer, offset, data, size));
    return vulkan_wait(buffer->device);
}

sinter_status vulkan_fill(struct buffer *buffer, int64_t offset, uint8_t byte, int64_t size) {
    struct vulkan_state *state = buffer->device->state;
    const struct allocation *allocation = buffer->handle;
    VkCommandBuffer commands;
    TRY(vulkan_transfer(state, &(struct binding){buffer, offset, size, true}, 1, &commands));
    state->busy = true;
    for (int64_t done = 0; done < size; done += MAX_COMMAND_BYTES)
        vk.CmdFillBuffer(commands, allocation->buffer, (VkDeviceSize)(allocation->start + offset + done),
                         (VkDeviceSize)min64(size - done, MAX_COMMAND_BYTES), byte * 0x01010101U);
    return SINTER_OK;
}

sinter_status vulkan_copy(struct buffer *to, int64_t to_offset, struct buffer *from, int64_t from_offset,
                          int64_t size) {
    struct vulkan_state *state = to->device->state;
    struct binding ranges[] = {{to, to_offset, size, true}, {from, from_offset, size, false}};
    VkCommandBuffer commands;
    TRY(vulkan_transfer(state, ranges, COUNT_OF(ranges), &commands));
    state->busy = true;
    record_copy(commands, to->handle, to_offset, from->handle, from_offset, size);
    return SINTER_OK;
}
