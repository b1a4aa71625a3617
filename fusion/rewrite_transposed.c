// A transposed convolution becomes a plain one. The places of its result that are a stride apart meet the same few
// taps, so each such phase is a filter of its own, and the filters' planes are then interleaved.
#include "fusion/rewrite.h"

enum { FEWEST_CHANNELS = 8 };

// A kernel that is no multiple of the stride has a phase for each tap, and their planes overlap. Zeros that filled it
// up would turn an infinite pixel into NaN where it does not reach.
static int64_t count_side_phases(int64_t taps, int64_t stride) {
    return taps % stride ? taps : stride;
}

static const char *transposed_refusal(const struct layout *kernel, const struct layout *image, int64_t stride) {
    enum { MOST_OVERLAPPING_VALUES = 1 << 28 };
    if (kernel->ne[3] < FEWEST_CHANNELS || !kernel->ne[0] || !kernel->ne[1])
        return "there are too few channels or taps to gain";
    bool fits = kernel->ne[0] * kernel->ne[1] < (1 << 30) / kernel->ne[3] &&
                (image->ne[0] + kernel->ne[0]) * (image->ne[1] + kernel->ne[1]) < 1 << 28;
    if (count_side_phases(kernel->ne[0], stride) > stride || count_side_phases(kernel->ne[1], stride) > stride)
        fits &= (double)shape_elements(kernel->ne) / (double)kernel->ne[3] * (double)shape_elements(image->ne) /
                    (double)image->ne[2] <=
                MOST_OVERLAPPING_VALUES;
    return fits ? NULL : "the kernel or the image is too large";
}

static struct layout with_two_sides(struct layout layout, bool flat) {
    if (!flat)
        return layout;
    return (struct layout){.type = layout.type,
                           .ne = {layout.ne[0], 1, layout.ne[1], layout.ne[2]},
                           .nb = {layout.nb[0], layout.nb[1], layout.nb[1], layout.nb[2]}};
}

void rewrite_transposed(struct rewriter *rewriter, int index) {
    const struct node *node = node_at(rewriter, index);
    bool flat = node->op == OP_CONV_TRANSPOSE_1D;
    if ((!flat && node->op != OP_CONV_TRANSPOSE_2D) || node->root != index)
        return;
    struct layout kernel = with_two_sides(source_at(rewriter, index, 0)->layout, flat);
    struct layout image = with_two_sides(source_at(rewriter, index, 1)->layout, flat);
    struct layout result = with_two_sides(node->layout, flat);
    int32_t stride = node->params.window.stride[0];
    const char *refusal = transposed_refusal(&kernel, &image, stride);
    note_rewrite(rewriter, index, REWRITE_TRANSPOSED, refusal);
    if (refusal)
        return;
    struct node_request phases = node_request(OP_PHASE_FILTERS), planes = node_request(OP_CONV_2D);
    phases.params.window.stride[0] = stride;
    for (int d = 0; d < 2; d++) {
        phases.params.window.size[d] = (int32_t)count_side_phases(kernel.ne[d], stride);
        planes.params.window.stride[d] = planes.params.window.dilation[d] = 1;
        planes.params.window.pad[d] = (int32_t)(kernel.ne[d] / phases.params.window.size[d]) - 1;
    }
    int first_added = rewriter->graph->count;
    phases.sources[0] = graph_view(rewriter->graph, source_of(rewriter, index, 0), &kernel, 0);
    planes.sources[0] = add_in_place_of(rewriter, index, &phases);
    planes.sources[1] = graph_view(rewriter->graph, source_of(rewriter, index, 1), &image, 0);
    struct node_request woven = node_request(OP_INTERLEAVE);
    woven.sources[0] = add_in_place_of(rewriter, index, &planes);
    woven.params = phases.params;
    woven.layout = &result;
    precede_with_added(rewriter, index, first_added);
    replace_node(rewriter, index, &woven);
}
