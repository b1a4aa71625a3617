#include "bench/ceilings.h"

#include "harness/timing.h"

#include <math.h>

enum { COPY_BYTES = 512 << 20, SMALLEST_SIDE = 256, LARGEST_SIDE = 4096, SEED = 1 };
// Work that takes this long is large enough, and a slow device is spared the next size.
#define LONG_ENOUGH_SECONDS 0.01

struct probe {
    sinter_device *device;
    sinter_status status;
    double seconds, bytes, flops;
};

// The reference would take minutes, so it is given only the leaves, which come first.
static void time_unchecked(struct scene *scene) {
    struct probe *probe = scene->visitor;
    struct scene leaves = *scene;
    struct truth truth;
    while (leaves.graph.count && leaves.graph.nodes[leaves.graph.count - 1].op != OP_NONE)
        leaves.graph.count--;
    probe->status = truth_find(&truth, &leaves, SEED);
    if (probe->status == SINTER_OK)
        probe->status = time_on_device(probe->device, scene, &truth, true, &probe->seconds);
    probe->bytes = (double)scene_bytes(scene);
    probe->flops = scene_flops(scene);
    truth_free(&truth);
}

// A GEMM grows until it is large enough. A mat-vec has the largest weights, so that its copies are past the caches.
static sinter_status time_product(struct probe *probe, sinter_type type, bool one_column) {
    struct scene scene = {.visit = time_unchecked, .visitor = probe}, *s = &scene;
    probe->seconds = 0;
    for (int side = one_column ? LARGEST_SIDE : SMALLEST_SIDE;
         side <= LARGEST_SIDE && probe->seconds < LONG_ENOUGH_SECONDS; side *= 2) {
        CASE(s, "CEILING", "side=%d", side) {
            int matrix = weights(s, TENSOR(type, side, side));
            mul_mat(s, matrix, input(s, F32(side, one_column ? 1 : side)));
        }
        TRY(probe->status);
    }
    return SINTER_OK;
}

static sinter_status copy_half(void *context) {
    struct buffer *buffer = context;
    return buffer_copy(buffer, buffer->size / 2, buffer, 0, buffer->size / 2);
}

static sinter_status measure_copy(sinter_device *device, double *rate) {
    size_t free_bytes, total_bytes;
    struct buffer *buffer;
    struct timing timing;
    device_memory(device, &free_bytes, &total_bytes);
    TRY(buffer_new(device, min64(COPY_BYTES, min64(device->max_buffer_size, (int64_t)free_bytes) / 2), &buffer));
    sinter_status status = buffer_fill(buffer, 0, 1, buffer->size);
    if (status == SINTER_OK)
        status = time_work(device, copy_half, buffer, &timing);
    if (status == SINTER_OK)
        *rate = (double)buffer->size / timing.seconds;
    buffer_free(buffer);
    return status;
}

sinter_status measure_ceilings(sinter_device *device, struct ceilings *ceilings) {
    static const sinter_type types[] = {SINTER_F16, SINTER_Q8_0};
    struct probe probe = {.device = device};
    *ceilings = (struct ceilings){0};
    TRY(measure_copy(device, &ceilings->bytes));
    for (int i = 0; i < COUNT_OF(types); i++) {
        TRY(time_product(&probe, types[i], true));
        ceilings->bytes = fmax(ceilings->bytes, probe.bytes / probe.seconds);
        TRY(time_product(&probe, types[i], false));
        ceilings->flops = fmax(ceilings->flops, probe.flops / probe.seconds);
    }
    return SINTER_OK;
}
