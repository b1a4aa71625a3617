// The calls that view, copy, move or generate values.
#include "api/nodes.h"
#include "graph/build.h"

#include <inttypes.h>

static int64_t signed_size(size_t size) {
    return size > INT64_MAX ? INT64_MAX : (int64_t)size;
}

sinter_tensor *sinter_view(sinter_graph *graph, sinter_tensor *x, int64_t ne0, int64_t ne1, int64_t ne2, int64_t ne3,
                           size_t nb1, size_t nb2, size_t nb3, size_t offset) {
    const int64_t ne[] = {ne0, ne1, ne2, ne3}, nb[] = {signed_size(nb1), signed_size(nb2), signed_size(nb3)};
    return BUILD(build_view, NODE(x), ne, nb, signed_size(offset));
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
    return BUILD(build_slice, NODE(x), dim, first, count);
}

sinter_tensor *sinter_reshape(sinter_graph *graph, sinter_tensor *x, int64_t ne0, int64_t ne1, int64_t ne2,
                              int64_t ne3) {
    const int64_t ne[] = {ne0, ne1, ne2, ne3};
    return BUILD(build_reshape, NODE(x), ne);
}

sinter_tensor *sinter_permute(sinter_graph *graph, sinter_tensor *x, int axis0, int axis1, int axis2, int axis3) {
    const int axes[] = {axis0, axis1, axis2, axis3};
    return BUILD(build_permute, NODE(x), axes);
}

sinter_tensor *sinter_transpose(sinter_graph *graph, sinter_tensor *x) {
    return sinter_permute(graph, x, 1, 0, 2, 3);
}

sinter_tensor *sinter_cont(sinter_graph *graph, sinter_tensor *x) {
    return BUILD(build_cont, NODE(x));
}

sinter_tensor *sinter_cast(sinter_graph *graph, sinter_tensor *x, sinter_type type) {
    return BUILD(build_cast, NODE(x), type);
}

sinter_tensor *sinter_copy(sinter_graph *graph, sinter_tensor *x, sinter_tensor *into) {
    return BUILD(build_copy, NODE(x), NODE(into));
}

sinter_tensor *sinter_set_rows(sinter_graph *graph, sinter_tensor *into, sinter_tensor *rows, sinter_tensor *ids) {
    return BUILD(build_set_rows, NODE(into), NODE(rows), NODE(ids));
}

BINARY(get_rows, GET_ROWS)
UNARY(diag, DIAG)

sinter_tensor *sinter_concat(sinter_graph *graph, sinter_tensor *x, sinter_tensor *y, int dim) {
    return ADD(OP_CONCAT, WITH(dim, dim), x, y);
}

sinter_tensor *sinter_repeat(sinter_graph *graph, sinter_tensor *x, int64_t ne0, int64_t ne1, int64_t ne2,
                             int64_t ne3) {
    return ADD_AS(SHAPED_LIKE(x, ne0, ne1, ne2, ne3), OP_REPEAT, NO_PARAMS, x);
}

sinter_tensor *sinter_pad(sinter_graph *graph, sinter_tensor *x, int dim, int64_t before, int64_t after) {
    if (dim < 0 || dim > 3)
        return REFUSE(SINTER_INVALID, "sinter_pad: there is no dimension %d", dim);
    union op_params params = NO_PARAMS;
    params.pad.before[dim] = NARROW(before);
    params.pad.after[dim] = NARROW(after);
    return ADD(OP_PAD, params, x);
}

#define EVERY_END(circular)                                                          \
    WITH(pad, {{NARROW(before0), NARROW(before1), NARROW(before2), NARROW(before3)}, \
               {NARROW(after0), NARROW(after1), NARROW(after2), NARROW(after3)},     \
               circular})

sinter_tensor *sinter_pad_ext(sinter_graph *graph, sinter_tensor *x, int64_t before0, int64_t after0, int64_t before1,
                              int64_t after1, int64_t before2, int64_t after2, int64_t before3, int64_t after3) {
    return ADD(OP_PAD, EVERY_END(false), x);
}

sinter_tensor *sinter_pad_ext_circular(sinter_graph *graph, sinter_tensor *x, int64_t before0, int64_t after0,
                                       int64_t before1, int64_t after1, int64_t before2, int64_t after2,
                                       int64_t before3, int64_t after3) {
    return ADD(OP_PAD, EVERY_END(true), x);
}

sinter_tensor *sinter_pad_reflect_1d(sinter_graph *graph, sinter_tensor *x, int64_t before, int64_t after) {
    return ADD(OP_PAD_REFLECT_1D, WITH(pad, {.before = {NARROW(before)}, .after = {NARROW(after)}}), x);
}

sinter_tensor *sinter_roll(sinter_graph *graph, sinter_tensor *x, int64_t shift0, int64_t shift1, int64_t shift2,
                           int64_t shift3) {
    const int64_t shifts[] = {shift0, shift1, shift2, shift3};
    union op_params params = NO_PARAMS;
    for (int d = 0; d < 4; d++) {
        int64_t shift = shifts[d] % max64(sinter_tensor_ne(x, d), 1);
        params.shifts[d] = (shift < 0 ? -1 : 1) * narrow(graph, __func__, "a shift's size", imaxabs(shift));
    }
    return ADD(OP_ROLL, params, x);
}

sinter_tensor *sinter_tri(sinter_graph *graph, sinter_tensor *x, sinter_triangle triangle) {
    return ADD(OP_TRI, WITH(mode, UP_TO(sinter_triangle, triangle, SINTER_TRI_LOWER)), x);
}

sinter_tensor *sinter_diag_mask_inf(sinter_graph *graph, sinter_tensor *x, int64_t past) {
    return ADD(OP_DIAG_MASK_INF, WITH(past, NARROW(past)), x);
}

sinter_tensor *sinter_diag_mask_zero(sinter_graph *graph, sinter_tensor *x, int64_t past) {
    return ADD(OP_DIAG_MASK_ZERO, WITH(past, NARROW(past)), x);
}

// The node does not read x, which may then be fused away.
sinter_tensor *sinter_fill(sinter_graph *graph, sinter_tensor *x, float value) {
    if (!x)
        return REFUSE(SINTER_INVALID, "sinter_fill: the tensor is NULL");
    struct layout result = x->layout;
    return ADD_AS(&result, OP_FILL, WITH(k, {value}), NULL);
}

sinter_tensor *sinter_arange(sinter_graph *graph, float start, float stop, float step) {
    return ADD(OP_ARANGE, WITH(k, {start, stop, step}), NULL);
}
