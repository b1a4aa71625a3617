// Matrix products.
#include "tests/ops/cases.h"

#include <math.h>

static void product(struct scene *s, struct tensor_spec w, struct tensor_spec x) {
    CASE(s, "MUL_MAT", "w=%s,x=%s", SHOW(w), SHOW(x)) {
        int matrix = weights(s, w);
        mul_mat(s, matrix, input(s, x));
    }
}

static void plain(struct scene *s, sinter_type type, int depth, int rows, int tokens) {
    product(s, TENSOR(type, depth, rows), F32(depth, tokens));
}

// Some rows of a leaf that can be packed, starting within a tile.
static void rows_of_a_leaf(struct scene *s, sinter_type type, int tokens) {
    CASE(s, "MUL_MAT", "w=%s,rows_of_a_leaf,tokens=%d", type_info(type)->name, tokens) {
        int w = slice(s, weights(s, TENSOR(type, 768, 64)), NE(768, 37), 1, 3);
        mul_mat(s, w, input(s, F32(768, tokens)));
    }
}

// Grouped heads, laid out as attention without flash reads its keys.
static void batched(struct scene *s, sinter_type type, int tokens) {
    product(s, ARRANGED(PERMUTED, type, 256, 21, 2), ARRANGED(PERMUTED, SINTER_F32, 256, tokens, 4));
}

// Along dimension k[0], these run from 1 / k[1]^3 to k[1]^3.
static double powers(const int64_t at[4], const double *k) {
    return pow(k[1], (double)(at[(int)k[0]] % 7 - 3)) * (double)(1 + at[0] * at[1] % 5);
}

void product_cases(struct scene *s) {
    CASE(s, "MUL_MAT", "f32_rows_of_all_sizes") {
        int w = filled(s, F32(1088, 70), FORMULA(powers, 1, 1e4)), y = mul_mat(s, w, input(s, F32(1088, 9)));
        binary(s, OP_MUL, y, filled(s, F32(70), FORMULA(powers, 0, 1e-4)));
    }
    static const sinter_type other_ranges[] = {SINTER_BF16, SINTER_F8_E4M3};
    EACH(sinter_type, type, other_ranges) {
        CASE(s, "MUL_MAT_SIBLINGS", "w=%s,columns_of_all_sizes", type_info(*type)->name) {
            int x = filled(s, F32(80, 9), FORMULA(powers, 1, 30));
            int up = mul_mat(s, input(s, TENSOR(*type, 80, 36)), x),
                gate = mul_mat(s, input(s, TENSOR(*type, 80, 36)), x);
            binary(s, OP_MUL, binary(s, OP_ADD, gate, up), filled(s, F32(1, 9), FORMULA(powers, 1, 1 / 30.0)));
        }
    }
    CASE(s, "MUL_MAT", "large_tiles_with_ragged_edges") {
        int w = weights(s, F16(72, 301));
        binary(s, OP_ADD, mul_mat(s, w, input(s, F32(72, 270))), input(s, F32(301)));
    }
    CASE(s, "MUL_MAT", "worked") {
        int w = filled(s, F32(2, 3), VALUES(1, 2, 3, 4, 5, 6)), x = filled(s, F32(2, 2), VALUES(1, 10, -1, 1));
        expect_answer(s, mul_mat(s, w, x), VALUES(21, 43, 65, 1, 1, 1));
    }
    int width = 0;
    EACH(sinter_type, type, block_types) {
        plain(s, *type, 512, 64, 1);
        plain(s, *type, 512, 64, 17);
        plain(s, *type, 3 * type_info(*type)->block, 13, 2 + width++ % 3);
    }
    EACH(sinter_type, type, float_types) {
        plain(s, *type, 512, 40, 1);
        plain(s, *type, 264, 70, 65);
    }
    plain(s, SINTER_Q4_K, 4352, 24, 4);
    plain(s, SINTER_Q6_K, 4096, 8, 2);
    plain(s, SINTER_F16, 4104, 11, 3);
    plain(s, SINTER_F16, 1280, 824, 5);
    plain(s, SINTER_Q4_K, 512, 136, 130);
    plain(s, SINTER_Q6_K, 3328, 72, 9);
    plain(s, SINTER_Q5_0, 96, 13, 5);
    // On four cores, each tile of these has two splits.
    plain(s, SINTER_BF16, 2056, 130, 201);
    plain(s, SINTER_Q4_0, 1536, 400, 35);
    plain(s, SINTER_F16, 67, 13, 3);
    plain(s, SINTER_F32, 1, 5, 2);
    rows_of_a_leaf(s, SINTER_Q6_K, 1);
    rows_of_a_leaf(s, SINTER_Q4_0, 5);
    batched(s, SINTER_F16, 1);
    batched(s, SINTER_Q8_0, 5);
    product(s, ARRANGED(TRANSPOSED, SINTER_F32, 33, 9, 1, 2), ARRANGED(TRANSPOSED, SINTER_F16, 33, 7, 3, 4));
    product(s, ARRANGED(UNALIGNED, SINTER_F16, 128, 16), ARRANGED(UNALIGNED, SINTER_F32, 128, 2));
    product(s, ARRANGED(PADDED, SINTER_Q5_K, 256, 9, 2), ARRANGED(PADDED, SINTER_BF16, 256, 1, 2));
    product(s, F16(64, 10), TENSOR(SINTER_Q8_0, 64, 6));
}

static void sweep(struct scene *s, sinter_type type) {
    static const int both_kernels[] = {1, 9};
    EACH(int, tokens, token_counts) {
        plain(s, type, 1024, 96, *tokens);
        plain(s, type, type_info(type)->block * (is_quantised(type) ? 5 : 131), 67, *tokens);
    }
    EACH(int, tokens, both_kernels) {
        rows_of_a_leaf(s, type, 2 * *tokens);
        batched(s, type, 2 * *tokens);
        product(s, ARRANGED(UNALIGNED, type, 256, 16), ARRANGED(UNALIGNED, SINTER_F32, 256, *tokens));
        product(s, TENSOR(type, 256, 16, 2, 2), F16(256, *tokens, 4, 2));
    }
    plain(s, type, 4096, 14336, 1);
    plain(s, type, 14336, 4096, 1);
    plain(s, type, 14336, 512, 4);
    plain(s, type, 28672, 130, 1);
    plain(s, type, 28672, 130, 3);
    plain(s, type, 4096, 1024, 512);
    if (!is_quantised(type) || type == SINTER_Q4_K) {
        plain(s, type, 4096, 4096, 4);
        plain(s, type, 2304, 4000, 500);
    }
}

void product_full_cases(struct scene *s) {
    EACH(sinter_type, type, float_types)
        sweep(s, *type);
    EACH(sinter_type, type, block_types)
        sweep(s, *type);
    plain(s, SINTER_Q6_K, 2048, 128256, 1);
    plain(s, SINTER_Q4_K, 53248, 64, 3);
    plain(s, SINTER_F16, 100003, 3, 1);
    plain(s, SINTER_F16, 16, 65536, 600); // cuBLASLt takes these columns in slices
}
