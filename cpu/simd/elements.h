// Loops over floats: the element-wise ops, row reductions, rotations and attention's softmax.
#ifndef SINTER_CPU_SIMD_ELEMENTS_H
#define SINTER_CPU_SIMD_ELEMENTS_H

#include "cpu/softmax.h"

// A count that is plainly a whole number of vectors needs no scalar loop at its end, so every element is computed
// by the same instructions, wherever a tile happens to stop.
INLINE int64_t padded(int64_t count) {
    return (count + PADDING - 1) & -(int64_t)PADDING;
}

// The op table spells these as C does.
#define expf plain_exp
#define logistic(v) (1.0f / (1.0f + plain_exp(-(v))))
#define tanhf plain_tanh
#define erff plain_erf
#define fminf plain_min
#define fmaxf plain_max
#define X(op, sources, params, expression)                                                                     \
    static void element_##op(float *result, const float *xs, const float *ys, const float *k, int64_t count) { \
        const float k0 = k[0], k1 = k[1], k2 = k[2], k3 = k[3];                                                \
        int64_t end = padded(count);                                                                           \
        INDEPENDENT                                                                                            \
        for (int64_t i = 0; i < end; i++) {                                                                    \
            float x = xs[i], y = ys[i];                                                                        \
            (void)y, (void)k0, (void)k1, (void)k2, (void)k3;                                                   \
            result[i] = (expression);                                                                          \
        }                                                                                                      \
    }
ELEMENT_OPS(X)
#undef X
#undef expf
#undef logistic
#undef tanhf
#undef erff
#undef fminf
#undef fmaxf

INLINE floats select_floats(ints choice, floats yes, floats no) {
    return (floats)((choice & (ints)yes) | (~choice & (ints)no));
}

// The last `count` floats of an array, fewer than a vector, filled up with `filler`.
INLINE floats load_last(const float *values, int64_t count, float filler) {
    float last[LANES];
    KEEP_LOOP
    for (int i = 0; i < LANES; i++)
        last[i] = i < (int)count ? values[i] : filler;
    return load_floats(last);
}

static void fill(float *values, float value, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        values[i] = value;
}

static void scale(float *result, const float *values, float factor, int64_t count) {
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        store_floats(result + i, load_floats(values + i) * factor);
    for (; i < count; i++)
        result[i] = values[i] * factor;
}

static void to_i32(void *restrict integers, const void *restrict from, int64_t count) {
    const float *values = from;
    int32_t misfits = 0;
    for (int64_t i = 0; i < count; i++) {
        int32_t fits = -((int32_t)(f32_bits(values[i]) & INT32_MAX) < (int32_t)f32_bits(0x1p31F));
        ((int32_t *)integers)[i] = (int32_t)f32_from_bits(f32_bits(values[i]) & (uint32_t)fits);
        misfits |= ~fits;
    }
    for (int64_t i = 0; misfits && i < count; i++)
        ((int32_t *)integers)[i] = (int32_t)float_to_integer(values[i]);
}

static void from_i32(void *restrict values, const void *restrict integers, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        ((float *)values)[i] = (float)((const int32_t *)integers)[i];
}

static float sum_squares(const float *values, int64_t count) {
    enum { CHAINS = 4, STRIDE = CHAINS * LANES };
    floats sums[CHAINS] = {0};
    int64_t i = 0;
    for (; i + STRIDE <= count; i += STRIDE) {
        UNROLL
        for (int64_t c = 0; c < CHAINS; c++) {
            floats x = load_floats(values + i + c * LANES);
            sums[c] = multiply_add(x, x, sums[c]);
        }
    }
    for (; i < count; i += LANES) {
        floats x = i + LANES <= count ? load_floats(values + i) : load_last(values + i, count - i, 0);
        sums[0] = multiply_add(x, x, sums[0]);
    }
    return sum_vector((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

static void moments(const float *values, int64_t count, double *mean, double *squares) {
    floats sums = {0}, square_sums = {0};
    for (int64_t i = 0; i < count; i += LANES)
        sums += i + LANES <= count ? load_floats(values + i) : load_last(values + i, count - i, 0);
    float guess = sum_vector(sums) / (float)count;
    sums = (floats){0};
    for (int64_t i = 0; i < count; i += LANES) {
        floats apart = (i + LANES <= count ? load_floats(values + i) : load_last(values + i, count - i, guess)) - guess;
        sums += apart;
        square_sums = multiply_add(apart, apart, square_sums);
    }
    double error = (double)sum_vector(sums) / (double)count;
    *mean = guess + error;
    *squares = sum_vector(square_sums) - error * error * (double)count;
}

static void centre(float *result, const float *values, float mean, float factor, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        result[i] = (values[i] - mean) * factor;
}

INLINE floats larger(floats a, floats b) {
    return select_floats(a > b, a, b);
}

static float largest(const float *values, int64_t count) {
    floats tops = repeat_float(-INFINITY);
    for (int64_t i = 0; i < count; i += LANES)
        tops = larger(i + LANES <= count ? load_floats(values + i) : load_last(values + i, count - i, -INFINITY), tops);
    tops = larger(tops, PICK(tops, tops, 2, 3, 0, 1));
    tops = larger(tops, PICK(tops, tops, 1, 0, 3, 2));
    float top = tops[0];
    UNROLL
    for (int p = 1; p < PIECES; p++)
        top = tops[4 * p] > top ? tops[4 * p] : top;
    return top;
}

static bool all_equal(const float *values, float value, int64_t count) {
    if (values[0] != value)
        return false;
    uint32_t differences = 0;
    for (int64_t i = 0; i < count; i++)
        differences |= f32_bits(values[i]) ^ f32_bits(value);
    return !differences;
}

INLINE floats exp_vector(floats x) {
    float in[LANES], out[LANES];
    store_floats(in, x);
    KEEP_LOOP
    for (int i = 0; i < LANES; i++)
        out[i] = plain_exp(in[i]);
    return load_floats(out);
}

static float exponentials(float *result, const float *values, float shift, int64_t count) {
    floats sums = {0};
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        floats weights = exp_vector(load_floats(values + i) - shift);
        store_floats(result + i, weights);
        sums += weights;
    }
    if (i < count) {
        floats weights = exp_vector(load_last(values + i, count - i, -INFINITY) - shift);
        memcpy(result + i, &weights, (size_t)(count - i) * sizeof *result);
        sums += weights;
    }
    return sum_vector(sums);
}

static void sines(float *restrict cosines, float *restrict sines, const double *restrict turns, double position,
                  float gain, int64_t count) {
    const double rounder = 0x1.8p52;
    for (int64_t i = 0; i < padded(count); i++) {
        double angle = turns[i] * position;
        float fraction = (float)(angle - (angle + rounder - rounder)), size = fabsf(fraction);
        cosines[i] = gain * plain_sine(0.25F - size);
        sines[i] = gain * plain_sine(copysignf(size < 0.25F ? size : 0.5F - size, fraction));
    }
}

INLINE void rotate_pairs(float *restrict result, const float *restrict values, const float *restrict cosines,
                         const float *restrict sines, int64_t first, int64_t count, int64_t pairs, bool split) {
    int64_t step = split ? 1 : 2, apart = split ? pairs : 1;
    INDEPENDENT
    KEEP_LOOP
    for (int64_t n = 0; n < count; n++) {
        int64_t i = first + n;
        float x = values[step * i], y = values[step * i + apart];
        result[step * i] = x * cosines[i] - y * sines[i];
        result[step * i + apart] = x * sines[i] + y * cosines[i];
    }
}

// The last vector may overlap the one before.
INLINE void rotate_head(float *result, const float *values, const float *cosines, const float *sines, int64_t pairs,
                        bool split) {
    if (pairs < LANES)
        rotate_pairs(result, values, cosines, sines, 0, pairs, pairs, split);
    for (int64_t first = 0; pairs >= LANES && first < pairs; first += LANES)
        rotate_pairs(result, values, cosines, sines, min64(first, pairs - LANES), LANES, pairs, split);
}

static void rotate(float *result, const float *values, const float *cosines, const float *sines, int64_t pairs,
                   bool split) {
    if (split)
        rotate_head(result, values, cosines, sines, pairs, true);
    else
        rotate_head(result, values, cosines, sines, pairs, false);
}

static void mask_scores(float *scores, const float *mask, int64_t count) {
    for (int64_t i = 0; i < count; i += LANES) {
        floats bias = load_floats(mask + i);
        store_floats(scores + i, select_floats(bias == -INFINITY, bias, load_floats(scores + i) + bias));
    }
}

// exp(x) for x <= 0, to within 4e-6. An exponent of -127 leaves no bits set, and so gives zero.
INLINE floats attention_weights(floats x) {
    floats power = larger(repeat_float(-127), x * (float)M_LOG2E), rounded = power + (ROUNDER + 127);
    floats r = power - (rounded - (ROUNDER + 127));
    return (0.99999928F + r * (0.69312181F + r * (0.24024745F + r * (0.05591786F + r * 0.00957010F)))) *
           (floats)((lanes)rounded << 23);
}

// Each lane follows one row, so nothing is summed across a vector.
static void weigh_panel(struct panel_softmax *softmax, float *scores, int64_t keys, float *sums, int64_t length) {
    enum { CHAINS = 2 * PANEL_VECTORS };
    floats tops[CHAINS];
    UNROLL
    for (int v = 0; v < CHAINS; v++)
        tops[v] = load_floats(softmax->top + v % PANEL_VECTORS * LANES);
    for (int64_t key = 0; key < keys; key += 2) {
        UNROLL
        for (int v = 0; v < CHAINS; v++)
            tops[v] = larger(load_floats(scores + min64(key, keys - 1 - v / PANEL_VECTORS) * PANEL_ROWS + v * LANES),
                             tops[v]);
    }
    for (int64_t first = 0; first < PANEL_ROWS; first += LANES) {
        floats before = load_floats(softmax->top + first), total = load_floats(softmax->total + first);
        floats top = larger(tops[first / LANES], tops[first / LANES + PANEL_VECTORS]);
        floats shift = select_floats(top == -INFINITY, (floats){0}, top);
        // After the first few chunks a row's largest score seldom changes.
        if (sum_vector(to_floats(top != before)) != 0) {
            floats shrink = exp_vector(before - shift);
            total *= shrink;
            for (int64_t i = 0; i < length; i++)
                store_floats(sums + i * PANEL_ROWS + first, load_floats(sums + i * PANEL_ROWS + first) * shrink);
        }
        for (int64_t key = 0; key < keys; key++) {
            float *at = scores + key * PANEL_ROWS + first;
            floats weights = attention_weights(load_floats(at) - shift);
            store_floats(at, weights);
            total += weights;
        }
        store_floats(softmax->top + first, top);
        store_floats(softmax->total + first, total);
    }
}

#endif
