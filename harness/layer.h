// A transformer layer, node for node as llama.cpp builds it.
#ifndef SINTER_LAYER_H
#define SINTER_LAYER_H

#include "harness/scene.h"

enum architecture {
    LLAMA, // adjacent RoPE with frequency factors
    QWEN3  // a norm on each head of q and k, then NEOX RoPE
};

struct layer {
    enum architecture architecture;
    int width, heads, kv_heads, head_size, ffn;
    sinter_type type, fine_type; // a mixed quantisation gives v and the down projection the finer type
    int tokens, keys;            // the last few keys are still empty, and masked
    bool flash;
};

// Each adds its weights, and returns its result.
int layer_norm(struct scene *s, int x);
// The projections, RoPE and cache stores. Sets q and the two caches' views, as attention takes them.
void layer_qkv(struct scene *s, const struct layer *layer, int x, int qkv[3]);
int layer_attention(struct scene *s, const struct layer *layer, const int qkv[3]);
int layer_gate_up(struct scene *s, const struct layer *layer, int x);
int layer_whole(struct scene *s, const struct layer *layer, int x);

// One case: the whole layer, which must fuse into as few groups as Sinter promises.
void layer_case(struct scene *s, struct layer layer);
// One case: Qwen3.5's gated delta rule.
void delta_net_case(struct scene *s, int tokens);

// Multiplies x by new weights.
int project(struct scene *s, sinter_type type, int64_t from, int64_t to, int x);

#endif
