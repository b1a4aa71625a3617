// How the reference makes a block: it chooses the scale, then gives each value the code whose meaning is nearest.
#include "cpu/reference_blocks.h"

#include <math.h>
#include <string.h>

static void put_half(uint8_t *bytes, double value) {
    uint16_t bits = f32_to_f16((float)value);
    memcpy(bytes, &bits, sizeof bits);
}

// Adds value i's code to a block that had none.
static void put_code(sinter_type type, uint8_t *block, int i, int code) {
    int bits = quantising_bits(type), nibbles = type_info(type)->bytes - 16;
    if (bits != 4 && bits != 5) {
        block[2 + i * bits / 8] |= (uint8_t)(code << i * bits % 8);
        return;
    }
    block[nibbles + i % 16] |= (uint8_t)(code % 16 << i / 16 * 4);
    if (bits == 5)
        block[nibbles - 4 + i / 8] |= (uint8_t)(code / 16 << i % 8);
}

// What a code means where the scale is 1 and the minimum 0.
static double level_of(sinter_type type, int code) {
    uint8_t block[MAX_BLOCK] = {127};
    if (type != SINTER_MXFP4)
        put_half(block, 1);
    put_code(type, block, 0, code);
    return block_decode(type, block, 0);
}

static bool wins_tie(sinter_type type, double level, double other) {
    if (type == SINTER_MXFP4)
        return fabs(level) < fabs(other);
    if (type == SINTER_Q8_0)
        return fmod(level, 2) == 0;
    return type == SINTER_Q2_0 ? fabs(level) > fabs(other) : level > other;
}

static int nearest_code(sinter_type type, const double *levels, double value) {
    int best = 0;
    for (int code = 1; code < 1 << quantising_bits(type); code++) {
        double gain = fabs(levels[best] - value) - fabs(levels[code] - value);
        if (gain > 0 || (gain == 0 && wins_tie(type, levels[code], levels[best])))
            best = code;
    }
    return best;
}

struct extent {
    double low, high, peak, mean_size;
};

static struct extent extent_of(const double *values, int count) {
    struct extent extent = {values[0], values[0], 0, 0};
    for (int i = 0; i < count; i++) {
        extent.low = fmin(extent.low, values[i]);
        extent.high = fmax(extent.high, values[i]);
        extent.peak = fabs(values[i]) > fabs(extent.peak) ? values[i] : extent.peak;
        extent.mean_size += fabs(values[i]) / count;
    }
    return extent;
}

static double first_scale(sinter_type type, struct extent extent) {
    switch (type) {
    case SINTER_Q1_0:
        return extent.mean_size;
    case SINTER_Q2_0:
        return fabs(extent.peak);
    case SINTER_Q8_0:
        return fabs(extent.peak) / 127;
    case SINTER_Q4_1:
    case SINTER_Q5_1:
        return (float)(extent.high - extent.low) / (exp2(quantising_bits(type)) - 1);
    case SINTER_MXFP4:
        return exp2(fmax(logb(extent.peak) - 2, -127));
    default:
        return extent.peak / level_of(type, 0);
    }
}

void block_encode(sinter_type type, uint8_t *block, const double *values) {
    int count = type_info(type)->block;
    struct extent extent = extent_of(values, count);
    bool has_minimum = type == SINTER_Q4_1 || type == SINTER_Q5_1;
    double levels[256] = {0}, scale = (float)first_scale(type, extent), along = 0, squares = 0;
    for (int code = 0; code < 1 << quantising_bits(type); code++)
        levels[code] = level_of(type, code);
    // Narrow sources often lie midway between levels, where it matters that the formats divide in F32, by an inverse.
    float inverse = scale == 0 ? 0 : (float)(type == SINTER_Q8_0 ? 127 / fabs(extent.peak) : 1 / scale);
    memset(block, 0, (size_t)type_info(type)->bytes);
    for (int i = 0; i < count; i++) {
        int code = nearest_code(type, levels, (float)(values[i] - (has_minimum ? extent.low : 0)) * inverse);
        put_code(type, block, i, code);
        along += pow(values[i], 3) * levels[code];
        squares += pow(values[i] * levels[code], 2);
    }
    if (type == SINTER_MXFP4)
        block[0] = (uint8_t)(logb(scale) + 127);
    else
        put_half(block, type == SINTER_IQ4_NL && squares > 0 ? along / squares : scale);
    if (has_minimum)
        put_half(block + 2, extent.low);
}
