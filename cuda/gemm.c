// Launches for a product on tensor cores: one narrows the input, one multiplies, and one may add up split-K.
#include "cuda/lower.h"

#include "base/os.h"
#include "cuda/gemm_shapes.h"
#include "kernels/gemm_plan.h"

EMBED_TEXT(gemm_order_text, "cuda/gemm_order.kernel");
EMBED_TEXT(gemm_input_text, "cuda/gemm_input.kernel");
EMBED_TEXT(gemm_image_text, "cuda/gemm_image.kernel");
EMBED_TEXT(image_scales_text, "cuda/image_scales.kernel");
EMBED_TEXT(gemm_tile_text, "cuda/gemm_tile.kernel");
EMBED_TEXT(gemm_merge_text, "cuda/gemm_merge.kernel");
EMBED_TEXT(gemm_norm_text, "cuda/gemm_norm.kernel");
EMBED_TEXT(gemm_weights_text, "cuda/gemm_weights.kernel");
EMBED_TEXT(tensor_gemm_text, "cuda/gemm.kernel");

enum { MERGE_BLOCKS = 4 }; // for eight columns of a tile
enum { K_BLOCK = 64, RUN = 16, IMAGE_SHARES = 512, TILE_M = 128 };
enum {
    NARROWEST_TILE = 8,
    WIDEST_MMA_TILE = 16,
    NARROW_TILE = 64,
    WIDE_TILE = 128,
    ODD_TILE = 160,
    THIRD_TILE = 176,
    WIDEST_TILE = 256
};

struct gemm {
    const struct target *target;
    const struct group *group;
    bool quantised, f32; // F32 weights are narrowed to F16, which is as precise as TF32
    int weight_bytes;    // of a plain weight, as the GEMM loads it
    bool scales_images;  // a convolution's images are brought within F16's range
    bool scaled;         // each column of the input has a scale, for a norm or to lie within F16's range
    sinter_type half;
    int step_k_blocks;     // in a step, for which a thread loads its weights at once
    int copies[MAX_PARTS]; // the first part whose weights take the depth in the same order, and so share a narrowed
                           // input
    int64_t depth;         // a convolution's counts the channels that fill up the last run
    struct gemm_plan plan;
    int tile_n;
    int ruled_splits; // forced or tuned, or ANY
    struct {
        int64_t first_task, first_row, rows; // of the result, and of the images under it
    } band;                                  // the part of a convolution that these launches compute
};

bool suits_tensor_cores(const struct target *target, const struct group *group) {
    sinter_type type = product_weights(group, 0, 0)->type;
    const int64_t *ne = product_weights(group, 0, 0)->ne, pixels = ne[0] * ne[1];
    if (is_convolution(group))
        return group->product.depth > 0 && group->product.depth < 1 << 26 && pixels < INT32_MAX;
    bool suits = suits_narrowing(target, group) && (type != SINTER_BF16 || (target->features & FEATURE_MMA_BF16));
    for (int matrix = 0; !is_quantised(type) && matrix < 2 * group->part_count; matrix++) {
        const struct operand *weights = product_weights(group, matrix / 2, matrix % 2);
        suits &= weights->type == type && rows_are_aligned(weights, 16 / type_info(type)->bytes);
    }
    return suits;
}

// Narrow tiles take several K blocks in a stage, or the pipeline's upkeep would outweigh the work.
static int stage_k_blocks(const struct gemm *gemm, int tile_n) {
    return (int)min64(gemm->step_k_blocks, divide_up(WIDE_TILE, tile_n));
}

static int stage_bytes(const struct gemm *gemm, int tile_n) {
    return stage_k_blocks(gemm, tile_n) * 2 * K_BLOCK * tile_n;
}

// The widest tiles of 16-bit weights wait for those weights, so they leave more of the L1 cache to them.
static bool streams_weights(const struct gemm *gemm, int tile_n) {
    return tile_n == WIDEST_TILE && gemm->weight_bytes == 2 && !is_convolution(gemm->group);
}

// With as many stages as fit beside the other blocks on the SM.
static void add_tile(const struct gemm *gemm, enum family family, int tile_m, int tile_n, int blocks_per_sm,
                     struct candidates *candidates) {
    enum { STREAMING_BYTES = 128 << 10, NARROW_STAGES = 3, BARRIER_BYTES = 16 };
    const struct target *target = gemm->target;
    int data = stage_bytes(gemm, tile_n), bytes = data + (family == FAMILY_WGMMA ? BARRIER_BYTES : 0);
    int wanted = streams_weights(gemm, tile_n) ? STREAMING_BYTES : target->thresholds->pipeline_bytes / blocks_per_sm;
    // Narrow tiles leave the L1 cache to the weights, whose rows each use a few lines for several steps.
    if (gemm->quantised && tile_n <= NARROW_TILE)
        wanted = NARROW_STAGES * data;
    int stages =
        (int)min64(min64(wanted / data, shared_budget(target, blocks_per_sm) / bytes), family == FAMILY_WGMMA ? 8 : 4);
    // Two blocks of wide tiles have registers for only one K block of patches, or of weights beside an odd tile.
    bool is_tight = blocks_per_sm == 2 && tile_n == (is_convolution(gemm->group) ? WIDE_TILE : ODD_TILE);
    int k_blocks = is_tight ? 1 : gemm->step_k_blocks;
    if (stages >= 2)
        add_candidate(target, candidates,
                      (struct kernel_config){family, gemm->half, tile_m, tile_n, K_BLOCK * k_blocks, stages, 2 * tile_m,
                                             blocks_per_sm, stages * bytes});
}

// A wider tile dequantises each weight fewer times. The widest is taken only where it adds little padding, and not
// for shallow products, which need a second block on each SM to hide their epilogues.
static int widest_useful_tile(const struct gemm *gemm) {
    const struct target *target = gemm->target;
    int64_t columns = columns_worth_a_tile(gemm->group);
    bool deep =
        gemm->depth > target->thresholds->shallow_gemm && target->shared_bytes > 3 * stage_bytes(gemm, WIDEST_TILE);
    if (deep && 7 * round_up(columns, WIDEST_TILE) <= 8 * round_up(columns, WIDE_TILE))
        return WIDEST_TILE;
    // A convolution's columns are its filters, which never change, so a width of their own costs no more kernels.
    if (deep && is_convolution(gemm->group) && round_up(columns, ODD_TILE) <= round_up(columns, WIDE_TILE))
        return ODD_TILE;
    return (int)max64(power_of_two_above(min64(columns, WIDE_TILE)), NARROWEST_TILE);
}

// A block of mma.sync may have any number of warps. Fewer are better if they leave the busiest SM fewer rows.
static int balanced_rows(const struct gemm *gemm, int tile_n) {
    enum { WARP_ROWS = 16, FEWEST_ROWS = 96 };
    int64_t sms = gemm->target->sm_count, tiles = count_gemm_tiles(gemm->group, TILE_M, tile_n);
    int best = TILE_M;
    if (gemm->group->product.expert_ids != NONE || tiles <= sms || tiles > 2 * sms)
        return best;
    for (int rows = TILE_M; rows >= FEWEST_ROWS; rows -= WARP_ROWS)
        best = count_gemm_tiles(gemm->group, rows, tile_n) <= 2 * sms ? rows : best;
    return best;
}

static void list_candidates(const struct gemm *gemm, struct candidates *candidates) {
    const struct target *target = gemm->target;
    enum family family = target->features & FEATURE_WGMMA ? FAMILY_WGMMA : FAMILY_MMA;
    int best = widest_useful_tile(gemm);
    // Plain weights cost little to read again.
    while (!gemm->quantised && gemm->depth <= target->thresholds->short_gemm && best >= 2 * NARROW_TILE &&
           2 * count_gemm_tiles(gemm->group, TILE_M, best) <= target->sm_count)
        best /= 2;
    // Where an SM would have one tile at most, twice the registers gain more than twice the splits.
    bool sparse =
        !gemm->quantised && best >= NARROW_TILE && count_gemm_tiles(gemm->group, TILE_M, best) <= target->sm_count;
    int blocks_per_sm = best > WIDE_TILE || sparse ? 1 : 2;
    // A wgmma of few columns costs more to start and await than to run.
    if (best <= WIDEST_MMA_TILE && gemm->quantised)
        add_tile(gemm, FAMILY_MMA, balanced_rows(gemm, best), best, blocks_per_sm, candidates);
    add_tile(gemm, family, TILE_M, best, blocks_per_sm, candidates);
    add_tile(gemm, family, TILE_M, best, 1, candidates);
    add_tile(gemm, FAMILY_MMA, TILE_M, best, blocks_per_sm, candidates);
    int widest = (int)min64(max64(power_of_two_above(columns_worth_a_tile(gemm->group)), NARROWEST_TILE), WIDEST_TILE);
    for (int tile_n = widest; tile_n >= max64(widest / 4, NARROWEST_TILE); tile_n /= 2)
        for (int blocks = tile_n > WIDE_TILE ? 1 : 2; blocks > 0; blocks--)
            add_tile(gemm, family, TILE_M, tile_n, blocks, candidates);
}

// All zeros where no costs are known.
static struct gemm_shape fastest_shape(const struct gemm *gemm) {
    bool is_known = (gemm->target->features & FEATURE_WGMMA) && gemm->group->product.expert_ids == NONE;
    if (is_known && gemm->weight_bytes == 2)
        return fastest_plain_shape(gemm->target, gemm->group, gemm->depth);
    if (is_known && gemm->quantised && widest_useful_tile(gemm) == WIDEST_TILE)
        return fastest_prompt_shape(gemm->target, gemm->group, gemm->depth);
    return (struct gemm_shape){0};
}

static int part_run_gap(const struct group *group, int part) {
    return decoder_run_gap(product_weights(group, part, 0)->type);
}

static struct gemm shape_gemm(const struct target *target, const struct group *group) {
    const struct operand *first = product_weights(group, 0, 0);
    const struct step *input = &group->steps[group->product.input];
    // An image is narrowed as it is rearranged.
    sinter_type type = is_convolution(group) ? SINTER_F16 : first->type;
    bool bf16 = type == SINTER_BF16 || (is_quantised(type) && (target->features & FEATURE_MMA_BF16));
    struct gemm gemm = {.target = target,
                        .group = group,
                        .quantised = is_quantised(type),
                        .f32 = type == SINTER_F32,
                        .weight_bytes = is_quantised(type) ? 0 : type_info(type)->bytes,
                        .scales_images = is_convolution(group) && !fits_f16(first->type),
                        .half = bf16 ? SINTER_BF16 : SINTER_F16,
                        .depth = group->product.depth};
    gemm.step_k_blocks = gemm.weight_bytes ? 4 / gemm.weight_bytes : 4;
    if (gemm.weight_bytes == 2 && !is_convolution(group) && gemm.depth % (2 * K_BLOCK) == K_BLOCK)
        gemm.step_k_blocks = 1; // so that no step is half empty
    gemm.scaled = (group->product.norm != NONE && !group->product.narrowed_input.copies) ||
                  (!bf16 && (gemm.f32 || gemm.scales_images || !fits_f16(group->operands[input->operand].type)));
    if (is_convolution(group)) {
        gemm.depth = gemm.depth / first->ne[2] * round_up(first->ne[2], RUN);
        gemm.band.rows = first->ne[1];
    }
    for (int p = 0; p < group->part_count; p++)
        while (part_run_gap(group, gemm.copies[p]) != part_run_gap(group, p))
            gemm.copies[p]++;
    struct candidates candidates = {0};
    struct gemm_shape fastest = fastest_shape(&gemm);
    if (fastest.tile_n)
        add_tile(&gemm, FAMILY_WGMMA, TILE_M, fastest.tile_n, fastest.blocks_per_sm, &candidates);
    bool takes_fastest = candidates.count;
    list_candidates(&gemm, &candidates);
    gemm.plan = plan_gemm(target, group, &candidates);
    gemm.ruled_splits = gemm.plan.choice.splits;
    if (takes_fastest && !gemm.plan.choice.candidate && gemm.plan.choice.splits == ANY)
        gemm.plan.choice.splits = fastest.splits;
    plan_split_k(&gemm.plan, gemm.depth, 1);
    gemm.tile_n = gemm.plan.choice.config.tile_n;
    gemm.step_k_blocks = gemm.plan.choice.config.tile_k / K_BLOCK;
    return gemm;
}

// See gemm.kernel.
static bool stages_sums(const struct gemm *gemm) {
    const struct kernel_config *config = &gemm->plan.choice.config;
    return gemm->tile_n >= NARROW_TILE &&
           config->stages * stage_bytes(gemm, gemm->tile_n) >= 4 * config->tile_m * gemm->tile_n;
}

static bool can_cluster(const struct gemm *gemm) {
    return gemm->plan.choice.config.family == FAMILY_WGMMA && stages_sums(gemm);
}

// A cluster of two splits adds up its own sums, which saves a launch and a trip through memory.
static bool is_clustered(const struct gemm *gemm) {
    return can_cluster(gemm) && gemm->plan.choice.splits == 2 && gemm->plan.whole_tiles % 2 == 0;
}

static int64_t all_k_blocks(const struct gemm *gemm) {
    return gemm->plan.k_tiles * gemm->step_k_blocks;
}

// With those that fill up the tiles.
static int64_t all_columns(const struct gemm *gemm) {
    return gemm->plan.column_tiles * gemm->tile_n;
}

static int64_t image_count(const struct gemm *gemm) {
    return product_weights(gemm->group, 0, 0)->ne[3];
}

// From one image's first plane of eight channels to the next's. Images that overlap, as a video's do, share planes.
static int64_t image_pitch(const struct gemm *gemm) {
    const struct operand *image = product_weights(gemm->group, 0, 0);
    int64_t run = RUN * image->stride[2];
    bool overlap = !gemm->scales_images && run && image->ne[2] % RUN == 0 && image->stride[3] > 0 &&
                   image->stride[3] % run == 0 && image->stride[3] < image->ne[2] * image->stride[2];
    return (overlap ? image->stride[3] / image->stride[2] : round_up(image->ne[2], RUN)) / 8;
}

// Of eight channels at one pixel.
static int64_t image_pieces(const struct gemm *gemm) {
    const int64_t *ne = product_weights(gemm->group, 0, 0)->ne;
    int64_t pixels = ne[0] * gemm->band.rows;
    return pixels ? pixels * (round_up(ne[2], RUN) / 8 + (ne[3] - 1) * image_pitch(gemm)) : 0;
}

static int64_t pieces_to_arrange(const struct gemm *gemm) {
    return gemm->group->arranged_pixels ? 0 : image_pieces(gemm);
}

static int64_t narrowed_bytes(const struct gemm *gemm) {
    int copies = 0;
    for (int p = 0; p < gemm->group->part_count; p++)
        copies = (int)max64(copies, gemm->copies[p] + 1);
    return copies * all_columns(gemm) * all_k_blocks(gemm) * K_BLOCK * 2;
}

// Many columns are narrowed faster by a launch of their own than by another's scattered stores.
static bool has_one_narrow_tile(const struct gemm *gemm) {
    return gemm->tile_n <= NARROW_TILE && gemm->plan.column_tiles == 1;
}

bool cuda_product_narrowed_form(const struct target *target, const struct group *group, struct narrowed_form *form) {
    struct gemm gemm = shape_gemm(target, group);
    *form = (struct narrowed_form){.depth = gemm.depth,
                                   .columns = all_columns(&gemm),
                                   .is_wide = !has_one_narrow_tile(&gemm),
                                   .stage_k_blocks = stage_k_blocks(&gemm, gemm.tile_n)};
    for (int p = 0; p < group->part_count; p++) {
        form->run_gaps[p] = part_run_gap(group, gemm.copies[p]);
        form->copies = (int)max64(form->copies, gemm.copies[p] + 1);
    }
    form->scaled_columns = gemm.quantised ? 0 : all_columns(&gemm);
    return gemm.depth == all_k_blocks(&gemm) * K_BLOCK;
}

// One for each of the merge's blocks that has the column.
int cuda_product_norm_records(const struct target *target, const struct group *group) {
    struct gemm gemm = shape_gemm(target, group);
    const struct part *part = &group->parts[0];
    bool has_adjacent_rows = group->part_count == 1 && part->dots[1] == NONE && !part->head_size;
    bool merges = !gemm.plan.whole_tiles && !is_clustered(&gemm);
    return has_adjacent_rows && merges && has_one_narrow_tile(&gemm) ? (int)(MERGE_BLOCKS * gemm.plan.tiles) : 0;
}

static void write_scratch(struct writer *writer, const struct gemm *gemm) {
    const struct product *product = &gemm->group->product;
    int64_t partial_tiles = is_clustered(gemm) ? 0 : split_tiles(&gemm->plan) * gemm->plan.choice.splits;
    const struct scratch_piece pieces[] = {
        {"NARROWED", product->narrowed_input.copies ? 0 : narrowed_bytes(gemm)},
        {"COLUMN_SCALES", 4 * product->columns},
        {"IMAGE_SCALES", gemm->scales_images ? 4 * (1 + IMAGE_SHARES) * image_count(gemm) : 0},
        {"OWN_ARRANGED", 16 * pieces_to_arrange(gemm)},
        {"PARTIALS", 4 * partial_tiles * gemm->plan.choice.config.tile_m * gemm->tile_n}};
    struct binding *narrowed = &writer->launch.memory[writer->launch.memory_count];
    write_gemm_scratch(writer, &gemm->plan, pieces, COUNT_OF(pieces));
    const struct region *handed = &gemm->group->operands[product->narrowed_input.operand].region;
    int64_t bytes = narrowed_form_bytes(&product->narrowed_input), scales = 4 * product->narrowed_input.scaled_columns;
    if (product->narrowed_input.copies)
        narrowed[0] = (struct binding){handed->buffer, handed->offset, handed->bytes, false};
    if (scales)
        narrowed[1] = (struct binding){handed->buffer, handed->offset + bytes, scales, false};
}

static void write_image(struct writer *writer, const struct gemm *gemm) {
    const struct group *group = gemm->group;
    int64_t width = product_weights(group, 0, 0)->ne[0];
    define(writer, "ARRANGED", group->arranged_pixels ? literal("IMAGE_SLOT") : literal("OWN_ARRANGED"));
    define(writer, "IMAGE_PITCH", word_argument(writer, image_pitch(gemm)));
    define(writer, "BAND_START", word_argument(writer, gemm->band.first_row * width));
    define(writer, "BAND_PIXELS", word_argument(writer, gemm->band.rows * width));
    CODE(writer, gemm_image_text);
}

static void write_common(struct writer *writer, const struct gemm *gemm, bool multiplies) {
    const struct group *group = gemm->group;
    write_scratch(writer, gemm);
    writer->narrows = gemm->half == SINTER_F16;
    writer->has_exact_norm = !group->product.narrowed_input.records;
    write_product(writer, word_argument(writer, group->product.depth));
    write_mma(writer, gemm->half, multiplies && gemm->plan.choice.config.family == FAMILY_WGMMA);
    define(writer, "QUANTISED", bare_number(gemm->quantised));
    define(writer, "F32_WEIGHTS", bare_number(gemm->f32));
    define(writer, "WEIGHT_BYTES", constant(gemm->weight_bytes));
    define(writer, "SCALES_IMAGES", bare_number(gemm->scales_images));
    define(writer, "IMAGE_SHARES", constant(IMAGE_SHARES));
    define(writer, "SCALED", bare_number(gemm->scaled && writer->group->product.input != NONE));
    define(writer, "STEP_K_BLOCKS", constant(gemm->step_k_blocks));
    int staged = stage_k_blocks(gemm, gemm->tile_n);
    define(writer, "STAGE_K_BLOCKS", multiplies ? constant(staged) : word_argument(writer, staged));
    define(writer, "STEPS", word_argument(writer, gemm->plan.k_tiles));
    define(writer, "COLUMN_TILES", word_argument(writer, gemm->plan.column_tiles));
    write_column_tiles(writer, gemm->tile_n, columns_per_matrix(group), multiplies);
    if (is_convolution(group))
        write_image(writer, gemm);
}

// The columns that a block scales: as many as leave enough blocks to fill the card, or as give every thread some work.
// It takes two at least, so that neighbouring threads store whole sectors of 32 bytes.
static int block_columns(const struct gemm *gemm, int threads) {
    enum { ENOUGH_PER_SM = 8 };
    int columns = 8;
    while (columns > 2 && 4 * all_k_blocks(gemm) * columns > threads &&
           all_columns(gemm) / columns < (int64_t)ENOUGH_PER_SM * gemm->target->sm_count)
        columns /= 2;
    return columns;
}

// A few deep columns take more threads each.
static int scaling_threads(const struct gemm *gemm, int columns, int threads) {
    enum { MOST_THREADS = 1024 };
    int64_t blocks = all_columns(gemm) / columns, words = 4 * all_k_blocks(gemm);
    while (threads < MOST_THREADS && !is_convolution(gemm->group) && 2 * (int64_t)threads < words * columns &&
           blocks * threads <= (int64_t)gemm->target->sm_count * MOST_THREADS)
        threads *= 2;
    return threads;
}

static void write_copies(struct writer *writer, const struct gemm *gemm) {
    bool vary = writer->shares_formats && writer->group->product.formats[0];
    struct term copies[MAX_PARTS];
    for (int p = 0; p < writer->group->part_count; p++)
        copies[p] = p && vary ? word_argument(writer, gemm->copies[p]) : constant(gemm->copies[p]);
    define_table(writer, "PART_COPY", copies, writer->group->part_count);
}

static sinter_status lower_input(const struct gemm *gemm, struct launch_sink *sink) {
    struct writer writer;
    writer_start(&writer, gemm->target, gemm->group);
    int threads = writer_threads(&writer, 256), warps = threads / WARP;
    int64_t places = all_columns(gemm);
    int64_t blocks = divide_up(places / 8 * all_k_blocks(gemm), warps);
    write_common(&writer, gemm, false);
    write_copies(&writer, gemm);
    if (gemm->scaled) {
        int columns = block_columns(gemm, threads);
        blocks = places / columns;
        threads = writer_threads(&writer, scaling_threads(gemm, columns, threads));
        define_shared(&writer, "TOTALS", threads);
        define(&writer, "BLOCK_COLUMNS", word_argument(&writer, columns));
    }
    // A convolution's kernel is gathered by single values, which fall in fewer cache lines along a column.
    define(&writer, "TEAM_COLUMNS", constant(is_convolution(gemm->group) ? 2 : gemm->quantised ? 8 : 4));
    write_prefetch(&writer);
    define(&writer, "INPUT_BLOCKS", word_argument(&writer, blocks));
    blocks += divide_up(pieces_to_arrange(gemm), threads);
    return writer_finish(&writer, blocks, (const char *[]){gemm_order_text, gemm_input_text, NULL}, sink);
}

static sinter_status lower_image_scales(struct gemm gemm, bool combining, struct launch_sink *sink) {
    struct writer writer;
    gemm.band.rows = 0; // it takes no scratch space for an arranged image
    writer_start(&writer, gemm.target, gemm.group);
    reserve_team_space(&writer, writer_threads(&writer, IMAGE_SHARES));
    write_common(&writer, &gemm, false);
    define(&writer, "COMBINING", word_argument(&writer, combining));
    return writer_finish(&writer, image_count(&gemm) * (combining ? 1 : IMAGE_SHARES),
                         (const char *[]){image_scales_text, NULL}, sink);
}

static void write_tiles(struct writer *writer, const struct gemm *gemm) {
    define(writer, "TILE_TASKS", constant(gemm->plan.choice.config.tile_m / 2));
    define(writer, "BAND_FIRST_TASK",
           is_convolution(gemm->group) ? word_argument(writer, gemm->band.first_task) : constant(0));
    write_first_tiles(writer, &gemm->plan);
    define(writer, "SPLIT_K", word_argument(writer, gemm->plan.choice.splits));
    define(writer, "WHOLE_TILES", word_argument(writer, gemm->plan.whole_tiles));
    const struct narrowed_form *handed = &gemm->group->handed;
    bool only_dots = writer->group->product.input == NONE; // such a kernel may serve any count of parts
    if (gemm->quantised && (gemm->group->part_count == 1 || only_dots) && gemm->group->product.expert_ids == NONE) {
        if (!writer->group->handed.copies)
            write_narrowed_order(writer);
        define(writer, "HANDED_ORDER",
               word_argument(writer, gemm->group->part_count == 1 && handed->copies && handed->is_wide
                                         ? handed->run_gaps[0]
                                         : 0));
    }
    CODE(writer, gemm_tile_text);
}

// Under PDL, weights can be read early if the launch before only narrows the input, or if no graph writes them.
static bool weights_must_wait(const struct group *group) {
    bool packed = true;
    for (int matrix = 0; matrix < 2 * group->part_count; matrix++)
        packed &= product_weights(group, matrix / 2, matrix % 2)->tile > 1;
    return is_convolution(group) || (group->product.narrowed_input.copies && !packed);
}

// In the registers of two blocks on an SM. Formats that keep their high bits apart fetch half as much again as others.
static bool has_room_for_two_steps(const struct gemm *gemm, sinter_type type) {
    bool fetches_much = type == SINTER_Q3_K || type == SINTER_Q5_K || type == SINTER_Q6_K;
    return gemm->plan.choice.config.blocks_per_sm == 1 || gemm->tile_n < (fetches_much ? NARROW_TILE : WIDE_TILE);
}

// Parts of one type that are laid out alike share a main loop.
static void write_main_loops(struct writer *writer, const struct gemm *gemm) {
    struct term layouts[MAX_PARTS];
    uint64_t formats[MAX_PARTS] = {0};
    for (int p = 0; p < writer->group->part_count; p++) {
        int first = first_part_tiled_like(writer->group, p);
        layouts[p] = constant(first);
        formats[first] |= part_formats(writer, p);
    }
    define_table(writer, "PART_LAYOUT", layouts, writer->group->part_count);
    CODE(writer, "#define FOR_MAIN_LOOPS(X)");
    for (int p = 0; p < MAX_PARTS; p++)
        for (int type = 0; formats[p] >> type; type++)
            if (formats[p] >> type & 1)
                CODE(writer, " X($u, $, $)", p, type_name(type), boolean(has_room_for_two_steps(gemm, type)));
    CODE(writer, "\n");
}

// See gemm_norm.kernel. The records are counted in floats from the start of the narrowed form. A product that has
// none shares the kernel of those that do, if that leaves the epilogue to the merge.
static void write_norm_scales(struct writer *writer, const struct gemm *gemm, bool finishes) {
    const struct product *product = &gemm->group->product;
    bool has_norm = product->norm != NONE;
    bool shares = !finishes && (has_norm || product->formats[0]) && gemm->quantised && gemm->half == SINTER_BF16 &&
                  has_one_narrow_tile(gemm);
    if (!product->narrowed_input.records && !shares)
        return;
    define_shared(writer, "NORM_SCALES", gemm->tile_n);
    define(writer, "NORM_RECORDS", word_argument(writer, product->narrowed_input.records));
    define(writer, "NORM_SQUARES", word_argument(writer, narrowed_form_bytes(&product->narrowed_input) / 4));
    define(writer, "NORM_EPSILON", float_argument(writer, has_norm ? gemm->group->steps[product->norm].k[0] : 0));
    CODE(writer, gemm_norm_text);
}

static void write_norm_handover(struct writer *writer, const struct narrowed_form *form) {
    if (!form->records)
        return;
    define_shared(writer, "THREAD_SQUARES", writer->launch.threads);
    define(writer, "NORM_WEIGHTS", constant(form->operand - 1));
    define(writer, "HANDED_RECORDS", word_argument(writer, form->records));
    define(writer, "HANDED_SQUARES", word_argument(writer, narrowed_form_bytes(form) / 4));
    CODE(writer, gemm_norm_text);
}

static sinter_status lower_multiplication(const struct gemm *gemm, struct launch_sink *sink) {
    const struct kernel_config *config = &gemm->plan.choice.config;
    bool wgmma = config->family == FAMILY_WGMMA;
    // A kernel without an epilogue compiles faster, but the widest is shared with longer prompts, which need one.
    bool finishes = gemm->plan.whole_tiles || is_clustered(gemm) || gemm->tile_n == WIDEST_TILE;
    struct group_copy copy;
    struct writer writer;
    writer_start(&writer, gemm->target, finishes ? gemm->group : only_the_dots(gemm->group, &copy));
    writer_configure(&writer, &gemm->plan.choice);
    writer.launch.clustered = is_clustered(gemm);
    define_shared(&writer, "INPUTS", config->stages * stage_bytes(gemm, gemm->tile_n) / 4);
    if (wgmma)
        define_shared(&writer, "BARRIERS", (int64_t)4 * config->stages);
    define(&writer, "STAGES", constant(config->stages));
    writer.input_is_made = true;
    writer.shares_formats = writer.group->part_count > 1;
    write_common(&writer, gemm, true);
    write_copies(&writer, gemm);
    write_main_loops(&writer, gemm);
    bool by_quarters = gemm->group->product.expert_ids != NONE && gemm->tile_n >= NARROW_TILE;
    define(&writer, "BY_QUARTERS", bare_number(by_quarters));
    for (int quarters = by_quarters ? 2 : 4; wgmma && quarters <= 4; quarters++)
        write_wgmma(&writer, "multiply", gemm->tile_n * quarters / 4, ROWS_IN_REGISTERS);
    write_tiles(&writer, gemm);
    write_norm_scales(&writer, gemm, finishes);
    write_prefetch(&writer);
    define(&writer, "WEIGHTS_MUST_WAIT", bare_number(weights_must_wait(gemm->group)));
    define(&writer, "LOAD_WEIGHTS",
           literal(streams_weights(gemm, gemm->tile_n) ? "LOAD_TWO_LINES_U32X4" : "LOAD_U32X4"));
    define(&writer, "GAINS", bare_number(gemm->f32 || (gemm->quantised && gemm->half == SINTER_F16)));
    define(&writer, "FINISHES", bare_number(finishes));
    define(&writer, "STAGES_SUMS", bare_number(finishes && stages_sums(gemm)));
    define(&writer, "CAN_CLUSTER", bare_number(finishes && can_cluster(gemm)));
    define(&writer, "CLUSTERED", word_argument(&writer, is_clustered(gemm)));
    // A spare stage lets the warpgroups drift apart. The widest tiles gain more by loading further ahead, and so do
    // experts with three stages.
    bool spare =
        wgmma && gemm->tile_n < THIRD_TILE && config->stages > (gemm->group->product.expert_ids != NONE ? 3 : 2);
    define(&writer, "LEAD", constant(config->stages - 1 - spare));
    define(&writer, "WHOLE_STEPS", constant(gemm->depth % config->tile_k == 0));
    return writer_finish(&writer, gemm_blocks(&gemm->plan),
                         (const char *[]){gemm_order_text, gemm_weights_text, tensor_gemm_text, NULL}, sink);
}

// A block takes a quarter of a tile's tasks and eight columns, so that a few tiles still spread over the card.
static sinter_status lower_merge(const struct gemm *gemm, struct launch_sink *sink) {
    struct group_copy copy;
    struct writer writer;
    bool reads_weights =
        gemm->group->product.narrowed_input.records || gemm->group->product.weighs_values || !gemm->quantised;
    writer_start(&writer, gemm->target, reads_weights ? gemm->group : without_weights(gemm->group, &copy));
    writer.launch.threads = gemm->plan.choice.config.tile_m;
    writer.input_is_made = true;
    writer.shares_formats = reads_weights && gemm->group->part_count > 1;
    write_common(&writer, gemm, false);
    write_tiles(&writer, gemm);
    write_norm_handover(&writer, &gemm->group->handed);
    return writer_finish(&writer, split_tiles(&gemm->plan) * gemm->tile_n / 2, (const char *[]){gemm_merge_text, NULL},
                         sink);
}

static sinter_status lower_band(const struct gemm *gemm, struct launch_sink *sink) {
    if (!gemm->group->product.narrowed_input.copies)
        TRY(lower_input(gemm, sink));
    TRY(lower_multiplication(gemm, sink));
    return split_tiles(&gemm->plan) && !is_clustered(gemm) ? lower_merge(gemm, sink) : SINTER_OK;
}

// A convolution's `count` tiles of rows from `first`, with only the rows of its images that those read.
static struct gemm band_of(struct gemm gemm, int64_t first, int64_t count) {
    const struct window *window = &gemm.group->product.window;
    int64_t tile_m = gemm.plan.choice.config.tile_m, height = gemm.band.rows;
    int64_t top = first * tile_m / window->places[0] * window->stride[1] - window->pad[1];
    int64_t bottom = ((first + count) * tile_m - 1) / window->places[0] * window->stride[1] - window->pad[1] +
                     (window->size[1] - 1) * window->dilation[1];
    gemm.band.first_task = first * tile_m / 2;
    gemm.band.first_row = min64(max64(top, 0), height - 1);
    gemm.band.rows = max64(min64(bottom + 1, height) - gemm.band.first_row, 1);
    gemm.plan.first_tiles[1] = count;
    gemm.plan.tiles = count * gemm.plan.column_tiles;
    gemm.plan.choice.splits = gemm.ruled_splits;
    plan_split_k(&gemm.plan, gemm.depth, 1);
    return gemm;
}

// Scratch space is memory that the host has not counted on, so a large image is arranged a band at a time.
static int64_t count_bands(const struct gemm *gemm) {
    enum { PIECES_PER_SM = 1 << 16 };
    const struct window *window = &gemm->group->product.window;
    int64_t wanted = divide_up(pieces_to_arrange(gemm), (int64_t)PIECES_PER_SM * gemm->target->sm_count);
    bool rotates = gemm->group->parts[0].head_size; // a rotated pair may lie in two bands
    return wanted > 1 && !rotates ? min64(wanted, gemm->band.rows / (window->size[1] * window->dilation[1])) : 1;
}

static sinter_status lower_slice(const struct target *target, const struct group *group, struct launch_sink *sink) {
    struct gemm gemm = shape_gemm(target, group);
    if (group->product.expert_ids != NONE)
        TRY(generate_grouping(target, group, gemm.tile_n, sink));
    for (int combining = 0; gemm.scales_images && combining < 2; combining++)
        TRY(lower_image_scales(gemm, combining, sink));
    int64_t bands = count_bands(&gemm), tiles = gemm.plan.first_tiles[1];
    if (bands <= 1)
        return lower_band(&gemm, sink);
    for (int64_t first = 0, step = divide_up(tiles, bands); first < tiles; first += step) {
        struct gemm band = band_of(gemm, first, min64(step, tiles - first));
        TRY(lower_band(&band, sink));
    }
    return SINTER_OK;
}

sinter_status cuda_lower_product(const struct target *target, const struct group *group, struct launch_sink *sink) {
    return suits_tensor_cores(target, group) ? lower_in_slices(target, group, lower_slice, sink)
                                             : generate_product(target, group, sink);
}
