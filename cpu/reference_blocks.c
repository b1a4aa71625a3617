#include "cpu/reference_blocks.h"

#include "graph/codebooks.h"

#include <math.h>

double half_at(const uint8_t *bytes) {
    return f16_to_f32((uint16_t)(bytes[0] | bytes[1] << 8));
}

// Value i of a run of `width`-bit values, dealt out to `stride` bytes from their lowest bits up, then to the next lot.
static int dealt(const uint8_t *bytes, int i, int width, int stride) {
    int round = i / stride, per_byte = 8 / width;
    return bytes[round / per_byte * stride + i % stride] >> (round % per_byte * width) & ((1 << width) - 1);
}

// Twelve bytes hold eight scales (which = 0) and eight minimums (which = 1), of six bits each.
static int six_bits(const uint8_t *bytes, int group, int which) {
    int shared = bytes[4 * which + group % 4];
    return group < 4 ? shared % 64 : shared / 64 * 16 + dealt(bytes + 8, group % 4 + 4 * which, 4, 4);
}

static double scaled_less_minimum(const uint8_t *block, int i, int level) {
    return half_at(block) * six_bits(block + 4, i / 32, 0) * level -
           half_at(block + 2) * six_bits(block + 4, i / 32, 1);
}

static double q2_k_value(const uint8_t *block, int i) {
    int scale = block[i / 16] % 16, minimum = block[i / 16] / 16;
    return half_at(block + 80) * scale * dealt(block + 16, i, 2, 32) - half_at(block + 82) * minimum;
}

static double q3_k_value(const uint8_t *block, int i) {
    int scale = dealt(block + 96, i / 16, 4, 8) + 16 * dealt(block + 104, i / 16, 2, 4) - 32;
    return half_at(block + 108) * scale * (dealt(block + 32, i, 2, 32) + 4 * dealt(block, i, 1, 32) - 4);
}

// Base-3 digit i of `stride` bytes, each a fraction of 256: all their first digits, then their second, and so on.
static int dealt_digit(const uint8_t *bytes, int i, int stride) {
    int fraction = bytes[i % stride];
    for (int place = 0; place < i / stride; place++)
        fraction = fraction * 3 % 256;
    return fraction * 3 / 256;
}

static int tq1_0_digit(const uint8_t *block, int i) {
    if (i < 160)
        return dealt_digit(block, i, 32);
    return i < 240 ? dealt_digit(block + 32, i - 160, 16) : dealt_digit(block + 48, i - 240, 4);
}

// A float without sign or infinity, whose exponent is biased by `bias`.
static double small_float(int code, int fraction_bits, int bias) {
    int exponent = code >> fraction_bits;
    double fraction = ldexp(code % (1 << fraction_bits), -fraction_bits);
    return exponent ? ldexp(1 + fraction, exponent - bias) : ldexp(fraction, 1 - bias);
}

static double e2m1(int code) {
    return code > 8 ? -small_float(code % 8, 1, 1) : small_float(code % 8, 1, 1);
}

static double nvfp4_scale(int code) {
    return code == 127 ? 0 : small_float(code % 128, 3, 7);
}

static int iq4_level(int code) {
    static const int levels[16] = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
    return levels[code];
}

static double iq4_xs_value(const uint8_t *block, int i) {
    int scale = dealt(block + 4, i / 32, 4, 1) + 16 * dealt(block + 2, i / 32, 2, 1) - 32;
    return half_at(block) * scale * iq4_level(dealt(block + 8, i, 4, 16));
}

// `width` bits from bit `first` on.
static int bits_at(const uint8_t *bytes, int first, int width) {
    int value = 0;
    for (int bit = 0; bit < width; bit++)
        value |= dealt(bytes, first + bit, 1, 1) << bit;
    return value;
}

// Value i's sign among seven that start at bit `first`, or an eighth that makes their product positive.
static int sign_of_seven(const uint8_t *bytes, int first, int i) {
    int negatives = 0;
    for (int j = 0; j < 7; j++)
        negatives += i % 8 == j || i % 8 == 7 ? bits_at(bytes, first + j, 1) : 0;
    return negatives % 2 ? -1 : 1;
}

static int sign_at(const uint8_t *bytes, int i) {
    return bits_at(bytes, i, 1) ? -1 : 1;
}

static int entry_digit(uint32_t entry, int i) {
    return (int)(entry >> (i % 4 * 8 + i % 8 / 4 * 4) & 15);
}

static double iq1_level(int index, int i, bool lowered) {
    return entry_digit(codebooks.iq1[index], i) - 1 + (lowered ? -0.125 : 0.125);
}

static int iq2_level(uint32_t entry, int i) {
    static const int levels[16] = {8, 25, 43};
    return levels[entry_digit(entry, i)];
}

static int iq3_level(uint32_t entry, int i) {
    return (int)(entry >> (i % 4 * 8) & 255);
}

static double iq1_s_value(const uint8_t *block, int i) {
    const uint8_t *group = block + 34 + i / 32 * 2;
    int index = block[2 + i / 8] + 256 * bits_at(group, i / 8 % 4 * 3, 3);
    return half_at(block) * (2 * bits_at(group, 12, 3) + 1) * iq1_level(index, i, bits_at(group, 15, 1));
}

static double iq1_m_value(const uint8_t *block, int i) {
    int factor = 0, top = dealt(block + 32, i / 8, 4, 1), scale = bits_at(block + 48, i / 64 * 16 + i / 16 % 4 * 3, 3);
    for (int nibble = 0; nibble < 4; nibble++)
        factor |= bits_at(block + 48, 16 * nibble + 12, 4) << 4 * nibble;
    return iq1_level(block[i / 8] + 256 * (top % 8), i, top / 8) * (2 * scale + 1) * f16_to_f32((uint16_t)factor);
}

static double iq2_xxs_value(const uint8_t *block, int i) {
    const uint8_t *group = block + 2 + i / 32 * 8;
    int eight = i / 8 % 4;
    return half_at(block) * (bits_at(group, 60, 4) + 0.5) / 4 * iq2_level(codebooks.iq2_xxs[group[eight]], i) *
           sign_of_seven(group, 32 + 7 * eight, i);
}

static double iq2_xs_value(const uint8_t *block, int i) {
    const uint8_t *code = block + 2 + i / 8 * 2;
    return half_at(block) * (dealt(block + 66, i / 16, 4, 1) + 0.5) / 4 *
           iq2_level(codebooks.iq2_xs[bits_at(code, 0, 9)], i) * sign_of_seven(code, 9, i);
}

static double iq2_s_value(const uint8_t *block, int i) {
    int index = block[2 + i / 8] + 256 * dealt(block + 66, i / 8, 2, 1);
    return half_at(block) * (dealt(block + 74, i / 16, 4, 1) + 0.5) / 4 * iq2_level(codebooks.iq2_s[index], i) *
           sign_at(block + 34, i);
}

static double iq3_xxs_value(const uint8_t *block, int i) {
    const uint8_t *group = block + 66 + i / 32 * 4;
    return half_at(block) * (bits_at(group, 28, 4) + 0.5) / 2 * iq3_level(codebooks.iq3_xxs[block[2 + i / 4]], i) *
           sign_of_seven(group, i / 8 % 4 * 7, i);
}

static double iq3_s_value(const uint8_t *block, int i) {
    int index = block[2 + i / 4] + 256 * bits_at(block + 66, i / 4, 1);
    return half_at(block) * (2 * dealt(block + 106, i / 32, 4, 1) + 1) * iq3_level(codebooks.iq3_s[index], i) *
           sign_at(block + 74, i);
}

double block_decode(sinter_type type, const uint8_t *block, int i) {
    switch (type) {
    case SINTER_Q4_0:
        return half_at(block) * (dealt(block + 2, i, 4, 16) - 8);
    case SINTER_Q5_0:
        return half_at(block) * (dealt(block + 6, i, 4, 16) + 16 * dealt(block + 2, i, 1, 1) - 16);
    case SINTER_Q8_0:
        return half_at(block) * (int8_t)block[2 + i];
    case SINTER_Q4_K:
        return scaled_less_minimum(block, i, dealt(block + 16, i, 4, 32));
    case SINTER_Q5_K:
        return scaled_less_minimum(block, i, dealt(block + 48, i, 4, 32) + 16 * dealt(block + 16, i, 1, 32));
    case SINTER_Q6_K:
        return half_at(block + 208) * (int8_t)block[192 + i / 16] *
               (dealt(block, i, 4, 64) + 16 * dealt(block + 128, i, 2, 32) - 32);
    case SINTER_Q4_1:
        return half_at(block) * dealt(block + 4, i, 4, 16) + half_at(block + 2);
    case SINTER_Q5_1:
        return half_at(block) * (dealt(block + 8, i, 4, 16) + 16 * dealt(block + 4, i, 1, 1)) + half_at(block + 2);
    case SINTER_Q1_0:
        return half_at(block) * (2 * dealt(block + 2, i, 1, 1) - 1);
    case SINTER_Q2_0:
        return half_at(block) * (dealt(block + 2, i, 2, 1) - 1);
    case SINTER_Q2_K:
        return q2_k_value(block, i);
    case SINTER_Q3_K:
        return q3_k_value(block, i);
    case SINTER_TQ1_0:
        return half_at(block + 52) * (tq1_0_digit(block, i) - 1);
    case SINTER_TQ2_0:
        return half_at(block + 64) * (dealt(block, i, 2, 32) - 1);
    case SINTER_MXFP4:
        return ldexp(e2m1(dealt(block + 1, i, 4, 16)), block[0] - 127);
    case SINTER_NVFP4:
        return nvfp4_scale(block[i / 16]) * e2m1(dealt(block + 4, i, 4, 8));
    case SINTER_IQ4_NL:
        return half_at(block) * iq4_level(dealt(block + 2, i, 4, 16));
    case SINTER_IQ4_XS:
        return iq4_xs_value(block, i);
    case SINTER_IQ1_S:
        return iq1_s_value(block, i);
    case SINTER_IQ1_M:
        return iq1_m_value(block, i);
    case SINTER_IQ2_XXS:
        return iq2_xxs_value(block, i);
    case SINTER_IQ2_XS:
        return iq2_xs_value(block, i);
    case SINTER_IQ2_S:
        return iq2_s_value(block, i);
    case SINTER_IQ3_XXS:
        return iq3_xxs_value(block, i);
    case SINTER_IQ3_S:
        return iq3_s_value(block, i);
    default:
        return NAN;
    }
}
