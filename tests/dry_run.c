#include "tests/dry_run.h"

#include "backend/kernel_cache.h"
#include "cuda/targets.h"
#include "harness/trial.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

extern const char vulkan_prelude[], opencl_prelude[];

#ifdef HAVE_vulkan
static struct card vulkan_card(const char *name, int sm_count, int shared_bytes, unsigned features,
                               struct matrix_shape matrix) {
    return (struct card){name,
                         &vulkan_driver,
                         {.prelude = vulkan_prelude,
                          .max_threads = matrix.subgroup == 64 && !matrix.m ? 256 : 1024, // as on GCN
                          .shared_bytes = shared_bytes,
                          .subgroup = matrix.subgroup,
                          .sm_count = sm_count,
                          .features = features | (features & FEATURE_DOT4 ? FEATURE_Q8_BATCHES : 0),
                          .thresholds = &default_thresholds,
                          .matrix = matrix}};
}
#endif

int list_cards(struct card cards[MAX_CARDS]) {
    const struct card all[] = {
        {"sm_61", &cuda_driver, cuda_target(61, 20)},
        {"sm_75", &cuda_driver, cuda_target(75, 40)},
        {"sm_80", &cuda_driver, cuda_target(80, 108)},
        {"sm_86", &cuda_driver, cuda_target(86, 28)},
        {"sm_89", &cuda_driver, cuda_target(89, 128)},
        {"sm_90", &cuda_driver, cuda_target(90, 132)},
        {"sm_120", &cuda_driver, cuda_target(120, 170)},
#ifdef HAVE_vulkan
        vulkan_card("vulkan-h100", 132, 48 << 10, FEATURE_DOT4, (struct matrix_shape){16, 16, 16, 32, true}),
        vulkan_card("vulkan-small", 3, 48 << 10, FEATURE_DOT4, (struct matrix_shape){16, 16, 16, 32, false}),
        vulkan_card("vulkan-wave64", 132, 32 << 10, FEATURE_DOT4, (struct matrix_shape){16, 16, 16, 64, false}),
        vulkan_card("vulkan-xe2", 32, 64 << 10, FEATURE_DOT4, (struct matrix_shape){8, 16, 16, 16, false}),
        vulkan_card("vulkan-a770", 32, 48 << 10, FEATURE_DOT4, (struct matrix_shape){.subgroup = 32}),
        vulkan_card("vulkan-rdna2", 80, 64 << 10, FEATURE_DOT4, (struct matrix_shape){.subgroup = 32}),
        vulkan_card("vulkan-polaris", 36, 64 << 10, 0, (struct matrix_shape){.subgroup = 64}),
#endif
#ifdef HAVE_opencl
        {"opencl-h100",
         &opencl_driver,
         {.prelude = opencl_prelude,
          .max_threads = 1024,
          .shared_bytes = 48 << 10,
          .subgroup = 32,
          .sm_count = 132,
          .features = FEATURE_REGISTER_CAP | FEATURE_DOT4,
          .thresholds = &default_thresholds}},
#endif
    };
    memcpy(cards, all, sizeof all);
    return COUNT_OF(all);
}

static sinter_status keep_source(const sinter_device *device, const char *source, struct blob *binary) {
    (void)device;
    *binary = (struct blob){strdup(source), strlen(source) + 1};
    return binary->data ? SINTER_OK : SINTER_NO_MEMORY;
}

static sinter_status load_source(sinter_device *device, const struct blob *binary, const struct launch *shape,
                                 void **handle) {
    (void)device, (void)shape;
    struct dry_kernel *kernel = allocate(1, sizeof *kernel + binary->size);
    if (!kernel)
        return SINTER_NO_MEMORY;
    hash_string(&kernel->hash, memcpy(kernel->source, binary->data, binary->size));
    *handle = kernel;
    return SINTER_OK;
}

static void unload_source(sinter_device *device, void *handle) {
    (void)device;
    free(handle);
}

static sinter_status wait_for_nothing(sinter_device *device) {
    (void)device;
    return SINTER_OK;
}

static sinter_status allocate_nothing(struct buffer *buffer) {
    (void)buffer;
    return SINTER_OK;
}

static void release_nothing(struct buffer *buffer) {
    (void)buffer;
}

static sinter_status read_nothing(struct buffer *buffer, int64_t offset, void *data, int64_t size) {
    (void)buffer, (void)offset, (void)data, (void)size;
    return SINTER_OK;
}

static void report_memory(sinter_device *device, size_t *free_bytes, size_t *total_bytes) {
    *free_bytes = *total_bytes = (size_t)device->max_buffer_size;
}

sinter_device *dry_device(const struct card *card, plan_visitor *visit) {
    static struct driver driver = {.memory = report_memory,
                                   .wait = wait_for_nothing,
                                   .allocate = allocate_nothing,
                                   .release = release_nothing,
                                   .read = read_nothing,
                                   .compile = keep_source,
                                   .load = load_source,
                                   .unload = unload_source};
    static sinter_device device = {.driver = &driver, .max_buffer_size = MAX_TENSOR_SIZE, .lock = OS_MUTEX_INIT};
    static struct buffer arena = {.device = &device, .transient = true};
    // These binaries must not outlive the test.
    setenv("SINTER_CACHE_DIR", "/dev/null/no-cache", 1);
    device.arena = &arena;
    device_forget_plans(&device);
    kernels_trim(&device, 0);
    driver.name = card->driver->name;
    driver.lower = card->driver->lower;
    driver.run = visit;
    device.target = card->target;
    (void)snprintf(device.identity, sizeof device.identity, "%s", card->name);
    return &device;
}

sinter_status dry_run(sinter_device *device, const struct scene *scene, bool fusion, bool raw) {
    struct trial trial;
    sinter_status status = trial_open(&trial, device, scene, PLACE_APART, 1);
    if (status == SINTER_OK) {
        trial.pools[POOL_LASTING]->transient = raw;
        status = device_compute(device, &trial.graph, 0, fusion);
    }
    // Reading the weights back unpacks them.
    if (status == SINTER_OK)
        status = buffer_read(trial.pools[POOL_LASTING], 0, NULL, trial.pools[POOL_LASTING]->size);
    trial_close(&trial);
    return status;
}

bool blocks_fit(const struct target *target, const struct launch *launch) {
    int blocks = (int)max64(launch->blocks_per_sm, launch->choice.config.blocks_per_sm);
    const struct sm_limits *sm = &target->sm;
    return blocks >= 1 && launch->threads <= target->max_threads && launch->shared_bytes <= target->shared_bytes &&
           (!sm->threads || (blocks * launch->threads <= sm->threads &&
                             blocks * (launch->shared_bytes + sm->reserved_bytes) <= sm->shared_bytes));
}
