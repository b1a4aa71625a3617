// The calls that add a node. A NULL graph gives NULL, and leaves the message that says why it could not be made.
#include "api/handles.h"
#include "graph/build.h"

#include <inttypes.h>

#define NODE(tensor) node_of(graph, tensor)
#define NARROW(parameter) narrow(graph, __func__, #parameter, parameter)
#define ADD_NODE(builder, ...) (graph ? handle_for(graph, builder(&graph->graph, __VA_ARGS__)) : NULL)

static int64_t signed_size(size_t size) {
    return size > INT64_MAX ? INT64_MAX : (int64_t)size;
}

// Ops hold their parameters in 32 bits.
static int32_t narrow(sinter_graph *graph, const char *call, const char *name, int64_t value) {
    if (value >= 0 && value <= INT32_MAX)
        return (int32_t)value;
    if (graph)
        graph_fail(&graph->graph,
                   FAIL(value < 0 ? SINTER_INVALID : SINTER_UNSUPPORTED, "%s: %s is %" PRId64 ", but must %s", call,
                        name, value, value < 0 ? "not be negative" : "be below 2^31"));
    return 0;
}

// The ops take further modes from ggml hosts, which sinter.h does not promise.
static int32_t known_mode(sinter_graph *graph, const char *type, int32_t mode, bool known) {
    if (graph && !known)
        graph_fail(&graph->graph, FAIL(SINTER_INVALID, "%" PRId32 " is not a %s", mode, type));
    return mode;
}

sinter_tensor *sinter_view(sinter_graph *graph, sinter_tensor *x, int64_t ne0, int64_t ne1, int64_t ne2, int64_t ne3,
                           size_t nb1, size_t nb2, size_t nb3, size_t offset) {
    const int64_t ne[] = {ne0, ne1, ne2, ne3}, nb[] = {signed_size(nb1), signed_size(nb2), signed_size(nb3)};
    return ADD_NODE(build_view, NODE(x), ne, nb, signed_size(offset));
}

static int build_slice(struct graph *graph, int x, int dim, int64_t first, int64_t count) {
    if (x == NO_NODE)
        return graph_fail(graph, FAIL(SINTER_INVALID, "an operand is missing"));
    struct layout layout = graph->nodes[x].layout;
    int block = dim ? 1 : type_info(layout.type)->block;
    if (dim < 0 || dim > 3 || first < 0 || count < 0 || count > layout.ne[dim] - first || first % block)
        return graph_fail(graph, FAIL(SINTER_INVALID,
                                      "slice of '%s': dimension %d has no %" PRId64 " positions from %" PRId64 "%s",
                                      graph->nodes[x].name, dim, count, first, block > 1 ? " in whole blocks" : ""));
    layout.ne[dim] = count;
    return graph_view(graph, x, &layout, layout_elements(&layout) ? first / block * layout.nb[dim] : 0);
}

sinter_tensor *sinter_slice(sinter_graph *graph, sinter_tensor *x, int dim, int64_t first, int64_t count) {
    return ADD_NODE(build_slice, NODE(x), dim, first, count);
}

sinter_tensor *sinter_reshape(sinter_graph *graph, sinter_tensor *x, int64_t ne0, int64_t ne1, int64_t ne2,
                              int64_t ne3) {
    const int64_t ne[] = {ne0, ne1, ne2, ne3};
    return ADD_NODE(build_reshape, NODE(x), ne);
}

sinter_tensor *sinter_permute(sinter_graph *graph, sinter_tensor *x, int axis0, int axis1, int axis2, int axis3) {
    const int axes[] = {axis0, axis1, axis2, axis3};
    return ADD_NODE(build_permute, NODE(x), axes);
}

sinter_tensor *sinter_cont(sinter_graph *graph, sinter_tensor *x) {
    return ADD_NODE(build_cont, NODE(x));
}

sinter_tensor *sinter_cast(sinter_graph *graph, sinter_tensor *x, sinter_type type) {
    return ADD_NODE(build_cast, NODE(x), type);
}

sinter_tensor *sinter_copy(sinter_graph *graph, sinter_tensor *x, sinter_tensor *into) {
    return ADD_NODE(build_copy, NODE(x), NODE(into));
}

sinter_tensor *sinter_concat(sinter_graph *graph, sinter_tensor *x, sinter_tensor *y, int dim) {
    union op_params params = {0};
    params.dim = dim;
    return ADD_NODE(build_with_params, OP_CONCAT, NODE(x), NODE(y), &params, NULL);
}

sinter_tensor *sinter_repeat(sinter_graph *graph, sinter_tensor *x, int64_t ne0, int64_t ne1, int64_t ne2,
                             int64_t ne3) {
    const int64_t ne[] = {ne0, ne1, ne2, ne3};
    union op_params params = {0};
    return ADD_NODE(build_with_params, OP_REPEAT, NODE(x), NO_NODE, &params, ne);
}

static int build_pad(struct graph *graph, int x, int dim, int32_t before, int32_t after) {
    if (dim < 0 || dim > 3)
        return graph_fail(graph, FAIL(SINTER_INVALID, "sinter_pad: there is no dimension %d", dim));
    union op_params params = {0};
    params.pad.before[dim] = before;
    params.pad.after[dim] = after;
    return build_with_params(graph, OP_PAD, x, NO_NODE, &params, NULL);
}

sinter_tensor *sinter_pad(sinter_graph *graph, sinter_tensor *x, int dim, int64_t before, int64_t after) {
    return ADD_NODE(build_pad, NODE(x), dim, NARROW(before), NARROW(after));
}

sinter_tensor *sinter_set_rows(sinter_graph *graph, sinter_tensor *into, sinter_tensor *rows, sinter_tensor *ids) {
    return ADD_NODE(build_set_rows, NODE(into), NODE(rows), NODE(ids));
}

// NOLINTBEGIN(bugprone-macro-parentheses): these define functions
#define BINARY(name, op)                                                                    \
    sinter_tensor *sinter_##name(sinter_graph *graph, sinter_tensor *x, sinter_tensor *y) { \
        return ADD_NODE(build_op, op, NODE(x), NODE(y), 0, 0);                              \
    }
#define UNARY(name, op)                                                   \
    sinter_tensor *sinter_##name(sinter_graph *graph, sinter_tensor *x) { \
        return ADD_NODE(build_op, op, NODE(x), NO_NODE, 0, 0);            \
    }

// NOLINTEND(bugprone-macro-parentheses)

BINARY(get_rows, OP_GET_ROWS)
BINARY(add, OP_ADD)
BINARY(sub, OP_SUB)
BINARY(mul, OP_MUL)
BINARY(div, OP_DIV)
BINARY(swiglu, OP_SWIGLU)
BINARY(geglu, OP_GEGLU)
BINARY(mul_mat, OP_MUL_MAT)
UNARY(tanh, OP_TANH)
UNARY(silu, OP_SILU)
UNARY(gelu, OP_GELU)
UNARY(gelu_erf, OP_GELU_ERF)
UNARY(sigmoid, OP_SIGMOID)
UNARY(sum_rows, OP_SUM_ROWS)

sinter_tensor *sinter_scale(sinter_graph *graph, sinter_tensor *x, float scale, float bias) {
    return ADD_NODE(build_op, OP_SCALE, NODE(x), NO_NODE, scale, bias);
}

sinter_tensor *sinter_rms_norm(sinter_graph *graph, sinter_tensor *x, float eps) {
    return ADD_NODE(build_op, OP_RMS_NORM, NODE(x), NO_NODE, eps, 0);
}

sinter_tensor *sinter_layer_norm(sinter_graph *graph, sinter_tensor *x, float eps) {
    return ADD_NODE(build_op, OP_NORM, NODE(x), NO_NODE, eps, 0);
}

sinter_tensor *sinter_top_k(sinter_graph *graph, sinter_tensor *x, int64_t count) {
    return ADD_NODE(build_top_k, NODE(x), count);
}

sinter_tensor *sinter_mul_mat_id(sinter_graph *graph, sinter_tensor *w, sinter_tensor *x, sinter_tensor *ids) {
    return ADD_NODE(build_with_ids, OP_MUL_MAT_ID, NODE(w), NODE(x), NODE(ids));
}

sinter_tensor *sinter_soft_max(sinter_graph *graph, sinter_tensor *x, sinter_tensor *mask, float scale) {
    struct softmax_params params = {.scale = scale};
    return ADD_NODE(build_soft_max, NODE(x), NODE(mask), NO_NODE, params);
}

sinter_tensor *sinter_rope(sinter_graph *graph, sinter_tensor *x, sinter_tensor *positions, sinter_tensor *freq_factors,
                           int64_t dims, sinter_rope_mode mode, float freq_base) {
    return sinter_rope_scaled(graph, x, positions, freq_factors, dims, mode, 0, freq_base, 1, 0, 1, 0, 0);
}

sinter_tensor *sinter_rope_scaled(sinter_graph *graph, sinter_tensor *x, sinter_tensor *positions,
                                  sinter_tensor *freq_factors, int64_t dims, sinter_rope_mode mode,
                                  int64_t original_context, float freq_base, float freq_scale, float ext_factor,
                                  float attn_factor, float beta_fast, float beta_slow) {
    bool known = mode == SINTER_ROPE_ADJACENT || mode == SINTER_ROPE_NEOX;
    struct rope_params params = {.dims = NARROW(dims),
                                 .mode = known_mode(graph, "sinter_rope_mode", (int32_t)mode, known),
                                 .original_context = NARROW(original_context),
                                 .freq_base = freq_base,
                                 .freq_scale = freq_scale,
                                 .ext_factor = ext_factor,
                                 .attn_factor = attn_factor,
                                 .beta_fast = beta_fast,
                                 .beta_slow = beta_slow};
    return ADD_NODE(build_rope, NODE(x), NODE(positions), NODE(freq_factors), params);
}

sinter_tensor *sinter_attention(sinter_graph *graph, sinter_tensor *q, sinter_tensor *k, sinter_tensor *v,
                                sinter_tensor *mask, float scale, float softcap) {
    if (!graph)
        return NULL;
    const int qkv[] = {NODE(q), NODE(k), NODE(v)};
    struct softmax_params params = {.scale = scale, .softcap = softcap};
    return handle_for(graph, build_attention(&graph->graph, qkv, NODE(mask), NO_NODE, params));
}

sinter_tensor *sinter_conv_2d(sinter_graph *graph, sinter_tensor *w, sinter_tensor *x, int64_t stride0, int64_t stride1,
                              int64_t pad0, int64_t pad1, int64_t dilation0, int64_t dilation1) {
    union op_params params = {0};
    params.window = (struct window_params){.stride = {NARROW(stride0), NARROW(stride1)},
                                           .pad = {NARROW(pad0), NARROW(pad1)},
                                           .dilation = {NARROW(dilation0), NARROW(dilation1)}};
    return ADD_NODE(build_with_params, OP_CONV_2D, NODE(w), NODE(x), &params, NULL);
}

sinter_tensor *sinter_group_norm(sinter_graph *graph, sinter_tensor *x, int64_t groups, float eps) {
    union op_params params = {0};
    params.groups.count = NARROW(groups);
    params.groups.epsilon = eps;
    return ADD_NODE(build_with_params, OP_GROUP_NORM, NODE(x), NO_NODE, &params, NULL);
}

sinter_tensor *sinter_upscale(sinter_graph *graph, sinter_tensor *x, int64_t width, int64_t height,
                              sinter_sampling sampling) {
    const int64_t ne[] = {width, height, sinter_tensor_ne(x, 2), sinter_tensor_ne(x, 3)};
    union op_params params = {0};
    bool known = sampling == SINTER_NEAREST || sampling == SINTER_BILINEAR || sampling == SINTER_BICUBIC;
    params.mode = known_mode(graph, "sinter_sampling", (int32_t)sampling, known);
    return ADD_NODE(build_with_params, OP_UPSCALE, NODE(x), NO_NODE, &params, ne);
}

sinter_tensor *sinter_timestep_embedding(sinter_graph *graph, sinter_tensor *timesteps, int64_t size,
                                         int64_t longest_period) {
    union op_params params = {0};
    params.timesteps.size = NARROW(size);
    params.timesteps.longest_period = NARROW(longest_period);
    return ADD_NODE(build_with_params, OP_TIMESTEP_EMBEDDING, NODE(timesteps), NO_NODE, &params, NULL);
}
