// In-place ops that the host's scheduler parts from the bytes that they write. Each is right, or fails its graph.
#include "tests/plugin/rig.h"

#include <math.h>

enum { LENGTH = 8 };
static const float REFUSED = NAN;

// Weights of 1 draw an op to their back end.
struct stage {
    tensor *ours, *theirs, *input, *ids;
    ggml_backend_buffer_t their_buffer;
};

static struct stage set_stage(struct rig *rig) {
    rig_reset(rig);
    struct stage stage = {.ours = new_row(rig, LENGTH)};
    allocate_all(rig);
    stage.theirs = new_row(rig, LENGTH);
    stage.their_buffer = ggml_backend_alloc_ctx_tensors(rig->context, rig->cpu);
    ggml_backend_buffer_set_usage(rig->buffer, GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
    ggml_backend_buffer_set_usage(stage.their_buffer, GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
    set_all(stage.ours, 1);
    set_all(stage.theirs, 1);
    stage.input = new_row(rig, LENGTH);
    stage.ids = ggml_new_tensor_1d(rig->context, GGML_TYPE_I32, 1);
    ggml_set_input(stage.input);
    ggml_set_input(stage.ids);
    return stage;
}

// Adds 1 to `x` on the device. The input is 5.
static void expect_sum(struct rig *rig, const struct stage *stage, tensor *x, float sum) {
    tensor *y = ggml_add(rig->context, x, stage->ours);
    ggml_set_output(y);
    ggml_build_forward_expand(rig->graph, y);
    ggml_backend_sched_t scheduler = new_scheduler(rig);
    EXPECT(ggml_backend_sched_alloc_graph(scheduler, rig->graph));
    for (int run = 0; run < 2; run++) {
        if (stage->input->buffer)
            set_all(stage->input, 5);
        if (stage->ids->buffer)
            ggml_backend_tensor_memset(stage->ids, 0, 0, sizeof(int32_t));
        rig->errors_expected += isnan(sum) != 0;
        enum ggml_status status = ggml_backend_sched_graph_compute(scheduler, rig->graph);
        EXPECT(isnan(sum) ? status == GGML_STATUS_FAILED : status == GGML_STATUS_SUCCESS && holds(y, sum));
    }
    ggml_backend_sched_free(scheduler);
    ggml_backend_buffer_free(stage->their_buffer);
}

static void the_device_may_write_what_only_it_reads(struct rig *rig) {
    struct stage stage = set_stage(rig);
    expect_sum(rig, &stage, ggml_clamp(rig->context, stage.input, 0, 3), 4);

    stage = set_stage(rig);
    tensor *row = ggml_scale_inplace(rig->context, ggml_get_rows(rig->context, stage.theirs, stage.ids), 2);
    ggml_build_forward_expand(rig->graph, row); // so that the device's work is one slice
    tensor *chain = ggml_scale_inplace(rig->context, ggml_clamp(rig->context, stage.input, 0, 3), 7);
    expect_sum(rig, &stage, ggml_add_inplace(rig->context, chain, row), 24);

    stage = set_stage(rig);
    expect_sum(rig, &stage, ggml_cpy(rig->context, stage.ours, stage.input), 2);

    stage = set_stage(rig);
    expect_sum(rig, &stage, ggml_acc_inplace(rig->context, stage.input, stage.ours, 32, 32, 32, 0), 7);
}

// Each of these readers would be given the values from before the write.
static void no_reader_may_miss_the_write(struct rig *rig) {
    enum { OUTPUT, OUTPUT_OWNER, LATER_VIEW, EARLIER_VIEW, OWNER, ON_THE_CPU, READERS };
    for (int reader = 0; reader < READERS; reader++) {
        struct stage stage = set_stage(rig);
        tensor *written = reader == EARLIER_VIEW ? ggml_reshape_1d(rig->context, stage.input, LENGTH) : stage.input;
        ggml_build_forward_expand(rig->graph, written);
        if (reader == EARLIER_VIEW)
            ggml_build_forward_expand(rig->graph, ggml_sqr(rig->context, stage.theirs));
        tensor *x = ggml_add_inplace(rig->context, written, stage.ours);
        if (reader == OUTPUT || reader == OUTPUT_OWNER)
            ggml_set_output(reader == OUTPUT ? x : stage.input);
        else if (reader == LATER_VIEW)
            x = ggml_reshape_1d(rig->context, x, LENGTH);
        else
            x = ggml_mul(rig->context, x, reader == ON_THE_CPU ? stage.theirs : written);
        expect_sum(rig, &stage, x, REFUSED);
    }
}

// The CPU would follow the device's address, whether the op was declined or drawn away by its weights.
static void the_cpu_is_kept_from_the_devices_bytes(struct rig *rig) {
    struct stage stage = set_stage(rig);
    tensor *x = ggml_mul(rig->context, stage.input, stage.ours);
    expect_sum(rig, &stage, ggml_map_custom1_inplace(rig->context, x, NULL, 1, NULL), REFUSED);

    stage = set_stage(rig);
    x = ggml_mul(rig->context, stage.input, stage.ours);
    expect_sum(rig, &stage, ggml_add_inplace(rig->context, x, stage.theirs), REFUSED);

    stage = set_stage(rig);
    x = ggml_add(rig->context, ggml_mul(rig->context, stage.input, stage.ours), stage.theirs);
    expect_sum(rig, &stage, x, 7);
}

const struct test in_place_tests[] = {
    {"the device may write in place what only it reads", the_device_may_write_what_only_it_reads},
    {"no reader may miss a write in place", no_reader_may_miss_the_write},
    {"the CPU is kept from the device's bytes", the_cpu_is_kept_from_the_devices_bytes},
    {0},
};
