// Launches for attention on tensor cores.
#include "cuda/lower.h"

#include "base/os.h"
#include "kernels/attention_plan.h"

EMBED_TEXT(attention_merge_text, "cuda/attention_merge.kernel");
EMBED_TEXT(tensor_attention_text, "cuda/attention.kernel");
EMBED_TEXT(decode_attention_text, "cuda/attention_decode.kernel");
EMBED_TEXT(warp_attention_text, "cuda/attention_warps.kernel");
EMBED_TEXT(warpgroup_attention_text, "cuda/attention_warpgroups.kernel");

enum { SMALL_HEAD = 128, LARGEST_IN_REGISTERS = 256, FEW_QUERIES = 8, FEW_ROWS = 64, PANEL = 64 };
enum { SPARE_BYTES = MAX_SPLIT_KEYS / 8 + MAX_SPLIT_KEYS / 16 / 8 + 256 }; // for the bitmaps and barriers

static int64_t padded_head(const struct attention_plan *plan) {
    return round_up(plan->k->ne[0], 16);
}

static int v_slice(const struct attention_plan *plan) {
    return (int)round_up(divide_up(round_up(plan->v->ne[0], 16), plan->v_slices), 16);
}

// Whether it can go straight into shared memory.
static bool is_direct(const struct group *group, int cache) {
    const struct operand *operand = &group->operands[cache];
    return group->attention.copies || (operand->type == SINTER_F16 && rows_are_vectors(operand));
}

// The widest copy that the cache's rows are aligned to, or 0 if attention_decode.kernel cannot read them.
static int copy_grain(const struct operand *cache) {
    const struct type_info *type = type_info(cache->type);
    bool readable = is_float(cache->type) ? type->bytes < 4 : type->block == 32 && !may_vanish_in_f16(cache->type);
    int64_t all = cache->region.offset | cache->ne[0] / type->block * type->bytes;
    for (int d = 1; d < 4; d++)
        all |= cache->ne[d] > 1 ? cache->stride[d] / type->block * type->bytes : 0;
    return readable && cache->tile == 1 && cache->stride[0] == 1 && all % 4 == 0 ? (int)min64(all & -all, 16) : 0;
}

// In words. An odd number of vectors spreads the rows over the banks.
static int64_t row_pitch(const struct operand *cache) {
    const struct type_info *type = type_info(cache->type);
    return 4 * (divide_up(cache->ne[0] / type->block * type->bytes, 16) | 1);
}

static bool has_q_in_registers(const struct attention_plan *plan, const struct kernel_config *config) {
    return config->family == FAMILY_MMA && padded_head(plan) <= SMALL_HEAD;
}

static int64_t query_words(const struct attention_plan *plan, const struct kernel_config *config) {
    if (config->family == FAMILY_DECODE || has_q_in_registers(plan, config))
        return 0;
    return round_up(padded_head(plan), config->family == FAMILY_WGMMA ? PANEL : 16) / 2 * config->tile_m;
}

// A decoding warp has stages of its own, whose place its results then take.
static int64_t warp_words(const struct attention_plan *plan, const struct kernel_config *config) {
    return max64((int64_t)config->stages * config->tile_n * (row_pitch(plan->k) + row_pitch(plan->v)),
                 config->tile_m * (plan->v->ne[0] + 4));
}

// With wgmma, keys and values take a stage each.
static int64_t pipeline_words(const struct attention_plan *plan, const struct kernel_config *config) {
    if (config->family == FAMILY_DECODE)
        return config->threads / WARP * warp_words(plan, config);
    if (config->family == FAMILY_WGMMA)
        return round_up(max64(padded_head(plan), v_slice(plan)), PANEL) / 2 * config->tile_n * config->stages;
    return (padded_head(plan) + v_slice(plan)) / 2 * (config->tile_n + 1) * config->stages;
}

// Gives up stages, or decoding warps, until the block fits.
static void add_tile(const struct attention_plan *plan, struct kernel_config config, int min_stages,
                     struct candidates *candidates) {
    config.operand_type = SINTER_F16;
    config.tile_k = (int)min64(padded_head(plan), INT32_MAX);
    while (config.threads && config.stages >= min_stages) {
        int64_t bytes = 4 * (pipeline_words(plan, &config) + query_words(plan, &config)) + SPARE_BYTES;
        if (bytes <= plan->target->shared_bytes) {
            config.shared_bytes = (int)bytes;
            add_candidate(plan->target, candidates, config);
            return;
        }
        if (config.family == FAMILY_DECODE)
            config.threads -= WARP;
        else
            config.stages--;
    }
}

static struct kernel_config tile(enum family family, int tile_m, int tile_n, int stages, int threads) {
    return (struct kernel_config){.family = family,
                                  .tile_m = tile_m,
                                  .tile_n = tile_n,
                                  .stages = stages,
                                  .threads = threads,
                                  .blocks_per_sm = threads <= WARPGROUP ? 2 : 1};
}

static bool can_decode(const struct attention_plan *plan) {
    int64_t k_size = plan->k->ne[0], v_size = plan->v->ne[0];
    return gqa_rows(plan) <= 16 && copy_grain(plan->k) && copy_grain(plan->v) && k_size % 32 == 0 &&
           k_size <= LARGEST_IN_REGISTERS && (v_size == 64 || v_size == 128 || v_size == 256);
}

static bool plan_tiles(const struct target *target, const struct group *group, struct attention_plan *plan) {
    struct candidates candidates = {0};
    *plan = start_attention_plan(target, group, LARGEST_IN_REGISTERS);
    bool few = gqa_rows(plan) <= FEW_ROWS, small = max64(padded_head(plan), v_slice(plan)) <= SMALL_HEAD;
    for (int warps = 8; can_decode(plan) && warps >= 4; warps /= 2)
        add_tile(plan, tile(FAMILY_DECODE, 16, 16, 2, warps * WARP), 2, &candidates);
    if ((target->features & FEATURE_WGMMA) && !few && tiles_are_f16(group) && plan->v_slices == 1)
        add_tile(plan, tile(FAMILY_WGMMA, WARPGROUP, small ? 128 : 64, 6, 3 * WARPGROUP), 4, &candidates);
    for (int tile_m = few || padded_head(plan) > SMALL_HEAD ? FEW_ROWS : 2 * FEW_ROWS; tile_m >= FEW_ROWS; tile_m /= 2)
        for (int tile_n = 64; tile_n >= 32; tile_n /= 2)
            for (int stages = 3; stages >= 2; stages--)
                add_tile(plan, tile(FAMILY_MMA, tile_m, tile_n, stages, 2 * tile_m), 2, &candidates);
    // Wide heads fit a small card only with fewer keys in a tile, or fewer rows too.
    for (int tile_m = FEW_ROWS; !candidates.count && tile_m >= 32; tile_m /= 2)
        add_tile(plan, tile(FAMILY_MMA, tile_m, 16, 3, 2 * tile_m), 2, &candidates);
    return plan_attention(plan, &candidates, true);
}

static void define_rows(struct writer *writer, const char *name, int slot) {
    const struct operand *cache = &writer->group->operands[slot];
    CODE(writer, "#define $_GRAIN $u\n#define $_PITCH $u\n", name, copy_grain(cache), name, row_pitch(cache));
    CODE(writer, "#define $_BLOCK $u\n#define $_BLOCK_BYTES $u\n", name, type_info(cache->type)->block, name,
         type_info(cache->type)->bytes);
}

static sinter_status lower_pass(const struct attention_plan *plan, bool merging, struct launch_sink *sink) {
    const struct group *group = plan->group;
    const struct attention *attention = &group->attention;
    const struct kernel_config *config = &plan->choice.config;
    bool wgmma = config->family == FAMILY_WGMMA, decodes = config->family == FAMILY_DECODE;
    struct writer writer;
    writer_start(&writer, plan->target, group);
    writer_configure(&writer, &plan->choice);
    writer.launch.blocks_per_sm = 1; // two blocks of four warps have all the registers that threads can use
    define_shared(&writer, "TILES", pipeline_words(plan, config));
    define_shared(&writer, "QUERIES", query_words(plan, config));
    define_shared(&writer, "OPEN", MAX_SPLIT_KEYS / 32);
    define_shared(&writer, "MIXED", MAX_SPLIT_KEYS / 16 / 32);
    define_shared(&writer, "BARRIERS", 4 * config->stages + 2);
    define(&writer, "STAGES", constant(config->stages));
    write_attention(&writer, plan->choice.splits, merging);
    write_exact_attention(&writer, true);
    write_mma(&writer, SINTER_F16, wgmma);
    if (wgmma) {
        write_wgmma(&writer, "multiply_keys", config->tile_n, ROWS_DESCRIBED);
        write_wgmma(&writer, "multiply_values", v_slice(plan), COLUMNS_TRANSPOSED);
    }
    define(&writer, "DECODES", bare_number(decodes));
    if (decodes) {
        define(&writer, "WARP_WORDS", constant(warp_words(plan, config)));
        define_rows(&writer, "K", attention->k);
        define_rows(&writer, "V", attention->v);
    }
    define(&writer, "TILE_ROWS", constant(config->tile_m));
    define(&writer, "TILE_KEYS", constant(config->tile_n));
    define(&writer, "V_SLICE", constant(v_slice(plan)));
    define(&writer, "Q_IN_REGISTERS", constant(has_q_in_registers(plan, config)));
    define(&writer, "K_DIRECT", constant(is_direct(group, attention->k)));
    define(&writer, "V_DIRECT", constant(is_direct(group, attention->v)));
    define(&writer, "RESULT_IN_PAIRS", constant(rows_are_aligned(&group->operands[attention->result], 2)));
    bool aligned = attention->mask != NONE && rows_are_aligned(&group->operands[attention->mask], 8);
    define(&writer, "MASK_IS_ALIGNED", boolean(aligned));
    define(&writer, "GQA_HEADS", word_argument(&writer, plan->gqa));
    define(&writer, "KV_HEADS", word_argument(&writer, plan->kv_heads));
    define(&writer, "QUERY_COUNT", word_argument(&writer, plan->queries));
    const char *kind = decodes ? decode_attention_text : wgmma ? warpgroup_attention_text : warp_attention_text;
    return writer_finish(&writer, merging ? merging_blocks(&writer) : plan->blocks * plan->choice.splits,
                         (const char *[]){tensor_attention_text, kind, NULL}, sink);
}

static sinter_status lower_merge(const struct attention_plan *plan, struct launch_sink *sink) {
    struct writer writer;
    writer_start(&writer, plan->target, plan->group);
    writer_threads(&writer, 256);
    write_attention(&writer, plan->choice.splits, true);
    return writer_finish(&writer, merging_blocks(&writer), (const char *[]){attention_merge_text, NULL}, sink);
}

static sinter_status lower_round(const struct target *target, const struct group *group, struct launch_sink *sink) {
    struct attention_plan plan;
    plan_tiles(target, group, &plan);
    TRY(lower_pass(&plan, false, sink));
    if (!needs_merging(group, plan.choice.splits))
        return SINTER_OK;
    return plan.queries > FEW_QUERIES ? lower_merge(&plan, sink) : lower_pass(&plan, true, sink);
}

sinter_status cuda_lower_attention(const struct target *target, const struct group *group, struct launch_sink *sink) {
    enum { MIN_COPYING_TILES = 4 };
    struct attention_plan plan;
    // A few queries on an F32 cache are bound by memory, and the portable kernel narrows nothing.
    if (!plan_tiles(target, group, &plan) ||
        ((plan.k->type == SINTER_F32 || plan.v->type == SINTER_F32) && plan.queries <= FEW_QUERIES))
        return generate_attention(target, group, sink);
    bool copying = !tiles_are_f16(group) && plan.row_tiles >= MIN_COPYING_TILES;
    // For a few queries and a short cache, latency is all. The kernel for longer caches is compiled now, too.
    if (group->attention.keys <= target->thresholds->short_cache && plan.queries <= FEW_QUERIES &&
        group->attention.rows <= 2 * (int64_t)target->sm_count) {
        plan.choice.splits = 0;
        if (!copying)
            TRY(lower_pass(&plan, false, sink));
        return generate_attention(target, group, sink);
    }
    return lower_in_rounds(target, group, plan.wave / plan.blocks, copying, lower_round, sink);
}
