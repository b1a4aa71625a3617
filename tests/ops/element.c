// Element-wise ops on their own. Every op of the table gets cases without being listed.
#include "tests/ops/cases.h"

#include <math.h>

static void apply(struct scene *s, enum op op, struct tensor_spec x, struct tensor_spec y) {
    static const union op_params parameters[OP_COUNT] = {
        [OP_SCALE].k = {1.5F, -0.25F}, [OP_CLAMP].k = {-0.5F, 2},  [OP_SWIGLU_OAI].k = {1.702F, 3},
        [OP_SWIGLU_CLAMP].k = {3},     [OP_LEAKY_RELU].k = {0.1F}, [OP_XIELU].k = {1.3F, 0.8F, 0.5F, -0.01F}};
    bool has_y = op_table[op].required_sources == 2;
    CASE(s, op_table[op].name, "x=%s%s%s", SHOW(x), has_y ? ",y=" : "", has_y ? SHOW(y) : "") {
        int first = filled(s, x, UNIFORM(op == OP_SQRT || op == OP_LOG ? 0 : -5, 5));
        int second = has_y ? filled(s, y, UNIFORM(op == OP_DIV ? 0.25 : -5, 5)) : NO_NODE;
        build_with_params(&s->graph, op, first, second, &parameters[op], NULL);
    }
}

static void in_place(struct scene *s, struct tensor_spec x, struct tensor_spec y) {
    CASE(s, "ADD", "x=%s,y=%s,in_place", SHOW(x), SHOW(y)) {
        int first = input(s, x);
        binary_in_place(s, OP_ADD, first, input(s, y));
    }
}

static void with_answer(struct scene *s, enum op op, const char *about, struct fill x, struct fill answer) {
    CASE(s, op_table[op].name, "%s", about)
        expect_answer(s, unary(s, op, filled(s, F32(x.count), x)), answer);
}

// Five values each, so that these share their kernels with the plain cases.
static void hard_values(struct scene *s) {
    with_answer(s, OP_ROUND, "halves", VALUES(0.5, -2.5, 0.49999997, 8388609, -0.2), VALUES(1, -3, 0, 8388609, 0));
    const struct fill fractions = VALUES(1.5, -1.5, 0.25, -0.25, 3);
    with_answer(s, OP_FLOOR, "fractions", fractions, VALUES(1, -2, 0, -1, 3));
    with_answer(s, OP_CEIL, "fractions", fractions, VALUES(2, -1, 1, 0, 3));
    with_answer(s, OP_TRUNC, "fractions", fractions, VALUES(1, -1, 0, 0, 3));
    with_answer(s, OP_LOG, "edges", VALUES(0, -1, 1, INFINITY, M_E), VALUES(-INFINITY, NAN, 0, INFINITY, 1));
    with_answer(s, OP_EXPM1, "near_zero", VALUES(1e-10, -1e-10, 0, 2e-10, 3e-10),
                VALUES(1e-10, -1e-10, 0, 2e-10, 3e-10));
    with_answer(s, OP_SOFTPLUS, "far_below", VALUES(-30, -31, -32, -33, -200),
                VALUES(exp(-30), exp(-31), exp(-32), exp(-33), 0));
    with_answer(s, OP_SIN, "many_turns", VALUES(500000, -999, 0x1p40, 0x1.8p127, INFINITY),
                VALUES(sin(500000), sin(-999), sin(0x1p40), sin(0x1.8p127), NAN));
    CASE(s, "CLAMP", "minimum_above_maximum") {
        int x = filled(s, F32(5), VALUES(-3, 0, 2, 3, NAN));
        expect_answer(s, build_op(&s->graph, OP_CLAMP, x, NO_NODE, 2, -1), VALUES(2, 2, 2, 2, NAN));
    }
}

void element_cases(struct scene *s) {
    hard_values(s);
    for (enum op op = 0; op < OP_COUNT; op++)
        if (op_table[op].expression)
            apply(s, op, F32(67, 5, 3), F32(67, 5, 3));
    apply(s, OP_ADD, F16(256, 9, 2), F32(256));
    apply(s, OP_MUL, TENSOR(SINTER_BF16, 256, 33), TENSOR(SINTER_BF16, 1, 33));
    apply(s, OP_SUB, F32(5, 1, 2), F32(10, 3, 4, 2));
    apply(s, OP_DIV, ARRANGED(PERMUTED, SINTER_F32, 8, 6, 4, 2), ARRANGED(TRANSPOSED, SINTER_F16, 4, 3, 2));
    apply(s, OP_SWIGLU, ARRANGED(PADDED, SINTER_F32, 96, 7), ARRANGED(UNALIGNED, SINTER_F32, 96, 7));
    apply(s, OP_ADD, F32(1), F32(1));
    in_place(s, ARRANGED(PADDED, SINTER_F16, 129, 17), F32(129));
}

void element_full_cases(struct scene *s) {
    for (enum op op = 0; op < OP_COUNT; op++)
        if (op_table[op].expression)
            EACH(sinter_type, type, float_types)
                apply(s, op, TENSOR(*type, 512, 33), TENSOR(*type, 512, 33));
    EACH(enum arrangement, first, arrangements)
        EACH(enum arrangement, second, arrangements)
            apply(s, OP_SUB, ARRANGED(*first, SINTER_F32, 20, 6, 3, 2), ARRANGED(*second, SINTER_F32, 20, 6, 3, 2));
    for (int repeated = 1; repeated < 16; repeated++)
        apply(s, OP_MUL, F32(12, 6, 4, 2),
              F32(repeated & 1 ? 1 : 12, repeated & 2 ? 3 : 6, repeated & 4 ? 1 : 4, repeated & 8 ? 1 : 2));
    EACH(enum arrangement, arrangement, arrangements)
        in_place(s, ARRANGED(*arrangement, SINTER_F32, 33, 4, 3), F16(33, 1, 3));
    apply(s, OP_SWIGLU, F32(14336, 512), F32(14336, 512));
}
