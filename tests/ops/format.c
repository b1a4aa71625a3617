// The weight formats beyond `block_types`, which the other families sweep.
#include "tests/ops/cases.h"

static bool is_swept_elsewhere(sinter_type type) {
    EACH(sinter_type, swept, block_types)
        if (*swept == type)
            return true;
    return false;
}

static void for_each_format(struct scene *s, void (*cases)(struct scene *s, sinter_type type)) {
    for (int type = 0; type < TYPE_LIMIT; type++)
        if (type_info(type) && is_quantised(type) && !is_swept_elsewhere(type))
            cases(s, type);
}

static void gather(struct scene *s, sinter_type type) {
    CASE(s, "GET_ROWS", "table=%s,raw", type_info(type)->name) {
        int table = input(s, TENSOR(type, 1024, 64));
        binary(s, OP_GET_ROWS, table, filled(s, I32(64), IDS(64)));
    }
}

// The product has the weights packed, and the gather shows that they still decode exactly.
static void multiply_and_gather(struct scene *s, sinter_type type) {
    CASE(s, "MUL_MAT", "w=%s,also_gathered", type_info(type)->name) {
        int w = weights(s, TENSOR(type, 1024, 64));
        mul_mat(s, w, input(s, F32(1024)));
        binary(s, OP_GET_ROWS, w, filled(s, I32(64), IDS(64)));
    }
}

static void multiply(struct scene *s, sinter_type type, int depth, int rows, int tokens) {
    CASE(s, "MUL_MAT", "w=%s,tokens=%d", SHOW(TENSOR(type, depth, rows)), tokens) {
        int w = weights(s, TENSOR(type, depth, rows));
        mul_mat(s, w, input(s, F32(depth, tokens)));
    }
}

// Exponents that random blocks never get.
static void extreme_scales(struct scene *s) {
    CASE(s, "GET_ROWS", "table=mxfp4,extreme_scales") {
        // Seventeen bytes to a block, so each of these takes its turn as the exponent.
        int table = filled(s, TENSOR(SINTER_MXFP4, 1024, 64), BYTES(3, 4, 0x7f, 0x80, 0xfc, 0xfe, 0xff));
        binary(s, OP_GET_ROWS, table, filled(s, I32(64), IDS(64)));
    }
    CASE(s, "GET_ROWS", "table=nvfp4,extreme_scales") {
        int table = filled(s, TENSOR(SINTER_NVFP4, 1024, 64), BYTES(0, 1, 7, 0x7e, 0x7f, 0x80, 0xff));
        binary(s, OP_GET_ROWS, table, filled(s, I32(64), IDS(64)));
    }
}

// Whole groups have the largest quant, or the smallest, and every input rounds to the largest code.
static void largest_sums(struct scene *s, sinter_type type, uint8_t byte) {
    CASE(s, "MUL_MAT", "w=%s,bytes=%#x,largest_sums", type_info(type)->name, byte)
        mul_mat(s, filled(s, TENSOR(type, 256, 16), BYTES(byte)), filled(s, F32(256, 5), VALUES(1)));
}

void format_cases(struct scene *s) {
    largest_sums(s, SINTER_Q5_K, 0x2f);
    largest_sums(s, SINTER_Q6_K, 0x10);
    for_each_format(s, gather);
    extreme_scales(s);
    multiply_and_gather(s, SINTER_MXFP4);
    multiply(s, SINTER_IQ4_XS, 512, 64, 17);
    multiply(s, SINTER_Q2_0, 192, 13, 2);
    multiply(s, SINTER_Q2_K, 512, 67, 69);
}

static void sweep(struct scene *s, sinter_type type) {
    int block = type_info(type)->block;
    if (type != SINTER_MXFP4)
        multiply_and_gather(s, type);
    multiply(s, type, 1024, 96, 17);
    multiply(s, type, 5 * block, 67, 2);
    multiply(s, type, 5 * block, 67, 9);
    multiply(s, type, 9 * block, 67, 69); // enough columns for a CPU's matrix unit
    multiply(s, type, 45 * block, 64, 1); // packed, with rows that start within a tile
    multiply(s, type, 4096, 512, 1);
}

void format_full_cases(struct scene *s) {
    for_each_format(s, sweep);
}
