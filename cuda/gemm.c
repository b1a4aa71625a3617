// Launches for a product on tensor cores: one narrows the input, one multiplies, and one may add up splits.
#include "cuda/lower.h"

#include "base/os.h"

EMBED_TEXT(gemm_order_text, "cuda/gemm_order.kernel");
EMBED_TEXT(gemm_input_text, "cuda/gemm_input.kernel");
EMBED_TEXT(gemm_image_text, "cuda/gemm_image.kernel");
EMBED_TEXT(image_scales_text, "cuda/image_scales.kernel");
EMBED_TEXT(gemm_tile_text, "cuda/gemm_tile.kernel");
EMBED_TEXT(gemm_merge_text, "cuda/gemm_merge.kernel");
EMBED_TEXT(tensor_gemm_text, "cuda/gemm.kernel");

enum { STAGE_DEPTH = 64, RUN = 16, WARPGROUP_TASKS = 32, IMAGE_SHARES = 512 };

enum { WARPGROUPS = 2, NARROW_TILE = 64, WIDE_TILE = 128, ODD_TILE = 160, WIDEST_TILE = 256 };
enum { RING_BYTES = 160 << 10, SHORT_RING_BYTES = 128 << 10 };

struct gemm {
    const struct target *target;
    const struct group *group;
    bool quantised, wide; // F32 weights are narrowed to F16, which is as precise as TF32
    int weight_bytes;     // of a plain weight, as the GEMM loads it
    bool scales_images;   // a convolution's images are brought within F16's range
    bool scaled;          // each column of the input is brought within F16's range
    sinter_type half;
    int tile_columns, step_stages, resident, splits;
    int orders[MAX_PARTS]; // the first part whose weights are laid out alike
    int64_t depth;         // a convolution's counts the channels that fill up the last run
    int64_t steps, matrix_columns, matrix_tiles, column_tiles, first_tiles[MAX_PARTS + 1];
};

bool gemm_suits_tensor_cores(const struct target *target, const struct group *group) {
    sinter_type type = product_weights(group, 0, 0)->type;
    const int64_t *ne = product_weights(group, 0, 0)->ne, pixels = ne[0] * ne[1];
    if (is_convolution(group))
        return group->product.depth > 0 && group->product.depth < 1 << 26 && pixels < INT32_MAX;
    bool is_gemm = columns_per_matrix(group) > MATVEC_COLUMNS || is_worth_grouping(group);
    bool suits = is_gemm && group->product.depth > 0 && group->product.norm == NONE &&
                 group->product.precision != PRECISION_F32 &&
                 (type != SINTER_BF16 || target->generation >= FIRST_WITH_BF16);
    for (int matrix = 0; !is_quantised(type) && matrix < 2 * group->part_count; matrix++) {
        const struct operand *weights = product_weights(group, matrix / 2, matrix % 2);
        suits &= weights->type == type && rows_are_aligned(weights, 16 / type_info(type)->bytes);
    }
    return suits;
}

static int64_t all_tiles(const struct gemm *gemm) {
    return gemm->first_tiles[gemm->group->part_count] * gemm->column_tiles;
}

// The tiles of the last wave, which may not fill the card.
static int64_t last_tiles(const struct gemm *gemm) {
    return all_tiles(gemm) % ((int64_t)gemm->target->cores * gemm->resident);
}

// For the last tiles, in the time that a block takes over one step.
static double estimate_time(const struct gemm *gemm) {
    const double start_and_end = 1.5, merging = 2;
    int64_t waves = divide_up(last_tiles(gemm) * gemm->splits, (int64_t)gemm->target->cores * gemm->resident);
    return (double)waves *
           ((double)divide_up(gemm->steps, gemm->splits) + start_and_end + (gemm->splits > 1) * merging);
}

static void choose_splits(struct gemm *gemm) {
    enum { MOST_SPLITS = 16 };
    struct gemm other = *gemm;
    gemm->splits = 1;
    for (other.splits = 2; other.splits <= min64(gemm->steps, MOST_SPLITS); other.splits++)
        if (estimate_time(&other) < estimate_time(gemm))
            gemm->splits = other.splits;
}

static void set_tile_columns(struct gemm *gemm, int columns) {
    const struct group *group = gemm->group;
    gemm->tile_columns = columns;
    gemm->matrix_tiles = divide_up(gemm->matrix_columns, columns);
    gemm->column_tiles = group->product.choice != NONE
                             ? grouped_tiles(group, columns)
                             : gemm->matrix_tiles * (group->product.columns / gemm->matrix_columns);
    // Where a core would have one tile at most, twice the registers gain more than twice the splits.
    bool sparse = !gemm->quantised && columns >= NARROW_TILE && all_tiles(gemm) <= gemm->target->cores;
    gemm->resident = columns > WIDE_TILE || sparse ? 1 : 2;
}

// A wider tile widens each weight fewer times. The widest is taken only where it adds little padding, and not
// for shallow products, which need a second block on each core to hide their epilogues.
static int widest_useful_tile(const struct gemm *gemm) {
    enum { SHALLOW = 1024, WIDEST_RING_BYTES = 3 * 2 * STAGE_DEPTH * WIDEST_TILE + 1024 };
    int64_t columns = columns_worth_a_tile(gemm->group);
    bool deep = gemm->depth > SHALLOW && gemm->target->shared_bytes >= WIDEST_RING_BYTES;
    if (deep && 7 * round_up(columns, WIDEST_TILE) <= 8 * round_up(columns, WIDE_TILE))
        return WIDEST_TILE;
    // A convolution's columns are its filters, which never change, so a width of their own costs no more kernels.
    if (deep && is_convolution(gemm->group) && round_up(columns, ODD_TILE) <= round_up(columns, WIDE_TILE))
        return ODD_TILE;
    int width = 8;
    while (width < min64(columns, WIDE_TILE))
        width *= 2;
    return width;
}

static void choose_tiling(struct gemm *gemm) {
    enum { SHORT_DEPTH = 2048 };
    const struct group *group = gemm->group;
    for (int p = 0; p < group->part_count; p++)
        gemm->first_tiles[p + 1] =
            gemm->first_tiles[p] + divide_up(part_tasks(&group->parts[p]), (int64_t)WARPGROUP_TASKS * WARPGROUPS);
    set_tile_columns(gemm, widest_useful_tile(gemm));
    // Plain weights cost little to read again, so over a short depth narrower tiles fill the card better than splits.
    while (!gemm->quantised && gemm->depth <= SHORT_DEPTH && gemm->tile_columns >= 2 * NARROW_TILE &&
           2 * all_tiles(gemm) <= gemm->target->cores)
        set_tile_columns(gemm, gemm->tile_columns / 2);
    choose_splits(gemm);
}

static bool are_laid_out_alike(const struct group *group, int part, int other) {
    bool alike = true;
    for (int side = 0; side < 2; side++) {
        const struct operand *a = product_weights(group, part, side), *b = product_weights(group, other, side);
        alike &= a->type == b->type && a->tile == b->tile && rows_start_tiles(a) == rows_start_tiles(b);
    }
    return alike;
}

static struct gemm shape_gemm(const struct target *target, const struct group *group) {
    const struct operand *first = product_weights(group, 0, 0);
    const struct step *input = &group->steps[group->product.input];
    // An image is narrowed as it is rearranged.
    sinter_type type = is_convolution(group) ? SINTER_F16 : first->type;
    struct gemm gemm = {.target = target,
                        .group = group,
                        .quantised = is_quantised(type),
                        .wide = type == SINTER_F32,
                        .weight_bytes = is_float(type) ? type_info(type)->bytes : 0,
                        .scales_images = is_convolution(group) && !fits_f16(first->type),
                        .half = type == SINTER_BF16 ? type : SINTER_F16};
    if (gemm.quantised)
        gemm.half = target->generation >= FIRST_WITH_BF16 ? SINTER_BF16 : SINTER_F16;
    gemm.step_stages = gemm.quantised ? 4 : 4 / gemm.weight_bytes;
    gemm.scaled = gemm.half == SINTER_F16 && (gemm.wide || gemm.scales_images || input->code != STEP_LOAD ||
                                              !fits_f16(group->operands[input->operand].type));
    gemm.depth = group->product.depth;
    if (is_convolution(group))
        gemm.depth = gemm.depth / first->ne[2] * round_up(first->ne[2], RUN);
    gemm.steps = divide_up(gemm.depth, (int64_t)STAGE_DEPTH * gemm.step_stages);
    gemm.matrix_columns = columns_per_matrix(group);
    for (int p = 0; p < group->part_count; p++)
        while (!are_laid_out_alike(group, gemm.orders[p], p))
            gemm.orders[p]++;
    choose_tiling(&gemm);
    return gemm;
}

static int64_t split_tiles(const struct gemm *gemm) {
    return gemm->splits > 1 ? last_tiles(gemm) : 0;
}

static bool can_pair(const struct gemm *gemm) {
    return gemm->target->warpgroup_mma && gemm->tile_columns >= NARROW_TILE;
}

// Two splits can add up their sums themselves, which saves a launch and a trip through memory.
static bool is_paired(const struct gemm *gemm) {
    return can_pair(gemm) && gemm->splits == 2 && split_tiles(gemm) == all_tiles(gemm);
}

static int64_t image_count(const struct gemm *gemm) {
    return product_weights(gemm->group, 0, 0)->ne[3];
}

// Of eight channels at one pixel.
static int64_t image_pieces(const struct gemm *gemm) {
    const int64_t *ne = product_weights(gemm->group, 0, 0)->ne;
    return is_convolution(gemm->group) ? ne[0] * ne[1] * round_up(ne[2], RUN) / 8 * image_count(gemm) : 0;
}

static void write_scratch(struct writer *writer, const struct gemm *gemm) {
    int copies = 0;
    for (int p = 0; p < gemm->group->part_count; p++)
        copies = (int)max64(copies, gemm->orders[p] + 1);
    int64_t tile_values = (int64_t)2 * WARPGROUP_TASKS * WARPGROUPS * gemm->tile_columns, offset = 0;
    if (gemm->group->product.choice != NONE)
        offset = round_up(grouped_bytes(gemm->group, gemm->tile_columns), SCRATCH_ALIGNMENT);
    const struct piece {
        const char *name;
        int64_t bytes;
    } pieces[] = {{"NARROWED", copies * gemm->column_tiles * gemm->tile_columns * gemm->steps * gemm->step_stages *
                                   STAGE_DEPTH * 2},
                  {"COLUMN_SCALES", 4 * gemm->group->product.columns},
                  {"IMAGE_SCALES", gemm->scales_images ? 4 * (1 + IMAGE_SHARES) * image_count(gemm) : 0},
                  {"ARRANGED", 16 * image_pieces(gemm)},
                  {"PARTIALS", is_paired(gemm) ? 0 : 4 * split_tiles(gemm) * gemm->splits * tile_values}};
    for (int i = 0; i < COUNT_OF(pieces); i++) {
        define(writer, pieces[i].name, constant(bind_scratch(writer, offset, pieces[i].bytes, true)));
        offset += round_up(pieces[i].bytes, SCRATCH_ALIGNMENT);
    }
}

static void write_common(struct writer *writer, const struct gemm *gemm, bool warpgroups) {
    const struct group *group = gemm->group;
    struct term orders[MAX_PARTS];
    for (int p = 0; p < group->part_count; p++)
        orders[p] = constant(gemm->orders[p]);
    write_scratch(writer, gemm);
    writer->narrows = gemm->half == SINTER_F16;
    write_product(writer, word_argument(writer, group->product.depth));
    write_mma(writer, gemm->half, warpgroups);
    define_table(writer, "PART_ORDER", orders, group->part_count);
    define(writer, "QUANTISED", number(gemm->quantised));
    define(writer, "WIDE_WEIGHTS", number(gemm->wide));
    define(writer, "WEIGHT_BYTES", constant(gemm->weight_bytes));
    define(writer, "SCALES_IMAGES", number(gemm->scales_images));
    define(writer, "IMAGE_SHARES", constant(IMAGE_SHARES));
    define(writer, "SCALED", number(gemm->scaled));
    define(writer, "STEP_STAGES", constant(gemm->step_stages));
    define(writer, "STEPS", word_argument(writer, gemm->steps));
    define(writer, "COLUMN_TILES", word_argument(writer, gemm->column_tiles));
    write_column_tiles(writer, gemm->tile_columns, gemm->matrix_columns);
    if (is_convolution(group))
        CODE(writer, gemm_image_text);
}

// As many as leave enough blocks to fill the card, or as give every thread some work. Two at least, whose pieces make
// a whole sector.
static int block_columns(const struct gemm *gemm, int threads) {
    enum { BLOCKS_ON_A_CORE = 8 };
    int columns = 8;
    while (columns > 2 && 4 * gemm->steps * gemm->step_stages * columns > threads &&
           gemm->column_tiles * gemm->tile_columns / columns < (int64_t)BLOCKS_ON_A_CORE * gemm->target->cores)
        columns /= 2;
    return columns;
}

// A few deep columns take more threads each.
static int scaling_threads(const struct gemm *gemm, int columns, int threads) {
    enum { MOST_THREADS = 1024 };
    int64_t blocks = gemm->column_tiles * gemm->tile_columns / columns, words = 4 * gemm->steps * gemm->step_stages;
    while (threads < MOST_THREADS && !is_convolution(gemm->group) && 2 * (int64_t)threads < words * columns &&
           blocks * threads <= (int64_t)gemm->target->cores * MOST_THREADS)
        threads *= 2;
    return threads;
}

static sinter_status lower_input(const struct gemm *gemm, struct launch_sink *sink) {
    struct writer writer;
    writer_start(&writer, gemm->target, gemm->group);
    int threads = writer_threads(&writer, 256), warps = threads / WARP;
    int64_t places = gemm->column_tiles * gemm->tile_columns;
    int64_t blocks = divide_up(places / 8 * gemm->steps * gemm->step_stages, warps);
    write_common(&writer, gemm, false);
    if (gemm->scaled) {
        int columns = block_columns(gemm, threads);
        blocks = places / columns;
        threads = writer_threads(&writer, scaling_threads(gemm, columns, threads));
        define_shared(&writer, "PEAKS", threads);
        define(&writer, "BLOCK_COLUMNS", word_argument(&writer, columns));
    }
    // A convolution's kernel is gathered by single values, which fall in fewer cache lines along a column.
    define(&writer, "TEAM_COLUMNS", constant(is_convolution(gemm->group) ? 2 : gemm->quantised ? 8 : 4));
    define(&writer, "INPUT_BLOCKS", word_argument(&writer, blocks));
    blocks += divide_up(image_pieces(gemm), threads);
    return writer_finish(&writer, blocks, (const char *[]){gemm_order_text, gemm_input_text, NULL}, sink);
}

static sinter_status lower_image_scales(const struct gemm *gemm, bool combining, struct launch_sink *sink) {
    struct writer writer;
    writer_start(&writer, gemm->target, gemm->group);
    reserve_team_space(&writer, writer_threads(&writer, IMAGE_SHARES));
    write_common(&writer, gemm, false);
    define(&writer, "COMBINING", word_argument(&writer, combining));
    return writer_finish(&writer, image_count(gemm) * (combining ? 1 : IMAGE_SHARES),
                         (const char *[]){image_scales_text, NULL}, sink);
}

static void write_tiles(struct writer *writer, const struct gemm *gemm) {
    struct term first_tiles[MAX_PARTS + 1] = {constant(0)};
    for (int p = 1; p <= gemm->group->part_count; p++)
        first_tiles[p] = word_argument(writer, gemm->first_tiles[p]);
    define_table(writer, "FIRST_TILE", first_tiles, gemm->group->part_count + 1);
    define(writer, "SPLITS", word_argument(writer, gemm->splits));
    define(writer, "WHOLE_TILES", word_argument(writer, all_tiles(gemm) - split_tiles(gemm)));
    CODE(writer, gemm_tile_text);
}

static sinter_status lower_merge(const struct gemm *gemm, struct launch_sink *sink) {
    struct writer writer;
    writer_start(&writer, gemm->target, gemm->group);
    writer.launch.threads = WARPGROUPS * WARPGROUP;
    write_common(&writer, gemm, false);
    write_tiles(&writer, gemm);
    return writer_finish(&writer, split_tiles(gemm) * gemm->tile_columns / 8, (const char *[]){gemm_merge_text, NULL},
                         sink);
}

sinter_status lower_gemm(const struct target *target, const struct group *group, struct launch_sink *sink) {
    struct gemm gemm = shape_gemm(target, group);
    if (group->product.choice != NONE)
        TRY(generate_grouping(target, group, gemm.tile_columns, sink));
    for (int combining = 0; gemm.scales_images && combining < 2; combining++)
        TRY(lower_image_scales(&gemm, combining, sink));
    TRY(lower_input(&gemm, sink));

    struct writer writer;
    writer_start(&writer, target, group);
    writer.launch.threads = WARPGROUPS * WARPGROUP;
    writer.launch.paired = is_paired(&gemm);
    writer.resident = gemm.resident;
    // Narrow tiles take several stages at a time, or the ring's upkeep would outweigh the work.
    int load_stages = (int)min64(gemm.step_stages, divide_up(WIDE_TILE, gemm.tile_columns));
    int load_words = load_stages * STAGE_DEPTH / 2 * gemm.tile_columns;
    // The widest tiles of 16-bit weights wait for those weights, so they leave more of the core's cache to them.
    bool streams = gemm.tile_columns == WIDEST_TILE && gemm.weight_bytes == 2 && !is_convolution(group);
    int64_t ring_bytes = min64(streams ? SHORT_RING_BYTES : RING_BYTES / gemm.resident, target->shared_bytes - 1024);
    int ring = (int)min64(ring_bytes / 4 / load_words, target->warpgroup_mma ? 8 : 4);
    define_shared(&writer, "INPUTS", (int64_t)ring * load_words);
    if (target->warpgroup_mma)
        define_shared(&writer, "BARRIERS", (int64_t)4 * ring);
    define(&writer, "RING", constant(ring));
    write_common(&writer, &gemm, target->warpgroup_mma);
    if (target->warpgroup_mma)
        write_wgmma(&writer, "multiply", gemm.tile_columns, ROWS_IN_REGISTERS);
    write_tiles(&writer, &gemm);
    write_prefetch(&writer);
    define(&writer, "LOAD_WEIGHTS", literal(streams ? "LOAD_TWO_LINES_U32X4" : "LOAD_U32X4"));
    define(&writer, "GAINS", number(gemm.wide || (gemm.quantised && gemm.half == SINTER_F16)));
    define(&writer, "CAN_PAIR", number(can_pair(&gemm)));
    define(&writer, "PAIRED", word_argument(&writer, is_paired(&gemm)));
    define(&writer, "LOAD_STAGES", constant(load_stages));
    // A spare place lets the warpgroups drift apart. The widest tiles gain more by loading further ahead.
    bool spare = target->warpgroup_mma && gemm.tile_columns != WIDEST_TILE && ring > 2;
    define(&writer, "LEAD", constant(ring - 1 - spare));
    // Two blocks of wide tiles on a core have no registers for a second step of weights.
    define(&writer, "FETCH_EARLY", constant(gemm.tile_columns != WIDE_TILE || gemm.resident == 1));
    define(&writer, "WHOLE_STEPS", constant(gemm.depth == gemm.steps * gemm.step_stages * STAGE_DEPTH));
    TRY(writer_finish(&writer, all_tiles(&gemm) + split_tiles(&gemm) * (gemm.splits - 1),
                      (const char *[]){gemm_order_text, tensor_gemm_text, NULL}, sink));
    return split_tiles(&gemm) && !is_paired(&gemm) ? lower_merge(&gemm, sink) : SINTER_OK;
}
