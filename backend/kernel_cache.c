#include "backend/kernel_cache.h"

#include "backend/compilation.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_KERNELS = 1024 };

// It counts as one of the kernel's users. Another thread's batch may be waiting for the same kernel.
struct pending_kernel {
    struct kernel *kernel;
    struct launch shape;
    struct compilation *compilation;
    bool compiled_here;
};

static sinter_status add_kernel(sinter_device *device, struct recipe recipe) {
    TRY(reserve((void *)&device->kernels, &device->kernel_capacity, device->kernel_count, sizeof(struct kernel *)));
    size_t term_bytes = (size_t)recipe.count * sizeof *recipe.terms, identity_size = strlen(device->identity) + 1;
    struct kernel *kernel = allocate(1, sizeof *kernel + term_bytes + identity_size);
    if (!kernel)
        return SINTER_NO_MEMORY;
    kernel->recipe = (struct recipe){memcpy(kernel->terms, recipe.terms, term_bytes), recipe.count};
    kernel->identity = memcpy(kernel->terms + recipe.count, device->identity, identity_size);
    device->kernels[device->kernel_count++] = kernel;
    return SINTER_OK;
}

static sinter_status add_pending(struct kernel_batch *batch, const struct launch *launch) {
    for (int i = 0; i < batch->count; i++)
        if (batch->pending[i].kernel == launch->kernel)
            return SINTER_OK;
    TRY(reserve(&batch->pending, &batch->capacity, batch->count, sizeof *batch->pending));
    struct text source = {0};
    recipe_print(launch->kernel->recipe, &source);
    struct compilation *compilation = source.failed ? NULL : compilation_claim(batch->device, source.data, false);
    text_free(&source);
    if (!compilation)
        return SINTER_NO_MEMORY;
    launch->kernel->users++;
    batch->pending[batch->count++] = (struct pending_kernel){launch->kernel, *launch, compilation, false};
    return SINTER_OK;
}

static bool has_key(const struct kernel *kernel, struct recipe recipe, const char *identity) {
    return recipe_equal(kernel->recipe, recipe) && strcmp(kernel->identity, identity) == 0;
}

sinter_status kernel_request(struct kernel_batch *batch, struct launch *launch, struct recipe recipe) {
    sinter_device *device = batch->device;
    if (!recipe.count)
        return SINTER_OK;
    int index = 0;
    while (index < device->kernel_count && !has_key(device->kernels[index], recipe, device->identity))
        index++;
    if (index == device->kernel_count)
        TRY(add_kernel(device, recipe));
    launch->kernel = device->kernels[index];
    launch->kernel->users++;
    launch->kernel->last_use = ++device->clock;
    return launch->kernel->handle ? SINTER_OK : add_pending(batch, launch);
}

static void try_pending(void *context, int index) {
    struct kernel_batch *batch = context;
    struct pending_kernel *pending = &batch->pending[index];
    if (compilation_try(batch->device, pending->compilation))
        pending->compiled_here = !pending->compilation->from_disk;
}

// The threads first do all that nobody else has begun.
static void compile_pending(struct kernel_batch *batch) {
    count_stalled_requests(1);
    os_parallel(batch->count, try_pending, batch);
    for (int i = 0; i < batch->count; i++)
        compilation_await(batch->pending[i].compilation);
    count_stalled_requests(-1);
}

static sinter_status obtain_binaries(struct kernel_batch *batch) {
    sinter_device *device = batch->device;
    if (batch->unlocks)
        os_unlock(&device->lock);
    compile_pending(batch);
    if (batch->unlocks)
        os_lock(&device->lock);
    return device->failure == SINTER_OK ? SINTER_OK : FAIL(device->failure, "%s", device->failure_message);
}

// Whatever a driver calls a failure to build a kernel, the device is as it was. If it is lost, its next call says so.
static sinter_status load_pending(sinter_device *device, const struct pending_kernel *pending) {
    const struct compilation *compilation = pending->compilation;
    void *handle = pending->kernel->handle;
    sinter_status status = SINTER_OK;
    if (!handle && compilation->status != SINTER_OK)
        status = FAIL(compilation->status, "%s", compilation->message);
    else if (!handle)
        status = device->driver->load(device, &compilation->binary, &pending->shape, &handle);
    if (status == SINTER_OK)
        pending->kernel->handle = handle;
    return status == SINTER_DEVICE_FAILED ? SINTER_UNAVAILABLE : status;
}

// A driver may refuse a binary that an earlier process left on disk.
static sinter_status compile_afresh(struct kernel_batch *batch, struct pending_kernel *pending) {
    struct compilation *fresh = compilation_claim(batch->device, pending->compilation->source, true);
    if (!fresh)
        return SINTER_NO_MEMORY;
    compilation_release(pending->compilation);
    pending->compilation = fresh;
    TRY(obtain_binaries(batch));
    return load_pending(batch->device, pending);
}

static sinter_status build_pending(struct kernel_batch *batch) {
    sinter_device *device = batch->device;
    double start = os_seconds();
    int compiled = 0;
    TRY(obtain_binaries(batch));
    for (struct pending_kernel *pending = batch->pending; pending < batch->pending + batch->count; pending++) {
        sinter_status status = load_pending(device, pending);
        if (status != SINTER_OK && status != SINTER_UNSUPPORTED && pending->compilation->from_disk)
            status = compile_afresh(batch, pending);
        if (status == SINTER_UNSUPPORTED && pending->compilation->status == SINTER_OK)
            batch->oversized_threads = pending->shape.threads;
        TRY(status);
        compiled += pending->compiled_here;
    }
    device->counters.compiles += compiled;
    device->counters.cache_reads += batch->count - compiled;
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
        batch->pending[i].kernel->users--;
        compilation_release(batch->pending[i].compilation);
    }
    free(batch->pending);
    for (int i = device->kernel_count - 1; i >= 0; i--)
        if (!device->kernels[i]->handle && !device->kernels[i]->users)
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
