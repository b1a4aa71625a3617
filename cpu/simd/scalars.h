// Maths on one float, without branches or calls, so that a loop over it vectorises. NaN passes through.
#ifndef SINTER_CPU_SIMD_SCALARS_H
#define SINTER_CPU_SIMD_SCALARS_H

#include "graph/types.h"

#include <math.h>

// Adding this to a small float rounds it to an integer, which the sum's low bits then hold.
#define ROUNDER 0x1.8p23F

// exp(x), within 3 units in the last place. Results that would be nearly subnormal are zero, as those are slow.
INLINE float plain_exp(float x) {
    const float lowest = -86.5F, highest = 89.0F, ln2_high = 0.693359375F, ln2_low = -2.12194440e-4F;
    float held = x < lowest ? lowest : x;
    held = held > highest ? highest : held;
    float rounded = held * (float)M_LOG2E + ROUNDER, n = rounded - ROUNDER;
    float r = held - n * ln2_high - n * ln2_low;
    // The series of 2 exp(r), times 2^(n - 1), since 2^n itself may overflow when the result does not.
    float series = 2 + r * (2 + r * (1 + r * (1 / 3.0F + r * (1 / 12.0F + r * (1 / 60.0F + r * (1 / 360.0F))))));
    float power = f32_from_bits((f32_bits(rounded) + 126) << 23);
    return x < lowest ? 0 : series * power;
}

// The series serves near zero, where the exponential form cancels.
INLINE float plain_tanh(float x) {
    float s = x * x;
    float near = x + x * s * (-1 / 3.0F + s * (2 / 15.0F + s * (-17 / 315.0F + s * (62 / 2835.0F))));
    float far = copysignf(1 - 2 / (plain_exp(2 * fabsf(x)) + 1), x);
    return s < 0.09F ? near : far;
}

// The series near zero; elsewhere a rational tail that is good to 1.5e-7.
INLINE float plain_erf(float x) {
    float s = x * x, t = 1 / (1 + 0.3275911F * fabsf(x));
    float near = (float)M_2_SQRTPI * x * (1 + s * (-1 / 3.0F + s * (1 / 10.0F + s * (-1 / 42.0F + s * (1 / 216.0F)))));
    float tail = t * (0.254829592F + t * (-0.284496736F + t * (1.421413741F + t * (-1.453152027F + t * 1.061405429F))));
    return s < 0.16F ? near : copysignf(1 - tail * plain_exp(-s), x);
}

// As in C, these two prefer a number to NaN.
INLINE float plain_min(float a, float b) {
    return ((a < b) | (b != b)) ? a : b;
}

INLINE float plain_max(float a, float b) {
    return ((a > b) | (b != b)) ? a : b;
}

// The sine of an angle within a quarter revolution of zero, given in revolutions.
INLINE float plain_sine(float turns) {
    float x = turns * (float)(2 * M_PI), s = x * x;
    return x +
           x * s * (-1 / 6.0F + s * (1 / 120.0F + s * (-1 / 5040.0F + s * (1 / 362880.0F + s * (-1 / 39916800.0F)))));
}

#endif
