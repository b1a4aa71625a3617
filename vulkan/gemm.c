// Launches for a product on cooperative matrices: one narrows the input, one multiplies, and one may add up splits.
// Before them, two may narrow a convolution's images.
#include "vulkan/lower.h"

#include "base/os.h"
#include "kernels/gemm_plan.h"

EMBED_TEXT(matrix_gemm_input_text, "vulkan/gemm_input.kernel");
EMBED_TEXT(matrix_gemm_image_text, "vulkan/gemm_image.kernel");
EMBED_TEXT(matrix_gemm_work_text, "vulkan/gemm_work.kernel");
EMBED_TEXT(matrix_gemm_text, "vulkan/gemm.kernel");
EMBED_TEXT(fragment_gemm_text, "vulkan/fragment_gemm.kernel");
EMBED_TEXT(matrix_gemm_merge_text, "vulkan/gemm_merge.kernel");

enum { SUBGROUPS = GEMM_SUBGROUPS_DOWN * GEMM_SUBGROUPS_ACROSS, PLANE_CHANNELS = 32 };

struct gemm {
    struct gemm_plan plan;
    bool defers;         // the epilogue, to the launch that adds up splits
    struct copy images;  // no sets unless a convolution reads a narrowed copy
    int64_t depth;       // counts the channels that fill up a copy's last plane
    int chunk;           // neighbouring pieces of a column in the narrowed input
    int64_t whole_tasks; // those of the tiles that are not split
};

static const struct operand *weights_of(const struct group *group, int matrix) {
    return product_weights(group, matrix / 2, matrix % 2);
}

static bool suits_kernels(const struct target *target, const struct group *group) {
    bool suits = suits_narrowing(target, group);
    for (int matrix = 0; matrix < 2 * group->part_count; matrix++)
        suits &= is_quantised(weights_of(group, matrix)->type) == is_quantised(weights_of(group, 0)->type);
    return suits;
}

// A power of two times `narrowest`.
static int widest_useful_tile(const struct group *group, int narrowest, int64_t widest) {
    return narrowest * (int)power_of_two_above(divide_up(min64(columns_worth_a_tile(group), widest), narrowest));
}

// Of 16 bytes, in shared memory: the stages, whose place the strips of sums then take.
static int count_vectors(const struct target *target, const struct kernel_config *config) {
    enum { FRAGMENT_LINES = 16 };
    if (config->family == FAMILY_FRAGMENTS)
        return FRAGMENT_LINES * (config->tile_n + 1);
    int strips = SUBGROUPS * target->matrix.m * (config->tile_m / GEMM_SUBGROUPS_DOWN / 4 + 1);
    return (int)max64((int64_t)config->stages * (config->tile_m + config->tile_n) * (config->tile_k / 8 + 1), strips);
}

static void add_tile(const struct target *target, struct kernel_config config, struct candidates *candidates) {
    int scales = config.tile_n + (config.family == FAMILY_FRAGMENTS ? 0 : config.tile_m);
    config.shared_bytes = 16 * (count_vectors(target, &config) + scales / 4 + 1);
    add_candidate(target, candidates, config);
}

static void list_matrix_candidates(const struct target *target, const struct group *group,
                                   struct candidates *candidates) {
    int across = GEMM_SUBGROUPS_ACROSS * target->matrix.m, threads = SUBGROUPS * target->subgroup;
    int tile_m = GEMM_SUBGROUPS_DOWN * GEMM_MATRICES_DOWN * target->matrix.m;
    // A thread loads one column only.
    int widest = widest_useful_tile(group, across, min64((int64_t)GEMM_MATRICES_ACROSS * across, threads));
    for (int tile_n = widest; tile_n >= across && threads % tile_n == 0; tile_n /= 2)
        for (int stages = GEMM_STAGES; stages > 0; stages--)
            add_tile(target,
                     (struct kernel_config){FAMILY_COOPMAT, SINTER_F16, tile_m, tile_n, GEMM_STEP, stages, threads,
                                            BLOCKS_PER_SM, 0},
                     candidates);
}

// The kernel on fragments reads a convolution's images from a copy, in planes of channels.
static struct copy image_copy(const struct group *group) {
    const int64_t *ne = weights_of(group, 0)->ne;
    return (struct copy){group->product.columns / columns_per_matrix(group),
                         divide_up(ne[2], PLANE_CHANNELS) * (ne[0] * ne[1] + 1) * (PLANE_CHANNELS / 8)};
}

static int64_t copied_depth(const struct group *group) {
    int64_t channels = weights_of(group, 0)->ne[2];
    return group->product.depth / channels * round_up(channels, PLANE_CHANNELS);
}

static bool suits_fragments(const struct group *group) {
    const struct operand *first = weights_of(group, 0);
    if (is_convolution(group))
        return 2 * first->ne[2] >= PLANE_CHANNELS && copy_fits(image_copy(group)) && copied_depth(group) < INT32_MAX;
    bool suits = true;
    for (int matrix = 0; !is_quantised(first->type) && matrix < 2 * group->part_count; matrix++)
        suits &= weights_of(group, matrix)->type != SINTER_F32 && rows_are_vectors(weights_of(group, matrix));
    return suits;
}

static void list_fragment_candidates(const struct target *target, const struct group *group,
                                     struct candidates *candidates) {
    enum {
        TILE_M = FRAGMENT_GEMM_SUBGROUPS * FRAGMENT_GEMM_DOWN * FRAGMENT_SIDE,
        THREADS = FRAGMENT_GEMM_SUBGROUPS * FRAGMENT_THREADS
    };
    int tile_k = is_quantised(weights_of(group, 0)->type) ? 128 : 64;
    int widest = widest_useful_tile(group, FRAGMENT_SIDE, (int64_t)FRAGMENT_GEMM_ACROSS * FRAGMENT_SIDE);
    for (int tile_n = widest; tile_n >= FRAGMENT_SIDE; tile_n /= 2) {
        // The narrowest tile needs few registers, and waits for memory.
        int blocks = tile_n == FRAGMENT_SIDE && group->product.expert_ids == NONE ? 2 * BLOCKS_PER_SM : BLOCKS_PER_SM;
        add_tile(target,
                 (struct kernel_config){FAMILY_FRAGMENTS, SINTER_F16, TILE_M, tile_n, tile_k, 2, THREADS, blocks, 0},
                 candidates);
    }
}

// NVIDIA's compiler stops unrolling in a kernel that grows too large, and then keeps its arrays in memory.
static bool is_too_large_for_epilogue(const struct group *group) {
    bool large = is_quantised(weights_of(group, 0)->type);
    for (int p = 0; p < group->part_count; p++)
        large |= group->parts[p].head_size != 0;
    return large && group->part_count > 1;
}

static struct gemm shape_gemm(const struct target *target, const struct group *group,
                              const struct candidates *candidates) {
    struct gemm gemm = {.plan = plan_gemm(target, group, candidates),
                        .defers = is_too_large_for_epilogue(group),
                        .depth = group->product.depth,
                        .chunk = 1};
    struct gemm_plan *plan = &gemm.plan;
    const struct kernel_config *config = &plan->choice.config;
    if (config->family == FAMILY_FRAGMENTS)
        gemm.chunk = config->tile_k / 8;
    if (config->family == FAMILY_FRAGMENTS && is_convolution(group)) {
        gemm.images = image_copy(group);
        gemm.depth = copied_depth(group);
    }
    // Partial sums are kept by task, so the tiles that share rows are split together.
    bool by_rows =
        !gemm.defers && group->product.expert_ids == NONE && columns_per_matrix(group) == group->product.columns;
    plan_split_k(plan, gemm.depth, by_rows ? plan->column_tiles : plan->tiles);
    int64_t whole_row_tiles = split_tiles(plan) ? plan->whole_tiles / plan->column_tiles : 0;
    for (int p = 0; p < group->part_count && plan->first_tiles[p] < whole_row_tiles; p++)
        gemm.whole_tasks +=
            min64((whole_row_tiles - plan->first_tiles[p]) * config->tile_m / 2, part_tasks(&group->parts[p]));
    return gemm;
}

static int64_t split_tasks(const struct gemm *gemm) {
    return split_tiles(&gemm->plan) || gemm->defers ? product_tasks(gemm->plan.group) - gemm->whole_tasks : 0;
}

// The narrowed input holds a chunk of every column, and then the next chunk.
static void start_launch(struct writer *writer, const struct gemm *gemm) {
    const struct gemm_plan *plan = &gemm->plan;
    const struct group *group = plan->group;
    int64_t columns = group->product.columns, tile_k = plan->choice.config.tile_k;
    const struct scratch_piece pieces[] = {
        {"NARROWED", 2 * (columns * plan->k_tiles + plan->choice.config.tile_n) * tile_k},
        {"COLUMN_SCALES", 4 * columns},
        {"PARTIALS", 8 * columns * split_tasks(gemm) * plan->choice.splits}};
    writer_start(writer, plan->target, group);
    writer->narrows = true;
    int64_t offset = write_gemm_scratch(writer, plan, pieces, COUNT_OF(pieces));
    write_product(writer, word_argument(writer, group->product.depth));
    define(writer, "WHOLE_STEPS", literal(gemm->depth % tile_k ? "false" : "true"));
    write_halves(writer);
    define(writer, "QUANTISED", bare_number(is_quantised(weights_of(group, 0)->type)));
    define(writer, "ALL_COLUMNS", index_argument(writer, columns));
    define(writer, "WHOLE_TASKS", word_argument(writer, gemm->whole_tasks));
    define(writer, "SPLIT_TASKS", word_argument(writer, split_tasks(gemm)));
    define(writer, "CHUNK", constant(gemm->chunk));
    CODE(writer, "#define NARROWED_AT(column, piece) "
                 "(16u * (((piece) / CHUNK * ALL_COLUMNS + (column)) * CHUNK + (piece) % CHUNK))\n");
    define(writer, "STEP", constant(tile_k));
    define(writer, "STEPS", word_argument(writer, plan->k_tiles));
    define(writer, "SPLIT_K", word_argument(writer, plan->choice.splits));
    define(writer, "COPIES", bare_number(gemm->images.sets > 0));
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
    enum { KEPT = 4, ENOUGH_PER_SM = 8 };
    int64_t enough_blocks = (int64_t)ENOUGH_PER_SM * gemm->plan.target->sm_count;
    int64_t pieces = gemm->plan.k_tiles * (gemm->plan.choice.config.tile_k / 8),
            columns = gemm->plan.group->product.columns;
    // Neighbouring threads store whole sectors. They take several pieces each, if enough blocks remain.
    int threads = writer_threads(&writer, 256), block_columns = gemm->chunk > 1 ? 1 : 2;
    while (2 * block_columns * gemm->chunk <= threads &&
           2 * block_columns * pieces <= (columns / block_columns >= enough_blocks ? KEPT : 1) * (int64_t)threads)
        block_columns *= 2;
    define(&writer, "KEPT", constant(KEPT));
    define_shared(&writer, "LARGEST", threads);
    define_shared(&writer, "SQUARES", threads);
    define(&writer, "BLOCK_COLUMNS", word_argument(&writer, block_columns));
    return writer_finish(&writer, divide_up(columns, block_columns), (const char *[]){matrix_gemm_input_text, NULL},
                         sink);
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
            const struct operand *a = weights_of(group, first * together + i),
                                 *b = weights_of(group, set * together + i);
            bool alike = a->type == b->type && weights_are_tiled_alike(a, b);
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

static void write_matrix_tiles(struct writer *writer, const struct kernel_config *config) {
    int own_rows = config->tile_m / GEMM_SUBGROUPS_DOWN;
    int lane_tasks = writer->target->matrix.m * own_rows / 2 / writer->target->subgroup;
    define(writer, "OWN_ROWS", constant(own_rows));
    define(writer, "OWN_COLUMNS", constant(config->tile_n / GEMM_SUBGROUPS_ACROSS));
    define(writer, "STAGES", constant(config->stages));
    define(writer, "BATCH", constant(min64(GEMM_EPILOGUE_BATCH, lane_tasks)));
    define_shared(writer, "LARGEST", config->tile_m + 1);
    write_layouts(writer, 1);
}

static void write_fragment_tiles(struct writer *writer, const struct kernel_config *config) {
    define(writer, "BATCH", constant((int64_t)4 * FRAGMENT_GEMM_DOWN));
    CODE(writer, "#define FOR_RIGHTS(X)");
    for (int j = 0; j < config->tile_n / FRAGMENT_SIDE; j++)
        CODE(writer, " X($u)", j);
    CODE(writer, "\n");
    define_shared(writer, "LARGEST", 1);
    write_layouts(writer, 2);
    write_fragments(writer);
}

static sinter_status lower_multiplication(const struct gemm *gemm, struct launch_sink *sink) {
    const struct gemm_plan *plan = &gemm->plan;
    const struct group *group = plan->group;
    const struct kernel_config *config = &plan->choice.config;
    struct writer writer;
    start_launch(&writer, gemm);
    writer_configure(&writer, &plan->choice);
    bool narrows = is_convolution(group), fragments = config->family == FAMILY_FRAGMENTS;
    for (int matrix = 0; matrix < 2 * group->part_count; matrix++)
        narrows |= !is_aligned_f16(weights_of(group, matrix));
    write_first_tiles(&writer, plan);
    define(&writer, "NARROWS", bare_number(narrows && !gemm->images.sets));
    define(&writer, "WHOLE_TILES", word_argument(&writer, split_tiles(plan) ? plan->whole_tiles : 0));
    define(&writer, "DEFERS", bare_number(gemm->defers));
    define(&writer, "TILE_ROWS", constant(config->tile_m));
    write_column_tiles(&writer, config->tile_n, columns_per_matrix(group), true);
    define_shared(&writer, "TILE_SCALES", config->tile_n);
    write_matrices(&writer, count_vectors(plan->target, config));
    (fragments ? write_fragment_tiles : write_matrix_tiles)(&writer, config);
    const char *templates[] = {matrix_gemm_work_text, fragments ? fragment_gemm_text : matrix_gemm_text, NULL};
    return writer_finish(&writer, gemm_blocks(plan), templates, sink);
}

static sinter_status lower_slice(const struct target *target, const struct group *group, struct launch_sink *sink) {
    struct candidates candidates = {0};
    bool suits = suits_kernels(target, group);
    if (suits && target->matrix.fragments && suits_fragments(group))
        list_fragment_candidates(target, group, &candidates);
    if (suits)
        list_matrix_candidates(target, group, &candidates);
    if (!candidates.count)
        return generate_product(target, group, sink);
    struct gemm gemm = shape_gemm(target, group, &candidates);
    for (int checking = 0; gemm.images.sets && checking < 2; checking++)
        TRY(lower_images(&gemm, checking, sink));
    if (group->product.expert_ids != NONE)
        TRY(generate_grouping(target, group, gemm.plan.choice.config.tile_n, sink));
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
    return suits_kernels(target, group) ? lower_in_slices(target, group, lower_slice, sink)
                                        : generate_product(target, group, sink);
}
