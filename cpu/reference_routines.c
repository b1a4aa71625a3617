// What the recurrences, the scans, the indexer and the hyper-connections mean.
#include "cpu/reference_job.h"

#include <math.h>

static double get(const struct job *job, int source, int64_t i0, int64_t i1, int64_t i2, int64_t i3) {
    return host_get(job->sources[source], AT(i0, i1, i2, i3));
}

static const int64_t *shape(const struct job *job, int source) {
    return job->sources[source].layout->ne;
}

static void set_element(const struct job *job, int64_t element, double value) {
    int64_t at[4];
    element_at(job->result.layout, element, at);
    host_set(job->result, at, value);
}

// The slot that a sequence's state starts in, or -1.
static int64_t slot_for(const struct job *job, int ids, int64_t sequence, int64_t slots) {
    double id = job->sources[ids].layout ? get(job, ids, sequence, 0, 0, 0) : (double)sequence;
    return id >= 0 && id < (double)slots ? (int64_t)id : -1;
}

// Each value of each head of each sequence is a recurrence of its own, on a vector of the state.
struct track {
    int64_t value, head, sequence, token;
    int64_t length; // of the vector
    double *state;
};

// The factor that normalises a head of q or k, if the op is to do that.
static double unit_factor(const struct job *job, int source, const int64_t at[4]) {
    double squares = 0;
    for (int64_t i = 0; i < shape(job, source)[0]; i++)
        squares += pow(get(job, source, i, at[1], at[2], at[3]), 2);
    const struct recurrence_params *params = &job->node->params.recurrence;
    if (params->normalises == BY_MEAN_SQUARE)
        return params->gains[source] / sqrt(squares / (double)shape(job, source)[0] + params->epsilon);
    return params->normalises ? params->gains[source] / fmax(sqrt(squares), params->epsilon) : 1;
}

static double delta_step(const struct job *job, struct track at) {
    double heads[2][MAX_HELD] = {{0}}, *q = heads[0], *k = heads[1], recalled = 0, output = 0;
    for (int s = 0; s < 2; s++) {
        int64_t head = at.head % shape(job, s)[1], sequence = at.sequence * shape(job, s)[3] / shape(job, 2)[3];
        double factor = unit_factor(job, s, AT(0, head, at.token, sequence));
        for (int64_t i = 0; i < at.length; i++)
            heads[s][i] = factor * get(job, s, i, head, at.token, sequence);
    }
    for (int64_t i = 0; i < at.length; i++) {
        at.state[i] *= exp(get(job, 3, i % shape(job, 3)[0], at.head, at.token, at.sequence));
        recalled += at.state[i] * k[i];
    }
    double wanted = get(job, 2, at.value, at.head, at.token, at.sequence);
    for (int64_t i = 0; i < at.length; i++) {
        at.state[i] += get(job, 4, 0, at.head, at.token, at.sequence) * (wanted - recalled) * k[i];
        output += at.state[i] * q[i];
    }
    return output / sqrt((double)at.length);
}

static double state_space_step(const struct job *job, struct track at) {
    double raw = get(job, 2, at.head, at.token, at.sequence, 0), time = fmax(raw, 0) + log1p(exp(-fabs(raw)));
    double x = get(job, 1, at.value, at.head, at.token, at.sequence), output = 0;
    int64_t group = at.head * shape(job, 4)[1] / shape(job, 1)[1];
    for (int64_t i = 0; i < at.length; i++) {
        at.state[i] *= exp(time * get(job, 3, i % shape(job, 3)[0], at.head, 0, 0));
        at.state[i] += time * x * get(job, 4, i, group, at.token, at.sequence);
        output += at.state[i] * get(job, 5, i, group, at.token, at.sequence);
    }
    return output;
}

static double of_token(const struct job *job, int source, struct track at, int64_t i) {
    return get(job, source, i, at.head, at.sequence * shape(job, 0)[2] / job->rows->ne[3] + at.token, 0);
}

static double wkv7_step(const struct job *job, struct track at) {
    double recalled = 0, output = 0;
    for (int64_t i = 0; i < at.length; i++)
        recalled += at.state[i] * of_token(job, 4, at, i);
    for (int64_t i = 0; i < at.length; i++) {
        at.state[i] *= of_token(job, 1, at, i);
        at.state[i] += of_token(job, 2, at, i) * of_token(job, 3, at, at.value) + of_token(job, 5, at, i) * recalled;
        output += at.state[i] * of_token(job, 0, at, i);
    }
    return output;
}

static double linear_step(const struct job *job, struct track at) {
    bool is_wkv6 = job->node->op == OP_RWKV_WKV6;
    double output = 0;
    for (int64_t i = 0; i < at.length; i++) {
        double added = of_token(job, 0, at, i) * of_token(job, 1, at, at.value), old = at.state[i];
        at.state[i] = old * of_token(job, is_wkv6 ? 4 : 3, at, i) + added;
        output += of_token(job, 2, at, i) *
                  (is_wkv6 ? old + added * get(job, 3, i, at.head, 0, 0) : at.state[i] * job->node->params.k[0]);
    }
    return output;
}

// The rows are [length, values, heads, sequences].
static void recurrence_row(const struct job *job, int64_t at[4], double *state) {
    enum op op = job->node->op;
    const int64_t *ne = job->rows->ne;
    const struct recurrence_params *params = &job->node->params.recurrence;
    bool has_slots = op == OP_GATED_DELTA_NET || op == OP_SSM_SCAN, by_column = !has_slots && op != OP_RWKV_WKV7;
    int states = op == OP_SSM_SCAN ? 0 : op == OP_GATED_LINEAR_ATTN ? 4 : op == OP_RWKV_WKV7 ? 6 : 5;
    int64_t tokens = shape(job, 1)[2] / (has_slots ? 1 : ne[3]), snapshots = has_slots ? params->snapshots : 1;
    int64_t width = ne[1] * ne[2], size = ne[0] * width, step = by_column ? ne[0] : 1;
    int64_t first = at[2] * ne[0] * ne[1] + at[1] * (by_column ? 1 : ne[0]);
    int64_t slot = has_slots ? slot_for(job, 6, at[3], shape(job, states)[3]) : at[3];
    for (int64_t i = 0, place[4]; i < ne[0]; i++) {
        element_at(job->sources[states].layout, max64(slot, 0) * size + first + i * step, place);
        state[i] = slot < 0 ? NAN : host_get(job->sources[states], place);
    }
    for (struct track track = {at[1], at[2], at[3], 0, ne[0], state}; track.token < tokens; track.token++) {
        double output = (op == OP_GATED_DELTA_NET ? delta_step
                         : op == OP_SSM_SCAN      ? state_space_step
                         : op == OP_RWKV_WKV7     ? wkv7_step
                                                  : linear_step)(job, track);
        set_element(job, (at[3] * tokens + track.token) * width + at[2] * ne[1] + at[1], output);
        int64_t age = tokens - 1 - track.token, snapshot = has_slots && params->newest_last ? snapshots - 1 - age : age;
        for (int64_t i = 0; age < snapshots && i < ne[0]; i++)
            set_element(job, ne[3] * tokens * width + (snapshot * ne[3] + at[3]) * size + first + i * step, state[i]);
    }
}

static sinter_status run_recurrence(struct job *job) {
    enum op op = job->node->op;
    const int64_t *values = shape(job, op == OP_GATED_DELTA_NET ? 2 : 1);
    int64_t width = values[0] * values[1], length = op == OP_SSM_SCAN ? shape(job, 0)[0] : values[0];
    int64_t sequences = op == OP_GATED_DELTA_NET || op == OP_SSM_SCAN
                            ? values[3]
                            : (layout_elements(job->result.layout) / width - values[2]) / length;
    return run_rows(job, recurrence_row, &(struct layout){.ne = {length, values[0], values[1], sequences}}, length);
}

// Here a row is a column of the result.
static void solve_row(const struct job *job, int64_t at[4], double *x) {
    for (int64_t i = 0; i < job->rows->ne[0]; i++) {
        x[i] = get(job, 1, at[1], i, at[2], at[3]);
        for (int64_t j = 0; j < i; j++)
            x[i] -= get(job, 0, j, i, at[2], at[3]) * x[j];
        x[i] /= get(job, 0, i, i, at[2], at[3]);
        host_set(job->result, AT(at[1], i, at[2], at[3]), x[i]);
    }
}

// Here too. All of it is read before any is written.
static void moved_row(const struct job *job, int64_t at[4], double *values) {
    for (int64_t i = 0; i < job->rows->ne[0]; i++) {
        int64_t slot = slot_for(job, 1, i, shape(job, 0)[1]);
        values[i] = slot < 0 ? NAN : get(job, 0, at[1], slot, 0, 0);
    }
    for (int64_t i = 0; i < job->rows->ne[0]; i++)
        host_set(job->result, AT(at[1], i, 0, 0), values[i]);
}

static void running_sum_row(const struct job *job, int64_t at[4], double *sum) {
    for (*sum = 0; at[0] < job->rows->ne[0]; at[0]++) {
        *sum += host_get(job->sources[0], at);
        host_set(job->result, at, *sum);
    }
}

static double last_largest(const struct job *job, int64_t row) {
    int64_t found = 0;
    double top = -INFINITY;
    for (int64_t i = 0; i < shape(job, 0)[0]; i++) {
        top = fmax(top, get(job, 0, i, row, 0, 0));
        found = get(job, 0, i, row, 0, 0) == top ? i : found;
    }
    return (double)found;
}

static double window_token(const struct job *job, const int64_t at[4]) {
    int64_t old = shape(job, 0)[0], slot = slot_for(job, 2, at[2], shape(job, 0)[2]);
    if (at[0] >= old)
        return get(job, 1, at[0] - old, at[1], at[2], 0);
    return slot < 0 ? NAN : get(job, 0, at[0], at[1], slot, 0);
}

static double indexer_score(const struct job *job, const int64_t at[4]) {
    double key[MAX_HELD] = {0}, score = get(job, 3, at[0], at[1], 0, at[3] % shape(job, 3)[3]);
    for (int64_t i = 0; i < shape(job, 0)[0]; i++)
        key[i] = get(job, 1, i, 0, at[0], at[3]);
    for (int64_t head = 0; head < shape(job, 0)[1]; head++) {
        double product = 0;
        for (int64_t i = 0; i < shape(job, 0)[0]; i++)
            product += key[i] * get(job, 0, i, head, at[1], at[3]);
        score += get(job, 2, head, at[1], 0, at[3]) * (product + fabs(product)) / 2;
    }
    return score;
}

// Divides each row, or each column, by its sum and epsilon.
static void divide_by_sums(double matrix[HC_STREAMS][HC_STREAMS], bool columns, double epsilon) {
    double sums[HC_STREAMS] = {0};
    for (int i = 0; i < HC_STREAMS * HC_STREAMS; i++)
        sums[columns ? i % HC_STREAMS : i / HC_STREAMS] += matrix[i / HC_STREAMS][i % HC_STREAMS];
    for (int i = 0; i < HC_STREAMS * HC_STREAMS; i++)
        matrix[i / HC_STREAMS][i % HC_STREAMS] /= sums[columns ? i % HC_STREAMS : i / HC_STREAMS] + epsilon;
}

static double balanced_mix(const struct job *job, const int64_t at[4]) {
    double matrix[HC_STREAMS][HC_STREAMS], epsilon = job->node->params.balancing.epsilon;
    for (int i = 0, mix = 2 * HC_STREAMS; i < HC_STREAMS * HC_STREAMS; i++, mix++)
        matrix[i / HC_STREAMS][i % HC_STREAMS] =
            exp(get(job, 0, mix, at[2], 0, 0) * get(job, 1, 2, 0, 0, 0) + get(job, 2, mix, 0, 0, 0));
    for (int round = 0; round < job->node->params.balancing.rounds; round++) {
        divide_by_sums(matrix, false, round ? epsilon : 0);
        for (int i = 0; !round && i < HC_STREAMS * HC_STREAMS; i++)
            matrix[i / HC_STREAMS][i % HC_STREAMS] += epsilon;
        divide_by_sums(matrix, true, epsilon);
    }
    return matrix[at[1]][at[0]];
}

static double merged_streams(const struct job *job, const int64_t at[4]) {
    bool gated = job->node->params.merging.gated;
    double sum = 0, scale = job->node->params.merging.scale;
    for (int64_t s = 0; s < shape(job, 0)[1]; s++)
        sum += get(job, 0, at[0], s, at[1], 0) *
               (gated ? (1 + tanh(get(job, 1, at[0], s, at[1], 0) / 2)) / 2 : get(job, 1, s, at[1], 0, 0));
    return gated || scale != 0 ? sum * scale : sum;
}

static double mixed_streams(const struct job *job, const int64_t at[4]) {
    double sum = get(job, 0, at[0], at[2], 0, 0) * get(job, 2, at[1], at[2], 0, 0);
    if (!job->sources[3].layout)
        return sum + host_get(job->sources[1], at);
    for (int64_t s = 0; s < shape(job, 1)[1]; s++)
        sum += get(job, 1, at[0], s, at[2], 0) * get(job, 3, at[1], s, at[2], 0);
    return sum;
}

static void open_cell(const struct job *job, const int64_t at[4], double cell) {
    const int64_t *mask = shape(job, 0);
    if (cell >= 0 && cell < (double)mask[0])
        host_set(job->result, AT((int64_t)cell, at[1], at[2], at[3]),
                 get(job, 0, (int64_t)cell, at[1] % mask[1], at[2] % mask[2], at[3] % mask[3]));
}

static void picked_mask_row(const struct job *job, int64_t at[4], double *scratch) {
    enum { PICKS = 1, SCORES, BLOCKS, EXTRA };
    (void)scratch;
    for (; at[0] < job->rows->ne[0]; at[0]++)
        host_set(job->result, at, -INFINITY);
    for (int64_t i = 0; job->sources[EXTRA].layout && i < shape(job, EXTRA)[0]; i++)
        open_cell(job, at, get(job, EXTRA, i, at[1], at[2], at[3]));
    for (int64_t i = 0; i < shape(job, PICKS)[0]; i++) {
        int64_t pick = (int64_t)get(job, PICKS, i, at[1], at[2], at[3]);
        if (pick < 0 || (job->sources[SCORES].layout &&
                         !(pick < shape(job, SCORES)[0] && get(job, SCORES, pick, at[1], at[2], at[3]) > -INFINITY)))
            continue;
        if (!job->sources[BLOCKS].layout)
            open_cell(job, at, (double)pick);
        for (int64_t j = 0; job->sources[BLOCKS].layout && pick < shape(job, BLOCKS)[1] && j < shape(job, BLOCKS)[0];
             j++)
            open_cell(job, at, get(job, BLOCKS, j, pick, 0, 0));
    }
}

static double hadamard_value(const struct job *job, const int64_t at[4]) {
    double sum = 0;
    for (int64_t i = 0; i < shape(job, 0)[0]; i++)
        sum += get(job, 0, i, at[1], at[2], at[3]) * (__builtin_parityll((uint64_t)(i & at[0])) ? -1 : 1);
    return sum / sqrt((double)shape(job, 0)[0]);
}

static void value_row(const struct job *job, int64_t at[4], double *scratch) {
    (void)scratch;
    enum op op = job->node->op;
    for (; at[0] < job->rows->ne[0]; at[0]++)
        host_set(job->result, at,
                 op == OP_ARGMAX              ? last_largest(job, at[0])
                 : op == OP_HADAMARD          ? hadamard_value(job, at)
                 : op == OP_SSM_WINDOW        ? window_token(job, at)
                 : op == OP_LIGHTNING_INDEXER ? indexer_score(job, at)
                 : op == OP_DSV4_HC_COMB      ? balanced_mix(job, at)
                 : op == OP_DSV4_HC_PRE       ? merged_streams(job, at)
                                              : mixed_streams(job, at));
}

sinter_status run_routine_job(struct job *job) {
    const int64_t *ne = job->result.layout->ne;
    if (op_is_recurrence(job->node->op))
        return run_recurrence(job);
    if (job->node->op == OP_TOP_K_MASK)
        return run_rows(job, picked_mask_row, job->result.layout, 1);
    if (job->node->op == OP_SOLVE_TRI || job->node->op == OP_MOVE_ROWS)
        return run_rows(job, job->node->op == OP_SOLVE_TRI ? solve_row : moved_row,
                        &(struct layout){.ne = {ne[1], ne[0], ne[2], ne[3]}}, ne[1]);
    return run_rows(job, job->node->op == OP_CUMSUM ? running_sum_row : value_row, job->result.layout, 1);
}
