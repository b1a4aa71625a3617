// Operands keep the bits and the range that the contract promises, and that their nodes ask for.
#include "tests/ops/cases.h"

#include <math.h>

static void asking(struct scene *s, sinter_type type, int tokens, struct precision_params asked) {
    CASE(s, "MUL_MAT", "w=%s,tokens=%d,accumulator=%d,input=%d", type_info(type)->name, tokens, asked.accumulator,
         asked.input) {
        int w = weights(s, TENSOR(type, 256, 40));
        WITH_PARAMS(s, OP_MUL_MAT, w, input(s, F32(256, tokens)), .precision = asked);
    }
}

// Eight channels near 160, as in Qwen's keys.
static double outlying_channels(const int64_t at[4], const double *k) {
    return sin((double)(at[0] * 7919 + at[1] * 104729)) + (at[0] % 16 == 3 ? k[0] : 0);
}

// Multiples of k[0] with ten bits, which F16 holds and BF16 does not.
static double exact_queries(const int64_t at[4], const double *k) {
    return (double)((at[0] * 7919 + at[1] * 104729 + at[2] * 31) % 2001 - 1000) * k[0];
}

static void outlying_keys(struct scene *s, sinter_type type, int queries) {
    CASE(s, "FLASH_ATTN_EXT", "outlying_keys,cache=%s,queries=%d", type_info(type)->name, queries) {
        int qkv[3] = {filled(s, F32(128, queries, 2), FORMULA(exact_queries, 1.0 / 512))};
        qkv[1] = build_cast(&s->graph, filled(s, F32(128, 160), FORMULA(outlying_channels, 160)), type);
        qkv[2] = input(s, TENSOR(type, 128, 160));
        build_attention(&s->graph, qkv, NO_NODE, NO_NODE, (struct softmax_params){.scale = 0.088F});
    }
}

// The queries make up for the size of the keys.
static void sized_cache(struct scene *s, sinter_type type, int queries, double keys, double values) {
    CASE(s, "FLASH_ATTN_EXT", "cache=%s,queries=%d,keys_near=%g,values_near=%g", type_info(type)->name, queries, keys,
         values) {
        int qkv[3] = {filled(s, F32(64, queries, 2), UNIFORM(-3 / keys, 3 / keys))};
        qkv[1] = filled(s, TENSOR(type, 64, 70), UNIFORM(-keys, keys));
        qkv[2] = filled(s, TENSOR(type, 64, 70), UNIFORM(-values, values));
        build_attention(&s->graph, qkv, NO_NODE, NO_NODE, (struct softmax_params){.scale = 0.125F});
    }
}

static void sized_weights(struct scene *s, sinter_type type, double size) {
    CASE(s, "MUL_MAT", "w=%s,weights_near=%g", type_info(type)->name, size) {
        int w = filled(s, TENSOR(type, 256, 40), UNIFORM(-size, size));
        mul_mat(s, w, input(s, F32(256, 17)));
    }
}

static void sized_dots(struct scene *s, sinter_type type, double weight, double value) {
    CASE(s, "MUL_MAT", "w=%s,weights_near=%g,input_near=%g", type_info(type)->name, weight, value) {
        int w = filled(s, TENSOR(type, 256, 40), UNIFORM(-weight, weight));
        mul_mat(s, w, filled(s, F32(256, 13), UNIFORM(-value, value)));
    }
}

// An input of one sign adds up any error that a run of weights has in common.
static void level_input(struct scene *s, sinter_type type) {
    CASE(s, "MUL_MAT", "w=%s,level_input", type_info(type)->name)
        mul_mat(s, weights(s, TENSOR(type, 256, 200)), filled(s, F32(256, 8), UNIFORM(0.9, 1.1)));
}

static void sized_image(struct scene *s, sinter_type type, double size) {
    CASE(s, "CONV_2D", "image=%s,pixels_near=%g", type_info(type)->name, size) {
        int kernel = input(s, F16(3, 3, 16, 8)), image = filled(s, TENSOR(type, 12, 9, 16, 2), UNIFORM(-size, size));
        WITH_PARAMS(s, OP_CONV_2D, kernel, image, .window = {.stride = {1, 1}, .dilation = {1, 1}});
    }
}

static void absorbed_norm(struct scene *s, sinter_type type, int tokens, double size) {
    CASE(s, "RMS_NORM_MUL_MAT", "w=%s,tokens=%d,input_near=%g", type_info(type)->name, tokens, size) {
        int x = rms_norm(s, filled(s, F32(512, tokens), UNIFORM(-size, size)), size < 1 ? 0 : 1e-5F);
        mul_mat(s, weights(s, TENSOR(type, 512, 24)), binary(s, OP_MUL, x, input(s, F32(512))));
        expect_groups(s, 1);
    }
}

// The input takes several rounds of shared memory, of which the last is not full.
static void deep_norm(struct scene *s, sinter_type type, int depth, int tokens, double size) {
    CASE(s, "RMS_NORM_MUL_MAT", "w=%s,depth=%d,tokens=%d,input_near=%g", type_info(type)->name, depth, tokens, size) {
        int x = rms_norm(s, filled(s, F32(depth, tokens), UNIFORM(-size, size)), 1e-5F);
        mul_mat(s, weights(s, TENSOR(type, depth, 24)), x);
    }
}

void precision_cases(struct scene *s) {
    deep_norm(s, SINTER_Q6_K, 14592, 3, 1e19);
    deep_norm(s, SINTER_Q4_0, 160032, 1, 1);
    CASE(s, "MUL_MAT", "rotary_rates_by_positions") {
        int rates = filled(s, F32(4, 64), UNIFORM(0, 1));
        WITH_PARAMS(s, OP_MUL_MAT, rates, filled(s, F32(4, 64), RAMP(30001, 1)),
                    .precision.accumulator = PRECISION_F32);
    }
    asking(s, SINTER_F32, 17, (struct precision_params){.accumulator = PRECISION_F32});
    asking(s, SINTER_Q4_K, 17, (struct precision_params){.input = PRECISION_F32});
    asking(s, SINTER_Q4_K, 1, (struct precision_params){.input = PRECISION_F32});
    asking(s, SINTER_Q4_K, 2, (struct precision_params){.accumulator = PRECISION_BF16, .input = PRECISION_F16});
    outlying_keys(s, SINTER_Q8_0, 96);
    sized_cache(s, SINTER_F32, 40, 1e-9, 1);
    sized_cache(s, SINTER_F32, 40, 1, 1e-9);
    sized_cache(s, SINTER_F32, 40, 1e9, 1e9);
    sized_weights(s, SINTER_Q8_0, 4e6);
    CASE(s, "MUL_MAT", "w=mxfp4,weights_near=1e33") {
        int w = filled(s, TENSOR(SINTER_MXFP4, 256, 40), UNIFORM(-1e33, 1e33));
        mul_mat(s, w, filled(s, F32(256, 40), UNIFORM(-1e-3, 1e-3)));
    }
    level_input(s, SINTER_IQ1_S);
    sized_dots(s, SINTER_Q4_K, 0.01, 1e-34);
    sized_dots(s, SINTER_Q4_K, 1e3, 1e-34);
    CASE(s, "MUL_MAT", "columns_in_thirds_over_four_cores")
        mul_mat(s, weights(s, TENSOR(SINTER_Q4_K, 1280, 40)), input(s, F32(1280, 700)));
    CASE(s, "MUL_MAT", "rows_balanced_over_four_cores")
        mul_mat(s, weights(s, TENSOR(SINTER_Q4_K, 512, 650)), input(s, F32(512, 9)));
    sized_image(s, SINTER_F32, 1e-9);
    sized_image(s, SINTER_F32, 1e6);
    absorbed_norm(s, SINTER_Q4_K, 1, 1e19);
    absorbed_norm(s, SINTER_Q4_K, 1, 3e38);
    absorbed_norm(s, SINTER_Q4_K, 3, 3e38);
    absorbed_norm(s, SINTER_Q4_K, 3, 1e-25);
    absorbed_norm(s, SINTER_F16, 2, 1e-25);
    absorbed_norm(s, SINTER_Q4_K, 17, 1e19);
    absorbed_norm(s, SINTER_F16, 9, 1e-25);
}

void precision_full_cases(struct scene *s) {
    static const sinter_type types[] = {SINTER_F32, SINTER_F16, SINTER_BF16, SINTER_Q8_0, SINTER_Q6_K};
    static const int32_t ranks[] = {PRECISION_F32, PRECISION_BF16, PRECISION_F16, PRECISION_Q8, PRECISION_Q4};
    EACH(sinter_type, type, types) {
        EACH(int32_t, rank, ranks) {
            asking(s, *type, 3, (struct precision_params){.input = *rank});
            asking(s, *type, 65, (struct precision_params){.input = *rank});
        }
        absorbed_norm(s, *type, 4, 1e30);
        absorbed_norm(s, *type, 40, 1e30);
        absorbed_norm(s, *type, 10, 1e-25);
        absorbed_norm(s, *type, 10, 3e38);
    }
    CASE(s, "MUL_MAT", "columns_in_thirds_over_132_cores")
        mul_mat(s, weights(s, TENSOR(SINTER_Q4_K, 1280, 4400)), input(s, F32(1280, 500)));
    outlying_keys(s, SINTER_BF16, 17);
    for (int queries = 9; queries <= 309; queries += 300) {
        sized_cache(s, SINTER_BF16, queries, 1e-9, 1e-5);
        sized_cache(s, SINTER_BF16, queries, 1e20, 1e-20);
    }
    for (int type = 0; type < TYPE_LIMIT; type++)
        if (type_info(type) && is_quantised(type) && type != SINTER_IQ1_S)
            level_input(s, type);
    sized_dots(s, SINTER_Q8_0, 0.01, 1e-34);
    sized_dots(s, SINTER_Q8_0, 1e6, 1e-34);
    sized_dots(s, SINTER_Q6_K, 1e8, 1e25);
    sized_dots(s, SINTER_MXFP4, 0.01, 1e-34);
    sized_weights(s, SINTER_MXFP4, 1e20);
    sized_weights(s, SINTER_Q4_K, 1e6);
    sized_image(s, SINTER_BF16, 1e20);
    // Inputs whose narrowed copy is made a slice at a time: within a matrix, by matrices, and of chosen ones.
    CASE(s, "MUL_MAT", "sliced_within_a_matrix") {
        int w = weights(s, F16(65536, 4, 2));
        binary(s, OP_ADD, mul_mat(s, w, input(s, F16(65536, 1100, 2))), input(s, F32(4, 1100, 2)));
    }
    CASE(s, "MUL_MAT", "sliced_by_matrices") {
        int w = weights(s, F16(65536, 4, 5));
        mul_mat(s, w, input(s, F16(65536, 110, 10)));
    }
    CASE(s, "MUL_MAT_ID", "sliced") {
        int w = weights(s, TENSOR(SINTER_Q8_0, 65536, 4, 3)), x = input(s, F16(65536, 1, 600));
        build_with_ids(&s->graph, OP_MUL_MAT_ID, w, x, filled(s, I32(2, 600), IDS(3)));
    }
}
