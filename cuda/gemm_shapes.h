// Chooses the tile and the splits of a dense GEMM on wgmma, by what each would cost.
#ifndef SINTER_CUDA_GEMM_SHAPES_H
#define SINTER_CUDA_GEMM_SHAPES_H

#include "kernels/generate.h"

struct gemm_shape {
    int tile_n, blocks_per_sm, splits;
};

// For 16-bit weights. All zeros unless the group has an image's many tokens or filters. Those never change, so a width
// of their own costs no more kernels.
struct gemm_shape fastest_plain_shape(const struct target *target, const struct group *group, int64_t depth);
// For quantised weights. All zeros if the widest tiles take more than a wave. Prompts that need as many of those get
// the same shape, and so share kernels.
struct gemm_shape fastest_prompt_shape(const struct target *target, const struct group *group, int64_t depth);

#endif
