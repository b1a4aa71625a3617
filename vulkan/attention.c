// Launches for attention on cooperative matrices.
#include "vulkan/lower.h"

#include "base/os.h"
#include "kernels/attention_plan.h"

EMBED_TEXT(matrix_attention_work_text, "vulkan/attention_work.kernel");
EMBED_TEXT(matrix_attention_text, "vulkan/attention.kernel");
EMBED_TEXT(fragment_attention_text, "vulkan/fragment_attention.kernel");

enum {
    PAD_LINE = 9,
    LARGEST_HEAD = 256, // a subgroup keeps its queries and sums in registers
};

// Of eight values.
static int count_pieces(const struct operand *cache) {
    return (int)round_up(cache->ne[0], 16) / 8;
}

static int open_words(const struct attention_plan *plan) {
    return plan->group->attention.mask != NONE ? MAX_SPLIT_KEYS / 32 : 0;
}

// Of 16 bytes, in shared memory. `overlays` means that a tile's values take the place of its keys.
static int count_vectors(const struct attention_plan *plan, const struct kernel_config *config, bool overlays) {
    int keys = count_pieces(plan->k) + 1, values = count_pieces(plan->v) + 1;
    int cache = config->tile_n * (overlays ? (int)max64(keys, values) : keys + values);
    return config->family == FAMILY_FRAGMENTS ? (int)max64(cache, (int64_t)config->tile_m * keys)
                                              : cache + config->tile_m * PAD_LINE;
}

static int shared_bytes(const struct attention_plan *plan, const struct kernel_config *config, bool overlays) {
    return 16 * (count_vectors(plan, config, overlays) + 1) + 4 * open_words(plan);
}

// That costs two more barriers for each tile.
static bool overlays_values(const struct attention_plan *plan, const struct kernel_config *config) {
    return config->family == FAMILY_COOPMAT && shared_bytes(plan, config, false) > plan->target->shared_bytes;
}

static void add_tile(const struct attention_plan *plan, enum family family, int subgroups, int blocks_per_sm,
                     struct candidates *candidates) {
    const struct target *target = plan->target;
    bool fragments = family == FAMILY_FRAGMENTS;
    struct kernel_config config = {.family = family,
                                   .operand_type = SINTER_F16,
                                   .tile_m = subgroups * (fragments ? FRAGMENT_SIDE : target->matrix.m),
                                   .tile_n = fragments ? 64 : 32,
                                   .tile_k = 8 * count_pieces(plan->k),
                                   .stages = 1,
                                   .threads = subgroups * (fragments ? FRAGMENT_THREADS : target->subgroup),
                                   .blocks_per_sm = blocks_per_sm};
    config.shared_bytes = shared_bytes(plan, &config, overlays_values(plan, &config));
    add_candidate(target, candidates, config);
}

static bool plan_tiles(const struct target *target, const struct group *group, struct attention_plan *plan) {
    enum { LARGEST_FRAGMENT_HEAD = 128, SM_ROWS = FRAGMENT_ATTENTION_SUBGROUPS * FRAGMENT_SIDE };
    struct candidates candidates = {0};
    *plan = start_attention_plan(target, group);
    int64_t head = max64(plan->k->ne[0], plan->v->ne[0]), rows = gqa_rows(plan);
    if (plan->queries <= MATVEC_COLUMNS || !plan->k->ne[0] || head > LARGEST_HEAD)
        return false;
    if (target->matrix.fragments && head <= LARGEST_FRAGMENT_HEAD && tiles_are_f16(group)) {
        int blocks = rows >= SM_ROWS && plan->kv_heads * divide_up(rows, SM_ROWS) >= target->sm_count ? 1 : 2;
        add_tile(plan, FAMILY_FRAGMENTS, FRAGMENT_ATTENTION_SUBGROUPS / blocks, blocks, &candidates);
        add_tile(plan, FAMILY_FRAGMENTS, FRAGMENT_ATTENTION_SUBGROUPS / (3 - blocks), 3 - blocks, &candidates);
    }
    if (target->subgroup <= 4 * target->matrix.m)
        add_tile(plan, FAMILY_COOPMAT, ATTENTION_SUBGROUPS, BLOCKS_PER_SM, &candidates);
    return plan_attention(plan, &candidates, open_words(plan));
}

static sinter_status lower_blocks(const struct attention_plan *plan, struct launch_sink *sink) {
    const struct group *group = plan->group;
    const struct kernel_config *config = &plan->choice.config;
    bool fragments = config->family == FAMILY_FRAGMENTS;
    int mask = group->attention.mask;
    struct writer writer;
    writer_start(&writer, plan->target, group);
    writer_configure(&writer, &plan->choice);
    write_attention(&writer, plan->choice.splits);
    write_exact_attention(&writer, true);
    write_halves(&writer);
    define(&writer, "TILE_KEYS", constant(config->tile_n));
    define(&writer, "GQA_HEADS", word_argument(&writer, plan->gqa));
    define(&writer, "QUERY_COUNT", word_argument(&writer, plan->queries));
    define_shared(&writer, "OPEN", open_words(plan));
    write_matrices(&writer, count_vectors(plan, config, overlays_values(plan, config)));
    define(&writer, "OVERLAYS", bare_number(overlays_values(plan, config)));
    if (fragments)
        write_fragments(&writer);
    define(&writer, "TILE_ROWS", constant(config->tile_m));
    define(&writer, "HAS_SHORT_TILE", bare_number(group->attention.keys % config->tile_n != 0 && fragments));
    define(&writer, "K_PIECES", constant(count_pieces(plan->k)));
    define(&writer, "V_PIECES", constant(count_pieces(plan->v)));
    define(&writer, "PAD_LINE", constant(PAD_LINE));
    define(&writer, "MASK_IS_ALIGNED", boolean(mask != NONE && rows_are_aligned(&group->operands[mask], 8)));
    define(&writer, "KV_HEADS", word_argument(&writer, plan->kv_heads));
    const char *templates[] = {matrix_attention_work_text, fragments ? fragment_attention_text : matrix_attention_text,
                               NULL};
    return writer_finish(&writer, plan->blocks * plan->choice.splits, templates, sink);
}

static sinter_status lower_round(const struct target *target, const struct group *group, struct launch_sink *sink) {
    struct attention_plan plan;
    plan_tiles(target, group, &plan);
    return lower_attention_plan(plan, lower_blocks, sink);
}

sinter_status vulkan_lower_attention(const struct target *target, const struct group *group, struct launch_sink *sink) {
    enum { MIN_COPYING_ROWS = 256 }; // a copy pays only if several blocks read it
    struct attention_plan plan;
    if (!plan_tiles(target, group, &plan))
        return generate_attention(target, group, sink);
    bool copying = !tiles_are_f16(group) && gqa_rows(&plan) >= MIN_COPYING_ROWS;
    return lower_in_rounds(target, group, plan.wave / plan.blocks, copying, lower_round, sink);
}
