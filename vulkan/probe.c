// Drivers differ most in their cooperative matrices, so each opening tries them on a product and on attention.
#include "backend/device.h"
#include "graph/build.h"
#include "vulkan/state.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

// Each is more than a subgroup's share. The weights also serve as keys and values, and the input as queries.
enum { DEPTH = 48, ROWS = 80, COLUMNS = 72 };
static const float score_scale = 1.0F / 16;

struct tensors {
    float weights[ROWS][DEPTH], input[COLUMNS][DEPTH], dots[COLUMNS][ROWS], attended[COLUMNS][DEPTH];
    uint16_t half_weights[ROWS][DEPTH]; // which the kernels on fragments take
};

static int add_leaf(struct graph *graph, struct buffer *buffer, sinter_type type, int64_t rows, size_t offset) {
    struct layout layout = {.type = type, .ne = {DEPTH, rows, 1, 1}};
    return layout_make_contiguous(&layout) == SINTER_OK ? graph_leaf(graph, &layout, buffer, (int64_t)offset) : NO_NODE;
}

static void keep(struct node *node, struct buffer *buffer, size_t offset) {
    node->kept = true;
    node->buffer = buffer;
    node->home = (int64_t)offset;
}

static sinter_status compute(struct buffer *buffer, struct graph *graph, struct tensors *tensors, bool halves) {
    int weights = halves ? add_leaf(graph, buffer, SINTER_F16, ROWS, offsetof(struct tensors, half_weights))
                         : add_leaf(graph, buffer, SINTER_F32, ROWS, offsetof(struct tensors, weights));
    int input = add_leaf(graph, buffer, SINTER_F32, COLUMNS, offsetof(struct tensors, input));
    int dots = build_op(graph, OP_MUL_MAT, weights, input, 0, 0);
    int attended = build_attention(graph, (int[]){input, weights, weights}, NO_NODE, NO_NODE,
                                   (struct softmax_params){.scale = score_scale});
    TRY(graph_status(graph));
    keep(&graph->nodes[dots], buffer, offsetof(struct tensors, dots));
    keep(&graph->nodes[attended], buffer, offsetof(struct tensors, attended));
    TRY(buffer_write(buffer, 0, tensors, sizeof *tensors));
    TRY(device_compute(buffer->device, graph, 0, true));
    return buffer_read(buffer, 0, tensors, sizeof *tensors);
}

static sinter_status check_column(const struct tensors *tensors, int column) {
    float sums[DEPTH] = {0}, total = 0;
    for (int row = 0; row < ROWS; row++) {
        float dot = 0;
        for (int k = 0; k < DEPTH; k++)
            dot += tensors->weights[row][k] * tensors->input[column][k];
        if (!(fabsf(tensors->dots[column][row] - dot) < 0.01F))
            return FAIL(SINTER_UNAVAILABLE, "a product gave %g instead of %g", tensors->dots[column][row], dot);
        float weight = expf(dot * score_scale);
        total += weight;
        for (int k = 0; k < DEPTH; k++)
            sums[k] += weight * tensors->weights[row][k];
    }
    for (int k = 0; k < DEPTH; k++)
        if (!(fabsf(tensors->attended[column][k] - sums[k] / total) < 0.01F))
            return FAIL(SINTER_UNAVAILABLE, "attention gave %g instead of %g", tensors->attended[column][k],
                        sums[k] / total);
    return SINTER_OK;
}

// Halves from -2 to 1.5, whose products and sums are exact.
static void fill(float row[DEPTH], uint32_t *random) {
    for (int k = 0; k < DEPTH; k++) {
        *random = *random * 1664525U + 1013904223U;
        row[k] = (float)(*random >> 29) / 2 - 2;
    }
}

static sinter_status try_matrices(sinter_device *device, struct tensors *tensors, bool halves) {
    *tensors = (struct tensors){0};
    uint32_t random = 1;
    for (int row = 0; row < ROWS + COLUMNS; row++)
        fill(row < ROWS ? tensors->weights[row] : tensors->input[row - ROWS], &random);
    for (int row = 0; row < ROWS; row++)
        for (int k = 0; k < DEPTH; k++)
            tensors->half_weights[row][k] = f32_to_f16(tensors->weights[row][k]);
    struct buffer *buffer;
    struct graph graph = {0};
    TRY(buffer_new(device, sizeof *tensors, &buffer));
    sinter_status status = compute(buffer, &graph, tensors, halves);
    graph_free(&graph);
    buffer_free(buffer);
    for (int column = 0; status == SINTER_OK && column < COLUMNS; column++)
        status = check_column(tensors, column);
    return status;
}

// If this loses the device, the probe that follows every opening reports it.
void vulkan_probe_matrices(sinter_device *device) {
    struct matrix_shape *shape = &device->target.matrix;
    if (!shape->m)
        return;
    struct tensors *tensors = allocate(1, sizeof *tensors);
    if (tensors && shape->fragments && try_matrices(device, tensors, true) != SINTER_OK) {
        log_info("%s: cooperative matrices are not laid out as fragments: %s", device->info.name, sinter_last_error());
        shape->fragments = false;
    }
    struct vulkan_capabilities *can = &((struct vulkan_state *)device->state)->can;
    (void)snprintf(can->matrix_note, sizeof can->matrix_note, "%dx%dx%d%s", shape->m, shape->n, shape->k,
                   shape->fragments ? ", with fragments" : "");
    if (!tensors || try_matrices(device, tensors, false) != SINTER_OK) {
        set_message("their probe failed: %s", sinter_last_error());
        vulkan_forgo_matrices(device, sinter_last_error());
    }
    free(tensors);
}
