// What the generator knows about a GPU. Drivers fill it in; tests may lower its limits.
#ifndef SINTER_TARGET_H
#define SINTER_TARGET_H

#include "base/base.h"

// What the blocks on one SM (multiprocessor, compute unit or Xe core) share. Zeros if the driver does not say.
struct sm_limits {
    int threads, shared_bytes;
    int reserved_bytes; // of shared memory, that each block takes besides its own
};

enum feature {
    FEATURE_MMA_F16 = 1 << 0,      // mma.sync
    FEATURE_MMA_BF16 = 1 << 1,     // likewise
    FEATURE_WGMMA = 1 << 2,        // with TMA's bulk copies, and clusters
    FEATURE_PDL = 1 << 3,          // programmatic dependent launch: a kernel may start while the one before it runs
    FEATURE_REGISTER_CAP = 1 << 4, // the compiler leaves registers for several blocks on an SM
    FEATURE_Q8_INPUT = 1 << 5,     // a quantised mat-vec may round its input to 8 bits, as ggml's does on this back end
    FEATURE_DOT4 = 1 << 6,         // DOT4 is one instruction
    FEATURE_MMA_INT8 = 1 << 7,     // mma.sync on int8 is worth scaling its sums for, as 16-bit floats are slow
    FEATURE_MMA_FP8 = 1 << 8,      // the input of FP8 weights may be rounded to FP8, for tensor cores that take it
    FEATURE_Q8_BATCHES = 1 << 9,   // as FEATURE_Q8_INPUT, but only for several columns of the common formats
};

// Subgroups of this width multiply `m` x `k` by `k` x `n`, in F16 with sums in F32.
struct matrix_shape {
    int m, n, k, subgroup;
    bool fragments; // they lie in registers as vulkan/fragments.kernel expects
};

// Where one configuration overtakes another.
struct thresholds {
    int short_row, long_row; // the depths at which a quantised mat-vec takes larger blocks
    int shallow_gemm;        // up to this depth, two blocks on an SM hide each other's epilogues
    int short_gemm;          // up to this depth, narrower tiles of plain weights fill the card better than split-K
    int pipeline_bytes;      // of an SM's shared memory, that a GEMM's stages may take from its L1 cache
    int min_split_depth;     // split-K stays within one wave and leaves this depth. With 0, a cost model decides
    int min_split_keys;      // that split-KV leaves to a block
    int short_cache;         // the keys up to which latency is all
};
extern const struct thresholds default_thresholds;

// Only a rule sends a shallower product to cuBLASLt.
enum { LEAST_BLAS_DEPTH = 1024 };

struct config_rules;
struct blas_call;
struct sinter_device;
struct group;
struct narrowed_form;

struct target {
    const char *prelude; // the dialect: see docs/internals/kernels.md
    int max_threads;     // in a block; at least 64
    int shared_bytes;    // in a block; at least 16384
    int subgroup;        // the width of SHUFFLE_XOR, a power of two from 4 to 64; or 0 if there is none
    int sm_count;
    struct sm_limits sm;
    unsigned features;
    struct matrix_shape matrix; // Vulkan: its cooperative matrices, or zeros
    const struct thresholds *thresholds;
    const struct config_rules *rules; // forced and tuned configurations, or NULL
    // Optional: false unless the product can read its input in a narrowed form. See kernels/handover.h.
    bool (*narrowed_form)(const struct target *target, const struct group *group, struct narrowed_form *form);
    // Set with that: how many sums of squares the product can record for each column of its result, or 0.
    int (*norm_records)(const struct target *target, const struct group *group);
    // Likewise: false unless the product rounds its input to BF16, unscaled.
    bool (*narrows_to_bf16)(const struct target *target, const struct group *group);
    // Likewise: false unless the convolution can read an arranged image.
    bool (*takes_arranged)(const struct target *target, const struct group *group);
    // CUDA: finds an algorithm of cuBLASLt's, or with no device says whether the library is there. NULL avoids it.
    bool (*choose_blas)(struct sinter_device *device, struct blas_call *call);
    int64_t norm_columns;   // a product of up to so many absorbs the norm before it. See fuse
    int compute_capability; // CUDA: what to compile for, such as 90
    int64_t slice_work; // the most multiply-adds in a launch, if the dialect has SLICED and the card a watchdog; or 0
    bool wide_index;    // forces 64-bit indices, for tests
};

// The most threads, up to `wanted`, that a block can have. Both are powers of two.
int fitting_threads(const struct target *target, int wanted);
// The shared memory that each of this many blocks on an SM can have.
int shared_budget(const struct target *target, int blocks);
// How many such blocks run at once on an SM, up to `wanted`. Launch bounds see to their registers.
int occupancy(const struct target *target, int threads, int shared_bytes, int wanted);

#endif
