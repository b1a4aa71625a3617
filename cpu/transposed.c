// A task owns some planes of the result. For a panel of pixels it multiplies out every tap of those planes' filters,
// and adds each product where it lands. A sum's order is then the same however the planes are shared out.
#include "cpu/transposed.h"

#include "cpu/access.h"

#include <string.h>

enum { DEPTH = 64, COLUMNS = 192 }; // the channels, and the taps of all planes, that one multiplication takes

// An operand as a row for each channel.
struct by_channel {
    const struct operand *operand;
    struct index_map row;
    int64_t step;
};

struct transposed {
    const struct job *job;
    struct transposed_scratch scratch;
    struct by_channel kernel, image; // each plane's taps in turn; the pixels
    int64_t size[2], from[2], to[2]; // the width and height of the kernel, the image and the result
    int64_t stride, channels, planes, planes_per_task, tasks_per_image;
};

struct stretch {
    int64_t first, count;
};

static void read_channels(const struct variant *variant, float *values, int64_t pitch, const struct by_channel *from,
                          int64_t offset, struct stretch channels, struct stretch along) {
    for (int64_t done = 0; done < along.count;) {
        struct run run = run_at(&from->row, along.first + done, along.count - done);
        run.offset += offset + channels.first * from->step;
        struct rows rows = {element_address(from->operand, run.offset),
                            from->step * type_info(from->operand->type)->bytes};
        if (run.stride == 1)
            variant->floats[from->operand->type].widen_rows(values + done, pitch, rows, channels.count, run.count);
        for (int64_t c = 0; run.stride != 1 && c < channels.count; c++, run.offset += from->step)
            read_floats(variant, values + c * pitch + done, from->operand, &run);
        done += run.count;
    }
}

// A column is one tap of one plane.
static void add_products(const struct transposed *t, float *planes, const float *sums, struct stretch pixels,
                         struct stretch columns) {
    int64_t taps = t->size[0] * t->size[1], pitch = t->job->variant->panel_rows;
    int64_t plane = columns.first / taps, down = columns.first % taps / t->size[0], right = columns.first % t->size[0];
    int64_t first_x = pixels.first % t->from[0], first_y = pixels.first / t->from[0];
    for (int64_t c = 0; c < columns.count; c++, sums += pitch) {
        float *corner = planes + (plane * t->to[1] + down) * t->to[0] + right;
        int64_t x = first_x, y = first_y;
        right = right + 1 < t->size[0] ? right + 1 : 0;
        down = right ? down : down + 1 < t->size[1] ? down + 1 : 0;
        plane += !right && !down;
        for (int64_t done = 0, count = 0; done < pixels.count; done += count, x = 0, y++) {
            float *line = corner + (y * t->to[0] + x) * t->stride;
            count = min64(pixels.count - done, t->from[0] - x);
            for (int64_t i = 0; i < count; i++)
                line[i * t->stride] += sums[done + i];
        }
    }
}

static void run_task(void *context, int task, int thread) {
    const struct transposed *t = context;
    const struct variant *variant = t->job->variant;
    int64_t image = task / t->tasks_per_image, first = task % t->tasks_per_image * t->planes_per_task;
    int64_t end = min64(first + t->planes_per_task, t->planes), plane = t->to[0] * t->to[1];
    int64_t taps = t->size[0] * t->size[1], all_pixels = t->from[0] * t->from[1], pitch = variant->panel_rows;
    float *planes = (float *)shared_at(t->job, t->scratch.result) + image * t->planes * plane;
    float *panel = private_at(t->job, thread, t->scratch.panel), *sums = private_at(t->job, thread, t->scratch.sums);
    float *filters = private_at(t->job, thread, t->scratch.filters);
    memset(planes + first * plane, 0, (size_t)((end - first) * plane) * sizeof *planes);
    memset(panel, 0, (size_t)(DEPTH * pitch) * sizeof *panel);
    for (int64_t pixel = 0; pixel < all_pixels; pixel += pitch) {
        struct stretch pixels = {pixel, min64(pitch, all_pixels - pixel)};
        for (int64_t column = first * taps; column < end * taps; column += COLUMNS) {
            struct stretch columns = {column, min64(COLUMNS, end * taps - column)};
            memset(sums, 0, (size_t)(columns.count * pitch) * sizeof *sums);
            for (int64_t channel = 0; channel < t->channels; channel += DEPTH) {
                struct stretch channels = {channel, min64(DEPTH, t->channels - channel)};
                read_channels(variant, panel, pitch, &t->image, image * t->image.operand->stride[3], channels, pixels);
                read_channels(variant, filters, COLUMNS, &t->kernel, 0, channels, columns);
                variant->multiply(sums, pitch, panel, channels.count,
                                  (struct columns){filters, COLUMNS, 1, columns.count});
            }
            add_products(t, planes, sums, pixels, columns);
        }
    }
}

struct transposed_scratch transposed_lay_out(struct job *job, const struct step *step) {
    const int64_t *ne = job->group->operands[step->operand].ne;
    struct transposed_scratch scratch;
    scratch.result = claim_floats(&job->shared_bytes, ne[0] * ne[1] * ne[2] * ne[3]);
    scratch.panel = claim_floats(&job->private_bytes, (int64_t)DEPTH * MAX_PANEL_ROWS);
    scratch.filters = claim_floats(&job->private_bytes, (int64_t)DEPTH * COLUMNS);
    scratch.sums = claim_floats(&job->private_bytes, (int64_t)COLUMNS * MAX_PANEL_ROWS);
    return scratch;
}

static struct by_channel by_channel(const struct operand *operand, int channel_dim) {
    struct by_channel rows = {.operand = operand, .step = operand->stride[channel_dim]};
    for (int d = 0; d < channel_dim; d++)
        map_append(&rows.row, operand->ne[d], operand->stride[d]);
    return rows;
}

void transposed_compute(const struct job *job, const struct step *step, struct transposed_scratch scratch) {
    const struct operand *result = &job->group->operands[step->operand], *kernel = result + 1, *image = result + 2;
    int dims = step->op == OP_CONV_TRANSPOSE_2D ? 2 : 1;
    struct transposed t = {.job = job,
                           .scratch = scratch,
                           .kernel = by_channel(kernel, dims + 1),
                           .image = by_channel(image, dims),
                           .stride = step->params.window.stride[0],
                           .channels = image->ne[dims],
                           .planes = result->ne[dims]};
    for (int d = 0; d < 2; d++) {
        t.size[d] = d < dims ? kernel->ne[d] : 1;
        t.from[d] = d < dims ? image->ne[d] : 1;
        t.to[d] = d < dims ? result->ne[d] : 1;
    }
    // Each task reads the whole image, so it takes as many planes as one multiplication can, if that leaves no thread
    // idle.
    int64_t images = result->ne[3], share = divide_up(t.planes * images, job->threads);
    t.planes_per_task = max64(1, min64(share, COLUMNS / (t.size[0] * t.size[1])));
    t.planes_per_task = max64(t.planes_per_task, divide_up(t.planes * images, 1 << 20));
    t.tasks_per_image = divide_up(t.planes, t.planes_per_task);
    pool_run(job->pool, (int)(t.tasks_per_image * images), run_task, &t);
}
