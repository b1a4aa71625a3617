#include "cuda/gemm_shapes.h"

#include "kernels/gemm_plan.h"

#include <math.h>

enum { SIDE = 128 }; // a tile's rows, and a step's depth

// In microseconds, as fitted to 33 products of diffusion models and encoders on an H200. Only their ratios matter.
// Those that grow with a tile are for a width of SIDE.
static const double STEP_WITHOUT_A_NEIGHBOUR = 0.25;
static const double EPILOGUE = 1.7, SHARED_EPILOGUE = 1, TRADING_SUMS = 2;
static const double MERGE_LAUNCH = 2.4, MERGE_OF_A_WAVE = 2.8, SPLITTING_A_LAST_WAVE = 3;
// The second is fitted to language models' prompts.
static const struct step_costs { double weights, columns; } plain = {0.45, 0.28}, quantised = {0.37, 0.46};

// Of an SM that has this many blocks.
static double time_of_steps(struct step_costs costs, struct gemm_shape shape, int64_t blocks, double steps) {
    double lone = (double)(blocks % shape.blocks_per_sm) * STEP_WITHOUT_A_NEIGHBOUR;
    return steps * ((double)blocks * (costs.weights + costs.columns * shape.tile_n / SIDE) + lone);
}

// Only the tiles after the last full wave are split.
static double estimate_time(struct step_costs costs, struct gemm_shape shape, int64_t tiles, int64_t sms,
                            double steps) {
    int64_t split = shape.splits > 1 ? tiles % (sms * shape.blocks_per_sm) : 0;
    int64_t wholes = divide_up(tiles - split, sms), shares = divide_up(split * shape.splits, sms);
    double width = (double)shape.tile_n / SIDE,
           epilogue = width * (shape.blocks_per_sm == 1 ? EPILOGUE : SHARED_EPILOGUE);
    double time = time_of_steps(costs, shape, wholes, steps) +
                  time_of_steps(costs, shape, shares, ceil(steps / shape.splits)) + (double)wholes * epilogue;
    if (!split)
        return time;
    if (shape.splits == 2 && !wholes)
        return time + (double)shares * epilogue / 2 + width * TRADING_SUMS;
    return time + MERGE_LAUNCH + MERGE_OF_A_WAVE * width * (double)(split * shape.splits) / (double)sms +
           (wholes ? SPLITTING_A_LAST_WAVE : 0);
}

struct contest {
    struct step_costs costs;
    int64_t sms, depth;
    struct gemm_shape best;
    double least;
};

static void try_splits(struct contest *contest, struct gemm_shape shape, int64_t tiles) {
    enum { SHALLOWEST_SPLIT = 256, MOST_SPLITS = 16 };
    int64_t wave = contest->sms * shape.blocks_per_sm;
    int64_t most =
        tiles % wave ? min64(min64(wave / (tiles % wave), contest->depth / SHALLOWEST_SPLIT), MOST_SPLITS) : 1;
    for (; shape.splits <= max64(most, 1); shape.splits++) {
        double time = estimate_time(contest->costs, shape, tiles, contest->sms, (double)contest->depth / SIDE);
        contest->best = time < contest->least ? shape : contest->best;
        contest->least = fmin(time, contest->least);
    }
}

struct gemm_shape fastest_plain_shape(const struct target *target, const struct group *group, int64_t depth) {
    enum { FEWEST_FILTERS = 64, FEWEST_TOKENS = 1024 };
    static const struct gemm_shape shapes[] = {{256, 1, 1}, {176, 1, 1}, {160, 1, 1}, {160, 2, 1},
                                               {128, 1, 1}, {128, 2, 1}, {64, 1, 1}};
    struct contest contest = {plain, target->sm_count, depth, .least = INFINITY};
    if (columns_per_matrix(group) < (is_convolution(group) ? FEWEST_FILTERS : FEWEST_TOKENS))
        return contest.best;
    for (const struct gemm_shape *shape = shapes; shape < shapes + COUNT_OF(shapes); shape++)
        // Patches leave no registers for two blocks of wider tiles.
        if (!is_convolution(group) || shape->blocks_per_sm == 1 || shape->tile_n <= SIDE)
            try_splits(&contest, *shape, count_gemm_tiles(group, SIDE, shape->tile_n));
    return contest.best;
}

struct gemm_shape fastest_prompt_shape(const struct target *target, const struct group *group, int64_t depth) {
    static const struct gemm_shape shapes[] = {{256, 1, 1}, {176, 1, 1}, {128, 1, 1}};
    struct contest contest = {quantised, target->sm_count, depth, .least = INFINITY};
    int64_t widest = shapes[0].tile_n, columns = round_up(columns_per_matrix(group), widest);
    int64_t row_tiles = count_gemm_tiles(group, SIDE, (int)widest) / (columns / widest);
    for (const struct gemm_shape *shape = shapes; shape < shapes + COUNT_OF(shapes); shape++)
        if (row_tiles * divide_up(columns, shape->tile_n) <= target->sm_count)
            try_splits(&contest, *shape, row_tiles * divide_up(columns, shape->tile_n));
    return contest.best;
}
