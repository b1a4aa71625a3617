#include "kernels/gemm_plan.h"

bool suits_narrowing(const struct target *target, const struct group *group) {
    const struct product *product = &group->product;
    return product->depth > 0 && product->precision != PRECISION_F32 &&
           (is_gemm(group) || (product->expert_ids == NONE && matvec_is_slower(target, group)));
}

bool weights_are_tiled_alike(const struct operand *a, const struct operand *b) {
    return a->tile == b->tile && rows_start_tiles(a) == rows_start_tiles(b) &&
           rows_are_aligned(a, 8) == rows_are_aligned(b, 8);
}

int first_part_tiled_like(const struct group *group, int part) {
    int first = 0;
    while (!weights_are_tiled_alike(product_weights(group, first, 0), product_weights(group, part, 0)) ||
           !weights_are_tiled_alike(product_weights(group, first, 1), product_weights(group, part, 1)))
        first++;
    return first;
}

// A tile has the rows of one part.
static int64_t count_row_tiles(const struct group *group, int parts, int tile_m) {
    int64_t tiles = 0;
    for (int p = 0; p < parts; p++)
        tiles += divide_up(part_tasks(&group->parts[p]), tile_m / 2);
    return tiles;
}

int64_t count_gemm_tiles(const struct group *group, int tile_m, int tile_n) {
    return count_row_tiles(group, group->part_count, tile_m) * count_column_tiles(group, tile_n);
}

struct gemm_plan plan_gemm(const struct target *target, const struct group *group,
                           const struct candidates *candidates) {
    struct gemm_plan plan = {.target = target, .group = group};
    plan.choice = choose_config(target, product_problem(group), candidates);
    for (int p = 1; p <= group->part_count; p++)
        plan.first_tiles[p] = count_row_tiles(group, p, plan.choice.config.tile_m);
    plan.column_tiles = count_column_tiles(group, plan.choice.config.tile_n);
    plan.tiles = plan.whole_tiles = plan.first_tiles[group->part_count] * plan.column_tiles;
    return plan;
}

enum { MAX_SPLITS = 16 };

// The time of the last wave, in units of one block's step along the depth.
static double estimate_time(const struct gemm_plan *plan, int64_t wave, int splits) {
    const double start_and_end = 1.5, merging = 2;
    return (double)divide_up(split_tiles(plan) * splits, wave) *
           ((double)divide_up(plan->k_tiles, splits) + start_and_end + (splits > 1) * merging);
}

static int64_t best_splits(const struct gemm_plan *plan, int64_t wave) {
    int min_depth = plan->target->thresholds->min_split_depth, best = 1;
    if (min_depth) {
        int64_t splits = min64(wave / split_tiles(plan), plan->k_tiles * plan->choice.config.tile_k / min_depth);
        return plan->whole_tiles && splits < MIN_LAST_WAVE_SPLITS ? 1 : splits;
    }
    for (int splits = 2; splits <= min64(plan->k_tiles, MAX_SPLITS); splits++)
        if (estimate_time(plan, wave, splits) < estimate_time(plan, wave, best))
            best = splits;
    return best;
}

void plan_split_k(struct gemm_plan *plan, int64_t depth, int64_t grain) {
    plan_split_k_in_waves(plan, depth, grain, (int64_t)plan->target->sm_count * plan->choice.config.blocks_per_sm);
}

void plan_split_k_in_waves(struct gemm_plan *plan, int64_t depth, int64_t grain, int64_t wave) {
    struct config_choice *choice = &plan->choice;
    plan->k_tiles = divide_up(depth, choice->config.tile_k);
    plan->whole_tiles = plan->tiles / wave * wave / grain * grain;
    // Splitting more than a wave would gain nothing, and take scratch space without bound.
    bool may_split = split_tiles(plan) && split_tiles(plan) <= wave;
    // How many of the experts' tiles are used is not known, so neither is where their last wave starts.
    may_split &= plan->group->product.expert_ids == NONE || !plan->whole_tiles;
    int64_t splits = !may_split ? 1 : choice->splits == ANY ? best_splits(plan, wave) : choice->splits;
    choice->splits = (int)max64(min64(splits, min64(plan->k_tiles, MAX_SPLITS)), 1);
    if (choice->splits == 1)
        plan->whole_tiles = plan->tiles;
}

int64_t write_gemm_scratch(struct writer *writer, const struct gemm_plan *plan, const struct scratch_piece *pieces,
                           int count) {
    int64_t offset =
        plan->group->product.expert_ids != NONE ? grouped_bytes(plan->group, plan->choice.config.tile_n) : 0;
    for (const struct scratch_piece *piece = pieces; piece < pieces + count; offset += piece++->bytes) {
        offset = round_up(offset, SCRATCH_ALIGNMENT);
        define(writer, piece->name, constant(bind_scratch(writer, offset, piece->bytes, true)));
    }
    return round_up(offset, SCRATCH_ALIGNMENT);
}

void write_first_tiles(struct writer *writer, const struct gemm_plan *plan) {
    struct term first_tiles[MAX_PARTS + 1] = {constant(0)};
    for (int p = 1; p <= writer->group->part_count; p++)
        first_tiles[p] = word_argument(writer, plan->first_tiles[min64(p, plan->group->part_count)]);
    define_table(writer, "FIRST_TILE", first_tiles, writer->group->part_count + 1);
}

static void keep_step(const struct group *group, int *step, struct group *kept) {
    if (*step == NONE)
        return;
    kept->steps[kept->step_count] = group->steps[*step];
    kept->steps[kept->step_count].operand = kept->step_count;
    kept->operands[kept->operand_count++] = group->operands[group->steps[*step].operand];
    *step = kept->step_count++;
}

// Empty parts make the other products of a layer look like q, k and v, and every part may have any of their formats.
static void generalise_parts(struct group *kept) {
    enum { USUAL_PARTS = 3 };
    uint64_t formats = 0;
    for (int p = 0; p < kept->part_count; p++)
        formats |= kept->product.formats[p];
    for (; formats && kept->part_count < USUAL_PARTS; kept->part_count++) {
        kept->parts[kept->part_count] = kept->parts[0];
        kept->parts[kept->part_count].row_length = 0;
    }
    for (int p = 0; p < kept->part_count; p++) {
        kept->product.formats[p] = formats;
        if (kept->parts[p].rope.mode == SINTER_ROPE_ADJACENT) // its pairs are those of any part
            kept->parts[p].head_size = 0;
    }
}

const struct group *only_the_dots(const struct group *group, struct group_copy *copy) {
    enum { PREFETCHED_OPERANDS = 5 };
    if (group->product.window.size[0])
        return group;
    struct group *kept = &copy->group;
    *kept = *group;
    kept->steps = copy->steps;
    kept->operands = copy->operands;
    kept->step_count = kept->operand_count = kept->handed.copies = kept->handed.records = 0;
    kept->product.input = kept->product.norm = NONE;
    keep_step(group, &kept->product.expert_ids, kept);
    generalise_parts(kept);
    for (int matrix = 0; matrix < 2 * kept->part_count; matrix++)
        keep_step(group, &kept->parts[matrix / 2].dots[matrix % 2], kept);
    // Its blocks still prefetch for the merge, whose own start too late. A fixed count of operands keeps the text
    // alike.
    const struct operand *next = group->operands, *end = next + group->operand_count;
    for (int slot = 0; slot < PREFETCHED_OPERANDS; slot++) {
        while (next < end && !suits_prefetch(next))
            next++;
        struct operand *operand = &kept->operands[kept->operand_count++];
        *operand = (struct operand){.type = SINTER_F32, .access = ACCESS_READ_ANY, .tile = 1};
        if (next < end) {
            operand->region = next->region;
            operand->leaf = next++->leaf;
        }
    }
    return kept;
}

const struct group *without_weights(const struct group *group, struct group_copy *copy) {
    copy_group(group, copy);
    for (int matrix = 0; matrix < 2 * group->part_count; matrix++) {
        struct operand *weights = &copy->operands[product_weights(group, matrix / 2, matrix % 2) - group->operands];
        weights->type = SINTER_F16;
        weights->tile = 1;
    }
    return &copy->group;
}

sinter_status lower_columns(const struct target *target, const struct group *group, int64_t most, group_lowering *lower,
                            struct launch_sink *sink) {
    enum { WIDEST_TILE = 256 };
    int64_t columns = group->product.columns;
    if (columns <= most)
        return lower(target, group, sink);
    // A slice holds whole runs of the columns that share a matrix, or lies within one.
    int64_t shared = columns_per_matrix(group), unit = shared, span = columns;
    if (shared > most || group->product.expert_ids != NONE) {
        span = shared > most ? shared : columns;
        for (unit = WIDEST_TILE; unit > most;)
            unit /= 2;
    }
    int64_t units = divide_up(span, unit), step = divide_up(units, divide_up(units, most / unit)) * unit;
    struct group slice = *group;
    struct product *product = &slice.product;
    product->all_columns = max64(product->all_columns, columns);
    for (int64_t first = 0; first < columns; first += product->columns) {
        product->first_column = group->product.first_column + first;
        product->columns = min64(step, span - first % span);
        TRY(lower(target, &slice, sink));
    }
    return SINTER_OK;
}

static int64_t most_slice_columns(const struct group *group) {
    enum { MOST_BYTES = 128 << 20, FEWEST_COLUMNS = 8 };
    return max64(MOST_BYTES / 2 / group->product.depth, FEWEST_COLUMNS);
}

bool is_sliced(const struct group *group) {
    return group->product.columns > most_slice_columns(group) && !group->product.window.size[0];
}

sinter_status lower_in_slices(const struct target *target, const struct group *group, group_lowering *lower,
                              struct launch_sink *sink) {
    return is_sliced(group) ? lower_columns(target, group, most_slice_columns(group), lower, sink)
                            : lower(target, group, sink);
}
