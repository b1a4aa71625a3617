// What the ops that move or generate values mean.
#include "cpu/reference_job.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static int64_t modulo(int64_t a, int64_t b) {
    return (a % b + b) % b;
}

// Turns a place in the result into one in a source. Returns the source, or -1 where the result is a constant.
static int moved_from(const struct job *job, int64_t at[4]) {
    const union op_params *params = &job->node->params;
    const int64_t *ne = job->sources[0].layout->ne, i1 = at[1], i2 = at[2], i3 = at[3];
    int64_t side = params->side;
    switch (job->node->op) {
    case OP_CONCAT:
        if (at[params->dim] < ne[params->dim])
            return 0;
        at[params->dim] -= ne[params->dim];
        return 1;
    case OP_PAD_REFLECT_1D:
        at[0] = ne[0] - 1 - llabs(ne[0] - 1 - llabs(at[0] - params->pad.before[0]));
        return 0;
    case OP_DIAG:
        at[1] = 0;
        return at[0] == i1 ? 0 : -1;
    case OP_TRI: {
        const bool kept[] = {at[0] >= i1, at[0] > i1, at[0] <= i1, at[0] < i1};
        return kept[params->mode] ? 0 : -1;
    }
    case OP_DIAG_MASK_INF:
    case OP_DIAG_MASK_ZERO:
        return at[0] - i1 <= params->past ? 0 : -1;
    case OP_WIN_PART:
        at[1] += i3 % divide_up(ne[1], side) * side;
        at[2] += i3 / divide_up(ne[1], side) * side;
        at[3] = 0;
        break;
    case OP_WIN_UNPART:
        memcpy(at, AT(at[0], i1 % side, i2 % side, i1 / side + i2 / side * divide_up(job->rows->ne[1], side)), 32);
        break;
    case OP_GET_REL_POS:
        memcpy(at, AT(at[0], ne[1] / 2 + i2 - i1, 0, 0), 32);
        break;
    default: // REPEAT, ROLL and PAD
        for (int d = 0; d < 4; d++) {
            at[d] -= job->node->op == OP_PAD ? params->pad.before[d] : job->node->op == OP_ROLL ? params->shifts[d] : 0;
            at[d] = job->node->op != OP_PAD || params->pad.circular ? modulo(at[d], ne[d]) : at[d];
        }
    }
    for (int d = 0; d < 4; d++)
        if (at[d] < 0 || at[d] >= ne[d])
            return -1;
    return 0;
}

// How much old sample `old` gives to new sample `new`, along dimension d.
static double resampling_weight(const struct job *job, int d, int64_t new, int64_t old) {
    int32_t mode = job->node->params.mode;
    int64_t from = job->sources[0].layout->ne[d], to = job->rows->ne[d];
    bool corners = d < 2 && (mode & SAMPLE_CORNERS);
    if (corners && from > 1 && to > 1)
        from--, to--;
    if (d >= 2 || (mode & 0xff) == SAMPLE_NEAREST)
        return old == new *from / to;
    double ratio = (double)from / (double)to, half = corners ? 0 : 0.5;
    double t = fabs(((double)new + half) * ratio - half - (double)old), a = -0.75;
    if ((mode & 0xff) == SAMPLE_LINEAR)
        return fmax(0, 1 - t / (mode & SAMPLE_ANTIALIAS ? fmax(ratio, 1) : 1));
    return t < 1 ? (a + 2) * pow(t, 3) - (a + 3) * t * t + 1 : t < 2 ? a * (pow(t, 3) - 5 * t * t + 8 * t - 4) : 0;
}

static double resampled(const struct job *job, const int64_t at[4]) {
    const int64_t *ne = job->sources[0].layout->ne, *to = job->rows->ne;
    int64_t margin = job->node->params.mode & SAMPLE_ANTIALIAS ? 0 : 3;
    double sum = 0, total = 0;
    for (int64_t y = -margin; y < ne[1] + margin; y++) {
        double y_weight = resampling_weight(job, 1, at[1], y);
        for (int64_t x = -margin; y_weight != 0 && x < ne[0] + margin; x++) {
            double weight = y_weight * resampling_weight(job, 0, at[0], x);
            if (weight != 0)
                sum +=
                    weight * host_get(job->sources[0], AT(min64(max64(x, 0), ne[0] - 1), min64(max64(y, 0), ne[1] - 1),
                                                          at[2] * ne[2] / to[2], at[3] * ne[3] / to[3]));
            total += weight;
        }
    }
    return total > 0 ? sum / total : 0;
}

static double timestep_wave(const struct job *job, const int64_t at[4]) {
    int64_t waves = job->rows->ne[0] / 2;
    if (at[0] == 2 * waves)
        return 0;
    double angle = host_get(job->sources[0], AT(at[1], 0, 0, 0)) /
                   pow(job->node->params.timesteps.longest_period, (double)(at[0] % waves) / (double)waves);
    return at[0] < waves ? cos(angle) : sin(angle);
}

static double with_relative_bias(const struct job *job, const int64_t at[4]) {
    const int64_t *ne = job->sources[1].layout->ne;
    return host_get(job->sources[0], at) +
           host_get(job->sources[1], AT(at[0] % ne[0], at[1] % ne[1], at[1] / ne[1], at[2])) +
           host_get(job->sources[2], AT(at[0] / ne[0], at[1] % ne[1], at[1] / ne[1], at[2]));
}

// False if the op only moves values.
static bool computed(const struct job *job, const int64_t at[4], double *value) {
    const float *k = job->node->params.k;
    // clang-format off
    switch (job->node->op) {
    case OP_FILL:               *value = k[0]; return true;
    case OP_ARANGE:             *value = k[0] + (double)at[0] * k[2]; return true;
    case OP_TIMESTEP_EMBEDDING: *value = timestep_wave(job, at); return true;
    case OP_UPSCALE:            *value = resampled(job, at); return true;
    case OP_ADD_REL_POS:        *value = with_relative_bias(job, at); return true;
    case OP_REPEAT: case OP_CONCAT: case OP_PAD: case OP_PAD_REFLECT_1D: case OP_ROLL: case OP_DIAG: case OP_TRI:
    case OP_DIAG_MASK_INF: case OP_DIAG_MASK_ZERO: case OP_WIN_PART: case OP_WIN_UNPART: case OP_GET_REL_POS:
        return false;
    default:                    *value = window_value(job, at); return true;
    }
    // clang-format on
}

void formula_row(const struct job *job, int64_t at[4], double *scratch) {
    (void)scratch;
    for (; at[0] < job->rows->ne[0]; at[0] += type_info(job->rows->type)->block) {
        double value = job->node->op == OP_DIAG_MASK_INF ? -INFINITY : 0;
        int64_t from[4];
        memcpy(from, at, sizeof from);
        int source = computed(job, at, &value) ? -1 : moved_from(job, from);
        if (source < 0)
            host_set(job->result, at, value);
        else
            copy_element(job->result, at, job->sources[source], from);
    }
}
