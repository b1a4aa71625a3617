#include "backend/kernel_cache.h"

#include "backend/disk_cache.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_KERNELS = 1024, COMPILES_BETWEEN_TRIMS = 64 };

struct pending_kernel {
    struct kernel *kernel;
    struct launch shape;
    struct text source;
    struct blob binary;
    bool from_disk;
    sinter_status status;
    char message[MESSAGE_SIZE];
};

static sinter_status add_pending(struct kernel_batch *batch, const struct launch *launch, struct recipe recipe) {
    sinter_device *device = batch->device;
    TRY(reserve((void *)&device->kernels, &device->kernel_capacity, device->kernel_count, sizeof(struct kernel *)));
    TRY(reserve(&batch->pending, &batch->capacity, batch->count, sizeof *batch->pending));
    size_t term_bytes = (size_t)recipe.count * sizeof *recipe.terms, identity_size = strlen(device->identity) + 1;
    struct kernel *kernel = allocate(1, sizeof *kernel + term_bytes + identity_size);
    if (!kernel)
        return SINTER_NO_MEMORY;
    kernel->recipe = (struct recipe){memcpy(kernel->terms, recipe.terms, term_bytes), recipe.count};
    kernel->identity = memcpy(kernel->terms + recipe.count, device->identity, identity_size);
    device->kernels[device->kernel_count++] = kernel;
    struct pending_kernel *pending = &batch->pending[batch->count++];
    *pending = (struct pending_kernel){.kernel = kernel, .shape = *launch};
    recipe_print(recipe, &pending->source);
    return pending->source.failed ? SINTER_NO_MEMORY : SINTER_OK;
}

static bool has_key(const struct kernel *kernel, struct recipe recipe, const char *identity) {
    return recipe_equal(kernel->recipe, recipe) && strcmp(kernel->identity, identity) == 0;
}

sinter_status kernel_request(struct kernel_batch *batch, struct launch *launch, struct recipe recipe) {
    sinter_device *device = batch->device;
    int index = 0;
    while (index < device->kernel_count && !has_key(device->kernels[index], recipe, device->identity))
        index++;
    if (index == device->kernel_count)
        TRY(add_pending(batch, launch, recipe));
    launch->kernel = device->kernels[index];
    launch->kernel->users++;
    launch->kernel->last_use = ++device->clock;
    return SINTER_OK;
}

// Whatever a driver calls a failure to build a kernel, the device is as it was. If it is lost, its next call says so.
static sinter_status sparing_device(sinter_status status) {
    return status == SINTER_DEVICE_FAILED ? SINTER_UNAVAILABLE : status;
}

// Where the decimal point is a comma, NVRTC's assembler reads 0.75 as 0.
static void compile_pending(const sinter_device *device, struct pending_kernel *pending) {
    os_locale hosts = os_use_c_locale();
    pending->from_disk = false;
    pending->status = sparing_device(device->driver->compile(device, pending->source.data, &pending->binary));
    os_restore_locale(hosts);
    if (pending->status == SINTER_OK)
        disk_cache_write(device->identity, pending->source.data, &pending->binary);
    else
        (void)snprintf(pending->message, sizeof pending->message, "%s", sinter_last_error());
}

static void obtain_binary(void *context, int index) {
    struct kernel_batch *batch = context;
    struct pending_kernel *pending = &batch->pending[index];
    pending->from_disk = disk_cache_read(batch->device->identity, pending->source.data, &pending->binary);
    if (!pending->from_disk)
        compile_pending(batch->device, pending);
}

static sinter_status load_pending(sinter_device *device, struct pending_kernel *pending) {
    if (pending->status != SINTER_OK)
        return FAIL(pending->status, "%s", pending->message);
    void *handle = NULL;
    TRY(sparing_device(device->driver->load(device, &pending->binary, &pending->shape, &handle)));
    pending->kernel->handle = handle;
    return SINTER_OK;
}

static sinter_status build_pending(struct kernel_batch *batch) {
    sinter_device *device = batch->device;
    double start = os_seconds();
    int compiled = 0;
    os_parallel(batch->count, obtain_binary, batch);
    for (int i = 0; i < batch->count; i++) {
        struct pending_kernel *pending = &batch->pending[i];
        sinter_status status = load_pending(device, pending);
        if (status != SINTER_OK && status != SINTER_UNSUPPORTED && pending->from_disk) {
            free(pending->binary.data);
            pending->binary = (struct blob){0};
            compile_pending(device, pending);
            status = load_pending(device, pending);
        }
        if (status == SINTER_UNSUPPORTED && pending->status == SINTER_OK)
            batch->oversized_threads = pending->shape.threads;
        TRY(status);
        compiled += !pending->from_disk;
    }
    int64_t before = device->counters.compiles;
    device->counters.compiles += compiled;
    device->counters.cache_reads += batch->count - compiled;
    // Trimming looks at every file, so it follows the first compilation and then only some.
    if (divide_up(before, COMPILES_BETWEEN_TRIMS) < divide_up(before + compiled, COMPILES_BETWEEN_TRIMS))
        disk_cache_trim(MAX_CACHE_BYTES);
    log_info("%s: compiled %d kernels and read %d from the cache, in %.0f ms", device->info.name, compiled,
             batch->count - compiled, (os_seconds() - start) * 1e3);
    return SINTER_OK;
}

// Drivers compile as they load, too, and write caches and temporary files of their own.
sinter_status kernel_batch_build(struct kernel_batch *batch) {
    if (!batch->count)
        return SINTER_OK;
    os_signals before;
    os_hold_write_signals(&before);
    os_locale hosts = os_use_c_locale();
    sinter_status status = build_pending(batch);
    os_restore_locale(hosts);
    os_drop_write_signals(&before);
    return status;
}

static void remove_kernel(sinter_device *device, int index) {
    if (device->kernels[index]->handle)
        device->driver->unload(device, device->kernels[index]->handle);
    free(device->kernels[index]);
    device->kernels[index] = device->kernels[--device->kernel_count];
}

void kernel_batch_end(struct kernel_batch *batch) {
    sinter_device *device = batch->device;
    for (int i = 0; i < batch->count; i++) {
        text_free(&batch->pending[i].source);
        free(batch->pending[i].binary.data);
    }
    free(batch->pending);
    for (int i = device->kernel_count - 1; i >= 0; i--)
        if (!device->kernels[i]->handle)
            remove_kernel(device, i);
    kernels_trim(device, MAX_KERNELS);
}

void kernels_trim(sinter_device *device, int keep) {
    // No queued work can use a kernel without users, as a plan waits for the device before it lets go of one.
    while (device->kernel_count > keep) {
        int oldest = NONE;
        for (int i = 0; i < device->kernel_count; i++)
            if (!device->kernels[i]->users &&
                (oldest == NONE || device->kernels[i]->last_use < device->kernels[oldest]->last_use))
                oldest = i;
        if (oldest == NONE)
            return;
        remove_kernel(device, oldest);
    }
}
