// The blocks, waves and split-KV of attention on tensor cores. A back end brings candidates and kernels.
#ifndef SINTER_ATTENTION_PLAN_H
#define SINTER_ATTENTION_PLAN_H

#include "kernels/rounds.h"

enum { FEW_ROWS = 64 }; // for a KV head. Up to so many are bound by memory

// A block owns a tile of the rows that share a KV head, and a split of the keys.
struct attention_plan {
    const struct target *target;
    const struct group *group;
    const struct operand *k, *v;
    int64_t queries, gqa; // each query has a row for each of `gqa` heads
    int64_t kv_heads;     // of all the batches

    struct config_choice choice;
    int64_t row_tiles, blocks; // before the keys are split
    int64_t wave;              // the blocks that run at once
};

// Fills in the shape, from which the candidates are made.
struct attention_plan start_attention_plan(const struct target *target, const struct group *group);
// False if there is no candidate. With `scans_mask`, no split has more than most_split_keys.
bool plan_attention(struct attention_plan *plan, const struct candidates *candidates, bool scans_mask);
// Launches the plan's blocks, which have its last `row_tiles` tiles of rows.
typedef sinter_status attention_lowering(const struct attention_plan *plan, struct launch_sink *sink);
// Adds what the plan needs around those: a last wave that is split further, and merging.
sinter_status lower_attention_plan(struct attention_plan plan, attention_lowering *lower, struct launch_sink *sink);

// Hopper's tiles of many rows leave shared memory for a longer bitmap, which saves them splitting and merging.
static inline int most_split_keys(const struct kernel_config *config) {
    return config->family == FAMILY_WGMMA && config->tile_m > FEW_ROWS ? 4 * MAX_SPLIT_KEYS : MAX_SPLIT_KEYS;
}

static inline int64_t gqa_rows(const struct attention_plan *plan) {
    return plan->queries * plan->gqa;
}

#endif
