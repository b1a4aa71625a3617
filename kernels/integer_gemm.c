// One launch rounds the input, one multiplies, and one may add up split-K.
#include "kernels/integer_gemm.h"

#include "base/os.h"
#include "kernels/gemm_plan.h"

EMBED_TEXT(integer_tile_text, "kernels/portable/integer_tile.kernel");
EMBED_TEXT(integer_input_text, "kernels/portable/integer_input.kernel");
EMBED_TEXT(integer_step_text, "kernels/portable/integer_step.kernel");
EMBED_TEXT(integer_dot_text, "kernels/portable/integer_dot.kernel");
EMBED_TEXT(integer_gemm_text, "kernels/portable/integer_gemm.kernel");
EMBED_TEXT(integer_merge_text, "kernels/portable/integer_merge.kernel");

enum { TILE_M = 128, STEP = 128, THREADS = 256, NARROWEST_TILE = 8, WIDEST_TILE = 128 };
// See integer_tile.kernel and integer_step.kernel.
enum { RUNS = STEP / 16, WEIGHT_WORDS = RUNS * (4 * (TILE_M + 1) + 2 * (TILE_M + 4)) };

// Of a step.
static int input_words(int family, int tile_n) {
    return (5 * RUNS + RUNS / 2 + (family == FAMILY_MMA ? RUNS / 2 : 0)) * tile_n;
}

static int shared_bytes(int family, int tile_n) {
    return 4 * (WEIGHT_WORDS + input_words(family, tile_n));
}

bool suits_integer_gemm(const struct target *target, const struct group *group) {
    const struct product *product = &group->product;
    return suits_narrowing(target, group) && !product->window.size[0] &&
           is_quantised(product_weights(group, 0, 0)->type) && product->precision == PRECISION_Q8 &&
           target->max_threads >= THREADS && target->shared_bytes >= shared_bytes(FAMILY_MMA, 32);
}

static struct gemm_plan shape_gemm(const struct target *target, const struct group *group, enum family family) {
    struct candidates candidates = {0};
    int narrowest = family == FAMILY_MMA ? 4 * NARROWEST_TILE : NARROWEST_TILE;
    int widest = (int)max64(power_of_two_above(min64(columns_worth_a_tile(group), WIDEST_TILE)), narrowest);
    for (int tile_n = widest; tile_n >= max64(widest / 4, narrowest); tile_n /= 2)
        for (int other = 0; other < 2; other++) {
            bool wide_warps = family == FAMILY_MMA && (tile_n >= 64) != other;
            add_candidate(target, &candidates,
                          (struct kernel_config){family, SINTER_I8, TILE_M, tile_n, STEP, 1, THREADS >> wide_warps,
                                                 family == FAMILY_MMA ? 2 : 2 - other, shared_bytes(family, tile_n)});
        }
    struct gemm_plan plan = plan_gemm(target, group, &candidates);
    // If some SMs would have two tiles of the last wave and some one, each takes one and a share of the rest.
    int64_t sms = target->sm_count, wave = sms * plan.choice.config.blocks_per_sm;
    if (plan.tiles % wave > sms)
        wave = sms;
    // A finer format's tiles take longer, so none stays whole if a few SMs would wait for those.
    for (int p = 1; p < group->part_count; p++) {
        int64_t before = plan.first_tiles[p] * plan.column_tiles;
        wave = before < wave && 16 * before > 15 * wave ? before : wave;
    }
    plan_split_k_in_waves(&plan, group->product.depth, 1, wave);
    return plan;
}

static void start_launch(struct writer *writer, const struct gemm_plan *plan, bool multiplies) {
    const struct group *group = plan->group;
    int tile_n = plan->choice.config.tile_n, family = plan->choice.config.family;
    const struct scratch_piece pieces[] = {
        {"ROUNDED", 4 * plan->column_tiles * plan->k_tiles * input_words(family, tile_n)},
        {"COLUMN_SCALES", 4 * group->product.columns},
        {"PARTIALS", 4 * split_tiles(plan) * plan->choice.splits * TILE_M * tile_n}};
    writer_start(writer, plan->target, group);
    write_gemm_scratch(writer, plan, pieces, COUNT_OF(pieces));
    write_product(writer, word_argument(writer, group->product.depth));
    write_column_tiles(writer, tile_n, columns_per_matrix(group), multiplies);
    write_first_tiles(writer, plan);
    define(writer, "STEPS", word_argument(writer, plan->k_tiles));
    define(writer, "SPLIT_K", word_argument(writer, plan->choice.splits));
    define(writer, "WHOLE_TILES", word_argument(writer, plan->whole_tiles));
    define(writer, "FOR_TENSOR_CORES", boolean(family == FAMILY_MMA));
    CODE(writer, integer_tile_text);
}

sinter_status lower_integer_gemm(const struct target *target, const struct group *group, enum family family,
                                 void (*write_multiplication)(struct writer *writer), struct launch_sink *sink) {
    struct gemm_plan plan = shape_gemm(target, group, family);
    int tile_n = plan.choice.config.tile_n;
    if (group->product.expert_ids != NONE)
        TRY(generate_grouping(target, group, tile_n, sink));

    struct writer writer;
    start_launch(&writer, &plan, false);
    reserve_team_space(&writer, writer_threads(&writer, group->product.depth > 2048 ? 128 : 64));
    TRY(writer_finish(&writer, plan.column_tiles * tile_n, (const char *[]){integer_input_text, NULL}, sink));

    start_launch(&writer, &plan, true);
    writer_configure(&writer, &plan.choice);
    define_shared(&writer, "WEIGHTS", WEIGHT_WORDS);
    define_shared(&writer, "INPUTS", input_words(family, tile_n));
    define(&writer, "WHOLE_STEPS", boolean(group->product.depth % STEP == 0));
    // Beside the widest tile's sums, several parts' packed dots leave no registers for the next step's weights.
    define(&writer, "FETCHES_AHEAD", boolean(family == FAMILY_MMA || group->part_count == 1 || tile_n < WIDEST_TILE));
    CODE(&writer, integer_step_text);
    write_multiplication(&writer);
    TRY(writer_finish(&writer, gemm_blocks(&plan), (const char *[]){integer_gemm_text, NULL}, sink));
    if (!split_tiles(&plan))
        return SINTER_OK;

    start_launch(&writer, &plan, false);
    int64_t blocks = split_tiles(&plan) * TILE_M / 2 * tile_n / writer_threads(&writer, THREADS);
    return writer_finish(&writer, blocks, (const char *[]){integer_merge_text, NULL}, sink);
}

static void write_dots(struct writer *writer) {
    CODE(writer, integer_dot_text);
}

static sinter_status lower_slice(const struct target *target, const struct group *group, struct launch_sink *sink) {
    return lower_integer_gemm(target, group, FAMILY_QUANTISED, write_dots, sink);
}

sinter_status generate_integer_gemm(const struct target *target, const struct group *group, struct launch_sink *sink) {
    return lower_in_slices(target, group, lower_slice, sink);
}
