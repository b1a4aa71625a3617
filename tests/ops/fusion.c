// Graphs that must fuse, and graphs that must not.
#include "harness/layer.h"
#include "tests/ops/cases.h"

static void founding_case(struct scene *s, bool norm_first) {
    CASE(s, "RMS_NORM_MUL", "x_times_its_norm,norm_first=%d", norm_first) {
        int x = filled(s, F32(2), VALUES(1, 2)), norm = rms_norm(s, x, 1e-8F);
        int y = norm_first ? binary(s, OP_MUL, norm, x) : binary(s, OP_MUL, x, norm);
        expect_answer(s, y, VALUES(0.6324555, 2.529822));
        expect_groups(s, 1);
    }
}

static int either_order(struct scene *s, enum op op, int value, int other, bool swapped) {
    return swapped ? binary(s, op, other, value) : binary(s, op, value, other);
}

static void norm_mul_add(struct scene *s, struct tensor_spec x, struct tensor_spec w, bool add, bool swapped) {
    CASE(s, add ? "RMS_NORM_MUL_ADD" : "RMS_NORM_MUL", "x=%s,w=%s,swapped=%d", SHOW(x), SHOW(w), swapped) {
        int y = rms_norm(s, input(s, x), 1e-6F);
        y = either_order(s, OP_MUL, y, input(s, w), swapped);
        if (add)
            either_order(s, OP_ADD, y, input(s, w), swapped);
        expect_groups(s, 1);
    }
}

static int scaled_norm(struct scene *s, int depth, int tokens) {
    int norm = rms_norm(s, filled(s, F32(depth, tokens), UNIFORM(-9, 9)), 1e-5F);
    return binary(s, OP_MUL, norm, input(s, F32(depth)));
}

static void chains(struct scene *s) {
    CASE(s, "CHAIN", "operand_order") {
        int x = input(s, F32(50, 3)), y = filled(s, F32(50), UNIFORM(1, 2));
        int gap = binary(s, OP_SUB, y, scale(s, x, 0.5F, 0));
        binary(s, OP_SUB, binary(s, OP_DIV, x, binary(s, OP_DIV, gap, y)), y);
        expect_groups(s, 1);
    }
    CASE(s, "CHAIN", "diamond") {
        int x = unary(s, OP_NEG, input(s, F32(130, 3))), left = unary(s, OP_SILU, x), right = unary(s, OP_EXP, x);
        binary(s, OP_SUB, left, right);
        expect_groups(s, 1);
    }
    CASE(s, "CHAIN", "longer_than_a_group") {
        int x = input(s, F32(64));
        for (int i = 0; i < 30; i++)
            x = binary(s, OP_ADD, x, input(s, F32(64)));
        expect_at_most_groups(s, 3);
    }
    CASE(s, "CHAIN", "gather_to_scatter") {
        int table = input(s, TENSOR(SINTER_Q8_0, 64, 9)), cache = input(s, F16(64, 12));
        int rows = scale(s, binary(s, OP_GET_ROWS, table, filled(s, I32(5), IDS(9))), 3, 0);
        build_set_rows(&s->graph, cache, rows, filled(s, I64(5), IDS(12)));
        expect_groups(s, 1);
    }
    CASE(s, "CHAIN", "result_read_transposed") {
        int x = unary(s, OP_SQR, input(s, F32(24, 24)));
        expect_refusal(s, binary(s, OP_ADD, x, swap_axes(s, x, 0, 1)), "in another order");
        expect_groups(s, 2);
    }
    CASE(s, "CHAIN", "split_glu") {
        int x = input(s, F32(192, 5));
        binary(s, OP_GEGLU, slice(s, x, NE(96, 5), 0, 96), slice(s, x, NE(96, 5), 0, 0));
        expect_groups(s, 1);
    }
}

static void rows(struct scene *s) {
    CASE(s, "ADD_RMS_NORM_MUL", "sum_kept") {
        int x = input(s, F32(300, 5)), sum = keep(s, binary(s, OP_ADD, x, input(s, F32(300, 5))));
        int norm = rms_norm(s, sum, 1e-6F);
        binary(s, OP_MUL, norm, input(s, F32(300)));
        expect_groups(s, 1);
    }
    CASE(s, "RMS_NORM_SOFT_MAX", "two_reductions") {
        int norm = rms_norm(s, input(s, F32(64, 4)), 1e-6F);
        int y = build_soft_max(&s->graph, norm, NO_NODE, NO_NODE, (struct softmax_params){.scale = 1});
        expect_refusal(s, y, "only one reduction");
        expect_groups(s, 2);
    }
    CASE(s, "RMS_NORM_MUL_ROPE_SET_ROWS", "heads=4,tokens=3") {
        int heads = reshape(s, scaled_norm(s, 128, 12), NE(128, 4, 3)), positions = filled(s, I32(3), IDS(500));
        int turned = build_rope(&s->graph, heads, positions, NO_NODE, plain_rope(128, SINTER_ROPE_NEOX));
        int cache = input(s, F16(512, 8));
        build_set_rows(&s->graph, cache, reshape(s, turned, NE(512, 3)), filled(s, I64(3), IDS(8)));
        expect_groups(s, 1);
    }
}

static void formulas_before_sorts(struct scene *s) {
    CASE(s, "ARGSORT", "too_many_formulas_for_a_series") {
        for (int i = 0; i < 2; i++) {
            int x = input(s, F32(12)), rolled = WITH_PARAMS(s, OP_ROLL, x, NO_NODE, .words = {1});
            int other = WITH_PARAMS(s, OP_ROLL, x, NO_NODE, .words = {2});
            build_argsort(&s->graph, binary(s, OP_ADD, rolled, other), false);
        }
        expect_groups(s, 2);
    }
}

// The first chain is put off, and its last node must not hide the earlier one that the sum still waits for.
static void interleaved_chains(struct scene *s) {
    CASE(s, "MUL_MAT_ADD", "addend_made_later_among_other_chains") {
        int first = unary(s, OP_EXP, input(s, F32(64))), v = input(s, F32(64));
        int product = mul_mat(s, weights(s, F16(64, 64)), input(s, F32(64)));
        int addend = keep(s, unary(s, OP_ABS, v));
        int sum = binary(s, OP_ADD, product, addend);
        binary(s, OP_SUB, addend, v);
        binary(s, OP_MUL, sum, unary(s, OP_NEG, first));
    }
}

// As a model's last layer does. An id of -1 must still give NaN.
static void rows_of_product(struct scene *s, sinter_type type, int tokens, int wanted) {
    CASE(s, "MUL_MAT_GET_ROWS", "w=%s,tokens=%d,wanted=%d", type_info(type)->name, tokens, wanted) {
        int ids = filled(s, I32(wanted), wanted == 3 ? VALUES(tokens - 1, -1, 0) : IDS(tokens));
        int y = binary(s, OP_GET_ROWS, project(s, type, 256, 48, input(s, F32(256, tokens))), ids);
        binary(s, OP_ADD, y, binary(s, OP_GET_ROWS, input(s, F32(48, tokens)), ids));
    }
}

static void norm_into_product(struct scene *s, sinter_type type, int tokens) {
    CASE(s, "RMS_NORM_MUL_MAT", "w=%s,tokens=%d", type_info(type)->name, tokens) {
        int y = project(s, type, 512, 48, scaled_norm(s, 512, tokens));
        expect_groups(s, tokens <= 64 ? 1 : 2);
        if (tokens > 64)
            expect_refusal(s, y, "cheaper done alone");
    }
}

static void epilogue(struct scene *s, sinter_type type, int tokens) {
    CASE(s, "MUL_MAT_ADD", "w=%s,tokens=%d,bias_gelu_residual", type_info(type)->name, tokens) {
        int y = project(s, type, 256, 72, input(s, F32(256, tokens)));
        y = unary(s, OP_GELU, binary(s, OP_ADD, y, input(s, F32(72))));
        binary(s, OP_ADD, input(s, F32(72, tokens)), y);
        expect_groups(s, 1);
    }
}

static void gate_and_up(struct scene *s, sinter_type gate_type, sinter_type up_type, int tokens) {
    CASE(s, "MUL_MAT_GLU", "gate=%s,up=%s,tokens=%d", type_info(gate_type)->name, type_info(up_type)->name, tokens) {
        int x = input(s, F32(512, tokens)), gate = project(s, gate_type, 512, 88, x);
        int y = binary(s, OP_SWIGLU, gate, project(s, up_type, 512, 88, x));
        expect_groups(s, gate_type == up_type ? 1 : 2);
        if (gate_type != up_type)
            expect_refusal(s, y, "same weight type");
    }
}

static void rotated_product(struct scene *s, sinter_type type, sinter_rope_mode mode, int tokens) {
    CASE(s, "MUL_MAT_ROPE_SET_ROWS", "w=%s,mode=%d,tokens=%d", type_info(type)->name, mode, tokens) {
        int k = reshape(s, project(s, type, 256, 160, input(s, F32(256, tokens))), NE(80, 2, tokens));
        k = build_rope(&s->graph, k, filled(s, I32(tokens), IDS(900)), NO_NODE, plain_rope(48, mode));
        int cache = input(s, F16(160, 140));
        build_set_rows(&s->graph, cache, reshape(s, k, NE(160, tokens)), filled(s, I64(tokens), IDS(140)));
        expect_groups(s, 1);
    }
}

static void siblings(struct scene *s, const sinter_type types[3], int tokens) {
    CASE(s, "MUL_MAT_SIBLINGS", "w=%s+%s+%s,tokens=%d", type_info(types[0])->name, type_info(types[1])->name,
         type_info(types[2])->name, tokens) {
        int x = input(s, F32(256, tokens));
        for (int i = 0; i < 3; i++)
            project(s, types[i], 256, 72 - 23 * i, x);
        expect_groups(s, 1);
    }
}

// Enough rows on 132 cores that a team of the mat-vec takes several.
static void many_plain_rows(struct scene *s) {
    CASE(s, "MUL_MAT_GLU", "w=f16,many_rows") {
        int x = scaled_norm(s, 2056, 1), gate = project(s, SINTER_F16, 2056, 1852, x);
        binary(s, OP_SWIGLU, gate, project(s, SINTER_F16, 2056, 1852, x));
        expect_groups(s, 1);
    }
    CASE(s, "MUL_MAT_SIBLINGS", "w=f32,many_rows") {
        int x = scaled_norm(s, 1032, 3);
        project(s, SINTER_F32, 1032, 1283, x);
        unary(s, OP_RELU, project(s, SINTER_F32, 1032, 644, x));
        expect_groups(s, 1);
    }
}

static void four_siblings(struct scene *s) {
    CASE(s, "MUL_MAT_SIBLINGS", "four_with_epilogues") {
        int x = input(s, F32(64, 9));
        for (int i = 0; i < 4; i++)
            unary(s, OP_RELU, project(s, SINTER_F16, 64, 16, x));
        expect_refusal(s, project(s, SINTER_F16, 64, 16, x), "full");
        expect_groups(s, 2);
    }
}

static void refused_products(struct scene *s) {
    CASE(s, "RMS_NORM_MUL_MAT", "norm_kept") {
        int y = project(s, SINTER_F16, 512, 40, keep(s, scaled_norm(s, 512, 1)));
        expect_refusal(s, y, "also needed elsewhere");
        expect_groups(s, 2);
    }
    CASE(s, "RMS_NORM_MUL_MAT", "bias_between") {
        int x = scaled_norm(s, 512, 1);
        expect_refusal(s, project(s, SINTER_F16, 512, 40, binary(s, OP_ADD, x, input(s, F32(512)))),
                       "only multiplications");
        expect_groups(s, 2);
    }
    CASE(s, "MUL_MAT_MUL_MAT", "in_series") {
        int y = project(s, SINTER_F16, 512, 512, input(s, F32(512)));
        project(s, SINTER_F16, 512, 40, y);
        expect_groups(s, 2);
    }
}

void fusion_cases(struct scene *s) {
    founding_case(s, false);
    founding_case(s, true);
    norm_mul_add(s, F32(4096, 2), F32(4096), false, false);
    norm_mul_add(s, F32(66, 4, 6, 2), F32(33, 1, 3), true, true);
    chains(s);
    rows(s);
    interleaved_chains(s);
    norm_into_product(s, SINTER_F16, 2);
    norm_into_product(s, SINTER_Q4_0, 5);
    norm_into_product(s, SINTER_F16, 64);
    norm_into_product(s, SINTER_F16, 66);
    epilogue(s, SINTER_Q5_0, 3);
    epilogue(s, SINTER_F16, 17);
    rows_of_product(s, SINTER_Q4_K, 20, 3);
    rows_of_product(s, SINTER_F16, 2, 7);
    gate_and_up(s, SINTER_Q4_K, SINTER_Q6_K, 1);
    rotated_product(s, SINTER_Q8_0, SINTER_ROPE_NEOX, 2);
    rotated_product(s, SINTER_F16, SINTER_ROPE_NEOX, 17);
    siblings(s, (sinter_type[]){SINTER_Q4_0, SINTER_Q5_K, SINTER_Q8_0}, 1);
    many_plain_rows(s);
    four_siblings(s);
    refused_products(s);
}

static void fused_products(struct scene *s, sinter_type type) {
    static const int counts[] = {1, 4, 65};
    EACH(int, tokens, counts) {
        norm_into_product(s, type, *tokens);
        epilogue(s, type, *tokens);
        rows_of_product(s, type, 70, (int)min64(*tokens, 70));
        gate_and_up(s, type, type, *tokens);
        rotated_product(s, type, *tokens == 4 ? SINTER_ROPE_ADJACENT : SINTER_ROPE_NEOX, *tokens);
    }
}

void fusion_full_cases(struct scene *s) {
    formulas_before_sorts(s);
    for (int variant = 0; variant < 4; variant++) {
        norm_mul_add(s, F32(64, 5, 4, 3), F32(64, 5, 4, 3), variant & 1, variant & 2);
        norm_mul_add(s, ARRANGED(PADDED, SINTER_F32, 1025, 3), F32(1), variant & 1, variant & 2);
        norm_mul_add(s, F16(512, 33), ARRANGED(TRANSPOSED, SINTER_F16, 512, 3), variant & 1, variant & 2);
    }
    norm_mul_add(s, F32(4096, 16384), F32(4096), false, false);
    EACH(sinter_type, type, float_types)
        fused_products(s, *type);
    EACH(sinter_type, type, block_types)
        fused_products(s, *type);
    EACH(int, tokens, token_counts) {
        siblings(s, block_types + 3, *tokens);
        siblings(s, float_types, *tokens);
    }
}
