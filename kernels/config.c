#include "kernels/config.h"

#include <string.h>

void add_candidate(const struct target *target, struct candidates *candidates, struct kernel_config config) {
    bool wanted = config.threads <= target->max_threads && config.shared_bytes <= target->shared_bytes &&
                  candidates->count < MAX_CANDIDATES;
    config.blocks_per_sm = occupancy(target, config.threads, config.shared_bytes, config.blocks_per_sm);
    for (int i = 0; wanted && i < candidates->count; i++)
        wanted = memcmp(&candidates->list[i], &config, sizeof config) != 0;
    if (wanted)
        candidates->list[candidates->count++] = config;
}

#define MEETS(field) (rule->field == ANY || rule->field == given->field)

static bool is_rule_for(const struct problem *rule, const struct problem *given) {
    return MEETS(m) && MEETS(n) && MEETS(k) && MEETS(work) && MEETS(type) && MEETS(batch) && MEETS(gqa);
}

static bool meets_rule(const struct kernel_config *rule, const struct kernel_config *given) {
    return MEETS(family) && MEETS(operand_type) && MEETS(tile_m) && MEETS(tile_n) && MEETS(tile_k) && MEETS(stages) &&
           MEETS(threads) && MEETS(blocks_per_sm) && MEETS(shared_bytes);
}

struct config_choice choose_config(const struct target *target, struct problem problem,
                                   const struct candidates *candidates) {
    for (int r = 0; target->rules && r < target->rules->count; r++) {
        const struct config_choice *rule = &target->rules->list[r];
        for (int i = 0; i < candidates->count && is_rule_for(&rule->problem, &problem); i++)
            if ((rule->candidate == ANY || rule->candidate % candidates->count == i) &&
                meets_rule(&rule->config, &candidates->list[i]))
                return (struct config_choice){problem, candidates->list[i], rule->splits, i, candidates->count};
    }
    return (struct config_choice){problem, candidates->list[0], ANY, 0, candidates->count};
}

bool is_chosen(const struct target *target, struct problem problem, enum family family, bool by_default) {
    for (int r = 0; target->rules && r < target->rules->count; r++) {
        const struct config_choice *rule = &target->rules->list[r];
        bool asks = rule->candidate != ANY || !meets_rule(&rule->config, &(struct kernel_config){.family = ANY});
        if (asks && is_rule_for(&rule->problem, &problem))
            return rule->config.family == (int)family;
    }
    return by_default;
}

int64_t power_of_two_above(int64_t value) {
    int64_t power = 1;
    while (power < value)
        power *= 2;
    return power;
}
