// Lists, opens and closes Vulkan devices.
#include "vulkan/lower.h"
#include "vulkan/state.h"

#include <stdlib.h>

// Best first, so that "vulkan0" is a GPU if there is any.
static sinter_status find_devices(VkPhysicalDevice sorted[MAX_DRIVER_DEVICES], int *count) {
    static const VkPhysicalDeviceType kinds[] = {
        VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU, VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU,
        VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU, VK_PHYSICAL_DEVICE_TYPE_OTHER, VK_PHYSICAL_DEVICE_TYPE_CPU};
    *count = 0;
    VkInstance instance;
    TRY(vulkan_instance(&instance));
    VkPhysicalDevice found[MAX_DRIVER_DEVICES];
    uint32_t found_count = MAX_DRIVER_DEVICES;
    if (CALL_VK(EnumeratePhysicalDevices, instance, &found_count, found) != SINTER_OK)
        return FAIL(SINTER_UNAVAILABLE, "no installed Vulkan driver has a device: %s", sinter_last_error());
    for (int kind = 0; kind < COUNT_OF(kinds); kind++)
        for (uint32_t i = 0; i < found_count; i++) {
            VkPhysicalDeviceProperties properties;
            vk.GetPhysicalDeviceProperties(found[i], &properties);
            if (properties.deviceType == kinds[kind])
                sorted[(*count)++] = found[i];
        }
    return *count ? SINTER_OK : FAIL(SINTER_UNAVAILABLE, "no installed Vulkan driver has a device");
}

static sinter_status vulkan_list(struct device_info infos[MAX_DRIVER_DEVICES], int *count) {
    VkPhysicalDevice devices[MAX_DRIVER_DEVICES];
    TRY(find_devices(devices, count));
    for (int i = 0; i < *count; i++) {
        infos[i] = (struct device_info){.ordinal = i};
        TRY(vulkan_describe(devices[i], &infos[i]));
    }
    return SINTER_OK;
}

static void vulkan_close(sinter_device *device) {
    struct vulkan_state *state = device->state;
    if (state->device) {
        vulkan_stop_queue(state);
        vk.DestroyPipelineLayout(state->device, state->pipeline_layout, NULL);
        vk.DestroyDescriptorSetLayout(state->device, state->argument_layout, NULL);
        vk.DestroyDevice(state->device, NULL);
    }
    free(state);
    device->state = NULL;
}

static sinter_status start(sinter_device *device) {
    struct vulkan_state *state = device->state;
    VkPhysicalDevice devices[MAX_DRIVER_DEVICES];
    int count;
    TRY(find_devices(devices, &count));
    if (device->info.ordinal >= count)
        return FAIL(SINTER_UNAVAILABLE, "the Vulkan device %s has gone", device->info.description);
    state->physical = devices[device->info.ordinal];
    TRY(vulkan_create_device(device));
    TRY(vulkan_create_layouts(state));
    TRY(vulkan_start_queue(state));
    vulkan_probe_matrices(device);
    return SINTER_OK;
}

static sinter_status vulkan_open(sinter_device *device) {
    device->state = allocate(1, sizeof(struct vulkan_state));
    if (!device->state)
        return SINTER_NO_MEMORY;
    sinter_status status = start(device);
    if (status != SINTER_OK)
        vulkan_close(device);
    return status;
}

const struct driver vulkan_driver = {
    .name = "vulkan",
    .list = vulkan_list,
    .open = vulkan_open,
    .close = vulkan_close,
    .memory = vulkan_memory,
    .wait = vulkan_wait,
    .allocate = vulkan_allocate,
    .release = vulkan_release,
    .write = vulkan_write,
    .read = vulkan_read,
    .fill = vulkan_fill,
    .copy = vulkan_copy,
    .allocate_pinned = vulkan_allocate_pinned,
    .release_pinned = vulkan_release_pinned,
    .read_later = vulkan_read_later,
    .write_later = vulkan_write_later,
    .record_event = vulkan_record_event,
    .await_event = vulkan_await_event,
    .lower = vulkan_lower,
    .compile = vulkan_compile,
    .load = vulkan_load,
    .unload = vulkan_unload,
    .run = vulkan_run,
    .discard = vulkan_discard,
    .run_timed = vulkan_run_timed,
};
