// The calls that work along rows: norms, sums, sorting, products, RoPE and attention.
#include "api/nodes.h"
#include "graph/build.h"

UNARY_WITH_FLOAT(rms_norm, RMS_NORM)
UNARY_WITH_FLOAT(l2_norm, L2_NORM)
UNARY_WITH_FLOAT(layer_norm, NORM)
UNARY(sum_rows, SUM_ROWS)
UNARY(mean, MEAN)
UNARY(cumsum, CUMSUM)
UNARY(sum, SUM)
UNARY(argmax, ARGMAX)
BINARY(count_equal, COUNT_EQUAL)
BINARY(mul_mat, MUL_MAT)
TERNARY(mul_mat_id, MUL_MAT_ID)

sinter_tensor *sinter_argsort(sinter_graph *graph, sinter_tensor *x, sinter_order order) {
    return ADD(OP_ARGSORT, WITH(descending, UP_TO(sinter_order, order, SINTER_DESCENDING)), x);
}

sinter_tensor *sinter_top_k(sinter_graph *graph, sinter_tensor *x, int64_t count) {
    return BUILD(build_top_k, NODE(x), count);
}

sinter_tensor *sinter_soft_max(sinter_graph *graph, sinter_tensor *x, sinter_tensor *mask, float scale) {
    return sinter_soft_max_ext(graph, x, mask, scale, 0, NULL);
}

sinter_tensor *sinter_soft_max_ext(sinter_graph *graph, sinter_tensor *x, sinter_tensor *mask, float scale,
                                   float max_bias, sinter_tensor *sinks) {
    return ADD(OP_SOFT_MAX, WITH(softmax, {scale, max_bias, 0}), x, mask, sinks);
}

sinter_tensor *sinter_solve_tri(sinter_graph *graph, sinter_tensor *a, sinter_tensor *b, int left, int lower,
                                int unit_diagonal) {
    if (!left || !lower || unit_diagonal)
        return REFUSE(SINTER_UNSUPPORTED,
                      "sinter_solve_tri: the matrix must be on the left and lower, with its own diagonal");
    return ADD(OP_SOLVE_TRI, NO_PARAMS, a, b);
}

sinter_tensor *sinter_rope(sinter_graph *graph, sinter_tensor *x, sinter_tensor *positions, sinter_tensor *freq_factors,
                           int64_t dims, sinter_rope_mode mode, float freq_base) {
    return sinter_rope_scaled(graph, x, positions, freq_factors, dims, mode, 0, freq_base, 1, 0, 1, 0, 0);
}

#define ROTATION(known_mode)                                  \
    WITH(rope, {.dims = NARROW(dims),                         \
                .mode = (known_mode),                         \
                .original_context = NARROW(original_context), \
                .freq_base = freq_base,                       \
                .freq_scale = freq_scale,                     \
                .ext_factor = ext_factor,                     \
                .attn_factor = attn_factor,                   \
                .beta_fast = beta_fast,                       \
                .beta_slow = beta_slow})

sinter_tensor *sinter_rope_scaled(sinter_graph *graph, sinter_tensor *x, sinter_tensor *positions,
                                  sinter_tensor *freq_factors, int64_t dims, sinter_rope_mode mode,
                                  int64_t original_context, float freq_base, float freq_scale, float ext_factor,
                                  float attn_factor, float beta_fast, float beta_slow) {
    bool known = mode == SINTER_ROPE_ADJACENT || mode == SINTER_ROPE_NEOX;
    return ADD(OP_ROPE, ROTATION(KNOWN(sinter_rope_mode without sections, mode, known)), x, positions, freq_factors);
}

sinter_tensor *sinter_rope_multi(sinter_graph *graph, sinter_tensor *x, sinter_tensor *positions,
                                 sinter_tensor *freq_factors, int64_t dims, const int sections[4],
                                 sinter_rope_mode mode, int64_t original_context, float freq_base, float freq_scale,
                                 float ext_factor, float attn_factor, float beta_fast, float beta_slow) {
    if (!sections)
        return REFUSE(SINTER_INVALID, "sinter_rope_multi: the sections are NULL");
    bool known = mode == SINTER_ROPE_MROPE || mode == SINTER_ROPE_VISION || mode == SINTER_ROPE_IMROPE;
    union op_params params = ROTATION(KNOWN(sinter_rope_mode with sections, mode, known));
    for (int i = 0; i < 4; i++)
        params.rope.sections[i] = sections[i];
    return ADD(OP_ROPE, params, x, positions, freq_factors);
}

sinter_tensor *sinter_attention(sinter_graph *graph, sinter_tensor *q, sinter_tensor *k, sinter_tensor *v,
                                sinter_tensor *mask, float scale, float softcap) {
    return sinter_flash_attn_ext(graph, q, k, v, mask, scale, 0, softcap, NULL);
}

sinter_tensor *sinter_flash_attn_ext(sinter_graph *graph, sinter_tensor *q, sinter_tensor *k, sinter_tensor *v,
                                     sinter_tensor *mask, float scale, float max_bias, float softcap,
                                     sinter_tensor *sinks) {
    return sinter_flash_attn_ext_rows(graph, q, k, v, mask, NULL, scale, max_bias, softcap, sinks);
}

sinter_tensor *sinter_flash_attn_ext_rows(sinter_graph *graph, sinter_tensor *q, sinter_tensor *k, sinter_tensor *v,
                                          sinter_tensor *mask, sinter_tensor *rows, float scale, float max_bias,
                                          float softcap, sinter_tensor *sinks) {
    return ADD(OP_FLASH_ATTN_EXT, WITH(softmax, {scale, max_bias, softcap}), q, k, v, mask, sinks, rows);
}

sinter_tensor *sinter_lightning_indexer(sinter_graph *graph, sinter_tensor *q, sinter_tensor *keys,
                                        sinter_tensor *weights, sinter_tensor *mask) {
    return ADD(OP_LIGHTNING_INDEXER, NO_PARAMS, q, keys, weights, mask);
}

sinter_tensor *sinter_top_k_mask(sinter_graph *graph, sinter_tensor *mask, sinter_tensor *picks, sinter_tensor *scores,
                                 sinter_tensor *blocks, sinter_tensor *extra) {
    return ADD(OP_TOP_K_MASK, NO_PARAMS, mask, picks, scores, blocks, extra);
}
