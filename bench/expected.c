#include "bench/expected.h"

#include "harness/timing.h"

enum { SEED = 1 };
#define MOST_REFERENCE_FLOPS 1e8

sinter_status expected_find(struct truth *truth, const struct scene *scene, sinter_device *cpu) {
    if (scene_flops(scene) <= MOST_REFERENCE_FLOPS)
        return truth_find(truth, scene, SEED);
    TRY(truth_start(truth, scene, SEED));
    struct trial trial;
    int last = scene->graph.count - 1;
    sinter_status status = trial_open(&trial, cpu, scene, PLACE_APART, 1);
    if (status == SINTER_OK)
        status = trial_load(&trial, truth);
    if (status == SINTER_OK) {
        struct node *result = &trial.graph.nodes[last];
        // Attention and convolution narrow nothing on the CPU.
        if (op_is_product(result->op))
            result->params.precision.input = PRECISION_F32;
        status = device_compute(cpu, &trial.graph, 0, false);
        if (status == SINTER_OK)
            status = buffer_read(result->buffer, result->home, truth->after[last], layout_span(&result->layout));
    }
    trial_close(&trial);
    return status;
}
