// IM2COL, or IM2COL_3D, and its product become a convolution, which never stores the patches.
#include "fusion/rewrite.h"

static bool is_matrix(const struct layout *layout) {
    return layout->ne[2] == 1 && layout->ne[3] == 1;
}

// An IM2COL or IM2COL_3D, and the product that takes its patches as source `side`.
struct chain {
    int im2col, product, side;
    bool is_depthwise; // the product is batched, and so can be no other kind
};

// The product must take every patch as a row, and one matrix as its other source.
static const char *find_product(const struct rewriter *rewriter, struct chain *chain) {
    int side = chain->side = sole_reader(rewriter, chain->im2col, 0) == NO_NODE;
    int product = chain->product = sole_reader(rewriter, chain->im2col, side);
    if (product == NO_NODE || node_at(rewriter, product)->op != OP_MUL_MAT ||
        node_at(rewriter, product)->root != product)
        return "the patches are kept, or something besides one MUL_MAT reads them";
    if (forbids_narrowing(rewriter, product))
        return "the product asks for an input of F32";
    const struct layout *made = &node_at(rewriter, chain->im2col)->layout;
    const struct layout *rows = &node_at(rewriter, source_of(rewriter, product, side))->layout;
    const struct layout *kernel = &node_at(rewriter, source_of(rewriter, product, !side))->layout;
    if (!layout_is_contiguous(made) || !layout_is_contiguous(rows) || rows->type != made->type ||
        rows->ne[0] != made->ne[0] || layout_elements(rows) != layout_elements(made))
        return "the product does not take every patch as a row";
    chain->is_depthwise = !is_matrix(rows) || !is_matrix(kernel);
    return is_float(kernel->type) ? NULL : "the kernel is quantised";
}

// The first three dimensions of the new layout share out one of the old, whose stride is `stride`.
static struct layout unfolded(sinter_type type, const int64_t ne[3], int64_t stride, int64_t last_ne, int64_t last_nb) {
    return (struct layout){.type = type,
                           .ne = {ne[0], ne[1], ne[2], last_ne},
                           .nb = {stride, stride * ne[0], stride * ne[0] * ne[1], last_nb}};
}

// IM2COL rounds the image to its own type. A plain cast does that instead, and can join what makes the image.
static void cast_instead(struct rewriter *rewriter, int im2col, int image) {
    struct node *node = node_at(rewriter, im2col);
    struct layout layout = node_at(rewriter, image)->layout;
    layout.type = node->layout.type;
    layout_make_contiguous(&layout);
    if (layout_span(&layout) > layout_span(&node->layout))
        node->buffer = NULL; // it has outgrown its home
    drop_node(rewriter, im2col);
    node->op = OP_CPY;
    node->sources[0] = image;
    node->layout = layout;
}

// This and the next two fill in the convolution and its layout.
static const char *restate_planes(struct rewriter *rewriter, struct chain chain, struct node_request *request,
                                  struct layout *result) {
    bool flat = !request->params.window.is_2d;
    int side = chain.side, matrix = source_of(rewriter, chain.product, !side);
    request->sources[1] = view_of_dims(rewriter, source_of(rewriter, chain.im2col, 1),
                                       flat ? (const int[]){0, -1, 1, 2} : (const int[]){0, 1, 2, 3});
    const int64_t *taps = node_at(rewriter, source_of(rewriter, chain.im2col, 0))->layout.ne;
    const int64_t *ne = node_at(rewriter, chain.im2col)->layout.ne;
    const struct layout *rows = &node_at(rewriter, matrix)->layout, *made = &node_at(rewriter, chain.product)->layout;
    struct layout kernel = unfolded(rows->type, flat ? (const int64_t[]){taps[0], 1, taps[1]} : taps, rows->nb[0],
                                    rows->ne[1], rows->nb[1]);
    struct layout by_image = unfolded(SINTER_F32, flat ? (const int64_t[]){ne[1], 1, ne[2]} : ne + 1, made->nb[side],
                                      made->ne[!side], made->nb[!side]);
    *result = (struct layout){.type = SINTER_F32,
                              .ne = {by_image.ne[0], by_image.ne[1], by_image.ne[3], by_image.ne[2]},
                              .nb = {by_image.nb[0], by_image.nb[1], by_image.nb[3], by_image.nb[2]}};
    request->sources[0] = graph_view(rewriter->graph, matrix, &kernel, 0);
    return why_invalid(rewriter, request);
}

// Hosts take each channel as an image of its own, and multiply its patches by a matrix of one row.
static const char *restate_depthwise(struct rewriter *rewriter, struct chain chain, struct node_request *request,
                                     struct layout *result) {
    const struct node *patches = node_at(rewriter, chain.im2col), *made = node_at(rewriter, chain.product);
    bool flat = !request->params.window.is_2d;
    const int64_t *taps = source_at(rewriter, chain.im2col, 0)->layout.ne, *ne = patches->layout.ne;
    const struct layout rows = source_at(rewriter, chain.product, chain.side)->layout;
    const struct layout filters = source_at(rewriter, chain.product, !chain.side)->layout;
    const struct layout planes = source_at(rewriter, chain.im2col, 1)->layout;
    if (patches->op != OP_IM2COL || taps[flat ? 1 : 2] != 1 || rows.ne[1] != ne[1] * (flat ? 1 : ne[2]) ||
        filters.ne[1] != 1 || filters.ne[2] != rows.ne[2] || filters.ne[3] != 1 || !layout_is_contiguous(&made->layout))
        return "the product is batched, but not as a depthwise convolution's is";
    int64_t pitch = planes.nb[flat ? 2 : 3];
    struct layout kernel = unfolded(filters.type, (const int64_t[]){taps[0], flat ? 1 : taps[1], 1}, filters.nb[0],
                                    rows.ne[2], filters.nb[2]);
    struct layout image = {.type = planes.type,
                           .ne = {planes.ne[0], planes.ne[1], rows.ne[2], rows.ne[3]},
                           .nb = {planes.nb[0], planes.nb[1], pitch, pitch * rows.ne[2]}};
    *result = (struct layout){.type = SINTER_F32, .ne = {ne[1], flat ? 1 : ne[2], rows.ne[2], rows.ne[3]}};
    layout_make_contiguous(result);
    request->op = OP_CONV_2D_DW;
    request->sources[0] = graph_view(rewriter->graph, source_of(rewriter, chain.product, !chain.side), &kernel, 0);
    request->sources[1] = graph_view(rewriter->graph, source_of(rewriter, chain.im2col, 1), &image, 0);
    return NULL;
}

static const char *restate_volume(struct rewriter *rewriter, struct chain chain, struct node_request *request,
                                  struct layout *result) {
    int side = chain.side, matrix = source_of(rewriter, chain.product, !side);
    const int64_t *taps = node_at(rewriter, source_of(rewriter, chain.im2col, 0))->layout.ne;
    const struct layout *rows = &node_at(rewriter, matrix)->layout, *made = &node_at(rewriter, chain.product)->layout;
    if (!layout_is_contiguous(rows))
        return "the kernel is not contiguous";
    struct layout kernel = {.type = rows->type,
                            .ne = {taps[0], taps[1], taps[2], request->params.window.channels * rows->ne[1]}};
    layout_make_contiguous(&kernel);
    *result = unfolded(SINTER_F32, node_at(rewriter, chain.im2col)->layout.ne + 1, made->nb[side], made->ne[!side],
                       made->nb[!side]);
    request->sources[0] = graph_view(rewriter->graph, matrix, &kernel, 0);
    request->sources[1] = source_of(rewriter, chain.im2col, 1);
    const char *refusal = request->sources[0] == NO_NODE ? NULL : volume_refusal(rewriter, request);
    if (!refusal && source_at(rewriter, chain.im2col, 1)->layout.ne[3] != request->params.window.channels)
        return "there is a batch of volumes";
    return refusal ? refusal : why_invalid(rewriter, request);
}

// Zeros on both sides of each plane become the window's own padding.
static void absorb_padding(struct rewriter *rewriter, int im2col) {
    struct node *node = node_at(rewriter, im2col);
    int index = source_at(rewriter, im2col, 1)->root,
        sides = node->op == OP_IM2COL && !node->params.window.is_2d ? 1 : 2;
    const struct node *padded = node_at(rewriter, index);
    const struct pad_params *pad = &padded->params.pad;
    bool suits = padded->op == OP_PAD && !pad->circular && sole_reader(rewriter, index, 1) == im2col &&
                 reads_whole(rewriter, im2col, 1, index) && layout_elements(&source_at(rewriter, index, 0)->layout) &&
                 source_at(rewriter, index, 0)->layout.type == padded->layout.type &&
                 stays_unchanged(rewriter, source_of(rewriter, index, 0), index, im2col);
    for (int d = 0; d < 4; d++)
        suits &= pad->before[d] == pad->after[d] && (d < sides ? pad->before[d] >= 0 : pad->before[d] == 0);
    if (!suits)
        return;
    for (int d = 0; d < sides; d++)
        node->params.window.pad[d] += pad->before[d];
    node->sources[1] = source_of(rewriter, index, 0);
    drop_node(rewriter, index);
}

static int widened(struct rewriter *rewriter, int product, int source) {
    struct layout layout = node_at(rewriter, source)->layout;
    if (layout.type == SINTER_F32)
        return source;
    layout.type = SINTER_F32;
    layout_make_contiguous(&layout);
    return add_copy(rewriter, product, source, &layout);
}

void rewrite_convolution(struct rewriter *rewriter, int im2col) {
    bool is_volume = node_at(rewriter, im2col)->op == OP_IM2COL_3D;
    if ((node_at(rewriter, im2col)->op != OP_IM2COL && !is_volume) || node_at(rewriter, im2col)->root != im2col)
        return;
    struct chain chain = {.im2col = im2col};
    const char *refusal = find_product(rewriter, &chain);
    if (!refusal)
        absorb_padding(rewriter, im2col);
    const struct node patches = *node_at(rewriter, im2col);
    struct layout result;
    struct node_request request = node_request(is_volume ? OP_CONV_3D : OP_CONV_2D);
    struct window_params *window = &request.params.window;
    *window = patches.params.window;
    if (!is_volume && !window->is_2d) {
        window->stride[1] = window->dilation[1] = 1;
        window->pad[1] = 0;
    }
    request.layout = &result;
    if (!refusal)
        refusal = (chain.is_depthwise ? restate_depthwise
                   : is_volume        ? restate_volume
                                      : restate_planes)(rewriter, chain, &request, &result);
    note_rewrite(rewriter, refusal ? im2col : chain.product, REWRITE_CONVOLUTION, refusal);
    if (refusal || rewriter->graph->status != SINTER_OK)
        return;
    int image = request.sources[1], product = chain.product, first_added = rewriter->graph->count;
    if (node_at(rewriter, image)->layout.type == patches.layout.type &&
        stays_unchanged(rewriter, image, im2col, product)) {
        drop_node(rewriter, im2col);
    } else {
        cast_instead(rewriter, im2col, image);
        request.sources[1] = im2col;
    }
    // Its result has its image's type, and the CPU's fast loops take only F32.
    if (chain.is_depthwise) {
        for (int s = 1; s >= 0; s--)
            request.sources[s] = widened(rewriter, product, request.sources[s]);
        precede_with_added(rewriter, product, first_added);
    }
    replace_node(rewriter, product, &request);
}
