// The rules that SOFT_MAX and attention share.
#ifndef SINTER_CPU_SOFTMAX_H
#define SINTER_CPU_SOFTMAX_H

#include "cpu/variant.h"
#include "fusion/group.h"

#include <math.h>

// Over the scores so far: the largest, and the sum of exp(score - shift).
struct softmax {
    float top, total;
};

// A sink is a score that has no value to weigh; -INFINITY stands for none.
static inline struct softmax softmax_start(float sink) {
    return (struct softmax){sink, sink == -INFINITY ? 0.0F : 1.0F};
}

// Keeps exp(-inf - top) at zero while every score is masked.
#define SOFTMAX_SHIFT(top) ((top) == -INFINITY ? 0.0F : (top))

// Writes the scores' weights, and returns the factor by which earlier weights shrink.
static inline float softmax_add(const struct variant *variant, struct softmax *softmax, float *weights,
                                const float *scores, int64_t count) {
    float largest = variant->largest(scores, count), top = largest > softmax->top ? largest : softmax->top;
    float shrink = top == softmax->top ? 1 : expf(softmax->top - top);
    softmax->top = top;
    softmax->total = softmax->total * shrink + variant->exponentials(weights, scores, SOFTMAX_SHIFT(top), count);
    return shrink;
}

// A fully masked row gives zeros.
static inline float softmax_factor(float total) {
    return total == 0 ? 0 : 1 / total;
}

static inline float alibi_slope(struct slope_constants constants, int64_t head) {
    float h = (float)head;
    return exp2f(-constants.first * (h < constants.split ? h + 1 : h - constants.split + 0.5F));
}

#endif
