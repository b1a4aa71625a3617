// Ops that walk along rows, long sorts, and DeepSeek's indexer and hyper-connections.
#include "tests/ops/cases.h"

#include <math.h>

static int apply(struct scene *s, enum op op, const union op_params *params, const struct tensor_spec *specs,
                 int count) {
    struct node_request request = node_request(op);
    request.params = *params;
    for (int i = 0; i < count; i++)
        request.sources[i] = input(s, specs[i]);
    return graph_add(&s->graph, &request);
}

static void along_rows(struct scene *s, enum op op, struct tensor_spec x) {
    CASE(s, op_table[op].name, "x=%s", SHOW(x))
        unary(s, op, input(s, x));
}

static void sorted(struct scene *s, struct tensor_spec x, int64_t kept) {
    CASE(s, kept ? "TOP_K" : "ARGSORT", "x=%s,kept=%d", SHOW(x), (int)kept) {
        if (kept)
            build_top_k(&s->graph, input(s, x), kept);
        else
            build_argsort(&s->graph, input(s, x), x.ne[0] % 2);
    }
}

// Above the diagonal is NaN, which must not be read.
static double triangle(const int64_t at[4], const double *size) {
    return at[0] > at[1] ? NAN : at[0] == at[1] ? 1.5 : sin((double)(at[0] + 7 * at[1] + at[2] + 3 * at[3])) / *size;
}

static void solve(struct scene *s, struct tensor_spec b) {
    CASE(s, "SOLVE_TRI", "b=%s", SHOW(b)) {
        int a = filled(s, F32(b.ne[1], b.ne[1], spec_ne(b, 2), spec_ne(b, 3)), FORMULA(triangle, (double)b.ne[1] / 4));
        binary(s, OP_SOLVE_TRI, a, input(s, b));
    }
}

static void indexer(struct scene *s, struct tensor_spec k, int heads, int queries) {
    CASE(s, "LIGHTNING_INDEXER", "k=%s,heads=%d,queries=%d", SHOW(k), heads, queries) {
        int64_t streams = spec_ne(k, 3);
        struct node_request request = node_request(OP_LIGHTNING_INDEXER);
        request.sources[0] = input(s, F32(k.ne[0], heads, queries, streams));
        request.sources[1] = input(s, k);
        request.sources[2] = input(s, F32(heads, queries, 1, streams));
        request.sources[3] = filled(s, F16(k.ne[2], queries), CAUSAL_MASK(k.ne[2] - queries));
        graph_add(&s->graph, &request);
    }
}

static void hyper_connections(struct scene *s, enum arrangement arrangement, int tokens) {
    struct tensor_spec streams = ARRANGED(arrangement, SINTER_F32, 36, HC_STREAMS, tokens);
    CASE(s, "DSV4_HC_PRE", "streams=%s", SHOW(streams))
        apply(s, OP_DSV4_HC_PRE, PARAMS(0), (struct tensor_spec[]){streams, F32(HC_STREAMS, tokens)}, 2);
    CASE(s, "DSV4_HC_POST", "streams=%s", SHOW(streams))
        apply(s, OP_DSV4_HC_POST, PARAMS(0),
              (struct tensor_spec[]){F32(36, tokens), streams, F32(HC_STREAMS, tokens),
                                     F32(HC_STREAMS, HC_STREAMS, tokens)},
              4);
    CASE(s, "DSV4_HC_PRE", "streams=%s,gated", SHOW(streams))
        apply(s, OP_DSV4_HC_PRE, PARAMS(.merging = {0.25F, true}), (struct tensor_spec[]){streams, streams}, 2);
    CASE(s, "DSV4_HC_POST", "streams=%s,unmixed", SHOW(streams))
        apply(s, OP_DSV4_HC_POST, PARAMS(0), (struct tensor_spec[]){F32(36, tokens), streams, F32(HC_STREAMS, tokens)},
              3);
    struct tensor_spec mixes = ARRANGED(arrangement, SINTER_F32, 24, tokens);
    CASE(s, "DSV4_HC_COMB", "mixes=%s", SHOW(mixes))
        apply(s, OP_DSV4_HC_COMB, PARAMS(.balancing = {0.01F, tokens}), (struct tensor_spec[]){mixes, F32(3), F32(24)},
              3);
}

static int top_k_mask(struct scene *s, const int sources[5]) {
    struct node_request request = node_request(OP_TOP_K_MASK);
    for (int i = 0; i < 5; i++)
        request.sources[i] = sources[i];
    return graph_add(&s->graph, &request);
}

static void picked_masks(struct scene *s) {
    const double closed = -INFINITY;
    CASE(s, "TOP_K_MASK", "cells") {
        int mask = filled(s, F16(4), VALUES(1, 2, 3, 4)), picks = filled(s, I32(3, 2), VALUES(2, -1, 2, 4, 0, 3));
        expect_answer(s, top_k_mask(s, (int[]){mask, picks, NO_NODE, NO_NODE, NO_NODE}),
                      VALUES(closed, closed, 3, closed, 1, closed, closed, 4));
    }
    CASE(s, "TOP_K_MASK", "scored_blocks_and_extra_cells") {
        int sources[5] = {filled(s, F32(7), RAMP(1, 1))};
        sources[1] = filled(s, I32(4), VALUES(0, 1, 2, 3));
        sources[2] = filled(s, F32(3), VALUES(0, closed, -5));
        sources[3] = filled(s, I32(2, 3), VALUES(0, 7, 2, 3, 4, 5));
        sources[4] = filled(s, I32(2), VALUES(-1, 6));
        expect_answer(s, top_k_mask(s, sources), VALUES(1, closed, closed, closed, 5, 6, 7));
    }
    CASE(s, "TOP_K_MASK", "repeated_mask") {
        int mask = input(s, ARRANGED(PADDED, SINTER_F16, 301, 3, 1, 2));
        top_k_mask(s, (int[]){mask, filled(s, I32(40, 6, 2, 2), IDS(320)), NO_NODE, NO_NODE, NO_NODE});
    }
}

// One value in k[0] is not zero, and some of those are too small to count.
static double sparse_weights(const int64_t at[4], const double *k) {
    return at[0] % (int64_t)k[0] ? 0 : exp(10 * sin((double)(at[0] + at[1]))) * 1e-7;
}

// A sampler draws the place where the sum passes a number, so it must not be able to draw a weight of zero.
static void steady_sum(struct scene *s, int length, int period) {
    CASE(s, "CUMSUM", "never_falls_nor_rises_at_a_zero,length=%d,period=%d", length, period) {
        const int64_t *ne = NE(length - 1, 2);
        int x = filled(s, F32(length, 2), FORMULA(sparse_weights, period)), sums = unary(s, OP_CUMSUM, x);
        int rise = binary(s, OP_SUB, slice(s, sums, ne, 0, 1), slice(s, sums, ne, 0, 0));
        int allowed = unary(s, OP_STEP, slice(s, x, ne, 0, 1));
        int wrong = binary(s, OP_SUB, unary(s, OP_ABS, rise), binary(s, OP_MUL, rise, allowed));
        expect_answer(s, wrong, VALUES(0));
    }
}

static double hadamard_formula(const int64_t at[4], const double *k) {
    return (__builtin_parityll((uint64_t)(at[0] & at[1])) ? -1 : 1) / sqrt(k[0]);
}

static void hadamard(struct scene *s, struct tensor_spec x) {
    CASE(s, "MUL_MAT", "hadamard,x=%s", SHOW(x)) {
        int matrix = filled(s, F32(x.ne[0], x.ne[0]), FORMULA(hadamard_formula, (double)x.ne[0]));
        WITH_PARAMS(s, OP_MUL_MAT, matrix, input(s, x), .precision = {.input = PRECISION_F32, .is_hadamard = 1});
    }
}

static void worked_cases(struct scene *s) {
    picked_masks(s);
    CASE(s, "CUMSUM", "worked")
        expect_answer(s, unary(s, OP_CUMSUM, filled(s, F32(3000), VALUES(2))), RAMP(2, 2));
    CASE(s, "ARGMAX", "ties_and_nan") {
        int x = filled(s, F32(3, 4), VALUES(5, 5, 1, NAN, -2, NAN, NAN, NAN, NAN, -INFINITY, -INFINITY, NAN));
        expect_answer(s, unary(s, OP_ARGMAX, x), VALUES(1, 1, 0, 1));
    }
    CASE(s, "SOLVE_TRI", "worked") {
        int a = filled(s, F32(2, 2), VALUES(2, 9, 3, 4)), b = filled(s, F32(2, 2), VALUES(2, 4, 15, 22));
        expect_answer(s, binary(s, OP_SOLVE_TRI, a, b), VALUES(1, 2, 3, 4));
    }
    CASE(s, "TOP_K", "long_row,ties_and_nan") {
        int x = filled(s, F32(1500), VALUES(NAN, 0.0, -1, -0.0, -INFINITY));
        expect_answer(s, build_top_k(&s->graph, x, 6), VALUES(1, 3, 6, 8, 11, 13));
    }
}

void scan_cases(struct scene *s) {
    CASE(s, "TOP_K", "short_rows,ties_and_nan") {
        int x = filled(s, F32(7, 70), VALUES(NAN, 0.0, -1, -0.0, -INFINITY, 2, -1));
        expect_answer(s, build_top_k(&s->graph, x, 6), VALUES(5, 1, 3, 2, 6, 4));
    }
    CASE(s, "TOP_K", "many_kept,ties_and_nan")
        build_top_k(&s->graph, filled(s, F32(900, 2), VALUES(NAN, 0.0, -1, -0.0, -INFINITY, 2, -1)), 300);
    worked_cases(s);
    steady_sum(s, 49152, 13);
    along_rows(s, OP_CUMSUM, ARRANGED(PERMUTED, SINTER_F32, 2100, 3, 2));
    along_rows(s, OP_ARGMAX, F32(777, 5));
    sorted(s, F32(2075, 2), 0);
    sorted(s, ARRANGED(TRANSPOSED, SINTER_F32, 5003, 3), 40);
    sorted(s, F32(135001, 2), 20); // in pairs of runs at first
    sorted(s, F32(300, 7), 1);
    solve(s, F32(19, 11, 2, 3));
    hadamard(s, ARRANGED(PADDED, SINTER_F32, 64, 11, 2));
    hadamard(s, F16(1024, 3));
    indexer(s, TENSOR(SINTER_Q8_0, 32, 1, 13, 2), 3, 5);
    hyper_connections(s, PADDED, 3);
}

void scan_full_cases(struct scene *s) {
    static const int lengths[] = {1025, 2048, 2049, 70001, 151936};
    EACH(int, length, lengths) {
        along_rows(s, OP_CUMSUM, F32(*length, 2));
        steady_sum(s, *length, 3);
        along_rows(s, OP_ARGMAX, F32(*length, 3));
        sorted(s, F32(*length, 2), 0);
        sorted(s, F32(*length), 1);
        sorted(s, F16(*length, 1, 2), 1000);
    }
    EACH(enum arrangement, arrangement, arrangements) {
        along_rows(s, OP_CUMSUM, ARRANGED(*arrangement, SINTER_F16, 61, 3, 2, 2));
        hyper_connections(s, *arrangement, 20);
        sorted(s, ARRANGED(*arrangement, SINTER_F32, 16, 25, 3, 9), 3);
        sorted(s, ARRANGED(*arrangement, SINTER_F16, 2, 70, 2), 2);
    }
    for (int64_t length = 1; length <= 2048; length *= 2)
        hadamard(s, ARRANGED(TRANSPOSED, SINTER_F32, length, 37, 2));
    steady_sum(s, 200, 2);
    steady_sum(s, 1000003, 13);
    solve(s, ARRANGED(PADDED, SINTER_F32, 64, 64, 4, 2));
    EACH(sinter_type, type, float_types)
        indexer(s, ARRANGED(PADDED, *type, 20, 1, 7), 4, 1);
    indexer(s, TENSOR(SINTER_Q4_0, 128, 1, 256, 2), 64, 9);
    indexer(s, TENSOR(SINTER_Q6_K, 256, 1, 5), 2, 3);
}
