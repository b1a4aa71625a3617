// Decides, once for each job, which steps need scratch and which can work where their values lie.
#include "cpu/program.h"

#include "cpu/formulas.h"

enum { FEW_STEPS = 3 }; // a map of so few may have larger tiles

static bool is_written_by_group(const struct group *group, const struct operand *operand) {
    for (int i = 0; i < group->operand_count; i++)
        if (operand_is_written(&group->operands[i]) && regions_overlap(&operand->region, &group->operands[i].region))
            return true;
    return false;
}

static bool loads_in_place(const struct group *group, const struct step *step) {
    return step->code == STEP_LOAD && step->b == NONE && group->operands[step->operand].type == SINTER_F32 &&
           !is_written_by_group(group, &group->operands[step->operand]);
}

// A store rounds floats to its own type anyway.
static bool is_needless_rounding(const struct group *group, int s) {
    const struct step *step = &group->steps[s];
    if (step->code != STEP_CONVERT || step->part == INPUT_PART || is_integer(step->type) ||
        is_integer(group->steps[step->a].type))
        return false;
    for (const struct step *user = step + 1; user < group->steps + group->step_count; user++)
        if (user->b == s ||
            (user->a == s && (user->code != STEP_STORE || group->operands[user->operand].type != step->type)))
            return false;
    return true;
}

static bool is_fetched_on_demand(const struct group *group, int s) {
    const struct step *step = &group->steps[s];
    bool loads_ids = step->code == STEP_LOAD && step->b == NONE && is_integer(step->type);
    if (!loads_ids && (step->code != STEP_FORMULA || step->op != OP_ROPE))
        return false;
    for (const struct step *user = step + 1; user < group->steps + group->step_count; user++)
        if (user->a == s ||
            (user->b == s && user->code != STEP_LOAD && user->code != STEP_STORE && user->code != STEP_ROPE))
            return false;
    // A store may overwrite them before their last use.
    for (int t = loads_ids ? 0 : 1; t < (loads_ids ? 1 : step->tensors); t++)
        if (is_written_by_group(group, &group->operands[step->operand + t]))
            return false;
    return true;
}

static bool meets_another(const struct group *group, const struct operand *operand) {
    for (const struct operand *other = group->operands; other < group->operands + group->operand_count; other++)
        if (other != operand && regions_overlap(&operand->region, &other->region))
            return true;
    return false;
}

static bool only_copies(const struct group *group, const struct step *step, sinter_type type) {
    return step->code == STEP_LOAD ? group->operands[step->operand].type == type
                                   : step->code == STEP_FORMULA && formula_copies(group, step, type);
}

static void shorten_store(struct program *program, const uint8_t *uses, int s) {
    const struct group *group = program->job->group;
    const struct step *store = &group->steps[s], *last = &group->steps[store->a];
    const struct operand *to = &group->operands[store->operand];
    int source = last->code == STEP_CONVERT && last->type == to->type ? last->a : store->a;
    if (uses[store->a] == 1 && uses[source] == 1 && only_copies(group, &group->steps[source], to->type)) {
        const struct step *from = &group->steps[source];
        program->raw[s] = program->raw[source] = program->in_place[store->a] = true;
        program->in_place[source] =
            from->code == STEP_LOAD && from->b == NONE && !is_written_by_group(group, &group->operands[from->operand]);
    } else {
        source = store->a;
    }
    bool same_form = program->raw[s] || (to->type == SINTER_F32 && !is_integer(last->type));
    if (same_form && store->b == NONE && program->store_of[source] == NONE && !meets_another(group, to))
        program->store_of[source] = program->store_of[s] = s;
}

static void shorten_stores(struct program *program) {
    const struct step *steps = program->job->group->steps;
    uint8_t uses[MAX_STEPS] = {0};
    for (int i = 0; i < program->count; i++) {
        const struct step *step = &steps[program->steps[i]];
        if (step->a != NONE)
            uses[step->a]++;
        if (step->b != NONE)
            uses[step->b]++;
    }
    for (int i = 0; i < program->count; i++)
        if (steps[program->steps[i]].code == STEP_STORE)
            shorten_store(program, uses, program->steps[i]);
}

static struct part input_part(const struct product *product) {
    return (struct part){.anchor = ANCHOR_ROW, .row_length = product->depth, .reduction = product->norm};
}

void program_lay_out(struct program *program, struct job *job, int part, int64_t longest_run) {
    const struct group *group = job->group;
    program->job = job;
    program->part = part == INPUT_PART ? input_part(&group->product) : group->parts[part];
    program->result = part == INPUT_PART ? group->product.input : NONE;
    program->count = 0;
    for (int s = 0; s < group->step_count; s++) {
        const struct step *step = &group->steps[s];
        if (step->part == part && step->code != STEP_EXPERT_IDS && step->code != STEP_SOURCE)
            program->steps[program->count++] = (uint8_t)s;
    }
    int64_t least = program->part.anchor == ANCHOR_MAP && program->count <= FEW_STEPS ? 8 * TILE : TILE;
    int64_t row = program->part.anchor == ANCHOR_ROW ? min64(program->part.row_length, LONGEST_ROW) : 0;
    program->capacity = round_up(max64(least, max64(row, longest_run)), max64(program->part.head_size, 1));
    for (int i = 0; i < program->count; i++) {
        int s = program->steps[i];
        const struct step *step = &group->steps[s];
        program->computed[s] = NULL;
        program->raw[s] = false;
        program->store_of[s] = NONE;
        program->in_place[s] = job->pool && (loads_in_place(group, step) || is_needless_rounding(group, s));
        program->on_demand[s] = job->pool && is_fetched_on_demand(group, s);
        int64_t floats = step->code == STEP_STORE ? 0 : program->capacity * (is_integer(step->type) ? 2 : 1);
        program->values[s] = claim_floats(&job->private_bytes, floats);
    }
    if (job->pool && part != INPUT_PART)
        shorten_stores(program);
    int64_t pairs = program->part.head_size ? round_up(program->part.rope.dims / 2, PADDING) : 0;
    program->angles = claim_floats(&job->private_bytes, 4 * pairs);
    program->turns = claim_bytes(&job->shared_bytes, pairs * (int64_t)sizeof(double));
}
