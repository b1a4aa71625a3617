// Mixtures of experts: products that choose their matrices, and the router's ops.
#include "harness/experts.h"

#include "tests/ops/cases.h"

#include <math.h>

static int mul_mat_id(struct scene *s, int w, int x, int ids) {
    return build_with_ids(&s->graph, OP_MUL_MAT_ID, w, x, ids);
}

static void chosen(struct scene *s, struct tensor_spec w, int used, int inputs, int tokens) {
    CASE(s, "MUL_MAT_ID", "w=%s,used=%d,inputs=%d,tokens=%d", SHOW(w), used, inputs, tokens) {
        int matrices = weights(s, w), x = input(s, F32(w.ne[0], inputs, tokens));
        mul_mat_id(s, matrices, x, filled(s, ARRANGED(PADDED, SINTER_I32, used, tokens), IDS(spec_ne(w, 2))));
    }
}

// Most columns crowd onto one matrix, two matrices go unused, and some ids name none.
static void stray_ids(struct scene *s, sinter_type type, int tokens) {
    CASE(s, "MUL_MAT_ID", "w=%s,stray_ids,tokens=%d", type_info(type)->name, tokens) {
        int w = weights(s, TENSOR(type, 256, 40, 4)), x = input(s, F32(256, 1, tokens));
        mul_mat_id(s, w, x, filled(s, I32(4, tokens), VALUES(3, -1, 4, 1, 3, 3, 3, 3, 3, 3, 2147483647, 3, 3, 3, 3)));
    }
}

// On tensor cores, such scales overflow at first.
static void large_weights(struct scene *s, int tokens) {
    CASE(s, "MUL_MAT_ID", "weights_near=1e5,tokens=%d", tokens) {
        int w = filled(s, TENSOR(SINTER_Q6_K, 768, 140, 7), UNIFORM(-1e5, 1e5));
        mul_mat_id(s, w, input(s, F32(768, 1, tokens)), filled(s, I32(4, tokens), IDS(7)));
    }
}

// The second product may use the first one's grouping only if what runs between them leaves that and the ids alone.
static void grouped_twice(struct scene *s, bool ids_change) {
    CASE(s, "MUL_MAT_ID", "grouped_twice,ids_change=%d", ids_change) {
        int w = weights(s, F16(64, 64, 4)), ids = filled(s, I32(2, 40), IDS(4));
        int x = mul_mat_id(s, w, input(s, F32(64, 2, 40)), ids);
        if (ids_change)
            ids = build_copy(&s->graph, filled(s, I32(2, 40), VALUES(3, 1, 0)), ids);
        else
            x = mul_mat(s, weights(s, F16(64, 64)), x);
        mul_mat_id(s, w, x, ids);
    }
}

// Siblings share a launch only if the same ids choose their matrices.
static void siblings(struct scene *s, bool same_ids) {
    CASE(s, "MUL_MAT_ID_GLU", "same_ids=%d", same_ids) {
        int x = input(s, F32(256, 1)), ids = filled(s, I32(2), VALUES(2, 0));
        int gate = mul_mat_id(s, weights(s, TENSOR(SINTER_Q4_K, 256, 32, 3)), x, ids);
        ids = same_ids ? ids : filled(s, I32(2), VALUES(1, 2));
        binary(s, OP_SWIGLU, gate, mul_mat_id(s, weights(s, TENSOR(SINTER_Q4_K, 256, 32, 3)), x, ids));
        expect_groups(s, same_ids ? 1 : 2);
    }
}

static void router(struct scene *s, int tokens) {
    CASE(s, "ROUTER", "tokens=%d", tokens) {
        struct experts experts = {.routing = QWEN3_MOE, .count = 128, .used = 8, .tokens = tokens};
        int ids = NO_NODE, logits = experts_spaced_logits(s, &experts);
        keep(s, experts_route(s, &experts, logits, &ids));
        keep(s, ids);
        expect_groups(s, 1);
    }
}

// The scales are gathered after the product, as in Gemma 4.
static void scaled_experts(struct scene *s) {
    CASE(s, "MUL_MAT_ID_MUL", "gathered_scales") {
        int w = weights(s, TENSOR(SINTER_Q4_K, 256, 40, 4)), ids = filled(s, I32(2, 3), IDS(4));
        int dots = mul_mat_id(s, w, input(s, F32(256, 2, 3)), ids);
        int scaled = binary(s, OP_MUL, dots, binary(s, OP_GET_ROWS, input(s, F32(1, 4, 3)), ids));
        binary(s, OP_MUL, scaled, input(s, F32(1, 2, 3)));
        expect_groups(s, 2);
    }
}

static void sorted(struct scene *s, struct tensor_spec x) {
    CASE(s, "ARGSORT", "x=%s", SHOW(x)) {
        build_argsort(&s->graph, input(s, x), x.ne[0] % 2);
    }
    CASE(s, "TOP_K", "x=%s", SHOW(x)) {
        build_top_k(&s->graph, input(s, x), (x.ne[0] + 2) / 3);
    }
}

static void worked_cases(struct scene *s) {
    CASE(s, "MUL_MAT_ID", "worked") {
        int w = filled(s, F32(2, 1, 3), VALUES(1, 2, 3, 4, 5, 6)), x = filled(s, F32(2, 1, 2), VALUES(1, 10, -1, 2));
        expect_answer(s, mul_mat_id(s, w, x, filled(s, I32(2, 2), VALUES(2, 0, 3, 1))), VALUES(65, 21, NAN, 5));
    }
    CASE(s, "ADD_ID", "worked") {
        int x = filled(s, F32(2, 3), VALUES(1, 2, 3, 4, 5, 6)), table = filled(s, F32(2, 2), VALUES(10, 20, 30, 40));
        int sum = build_with_ids(&s->graph, OP_ADD_ID, x, table, filled(s, I32(3), VALUES(1, 2, 0)));
        expect_answer(s, sum, VALUES(31, 42, NAN, NAN, 15, 26));
    }
    CASE(s, "MUL_MAT_ID_ADD_ID", "skipped_id") {
        int w = filled(s, F32(2, 1, 2), VALUES(NAN, NAN, 3, 4)), ids = filled(s, I32(2), VALUES(-1, 1));
        int dots = mul_mat_id(s, w, filled(s, F32(2), VALUES(1, 10)), ids);
        int biased =
            build_with_ids(&s->graph, OP_ADD_ID, scale(s, dots, 1, 7), filled(s, F32(1, 2), VALUES(NAN, 100)), ids);
        expect_answer(s, biased, VALUES(7, 150));
        expect_groups(s, 1);
    }
    CASE(s, "SUM_ROWS", "worked") {
        expect_answer(s, unary(s, OP_SUM_ROWS, filled(s, F32(3, 2), VALUES(1, 2, 3, 4, 5, -6))), VALUES(6, 3));
    }
    for (int descending = 0; descending < 2; descending++) {
        CASE(s, "ARGSORT", "ties_and_nan,descending=%d", descending) {
            int x = filled(s, F32(8), VALUES(NAN, 0.0, 2, -0.0, -INFINITY, 2, NAN, INFINITY));
            expect_answer(s, build_argsort(&s->graph, x, descending),
                          descending ? VALUES(7, 2, 5, 1, 3, 4, 0, 6) : VALUES(4, 1, 3, 2, 5, 7, 0, 6));
        }
    }
    CASE(s, "TOP_K", "worked") {
        expect_answer(s, build_top_k(&s->graph, filled(s, F32(5), VALUES(1, 3, NAN, 9, 3)), 2), VALUES(3, 1));
    }
}

// Three kinds of product read one norm, and the sum of the experts waits for the last of them, unless that reads it.
static void shared_expert(struct scene *s, bool reads_sum) {
    CASE(s, "SHARED_EXPERT", "reads_sum=%d", reads_sum) {
        enum { WIDTH = 64, USED = 6 };
        int x = input(s, F32(WIDTH)), normed = binary(s, OP_MUL, rms_norm(s, x, 1e-5F), input(s, F32(WIDTH)));
        int shares = reshape(s, mul_mat(s, input(s, F32(WIDTH, USED)), normed), NE(1, USED));
        int routed =
            mul_mat_id(s, weights(s, TENSOR(SINTER_Q8_0, WIDTH, WIDTH, 7)), normed, filled(s, I32(USED), RAMP(6, -1)));
        routed = binary(s, OP_MUL, routed, shares);
        int sum = slice(s, routed, NE(WIDTH), 1, 0);
        for (int slot = 1; slot < USED; slot++)
            sum = binary(s, OP_ADD, sum, slice(s, routed, NE(WIDTH), 1, slot));
        int shared = mul_mat(s, weights(s, TENSOR(SINTER_Q8_0, WIDTH, WIDTH)), reads_sum ? sum : normed);
        binary(s, OP_ADD, binary(s, OP_ADD, sum, shared), x);
        expect_groups(s, 3 + reads_sum);
    }
}

void experts_cases(struct scene *s) {
    worked_cases(s);
    shared_expert(s, false);
    router(s, 70);
    CASE(s, "MUL_MAT", "router_of_few_tokens")
        mul_mat(s, weights(s, F32(1024, 33)), input(s, F32(1024, 6)));
    scaled_experts(s);
    stray_ids(s, SINTER_Q4_K, 1);
    large_weights(s, 9);
    stray_ids(s, SINTER_Q4_K, 40);
    experts_case(s, (struct experts){QWEN3_MOE, 256, 256, 40, 4, SINTER_Q4_K, SINTER_Q6_K, 1});
    experts_case(s, (struct experts){GPT_OSS, 96, 64, 8, 2, SINTER_MXFP4, SINTER_MXFP4, 19});
}

static void full_product_cases(struct scene *s) {
    EACH(sinter_type, type, block_types) {
        chosen(s, TENSOR(*type, 512, 37, 5), 2, 1, 1);
        chosen(s, TENSOR(*type, 512, 37, 5), 4, 2, 6);
        chosen(s, TENSOR(*type, 512, 37, 5), 4, 2, 33);
    }
    EACH(sinter_type, type, float_types) {
        chosen(s, TENSOR(*type, 72, 37, 5), 3, 3, 2);
        chosen(s, ARRANGED(PADDED, *type, 72, 37, 5), 2, 1, 70);
        stray_ids(s, *type, 130);
    }
    chosen(s, TENSOR(SINTER_F16, 33, 7, 1), 1, 1, 40);
    chosen(s, ARRANGED(TRANSPOSED, SINTER_F32, 33, 7, 3), 2, 2, 3);
    chosen(s, TENSOR(SINTER_Q4_0, 96, 16, 128), 8, 1, 100);
    chosen(s, TENSOR(SINTER_Q4_0, 96, 16, 37), 8, 1, 1100);
    chosen(s, TENSOR(SINTER_Q4_K, 256, 700, 128), 8, 1, 22);
    chosen(s, TENSOR(SINTER_MXFP4, 2880, 37, 5), 2, 1, 1);
    chosen(s, TENSOR(SINTER_MXFP4, 2880, 300, 5), 2, 1, 12);
    chosen(s, TENSOR(SINTER_Q5_0, 96, 140, 200), 8, 8, 128);
    chosen(s, TENSOR(SINTER_Q6_K, 768, 37, 5), 2, 2, 1);
    large_weights(s, 70);
    grouped_twice(s, false);
    grouped_twice(s, true);
    stray_ids(s, SINTER_Q8_0, 5);
    for (int tokens = 20; tokens <= 80; tokens += 30)
        chosen(s, TENSOR(SINTER_MXFP4, 544, 37, 3), 4, 1, tokens);
    siblings(s, true);
    siblings(s, false);
    CASE(s, "RMS_NORM_MUL_MAT_ID", "a_column_for_each_id") {
        int x = rms_norm(s, input(s, F32(256, 2)), 1e-5F);
        mul_mat_id(s, weights(s, TENSOR(SINTER_Q4_K, 256, 32, 3)), x, filled(s, I64(2), VALUES(2, 1)));
        expect_groups(s, 1);
    }
}

static void full_router_cases(struct scene *s) {
    CASE(s, "SOFT_MAX_ARGSORT", "series_of_long_rows") {
        int scores = input(s, F32(768, 4));
        build_argsort(&s->graph,
                      keep(s, build_soft_max(&s->graph, scores, NO_NODE, NO_NODE, (struct softmax_params){.scale = 1})),
                      true);
    }
    static const int lengths[] = {1, 17, 32, 33, 128, 129, 1023, 1024};
    EACH(int, length, lengths)
        sorted(s, F32(*length, 5, 2));
    sorted(s, ARRANGED(TRANSPOSED, SINTER_BF16, 300, 3));
    EACH(enum arrangement, arrangement, arrangements) {
        struct tensor_spec x = ARRANGED(*arrangement, SINTER_F32, 36, 3, 2);
        CASE(s, "SUM_ROWS", "x=%s", SHOW(x)) {
            unary(s, OP_SUM_ROWS, input(s, x));
        }
    }
    CASE(s, "SUM_ROWS", "long_rows,normalised") {
        int x = filled(s, F32(20000, 3), UNIFORM(0, 1));
        binary(s, OP_DIV, x, keep(s, unary(s, OP_SQRT, unary(s, OP_SUM_ROWS, x))));
        expect_groups(s, 1);
    }
    router(s, 1);
    router(s, 5);
    router(s, 513);
    // Each row of the sort needs every row of the softmax.
    for (int rows = 4; rows <= 16; rows *= 4) {
        CASE(s, "SOFT_MAX_ARGSORT", "transposed,rows=%d", rows) {
            int scores = build_soft_max(&s->graph, input(s, F32(rows, rows)), NO_NODE, NO_NODE,
                                        (struct softmax_params){.scale = 1});
            build_argsort(&s->graph, swap_axes(s, keep(s, scores), 0, 1), true);
            expect_groups(s, rows <= 8 ? 1 : 2);
        }
    }
}

void experts_full_cases(struct scene *s) {
    static const int tokens[] = {1, 3, 9, 65};
    full_product_cases(s);
    full_router_cases(s);
    shared_expert(s, true);
    EACH(int, count, tokens) {
        experts_case(s, (struct experts){QWEN3_MOE, 256, 256, 16, 8, SINTER_Q4_K, SINTER_Q6_K, *count});
        experts_case(s, (struct experts){GPT_OSS, 96, 64, 32, 4, SINTER_F16, SINTER_MXFP4, *count});
    }
    experts_case(s, (struct experts){QWEN3_MOE, 2048, 768, 32, 8, SINTER_Q4_K, SINTER_Q6_K, 1});
    experts_case(s, (struct experts){QWEN3_MOE, 512, 256, 128, 8, SINTER_Q4_K, SINTER_Q6_K, 512});
}
