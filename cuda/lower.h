// Chooses between the portable kernels and those for tensor cores.
#ifndef SINTER_CUDA_LOWER_H
#define SINTER_CUDA_LOWER_H

#include "kernels/generate.h"
#include "kernels/handover.h"

enum { WARP = 32, WARPGROUP = 128 };

sinter_status cuda_lower(const struct target *target, const struct group *group, struct launch_sink *sink);
bool cuda_narrowed_form(const struct target *target, const struct group *group, struct narrowed_form *form);
int cuda_norm_records(const struct target *target, const struct group *group);
bool cuda_narrows_to_bf16(const struct target *target, const struct group *group);
bool cuda_takes_arranged(const struct target *target, const struct group *group);
bool suits_tensor_cores(const struct target *target, const struct group *group); // of a product
bool cuda_product_narrowed_form(const struct target *target, const struct group *group, struct narrowed_form *form);
int cuda_product_norm_records(const struct target *target, const struct group *group);

// Each takes the portable kernels for a group that does not suit its own.
group_lowering cuda_lower_product, cuda_lower_attention, cuda_lower_routine;

// Through cuBLASLt if the product suits it and it is there, or else by the other.
group_lowering lower_through_blas, cuda_lower_to_kernels;

bool suits_expert_matvec(const struct target *target, const struct group *group);
group_lowering cuda_lower_expert_matvec;

// Writes mma.kernel, for operands of type F16 or BF16. Warpgroups need STAGES and BARRIERS to be defined first.
void write_mma(struct writer *writer, sinter_type half, bool warpgroups);
enum wgmma_form { ROWS_IN_REGISTERS, ROWS_DESCRIBED, COLUMNS_TRANSPOSED };
// Writes `name(sums, a, descriptor, accumulate)`: one wgmma with this many columns.
void write_wgmma(struct writer *writer, const char *name, int columns, enum wgmma_form form);

#endif
