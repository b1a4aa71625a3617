#include "cpu/depthwise.h"

#include <string.h>

enum { WIDENED = 256 }; // channels of a tap that is not F32, at a time

static inline __attribute__((always_inline)) void add_terms(float *restrict sums, const float *weights,
                                                            int64_t weight_step, const float *pixels,
                                                            int64_t pixel_step, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        sums[i] += weights[i * weight_step] * pixels[i * pixel_step];
}

// The common steps are spelled out, for the vectoriser.
static void add_tap(float *sums, const float *weights, int64_t weight_step, const float *pixels, int64_t pixel_step,
                    int64_t count) {
    if (weight_step == 0 && pixel_step == 1)
        add_terms(sums, weights, 0, pixels, 1, count);
    else if (weight_step == 0 && pixel_step == 2)
        add_terms(sums, weights, 0, pixels, 2, count);
    else if (weight_step == 1 && pixel_step == 1)
        add_terms(sums, weights, 1, pixels, 1, count);
    else
        add_terms(sums, weights, weight_step, pixels, pixel_step, count);
}

// For contiguous channels. Their runs are short, so the sums stay in registers. Returns how many it did.
static int64_t convolve_channels(float *values, const float *filter, const float *plane, const struct operand *kernel,
                                 const struct operand *image, const struct window_params *window, const int64_t at[4],
                                 int64_t count) {
    enum { HELD = 32 };
    int64_t done = 0, left = at[0] * window->stride[0] - window->pad[0],
            top = at[1] * window->stride[1] - window->pad[1];
    for (; done + HELD <= count; done += HELD) {
        float sums[HELD] = {0};
        for (int64_t right = 0, x = left; right < kernel->ne[0]; right++, x += window->dilation[0])
            for (int64_t down = 0, y = top; x >= 0 && x < image->ne[0] && down < kernel->ne[1];
                 down++, y += window->dilation[1])
                if (y >= 0 && y < image->ne[1])
                    add_terms(sums, filter + right * kernel->stride[0] + down * kernel->stride[1] + done, 1,
                              plane + x * image->stride[0] + y * image->stride[1] + done, 1, HELD);
        memcpy(values + done, sums, sizeof sums);
    }
    return done;
}

// `count` results from `at`, along a row or else along the channels.
static void convolve(const struct variant *variant, float *values, const struct operand *kernel,
                     const struct operand *image, const struct window_params *window, const int64_t at[4],
                     bool along_row, int64_t count) {
    const float *filter = (const void *)element_address(kernel, at[2] * kernel->stride[3]);
    const float *plane = (const float *)element_address(image, at[2] * image->stride[2] + at[3] * image->stride[3]);
    int64_t stride = window->stride[0], width = image->ne[0];
    if (!along_row && kernel->type == SINTER_F32 && kernel->stride[3] == 1 && image->stride[2] == 1) {
        int64_t done = convolve_channels(values, filter, plane, kernel, image, window, at, count);
        if (done == count)
            return;
        values += done, filter += done, plane += done, count -= done;
    }
    memset(values, 0, (size_t)count * sizeof *values);
    for (int64_t right = 0; right < kernel->ne[0]; right++) {
        int64_t x = at[0] * stride + right * window->dilation[0] - window->pad[0], first = 0, end = count;
        if (along_row) {
            first = x < 0 ? divide_up(-x, stride) : 0;
            end = x + (count - 1) * stride < width ? count : divide_up(width - x, stride);
            x += first * stride;
        }
        for (int64_t down = 0; first < end && x >= 0 && x < width && down < kernel->ne[1]; down++) {
            int64_t y = at[1] * window->stride[1] + down * window->dilation[1] - window->pad[1];
            int64_t tap = right * kernel->stride[0] + down * kernel->stride[1];
            if (y < 0 || y >= image->ne[1])
                continue;
            float widened[WIDENED];
            bool widens = kernel->type != SINTER_F32;
            struct run taps = {at[2] * kernel->stride[3] + tap, kernel->stride[3], along_row ? 1 : count};
            if (widens)
                read_floats(variant, widened, kernel, &taps);
            add_tap(values + first, widens ? widened : filter + tap,
                    along_row ? 0
                    : widens  ? 1
                              : taps.stride,
                    plane + x * image->stride[0] + y * image->stride[1],
                    along_row ? stride * image->stride[0] : image->stride[2], end - first);
        }
    }
}

bool run_depthwise(const struct variant *variant, float *values, const struct group *group, const struct step *step,
                   const struct run *run) {
    const struct operand *result = &group->operands[step->operand], *kernel = result + 1, *image = result + 2;
    int dim = run->stride == 1 ? 0 : 2;
    if (image->type != SINTER_F32 || !kernel->region.bytes || !image->region.bytes ||
        (dim && run->stride != result->ne[0] * result->ne[1]))
        return false;
    for (int64_t done = 0, count = 0; done < run->count; done += count) {
        int64_t at[4];
        for (int64_t d = 0, rest = run->offset + done * run->stride; d < 4; rest /= result->ne[d++])
            at[d] = rest % result->ne[d];
        count = min64(run->count - done, result->ne[dim] - at[dim]);
        count = dim && kernel->type != SINTER_F32 ? min64(count, WIDENED) : count;
        convolve(variant, values + done, kernel, image, &step->params.window, at, dim == 0, count);
    }
    return true;
}
