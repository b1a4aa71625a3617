#include "cpu/formula_rows.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
#include "kernels/ops/moves.kernel"
#include "kernels/ops/resampling.kernel"

enum {
    SHORTEST_ROW = 8,    // that repays the work of starting one
    WIDEST_IMAGE = 4096, // whose row is resampled on the stack
};

// Reads along dimension 0, forwards or backwards.
static void read_along(float *values, Context ctx, Call call, u32 tensor, Place at, int64_t step, int64_t count) {
    struct run run = {(int64_t)OFFSET(tensor, at.i[0], at.i[1], at.i[2], at.i[3]),
                      step * call->tensors[tensor].stride[0], count};
    if (count > 0)
        read_floats(ctx, values, &call->tensors[tensor], &run);
}

static void concatenate(float *restrict values, Context ctx, Call call, Place at, int64_t count) {
    u32 dim = PARAM(0);
    int64_t before_seam = (int64_t)(SIZE(FIRST, dim) - at.i[dim]);
    int64_t firsts = before_seam <= 0 ? 0 : dim ? count : min64(before_seam, count);
    read_along(values, ctx, call, FIRST, at, 1, firsts);
    at.i[0] += (Index)firsts;
    at.i[dim] -= SIZE(FIRST, dim);
    read_along(values + firsts, ctx, call, SECOND, at, 1, count - firsts);
}

// ROLL, and PAD if it is circular.
static void wrap_around(float *restrict values, Context ctx, Call call, Place at, int64_t count) {
    EACH(d, 4)
        at.i[d] = rolled_back(at.i[d], PARAM(d), SIZE(FIRST, d));
    for (int64_t done = 0, length; done < count; done += length, at.i[0] = 0) {
        length = min64(count - done, (int64_t)(SIZE(FIRST, 0) - at.i[0]));
        read_along(values + done, ctx, call, FIRST, at, 1, length);
    }
}

static void pad_with_zeros(float *restrict values, Context ctx, Call call, Place at, int64_t count) {
    bool inside = true;
    EACH(d, 4) {
        at.i[d] -= INDEX_PARAM(d);
        inside &= d == 0 || at.i[d] < SIZE(FIRST, d);
    }
    int64_t x = (int64_t)at.i[0], first = inside ? min64(max64(-x, 0), count) : count;
    int64_t end = max64(first, min64((int64_t)SIZE(FIRST, 0) - x, count));
    at.i[0] += (Index)first;
    ctx->fill(values, 0, first);
    read_along(values + first, ctx, call, FIRST, at, 1, end - first);
    ctx->fill(values + end, 0, count - end);
}

static void reflect(float *restrict values, Context ctx, Call call, Place at, int64_t count) {
    int64_t x = (int64_t)(at.i[0] - INDEX_PARAM(0)), last = (int64_t)SIZE(FIRST, 0) - 1;
    for (int64_t done = 0, length; done < count; done += length, x += length) {
        length = min64(count - done, x < 0 ? -x : x <= last ? last + 1 - x : count);
        at.i[0] = (Index)(x < 0 ? -x : x <= last ? x : 2 * last - x);
        read_along(values + done, ctx, call, FIRST, at, x < 0 || x > last ? -1 : 1, length);
    }
}

// IM2COL, which counts through the taps instead of dividing. One dimension is as two with a kernel of one row.
static void gather_taps(float *restrict values, Context ctx, Call call, Place at, int64_t count) {
    const struct window_params window = call->params->window;
    const float *image = (const float *)(const void *)call->starts[SECOND];
    u32 channel_dim = window.is_2d ? 2 : 1;
    Index width = SIZE(SECOND, 0), height = window.is_2d ? SIZE(SECOND, 1) : 1;
    Index across = SIZE(FIRST, 0), downs = window.is_2d ? SIZE(FIRST, 1) : 1;
    Index left = at.i[1] * (Index)window.stride[0] - (Index)window.pad[0];
    Index top = window.is_2d ? at.i[2] * (Index)window.stride[1] - (Index)window.pad[1] : 0;
    Index right = at.i[0] % across, down = at.i[0] / across % downs;
    Index plane = at.i[0] / across / downs * STRIDE(SECOND, channel_dim) +
                  at.i[channel_dim + 1] * STRIDE(SECOND, channel_dim + 1);
    for (int64_t i = 0; i < count; i++) {
        Index x = left + right * (Index)window.dilation[0], y = top + down * (Index)window.dilation[1];
        values[i] = x < width && y < height ? image[plane + x * STRIDE(SECOND, 0) + y * STRIDE(SECOND, 1)] : 0;
        if (++right < across)
            continue;
        right = 0;
        down = down + 1 < downs ? down + 1 : 0;
        plane += down ? 0 : STRIDE(SECOND, channel_dim);
    }
}

// SSM_CONV with the usual four taps, which are one vector.
static void convolve_fours(float *restrict values, Context ctx, Call call, Place at, int64_t count) {
    (void)ctx;
    typedef float four __attribute__((vector_size(4 * sizeof(float)), aligned(sizeof(float))));
    const float *inputs =
        (const float *)(const void *)call->starts[FIRST] + OFFSET(FIRST, at.i[1], at.i[0], at.i[2], 0);
    const float *taps = (const float *)(const void *)call->starts[SECOND] + OFFSET(SECOND, 0, at.i[0], 0, 0);
    for (Index i = 0; i < (Index)count; i++) {
        four terms = *(const four *)(inputs + i * STRIDE(FIRST, 1)) * *(const four *)(taps + i * STRIDE(SECOND, 1));
        values[i] = terms[0] + terms[1] + terms[2] + terms[3];
    }
}

// UPSCALE without a filter. The old place is kept as a fraction, which saves dividing.
static void repeat_samples(float *restrict values, Context ctx, Call call, Place at, int64_t count) {
    bool corners = PARAM(0) & SAMPLE_CORNERS;
    const float *row = (const float *)(const void *)call->starts[FIRST] +
                       OFFSET(FIRST, 0, nearest(ALONG(1, corners)), nearest(ALONG(2, false)), nearest(ALONG(3, false)));
    Index lost = counts_gaps((u32)SIZE(FIRST, 0), (u32)SIZE(RESULT, 0), corners);
    Index from = SIZE(FIRST, 0) - lost, to = SIZE(RESULT, 0) - lost;
    Index whole = at.i[0] * from / to, rest = at.i[0] * from % to;
    for (int64_t i = 0; i < count; i++) {
        values[i] = row[whole * STRIDE(FIRST, 0)];
        for (rest += from; rest >= to; rest -= to)
            whole++;
    }
}

// The old sample that a tap reads, and its weight, which is zero if it is left out.
static inline float weigh_tap(Call call, Sample sample, i32 tap, Index size, Index *place) {
    bool cubic = (PARAM(0) & 0xff) == SAMPLE_CUBIC, smooths = PARAM(0) & SAMPLE_ANTIALIAS;
    *place = held_within(sample.whole + tap, size);
    if (smooths && (i32)*place != sample.whole + tap)
        return 0;
    return sample_weight((float)tap - sample.rest, cubic, sample_radius(sample, cubic, smooths));
}

static inline i32 taps_each_way(Call call, Sample sample) {
    return -(i32)floorf(-sample_radius(sample, (PARAM(0) & 0xff) == SAMPLE_CUBIC, PARAM(0) & SAMPLE_ANTIALIAS));
}

// UPSCALE with a filter, which is separable: the old rows are blended into one, and that is resampled.
static void resample(float *restrict values, Context ctx, Call call, Place at, int64_t count) {
    bool corners = PARAM(0) & SAMPLE_CORNERS;
    Index width = SIZE(FIRST, 0);
    Place from = {{0, 0, nearest(ALONG(2, false)), nearest(ALONG(3, false))}};
    float blend[WIDEST_IMAGE], row[WIDEST_IMAGE], row_weights = 0;
    memset(blend, 0, width * sizeof *blend);
    Sample y = sample_at(ALONG(1, corners));
    for (i32 taps = taps_each_way(call, y), down = 1 - taps; down <= taps; down++) {
        float weight = weigh_tap(call, y, down, SIZE(FIRST, 1), &from.i[1]);
        if (weight == 0)
            continue;
        read_along(row, ctx, call, FIRST, from, 1, (int64_t)width);
        for (int64_t i = 0; i < (int64_t)width; i++)
            blend[i] += weight * row[i];
        row_weights += weight;
    }
    i32 taps = taps_each_way(call, sample_at(ALONG(0, corners)));
    for (int64_t i = 0; i < count; i++, at.i[0]++) {
        Sample x = sample_at(ALONG(0, corners));
        float sum = 0, total = 0;
        for (i32 right = 1 - taps; right <= taps; right++) {
            float weight = weigh_tap(call, x, right, width, &from.i[0]);
            sum += weight == 0 ? 0 : weight * blend[from.i[0]];
            total += weight;
        }
        values[i] = total * row_weights > 0 ? sum / (total * row_weights) : sum;
    }
}

row_filler *find_row_filler(const struct step *step, const struct operand *tensors) {
    const struct operand *first = &tensors[FIRST], *last = &tensors[step->tensors - 1];
    if (step->tensors < 2 || tensors[RESULT].ne[0] < SHORTEST_ROW || !is_float(first->type) || !is_float(last->type) ||
        !last->region.bytes)
        return NULL;
    bool plain = first->type == SINTER_F32 && last->type == SINTER_F32 && first->stride[0] == 1 && last->stride[0] == 1;
    switch (step->op) {
    case OP_CONCAT:
        return concatenate;
    case OP_ROLL:
        return wrap_around;
    case OP_PAD:
        return step->params.pad.circular ? wrap_around : pad_with_zeros;
    case OP_PAD_REFLECT_1D:
        return reflect;
    case OP_IM2COL:
        return last->type == SINTER_F32 ? gather_taps : NULL;
    case OP_SSM_CONV:
        return plain && last->ne[0] == 4 ? convolve_fours : NULL;
    case OP_UPSCALE:
        if ((step->params.words[0] & 0xff) == SAMPLE_NEAREST)
            return first->type == SINTER_F32 && first->ne[0] <= tensors[RESULT].ne[0] ? repeat_samples : NULL;
        return first->ne[0] <= WIDEST_IMAGE ? resample : NULL;
    default:
        return NULL;
    }
}
