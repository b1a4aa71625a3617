// On tensor cores, the group before a GEMM stores its result as that GEMM reads it.
#include "harness/layer.h"
#include "tests/ops/cases.h"

static void from_product(struct scene *s, sinter_type first, sinter_type second, int tokens, bool gated) {
    CASE(s, "MUL_MAT_MUL_MAT", "w=%s+%s,tokens=%d,gated=%d", type_info(first)->name, type_info(second)->name, tokens,
         gated) {
        int x = input(s, F32(256, tokens)), y = project(s, first, 256, 512, x);
        y = gated ? binary(s, OP_SWIGLU, y, project(s, first, 256, 512, x)) : unary(s, OP_GELU, y);
        project(s, second, 512, 40, y);
    }
}

// The two types take their depth in different orders.
static void project_twice(struct scene *s, sinter_type other, int x) {
    project(s, SINTER_Q4_K, 512, 40, x);
    project(s, other, 512, 24, x);
}

// The residual has the given size, and is needed again.
static void through_norm(struct scene *s, sinter_type other, int tokens, double size) {
    CASE(s, "MUL_MAT_RMS_NORM_MUL_MAT", "w=q4_K+%s,tokens=%d,residual_near=%g", type_info(other)->name, tokens, size) {
        int y = project(s, SINTER_Q4_K, 2048, 512, filled(s, F32(2048, tokens), UNIFORM(-size / 64, size / 64)));
        y = keep(s, binary(s, OP_ADD, y, filled(s, F32(512, tokens), UNIFORM(-size, size))));
        project_twice(s, other, binary(s, OP_MUL, rms_norm(s, y, size < 1 ? 0 : 1e-5F), input(s, F32(512))));
        expect_groups(s, 2);
    }
}

// Each of the two layers' products shares its kernel with the other's, and so does the mat-vec.
static void mixed_layers(struct scene *s, sinter_type other, int tokens, double size) {
    CASE(s, "MUL_MAT_RMS_NORM_MUL_MAT", "layers=q4_K+%s,tokens=%d,near=%g", type_info(other)->name, tokens, size) {
        for (int layer = 0; layer < 4; layer++) {
            sinter_type type = layer % 2 ? other : SINTER_Q4_K;
            int y = project(s, type, 1536, 512, filled(s, F32(1536, layer < 2 ? tokens : 1), UNIFORM(-size, size)));
            y = binary(s, OP_MUL, rms_norm(s, keep(s, y), 1e-5F), input(s, F32(512)));
            project(s, SINTER_Q4_K, 512, 40, y);
            project(s, type, 512, 24, y);
        }
    }
}

static void from_rows(struct scene *s, sinter_type other, int tokens, bool normed) {
    CASE(s, normed ? "RMS_NORM_MUL_MAT" : "SILU_MUL_MAT", "by_heads,w=q4_K+%s,tokens=%d", type_info(other)->name,
         tokens) {
        int x = input(s, F32(128, 4, tokens));
        project_twice(s, other, reshape(s, normed ? rms_norm(s, x, 1e-5F) : unary(s, OP_SILU, x), NE(512, tokens)));
    }
}

// The gains put the results outside F16's range, and a large mean makes the norm start again.
static void to_f16(struct scene *s, int depth, int tokens, double gain, double mean) {
    CASE(s, "NORM_MUL_MAT", "w=f16,depth=%d,tokens=%d,gain_near=%g,mean=%g", depth, tokens, gain, mean) {
        int x = filled(s, F32(depth, tokens), UNIFORM(mean - 1, mean + 1));
        x = keep(s, binary(s, OP_ADD, x, input(s, F32(depth))));
        x = build_op(&s->graph, OP_NORM, x, NO_NODE, 1e-5F, 0);
        project(s, SINTER_F16, depth, 40, binary(s, OP_MUL, x, filled(s, F32(depth), UNIFORM(-gain, gain))));
        expect_groups(s, 2);
    }
}

static void from_attention(struct scene *s, int queries, int sequences, int keys) {
    CASE(s, "FLASH_ATTN_EXT_MUL_MAT", "queries=%d,sequences=%d,keys=%d", queries, sequences, keys) {
        int qkv[3] = {input(s, F32(64, queries, 4, sequences)), input(s, F16(64, keys, 2, sequences)),
                      input(s, F16(64, keys, 2, sequences))};
        int heads = build_attention(&s->graph, qkv, NO_NODE, NO_NODE, (struct softmax_params){.scale = 0.5F});
        project(s, SINTER_Q4_K, 256, 40, reshape(s, heads, NE(256, queries * sequences)));
    }
}

void handover_cases(struct scene *s) {
    from_product(s, SINTER_Q4_K, SINTER_Q6_K, 7, true);
    from_product(s, SINTER_Q4_K, SINTER_Q4_K, 50, false);
    from_product(s, SINTER_Q4_K, SINTER_Q6_K, 150, true);
    from_product(s, SINTER_Q8_0, SINTER_Q4_K, 70, false);
    through_norm(s, SINTER_Q6_K, 5, 1);
    through_norm(s, SINTER_Q6_K, 5, 1e25);
    mixed_layers(s, SINTER_Q6_K, 5, 1e23);
    from_rows(s, SINTER_Q6_K, 5, true);
    from_rows(s, SINTER_Q6_K, 130, true);
    to_f16(s, 256, 150, 1e7, 0);
    to_f16(s, 640, 5, 1e-7, 100);
    from_attention(s, 1, 6, 700);
    from_attention(s, 40, 1, 70);
    from_attention(s, 75, 2, 70);
}

void handover_full_cases(struct scene *s) {
    static const sinter_type types[] = {SINTER_F32, SINTER_F16, SINTER_BF16, SINTER_Q8_0, SINTER_Q6_K};
    EACH(sinter_type, type, types)
        for (int tokens = 4; tokens < 600; tokens = 2 * tokens + 1)
            from_product(s, *type,
                         tokens % 3    ? SINTER_Q6_K
                         : tokens > 50 ? SINTER_Q4_0
                                       : SINTER_Q5_K,
                         tokens, tokens > 9);
    for (int tokens = 16; tokens <= 256; tokens *= 2) {
        from_product(s, SINTER_Q8_0, SINTER_Q8_0, tokens, true);
        from_product(s, SINTER_Q8_0, SINTER_Q4_K, tokens, true);
    }
    static const int counts[] = {4, 16, 23, 64};
    EACH(int, tokens, counts) {
        through_norm(s, *tokens % 2 ? SINTER_Q4_K : SINTER_Q8_0, *tokens, 1);
        mixed_layers(s, *tokens % 2 ? SINTER_Q5_K : SINTER_Q6_K, *tokens, 1);
        from_rows(s, SINTER_Q8_0, *tokens, *tokens > 16);
        from_attention(s, *tokens, 1, 100);
        from_attention(s, 1, *tokens, 64);
    }
    for (int depth = 128; depth <= 8192; depth *= 4) {
        to_f16(s, depth, 9, 1, 0);
        to_f16(s, depth, 300, 1e-20, 1000);
    }
    mixed_layers(s, SINTER_Q3_K, 130, 1);
    to_f16(s, 320, 2100, 1, 0);
    through_norm(s, SINTER_Q4_K, 40, 1e-25);
    through_norm(s, SINTER_Q6_K, 5, 1e-25);
    from_attention(s, 4, 1, 3000);
    from_attention(s, 300, 1, 3000);
}
