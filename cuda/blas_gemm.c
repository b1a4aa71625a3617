// Launches for a product of plain weights through cuBLASLt. One narrows the input, the library multiplies each matrix,
// and one runs the epilogue on its dots.
#include "cuda/blas.h"
#include "cuda/lower.h"
#include "kernels/gemm_plan.h"

#include <stdlib.h>
#include <string.h>

EMBED_TEXT(blas_input_text, "cuda/blas_input.kernel");
EMBED_TEXT(blas_epilogue_text, "cuda/blas_epilogue.kernel");

enum { MATRICES = 2 * MAX_PARTS, MOST_SCRATCH_BYTES = 128 << 20 };

// The dots of a column hold the rows of each matrix in turn.
struct blas_gemm {
    const struct target *target;
    const struct group *group;
    sinter_type type;
    int64_t first_rows[MATRICES], all_rows;
    struct blas_call calls[MATRICES]; // without rows, for the second side of a part that has one matrix
};

static bool suits_library(const struct target *target, const struct group *group) {
    const struct product *product = &group->product;
    sinter_type type = product_weights(group, 0, 0)->type;
    bool suits =
        is_float(type) && is_gemm(group) && product->depth > 0 && product->expert_ids == NONE &&
        !product->narrowed_input.copies && !is_convolution(group) && !product->weighs_values &&
        columns_per_matrix(group) == product->columns && (type == SINTER_F32 || product->precision != PRECISION_F32) &&
        (type != SINTER_BF16 || (target->features & FEATURE_MMA_BF16)) &&
        (type != SINTER_F16 || (target->features & FEATURE_MMA_F16)) &&
        (type != SINTER_F8_E4M3 || ((target->features & FEATURE_MMA_FP8) && product->precision == PRECISION_Q8));
    for (int i = 0; suits && i < 2 * group->part_count; i++) {
        const struct operand *weights = product_weights(group, i / 2, i % 2);
        suits = weights->type == type && rows_are_aligned(weights, BLAS_ALIGNMENT / type_info(type)->bytes) &&
                weights->stride[1] >= product->depth && group->parts[i / 2].row_length % (BLAS_ALIGNMENT / 4) == 0;
    }
    return suits;
}

// Smaller products would not repay two more trips through memory, or loading the library. Sinter's kernels have no FP8
// instructions, multiply F32 as F16 at twice the rate of TF32, and on Hopper equal the library on 16-bit weights.
static bool library_is_faster(const struct target *target, const struct group *group) {
    enum { MOST_OWN_COLUMNS = 128, FEWEST_WEIGHTS = 1 << 21 };
    const struct product *product = &group->product;
    sinter_type type = product_weights(group, 0, 0)->type;
    bool gains = type == SINTER_F32 ? product->precision == PRECISION_F32 || !(target->features & FEATURE_MMA_F16)
                                    : type == SINTER_F8_E4M3 || !(target->features & FEATURE_WGMMA);
    return gains && product->columns > MOST_OWN_COLUMNS && product->depth >= LEAST_BLAS_DEPTH &&
           2 * product_tasks(group) * product->depth >= FEWEST_WEIGHTS;
}

static struct blas_gemm lay_out_dots(const struct target *target, const struct group *group) {
    struct blas_gemm gemm = {.target = target, .group = group, .type = product_weights(group, 0, 0)->type};
    for (int i = 0; i < 2 * group->part_count; i++) {
        bool repeated = i % 2 && group->parts[i / 2].dots[1] == NONE;
        gemm.first_rows[i] = repeated ? gemm.first_rows[i - 1] : gemm.all_rows;
        gemm.all_rows += repeated ? 0 : group->parts[i / 2].row_length;
    }
    return gemm;
}

static bool choose_algorithms(struct blas_gemm *gemm) {
    const struct group *group = gemm->group;
    bool chosen = true;
    for (int i = 0; chosen && i < 2 * group->part_count; i++) {
        const struct operand *weights = product_weights(group, i / 2, i % 2);
        const struct part *part = &group->parts[i / 2];
        if (i % 2 && part->dots[1] == NONE)
            continue;
        gemm->calls[i] = (struct blas_call){.type = gemm->type,
                                            .exact = group->product.precision == PRECISION_F32 ||
                                                     !(gemm->target->features & FEATURE_MMA_BF16),
                                            .rows = part->row_length,
                                            .columns = group->product.columns,
                                            .depth = group->product.depth,
                                            .weight_stride = weights->stride[1],
                                            .dot_stride = gemm->all_rows};
        chosen =
            gemm->target->choose_blas(weights->region.buffer ? weights->region.buffer->device : NULL, &gemm->calls[i]);
    }
    return chosen;
}

// Leaves the dots and the narrowed input in the last two slots.
static void write_common(struct writer *writer, const struct blas_gemm *gemm) {
    const struct product *product = &gemm->group->product;
    const struct scratch_piece pieces[] = {
        {"COLUMN_SCALES", 4 * product->columns},
        {"DOTS", 4 * gemm->all_rows * product->columns},
        {"NARROWED", type_info(gemm->type)->bytes * product->depth * product->columns}};
    writer_start(writer, gemm->target, gemm->group);
    write_gemm_scratch(writer, &(struct gemm_plan){.group = gemm->group}, pieces, COUNT_OF(pieces));
    write_product(writer, word_argument(writer, product->depth));
}

static sinter_status add_call(struct blas_gemm *gemm, int matrix, const struct binding scratch[2],
                              struct launch_sink *sink) {
    const struct region *weights = &product_weights(gemm->group, matrix / 2, matrix % 2)->region;
    int64_t skipped = 4 * gemm->first_rows[matrix],
            end = round_up(scratch[1].offset + scratch[1].bytes, SCRATCH_ALIGNMENT);
    struct launch launch = {
        .blocks = 1,
        .choice = {.config = {.family = FAMILY_CUBLAS, .operand_type = gemm->type}, .splits = 1, .candidates = 1},
        .memory_count = BLAS_SLOTS,
        .word_count = sizeof(struct blas_call) / 4,
        .memory = {[BLAS_WEIGHTS] = {weights->buffer, weights->offset, weights->bytes, false},
                   [BLAS_INPUT] = scratch[1],
                   [BLAS_DOTS] = {NULL, scratch[0].offset + skipped, scratch[0].bytes - skipped, true},
                   [BLAS_WORKSPACE] = {NULL, end, BLAS_WORKSPACE_BYTES, true}},
        .words = (uint32_t *)&gemm->calls[matrix]};
    launch.choice.problem = product_problem(gemm->group);
    return sink->add(sink, &launch, (struct recipe){0});
}

static sinter_status lower_slice(const struct target *target, const struct group *group, struct launch_sink *sink) {
    enum { DEEP = 4096, BATCH = 4 };
    struct blas_gemm gemm = lay_out_dots(target, group);
    if (!choose_algorithms(&gemm))
        return cuda_lower_to_kernels(target, group, sink);
    struct writer writer;
    write_common(&writer, &gemm);
    reserve_team_space(&writer, writer_threads(&writer, group->product.depth < DEEP ? 64 : 256));
    struct binding scratch[2];
    memcpy(scratch, writer.launch.memory + writer.launch.memory_count - 2, sizeof scratch);
    TRY(writer_finish(&writer, group->product.columns, (const char *[]){blas_input_text, NULL}, sink));

    struct term first_rows[MATRICES];
    for (int i = 0; i < 2 * group->part_count; i++)
        if (gemm.calls[i].rows)
            TRY(add_call(&gemm, i, scratch, sink));

    write_common(&writer, &gemm);
    int64_t task_blocks = divide_up(product_tasks(group), writer_threads(&writer, 256));
    for (int i = 0; i < 2 * group->part_count; i++)
        first_rows[i] = word_argument(&writer, gemm.first_rows[i]);
    define_table(&writer, "FIRST_ROW", first_rows, 2 * group->part_count);
    define(&writer, "ALL_ROWS", word_argument(&writer, gemm.all_rows));
    define(&writer, "COLUMNS", word_argument(&writer, group->product.columns));
    define(&writer, "TASK_BLOCKS", word_argument(&writer, task_blocks));
    define(&writer, "EPILOGUE_COLUMNS", constant(BATCH));
    return writer_finish(&writer, task_blocks * divide_up(group->product.columns, BATCH),
                         (const char *[]){blas_epilogue_text, NULL}, sink);
}

// The scratch space is bounded, so many columns go in slices.
sinter_status lower_through_blas(const struct target *target, const struct group *group, struct launch_sink *sink) {
    int64_t most = 0;
    if (target->choose_blas && suits_library(target, group) &&
        is_chosen(target, product_problem(group), FAMILY_CUBLAS, library_is_faster(target, group))) {
        struct blas_gemm gemm = lay_out_dots(target, group);
        most = MOST_SCRATCH_BYTES / (4 * gemm.all_rows + type_info(gemm.type)->bytes * group->product.depth);
    }
    return most ? lower_columns(target, group, most, lower_slice, sink) : cuda_lower_to_kernels(target, group, sink);
}
