#include "backend/registry.h"

#include "backend/arena.h"
#include "backend/compilation.h"
#include "backend/failure.h"
#include "backend/forecast.h"
#include "backend/kernel_cache.h"
#include "backend/probe.h"
#include "backend/read_ahead.h"
#include "backend/tuning.h"
#include "base/ascii.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char FORKED[] = "the process was forked after this device's driver was loaded: fork before the first "
                             "call to Sinter, or exec in the child";

#define DEVICE_NAMES "names are like cpu, cuda0, vulkan0 and opencl0"

struct back_end {
    const char *name;
    const struct driver *driver; // NULL if the build left it out
    struct driver disowned;      // what stands in for it in a forked child
    bool listed;
    int count;
    sinter_device devices[MAX_DRIVER_DEVICES];
    char absence[MESSAGE_SIZE];
};

#ifdef HAVE_cuda
#define CUDA_DRIVER (&cuda_driver)
#else
#define CUDA_DRIVER NULL
#endif
#ifdef HAVE_vulkan
#define VULKAN_DRIVER (&vulkan_driver)
#else
#define VULKAN_DRIVER NULL
#endif
#ifdef HAVE_opencl
#define OPENCL_DRIVER (&opencl_driver)
#else
#define OPENCL_DRIVER NULL
#endif

// Best first.
static const struct {
    const char *name;
    const struct driver *driver;
} known[] = {{"cuda", CUDA_DRIVER}, {"vulkan", VULKAN_DRIVER}, {"opencl", OPENCL_DRIVER}, {"cpu", &cpu_driver}};

static os_mutex registry_lock = OS_MUTEX_INIT;
static struct back_end back_ends[COUNT_OF(known)];
_Static_assert(COUNT_OF(known) * MAX_DRIVER_DEVICES <= MAX_LISTED_DEVICES, "every device must fit the list");
static sinter_device *offered[MAX_LISTED_DEVICES];
static int offered_count = -1;

bool next_device_name(const char **list, char name[TYPED_NAME_SIZE]) {
    static const char between[] = ", \t\r\n", prefix[] = "sinter_";
    const char *word = *list ? *list + strspn(*list, between) : "";
    size_t length = strcspn(word, between), skipped = sizeof prefix - 1;
    *list = word + length;
    if (length <= skipped || !ascii_starts_in_any_case(word, prefix, skipped))
        skipped = 0;
    (void)snprintf(name, TYPED_NAME_SIZE, "%.*s", (int)min64((int64_t)(length - skipped), TYPED_NAME_SIZE),
                   word + skipped);
    for (char *letter = name; *letter; letter++)
        *letter = ascii_lower(*letter);
    return length > 0;
}

// True if SINTER_DEVICES has this entry or, with `any_suffix`, one that starts with it.
static bool has_entry(const char *name, bool any_suffix) {
    char entry[TYPED_NAME_SIZE];
    for (const char *list = os_variable("SINTER_DEVICES"); next_device_name(&list, entry);)
        if (strncmp(entry, name, strlen(name) + !any_suffix) == 0)
            return true;
    return false;
}

bool registry_names(const char *name) {
    return has_entry(name, false);
}

bool registry_is_restricted(void) {
    return has_entry("", true);
}

static bool is_listed(const char *name, bool any_suffix) {
    return has_entry(name, any_suffix) || !registry_is_restricted();
}

static void leave_device(sinter_device *device) {
    (void)device;
}

static void leave_buffer(struct buffer *buffer) {
    (void)buffer;
}

static void leave_pinned(sinter_device *device, void *memory) {
    (void)device, (void)memory;
}

// Even releasing could hang on a driver's threads, or free what the parent still uses, so everything is left as it is.
static void disown(struct back_end *back_end, sinter_device *device) {
    back_end->disowned = *back_end->driver;
    back_end->disowned.close = leave_device;
    back_end->disowned.release = leave_buffer;
    back_end->disowned.release_scratch = NULL;
    back_end->disowned.collectives = NULL;
    back_end->disowned.release_pinned = leave_pinned;
    device->driver = &back_end->disowned;
    device->plans = NULL;
    device->kernels = NULL;
    device->plan_count = device->kernel_count = 0;
    device->failure = SINTER_UNAVAILABLE;
    memcpy(device->failure_message, FORKED, sizeof FORKED);
    memcpy(device->refusal, FORKED, sizeof FORKED);
}

// No GPU driver survives a fork. The CPU device does, unless another thread was inside it.
static void disown_after_fork(void) {
    bool interrupted = os_recover_lock(&registry_lock);
    compilations_forget();
    forecasts_forget();
    for (struct back_end *back_end = back_ends; back_end < back_ends + COUNT_OF(back_ends); back_end++) {
        if (back_end->listed && !back_end->count && !back_end->absence[0])
            memcpy(back_end->absence, FORKED, sizeof FORKED);
        for (int i = 0; i < back_end->count; i++)
            if (os_recover_lock(&back_end->devices[i].lock) || interrupted || back_end->driver != &cpu_driver)
                disown(back_end, &back_end->devices[i]);
    }
}

static void watch_for_forks(void) {
    static atomic_flag watching = ATOMIC_FLAG_INIT;
    if (!atomic_flag_test_and_set(&watching) && !os_on_fork(disown_after_fork))
        atomic_flag_clear(&watching);
}

static struct back_end *list_back_end(int index) {
    static bool has_read_settings;
    struct back_end *back_end = &back_ends[index];
    if (!has_read_settings)
        report_unknown_settings();
    has_read_settings = true;
    if (back_end->listed)
        return back_end;
    back_end->listed = true;
    back_end->name = known[index].name;
    back_end->driver = known[index].driver;
    struct device_info infos[MAX_DRIVER_DEVICES] = {0};
    int count = 0;
    if (!back_end->driver)
        set_message("this build left it out, as its headers were missing");
    else if (back_end->driver->list(infos, &count) != SINTER_OK)
        count = 0;
    else if (!count)
        set_message("its driver reports no devices");
    if (!count) {
        (void)snprintf(back_end->absence, sizeof back_end->absence, "%s", sinter_last_error());
        log_info("no %s devices: %s", back_end->name, back_end->absence);
    }
    for (int i = 0; i < count; i++) {
        sinter_device *device = &back_end->devices[back_end->count++];
        *device = (sinter_device){.driver = back_end->driver, .info = infos[i], .lock = OS_MUTEX_INIT};
        (void)snprintf(device->info.name, sizeof device->info.name, back_end->driver == &cpu_driver ? "%s" : "%s%d",
                       back_end->name, i);
        log_info("found %s: %s", device->info.name, device->info.description);
    }
    return back_end;
}

static int rank_of(const sinter_device *device) {
    return device->info.is_gpu ? 0 : device->driver == &cpu_driver ? 1 : 2;
}

int registry_count(void) {
    watch_for_forks();
    os_lock(&registry_lock);
    bool first = offered_count < 0;
    offered_count = first ? 0 : offered_count;
    for (int rank = 0; first && rank < 3; rank++) {
        for (int b = 0; b < COUNT_OF(known); b++) {
            struct back_end *back_end = is_listed(known[b].name, true) ? list_back_end(b) : NULL;
            for (int i = 0; back_end && i < back_end->count; i++) {
                sinter_device *device = &back_end->devices[i];
                if (rank_of(device) == rank &&
                    (is_listed(back_end->name, false) || is_listed(device->info.name, false)))
                    offered[offered_count++] = device;
            }
        }
    }
    int count = offered_count;
    os_unlock(&registry_lock);
    return count;
}

sinter_device *registry_device(int index) {
    return index >= 0 && index < registry_count() ? offered[index] : NULL;
}

const char *registry_back_end(int index) {
    return index >= 0 && index < COUNT_OF(known) ? known[index].name : NULL;
}

// The back end whose name starts this one, or NULL.
static struct back_end *find_back_end(const char *name) {
    struct back_end *found = NULL;
    watch_for_forks();
    os_lock(&registry_lock);
    for (int b = 0; b < COUNT_OF(known); b++)
        if (!strncmp(name, known[b].name, strlen(known[b].name)))
            found = list_back_end(b);
    os_unlock(&registry_lock);
    return found;
}

const char *registry_absence(const char *driver_name) {
    for (int i = 0; i < registry_count(); i++)
        if (strcmp(offered[i]->driver->name, driver_name) == 0)
            return NULL;
    for (int b = 0; b < COUNT_OF(known); b++) {
        if (strncmp(driver_name, known[b].name, strlen(known[b].name)) != 0)
            continue;
        if (is_listed(known[b].name, true) && !back_ends[b].count)
            return back_ends[b].absence;
        return registry_is_restricted() ? "SINTER_DEVICES leaves it out" : "there is no such device";
    }
    return "there is no such back end";
}

static void stop_device(sinter_device *device) {
    forecasts_cancel(device);
    os_lock(&device->lock);
    arena_release(device);
    read_ahead_release(device);
    wait_for_idle(device);
    kernels_trim(device, 0);
    device->driver->close(device);
    free(device->arena);
    free(device->plans);
    free(device->rules.list);
    device->rules = (struct config_rules){0};
    free((void *)device->kernels);
    device->state = device->arena = NULL;
    device->plans = NULL;
    device->kernels = NULL;
    device->plan_capacity = device->kernel_capacity = 0;
    device->failure = SINTER_OK;
    os_unlock(&device->lock);
}

static sinter_status start_device(sinter_device *device) {
    device->arena = allocate(1, sizeof *device->arena);
    if (!device->arena)
        return SINTER_NO_MEMORY;
    *device->arena = (struct buffer){.device = device, .transient = true};
    sinter_status status = device->driver->open(device);
    if (status != SINTER_OK) {
        free(device->arena);
        device->arena = NULL;
        return status;
    }
    status = probe_device(device);
    if (status == SINTER_OK)
        status = tuning_load(device);
    if (status != SINTER_OK) {
        char reason[MESSAGE_SIZE];
        (void)snprintf(reason, sizeof reason, "%s", sinter_last_error());
        stop_device(device);
        set_message("%s", reason);
    }
    return status;
}

sinter_status device_open(sinter_device *device) {
    os_lock(&registry_lock);
    sinter_status status = SINTER_OK;
    if (device->refusal[0])
        status = FAIL(SINTER_UNAVAILABLE, "%s", device->refusal);
    else if (!device->users)
        status = start_device(device);
    // Memory may be free by the next try. Any other reason stands, and a driver that failed is not asked again.
    if (status != SINTER_OK && status != SINTER_NO_MEMORY && !device->refusal[0])
        (void)snprintf(device->refusal, sizeof device->refusal, "%s", sinter_last_error());
    device->users += status == SINTER_OK;
    os_unlock(&registry_lock);
    if (status == SINTER_OK)
        return SINTER_OK;
    set_message("cannot open %s (%s): %s", device->info.name, device->info.description, sinter_last_error());
    log_info("%s", sinter_last_error());
    return status == SINTER_NO_MEMORY ? status : SINTER_UNAVAILABLE;
}

void device_close(sinter_device *device) {
    os_lock(&registry_lock);
    if (--device->users == 0)
        stop_device(device);
    os_unlock(&registry_lock);
}

// Without both addresses, the same model under two drivers is taken to be one card: offering it twice is worse.
bool same_card(const sinter_device *a, const sinter_device *b) {
    if (a->info.bus_id[0] && b->info.bus_id[0])
        return strcmp(a->info.bus_id, b->info.bus_id) == 0;
    return a == b || (a->driver != b->driver && strcmp(a->info.description, b->info.description) == 0);
}

static bool adds_to(const sinter_device *device, sinter_device *const *opened, int count) {
    if (registry_is_restricted())
        return true;
    for (int i = 0; i < count; i++)
        if (same_card(opened[i], device))
            return false;
    return device->info.is_gpu || (count == 0 && device->driver == &cpu_driver);
}

int devices_open_each_card(sinter_device *opened[MAX_LISTED_DEVICES], void (*on_failure)(const sinter_device *)) {
    int count = 0;
    for (int i = 0, listed = registry_count(); i < listed; i++) {
        if (!adds_to(offered[i], opened, count))
            continue;
        if (device_open(offered[i]) == SINTER_OK)
            opened[count++] = offered[i];
        else if (on_failure)
            on_failure(offered[i]);
    }
    return count;
}

static sinter_status find_named(const char *typed, sinter_device **device) {
    char name[TYPED_NAME_SIZE], second[TYPED_NAME_SIZE];
    const char *rest = typed;
    bool is_one = next_device_name(&rest, name) && !next_device_name(&rest, second);
    struct back_end *back_end = is_one ? find_back_end(name) : NULL;
    if (!back_end)
        return FAIL(SINTER_UNAVAILABLE, "no device '%s': " DEVICE_NAMES, typed);
    if (!back_end->count)
        return FAIL(SINTER_UNAVAILABLE, "no device '%s': %s", name, back_end->absence);
    for (int i = 0; i < back_end->count; i++) {
        *device = &back_end->devices[i];
        if (strcmp((*device)->info.name, name) != 0)
            continue;
        if (is_listed(back_end->name, false) || is_listed(name, false))
            return SINTER_OK;
        return FAIL(SINTER_UNAVAILABLE, "no device '%s': SINTER_DEVICES leaves it out", name);
    }
    return FAIL(SINTER_UNAVAILABLE, "no device '%s': the last %s device is %s", name, back_end->name,
                back_end->devices[back_end->count - 1].info.name);
}

sinter_status device_open_cpu(sinter_device **device) {
    *device = find_back_end(cpu_driver.name)->devices;
    return device_open(*device);
}

sinter_status device_open_named(const char *name, sinter_device **device) {
    sinter_status status;
    if (name) {
        status = find_named(name, device);
        if (status == SINTER_OK)
            status = device_open(*device);
    } else {
        int count = registry_count();
        status = FAIL(SINTER_UNAVAILABLE, "SINTER_DEVICES names no device of this machine: " DEVICE_NAMES);
        // If the CPU device fails, a slower software device would only hide the reason.
        for (int i = 0; status != SINTER_OK && i < count && !(i && offered[i - 1]->driver == &cpu_driver); i++)
            status = device_open(*device = offered[i]);
    }
    if (status != SINTER_OK)
        *device = NULL;
    return status;
}
