#include "cuda/gemm_shapes.h"

#include "kernels/gemm_plan.h"

#include <math.h>

enum { SIDE = 128 }; // a tile's rows, and a step's depth

// In microseconds, as fitted to 33 products of diffusion models and encoders on an H200. Only their ratios matter.
// Those that grow with a tile are for a width of SIDE.
static const double STEP_OF_WEIGHTS = 0.45, STEP_OF_COLUMNS = 0.28, STEP_WITHOUT_A_NEIGHBOUR = 0.25;
static const double EPILOGUE = 1.7, SHARED_EPILOGUE = 1, TRADING_SUMS = 2;
static const double MERGE_LAUNCH = 2.4, MERGE_OF_A_WAVE = 2.8, SPLITTING_A_LAST_WAVE = 3;

// Of an SM that has this many blocks.
static double time_of_steps(struct gemm_shape shape, int64_t blocks, double steps) {
    double lone = (double)(blocks % shape.blocks_per_sm) * STEP_WITHOUT_A_NEIGHBOUR;
    return steps * ((double)blocks * (STEP_OF_WEIGHTS + STEP_OF_COLUMNS * shape.tile_n / SIDE) + lone);
}

// Only the tiles after the last full wave are split.
static double estimate_time(struct gemm_shape shape, int64_t tiles, int64_t sms, double steps) {
    int64_t split = shape.splits > 1 ? tiles % (sms * shape.blocks_per_sm) : 0;
    int64_t wholes = divide_up(tiles - split, sms), shares = divide_up(split * shape.splits, sms);
    double width = (double)shape.tile_n / SIDE,
           epilogue = width * (shape.blocks_per_sm == 1 ? EPILOGUE : SHARED_EPILOGUE);
    double time = time_of_steps(shape, wholes, steps) + time_of_steps(shape, shares, ceil(steps / shape.splits)) +
                  (double)wholes * epilogue;
    if (!split)
        return time;
    if (shape.splits == 2 && !wholes)
        return time + (double)shares * epilogue / 2 + width * TRADING_SUMS;
    return time + MERGE_LAUNCH + MERGE_OF_A_WAVE * width * (double)(split * shape.splits) / (double)sms +
           (wholes ? SPLITTING_A_LAST_WAVE : 0);
}

struct gemm_shape fastest_shape(const struct target *target, const struct group *group, int64_t depth) {
    enum { FEWEST_FILTERS = 64, FEWEST_TOKENS = 1024, SHALLOWEST_SPLIT = 256, MOST_SPLITS = 16 };
    static const struct gemm_shape tiles[] = {{256, 1, 1}, {176, 1, 1}, {160, 1, 1}, {160, 2, 1},
                                              {128, 1, 1}, {128, 2, 1}, {64, 1, 1}};
    struct gemm_shape best = {0};
    if (!(target->features & FEATURE_WGMMA) || group->product.expert_ids != NONE ||
        columns_per_matrix(group) < (is_convolution(group) ? FEWEST_FILTERS : FEWEST_TOKENS))
        return best;
    double least = INFINITY;
    for (int i = 0; i < COUNT_OF(tiles); i++) {
        struct gemm_shape shape = tiles[i];
        // Patches leave no registers for that.
        if (is_convolution(group) && shape.blocks_per_sm == 2 && shape.tile_n > SIDE)
            continue;
        int64_t count = count_gemm_tiles(group, SIDE, shape.tile_n),
                wave = (int64_t)target->sm_count * shape.blocks_per_sm;
        int64_t most = count % wave ? min64(min64(wave / (count % wave), depth / SHALLOWEST_SPLIT), MOST_SPLITS) : 1;
        for (; shape.splits <= max64(most, 1); shape.splits++) {
            double time = estimate_time(shape, count, target->sm_count, (double)depth / SIDE);
            best = time < least ? shape : best;
            least = fmin(time, least);
        }
    }
    return best;
}
