// Calls of cuBLASLt, which is opened when a product first wants it.
#ifndef SINTER_CUDA_BLAS_H
#define SINTER_CUDA_BLAS_H

#include "backend/driver.h"
#include "cuda/blas_abi.h"

enum { BLAS_WEIGHTS, BLAS_INPUT, BLAS_DOTS, BLAS_WORKSPACE, BLAS_SLOTS };
enum { BLAS_ALIGNMENT = 16, BLAS_WORKSPACE_BYTES = 16 << 20 }; // the first is of every row and column, in bytes

// A launch of FAMILY_CUBLAS has no kernel. It has the slots above, and this for its words.
struct blas_call {
    int32_t type, exact;                                     // of the weights and the input; whether TF32 is barred
    int64_t rows, columns, depth, weight_stride, dot_stride; // the dots are F32
    struct lt_algorithm algorithm;
};

// What a device keeps. It starts as zeros.
struct blas {
    void *handle;
    bool failed;
};

// False if there is no library that a driver of this CUDA version can run.
bool blas_load(int driver_version);
// These need the device's context. The first fills in the algorithm, or gives false if the library has none.
bool blas_choose(struct blas *blas, int compute_capability, struct blas_call *call);
sinter_status blas_run(const struct blas *blas, const struct launch *launch, void *stream);
void blas_close(struct blas *blas);

#endif
