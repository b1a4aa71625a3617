// Chooses memory types, and allocates. A buffer's handle is its allocation.
#include "vulkan/state.h"

#include <stdlib.h>

enum {
    LOCAL = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT,
    MAPPABLE = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT,
    CACHED = VK_MEMORY_PROPERTY_HOST_CACHED_BIT,
};

// Properties to ask for, best first, ending in 0. A discrete GPU is not asked for the host's memory: that would be a
// silent slow-down where the caller could have put fewer layers on it.
static const VkMemoryPropertyFlags discrete_choices[] = {LOCAL, 0};
static const VkMemoryPropertyFlags unified_choices[] = {LOCAL | MAPPABLE | CACHED, LOCAL | MAPPABLE, LOCAL, MAPPABLE,
                                                        0};
static const VkMemoryPropertyFlags pinned_choices[] = {MAPPABLE | CACHED, 0}; // the host computes in it
static const VkMemoryPropertyFlags staging_choices[] = {MAPPABLE | CACHED, MAPPABLE, 0};

// Vulkan lists a type before any that only adds properties, so the first match is the plainest.
static int find_type(const struct vulkan_state *state, uint32_t allowed, VkMemoryPropertyFlags wanted) {
    for (uint32_t i = 0; i < state->can.memory.memoryTypeCount; i++)
        if ((allowed >> i & 1) && (state->can.memory.memoryTypes[i].propertyFlags & wanted) == wanted)
            return (int)i;
    return NONE;
}

static sinter_status allocate_memory(const struct vulkan_state *state, const VkMemoryRequirements *needs,
                                     VkMemoryPropertyFlags wanted, VkDeviceMemory *memory) {
    int type = find_type(state, needs->memoryTypeBits, wanted);
    if (type == NONE || needs->size > state->can.memory.memoryHeaps[state->can.memory.memoryTypes[type].heapIndex].size)
        return FAIL(SINTER_NO_MEMORY, "no Vulkan heap holds %llu bytes", (unsigned long long)needs->size);
    VkMemoryAllocateFlagsInfo addressable = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                             .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
    VkMemoryAllocateInfo request = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                    .pNext = &addressable,
                                    .allocationSize = needs->size,
                                    .memoryTypeIndex = (uint32_t)type};
    VkDeviceMemory created;
    TRY(CALL_VK(AllocateMemory, state->device, &request, NULL, &created));
    *memory = created;
    return SINTER_OK;
}

// The caller frees the allocation even if this fails.
static sinter_status fill_allocation(const struct vulkan_state *state, int64_t size,
                                     const VkMemoryPropertyFlags *choice, struct allocation *allocation) {
    VkBufferCreateInfo request = {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                                  .size = (VkDeviceSize)size + BUFFER_ALIGNMENT,
                                  .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT |
                                           VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT |
                                           VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT};
    VkBuffer created;
    TRY(CALL_VK(CreateBuffer, state->device, &request, NULL, &created));
    allocation->buffer = created;
    VkMemoryRequirements needs;
    vk.GetBufferMemoryRequirements(state->device, allocation->buffer, &needs);
    sinter_status status = allocate_memory(state, &needs, *choice, &allocation->memory);
    while (status == SINTER_NO_MEMORY && choice[1])
        status = allocate_memory(state, &needs, *++choice, &allocation->memory);
    TRY(status);
    TRY(CALL_VK(BindBufferMemory, state->device, allocation->buffer, allocation->memory, 0));

    VkBufferDeviceAddressInfo which = {.sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO, .buffer = created};
    uint64_t address = vk.GetBufferDeviceAddress(state->device, &which);
    allocation->start = (int64_t)(-address % BUFFER_ALIGNMENT);
    allocation->address = address + (uint64_t)allocation->start;
    if (*choice & MAPPABLE) {
        void *mapping;
        TRY(CALL_VK(MapMemory, state->device, allocation->memory, 0, VK_WHOLE_SIZE, 0, &mapping));
        allocation->mapping = (char *)mapping + allocation->start;
        allocation->host_cached = *choice & CACHED;
    }
    return SINTER_OK;
}

void vulkan_free_allocation(const struct vulkan_state *state, const struct allocation *allocation) {
    vk.DestroyBuffer(state->device, allocation->buffer, NULL);
    vk.FreeMemory(state->device, allocation->memory, NULL);
}

sinter_status vulkan_allocate_staging(struct vulkan_state *state) {
    return fill_allocation(state, (int64_t)BATCH_COUNT * BATCH_STAGING_BYTES, staging_choices, &state->staging);
}

sinter_status vulkan_allocate(struct buffer *buffer) {
    struct vulkan_state *state = buffer->device->state;
    struct allocation *allocation = allocate(1, sizeof *allocation);
    if (!allocation)
        return SINTER_NO_MEMORY;
    bool unified = state->can.features & VULKAN_UNIFIED_MEMORY;
    sinter_status status =
        fill_allocation(state, buffer->size, unified ? unified_choices : discrete_choices, allocation);
    if (status != SINTER_OK) {
        vulkan_free_allocation(state, allocation);
        free(allocation);
        return status;
    }
    buffer->handle = allocation;
    buffer->address = allocation->address;
    state->allocated_bytes += buffer->size;
    return SINTER_OK;
}

void vulkan_release(struct buffer *buffer) {
    struct vulkan_state *state = buffer->device->state;
    vulkan_drain(buffer->device); // an idle device may still have writes queued
    vulkan_free_allocation(state, buffer->handle);
    free(buffer->handle);
    state->allocated_bytes -= buffer->size;
}

sinter_status vulkan_allocate_pinned(sinter_device *device, size_t size, void **memory) {
    struct vulkan_state *state = device->state;
    if (size > (size_t)device->max_buffer_size)
        return FAIL(SINTER_NO_MEMORY, "%zu bytes of pinned memory are more than one Vulkan buffer holds", size);
    struct pinned *pinned = allocate(1, sizeof *pinned);
    if (!pinned)
        return SINTER_NO_MEMORY;
    pinned->buffer = (struct buffer){.device = device, .size = (int64_t)size, .handle = &pinned->allocation};
    sinter_status status = fill_allocation(state, (int64_t)size, pinned_choices, &pinned->allocation);
    if (status != SINTER_OK) {
        vulkan_free_allocation(state, &pinned->allocation);
        free(pinned);
        return status;
    }
    pinned->next = state->pinned;
    state->pinned = pinned;
    *memory = pinned->allocation.mapping;
    return SINTER_OK;
}

void vulkan_release_pinned(sinter_device *device, void *memory) {
    struct vulkan_state *state = device->state;
    struct pinned **link = &state->pinned;
    while ((*link)->allocation.mapping != memory)
        link = &(*link)->next;
    struct pinned *pinned = *link;
    *link = pinned->next;
    vulkan_drain(device);
    vulkan_free_allocation(state, &pinned->allocation);
    free(pinned);
}

struct buffer *vulkan_find_pinned(const struct vulkan_state *state, const void *data, int64_t size, int64_t *offset) {
    for (struct pinned *pinned = state->pinned; pinned; pinned = pinned->next) {
        *offset = (int64_t)((uintptr_t)data - (uintptr_t)pinned->allocation.mapping);
        if (*offset >= 0 && *offset <= pinned->buffer.size - size)
            return &pinned->buffer;
    }
    return NULL;
}

void vulkan_memory(sinter_device *device, size_t *free_bytes, size_t *total_bytes) {
    const struct vulkan_state *state = device->state;
    const struct vulkan_capabilities *can = &state->can;
    VkPhysicalDeviceMemoryBudgetPropertiesEXT budget = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
    VkPhysicalDeviceMemoryProperties2 memory = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2,
                                                .pNext = can->reports_budget ? &budget : NULL};
    vk.GetPhysicalDeviceMemoryProperties2(state->physical, &memory);
    uint32_t local_heap = can->memory.memoryTypes[max64(0, find_type(state, UINT32_MAX, LOCAL))].heapIndex;
    int64_t total = 0, available = 0;
    for (uint32_t heap = 0; heap < can->memory.memoryHeapCount; heap++)
        if (heap == local_heap || (can->features & VULKAN_UNIFIED_MEMORY)) {
            total += (int64_t)can->memory.memoryHeaps[heap].size;
            available += (int64_t)budget.heapBudget[heap] - (int64_t)budget.heapUsage[heap];
        }
    *total_bytes = (size_t)total;
    *free_bytes = (size_t)max64(0, can->reports_budget ? available : total - state->allocated_bytes);
}
