#include "kernels/attention_plan.h"

struct attention_plan start_attention_plan(const struct target *target, const struct group *group,
                                           int64_t most_values) {
    const struct attention *attention = &group->attention;
    struct attention_plan plan = {.target = target,
                                  .group = group,
                                  .k = &group->operands[attention->k],
                                  .v = &group->operands[attention->v],
                                  .queries = group->operands[attention->q].ne[1],
                                  .gqa = gqa_heads(group)};
    plan.kv_heads = attention->rows / gqa_rows(&plan);
    plan.v_slices = divide_up(plan.v->ne[0], most_values);
    return plan;
}

bool plan_attention(struct attention_plan *plan, const struct candidates *candidates, bool scans_mask) {
    if (!candidates->count || gqa_rows(plan) > INT32_MAX / 2)
        return false;
    struct config_choice *choice = &plan->choice;
    *choice = choose_config(plan->target, attention_problem(plan->group), candidates);
    plan->row_tiles = divide_up(gqa_rows(plan), choice->config.tile_m);
    plan->blocks = plan->row_tiles * plan->kv_heads * plan->v_slices;
    plan->wave = (int64_t)plan->target->sm_count * choice->config.blocks_per_sm;
    // Warpgroups take twice the keys at a time.
    int min_keys = plan->target->thresholds->min_split_keys * (choice->config.family == FAMILY_WGMMA ? 2 : 1);
    // Each split takes scratch space, so a rule may fill only a few waves.
    enum { MAX_WAVES = 4 };
    int64_t keys = plan->group->attention.keys, splits = plan->wave / plan->blocks;
    if (choice->splits != ANY)
        splits = min64(choice->splits, MAX_WAVES * plan->wave / plan->blocks);
    choice->splits =
        (int)max64(min64(splits, keys / min_keys), scans_mask ? max64(divide_up(keys, MAX_SPLIT_KEYS), 1) : 1);
    return true;
}
