#include "cuda/lower.h"

#include "base/os.h"
#include "kernels/gemm_plan.h"
#include "kernels/integer_gemm.h"
#include "kernels/swap.h"

EMBED_TEXT(instructions_text, "cuda/instructions.kernel");
EMBED_TEXT(mma_text, "cuda/mma.kernel");
EMBED_TEXT(integer_mma_text, "cuda/integer_mma.kernel");

void write_mma(struct writer *writer, sinter_type half, bool warpgroups) {
    define(writer, "HALF", type_name(half));
    CODE(writer, "#define HALF_NAME \"$\"\n", type_info(half)->name);
    define(writer, "WARPGROUPS", bare_number(warpgroups));
    CODE(writer, instructions_text);
    CODE(writer, mma_text);
}

// The instruction names each of its accumulators, so its text depends on their count.
void write_wgmma(struct writer *writer, const char *name, int columns, enum wgmma_form form) {
    int count = columns / 2;
    bool described = form == ROWS_DESCRIBED, transposed = form == COLUMNS_TRANSPOSED;
    CODE(writer,
         "FUNCTION void $(float (&sums)[$], $ a, u64 descriptor, u32 accumulate) {\n"
         "#ifdef WGMMA\n    WGMMA(sums, a, descriptor, accumulate, $);\n#else\n"
         "    asm volatile(\"{ .reg .pred p; setp.ne.b32 p, %$, 0;\"\n"
         "        \"wgmma.mma_async.sync.aligned.m64n$k16.f32.\" HALF_NAME \".\" HALF_NAME \" {",
         name, count, described ? "u64" : "u32x4", transposed, count + 1, columns);
    for (int i = 0; i < count; i++)
        CODE(writer, "$%$", i ? "," : "", i);
    if (described)
        CODE(writer, "}, %$", count + 2);
    else
        CODE(writer, "}, {%$,%$,%$,%$}", count + 2, count + 3, count + 4, count + 5);
    CODE(writer, ", %$, p, 1, 1, $$; }\"\n        :", count, described ? "0, " : "", transposed);
    for (int i = 0; i < count; i++)
        CODE(writer, "$\"+f\"(sums[$])", i ? "," : "", i);
    CODE(writer, "\n        : \"l\"(descriptor), \"r\"(accumulate), $);\n#endif\n}\n",
         described ? "\"l\"(a)" : "\"r\"(a.x), \"r\"(a.y), \"r\"(a.z), \"r\"(a.w)");
}

static void write_integer_mma(struct writer *writer) {
    write_mma(writer, SINTER_F16, false);
    define(writer, "TURING", bare_number(!(writer->target->features & FEATURE_MMA_BF16)));
    CODE(writer, integer_mma_text);
}

static sinter_status lower_integer_slice(const struct target *target, const struct group *group,
                                         struct launch_sink *sink) {
    return lower_integer_gemm(target, group, FAMILY_MMA, write_integer_mma, sink);
}

// Fewer columns wait for memory even in 16-bit floats.
static bool gains_by_integers(const struct target *target, const struct group *group) {
    enum { MOST_FLOAT_COLUMNS = 16 };
    return (target->features & FEATURE_MMA_INT8) && columns_worth_a_tile(group) > MOST_FLOAT_COLUMNS &&
           suits_integer_gemm(target, group);
}

static bool uses_tensor_cores(const struct target *target) {
    enum { THREADS = 512, SHARED_BYTES = 64 << 10 };
    return (target->features & FEATURE_MMA_F16) && target->subgroup == WARP && target->max_threads >= THREADS &&
           target->shared_bytes >= SHARED_BYTES;
}

bool cuda_narrows_to_bf16(const struct target *target, const struct group *group) {
    return uses_tensor_cores(target) && (target->features & FEATURE_MMA_BF16) && !gains_by_integers(target, group) &&
           is_quantised(product_weights(group, 0, 0)->type) && suits_tensor_cores(target, group) &&
           !suits_expert_matvec(target, group) && !group->product.weighs_values;
}

static bool is_dense_and_whole(const struct group *group) {
    return columns_per_matrix(group) == group->product.columns && group->product.expert_ids == NONE &&
           !is_sliced(group);
}

static bool is_dense_bf16_gemm(const struct target *target, const struct group *group) {
    return cuda_narrows_to_bf16(target, group) && is_dense_and_whole(group);
}

// Other cards leave large ones to cuBLASLt.
static bool is_dense_f16_gemm(const struct target *target, const struct group *group) {
    return uses_tensor_cores(target) && (target->features & FEATURE_WGMMA) &&
           product_weights(group, 0, 0)->type == SINTER_F16 && suits_tensor_cores(target, group) &&
           !group->product.weighs_values && is_dense_and_whole(group);
}

bool cuda_narrowed_form(const struct target *target, const struct group *group, struct narrowed_form *form) {
    return (is_dense_bf16_gemm(target, group) || is_dense_f16_gemm(target, group)) &&
           cuda_product_narrowed_form(target, group, form);
}

int cuda_norm_records(const struct target *target, const struct group *group) {
    return is_dense_bf16_gemm(target, group) ? cuda_product_norm_records(target, group) : 0;
}

bool cuda_takes_arranged(const struct target *target, const struct group *group) {
    struct group_copy swapped;
    return uses_tensor_cores(target) && swap_convolution(group, &swapped) == group && suits_tensor_cores(target, group);
}

sinter_status cuda_lower_to_kernels(const struct target *target, const struct group *group, struct launch_sink *sink) {
    struct group_copy swapped;
    group = swap_convolution(group, &swapped);
    bool able = uses_tensor_cores(target);
    if (able && suits_expert_matvec(target, group))
        return cuda_lower_expert_matvec(target, group, sink);
    if (able && group->anchor == ANCHOR_PRODUCT && gains_by_integers(target, group))
        return lower_in_slices(target, group, lower_integer_slice, sink);
    if (able && group->anchor == ANCHOR_PRODUCT)
        return cuda_lower_product(target, group, sink);
    if (able && group->anchor == ANCHOR_ATTENTION)
        return cuda_lower_attention(target, group, sink);
    if (able && group->anchor == ANCHOR_ROUTINE)
        return cuda_lower_routine(target, group, sink);
    return generate_group(target, group, sink);
}

sinter_status cuda_lower(const struct target *target, const struct group *group, struct launch_sink *sink) {
    return group->anchor == ANCHOR_PRODUCT ? lower_through_blas(target, group, sink)
                                           : cuda_lower_to_kernels(target, group, sink);
}
