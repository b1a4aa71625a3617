// Flash attention.
#include "tests/ops/cases.h"

#include <math.h>

// Fields left out take the usual values: 4 heads on 2, an F16 cache laid out as llama.cpp's, a causal mask.
struct attention_case {
    int size, v_size, queries, keys, heads, kv_heads, batches;
    const sinter_type *k_type, *v_type;
    enum arrangement arrangement;
    int cells; // of a cache that the batches share, each through its own list
    bool unmasked, sinks;
    bool latent; // the values are a view of the keys
    float max_bias, softcap;
};
#define ATTEND(s, ...) attend(s, (struct attention_case){__VA_ARGS__})
#define TYPE(type) (&(const sinter_type){type})

static int or_else(int given, int usual) {
    return given ? given : usual;
}

// The first batch's are neighbours. The causal mask closes the last eighth, which is padding.
static double scattered_cells(const int64_t at[4], const double *k) {
    return (double)at[0] > k[1] * 7 / 8 ? -1 : fmod((double)(3 + at[0] * (1 + 6 * at[1])), k[0]);
}

static void attend(struct scene *s, struct attention_case c) {
    int heads = or_else(c.heads, 4), kv_heads = or_else(c.kv_heads, 2);
    enum arrangement arrangement = or_else(c.arrangement, PERMUTED);
    struct tensor_spec q = ARRANGED(arrangement, SINTER_F32, c.size, c.queries, heads, c.batches);
    struct tensor_spec k = ARRANGED(arrangement, c.k_type ? *c.k_type : SINTER_F16, c.size, or_else(c.cells, c.keys),
                                    kv_heads, c.cells ? 1 : c.batches);
    struct tensor_spec v = k;
    v.type = c.v_type ? *c.v_type : k.type;
    v.ne[0] = or_else(c.v_size, c.size);
    CASE(s, "FLASH_ATTN_EXT", "q=%s,k=%s,v=%s%s,listed=%d,mask=%d,sinks=%d,max_bias=%g,softcap=%g", SHOW(q), SHOW(k),
         SHOW(v), c.latent ? ":in_k" : "", c.cells ? c.keys : 0, !c.unmasked, c.sinks, c.max_bias, c.softcap) {
        // Scores spread over several units, so that a wrong key or scale shows.
        int qkv[3] = {filled(s, q, UNIFORM(-5, 5))};
        qkv[1] = input(s, k);
        qkv[2] = c.latent ? slice(s, qkv[1], NE(v.ne[0], v.ne[1], kv_heads, spec_ne(v, 3)), 0, 0) : input(s, v);
        struct fill bias = c.max_bias > 0 ? UNIFORM(-20, 0) : CAUSAL_MASK(max64(0, c.keys * 7 / 8 - c.queries));
        int mask = c.unmasked ? NO_NODE : filled(s, F16(c.keys, c.queries + c.sinks, 1, c.batches), bias);
        int sinks = c.sinks ? filled(s, F32(heads), UNIFORM(2, 6)) : NO_NODE;
        int cells = c.cells ? filled(s, I32(c.keys, c.batches), FORMULA(scattered_cells, c.cells, c.keys)) : NO_NODE;
        build_listed_attention(&s->graph, qkv, mask, sinks, cells,
                               (struct softmax_params){1 / sqrtf((float)c.size), c.max_bias, c.softcap});
    }
}

// Each query has its own few keys, with biases. Every third also has all of the first hundred.
static double sparse_mask(const int64_t at[4], const double *k) {
    (void)k;
    bool open = (at[0] + 5 * at[1]) % 37 == 0 || (at[1] % 3 == 1 && at[0] < 100);
    return open ? (double)-(at[0] % 3) : -INFINITY;
}

static void attend_sparsely(struct scene *s, int heads) {
    enum { QUERIES = 3, KEYS = 300 };
    CASE(s, "FLASH_ATTN_EXT", "heads=%d,sparse_mask", heads) {
        int qkv[3] = {filled(s, F32(16, QUERIES, heads), UNIFORM(-5, 5))};
        qkv[1] = input(s, F16(16, KEYS));
        qkv[2] = input(s, F16(16, KEYS));
        build_listed_attention(&s->graph, qkv, filled(s, F16(KEYS, QUERIES), FORMULA(sparse_mask, 0)), NO_NODE, NO_NODE,
                               (struct softmax_params){.scale = 0.25F});
    }
}

// Layers that share a mask share its summary, unless another mask's comes between them.
static void attend_in_layers(struct scene *s, bool alternate) {
    enum { QUERIES = 70, KEYS = 2100, LAYERS = 3 };
    CASE(s, "FLASH_ATTN_EXT", "layers=%d,masks=%d", LAYERS, 1 + alternate) {
        int masks[2] = {filled(s, F16(KEYS, QUERIES), CAUSAL_MASK(300))};
        masks[1] = alternate ? filled(s, F16(KEYS, QUERIES), CAUSAL_MASK(2000)) : masks[0];
        for (int layer = 0; layer < LAYERS; layer++) {
            int qkv[3] = {filled(s, F32(16, QUERIES, 2), UNIFORM(-5, 5)), input(s, F16(16, KEYS, 2)),
                          input(s, F16(16, KEYS, 2))};
            build_attention(&s->graph, qkv, masks[layer % 2], NO_NODE, (struct softmax_params){.scale = 0.25F});
        }
    }
}

void attention_cases(struct scene *s) {
    attend_sparsely(s, 2);
    attend_sparsely(s, 12);
    CASE(s, "FLASH_ATTN_EXT", "worked") {
        // Scores of 0 and log 3, and a sink of log 4, give weights of 1/8 and 3/8.
        int qkv[3] = {filled(s, F32(2), VALUES(1, 2))};
        qkv[1] = filled(s, F32(2, 2), VALUES(2, -1, 0, 1));
        qkv[2] = filled(s, F32(2, 2), VALUES(8, 16, 80, -8));
        int sink = filled(s, F32(1), VALUES(log(4)));
        struct softmax_params params = {.scale = logf(3) / 2};
        expect_answer(s, build_attention(&s->graph, qkv, NO_NODE, sink, params), VALUES(31, -1));
    }
    ATTEND(s, .size = 128, .queries = 1, .keys = 256, .heads = 8);
    ATTEND(s, .size = 128, .queries = 1, .keys = 2051, .heads = 8);
    ATTEND(s, .size = 128, .queries = 17, .keys = 113, .heads = 8);
    ATTEND(s, .size = 64, .queries = 3, .keys = 77, .heads = 9, .kv_heads = 3, .batches = 2, .sinks = true);
    ATTEND(s, .size = 64, .queries = 65, .keys = 130, .heads = 6, .max_bias = 8, .softcap = 3);
    ATTEND(s, .size = 64, .queries = 40, .keys = 192);
    ATTEND(s, .size = 64, .queries = 130, .keys = 300, .kv_heads = 1, .k_type = TYPE(SINTER_F32),
           .v_type = TYPE(SINTER_Q8_0));
    ATTEND(s, .size = 256, .queries = 2, .keys = 40, .softcap = 3);
    ATTEND(s, .size = 40, .v_size = 22, .queries = 5, .keys = 7, .kv_heads = 4, .unmasked = true,
           .k_type = TYPE(SINTER_BF16), .v_type = TYPE(SINTER_F32), .arrangement = UNALIGNED);
    ATTEND(s, .size = 64, .queries = 4, .keys = 96, .k_type = TYPE(SINTER_Q8_0), .v_type = TYPE(SINTER_Q4_0));
    ATTEND(s, .size = 64, .queries = 1, .keys = 256, .batches = 3, .cells = 500);
    ATTEND(s, .size = 64, .queries = 2, .keys = 700, .batches = 2, .cells = 1001, .sinks = true);
    ATTEND(s, .size = 64, .queries = 40, .keys = 192, .batches = 2, .cells = 300);
    ATTEND(s, .size = 64, .queries = 130, .keys = 160, .kv_heads = 1, .batches = 2, .cells = 200,
           .k_type = TYPE(SINTER_Q8_0));
    ATTEND(s, .size = 64, .queries = 1, .keys = 600, .k_type = TYPE(SINTER_F8_E4M3));
    ATTEND(s, .size = 128, .queries = 1, .keys = 1100, .k_type = TYPE(SINTER_Q8_0), .v_type = TYPE(SINTER_Q4_0));
    ATTEND(s, .size = 64, .queries = 33, .keys = 100, .k_type = TYPE(SINTER_F8_E4M3), .v_type = TYPE(SINTER_F16));
    ATTEND(s, .size = 320, .v_size = 256, .queries = 17, .keys = 200, .heads = 5, .kv_heads = 1, .latent = true);
    attend_in_layers(s, false);
    attend_in_layers(s, true);
}

void attention_full_cases(struct scene *s) {
    static const int sizes[] = {1, 32, 64, 72, 80, 96, 128, 160, 256, 512};
    static const int key_counts[] = {1, 31, 32, 33, 255, 257, 1500, 4096};
    static const int both_kernels[] = {1, 35};
    EACH(int, queries, token_counts)
        ATTEND(s, .size = 128, .queries = *queries, .keys = 512, .heads = 8);
    EACH(int, queries, both_kernels) {
        EACH(int, size, sizes)
            ATTEND(s, .size = *size, .queries = *queries, .keys = 100);
        EACH(int, keys, key_counts)
            ATTEND(s, .size = 64, .queries = *queries, .keys = *keys, .unmasked = *keys % 2);
        EACH(sinter_type, type, float_types)
            ATTEND(s, .size = 128, .queries = *queries, .keys = 70, .k_type = type, .sinks = true);
        EACH(sinter_type, type, block_types)
            ATTEND(s, .size = 256, .queries = *queries, .keys = 70, .k_type = type);
        for (enum arrangement arrangement = PADDED; arrangement <= TRANSPOSED; arrangement++)
            ATTEND(s, .size = 64, .queries = *queries, .keys = 50, .batches = 2, .arrangement = arrangement);
        ATTEND(s, .size = 22, .v_size = 36, .queries = 3 * *queries, .keys = 1100, .batches = 2,
               .k_type = TYPE(SINTER_F32));
        ATTEND(s, .size = 64, .queries = 5 * *queries, .keys = 200, .kv_heads = 1, .k_type = TYPE(SINTER_Q8_0));
        ATTEND(s, .size = 576, .v_size = 512, .queries = *queries, .keys = 260, .heads = 16, .kv_heads = 1);
        ATTEND(s, .size = 64, .queries = *queries, .keys = 3000, .heads = 14, .max_bias = 8, .sinks = true);
    }
    static const sinter_type cache_types[] = {SINTER_F16,  SINTER_BF16, SINTER_F8_E4M3, SINTER_Q8_0,  SINTER_Q4_0,
                                              SINTER_Q4_1, SINTER_Q5_0, SINTER_Q5_1,    SINTER_IQ4_NL};
    EACH(sinter_type, type, cache_types) {
        ATTEND(s, .size = 64, .queries = 8, .keys = 700, .k_type = type, .max_bias = 8);
        ATTEND(s, .size = 192, .v_size = 128, .queries = 3, .keys = 555, .batches = 2, .cells = 900, .k_type = type);
        ATTEND(s, .size = 128, .queries = 9, .keys = 600, .heads = 6, .batches = 2, .cells = 700, .k_type = type);
        ATTEND(s, .size = 256, .queries = 1, .keys = 3000, .k_type = type, .sinks = true);
    }
    // Wide heads: one token, a few, and enough to leave a last wave that is split.
    static const int wide_queries[] = {1, 3, 12};
    EACH(int, queries, wide_queries) {
        struct attention_case latent = {576, 512, *queries, 520, .heads = 20, .kv_heads = 1, .latent = true};
        attend(s, latent);
        latent.k_type = TYPE(SINTER_Q8_0);
        attend(s, latent);
        ATTEND(s, .size = 512, .queries = *queries, .keys = 600, .heads = 16, .sinks = true, .softcap = 3);
        ATTEND(s, .size = 288, .v_size = 264, .queries = *queries, .keys = 555, .heads = 7, .kv_heads = 1, .batches = 2,
               .cells = 700, .latent = true, .max_bias = 8);
        ATTEND(s, .size = 64, .v_size = 560, .queries = *queries, .keys = 555, .heads = 10, .unmasked = true);
    }
    ATTEND(s, .size = 576, .v_size = 512, .queries = 512, .keys = 2304, .heads = 20, .kv_heads = 1, .latent = true);
    ATTEND(s, .size = 32, .queries = 110, .keys = 1000, .heads = 5, .kv_heads = 1);
    ATTEND(s, .size = 32, .queries = 300, .keys = 1000, .heads = 2, .unmasked = true);
    // Masks that are summarised.
    ATTEND(s, .size = 16, .queries = 130, .keys = 4104, .heads = 2, .batches = 2);
    ATTEND(s, .size = 16, .queries = 200, .keys = 4001, .heads = 4, .max_bias = 8);
    ATTEND(s, .size = 64, .queries = 512, .keys = 4096, .heads = 32, .kv_heads = 8);
    ATTEND(s, .size = 16, .queries = 128, .keys = 40000, .heads = 128, .kv_heads = 8);
    // Caches that take several rounds: by their length, and by the size of their copy.
    ATTEND(s, .size = 8, .queries = 9, .keys = 9000000, .heads = 1, .kv_heads = 1);
    ATTEND(s, .size = 64, .queries = 128, .keys = 20000, .heads = 64, .kv_heads = 16, .k_type = TYPE(SINTER_Q8_0));
    ATTEND(s, .size = 128, .queries = 1, .keys = 2048, .heads = 32, .kv_heads = 8, .batches = 8, .cells = 16384);
    ATTEND(s, .size = 128, .queries = 300, .keys = 1024, .heads = 8, .batches = 2, .cells = 4096);
    ATTEND(s, .size = 128, .queries = 1, .keys = 32768, .heads = 32, .kv_heads = 8);
    ATTEND(s, .size = 128, .queries = 1, .keys = 32768, .heads = 32, .kv_heads = 8, .k_type = TYPE(SINTER_Q8_0));
    ATTEND(s, .size = 128, .queries = 512, .keys = 1024, .heads = 8);
}
