// Sends batches through a chain of devices under the host's pipelining scheduler, and waits only at the end.
// Every stage is x * rms_norm(x) on rows of two, of which the stand-in CUDA driver computes the first.
// usage: pipeline DEVICE DEVICE...
#include "tests/stand_ins/stand_in.h"

#include <ggml-alloc.h>
#include <ggml-backend.h>

#include <dlfcn.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

// A batch is too large for a driver's own staging, and there are enough to reuse every slot that holds one.
enum { ROWS = 40000, BYTES = ROWS * 2 * sizeof(float), BATCHES = 20, MAX_STAGES = 15, HOST_COPIES = 4 };

static ggml_backend_t backends[MAX_STAGES + 1];
static int stages;
static const struct stand_in_state *stand_in; // NULL on real devices

static bool expect(bool condition, const char *complaint) {
    if (!condition)
        puts(complaint);
    return condition;
}

static ggml_backend_buffer_t new_pinned(ggml_backend_t backend, size_t size) {
    ggml_backend_buffer_type_t type = ggml_backend_dev_host_buffer_type(ggml_backend_get_device(backend));
    return ggml_backend_buft_alloc_buffer(type ? type : ggml_backend_cpu_buffer_type(), size);
}

static void fill(float *values, int batch) {
    for (int row = 0; row < ROWS; row++) {
        values[2 * row] = (float)(batch + 1);
        values[2 * row + 1] = (float)(batch + 1) * (0.9F + (float)row * 1e-6F);
    }
}

static bool is_right(const float *found, int batch) {
    static float x[2 * ROWS];
    fill(x, batch);
    for (int i = 0; i < (stand_in ? 2 : 2 * ROWS); i += 2) {
        for (int stage = 0; stage < stages; stage++) {
            float norm = sqrtf((x[i] * x[i] + x[i + 1] * x[i + 1]) / 2);
            x[i] *= x[i] / norm;
            x[i + 1] *= x[i + 1] / norm;
        }
        if (!(fabsf(found[i] - x[i]) + fabsf(found[i + 1] - x[i + 1]) < 1e-4F * x[i]))
            return false;
    }
    return true;
}

static bool start_batch(ggml_backend_sched_t scheduler, int batch, float *result) {
    struct ggml_context *context = ggml_init((struct ggml_init_params){.mem_size = 1 << 20, .no_alloc = true});
    struct ggml_tensor *input = ggml_new_tensor_2d(context, GGML_TYPE_F32, 2, ROWS), *x = input;
    ggml_set_input(input);
    ggml_backend_sched_reset(scheduler);
    for (int stage = 0; stage < stages; stage++) {
        x = ggml_mul(context, x, ggml_rms_norm(context, x, 1e-8F));
        ggml_backend_sched_set_tensor_backend(scheduler, x, backends[stage]);
        ggml_backend_sched_set_tensor_backend(scheduler, x->src[1], backends[stage]);
    }
    struct ggml_cgraph *graph = ggml_new_graph(context);
    ggml_build_forward_expand(graph, x);
    bool started = ggml_backend_sched_alloc_graph(scheduler, graph);
    if (started) {
        fill(input->data, batch);
        started = ggml_backend_sched_graph_compute_async(scheduler, graph) == GGML_STATUS_SUCCESS;
        ggml_backend_tensor_get_async(backends[stages - 1], x, result, 0, BYTES);
    }
    ggml_free(context);
    return expect(started, "a batch did not start");
}

static bool batches_overlap_and_are_right(void) {
    ggml_backend_sched_t scheduler = ggml_backend_sched_new(backends, NULL, stages + 1, 256, true, false);
    ggml_backend_buffer_t pinned = new_pinned(backends[stages - 1], (size_t)BATCHES * BYTES);
    float(*results)[2 * ROWS] = ggml_backend_buffer_get_base(pinned);
    bool ok = start_batch(scheduler, 0, results[0]);
    struct stand_in_state before = stand_in ? *stand_in : (struct stand_in_state){0};
    for (int batch = 1; ok && batch < BATCHES; batch++)
        ok = start_batch(scheduler, batch, results[batch]);
    if (ok && stand_in)
        ok = expect(stand_in->stream_waits == before.stream_waits, "the host waited for a whole queue") &&
             expect(stand_in->queued_kernels >= HOST_COPIES * stages, "too few batches are in flight") &&
             expect(stand_in->peer_copies - before.peer_copies == (BATCHES - 1) * (stages - 1),
                    "a copy was not a peer's") &&
             expect(stand_in->direct_copies - before.direct_copies ==
                        (getenv("STAND_IN_PEERS") ? 0 : (BATCHES - 1) * (stages - 1)),
                    "peer access is not as the cards deserve") &&
             expect(stand_in->side_copies - before.side_copies >= (BATCHES - 2) * stages,
                    "a transfer queued behind kernels");
    ggml_backend_synchronize(backends[stages - 1]); // which must itself have waited for the others
    for (int batch = 0; ok && batch < BATCHES; batch++)
        ok = expect(is_right(results[batch], batch), "a batch is wrong");
    ggml_backend_buffer_free(pinned);
    ggml_backend_sched_free(scheduler);
    return ok;
}

// As llama.cpp loads weights without mmap. Ordinary memory may be reused at once, and pinned memory after an event.
static bool uploads_keep_their_bytes(ggml_backend_t backend) {
    static float ordinary[2 * ROWS], found[2 * ROWS];
    struct ggml_context *context = ggml_init((struct ggml_init_params){.mem_size = 1 << 20, .no_alloc = true});
    struct ggml_tensor *weights = ggml_new_tensor_2d(context, GGML_TYPE_F32, 2 * ROWS, BATCHES);
    ggml_backend_buffer_t buffer = ggml_backend_alloc_ctx_tensors(context, backend),
                          pinned = new_pinned(backend, BYTES);
    ggml_backend_event_t sent = ggml_backend_event_new(ggml_backend_get_device(backend));
    int waits = stand_in ? stand_in->stream_waits : 0;
    for (int row = 0; row < BATCHES; row++) {
        float *source = row < BATCHES / 4 ? ggml_backend_buffer_get_base(pinned) : ordinary;
        if (source != ordinary)
            ggml_backend_event_synchronize(sent);
        fill(source, row);
        ggml_backend_tensor_set_async(backend, weights, source, (size_t)row * BYTES, BYTES);
        ggml_backend_event_record(sent, backend);
    }
    bool ok = expect(!stand_in || stand_in->stream_waits == waits, "an upload waited for the whole queue");
    for (int row = 0; ok && row < BATCHES; row++) {
        fill(ordinary, row);
        ggml_backend_tensor_get(weights, found, (size_t)row * BYTES, BYTES);
        ok = expect(memcmp(found, ordinary, BYTES) == 0, "an upload is wrong");
    }
    ggml_backend_event_free(sent);
    ggml_backend_buffer_free(pinned);
    ggml_backend_buffer_free(buffer);
    ggml_free(context);
    return ok;
}

// As a scheduler prefetches, into ordinary memory. The stand-in runs nothing until it is waited for.
static bool a_prefetch_waits_for_no_later_graph(ggml_backend_t backend) {
    struct ggml_context *context = ggml_init((struct ggml_init_params){.mem_size = 1 << 20, .no_alloc = true});
    struct ggml_tensor *x = ggml_new_tensor_1d(context, GGML_TYPE_F32, 2), *y = ggml_rms_norm(context, x, 1e-8F);
    struct ggml_cgraph *graph = ggml_new_graph(context);
    ggml_build_forward_expand(graph, ggml_mul(context, x, y));
    ggml_gallocr_t allocator = ggml_gallocr_new(ggml_backend_get_default_buffer_type(backend));
    ggml_backend_event_t event = ggml_backend_event_new(ggml_backend_get_device(backend));
    float found[2] = {0};
    bool ok =
        ggml_gallocr_alloc_graph(allocator, graph) && ggml_backend_graph_compute(backend, graph) == GGML_STATUS_SUCCESS;
    ggml_backend_tensor_set(x, (float[]){1, 2}, 0, sizeof found);
    ggml_backend_tensor_get_async(backend, x, found, 0, sizeof found);
    ggml_backend_event_record(event, backend);
    ok = ok && ggml_backend_graph_compute_async(backend, graph) == GGML_STATUS_SUCCESS;
    ggml_backend_event_synchronize(event);
    ok = expect(ok && found[1] == 2, "an event did not cover its read") &&
         expect(!stand_in || stand_in->queued_kernels > 0, "an event waited for a later graph");
    ggml_backend_synchronize(backend);
    ggml_backend_event_free(event);
    ggml_gallocr_free(allocator);
    ggml_free(context);
    return ok;
}

// Moves bytes within a tensor through pinned memory, behind a graph, and with no wait between the two transfers.
static bool an_upload_follows_its_read(ggml_backend_t backend, struct ggml_cgraph *graph, struct ggml_tensor *tensor) {
    static float sent[2 * ROWS], found[2 * ROWS];
    ggml_backend_buffer_t pinned = new_pinned(backend, BYTES);
    float *between = memset(ggml_backend_buffer_get_base(pinned), 0, BYTES);
    fill(sent, 1);
    ggml_backend_tensor_set(tensor, sent, 0, BYTES);
    bool ok = ggml_backend_graph_compute_async(backend, graph) == GGML_STATUS_SUCCESS;
    ggml_backend_tensor_get_async(backend, tensor, between, 0, BYTES);
    int side_copies = stand_in->side_copies;
    ggml_backend_tensor_set_async(backend, tensor, between, BYTES, BYTES);
    // The stand-in runs the second queue only when the main one waits for it, so its count shows the race.
    ggml_backend_tensor_get(tensor, found, BYTES, BYTES);
    ggml_backend_buffer_free(pinned);
    return expect(ok && memcmp(found, sent, BYTES) == 0 && stand_in->side_copies == side_copies,
                  "an upload could overtake the read of its bytes");
}

// As -ncmoe does with a prompt: each slice's weights come from the host's memory, here to one place on the device.
static bool uploads_overlap_slices(ggml_backend_t backend) {
    enum { SLICES = 3, WIDE_ROWS = 16 * ROWS }; // more than one piece each
    static float values[SLICES][2 * WIDE_ROWS];
    struct ggml_context *context = ggml_init((struct ggml_init_params){.mem_size = 1 << 20, .no_alloc = true});
    struct ggml_tensor *weights = ggml_new_tensor_2d(context, GGML_TYPE_F32, 2, WIDE_ROWS), *results[SLICES];
    ggml_backend_buffer_t buffer = ggml_backend_alloc_ctx_tensors(context, backend);
    ggml_gallocr_t allocators[SLICES];
    struct ggml_cgraph *slices[SLICES];
    bool ok = true;
    for (int i = 0; i < SLICES; i++) {
        struct ggml_tensor *x = ggml_view_2d(context, weights, 2, 1, weights->nb[1], (size_t)i * ROWS * weights->nb[1]);
        results[i] = ggml_mul(context, x, ggml_rms_norm(context, x, 1e-8F));
        ggml_build_forward_expand(slices[i] = ggml_new_graph(context), results[i]);
        allocators[i] = ggml_gallocr_new(ggml_backend_get_default_buffer_type(backend));
        ok &= ggml_gallocr_alloc_graph(allocators[i], slices[i]);
        values[i][2 * i * ROWS] = values[i][2 * i * ROWS + 1] = (float)(i + 2);
    }
    for (int i = 0; ok && i < SLICES; i++) {
        ggml_backend_tensor_set_async(backend, weights, values[i], 0, sizeof values[i]);
        ok = ggml_backend_graph_compute_async(backend, slices[i]) == GGML_STATUS_SUCCESS;
    }
    for (int i = 0; ok && i < SLICES; i++) {
        float found[2];
        ggml_backend_tensor_get(results[i], found, 0, sizeof found);
        ok = expect(fabsf(found[0] - (float)(i + 2)) < 1e-4F, "a slice did not see its own upload");
    }
    ok = ok && (!stand_in || an_upload_follows_its_read(backend, slices[0], weights));
    for (int i = 0; i < SLICES; i++)
        ggml_gallocr_free(allocators[i]);
    ggml_backend_buffer_free(buffer);
    ggml_free(context);
    return ok;
}

int main(int count, char **words) {
    ggml_backend_load_all();
    void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    stand_in = driver ? dlsym(driver, "stand_in") : NULL;
    int objects = stand_in ? stand_in->live_objects : 0;
    bool ok = expect(count > 2 && count <= MAX_STAGES + 1, "usage: pipeline DEVICE DEVICE...");
    for (; ok && stages < count - 1; stages++) {
        backends[stages] = ggml_backend_init_by_name(words[stages + 1], NULL);
        ok = expect(backends[stages], "there is no such device") && uploads_keep_their_bytes(backends[stages]) &&
             a_prefetch_waits_for_no_later_graph(backends[stages]) && uploads_overlap_slices(backends[stages]);
    }
    backends[stages] = ggml_backend_init_by_type(GGML_BACKEND_DEVICE_TYPE_CPU, NULL);
    ok = ok && batches_overlap_and_are_right();
    for (int i = 0; i <= stages; i++)
        ggml_backend_free(backends[i]);
    // A device keeps the two kernels of these graphs, and the event that its peers wait for.
    return !(ok && expect(!stand_in || stand_in->live_objects <= objects + 3 * stages, "events or memory leaked"));
}
