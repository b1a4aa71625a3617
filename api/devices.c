#include "backend/device.h"
#include "backend/guard.h"
#include "backend/registry.h"

const char *sinter_version(void) {
    return SINTER_VERSION;
}

int sinter_device_count(void) {
    return registry_count();
}

const char *sinter_device_name_at(int index) {
    const sinter_device *device = registry_device(index);
    if (!device)
        set_message("there is no device number %d", index);
    return device ? device->info.name : NULL;
}

sinter_device *sinter_device_open(const char *name) {
    sinter_device *device = NULL;
    if (device_open_named(name, &device) == SINTER_OK)
        device->handles++;
    return device;
}

// One close too many must not take the device from under its tensors and graphs.
void sinter_device_close(sinter_device *device) {
    int handles = device ? device->handles : 0;
    while (handles && !atomic_compare_exchange_weak(&device->handles, &handles, handles - 1))
        continue;
    if (handles)
        device_close(device);
}

const char *sinter_device_name(const sinter_device *device) {
    return device ? device->info.name : "";
}

const char *sinter_device_description(const sinter_device *device) {
    return device ? device->info.description : "";
}

sinter_status sinter_device_wait(sinter_device *device) {
    return device ? device_wait(device) : FAIL(SINTER_INVALID, "sinter_device_wait: the device is NULL");
}

sinter_status sinter_device_set_threads(sinter_device *device, int threads) {
    if (!device || threads < 0)
        return FAIL(SINTER_INVALID, "sinter_device_set_threads: the %s",
                    device ? "count is negative" : "device is NULL");
    return device_set_threads(device, threads);
}

sinter_status sinter_device_memory(sinter_device *device, size_t *free_bytes, size_t *total_bytes) {
    if (!device)
        return FAIL(SINTER_INVALID, "sinter_device_memory: the device is NULL");
    TRY(leave(device, enter(device))); // refuses one that is closed or lost
    device_memory(device, free_bytes ? free_bytes : &(size_t){0}, total_bytes ? total_bytes : &(size_t){0});
    return SINTER_OK;
}
