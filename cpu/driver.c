// The `cpu` device: host memory, and a plan's groups run in turn on a pool of threads.
#include "backend/driver.h"
#include "cpu/job.h"
#include "cpu/shared_copy.h"
#include "cpu/sorting.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct cpu {
    struct thread_pool pool, borrowed;
    const struct variant *variant;
    int allowance, usual_threads;
    bool has_large_cache;
    char *scratch;
    int64_t scratch_bytes;
};

static char *bytes_at(const struct buffer *buffer, int64_t offset) {
    return (char *)buffer->handle + offset;
}

static sinter_status cpu_list(struct device_info infos[MAX_DRIVER_DEVICES], int *count) {
    infos[0] = (struct device_info){.shares_host_memory = true};
    os_cpu_name(infos[0].description, sizeof infos[0].description);
    *count = 1;
    return SINTER_OK;
}

static sinter_status cpu_open(sinter_device *device) {
    const struct variant *variant = NULL;
    TRY(choose_variant(&variant));
    struct cpu *cpu = os_allocate_aligned(sizeof *cpu, CACHE_LINE);
    if (!cpu)
        return SINTER_NO_MEMORY;
    *cpu = (struct cpu){.variant = variant, .allowance = (int)min64(os_core_allowance(), MAX_POOL_THREADS)};
    // Two hardware threads of a core share its arithmetic units and its caches.
    cpu->usual_threads = (int)min64(cpu->allowance, os_physical_core_count(""));
    cpu->has_large_cache = has_large_shared_cache();
    device->state = cpu;
    device->target.features = variant->tiles ? FEATURE_MMA_BF16 : 0;
    device->max_buffer_size = INT64_MAX / 2;
    (void)snprintf(device->identity, sizeof device->identity, "%s, %s", device->info.description, variant->name);
    log_info("cpu: %s kernels, up to %d threads, %d by default", variant->name, cpu->allowance, cpu->usual_threads);
    return SINTER_OK;
}

static void cpu_release_scratch(sinter_device *device) {
    struct cpu *cpu = device->state;
    os_free_aligned(cpu->scratch);
    cpu->scratch = NULL;
    cpu->scratch_bytes = 0;
}

static void cpu_close(sinter_device *device) {
    struct cpu *cpu = device->state;
    pool_resize(&cpu->pool, 1);
    os_free_aligned(cpu->scratch);
    os_free_aligned(cpu);
}

static void cpu_memory(sinter_device *device, size_t *free_bytes, size_t *total_bytes) {
    (void)device;
    os_memory(free_bytes, total_bytes);
}

// Every call has finished its work when it returns.
static sinter_status cpu_wait(sinter_device *device) {
    (void)device;
    return SINTER_OK;
}

static sinter_status cpu_allocate(struct buffer *buffer) {
    buffer->handle = os_allocate_aligned((size_t)buffer->size, BUFFER_ALIGNMENT);
    buffer->address = (uintptr_t)buffer->handle;
    return buffer->handle ? SINTER_OK : SINTER_NO_MEMORY;
}

static void cpu_release(struct buffer *buffer) {
    os_free_aligned(buffer->handle);
}

// Calls `series` with the job's pool ready. A host's idle OpenMP threads spin for milliseconds, on the cores that ours
// would need, so they can do the work instead.
static void run_on_threads(const sinter_device *device, bool borrows, struct job *job, void (*series)(void *),
                           void *context) {
    struct cpu *cpu = device->state;
    job->pool = job->threads > 1 && borrows ? &cpu->borrowed : &cpu->pool;
    if (job->pool == &cpu->borrowed) {
        pool_borrow(job->pool, job->threads, &device->openmp, series, context);
    } else {
        pool_resize(job->pool, job->threads);
        series(context);
    }
}

static bool can_borrow_threads(const sinter_device *device) {
    return device->openmp.parallel && device->openmp.process == os_process_id();
}

static int thread_count(const sinter_device *device, bool borrows) {
    const struct cpu *cpu = device->state;
    int64_t allowance = min64(max64(cpu->allowance, borrows ? device->openmp.bound_cores : 0), MAX_POOL_THREADS);
    return device->threads > 0 ? (int)min64(device->threads, allowance) : cpu->usual_threads;
}

static sinter_status cpu_write(struct buffer *buffer, int64_t offset, const void *data, int64_t size) {
    char *to = bytes_at(buffer, offset);
    // Only the caller's own memory is worth the threads: it may be on its way to a card.
    if (!buffer->borrowed || size <= SMALL_WRITE_BYTES || llabs((intptr_t)to - (intptr_t)data) < size) {
        memmove(to, data, (size_t)size);
        return SINTER_OK;
    }
    bool borrows = can_borrow_threads(buffer->device);
    const struct cpu *cpu = buffer->device->state;
    struct shared_copy copy = {
        {.threads = thread_count(buffer->device, borrows)}, to, data, size, cpu->has_large_cache};
    run_on_threads(buffer->device, borrows, &copy.job, run_shared_copy, &copy);
    return SINTER_OK;
}

static sinter_status cpu_read(struct buffer *buffer, int64_t offset, void *data, int64_t size) {
    memmove(data, bytes_at(buffer, offset), (size_t)size);
    return SINTER_OK;
}

static sinter_status cpu_fill(struct buffer *buffer, int64_t offset, uint8_t byte, int64_t size) {
    memset(bytes_at(buffer, offset), byte, (size_t)size);
    return SINTER_OK;
}

static sinter_status cpu_copy(struct buffer *to, int64_t to_offset, struct buffer *from, int64_t from_offset,
                              int64_t size) {
    return cpu_write(to, to_offset, bytes_at(from, from_offset), size);
}

static void start_job(struct job *job) {
    static void (*const runners[])(struct job *) = {[ANCHOR_MAP] = run_map_or_rows,
                                                    [ANCHOR_ROW] = run_map_or_rows,
                                                    [ANCHOR_PRODUCT] = run_product,
                                                    [ANCHOR_ATTENTION] = run_attention,
                                                    [ANCHOR_ROUTINE] = run_routine};
    (is_lone_top_k(job->group) ? run_top_k : runners[job->group->anchor])(job);
}

// Scratch is reserved before the first group runs, so that running out of memory leaves every tensor as it was.
static sinter_status reserve_scratch(struct cpu *cpu, const struct schedule *schedule, int threads) {
    int64_t needed = CACHE_LINE;
    for (int g = 0; g < schedule->count; g++) {
        struct job job = {.group = &schedule->groups[g], .variant = cpu->variant, .threads = threads};
        start_job(&job);
        needed = max64(needed, job.shared_bytes + threads * job.private_bytes);
    }
    if (needed <= cpu->scratch_bytes)
        return SINTER_OK;
    os_free_aligned(cpu->scratch);
    cpu->scratch = allocation_must_fail() ? NULL : os_allocate_aligned((size_t)needed, CACHE_LINE);
    cpu->scratch_bytes = cpu->scratch ? needed : 0;
    return cpu->scratch ? SINTER_OK
                        : FAIL(SINTER_NO_MEMORY, "cpu: cannot allocate %" PRId64 " bytes of scratch", needed);
}

struct series {
    const struct schedule *schedule;
    struct job each;
};

static void run_groups(void *context) {
    const struct series *series = context;
    for (int g = 0; g < series->schedule->count; g++) {
        struct job job = series->each;
        job.group = &series->schedule->groups[g];
        start_job(&job);
    }
}

// OpenMP waits for every one of its threads, which on a busy machine takes longer than a small plan does.
static bool borrows_threads(const sinter_device *device, const struct schedule *schedule) {
    enum { FEWEST_BYTES = 4 << 20 };
    int64_t bytes = 0;
    for (const struct group *group = schedule->groups; group < schedule->groups + schedule->count; group++)
        for (int i = 0; i < group->operand_count && bytes < FEWEST_BYTES; i++)
            bytes += group->operands[i].region.bytes;
    return bytes >= FEWEST_BYTES && can_borrow_threads(device);
}

static sinter_status cpu_run(sinter_device *device, struct plan *plan) {
    struct cpu *cpu = device->state;
    bool borrows = borrows_threads(device, &plan->schedule);
    int threads = thread_count(device, borrows);
    TRY(reserve_scratch(cpu, &plan->schedule, threads));
    struct series series = {&plan->schedule, {.variant = cpu->variant, .threads = threads, .scratch = cpu->scratch}};
    run_on_threads(device, borrows, &series.each, run_groups, &series);
    return SINTER_OK;
}

const struct driver cpu_driver = {
    .name = "cpu",
    .list = cpu_list,
    .open = cpu_open,
    .close = cpu_close,
    .memory = cpu_memory,
    .wait = cpu_wait,
    .allocate = cpu_allocate,
    .release = cpu_release,
    .release_scratch = cpu_release_scratch,
    .write = cpu_write,
    .read = cpu_read,
    .fill = cpu_fill,
    .copy = cpu_copy,
    .run = cpu_run,
};
