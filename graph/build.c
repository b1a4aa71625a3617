#include "graph/build.h"

#include <string.h>

static bool usable(struct graph *graph, int x) {
    if (graph->status == SINTER_OK && x != NO_NODE)
        return true;
    graph_fail(graph, FAIL(SINTER_INVALID, "an operand is missing"));
    return false;
}

static int refuse_view(struct graph *graph, const char *what, int x, const char *reason) {
    struct text operand = {0};
    node_describe(&graph->nodes[x], &operand);
    set_message("%s of %s: %s", what, operand.failed ? "a tensor" : operand.data, reason);
    text_free(&operand);
    return graph_fail(graph, SINTER_INVALID);
}

int build_view(struct graph *graph, int x, const int64_t ne[4], const int64_t nb123[3], int64_t offset) {
    if (!usable(graph, x))
        return NO_NODE;
    struct layout layout = {.type = graph->nodes[x].layout.type};
    memcpy(layout.ne, ne, sizeof layout.ne);
    memcpy(layout.nb + 1, nb123, 3 * sizeof *nb123);
    layout.nb[0] = type_info(layout.type)->bytes;
    if (offset % layout.nb[0])
        return refuse_view(graph, "view", x, "the offset falls inside an element or block");
    int view = graph_view(graph, x, &layout, offset);
    if (view != NO_NODE && layout_span(&layout) && offset + layout_span(&layout) > layout_span(&graph->nodes[x].layout))
        return refuse_view(graph, "view", x, "the view ends past its parent");
    return view;
}

int build_reshape(struct graph *graph, int x, const int64_t ne[4]) {
    if (!usable(graph, x))
        return NO_NODE;
    const struct layout *old = &graph->nodes[x].layout;
    struct layout layout = {.type = old->type};
    memcpy(layout.ne, ne, sizeof layout.ne);
    if (!layout_is_contiguous(old))
        return refuse_view(graph, "reshape", x, "the tensor is not contiguous");
    if (layout_make_contiguous(&layout) == SINTER_OK && layout_elements(&layout) != layout_elements(old))
        return refuse_view(graph, "reshape", x, "the element counts differ");
    return graph_view(graph, x, &layout, 0);
}

int build_permute(struct graph *graph, int x, const int axes[4]) {
    if (!usable(graph, x))
        return NO_NODE;
    const struct layout *old = &graph->nodes[x].layout;
    struct layout layout = {.type = old->type};
    bool taken[4] = {false};
    for (int d = 0; d < 4; d++) {
        if (axes[d] < 0 || axes[d] > 3 || taken[axes[d]])
            return refuse_view(graph, "permute", x, "the axes must be 0, 1, 2 and 3 in some order");
        taken[axes[d]] = true;
        layout.ne[axes[d]] = old->ne[d];
        layout.nb[axes[d]] = old->nb[d];
    }
    if (is_quantised(old->type) && axes[0] != 0)
        return refuse_view(graph, "permute", x, "the rows of a quantised tensor must stay in dimension 0");
    return graph_view(graph, x, &layout, 0);
}

int build_op(struct graph *graph, enum op op, int x, int y, float k0, float k1) {
    struct node_request request = node_request(op);
    request.sources[0] = x;
    request.sources[1] = y;
    request.params.k[0] = k0;
    request.params.k[1] = k1;
    return graph_add(graph, &request);
}

int build_with_params(struct graph *graph, enum op op, int x, int y, const union op_params *params,
                      const int64_t ne[4]) {
    struct layout layout = {.type =
                                x == NO_NODE || graph->status != SINTER_OK ? SINTER_F32 : graph->nodes[x].layout.type};
    struct node_request request = node_request(op);
    request.sources[0] = x;
    request.sources[1] = y;
    request.params = *params;
    if (ne) {
        memcpy(layout.ne, ne, sizeof layout.ne);
        layout_make_contiguous(&layout); // graph_add reports a bad shape
        request.layout = &layout;
    }
    return graph_add(graph, &request);
}

int build_cast(struct graph *graph, int x, sinter_type type) {
    if (!usable(graph, x))
        return NO_NODE;
    struct layout layout = graph->nodes[x].layout;
    layout.type = type;
    layout_make_contiguous(&layout); // graph_add reports a bad type
    struct node_request request = node_request(OP_CPY);
    request.sources[0] = x;
    request.layout = &layout;
    return graph_add(graph, &request);
}

int build_cont(struct graph *graph, int x) {
    return usable(graph, x) ? build_cast(graph, x, graph->nodes[x].layout.type) : NO_NODE;
}

// A source that shares bytes with the destination is copied first, so that it is read whole before any write.
static int apart_from(struct graph *graph, int x, int into) {
    if (!usable(graph, x) || !usable(graph, into))
        return NO_NODE;
    const struct node *a = &graph->nodes[x], *b = &graph->nodes[into];
    const struct node *a_root = &graph->nodes[a->root], *b_root = &graph->nodes[b->root];
    bool shared = a_root == b_root || (a_root->op == OP_NONE && a_root->buffer && a_root->buffer == b_root->buffer);
    int64_t a_start = a_root->home + a->offset, b_start = b_root->home + b->offset;
    bool overlap = a_start < b_start + layout_span(&b->layout) && b_start < a_start + layout_span(&a->layout);
    return shared && overlap ? build_cont(graph, x) : x;
}

int build_copy(struct graph *graph, int x, int into) {
    struct node_request request = node_request(OP_CPY);
    request.sources[0] = apart_from(graph, x, into);
    request.into = into;
    return graph_add(graph, &request);
}

int build_set_rows(struct graph *graph, int into, int rows, int ids) {
    struct node_request request = node_request(OP_SET_ROWS);
    request.sources[0] = apart_from(graph, rows, into);
    request.sources[1] = ids;
    request.into = into;
    return graph_add(graph, &request);
}

int build_with_ids(struct graph *graph, enum op op, int first, int second, int ids) {
    struct node_request request = node_request(op);
    memcpy(request.sources, (int[]){first, second, ids}, 3 * sizeof(int));
    return graph_add(graph, &request);
}

int build_argsort(struct graph *graph, int x, bool descending) {
    struct node_request request = node_request(OP_ARGSORT);
    request.sources[0] = x;
    request.params.descending = descending;
    return graph_add(graph, &request);
}

int build_top_k(struct graph *graph, int x, int64_t count) {
    if (!usable(graph, x))
        return NO_NODE;
    struct layout layout = graph->nodes[x].layout;
    layout.type = SINTER_I32;
    layout.ne[0] = count;
    layout_make_contiguous(&layout); // graph_add reports a bad count
    struct node_request request = node_request(OP_TOP_K);
    request.sources[0] = x;
    request.layout = &layout;
    return graph_add(graph, &request);
}

int build_soft_max(struct graph *graph, int x, int mask, int sinks, struct softmax_params params) {
    struct node_request request = node_request(OP_SOFT_MAX);
    memcpy(request.sources, (int[]){x, mask, sinks}, 3 * sizeof(int));
    request.params.softmax = params;
    return graph_add(graph, &request);
}

int build_rope(struct graph *graph, int x, int positions, int factors, struct rope_params params) {
    struct node_request request = node_request(OP_ROPE);
    memcpy(request.sources, (int[]){x, positions, factors}, 3 * sizeof(int));
    request.params.rope = params;
    return graph_add(graph, &request);
}

int build_attention(struct graph *graph, const int qkv[3], int mask, int sinks, struct softmax_params params) {
    return build_listed_attention(graph, qkv, mask, sinks, NO_NODE, params);
}

int build_listed_attention(struct graph *graph, const int qkv[3], int mask, int sinks, int cells,
                           struct softmax_params params) {
    struct node_request request = node_request(OP_FLASH_ATTN_EXT);
    memcpy(request.sources, (int[]){qkv[0], qkv[1], qkv[2], mask, sinks, cells}, 6 * sizeof(int));
    request.params.softmax = params;
    return graph_add(graph, &request);
}
