// Decides, once for each job, which steps need scratch and which can work where their values lie.
#include "cpu/program.h"

#include "cpu/formulas.h"

static bool is_written_by_group(const struct group *group, const struct operand *operand) {
    for (int i = 0; i < group->operand_count; i++)
        if (operand_is_written(&group->operands[i]) && regions_overlap(&operand->region, &group->operands[i].region))
            return true;
    return false;
}

// The operand of a store that ends the group's only part, if whatever else it meets is loaded from the same places.
static const struct operand *find_overwritten(const struct program *program) {
    const struct group *group = program->job->group;
    const struct step *last = &group->steps[program->steps[program->count - 1]];
    bool alone = group->part_count == 1 && (group->anchor == ANCHOR_MAP || group->anchor == ANCHOR_ROW);
    if (!alone || last->code != STEP_STORE || last->b != NONE || group->steps[last->a].code == STEP_LOAD ||
        group->steps[last->a].code == STEP_CONVERT)
        return NULL;
    const struct operand *to = &group->operands[last->operand];
    bool meets = false;
    for (const struct operand *other = group->operands; other < group->operands + group->operand_count; other++) {
        if (other == to || !regions_overlap(&to->region, &other->region))
            continue;
        if (other->access != ACCESS_READ || to->access != ACCESS_WRITE || !same_elements(other, to))
            return NULL;
        meets = true;
    }
    return meets ? to : NULL;
}

static bool loads_in_place(const struct group *group, const struct step *step, const struct operand *overwritten) {
    const struct operand *from = step->code == STEP_LOAD && step->b == NONE ? &group->operands[step->operand] : NULL;
    return from && from->type == SINTER_F32 &&
           ((overwritten && same_elements(from, overwritten)) || !is_written_by_group(group, from));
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

static bool is_plain_cast(sinter_type from, sinter_type to) {
    return (from == SINTER_F32 && to == SINTER_I32) || (from == SINTER_I32 && to == SINTER_F32);
}

static void shorten_store(struct program *program, const uint8_t *uses, int s) {
    const struct group *group = program->job->group;
    const struct step *store = &group->steps[s], *last = &group->steps[store->a];
    const struct operand *to = &group->operands[store->operand];
    int source = last->code == STEP_CONVERT && last->type == to->type ? last->a : store->a;
    const struct step *from = &group->steps[source];
    bool casts =
        source != store->a && from->code == STEP_LOAD && is_plain_cast(group->operands[from->operand].type, to->type);
    if (uses[store->a] == 1 && uses[source] == 1 && (casts || only_copies(group, from, to->type))) {
        program->raw[s] = program->raw[source] = program->raw[store->a] = true;
        program->raw_type[s] = program->raw_type[source] = to->type;
        program->in_place[store->a] = !casts;
        program->in_place[source] =
            from->code == STEP_LOAD && from->b == NONE && !is_written_by_group(group, &group->operands[from->operand]);
        source = casts ? store->a : source;
    } else {
        source = store->a;
    }
    bool same_form = program->raw[s] || (to->type == SINTER_F32 && !is_integer(last->type));
    // Only an element-wise step can make its values where its sources lie, and only if no later step needs those.
    bool in_place = program->overwrites && last->code == STEP_ELEMENT && !program->raw[s] &&
                    s == program->steps[program->count - 1] && source == program->steps[program->count - 2];
    if (same_form && store->b == NONE && program->store_of[source] == NONE && (in_place || !meets_another(group, to)))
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

// The fewer steps have values of their own, the larger a tile may be. But a load can be used where it lies only if no
// tile crosses the end of one of its runs, such as a repeated row.
static int64_t map_tile_size(const struct program *program) {
    const struct group *group = program->job->group;
    int64_t arrays = 0, run = 0;
    for (int i = 0; i < program->count; i++) {
        const struct step *step = &group->steps[program->steps[i]];
        const struct index_map *map =
            step->code == STEP_LOAD && step->b == NONE ? &group->operands[step->operand].map : NULL;
        arrays += step->code != STEP_STORE && step->code != STEP_CONVERT && !is_integer(step->type);
        if (map && map->rank > 1 && map->stride[0] == 1 && map->size[0] >= TILE / 2)
            run = map->size[0];
    }
    int64_t size = arrays <= 2 ? 8 * TILE : arrays <= 4 ? 2 * TILE : TILE;
    for (int64_t tiles = divide_up(run, 2 * size), most = 2 * tiles; run && arrays > 2 && tiles <= most; tiles++)
        if (run % (tiles * PADDING) == 0)
            return run / tiles;
    return size;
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
    int64_t least = program->part.anchor == ANCHOR_MAP ? map_tile_size(program) : TILE;
    int64_t row = program->part.anchor == ANCHOR_ROW ? min64(program->part.row_length, LONGEST_ROW) : 0;
    const struct operand *overwritten = job->pool && program->count ? find_overwritten(program) : NULL;
    program->overwrites = overwritten;
    program->capacity = round_up(max64(least, max64(row, longest_run)), max64(program->part.head_size, 1));
    for (int i = 0; i < program->count; i++) {
        int s = program->steps[i];
        const struct step *step = &group->steps[s];
        program->computed[s] = NULL;
        program->raw[s] = false;
        program->store_of[s] = NONE;
        program->in_place[s] =
            job->pool && (loads_in_place(group, step, overwritten) || is_needless_rounding(group, s));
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
