#include "harness/layer.h"

#include "fusion/group.h"

#include <math.h>

enum { EMPTY_KEYS = 3 };
#define EPSILON 1e-5F

static int past_tokens(const struct layer *layer) {
    return (int)max64(0, layer->keys - layer->tokens - EMPTY_KEYS);
}

int layer_norm(struct scene *s, int x) {
    if (x == NO_NODE)
        return NO_NODE;
    int gain = filled(s, F32(s->graph.nodes[x].layout.ne[0]), UNIFORM(0.5, 1.5));
    return binary(s, OP_MUL, rms_norm(s, x, EPSILON), gain);
}

int project(struct scene *s, sinter_type type, int64_t from, int64_t to, int x) {
    return mul_mat(s, weights(s, TENSOR(type, from, to)), x);
}

static int project_heads(struct scene *s, const struct layer *layer, sinter_type type, int heads, int x) {
    return reshape(s, project(s, type, layer->width, layer->head_size * heads, x),
                   NE(layer->head_size, heads, layer->tokens));
}

static int rotate(struct scene *s, const struct layer *layer, int heads, int positions, int factors) {
    if (layer->architecture == QWEN3)
        return build_rope(&s->graph, layer_norm(s, heads), positions, NO_NODE,
                          plain_rope(layer->head_size, SINTER_ROPE_NEOX));
    return build_rope(&s->graph, heads, positions, factors, plain_rope(layer->head_size, SINTER_ROPE_ADJACENT));
}

static int store_rows(struct scene *s, const struct layer *layer, int heads) {
    int width = layer->head_size * layer->kv_heads;
    int cache = filled(s, F16(width, layer->keys), UNIFORM(-2, 2));
    int slots = filled(s, I64(layer->tokens), RAMP(past_tokens(layer), 1));
    build_set_rows(&s->graph, cache, reshape(s, heads, NE(width, layer->tokens)), slots);
    return swap_axes(s, reshape(s, cache, NE(layer->head_size, layer->kv_heads, layer->keys)), 1, 2);
}

// k is the cache's width, its keys and the tokens past.
static double transposed_slot(const int64_t at[4], const double *k) {
    return fmod((double)at[0], k[0]) * k[1] + k[2] + floor((double)at[0] / k[0]);
}

// Without flash attention, v is stored transposed, as rows of one element.
static int store_columns(struct scene *s, const struct layer *layer, int heads) {
    int64_t width = (int64_t)layer->head_size * layer->kv_heads, count = width * layer->tokens;
    int cache = filled(s, F16(layer->keys, layer->head_size, layer->kv_heads), UNIFORM(-2, 2));
    int slots = filled(s, I64(count), FORMULA(transposed_slot, (double)width, layer->keys, past_tokens(layer)));
    build_set_rows(&s->graph, reshape(s, cache, NE(1, width * layer->keys)), reshape(s, heads, NE(1, count)), slots);
    return cache;
}

void layer_qkv(struct scene *s, const struct layer *layer, int x, int qkv[3]) {
    int positions = filled(s, I32(layer->tokens), RAMP(past_tokens(layer), 1));
    int factors = layer->architecture == LLAMA ? filled(s, F32(layer->head_size / 2), UNIFORM(1, 8)) : NO_NODE;
    int normed = layer_norm(s, x);
    int q = rotate(s, layer, project_heads(s, layer, layer->type, layer->heads, normed), positions, factors);
    int v = project_heads(s, layer, layer->fine_type, layer->kv_heads, normed);
    int k = rotate(s, layer, project_heads(s, layer, layer->type, layer->kv_heads, normed), positions, factors);
    qkv[1] = store_rows(s, layer, k);
    qkv[2] = layer->flash ? store_rows(s, layer, v) : store_columns(s, layer, v);
    qkv[0] = swap_axes(s, q, 1, 2);
}

int layer_attention(struct scene *s, const struct layer *layer, const int qkv[3]) {
    struct softmax_params params = {.scale = 1 / sqrtf((float)layer->head_size)};
    sinter_type mask_type = layer->flash ? SINTER_F16 : SINTER_F32;
    int heads, mask = filled(s, TENSOR(mask_type, layer->keys, layer->tokens), CAUSAL_MASK(past_tokens(layer)));
    if (layer->flash) {
        heads = build_attention(&s->graph, qkv, mask, NO_NODE, params);
    } else {
        int attended = build_soft_max(&s->graph, mul_mat(s, qkv[1], qkv[0]), mask, NO_NODE, params);
        heads = build_cont(&s->graph, swap_axes(s, mul_mat(s, qkv[2], attended), 1, 2));
    }
    return reshape(s, heads, NE((int64_t)layer->head_size * layer->heads, layer->tokens));
}

int layer_gate_up(struct scene *s, const struct layer *layer, int x) {
    int normed = layer_norm(s, x);
    int gate = project(s, layer->type, layer->width, layer->ffn, normed);
    return binary(s, OP_SWIGLU, gate, project(s, layer->type, layer->width, layer->ffn, normed));
}

int layer_whole(struct scene *s, const struct layer *layer, int x) {
    int qkv[3];
    layer_qkv(s, layer, x, qkv);
    int attended = layer_attention(s, layer, qkv);
    x = binary(s, OP_ADD, project(s, layer->type, layer->head_size * layer->heads, layer->width, attended), x);
    return binary(s, OP_ADD, project(s, layer->fine_type, layer->ffn, layer->width, layer_gate_up(s, layer, x)), x);
}

static int promised_groups(const struct layer *layer) {
    int head_norms = layer->architecture == QWEN3;
    // Without flash: two products and a softmax, and a copy if there are tokens to put back in order.
    int attention = layer->flash ? 1 : 3 + (layer->tokens > 1);
    int lone_norms = layer->tokens > NORM_COLUMNS ? 2 : 0;
    return 4 + head_norms + attention + lone_norms;
}

void layer_case(struct scene *s, struct layer layer) {
    CASE(s, layer.architecture == LLAMA ? "LLAMA_LAYER" : "QWEN3_LAYER",
         "width=%d,types=%s+%s,tokens=%d,keys=%d,flash=%d", layer.width, type_info(layer.type)->name,
         type_info(layer.fine_type)->name, layer.tokens, layer.keys, layer.flash) {
        // A small residual, so that it does not hide the errors of what is added to it.
        layer_whole(s, &layer, filled(s, F32(layer.width, layer.tokens), UNIFORM(-0.1, 0.1)));
        expect_at_most_groups(s, promised_groups(&layer));
    }
}

void delta_net_case(struct scene *s, int tokens) {
    enum { SIZE = 128, HEADS = 32 };
    CASE(s, "DELTA_NET", "size=%d,heads=%d,tokens=%d", SIZE, HEADS, tokens) {
        struct node_request request = node_request(OP_GATED_DELTA_NET);
        request.params.recurrence.snapshots = 1;
        for (int i = 0; i < 2; i++)
            request.sources[i] = filled(s, F32(SIZE, HEADS / 2, tokens), UNIFORM(-0.15, 0.15));
        request.sources[2] = input(s, F32(SIZE, HEADS, tokens));
        request.sources[3] = filled(s, F32(1, HEADS, tokens), UNIFORM(-0.2, 0));
        request.sources[4] = filled(s, F32(1, HEADS, tokens), UNIFORM(0, 1));
        request.sources[5] = input(s, F32(SIZE, SIZE, HEADS));
        graph_add(&s->graph, &request);
    }
}
