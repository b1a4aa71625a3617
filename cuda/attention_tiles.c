#include "cuda/attention_tiles.h"

#include "base/os.h"
#include "cuda/lower.h"

#include <math.h>

EMBED_TEXT(raw_rows_text, "cuda/attention_raw.kernel");
EMBED_TEXT(decode_attention_text, "cuda/attention_decode.kernel");
EMBED_TEXT(warp_attention_text, "cuda/attention_warps.kernel");
EMBED_TEXT(attention_panels_text, "cuda/attention_panels.kernel");
EMBED_TEXT(warpgroup_attention_text, "cuda/attention_warpgroups.kernel");
EMBED_TEXT(wide_attention_text, "cuda/attention_wide.kernel");

enum { TINY_HEAD = 64, SMALL_HEAD = 128, LARGE_HEAD = 256, PANEL = 64 };

// For the bitmaps, barriers and factors.
static int spare_bytes(const struct kernel_config *config) {
    return most_split_keys(config) / 8 + most_split_keys(config) / 16 / 8 + 512;
}

static int64_t head_size(const struct attention_plan *plan) {
    return max64(plan->k->ne[0], plan->v->ne[0]);
}

static bool is_wide_wgmma(const struct kernel_config *config) {
    return config->family == FAMILY_WGMMA && config->tile_m == 64;
}

// Whether three or four warpgroups multiply, which then have few registers.
static bool is_tall_wgmma(const struct kernel_config *config) {
    return config->family == FAMILY_WGMMA && config->tile_m > 128;
}

// How many warps share each 16 rows.
static int count_slices(const struct kernel_config *config) {
    return config->family == FAMILY_MMA ? config->threads / (2 * config->tile_m) : is_wide_wgmma(config) ? 2 : 1;
}

static int v_slice(const struct attention_plan *plan, const struct kernel_config *config) {
    int grain = is_wide_wgmma(config) ? PANEL : is_tall_wgmma(config) ? 8 : 16;
    return (int)round_up(divide_up(plan->v->ne[0], count_slices(config)), grain);
}

// The values of one wgmma, whose operands must fit in the registers that a thread starts with.
static int v_part(const struct attention_plan *plan, const struct kernel_config *config) {
    int slice = v_slice(plan, config);
    return !is_wide_wgmma(config) ? slice : slice % (2 * PANEL) ? PANEL : 2 * PANEL;
}

// Whether the tile of keys serves as the values. Slices past the values' end would add up what is not theirs.
static bool reads_keys_as_values(const struct attention_plan *plan, const struct kernel_config *config) {
    return count_slices(config) > 1 && values_lie_in_keys(plan->group) &&
           plan->v->ne[0] == (int64_t)count_slices(config) * v_slice(plan, config);
}

// Whether it can go straight into shared memory.
static bool is_direct(const struct group *group, int cache) {
    const struct operand *operand = &group->operands[cache];
    return group->attention.copies || (operand->type == SINTER_F16 && rows_are_vectors(operand));
}

static int64_t bytes_of(const struct operand *cache, int64_t elements) {
    return elements / type_info(cache->type)->block * type_info(cache->type)->bytes;
}

// Up to 16, of the start and the size of every row.
static int row_alignment(const struct operand *cache) {
    int64_t all = 16 | cache->region.offset | bytes_of(cache, cache->ne[0]);
    for (int d = 1; d < 4; d++)
        all |= cache->ne[d] > 1 ? bytes_of(cache, cache->stride[d]) : 0;
    return (int)(all & -all);
}

// The widest copy in which attention_raw.kernel can read the cache's rows, or 0 if it cannot.
static int copy_grain(const struct operand *cache) {
    const struct type_info *type = type_info(cache->type);
    int64_t stride = 16 | bytes_of(cache, cache->stride[1]);
    bool readable = is_float(cache->type) ? type->bytes < 4 : type->block == 32 && !may_vanish_in_f16(cache->type);
    if (!readable || cache->tile != 1 || cache->stride[0] != 1 || row_alignment(cache) < 4)
        return 0;
    return is_float(cache->type) || cache->ne[1] == 1 ? row_alignment(cache) : (int)(stride & -stride);
}

// In words. An odd number of vectors spreads the rows over the banks.
static int64_t row_pitch(const struct operand *cache) {
    return 4 * (divide_up(bytes_of(cache, cache->ne[0]) + copy_grain(cache) - row_alignment(cache), 16) | 1);
}

static bool has_raw_rows(const struct attention_plan *plan) {
    return !plan->group->attention.copies && copy_grain(plan->k) && copy_grain(plan->v) && plan->k->ne[0] &&
           plan->k->ne[0] % 32 == 0 && plan->v->ne[0] % 32 == 0;
}

static int64_t raw_words(const struct attention_plan *plan, const struct kernel_config *config) {
    return (row_pitch(plan->k) + (reads_keys_as_values(plan, config) ? 0 : row_pitch(plan->v))) * config->tile_n;
}

// As F16 in panels. With wgmma, keys and values take a stage each.
static int64_t tile_words(const struct attention_plan *plan, const struct kernel_config *config) {
    int64_t keys = round_up(plan->k->ne[0], PANEL), values = 0;
    if (!reads_keys_as_values(plan, config))
        values = round_up((int64_t)count_slices(config) * v_slice(plan, config), PANEL);
    return (config->family == FAMILY_WGMMA ? max64(keys, values) : keys + values) / 2 * config->tile_n;
}

static int64_t score_words(const struct kernel_config *config) {
    return config->family == FAMILY_MMA && count_slices(config) > 1 ? config->threads * config->tile_n / 2 : 0;
}

// Raw rows are not filled up, so they must divide evenly among the slices. They also need room beside a tile.
static bool reads_raw_rows(const struct attention_plan *plan, const struct kernel_config *config) {
    int64_t grain = 16L * count_slices(config);
    if (config->family == FAMILY_DECODE)
        return true;
    return !tiles_are_f16(plan->group) && has_raw_rows(plan) && plan->k->ne[0] % grain == 0 &&
           plan->v->ne[0] % grain == 0 &&
           4 * (tile_words(plan, config) + raw_words(plan, config) + score_words(config)) + spare_bytes(config) <=
               plan->target->shared_bytes;
}

// With wgmma, the steps of 16 that the queries have in registers.
static int64_t held_steps(const struct attention_plan *plan, const struct kernel_config *config) {
    enum { WIDE_STEPS = 8 };
    int64_t steps = divide_up(plan->k->ne[0], 16);
    if (is_wide_wgmma(config))
        return min64(steps, WIDE_STEPS);
    return head_size(plan) <= SMALL_HEAD && !is_tall_wgmma(config) ? steps : 0;
}

static int64_t query_words(const struct attention_plan *plan, const struct kernel_config *config) {
    bool stored = config->family == FAMILY_WGMMA && (is_wide_wgmma(config) || !held_steps(plan, config));
    return stored ? round_up(plan->k->ne[0], PANEL) / 2 * config->tile_m : 0;
}

// A decoding warp has stages of its own, whose place its results then take.
static int64_t warp_words(const struct attention_plan *plan, const struct kernel_config *config) {
    return max64(raw_words(plan, config) * config->stages, config->tile_m * (plan->v->ne[0] + 4));
}

static int64_t pipeline_words(const struct attention_plan *plan, const struct kernel_config *config) {
    if (config->family == FAMILY_DECODE)
        return config->threads / WARP * warp_words(plan, config);
    if (reads_raw_rows(plan, config))
        return tile_words(plan, config) + raw_words(plan, config) * config->stages;
    return tile_words(plan, config) * config->stages;
}

static int64_t block_bytes(const struct attention_plan *plan, const struct kernel_config *config) {
    return 4 * (pipeline_words(plan, config) + query_words(plan, config) + score_words(config)) + spare_bytes(config);
}

// Gives up stages, or decoding warps, until the block fits.
static void add_tile(const struct attention_plan *plan, struct kernel_config config, int min_stages,
                     struct candidates *candidates) {
    config.operand_type = SINTER_F16;
    config.tile_k = (int)min64(round_up(plan->k->ne[0], 16), INT32_MAX);
    while (config.threads && config.stages >= min_stages) {
        int64_t bytes = block_bytes(plan, &config);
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
                                  .blocks_per_sm = (int)max64(2 * WARPGROUP / threads, 1)};
}

static bool can_decode(const struct attention_plan *plan) {
    int64_t v_size = plan->v->ne[0];
    return gqa_rows(plan) <= 16 && has_raw_rows(plan) && plan->k->ne[0] <= LARGE_HEAD &&
           (v_size == 64 || v_size == 128 || v_size == 256);
}

static void list_decoding(const struct attention_plan *plan, struct candidates *candidates) {
    static const int warps[] = {4, 8, 2};
    for (int i = 0; can_decode(plan) && i < COUNT_OF(warps); i++)
        add_tile(plan, tile(FAMILY_DECODE, 16, 16, 2, warps[i] * WARP), 2, candidates);
}

// Tiny heads wait for their softmax, whose delays more warpgroups hide better. Each has 64 rows.
static int best_consumers(const struct attention_plan *plan) {
    static const double wave_times[] = {[2] = 1, [3] = 1.25, [4] = 1.6};
    enum { KEYS_WORTH_A_MERGE = 768 };
    int best = 2;
    double least = INFINITY;
    for (int consumers = 2; consumers <= 4; consumers++) {
        double waves = (double)(divide_up(gqa_rows(plan), 64L * consumers) * plan->kv_heads) / plan->target->sm_count;
        // Many keys can be split among the SMs that a wave leaves idle, at the cost of a merge.
        double split = waves + KEYS_WORTH_A_MERGE / (double)max64(plan->group->attention.keys, 1);
        double time = wave_times[consumers] * fmin(ceil(waves), split);
        best = time < least ? consumers : best;
        least = fmin(time, least);
    }
    return best;
}

static void add_consumers(const struct attention_plan *plan, int consumers, struct candidates *candidates) {
    enum { FEWER_KEYS = 96 }; // that four consumers have registers for
    bool fewer = consumers == 4 || (consumers == 3 && plan->group->attention.keys <= FEWER_KEYS);
    int keys = fewer ? FEWER_KEYS : head_size(plan) <= SMALL_HEAD ? 128 : 64;
    add_tile(plan, tile(FAMILY_WGMMA, 64 * consumers, keys, consumers > 2 ? 8 : 6, (consumers + 1) * WARPGROUP), 4,
             candidates);
}

static void list_warpgroups(const struct attention_plan *plan, struct candidates *candidates) {
    if (!(plan->target->features & FEATURE_WGMMA) || !tiles_are_f16(plan->group) || plan->v->ne[0] > 2L * LARGE_HEAD ||
        !plan->k->ne[0])
        return;
    if (head_size(plan) > LARGE_HEAD) {
        add_tile(plan, tile(FAMILY_WGMMA, 64, 64, 4, 4 * WARPGROUP), 2, candidates);
        return;
    }
    bool may_be_tall = head_size(plan) <= TINY_HEAD && plan->group->attention.mask == NONE;
    if (may_be_tall)
        add_consumers(plan, best_consumers(plan), candidates);
    for (int consumers = 2; consumers <= (may_be_tall ? 4 : 2); consumers++)
        add_consumers(plan, consumers, candidates);
}

// Only blocks of which `sharing` fit on an SM.
static void add_warps(const struct attention_plan *plan, int tile_m, int slices, int sharing,
                      struct candidates *candidates) {
    int most_keys = slices == 1 ? 64 : 32;
    for (int tile_n = most_keys; tile_n >= most_keys / 2; tile_n /= 2)
        for (int stages = 3; stages >= 2; stages--) {
            // Raw rows have a stage less, besides the tile that they are widened into.
            struct kernel_config config = tile(FAMILY_MMA, tile_m, tile_n, stages, 2 * tile_m * slices);
            config.stages -= reads_raw_rows(plan, &config);
            if (block_bytes(plan, &config) <= shared_budget(plan->target, sharing))
                add_tile(plan, config, config.stages, candidates);
        }
}

// A warp has about 128 of a head's values, and wide heads leave registers for only twelve warps. On the smallest cards
// they fit only with one stage.
static void list_warps(const struct attention_plan *plan, struct candidates *candidates) {
    int slices = head_size(plan) <= SMALL_HEAD ? 1 : head_size(plan) <= LARGE_HEAD ? 2 : 4, before = candidates->count;
    int fewest_rows = FEW_ROWS / slices, most_rows = slices == 4 ? 48 : 2 * fewest_rows;
    int rows = (int)min64(round_up(gqa_rows(plan), fewest_rows), most_rows);
    if (slices == 1 && rows == fewest_rows)
        add_warps(plan, rows, slices, 2, candidates);
    for (int tile_m = rows; tile_m >= fewest_rows; tile_m -= fewest_rows)
        add_warps(plan, tile_m, slices, 1, candidates);
    if (candidates->count == before)
        add_tile(plan, tile(FAMILY_MMA, rows, 16, 1, 2 * rows * slices), 1, candidates);
}

bool plan_attention_tiles(const struct target *target, const struct group *group, struct attention_plan *plan) {
    struct candidates candidates = {0};
    *plan = start_attention_plan(target, group);
    list_decoding(plan, &candidates);
    if (gqa_rows(plan) > (head_size(plan) > LARGE_HEAD ? 16 : FEW_ROWS))
        list_warpgroups(plan, &candidates);
    list_warps(plan, &candidates);
    return plan_attention(plan, &candidates, true);
}

static void define_rows(struct writer *writer, const char *name, int slot) {
    const struct operand *cache = &writer->group->operands[slot];
    CODE(writer, "#define $_GRAIN $u\n#define $_PITCH $u\n", name, copy_grain(cache), name, row_pitch(cache));
    CODE(writer, "#define $_BLOCK $u\n#define $_BLOCK_BYTES $u\n", name, type_info(cache->type)->block, name,
         type_info(cache->type)->bytes);
}

void write_attention_tiles(struct writer *writer, const struct attention_plan *plan) {
    const struct group *group = plan->group;
    const struct attention *attention = &group->attention;
    const struct kernel_config *config = &plan->choice.config;
    bool wgmma = config->family == FAMILY_WGMMA, decodes = config->family == FAMILY_DECODE;
    bool raw = reads_raw_rows(plan, config);
    define_shared(writer, "TILES", pipeline_words(plan, config));
    define_shared(writer, "QUERIES", query_words(plan, config));
    define_shared(writer, "SCORE_PARTS", score_words(config));
    define_shared(writer, "FACTORS", is_wide_wgmma(config) ? config->tile_m : 0);
    define_shared(writer, "OPEN", round_up(most_split_keys(config), config->tile_n) / 32);
    define_shared(writer, "MIXED", most_split_keys(config) / 16 / 32);
    define_shared(writer, "BARRIERS", 4 * config->stages + 6);
    define(writer, "STAGES", constant(config->stages));
    write_mma(writer, SINTER_F16, wgmma);
    if (wgmma) {
        write_wgmma(writer, "multiply_keys", config->tile_n, ROWS_IN_REGISTERS);
        write_wgmma(writer, "multiply_keys", config->tile_n, ROWS_DESCRIBED);
        write_wgmma(writer, "multiply_values", v_part(plan, config), COLUMNS_TRANSPOSED);
        define(writer, "V_PART", constant(v_part(plan, config)));
        define(writer, "HELD_STEPS", constant(held_steps(plan, config)));
    }
    define(writer, "DECODES", bare_number(decodes));
    define(writer, "READS_RAW", bare_number(raw));
    if (decodes)
        define(writer, "WARP_WORDS", constant(warp_words(plan, config)));
    if (raw) {
        define_rows(writer, "K", attention->k);
        define_rows(writer, "V", attention->v);
    }
    define(writer, "TILE_ROWS", constant(config->tile_m));
    define(writer, "TILE_KEYS", constant(config->tile_n));
    define(writer, "SLICES", constant(count_slices(config)));
    define(writer, "V_SLICE", constant(v_slice(plan, config)));
    define(writer, "V_IN_K", bare_number(reads_keys_as_values(plan, config)));
    define(writer, "K_DIRECT", constant(is_direct(group, attention->k)));
    define(writer, "V_DIRECT", constant(is_direct(group, attention->v)));
}

void list_tile_templates(const struct attention_plan *plan, const char *templates[MAX_TILE_TEMPLATES]) {
    const struct kernel_config *config = &plan->choice.config;
    if (config->family == FAMILY_WGMMA) {
        *templates++ = attention_panels_text;
        *templates++ = is_wide_wgmma(config) ? wide_attention_text : warpgroup_attention_text;
    } else {
        if (reads_raw_rows(plan, config))
            *templates++ = raw_rows_text;
        *templates++ = config->family == FAMILY_DECODE ? decode_attention_text : warp_attention_text;
    }
    *templates = NULL;
}
