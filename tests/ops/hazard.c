// Ways in which fusion has gone wrong in other back ends: assumed layouts, wrong matches, overlap and lost results.
#include "tests/ops/cases.h"

#include <math.h>

static void broadcast_bias(struct scene *s, struct tensor_spec bias, bool gated) {
    CASE(s, gated ? "MUL_MAT_GLU" : "MUL_MAT_ADD", "batched,bias=%s", SHOW(bias)) {
        int x = input(s, F32(256, 1, 4, 2)), branches[2];
        for (int i = 0; i <= gated; i++) {
            branches[i] = mul_mat(s, weights(s, F16(256, 32, 4, 2)), x);
            branches[i] = binary(s, OP_ADD, branches[i], input(s, bias));
        }
        if (gated)
            binary(s, OP_SWIGLU, branches[0], branches[1]);
        expect_groups(s, 1);
    }
}

static void norm_operands(struct scene *s) {
    CASE(s, "RMS_NORM_MUL", "epsilon_matters") {
        int norm = rms_norm(s, filled(s, F32(64, 4), VALUES(0.001)), 0.01F);
        expect_answer(s, binary(s, OP_MUL, norm, filled(s, F32(64), VALUES(1))), VALUES(0.0099995));
        expect_groups(s, 1);
    }
    CASE(s, "RMS_NORM_MUL", "norm_is_repeated") {
        int norm = rms_norm(s, input(s, F32(64)), 1e-6F);
        expect_refusal(s, binary(s, OP_MUL, input(s, F32(64, 4, 3, 2)), norm), "repeated");
    }
}

static void odd_addend(struct scene *s, struct tensor_spec addend) {
    CASE(s, "RMS_NORM_MUL_ADD", "addend=%s", SHOW(addend)) {
        int y = rms_norm(s, input(s, F32(64, 4)), 1e-6F);
        y = binary(s, OP_MUL, y, input(s, F32(64)));
        binary(s, OP_ADD, y, input(s, addend));
        expect_groups(s, 1);
    }
}

static void activation_chain(struct scene *s, struct tensor_spec x_spec, sinter_type factor_type) {
    CASE(s, "CHAIN", "x=%s,factors=%s", SHOW(x_spec), type_info(factor_type)->name) {
        int x = input(s, x_spec), y = binary(s, OP_MUL, x, input(s, TENSOR(factor_type, 1, 8)));
        y = unary(s, OP_SQR, unary(s, OP_TANH, y));
        binary(s, OP_ADD, x, binary(s, OP_MUL, y, input(s, TENSOR(factor_type, 1, 8))));
        expect_groups(s, 1);
    }
}

// A weight that the graph itself wrote is raw, unlike a leaf, and its product must not assume otherwise.
static void unpacked_weight(struct scene *s) {
    CASE(s, "MUL_MAT_ADD", "weight_is_a_result") {
        int w = build_cont(&s->graph, weights(s, TENSOR(SINTER_Q8_0, 256, 64)));
        int y = mul_mat(s, w, input(s, F32(256)));
        binary(s, OP_ADD, y, input(s, F32(64)));
        expect_groups(s, 2);
    }
}

static int any_op(struct scene *s, enum op op, int x) {
    if (op == OP_ROPE)
        return build_rope(&s->graph, x, filled(s, I32(2), IDS(99)), NO_NODE, plain_rope(64, SINTER_ROPE_NEOX));
    if (op == OP_SOFT_MAX)
        return build_soft_max(&s->graph, x, NO_NODE, NO_NODE, (struct softmax_params){.scale = 2});
    if (op == OP_MUL_MAT)
        return mul_mat(s, weights(s, F16(64, 64)), x);
    return build_op(&s->graph, op, x, op_table[op].required_sources == 2 ? input(s, F32(64)) : NO_NODE, 0.5F, 0.25F);
}

static void three_ops(struct scene *s, enum op first, enum op second, enum op third) {
    CASE(s, "CHAIN", "%s,%s,%s", op_table[first].name, op_table[second].name, op_table[third].name)
        any_op(s, third, any_op(s, second, any_op(s, first, input(s, F32(64, 4, 2)))));
}

// Every block of a mat-vec reads all of x, so the result must not be written over it early.
static void glu_over_its_input(struct scene *s, int width, bool x_is_leaf, int runs) {
    CASE(s, "MUL_MAT_GLU", "width=%d,result_on_%s", width, x_is_leaf ? "an_input" : "a_temporary") {
        int x = input(s, F32(width));
        x = x_is_leaf ? x : scale(s, x, 2, 0);
        int gate = mul_mat(s, weights(s, F16(width, width)), x), up = mul_mat(s, weights(s, F16(width, width)), x);
        int y = binary(s, OP_GEGLU, gate, up);
        place_on(s, y, x);
        expect_groups(s, 2);
        if (x_is_leaf)
            expect_refusal(s, y, "overlaps");
        s->runs = runs;
    }
}

static void aliased_norm(struct scene *s, bool gain_is_x, bool result_on_x, bool result_on_gain) {
    CASE(s, "RMS_NORM_MUL", "gain_is_x=%d,result_on_x=%d,result_on_gain=%d", gain_is_x, result_on_x, result_on_gain) {
        int x = input(s, F32(64, 4)), gain = gain_is_x ? x : input(s, F32(64, 4));
        int y = binary(s, OP_MUL, gain, rms_norm(s, x, 1e-6F));
        if (result_on_x || result_on_gain)
            place_on(s, y, result_on_x ? x : gain);
        expect_groups(s, 1);
    }
}

static void overlaps(struct scene *s) {
    CASE(s, "SOFT_MAX_CPY", "narrow_result_on_the_input") {
        int logits = input(s, F32(128, 64));
        int weights = build_soft_max(&s->graph, logits, NO_NODE, NO_NODE, (struct softmax_params){.scale = 1});
        int narrow = build_cast(&s->graph, weights, SINTER_F16);
        place_on(s, narrow, logits);
        expect_refusal(s, narrow, "overlaps");
    }
    // The sum brings its second operand's node along, which then loads after the kept result is stored.
    CASE(s, "CHAIN", "result_on_a_temporary_loaded_later") {
        int x = input(s, F32(64, 4)), kv = input(s, F16(64, 8));
        int early =
            build_attention(&s->graph, (int[]){x, kv, kv}, NO_NODE, NO_NODE, (struct softmax_params){.scale = 1});
        int first = unary(s, OP_NEG, input(s, F32(64, 1, 4))), brought = unary(s, OP_NEG, early);
        int kept = keep(s, unary(s, OP_SQR, first));
        place_on(s, kept, early);
        binary(s, OP_ADD, kept, brought);
        expect_groups(s, 2);
    }
    // With one row, the table is read just as it was written, and only the id tells them apart.
    CASE(s, "CHAIN", "gather_from_a_result_of_one_row") {
        int table = unary(s, OP_NEG, input(s, F32(64)));
        expect_refusal(s, binary(s, OP_GET_ROWS, table, filled(s, I32(1), VALUES(1))), "needs all");
    }
    // The last node may not join the first: it would run before the write that it must see.
    CASE(s, "CHAIN", "write_in_between") {
        int cache = input(s, F32(64, 4)), x = unary(s, OP_NEG, input(s, F32(64, 4))), rows = input(s, F32(64, 2));
        build_set_rows(&s->graph, cache, rows, filled(s, I32(2), IDS(4)));
        expect_refusal(s, binary(s, OP_ADD, x, cache), "comes later");
    }
    // Nor here: it would overwrite what the node in between has yet to read.
    CASE(s, "CHAIN", "read_in_between") {
        int state = input(s, F32(64, 4)), x = unary(s, OP_NEG, input(s, F32(64, 4)));
        unary(s, OP_SQR, state);
        expect_refusal(s, build_copy(&s->graph, x, state), "a node in between");
    }
}

enum use { SCALED_KEPT, GATE_KEPT, READ_AGAIN, READ_THROUGH_VIEW };

static void needed_intermediate(struct scene *s, enum use use) {
    static const char *const uses[] = {"first_kept", "second_kept", "read_again", "read_through_a_view"};
    CASE(s, "CHAIN", "intermediate=%s", uses[use]) {
        int x = input(s, F32(8)), scaled = scale(s, x, 1.702F, 0), gate = unary(s, OP_SIGMOID, scaled);
        binary(s, OP_MUL, x, gate);
        if (use <= GATE_KEPT)
            keep(s, use == SCALED_KEPT ? scaled : gate);
        else
            unary(s, OP_NEG, use == READ_AGAIN ? scaled : slice(s, scaled, NE(4), 0, 3));
        expect_groups(s, use == READ_THROUGH_VIEW ? 2 : 1);
    }
}

static void kept_partial_sum(struct scene *s, int kept) {
    CASE(s, "CHAIN", "eight_additions,kept=%d", kept) {
        int x = filled(s, F32(64), VALUES(0)), one = filled(s, F32(64), VALUES(1));
        for (int sum = 1; sum <= 8; sum++) {
            x = binary(s, OP_ADD, x, one);
            if (sum == kept || sum == 8)
                expect_answer(s, keep(s, x), VALUES(sum));
        }
        expect_groups(s, 1);
    }
}

static void cast_pair(struct scene *s, sinter_type narrow, struct fill answer) {
    CASE(s, "CHAIN", "rounds_through=%s", type_info(narrow)->name) {
        int x = build_cast(&s->graph, filled(s, F32(3), VALUES(1.0001, 2049, 70000)), narrow);
        expect_answer(s, scale(s, build_cast(&s->graph, x, SINTER_F32), 1, 0), answer);
        expect_groups(s, 1);
    }
}

void hazard_cases(struct scene *s) {
    broadcast_bias(s, F32(32), false);
    broadcast_bias(s, F32(32, 1, 4), true);
    norm_operands(s);
    odd_addend(s, F16(64));
    odd_addend(s, ARRANGED(TRANSPOSED, SINTER_F32, 64, 4));
    activation_chain(s, ARRANGED(PADDED, SINTER_F32, 16, 8, 2, 3), SINTER_F32);
    activation_chain(s, F16(16, 8, 8, 8), SINTER_F32);
    unpacked_weight(s);
    three_ops(s, OP_SCALE, OP_TANH, OP_SCALE);
    three_ops(s, OP_ROPE, OP_RMS_NORM, OP_ADD);
    glu_over_its_input(s, 512, false, 10);
    glu_over_its_input(s, 512, true, 10);
    aliased_norm(s, false, true, false);
    aliased_norm(s, false, false, true);
    aliased_norm(s, true, false, false);
    aliased_norm(s, true, true, true);
    overlaps(s);
    for (enum use use = SCALED_KEPT; use <= READ_THROUGH_VIEW; use++)
        needed_intermediate(s, use);
    kept_partial_sum(s, 3);
    cast_pair(s, SINTER_F16, VALUES(1, 2048, INFINITY));
    cast_pair(s, SINTER_BF16, VALUES(1, 2048, 70144));
}

void hazard_full_cases(struct scene *s) {
    static const enum op ops[] = {OP_ADD, OP_MUL, OP_SILU, OP_RMS_NORM, OP_SOFT_MAX, OP_ROPE, OP_MUL_MAT};
    broadcast_bias(s, F32(32), true);
    broadcast_bias(s, F32(32, 1, 4), false);
    broadcast_bias(s, F32(1), false);
    broadcast_bias(s, F32(1), true);
    activation_chain(s, F32(16, 8, 2, 3), SINTER_F32);
    activation_chain(s, F16(16, 8, 8, 8), SINTER_F16);
    EACH(enum op, first, ops)
        EACH(enum op, second, ops)
            three_ops(s, *first, *second, OP_SUB);
    EACH(enum op, op, ops)
        three_ops(s, OP_RMS_NORM, OP_MUL, *op);
    glu_over_its_input(s, 4096, false, 100);
    glu_over_its_input(s, 4096, true, 100);
    for (int kept = 1; kept < 8; kept++)
        if (kept != 3)
            kept_partial_sum(s, kept);
}
