// What each op means. An op is a function that computes one row; rows are shared out among threads.
#include "cpu/reference_job.h"

#include "base/os.h"
#include "cpu/reference_blocks.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_SHARES = 256, SMALL_WORK = 1 << 16 };

static double get_repeated(struct reference_tensor tensor, const int64_t at[4]) {
    const int64_t *ne = tensor.layout->ne;
    return host_get(tensor, AT(at[0] % ne[0], at[1] % ne[1], at[2] % ne[2], at[3] % ne[3]));
}

static double sigmoid(double x) {
    return 0.5 + 0.5 * tanh(x / 2);
}

static double gelu(double x) {
    return x * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * pow(x, 3)))) / 2;
}

static double gelu_erf(double x) {
    return x * erfc(-x / M_SQRT2) / 2;
}

static double gelu_quick(double x) {
    return x * sigmoid(1.702 * x);
}

static double clamp(double x, double low, double high) {
    return isnan(x) ? x : fmax(low, fmin(high, x));
}

static double element_value(enum op op, double x, double y, const float k[ELEMENT_PARAMS]) {
    // clang-format off
    switch (op) {
    case OP_ADD:         return x + y;
    case OP_SUB:         return x - y;
    case OP_MUL:         return x * y;
    case OP_DIV:         return x / y;
    case OP_SCALE:       return k[0] * x + k[1];
    case OP_SQR:         return pow(x, 2);
    case OP_SQRT:        return sqrt(x);
    case OP_CLAMP:       return clamp(x, k[0], k[1]);
    case OP_ABS:         return fabs(x);
    case OP_NEG:         return -x;
    case OP_EXP:         return exp(x);
    case OP_TANH:        return tanh(x);
    case OP_RELU:        return clamp(x, 0, INFINITY);
    case OP_SIGMOID:     return sigmoid(x);
    case OP_SILU:        return x * sigmoid(x);
    case OP_GELU:        return gelu(x);
    case OP_GELU_QUICK:  return gelu_quick(x);
    case OP_GELU_ERF:    return gelu_erf(x);
    case OP_LOG:         return log(x);
    case OP_SIN:         return sin(x);
    case OP_COS:         return cos(x);
    case OP_SGN:         return (x > 0) - (x < 0);
    case OP_STEP:        return x > 0;
    case OP_FLOOR:       return floor(x);
    case OP_CEIL:        return ceil(x);
    case OP_ROUND:       return round(x);
    case OP_TRUNC:       return trunc(x);
    case OP_EXPM1:       return expm1(x);
    case OP_SOFTPLUS:    return clamp(x, 0, INFINITY) + log1p(exp(-fabs(x)));
    case OP_LEAKY_RELU:  return x > 0 ? x : k[0] * x;
    case OP_ELU:         return x > 0 ? x : expm1(x);
    case OP_XIELU:       return x > 0 ? x * (k[1] * x + k[2]) : k[0] * expm1(fmin(x, k[3])) + (k[2] - k[0]) * x;
    case OP_HARDSIGMOID: return clamp(x / 6 + 0.5, 0, 1);
    case OP_HARDSWISH:   return x * clamp(x / 6 + 0.5, 0, 1);
    case OP_REGLU:       return clamp(x, 0, INFINITY) * y;
    case OP_GEGLU:       return gelu(x) * y;
    case OP_SWIGLU:      return x * sigmoid(x) * y;
    case OP_GEGLU_ERF:   return gelu_erf(x) * y;
    case OP_GEGLU_QUICK: return gelu_quick(x) * y;
    case OP_SWIGLU_OAI:  return fmin(x, k[1]) * sigmoid(k[0] * fmin(x, k[1])) * (1 + clamp(y, -k[1], k[1]));
    case OP_SWIGLU_CLAMP: return clamp(x, -INFINITY, k[0]) * sigmoid(fmin(x, k[0])) * clamp(y, -k[0], k[0]);
    case OP_ADD_MASK:    return y == -INFINITY ? y : x + y;
    default:             return NAN;
    }
    // clang-format on
}

static void element_row(const struct job *job, int64_t at[4], double *scratch) {
    (void)scratch;
    for (; at[0] < job->rows->ne[0]; at[0]++) {
        double x = get_repeated(job->sources[0], at),
               y = job->sources[1].layout ? get_repeated(job->sources[1], at) : 0;
        host_set(job->result, at, element_value(job->node->op, x, y, job->node->params.k));
    }
}

static void quantise_block(struct reference_tensor to, const int64_t to_at[4], struct reference_tensor from,
                           const int64_t at[4]) {
    double values[MAX_BLOCK];
    for (int i = 0; i < type_info(to.layout->type)->block; i++)
        values[i] = host_get(from, AT(at[0] + i, at[1], at[2], at[3]));
    block_encode(to.layout->type, host_address(to, to_at), values);
}

void copy_element(struct reference_tensor to, const int64_t to_at[4], struct reference_tensor from,
                  const int64_t from_at[4]) {
    sinter_type to_type = to.layout->type, from_type = from.layout->type;
    if (to_type == from_type)
        memmove(host_address(to, to_at), host_address(from, from_at), (size_t)type_info(to_type)->bytes);
    else if (is_quantised(to_type))
        quantise_block(to, to_at, from, from_at);
    else if (is_integer(to_type) && is_integer(from_type))
        integer_encode(to_type, host_address(to, to_at), integer_decode(from_type, host_address(from, from_at)));
    else
        host_set(to, to_at, host_get(from, from_at));
}

static void copy_row(const struct job *job, int64_t at[4], double *scratch) {
    (void)scratch;
    const int64_t *ne = job->rows->ne;
    for (; at[0] < ne[0]; at[0] += type_info(job->rows->type)->block) {
        int64_t from[4];
        element_at(job->sources[0].layout, at[0] + ne[0] * (at[1] + ne[1] * (at[2] + ne[2] * at[3])), from);
        copy_element(job->result, at, job->sources[0], from);
    }
}

// The row of the table that this row names, or -1 if there is no such row.
static int64_t named_row(const struct job *job, const int64_t at[4], struct reference_tensor table) {
    double id = get_repeated(job->sources[1], AT(at[1], at[2], at[3], 0));
    return id >= 0 && id < (double)table.layout->ne[1] ? (int64_t)id : -1;
}

static void get_rows_row(const struct job *job, int64_t at[4], double *scratch) {
    (void)scratch;
    int64_t id = named_row(job, at, job->sources[0]);
    for (; at[0] < job->rows->ne[0]; at[0]++) {
        if (id >= 0)
            copy_element(job->result, at, job->sources[0], AT(at[0], id, at[2], at[3]));
        else
            host_set(job->result, at, is_integer(job->rows->type) ? 0 : NAN);
    }
}

static void set_rows_row(const struct job *job, int64_t at[4], double *scratch) {
    (void)scratch;
    int64_t id = named_row(job, at, job->result);
    for (; id >= 0 && at[0] < job->rows->ne[0]; at[0] += type_info(job->result.layout->type)->block)
        copy_element(job->result, AT(at[0], id, at[2], at[3]), job->sources[0], at);
}

static void read_row(struct reference_tensor tensor, const int64_t at[4], double *values) {
    for (int64_t i = 0; i < tensor.layout->ne[0]; i++)
        values[i] = host_get(tensor, AT(i, at[1], at[2], at[3]));
}

static void write_row(struct reference_tensor tensor, const int64_t at[4], const double *values, double factor) {
    for (int64_t i = 0; i < tensor.layout->ne[0]; i++)
        host_set(tensor, AT(i, at[1], at[2], at[3]), values[i] * factor);
}

// The factor that brings the values to size, once they are centred if the op asks for that.
static double normalise(const struct node *node, double *x, int64_t length) {
    double mean = 0, squares = 0;
    for (int64_t i = 0; (node->op == OP_NORM || node->op == OP_GROUP_NORM) && i < length; i++)
        mean += x[i];
    for (int64_t i = 0; i < length; i++) {
        x[i] -= mean / (double)length;
        squares += x[i] * x[i];
    }
    double epsilon = node->params.k[0];
    return 1 / (node->op == OP_L2_NORM ? fmax(sqrt(squares), epsilon) : sqrt(squares / (double)length + epsilon));
}

static void norm_row(const struct job *job, int64_t at[4], double *x) {
    read_row(job->sources[0], at, x);
    write_row(job->result, at, x, normalise(job->node, x, job->rows->ne[0]));
}

// Here a row is one group of one image.
static void group_norm_row(const struct job *job, int64_t at[4], double *x) {
    int64_t length = job->rows->ne[0], place[4];
    for (int64_t i = 0; i < length; i++) {
        element_at(job->result.layout, at[1] * length + i, place);
        x[i] = host_get(job->sources[0], place);
    }
    double factor = normalise(job->node, x, length);
    for (int64_t i = 0; i < length; i++) {
        element_at(job->result.layout, at[1] * length + i, place);
        host_set(job->result, place, x[i] * factor);
    }
}

static void total_row(const struct job *job, int64_t at[4], double *scratch) {
    (void)scratch;
    struct reference_tensor x = job->sources[0], y = job->sources[1];
    double sum = 0;
    for (int64_t i = 0, place[4]; i < layout_elements(x.layout); i++) {
        element_at(x.layout, i, place);
        sum += !y.layout ? host_get(x, place)
                         : integer_decode(x.layout->type, host_address(x, place)) ==
                               integer_decode(y.layout->type, host_address(y, place));
    }
    host_set(job->result, at, sum);
}

static void add_id_row(const struct job *job, int64_t at[4], double *x) {
    struct reference_tensor table = job->sources[1];
    double id = get_repeated(job->sources[2], AT(at[1], at[2], at[3], 0));
    bool exists = id >= 0 && id < (double)table.layout->ne[1];
    read_row(job->sources[0], at, x);
    for (int64_t i = 0; id != SKIPPED_ID && i < job->rows->ne[0]; i++)
        x[i] += exists ? host_get(table, AT(i, (int64_t)id, 0, 0)) : NAN;
    write_row(job->result, at, x, 1);
}

static void sum_row(const struct job *job, int64_t at[4], double *scratch) {
    (void)scratch;
    double sum = 0;
    for (int64_t i = 0; i < job->sources[0].layout->ne[0]; i++)
        sum += host_get(job->sources[0], AT(i, at[1], at[2], at[3]));
    host_set(job->result, at, job->node->op == OP_MEAN ? sum / (double)job->sources[0].layout->ne[0] : sum);
}

// Compares two entries, each a value and its index.
static int compare_entries(const void *first, const void *second) {
    const double *a = first, *b = second;
    if (!isnan(a[0]) != !isnan(b[0]))
        return isnan(a[0]) ? 1 : -1;
    return a[0] < b[0] ? -1 : a[0] > b[0] ? 1 : (a[1] > b[1]) - (a[1] < b[1]);
}

static void sort_row(const struct job *job, int64_t at[4], double *entries) {
    double sign = job->node->op == OP_TOP_K || job->node->params.descending ? -1 : 1;
    int64_t length = job->sources[0].layout->ne[0];
    for (int64_t i = 0; i < length; i++) {
        entries[2 * i] = sign * host_get(job->sources[0], AT(i, at[1], at[2], at[3]));
        entries[2 * i + 1] = (double)i;
    }
    qsort(entries, (size_t)length, 2 * sizeof *entries, compare_entries);
    for (; at[0] < job->rows->ne[0]; at[0]++)
        host_set(job->result, at, entries[2 * at[0] + 1]);
}

// ALiBi: a geometric series over the largest power of two of heads; the other heads fall between its terms.
static double mask_slope(double max_bias, int64_t head, int64_t heads) {
    if (!(max_bias > 0))
        return 1;
    double series = exp2(floor(log2((double)heads)));
    double term = (double)head < series ? (double)head + 1 : (double)head - series + 0.5;
    return exp2(-max_bias * term / series);
}

// Softmax. A sink is one more score, whose weight is dropped. If every score is masked, every weight is zero.
static void normalise_scores(double *scores, int64_t count, struct reference_tensor sinks, int64_t head) {
    double sink = sinks.layout ? host_get(sinks, AT(head, 0, 0, 0)) : -INFINITY, top = sink;
    for (int64_t i = 0; i < count; i++)
        top = fmax(top, scores[i]);
    if (top == -INFINITY)
        top = 0;
    double sum = exp(sink - top);
    for (int64_t i = 0; i < count; i++) {
        scores[i] = exp(scores[i] - top);
        sum += scores[i];
    }
    for (int64_t i = 0; sum != 0 && i < count; i++)
        scores[i] /= sum;
}

static void soft_max_row(const struct job *job, int64_t at[4], double *scores) {
    const struct softmax_params *params = &job->node->params.softmax;
    struct reference_tensor mask = job->sources[1];
    double slope = mask_slope(params->max_bias, at[2], job->rows->ne[2]);
    for (; at[0] < job->rows->ne[0]; at[0]++)
        scores[at[0]] = element_value(OP_ADD_MASK, host_get(job->sources[0], at) * params->scale,
                                      mask.layout ? slope * get_repeated(mask, at) : 0, job->node->params.k);
    normalise_scores(scores, job->rows->ne[0], job->sources[2], at[2]);
    write_row(job->result, at, scores, 1);
}

// YaRN: how far a pair keeps its unscaled frequency. Pairs that rotate often within the original context do.
static double unscaled_share(const struct rope_params *rope, int pair) {
    if (rope->ext_factor == 0)
        return 0;
    double pairs_per_e = rope->dims / 2.0 / log((double)rope->freq_base), turns = rope->original_context / (2 * M_PI);
    double fast = fmax(pairs_per_e * log(turns / rope->beta_fast), 0);
    double slow = fmin(pairs_per_e * log(turns / rope->beta_slow), rope->dims - 1);
    if (!rope->fractional_ramp) {
        fast = floor(fast);
        slow = ceil(slow);
    }
    return rope->ext_factor * clamp(1 - (pair - fast) / fmax(slow - fast, 0.001), 0, 1);
}

// Which of its token's four positions a pair takes, and its number among the frequencies.
static int pair_section(const struct rope_params *rope, int pair, int *frequency) {
    const int32_t *sizes = rope->sections;
    *frequency = pair;
    if (!(rope->mode & ROPE_SECTIONED))
        return 0;
    int place = pair % (sizes[0] + sizes[1] + sizes[2] + sizes[3]), section = 0;
    if (rope->mode == ROPE_INTERLEAVED)
        return place / 3 < sizes[place % 3] ? place % 3 : 3;
    while (place >= sizes[section])
        place -= sizes[section++];
    *frequency = rope->mode == ROPE_VISION ? place : pair;
    return section;
}

static void rope_row(const struct job *job, int64_t at[4], double *head) {
    const struct rope_params *rope = &job->node->params.rope;
    int pairs = rope_span(rope) / 2, frequency = 0;
    double gain = rope->attn_factor * (rope->ext_factor != 0 ? 1 + log(1.0 / rope->freq_scale) / 10 : 1);
    bool halves = rope->mode != SINTER_ROPE_ADJACENT;
    read_row(job->sources[0], at, head);
    for (int pair = 0; pair < pairs; pair++) {
        int64_t section = pair_section(rope, pair, &frequency);
        double position = host_get(job->sources[1], AT(section * job->rows->ne[2] + at[2], 0, 0, 0));
        double angle = position / pow(rope->freq_base, 2.0 * frequency / rope->dims),
               share = unscaled_share(rope, pair);
        if (job->sources[2].layout)
            angle /= host_get(job->sources[2], AT(pair, 0, 0, 0));
        angle *= (share + (1 - share) * rope->freq_scale) * (rope->reversed ? -1 : 1);
        double *real = head + rope->first + (halves ? pair : 2 * pair), *imaginary = real + (halves ? pairs : 1);
        double x = *real * gain, y = *imaginary * gain;
        *real = x * cos(angle) - y * sin(angle);
        *imaginary = x * sin(angle) + y * cos(angle);
    }
    write_row(job->result, at, head, 1);
}

// Four accumulators: with one, the largest products would wait on each addition.
static double dot(const double *a, const float *b, int64_t length) {
    double sums[4] = {0};
    int64_t i = 0;
    for (; i + 4 <= length; i += 4)
        for (int lane = 0; lane < 4; lane++)
            sums[lane] += a[i + lane] * b[i + lane];
    for (; i < length; i++)
        sums[0] += a[i] * b[i];
    return sums[0] + sums[1] + sums[2] + sums[3];
}

static double open_dot(const double *values, const float *chances, int64_t length) {
    double sum = 0;
    for (int64_t i = 0; i < length; i++)
        sum += chances[i] == 0 ? 0 : values[i] * chances[i];
    return sum;
}

// One row of the weights, against every column that uses its matrix.
static void mul_mat_row(const struct job *job, int64_t at[4], double *weights) {
    const int64_t *w = job->rows->ne, *x = job->sources[1].layout->ne;
    int64_t sharing2 = x[2] / w[2], sharing3 = x[3] / w[3];
    read_row(job->sources[0], at, weights);
    for (int64_t i3 = at[3] * sharing3; i3 < (at[3] + 1) * sharing3; i3++)
        for (int64_t i2 = at[2] * sharing2; i2 < (at[2] + 1) * sharing2; i2++)
            for (int64_t i1 = 0; i1 < x[1]; i1++)
                host_set(job->result, AT(at[1], i1, i2, i3),
                         (job->weighs_values ? open_dot : dot)(
                             weights, job->columns + x[0] * (i1 + x[1] * (i2 + x[2] * i3)), x[0]));
}

// One row of one matrix, against every column that names it. The first matrix also answers for ids that name none.
static void mul_mat_id_row(const struct job *job, int64_t at[4], double *weights) {
    const int64_t *x = job->sources[1].layout->ne, *ids = job->sources[2].layout->ne;
    bool decoded = false;
    for (int64_t token = 0; token < ids[1]; token++) {
        for (int64_t slot = 0; slot < ids[0]; slot++) {
            double id = host_get(job->sources[2], AT(slot, token, 0, 0));
            if (at[2] == 0 && (id < 0 || id >= (double)job->rows->ne[2]))
                host_set(job->result, AT(at[1], slot, token, 0), id == SKIPPED_ID ? 0 : NAN);
            if (id != (double)at[2])
                continue;
            if (!decoded)
                read_row(job->sources[0], at, weights);
            decoded = true;
            host_set(job->result, AT(at[1], slot, token, 0),
                     dot(weights, job->columns + x[0] * (slot % x[1] + x[1] * token), x[0]));
        }
    }
}

static double cache_value(const struct job *job, int source, const int64_t at[4], int64_t key, int64_t i) {
    const int64_t *cache = job->sources[source].layout->ne, *q = job->sources[0].layout->ne;
    int64_t cell = job->sources[5].layout ? (int64_t)host_get(job->sources[5], AT(key, at[3], 0, 0)) : key;
    cell = cell >= 0 && cell < cache[1] ? cell : 0;
    return host_get(job->sources[source], AT(i, cell, at[1] * cache[2] / q[2], at[3] * cache[3] / q[3]));
}

static int64_t key_count(const struct job *job) {
    return job->sources[5].layout ? job->sources[5].layout->ne[0] : job->sources[1].layout->ne[1];
}

// A row of the result is head at[1] of query at[2].
static void attention_row(const struct job *job, int64_t at[4], double *scores) {
    const struct softmax_params *params = &job->node->params.softmax;
    struct reference_tensor mask = job->sources[3];
    int64_t size = job->sources[1].layout->ne[0], keys = key_count(job);
    double query[MAX_HEAD_SIZE] = {0}, sums[MAX_HEAD_SIZE] = {0};
    double slope = mask_slope(params->max_bias, at[1], job->rows->ne[1]);
    read_row(job->sources[0], AT(0, at[2], at[1], at[3]), query);
    for (int64_t key = 0; key < keys; key++) {
        double score = 0, bias = mask.layout ? slope * get_repeated(mask, AT(key, at[2], at[1], at[3])) : 0;
        for (int64_t i = 0; bias != -INFINITY && i < size; i++)
            score += query[i] * cache_value(job, 1, at, key, i) * params->scale;
        scores[key] = bias + (params->softcap != 0 ? params->softcap * tanh(score / params->softcap) : score);
    }
    normalise_scores(scores, keys, job->sources[4], at[1]);
    for (int64_t key = 0; key < keys; key++)
        for (int64_t i = 0; scores[key] != 0 && i < job->rows->ne[0]; i++)
            sums[i] += scores[key] * cache_value(job, 2, at, key, i);
    write_row(job->result, at, sums, 1);
}

static void run_share(void *context, int share) {
    struct job *job = context;
    double *scratch = allocate((size_t)job->scratch_size, sizeof *scratch);
    if (!scratch) {
        job->out_of_memory = true;
        return;
    }
    int64_t rows = row_count(job->rows), at[4];
    for (int64_t row = rows * share / job->shares; row < rows * (share + 1) / job->shares; row++) {
        row_at(job->rows, row, at);
        job->row(job, at, scratch);
    }
    free(scratch);
}

sinter_status run_rows(struct job *job, void (*row)(const struct job *, int64_t *, double *), const struct layout *rows,
                       int64_t scratch_size) {
    job->row = row;
    job->rows = rows;
    job->scratch_size = scratch_size;
    // Rows that SET_ROWS sends to one place must arrive in order.
    bool alone = row == set_rows_row || row_count(rows) * max64(rows->ne[0], scratch_size) < SMALL_WORK;
    job->shares = alone ? 1 : (int)min64(row_count(rows), MAX_SHARES);
    os_parallel(job->shares, run_share, job);
    return job->out_of_memory ? FAIL(SINTER_NO_MEMORY, "the reference is out of memory") : SINTER_OK;
}

static sinter_status run_mul_mat(struct job *job) {
    const struct layout *w = job->sources[0].layout, *x = job->sources[1].layout;
    job->columns = allocate((size_t)layout_elements(x), sizeof *job->columns);
    if (!job->columns)
        return SINTER_NO_MEMORY;
    for (int64_t i = 0, at[4]; i < layout_elements(x); i++) {
        element_at(x, i, at);
        job->columns[i] = (float)host_get(job->sources[1], at);
    }
    sinter_status status = run_rows(job, job->node->op == OP_MUL_MAT ? mul_mat_row : mul_mat_id_row, w, w->ne[0]);
    free(job->columns);
    return status;
}

static sinter_status run_job(struct job *job) {
    const struct layout *result = job->result.layout;
    switch (job->node->op) {
    case OP_CPY:
        return run_rows(job, copy_row, result, 0);
    case OP_GET_ROWS:
        return run_rows(job, get_rows_row, result, 0);
    case OP_SET_ROWS:
        return run_rows(job, set_rows_row, job->sources[0].layout, 0);
    case OP_ADD_ID:
        return run_rows(job, add_id_row, result, result->ne[0]);
    case OP_SUM:
    case OP_COUNT_EQUAL:
        return run_rows(job, total_row, result, 0);
    case OP_GROUP_NORM: {
        int64_t groups = job->node->params.groups.count * result->ne[3], length = layout_elements(result) / groups;
        return run_rows(job, group_norm_row, &(struct layout){.ne = {length, groups, 1, 1}}, length);
    }
    case OP_MEAN:
    case OP_SUM_ROWS:
        return run_rows(job, sum_row, result, 0);
    case OP_ARGSORT:
    case OP_TOP_K:
        return run_rows(job, sort_row, result, 2 * job->sources[0].layout->ne[0]);
    case OP_RMS_NORM:
    case OP_NORM:
    case OP_L2_NORM:
        return run_rows(job, norm_row, result, result->ne[0]);
    case OP_SOFT_MAX:
        return run_rows(job, soft_max_row, result, result->ne[0]);
    case OP_ROPE:
        return run_rows(job, rope_row, result, result->ne[0]);
    case OP_MUL_MAT:
    case OP_MUL_MAT_ID:
        return run_mul_mat(job);
    case OP_FLASH_ATTN_EXT:
        return run_rows(job, attention_row, result, key_count(job));
#define X(op, ...) case OP_##op:
        ROUTINE_OPS(X)
#undef X
    case OP_DSV4_HC_PRE:
    case OP_DSV4_HC_POST:
    case OP_DSV4_HC_COMB:
        return run_routine_job(job);
    default:
        return run_rows(job, op_table[job->node->op].expression ? element_row : formula_row, result, 0);
    }
}

sinter_status reference_compute_node(const struct graph *graph, uint8_t *const *memory, int node) {
    if (!node_has_work(graph, node))
        return SINTER_OK;
    struct job job = {.node = &graph->nodes[node], .result = reference_tensor(graph, memory, node)};
    job.weighs_values = node_weighs_values(graph, job.node);
    for (int s = 0; s < MAX_SOURCES; s++)
        job.sources[s] = reference_tensor(graph, memory, job.node->sources[s]);
    return run_job(&job);
}

sinter_status reference_compute(const struct graph *graph, uint8_t *const *memory) {
    for (int i = 0; i < graph->count; i++)
        TRY(reference_compute_node(graph, memory, i));
    return SINTER_OK;
}
