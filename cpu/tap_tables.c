#include "cpu/tap_tables.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
#include "kernels/ops/resampling.kernel"
#include "kernels/ops/windows.kernel"

enum {
    TABLE_SIZE = 2048,
    WIDEST_IMAGE = 4096, // whose row is resampled on the stack
    WIDE_WINDOW = 8,     // whose rows are copied as runs
};

// The taps of a window that fall within the image, along one dimension, and the first's offset there.
struct reach {
    int64_t first, end, offset;
};

FUNCTION struct reach find_reach(Context ctx, Call call, u32 d, Index place) {
    struct reach reach = {0, (int64_t)SIZE(FIRST, d), 0};
    while (reach.end > 0 && TAPPED(d, place, (Index)reach.end - 1) >= SIZE(SECOND, d))
        reach.end--;
    while (reach.first < reach.end && TAPPED(d, place, (Index)reach.first) >= SIZE(SECOND, d))
        reach.first++;
    reach.offset = (int64_t)(TAPPED(d, place, 0) * STRIDE(SECOND, d));
    return reach;
}

// A window of one or two dimensions is as one of three. `offsets` has each tap's, from the first's.
struct volume {
    int64_t size[3], taps, step, pitch, offsets[TABLE_SIZE]; // the step is between taps, and the pitch between channels
};

FUNCTION void list_taps(struct volume *volume, Context ctx, Call call, u32 dims) {
    int64_t steps[3] = {0};
    volume->size[1] = volume->size[2] = 1;
    for (u32 d = 0; d < dims; d++) {
        volume->size[d] = (int64_t)SIZE(FIRST, d);
        steps[d] = (int64_t)((TAPPED(d, 0, 1) - TAPPED(d, 0, 0)) * STRIDE(SECOND, d));
    }
    volume->taps = volume->size[0] * volume->size[1] * volume->size[2];
    int64_t *offset = volume->offsets;
    volume->step = steps[0];
    volume->pitch = (int64_t)STRIDE(SECOND, dims);
    for (int64_t z = 0; z < volume->size[2]; z++)
        for (int64_t y = 0; y < volume->size[1]; y++)
            for (int64_t x = 0; x < volume->size[0]; x++)
                *offset++ = x * steps[0] + y * steps[1] + z * steps[2];
}

// Gives taps `from` to `to` of a channel whose first tap would be at `start`, if they are within reach.
FUNCTION void gather_reached(float *restrict values, const float *pixels, int64_t start, const struct volume *volume,
                             const struct reach reach[3], int64_t from, int64_t to) {
    for (int64_t z = reach[2].first; z < reach[2].end; z++) {
        for (int64_t y = reach[1].first; y < reach[1].end; y++) {
            int64_t line = (z * volume->size[1] + y) * volume->size[0], first = max64(line + reach[0].first, from),
                    end = min64(line + reach[0].end, to);
            if (volume->step == 1 && end - first >= WIDE_WINDOW)
                memcpy(values + (first - from), pixels + (start + volume->offsets[first]),
                       (size_t)(end - first) * sizeof *values);
            else
                for (int64_t tap = first; tap < end; tap++)
                    values[tap - from] = pixels[start + volume->offsets[tap]];
        }
    }
}

FUNCTION void gather_windows(float *restrict values, Context ctx, Call call, Place at, Index length, Index rows,
                             u32 dims) {
    struct volume volume;
    list_taps(&volume, ctx, call, dims);
    const float *pixels = (const float *)(const void *)call->starts[SECOND];
    int64_t first_channel = (int64_t)at.i[0] / volume.taps, first_tap = (int64_t)at.i[0] % volume.taps, start = 0;
    struct reach reach[3] = {{0, 1, 0}, {0, 1, 0}, {0, 1, 0}};
    for (Index row = 0; row < rows; row++, at = next_row(ctx, call, at)) {
        // Along a line of windows, only the first dimension changes.
        if (row == 0 || at.i[1] == 0) {
            Patch patch = patch_at(ctx, call, at, dims);
            start = (int64_t)patch.start + first_channel * volume.pitch;
            for (u32 d = 1; d < dims; d++) {
                reach[d] = find_reach(ctx, call, d, d == 1 ? at.i[2] : patch.depth);
                start += reach[d].offset;
            }
        }
        reach[0] = find_reach(ctx, call, 0, at.i[1]);
        bool whole = volume.step != 1 || volume.size[0] < WIDE_WINDOW;
        for (u32 d = 0; d < dims; d++)
            whole &= reach[d].end - reach[d].first == volume.size[d];
        if (!whole)
            memset(values, 0, length * sizeof *values);
        for (int64_t left = (int64_t)length, tap = first_tap, corner = start + reach[0].offset; left > 0;
             tap = 0, corner += volume.pitch) {
            int64_t end = min64(volume.taps, tap + left);
            // NOLINTBEGIN(clang-analyzer-core.UndefinedBinaryOperatorResult): list_taps() has set every offset
            if (whole)
                for (int64_t i = tap; i < end; i++)
                    values[i - tap] = pixels[corner + volume.offsets[i]];
            else
                gather_reached(values, pixels, corner, &volume, reach, tap, end);
            // NOLINTEND(clang-analyzer-core.UndefinedBinaryOperatorResult)
            left -= end - tap;
            values += end - tap;
        }
    }
}

#define X(dims)                                                                                                    \
    static void gather_windows_##dims(float *values, Context ctx, Call call, Place at, Index length, Index rows) { \
        gather_windows(values, ctx, call, at, length, rows, dims);                                                 \
    }
X(1)
X(2)
X(3)
#undef X

static const float *nearest_plane(Context ctx, Call call, Place at) {
    return (const float *)(const void *)call->starts[FIRST] + OFFSET(FIRST, 0, 0, nearest(ALONG(2)), nearest(ALONG(3)));
}

// UPSCALE without a filter.
static void repeat_samples(float *restrict values, Context ctx, Call call, Place start, Index length, Index rows) {
    Index offsets[TABLE_SIZE];
    for (Index done = 0, count; done < length; done += count) {
        Place at = start;
        const float *plane = nearest_plane(ctx, call, at);
        count = SMALLER(length - done, TABLE_SIZE);
        FOR(i, count) {
            at.i[0] = start.i[0] + done + i;
            offsets[i] = nearest(ALONG(0)) * STRIDE(FIRST, 0);
        }
        for (Index r = 0; r < rows; r++, at = next_row(ctx, call, at)) {
            plane = at.i[1] ? plane : nearest_plane(ctx, call, at);
            const float *row = plane + nearest(ALONG(1)) * STRIDE(FIRST, 1);
            FOR(i, count)
                values[r * length + done + i] = row[offsets[i]];
        }
    }
}

// The old samples that make each of `count` new ones from `first` on, without those of no weight.
struct filter {
    Index first, count;
    int bounds[TABLE_SIZE + 1];
    int32_t places[TABLE_SIZE];
    float weights[TABLE_SIZE];
};

// Takes up to `most` samples along dimension `d`, from `at` on: as many as fit.
static void make_filter(struct filter *filter, Context ctx, Call call, u32 d, Place at, Index most) {
    int end = filter->bounds[0] = 0;
    filter->first = at.i[d];
    for (filter->count = 0; filter->count < SMALLER(most, TABLE_SIZE); at.i[d]++) {
        Sample sample = sample_at(ALONG(d));
        int first = end, taps = last_tap(sample, PARAM(0));
        float total = 0;
        if (first + 2 * taps > TABLE_SIZE)
            return;
        for (i32 tap = 1 - taps; tap <= taps; tap++) {
            filter->places[end] = (i32)held_within(sample.whole + tap, SIZE(FIRST, d));
            total += filter->weights[end] = tap_weight(sample, tap, SIZE(FIRST, d), PARAM(0));
            end += filter->weights[end] != 0;
        }
        for (int i = first; total > 0 && i < end; i++)
            filter->weights[i] /= total; // NOLINT(clang-analyzer-core.uninitialized.Assign): the loop above set it
        filter->bounds[++filter->count] = end;
    }
}

// The filter is separable: this blends the old rows into one, between two of their places.
FUNCTION void blend_rows(float *restrict blend, Call call, const float *plane, const struct filter *down, Index row,
                         int64_t first, int64_t end) {
    int64_t stride = call->tensors[FIRST].stride[0];
    const int *bounds = &down->bounds[row - down->first];
    // NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): a filter has room for at least one sample
    if (bounds[0] == bounds[1])
        memset(blend + first, 0, (size_t)(end - first) * sizeof *blend);
    for (int tap = bounds[0]; tap < bounds[1]; tap++) {
        const float *old = plane + (Index)down->places[tap] * STRIDE(FIRST, 1);
        for (int64_t i = first; i < end; i++)
            blend[i] = (tap == bounds[0] ? 0 : blend[i]) + down->weights[tap] * old[i * stride];
    }
}

static void resample(float *restrict values, Context ctx, Call call, Place start, Index length, Index rows) {
    struct filter across, down;
    float blend[WIDEST_IMAGE];
    down.first = down.count = 0;
    for (Index done = 0; done < length; done += across.count) {
        Place at = start;
        const float *plane = nearest_plane(ctx, call, at);
        at.i[0] += done;
        make_filter(&across, ctx, call, 0, at, length - done);
        int64_t first = (int64_t)SIZE(FIRST, 0), end = 0;
        for (int tap = 0; tap < across.bounds[across.count]; tap++) {
            first = min64(first, across.places[tap]);
            end = max64(end, across.places[tap] + 1);
        }
        for (Index r = 0; r < rows; r++, at = next_row(ctx, call, at)) {
            plane = at.i[1] ? plane : nearest_plane(ctx, call, at);
            if (at.i[1] - down.first >= down.count)
                make_filter(&down, ctx, call, 1, at, SMALLER(rows - r, SIZE(RESULT, 1) - at.i[1]));
            blend_rows(blend, call, plane, &down, at.i[1], min64(first, end), end);
            FOR(i, across.count) {
                float sum = 0;
                for (int tap = across.bounds[i]; tap < across.bounds[i + 1]; tap++)
                    sum += across.weights[tap] * blend[across.places[tap]];
                values[r * length + done + i] = sum;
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
    if (image->type != SINTER_F32 || !image->region.bytes)
        return NULL;
    if (step->op == OP_UPSCALE && (step->params.words[0] & 0xff) == SAMPLE_NEAREST)
        return repeat_samples;
    if (step->op == OP_UPSCALE)
        return filters_fit(&tensors[RESULT], image) ? resample : NULL;
    if (step->op != OP_IM2COL && step->op != OP_IM2COL_3D)
        return NULL;
    int dims = step->op == OP_IM2COL_3D ? 3 : 1 + (step->params.window.is_2d != 0);
    const int64_t *size = tensors[FIRST].ne;
    if (size[0] * (dims > 1 ? size[1] : 1) * (dims > 2 ? size[2] : 1) > TABLE_SIZE)
        return NULL;
    return dims == 1 ? gather_windows_1 : dims == 2 ? gather_windows_2 : gather_windows_3;
}
