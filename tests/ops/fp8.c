// F8_E4M3: its codes, and its use as weights and as a cache.
#include "tests/ops/cases.h"

#include <math.h>

#define F8(...) TENSOR(SINTER_F8_E4M3, __VA_ARGS__)

// The format's definition, for the code that is the element's place.
static double value_of_code(const int64_t at[4], const double *k) {
    (void)k;
    int exponent = (int)at[0] >> 3 & 15, mantissa = (int)at[0] & 7;
    double size = exponent ? ldexp(8 + mantissa, exponent - 10) : ldexp(mantissa, -9);
    return at[0] % 128 == 127 ? NAN : at[0] < 128 ? size : -size;
}

static void product(struct scene *s, struct tensor_spec w, int tokens) {
    CASE(s, "MUL_MAT", "w=%s,tokens=%d", SHOW(w), tokens) {
        int matrix = filled(s, w, UNIFORM(-3, 3));
        mul_mat(s, matrix, input(s, F32(w.ne[0], tokens)));
    }
}

void fp8_cases(struct scene *s) {
    CASE(s, "CPY", "every_f8_code") {
        int codes = filled(s, F8(256), FORMULA(value_of_code, 0));
        expect_answer(s, build_cast(&s->graph, codes, SINTER_F32), FORMULA(value_of_code, 0));
    }
    CASE(s, "CPY", "to_f8,ties_and_saturation") {
        int x = filled(s, F32(11), VALUES(17, 19, 0x1p-10, 0x3p-10, 0x1.fp-7, 447, 465, -1e30, INFINITY, NAN, 1.07));
        expect_answer(s, build_cast(&s->graph, x, SINTER_F8_E4M3),
                      VALUES(16, 20, 0, 0x1p-8, 0x1p-6, 448, 448, -448, 448, NAN, 1.125));
    }
    CASE(s, "SET_ROWS_GET_ROWS", "cache=f8_e4m3") {
        int cache = input(s, F8(64, 9)), rows = filled(s, F32(64, 3), UNIFORM(-500, 500));
        int stored = build_set_rows(&s->graph, cache, rows, filled(s, I64(3), IDS(9)));
        binary(s, OP_GET_ROWS, stored, filled(s, I32(5), IDS(9)));
    }
    product(s, F8(512, 40), 1);
    product(s, F8(272, 70), 65);
    product(s, F8(40, 7), 3);
}

void fp8_full_cases(struct scene *s) {
    EACH(int, tokens, token_counts) {
        product(s, F8(1024, 96), *tokens);
        product(s, F8(131, 67), *tokens);
    }
    EACH(enum arrangement, arrangement, arrangements)
        product(s, ARRANGED(*arrangement, SINTER_F8_E4M3, 256, 16), 9);
    product(s, F8(4096, 4096), 1);
    product(s, F8(4096, 4096), 4);
    product(s, F8(4096, 1024), 512);
    for (int tokens = 1; tokens <= 41; tokens += 40) {
        CASE(s, "MUL_MAT_ID", "w=f8_e4m3,tokens=%d", tokens) {
            int w = input(s, F8(256, 40, 4)), x = input(s, F32(256, 1, tokens));
            build_with_ids(&s->graph, OP_MUL_MAT_ID, w, x, filled(s, I32(2, tokens), IDS(4)));
        }
    }
}
