// A 3-D convolution becomes a 2-D one. Once a volume's frames follow one another in memory, each with all its channels,
// the frames under the kernel are the channels of one image, and the images of neighbouring results overlap.
#include "fusion/rewrite.h"

enum { MOST_SERIES = 32 };

// A series is the frames of one volume's result that lie a dilation apart. They read only frames as far apart.
static int64_t series_of_a_volume(const struct node_request *request) {
    return min64(request->params.window.dilation[2], request->layout->ne[2]);
}

const char *volume_refusal(const struct rewriter *rewriter, const struct node_request *request) {
    const struct layout *volume = &node_at(rewriter, request->sources[1])->layout;
    const struct layout *kernel = &node_at(rewriter, request->sources[0])->layout;
    const struct window_params *window = &request->params.window;
    if (!layout_elements(volume) || !layout_elements(kernel))
        return "the volume or the kernel is empty";
    if (volume->ne[2] + 2 * (int64_t)window->pad[2] <= (kernel->ne[2] - 1) * window->dilation[2])
        return "the kernel overhangs the volume";
    if (layout_elements(kernel) / kernel->ne[3] * window->channels >= 1 << 30 ||
        request->layout->ne[0] * request->layout->ne[1] >= 1 << 29)
        return "the kernel or the volume is too large";
    return volume->ne[3] / window->channels * series_of_a_volume(request) > MOST_SERIES ? "the batch is too large"
                                                                                        : NULL;
}

// As [width, height, channels of each plane in turn, filters].
static int merge_kernel(struct rewriter *rewriter, int node, int kernel, int64_t channels) {
    struct layout from = node_at(rewriter, kernel)->layout, merged = from;
    merged.ne[2] *= channels;
    merged.ne[3] /= channels;
    layout_make_contiguous(&merged);
    if (!layout_is_contiguous(&from)) {
        layout_make_contiguous(&from);
        kernel = add_copy(rewriter, node, kernel, &from);
    }
    if (from.ne[2] == 1 || channels == 1)
        return graph_view(rewriter->graph, kernel, &merged, 0);
    struct layout by_plane = {.type = from.type,
                              .ne = {from.ne[0] * from.ne[1], channels, from.ne[2], merged.ne[3]},
                              .nb = {merged.nb[0], merged.nb[2] * from.ne[2], merged.nb[2], merged.nb[3]}};
    return add_copy(rewriter, node, graph_view(rewriter->graph, kernel, &by_plane, 0), &merged);
}

static int pad_frames(struct rewriter *rewriter, int node, int volume, int32_t frames) {
    struct node_request request = node_request(OP_PAD);
    request.sources[0] = volume;
    request.params.pad.before[2] = request.params.pad.after[2] = frames;
    return frames ? add_in_place_of(rewriter, node, &request) : volume;
}

static struct layout frame_by_frame(struct layout volume) {
    layout_make_contiguous(&volume);
    volume.nb[3] = volume.nb[2];
    volume.nb[2] = volume.nb[3] * volume.ne[3];
    return volume;
}

// A copy that only the convolution reads, such as the cast of its volume, can be arranged at no cost.
static int arrange_frames(struct rewriter *rewriter, int node, int frames) {
    int root = node_at(rewriter, frames)->root;
    struct layout from = node_at(rewriter, frames)->layout, wanted = frame_by_frame(from);
    struct node *copy = node_at(rewriter, root);
    if (root < rewriter->count && copy->op == OP_CPY && layout_is_contiguous(&copy->layout) &&
        sole_reader(rewriter, root, 1) == node && same_view(node_at(rewriter, frames), copy)) {
        copy->layout = wanted;
        return root;
    }
    return add_copy(rewriter, node, frames, &wanted);
}

// The images for `count` frames of the result, of which the first is `first`.
static int series_images(struct rewriter *rewriter, int node, const struct node_request *whole, int volumes,
                         int64_t volume, int64_t first, int64_t count) {
    const struct window_params *window = &whole->params.window;
    int64_t planes = node_at(rewriter, whole->sources[0])->layout.ne[2], start = first * window->stride[2];
    struct layout layout = node_at(rewriter, volumes)->layout;
    int64_t offset = volume * window->channels * layout.nb[3] + start * layout.nb[2];
    layout.ne[2] = divide_up(layout.ne[2] - start, window->dilation[2]);
    layout.nb[2] *= layout.ne[2] > 1 ? window->dilation[2] : 1;
    layout.ne[3] = window->channels;
    int frames = graph_view(rewriter->graph, volumes, &layout, offset);
    if (planes > 1 && frames != NO_NODE) {
        frames = arrange_frames(rewriter, node, frames);
        layout = frame_by_frame(layout);
    }
    struct layout images = {
        .type = layout.type,
        .ne = {layout.ne[0], layout.ne[1], planes * window->channels, count},
        .nb = {layout.nb[0], layout.nb[1], layout.nb[3], count > 1 ? layout.nb[2] * window->stride[2] : 0}};
    return graph_view(rewriter->graph, frames, &images, 0);
}

void rewrite_volume(struct rewriter *rewriter, int index) {
    if (node_at(rewriter, index)->op != OP_CONV_3D || node_at(rewriter, index)->root != index)
        return;
    const struct node node = *node_at(rewriter, index);
    const struct window_params *window = &node.params.window;
    struct node_request whole = {.sources = {source_of(rewriter, index, 0), source_of(rewriter, index, 1)},
                                 .params = node.params,
                                 .layout = &node.layout};
    const char *refusal = volume_refusal(rewriter, &whole);
    note_rewrite(rewriter, index, REWRITE_VOLUME, refusal);
    if (refusal)
        return;
    int first_added = rewriter->graph->count;
    int64_t batch = source_at(rewriter, index, 1)->layout.ne[3] / window->channels, series = series_of_a_volume(&whole);
    const int64_t *ne = node.layout.ne, *nb = node.layout.nb, filters = ne[3] / batch;
    struct layout result = {
        .type = SINTER_F32, .ne = {ne[0], ne[1], filters}, .nb = {nb[0], nb[1], nb[3], nb[2] * series}};
    struct node_request request = node_request(OP_CONV_2D);
    request.params = node.params;
    request.sources[0] = merge_kernel(rewriter, index, whole.sources[0], window->channels);
    int volumes = pad_frames(rewriter, index, whole.sources[1], window->pad[2]);
    for (int64_t i = 0; i < batch * series && rewriter->graph->status == SINTER_OK; i++) {
        result.ne[3] = divide_up(ne[2] - i % series, series);
        request.sources[1] = series_images(rewriter, index, &whole, volumes, i / series, i % series, result.ne[3]);
        if (batch * series == 1)
            break;
        request.into = graph_view(rewriter->graph, index, &result, i / series * filters * nb[3] + i % series * nb[2]);
        add_in_place_of(rewriter, index, &request);
    }
    if (batch * series == 1) {
        precede_with_added(rewriter, index, first_added);
        request.layout = &result;
        replace_node(rewriter, index, &request);
    } else {
        follow_with_added(rewriter, index, first_added);
        drop_node(rewriter, index);
    }
}
