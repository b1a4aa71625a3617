// The plugin's one exported function, and the choice of devices to offer.
#include "backend/registry.h"
#include "plugin/device.h"
#include "plugin/stream.h"

#include <string.h>

static struct port *ports;
static int port_count;

// Without both addresses, the same model under two drivers is taken to be one card: offering it twice is worse.
static bool same_card(const sinter_device *a, const sinter_device *b) {
    if (a->info.bus_id[0] && b->info.bus_id[0])
        return strcmp(a->info.bus_id, b->info.bus_id) == 0;
    return a->driver != b->driver && strcmp(a->info.description, b->info.description) == 0;
}

static bool is_offered(const sinter_device *device) {
    for (int i = 0; i < port_count; i++)
        if (same_card(ports[i].device, device))
            return true;
    return false;
}

// The registry lists GPUs first, best back end first, and then the CPU.
static bool is_wanted(const sinter_device *device) {
    if (registry_is_restricted())
        return true;
    return device->info.is_gpu ? !is_offered(device) : port_count == 0 && device->driver == &cpu_driver;
}

static sinter_status offer_devices(struct host_registry *registry) {
    TRY(host_connect());
    int count = registry_count();
    ports = allocate((size_t)count, sizeof *ports);
    if (!ports)
        return SINTER_NO_MEMORY;
    for (int i = 0; i < count; i++) {
        sinter_device *device = registry_device(i);
        if (!is_wanted(device))
            continue;
        if (device_open(device) == SINTER_OK)
            present_device(&ports[port_count++], device, registry);
        else
            host_log(HOST_WARNING, "%s is left out: %s", device->info.name, sinter_last_error());
    }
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

SINTER_API struct host_registry *ggml_backend_init(void) {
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
