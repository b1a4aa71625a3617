// Shapes and values at which kernels have gone wrong in other back ends.
#include "tests/ops/cases.h"

#include <math.h>

static const struct softmax_params unscaled = {.scale = 1};

static int attend(struct scene *s, int q, int k, int v, int mask) {
    return build_attention(&s->graph, (int[]){q, k, v}, mask, NO_NODE, unscaled);
}

static void attention_past_f16(struct scene *s, int queries, int keys, double qk) {
    CASE(s, "FLASH_ATTN_EXT", "past_f16,queries=%d,keys=%d,qk=%g", queries, keys, qk) {
        int q = filled(s, F32(128, queries), VALUES(qk)), k = filled(s, F16(128, keys), VALUES(qk));
        expect_answer(s, attend(s, q, k, filled(s, F16(128, keys), VALUES(30000)), NO_NODE), VALUES(30000));
    }
}

// Rows and tiles of keys are whole, so that no mask is needed.
static void attention_with_scale(struct scene *s, float scale) {
    CASE(s, "FLASH_ATTN_EXT", "scale=%g", scale) {
        int qkv[3] = {input(s, F32(64, 128))};
        for (int i = 1; i < 3; i++)
            qkv[i] = input(s, F16(64, 384));
        build_attention(&s->graph, qkv, NO_NODE, NO_NODE, (struct softmax_params){.scale = scale});
    }
}

static void products_past_f16(struct scene *s, int tokens) {
    CASE(s, "MUL_MAT", "past_f16,w=f16,tokens=%d", tokens) {
        int w = filled(s, F16(4096, 64), VALUES(1));
        expect_answer(s, mul_mat(s, w, filled(s, F32(4096, tokens), VALUES(32))), VALUES(131072));
    }
    CASE(s, "MUL_MAT", "past_f16,w=q8_0,tokens=%d", tokens) {
        struct fill block = BYTES(0x00, 0x20); // a scale of 1/128, then levels of 1
        for (; block.count < 34; block.count++)
            block.k[block.count] = 1;
        int w = filled(s, TENSOR(SINTER_Q8_0, 4096, 64), block);
        expect_answer(s, mul_mat(s, w, filled(s, F32(4096, tokens), VALUES(100000))), VALUES(3200000));
    }
}

// Of each three columns, one is ordinary, one is tiny, and one ends in a value that F16 cannot hold.
static double uneven_columns(const int64_t at[4], const double *k) {
    double value = sin((double)(at[0] + 7 * at[1]));
    return at[1] % 3 == 1 ? 1e-9 * value : at[1] % 3 == 2 && at[0] == (int64_t)k[0] ? 1e9 : value;
}

// The norm gives each column the same weight in the verdict.
static void product_of_uneven_columns(struct scene *s) {
    CASE(s, "MUL_MAT", "w=f16,uneven_columns") {
        int w = weights(s, F16(2304, 64));
        rms_norm(s, mul_mat(s, w, filled(s, F32(2304, 11), FORMULA(uneven_columns, 2303))), 0);
    }
}

// Inputs that F16 cannot hold, or that have no scale at all.
static void product_of_magnitude(struct scene *s, sinter_type type, int tokens, double magnitude) {
    CASE(s, "MUL_MAT", "w=%s,tokens=%d,magnitude=%g", type_info(type)->name, tokens, magnitude) {
        int w = weights(s, TENSOR(type, 512, 64));
        mul_mat(s, w, filled(s, F32(512, tokens), UNIFORM(-magnitude, magnitude)));
    }
}

static double only_own_key(const int64_t at[4], const double *k) {
    (void)k;
    return at[0] == at[1] ? 0 : -INFINITY;
}

static double row_pattern(const int64_t at[4], const double *k) {
    return fmod((double)(at[0] + at[1] + at[2]), k[0]) + 1;
}

static void indices_past_32_bits(struct scene *s) {
    CASE(s, "FLASH_ATTN_EXT", "mask_of_4_gib") {
        int q = input(s, F32(64, 16448)), k = input(s, F16(64, 131072));
        int v = filled(s, F16(64, 131072), FORMULA(row_pattern, 1021));
        int y = attend(s, q, k, v, filled(s, F16(131072, 16448), FORMULA(only_own_key, 0)));
        expect_answer(s, y, FORMULA(row_pattern, 1021));
        s->runs = 1;
    }
    CASE(s, "ADD", "in_place,rows_4_gib_apart") {
        int parent = filled(s, F16(65536, 32769), VALUES(1));
        int rows = build_view(&s->graph, parent, NE(8, 2), (int64_t[]){(int64_t)1 << 32, 0, 0}, 0);
        expect_answer(s, binary_in_place(s, OP_ADD, rows, filled(s, F16(8), VALUES(2))), VALUES(3));
        s->runs = 1;
    }
    CASE(s, "ADD", "in_place,over_2_31_elements") {
        int x = filled(s, F16(65536, 32769), VALUES(1));
        int y = binary_in_place(s, OP_ADD, x, filled(s, F16(65536), VALUES(2)));
        expect_answer(s, slice(s, y, NE(65536), 1, 32768), VALUES(3));
        s->runs = 1;
    }
}

// More rows than one axis of a launch grid can number.
static void many_rows(struct scene *s, enum op op, struct tensor_spec x_spec) {
    CASE(s, op_table[op].name, "many_rows,x=%s", SHOW(x_spec)) {
        int x = input(s, x_spec);
        int64_t length = x_spec.ne[0], ne1 = spec_ne(x_spec, 1), ne2 = spec_ne(x_spec, 2), ne3 = spec_ne(x_spec, 3);
        if (op == OP_ROPE)
            build_rope(&s->graph, x, filled(s, I32(ne2), IDS(99)), NO_NODE, plain_rope((int)length, SINTER_ROPE_NEOX));
        else if (op == OP_SOFT_MAX)
            build_soft_max(&s->graph, x, NO_NODE, NO_NODE, unscaled);
        else if (op == OP_RMS_NORM)
            rms_norm(s, x, 1e-6F);
        else if (op == OP_CPY)
            build_cont(&s->graph, swap_axes(s, x, 0, 1));
        else if (op == OP_GET_ROWS)
            binary(s, op, x, filled(s, I32(ne1, ne2, ne3), IDS(ne1)));
        else if (op == OP_SET_ROWS)
            build_set_rows(&s->graph, input(s, F16(length, ne1, ne2, ne3)), x, filled(s, I64(ne1), IDS(ne1)));
        else if (op == OP_MUL_MAT)
            mul_mat(s, input(s, F16(length, 3)), x);
        else if (op == OP_FLASH_ATTN_EXT)
            attend(s, x, input(s, F16(length, 3)), input(s, F16(length, 3)), NO_NODE);
        else
            binary(s, op, x, input(s, x_spec));
    }
}

static void ragged_depth(struct scene *s, int depth) {
    CASE(s, "MUL_MAT", "ones,depth=%d", depth) {
        int w = filled(s, F16(depth, 64), VALUES(1));
        expect_answer(s, mul_mat(s, w, filled(s, F32(depth, 32), VALUES(1))), VALUES(depth));
    }
}

static void ragged_rows(struct scene *s, sinter_type type, int rows) {
    CASE(s, "MUL_MAT", "w=%s,ragged_rows=%d", type_info(type)->name, rows) {
        int w = weights(s, TENSOR(type, 1024, rows));
        mul_mat(s, w, input(s, F32(1024)));
    }
}

static void unaligned_views(struct scene *s) {
    CASE(s, "ROPE", "second_half_of_each_head") {
        int x = slice(s, input(s, F32(72, 16, 4)), NE(36, 16, 4), 0, 36);
        build_rope(&s->graph, x, filled(s, I32(4), IDS(99)), NO_NODE, plain_rope(36, SINTER_ROPE_NEOX));
    }
    CASE(s, "CHAIN", "one_element_into_its_parent") {
        int x = input(s, ARRANGED(UNALIGNED, SINTER_F32, 64, 4));
        binary(s, OP_ADD, scale(s, x, 3, 0), x);
    }
}

// Query 0 sees no key, query 1 only the last, and the others all.
static double closed_rows(const int64_t at[4], const double *k) {
    return at[1] == 0 || (at[1] == 1 && (double)at[0] != k[0] - 1) ? -INFINITY : 0;
}

static void closed_attention(struct scene *s, int queries, int keys) {
    CASE(s, "FLASH_ATTN_EXT", "closed_rows,queries=%d,keys=%d", queries, keys) {
        int q = input(s, F32(64, queries)), k = input(s, F16(64, keys));
        int v = filled(s, F16(64, keys), FORMULA(row_pattern, 16));
        int y = attend(s, q, k, v, filled(s, F16(keys, queries), FORMULA(closed_rows, keys)));
        expect_answer(s, slice(s, y, NE(64), 2, 0), VALUES(0));
        expect_answer(s, slice(s, y, NE(2), 2, 1), VALUES(16, 1));
    }
}

// Each magnitude is a case, so that the large ones do not hide the errors of the small.
static void extreme_activation(struct scene *s, enum op op, double x) {
    CASE(s, op_table[op].name, "magnitude=%g", x) {
        int y = unary(s, op, filled(s, F32(68), VALUES(x, -x)));
        if (op == OP_TANH)
            expect_answer(s, y, VALUES(fmin(x, 1), -fmin(x, 1)));
        else
            expect_answer(s, slice(s, y, NE(1), 0, 0), VALUES(x < 1 ? x / 2 * (1 + 0.8 * x) : x));
    }
}

static void empty_tensors(struct scene *s) {
    CASE(s, "SET_ROWS", "no_rows") {
        int table = input(s, F32(64, 16)), rows = input(s, F32(64, EMPTY));
        build_set_rows(&s->graph, table, rows, input(s, I64(EMPTY)));
        expect_groups(s, 0);
    }
    CASE(s, "MUL_MAT", "no_tokens") {
        int w = input(s, F32(64, 8));
        unary(s, OP_SILU, mul_mat(s, w, input(s, F32(64, EMPTY))));
        expect_groups(s, 0);
    }
    CASE(s, "MUL_MAT", "no_depth") {
        int w = input(s, F32(EMPTY, 8));
        expect_answer(s, mul_mat(s, w, input(s, F32(EMPTY, 2))), VALUES(0));
    }
    CASE(s, "FLASH_ATTN_EXT", "no_keys") {
        int q = input(s, F32(64, 3)), cache = input(s, F16(64, EMPTY));
        expect_answer(s, attend(s, q, cache, cache, NO_NODE), VALUES(0));
    }
}

static void racing_reductions(struct scene *s, int runs) {
    CASE(s, "SOFT_MAX", "x=f32[131072],runs=%d", runs) {
        build_soft_max(&s->graph, filled(s, F32(131072), UNIFORM(98, 102)), NO_NODE, NO_NODE, unscaled);
        s->runs = runs;
    }
}

void edge_cases(struct scene *s) {
    static const double magnitudes[] = {1e-6, 10, 45, 89, 1e4, 1e30}, scales[] = {0, 1e-12, 1e12};
    attention_past_f16(s, 32, 512, 0);
    attention_past_f16(s, 32, 512, 32);
    attention_past_f16(s, 128, 256, 30000);
    attention_with_scale(s, -0.5F);
    attention_with_scale(s, 0);
    product_of_uneven_columns(s);
    products_past_f16(s, 32);
    EACH(double, magnitude, scales) {
        product_of_magnitude(s, SINTER_Q4_K, 1, *magnitude);
        product_of_magnitude(s, SINTER_Q4_K, 17, *magnitude);
    }
    many_rows(s, OP_RMS_NORM, F32(2, 257, 257));
    ragged_depth(s, 65);
    ragged_rows(s, SINTER_Q4_0, 1025);
    unaligned_views(s);
    closed_attention(s, 3, 512);
    closed_attention(s, 3, 16);
    EACH(double, magnitude, magnitudes) {
        extreme_activation(s, OP_TANH, *magnitude);
        extreme_activation(s, OP_GELU, *magnitude);
    }
    CASE(s, "SOFT_MAX", "zeros,no_mask") {
        int y = build_soft_max(&s->graph, filled(s, F32(32, 4), VALUES(0)), NO_NODE, NO_NODE, unscaled);
        expect_answer(s, y, VALUES(1.0 / 32));
    }
    empty_tensors(s);
    racing_reductions(s, 10);
}

void edge_full_cases(struct scene *s) {
    static const enum op ops[] = {OP_ADD,      OP_CPY,  OP_GET_ROWS, OP_SET_ROWS,      OP_RMS_NORM,
                                  OP_SOFT_MAX, OP_ROPE, OP_MUL_MAT,  OP_FLASH_ATTN_EXT};
    for (int queries = 1; queries <= 32; queries += 31) {
        attention_past_f16(s, queries, 4096, 0);
        attention_past_f16(s, queries, 4096, 32);
    }
    products_past_f16(s, 1);
    EACH(sinter_type, type, float_types) {
        product_of_magnitude(s, *type, 17, 1e-12);
        product_of_magnitude(s, *type, 17, 1e12);
    }
    EACH(enum op, op, ops) {
        many_rows(s, *op, F32(4, 65537));
        many_rows(s, *op, F32(4, 1, 65537));
        many_rows(s, *op, F32(4, 1, 1, 65537));
        many_rows(s, *op, F32(4, 1, 257, 257));
    }
    many_rows(s, OP_ADD, F32(64, 262144));
    many_rows(s, OP_ROPE, F32(16, 16, 8192));
    ragged_depth(s, 80);
    ragged_depth(s, 588);
    EACH(sinter_type, type, block_types) {
        ragged_rows(s, *type, 1088);
        if (*type != SINTER_Q4_0)
            ragged_rows(s, *type, 1025);
    }
    closed_attention(s, 3, 8192);
    closed_attention(s, 70, 512);
    racing_reductions(s, 1000);
    indices_past_32_bits(s);
}
