// A 3-D convolution becomes a sum of 2-D ones, one for each plane of its kernel, whose batch is the result's planes.
#include "fusion/group.h"
#include "fusion/rewrite.h"

enum { MOST_PLANES = 8 };

// The planes of the result for which a plane of the kernel lies within the volume, rather than its padding.
struct reach {
    int64_t first, count, first_read;
};

static struct reach reach_of(const struct window_params *window, int64_t plane, int64_t volume, int64_t result) {
    int64_t shift = plane * window->dilation[2] - window->pad[2], stride = window->stride[2];
    int64_t first = divide_up(max64(-shift, 0), stride), end = divide_up(max64(volume - shift, 0), stride);
    return (struct reach){first, max64(min64(end, result) - first, 0), first * stride + shift};
}

// A plane of the kernel that reaches every plane of the result, and so can start the sum; or NONE.
static int starting_plane(const struct rewriter *rewriter, const struct node_request *request) {
    const struct layout *volume = &node_at(rewriter, request->sources[1])->layout;
    int64_t planes = node_at(rewriter, request->sources[0])->layout.ne[2], result = request->layout->ne[2];
    for (int plane = 0; plane < planes; plane++)
        if (reach_of(&request->params.window, plane, volume->ne[2], result).count == result)
            return plane;
    return NONE;
}

const char *volume_refusal(const struct rewriter *rewriter, const struct node_request *request) {
    const struct layout *volume = &node_at(rewriter, request->sources[1])->layout;
    if (!layout_elements(volume))
        return "the volume is empty";
    if (volume->ne[3] != request->params.window.channels)
        return "there is a batch of volumes";
    if (node_at(rewriter, request->sources[0])->layout.ne[2] > MOST_PLANES)
        return "the kernel has too many planes";
    return starting_plane(rewriter, request) == NONE ? "every plane of the kernel meets the padding" : NULL;
}

// Dimension 3 becomes dimension 2, and the new dimension 3 is as given.
static struct layout as_planes(const struct layout *volume, int64_t channels, int64_t count, int64_t stride) {
    return (struct layout){.type = volume->type,
                           .ne = {volume->ne[0], volume->ne[1], channels, count},
                           .nb = {volume->nb[0], volume->nb[1], volume->nb[3], stride}};
}

static struct node_request convolve_plane(struct rewriter *rewriter, const struct node_request *whole, int plane,
                                          struct reach reach) {
    const struct window_params *window = &whole->params.window;
    struct layout kernel = node_at(rewriter, whole->sources[0])->layout;
    struct layout volume = node_at(rewriter, whole->sources[1])->layout;
    struct layout taps = as_planes(&kernel, window->channels, whole->layout->ne[3], window->channels * kernel.nb[3]);
    struct layout images =
        as_planes(&volume, window->channels, reach.count, reach.count > 1 ? window->stride[2] * volume.nb[2] : 0);
    struct node_request request = node_request(OP_CONV_2D);
    request.params = whole->params;
    request.sources[0] = graph_view(rewriter->graph, whole->sources[0], &taps, plane * kernel.nb[2]);
    request.sources[1] = graph_view(rewriter->graph, whole->sources[1], &images, reach.first_read * volume.nb[2]);
    return request;
}

void rewrite_volume(struct rewriter *rewriter, int index) {
    if (node_at(rewriter, index)->op != OP_CONV_3D)
        return;
    const struct node node = *node_at(rewriter, index);
    if (node.root != index || !layout_elements(&node_at(rewriter, node.sources[0])->layout))
        return;
    struct node_request whole = {.sources = {source_of(rewriter, index, 0), source_of(rewriter, index, 1)},
                                 .params = node.params,
                                 .layout = &node.layout};
    const char *refusal = volume_refusal(rewriter, &whole);
    if (refusal) {
        note_rewrite(rewriter, index, REWRITE_VOLUME, refusal);
        return;
    }
    int start = starting_plane(rewriter, &whole);
    int64_t planes = node_at(rewriter, whole.sources[0])->layout.ne[2];
    int64_t volume = node_at(rewriter, whole.sources[1])->layout.ne[2], result = node.layout.ne[2];
    struct layout sums = as_planes(&node.layout, node.layout.ne[3], result, node.layout.nb[2]);
    struct node_request request =
        convolve_plane(rewriter, &whole, start, reach_of(&node.params.window, start, volume, result));
    request.layout = &sums;
    refusal = why_invalid(rewriter, &request);
    note_rewrite(rewriter, index, REWRITE_VOLUME, refusal);
    if (refusal)
        return;
    replace_node(rewriter, index, &request);
    int first_added = rewriter->graph->count;
    for (int plane = 0; plane < planes; plane++) {
        struct reach reach = reach_of(&node.params.window, plane, volume, result);
        if (plane == start || !reach.count)
            continue;
        struct node_request term = convolve_plane(rewriter, &whole, plane, reach), sum = node_request(OP_ADD);
        sums.ne[3] = reach.count;
        sum.sources[1] = graph_add(rewriter->graph, &term);
        sum.into = sum.sources[0] = graph_view(rewriter->graph, index, &sums, reach.first * sums.nb[3]);
        graph_name(rewriter->graph, graph_add(rewriter->graph, &sum), node.name);
    }
    follow_with_added(rewriter, index, first_added);
}
