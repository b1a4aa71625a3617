// The CUDA back end over the stand-in driver, which can fail in ways that a real card will not on demand.
// LD_LIBRARY_PATH must lead to the stand-ins.
#include "backend/async.h"
#include "backend/communicator.h"
#include "backend/device.h"
#include "backend/memory.h"
#include "backend/registry.h"
#include "graph/build.h"
#include "tests/apart.h"
#include "tests/stand_ins/stand_in.h"

#include <dlfcn.h>

static struct stand_in_state *stand_in;

static void a_late_fault_names_its_nodes_and_sticks(void) {
    struct probe_graph probe;
    float y[2];
    CHECK(probe_open(&probe, "cuda0") == SINTER_OK && probe_run(&probe) == SINTER_OK);
    setenv("STAND_IN_KERNELS", "fault", 1);
    CHECK(sinter_graph_compute(probe.graph) == SINTER_OK);
    unsetenv("STAND_IN_KERNELS");
    for (int i = 0; i < 2; i++) {
        CHECK(sinter_tensor_read(probe.y, y, 0, sizeof y) == SINTER_DEVICE_FAILED);
        CHECK(error_mentions("illegal memory access") && error_mentions("RMS_NORM, MUL 'result'"));
    }
    CHECK(sinter_graph_compute(probe.graph) == SINTER_DEVICE_FAILED);
    CHECK(sinter_device_wait(probe.device) == SINTER_DEVICE_FAILED);
    CHECK(!sinter_tensor_new(probe.device, SINTER_F32, 1, 1, 1, 1) && error_mentions("illegal memory access"));
    probe_close(&probe);
    CHECK(stand_in->live_objects == 0);
}

// Freeing waits for the device, and has no status of its own to report.
static void a_fault_seen_while_freeing_is_not_lost(void) {
    struct probe_graph probe;
    CHECK(probe_open(&probe, "cuda0") == SINTER_OK);
    sinter_tensor *other = sinter_tensor_new(probe.device, SINTER_F32, 1, 1, 1, 1);
    setenv("STAND_IN_KERNELS", "fault", 1);
    CHECK(sinter_graph_compute(probe.graph) == SINTER_OK);
    sinter_tensor_free(other);
    CHECK(sinter_device_wait(probe.device) == SINTER_DEVICE_FAILED && error_mentions("'result'"));
    probe_close(&probe);
}

// Packs weights, takes scratch space, records the plan, and unpacks. The stand-in does not compute the product.
static sinter_status run_a_product(void) {
    struct probe_graph probe;
    sinter_status status = probe_open(&probe, "cuda0");
    sinter_tensor *w = status == SINTER_OK ? sinter_tensor_new(probe.device, SINTER_Q4_0, 512, 128, 1, 1) : NULL;
    sinter_tensor *x = w ? sinter_tensor_new(probe.device, SINTER_F32, 512, 32, 1, 1) : NULL;
    if (x)
        sinter_mul_mat(probe.graph, w, sinter_rms_norm(probe.graph, x, 1));
    status = x ? SINTER_OK : SINTER_NO_MEMORY;
    for (int run = 0; status == SINTER_OK && run < 3; run++)
        status = sinter_graph_compute(probe.graph);
    char byte;
    if (status == SINTER_OK)
        status = sinter_tensor_read(w, &byte, 0, 1);
    sinter_tensor_free(w);
    sinter_tensor_free(x);
    probe_close(&probe);
    return status;
}

static void any_allocation_may_fail(bool in_the_driver) {
    int count = 0;
    for (bool failed = true; failed; count++) {
        stand_in->allocations_until_refusal = in_the_driver ? count + 1 : 0;
        fail_allocation_after(in_the_driver ? -1 : count);
        sinter_status status = run_a_product();
        failed = in_the_driver ? !stand_in->allocations_until_refusal : allocations_left() < 0;
        stand_in->allocations_until_refusal = 0;
        fail_allocation_after(-1);
        CHECK(status == SINTER_OK || (status == SINTER_NO_MEMORY && failed));
        CHECK(stand_in->live_objects == 0 && probe_once("cuda0") == SINTER_OK);
    }
    CHECK(count > 10);
}

// Some of the work may have run, so a second try could pack a weight twice, or repeat a write in place.
static void refused_work_loses_the_device(void) {
    int count = 0;
    for (bool refused = true; refused; count++) {
        sinter_device *device = sinter_device_open("cuda0");
        stand_in->commands_until_refusal = count + 1;
        sinter_status status = run_a_product();
        refused = !stand_in->commands_until_refusal;
        stand_in->commands_until_refusal = 0;
        CHECK(device && (status != SINTER_OK) == refused);
        CHECK(sinter_device_wait(device) == (refused ? SINTER_DEVICE_FAILED : SINTER_OK));
        sinter_device_close(device);
        CHECK(stand_in->live_objects == 0);
    }
    CHECK(count > 8);
}

static void a_plan_that_cannot_be_recorded_is_launched(void) {
    setenv("STAND_IN_NO_RECORDING", "1", 1);
    CHECK(run_a_product() == SINTER_OK && stand_in->live_objects == 0);
}

// Large enough for cuBLASLt by default. The stand-in computes no kernel, and so would multiply only zeros.
static void cublas_is_optional(const char *variable, const char *value, bool is_called) {
    struct probe_graph probe;
    CHECK(!setenv("STAND_IN_BLAS_FAILS", "product", 1) && !setenv(variable, value, 1));
    CHECK(probe_open(&probe, "cuda0") == SINTER_OK);
    sinter_tensor *w = sinter_tensor_new(probe.device, SINTER_F16, 2048, 2048, 1, 1);
    sinter_mul_mat(probe.graph, w, sinter_graph_input(probe.graph, SINTER_F32, 2048, 256, 1, 1));
    CHECK(sinter_graph_compute(probe.graph) == (is_called ? SINTER_DEVICE_FAILED : SINTER_OK));
    CHECK(!is_called || error_mentions("cublasLtMatmul failed"));
    sinter_tensor_free(w);
    probe_close(&probe);
    CHECK(stand_in->live_objects == 0);
}

static void a_tensor_may_take_the_room_of_old_temporaries(void) {
    enum { MEBIBYTE_OF_FLOATS = 1 << 18 };
    struct probe_graph probe;
    setenv("STAND_IN_MEBIBYTES", "32", 1);
    CHECK(probe_open(&probe, "cuda0") == SINTER_OK);
    sinter_graph *graph = sinter_graph_new(probe.device);
    sinter_tensor *x = sinter_graph_input(graph, SINTER_F32, 1024, 1, 1, 1);
    sinter_graph_set_fusion(graph, false);
    sinter_mul_mat(graph, x, sinter_repeat(graph, x, 1024, 2048, 1, 1));
    CHECK(sinter_graph_compute(graph) == SINTER_OK && probe.device->arena->size > 8 << 20);
    sinter_graph_free(graph);
    sinter_tensor *large = sinter_tensor_new(probe.device, SINTER_F32, MEBIBYTE_OF_FLOATS, 28, 1, 1);
    CHECK(large && probe_run(&probe) == SINTER_OK);
    CHECK(!sinter_tensor_new(probe.device, SINTER_F32, MEBIBYTE_OF_FLOATS, 28, 1, 1) && probe_run(&probe) == SINTER_OK);
    sinter_tensor_free(large);
    probe_close(&probe);
}

static void blocks_shrink_to_what_the_compiled_kernel_allows(void) {
    struct probe_graph probe;
    setenv("STAND_IN_MAX_THREADS", "64", 1);
    CHECK(probe_open(&probe, "cuda0") == SINTER_OK);
    sinter_tensor *wide = sinter_tensor_new(probe.device, SINTER_F32, 8192, 1, 1, 1);
    sinter_rms_norm(probe.graph, wide, 1);
    CHECK(sinter_graph_compute(probe.graph) == SINTER_OK && probe.device->target.max_threads == 64);
    sinter_tensor_free(wide);
    probe_close(&probe);
}

static void a_failed_device_keeps_its_reason(void) {
    setenv("STAND_IN_KERNELS", "idle", 1);
    sinter_device *best = sinter_device_open(NULL);
    CHECK(best && strcmp(sinter_device_name(best), "cuda0") != 0 && stand_in->live_objects == 0);
    sinter_device_close(best);
    unsetenv("STAND_IN_KERNELS");
    CHECK(!sinter_device_open("cuda0") && error_mentions("Stand-in card") && error_mentions("probe kernel gave"));
}

// The CPU device plays the card's second back end.
static void a_card_is_offered_once_through_a_back_end_that_works(bool cuda_works) {
    setenv("SINTER_DEVICES", "cuda,cpu", 1);
    setenv("STAND_IN_CARD", cuda_works ? "86" : "35", 1);
    sinter_device *cuda = registry_device(0), *second = registry_device(1), *offered[MAX_LISTED_DEVICES];
    CHECK(cuda && second && unsetenv("SINTER_DEVICES") == 0);
    second->info.is_gpu = true;
    memcpy(second->info.bus_id, cuda->info.bus_id, sizeof second->info.bus_id);
    CHECK(devices_open_each_card(offered, NULL) == 1 && offered[0] == (cuda_works ? cuda : second));
    device_close(offered[0]);
}

static void an_integrated_card_has_what_the_host_has(void) {
    sinter_device *device;
    struct buffer *buffer;
    size_t free_bytes, total_bytes;
    CHECK(!setenv("STAND_IN_INTEGRATED", "0", 1) && !setenv("STAND_IN_MEBIBYTES", "16", 1));
    CHECK(device_open_named("cuda0", &device) == SINTER_OK && buffer_new(device, 8 << 20, &buffer) == SINTER_OK);
    measure_memory(device, &free_bytes, &total_bytes);
    CHECK(free_bytes == 16 << 20 && total_bytes == 16 << 20);
    buffer_free(buffer);
    device_close(device);
}

static void only_a_watchdog_limits_a_launch(bool watchdog) {
    sinter_device *device;
    CHECK(!setenv("STAND_IN_WATCHDOG", watchdog ? "1" : "0", 1) && device_open_named("cuda0", &device) == SINTER_OK);
    CHECK((device->target.slice_work > 0) == watchdog);
    device_close(device);
}

static void a_fault_during_a_sum_fails_the_other_card(void) {
    struct probe_graph probes[2];
    struct region shares[2];
    struct communicator communicator;
    CHECK(!setenv("STAND_IN_CARDS", "2", 1));
    for (int i = 0; i < 2; i++) {
        CHECK(probe_open(&probes[i], i ? "cuda1" : "cuda0") == SINTER_OK && probe_run(&probes[i]) == SINTER_OK);
        shares[i] = (struct region){.bytes = BUFFER_ALIGNMENT};
        CHECK(buffer_new(probes[i].device, BUFFER_ALIGNMENT, &shares[i].buffer) == SINTER_OK);
    }
    CHECK(communicator_open(&communicator, (sinter_device *[]){probes[0].device, probes[1].device}, 2) == SINTER_OK);
    CHECK(!setenv("STAND_IN_KERNELS", "fault", 1) && sinter_graph_compute(probes[1].graph) == SINTER_OK);
    // The sum is refused if the fault has been seen already.
    (void)communicator_sum(&communicator, shares);
    CHECK(sinter_device_wait(probes[0].device) == SINTER_DEVICE_FAILED && error_mentions("during a sum"));
    communicator_close(&communicator);
    for (int i = 0; i < 2; i++) {
        buffer_free(shares[i].buffer);
        probe_close(&probes[i]);
    }
    CHECK(stand_in->live_objects == 0);
}

static void a_second_queue_that_was_refused_waits_for_freed_memory(void) {
    enum { BYTES = 1 << 20, NEVER = 1000 };
    struct probe_graph probe;
    struct buffer *buffer, *other;
    static char bytes[BYTES];
    CHECK(probe_open(&probe, "cuda0") == SINTER_OK && buffer_new(probe.device, BYTES, &buffer) == SINTER_OK);
    CHECK(buffer_new(probe.device, BYTES, &other) == SINTER_OK && sinter_graph_compute(probe.graph) == SINTER_OK);
    stand_in->allocations_until_refusal = 1;
    CHECK(buffer_write_later(buffer, 0, bytes, BYTES) == SINTER_OK);
    stand_in->allocations_until_refusal = NEVER;
    CHECK(buffer_write_later(buffer, 0, bytes, BYTES) == SINTER_OK && stand_in->allocations_until_refusal == NEVER);
    buffer_free(other);
    CHECK(sinter_graph_compute(probe.graph) == SINTER_OK && buffer_write_later(buffer, 0, bytes, BYTES) == SINTER_OK);
    CHECK(stand_in->side_copies == 1);
    buffer_free(buffer);
    probe_close(&probe);
}

// In every other round, something else takes the freed memory first.
static void a_recording_serves_only_the_same_address(void) {
    enum { BYTES = 1 << 12, RUNS = 3 };
    struct probe_graph probe;
    struct graph graph = {0};
    struct layout row = {.type = SINTER_F32, .ne = {2, 1, 1, 1}};
    CHECK(probe_open(&probe, "cuda0") == SINTER_OK && layout_make_contiguous(&row) == SINTER_OK);
    uint64_t earlier = 0;
    for (int round = 0; round < 6; round++) {
        struct buffer *buffer, other = {.device = probe.device};
        CHECK(round % 2 == 0 || buffer_allocate(&other, BYTES) == SINTER_OK);
        CHECK(buffer_new(probe.device, BYTES, &buffer) == SINTER_OK);
        graph_clear(&graph);
        int sum = build_op(&graph, OP_SUM, graph_leaf(&graph, &row, buffer, 0), NO_NODE, 0, 0);
        build_op(&graph, OP_SUM, sum, NO_NODE, 0, 0);
        struct node *result = &graph.nodes[graph.count - 1];
        result->kept = true, result->buffer = buffer, result->home = BUFFER_ALIGNMENT;
        for (int run = 0; run < RUNS; run++) {
            CHECK(device_compute(probe.device, &graph, 0, true) == SINTER_OK);
            CHECK((probe.device->last_started->recording != NULL) == (run || buffer->address == earlier));
        }
        earlier = buffer->address;
        buffer_free(buffer);
        buffer_release(&other);
    }
    graph_free(&graph);
    probe_close(&probe);
    CHECK(stand_in->live_objects == 0);
}

int main(void) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    stand_in = library ? dlsym(library, "stand_in") : NULL;
    if (!stand_in) {
        puts("LD_LIBRARY_PATH does not lead to the stand-in driver");
        return 1;
    }
    RUN_APART(a_late_fault_names_its_nodes_and_sticks());
    RUN_APART(a_fault_seen_while_freeing_is_not_lost());
    RUN_APART(a_fault_during_a_sum_fails_the_other_card());
    RUN_APART(a_second_queue_that_was_refused_waits_for_freed_memory());
    RUN_APART(any_allocation_may_fail(true));
    RUN_APART(any_allocation_may_fail(false));
    RUN_APART(refused_work_loses_the_device());
    RUN_APART(a_plan_that_cannot_be_recorded_is_launched());
    RUN_APART(a_recording_serves_only_the_same_address());
    RUN_APART(cublas_is_optional("STAND_IN_CARD", "120", true));
    RUN_APART(cublas_is_optional("STAND_IN_BLAS_FAILS", "start", false));
    RUN_APART(cublas_is_optional("STAND_IN_BLAS_FAILS", "choice", false));
    RUN_APART(cublas_is_optional("SINTER_CUBLAS", "0", false));
    RUN_APART(cublas_is_optional("SINTER_CONFIG", "gemm: mma", false));
    RUN_APART(a_tensor_may_take_the_room_of_old_temporaries());
    RUN_APART(blocks_shrink_to_what_the_compiled_kernel_allows());
    RUN_APART(a_failed_device_keeps_its_reason());
    RUN_APART(a_card_is_offered_once_through_a_back_end_that_works(true));
    RUN_APART(a_card_is_offered_once_through_a_back_end_that_works(false));
    RUN_APART(an_integrated_card_has_what_the_host_has());
    RUN_APART(only_a_watchdog_limits_a_launch(true));
    RUN_APART(only_a_watchdog_limits_a_launch(false));
    return finish_tests();
}
