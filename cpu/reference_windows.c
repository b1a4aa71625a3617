// What pooling and the convolutions mean.
#include "cpu/reference_job.h"

#include <float.h>
#include <math.h>

static bool is_inside(struct reference_tensor tensor, const int64_t at[4]) {
    for (int d = 0; d < 4; d++)
        if (at[d] < 0 || at[d] >= tensor.layout->ne[d])
            return false;
    return true;
}

static double padded(struct reference_tensor tensor, const int64_t at[4]) {
    return is_inside(tensor, at) ? host_get(tensor, at) : 0;
}

static int64_t under(const struct job *job, int d, int64_t place, int64_t tap) {
    const struct window_params *window = &job->node->params.window;
    return place * window->stride[d] + tap * window->dilation[d] - window->pad[d];
}

static double pooled(const struct job *job, const int64_t at[4]) {
    const struct window_params *window = &job->node->params.window;
    bool flat = job->node->op == OP_POOL_1D;
    int64_t size = (int64_t)window->size[0] * (flat ? 1 : window->size[1]), seen = 0;
    double sum = 0, largest = -FLT_MAX;
    for (int64_t tap = 0; tap < size; tap++) {
        const int64_t *pixel = AT(under(job, 0, at[0], 0) + tap % window->size[0],
                                  flat ? at[1] : under(job, 1, at[1], 0) + tap / window->size[0], at[2], at[3]);
        if (!is_inside(job->sources[0], pixel))
            continue;
        sum += host_get(job->sources[0], pixel);
        largest = fmax(largest, host_get(job->sources[0], pixel));
        seen++;
    }
    return window->averages ? sum / (double)(flat ? max64(seen, 1) : size) : largest;
}

// Element `index` of the patch at `place` of image `image`, as a kernel of `dims` spatial dimensions lays it out.
static double patch_value(const struct job *job, int dims, int64_t index, const int64_t place[3], int64_t image) {
    int64_t pixel[4] = {0};
    for (int d = 0; d < dims; d++) {
        pixel[d] = under(job, d, place[d], index % job->sources[0].layout->ne[d]);
        index /= job->sources[0].layout->ne[d];
    }
    pixel[dims] = dims == 3 ? image * job->node->params.window.channels + index : index;
    if (dims < 3)
        pixel[dims + 1] = image;
    return padded(job->sources[1], pixel);
}

// A filter is `count` elements of the kernel. They meet those of a patch from `first` on.
static double filtered(const struct job *job, int dims, const int64_t at[4], int64_t filter, int64_t count,
                       int64_t first, int64_t image) {
    double sum = 0;
    for (int64_t i = 0, tap[4]; i < count; i++) {
        element_at(job->sources[0].layout, filter * count + i, tap);
        sum += host_get(job->sources[0], tap) * patch_value(job, dims, first + i, at, image);
    }
    return sum;
}

// Every pixel of the source scatters a copy of the kernel. This adds up those that reach `at`.
static double scattered(const struct job *job, const int64_t at[4]) {
    struct reference_tensor kernel = job->sources[0], image = job->sources[1];
    const int64_t *ne = image.layout->ne, stride = job->node->params.window.stride[0];
    bool flat = job->node->op == OP_CONV_TRANSPOSE_1D;
    double sum = 0;
    for (int64_t y = 0; y < (flat ? 1 : ne[1]); y++) {
        for (int64_t x = 0; x < ne[0]; x++) {
            for (int64_t c = 0; c < ne[flat ? 1 : 2]; c++) {
                const int64_t *tap =
                    flat ? AT(at[0] - x * stride, at[1], c, 0) : AT(at[0] - x * stride, at[1] - y * stride, at[2], c);
                if (!is_inside(kernel, tap))
                    break;
                sum += host_get(kernel, tap) * host_get(image, flat ? AT(x, c, 0, 0) : AT(x, y, c, at[3]));
            }
        }
    }
    return sum;
}

static double interleaved(const struct job *job, const int64_t at[4]) {
    const struct window_params *window = &job->node->params.window;
    int64_t stride = window->stride[0], across = window->size[0], phases = across * window->size[1];
    double sum = 0;
    for (int64_t phase = 0; phase < phases; phase++) {
        int64_t x = at[0] - phase % across, y = at[1] - phase / across;
        if (x % stride == 0 && y % stride == 0)
            sum += padded(job->sources[0], AT(x / stride, y / stride, at[2] * phases + phase, at[3]));
    }
    return sum;
}

static double overlapped(const struct job *job, const int64_t at[4]) {
    const int64_t *ne = job->sources[0].layout->ne, size = ne[0] / job->node->params.window.channels;
    double sum = 0;
    for (int64_t column = 0; column < ne[1]; column++) {
        int64_t tap = at[0] - under(job, 0, column, 0);
        sum += tap >= 0 && tap < size ? host_get(job->sources[0], AT(at[1] * size + tap, column, 0, 0)) : 0;
    }
    return sum;
}

static double causal(const struct job *job, const int64_t at[4]) {
    double sum = 0;
    for (int64_t i = 0; i < job->sources[1].layout->ne[0]; i++)
        sum +=
            host_get(job->sources[1], AT(i, at[0], 0, 0)) * host_get(job->sources[0], AT(at[1] + i, at[0], at[2], 0));
    return sum;
}

double window_value(const struct job *job, const int64_t at[4]) {
    const struct window_params *window = &job->node->params.window;
    const int64_t *kernel = job->sources[0].layout->ne, plane = kernel[0] * kernel[1];
    switch (job->node->op) {
    case OP_IM2COL:
        return patch_value(job, 1 + window->is_2d, at[0], at + 1, at[2 + window->is_2d]);
    case OP_IM2COL_3D: {
        int64_t depth = job->rows->ne[3] * window->channels / job->sources[1].layout->ne[3];
        return patch_value(job, 3, at[0], AT(at[1], at[2], at[3] % depth, 0), at[3] / depth);
    }
    case OP_CONV_2D:
        return filtered(job, 2, at, at[2], plane * kernel[2], 0, at[3]);
    case OP_CONV_2D_DW:
        return filtered(job, 2, at, at[2], plane, at[2] * plane, at[3]);
    case OP_CONV_3D: {
        int64_t filters = kernel[3] / window->channels;
        return filtered(job, 3, at, at[3] % filters, plane * kernel[2] * window->channels, 0, at[3] / filters);
    }
    case OP_CONV_TRANSPOSE_1D:
    case OP_CONV_TRANSPOSE_2D:
        return scattered(job, at);
    case OP_PHASE_FILTERS: {
        int64_t across = window->size[0], down = window->size[1], phase = at[3] % (across * down);
        return padded(job->sources[0],
                      AT(((kernel[0] - 1) / across - at[0]) * across + phase % across,
                         ((kernel[1] - 1) / down - at[1]) * down + phase / across, at[3] / (across * down), at[2]));
    }
    case OP_INTERLEAVE:
        return interleaved(job, at);
    case OP_COL2IM_1D:
        return overlapped(job, at);
    case OP_SSM_CONV:
        return causal(job, at);
    default:
        return pooled(job, at);
    }
}
