// The generators behind generate_group(), and the pieces that a target's own kernels share with them.
#ifndef SINTER_GENERATE_H
#define SINTER_GENERATE_H

#include "kernels/hooks.h"

enum {
    SCRATCH_ALIGNMENT = 256,
    MIN_LAST_WAVE_SPLITS = 3, // after a full wave, fewer splits would not pay for adding them up
};

typedef sinter_status group_lowering(const struct target *target, const struct group *group, struct launch_sink *sink);
group_lowering generate_matvec, generate_gemm, generate_product, generate_attention, generate_routine;

// True if the group has a template that can store an arranged image: see kernels/handover.h.
bool suits_arranging(const struct group *group);
// Likewise for a GEMM's narrowed input, if the group is a map or a row.
bool suits_narrowed_store(const struct group *group);
// Likewise with a scale for each row.
bool suits_scaled_store(const struct group *group);

// See portable/product.kernel for what a task is.
int64_t part_tasks(const struct part *part);
int64_t product_tasks(const struct group *group);
// The operand that serves one side of a part's tasks.
const struct operand *product_weights(const struct group *group, int part, int side);
// A bit for each type that the kernel must take for the part: see kernels/mixed_formats.h.
uint64_t part_formats(const struct writer *writer, int part);
// True if the weights are quantised, and each row starts a tile of blocks.
bool rows_start_tiles(const struct operand *weights);
// True if some weights are floats with a wider range than F16's.
bool weights_exceed_f16(const struct group *group);
// How many neighbouring columns share their weights.
int64_t columns_per_matrix(const struct group *group);
// The most columns that a GEMM gains by having in one tile.
int64_t columns_worth_a_tile(const struct group *group);
// True for one that a mat-vec takes whole, though it has more than MATVEC_COLUMNS.
bool is_beam_search(const struct group *group);
// True if a product has enough columns for each matrix to be tiled. Otherwise it is a mat-vec.
bool is_gemm(const struct group *group);
// True if a GEMM does better on a quantised mat-vec's few columns: with four on CUDA's tensor cores, or if no
// mat-vec's block can take them all.
bool matvec_is_slower(const struct target *target, const struct group *group);
struct problem product_problem(const struct group *group);
// As if it had enough columns to be a GEMM.
struct problem tiled_problem(const struct group *group);
// For a grouped GEMM, this is the most that it could need.
int64_t count_column_tiles(const struct group *group, int tile_columns);
// See portable/grouping.kernel. The list of columns takes `grouped_bytes` at the start of the scratch space.
int64_t grouped_bytes(const struct group *group, int tile_columns);
sinter_status generate_grouping(const struct target *target, const struct group *group, int tile_columns,
                                struct launch_sink *sink);
// Writes portable/columns.kernel, which a GEMM puts after the product. Experts need generate_grouping() first.
// A launch that takes the tile's width as an argument serves every width.
void write_column_tiles(struct writer *writer, int tile_columns, int64_t matrix_columns, bool compiled_in);
// Defines FIRST_COLUMN and HAS_EXPERTS, and what finds a column's expert.
void write_expert_ids(struct writer *writer);
// Writes the input, the steps and the tables, and then portable/product.kernel and portable/epilogue.kernel.
void write_product(struct writer *writer, struct term depth);

struct problem attention_problem(const struct group *group);
// GQA packing: how many neighbouring heads share their keys, values and mask, and so can lie in one tile of rows.
int64_t gqa_heads(const struct group *group);
// True if each value is the start of its key, as in latent attention, so that one read can serve both.
bool values_lie_in_keys(const struct group *group);
// For a few rows and a short cache, latency is all.
bool is_short_attention(const struct target *target, const struct group *group);
// True if it is short even when its whole cache is in use.
bool stays_short(const struct target *target, const struct group *group);
group_lowering generate_short_attention;
// Defines the sizes, parameters and operands that every attention kernel uses, and `q_row`, `k_row` and `v_row`;
// then writes portable/attention_result.kernel.
void write_attention(struct writer *writer, int64_t splits);
// Goes after write_attention() in a kernel that may have to redo a row in F32. `narrows` says that it multiplies in
// F16.
void write_exact_attention(struct writer *writer, bool narrows);
bool may_vanish_in_f16(sinter_type type);
// True if a launch must merge what the first one delivers.
bool needs_merging(const struct group *group, int64_t splits);
// That launch. If it is not needed, its kernel is still compiled, for when the cache has grown.
sinter_status generate_attention_merge(const struct target *target, const struct group *group, int64_t splits,
                                       struct launch_sink *sink);
// The keys of each split but the last ones.
int64_t split_keys(const struct group *group, int64_t splits);
// Where the scratch space that is still free starts.
int64_t end_of_partials(const struct group *group, int64_t splits);
// True for F16 or BF16 whose rows are whole, aligned vectors of 16 bytes.
bool is_aligned_half(const struct operand *operand);

#endif
