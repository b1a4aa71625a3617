#include "cpu/program.h"

#include "cpu/access.h"
#include "cpu/formulas.h"
#include "cpu/softmax.h"
#include "cpu/sorting.h"

#include <string.h>

enum {
    TILE = 1024,        // positions: a few steps' values then fit the first-level cache
    LONGEST_ROW = 8192, // a longer row is reduced in one pass and computed again in a second
};

// What a reduction has learnt of a row.
struct row_summary {
    double sum;         // of the values, or for a norm of their squared distances from `mean`
    double mean, count; // NORM
    struct softmax softmax;
};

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
};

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

static struct part input_part(const struct product *product) {
    return (struct part){.anchor = ANCHOR_ROW, .row_length = product->depth, .reduction = product->norm};
}

void program_lay_out(struct program *program, struct job *job, int part, int64_t longest_run) {
    const struct group *group = job->group;
    program->job = job;
    program->part = part == INPUT_PART ? input_part(&group->product) : group->parts[part];
    program->result = part == INPUT_PART ? group->product.input : NONE;
    program->count = 0;
    int64_t row = program->part.anchor == ANCHOR_ROW ? min64(program->part.row_length, LONGEST_ROW) : 0;
    program->capacity = round_up(max64(TILE, max64(row, longest_run)), max64(program->part.head_size, 1));
    for (int s = 0; s < group->step_count; s++) {
        const struct step *step = &group->steps[s];
        if (step->part != part || step->code == STEP_EXPERT_IDS || step->code == STEP_SOURCE)
            continue;
        program->steps[program->count++] = (uint8_t)s;
        program->computed[s] = NULL;
        program->in_place[s] = job->pool && (loads_in_place(group, step) || is_needless_rounding(group, s));
        program->on_demand[s] = job->pool && is_fetched_on_demand(group, s);
        int64_t floats = step->code == STEP_STORE ? 0 : program->capacity * (is_integer(step->type) ? 2 : 1);
        program->values[s] = claim_floats(&job->private_bytes, floats);
    }
    int64_t pairs = program->part.head_size ? round_up(program->part.rope.dims / 2, PADDING) : 0;
    program->angles = claim_floats(&job->private_bytes, 4 * pairs);
    program->turns = claim_bytes(&job->shared_bytes, pairs * (int64_t)sizeof(double));
}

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

// `id` is the row, for a step that has one.
static void move_run(const struct evaluation *at, const struct step *step, void *values, int64_t index, int64_t id,
                     struct run *run) {
    const struct operand *operand = &at->group->operands[step->operand];
    bool exists = true, integer = is_integer(operand->type);
    float missing = NAN;
    if (step->b != NONE) {
        exists = id >= 0 && id < operand->ne[1];
        missing = step->op == OP_ADD_ID && id == SKIPPED_ID ? -0.0F : NAN;
        run->offset += exists ? id * operand->stride[1] : 0;
    }
    if (step->code == STEP_SLOPE) {
        struct slope_constants slopes = slope_constants(step->k[0], (int64_t)step->k[1]);
        at->variant->fill((float *)values + index, alibi_slope(slopes, run->offset), run->count);
    } else if (step->code == STEP_FORMULA && at->program->computed[step - at->group->steps]) {
        const float *computed = at->program->computed[step - at->group->steps] + run->offset;
        for (int64_t i = 0; i < run->count; i++)
            ((float *)values)[index + i] = computed[i * run->stride];
    } else if (step->code == STEP_FORMULA) {
        run_formula(at->variant, (float *)values + index, at->group, step, run);
    } else if (step->code == STEP_INDEX) {
        for (int64_t i = 0; i < run->count; i++)
            ((float *)values)[index + i] = (float)(run->offset + i * run->stride);
    } else if (step->code == STEP_STORE) {
        if (exists && integer)
            write_integers(operand, run, (const int64_t *)at->values[step->a] + index);
        else if (exists)
            write_floats(at->variant, operand, run, (const float *)at->values[step->a] + index);
    } else if (integer) {
        if (exists)
            read_integers((int64_t *)values + index, operand, run);
        else
            memset((int64_t *)values + index, 0, (size_t)run->count * sizeof(int64_t));
    } else if (exists) {
        read_floats(at->variant, (float *)values + index, operand, run);
    } else {
        at->variant->fill((float *)values + index, missing, run->count);
    }
}

// Moves as many whole runs as follow each other along the map's second digit, without working out each one's place.
static int64_t move_runs(const struct evaluation *at, const struct step *step, float *values, int64_t index,
                         int64_t position, int64_t most) {
    const struct operand *operand = &at->group->operands[step->operand];
    const struct index_map *map = &operand->map;
    struct run run = run_at(map, position, most);
    int64_t count =
        run.count < map->size[0] ? 1 : min64(most / run.count, map->size[1] - position / run.count % map->size[1]);
    for (int64_t r = 0; r < count; r++, index += run.count, run.offset += map->stride[1]) {
        if (step->code == STEP_STORE)
            write_floats(at->variant, operand, &run, (const float *)at->values[step->a] + index);
        else
            read_floats(at->variant, values + index, operand, &run);
    }
    return count * run.count;
}

// Loads a tile whose runs lie side by side in memory, as those of a transposed tensor do.
static bool load_crosswise(const struct evaluation *at, const struct operand *operand, float *values) {
    struct tile tile = at->tile;
    if (operand->type != SINTER_F32 || tile.length % PADDING || tile.runs % 4 || operand->map.rank < 2)
        return false;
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

// A step with a map: cuts the tile into runs that have one stride, one row id and one slope.
static void move_tile(const struct evaluation *at, const struct step *step, void *values) {
    const struct operand *operand = &at->group->operands[step->operand];
    struct tile tile = at->tile;
    bool plain = (step->code == STEP_LOAD || step->code == STEP_STORE) && step->b == NONE && !is_integer(operand->type);
    if (plain && step->code == STEP_LOAD && load_crosswise(at, operand, values))
        return;
    for (int64_t r = 0; r < tile.runs; r++) {
        for (int64_t done = 0; done < tile.length;) {
            int64_t position = tile.first + r * tile.pitch + done, most = tile.length - done;
            int64_t index = r * tile.length + done;
            if (plain && operand->map.rank > 1) {
                done += move_runs(at, step, values, index, position, most);
                continue;
            }
            int64_t id = step->b == NONE ? 0 : integer_at(at, step->b, index, position);
            // Most of the stores of a TOP_K fall outside its result.
            if (step->code == STEP_STORE && step->b != NONE && id >= operand->ne[1] && operand->ne[0] == 1) {
                done++;
                continue;
            }
            if (step->b != NONE)
                most = min64(most, operand->ne[0] - position % operand->ne[0]);
            struct run run = run_at(&operand->map, position, most);
            run.count = step->code == STEP_SLOPE && run.stride ? 1 : run.count;
            move_run(at, step, values, index, id, &run);
            done += run.count;
        }
    }
}

static const void *load(const struct evaluation *at, int s, void *values) {
    const struct step *step = &at->group->steps[s];
    if (at->program->in_place[s] && at->tile.runs == 1 && at->count % PADDING == 0) {
        const struct operand *operand = &at->group->operands[step->operand];
        struct run run = run_at(&operand->map, at->tile.first, at->count);
        if (run.stride == 1 && run.count == at->count)
            return element_address(operand, run.offset);
    }
    move_tile(at, step, values);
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

// Converts to an integer, towards zero. A C cast would be undefined for NaN and for values out of range.
static int64_t float_to_integer(float value) {
    return fabsf(value) < 0x1p63F ? (int64_t)value : 0;
}

static int64_t wrap_integer(int64_t value, int bits) {
    return bits == 8 ? (int8_t)value : bits == 16 ? (int16_t)value : bits == 32 ? (int32_t)value : value;
}

static void convert(const struct evaluation *at, const struct step *step, void *values) {
    bool from_integer = is_integer(at->group->steps[step->a].type);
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

// Sums of squares are made in F32, and again in double if they leave its range.
static bool squares_fit(double sum) {
    return sum > 1e-25 && sum < INFINITY;
}

static double sum_of_squares(const struct variant *variant, const float *values, int64_t count) {
    double sum = variant->sum_squares(values, count);
    if (squares_fit(sum))
        return sum;
    sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += (double)values[i] * values[i];
    return sum;
}

static void find_moments(const struct variant *variant, const float *values, int64_t count, double *mean,
                         double *squares) {
    variant->moments(values, count, mean, squares);
    // F32 knows the mean too roughly once that exceeds a thousand standard deviations.
    if (squares_fit(*squares) && *mean * *mean * (double)count < 1e6 * *squares)
        return;
    *mean = *squares = 0;
    for (int64_t i = 0; i < count; i++)
        *mean += values[i];
    *mean /= (double)count;
    for (int64_t i = 0; i < count; i++)
        *squares += (values[i] - *mean) * (values[i] - *mean);
}

static void add_moments(const struct variant *variant, struct row_summary *summary, const float *values,
                        int64_t count) {
    double mean = 0, squares = 0, share = (double)count / (summary->count + (double)count);
    find_moments(variant, values, count, &mean, &squares);
    double apart = mean - summary->mean;
    summary->sum += squares + apart * apart * summary->count * share;
    summary->mean += apart * share;
    summary->count += (double)count;
}

// Sums in several independent chains, which the processor overlaps.
static double sum_of(const float *values, int64_t count) {
    enum { CHAINS = 8 };
    double sums[CHAINS] = {0}, sum = 0;
    int64_t done = 0;
    for (; done + CHAINS <= count; done += CHAINS) {
#pragma GCC unroll 8
        for (int c = 0; c < CHAINS; c++)
            sums[c] += values[done + c];
    }
    for (; done < count; done++)
        sum += values[done];
    for (int c = 0; c < CHAINS; c++)
        sum += sums[c];
    return sum;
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

// Works in double where F32 cannot hold the factor, or enough bits of the mean.
static void normalise(const struct variant *variant, float *result, const float *values, double mean, double size,
                      int64_t count) {
    if (size > 1e-30 && size < 1e30 && fabs(mean) < 128 * size) {
        variant->centre(result, values, (float)mean, (float)(1 / size), count);
        return;
    }
    double factor = 1 / size;
    for (int64_t i = 0; i < count; i++)
        result[i] = (float)((values[i] - mean) * factor);
}

static void reduce(const struct evaluation *at, const struct step *step, float *values) {
    int64_t row_length = at->program->part.row_length, length = min64(row_length, at->count);
    const float *source = at->values[step->a];
    for (int64_t index = 0; index < at->count; index += length) {
        struct row_summary summary;
        if (at->long_row)
            summary = *at->long_row;
        else
            summarise(at, step, &summary, true, values, index, length);
        if (step->code != STEP_SUM && step->code != STEP_SOFT_MAX) {
            double size = step->code == STEP_L2_NORM ? fmax(sqrt(summary.sum), step->k[0])
                                                     : sqrt(summary.sum / (double)row_length + step->k[0]);
            normalise(at->variant, values + index, source + index, summary.mean, size, length);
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
static const void *run_step(const struct evaluation *at, int s) {
    const struct step *step = &at->group->steps[s];
    void *values = own_values(at, s);
    switch (step->code) {
    case STEP_LOAD:
        return load(at, s, values);
    case STEP_DOT:
        return gather_dots(at, s, values);
    case STEP_STORE:
    case STEP_SLOPE:
    case STEP_INDEX:
    case STEP_FORMULA:
        move_tile(at, step, values);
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

void program_run_rows(const struct program *program, int thread, int64_t first_row, int64_t rows, consumer *consume,
                      const void *context) {
    struct evaluation at;
    struct row_summary summary = {0};
    begin_evaluation(&at, program, thread);
    int64_t length = program->part.row_length, end = (first_row + rows) * length;
    bool long_rows = length > program->capacity;
    at.long_row = long_rows ? &summary : NULL;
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
