// The reference against answers worked out from the definitions. The conformance suite has more, as expect_answer().
#include "harness/verdict.h"
#include "tests/check.h"

#include <string.h>

static double half_by_definition(int bits) {
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    return (bits >> 15 ? -1 : 1) * (exponent ? ldexp(1024 + fraction, exponent - 25) : ldexp(fraction, -24));
}

static void every_half_converts_and_ties_go_to_even(void) {
    for (int bits = 0; bits < 0x10000; bits++) {
        if ((bits & 0x7fff) >= 0x7c00)
            continue;
        float value = (float)half_by_definition(bits), tie = (value + (float)half_by_definition(bits + 1)) / 2;
        CHECK(f16_to_f32((uint16_t)bits) == value && f32_to_f16(value) == bits);
        CHECK(f32_to_f16(tie) == bits + bits % 2);
        CHECK(f32_to_f16(nextafterf(tie, 0)) == bits && f32_to_f16(nextafterf(tie, 2 * tie)) == bits + 1);
    }
    CHECK(isinf(f16_to_f32(0x7c00)) && isnan(f16_to_f32(0x7c01)) && isnan(f16_to_f32(f32_to_f16(NAN))));
}

static void bf16_ties_go_to_even(void) {
    CHECK(bf16_to_f32(f32_to_bf16(257)) == 256 && bf16_to_f32(f32_to_bf16(259)) == 260);
    CHECK(bf16_to_f32(f32_to_bf16(-257.01F)) == -258 && isnan(bf16_to_f32(f32_to_bf16(NAN))));
}

// Blocks that are zero but for a few bytes. In F16, a high byte of 0x38 is 0.5 and 0x40 is 2.
static void blocks_decode(void) {
    static const struct {
        sinter_type type;
        int index;
        double value;
        uint8_t block[210];
    } cases[] = {
        {SINTER_Q4_0, 3, 0.5 * (1 - 8), {[1] = 0x38, [5] = 0xf1}},
        {SINTER_Q4_0, 19, 0.5 * (15 - 8), {[1] = 0x38, [5] = 0xf1}},
        {SINTER_Q5_0, 3, 0.5 * (1 - 16), {[1] = 0x38, [4] = 0x08, [9] = 0x21}},
        {SINTER_Q5_0, 19, 0.5 * (18 - 16), {[1] = 0x38, [4] = 0x08, [9] = 0x21}},
        {SINTER_Q8_0, 31, 0.5 * -128, {[1] = 0x38, [33] = 0x80}},
        {SINTER_Q4_K, 37, 0.5 * 3 * 7 - 2 * 5, {[1] = 0x38, [3] = 0x40, [5] = 0xc3, [9] = 0x45, [21] = 0x72}},
        {SINTER_Q4_K,
         165,
         0.5 * 0x36 * 7 - 2 * 0x19,
         {[1] = 0x38, [3] = 0x40, [5] = 0xc3, [9] = 0x45, [13] = 0x96, [85] = 0x72}},
        {SINTER_Q5_K, 69, 0.5 * 3 * 18 - 2 * 5, {[1] = 0x38, [3] = 0x40, [6] = 3, [10] = 5, [21] = 0x04, [85] = 0x72}},
        {SINTER_Q6_K, 33, 2 * 3 * (0x12 - 32), {[33] = 0x72, [129] = 0x04, [194] = 3, [209] = 0x40}},
        {SINTER_Q6_K, 225, 2 * -3 * (0x37 - 32), {[97] = 0x72, [161] = 0xc0, [206] = 0xfd, [209] = 0x40}},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        CHECK(value_decode(cases[i].type, cases[i].block, cases[i].index) == cases[i].value);
}

// A hash of the values of random blocks, in which zeros and values that are not finite count alike.
static uint32_t fingerprint(sinter_type type) {
    const struct type_info *info = type_info(type);
    uint32_t state = 1, hash = 0;
    uint8_t block[MAX_BLOCK] = {0};
    for (int done = 0; done < 1 << 18; done += info->block) {
        for (int i = 0; i < info->bytes; i++) {
            state = state * 1664525U + 1013904223U;
            block[i] = (uint8_t)(state >> 24);
        }
        for (int i = 0; i < info->block; i++) {
            float value = (float)value_decode(type, block, i);
            uint32_t bits = 0;
            if (isfinite(value) && value != 0)
                memcpy(&bits, &value, sizeof bits);
            hash = (hash ^ bits ^ hash >> 15) * 16777619U;
        }
    }
    return hash;
}

// Recorded from ggml 0.21's dequantisation of the same blocks. A format without a row here fails.
static void blocks_decode_as_in_ggml(void) {
    static const uint32_t recorded[TYPE_LIMIT] = {
        [SINTER_Q4_0] = 0x5b75daa5,    [SINTER_Q4_1] = 0x2a0ea37d,    [SINTER_Q5_0] = 0x5030b671,
        [SINTER_Q5_1] = 0x71c3ecc1,    [SINTER_Q8_0] = 0x252a2435,    [SINTER_Q2_K] = 0xc142dbdb,
        [SINTER_Q3_K] = 0x0388a3f2,    [SINTER_Q4_K] = 0x6f600de4,    [SINTER_Q5_K] = 0xdf5a66f8,
        [SINTER_Q6_K] = 0x9b7d41a7,    [SINTER_IQ2_XXS] = 0xb89890c9, [SINTER_IQ2_XS] = 0x5dc93753,
        [SINTER_IQ3_XXS] = 0x202efb46, [SINTER_IQ1_S] = 0xa11ef361,   [SINTER_IQ4_NL] = 0xffc2973b,
        [SINTER_IQ3_S] = 0x0838e725,   [SINTER_IQ2_S] = 0xa63795f0,   [SINTER_IQ4_XS] = 0xacc8ab35,
        [SINTER_IQ1_M] = 0x517c1bc3,   [SINTER_TQ1_0] = 0x5197bcd7,   [SINTER_TQ2_0] = 0xaa08d0b9,
        [SINTER_MXFP4] = 0x4bcb70b3,   [SINTER_NVFP4] = 0x6b3a2897,   [SINTER_Q1_0] = 0xd385ea92,
        [SINTER_Q2_0] = 0x219d07fb,
    };
    for (int type = 0; type < TYPE_LIMIT; type++)
        if (type_info(type) && is_quantised(type))
            CHECK(fingerprint(type) == recorded[type]);
}

static void gives_its_answers(struct scene *s) {
    struct truth truth;
    sinter_status status = truth_find(&truth, s, 0);
    truth_free(&truth);
    tests_run++;
    CHECK(status == SINTER_OK);
}

// Each op at x = 1 and x = -2, with y = 3 and parameters 0.5 and 0.75. An op without a row here fails.
static void element_ops(struct scene *s) {
    static const double answers[OP_COUNT][2] = {
        [OP_ADD] = {4, 1},
        [OP_SUB] = {-2, -5},
        [OP_MUL] = {3, -6},
        [OP_DIV] = {1.0 / 3, -2.0 / 3},
        [OP_SCALE] = {1.25, -0.25},
        [OP_SQR] = {1, 4},
        [OP_SQRT] = {1, NAN},
        [OP_CLAMP] = {0.75, 0.5},
        [OP_ABS] = {1, 2},
        [OP_NEG] = {-1, 2},
        [OP_EXP] = {2.7182818, 0.13533528},
        [OP_TANH] = {0.76159416, -0.96402758},
        [OP_RELU] = {1, 0},
        [OP_SIGMOID] = {0.73105858, 0.11920292},
        [OP_SILU] = {0.73105858, -0.23840584},
        [OP_GELU] = {0.84119199, -0.045402306},
        [OP_GELU_QUICK] = {0.84579577, -0.064341377},
        [OP_GELU_ERF] = {0.84134475, -0.045500264},
        [OP_LOG] = {0, NAN},
        [OP_SIN] = {0.84147098, -0.90929743},
        [OP_COS] = {0.54030231, -0.41614684},
        [OP_SGN] = {1, -1},
        [OP_STEP] = {1, 0},
        [OP_FLOOR] = {1, -2},
        [OP_CEIL] = {1, -2},
        [OP_ROUND] = {1, -2},
        [OP_TRUNC] = {1, -2},
        [OP_EXPM1] = {1.7182818, -0.86466472},
        [OP_SOFTPLUS] = {1.3132617, 0.12692801},
        [OP_LEAKY_RELU] = {1, -1},
        [OP_ELU] = {1, -0.86466472},
        [OP_XIELU] = {0.75, 0.56766764},
        [OP_HARDSIGMOID] = {2.0 / 3, 1.0 / 6},
        [OP_HARDSWISH] = {2.0 / 3, -1.0 / 3},
        [OP_REGLU] = {3, 0},
        [OP_GEGLU] = {3 * 0.84119199, 3 * -0.045402306},
        [OP_SWIGLU] = {3 * 0.73105858, 3 * -0.23840584},
        [OP_SWIGLU_OAI] = {0.75 * 0.5926666 * 1.75, -2 * 0.26894142 * 1.75},
        [OP_SWIGLU_CLAMP] = {0.5 * 0.62245933 * 0.5, -0.23840584 * 0.5},
        [OP_ADD_MASK] = {4, 1},
        [OP_GEGLU_ERF] = {3 * 0.84134475, 3 * -0.045500264},
        [OP_GEGLU_QUICK] = {3 * 0.84579577, 3 * -0.064341377},
    };
    for (enum op op = 0; op < OP_COUNT; op++) {
        if (!op_table[op].expression)
            continue;
        CASE(s, op_table[op].name, "worked") {
            int x = filled(s, F32(2), VALUES(1, -2));
            int y = op_table[op].required_sources == 2 ? filled(s, F32(1), VALUES(3)) : NO_NODE;
            expect_answer(s, build_op(&s->graph, op, x, y, 0.5F, 0.75F), VALUES(answers[op][0], answers[op][1]));
        }
    }
}

static double logistic(double x) {
    return 1 / (1 + exp(-x));
}

static void scores(struct scene *s) {
    // With a maximum bias of 4, three heads have slopes of 1/4, 1/16 and 1/2.
    CASE(s, "SOFT_MAX", "slopes") {
        int x = filled(s, F32(2, 1, 3), VALUES(0)), mask = filled(s, F32(2), VALUES(0, -16));
        int y = build_soft_max(&s->graph, x, mask, NO_NODE, (struct softmax_params){.scale = 1, .max_bias = 4});
        expect_answer(s, slice(s, y, NE(1, 1, 3), 0, 0), VALUES(logistic(4), logistic(1), logistic(8)));
    }
    // The cap applies to the scaled score, before the mask. Heads 0 and 1 share the first values, 2 and 3 the second.
    CASE(s, "FLASH_ATTN_EXT", "softcap_and_groups") {
        int qkv[3] = {filled(s, F32(1, 1, 4), VALUES(1))};
        qkv[1] = filled(s, F32(1, 2), VALUES(8, 0));
        qkv[2] = filled(s, F32(1, 2, 2), VALUES(1, 0, 10, 0));
        int mask = filled(s, F32(2), VALUES(0, 1));
        int y = build_attention(&s->graph, qkv, mask, NO_NODE, (struct softmax_params){.scale = 0.5F, .softcap = 2});
        double weight = logistic(2 * tanh(2) - 1);
        expect_answer(s, y, VALUES(weight, weight, 10 * weight, 10 * weight));
    }
}

static void others(struct scene *s) {
    // Over 700 positions the pairs make 111, 11, 1.1 and 0.11 turns, so the ramp runs from pair 0 to pair 3.
    CASE(s, "ROPE", "yarn") {
        struct rope_params yarn = {8, 0, SINTER_ROPE_NEOX, 700, 10000, 0.25F, 1, 2, 32, 1, {0}, false, false};
        int x = filled(s, F32(8), VALUES(1, 1, 1, 1, 0, 0, 0, 0)), position = filled(s, I32(1), VALUES(10));
        int y = build_rope(&s->graph, x, position, filled(s, F32(4), VALUES(2, 1, 1, 1)), yarn);
        double gain = 2 * (1 + 0.1 * log(4));
        expect_answer(s, slice(s, y, NE(4), 0, 4),
                      VALUES(gain * sin(5), gain * sin(0.75), gain * sin(0.05), gain * sin(0.0025)));
    }
    CASE(s, "MUL_MAT", "neighbours_share_a_matrix") {
        int w = filled(s, F32(1, 1, 2), VALUES(1, 10)), x = filled(s, F32(1, 1, 4), VALUES(1, 2, 3, 4));
        expect_answer(s, mul_mat(s, w, x), VALUES(1, 2, 30, 40));
    }
    CASE(s, "MUL_MAT", "sums_in_double") {
        int w = filled(s, F32(3), VALUES(0x1p30, 1, -0x1p30));
        expect_answer(s, mul_mat(s, w, filled(s, F32(3), VALUES(1))), VALUES(1));
    }
    CASE(s, "ADD", "the_smaller_cycles") {
        int x = filled(s, F32(4), VALUES(1, 2, 3, 4));
        expect_answer(s, binary(s, OP_ADD, x, filled(s, F32(2), VALUES(10, 20))), VALUES(11, 22, 13, 24));
    }
    CASE(s, "CONT", "transposed") {
        int x = swap_axes(s, filled(s, F32(3, 2), VALUES(1, 2, 3, 4, 5, 6)), 0, 1);
        expect_answer(s, build_cont(&s->graph, x), VALUES(1, 4, 2, 5, 3, 6));
    }
}

int main(void) {
    static struct scene scene = {.visit = gives_its_answers};
    RUN(every_half_converts_and_ties_go_to_even());
    RUN(bf16_ties_go_to_even());
    RUN(blocks_decode());
    RUN(blocks_decode_as_in_ggml());
    element_ops(&scene);
    scores(&scene);
    others(&scene);
    return finish_tests();
}
