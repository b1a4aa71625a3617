// Stores that make blocks from floats.
#include "tests/ops/cases.h"

static const sinter_type formats[] = {
#define X(name, bits) SINTER_##name,
    QUANTISING_TYPES(X)
#undef X
};

// Two of the ids name no row.
static void set_rows(struct scene *s, struct tensor_spec rows, sinter_type type, sinter_type index) {
    CASE(s, "SET_ROWS", "rows=%s,table=%s,ids=%s", SHOW(rows), type_info(type)->name, type_info(index)->name) {
        int table = input(s, TENSOR(type, rows.ne[0], 9, spec_ne(rows, 2), spec_ne(rows, 3))), x = input(s, rows);
        build_set_rows(&s->graph, table, x, filled(s, TENSOR(index, rows.ne[1]), VALUES(8, -1, 2, 9, 0, 5)));
    }
}

static void copy(struct scene *s, struct tensor_spec from, struct tensor_spec to) {
    CASE(s, "CPY", "from=%s,to=%s", SHOW(from), SHOW(to)) {
        int x = input(s, from);
        build_copy(&s->graph, x, input(s, to));
    }
}

static void worked(struct scene *s, sinter_type type, const char *name, struct fill values, struct fill answer) {
    CASE(s, "SET_ROWS", "table=%s,%s", type_info(type)->name, name) {
        int table = input(s, TENSOR(type, 128)), x = filled(s, F32(128), values);
        expect_answer(s, build_set_rows(&s->graph, table, x, filled(s, I64(1), VALUES(0))), answer);
    }
}

// Each row has its own peak, and then half of it.
static double halves_of_peaks(const int64_t at[4], const double *k) {
    return (k[0] + (double)at[1]) / (at[0] ? 2 : 1);
}

void quantising_cases(struct scene *s) {
    static const sinter_type everyday[] = {SINTER_Q4_0, SINTER_Q5_1, SINTER_Q8_0, SINTER_IQ4_NL};
    CASE(s, "CPY", "to=q2_0,midway_between_codes") {
        int x = filled(s, F32(64, 128), FORMULA(halves_of_peaks, 128));
        build_copy(&s->graph, x, input(s, TENSOR(SINTER_Q2_0, 64, 128)));
    }
    EACH(sinter_type, type, everyday) {
        set_rows(s, ARRANGED(PADDED, SINTER_F32, 256, 6, 2, 2), *type, SINTER_I64);
        worked(s, *type, "zeros", VALUES(0), VALUES(0));
    }
    worked(s, SINTER_Q4_0, "first_peak_is_exact", VALUES(8, -8, 2.5, -0.4), VALUES(8, -7, 2, 0));
    worked(s, SINTER_Q5_1, "worked", VALUES(-1, 30, 2.5, 7.4), VALUES(-1, 30, 3, 7));
    worked(s, SINTER_Q8_0, "ties_go_to_even", VALUES(127, -2.5, 3.5, 0.4), VALUES(127, -2, 4, 0));
    worked(s, SINTER_IQ4_NL, "worked", VALUES(254, -2, -26, 20), VALUES(254, -2, -26, 20));
    copy(s, ARRANGED(TRANSPOSED, SINTER_F16, 64, 12, 3), TENSOR(SINTER_MXFP4, 96, 8, 3));
}

void quantising_full_cases(struct scene *s) {
    worked(s, SINTER_Q4_1, "worked", VALUES(-1, 14, 2.5, 7.4), VALUES(-1, 14, 3, 7));
    worked(s, SINTER_Q5_0, "worked", VALUES(-16, 16, 2.5, -0.4), VALUES(-16, 15, 3, 0));
    worked(s, SINTER_Q2_0, "worked", VALUES(-2, 1, 0.9, -1), VALUES(-2, 2, 0, -2));
    worked(s, SINTER_Q1_0, "worked", VALUES(-3, 0, 4, -1), VALUES(-2, 2, 2, -2));
    worked(s, SINTER_MXFP4, "worked", VALUES(7.9, -5, 0.25, 1.8), VALUES(6, -4, 0, 2));
    EACH(sinter_type, type, formats) {
        EACH(sinter_type, from, float_types) {
            set_rows(s, TENSOR(*from, 1024, 5, 3), *type, SINTER_I32);
            copy(s, ARRANGED(PERMUTED, *from, 256, 6, 4), ARRANGED(PADDED, *type, 128, 4, 6, 2));
        }
    }
}
