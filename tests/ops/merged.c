// Products of merged matrices, which are read in pieces.
#include "tests/ops/cases.h"

static int piece(struct scene *s, int x, int64_t first, int64_t rows) {
    const int64_t *ne = s->graph.nodes[x].layout.ne;
    return slice(s, x, NE(rows, ne[1], ne[2], ne[3]), 0, first);
}

static int in_place(struct scene *s, enum op op, int x) {
    struct node_request request = node_request(op);
    request.sources[0] = request.into = x;
    return graph_add(&s->graph, &request);
}

static void gate_and_up(struct scene *s, sinter_type type, int tokens) {
    CASE(s, "MERGED_GLU", "w=%s,tokens=%d", type_info(type)->name, tokens) {
        int x = rms_norm(s, input(s, F32(256, tokens)), 1e-6F), both = mul_mat(s, weights(s, TENSOR(type, 256, 48)), x);
        binary(s, OP_SWIGLU, piece(s, both, 0, 24), piece(s, both, 24, 24));
        expect_groups(s, tokens <= 4 ? 1 : 2);
    }
}

static void queries_keys_and_values(struct scene *s, sinter_type type, int tokens) {
    CASE(s, "MERGED_QKV", "w=%s,tokens=%d", type_info(type)->name, tokens) {
        enum { HEAD = 16, ROWS = 8 * HEAD };
        int all = mul_mat(s, weights(s, TENSOR(type, 256, ROWS)), input(s, F32(256, tokens)));
        all = binary(s, OP_ADD, all, input(s, F32(ROWS)));
        int positions = filled(s, I32(tokens), IDS(900)), places = filled(s, I64(tokens), IDS(140)), turned = NO_NODE;
        for (int64_t heads = 4, first = 0; heads > 1; first += heads, heads /= 2) {
            int view = build_view(&s->graph, all, NE(HEAD, heads, tokens),
                                  (int64_t[]){4 * HEAD, 4 * ROWS, (int64_t)4 * ROWS * tokens}, first * 4 * HEAD);
            turned = build_rope(&s->graph, view, positions, NO_NODE, plain_rope(HEAD, SINTER_ROPE_NEOX));
        }
        build_set_rows(&s->graph, input(s, F16(2 * HEAD, 140)), reshape(s, turned, NE(2 * HEAD, tokens)), places);
        build_set_rows(&s->graph, input(s, F16(2 * HEAD, 140)), piece(s, all, 6 * HEAD, 2 * HEAD), places);
        expect_groups(s, 1);
    }
}

static void experts(struct scene *s, sinter_type type, int tokens) {
    CASE(s, "MERGED_EXPERTS", "w=%s,tokens=%d", type_info(type)->name, tokens) {
        int matrices = weights(s, TENSOR(type, 256, 64, 5)), x = input(s, F32(256, 1, tokens));
        int both = build_with_ids(&s->graph, OP_MUL_MAT_ID, matrices, x, filled(s, I32(2, tokens), IDS(5)));
        binary(s, OP_SWIGLU, piece(s, both, 0, 32), piece(s, both, 32, 32));
        expect_groups(s, 1);
    }
}

static int small_product(struct scene *s) {
    return mul_mat(s, weights(s, F16(32, 32)), input(s, F32(32, 5)));
}

// As stable-diffusion.cpp spells it.
static void gated_gelu(struct scene *s, bool copied) {
    CASE(s, "MERGED_GLU", "bias_then_gelu_in_place,copied=%d", copied) {
        int both = binary_in_place(s, OP_ADD, small_product(s), input(s, F32(32))), gate = piece(s, both, 16, 16);
        gate = in_place(s, OP_GELU, copied ? build_cont(&s->graph, gate) : gate);
        binary(s, OP_MUL, piece(s, both, 0, 16), gate);
        expect_groups(s, 1);
    }
}

static void left_whole(struct scene *s) {
    CASE(s, "MERGED_GLU", "whole_is_kept") {
        int both = keep(s, small_product(s));
        binary(s, OP_MUL, piece(s, both, 0, 16), piece(s, both, 16, 16));
        expect_groups(s, 2);
    }
    CASE(s, "MERGED_GLU", "pieces_overlap") {
        int both = small_product(s);
        binary(s, OP_MUL, piece(s, both, 0, 16), piece(s, both, 8, 16));
        expect_groups(s, 2);
    }
    CASE(s, "MERGED_GLU", "piece_runs_into_the_next_column") {
        int both = small_product(s), wrapped = build_view(&s->graph, both, NE(16, 4), (int64_t[]){128, 0, 0}, 96);
        binary(s, OP_MUL, slice(s, both, NE(16, 4), 0, 8), wrapped);
        expect_groups(s, 2);
    }
}

static void one_piece_gains(struct scene *s, int tokens) {
    CASE(s, "MERGED_QKV", "only_one_piece_gains,tokens=%d", tokens) {
        int both = mul_mat(s, weights(s, F16(32, 32)), input(s, F32(32, tokens)));
        unary(s, OP_GELU, piece(s, both, 0, 16));
        expect_refusal(s, rms_norm(s, piece(s, both, 16, 16), 1e-6F), tokens <= 4 ? "only one reduction" : "in part");
        expect_groups(s, tokens <= 4 ? 2 : 3);
    }
}

void merged_cases(struct scene *s) {
    gate_and_up(s, SINTER_Q4_0, 1);
    queries_keys_and_values(s, SINTER_Q8_0, 2);
    gated_gelu(s, true);
    left_whole(s);
}

void merged_full_cases(struct scene *s) {
    static const sinter_type types[] = {SINTER_F32, SINTER_F16, SINTER_Q4_K, SINTER_Q6_K, SINTER_MXFP4};
    static const int counts[] = {1, 3, 65};
    gated_gelu(s, false);
    one_piece_gains(s, 4);
    one_piece_gains(s, 5);
    EACH(sinter_type, type, types) {
        EACH(int, tokens, counts) {
            gate_and_up(s, *type, *tokens);
            queries_keys_and_values(s, *type, *tokens);
            experts(s, *type, *tokens);
        }
    }
}
