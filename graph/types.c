#include "graph/types.h"

#include <math.h>

#define FLOAT_ROW(type, name, bytes, bits, largest) \
    [SINTER_##type] = {#name, CLASS_FLOAT, 1, bytes, 1, {0}, bits, largest, #type},
#define ROW(type, ...) [SINTER_##type] = {.symbol = #type, .name = __VA_ARGS__}

const struct type_info type_table[TYPE_LIMIT] = {ROW(I8, "i8", CLASS_INTEGER, 1, 1, 1, {0}),
                                                 ROW(I16, "i16", CLASS_INTEGER, 1, 2, 1, {0}),
                                                 ROW(I32, "i32", CLASS_INTEGER, 1, 4, 1, {0}),
                                                 ROW(I64, "i64", CLASS_INTEGER, 1, 8, 1, {0}),
                                                 ROW(Q4_0, "q4_0", CLASS_BLOCK, 32, 18, 16, {2, 16}),
                                                 ROW(Q5_0, "q5_0", CLASS_BLOCK, 32, 22, 16, {2, 4, 16}),
                                                 ROW(Q8_0, "q8_0", CLASS_BLOCK, 32, 34, 16, {2, 16, 16}),
                                                 ROW(Q4_K, "q4_K", CLASS_BLOCK, 256, 144, 8, {16, 128}),
                                                 ROW(Q5_K, "q5_K", CLASS_BLOCK, 256, 176, 8, {16, 32, 128}),
                                                 ROW(Q6_K, "q6_K", CLASS_BLOCK, 256, 210, 8, {128, 64, 16, 2}),
                                                 ROW(Q4_1, "q4_1", CLASS_BLOCK, 32, 20, 16, {4, 16}),
                                                 ROW(Q5_1, "q5_1", CLASS_BLOCK, 32, 24, 16, {4, 4, 16}),
                                                 ROW(Q1_0, "q1_0", CLASS_BLOCK, 128, 18, 8, {2, 16}),
                                                 ROW(Q2_0, "q2_0", CLASS_BLOCK, 64, 18, 8, {2, 16}),
                                                 ROW(Q2_K, "q2_K", CLASS_BLOCK, 256, 84, 8, {16, 64, 4}),
                                                 ROW(Q3_K, "q3_K", CLASS_BLOCK, 256, 110, 8, {32, 64, 12, 2}),
                                                 ROW(TQ1_0, "tq1_0", CLASS_BLOCK, 256, 54, 8, {48, 4, 2}),
                                                 ROW(TQ2_0, "tq2_0", CLASS_BLOCK, 256, 66, 8, {64, 2}),
                                                 ROW(MXFP4, "mxfp4", CLASS_BLOCK, 32, 17, 16, {1, 16}),
                                                 ROW(NVFP4, "nvfp4", CLASS_BLOCK, 64, 36, 8, {4, 32}),
                                                 ROW(IQ4_NL, "iq4_nl", CLASS_BLOCK, 32, 18, 16, {2, 16}),
                                                 ROW(IQ4_XS, "iq4_xs", CLASS_BLOCK, 256, 136, 8, {8, 128}),
                                                 ROW(IQ1_S, "iq1_s", CLASS_BLOCK, 256, 50, 8, {2, 32, 16}),
                                                 ROW(IQ1_M, "iq1_m", CLASS_BLOCK, 256, 56, 8, {32, 16, 8}),
                                                 ROW(IQ2_XXS, "iq2_xxs", CLASS_BLOCK, 256, 66, 8, {2, 64}),
                                                 ROW(IQ2_XS, "iq2_xs", CLASS_BLOCK, 256, 74, 8, {2, 64, 8}),
                                                 ROW(IQ2_S, "iq2_s", CLASS_BLOCK, 256, 82, 8, {2, 32, 32, 8, 8}),
                                                 ROW(IQ3_XXS, "iq3_xxs", CLASS_BLOCK, 256, 98, 8, {2, 64, 32}),
                                                 ROW(IQ3_S, "iq3_s", CLASS_BLOCK, 256, 110, 8, {2, 64, 8, 32, 4}),
                                                 FLOAT_TYPES(FLOAT_ROW)};

int quantising_bits(sinter_type type) {
    static const int bits[TYPE_LIMIT] = {
#define X(name, count) [SINTER_##name] = (count),
        QUANTISING_TYPES(X)
#undef X
    };
    return bits[type];
}

float f16_to_f32(uint16_t bits) {
    uint32_t sign = (uint32_t)(bits & 0x8000) << 16, magnitude = bits & 0x7fffU;
    if (magnitude >= 0x7c00)
        return f32_from_bits(sign | 0x7f800000 | magnitude << 13);
    if (magnitude < 0x400)
        return f32_from_bits(sign | f32_bits((float)magnitude * 0x1p-24F));
    return f32_from_bits(sign | ((magnitude << 13) + ((127 - 15) << 23)));
}

uint16_t f32_to_f16(float value) {
    uint32_t sign = f32_bits(value) >> 16 & 0x8000, magnitude = f32_bits(value) & 0x7fffffff;
    if (magnitude > 0x7f800000)
        return (uint16_t)(sign | 0x7e00);
    if (magnitude >= f32_bits(65520.0F))
        return (uint16_t)(sign | 0x7c00);
    if (magnitude < f32_bits(0x1p-14F))
        return (uint16_t)(sign | (uint32_t)rintf(f32_from_bits(magnitude) * 0x1p24F));
    magnitude -= (127 - 15) << 23;
    return (uint16_t)(sign | (magnitude + 0xfff + (magnitude >> 13 & 1)) >> 13);
}

float bf16_to_f32(uint16_t bits) {
    return f32_from_bits((uint32_t)bits << 16);
}

uint16_t f32_to_bf16(float value) {
    uint32_t bits = f32_bits(value);
    return (uint16_t)(isnan(value) ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

float f8_e4m3_to_f32(uint8_t bits) {
    // The bits move to F16's fields. Its exponent bias is 8 greater, which the factor undoes.
    return (bits & 0x7f) == 0x7f ? NAN : f16_to_f32((uint16_t)((bits & 0x80) << 8 | (bits & 0x7f) << 7)) * 0x1p8F;
}

uint8_t f32_to_f8_e4m3(float value) {
    if (isnan(value))
        return 0x7f;
    float size = fminf(fabsf(value), type_table[SINTER_F8_E4M3].largest);
    uint32_t sign = f32_bits(value) >> 24 & 0x80, rebased = f32_bits(size) - ((127 - 7) << 23);
    if (size < 0x1p-6F)
        return (uint8_t)(sign | (uint32_t)rintf(size * 0x1p9F));
    return (uint8_t)(sign | (rebased + 0x7ffff + (rebased >> 20 & 1)) >> 20);
}
