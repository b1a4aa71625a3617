// The back end's entry point, under one name for the archive and another for the plugin.
#include "backend/forecast.h"
#include "backend/registry.h"
#include "base/machine.h"
#include "plugin/all_reduce.h"
#include "plugin/audit.h"
#include "plugin/device.h"
#include "plugin/idle.h"
#include "plugin/stream.h"

#include <string.h>

static struct port *ports;
static int port_count;

static void warn_left_out(const sinter_device *device) {
    host_log(HOST_WARNING, "%s is left out: %s", device->info.name, sinter_last_error());
}

// The one that the host's CPU back end uses, if any. The loader takes that back end before a plugin.
static struct openmp find_openmp(void) {
    static const struct os_symbol symbols[] = {{"GOMP_parallel", offsetof(struct openmp, parallel), false},
                                               {"omp_get_thread_num", offsetof(struct openmp, thread_number), false},
                                               {"omp_get_num_procs", offsetof(struct openmp, processor_count), false}};
    struct openmp openmp = {.process = os_process_id()};
    const void *cpu_back_end = NULL;
    bool found =
        host_find(&(struct os_symbol){"ggml_graph_compute", 0, false}, 1, (void *)&cpu_back_end) == SINTER_OK &&
        os_find_symbols(cpu_back_end, symbols, COUNT_OF(symbols), &openmp) == SINTER_OK;
    if (found && openmp.processor_count() > os_core_count())
        openmp.bound_cores = openmp.processor_count();
    return found ? openmp : (struct openmp){0};
}

static sinter_status offer_devices(struct host_backend_reg *registry, const void *caller) {
    TRY(host_connect(caller));
    forecasts_watch_for_exit();
    ports = allocate((size_t)registry_count() + 2, sizeof *ports);
    if (!ports)
        return SINTER_NO_MEMORY;
    sinter_device *devices[MAX_LISTED_DEVICES];
    for (int count = devices_open_each_card(devices, warn_left_out); port_count < count; port_count++)
        present_device(ports, port_count, devices[port_count], registry);
    if (port_count && switch_is_on("SINTER_EXPERTS", false)) {
        if (present_experts(ports, port_count, registry) == SINTER_OK)
            port_count++;
        else
            host_log(HOST_WARNING, "experts in the host's memory are left to the host: %s", sinter_last_error());
    }
    for (int i = 0; i < port_count; i++)
        if (ports[i].device->driver == &cpu_driver)
            ports[i].device->openmp = find_openmp();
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

static const char *on_get_name(struct host_backend_reg *registry) {
    (void)registry;
    return "SINTER";
}

// Only the registry that has the devices has a context.
static size_t on_get_device_count(struct host_backend_reg *registry) {
    return registry->context ? (size_t)port_count : 0;
}

static struct host_backend_device *on_get_device(struct host_backend_reg *registry, size_t index) {
    return index < on_get_device_count(registry) ? &ports[index].face : NULL;
}

static any_function on_get_proc_address(struct host_backend_reg *registry, const char *name) {
    static const struct {
        const char *name;
        any_function function;
    } offers[] = {{"ggml_backend_set_n_threads", (any_function)set_stream_threads},
                  {"ggml_backend_comm_init", (any_function)all_reduce_open},
                  {"ggml_backend_comm_allreduce_tensor", (any_function)all_reduce_tensors},
                  {"ggml_backend_comm_free", (any_function)all_reduce_close}};
    (void)registry;
    for (int i = 0; i < COUNT_OF(offers); i++)
        if (strcmp(name, offers[i].name) == 0)
            return offers[i].function;
    return NULL;
}

static struct host_backend_reg *registry_for(const void *caller, bool is_loader) {
    static struct host_backend_reg served, empty;
    static os_mutex lock = OS_MUTEX_INIT;
    struct host_backend_reg *registry = &served;
    os_lock(&lock);
    if (!served.get_name) {
        served = empty = (struct host_backend_reg){.get_name = on_get_name,
                                                   .get_device_count = on_get_device_count,
                                                   .get_device = on_get_device,
                                                   .get_proc_address = on_get_proc_address};
        served.context = &ports;
        if (offer_devices(&served, caller) == SINTER_OK) {
            idle_because("it was offered %s, but ran no model there: check its options for devices and GPU layers",
                         ports[0].name);
        } else {
            idle_because("it got no device: %s", sinter_last_error());
            host_log(HOST_ERROR, "no devices: %s", sinter_last_error());
        }
    } else if (host_check_caller(caller) != SINTER_OK) {
        host_log(HOST_ERROR, "no devices: %s", sinter_last_error());
        registry = &empty;
    }
    // Any other caller may be the constructor of ggml's list of back ends, which must not be asked for that list.
    registry->api_version = is_loader ? host_api_version(caller) : tables_api_version();
    if (is_loader && on_get_device_count(registry))
        audit_host();
    os_unlock(&lock);
    return registry;
}

SINTER_API struct host_backend_reg *ggml_backend_sinter_reg(void) {
    return registry_for(__builtin_return_address(0), false);
}

// ggml looks for this name in every plugin, so the archive must not export it.
SINTER_API struct host_backend_reg *ggml_backend_init(void) {
    return registry_for(__builtin_return_address(0), true);
}
