#include "cpu/program.h"

#include "cpu/access.h"
#include "cpu/formulas.h"
#include "cpu/reductions.h"
#include "cpu/sorting.h"

#include <string.h>

enum { SHORT_ROW = 16 }; // a shorter one does not repay the vector kernels

struct evaluation {
    const struct program *program;
    const struct group *group;
    const struct variant *variant;
    int thread;
    struct tile tile;
    int64_t count;
    struct dots dots;
    const struct row_summary *long_row; // NULL if the tile holds whole rows
    const void *values[MAX_STEPS];      // floats, or int64_t for a step of integer type
    const void *in_result[MAX_STEPS];   // for a store: where its values belong, if their step was to make them there
};

// Finds each RoPE pair's frequency, in double and in revolutions, so that the angle stays accurate at any position.
static void find_turns(const struct program *program, const struct step *step) {
    const struct job *job = program->job;
    struct rope_constants rope = program->part.rotation;
    const float *factors =
        step->operand == NONE ? NULL : (const float *)element_address(&job->group->operands[step->operand], 0);
    double *turns = shared_at(job, program->turns), ratio = exp2((double)rope.log2_ratio), base = 1 / (2 * M_PI);
    int pairs = program->part.rope.dims / 2;
    memset(turns, 0, (size_t)round_up(pairs, PADDING) * sizeof *turns);
    for (int i = 0; i < pairs; i++) {
        double ramp = 1 - ((double)i - rope.ramp_start) * rope.ramp_slope;
        ramp = ramp < 0 ? 0 : ramp > 1 ? 1 : ramp;
        turns[i] = base / (factors ? factors[i] : 1) * (rope.freq_scale + ramp * rope.ramp_gain);
        base *= ratio;
    }
}

void program_prepare(const struct program *program) {
    for (int i = 0; i < program->count; i++) {
        const struct step *step = &program->job->group->steps[program->steps[i]];
        if (step->code == STEP_ROPE)
            find_turns(program, step);
    }
}

static void *own_values(const struct evaluation *at, int s) {
    return private_at(at->program->job, at->thread, at->program->values[s]);
}

// The value of an integer step at the tile's value number `index`, which is this position.
static int64_t integer_at(const struct evaluation *at, int s, int64_t index, int64_t position) {
    if (!at->program->on_demand[s])
        return ((const int64_t *)at->values[s])[index];
    const struct operand *operand = &at->group->operands[at->group->steps[s].operand];
    int64_t value = 0;
    read_integers(&value, operand, &(struct run){map_apply(&operand->map, position), 0, 1});
    return value;
}

// A step's values from the tile's number `index` on. For a store, those that it is given.
static void *values_from(const struct evaluation *at, int s, void *values, int64_t index) {
    const struct step *step = &at->group->steps[s];
    char *start = step->code == STEP_STORE ? (void *)at->values[step->a] : values;
    if (!index)
        return start;
    if (at->program->raw[s])
        return start + index * type_info(at->program->raw_type[s])->bytes;
    bool moves = step->code == STEP_LOAD || step->code == STEP_STORE;
    return start + index * (moves ? value_bytes(&at->group->operands[step->operand], false) : (int64_t)sizeof(float));
}

// A run of a step that makes its values from their places.
static void make_run(const struct evaluation *at, int s, float *values, const struct run *run) {
    const struct step *step = &at->group->steps[s];
    if (step->code == STEP_SLOPE) {
        struct slope_constants slopes = slope_constants(step->k[0], (int64_t)step->k[1]);
        at->variant->fill(values, alibi_slope(slopes, run->offset), run->count);
    } else if (step->code == STEP_INDEX) {
        for (int64_t i = 0; i < run->count; i++)
            values[i] = (float)(run->offset + i * run->stride);
    } else if (at->program->computed[s]) {
        for (int64_t i = 0; i < run->count; i++)
            values[i] = at->program->computed[s][run->offset + i * run->stride];
    } else if (at->program->raw[s]) {
        copy_by_formula(at->variant, values, at->program->raw_type[s], at->group, step, run);
    } else {
        run_formula(at->variant, values, at->group, step, run);
    }
}

static void make_positions(const struct evaluation *at, int s, void *values, int64_t first) {
    const struct step *step = &at->group->steps[s];
    struct walk walk;
    walk_start(&walk, &at->group->operands[step->operand].map, first);
    for (int64_t done = 0; done < at->tile.length;) {
        struct run run = run_ahead(&walk, at->tile.length - done);
        run.count = step->code == STEP_SLOPE && run.stride ? 1 : run.count;
        make_run(at, s, values_from(at, s, values, done), &run);
        walk_on(&walk, 0, run.count);
        done += run.count;
    }
}

// One run of the tile, which starts at its value number `index`, for a step whose rows are chosen by ids.
static void move_rows(const struct evaluation *at, int s, char *values, int64_t index, int64_t first) {
    const struct step *step = &at->group->steps[s];
    const struct operand *operand = &at->group->operands[step->operand];
    const struct operand *list =
        at->program->on_demand[step->b] ? &at->group->operands[at->group->steps[step->b].operand] : NULL;
    // In a sort's table, each value has an id of its own.
    int64_t length = operand->ne[0], size = value_bytes(operand, at->program->raw[s]);
    bool regular = rows_are_runs(&operand->map, length) && (!list || rows_are_runs(&list->map, length));
    struct chosen_rows rows;
    rows.skipped = step->op == OP_ADD_ID ? -0.0F : NAN;
    rows.raw = at->program->raw[s];
    rows.stride = operand->map.rank ? operand->map.stride[0] : 0;
    for (int64_t done = 0; done < at->tile.length; done += rows.count * rows.length) {
        int64_t left = at->tile.length - done, row = (first + done) / length, within = (first + done) % length;
        if (regular && !within && left >= length) {
            rows.count = min64(left / length, MOST_CHOSEN_ROWS);
            rows.length = length;
            find_row_starts(rows.starts, &operand->map, length, row, rows.count);
            if (list)
                find_row_starts(rows.ids, &list->map, length, row, rows.count);
        } else {
            struct run run = run_at(&operand->map, first + done, min64(left, length - within));
            rows.count = 1;
            rows.length = run.count;
            rows.starts[0] = run.offset;
            rows.ids[0] = list ? map_apply(&list->map, first + done) : 0;
        }
        if (list)
            look_up_integers(rows.ids, list, rows.count);
        for (int64_t r = 0; !list && r < rows.count; r++)
            rows.ids[r] = ((const int64_t *)at->values[step->b])[index + done + r * length];
        if (step->code == STEP_STORE)
            write_chosen_rows(at->variant, operand, &rows, values + done * size);
        else
            read_chosen_rows(at->variant, values + done * size, operand, &rows);
    }
}

// Loads a tile whose runs lie side by side in memory, as those of a transposed tensor do.
static bool load_crosswise(const struct evaluation *at, const struct operand *operand, float *values) {
    if (at->tile.runs % 4 || operand->type != SINTER_F32 || at->tile.length % PADDING || operand->map.rank < 2)
        return false;
    struct tile tile = at->tile;
    struct run run = run_at(&operand->map, tile.first, tile.length);
    for (int64_t r = 0; r < tile.runs; r++) {
        struct run next = run_at(&operand->map, tile.first + r * tile.pitch, tile.length);
        if (next.offset != run.offset + r || next.count != tile.length)
            return false;
    }
    at->variant->transpose(values, tile.length, (const float *)element_address(operand, run.offset), run.stride,
                           tile.length, tile.runs);
    return true;
}

// A step with a map.
static void move_tile(const struct evaluation *at, int s, void *values) {
    const struct step *step = &at->group->steps[s];
    const struct operand *operand = &at->group->operands[step->operand];
    if (step->code == STEP_LOAD && step->b == NONE && load_crosswise(at, operand, values))
        return;
    // A product's tiles are mostly stored so.
    if (step->code == STEP_STORE && step->b == NONE && operand->type == SINTER_F32 && operand->map.rank == 1) {
        int64_t stride = operand->map.stride[0];
        struct sheet sheet = {
            {at->tile.first * stride, stride, at->tile.length}, at->tile.runs, at->tile.pitch * stride};
        write_raw(operand, &sheet, at->values[step->a]);
        return;
    }
    for (int64_t r = 0; r < at->tile.runs; r++) {
        struct positions which = {at->tile.first + r * at->tile.pitch, at->tile.length, at->program->raw[s]};
        void *run_values = values_from(at, s, values, r * which.count);
        if (step->code != STEP_LOAD && step->code != STEP_STORE)
            make_positions(at, s, run_values, which.first);
        else if (step->b != NONE)
            move_rows(at, s, run_values, r * which.count, which.first);
        else if (step->code == STEP_LOAD)
            read_positions(at->variant, run_values, operand, &which);
        else
            write_positions(at->variant, operand, &which, run_values);
    }
}

// Where the tile lies in the operand of a load or a store, if it is one contiguous run there. Else NULL.
static uint8_t *find_whole_tile(const struct evaluation *at, int s) {
    const struct operand *operand = &at->group->operands[at->group->steps[s].operand];
    struct run run = run_at(&operand->map, at->tile.first, at->count);
    if (at->tile.runs > 1 || run.stride != 1 || run.count != at->count)
        return NULL;
    // A kernel reads and writes its padding too.
    bool padded = at->program->raw[s] || at->count % PADDING == 0 ||
                  (!operand_is_written(operand) && !at->program->overwrites &&
                   (run.offset + round_up(at->count, PADDING)) * (int64_t)sizeof(float) <= operand->region.bytes);
    return padded ? element_address(operand, run.offset) : NULL;
}

static const void *load(const struct evaluation *at, int s, void *values) {
    const void *in_place = at->program->in_place[s] ? find_whole_tile(at, s) : NULL;
    if (in_place)
        return in_place;
    move_tile(at, s, values);
    return values;
}

static const float *gather_dots(const struct evaluation *at, int s, float *values) {
    const float *dots = at->dots.at[s == at->program->part.dots[1]];
    if (at->count % PADDING == 0 && (at->tile.runs == 1 || at->dots.pitch == at->tile.length))
        return dots;
    // NOLINTBEGIN(clang-analyzer-core.NonNullParamChecker): only a product's parts have DOT steps
    for (int64_t r = 0; r < at->tile.runs; r++)
        memcpy(values + r * at->tile.length, dots + r * at->dots.pitch, (size_t)at->tile.length * sizeof *values);
    // NOLINTEND(clang-analyzer-core.NonNullParamChecker)
    return values;
}

static int64_t wrap_integer(int64_t value, int bits) {
    return bits == 8 ? (int8_t)value : bits == 16 ? (int16_t)value : bits == 32 ? (int32_t)value : value;
}

static void convert(const struct evaluation *at, const struct step *step, void *values) {
    bool from_integer = is_integer(at->group->steps[step->a].type);
    if (at->program->raw[step - at->group->steps]) {
        (from_integer ? at->variant->from_i32 : at->variant->to_i32)(values, at->values[step->a], at->count);
        return;
    }
    const int64_t *integers = at->values[step->a];
    const float *floats = at->values[step->a];
    if (is_integer(step->type)) {
        int bits = 8 * type_info(step->type)->bytes;
        for (int64_t i = 0; i < at->count; i++)
            ((int64_t *)values)[i] = wrap_integer(from_integer ? integers[i] : float_to_integer(floats[i]), bits);
        return;
    }
    for (int64_t i = 0; from_integer && i < at->count; i++)
        ((float *)values)[i] = (float)integers[i];
    floats = from_integer ? values : floats;
    const struct float_kernels *kernels = &at->variant->floats[step->type];
    float narrowed[TILE];
    for (int64_t done = 0; done < at->count; done += TILE) {
        kernels->narrow(narrowed, floats + done, min64(TILE, at->count - done));
        kernels->widen((float *)values + done, narrowed, min64(TILE, at->count - done));
    }
}

// Finds the angles of the head at the tile's value number `head`, and returns for how many values they hold.
// The cosines, the sines and room for a double for each pair lie one after another.
static int64_t find_angles(const struct evaluation *at, const struct step *step, int64_t head, float *cosines) {
    const struct program *program = at->program;
    const struct step *source = &at->group->steps[step->b];
    int64_t pairs = program->part.rope.dims / 2, padded = round_up(pairs, PADDING), head_size = program->part.head_size;
    int64_t within = head % at->tile.length,
            position = at->tile.first + head / at->tile.length * at->tile.pitch + within;
    const double *turns = shared_at(program->job, program->turns);
    const struct operand *operand = program->on_demand[step->b] ? &at->group->operands[source->operand] : NULL;
    struct run same = operand ? run_at(&operand->map, position, at->tile.length - within) : (struct run){0};
    if (is_integer(source->type)) {
        at->variant->sines(cosines, cosines + padded, turns, (double)integer_at(at, step->b, head, position),
                           program->part.rotation.gain, pairs);
        return max64(same.stride ? 0 : same.count, head_size);
    }
    float *positions = (float *)own_values(at, step->b) + head + program->part.rope.first;
    for (int64_t done = 0; operand && done < pairs;) {
        struct run run = run_at(&operand->map, position + program->part.rope.first + done, pairs - done);
        run_formula(at->variant, positions + done, at->group, source, &run);
        done += run.count;
    }
    double *angles = (double *)(void *)(cosines + 2 * padded);
    for (int64_t i = 0; i < padded; i++)
        angles[i] = i < pairs ? turns[i] * positions[i] : 0;
    at->variant->sines(cosines, cosines + padded, angles, 1, program->part.rotation.gain, pairs);
    // A token's heads all have the same positions.
    int64_t token = operand ? operand->ne[0] * operand->ne[1] : 0;
    return max64(same.stride == 1 ? min64(same.count, token - same.offset % token) : 0, head_size);
}

static void rotate_heads(const struct evaluation *at, const struct step *step, float *values) {
    const struct program *program = at->program;
    const struct rope_params *rope = &program->part.rope;
    const float *source = at->values[step->a];
    int64_t pairs = rope->dims / 2, head_size = program->part.head_size;
    float *cosines = private_at(program->job, at->thread, program->angles), *sines = cosines + round_up(pairs, PADDING);
    if (rope->dims != head_size)
        memcpy(values, source, (size_t)at->count * sizeof *values);
    for (int64_t head = 0, known = 0; head < at->count; head += head_size) {
        if (head >= known)
            known = head + find_angles(at, step, head, cosines);
        at->variant->rotate(values + head + rope->first, source + head + rope->first, cosines, sines, pairs,
                            rope->mode == SINTER_ROPE_NEOX);
    }
}

// Takes in `count` values of a row, from the tile's value number `index`. A softmax leaves their weights in `values`.
static void summarise(const struct evaluation *at, const struct step *step, struct row_summary *summary, bool first,
                      float *values, int64_t index, int64_t count) {
    const float *source = (const float *)at->values[step->a] + index;
    if (first) {
        float sink = step->b == NONE ? -INFINITY : ((const float *)at->values[step->b])[index];
        *summary = (struct row_summary){.softmax = softmax_start(sink)};
    }
    if (step->code == STEP_RMS_NORM || step->code == STEP_L2_NORM)
        summary->sum += sum_of_squares(at->variant, source, count);
    else if (step->code == STEP_NORM)
        add_moments(at->variant, summary, source, count);
    else if (step->code == STEP_SOFT_MAX)
        softmax_add(at->variant, &summary->softmax, values + index, source, count);
    else if (step->code == STEP_SUM)
        summary->sum += sum_of(source, count);
}

static void reduce(const struct evaluation *at, const struct step *step, float *values) {
    int64_t row_length = at->program->part.row_length, length = min64(row_length, at->count);
    const float *source = at->values[step->a];
    if (row_length < SHORT_ROW && step->code != STEP_SOFT_MAX) {
        reduce_short_rows(step, values, source, length, at->count);
        return;
    }
    if (step->code == STEP_SUM && !at->long_row) {
        for (int64_t index = 0; index < at->count; index += length)
            at->variant->fill(values + index, (float)(sum_of(source + index, length) * step->k[0]), length);
        return;
    }
    for (int64_t index = 0; index < at->count; index += length) {
        struct row_summary summary;
        if (at->long_row)
            summary = *at->long_row;
        else
            summarise(at, step, &summary, true, values, index, length);
        if (step->code != STEP_SUM && step->code != STEP_SOFT_MAX) {
            normalise(at->variant, values + index, source + index, summary.mean,
                      size_of_row(step, summary.sum, row_length), length);
            continue;
        }
        if (step->code == STEP_SUM) {
            at->variant->fill(values + index, (float)(summary.sum * step->k[0]), length);
            continue;
        }
        if (at->long_row)
            at->variant->exponentials(values, source, SOFTMAX_SHIFT(summary.softmax.top), length);
        at->variant->scale(values + index, values + index, softmax_factor(summary.softmax.total), length);
    }
}

static void rank_rows(const struct evaluation *at, const struct step *step, float *values) {
    _Static_assert((int)MAX_SORTED <= (int)LONGEST_ROW, "a tile must hold a whole sorted row");
    int64_t length = at->program->part.row_length;
    for (int64_t index = 0; index < at->count; index += length)
        rank_row(values + index, (const float *)at->values[step->a] + index, (int)length, (int)step->k[1], step->k[0]);
}

// Returns where the step's values are.
static const void *run_step(struct evaluation *at, int s) {
    const struct step *step = &at->group->steps[s];
    void *values = own_values(at, s);
    int store = at->program->store_of[s];
    if (store == s && at->in_result[s] == at->values[step->a])
        return values;
    if (store != NONE && store != s) {
        void *in_result = find_whole_tile(at, store);
        at->in_result[store] = in_result;
        values = in_result ? in_result : values;
    }
    switch (step->code) {
    case STEP_LOAD:
        return load(at, s, values);
    case STEP_DOT:
        return gather_dots(at, s, values);
    case STEP_STORE:
    case STEP_SLOPE:
    case STEP_INDEX:
    case STEP_FORMULA:
        move_tile(at, s, values);
        break;
    case STEP_ELEMENT:
        at->variant->elements[step->op](values, at->values[step->a], at->values[step->b == NONE ? step->a : step->b],
                                        step->k, at->count);
        break;
    case STEP_CONVERT:
        if (at->program->in_place[s])
            return at->values[step->a];
        convert(at, step, values);
        break;
    case STEP_ROPE:
        rotate_heads(at, step, values);
        break;
    case STEP_RMS_NORM:
    case STEP_NORM:
    case STEP_L2_NORM:
    case STEP_SOFT_MAX:
    case STEP_SUM:
        reduce(at, step, values);
        break;
    case STEP_RANK:
        rank_rows(at, step, values);
        break;
    case STEP_EXPERT_IDS:
    case STEP_SOURCE:
        break;
    }
    return values;
}

static void begin_evaluation(struct evaluation *at, const struct program *program, int thread) {
    at->program = program;
    at->group = program->job->group;
    at->variant = program->job->variant;
    at->thread = thread;
    at->dots = (struct dots){0};
    at->long_row = NULL;
}

// A rehearsal is the first pass over a long row: it stops at the reduction, and stores nothing.
static void evaluate(struct evaluation *at, struct tile tile, bool rehearsal) {
    const struct program *program = at->program;
    bool contiguous = tile.pitch == tile.length && (!at->dots.at[0] || at->dots.pitch == tile.length);
    at->count = tile.length * tile.runs;
    at->tile = contiguous ? (struct tile){tile.first, at->count, 1, 0} : tile;
    for (int i = 0; i < program->count; i++) {
        int s = program->steps[i];
        if (rehearsal && s == program->part.reduction)
            return;
        if (!program->on_demand[s] && (!rehearsal || at->group->steps[s].code != STEP_STORE))
            at->values[s] = run_step(at, s);
    }
}

void program_run_tile(const struct program *program, int thread, struct tile tile, struct dots dots) {
    struct evaluation at;
    begin_evaluation(&at, program, thread);
    at.dots = dots;
    evaluate(&at, tile, false);
}

static void summarise_long_row(struct evaluation *at, int64_t first, struct row_summary *summary) {
    const struct part *part = &at->program->part;
    for (int64_t done = 0; done < part->row_length; done += at->count) {
        evaluate(at, (struct tile){first + done, min64(at->program->capacity, part->row_length - done), 1, 0}, true);
        summarise(at, &at->group->steps[part->reduction], summary, done == 0, own_values(at, part->reduction), 0,
                  at->count);
    }
}

static bool stores_only_sums(const struct program *program) {
    const struct group *group = program->job->group;
    for (int i = 0; i < program->count; i++) {
        const struct step *step = &group->steps[program->steps[i]];
        if (step->code == STEP_STORE && group->operands[step->operand].access != ACCESS_WRITE_ROW)
            return false;
    }
    return program->result == NONE && !program->part.head_size;
}

void program_run_rows(const struct program *program, int thread, int64_t first_row, int64_t rows, consumer *consume,
                      const void *context) {
    struct evaluation at;
    struct row_summary summary = {0};
    begin_evaluation(&at, program, thread);
    int64_t length = program->part.row_length, end = (first_row + rows) * length;
    bool long_rows = length > program->capacity;
    at.long_row = long_rows ? &summary : NULL;
    // One position is then enough for all that follows the sum.
    if (length >= TILE / 4 && program->part.reduction != NONE && stores_only_sums(program)) {
        at.long_row = &summary;
        for (int64_t first = first_row * length; first < end; first += length) {
            summarise_long_row(&at, first, &summary);
            evaluate(&at, (struct tile){first, 1, 1, 0}, false);
        }
        return;
    }
    for (int64_t first = first_row * length; first < end; first += at.count) {
        if (long_rows && first % length == 0 && program->part.reduction != NONE)
            summarise_long_row(&at, first, &summary);
        int64_t count = long_rows ? min64(program->capacity, length - first % length)
                                  : min64(program->capacity / length * length, end - first);
        evaluate(&at, (struct tile){first, count, 1, 0}, false);
        if (consume)
            consume(context, at.values[program->result], first, count);
    }
}
