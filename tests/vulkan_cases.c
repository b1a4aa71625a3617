#include "tests/vulkan_cases.h"

#include <math.h>

static double ripple(const int64_t at[4]) {
    return sin((double)(at[0] * at[0] + 7 * at[1] * (at[0] + 1) + at[2]));
}

// Every third row has size k[0], and the others k[1].
static double uneven_rows(const int64_t at[4], const double *k) {
    return ripple(at) * k[at[1] % 3 != 0];
}

static double undoes_uneven_rows(const int64_t at[4], const double *k) {
    return 1 / k[at[0] % 3 != 0];
}

// Keys grow to size k[0], and from number k[1] on were never written.
static double growing_cache(const int64_t at[4], const double *k) {
    return (double)at[1] < k[1] ? ripple(at) * k[0] * exp2(4 * ((double)at[1] / k[1] - 1)) : NAN;
}

// Query 0 sees nothing, and the others a window that leaves whole tiles closed.
static double window(const int64_t at[4], const double *k) {
    return at[1] && at[0] >= 70 + at[1] && (double)at[0] < k[0] ? ripple(at) : -INFINITY;
}

static void weights_of_size(struct scene *s, sinter_type type, double first, double second) {
    CASE(s, "MUL_MAT", "w=%s,sizes=%g+%g", type_info(type)->name, first, second) {
        int w = filled(s, TENSOR(type, 544, 150), FORMULA(uneven_rows, first, second));
        int y = mul_mat(s, w, filled(s, F32(544, 7), FORMULA(uneven_rows, 1e6, 3e6)));
        binary(s, OP_MUL, y, filled(s, F32(150), FORMULA(undoes_uneven_rows, first, second)));
    }
}

static void blocks_of_size(struct scene *s, sinter_type type, double size) {
    CASE(s, "MUL_MAT", "w=%s,size=%g", type_info(type)->name, size) {
        int w = filled(s, TENSOR(type, 544, 70), UNIFORM(-size, size));
        mul_mat(s, w, input(s, F32(544, 7)));
    }
}

static void cache_of_size(struct scene *s, sinter_type type, double size) {
    enum { HEAD = 32, QUERIES = 21, KEYS = 600, WRITTEN = 541 };
    CASE(s, "FLASH_ATTN_EXT", "cache=%s,size=%g", type_info(type)->name, size) {
        int qkv[3] = {filled(s, F32(HEAD, QUERIES, 6), UNIFORM(-1e6, 1e6))};
        for (int i = 1; i < 3; i++)
            qkv[i] = filled(s, TENSOR(type, HEAD, KEYS, 2), FORMULA(growing_cache, size, WRITTEN));
        int mask = filled(s, F16(KEYS, QUERIES), FORMULA(window, WRITTEN));
        int sinks = filled(s, F32(6), UNIFORM(2, 6));
        build_attention(&s->graph, qkv, mask, sinks, (struct softmax_params){(float)(1e-6 / size), 8, 30});
    }
}

// The second image has size k[0], and the others 1.
static double uneven_images(const int64_t at[4], const double *k) {
    return ripple(at) * (at[3] == 1 ? k[0] : 1);
}

static double undoes_uneven_images(const int64_t at[4], const double *k) {
    return at[3] == 1 ? 1 / k[0] : 1;
}

static void image_of_size(struct scene *s, double size) {
    enum { CHANNELS = 43, IMAGES = 3 };
    CASE(s, "CONV_2D", "size=%g", size) {
        int kernel = input(s, F16(3, 3, CHANNELS, 21));
        int image = filled(s, F32(19, 17, CHANNELS, IMAGES), FORMULA(uneven_images, size));
        int y =
            WITH_PARAMS(s, OP_CONV_2D, kernel, image, .window = {.stride = {1, 2}, .pad = {2, 1}, .dilation = {2, 1}});
        binary(s, OP_MUL, y, filled(s, F32(1, 1, 1, IMAGES), FORMULA(undoes_uneven_images, size)));
    }
}

// With enough queries for a narrowed copy, and heads that end within a piece.
static void open_cache_of_sizes(struct scene *s, double keys, double values) {
    enum { K_HEAD = 36, V_HEAD = 20, QUERIES = 135, KEYS = 530 };
    CASE(s, "FLASH_ATTN_EXT", "unmasked,sizes=%g+%g", keys, values) {
        int qkv[3] = {input(s, F32(K_HEAD, QUERIES, 4))};
        qkv[1] = filled(s, F32(K_HEAD, KEYS, 2), UNIFORM(-keys, keys));
        qkv[2] = filled(s, F32(V_HEAD, KEYS, 2), UNIFORM(-values, values));
        build_attention(&s->graph, qkv, NO_NODE, NO_NODE, (struct softmax_params){.scale = (float)(1 / keys)});
    }
}

// k[0] at place k[1] of a row and onwards, and else positive.
static double ends_in(const int64_t at[4], const double *k) {
    return (double)at[0] >= k[1] ? k[0] : 2 + ripple(at);
}

static double last_row_is_nan(const int64_t at[4], const double *k) {
    return (double)at[1] == k[0] ? NAN : ripple(at);
}

static void values_that_are_not_finite(struct scene *s) {
    CASE(s, "MUL_MAT", "infinite,at_a_ragged_end") {
        int w = filled(s, F16(72, 16), FORMULA(ends_in, INFINITY, 71));
        mul_mat(s, w, filled(s, F32(72, 7), UNIFORM(1, 2)));
    }
    CASE(s, "CONV_2D", "infinite,odd_slabs") {
        int kernel = filled(s, F16(1, 1, 32, 9), UNIFORM(1, 2));
        int image = filled(s, F16(7, 5, 32), FORMULA(ends_in, INFINITY, 6));
        WITH_PARAMS(s, OP_CONV_2D, kernel, image, .window = {.stride = {1, 1}, .dilation = {1, 1}});
    }
    CASE(s, "FLASH_ATTN_EXT", "nan_key,seen_by_the_last_query") {
        int qkv[3] = {input(s, F32(16, 20))};
        qkv[1] = filled(s, F16(16, 20), FORMULA(last_row_is_nan, 19));
        qkv[2] = input(s, F16(16, 20));
        int mask = filled(s, F16(20, 20), CAUSAL_MASK(0));
        build_attention(&s->graph, qkv, mask, NO_NODE, (struct softmax_params){.scale = 1});
    }
}

void huge_weights_case(struct scene *s) {
    weights_of_size(s, SINTER_BF16, 1, 1e12);
}

void small_cache_case(struct scene *s) {
    cache_of_size(s, SINTER_F16, 1000);
}

void matrix_cases(struct scene *s) {
    values_that_are_not_finite(s);
    huge_weights_case(s);
    weights_of_size(s, SINTER_BF16, 1, 1e-12);
    blocks_of_size(s, SINTER_Q8_0, 1e6);
    blocks_of_size(s, SINTER_MXFP4, 1e-12);
    CASE(s, "MUL_MAT_GLU", "gate_and_up") {
        int x = input(s, F32(512, 70)), gate = mul_mat(s, weights(s, TENSOR(SINTER_Q4_K, 512, 88)), x);
        binary(s, OP_SWIGLU, gate, mul_mat(s, weights(s, TENSOR(SINTER_Q4_K, 512, 88)), x));
    }
    CASE(s, "MUL_MAT_SIBLINGS", "siblings") {
        static const sinter_type types[] = {SINTER_Q4_K, SINTER_Q4_K, SINTER_Q6_K};
        int x = input(s, F32(512, 9));
        for (int i = 0; i < COUNT_OF(types); i++)
            mul_mat(s, weights(s, TENSOR(types[i], 512, 72 - 23 * i)), x);
    }
    CASE(s, "MUL_MAT", "wide_tiles") {
        int w = weights(s, F16(200, 131));
        mul_mat(s, w, input(s, F32(200, 150)));
    }
    // On three cores, the last of seven tiles is split.
    CASE(s, "MUL_MAT_SIBLINGS", "last_wave") {
        int x = input(s, F32(1024, 6));
        mul_mat(s, weights(s, F16(1024, 141)), x);
        mul_mat(s, weights(s, F16(1024, 557)), x);
    }
    image_of_size(s, 1e9);
    image_of_size(s, 1e-9);
    small_cache_case(s);
    open_cache_of_sizes(s, 1, 1e9);
    open_cache_of_sizes(s, 1e-9, 1);
    // On three cores, the block with the first queries is split.
    CASE(s, "FLASH_ATTN_EXT", "last_wave") {
        int qkv[3] = {input(s, F32(16, 205, 2))};
        for (int i = 1; i < 3; i++)
            qkv[i] = input(s, F32(16, 768));
        build_attention(&s->graph, qkv, NO_NODE, NO_NODE, (struct softmax_params){.scale = -2});
    }
}

void staged_matrix_cases(struct scene *s) {
    matrix_cases(s);
    cache_of_size(s, SINTER_BF16, 1e9);
    cache_of_size(s, SINTER_BF16, 1e-9);
}
