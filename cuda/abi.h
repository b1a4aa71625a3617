// The parts of NVIDIA's driver API, NVRTC and NCCL that Sinter uses, declared here so that building needs no toolkit.
// tests/stand_ins/against_headers.cc checks them against NVIDIA's headers.
#ifndef SINTER_CUDA_ABI_H
#define SINTER_CUDA_ABI_H

#include <stddef.h>
#include <stdint.h>

enum {
    CU_OUT_OF_MEMORY = 2,
    CU_DEINITIALIZED = 4,
    CU_NO_DEVICE = 100,
    CU_NOT_READY = 600,
    CU_PEER_ACCESS_ALREADY_ENABLED = 704,
    CU_DEVICE_SM_COUNT = 16,
    CU_DEVICE_WATCHDOG = 17,
    CU_DEVICE_INTEGRATED = 18,
    CU_DEVICE_MAJOR = 75,
    CU_DEVICE_MINOR = 76,
    CU_DEVICE_SHARED_BYTES = 97,
    CU_FUNCTION_MAX_THREADS = 0,
    CU_FUNCTION_DYNAMIC_SHARED_BYTES = 8,
    CU_FUNCTION_SHARED_CARVEOUT = 9,
    CU_QUEUE_NON_BLOCKING = 1,
    CU_EVENT_UNTIMED = 2,
    CU_HOST_PORTABLE = 1,
    CU_CAPTURE_SET_DEPENDENCIES = 1,
    CU_CAPTURE_RELAXED = 2,
    CU_LAUNCH_CLUSTER = 4,
    CU_LAUNCH_PDL = 6, // programmatic stream serialisation
};

struct cu_launch_attribute {
    int id;
    union {
        int flag;
        unsigned size[3];
        uint64_t room[8];
    } value;
};

struct cu_launch {
    unsigned grid[3], block[3], shared_bytes;
    void *stream;
    struct cu_launch_attribute *attributes;
    unsigned attribute_count;
};

// X(name, version suffix, parameters). Contexts, streams, modules, functions, events and graphs are all `void *`.
#define CUDA_FUNCTIONS(X)                                                        \
    X(Init, "", (unsigned))                                                      \
    X(DriverGetVersion, "", (int *))                                             \
    X(GetErrorString, "", (int, const char **))                                  \
    X(DeviceGetCount, "", (int *))                                               \
    X(DeviceGet, "", (int *, int))                                               \
    X(DeviceGetName, "", (char *, int, int))                                     \
    X(DeviceGetPCIBusId, "", (char *, int, int))                                 \
    X(DeviceGetAttribute, "", (int *, int, int))                                 \
    X(DevicePrimaryCtxRetain, "", (void **, int))                                \
    X(DevicePrimaryCtxRelease, "_v2", (int))                                     \
    X(CtxPushCurrent, "_v2", (void *))                                           \
    X(CtxPopCurrent, "_v2", (void **))                                           \
    X(DeviceCanAccessPeer, "", (int *, int, int))                                \
    X(CtxEnablePeerAccess, "", (void *, unsigned))                               \
    X(CtxDisablePeerAccess, "", (void *))                                        \
    X(StreamCreate, "", (void **, unsigned))                                     \
    X(StreamDestroy, "_v2", (void *))                                            \
    X(StreamQuery, "", (void *))                                                 \
    X(StreamSynchronize, "", (void *))                                           \
    X(StreamWaitEvent, "", (void *, void *, unsigned))                           \
    X(ThreadExchangeStreamCaptureMode, "", (int *))                              \
    X(StreamBeginCapture, "_v2", (void *, int))                                  \
    X(StreamEndCapture, "", (void *, void **))                                   \
    X(MemGetInfo, "_v2", (size_t *, size_t *))                                   \
    X(MemAlloc, "_v2", (uint64_t *, size_t))                                     \
    X(MemFree, "_v2", (uint64_t))                                                \
    X(MemHostAlloc, "", (void **, size_t, unsigned))                             \
    X(MemFreeHost, "", (void *))                                                 \
    X(MemcpyHtoDAsync, "_v2", (uint64_t, const void *, size_t, void *))          \
    X(MemcpyDtoHAsync, "_v2", (void *, uint64_t, size_t, void *))                \
    X(MemcpyDtoDAsync, "_v2", (uint64_t, uint64_t, size_t, void *))              \
    X(MemcpyPeerAsync, "", (uint64_t, void *, uint64_t, void *, size_t, void *)) \
    X(MemsetD8Async, "", (uint64_t, unsigned char, size_t, void *))              \
    X(ModuleLoadData, "", (void **, const void *))                               \
    X(ModuleUnload, "", (void *))                                                \
    X(ModuleGetFunction, "", (void **, void *, const char *))                    \
    X(FuncGetAttribute, "", (int *, int, void *))                                \
    X(FuncSetAttribute, "", (void *, int, int))                                  \
    X(LaunchKernelEx, "", (const struct cu_launch *, void *, void **, void **))  \
    X(EventCreate, "", (void **, unsigned))                                      \
    X(EventRecord, "", (void *, void *))                                         \
    X(EventSynchronize, "", (void *))                                            \
    X(EventElapsedTime, "", (float *, void *, void *))                           \
    X(EventDestroy, "_v2", (void *))                                             \
    X(GraphInstantiateWithFlags, "", (void **, void *, unsigned long long))      \
    X(GraphLaunch, "", (void *, void *))                                         \
    X(GraphDestroy, "", (void *))                                                \
    X(GraphExecDestroy, "", (void *))

// Every driver has these, but from CUDA 13 the headers declare only their successors.
#define CUDA_12_FUNCTIONS(X)                                                                       \
    X(StreamGetCaptureInfo, "_v2", (void *, int *, uint64_t *, void **, void *const **, size_t *)) \
    X(StreamUpdateCaptureDependencies, "", (void *, void **, size_t, unsigned))

typedef struct nvrtc_program *program_t;

#define NVRTC_FUNCTIONS(X)                                                                                     \
    X(Version, (int *, int *))                                                                                 \
    X(GetNumSupportedArchs, (int *))                                                                           \
    X(GetSupportedArchs, (int *))                                                                              \
    X(CreateProgram, (program_t *, const char *, const char *, int, const char *const *, const char *const *)) \
    X(DestroyProgram, (program_t *))                                                                           \
    X(CompileProgram, (program_t, int, const char *const *))                                                   \
    X(GetProgramLogSize, (program_t, size_t *))                                                                \
    X(GetProgramLog, (program_t, char *))                                                                      \
    X(GetCUBINSize, (program_t, size_t *))                                                                     \
    X(GetCUBIN, (program_t, char *))                                                                           \
    X(GetPTXSize, (program_t, size_t *))                                                                       \
    X(GetPTX, (program_t, char *))

enum { NCCL_SUM = 0, NCCL_FLOAT32 = 7 };

#define NCCL_FUNCTIONS(X)                       \
    X(CommInitAll, (void **, int, const int *)) \
    X(CommGetAsyncError, (void *, int *))       \
    X(CommAbort, (void *))                      \
    X(GroupStart, (void))                       \
    X(GroupEnd, (void))                         \
    X(AllReduce, (const void *, void *, size_t, int, int, void *, void *))

#endif
