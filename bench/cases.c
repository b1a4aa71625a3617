#include "bench/bench.h"

#include "harness/layer.h"

enum { PROMPT_TOKENS = 512, DECODE_KEYS = 256 };

static const struct layer llama_1b = {LLAMA, 2048, 32, 8, 64, 8192, SINTER_Q4_K, SINTER_Q6_K, 1, DECODE_KEYS, true};
static const struct layer llama_8b = {LLAMA, 4096, 32, 8, 128, 14336, SINTER_Q4_K, SINTER_Q6_K, 1, DECODE_KEYS, true};
static const struct layer qwen3_8b = {QWEN3, 4096, 32, 8, 128, 12288, SINTER_Q4_K, SINTER_Q6_K, 1, DECODE_KEYS, true};

static struct layer with_tokens(struct layer layer, int tokens, int keys) {
    layer.tokens = tokens;
    layer.keys = keys;
    return layer;
}

static void fusions_of(struct scene *s, struct layer layer) {
    struct tensor_spec x = F32(layer.width, layer.tokens);
    CASE(s, "RMS_NORM_MUL", "tokens=%d", layer.tokens)
        layer_norm(s, input(s, x));
    CASE(s, "RMS_NORM_MUL_ADD", "tokens=%d", layer.tokens) {
        int normed = layer_norm(s, input(s, x));
        binary(s, OP_ADD, normed, input(s, x));
    }
    CASE(s, "CHAIN", "scale_tanh_scale_mul,tokens=%d", layer.tokens) {
        int capped = scale(s, unary(s, OP_TANH, scale(s, input(s, x), 0.5F, 0)), 2, 0);
        binary(s, OP_MUL, capped, input(s, x));
    }
    CASE(s, "NORM_MUL_MAT", "tokens=%d", layer.tokens) {
        int normed = layer_norm(s, input(s, x));
        mul_mat(s, weights(s, TENSOR(layer.type, layer.width, layer.width)), normed);
    }
    CASE(s, "QKV_ROPE_STORE", "tokens=%d", layer.tokens) {
        int qkv[3];
        layer_qkv(s, &layer, input(s, x), qkv);
    }
    CASE(s, "GATE_UP_GLU", "tokens=%d", layer.tokens)
        layer_gate_up(s, &layer, input(s, x));
    CASE(s, "MUL_MAT_ADD", "tokens=%d", layer.tokens) {
        int w = weights(s, TENSOR(layer.type, layer.width, layer.width)), y = mul_mat(s, w, input(s, x));
        binary(s, OP_ADD, y, input(s, x));
    }
}

void bench_fusions(struct scene *s) {
    s->full_only = false;
    fusions_of(s, llama_8b);
    layer_case(s, llama_1b);
    layer_case(s, llama_8b);
    layer_case(s, qwen3_8b);
    s->full_only = true;
    fusions_of(s, with_tokens(llama_8b, PROMPT_TOKENS, PROMPT_TOKENS));
    layer_case(s, with_tokens(llama_8b, 1, 8192));
    layer_case(s, with_tokens(llama_8b, 4, DECODE_KEYS));
    layer_case(s, with_tokens(llama_1b, PROMPT_TOKENS, PROMPT_TOKENS));
}

static bool is_everyday_type(sinter_type type) {
    return is_float(type) || type == SINTER_Q4_0 || type == SINTER_Q5_0 || type == SINTER_Q8_0 ||
           (type >= SINTER_Q4_K && type <= SINTER_Q6_K);
}

static void product(struct scene *s, sinter_type type, int depth, int rows, int tokens) {
    struct tensor_spec w = TENSOR(type, depth, rows);
    s->full_only = tokens > 1 || !is_everyday_type(type);
    CASE(s, tokens > MATVEC_COLUMNS ? "GEMM" : "MAT_VEC", "w=%s,tokens=%d", SHOW(w), tokens) {
        int matrix = weights(s, w);
        mul_mat(s, matrix, input(s, F32(depth, tokens)));
    }
}

void bench_products(struct scene *s) {
    for (sinter_type type = 0; (int)type < TYPE_LIMIT; type++) {
        if (!type_info(type) || is_integer(type))
            continue;
        product(s, type, llama_8b.width, llama_8b.width, 1);
        product(s, type, llama_8b.width, llama_8b.ffn, 1);
        product(s, type, llama_8b.ffn, llama_8b.width, 1);
        product(s, type, llama_8b.width, llama_8b.ffn, MATVEC_COLUMNS);
        product(s, type, llama_8b.width, llama_8b.ffn, PROMPT_TOKENS);
    }
}

void bench_bandwidth(struct scene *s) {
    s->full_only = false;
    CASE(s, "BANDWIDTH", "rms_norm_mul,x=f32[4096,16384]")
        layer_norm(s, input(s, F32(4096, 16384)));
}

void bench_host(struct scene *s) {
    const struct layer tiny = {LLAMA, 256, 4, 2, 64, 512, SINTER_Q4_K, SINTER_Q6_K, 1, 32, true};
    s->full_only = false;
    CASE(s, "HOST", "32_layers")
        layer_whole(s, &tiny, input(s, F32(tiny.width)));
}

void bench_planning(struct scene *s) {
    for (int nodes = 10000; nodes <= 100000; nodes *= 10) {
        CASE(s, "PLAN", "nodes=%d", nodes) {
            int x = filled(s, F32(64), VALUES(0));
            for (int i = 0; i < nodes; i++)
                x = scale(s, x, 1, 1);
        }
    }
}
