// Buffers, transfers, events, and failures in the calls that return nothing.
#include "tests/plugin/rig.h"

#include <dlfcn.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { LENGTH = 64 };

static void the_device_describes_itself(struct rig *rig) {
    struct ggml_backend_dev_props about;
    ggml_backend_dev_get_props(rig->device, &about);
    EXPECT(strcmp(about.name, ggml_backend_name(rig->sinter)) == 0 && about.description[0]);
    EXPECT(about.type == GGML_BACKEND_DEVICE_TYPE_GPU || about.type == GGML_BACKEND_DEVICE_TYPE_IGPU);
    EXPECT(about.type == GGML_BACKEND_DEVICE_TYPE_GPU || strcmp(about.name, "SINTER_CPU") != 0);
    EXPECT(about.caps.async && about.caps.events);
    EXPECT(about.memory_free > 0 && about.memory_free <= about.memory_total);
    EXPECT(about.caps.host_buffer == (ggml_backend_dev_host_buffer_type(rig->device) != NULL));
    EXPECT(!ggml_backend_buft_is_host(ggml_backend_dev_buffer_type(rig->device)));
    EXPECT(!ggml_backend_dev_supports_buft(rig->device, ggml_backend_cpu_buffer_type()));
    EXPECT(ggml_backend_reg_get_proc_address(ggml_backend_dev_backend_reg(rig->device), "ggml_backend_set_n_threads"));
}

// Through pinned memory where there is some, as llama.cpp loads weights and fetches logits.
static void asynchronous_calls_keep_their_order(struct rig *rig) {
    tensor *x = new_row(rig, LENGTH), *y = ggml_scale(rig->context, x, 2), *copy = new_row(rig, LENGTH);
    ggml_build_forward_expand(rig->graph, y);
    allocate_all(rig);
    ggml_backend_buffer_type_t pinned = ggml_backend_dev_host_buffer_type(rig->device);
    size_t bytes = ggml_nbytes(x);
    ggml_backend_buffer_t staging =
        ggml_backend_buft_alloc_buffer(pinned ? pinned : ggml_backend_cpu_buffer_type(), 2 * bytes);
    EXPECT(ggml_backend_buffer_is_host(staging));
    float *in = ggml_backend_buffer_get_base(staging), *out = in + LENGTH;
    ggml_backend_event_t event = ggml_backend_event_new(rig->device);
    ggml_backend_event_synchronize(event);
    for (int i = 0; i < LENGTH; i++)
        in[i] = (float)i;
    ggml_backend_tensor_set_async(rig->sinter, x, in, 0, bytes);
    EXPECT(ggml_backend_graph_compute_async(rig->sinter, rig->graph) == GGML_STATUS_SUCCESS);
    ggml_backend_tensor_copy_async(rig->sinter, rig->sinter, y, copy);
    ggml_backend_tensor_get_async(rig->sinter, copy, out, 0, bytes);
    ggml_backend_event_record(event, rig->sinter);
    ggml_backend_event_wait(rig->sinter, event);
    ggml_backend_event_synchronize(event);
    for (int i = 0; i < LENGTH; i++)
        EXPECT(out[i] == 2 * (float)i);
    ggml_backend_event_free(event);
    ggml_backend_buffer_free(staging);
}

static void used_weights_keep_their_bytes(struct rig *rig) {
    enum { ROWS = 32, BYTES = ROWS * 144, CUT = 1001 };
    tensor *weights = ggml_new_tensor_2d(rig->context, GGML_TYPE_Q4_K, 256, ROWS), *x = new_row(rig, 256);
    tensor *copy = ggml_dup_tensor(rig->context, weights);
    ggml_build_forward_expand(rig->graph, ggml_mul_mat(rig->context, weights, x));
    allocate_all(rig);
    ggml_backend_buffer_set_usage(rig->buffer, GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
    set_seeded(weights, 1);
    set_seeded(x, 2);
    unsigned char before[BYTES], after[BYTES];
    ggml_backend_tensor_get(weights, before, 0, BYTES);
    EXPECT(run_all(rig) == GGML_STATUS_SUCCESS);
    ggml_backend_tensor_copy(weights, copy);
    ggml_backend_tensor_get(copy, after, 0, BYTES);
    EXPECT(memcmp(before, after, BYTES) == 0);

    EXPECT(run_all(rig) == GGML_STATUS_SUCCESS);
    ggml_backend_tensor_memset(weights, 7, CUT, 10);
    memset(before + CUT, 7, 10);
    ggml_backend_tensor_get(weights, after, 0, CUT);
    ggml_backend_tensor_get(weights, after + CUT, CUT, BYTES - CUT);
    EXPECT(memcmp(before, after, BYTES) == 0);
}

static void a_failed_transfer_is_never_silent(struct rig *rig) {
    tensor *x = new_row(rig, LENGTH), *y = ggml_scale(rig->context, x, 2);
    ggml_build_forward_expand(rig->graph, y);
    allocate_all(rig);
    set_all(x, 1);
    tensor stray = *x;
    stray.data = (char *)x->data + ggml_backend_buffer_get_size(rig->buffer);
    for (int kind = 0; kind < 3; kind++) {
        float values[LENGTH] = {0};
        rig->errors_expected += 2;
        if (kind == 0)
            ggml_backend_tensor_get(&stray, values, 0, sizeof values);
        else if (kind == 1)
            ggml_backend_tensor_get_async(rig->sinter, &stray, values, 0, sizeof values);
        else
            ggml_backend_tensor_set(&stray, values, 0, sizeof values);
        ggml_backend_synchronize(rig->sinter);
        EXPECT(kind == 2 || (isnan(values[0]) && isnan(values[LENGTH - 1])));
        EXPECT(run_all(rig) == GGML_STATUS_FAILED);
        EXPECT(run_all(rig) == GGML_STATUS_SUCCESS && holds(y, 2));
    }
}

static void a_foreign_tensor_fails_its_graph(struct rig *rig) {
    ggml_build_forward_expand(rig->graph, ggml_scale(rig->context, new_row(rig, LENGTH), 2));
    rig->buffer = ggml_backend_alloc_ctx_tensors(rig->context, rig->cpu);
    rig->errors_expected = 1;
    EXPECT(run_all(rig) == GGML_STATUS_FAILED);
}

static void too_large_a_buffer_is_refused(struct rig *rig) {
    rig->errors_expected = 1;
    EXPECT(!ggml_backend_alloc_buffer(rig->sinter, (size_t)1 << 55));
}

static void an_op_too_large_for_a_buffer_is_declined(struct rig *rig) {
    int64_t most = (int64_t)(ggml_backend_get_max_size(rig->sinter) / sizeof(float) / 1024);
    tensor *ids = ggml_new_tensor_1d(rig->context, GGML_TYPE_I32, 1);
    tensor *table = ggml_new_tensor_2d(rig->context, GGML_TYPE_F32, 1024, most + 1);
    tensor *row = ggml_view_1d(rig->context, table, 1024, 0);
    EXPECT(!ggml_backend_supports_op(rig->sinter, ggml_get_rows(rig->context, table, ids)));
    EXPECT(!ggml_backend_supports_op(rig->sinter, ggml_repeat(rig->context, new_row(rig, 1024), table)));
    // A scheduler would copy just the view. The CPU device's limit is beyond what any tensor may have.
    EXPECT(most > INT32_MAX || ggml_backend_supports_op(rig->sinter, ggml_scale(rig->context, row, 2)));
}

// Hosts that lack the batched calls make the single ones.
static void transfer_batch(bool reads, tensor **tensors, char *data, const size_t *offsets, const size_t *sizes,
                           const size_t *places, size_t count) {
    void (*batched)(tensor **, void *, const size_t *, const size_t *, const size_t *, size_t);
    *(void **)&batched = dlsym(RTLD_DEFAULT, reads ? "ggml_backend_tensor_get_n" : "ggml_backend_tensor_set_n");
    if (batched)
        batched(tensors, data, offsets, sizes, places, count);
    for (size_t i = 0; !batched && i < count; i++)
        if (reads)
            ggml_backend_tensor_get(tensors[i], data + places[i], offsets[i], sizes[i]);
        else
            ggml_backend_tensor_set(tensors[i], data + places[i], offsets[i], sizes[i]);
}

// Pieces that touch, lie near, lie far apart, go back, are empty and are large, in two buffers.
static void batches_move_just_their_pieces(struct rig *rig) {
    enum { PIECES = 700, BYTES = 16 << 20 };
    static tensor *tensors[PIECES];
    static size_t offsets[PIECES], sizes[PIECES], places[PIECES];
    tensor *both[2] = {new_row(rig, BYTES / sizeof(float))};
    allocate_all(rig);
    both[1] = new_row(rig, BYTES / sizeof(float));
    ggml_backend_buffer_t second = ggml_backend_alloc_ctx_tensors(rig->context, rig->sinter);
    ggml_backend_buffer_clear(second, 0xff);
    char *sent = malloc(BYTES), *found = malloc(BYTES), *expected = memset(malloc(2 * BYTES), 0xff, 2 * BYTES);
    uint64_t random = 1;
    size_t total = 0;
    for (size_t i = 0, end = 0, side = 0; i < PIECES; i++) {
        static const size_t gaps[] = {0, 0, 0, 3, 5000, 70001}, lengths[] = {0, 1, 130, 4096, 20001, 30000};
        side ^= next_random(&random) % 16 == 0;
        tensors[i] = both[side];
        sizes[i] = i % 100 == 99 ? 300001 : lengths[next_random(&random) % COUNT_OF(lengths)];
        offsets[i] = i % 300 == 0 ? next_random(&random) % 1000 : end + gaps[next_random(&random) % COUNT_OF(gaps)];
        end = offsets[i] + sizes[i];
        for (places[i] = total; total < places[i] + sizes[i]; total++)
            sent[total] = (char)next_random(&random);
        memcpy(expected + side * BYTES + offsets[i], sent + places[i], sizes[i]);
    }
    transfer_batch(false, tensors, sent, offsets, sizes, places, PIECES);
    for (int side = 0; side < 2; side++) {
        ggml_backend_tensor_get(both[side], found, 0, BYTES);
        EXPECT(memcmp(found, expected + side * BYTES, BYTES) == 0);
    }
    for (size_t count = 1; count <= PIECES; count += 233) {
        transfer_batch(true, tensors, memset(found, 0, BYTES), offsets, sizes, places, count);
        for (size_t i = 0; i < count; i++)
            EXPECT(memcmp(found + places[i], expected + (tensors[i] == both[1]) * BYTES + offsets[i], sizes[i]) == 0);
        EXPECT(found[places[count - 1] + sizes[count - 1]] == 0);
    }
    free(sent), free(found), free(expected);
    ggml_backend_buffer_free(second);
}

// As a scheduler prefetches: into ordinary memory, before a graph that overwrites the tensor.
static void an_event_covers_a_read(struct rig *rig) {
    tensor *x = new_row(rig, LENGTH);
    ggml_build_forward_expand(rig->graph, ggml_scale_inplace(rig->context, x, 2));
    allocate_all(rig);
    set_all(x, 1);
    ggml_backend_event_t event = ggml_backend_event_new(rig->device);
    float found[LENGTH] = {0};
    EXPECT(ggml_backend_graph_compute_async(rig->sinter, rig->graph) == GGML_STATUS_SUCCESS);
    ggml_backend_tensor_get_async(rig->sinter, x, found, 0, sizeof found);
    ggml_backend_event_record(event, rig->sinter);
    EXPECT(ggml_backend_graph_compute_async(rig->sinter, rig->graph) == GGML_STATUS_SUCCESS);
    ggml_backend_event_synchronize(event);
    EXPECT(found[0] == 2 && found[LENGTH - 1] == 2 && holds(x, 4));
    ggml_backend_event_free(event);
}

// As a mapped model's last tensor: read-only, and with nothing after it.
static void only_the_cpu_uses_mapped_weights_in_place(struct rig *rig) {
    struct ggml_backend_dev_props about;
    ggml_backend_dev_get_props(rig->device, &about);
    EXPECT(about.caps.buffer_from_host_ptr == (strcmp(about.name, "SINTER_CPU") == 0));
    if (!about.caps.buffer_from_host_ptr)
        return;
    enum { DEPTH = 96, ROWS = 5, COLUMNS = 70 };
    tensor *w = ggml_new_tensor_2d(rig->context, GGML_TYPE_Q8_0, DEPTH, ROWS);
    size_t page = (size_t)sysconf(_SC_PAGESIZE), size = ggml_nbytes(w);
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *bytes = pages + page - size;
    ggml_backend_buffer_t mapped = ggml_backend_dev_buffer_from_host_ptr(rig->device, bytes, size, size);
    ggml_backend_buffer_set_usage(mapped, GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
    EXPECT(ggml_backend_tensor_alloc(mapped, w, bytes) == GGML_STATUS_SUCCESS);
    tensor *one = new_row(rig, DEPTH), *many = ggml_new_tensor_2d(rig->context, GGML_TYPE_F32, DEPTH, COLUMNS);
    tensor *results[] = {ggml_mul_mat(rig->context, w, one), ggml_mul_mat(rig->context, w, many)};
    for (int i = 0; i < COUNT_OF(results); i++)
        ggml_build_forward_expand(rig->graph, results[i]);
    allocate_all(rig);
    set_all(one, 127);
    set_all(many, 127);
    // The values come after the buffer was made, so a copy would not have them.
    float values[DEPTH * ROWS];
    for (int i = 0; i < COUNT_OF(values); i++)
        values[i] = 127;
    ggml_quantize_chunk(GGML_TYPE_Q8_0, values, bytes, 0, ROWS, DEPTH, NULL);
    EXPECT(mprotect(pages, page, PROT_READ) == 0 && mprotect(pages + page, page, PROT_NONE) == 0);
    EXPECT(run_all(rig) == GGML_STATUS_SUCCESS);
    EXPECT(holds(results[0], DEPTH * 127 * 127) && holds(results[1], DEPTH * 127 * 127));
    ggml_backend_buffer_free(mapped);
    EXPECT(munmap(pages, 2 * page) == 0);
}

const struct test transfer_tests[] = {
    {"the device describes itself", the_device_describes_itself},
    {"asynchronous calls keep their order", asynchronous_calls_keep_their_order},
    {"used weights keep their bytes", used_weights_keep_their_bytes},
    {"only the CPU uses mapped weights in place", only_the_cpu_uses_mapped_weights_in_place},
    {"a failed transfer is never silent", a_failed_transfer_is_never_silent},
    {"a foreign tensor fails its graph", a_foreign_tensor_fails_its_graph},
    {"too large a buffer is refused", too_large_a_buffer_is_refused},
    {"an op too large for a buffer is declined", an_op_too_large_for_a_buffer_is_declined},
    {"batches move just their pieces", batches_move_just_their_pieces},
    {"an event covers a read", an_event_covers_a_read},
    {0},
};
