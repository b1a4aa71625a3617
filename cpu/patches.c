#include "cpu/patches.h"

#include <string.h>

// One tap of the windows along a line: where the first window's falls in the image, and which values it gives.
struct tap {
    int64_t x, y, k, channel;
};

// For `count` places along one line: every channel's value under one tap.
static void fill_tap(const struct variant *variant, float *panel, const struct patches *patches, struct tap tap,
                     int64_t count) {
    const struct window *window = patches->window;
    const struct operand *image = patches->image;
    int64_t taps = window->size[0] * window->size[1], stride = window->stride[0], last_x = tap.x + (count - 1) * stride;
    if (tap.y < 0 || tap.y >= image->ne[1] || last_x < 0 || tap.x >= image->ne[0])
        return;
    int64_t first = tap.x < 0 ? divide_up(-tap.x, stride) : 0;
    int64_t end = last_x < image->ne[0] ? count : divide_up(image->ne[0] - tap.x, stride);
    struct sheet sheet = {{patches->offset + (tap.x + first * stride) * image->stride[0] + tap.y * image->stride[1] +
                               tap.channel * image->stride[2],
                           stride * image->stride[0], end - first},
                          tap.k + taps >= patches->depth ? 1 : divide_up(patches->depth - tap.k, taps),
                          image->stride[2]};
    float *to = panel + tap.k * variant->panel_rows + first;
    int64_t pitch = taps * variant->panel_rows;
    if (sheet.run.stride == 1) {
        struct rows from = {element_address(image, sheet.run.offset), sheet.pitch * type_info(image->type)->bytes};
        variant->floats[image->type].widen_rows(to, pitch, from, sheet.rows, sheet.run.count);
    } else if (image->type == SINTER_F32) {
        read_raw(to, pitch, image, &sheet);
    } else {
        for (int64_t c = 0; first < end && c < sheet.rows; c++, sheet.run.offset += sheet.pitch)
            read_floats(variant, to + c * pitch, image, &sheet.run);
    }
}

void fill_patch_panel(const struct variant *variant, float *panel, const struct patches *patches) {
    const struct window *window = patches->window;
    int64_t taps = window->size[0] * window->size[1], first_tap = patches->first_value % taps;
    int64_t x = patches->first_row % window->places[0], y = patches->first_row / window->places[0];
    int64_t first_right = first_tap % window->size[0], first_down = first_tap / window->size[0],
            first_channel = patches->first_value / taps;
    memset(panel, 0, (size_t)(patches->depth * variant->panel_rows) * sizeof *panel);
    for (int64_t done = 0, count = 0; done < patches->rows; done += count, x = 0, y++) {
        count = min64(patches->rows - done, window->places[0] - x);
        int64_t right = first_right, down = first_down, channel = first_channel;
        for (int64_t k = 0; k < min64(taps, patches->depth); k++) {
            struct tap tap = {x * window->stride[0] + right * window->dilation[0] - window->pad[0],
                              y * window->stride[1] + down * window->dilation[1] - window->pad[1], k, channel};
            fill_tap(variant, panel + done, patches, tap, count);
            right = right + 1 < window->size[0] ? right + 1 : 0;
            down = right ? down : down + 1 < window->size[1] ? down + 1 : 0;
            channel += !right && !down;
        }
    }
}
