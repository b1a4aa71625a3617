// Launches for a product on cooperative matrices: one narrows the input, one multiplies, and one may add up splits.
#include "vulkan/lower.h"

#include "base/os.h"

EMBED_TEXT(matrix_gemm_input_text, "vulkan/gemm_input.kernel");
EMBED_TEXT(matrix_gemm_text, "vulkan/gemm.kernel");
EMBED_TEXT(matrix_gemm_merge_text, "vulkan/gemm_merge.kernel");

enum { SUBGROUPS = GEMM_SUBGROUPS_DOWN * GEMM_SUBGROUPS_ACROSS, MOST_SPLITS = 16, SCRATCH_ALIGNMENT = 256 };

struct gemm {
    const struct target *target;
    const struct group *group;
    int own_rows, own_columns, tile_rows, tile_columns, stages, vectors;
    int64_t steps, splits, tiles, first_tiles[MAX_PARTS + 1];
};

static const struct operand *weights_of(const struct group *group, int matrix) {
    return product_weights(group, matrix / 2, matrix % 2);
}

static bool is_gemm(const struct group *group) {
    bool suits = columns_per_matrix(group) > MATVEC_COLUMNS || is_worth_grouping(group) || is_convolution(group);
    for (int matrix = 0; matrix < 2 * group->part_count; matrix++)
        suits &= is_quantised(weights_of(group, matrix)->type) == is_quantised(weights_of(group, 0)->type);
    return suits && group->product.depth > 0 && group->product.norm == NONE;
}

// False if it does not fit the device.
static bool choose_tiling(struct gemm *gemm) {
    const struct target *target = gemm->target;
    const struct group *group = gemm->group;
    const struct product *product = &group->product;
    bool grouped = product->choice != NONE;
    // Half as many again as the average lets most matrices be read for one tile only.
    int64_t columns = grouped ? divide_up(3 * product->columns, 2 * product->matrices) : columns_per_matrix(group);
    gemm->own_rows = GEMM_MATRICES_DOWN * target->matrix.m;
    gemm->own_columns = target->matrix.m;
    // A thread loads one column only.
    int threads = SUBGROUPS * target->subgroup;
    int64_t widest = min64((int64_t)GEMM_SUBGROUPS_ACROSS * GEMM_MATRICES_ACROSS * target->matrix.m, threads);
    while ((int64_t)GEMM_SUBGROUPS_ACROSS * gemm->own_columns < min64(columns, widest))
        gemm->own_columns *= 2;
    gemm->tile_rows = GEMM_SUBGROUPS_DOWN * gemm->own_rows;
    gemm->tile_columns = GEMM_SUBGROUPS_ACROSS * gemm->own_columns;
    for (int p = 0; p < group->part_count; p++)
        gemm->first_tiles[p + 1] = gemm->first_tiles[p] + divide_up(part_tasks(&group->parts[p]), gemm->tile_rows / 2);
    gemm->tiles = gemm->first_tiles[group->part_count] *
                  (grouped ? grouped_tiles(group, gemm->tile_columns)
                           : divide_up(columns, gemm->tile_columns) * (product->columns / columns));
    gemm->steps = divide_up(product->depth, GEMM_STEP);
    int64_t room = (int64_t)target->cores * BLOCKS_FOR_EACH_CORE / gemm->tiles;
    gemm->splits = max64(min64(min64(room, gemm->steps / GEMM_FEWEST_SPLIT_STEPS), MOST_SPLITS), 1);

    int stage = (gemm->tile_rows + gemm->tile_columns) * (GEMM_STEP / 8 + 1);
    int strips = SUBGROUPS * target->matrix.m * (gemm->own_rows / 4 + 1);
    int spare_vectors = target->shared_bytes / 16 - (gemm->tile_rows / 4 + 1);
    gemm->stages = GEMM_STAGES * stage <= spare_vectors ? GEMM_STAGES : 1;
    gemm->vectors = (int)max64((int64_t)gemm->stages * stage, strips);
    return gemm->vectors <= spare_vectors && threads <= target->max_threads && threads % gemm->tile_columns == 0;
}

static void start_launch(struct writer *writer, const struct gemm *gemm) {
    const struct group *group = gemm->group;
    int64_t columns = group->product.columns, offset = 0;
    if (group->product.choice != NONE)
        offset = round_up(grouped_bytes(group, gemm->tile_columns), SCRATCH_ALIGNMENT);
    const struct {
        const char *name;
        int64_t bytes;
    } pieces[] = {{"NARROWED", 2 * columns * gemm->steps * GEMM_STEP},
                  {"COLUMN_SCALES", 4 * columns},
                  {"PARTIALS", gemm->splits > 1 ? 8 * gemm->splits * columns * product_tasks(group) : 0}};
    writer_start(writer, gemm->target, group);
    for (int i = 0; i < COUNT_OF(pieces); i++) {
        define(writer, pieces[i].name, constant(bind_scratch(writer, offset, pieces[i].bytes, true)));
        offset += round_up(pieces[i].bytes, SCRATCH_ALIGNMENT);
    }
    write_product(writer, word_argument(writer, group->product.depth));
    write_halves(writer);
    define(writer, "QUANTISED", term("%d", is_quantised(weights_of(group, 0)->type)));
    define(writer, "ALL_COLUMNS", index_argument(writer, columns));
    define(writer, "ALL_TASKS", word_argument(writer, product_tasks(group)));
    define(writer, "STEP", constant(GEMM_STEP));
    define(writer, "STEPS", word_argument(writer, gemm->steps));
    define(writer, "SPLITS", word_argument(writer, gemm->splits));
}

static sinter_status lower_input(const struct gemm *gemm, struct launch_sink *sink) {
    struct writer writer;
    start_launch(&writer, gemm);
    // Two columns at least, so that neighbouring threads store whole sectors.
    int threads = writer_threads(&writer, 512), block_columns = 2;
    while (2 * block_columns * gemm->steps * (GEMM_STEP / 8) <= threads)
        block_columns *= 2;
    define_shared(&writer, "LARGEST", threads);
    define(&writer, "BLOCK_COLUMNS", word_argument(&writer, block_columns));
    return writer_finish(&writer, divide_up(gemm->group->product.columns, block_columns),
                         (const char *[]){matrix_gemm_input_text, NULL}, sink);
}

static bool are_laid_out_alike(const struct operand *a, const struct operand *b) {
    return a->type == b->type && a->tile == b->tile && rows_start_tiles(a) == rows_start_tiles(b) &&
           rows_are_aligned(a, 8) == rows_are_aligned(b, 8);
}

static sinter_status lower_multiplication(const struct gemm *gemm, struct launch_sink *sink) {
    const struct group *group = gemm->group;
    struct writer writer;
    start_launch(&writer, gemm);
    writer.launch.threads = SUBGROUPS * gemm->target->subgroup;
    struct term first_alike[2 * MAX_PARTS], first_tiles[MAX_PARTS + 1] = {constant(0)};
    bool narrows = is_convolution(group);
    for (int matrix = 0; matrix < 2 * group->part_count; matrix++) {
        const struct operand *weights = weights_of(group, matrix);
        int first = 0;
        while (!are_laid_out_alike(weights_of(group, first), weights))
            first++;
        first_alike[matrix] = constant(first);
        narrows |= weights->type != SINTER_F16 || !is_aligned_half(weights);
    }
    for (int p = 1; p <= group->part_count; p++)
        first_tiles[p] = word_argument(&writer, gemm->first_tiles[p]);
    define_table(&writer, "FIRST_ALIKE", first_alike, 2 * group->part_count);
    define_table(&writer, "FIRST_TILE", first_tiles, group->part_count + 1);
    define(&writer, "NARROWS", term("%d", narrows));
    define(&writer, "TILE_ROWS", constant(gemm->tile_rows));
    define(&writer, "OWN_ROWS", constant(gemm->own_rows));
    define(&writer, "OWN_COLUMNS", constant(gemm->own_columns));
    define(&writer, "STAGES", constant(gemm->stages));
    int lane_tasks = gemm->target->matrix.m * gemm->own_rows / 2 / gemm->target->subgroup;
    define(&writer, "BATCH", constant(min64(GEMM_EPILOGUE_BATCH, lane_tasks)));
    define_shared(&writer, "LARGEST", gemm->tile_rows + 1);
    write_column_tiles(&writer, gemm->tile_columns, columns_per_matrix(group));
    write_matrices(&writer, gemm->vectors);
    return writer_finish(&writer, gemm->tiles * gemm->splits, (const char *[]){matrix_gemm_text, NULL}, sink);
}

sinter_status vulkan_lower_product(const struct target *target, const struct group *group, struct launch_sink *sink) {
    struct gemm gemm = {.target = target, .group = group};
    if (!is_gemm(group) || !choose_tiling(&gemm))
        return generate_product(target, group, sink);
    if (group->product.choice != NONE)
        TRY(generate_grouping(target, group, gemm.tile_columns, sink));
    TRY(lower_input(&gemm, sink));
    TRY(lower_multiplication(&gemm, sink));
    if (gemm.splits == 1)
        return SINTER_OK;
    struct writer writer;
    start_launch(&writer, &gemm);
    int64_t blocks = divide_up(group->product.columns * product_tasks(group), writer_threads(&writer, 256));
    return writer_finish(&writer, blocks, (const char *[]){matrix_gemm_merge_text, NULL}, sink);
}
