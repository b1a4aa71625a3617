#include "backend/probe.h"

#include "backend/device.h"
#include "graph/build.h"

#include <math.h>

enum { RESULT_OFFSET = BUFFER_ALIGNMENT };

// x * rms_norm(x) takes a compile, arguments of each size, shared memory and a barrier.
static sinter_status run_probe(struct buffer *buffer, struct graph *graph) {
    const float x[] = {1, 2}, expected[] = {0.632456F, 2.529822F};
    float answer[] = {NAN, NAN};
    struct layout layout = {.type = SINTER_F32, .ne = {2, 1, 1, 1}};
    TRY(layout_make_contiguous(&layout));
    int leaf = graph_leaf(graph, &layout, buffer, 0);
    int result = build_op(graph, OP_MUL, leaf, build_op(graph, OP_RMS_NORM, leaf, NO_NODE, 1e-8F, 0), 0, 0);
    TRY(graph_status(graph));
    graph_name(graph, result, "probe");
    graph->nodes[result].kept = true;
    graph->nodes[result].buffer = buffer;
    graph->nodes[result].home = RESULT_OFFSET;
    TRY(buffer_write(buffer, 0, x, sizeof x));
    TRY(buffer_write(buffer, RESULT_OFFSET, answer, sizeof answer));
    TRY(device_compute(buffer->device, graph, 0, true));
    TRY(buffer_read(buffer, RESULT_OFFSET, answer, sizeof answer));
    if (fabsf(answer[0] - expected[0]) < 1e-4F && fabsf(answer[1] - expected[1]) < 1e-4F)
        return SINTER_OK;
    return FAIL(SINTER_UNAVAILABLE, "its probe kernel gave (%g, %g) instead of (%g, %g)", answer[0], answer[1],
                expected[0], expected[1]);
}

sinter_status probe_device(sinter_device *device) {
    struct buffer *buffer;
    struct graph graph = {0};
    TRY(buffer_new(device, (int64_t)2 * RESULT_OFFSET, &buffer));
    sinter_status status = run_probe(buffer, &graph);
    graph_free(&graph);
    buffer_free(buffer);
    return status;
}
