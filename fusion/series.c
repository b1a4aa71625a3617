#include "fusion/series.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_ROWS = 8, MOST_SLICES = 4096 }; // one thread block runs a whole slice

// 0 if the group cannot be in a series.
static int64_t fewest_rows(const struct group *group) {
    int64_t fewest = group->anchor == ANCHOR_ROW ? INT64_MAX : 0;
    for (const struct part *part = group->parts; fewest && part < group->parts + group->part_count; part++) {
        bool suits = !part->head_size && part->row_length > 0 && part->row_length <= MAX_SORTED;
        fewest = suits ? min64(fewest, part->positions / part->row_length) : 0;
    }
    return fewest;
}

static bool has_small_slices(const struct group *group, int64_t slices) {
    bool small = slices <= MOST_SLICES;
    for (const struct part *part = group->parts; part < group->parts + group->part_count; part++) {
        int64_t rows = part->positions / part->row_length;
        small &= rows % slices == 0 && rows <= MOST_ROWS * slices;
    }
    return small;
}

// The elements from one slice's start to the next one's, if each slice uses only those. Else 0.
static int64_t slice_pitch(const struct group *group, const struct step *step, int64_t slices) {
    const struct operand *operand = &group->operands[step->operand];
    int last = operand->map.rank - 1;
    if ((step->code != STEP_LOAD && step->code != STEP_STORE) || last < 0 || operand->map.size[last] % slices)
        return 0;
    int64_t pitch = operand->map.size[last] / slices * operand->map.stride[last];
    int64_t reach = pitch - operand->map.stride[last];
    for (int d = 0; d < last; d++)
        reach += (operand->map.size[d] - 1) * operand->map.stride[d];
    if (step->b != NONE)
        reach += (operand->ne[1] - 1) * operand->stride[1];
    return reach < pitch ? pitch : 0;
}

// True if wherever a part of one group meets bytes that another part writes, both are in the same slice.
static bool slices_stay_apart(const struct group *a, const struct group *b, int64_t slices) {
    for (const struct step *x = a->steps; x < a->steps + a->step_count; x++) {
        for (const struct step *y = b->steps; x->operand != NONE && y < b->steps + b->step_count; y++) {
            if (y->operand == NONE || (a == b && x->part == y->part))
                continue;
            const struct operand *one = &a->operands[x->operand], *other = &b->operands[y->operand];
            if ((operand_is_written(one) || operand_is_written(other)) &&
                regions_overlap(&one->region, &other->region) &&
                (one->type != other->type || one->region.offset != other->region.offset || !slice_pitch(a, x, slices) ||
                 slice_pitch(a, x, slices) != slice_pitch(b, y, slices)))
                return false;
        }
    }
    return true;
}

// As many as the rows allow, which in routing is one for each token. 0 if the groups cannot be a series.
static int count_slices(const struct group *series, const struct group *next) {
    int64_t slices = min64(fewest_rows(series), fewest_rows(next));
    if (!slices)
        return 0;
    if (has_small_slices(series, slices) && has_small_slices(next, slices) &&
        slices_stay_apart(series, series, slices) && slices_stay_apart(series, next, slices))
        return (int)slices;
    return has_small_slices(series, 1) && has_small_slices(next, 1);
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
    return series->anchor == ANCHOR_ROW && next->anchor == ANCHOR_ROW && (group_sorts(series) || group_sorts(next)) &&
           series->part_count + next->part_count <= MAX_PARTS && series->step_count + next->step_count <= MAX_STEPS &&
           series->operand_count + next->operand_count <= MAX_OPERANDS &&
           series->node_count + next->node_count <= MAX_GROUP_NODES &&
           formulas(series) + formulas(next) <= MAX_FORMULAS &&
           total_rank(series) + total_rank(next) <= MAX_TOTAL_RANK && count_slices(series, next);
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
    joined.slices = count_slices(series, next);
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
