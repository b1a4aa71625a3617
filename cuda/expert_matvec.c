// The launch for experts that have a few columns each.
#include "cuda/lower.h"

#include "base/os.h"

EMBED_TEXT(expert_matvec_text, "cuda/expert_matvec.kernel");
extern const char gemm_order_text[], gemm_weights_text[];

enum { TILE_COLUMNS = 8, STEP = 256, FEWEST_COLUMNS = 20, MOST_COLUMNS = 1024, MOST_EXPERTS = 1024, THREADS = 256 };

static int64_t input_words(const struct group *group) {
    return TILE_COLUMNS * round_up(group->product.depth, STEP) / 2;
}

static int64_t shared_bytes(const struct group *group, int threads) {
    return 4 * (input_words(group) + 2L * MOST_COLUMNS + round_up(group->product.experts, WARP) +
                (int64_t)threads / WARP * TILE_COLUMNS);
}

// Where few columns meet at an expert, a mat-vec for each starts sooner. Where many do, a GEMM's tiles are wider.
bool suits_expert_matvec(const struct target *target, const struct group *group) {
    const struct product *product = &group->product;
    if (group->anchor != ANCHOR_PRODUCT || product->expert_ids == NONE || !(target->features & FEATURE_MMA_BF16))
        return false;
    return group->part_count == 1 && is_quantised(product_weights(group, 0, 0)->type) && product->norm == NONE &&
           product->precision == PRECISION_Q8 && product->depth > 0 && product->experts <= MOST_EXPERTS &&
           product->columns >= FEWEST_COLUMNS && 2 * product->columns > product->experts &&
           product->columns <= MOST_COLUMNS && columns_worth_a_tile(group) <= TILE_COLUMNS &&
           shared_bytes(group, 2 * THREADS) <= target->shared_bytes;
}

static struct config_choice choose_blocks(const struct target *target, const struct group *group) {
    static const struct { int threads, blocks_per_sm; } shapes[] = {{THREADS, 2}, {2 * THREADS, 1}};
    struct candidates candidates = {0};
    // Half of an SM's shared memory stays L1 cache, for the weights.
    bool two_fit = shared_bytes(group, THREADS) <= shared_budget(target, 4);
    for (int i = !two_fit; i < COUNT_OF(shapes); i++)
        add_candidate(target, &candidates,
                      (struct kernel_config){FAMILY_DECODE, SINTER_BF16, shapes[i].threads / 2, TILE_COLUMNS, STEP, 1,
                                             shapes[i].threads, shapes[i].blocks_per_sm,
                                             (int)shared_bytes(group, shapes[i].threads)});
    struct config_choice choice = choose_config(target, tiled_problem(group), &candidates);
    choice.splits = 1;
    return choice;
}

sinter_status cuda_lower_expert_matvec(const struct target *target, const struct group *group,
                                       struct launch_sink *sink) {
    const struct product *product = &group->product;
    struct config_choice choice = choose_blocks(target, group);
    int64_t tile_jobs = divide_up(product_tasks(group), choice.config.tile_m / 2);
    int64_t blocks = min64((int64_t)target->sm_count * choice.config.blocks_per_sm, product->columns * tile_jobs);
    struct writer writer;
    writer_start(&writer, target, group);
    writer_configure(&writer, &choice);
    define_shared(&writer, "INPUTS", input_words(group));
    define_shared(&writer, "OWNERS", MOST_COLUMNS);
    define_shared(&writer, "TILES", MOST_COLUMNS);
    define_shared(&writer, "COUNTS", round_up(product->experts, WARP));
    define_shared(&writer, "LISTS", (int64_t)choice.config.threads / WARP * TILE_COLUMNS);
    write_product(&writer, constant(product->depth));
    write_mma(&writer, SINTER_BF16, false);
    define(&writer, "QUANTISED", bare_number(true));
    define(&writer, "STEP_K_BLOCKS", constant(STEP / 64));
    define(&writer, "STEPS", constant(divide_up(product->depth, STEP)));
    define(&writer, "WHOLE_STEPS", constant(product->depth % STEP == 0));
    define(&writer, "COUNTED", constant(round_up(product->experts, WARP)));
    define(&writer, "TILE_JOBS", constant(tile_jobs));
    define(&writer, "ALL_COLUMNS", word_argument(&writer, product->columns));
    define(&writer, "BLOCKS", word_argument(&writer, blocks));
    return writer_finish(&writer, blocks,
                         (const char *[]){gemm_order_text, gemm_weights_text, expert_matvec_text, NULL}, sink);
}
