// Ops that reduce a row: norms and softmax.
#include "tests/ops/cases.h"

#include <math.h>

static void norm(struct scene *s, struct tensor_spec x, float eps) {
    CASE(s, "RMS_NORM", "x=%s,eps=%g", SHOW(x), eps)
        rms_norm(s, input(s, x), eps);
}

// The values lie far from zero, where a variance taken from plain squares would cancel.
static void reduction(struct scene *s, enum op op, struct tensor_spec x, int groups) {
    CASE(s, op_table[op].name, "x=%s,groups=%d", SHOW(x), groups)
        WITH_PARAMS(s, op, filled(s, x, x.type == SINTER_F32 ? UNIFORM(99, 101) : UNIFORM(0, 1)), NO_NODE,
                    .groups = {op == OP_SUM || op == OP_MEAN ? 0 : 1e-6F, groups});
}

static void soft_max(struct scene *s, struct tensor_spec x) {
    CASE(s, "SOFT_MAX", "x=%s", SHOW(x))
        build_soft_max(&s->graph, filled(s, x, UNIFORM(-8, 8)), NO_NODE, NO_NODE, (struct softmax_params){.scale = 1});
}

// With a bias, the mask is finite, as distances are. Without, it is causal.
static void masked_soft_max(struct scene *s, struct tensor_spec x, struct tensor_spec mask, float max_bias,
                            bool sinks) {
    CASE(s, "SOFT_MAX", "x=%s,mask=%s,max_bias=%g,sinks=%d", SHOW(x), SHOW(mask), max_bias, sinks) {
        int scores = filled(s, x, UNIFORM(-8, 8));
        int bias = filled(s, mask, max_bias > 0 ? UNIFORM(-20, 0) : CAUSAL_MASK(x.ne[0] * 0.5));
        build_soft_max(&s->graph, scores, bias, sinks ? filled(s, F32(spec_ne(x, 2)), UNIFORM(0, 5)) : NO_NODE,
                       (struct softmax_params){.scale = 0.4F, .max_bias = max_bias});
    }
}

static void rows_with_answers(struct scene *s) {
    CASE(s, "RMS_NORM", "worked") {
        int x = filled(s, F32(2, 2), VALUES(1, 7, 0, 0));
        expect_answer(s, rms_norm(s, x, 75), VALUES(0.1, 0.7, 0, 0));
    }
    CASE(s, "NORM", "worked")
        expect_answer(s, build_op(&s->graph, OP_NORM, filled(s, F32(2, 2), VALUES(1, 7, 5, 5)), NO_NODE, 16, 0),
                      VALUES(-0.6, 0.6, 0, 0));
    CASE(s, "SUM", "transposed")
        expect_answer(s, unary(s, OP_SUM, filled(s, ARRANGED(TRANSPOSED, SINTER_F32, 3, 2), RAMP(1, 1))), VALUES(12));
    CASE(s, "L2_NORM", "worked")
        expect_answer(s, build_op(&s->graph, OP_L2_NORM, filled(s, F32(2, 2), VALUES(3, 4, 0.5, 0)), NO_NODE, 2, 0),
                      VALUES(0.6, 0.8, 0.25, 0));
    CASE(s, "COUNT_EQUAL", "past_24_bits") {
        int x = filled(s, I32(3, 2), VALUES(1, 16777217, 3)), y = filled(s, I32(3, 2), VALUES(1, 16777216, 3));
        expect_answer(s, binary(s, OP_COUNT_EQUAL, x, y), VALUES(4));
    }
    CASE(s, "SOFT_MAX", "large_scores_and_a_closed_row") {
        int x = filled(s, F32(2, 3), VALUES(1000, 1000, -1000, -999, 1, 2));
        int mask = filled(s, F32(2, 3), VALUES(0, 0, 0, 0, -INFINITY, -INFINITY));
        int y = build_soft_max(&s->graph, x, mask, NO_NODE, (struct softmax_params){.scale = 1});
        expect_answer(s, y, VALUES(0.5, 0.5, 1 / (1 + M_E), M_E / (1 + M_E), 0, 0));
    }
}

static int normalised(struct scene *s, enum op op, int x, float eps) {
    return WITH_PARAMS(s, op, x, NO_NODE, .groups = {eps, op == OP_GROUP_NORM});
}

// Row r is k[r] throughout. The product before the norm must be rounded as the mean's terms were.
static double by_row(const int64_t at[4], const double *k) {
    return k[at[1]];
}

static void constant_rows(struct scene *s, int length) {
    CASE(s, "NORM", "constant,length=%d", length) {
        int x = filled(s, F32(length, 6), FORMULA(by_row, 1234.567, -0.1, 0, 3e38, 1.7e-30, -7.7e20));
        expect_answer(s, normalised(s, OP_NORM, scale(s, x, 0.7F, 0), 1e-5F), VALUES(0));
    }
    CASE(s, "GROUP_NORM", "constant,length=%d", length)
        expect_answer(s, normalised(s, OP_GROUP_NORM, filled(s, F32(length), VALUES(1234.567)), 1e-6F), VALUES(0));
}

// Row r is k[2r] + k[2r + 1] * a wave within [-1, 1].
static double waves(const int64_t at[4], const double *k) {
    return k[2 * at[1]] + k[2 * at[1] + 1] * sin((double)at[0] * 0.37 + 1);
}

// Its second half is k[1] times as large, so a long row's pieces differ in range.
static double step_up(const int64_t at[4], const double *k) {
    return sin((double)at[0] + 1) * ((double)at[0] < k[0] / 2 ? 1 : k[1]) * k[2 + at[1]];
}

// Ordinary rows lie between the others, as teams of one block may take different ways.
static void extreme_rows(struct scene *s, enum op op, int length) {
    const char *name = op_table[op].name;
    CASE(s, name, "huge_and_tiny,length=%d", length) {
        struct fill rows =
            FORMULA(waves, 0, 1e18, 0, 1, 0, 3.4e38, 2e38, 1e38, 0, 1e-25, 1e-33, 1e-34, 1e6, 1, -1e30, 1e24, 1, 1e-6);
        normalised(s, op, filled(s, F32(length, 9), rows), 0);
    }
    CASE(s, name, "uneven,length=%d", length)
        normalised(s, op, filled(s, F32(length, 3), FORMULA(step_up, length, 1e20, 1, 1e18, 1e-36)), 0);
    CASE(s, name, "under_epsilon,length=%d", length)
        normalised(s, op, filled(s, F32(length, 2), FORMULA(waves, 0, 1e-30, 1e-30, 1e-31)), 1e-6F);
}

static void extreme_sums(struct scene *s, int length) {
    CASE(s, "MEAN", "huge,length=%d", length)
        expect_answer(s, unary(s, OP_MEAN, filled(s, F32(length, 2), VALUES(0x1p127))), VALUES(0x1p127));
    CASE(s, "SUM", "huge_terms_that_cancel,length=%d", length) {
        int x = filled(s, F32(length), VALUES(0x1p127, 0x1p127, -0x1p127, -0x1p127));
        expect_answer(s, unary(s, OP_SUM, x), VALUES(0));
    }
}

static void extreme_cases(struct scene *s, int length) {
    static const enum op norms[] = {OP_RMS_NORM, OP_NORM, OP_L2_NORM};
    constant_rows(s, length);
    EACH(enum op, op, norms)
        extreme_rows(s, *op, length);
    extreme_sums(s, length);
    CASE(s, "RMS_NORM", "constant,length=%d", length)
        expect_answer(s, rms_norm(s, filled(s, F32(length, 2), FORMULA(by_row, 1e18, 3.4e38)), 1e-6F), VALUES(1));
    CASE(s, "SOFT_MAX", "huge,length=%d", length) {
        int x = filled(s, F32(length, 3), FORMULA(by_row, 1.234567e12, -3e38, 3e38));
        int y = build_soft_max(&s->graph, x, NO_NODE, NO_NODE, (struct softmax_params){.scale = 0.3F});
        expect_answer(s, y, VALUES(1.0 / length));
    }
}

// A sort draws its neighbours into a series.
static void extreme_series(struct scene *s, int length) {
    CASE(s, "NORM", "in_a_series,length=%d", length) {
        int x = filled(s, F32(length, 4), FORMULA(waves, 1234.567, 0, 0, 1e30, 0, 1, 1e6, 1));
        keep(s, normalised(s, OP_NORM, x, 1e-5F));
        build_argsort(&s->graph, input(s, F32(length, 4)), false);
        expect_groups(s, 1);
    }
}

void row_cases(struct scene *s) {
    // Enough for several threads to write the kernels, whose launches must then be put in order.
    CASE(s, "RMS_NORM", "a_chain_of_many_groups") {
        int x = input(s, F32(256, 70));
        for (int i = 0; i < 40; i++)
            x = scale(s, rms_norm(s, x, 1), 1.5F, (float)i / 100);
        expect_groups(s, 40);
    }
    norm(s, F32(64, 5, 4, 3), 1e-6F);
    norm(s, F32(4096, 2), 1e-5F);
    norm(s, F32(20001, 2), 0);
    norm(s, ARRANGED(PADDED, SINTER_F16, 333, 7, 2), 0.1F);
    norm(s, ARRANGED(TRANSPOSED, SINTER_F32, 3, 70), 1e-6F);
    reduction(s, OP_NORM, F32(320, 9, 2), 0);
    reduction(s, OP_GROUP_NORM, F32(9, 7, 6, 2), 3);
    reduction(s, OP_GROUP_NORM, F32(100, 60, 6), 2);
    reduction(s, OP_NORM, F32(270001, 2), 0); // so many pieces that a launch combines them
    reduction(s, OP_SUM, ARRANGED(PERMUTED, SINTER_F32, 11, 5, 6, 3), 0);
    reduction(s, OP_MEAN, F32(33, 5), 0);
    soft_max(s, F32(1, 5));
    soft_max(s, ARRANGED(UNALIGNED, SINTER_F32, 1025, 3));
    masked_soft_max(s, F32(96, 5, 4, 2), F32(96, 8, 2), 0, false);
    masked_soft_max(s, F32(33, 3, 6), F16(33, 3), 8, true);
    rows_with_answers(s);
    extreme_cases(s, 1280);
    constant_rows(s, 512);
    extreme_rows(s, OP_NORM, 512);
    constant_rows(s, 20000);
    extreme_rows(s, OP_NORM, 20000);
    extreme_series(s, 64);
}

void row_full_cases(struct scene *s) {
    static const enum op reductions[] = {OP_NORM, OP_L2_NORM, OP_SUM, OP_MEAN};
    static const int lengths[] = {1, 2, 31, 32, 33, 127, 128, 255, 257, 1023, 1024, 2560, 4097, 8192, 16384, 70001};
    EACH(int, length, lengths) {
        norm(s, F32(*length, 11), 1e-6F);
        soft_max(s, F32(*length, 11));
        EACH(enum op, op, reductions)
            reduction(s, *op, F32(*length, 3), 0);
    }
    EACH(sinter_type, type, float_types) {
        norm(s, TENSOR(*type, 512, 33), 1e-6F);
        masked_soft_max(s, TENSOR(*type, 256, 17, 4), TENSOR(*type, 256, 17), 0, true);
    }
    EACH(enum arrangement, arrangement, arrangements) {
        norm(s, ARRANGED(*arrangement, SINTER_F32, 128, 4, 3, 2), 1e-6F);
        masked_soft_max(s, ARRANGED(*arrangement, SINTER_F32, 40, 4, 12, 2),
                        ARRANGED(*arrangement, SINTER_F16, 40, 4, 3, 2), 4, false);
    }
    static const int extreme_lengths[] = {4, 500, 16384, 70000, 1100000};
    EACH(int, length, extreme_lengths)
        extreme_cases(s, *length);
    constant_rows(s, 333);
    extreme_series(s, 20);
    reduction(s, OP_GROUP_NORM, F32(64, 64, 320), 32);
    reduction(s, OP_GROUP_NORM, F32(256, 256, 64), 32);
    reduction(s, OP_GROUP_NORM, ARRANGED(TRANSPOSED, SINTER_F16, 5, 8, 8, 2), 4);
    norm(s, F32(4096, 512), 1e-5F);
    masked_soft_max(s, F32(1024, 512, 8), F32(1024, 512), 0, false);
}
