#include "kernels/attention_plan.h"

struct attention_plan start_attention_plan(const struct target *target, const struct group *group) {
    const struct attention *attention = &group->attention;
    struct attention_plan plan = {.target = target,
                                  .group = group,
                                  .k = &group->operands[attention->k],
                                  .v = &group->operands[attention->v],
                                  .queries = group->operands[attention->q].ne[1],
                                  .gqa = gqa_heads(group)};
    plan.kv_heads = attention->rows / gqa_rows(&plan);
    return plan;
}

// Up to two more splits, where they fill the last wave so much better that it pays for their start and their merging.
static int64_t better_splits(const struct attention_plan *plan, int64_t splits) {
    enum { KEYS_WORTH_A_SPLIT = 768 };
    int64_t best = splits, least = INT64_MAX;
    for (int64_t tried = splits; tried <= splits + 2; tried++) {
        int64_t keys = split_keys(plan->group, tried) + (tried > 1 ? KEYS_WORTH_A_SPLIT : 0);
        int64_t cost = divide_up(plan->blocks * tried, plan->wave) * keys;
        if (cost < least - least / 16) {
            best = tried;
            least = cost;
        }
    }
    return best;
}

bool plan_attention(struct attention_plan *plan, const struct candidates *candidates, bool scans_mask) {
    if (!candidates->count || gqa_rows(plan) > INT32_MAX / 2)
        return false;
    struct config_choice *choice = &plan->choice;
    *choice = choose_config(plan->target, attention_problem(plan->group), candidates);
    plan->row_tiles = divide_up(gqa_rows(plan), choice->config.tile_m);
    plan->blocks = plan->row_tiles * plan->kv_heads;
    plan->wave = (int64_t)plan->target->sm_count * choice->config.blocks_per_sm;
    // Each split takes scratch space, so only a few waves are filled with them.
    enum { MAX_WAVES = 4 };
    // A few rows have small partial results, and warpgroups take twice the keys at a time.
    bool few = gqa_rows(plan) <= FEW_ROWS, forced = choice->splits != ANY;
    int min_keys = plan->target->thresholds->min_split_keys;
    min_keys = few ? min_keys / 2 : choice->config.family == FAMILY_WGMMA ? 2 * min_keys : min_keys;
    int64_t keys = plan->group->attention.keys, splits = plan->wave / plan->blocks;
    if (forced)
        splits = min64(choice->splits, MAX_WAVES * plan->wave / plan->blocks);
    splits = max64(min64(splits, keys / min_keys),
                   scans_mask ? max64(divide_up(keys, most_split_keys(&choice->config)), 1) : 1);
    if (!forced && !few && plan->blocks < (splits > 1 ? MAX_WAVES / 2 : 1) * plan->wave)
        splits = better_splits(plan, splits);
    choice->splits = (int)splits;
    return true;
}

// A few blocks after the last full wave would leave most SMs idle. They have the first queries, which then become an
// attention of their own, whose keys are split. A query whose rows lie in both parts is computed in both.
static bool split_last_wave(struct attention_plan *plan, struct attention_plan *last, struct group *last_group) {
    enum { KEYS_FOR_EACH_QUERY = 4 }; // with fewer, a causal mask makes the first queries cheap anyway
    const struct attention *attention = &plan->group->attention;
    int64_t row_tiles = divide_up(plan->blocks % plan->wave, plan->kv_heads);
    if (plan->blocks < plan->wave || !row_tiles || row_tiles == plan->row_tiles ||
        (attention->mask != NONE && attention->keys < KEYS_FOR_EACH_QUERY * plan->queries) ||
        attention->rows != plan->queries * attention->heads || needs_merging(plan->group, plan->choice.splits))
        return false;
    *last = *plan;
    last->group = last_group;
    last->queries = divide_up(row_tiles * plan->choice.config.tile_m, plan->gqa);
    last->row_tiles = divide_up(gqa_rows(last), plan->choice.config.tile_m);
    last->blocks = last->row_tiles * plan->kv_heads;
    last->choice.splits =
        (int)min64(plan->wave / last->blocks, attention->keys / plan->target->thresholds->min_split_keys);
    if (last->choice.splits < MIN_LAST_WAVE_SPLITS)
        return false;
    *last_group = *plan->group;
    last_group->attention.rows = last->queries * attention->heads;
    plan->row_tiles -= row_tiles;
    plan->blocks -= row_tiles * plan->kv_heads;
    return true;
}

sinter_status lower_attention_plan(struct attention_plan plan, attention_lowering *lower, struct launch_sink *sink) {
    struct attention_plan last;
    struct group last_group;
    bool has_last = split_last_wave(&plan, &last, &last_group);
    TRY(lower(&plan, sink));
    if (has_last)
        TRY(lower(&last, sink));
    const struct attention_plan *split = has_last ? &last : &plan;
    return generate_attention_merge(plan.target, split->group, split->choice.splits, sink);
}
