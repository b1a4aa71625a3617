#include "fusion/series.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_ROWS = 8 }; // one thread block runs a whole series

static bool is_small(const struct group *group) {
    bool small = group->anchor == ANCHOR_ROW;
    for (const struct part *part = group->parts; part < group->parts + group->part_count; part++)
        small &= !part->head_size && part->row_length <= MAX_SORTED && part->positions <= MOST_ROWS * part->row_length;
    return small;
}

static int total_rank(const struct group *group) {
    int rank = 0;
    for (int i = 0; i < group->operand_count; i++)
        rank += group->operands[i].map.rank;
    return rank;
}

static int formulas(const struct group *group) {
    return count_steps(group->steps, group->step_count, STEP_FORMULA);
}

// Each series is one more kernel to compile, so series form only beside a sort, where small groups are many.
bool series_can_take(const struct group *series, const struct group *next) {
    return is_small(series) && is_small(next) && (group_sorts(series) || group_sorts(next)) &&
           series->part_count + next->part_count <= MAX_PARTS && series->step_count + next->step_count <= MAX_STEPS &&
           series->operand_count + next->operand_count <= MAX_OPERANDS &&
           series->node_count + next->node_count <= MAX_GROUP_NODES &&
           formulas(series) + formulas(next) <= MAX_FORMULAS && total_rank(series) + total_rank(next) <= MAX_TOTAL_RANK;
}

static int shifted(int index, int by) {
    return index == NONE ? NONE : index + by;
}

static void copy_both(struct group *joined, const struct group *first, const struct group *next) {
    memcpy(joined->operands, first->operands, (size_t)first->operand_count * sizeof(struct operand));
    memcpy(joined->steps, first->steps, (size_t)first->step_count * sizeof(struct step));
    for (int i = 0; i < next->operand_count; i++)
        joined->operands[first->operand_count + i] = next->operands[i];
    for (int i = 0; i < next->step_count; i++) {
        struct step step = next->steps[i];
        step.part += first->part_count;
        step.operand = shifted(step.operand, first->operand_count);
        step.a = shifted(step.a, first->step_count);
        step.b = shifted(step.b, first->step_count);
        joined->steps[first->step_count + i] = step;
    }
    for (int p = 0; p < next->part_count; p++) {
        joined->parts[joined->part_count] = next->parts[p];
        joined->parts[joined->part_count++].reduction += first->step_count;
    }
    for (int i = 0; i < next->node_count; i++)
        joined->nodes[joined->node_count++] = next->nodes[i];
}

sinter_status series_append(struct group *series, struct group *next) {
    struct group joined = *series;
    joined.in_series = true;
    joined.operand_count += next->operand_count;
    joined.step_count += next->step_count;
    sinter_status status = group_allocate(&joined);
    if (status == SINTER_OK) {
        copy_both(&joined, series, next);
        free(series->operands);
        *series = joined;
    }
    free(next->operands);
    return status;
}
