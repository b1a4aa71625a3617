// Chooses between the portable kernels and those for cooperative matrices.
#ifndef SINTER_VULKAN_LOWER_H
#define SINTER_VULKAN_LOWER_H

#include "kernels/generate.h"

// The tiles of the cooperative-matrix kernels. The counts of subgroups and matrices are powers of two.
enum {
    GEMM_SUBGROUPS_DOWN = 2,   // along a block's rows of weights
    GEMM_SUBGROUPS_ACROSS = 2, // along its columns
    GEMM_MATRICES_DOWN = 4,    // a subgroup's rows, in multiples of a matrix's `m`
    GEMM_MATRICES_ACROSS = 4,  // its columns likewise, unless the product has few
    GEMM_STEP = 32,            // the depth between barriers: 32, 64 or 128
    GEMM_STAGES = 2,           // steps in shared memory, if they fit: 1 or 2
    GEMM_EPILOGUE_BATCH = 4,   // tasks that a thread finishes at once
    ATTENTION_SUBGROUPS = 4,
    BLOCKS_PER_SM = 2, // Vulkan does not say how many fit
};

// The same for the kernels that work on fragments.
enum {
    FRAGMENT_SIDE = 16,
    FRAGMENT_THREADS = 32,
    FRAGMENT_GEMM_SUBGROUPS = 4,
    FRAGMENT_GEMM_DOWN = 2,           // fragments along a subgroup's rows, which the kernel spells out
    FRAGMENT_GEMM_ACROSS = 8,         // along its columns, unless the product has few
    FRAGMENT_ATTENTION_SUBGROUPS = 8, // for each SM: in one block if there are enough of those, and else in two
};

sinter_status vulkan_lower(const struct target *target, const struct group *group, struct launch_sink *sink);

// Each takes the portable kernels for a group that does not suit its own.
group_lowering vulkan_lower_product, vulkan_lower_attention;

static inline bool is_aligned_f16(const struct operand *operand) {
    return operand->type == SINTER_F16 && is_aligned_half(operand);
}

// Writes halves.kernel.
void write_halves(struct writer *writer);
// Writes matrices.kernel, whose vectors of shared memory are besides the launch's words. The caller sees that both fit.
void write_matrices(struct writer *writer, int vectors);
// Writes fragments.kernel, which follows matrices.kernel.
void write_fragments(struct writer *writer);

// See copy.kernel.
struct copy {
    int64_t sets, pieces; // in each set
};
bool copy_fits(struct copy copy);
// Writes copy.kernel, for a copy that takes the scratch space from `offset` on.
void write_copy(struct writer *writer, struct copy copy, int64_t offset);
// Finishes the first or the second launch of copying.kernel.
sinter_status finish_copying(struct writer *writer, struct copy copy, bool checking, struct launch_sink *sink);

#endif
