// The part of NVIDIA's driver API that Sinter uses, declared here so that building needs no toolkit.
#ifndef SINTER_CUDA_LIBRARY_H
#define SINTER_CUDA_LIBRARY_H

#include "backend/driver.h"

enum {
    CU_OUT_OF_MEMORY = 2,
    CU_NO_DEVICE = 100,
    CU_DEVICE_CORES = 16,
    CU_DEVICE_INTEGRATED = 18,
    CU_DEVICE_MAJOR = 75,
    CU_DEVICE_MINOR = 76,
    CU_DEVICE_SHARED_BYTES = 97,
    CU_FUNCTION_MAX_THREADS = 0,
    CU_FUNCTION_DYNAMIC_SHARED_BYTES = 8,
    CU_FUNCTION_SHARED_CARVEOUT = 9,
    CU_STREAM_NON_BLOCKING = 1,
    CU_HOST_PORTABLE = 1,
    CU_CAPTURE_RELAXED = 2,
    CU_LAUNCH_EARLY = 6, // programmatic stream serialisation
};

struct cu_launch_attribute {
    int id;
    union {
        int flag;
        uint64_t room[8];
    } value;
};

struct cu_launch {
    unsigned grid[3], block[3], shared_bytes;
    void *stream;
    struct cu_launch_attribute *attributes;
    unsigned attribute_count;
};

// X(name, version suffix, parameters). Contexts, streams, modules, functions and graphs are all `void *`.
#define CUDA_FUNCTIONS(X)                                                       \
    X(Init, "", (unsigned))                                                     \
    X(DriverGetVersion, "", (int *))                                            \
    X(GetErrorString, "", (int, const char **))                                 \
    X(DeviceGetCount, "", (int *))                                              \
    X(DeviceGet, "", (int *, int))                                              \
    X(DeviceGetName, "", (char *, int, int))                                    \
    X(DeviceGetPCIBusId, "", (char *, int, int))                                \
    X(DeviceGetAttribute, "", (int *, int, int))                                \
    X(DevicePrimaryCtxRetain, "", (void **, int))                               \
    X(DevicePrimaryCtxRelease, "_v2", (int))                                    \
    X(CtxPushCurrent, "_v2", (void *))                                          \
    X(CtxPopCurrent, "_v2", (void **))                                          \
    X(StreamCreate, "", (void **, unsigned))                                    \
    X(StreamDestroy, "_v2", (void *))                                           \
    X(StreamSynchronize, "", (void *))                                          \
    X(StreamBeginCapture, "_v2", (void *, int))                                 \
    X(StreamEndCapture, "", (void *, void **))                                  \
    X(MemGetInfo, "_v2", (size_t *, size_t *))                                  \
    X(MemAlloc, "_v2", (uint64_t *, size_t))                                    \
    X(MemFree, "_v2", (uint64_t))                                               \
    X(MemHostAlloc, "", (void **, size_t, unsigned))                            \
    X(MemFreeHost, "", (void *))                                                \
    X(MemcpyHtoDAsync, "_v2", (uint64_t, const void *, size_t, void *))         \
    X(MemcpyDtoHAsync, "_v2", (void *, uint64_t, size_t, void *))               \
    X(MemcpyDtoDAsync, "_v2", (uint64_t, uint64_t, size_t, void *))             \
    X(MemsetD8Async, "", (uint64_t, unsigned char, size_t, void *))             \
    X(ModuleLoadData, "", (void **, const void *))                              \
    X(ModuleUnload, "", (void *))                                               \
    X(ModuleGetFunction, "", (void **, void *, const char *))                   \
    X(FuncGetAttribute, "", (int *, int, void *))                               \
    X(FuncSetAttribute, "", (void *, int, int))                                 \
    X(LaunchKernelEx, "", (const struct cu_launch *, void *, void **, void **)) \
    X(GraphInstantiateWithFlags, "", (void **, void *, unsigned long long))     \
    X(GraphLaunch, "", (void *, void *))                                        \
    X(GraphDestroy, "", (void *))                                               \
    X(GraphExecDestroy, "", (void *))

struct cuda_library {
#define X(name, suffix, parameters) int(*name) parameters; // NOLINT(bugprone-macro-parentheses)
    CUDA_FUNCTIONS(X)
#undef X
};

extern struct cuda_library cu;

struct cuda_state {
    void *context, *stream;
    bool busy;     // with more than staged writes
    char *staging; // pinned; holds small writes until the device has taken them
    int64_t staged;
    char running[256]; // what was last started, for a failure that shows up later
};

sinter_status cuda_load(void);
// SINTER_OK for code 0; else a status, and a message that names the call.
sinter_status cuda_check(const sinter_device *device, int code, const char *call);
#define CU(device, name, ...) cuda_check(device, cu.name(__VA_ARGS__), "cu" #name)

// Calls go between these, which leave the thread's own context as they found it. `cuda_leave` returns its argument.
struct cuda_state *cuda_enter(const sinter_device *device);
sinter_status cuda_leave(sinter_status status);

#endif
