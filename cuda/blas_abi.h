// The part of cuBLASLt's interface that Sinter uses, so that building needs no toolkit. It is alike in 12 and 13.
#ifndef SINTER_BLAS_ABI_H
#define SINTER_BLAS_ABI_H

#include <stddef.h>
#include <stdint.h>

enum {
    LT_F32 = 0,
    LT_F16 = 2,
    LT_BF16 = 14,
    LT_E4M3 = 28,
    LT_COMPUTE_F32 = 68,
    LT_COMPUTE_ONLY_F32 = 69, // "pedantic": no variable can turn it into TF32
    LT_COMPUTE_TF32 = 77,
    LT_TRANSPOSE_A = 3,
    LT_TRANSPOSED = 1,
    LT_MOST_WORKSPACE = 1,
    LT_REDUCTIONS = 3,
    LT_REDUCE_IN_WORKSPACE = 2,
    LT_ALIGNMENT_A = 5, // those of B, C and D follow
};

struct lt_algorithm {
    uint64_t opaque[8];
};

struct lt_heuristic {
    struct lt_algorithm algorithm;
    size_t workspace_bytes;
    int status;
    float waves;
    int reserved[4];
};

// X(name, parameters). Handles, descriptors and streams are all `void *`.
#define LT_FUNCTIONS(X)                                                                                              \
    X(Create, (void **))                                                                                             \
    X(Destroy, (void *))                                                                                             \
    X(GetProperty, (int, int *))                                                                                     \
    X(MatmulDescCreate, (void **, int, int))                                                                         \
    X(MatmulDescSetAttribute, (void *, int, const void *, size_t))                                                   \
    X(MatmulDescDestroy, (void *))                                                                                   \
    X(MatrixLayoutCreate, (void **, int, uint64_t, uint64_t, int64_t))                                               \
    X(MatrixLayoutDestroy, (void *))                                                                                 \
    X(MatmulPreferenceCreate, (void **))                                                                             \
    X(MatmulPreferenceSetAttribute, (void *, int, const void *, size_t))                                             \
    X(MatmulPreferenceDestroy, (void *))                                                                             \
    X(MatmulAlgoGetHeuristic,                                                                                        \
      (void *, void *, void *, void *, void *, void *, void *, int, struct lt_heuristic *, int *))                   \
    X(Matmul, (void *, void *, const void *, const void *, void *, const void *, void *, const void *, const void *, \
               void *, void *, void *, const struct lt_algorithm *, void *, size_t, void *))

#endif
