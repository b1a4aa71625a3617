#include "cpu/patches.h"

#include <string.h>

// For `count` places along one line, from (x, y): every channel's value under one tap.
static void fill_tap(const struct variant *variant, float *panel, const struct patches *patches, int64_t x, int64_t y,
                     int64_t count, int64_t tap) {
    const struct window *window = patches->window;
    const struct operand *image = patches->image;
    int64_t taps = window->size[0] * window->size[1], stride = window->stride[0];
    x = x * stride + tap % window->size[0] * window->dilation[0] - window->pad[0];
    y = y * window->stride[1] + tap / window->size[0] * window->dilation[1] - window->pad[1];
    int64_t first = x < 0 ? divide_up(-x, stride) : 0, end = min64(count, divide_up(image->ne[0] - x, stride));
    if (y < 0 || y >= image->ne[1] || first >= end)
        return;
    int64_t channel = (patches->first_value + taps - 1 - tap) / taps, k = channel * taps + tap - patches->first_value;
    struct run run = {patches->offset + (x + first * stride) * image->stride[0] + y * image->stride[1] +
                          channel * image->stride[2],
                      stride * image->stride[0], end - first};
    float *to = panel + k * variant->panel_rows + first;
    int64_t channels = divide_up(patches->depth - k, taps), pitch = taps * variant->panel_rows;
    if (channels > 0 && run.stride == 1) {
        struct rows from = {element_address(image, run.offset), image->stride[2] * type_info(image->type)->bytes};
        variant->floats[image->type].widen_rows(to, pitch, from, channels, run.count);
        return;
    }
    for (int64_t c = 0; c < channels; c++, run.offset += image->stride[2])
        read_floats(variant, to + c * pitch, image, &run);
}

void fill_patch_panel(const struct variant *variant, float *panel, const struct patches *patches) {
    const struct window *window = patches->window;
    int64_t taps = window->size[0] * window->size[1];
    memset(panel, 0, (size_t)(patches->depth * variant->panel_rows) * sizeof *panel);
    for (int64_t done = 0, count = 0; done < patches->rows; done += count) {
        int64_t x = (patches->first_row + done) % window->places[0],
                y = (patches->first_row + done) / window->places[0];
        count = min64(patches->rows - done, window->places[0] - x);
        for (int64_t i = 0; i < min64(taps, patches->depth); i++)
            fill_tap(variant, panel + done, patches, x, y, count, (patches->first_value + i) % taps);
    }
}
