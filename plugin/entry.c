// The back end's entry point, under one name for the archive and another for the plugin.
#include "backend/registry.h"
#include "plugin/device.h"
#include "plugin/stream.h"

#include <string.h>

static struct port *ports;
static int port_count;

static void warn_left_out(const sinter_device *device) {
    host_log(HOST_WARNING, "%s is left out: %s", device->info.name, sinter_last_error());
}

static sinter_status offer_devices(struct host_registry *registry) {
    TRY(host_connect());
    ports = allocate((size_t)registry_count(), sizeof *ports);
    if (!ports)
        return SINTER_NO_MEMORY;
    sinter_device *devices[MAX_LISTED_DEVICES];
    for (int count = devices_open_each_card(devices, warn_left_out); port_count < count; port_count++)
        present_device(&ports[port_count], devices[port_count], registry);
    if (port_count)
        return SINTER_OK;
    // Opening by name says what is missing.
    sinter_device *unused = NULL;
    sinter_status status = device_open_named(NULL, &unused);
    if (status != SINTER_OK)
        return status;
    device_close(unused);
    return FAIL(SINTER_UNAVAILABLE, "only a software device works; name it in SINTER_DEVICES to use it");
}

static const char *on_name(struct host_registry *registry) {
    (void)registry;
    return "SINTER";
}

static size_t on_device_count(struct host_registry *registry) {
    (void)registry;
    return (size_t)port_count;
}

static struct host_device *on_device(struct host_registry *registry, size_t index) {
    (void)registry;
    return index < (size_t)port_count ? &ports[index].face : NULL;
}

static any_function on_extension(struct host_registry *registry, const char *name) {
    (void)registry;
    return strcmp(name, "ggml_backend_set_n_threads") == 0 ? (any_function)set_stream_threads : NULL;
}

SINTER_API struct host_registry *ggml_backend_sinter_reg(void) {
    static struct host_registry registry = {.api_version = HOST_API_VERSION,
                                            .name = on_name,
                                            .device_count = on_device_count,
                                            .device = on_device,
                                            .extension = on_extension};
    static os_mutex lock = OS_MUTEX_INIT;
    static bool started;
    os_lock(&lock);
    if (!started && offer_devices(&registry) != SINTER_OK)
        host_log(HOST_ERROR, "no devices: %s", sinter_last_error());
    started = true;
    os_unlock(&lock);
    return &registry;
}

// ggml looks for this name in every plugin, so the archive must not export it.
SINTER_API struct host_registry *ggml_backend_init(void) {
    return ggml_backend_sinter_reg();
}
