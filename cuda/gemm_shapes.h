// Chooses the tile and the splits of a GEMM of 16-bit weights on wgmma, by what each would cost. An image's filters or
// tokens never change, so a width of their own costs no more kernels, as it would for a prompt's.
#ifndef SINTER_CUDA_GEMM_SHAPES_H
#define SINTER_CUDA_GEMM_SHAPES_H

#include "kernels/generate.h"

struct gemm_shape {
    int tile_n, blocks_per_sm, splits;
};

// All zeros unless the group has that many columns, or is a convolution with enough filters.
struct gemm_shape fastest_shape(const struct target *target, const struct group *group, int64_t depth);

#endif
