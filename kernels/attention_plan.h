// The blocks, waves and split-KV of attention on tensor cores. A back end brings candidates and kernels.
#ifndef SINTER_ATTENTION_PLAN_H
#define SINTER_ATTENTION_PLAN_H

#include "kernels/rounds.h"

// A block owns a tile of the rows that share a KV head, a slice of the values and a split of the keys.
struct attention_plan {
    const struct target *target;
    const struct group *group;
    const struct operand *k, *v;
    int64_t queries, gqa; // each query has a row for each of `gqa` heads
    int64_t kv_heads;     // of all the batches
    int64_t v_slices;

    struct config_choice choice;
    int64_t row_tiles, blocks; // before the keys are split
    int64_t wave;              // the blocks that run at once
};

// Fills in the shape, from which the candidates are made. A block takes up to `most_values` of each row.
struct attention_plan start_attention_plan(const struct target *target, const struct group *group, int64_t most_values);
// False if there is no candidate. With `scans_mask`, no split has more than MAX_SPLIT_KEYS.
bool plan_attention(struct attention_plan *plan, const struct candidates *candidates, bool scans_mask);

static inline int64_t gqa_rows(const struct attention_plan *plan) {
    return plan->queries * plan->gqa;
}

#endif
