// Launches for a product on cooperative matrices: one narrows the input, one multiplies, and one may add up splits.
// Before them, two may narrow a convolution's images.
#include "vulkan/lower.h"

#include "base/os.h"

EMBED_TEXT(matrix_gemm_input_text, "vulkan/gemm_input.kernel");
EMBED_TEXT(matrix_gemm_image_text, "vulkan/gemm_image.kernel");
EMBED_TEXT(matrix_gemm_work_text, "vulkan/gemm_work.kernel");
EMBED_TEXT(matrix_gemm_text, "vulkan/gemm.kernel");
EMBED_TEXT(fragment_gemm_text, "vulkan/fragment_gemm.kernel");
EMBED_TEXT(matrix_gemm_merge_text, "vulkan/gemm_merge.kernel");

enum { SUBGROUPS = GEMM_SUBGROUPS_DOWN * GEMM_SUBGROUPS_ACROSS, MOST_SPLITS = 16, PLANE_CHANNELS = 32 };

struct gemm {
    const struct target *target;
    const struct group *group;
    bool fragments;
    bool defers;        // the epilogue, to the launch that adds up splits
    struct copy images; // no sets unless a convolution reads a narrowed copy
    int threads, tile_rows, tile_columns, step, stages, vectors;
    int64_t depth; // counts the channels that fill up a copy's last plane
    int chunk;     // neighbouring pieces of a column in the narrowed input
    int64_t steps, tiles, first_tiles[MAX_PARTS + 1];
    int64_t splits, whole_tiles, whole_tasks; // the first tiles, and their tasks, are not split
};

static const struct operand *weights_of(const struct group *group, int matrix) {
    return product_weights(group, matrix / 2, matrix % 2);
}

static bool is_gemm(const struct group *group) {
    bool suits = columns_per_matrix(group) > MATVEC_COLUMNS || is_worth_grouping(group) || is_convolution(group);
    for (int matrix = 0; matrix < 2 * group->part_count; matrix++)
        suits &= is_quantised(weights_of(group, matrix)->type) == is_quantised(weights_of(group, 0)->type);
    return suits && group->product.depth > 0 && group->product.norm == NONE &&
           group->product.precision != PRECISION_F32;
}

// A power of two times `narrowest`.
static int choose_tile_columns(const struct group *group, int narrowest, int64_t widest) {
    int64_t columns = columns_worth_a_tile(group);
    while (narrowest < min64(columns, widest))
        narrowest *= 2;
    return narrowest;
}

// These two are false if the kernel does not suit the group or the device.
static bool tile_for_matrices(struct gemm *gemm) {
    const struct target *target = gemm->target;
    int across = GEMM_SUBGROUPS_ACROSS * target->matrix.m, own_rows = GEMM_MATRICES_DOWN * target->matrix.m;
    gemm->threads = SUBGROUPS * target->subgroup;
    gemm->tile_rows = GEMM_SUBGROUPS_DOWN * own_rows;
    // A thread loads one column only.
    gemm->tile_columns =
        choose_tile_columns(gemm->group, across, min64((int64_t)GEMM_MATRICES_ACROSS * across, gemm->threads));
    gemm->step = GEMM_STEP;
    gemm->chunk = 1;
    int stage = (gemm->tile_rows + gemm->tile_columns) * (GEMM_STEP / 8 + 1);
    int strips = SUBGROUPS * target->matrix.m * (own_rows / 4 + 1);
    int spare_vectors = target->shared_bytes / 16 - ((gemm->tile_rows + gemm->tile_columns) / 4 + 1);
    gemm->stages = GEMM_STAGES * stage <= spare_vectors ? GEMM_STAGES : 1;
    gemm->vectors = (int)max64((int64_t)gemm->stages * stage, strips);
    return gemm->vectors <= spare_vectors && gemm->threads <= target->max_threads &&
           gemm->threads % gemm->tile_columns == 0;
}

static bool tile_for_fragments(struct gemm *gemm) {
    enum { STAGE_DEPTH = 64, LINES = 2 * STAGE_DEPTH / 8 };
    const struct group *group = gemm->group;
    const struct operand *first = weights_of(group, 0);
    struct gemm made = *gemm;
    bool suits = gemm->target->matrix.fragments;
    if (is_convolution(group)) {
        int64_t planes = divide_up(first->ne[2], PLANE_CHANNELS);
        made.images = (struct copy){group->product.columns / columns_per_matrix(group),
                                    planes * (first->ne[0] * first->ne[1] + 1) * (PLANE_CHANNELS / 8)};
        made.depth = group->product.depth / first->ne[2] * planes * PLANE_CHANNELS;
        suits &= 2 * first->ne[2] >= PLANE_CHANNELS && copy_fits(made.images) && made.depth < INT32_MAX;
    }
    for (int matrix = 0; !is_convolution(group) && matrix < 2 * group->part_count; matrix++)
        suits &= is_quantised(first->type) ||
                 (weights_of(group, matrix)->type != SINTER_F32 && rows_are_vectors(weights_of(group, matrix)));
    made.fragments = true;
    made.threads = FRAGMENT_GEMM_SUBGROUPS * FRAGMENT_THREADS;
    made.tile_rows = FRAGMENT_GEMM_SUBGROUPS * FRAGMENT_GEMM_DOWN * FRAGMENT_SIDE;
    made.step = is_quantised(first->type) ? 2 * STAGE_DEPTH : STAGE_DEPTH;
    made.chunk = made.step / 8;
    int widest = FRAGMENT_GEMM_ACROSS * FRAGMENT_SIDE;
    while (16 * (LINES * (widest + 1) + widest / 4 + 1) > gemm->target->shared_bytes)
        widest /= 2;
    made.tile_columns = choose_tile_columns(group, FRAGMENT_SIDE, widest);
    made.vectors = LINES * (made.tile_columns + 1);
    suits &= made.threads <= gemm->target->max_threads;
    if (suits)
        *gemm = made;
    return suits;
}

static int64_t count_splits(const struct gemm *gemm, int64_t room) {
    return max64(min64(min64(room, gemm->steps * gemm->step / GEMM_FEWEST_SPLIT_DEPTH), MOST_SPLITS), 1);
}

// A few tiles after the last full wave would leave most cores idle, so their rows are split.
static void split_last_wave(struct gemm *gemm, int64_t wave, int64_t column_tiles) {
    const struct group *group = gemm->group;
    int64_t whole_row_tiles = gemm->tiles / wave * wave / column_tiles;
    int64_t left = gemm->tiles - whole_row_tiles * column_tiles, splits = left ? count_splits(gemm, wave / left) : 1;
    if (splits < FEWEST_LAST_WAVE_SPLITS)
        return;
    gemm->splits = splits;
    gemm->whole_tiles = gemm->tiles - left;
    for (int p = 0; p < group->part_count && gemm->first_tiles[p] < whole_row_tiles; p++)
        gemm->whole_tasks +=
            min64((whole_row_tiles - gemm->first_tiles[p]) * gemm->tile_rows / 2, part_tasks(&group->parts[p]));
}

// NVIDIA's compiler stops unrolling in a kernel that grows too large, and then keeps its arrays in memory.
static bool is_too_large_for_epilogue(const struct group *group) {
    bool large = is_quantised(weights_of(group, 0)->type);
    for (int p = 0; p < group->part_count; p++)
        large |= group->parts[p].head_size != 0;
    return large && group->part_count > 1;
}

static void share_out(struct gemm *gemm) {
    const struct group *group = gemm->group;
    gemm->defers = is_too_large_for_epilogue(group);
    int64_t columns = columns_per_matrix(group);
    for (int p = 0; p < group->part_count; p++)
        gemm->first_tiles[p + 1] = gemm->first_tiles[p] + divide_up(part_tasks(&group->parts[p]), gemm->tile_rows / 2);
    gemm->tiles =
        gemm->first_tiles[group->part_count] *
        (group->product.choice != NONE ? grouped_tiles(group, gemm->tile_columns)
                                       : divide_up(columns, gemm->tile_columns) * (group->product.columns / columns));
    gemm->steps = divide_up(gemm->depth, gemm->step);
    int64_t wave = (int64_t)gemm->target->cores * BLOCKS_FOR_EACH_CORE;
    gemm->splits = count_splits(gemm, wave / gemm->tiles);
    if (gemm->tiles > wave && !gemm->defers && group->product.choice == NONE && columns == group->product.columns)
        split_last_wave(gemm, wave, divide_up(columns, gemm->tile_columns));
}

static int64_t split_tasks(const struct gemm *gemm) {
    return gemm->splits > 1 || gemm->defers ? product_tasks(gemm->group) - gemm->whole_tasks : 0;
}

// The narrowed input holds a chunk of every column, and then the next chunk.
static void start_launch(struct writer *writer, const struct gemm *gemm) {
    const struct group *group = gemm->group;
    int64_t columns = group->product.columns, offset = 0;
    if (group->product.choice != NONE)
        offset = round_up(grouped_bytes(group, gemm->tile_columns), SCRATCH_ALIGNMENT);
    const struct {
        const char *name;
        int64_t bytes;
    } pieces[] = {{"NARROWED", 2 * (columns * gemm->steps + gemm->tile_columns) * gemm->step},
                  {"COLUMN_SCALES", 4 * columns},
                  {"PARTIALS", 8 * gemm->splits * columns * split_tasks(gemm)}};
    writer_start(writer, gemm->target, group);
    writer->narrows = true;
    for (int i = 0; i < COUNT_OF(pieces); i++) {
        define(writer, pieces[i].name, constant(bind_scratch(writer, offset, pieces[i].bytes, true)));
        offset += round_up(pieces[i].bytes, SCRATCH_ALIGNMENT);
    }
    write_product(writer, word_argument(writer, group->product.depth));
    define(writer, "WHOLE_STEPS", literal(gemm->depth % gemm->step ? "false" : "true"));
    write_halves(writer);
    define(writer, "QUANTISED", number(is_quantised(weights_of(group, 0)->type)));
    define(writer, "ALL_COLUMNS", index_argument(writer, columns));
    define(writer, "WHOLE_TASKS", word_argument(writer, gemm->whole_tasks));
    define(writer, "SPLIT_TASKS", word_argument(writer, split_tasks(gemm)));
    define(writer, "CHUNK", constant(gemm->chunk));
    CODE(writer, "#define NARROWED_AT(column, piece) "
                 "(16u * (((piece) / CHUNK * ALL_COLUMNS + (column)) * CHUNK + (piece) % CHUNK))\n");
    define(writer, "STEP", constant(gemm->step));
    define(writer, "STEPS", word_argument(writer, gemm->steps));
    define(writer, "SPLITS", word_argument(writer, gemm->splits));
    define(writer, "COPIES", number(gemm->images.sets > 0));
    if (gemm->images.sets) {
        define(writer, "FILTERS", index_argument(writer, columns_per_matrix(group)));
        write_copy(writer, gemm->images, offset);
        CODE(writer, matrix_gemm_image_text);
    }
}

static sinter_status lower_images(const struct gemm *gemm, bool checking, struct launch_sink *sink) {
    struct writer writer;
    start_launch(&writer, gemm);
    return finish_copying(&writer, gemm->images, checking, sink);
}

static sinter_status lower_input(const struct gemm *gemm, struct launch_sink *sink) {
    struct writer writer;
    start_launch(&writer, gemm);
    enum { KEPT = 4, ENOUGH_FOR_EACH_CORE = 8 };
    int64_t enough_blocks = (int64_t)ENOUGH_FOR_EACH_CORE * gemm->target->cores;
    int64_t pieces = gemm->steps * (gemm->step / 8), columns = gemm->group->product.columns;
    // Neighbouring threads store whole sectors. They take several pieces each, if enough blocks remain.
    int threads = writer_threads(&writer, 256), block_columns = gemm->chunk > 1 ? 1 : 2;
    while (2 * block_columns * gemm->chunk <= threads &&
           2 * block_columns * pieces <= (columns / block_columns >= enough_blocks ? KEPT : 1) * (int64_t)threads)
        block_columns *= 2;
    define(&writer, "KEPT", constant(KEPT));
    define_shared(&writer, "LARGEST", threads);
    define(&writer, "BLOCK_COLUMNS", word_argument(&writer, block_columns));
    return writer_finish(&writer, divide_up(columns, block_columns), (const char *[]){matrix_gemm_input_text, NULL},
                         sink);
}

static bool are_laid_out_alike(const struct operand *a, const struct operand *b) {
    return a->type == b->type && a->tile == b->tile && rows_start_tiles(a) == rows_start_tiles(b) &&
           rows_are_aligned(a, 8) == rows_are_aligned(b, 8);
}

// Matrices are taken `together` at a time. Defines LAYOUT(i), the first such set that is laid out as set i is, and
// FOR_LAYOUTS(X), which spells out those first sets.
static void write_layouts(struct writer *writer, int together) {
    const struct group *group = writer->group;
    struct term layouts[2 * MAX_PARTS];
    int sets = 2 * group->part_count / together, count = 0;
    CODE(writer, "#define FOR_LAYOUTS(X)");
    for (int set = 0; set < sets; set++) {
        int first = 0;
        for (int i = 0; i < together;) {
            bool alike =
                are_laid_out_alike(weights_of(group, first * together + i), weights_of(group, set * together + i));
            first += !alike;
            i = alike ? i + 1 : 0;
        }
        layouts[set] = constant(first);
        count += first == set;
        if (first == set)
            CODE(writer, " X($u)", set);
    }
    CODE(writer, "\n");
    define(writer, "LAYOUTS", constant(count));
    define_table(writer, "LAYOUT", layouts, sets);
}

static void write_matrix_tiles(struct writer *writer, const struct gemm *gemm) {
    int own_rows = gemm->tile_rows / GEMM_SUBGROUPS_DOWN;
    int lane_tasks = gemm->target->matrix.m * own_rows / 2 / gemm->target->subgroup;
    define(writer, "OWN_ROWS", constant(own_rows));
    define(writer, "OWN_COLUMNS", constant(gemm->tile_columns / GEMM_SUBGROUPS_ACROSS));
    define(writer, "STAGES", constant(gemm->stages));
    define(writer, "BATCH", constant(min64(GEMM_EPILOGUE_BATCH, lane_tasks)));
    define_shared(writer, "LARGEST", gemm->tile_rows + 1);
    write_layouts(writer, 1);
}

static void write_fragment_tiles(struct writer *writer, const struct gemm *gemm) {
    define(writer, "BATCH", constant((int64_t)4 * FRAGMENT_GEMM_DOWN));
    CODE(writer, "#define FOR_RIGHTS(X)");
    for (int j = 0; j < gemm->tile_columns / FRAGMENT_SIDE; j++)
        CODE(writer, " X($u)", j);
    CODE(writer, "\n");
    define_shared(writer, "LARGEST", 1);
    write_layouts(writer, 2);
    write_fragments(writer);
}

static sinter_status lower_multiplication(const struct gemm *gemm, struct launch_sink *sink) {
    const struct group *group = gemm->group;
    struct writer writer;
    start_launch(&writer, gemm);
    writer.launch.threads = gemm->threads;
    struct term first_tiles[MAX_PARTS + 1] = {constant(0)};
    bool narrows = is_convolution(group);
    for (int matrix = 0; matrix < 2 * group->part_count; matrix++)
        narrows |= !is_aligned_f16(weights_of(group, matrix));
    for (int p = 1; p <= group->part_count; p++)
        first_tiles[p] = word_argument(&writer, gemm->first_tiles[p]);
    define_table(&writer, "FIRST_TILE", first_tiles, group->part_count + 1);
    define(&writer, "NARROWS", number(narrows && !gemm->images.sets));
    define(&writer, "WHOLE_TILES", word_argument(&writer, gemm->whole_tiles));
    define(&writer, "DEFERS", number(gemm->defers));
    define(&writer, "TILE_ROWS", constant(gemm->tile_rows));
    write_column_tiles(&writer, gemm->tile_columns, columns_per_matrix(group));
    define_shared(&writer, "TILE_SCALES", gemm->tile_columns);
    write_matrices(&writer, gemm->vectors);
    if (gemm->fragments)
        write_fragment_tiles(&writer, gemm);
    else
        write_matrix_tiles(&writer, gemm);
    const char *templates[] = {matrix_gemm_work_text, gemm->fragments ? fragment_gemm_text : matrix_gemm_text, NULL};
    return writer_finish(&writer, gemm->whole_tiles + (gemm->tiles - gemm->whole_tiles) * gemm->splits, templates,
                         sink);
}

static sinter_status lower_slice(const struct target *target, const struct group *group, struct launch_sink *sink) {
    struct gemm gemm = {.target = target, .group = group, .depth = group->product.depth};
    if (!is_gemm(group) || !(tile_for_fragments(&gemm) || tile_for_matrices(&gemm)))
        return generate_product(target, group, sink);
    share_out(&gemm);
    for (int checking = 0; gemm.images.sets && checking < 2; checking++)
        TRY(lower_images(&gemm, checking, sink));
    if (group->product.choice != NONE)
        TRY(generate_grouping(target, group, gemm.tile_columns, sink));
    TRY(lower_input(&gemm, sink));
    TRY(lower_multiplication(&gemm, sink));
    if (!split_tasks(&gemm))
        return SINTER_OK;
    struct writer writer;
    start_launch(&writer, &gemm);
    int64_t blocks = divide_up(group->product.columns * split_tasks(&gemm), writer_threads(&writer, 256));
    return writer_finish(&writer, blocks, (const char *[]){matrix_gemm_merge_text, NULL}, sink);
}

sinter_status vulkan_lower_product(const struct target *target, const struct group *group, struct launch_sink *sink) {
    return is_gemm(group) ? lower_in_slices(target, group, lower_slice, sink) : generate_product(target, group, sink);
}
