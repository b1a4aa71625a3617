// The order of work: barriers within a command buffer, a ring of batches of transfers, submitting and waiting.
#include "vulkan/state.h"

#include "backend/failure.h"

// Waking from the kernel costs more than a small launch, so a wait this short polls instead.
static const double poll_seconds = 0.02;

sinter_status vulkan_new_commands(const struct vulkan_state *state, VkCommandBuffer *commands) {
    VkCommandBufferAllocateInfo request = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                           .commandPool = state->pool,
                                           .level = VK_COMMAND_BUFFER_LEVEL_PRIMARY,
                                           .commandBufferCount = 1};
    return CALL_VK(AllocateCommandBuffers, state->device, &request, commands);
}

sinter_status vulkan_start_queue(struct vulkan_state *state) {
    vk.GetDeviceQueue(state->device, state->can.queue_family, 0, &state->queue);
    VkCommandPoolCreateInfo pool = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                    .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                    .queueFamilyIndex = state->can.queue_family};
    TRY(CALL_VK(CreateCommandPool, state->device, &pool, NULL, &state->pool));
    VkFenceCreateInfo fence = {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    for (int i = 0; i < BATCH_COUNT; i++) {
        TRY(vulkan_new_commands(state, &state->batches[i].commands));
        TRY(CALL_VK(CreateFence, state->device, &fence, NULL, &state->batches[i].fence));
    }
    return vulkan_allocate_staging(state);
}

void vulkan_stop_queue(struct vulkan_state *state) {
    vk.DeviceWaitIdle(state->device);
    for (int i = 0; i < BATCH_COUNT; i++)
        vk.DestroyFence(state->device, state->batches[i].fence, NULL);
    vk.DestroyCommandPool(state->device, state->pool, NULL);
    vulkan_free_allocation(state, &state->staging);
}

static VkAccessFlags reads_of(VkPipelineStageFlags stages) {
    return (stages & VK_PIPELINE_STAGE_TRANSFER_BIT ? VK_ACCESS_TRANSFER_READ_BIT : 0) |
           (stages & VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT ? VK_ACCESS_SHADER_READ_BIT : 0) |
           (stages & VK_PIPELINE_STAGE_HOST_BIT ? VK_ACCESS_HOST_READ_BIT : 0);
}

static VkAccessFlags writes_of(VkPipelineStageFlags stages) {
    return (stages & VK_PIPELINE_STAGE_TRANSFER_BIT ? VK_ACCESS_TRANSFER_WRITE_BIT : 0) |
           (stages & VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT ? VK_ACCESS_SHADER_WRITE_BIT : 0);
}

static void barrier(VkCommandBuffer commands, VkPipelineStageFlags before, VkPipelineStageFlags after) {
    VkMemoryBarrier memory = {.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                              .srcAccessMask = writes_of(before),
                              .dstAccessMask = reads_of(after) | writes_of(after)};
    // Only transfers write a plan's arguments, so barriers between launches spare the uniform caches.
    if ((before & VK_PIPELINE_STAGE_TRANSFER_BIT) && (after & VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT))
        memory.dstAccessMask |= VK_ACCESS_UNIFORM_READ_BIT;
    vk.CmdPipelineBarrier(commands, before, after, 0, 1, &memory, 0, NULL, 0, NULL);
}

static bool conflict(const struct binding *a, const struct binding *b) {
    return (a->written || b->written) && a->buffer == b->buffer && a->offset < b->offset + b->bytes &&
           b->offset < a->offset + a->bytes;
}

void vulkan_order(VkCommandBuffer commands, VkPipelineStageFlags stage, struct hazards *hazards,
                  const struct binding *ranges, int count) {
    bool needed = hazards->count + count > MAX_HAZARDS;
    for (int i = 0; !needed && i < count; i++)
        for (int j = 0; !needed && j < hazards->count; j++)
            needed = conflict(&ranges[i], &hazards->ranges[j]);
    if (needed) {
        barrier(commands, stage, stage);
        hazards->count = 0;
    }
    for (int i = 0; i < count; i++)
        hazards->ranges[hazards->count++] = ranges[i];
}

sinter_status vulkan_begin_commands(VkCommandBuffer commands, VkCommandBufferUsageFlags usage,
                                    struct hazards *hazards) {
    VkCommandBufferBeginInfo request = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO, .flags = usage};
    hazards->count = 0;
    return CALL_VK(BeginCommandBuffer, commands, &request);
}

sinter_status vulkan_end_commands(VkCommandBuffer commands, VkPipelineStageFlags stage) {
    barrier(commands, stage,
            VK_PIPELINE_STAGE_TRANSFER_BIT | VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_HOST_BIT);
    return CALL_VK(EndCommandBuffer, commands);
}

static sinter_status await_batch(struct vulkan_state *state, struct batch *batch) {
    if (!batch->in_flight)
        return SINTER_OK;
    // Polling would take power or a core from a device that shares them with the host.
    double deadline = os_seconds() + (state->can.is_discrete ? poll_seconds : 0);
    VkResult code;
    do
        code = vk.GetFenceStatus(state->device, batch->fence);
    while (code == VK_NOT_READY && os_seconds() < deadline);
    TRY(vulkan_check_queue("vkGetFenceStatus", code));
    if (code == VK_NOT_READY)
        TRY(QUEUE_VK(WaitForFences, state->device, 1, &batch->fence, true, UINT64_MAX));
    batch->in_flight = false;
    return QUEUE_VK(ResetFences, state->device, 1, &batch->fence);
}

sinter_status vulkan_transfer(struct vulkan_state *state, const struct binding *ranges, int count,
                              VkCommandBuffer *commands) {
    struct batch *batch = &state->batches[state->current];
    if (!state->gathering) {
        TRY(await_batch(state, batch));
        TRY(vulkan_begin_commands(batch->commands, VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT, &state->hazards));
        state->gathering = true;
    }
    vulkan_order(batch->commands, VK_PIPELINE_STAGE_TRANSFER_BIT, &state->hazards, ranges, count);
    *commands = batch->commands;
    return SINTER_OK;
}

sinter_status vulkan_stage(struct vulkan_state *state, int64_t size, int64_t *offset) {
    if (state->staged_bytes + size > BATCH_STAGING_BYTES)
        TRY(vulkan_submit(state, NULL, 0));
    *offset = (int64_t)state->current * BATCH_STAGING_BYTES + state->staged_bytes;
    state->staged_bytes += round_up(size, BUFFER_ALIGNMENT);
    return SINTER_OK;
}

// The batch's fence goes with the last submission, and so covers those before it.
sinter_status vulkan_submit(struct vulkan_state *state, const VkCommandBuffer *commands, int count) {
    struct batch *batch = &state->batches[state->current];
    TRY(await_batch(state, batch));
    VkCommandBuffer list[2];
    VkSubmitInfo submission = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO, .pCommandBuffers = list};
    if (state->gathering) {
        state->gathering = false;
        if (vulkan_end_commands(batch->commands, VK_PIPELINE_STAGE_TRANSFER_BIT) != SINTER_OK)
            return SINTER_DEVICE_FAILED;
        list[submission.commandBufferCount++] = batch->commands;
    }
    for (int i = 0; i < max64(count, 1); i++) {
        if (i < count)
            list[submission.commandBufferCount++] = commands[i];
        TRY(QUEUE_VK(QueueSubmit, state->queue, 1, &submission, i + 1 < count ? VK_NULL_HANDLE : batch->fence));
        submission.commandBufferCount = 0;
    }
    batch->in_flight = true;
    batch->number = ++state->submitted;
    state->current = (state->current + 1) % BATCH_COUNT;
    state->staged_bytes = 0;
    return SINTER_OK;
}

sinter_status vulkan_finish(struct vulkan_state *state) {
    if (state->gathering)
        TRY(vulkan_submit(state, NULL, 0));
    for (int i = 0; i < BATCH_COUNT; i++)
        TRY(await_batch(state, &state->batches[(state->current + i) % BATCH_COUNT]));
    state->busy = false;
    return SINTER_OK;
}

bool vulkan_is_idle(const struct vulkan_state *state) {
    bool idle = !state->gathering;
    for (int i = 0; i < BATCH_COUNT; i++)
        idle = idle && !state->batches[i].in_flight;
    return idle;
}

void vulkan_drain(sinter_device *device) {
    struct vulkan_state *state = device->state;
    if (device->failure != SINTER_OK || note_failure(device, vulkan_finish(state)) != SINTER_OK)
        vk.DeviceWaitIdle(state->device);
}

sinter_status vulkan_wait(sinter_device *device) {
    struct vulkan_state *state = device->state;
    return state->busy ? vulkan_finish(state) : SINTER_OK;
}

// An event is the number of the last batch before it.
sinter_status vulkan_record_event(struct event *event) {
    struct vulkan_state *state = event->device->state;
    if (state->gathering)
        TRY(vulkan_submit(state, NULL, 0));
    event->number = state->submitted;
    return SINTER_OK;
}

sinter_status vulkan_await_event(struct event *event) {
    struct vulkan_state *state = event->device->state;
    for (int i = 0; i < BATCH_COUNT; i++)
        if (state->batches[i].number <= event->number)
            TRY(await_batch(state, &state->batches[i]));
    return SINTER_OK;
}
