#include "fusion/group.h"

#include <math.h>
#include <string.h>

struct group *copy_group(const struct group *group, struct group_copy *copy) {
    copy->group = *group;
    copy->group.steps = memcpy(copy->steps, group->steps, (size_t)group->step_count * sizeof *group->steps);
    copy->group.operands =
        memcpy(copy->operands, group->operands, (size_t)group->operand_count * sizeof *group->operands);
    return &copy->group;
}

sinter_status group_allocate(struct group *group) {
    group->operands = allocate(1, (size_t)group->operand_count * sizeof(struct operand) +
                                      (size_t)group->step_count * sizeof(struct step));
    if (!group->operands)
        return SINTER_NO_MEMORY;
    group->steps = (struct step *)(group->operands + group->operand_count);
    return SINTER_OK;
}

int count_steps(const struct step *steps, int step_count, enum step_code code) {
    int count = 0;
    for (int i = 0; i < step_count; i++)
        count += steps[i].code == code;
    return count;
}

// YaRN's correction dimension: the pair that makes this many full rotations over the original context.
static double pair_with_turns(const struct rope_params *rope, double turns) {
    return rope->dims * log(rope->original_context / (turns * 2 * M_PI)) / (2 * log((double)rope->freq_base));
}

struct rope_constants rope_constants(const struct rope_params *rope) {
    struct rope_constants constants = {.log2_ratio = (float)(-2 * log2((double)rope->freq_base) / rope->dims),
                                       .freq_scale = rope->freq_scale,
                                       .gain = rope->attn_factor};
    if (rope->ext_factor != 0) {
        double start = pair_with_turns(rope, rope->beta_fast), end = pair_with_turns(rope, rope->beta_slow);
        start = fmax(0, rope->fractional_ramp ? start : floor(start));
        end = fmin(rope->dims - 1, rope->fractional_ramp ? end : ceil(end));
        constants.ramp_start = (float)start;
        constants.ramp_slope = (float)(1 / fmax(0.001, end - start));
        constants.ramp_gain = rope->ext_factor * (1 - rope->freq_scale);
        constants.gain *= 1 - 0.1F * logf(rope->freq_scale);
    }
    if (rope->reversed) {
        constants.freq_scale = -constants.freq_scale;
        constants.ramp_gain = -constants.ramp_gain;
    }
    return constants;
}

struct slope_constants slope_constants(float max_bias, int64_t heads) {
    int64_t split = 1;
    while (2 * split <= heads)
        split *= 2;
    return (struct slope_constants){max_bias > 0 ? max_bias / (float)split : 0, (float)split};
}
