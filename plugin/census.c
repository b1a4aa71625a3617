#include "plugin/census.h"

#include "plugin/host.h"

#include <stdio.h>
#include <stdlib.h>

struct host_devices {
    size_t (*count)(void);
    void *(*at)(size_t index);
    int32_t (*kind)(void *device);
    const char *(*name)(void *device);
};

static void print_gpus(void) {
    static const struct os_symbol symbols[] = {{"ggml_backend_dev_count", offsetof(struct host_devices, count), false},
                                               {"ggml_backend_dev_get", offsetof(struct host_devices, at), false},
                                               {"ggml_backend_dev_type", offsetof(struct host_devices, kind), false},
                                               {"ggml_backend_dev_name", offsetof(struct host_devices, name), false}};
    struct host_devices devices;
    if (host_find(symbols, COUNT_OF(symbols), &devices) != SINTER_OK)
        return;
    const char *(*version)(void) = NULL;
    if (host_find(&(struct os_symbol){"ggml_version", 0, false}, 1, (void *)&version) == SINTER_OK)
        printf("\n" CENSUS_VERSION "%s", version());
    printf("\n" CENSUS_HEADING);
    for (size_t i = 0; i < devices.count(); i++) {
        int32_t kind = devices.kind(devices.at(i));
        if (kind == HOST_DEVICE_GPU || kind == HOST_DEVICE_IGPU)
            printf(" %s%s", devices.name(devices.at(i)), kind == HOST_DEVICE_GPU ? "" : CENSUS_INTEGRATED);
    }
    printf("\n");
    (void)fflush(stdout);
}

// By its exit the host has registered every device. Its registry is older than this handler, and so outlives it.
__attribute__((constructor)) static void ask_for_census(void) {
    if (switch_is_on(CENSUS_VARIABLE, false))
        (void)atexit(print_gpus);
}
