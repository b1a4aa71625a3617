// A stand-in driver, for one thread at a time. Its memory is the host's, and every kernel is the probe:
// x * rms_norm(x) on two values, from its first address to the next that differs.
#include "tests/stand_ins/stand_in.h"

#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#define X(name, suffix, parameters) int cu##name parameters __asm__("cu" #name suffix);
CUDA_FUNCTIONS(X)
#undef X

enum { MAX_BLOCKS = 256, MAX_RECORDED = 64, ALIGNMENT = 256, MEMORY_BYTES = 1 << 30 };

struct recording {
    int count;
    uint64_t addresses[MAX_RECORDED][3];
};

struct stand_in_state stand_in;
static struct block {
    uint64_t address;
    size_t size;
} blocks[MAX_BLOCKS];
static struct recording *capture;
static int context_users, pending_fault, fault, kernels_run;
static _Thread_local int context_depth;

// Most calls need a current context, and fail for good once a kernel's fault has been seen.
#define REQUIRE_CONTEXT()        \
    if (!context_depth || fault) \
    return fault ? fault : STAND_IN_CUDA_ERROR_INVALID_CONTEXT

static int driver_version(void) {
    return stand_in_setting("STAND_IN_DRIVER", 13000);
}

static int card(void) {
    return stand_in_setting("STAND_IN_CARD", 86);
}

static int max_threads(void) {
    return stand_in_setting("STAND_IN_MAX_THREADS", 1024);
}

static int create(void **object, size_t size) {
    bool refused = stand_in.allocations_until_refusal > 0 && --stand_in.allocations_until_refusal == 0;
    if (refused || size > MEMORY_BYTES || posix_memalign(object, ALIGNMENT, size) != 0)
        return CU_OUT_OF_MEMORY;
    memset(*object, 0, size);
    stand_in.live_objects++;
    return 0;
}

static int destroy(void *object) {
    free(object);
    stand_in.live_objects--;
    return fault;
}

int cuInit(unsigned flags) {
    return card() ? 0 : CU_NO_DEVICE;
}

int cuDriverGetVersion(int *version) {
    *version = driver_version();
    return 0;
}

int cuGetErrorString(int code, const char **meaning) {
    *meaning = code == STAND_IN_CUDA_ERROR_ILLEGAL_ADDRESS ? "an illegal memory access was encountered" : NULL;
    return *meaning ? 0 : STAND_IN_CUDA_ERROR_INVALID_VALUE;
}

int cuDeviceGetCount(int *count) {
    *count = 1;
    return 0;
}

int cuDeviceGet(int *device, int ordinal) {
    *device = ordinal;
    return 0;
}

int cuDeviceGetName(char *name, int size, int device) {
    (void)snprintf(name, (size_t)size, "%s", getenv("STAND_IN_NAME") ? getenv("STAND_IN_NAME") : "Stand-in card");
    return 0;
}

int cuDeviceGetPCIBusId(char *id, int size, int device) {
    (void)snprintf(id, (size_t)size, "0000:FE:00.0");
    return 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    const int values[][2] = {{CU_DEVICE_CORES, 28},
                             {CU_DEVICE_INTEGRATED, 0},
                             {CU_DEVICE_MAJOR, card() / 10},
                             {CU_DEVICE_MINOR, card() % 10},
                             {CU_DEVICE_SHARED_BYTES, card() < 70 ? 48 << 10 : 64 << 10}};
    for (size_t i = 0; i < sizeof values / sizeof *values; i++) {
        *value = values[i][1];
        if (values[i][0] == attribute)
            return 0;
    }
    return STAND_IN_CUDA_ERROR_INVALID_VALUE;
}

int cuDevicePrimaryCtxRetain(void **context, int device) {
    *context = &context_users;
    context_users++;
    stand_in.live_objects++;
    return 0;
}

int cuDevicePrimaryCtxRelease(int device) {
    stand_in.live_objects--;
    if (--context_users == 0)
        fault = pending_fault = 0;
    return 0;
}

int cuCtxPushCurrent(void *context) {
    context_depth++;
    return 0;
}

int cuCtxPopCurrent(void **context) {
    context_depth--;
    return 0;
}

int cuStreamCreate(void **stream, unsigned flags) {
    REQUIRE_CONTEXT();
    return create(stream, 1);
}

int cuStreamDestroy(void *stream) {
    return destroy(stream);
}

int cuStreamSynchronize(void *stream) {
    fault = pending_fault;
    REQUIRE_CONTEXT();
    return 0;
}

int cuMemGetInfo(size_t *free_bytes, size_t *total_bytes) {
    REQUIRE_CONTEXT();
    *free_bytes = *total_bytes = MEMORY_BYTES;
    return 0;
}

int cuMemAlloc(uint64_t *address, size_t size) {
    REQUIRE_CONTEXT();
    for (struct block *block = blocks; block < blocks + MAX_BLOCKS; block++) {
        void *memory = NULL;
        if (block->size)
            continue;
        if (create(&memory, size))
            break;
        *block = (struct block){*address = (uintptr_t)memory, size};
        return 0;
    }
    return CU_OUT_OF_MEMORY;
}

int cuMemFree(uint64_t address) {
    for (struct block *block = blocks; block < blocks + MAX_BLOCKS; block++) {
        if (block->size && block->address == address) {
            *block = (struct block){0};
            return destroy((void *)(uintptr_t)address);
        }
    }
    return STAND_IN_CUDA_ERROR_INVALID_VALUE;
}

int cuMemHostAlloc(void **memory, size_t size, unsigned flags) {
    REQUIRE_CONTEXT();
    return create(memory, size);
}

int cuMemFreeHost(void *memory) {
    return destroy(memory);
}

// NULL unless the range lies within one allocation.
static void *device_bytes(uint64_t address, size_t size) {
    for (const struct block *block = blocks; block < blocks + MAX_BLOCKS; block++)
        if (address >= block->address && size <= block->size && address - block->address <= block->size - size)
            return (void *)(uintptr_t)address;
    return NULL;
}

static int transfer(void *to, const void *from, size_t size) {
    REQUIRE_CONTEXT();
    if (!to || !from)
        return STAND_IN_CUDA_ERROR_INVALID_VALUE;
    memmove(to, from, size);
    return 0;
}

int cuMemcpyHtoDAsync(uint64_t to, const void *from, size_t size, void *stream) {
    return transfer(device_bytes(to, size), from, size);
}

int cuMemcpyDtoHAsync(void *to, uint64_t from, size_t size, void *stream) {
    return transfer(to, device_bytes(from, size), size);
}

int cuMemcpyDtoDAsync(uint64_t to, uint64_t from, size_t size, void *stream) {
    return transfer(device_bytes(to, size), device_bytes(from, size), size);
}

int cuMemsetD8Async(uint64_t to, unsigned char byte, size_t size, void *stream) {
    REQUIRE_CONTEXT();
    void *bytes = device_bytes(to, size);
    if (!bytes)
        return STAND_IN_CUDA_ERROR_INVALID_VALUE;
    memset(bytes, byte, size);
    return 0;
}

// Machine code runs on cards of its major generation from its own up, under any driver of its toolkit's major version
// or later. PTX runs on any later card, but the driver must be as new as the toolkit.
static int check_image(const struct stand_in_image *image) {
    if (image->end != STAND_IN_IMAGE_END)
        return STAND_IN_CUDA_ERROR_INVALID_IMAGE;
    if (image->generation > card() || (!image->is_ptx && image->generation / 10 != card() / 10))
        return STAND_IN_CUDA_ERROR_NO_BINARY_FOR_GPU;
    if (image->is_ptx)
        return image->toolkit > driver_version() ? STAND_IN_CUDA_ERROR_UNSUPPORTED_PTX_VERSION : 0;
    return image->toolkit / 1000 > driver_version() / 1000 ? STAND_IN_CUDA_ERROR_INVALID_IMAGE : 0;
}

int cuModuleLoadData(void **module, const void *image) {
    REQUIRE_CONTEXT();
    int code = check_image(image);
    return code ? code : create(module, 1);
}

int cuModuleUnload(void *module) {
    return destroy(module);
}

int cuModuleGetFunction(void **function, void *module, const char *name) {
    *function = module;
    return 0;
}

int cuFuncGetAttribute(int *value, int attribute, void *function) {
    *value = max_threads();
    return attribute == CU_FUNCTION_MAX_THREADS ? 0 : STAND_IN_CUDA_ERROR_INVALID_VALUE;
}

int cuFuncSetAttribute(void *function, int attribute, int value) {
    return 0;
}

static void run_kernel(const uint64_t addresses[3]) {
    const char *behaviour = getenv("STAND_IN_KERNELS");
    const float *x = device_bytes(addresses[0], 2 * sizeof(float));
    float *y = device_bytes(addresses[addresses[1] == addresses[0] ? 2 : 1], 2 * sizeof(float));
    kernels_run++;
    if (behaviour && strcmp(behaviour, "fault") == 0)
        pending_fault = STAND_IN_CUDA_ERROR_ILLEGAL_ADDRESS;
    if (behaviour || !x || !y)
        return;
    float norm = sqrtf((x[0] * x[0] + x[1] * x[1]) / 2);
    for (int i = 0; i < 2; i++)
        y[i] = x[i] * x[i] / norm;
}

int cuLaunchKernelEx(const struct cu_launch *launch, void *function, void **parameters, void **extra) {
    REQUIRE_CONTEXT();
    if (launch->block[0] > (unsigned)max_threads())
        return STAND_IN_CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES;
    if (capture && capture->count == MAX_RECORDED)
        return CU_OUT_OF_MEMORY;
    if (capture)
        memcpy(capture->addresses[capture->count++], parameters[0], sizeof *capture->addresses);
    else
        run_kernel(parameters[0]);
    return 0;
}

int cuEventCreate(void **event, unsigned flags) {
    REQUIRE_CONTEXT();
    return create(event, sizeof kernels_run);
}

int cuEventRecord(void *event, void *stream) {
    return transfer(event, &kernels_run, sizeof kernels_run);
}

// Every kernel takes a millisecond.
int cuEventElapsedTime(float *milliseconds, void *start, void *end) {
    REQUIRE_CONTEXT();
    *milliseconds = (float)(*(int *)end - *(int *)start);
    return 0;
}

int cuEventDestroy(void *event) {
    return destroy(event);
}

int cuStreamBeginCapture(void *stream, int mode) {
    REQUIRE_CONTEXT();
    return create((void **)&capture, sizeof *capture);
}

int cuStreamEndCapture(void *stream, void **graph) {
    *graph = capture;
    capture = NULL;
    return 0;
}

int cuGraphInstantiateWithFlags(void **executable, void *graph, unsigned long long flags) {
    REQUIRE_CONTEXT();
    int code = create(executable, sizeof(struct recording));
    return code ? code : transfer(*executable, graph, sizeof(struct recording));
}

int cuGraphLaunch(void *executable, void *stream) {
    REQUIRE_CONTEXT();
    const struct recording *recording = executable;
    for (int i = 0; i < recording->count; i++)
        run_kernel(recording->addresses[i]);
    return 0;
}

int cuGraphDestroy(void *graph) {
    return destroy(graph);
}

int cuGraphExecDestroy(void *executable) {
    return destroy(executable);
}
