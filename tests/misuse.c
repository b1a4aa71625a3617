// Mistaken calls and very large graphs, on the CPU device. Validation and planning are the same on every device.
#include "api/handles.h"
#include "tests/apart.h"

#include <limits.h>
#include <malloc.h>

enum { POOL = 8, CALLS = 6, GRAPHS = 8000, LARGEST_RUN = 1 << 16 };

static uint64_t state;

static int below(int limit) {
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (int)((state >> 33) % (uint64_t)limit);
}

// Mostly plausible, so that calls get past their first check.
static int64_t number(void) {
    static const int64_t usual[] = {0, 1, 1, 1, 1, 2, 2, 4, 4, 32};
    static const int64_t wild[] = {-1,        3,        INT32_MAX, INT32_MIN, (int64_t)1 << 32, (int64_t)1 << 45,
                                   INT64_MAX, INT64_MIN};
    return below(10) ? usual[below(COUNT_OF(usual))] : wild[below(COUNT_OF(wild))];
}

static float real(void) {
    static const float values[] = {0, 1, 1, 2, -1, 1e38F, INFINITY, NAN};
    return values[below(COUNT_OF(values))];
}

static sinter_type type(void) {
    static const sinter_type usual[] = {SINTER_F32, SINTER_F32, SINTER_F32, SINTER_F16, SINTER_I32, SINTER_Q8_0};
    return below(8) ? usual[below(COUNT_OF(usual))] : (sinter_type)(below(50) - 5);
}

#define TWO number(), number()
#define FOUR TWO, TWO

static sinter_tensor *random_move(sinter_graph *graph, sinter_tensor *a, sinter_tensor *b, sinter_tensor *c) {
    const int sections[] = {(int)number(), (int)number(), (int)number(), (int)number()};
    // clang-format off
    switch (below(16)) {
    case 0:  return (below(2) ? sinter_pad_ext : sinter_pad_ext_circular)(graph, a, FOUR, below(2), 0, 0, below(2));
    case 1:  return sinter_pad_reflect_1d(graph, a, TWO);
    case 2:  return sinter_roll(graph, a, FOUR);
    case 3:  return sinter_tri(graph, a, (sinter_triangle)number());
    case 4:  return (below(2) ? sinter_diag_mask_inf : sinter_diag_mask_zero)(graph, a, number());
    case 5:  return sinter_fill(graph, a, real());
    case 6:  return sinter_arange(graph, real(), real(), real());
    case 7:  return sinter_xielu(graph, a, real(), real(), real(), real());
    case 8:  return sinter_argsort(graph, a, (sinter_order)number());
    case 9:  return sinter_soft_max_ext(graph, a, below(2) ? b : NULL, real(), real(), below(2) ? c : NULL);
    case 10: return sinter_solve_tri(graph, a, b, below(8), below(8), !below(8));
    case 11: return sinter_rope_multi(graph, a, b, NULL, number(), below(8) ? sections : NULL,
                                      (sinter_rope_mode)(8 * below(6)), number(), real(), real(), 0, 1, 0, 0);
    case 12: return sinter_ssm_scan(graph, a, a, a, a, a, a, b, number());
    case 13: return sinter_gated_delta_net(graph, a, a, a, a, a, a, number());
    case 14: return sinter_top_k_mask(graph, a, b, below(2) ? a : NULL, below(2) ? c : NULL, below(2) ? b : NULL);
    default: return sinter_dsv4_hc_comb(graph, a, b, c, real(), number());
    }
    // clang-format on
}

static sinter_tensor *random_window(sinter_graph *graph, sinter_tensor *a, sinter_tensor *b) {
    // clang-format off
    switch (below(13)) {
    case 0:  return sinter_conv_2d_dw(graph, a, b, FOUR, TWO);
    case 1:  return sinter_conv_3d(graph, a, b, FOUR, FOUR, TWO);
    case 2:  return sinter_conv_transpose_1d(graph, a, b, number(), below(2), number());
    case 3:  return sinter_conv_transpose_2d_p0(graph, a, b, number());
    case 4:  return sinter_im2col(graph, a, b, FOUR, TWO, below(3), type());
    case 5:  return sinter_im2col_3d(graph, a, b, FOUR, FOUR, TWO, type());
    case 6:  return sinter_col2im_1d(graph, a, TWO, number());
    case 7:  return sinter_pool_1d(graph, a, (sinter_pooling)number(), TWO, number());
    case 8:  return sinter_pool_2d(graph, a, (sinter_pooling)number(), FOUR, TWO);
    case 9:  return sinter_interpolate(graph, a, FOUR, (uint32_t)number() | (uint32_t)below(4) << 8);
    case 10: return sinter_win_part(graph, a, number());
    case 11: return sinter_win_unpart(graph, a, TWO, number());
    default: return sinter_get_rel_pos(graph, a, TWO);
    }
    // clang-format on
}

static sinter_tensor *random_call(sinter_graph *graph, sinter_tensor *const *pool) {
    sinter_tensor *a = pool[below(POOL)], *b = pool[below(POOL)], *c = pool[below(POOL)];
    if (below(2))
        return below(2) ? random_move(graph, a, b, c) : random_window(graph, a, b);
    switch (below(24)) {
    case 0:
        return sinter_view(graph, a, number(), number(), number(), number(), (size_t)number() * 4, (size_t)number() * 4,
                           (size_t)number(), (size_t)number());
    case 1:
        return sinter_reshape(graph, a, number(), number(), number(), number());
    case 2:
        return sinter_permute(graph, a, below(2), below(2), below(8) ? 2 : (int)number(), 3);
    case 3:
        return sinter_cast(graph, a, type());
    case 4:
        return sinter_copy(graph, a, b);
    case 5:
        return sinter_get_rows(graph, a, b);
    case 6:
        return sinter_set_rows(graph, a, b, c);
    case 7:
        return sinter_div(graph, a, b);
    case 8:
        return sinter_rms_norm(graph, a, real());
    case 9:
        return sinter_soft_max(graph, a, below(2) ? b : NULL, real());
    case 10:
        return sinter_mul_mat(graph, a, b);
    case 11:
        return sinter_rope_scaled(graph, a, b, below(4) ? NULL : c, number(), (sinter_rope_mode)below(3), number(),
                                  real(), real(), real(), real(), real(), real());
    case 12:
        return sinter_slice(graph, a, below(8) ? below(4) : (int)number(), number(), number());
    case 13:
        return sinter_concat(graph, a, b, (int)number());
    case 14:
        return sinter_repeat(graph, a, number(), number(), number(), number());
    case 15:
        return sinter_pad(graph, a, (int)number(), number(), number());
    case 16:
        return below(2) ? sinter_layer_norm(graph, a, real()) : sinter_sum_rows(graph, a);
    case 17:
        return sinter_top_k(graph, a, number());
    case 18:
        return sinter_mul_mat_id(graph, a, b, c);
    case 19:
        return sinter_conv_2d(graph, a, b, number(), number(), number(), number(), number(), number());
    case 20:
        return sinter_group_norm(graph, a, number(), real());
    case 21:
        return sinter_upscale(graph, a, number(), number(), (sinter_sampling)number());
    case 22:
        return sinter_timestep_embedding(graph, a, number(), number());
    default:
        return sinter_attention(graph, a, below(2) ? a : b, below(2) ? a : c, below(2) ? NULL : c, real(), real());
    }
}

// Random bytes make ids and positions that are far out of range. NULL if the tensor is refused, or too large to run.
static sinter_tensor *random_tensor(sinter_device *device) {
    struct layout layout = {.type = type(),
                            .ne = {number(), number(), below(4) ? 1 : number(), below(8) ? 1 : number()}};
    if (layout_make_contiguous(&layout) == SINTER_OK && layout_span(&layout) > LARGEST_RUN)
        return NULL;
    sinter_tensor *tensor =
        sinter_tensor_new(device, layout.type, layout.ne[0], layout.ne[1], layout.ne[2], layout.ne[3]);
    static uint8_t bytes[LARGEST_RUN];
    for (size_t i = 0; i < sinter_tensor_bytes(tensor); i++)
        bytes[i] = (uint8_t)below(256);
    sinter_tensor_write(tensor, bytes, 0, sinter_tensor_bytes(tensor));
    return tensor;
}

static bool is_small(const sinter_graph *graph) {
    for (int i = 0; i < graph->graph.count; i++)
        if (layout_elements(&graph->graph.nodes[i].layout) > LARGEST_RUN)
            return false;
    return true;
}

// Forgets each refusal once it has been seen, so that accepted calls build on each other.
static bool refusals_explain_themselves(sinter_graph *graph, sinter_tensor **pool, int *accepted) {
    for (int call = 0; call < CALLS; call++) {
        set_message("%s", "");
        sinter_tensor *made = random_call(graph, pool);
        *accepted += made != NULL;
        if (made) {
            pool[below(POOL)] = made;
            continue;
        }
        sinter_status status = sinter_graph_compute(graph);
        if ((status != SINTER_INVALID && status != SINTER_UNSUPPORTED) || !sinter_last_error()[0])
            return false;
        graph->graph.status = SINTER_OK;
    }
    return true;
}

static void random_calls_are_refused_or_run(sinter_device *device, int graphs) {
    int accepted = 0;
    for (int seed = 1; seed <= graphs; seed++) {
        state = (uint64_t)seed;
        sinter_tensor *owned[POOL], *pool[POOL];
        for (int i = 0; i < POOL; i++)
            pool[i] = owned[i] = random_tensor(device);
        sinter_graph *graph = sinter_graph_new(device);
        bool right = refusals_explain_themselves(graph, pool, &accepted) &&
                     (!is_small(graph) || sinter_graph_compute(graph) == SINTER_OK);
        if (!right)
            printf("graph %d\n", seed);
        CHECK(right);
        sinter_graph_free(graph);
        for (int i = 0; i < POOL; i++)
            sinter_tensor_free(owned[i]);
    }
    CHECK(accepted > graphs / 2);
}

static void a_tensor_of_another_device_is_refused(sinter_device *device) {
    sinter_device other = {.info.name = "other0"};
    sinter_tensor foreign = {.device = &other, .name = "stray"};
    sinter_graph *graph = sinter_graph_new(device);
    CHECK(!sinter_tanh(graph, &foreign) && sinter_graph_compute(graph) == SINTER_INVALID);
    CHECK(error_mentions("'stray' is on other0, but the graph is on cpu"));
    sinter_graph_free(graph);
}

static void unfit_memory_is_not_wrapped(sinter_device *device) {
    float data[4] = {0};
    CHECK(!sinter_tensor_wrap(NULL, SINTER_F32, 4, 1, 1, 1, data, 16) && error_mentions("device is NULL"));
    CHECK(!sinter_tensor_wrap(device, SINTER_F32, 4, 1, 1, 1, NULL, 16) && error_mentions("data is NULL"));
    CHECK(!sinter_tensor_wrap(device, SINTER_F32, 5, 1, 1, 1, data, 16) && error_mentions("takes 20 bytes"));
    CHECK(!sinter_tensor_wrap(device, SINTER_F32, 2, 1, 1, 1, (char *)data + 2, 8) && error_mentions("multiple of 4"));
    CHECK(!sinter_tensor_wrap(device, SINTER_F32, -1, 1, 1, 1, data, 16) && error_mentions("negative"));
    CHECK(!sinter_tensor_wrap(device, (sinter_type)4, 1, 1, 1, 1, data, 16) && error_mentions("not known"));
}

static void shared_memory_may_be_read_but_not_written(sinter_device *device) {
    float data[] = {1, 2, 3, 4, 5};
    sinter_tensor *left = sinter_tensor_named(sinter_tensor_wrap(device, SINTER_F32, 2, 1, 1, 1, data, 8), "left");
    sinter_tensor *middle =
        sinter_tensor_named(sinter_tensor_wrap(device, SINTER_F32, 2, 1, 1, 1, data + 1, 8), "middle");
    sinter_tensor *right = sinter_tensor_wrap(device, SINTER_F32, 2, 1, 1, 1, data + 3, 8);
    sinter_graph *graph = sinter_graph_new(device);
    sinter_copy(graph, sinter_add(graph, left, middle), right);
    CHECK(sinter_graph_compute(graph) == SINTER_OK && data[3] == 3 && data[4] == 5);
    sinter_copy(graph, right, left);
    CHECK(sinter_graph_compute(graph) == SINTER_INVALID && data[0] == 1);
    CHECK(error_mentions("'left', whose memory is also that of 'middle'"));
    sinter_graph_free(graph);
    sinter_tensor_free(left);
    sinter_tensor_free(middle);
    sinter_tensor_free(right);
}

#define REFUSED(call, status, words)                                                                    \
    do {                                                                                                \
        sinter_graph *graph = sinter_graph_new(device);                                                 \
        sinter_tensor *x = sinter_graph_input(graph, SINTER_F32, 4, 4, 1, 1);                           \
        CHECK(x && !sinter_##call && sinter_graph_compute(graph) == (status) && error_mentions(words)); \
        sinter_graph_free(graph);                                                                       \
    } while (0)

// Each of these would otherwise be ignored, or mean something else.
static void arguments_that_no_op_checks_are_refused(sinter_device *device) {
    REFUSED(fill(graph, NULL, 1), SINTER_INVALID, "tensor is NULL");
    REFUSED(solve_tri(graph, x, x, 1, 0, 0), SINTER_UNSUPPORTED, "lower");
    REFUSED(conv_transpose_1d(graph, x, x, 1, 1, 1), SINTER_UNSUPPORTED, "padding must be 0");
    REFUSED(pool_1d(graph, x, (sinter_pooling)2, 1, 1, 0), SINTER_INVALID, "2 is not a sinter_pooling");
    REFUSED(pool_2d(graph, x, SINTER_POOL_MAX, 1, 1, 1, 1, 0, -1), SINTER_INVALID, "sinter_pool_2d: pad1 is -1");
    REFUSED(rope_multi(graph, x, x, NULL, 4, NULL, SINTER_ROPE_MROPE, 0, 1, 1, 0, 1, 0, 0), SINTER_INVALID,
            "sections are NULL");
    REFUSED(rope_multi(graph, x, x, NULL, 4, (int[4]){1}, SINTER_ROPE_NEOX, 0, 1, 1, 0, 1, 0, 0), SINTER_INVALID,
            "with sections");
}

static void a_closed_device_is_refused(void) {
    struct probe_graph probe;
    CHECK(probe_open(&probe, "cpu") == SINTER_OK);
    for (int i = 0; i < 4; i++)
        sinter_device_close(probe.device);
    CHECK(probe_run(&probe) == SINTER_OK);
    probe_close(&probe);
    CHECK(!sinter_tensor_new(probe.device, SINTER_F32, 1, 1, 1, 1) && error_mentions("closed"));
    float value = 0;
    CHECK(!sinter_tensor_wrap(probe.device, SINTER_F32, 1, 1, 1, 1, &value, sizeof value) && error_mentions("closed"));
    CHECK(sinter_device_memory(probe.device, NULL, NULL) == SINTER_INVALID &&
          sinter_device_set_threads(probe.device, 1) == SINTER_INVALID);
    CHECK(sinter_device_wait(probe.device) == SINTER_INVALID && probe_once("cpu") == SINTER_OK);
}

static void the_thread_count_reaches_the_device(sinter_device *device) {
    CHECK(sinter_device_set_threads(device, 1) == SINTER_OK && device->threads == 1);
    CHECK(sinter_device_set_threads(device, -1) == SINTER_INVALID && device->threads == 1);
    CHECK(sinter_device_set_threads(device, 0) == SINTER_OK && device->threads == 0);
}

struct cost {
    long allocations;
    size_t bytes;
};

static size_t heap_bytes(void) {
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

// Counts up from zero. The sum passes through a transpose now and then, so that there are temporaries to place.
static bool run_chain(sinter_device *device, int nodes, struct cost *cost) {
    size_t before = heap_bytes();
    fail_allocation_after(LONG_MAX);
    sinter_graph *graph = sinter_graph_new(device);
    sinter_tensor *x = sinter_tensor_new(device, SINTER_F32, 2, 2, 1, 1), *sum = x;
    for (int i = 0; i < nodes; i++)
        sum = i % 10 ? sinter_scale(graph, sum, 1, 1) : sinter_permute(graph, sum, 1, 0, 2, 3);
    float last = 0;
    bool ran = sinter_graph_compute(graph) == SINTER_OK && sinter_tensor_read(sum, &last, 0, sizeof last) == SINTER_OK;
    *cost = (struct cost){LONG_MAX - allocations_left(), heap_bytes() - before};
    fail_allocation_after(-1);
    sinter_graph_free(graph);
    sinter_tensor_free(x);
    return ran && last == 0.9F * (float)nodes;
}

static void ten_times_the_nodes_take_ten_times_the_memory(sinter_device *device) {
    // Arrays grow by doubling, so one size may be up to twice as far from full as the other.
    enum { NODES = 10000, MOST_ALLOCATIONS = 11, MOST_BYTES = 20 };
    struct cost small, large;
    CHECK(run_chain(device, NODES, &small) && run_chain(device, 10 * NODES, &large));
    printf("%d nodes: %ld allocations, %zu bytes; ten times as many: %ld, %zu\n", NODES, small.allocations, small.bytes,
           large.allocations, large.bytes);
    CHECK(large.allocations <= MOST_ALLOCATIONS * small.allocations && large.bytes <= MOST_BYTES * small.bytes);
}

int main(void) {
    RUN(a_closed_device_is_refused());
    sinter_device *device = sinter_device_open("cpu");
    RUN(random_calls_are_refused_or_run(device, GRAPHS));
    RUN(a_tensor_of_another_device_is_refused(device));
    RUN(unfit_memory_is_not_wrapped(device));
    RUN(shared_memory_may_be_read_but_not_written(device));
    RUN(arguments_that_no_op_checks_are_refused(device));
    RUN(the_thread_count_reaches_the_device(device));
    RUN(ten_times_the_nodes_take_ten_times_the_memory(device));
    sinter_device_close(device);
    return finish_tests();
}
