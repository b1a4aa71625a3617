// The calls on images and signals.
#include "api/nodes.h"

#define PAIR(name) .name = {NARROW(name##0), NARROW(name##1)}
#define TRIPLE(name) .name = {NARROW(name##0), NARROW(name##1), NARROW(name##2)}
#define SLIDES_2D PAIR(stride), PAIR(pad), PAIR(dilation)
#define SLIDES_3D TRIPLE(stride), TRIPLE(pad), TRIPLE(dilation), .channels = NARROW(channels)
#define POOLING .averages = UP_TO(sinter_pooling, pooling, SINTER_POOL_AVG)

sinter_tensor *sinter_conv_2d(sinter_graph *graph, sinter_tensor *w, sinter_tensor *x, int64_t stride0, int64_t stride1,
                              int64_t pad0, int64_t pad1, int64_t dilation0, int64_t dilation1) {
    return ADD(OP_CONV_2D, WITH(window, {SLIDES_2D}), w, x);
}

sinter_tensor *sinter_conv_2d_dw(sinter_graph *graph, sinter_tensor *w, sinter_tensor *x, int64_t stride0,
                                 int64_t stride1, int64_t pad0, int64_t pad1, int64_t dilation0, int64_t dilation1) {
    return ADD(OP_CONV_2D_DW, WITH(window, {SLIDES_2D}), w, x);
}

sinter_tensor *sinter_conv_3d(sinter_graph *graph, sinter_tensor *w, sinter_tensor *x, int64_t channels,
                              int64_t stride0, int64_t stride1, int64_t stride2, int64_t pad0, int64_t pad1,
                              int64_t pad2, int64_t dilation0, int64_t dilation1, int64_t dilation2) {
    return ADD(OP_CONV_3D, WITH(window, {SLIDES_3D}), w, x);
}

sinter_tensor *sinter_conv_transpose_1d(sinter_graph *graph, sinter_tensor *w, sinter_tensor *x, int64_t stride,
                                        int64_t pad, int64_t dilation) {
    if (pad != 0 || dilation != 1)
        return REFUSE(SINTER_UNSUPPORTED, "sinter_conv_transpose_1d: the padding must be 0, and the dilation 1");
    return ADD(OP_CONV_TRANSPOSE_1D, WITH(window, {.stride = {NARROW(stride)}}), w, x);
}

sinter_tensor *sinter_conv_transpose_2d_p0(sinter_graph *graph, sinter_tensor *w, sinter_tensor *x, int64_t stride) {
    return ADD(OP_CONV_TRANSPOSE_2D, WITH(window, {.stride = {NARROW(stride)}}), w, x);
}

// The op's rule gives the shape, and the caller the type. If the rule refuses here, it does again when the node is
// added.
static sinter_tensor *patches(sinter_graph *graph, enum op op, union op_params params, sinter_tensor *w,
                              sinter_tensor *x, sinter_type type) {
    struct layout result = {.type = type};
    if (w && x && type_info(type))
        op_table[op].rule(&(struct op_call){op, &params, {&w->layout, &x->layout}}, &result);
    return ADD_AS(&result, op, params, w, x);
}

sinter_tensor *sinter_im2col(sinter_graph *graph, sinter_tensor *w, sinter_tensor *x, int64_t stride0, int64_t stride1,
                             int64_t pad0, int64_t pad1, int64_t dilation0, int64_t dilation1, int is_2d,
                             sinter_type type) {
    return patches(graph, OP_IM2COL, WITH(window, {SLIDES_2D, .is_2d = is_2d != 0}), w, x, type);
}

sinter_tensor *sinter_im2col_3d(sinter_graph *graph, sinter_tensor *w, sinter_tensor *x, int64_t channels,
                                int64_t stride0, int64_t stride1, int64_t stride2, int64_t pad0, int64_t pad1,
                                int64_t pad2, int64_t dilation0, int64_t dilation1, int64_t dilation2,
                                sinter_type type) {
    return patches(graph, OP_IM2COL_3D, WITH(window, {SLIDES_3D}), w, x, type);
}

sinter_tensor *sinter_col2im_1d(sinter_graph *graph, sinter_tensor *x, int64_t stride, int64_t channels, int64_t pad) {
    return ADD(OP_COL2IM_1D,
               WITH(window, {.stride = {NARROW(stride)}, .pad = {NARROW(pad)}, .channels = NARROW(channels)}), x);
}

sinter_tensor *sinter_pool_1d(sinter_graph *graph, sinter_tensor *x, sinter_pooling pooling, int64_t size,
                              int64_t stride, int64_t pad) {
    return ADD(OP_POOL_1D,
               WITH(window, {POOLING, .size = {NARROW(size)}, .stride = {NARROW(stride)}, .pad = {NARROW(pad)}}), x);
}

sinter_tensor *sinter_pool_2d(sinter_graph *graph, sinter_tensor *x, sinter_pooling pooling, int64_t size0,
                              int64_t size1, int64_t stride0, int64_t stride1, int64_t pad0, int64_t pad1) {
    return ADD(OP_POOL_2D, WITH(window, {POOLING, PAIR(size), PAIR(stride), PAIR(pad)}), x);
}

sinter_tensor *sinter_group_norm(sinter_graph *graph, sinter_tensor *x, int64_t groups, float eps) {
    return ADD(OP_GROUP_NORM, WITH(groups, {eps, NARROW(groups)}), x);
}

sinter_tensor *sinter_upscale(sinter_graph *graph, sinter_tensor *x, int64_t width, int64_t height,
                              sinter_sampling sampling) {
    int32_t mode = UP_TO(sinter_sampling, sampling, SINTER_BICUBIC);
    return sinter_interpolate(graph, x, width, height, sinter_tensor_ne(x, 2), sinter_tensor_ne(x, 3), (uint32_t)mode);
}

sinter_tensor *sinter_interpolate(sinter_graph *graph, sinter_tensor *x, int64_t ne0, int64_t ne1, int64_t ne2,
                                  int64_t ne3, uint32_t mode) {
    return ADD_AS(SHAPED_LIKE(x, ne0, ne1, ne2, ne3), OP_UPSCALE, WITH(mode, (int32_t)mode), x);
}

sinter_tensor *sinter_win_part(sinter_graph *graph, sinter_tensor *x, int64_t side) {
    return ADD(OP_WIN_PART, WITH(side, NARROW(side)), x);
}

sinter_tensor *sinter_win_unpart(sinter_graph *graph, sinter_tensor *x, int64_t width, int64_t height, int64_t side) {
    return ADD_AS(SHAPED_LIKE(x, sinter_tensor_ne(x, 0), width, height, 1), OP_WIN_UNPART, WITH(side, NARROW(side)), x);
}

sinter_tensor *sinter_get_rel_pos(sinter_graph *graph, sinter_tensor *table, int64_t queries, int64_t keys) {
    return ADD_AS(SHAPED_LIKE(table, sinter_tensor_ne(table, 0), keys, queries, 1), OP_GET_REL_POS, NO_PARAMS, table);
}

TERNARY(add_rel_pos, ADD_REL_POS)

sinter_tensor *sinter_timestep_embedding(sinter_graph *graph, sinter_tensor *timesteps, int64_t size,
                                         int64_t longest_period) {
    return ADD(OP_TIMESTEP_EMBEDDING, WITH(timesteps, {NARROW(size), NARROW(longest_period)}), timesteps);
}
