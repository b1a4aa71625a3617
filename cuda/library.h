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
    bool refused;           // by the driver, since memory was last freed
};

struct cuda_state {
    void *context, *stream;
    struct event handover; // for which a peer's queue waits
    atomic_bool busy;      // with more than staged writes
    atomic_bool deserted;  // by a card that it sums with, so that its results are void
    os_mutex capturing;    // held while the stream is being captured, which any query of it would spoil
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
sinter_status cuda_check_work(const sinter_device *device, int code, const char *call);
#define CU_WORK(device, name, ...) cuda_check_work(device, cu.name(__VA_ARGS__), "cu" #name)

// Calls go between these, which leave the thread's own context as they found it. `cuda_leave` returns its argument.
struct cuda_state *cuda_enter(const sinter_device *device);
sinter_status cuda_leave(sinter_status status);

#endif
