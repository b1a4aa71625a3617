#include "fusion/draft.h"

#include <stdlib.h>
#include <string.h>

void draft_start(struct draft *draft, const struct graph *graph, const int *references, bool may_absorb_norm) {
    draft->graph = graph;
    draft->references = references;
    draft->may_absorb_norm = may_absorb_norm;
    draft->refusal = NULL;
    draft->group = (struct group){.product = {.input = NONE, .norm = NONE, .expert_ids = NONE}};
}

void draft_save(const struct draft *draft, struct checkpoint *checkpoint) {
    checkpoint->refusal = draft->refusal;
    checkpoint->group = draft->group;
    for (int i = 0; i < draft->group.step_count; i++)
        checkpoint->step_parts[i] = draft->steps[i].part;
}

void draft_restore(struct draft *draft, const struct checkpoint *checkpoint) {
    draft->refusal = checkpoint->refusal;
    draft->group = checkpoint->group;
    for (int i = 0; i < draft->group.step_count; i++)
        draft->steps[i].part = checkpoint->step_parts[i];
}

int draft_refuse(struct draft *draft, const char *reason) {
    if (!draft->refusal)
        draft->refusal = reason;
    return NONE;
}

int draft_step(struct draft *draft, struct step step) {
    if (draft->refusal || draft->group.step_count == MAX_STEPS)
        return draft_refuse(draft, "the group is full");
    draft->steps[draft->group.step_count] = step;
    return draft->group.step_count++;
}

int draft_operand(struct draft *draft, const struct operand *operand) {
    if (draft->refusal || draft->group.operand_count == MAX_DRAFT_OPERANDS)
        return draft_refuse(draft, "the group is full");
    draft->operands[draft->group.operand_count] = *operand;
    return draft->group.operand_count++;
}

// True if a later store replaces every element of this one, as when a member works in place.
static bool is_overwritten(const struct draft *draft, const struct operand *write) {
    const struct operand *end = draft->operands + draft->group.operand_count;
    for (const struct operand *later = write + 1; write->access != ACCESS_WRITE_ANY && later < end; later++)
        if (later->access == write->access && same_elements(later, write))
            return true;
    return false;
}

static bool operand_is_needed(const struct draft *draft, const struct operand *operand) {
    return !operand_is_written(operand) || (!is_overwritten(draft, operand) && store_is_needed(draft, operand));
}

static void check_part(struct draft *draft, const struct part *part) {
    const struct part *first = &draft->group.parts[0];
    if (part->anchor != first->anchor || (part != first && part->anchor == ANCHOR_MAP))
        draft_refuse(draft, "it is a different kind of work");
    if (part->anchor == ANCHOR_ROW && !draft->refusal &&
        (part->row_length != first->row_length ||
         draft->steps[part->reduction].code != draft->steps[first->reduction].code))
        draft_refuse(draft, "its rows are reduced differently");
    if (part->head_size && part->anchor != ANCHOR_MAP && part->row_length % part->head_size)
        draft_refuse(draft, "its heads straddle rows");
    if (part->head_size && part->anchor == ANCHOR_ROW && draft->steps[part->reduction].code == STEP_RANK)
        draft_refuse(draft, "a rotation cannot share a part with a sort");
    if (part->head_size && part->dots[1] != NONE)
        draft_refuse(draft, "a rotation cannot follow two products");
}

// Finding which stores are needed is slow, so they are discounted only while the operands exceed a limit.
static bool operands_fit(const struct draft *draft) {
    int operands = draft->group.operand_count, rank = 0;
    for (int i = 0; i < operands; i++)
        rank += draft->operands[i].map.rank;
    for (int i = 0; operands > MAX_OPERANDS || rank > MAX_TOTAL_RANK; i++) {
        if (i == draft->group.operand_count)
            return false;
        if (!operand_is_needed(draft, &draft->operands[i])) {
            operands--;
            rank -= draft->operands[i].map.rank;
        }
    }
    return true;
}

void draft_check(struct draft *draft) {
    struct group *group = &draft->group;
    if (draft->refusal || runs_alone(group->anchor))
        return;
    group->anchor = group->parts[0].anchor;
    for (int p = 0; p < group->part_count; p++)
        check_part(draft, &group->parts[p]);
    int formulas = count_steps(draft->steps, group->step_count, STEP_FORMULA);
    if (group->part_count > MAX_PARTS || formulas > MAX_FORMULAS || !operands_fit(draft))
        draft_refuse(draft, "the group is full");
}

bool draft_can_close(const struct draft *draft) {
    for (int i = 0; i < draft->group.step_count; i++) {
        const struct step *step = &draft->steps[i];
        if (step->code == STEP_STORE && step->part == INPUT_PART &&
            store_is_needed(draft, &draft->operands[step->operand]))
            return false;
    }
    return true;
}

static void renumber(int *index, const int *new_index) {
    if (*index != NONE)
        *index = new_index[*index];
}

static void drop_unneeded_stores(struct draft *draft) {
    struct group *group = &draft->group;
    int new_operand[MAX_DRAFT_OPERANDS], new_step[MAX_STEPS], operands = 0, steps = 0;
    for (int i = 0; i < group->operand_count; i++) {
        new_operand[i] = operand_is_needed(draft, &draft->operands[i]) ? operands++ : NONE;
        if (new_operand[i] != NONE && new_operand[i] != i)
            draft->operands[new_operand[i]] = draft->operands[i];
    }
    for (int i = 0; i < group->step_count; i++) {
        struct step step = draft->steps[i];
        renumber(&step.operand, new_operand);
        renumber(&step.a, new_step);
        renumber(&step.b, new_step);
        new_step[i] = step.code == STEP_STORE && step.operand == NONE ? NONE : steps++;
        if (new_step[i] != NONE)
            draft->steps[new_step[i]] = step;
    }
    for (int p = 0; p < group->part_count; p++) {
        renumber(&group->parts[p].reduction, new_step);
        renumber(&group->parts[p].dots[0], new_step);
        renumber(&group->parts[p].dots[1], new_step);
    }
    renumber(&group->product.input, new_step);
    renumber(&group->product.norm, new_step);
    renumber(&group->product.expert_ids, new_step);
    group->operand_count = operands;
    group->step_count = steps;
}

sinter_status draft_close(struct draft *draft, struct group *group) {
    drop_unneeded_stores(draft);
    *group = draft->group;
    bool writes = false;
    for (int i = 0; i < group->operand_count; i++)
        writes |= operand_is_written(&draft->operands[i]);
    if (!writes) {
        group->operand_count = 0;
        return SINTER_OK;
    }
    TRY(group_allocate(group));
    memcpy(group->operands, draft->operands, (size_t)group->operand_count * sizeof(struct operand));
    memcpy(group->steps, draft->steps, (size_t)group->step_count * sizeof(struct step));
    return SINTER_OK;
}
