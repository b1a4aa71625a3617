#include "cpu/tap_tables.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
#include "kernels/ops/resampling.kernel"

enum {
    TABLE_SIZE = 2048,
    WIDEST_IMAGE = 4096, // whose row is resampled on the stack
    OUTSIDE = -1,
};

// A window of one or two dimensions is as one of three.
struct volume {
    int dims;
    int64_t size[3], taps, offsets[TABLE_SIZE];
};

// Lists each tap's offset in one channel, for the window that starts at `corner`.
static void list_taps(int64_t *offsets, Call call, const struct volume *volume, const int64_t corner[3], bool clips) {
    const struct operand *image = &call->tensors[SECOND];
    const int32_t *dilation = call->params->window.dilation;
    for (int64_t deep = 0, z = corner[2]; deep < volume->size[2]; deep++, z += dilation[2]) {
        for (int64_t down = 0, y = corner[1]; down < volume->size[1]; down++, y += dilation[1]) {
            bool has_row = (Index)y < (Index)image->ne[1] && (Index)z < (Index)image->ne[2];
            for (int64_t right = 0, x = corner[0]; right < volume->size[0]; right++, x += dilation[0])
                *offsets++ = clips && !(has_row && (Index)x < (Index)image->ne[0])
                                 ? OUTSIDE
                                 : x * image->stride[0] + y * image->stride[1] + z * image->stride[2];
        }
    }
}

static struct volume *measure_volume(struct volume *volume, enum op op, const struct window_params *window,
                                     const struct operand *kernel) {
    volume->dims = op == OP_IM2COL_3D ? 3 : 1 + (window->is_2d != 0);
    volume->taps = 1;
    for (int d = 0; d < 3; d++)
        volume->taps *= volume->size[d] = d < volume->dims ? kernel->ne[d] : 1;
    return volume;
}

static void gather_windows(float *restrict values, Context ctx, Call call, Place at, Index length, Index rows,
                           enum op op) {
    const struct window_params *window = &call->params->window;
    const struct operand *image = &call->tensors[SECOND];
    struct volume volume;
    int64_t clipped[TABLE_SIZE];
    list_taps(volume.offsets, call, measure_volume(&volume, op, window, &call->tensors[FIRST]), (int64_t[3]){0}, false);
    int dims = volume.dims;
    int64_t first_channel = (int64_t)at.i[0] / volume.taps, first_tap = (int64_t)at.i[0] % volume.taps;
    int64_t depth = dims < 3 ? 1 : call->tensors[RESULT].ne[3] / (image->ne[3] / window->channels);
    for (; rows > 0; rows--, at = next_row(ctx, call, at)) {
        int64_t batch = (int64_t)at.i[dims < 3 ? dims + 1 : 3], corner[3] = {0}, shift = 0;
        int64_t places[3] = {(int64_t)at.i[1], (int64_t)at.i[2], dims < 3 ? 0 : batch % depth};
        int64_t start =
            first_channel * image->stride[dims] +
            (dims < 3 ? batch * image->stride[dims + 1] : batch / depth * window->channels * image->stride[3]);
        bool inside = true;
        for (int d = 0; d < dims; d++) {
            corner[d] = places[d] * window->stride[d] - window->pad[d];
            inside &= corner[d] >= 0 && corner[d] + (volume.size[d] - 1) * window->dilation[d] < image->ne[d];
            shift += corner[d] * image->stride[d];
        }
        if (!inside)
            list_taps(clipped, call, &volume, corner, true);
        const float *pixels = (const float *)(const void *)call->starts[SECOND];
        for (int64_t left = (int64_t)length, tap = first_tap; left > 0; tap = 0, start += image->stride[dims]) {
            int64_t end = min64(volume.taps, tap + left);
            left -= end - tap;
            for (; inside && tap < end; tap++)
                *values++ = pixels[start + shift + volume.offsets[tap]];
            for (; tap < end; tap++)
                *values++ = clipped[tap] == OUTSIDE ? 0 : pixels[start + clipped[tap]];
        }
    }
}

static void gather_patches(float *values, Context ctx, Call call, Place at, Index length, Index rows) {
    gather_windows(values, ctx, call, at, length, rows, OP_IM2COL);
}

static void gather_volumes(float *values, Context ctx, Call call, Place at, Index length, Index rows) {
    gather_windows(values, ctx, call, at, length, rows, OP_IM2COL_3D);
}

// UPSCALE without a filter.
static void repeat_samples(float *restrict values, Context ctx, Call call, Place start, Index length, Index rows) {
    bool corners = PARAM(0) & SAMPLE_CORNERS;
    Index offsets[TABLE_SIZE];
    for (Index done = 0, count; done < length; done += count) {
        Place at = start;
        count = SMALLER(length - done, TABLE_SIZE);
        FOR(i, count) {
            at.i[0] = start.i[0] + done + i;
            offsets[i] = nearest(ALONG(0, corners)) * STRIDE(FIRST, 0);
        }
        for (Index r = 0; r < rows; r++, at = next_row(ctx, call, at)) {
            const float *row =
                (const float *)(const void *)call->starts[FIRST] +
                OFFSET(FIRST, 0, nearest(ALONG(1, corners)), nearest(ALONG(2, false)), nearest(ALONG(3, false)));
            FOR(i, count)
                values[r * length + done + i] = row[offsets[i]];
        }
    }
}

// The old samples that make each of some new ones, without those of no weight.
struct filter {
    int count, ends[TABLE_SIZE];
    int32_t places[TABLE_SIZE];
    float weights[TABLE_SIZE];
};

// Returns false if the new sample's taps do not fit.
static bool add_sample(struct filter *filter, Call call, Sample sample, Index size) {
    bool cubic = (PARAM(0) & 0xff) == SAMPLE_CUBIC, smooths = PARAM(0) & SAMPLE_ANTIALIAS;
    float radius = sample_radius(sample, cubic, smooths), total = 0;
    int first = filter->count ? filter->ends[filter->count - 1] : 0, end = first, taps = -(i32)floorf(-radius);
    if (first + 2 * taps > TABLE_SIZE || filter->count == TABLE_SIZE)
        return false;
    for (i32 tap = 1 - taps; tap <= taps; tap++) {
        filter->places[end] = (i32)held_within(sample.whole + tap, size);
        float weight = sample_weight((float)tap - sample.rest, cubic, radius);
        if (weight != 0 && (!smooths || filter->places[end] == sample.whole + tap))
            total += filter->weights[end++] = weight;
    }
    for (int i = first; total > 0 && i < end; i++)
        filter->weights[i] /= total;
    filter->ends[filter->count++] = end;
    return true;
}

// The filter is separable: this blends the old rows into one, between two of their places.
static void blend_rows(float *restrict blend, Context ctx, Call call, Place at, int64_t first, int64_t end) {
    struct filter down;
    down.count = down.ends[0] = 0;
    add_sample(&down, call, sample_at(ALONG(1, PARAM(0) & SAMPLE_CORNERS)), SIZE(FIRST, 1));
    const float *plane = (const float *)(const void *)call->starts[FIRST] +
                         OFFSET(FIRST, 0, 0, nearest(ALONG(2, false)), nearest(ALONG(3, false)));
    int64_t stride = call->tensors[FIRST].stride[0];
    memset(blend + first, 0, (size_t)(end - first) * sizeof *blend);
    for (int tap = 0; tap < down.ends[0]; tap++) {
        const float *row = plane + (Index)down.places[tap] * STRIDE(FIRST, 1);
        for (int64_t i = first; i < end; i++)
            blend[i] += down.weights[tap] * row[i * stride];
    }
}

static void resample(float *restrict values, Context ctx, Call call, Place start, Index length, Index rows) {
    struct filter across;
    float blend[WIDEST_IMAGE];
    for (Index done = 0; done < length; done += (Index)across.count) {
        Place at = start;
        across.count = 0;
        for (at.i[0] += done; at.i[0] < start.i[0] + length; at.i[0]++)
            if (!add_sample(&across, call, sample_at(ALONG(0, PARAM(0) & SAMPLE_CORNERS)), SIZE(FIRST, 0)))
                break;
        int64_t first = (int64_t)SIZE(FIRST, 0), end = 0;
        for (int tap = 0; across.count && tap < across.ends[across.count - 1]; tap++) {
            first = min64(first, across.places[tap]);
            end = max64(end, across.places[tap] + 1);
        }
        for (Index r = 0; r < rows; r++, at = next_row(ctx, call, at)) {
            blend_rows(blend, ctx, call, at, min64(first, end), end);
            for (int i = 0, tap = 0; i < across.count; i++) {
                float sum = 0;
                for (; tap < across.ends[i]; tap++)
                    sum += across.weights[tap] * blend[across.places[tap]];
                values[r * length + done + (Index)i] = sum;
            }
        }
    }
}

// A filter that antialiases is as wide as the image shrinks, each way.
static bool filters_fit(const struct operand *result, const struct operand *image) {
    int64_t most = TABLE_SIZE / 4;
    return image->ne[0] <= min64(WIDEST_IMAGE, most * max64(result->ne[0] - 1, 1)) &&
           image->ne[1] <= most * max64(result->ne[1] - 1, 1);
}

row_filler *find_tabled_filler(const struct step *step, const struct operand *tensors) {
    const struct operand *image = &tensors[step->tensors - 1];
    struct volume volume;
    if (image->type != SINTER_F32 || !image->region.bytes)
        return NULL;
    if (step->op == OP_UPSCALE && (step->params.words[0] & 0xff) == SAMPLE_NEAREST)
        return repeat_samples;
    if (step->op == OP_UPSCALE)
        return filters_fit(&tensors[RESULT], image) ? resample : NULL;
    if ((step->op != OP_IM2COL && step->op != OP_IM2COL_3D) ||
        measure_volume(&volume, step->op, &step->params.window, &tensors[FIRST])->taps > TABLE_SIZE)
        return NULL;
    return step->op == OP_IM2COL ? gather_patches : gather_volumes;
}
