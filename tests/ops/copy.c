// Copies, casts, gathers and scatters.
#include "tests/ops/cases.h"

#include <math.h>

static void copy(struct scene *s, struct tensor_spec from, struct tensor_spec to) {
    CASE(s, "CPY", "from=%s,to=%s", SHOW(from), SHOW(to)) {
        int x = is_float(from.type) ? filled(s, from, UNIFORM(-300, 300)) : input(s, from);
        build_copy(&s->graph, x, input(s, to));
    }
}

static void cont(struct scene *s, struct tensor_spec x) {
    CASE(s, "CONT", "x=%s", SHOW(x))
        build_cont(&s->graph, input(s, x));
}

static void get_rows(struct scene *s, struct tensor_spec table, struct tensor_spec ids) {
    CASE(s, "GET_ROWS", "table=%s,ids=%s", SHOW(table), SHOW(ids)) {
        int rows = input(s, table);
        binary(s, OP_GET_ROWS, rows, filled(s, ids, IDS(table.ne[1])));
    }
}

static void set_rows(struct scene *s, struct tensor_spec table, struct tensor_spec rows, struct tensor_spec ids) {
    CASE(s, "SET_ROWS", "table=%s,rows=%s,ids=%s", SHOW(table), SHOW(rows), SHOW(ids)) {
        int into = input(s, table), from = input(s, rows);
        build_set_rows(&s->graph, into, from, filled(s, ids, IDS(table.ne[1])));
    }
}

static void ids_out_of_range(struct scene *s) {
    // The last is row 1 to a kernel that keeps only 32 bits.
    const struct fill ids = VALUES(-1, 2, 3, 0x1p32 + 1);
    CASE(s, "GET_ROWS", "floats,out_of_range") {
        int table = filled(s, F32(1, 3), VALUES(10, 11, 12));
        expect_answer(s, binary(s, OP_GET_ROWS, table, filled(s, I64(4), ids)), VALUES(NAN, 12, NAN, NAN));
    }
    CASE(s, "GET_ROWS", "integers,out_of_range") {
        int table = filled(s, I32(1, 3), VALUES(10, 11, 12));
        expect_answer(s, binary(s, OP_GET_ROWS, table, filled(s, I32(3), ids)), VALUES(0, 12, 0));
    }
    CASE(s, "SET_ROWS", "out_of_range") {
        int table = filled(s, F32(1, 3), VALUES(10, 11, 12)), rows = filled(s, F32(1, 4), VALUES(1, 2, 3, 4));
        expect_answer(s, build_set_rows(&s->graph, table, rows, filled(s, I64(4), ids)), VALUES(10, 11, 2));
    }
}

static void copies_with_answers(struct scene *s) {
    CASE(s, "CPY", "truncates_to_integers") {
        int x = filled(s, F32(4), VALUES(2.9, -2.9, 0.5, 16777216));
        expect_answer(s, build_cast(&s->graph, x, SINTER_I32), VALUES(2, -2, 0, 16777216));
    }
    CASE(s, "CPY", "rounds_to_even") {
        int x = filled(s, F32(6), VALUES(2049, 2051, 0x1.8p-24, 65519, 65520, NAN));
        expect_answer(s, build_cast(&s->graph, x, SINTER_F16), VALUES(2048, 2052, 0x1p-23, 65504, INFINITY, NAN));
    }
    CASE(s, "CONT", "integers_past_53_bits")
        build_cont(&s->graph, filled(s, I64(5), BYTES(1, 2, 3, 4, 5, 6, 7, 0x7e, 0xf9)));
    CASE(s, "CPY", "onto_itself,shifted") {
        int x = filled(s, F32(5), RAMP(1, 1));
        build_copy(&s->graph, slice(s, x, NE(4), 0, 0), slice(s, x, NE(4), 0, 1));
        expect_answer(s, x, VALUES(1, 1, 2, 3, 4));
    }
}

// A weight that a product has had packed is also gathered, as tied embeddings are, and copied in part.
static void shared_weight(struct scene *s, sinter_type type) {
    CASE(s, "GET_ROWS", "table=%s,also_multiplied", type_info(type)->name) {
        int w = weights(s, TENSOR(type, 512, 48)), ids = filled(s, I32(2), IDS(48));
        mul_mat(s, w, input(s, F32(512)));
        binary(s, OP_GET_ROWS, w, ids);
        build_cast(&s->graph, slice(s, w, NE(512, 3), 1, 5), SINTER_F32);
    }
}

void copy_cases(struct scene *s) {
    EACH(sinter_type, type, integer_types) {
        CASE(s, "CPY_STEP", "signs_of=%s", type_info(*type)->name) {
            int x = filled(s, TENSOR(*type, 4), VALUES(0, -3, 5, *type == SINTER_I64 ? -1e12 : -1));
            expect_answer(s, unary(s, OP_STEP, build_cast(&s->graph, x, SINTER_F32)), VALUES(0, 0, 1, 0));
        }
    }
    copy(s, F32(64, 6, 3), ARRANGED(PADDED, SINTER_F16, 32, 9, 4));
    copy(s, ARRANGED(PERMUTED, SINTER_F16, 35, 5, 3, 2), ARRANGED(UNALIGNED, SINTER_BF16, 1050));
    copy(s, ARRANGED(UNALIGNED, SINTER_BF16, 33, 3), ARRANGED(TRANSPOSED, SINTER_F32, 33, 3));
    copy(s, I32(19, 3), F32(19, 3));
    copy(s, ARRANGED(PADDED, SINTER_Q8_0, 96, 3), TENSOR(SINTER_Q8_0, 96, 3));
    copy(s, ARRANGED(PERMUTED, SINTER_Q4_K, 256, 3, 2), F32(256, 3, 2));
    cont(s, ARRANGED(TRANSPOSED, SINTER_F32, 67, 45, 2));
    cont(s, ARRANGED(PERMUTED, SINTER_I16, 7, 5, 3));
    copies_with_answers(s);
    EACH(sinter_type, type, block_types)
        get_rows(s, TENSOR(*type, 512, 32), I32(5));
    get_rows(s, ARRANGED(PADDED, SINTER_F16, 33, 9, 2, 3), ARRANGED(PADDED, SINTER_I32, 4, 2, 3));
    shared_weight(s, SINTER_Q6_K);
    set_rows(s, F16(128, 16), F32(128, 5), I64(5));
    set_rows(s, ARRANGED(PADDED, SINTER_BF16, 31, 9, 4, 2), ARRANGED(PERMUTED, SINTER_F32, 31, 3, 4, 2), I32(3, 2));
    set_rows(s, F16(1, 999), F32(1, 333), I64(333));
    ids_out_of_range(s);
}

void copy_full_cases(struct scene *s) {
    EACH(sinter_type, to, float_types) {
        EACH(sinter_type, from, float_types) {
            copy(s, TENSOR(*from, 256, 7), TENSOR(*to, 256, 7));
            set_rows(s, TENSOR(*to, 65, 11, 2), TENSOR(*from, 65, 7, 2), I64(7, 2));
        }
        EACH(sinter_type, from, block_types)
            copy(s, TENSOR(*from, 768, 5), TENSOR(*to, 768, 5));
        get_rows(s, TENSOR(*to, 130, 9), I64(17));
    }
    EACH(sinter_type, type, integer_types) {
        EACH(sinter_type, from, integer_types)
            copy(s, TENSOR(*from, 37, 3), TENSOR(*type, 37, 3));
        copy(s, F32(37, 3), TENSOR(*type, 37, 3));
        copy(s, TENSOR(*type, 37, 3), F16(37, 3));
        get_rows(s, TENSOR(*type, 5, 9), I32(4));
    }
    EACH(sinter_type, type, block_types) {
        cont(s, ARRANGED(PERMUTED, *type, 256, 3, 2));
        get_rows(s, ARRANGED(UNALIGNED, *type, 256, 7, 2), I32(3, 2));
        get_rows(s, TENSOR(*type, 4096, 1024), I32(512));
        if (*type != SINTER_Q6_K)
            shared_weight(s, *type);
    }
    EACH(enum arrangement, from, arrangements)
        EACH(enum arrangement, to, arrangements)
            copy(s, ARRANGED(*from, SINTER_F16, 24, 5, 3, 2), ARRANGED(*to, SINTER_F16, 24, 5, 3, 2));
}
