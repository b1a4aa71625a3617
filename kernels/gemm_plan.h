// The tiles, waves, split-K and scratch space of a GEMM on tensor cores. A back end brings candidates and kernels.
#ifndef SINTER_GEMM_PLAN_H
#define SINTER_GEMM_PLAN_H

#include "kernels/generate.h"

struct gemm_plan {
    const struct target *target;
    const struct group *group;
    struct config_choice choice;
    int64_t k_tiles;                    // steps along the depth
    int64_t column_tiles;               // of all the matrices
    int64_t first_tiles[MAX_PARTS + 1]; // the first tile of rows of each part
    int64_t tiles, whole_tiles;         // those after the whole ones are split along the depth
};

// Whether the group is work for a GEMM, and may have its operands narrowed.
bool suits_narrowing(const struct target *target, const struct group *group);
// True if the same code can load both, if they are of one type.
bool weights_are_tiled_alike(const struct operand *a, const struct operand *b);
int first_part_tiled_like(const struct group *group, int part);

// Counts the tiles of the first candidate or of a rule's, and splits none.
struct gemm_plan plan_gemm(const struct target *target, const struct group *group, const struct candidates *candidates);
int64_t count_gemm_tiles(const struct group *group, int tile_m, int tile_n);
// Splits the tiles that would leave the last wave partly empty. A multiple of `grain` tiles stay whole.
// `depth` counts any padding.
void plan_split_k(struct gemm_plan *plan, int64_t depth, int64_t grain);
// With a wave of this many blocks, rather than of all that the card holds.
void plan_split_k_in_waves(struct gemm_plan *plan, int64_t depth, int64_t grain, int64_t wave);

static inline int64_t split_tiles(const struct gemm_plan *plan) {
    return plan->tiles - plan->whole_tiles;
}

static inline int64_t gemm_blocks(const struct gemm_plan *plan) {
    return plan->whole_tiles + split_tiles(plan) * plan->choice.splits;
}

struct scratch_piece {
    const char *name;
    int64_t bytes;
};
// Defines a slot for each piece, after the list of a grouped GEMM's columns. Returns where they end.
int64_t write_gemm_scratch(struct writer *writer, const struct gemm_plan *plan, const struct scratch_piece *pieces,
                           int count);
void write_first_tiles(struct writer *writer, const struct gemm_plan *plan);

// The product without its input and epilogue, for a launch that uses neither: others that differ only in those then
// share its kernel. A convolution is returned as it is.
const struct group *only_the_dots(const struct group *group, struct group_copy *copy);
// Likewise for a launch that reads no weights, and so can serve every format.
const struct group *without_weights(const struct group *group, struct group_copy *copy);

// Lowers the product in even slices of at most this many columns.
sinter_status lower_columns(const struct target *target, const struct group *group, int64_t most, group_lowering *lower,
                            struct launch_sink *sink);
// The whole input is narrowed into scratch space, so a large one goes a slice of its columns at a time.
bool is_sliced(const struct group *group);
sinter_status lower_in_slices(const struct target *target, const struct group *group, group_lowering *lower,
                              struct launch_sink *sink);

#endif
