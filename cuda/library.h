// NVIDIA's driver library, opened at first use.
#ifndef SINTER_CUDA_LIBRARY_H
#define SINTER_CUDA_LIBRARY_H

#include "backend/driver.h"
#include "cuda/abi.h"
#include "cuda/blas.h"

struct cuda_library {
#define X(name, suffix, parameters) int(*name) parameters; // NOLINT(bugprone-macro-parentheses)
    CUDA_FUNCTIONS(X) CUDA_12_FUNCTIONS(X)
#undef X
};

extern struct cuda_library cu;

// See landing.h. Zeros until it is used.
struct landing {
    void *stream, *arrived, *emptied;
    uint64_t zone;
    int64_t used, launches; // the device's count, when the zone began to fill
};

struct cuda_state {
    void *context, *stream;
    struct event handover; // for which a peer's queue waits
    bool busy;             // with more than staged writes
    char *staging;         // pinned; holds small writes until the device has taken them
    int64_t staged;
    int64_t launches_finished;        // the device's count, at the last wait
    uintptr_t reads_start, reads_end; // span the host's memory that reads since then may still be filling
    uint32_t peers_met;               // a bit for each ordinal
    struct landing landing;
    struct blas blas;
};

sinter_status cuda_load(void);
// SINTER_OK for code 0; else a status, and a message that names the call.
sinter_status cuda_check(const sinter_device *device, int code, const char *call);
#define CU(device, name, ...) cuda_check(device, cu.name(__VA_ARGS__), "cu" #name)
// For a call that queues work or waits for it. Even want of memory loses the device, as it is unknown what has run.
#define CU_WORK(device, name, ...) (CU(device, name, __VA_ARGS__) == SINTER_OK ? SINTER_OK : SINTER_DEVICE_FAILED)

// Calls go between these, which leave the thread's own context as they found it. `cuda_leave` returns its argument.
struct cuda_state *cuda_enter(const sinter_device *device);
sinter_status cuda_leave(sinter_status status);

#endif
