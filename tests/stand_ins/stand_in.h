// Stand-ins for libcuda, libnvrtc, libcublasLt and libnccl, which follow NVIDIA's rules and need no card.
// The environment describes the machine, and is read at every call:
//   STAND_IN_DRIVER        the driver's CUDA version, such as 12020
//   STAND_IN_CARD          the card's compute capability, such as 86; 0 for no card
//   STAND_IN_CARDS         how many such cards there are
//   STAND_IN_INTEGRATED    the number of a card that is an integrated GPU
//   STAND_IN_MEBIBYTES     each card's memory
//   STAND_IN_CORES         each card's multiprocessors
//   STAND_IN_SHARED_KIB    the shared memory that a block can have
//   STAND_IN_NAME          the card's name
//   STAND_IN_KERNELS       "fault" makes every kernel fail after its launch has returned; "idle" makes it do nothing
//   STAND_IN_MAX_THREADS   the largest block that a compiled kernel can have
//   STAND_IN_NO_RECORDING  if set, a launch that is being recorded is out of memory
//   STAND_IN_PEERS         "none" offers no peer access; "lossy" offers it, and then loses what is copied
//   STAND_IN_NCCL          "refuses" makes no communicator; "fails" starts no sum, and "fails-later" only the first;
//                          "idle" only claims to
//   STAND_IN_NVRTC_FAILS   if set, nothing compiles
//   STAND_IN_BLAS_FAILS    "start", "choice" or "product" makes cuBLASLt fail there
#ifndef SINTER_STAND_IN_H
#define SINTER_STAND_IN_H

#include "cuda/abi.h"

#include <stdlib.h>

// The stand-ins take every parameter of the real functions, and need few.
#pragma GCC diagnostic ignored "-Wunused-parameter"

// X(NVIDIA's name, value)
#define STAND_IN_CODES(X)                      \
    X(CUDA_ERROR_INVALID_VALUE, 1)             \
    X(CUDA_ERROR_INVALID_IMAGE, 200)           \
    X(CUDA_ERROR_INVALID_CONTEXT, 201)         \
    X(CUDA_ERROR_NO_BINARY_FOR_GPU, 209)       \
    X(CUDA_ERROR_UNSUPPORTED_PTX_VERSION, 222) \
    X(CUDA_ERROR_INVALID_HANDLE, 400)          \
    X(CUDA_ERROR_ILLEGAL_ADDRESS, 700)         \
    X(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, 701) \
    X(NVRTC_ERROR_INVALID_OPTION, 5)

enum {
#define X(name, value) STAND_IN_##name = (value),
    STAND_IN_CODES(X)
#undef X
};

// What the stand-in compiler makes.
struct stand_in_image {
    int is_ptx, toolkit, generation;
    char filler[256];
    int end; // STAND_IN_IMAGE_END
};
enum { STAND_IN_IMAGE_END = 0x5e17 };

// Exported by the stand-in driver, as `stand_in`.
struct stand_in_state {
    int live_objects;                             // memory, modules, streams, graphs and contexts not yet released
    int allocations_until_refusal;                // the one that brings this to zero is out of memory
    int commands_until_refusal;                   // the same, for launches and transfers
    int stream_waits, peer_copies, direct_copies; // the last, with peer access on
    int side_copies;                              // on a context's second stream
    int queued_kernels;                           // launched, and not yet run
};

// What the stand-in NCCL has the stand-in driver queue.
enum { STAND_IN_MAX_CARDS = 4 };
struct stand_in_sum {
    int ranks, cards[STAND_IN_MAX_CARDS];
    void *values[STAND_IN_MAX_CARDS], *streams[STAND_IN_MAX_CARDS];
    size_t count;
};
int stand_in_add_across(const struct stand_in_sum *sum);
void stand_in_end_sums(int card);

static inline int stand_in_setting(const char *name, int usual) {
    const char *value = getenv(name);
    return value ? (int)strtol(value, NULL, 10) : usual;
}

#endif
