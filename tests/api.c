// The public API, through sinter.h alone, on every device. This file is also compiled as C++.
#include "tests/check.h"

#include <assert.h>
#include <pthread.h>

enum { MAX_HELD = 16, THREADS = 4 };

static_assert(SINTER_STATUS_MAX_ENUM == INT32_MAX && SINTER_TYPE_MAX_ENUM == INT32_MAX &&
                  SINTER_ROPE_MODE_MAX_ENUM == INT32_MAX && SINTER_SAMPLING_MAX_ENUM == INT32_MAX &&
                  SINTER_TRIANGLE_MAX_ENUM == INT32_MAX && SINTER_ORDER_MAX_ENUM == INT32_MAX &&
                  SINTER_POOLING_MAX_ENUM == INT32_MAX,
              "every enum has a fixed width");

// Each test gets a fresh graph, and its tensors are freed after it.
static sinter_device *device;
static sinter_graph *graph;
static sinter_tensor *held[MAX_HELD];
static int held_count;

static sinter_tensor *tensor(sinter_type type, int64_t ne0, int64_t ne1, const void *data) {
    sinter_tensor *made = held[held_count++] = sinter_tensor_new(device, type, ne0, ne1, 1, 1);
    if (data)
        sinter_tensor_write(made, data, 0, sinter_tensor_bytes(made));
    return made;
}

// Within the tightest limit of the numerical contract.
static int holds(const sinter_tensor *result, const float *want, int count) {
    float got[8], differences = 0, squares = 0;
    if (sinter_tensor_read(result, got, 0, (size_t)count * sizeof *got) != SINTER_OK)
        return 0;
    for (int i = 0; i < count; i++) {
        differences += (got[i] - want[i]) * (got[i] - want[i]);
        squares += want[i] * want[i];
    }
    return differences <= 1e-7F * squares;
}

static const float one_to_six[] = {1, 2, 3, 4, 5, 6};

static void a_graph_repeats_on_new_contents_fused_or_not(void) {
    const float want[] = {0.6324555F, 2.529822F}, next[] = {-3, 3}, want_next[] = {3, 3};
    sinter_tensor *x = tensor(SINTER_F32, 2, 1, NULL), *y = sinter_mul(graph, x, sinter_rms_norm(graph, x, 1e-8F));
    for (int run = 0; run < 8; run++) {
        sinter_graph_set_fusion(graph, run < 4);
        CHECK(sinter_tensor_write(x, run % 2 ? next : one_to_six, 0, sizeof next) == SINTER_OK);
        CHECK(sinter_graph_compute(graph) == SINTER_OK && holds(y, run % 2 ? want_next : want, 2));
    }
    CHECK(sinter_device_wait(device) == SINTER_OK);
}

static void only_the_cpu_computes_on_the_callers_memory(void) {
    static float in[2], out[2];
    sinter_tensor *x = held[held_count++] = sinter_tensor_wrap(device, SINTER_F32, 2, 1, 1, 1, in, sizeof in);
    if (strcmp(sinter_device_name(device), "cpu") != 0) {
        CHECK(!x && error_mentions("only cpu can"));
        return;
    }
    sinter_tensor *y = held[held_count++] = sinter_tensor_wrap(device, SINTER_F32, 2, 1, 1, 1, out, sizeof out);
    sinter_copy(graph, sinter_relu(graph, x), y);
    for (int run = 1; run < 4; run++) {
        in[0] = (float)-run;
        in[1] = (float)run;
        CHECK(sinter_graph_compute(graph) == SINTER_OK && sinter_device_wait(device) == SINTER_OK);
        CHECK(out[0] == 0 && out[1] == (float)run);
    }
    CHECK(sinter_tensor_write(x, one_to_six, 0, sizeof in) == SINTER_OK && in[1] == 2 && holds(y, out, 2));
}

static void a_device_tells_its_memory_and_takes_a_thread_count(void) {
    size_t free_bytes = 0, total = 0, alone = 0;
    CHECK(sinter_device_memory(device, &free_bytes, &total) == SINTER_OK && free_bytes > 0 && free_bytes <= total);
    CHECK(sinter_device_memory(device, NULL, &alone) == SINTER_OK && alone == total);
    CHECK(sinter_device_memory(NULL, &free_bytes, &total) == SINTER_INVALID);
    CHECK(sinter_device_set_threads(device, -1) == SINTER_INVALID && error_mentions("negative"));
    CHECK(sinter_device_set_threads(NULL, 1) == SINTER_INVALID);
    CHECK(sinter_device_set_threads(device, INT32_MAX) == SINTER_OK &&
          sinter_device_set_threads(device, 0) == SINTER_OK);
}

static void tensors_start_zeroed_and_take_any_byte_range(void) {
    sinter_tensor *blocks = tensor(SINTER_Q4_0, 64, 3, NULL);
    CHECK(sinter_tensor_type(blocks) == SINTER_Q4_0 && sinter_tensor_ne(blocks, 1) == 3);
    CHECK(sinter_tensor_nb(blocks, 0) == 18 && sinter_tensor_nb(blocks, 1) == 36 && sinter_tensor_bytes(blocks) == 108);
    char bytes[5];
    CHECK(sinter_tensor_write(blocks, "abc", 101, 3) == SINTER_OK);
    CHECK(sinter_tensor_read(blocks, bytes, 100, 5) == SINTER_OK && memcmp(bytes, "\0abc", 5) == 0);
    CHECK(sinter_tensor_write(blocks, NULL, 108, 0) == SINTER_OK &&
          sinter_tensor_read(blocks, NULL, 0, 0) == SINTER_OK);
    CHECK(sinter_tensor_read(blocks, bytes, 104, 5) == SINTER_INVALID);
    CHECK(sinter_tensor_write(blocks, bytes, SIZE_MAX, 2) == SINTER_INVALID);
}

// Wine spends memory on every page that is asked for, even if it then refuses: 16 GiB for 32 TiB.
#ifdef _WIN32
enum { TOO_MANY_ROWS = 1 << 17 };
#else
enum { TOO_MANY_ROWS = 1 << 21 };
#endif

static void impossible_tensors_are_refused(void) {
    CHECK(!tensor(SINTER_Q4_K, 100, 1, NULL) && error_mentions("multiple of 256"));
    CHECK(!tensor(SINTER_F32, -1, 1, NULL) && error_mentions("negative"));
    CHECK(!tensor(SINTER_F32, INT64_MAX, INT64_MAX, NULL) && error_mentions("larger than"));
    CHECK(!tensor((sinter_type)4, 1, 1, NULL) && error_mentions("not known"));
    CHECK(!tensor(SINTER_F32, 1 << 22, TOO_MANY_ROWS, NULL) && error_mentions("bytes"));
    CHECK(tensor(SINTER_F32, 0, 3, NULL) != NULL);
}

static void the_first_failure_reaches_compute(void) {
    sinter_tensor *w = sinter_tensor_named(tensor(SINTER_F32, 3, 2, NULL), "weights");
    sinter_tensor *y = sinter_mul_mat(graph, w, tensor(SINTER_F32, 4, 1, NULL));
    CHECK(!y && !sinter_silu(graph, y) && !sinter_silu(graph, w));
    CHECK(sinter_graph_compute(graph) == SINTER_INVALID);
    CHECK(error_mentions("MUL_MAT('weights' f32 [3,2,1,1], f32 [4,1,1,1])"));
}

static void a_view_must_fit_its_parent(void) {
    CHECK(!sinter_view(graph, tensor(SINTER_F32, 3, 2, NULL), 3, 2, 1, 1, 12, 24, 24, 4));
    CHECK(sinter_graph_compute(graph) == SINTER_INVALID && error_mentions("ends"));
}

static void a_result_belongs_to_its_graph(void) {
    sinter_graph *other = sinter_graph_new(device);
    sinter_tensor *y = sinter_silu(graph, sinter_tanh(other, tensor(SINTER_F32, 2, 1, NULL)));
    sinter_graph_free(other);
    CHECK(!y && sinter_graph_compute(graph) == SINTER_INVALID && error_mentions("another graph"));
}

static void only_kept_results_can_be_read(void) {
    const float doubled[] = {2, 4}, squared[] = {4, 16};
    sinter_tensor *twice = sinter_scale(graph, tensor(SINTER_F32, 2, 1, one_to_six), 2, 0);
    sinter_tensor *y = sinter_mul(graph, twice, twice);
    CHECK(!holds(y, squared, 2) && error_mentions("not been computed"));
    CHECK(sinter_graph_compute(graph) == SINTER_OK && holds(y, squared, 2));
    CHECK(!holds(twice, doubled, 2) && error_mentions("not kept"));
    CHECK(sinter_graph_keep(graph, twice) == twice);
    CHECK(sinter_graph_compute(graph) == SINTER_OK && holds(twice, doubled, 2) && holds(y, squared, 2));
}

static void views_and_copies_share_bytes(void) {
    const float transposed[] = {1, 4, 2, 5, 3, 6}, shifted[] = {1, 1, 2, 3, 4, 6};
    sinter_tensor *x = tensor(SINTER_F32, 6, 1, one_to_six);
    sinter_tensor *y = sinter_cont(graph, sinter_permute(graph, sinter_reshape(graph, x, 3, 2, 1, 1), 1, 0, 2, 3));
    sinter_tensor *first_four = sinter_view(graph, x, 4, 1, 1, 1, 16, 16, 16, 0);
    sinter_copy(graph, first_four, sinter_view(graph, x, 4, 1, 1, 1, 16, 16, 16, 4));
    CHECK(sinter_graph_compute(graph) == SINTER_OK && holds(y, transposed, 6) && holds(x, shifted, 6));
}

static void a_strided_view_is_read_and_written_through_a_copy(void) {
    const float column[] = {7, 8}, transposed[] = {1, 4, 7, 8, 3, 6};
    sinter_tensor *x = tensor(SINTER_F32, 3, 2, one_to_six), *middle = sinter_slice(graph, x, 0, 1, 1);
    sinter_tensor *turned = sinter_tensor_named(sinter_permute(graph, x, 1, 0, 2, 3), "turned");
    float got[6];
    CHECK(sinter_tensor_read(turned, got, 0, sizeof got) == SINTER_INVALID);
    CHECK(error_mentions("'turned' is not contiguous") && error_mentions("sinter_cont"));
    CHECK(sinter_tensor_write(middle, column, 0, sizeof column) == SINTER_INVALID && error_mentions("sinter_copy"));
    CHECK(holds(x, one_to_six, 6));
    // A transposed row is still contiguous.
    CHECK(holds(sinter_permute(graph, sinter_slice(graph, x, 1, 1, 1), 1, 0, 2, 3), one_to_six + 3, 3));
    sinter_copy(graph, tensor(SINTER_F32, 1, 2, column), middle);
    sinter_tensor *y = sinter_cont(graph, turned);
    CHECK(sinter_graph_compute(graph) == SINTER_OK && holds(y, transposed, 6));
}

static void a_slice_takes_part_of_any_dimension(void) {
    const float columns[] = {2, 3, 5, 6};
    sinter_tensor *x = tensor(SINTER_F32, 3, 2, one_to_six), *row = sinter_slice(graph, x, 1, 1, 1);
    sinter_tensor *y = sinter_cont(graph, sinter_slice(graph, x, 0, 1, 2));
    CHECK(sinter_tensor_bytes(sinter_slice(graph, x, 1, 2, 0)) == 0);
    CHECK(sinter_graph_compute(graph) == SINTER_OK && holds(y, columns, 4) && holds(row, one_to_six + 3, 3));
    // These bytes exist, but they are the next row's.
    CHECK(!sinter_slice(graph, sinter_slice(graph, x, 1, 0, 1), 0, 2, 2) && error_mentions("no 2 positions from 2"));
}

static void a_slice_keeps_to_whole_blocks(void) {
    sinter_tensor *blocks = tensor(SINTER_Q8_0, 64, 1, NULL), *second = sinter_slice(graph, blocks, 0, 32, 32);
    char byte = 0;
    CHECK(sinter_tensor_write(blocks, "a", sinter_row_bytes(SINTER_Q8_0, 32), 1) == SINTER_OK);
    CHECK(sinter_tensor_read(second, &byte, 0, 1) == SINTER_OK && byte == 'a');
    CHECK(!sinter_slice(graph, blocks, 0, 16, 32) && error_mentions("whole blocks"));
}

static void an_input_belongs_to_its_graph(void) {
    const float want[] = {3, 6};
    sinter_tensor *x = sinter_graph_input(graph, SINTER_F32, 2, 1, 1, 1), *y = sinter_scale(graph, x, 3, 0);
    sinter_tensor_free(x);
    CHECK(sinter_tensor_write(x, one_to_six, 0, sizeof want) == SINTER_OK);
    CHECK(sinter_graph_compute(graph) == SINTER_OK && holds(y, want, 2));
    // A mask that could not be made is not taken for no mask.
    CHECK(!sinter_soft_max(graph, x, sinter_graph_input(graph, SINTER_F32, -2, 1, 1, 1), 1));
    CHECK(sinter_graph_compute(graph) == SINTER_INVALID && error_mentions("sinter_graph_input"));
}

static void rows_pass_through_a_half_cache(void) {
    const int32_t slots[] = {2, 0}, wanted[] = {0, 1};
    const float want[] = {3, 4, 0, 0};
    sinter_tensor *cache = tensor(SINTER_F16, 2, 3, NULL), *rows = tensor(SINTER_F32, 2, 2, one_to_six);
    sinter_set_rows(graph, cache, rows, tensor(SINTER_I32, 2, 1, slots));
    sinter_tensor *y = sinter_get_rows(graph, cache, tensor(SINTER_I32, 2, 1, wanted));
    CHECK(sinter_graph_compute(graph) == SINTER_OK && holds(y, want, 4));
}

// Each call's operands and parameters, in an order that shows if two are swapped.
static void element_calls_reach_their_ops(void) {
    sinter_tensor *x = tensor(SINTER_F32, 1, 1, one_to_six), *three = sinter_scale(graph, x, 4, -1);
    sinter_tensor *y = sinter_div(graph, sinter_sub(graph, x, three), sinter_add(graph, x, three));
    y = sinter_add(graph, y, sinter_mul(graph, sinter_tanh(graph, x), sinter_gelu(graph, x)));
    y = sinter_add(graph, y, sinter_div(graph, sinter_swiglu(graph, x, three), sinter_geglu(graph, x, three)));
    y = sinter_add(graph, y, sinter_cast(graph, sinter_cast(graph, sinter_silu(graph, x), SINTER_BF16), SINTER_F32));
    // The two forms of GELU differ in the fourth digit.
    sinter_tensor *gap =
        sinter_scale(graph, sinter_sub(graph, sinter_gelu_erf(graph, x), sinter_gelu(graph, x)), 50, 0);
    y = sinter_add(graph, y, sinter_add(graph, gap, sinter_sigmoid(graph, three)));
    const float want = -0.5F + 0.76159416F * 0.84119199F + 0.73105858F / 0.84119199F + 0.73046875F +
                       50 * (0.84134475F - 0.84119199F) + 0.95257413F;
    CHECK(sinter_graph_compute(graph) == SINTER_OK && holds(y, &want, 1));
}

static void transformer_calls_reach_their_ops(void) {
    const int32_t position = 2;
    const float closed[] = {-INFINITY, 0}, row[] = {3, 4}, weights[] = {0.11920292F, 0.88079708F};
    const float turned[] = {cosf(2) - 2 * sinf(2), sinf(2) + 2 * cosf(2)}, product[] = {5, 11};
    const float scaled[] = {3 * (cosf(1) - 2 * sinf(1)), 3 * (sinf(1) + 2 * cosf(1))};
    sinter_tensor *x = tensor(SINTER_F32, 2, 1, one_to_six), *matrix = tensor(SINTER_F32, 2, 2, one_to_six);
    sinter_tensor *at = tensor(SINTER_I32, 1, 1, &position);
    sinter_tensor *a = sinter_rope(graph, x, at, NULL, 2, SINTER_ROPE_NEOX, 10000);
    sinter_tensor *b = sinter_rope_scaled(graph, x, at, NULL, 2, SINTER_ROPE_NEOX, 0, 10000, 0.5F, 0, 3, 32, 1);
    sinter_tensor *c = sinter_soft_max(graph, x, NULL, 2), *d = sinter_mul_mat(graph, matrix, x);
    sinter_tensor *e = sinter_attention(graph, x, matrix, matrix, tensor(SINTER_F32, 2, 1, closed), 1, 0);
    CHECK(sinter_graph_compute(graph) == SINTER_OK);
    CHECK(holds(a, turned, 2) && holds(b, scaled, 2) && holds(c, weights, 2) && holds(d, product, 2) &&
          holds(e, row, 2));
}

static void joining_calls_reach_their_ops(void) {
    const float side_by_side[] = {1, 2, 1, 3, 4, 2}, tiled[] = {1, 2, 1, 2}, padded[] = {0, 0, 1, 2, 0, 0, 0, 0};
    sinter_tensor *row = tensor(SINTER_F32, 2, 1, one_to_six), *column = tensor(SINTER_F32, 1, 2, one_to_six);
    sinter_tensor *a = sinter_concat(graph, tensor(SINTER_F32, 2, 2, one_to_six), column, 0);
    sinter_tensor *b = sinter_repeat(graph, row, 2, 1, 2, 1), *c = sinter_pad(graph, row, 1, 1, 2);
    CHECK(sinter_graph_compute(graph) == SINTER_OK);
    CHECK(holds(a, side_by_side, 6) && holds(b, tiled, 4) && sinter_tensor_ne(b, 2) == 2 && holds(c, padded, 8));
    CHECK(!sinter_pad(graph, row, 4, 1, 1) && error_mentions("dimension 4"));
}

static void image_calls_reach_their_ops(void) {
    // Two taps, two apart, at every third column of rows that have one zero at each end.
    const float row[] = {1, 2, 3, 4, 5, 6, 7, 8}, convolved[] = {4, 3 + 2 * 5, 6 + 2 * 8};
    const float grouped[] = {-0.5F, 0.5F, -0.5F, 0.5F}, normed[] = {-0.75F, -0.25F, 0.25F, 0.75F};
    const float nearest[] = {1, 1, 2, 2}, blended[] = {1, 1.25F, 1.75F, 2};
    const float embedded[] = {cosf(1), cosf(0.1F), sinf(1), sinf(0.1F)};
    sinter_tensor *pair = tensor(SINTER_F32, 2, 1, row), *four = tensor(SINTER_F32, 4, 1, row);
    sinter_tensor *a = sinter_conv_2d(graph, pair, tensor(SINTER_F32, 8, 1, row), 3, 1, 1, 0, 2, 1);
    sinter_tensor *b = sinter_group_norm(graph, sinter_reshape(graph, four, 1, 1, 4, 1), 2, 0.75F);
    sinter_tensor *c = sinter_layer_norm(graph, four, 2.75F);
    sinter_tensor *d = sinter_upscale(graph, pair, 4, 1, SINTER_NEAREST);
    sinter_tensor *e = sinter_upscale(graph, pair, 4, 1, SINTER_BILINEAR);
    sinter_tensor *f = sinter_timestep_embedding(graph, tensor(SINTER_F32, 1, 1, row), 4, 100);
    CHECK(sinter_graph_compute(graph) == SINTER_OK && sinter_tensor_bytes(a) == sizeof convolved);
    CHECK(holds(a, convolved, 3) && holds(b, grouped, 4) && holds(c, normed, 4));
    CHECK(holds(d, nearest, 4) && holds(e, blended, 4) && holds(f, embedded, 4));
}

// Starts a fresh graph, as a refusal is for good.
static int refused(const sinter_tensor *made, sinter_status status, const char *words) {
    int right = !made && error_mentions(words) && sinter_graph_compute(graph) == status && error_mentions(words);
    sinter_graph_free(graph);
    graph = sinter_graph_new(device);
    return right;
}

static void values_outside_an_enum_are_refused(void) {
    // Among them are ggml's flags for upscaling, and its other modes of RoPE.
    const int modes[] = {3, 8, 24, 40, 256, 258, 513, INT32_MAX}, types[] = {4, 44, 64, 256, INT32_MAX};
    sinter_tensor *x = tensor(SINTER_F32, 2, 1, NULL), *at = tensor(SINTER_I32, 1, 1, NULL);
    for (size_t i = 0; i < sizeof modes / sizeof *modes; i++) {
        CHECK(refused(sinter_upscale(graph, x, 4, 1, (sinter_sampling)modes[i]), SINTER_INVALID,
                      "not a sinter_sampling"));
        CHECK(refused(sinter_rope(graph, x, at, NULL, 2, (sinter_rope_mode)modes[i], 10000), SINTER_INVALID,
                      "not a sinter_rope_mode"));
    }
    for (size_t i = 0; i < sizeof types / sizeof *types; i++) {
        sinter_type type = (sinter_type)types[i];
        CHECK(!tensor(type, 256, 1, NULL) && error_mentions("not known"));
        CHECK(refused(sinter_graph_input(graph, type, 256, 1, 1, 1), SINTER_UNSUPPORTED, "not known"));
        CHECK(refused(sinter_cast(graph, x, type), SINTER_UNSUPPORTED, "not known"));
    }
    CHECK(sinter_upscale(graph, x, 4, 1, SINTER_BICUBIC) &&
          sinter_rope(graph, x, at, NULL, 2, SINTER_ROPE_ADJACENT, 10000));
}

// Cut to 32 bits, each of these would be a valid 2.
static void counts_keep_all_their_bits(void) {
    const int64_t counts[] = {2 + ((int64_t)1 << 32), 2 - ((int64_t)1 << 32)};
    sinter_tensor *x = tensor(SINTER_F32, 2, 1, NULL), *at = tensor(SINTER_I32, 1, 1, NULL);
    for (int i = 0; i < 2; i++) {
        int64_t n = counts[i];
        sinter_status status = n < 0 ? SINTER_INVALID : SINTER_UNSUPPORTED;
        const char *value =
            n < 0 ? "is -4294967294, but must not be negative" : "is 4294967298, but must be below 2^31";
        CHECK(refused(sinter_pad(graph, x, 0, n, 0), status, value));
        CHECK(refused(sinter_pad(graph, x, 0, 0, n), status, "sinter_pad: after"));
        CHECK(refused(sinter_top_k(graph, x, n), SINTER_INVALID, "TOP_K"));
        CHECK(refused(sinter_rope(graph, x, at, NULL, n, SINTER_ROPE_NEOX, 10000), status, "dims"));
        CHECK(refused(sinter_rope_scaled(graph, x, at, NULL, 2, SINTER_ROPE_NEOX, n, 10000, 1, 0, 1, 0, 0), status,
                      "original_context"));
        CHECK(refused(sinter_group_norm(graph, x, n, 1), status, "groups is"));
        CHECK(refused(sinter_timestep_embedding(graph, x, n, 100), status, "size is"));
        CHECK(refused(sinter_timestep_embedding(graph, x, 4, n), status, "longest_period"));
        for (int which = 0; which < 6; which++) {
            int64_t p[] = {1, 1, 1, 1, 1, 1};
            p[which] = n;
            CHECK(refused(sinter_conv_2d(graph, x, x, p[0], p[1], p[2], p[3], p[4], p[5]), status, value));
        }
    }
    CHECK(sinter_tensor_ne(sinter_pad(graph, x, 0, INT32_MAX, INT32_MAX), 0) == (int64_t)1 << 32);
    CHECK(!sinter_pad(NULL, x, 0, -1, 0));
}

// One token goes to the best two of three experts, whose matrices are (1 2), (3 4) and (5 6).
static void a_mixture_of_experts_is_routed(void) {
    const float scores[] = {1, 0.5F, 3}, want = 0.75F * 17 + 0.25F * 5;
    sinter_tensor *routing = tensor(SINTER_F32, 3, 1, scores), *ids = sinter_top_k(graph, routing, 2);
    sinter_tensor *shares = sinter_get_rows(graph, sinter_reshape(graph, routing, 1, 3, 1, 1), ids);
    shares = sinter_reshape(graph, shares, 2, 1, 1, 1);
    shares = sinter_div(graph, shares, sinter_sum_rows(graph, shares));
    sinter_tensor *experts = sinter_reshape(graph, tensor(SINTER_F32, 6, 1, one_to_six), 2, 1, 3, 1);
    sinter_tensor *each = sinter_mul_mat_id(graph, experts, tensor(SINTER_F32, 2, 1, one_to_six), ids);
    each = sinter_mul(graph, each, sinter_reshape(graph, shares, 1, 2, 1, 1));
    sinter_tensor *y = sinter_add(graph, sinter_slice(graph, each, 1, 0, 1), sinter_slice(graph, each, 1, 1, 1));
    CHECK(sinter_graph_compute(graph) == SINTER_OK && holds(y, &want, 1));
}

// A product may pack its weights, which a write of a few bytes must still reach.
static void a_quantised_weight_can_be_changed_between_runs(void) {
    enum { BLOCK_BYTES = 34, DEPTH = 512, ROWS = 64 };
    static float ones[DEPTH];
    for (int i = 0; i < DEPTH; i++)
        ones[i] = 1;
    sinter_tensor *w = tensor(SINTER_Q8_0, DEPTH, ROWS, NULL);
    sinter_tensor *y = sinter_mul_mat(graph, w, tensor(SINTER_F32, DEPTH, 1, ones));
    for (unsigned char level = 1; level <= 3; level++) {
        const unsigned char block[] = {0x00, 0x3c, level}; // a scale of 1, and the first value
        float got[2];
        CHECK(sinter_tensor_write(w, block, sinter_tensor_nb(w, 1) + BLOCK_BYTES, sizeof block) == SINTER_OK);
        CHECK(sinter_graph_compute(graph) == SINTER_OK && sinter_tensor_read(y, got, 0, sizeof got) == SINTER_OK);
        CHECK(got[0] == 0 && fabsf(got[1] - (float)level) < 0.01F);
    }
}

static void a_graph_keeps_its_inputs_alive(void) {
    const float want[] = {3, 6};
    sinter_tensor *x = sinter_tensor_new(device, SINTER_F32, 2, 1, 1, 1), *y = sinter_scale(graph, x, 3, 0);
    CHECK(sinter_tensor_write(x, one_to_six, 0, sizeof want) == SINTER_OK);
    sinter_tensor_free(x);
    CHECK(sinter_graph_compute(graph) == SINTER_OK && holds(y, want, 2));
}

static void *scale_repeatedly(void *shared) {
    int right = 1;
    for (int i = 1; right && i <= 20; i++) {
        const float want[] = {(float)i, 2 * (float)i};
        sinter_graph *own = sinter_graph_new(device);
        sinter_tensor *y = sinter_scale(own, (sinter_tensor *)shared, (float)i, 0);
        for (int run = 0; right && run < 3; run++)
            right = sinter_graph_compute(own) == SINTER_OK && holds(y, want, 2);
        sinter_graph_free(own);
    }
    return right ? shared : NULL;
}

static void threads_share_a_device_and_a_tensor(void) {
    sinter_tensor *x = tensor(SINTER_F32, 2, 1, one_to_six);
    pthread_t threads[THREADS];
    int started = 0, right = 0;
    while (started < THREADS && pthread_create(&threads[started], NULL, scale_repeatedly, x) == 0)
        started++;
    for (int i = 0; i < started; i++) {
        void *result = NULL;
        right += pthread_join(threads[i], &result) == 0 && result != NULL;
    }
    CHECK(right == THREADS);
}

static void run_alone(void (*test)(void)) {
    graph = sinter_graph_new(device);
    RUN(test());
    sinter_graph_free(graph);
    while (held_count)
        sinter_tensor_free(held[--held_count]);
}

static void run_on_device(const char *name) {
    static void (*const tests[])(void) = {a_graph_repeats_on_new_contents_fused_or_not,
                                          tensors_start_zeroed_and_take_any_byte_range,
                                          only_the_cpu_computes_on_the_callers_memory,
                                          a_device_tells_its_memory_and_takes_a_thread_count,
                                          impossible_tensors_are_refused,
                                          the_first_failure_reaches_compute,
                                          a_view_must_fit_its_parent,
                                          a_result_belongs_to_its_graph,
                                          only_kept_results_can_be_read,
                                          views_and_copies_share_bytes,
                                          a_slice_takes_part_of_any_dimension,
                                          a_slice_keeps_to_whole_blocks,
                                          an_input_belongs_to_its_graph,
                                          rows_pass_through_a_half_cache,
                                          element_calls_reach_their_ops,
                                          transformer_calls_reach_their_ops,
                                          a_quantised_weight_can_be_changed_between_runs,
                                          a_graph_keeps_its_inputs_alive,
                                          threads_share_a_device_and_a_tensor};
    device = sinter_device_open(name);
    CHECK(device && strcmp(sinter_device_name(device), name) == 0);
    printf("%s: %s\n", name, sinter_device_description(device));
    for (size_t i = 0; i < sizeof tests / sizeof *tests; i++)
        run_alone(tests[i]);
    // What these check is the same on every device, and they would compile a dozen kernels.
    if (strcmp(name, "cpu") == 0) {
        run_alone(joining_calls_reach_their_ops);
        run_alone(a_strided_view_is_read_and_written_through_a_copy);
        run_alone(image_calls_reach_their_ops);
        run_alone(a_mixture_of_experts_is_routed);
        run_alone(values_outside_an_enum_are_refused);
        run_alone(counts_keep_all_their_bits);
    }
    // A tensor outlives the closing of its device.
    sinter_tensor *last = sinter_tensor_new(device, SINTER_F32, 2, 1, 1, 1);
    sinter_device_close(device);
    CHECK(sinter_tensor_write(last, one_to_six, 0, 8) == SINTER_OK && holds(last, one_to_six, 2));
    sinter_tensor_free(last);
}

static void missing_things_fail_with_a_message(void) {
    CHECK(sinter_device_count() >= 1 && !sinter_device_name_at(sinter_device_count()) && !sinter_device_name_at(-1));
    CHECK(!sinter_device_open("abacus0") && error_mentions("abacus0"));
    CHECK(!sinter_tensor_new(NULL, SINTER_F32, 1, 1, 1, 1) && !sinter_graph_new(NULL) && !sinter_silu(NULL, NULL));
    CHECK(sinter_graph_compute(NULL) == SINTER_INVALID && sinter_tensor_read(NULL, NULL, 0, 0) == SINTER_INVALID);
    sinter_graph_free(NULL);
    sinter_tensor_free(NULL);
    sinter_device_close(NULL);
}

static void facts_need_no_device(void) {
    char version[32];
    (void)snprintf(version, sizeof version, "%d.%d.%d", SINTER_VERSION_MAJOR, SINTER_VERSION_MINOR,
                   SINTER_VERSION_PATCH);
    CHECK(strcmp(SINTER_VERSION, version) == 0 && strcmp(sinter_version(), version) == 0);
    CHECK(sinter_row_bytes(SINTER_F16, 3) == 6 && sinter_row_bytes(SINTER_Q4_K, 512) == 288);
    CHECK(!sinter_row_bytes(SINTER_Q4_K, 100) && error_mentions("multiple of 256"));
    CHECK(!sinter_row_bytes((sinter_type)4, 32) && !sinter_row_bytes(SINTER_F32, INT64_MAX));
    CHECK(!sinter_row_bytes((sinter_type)1000, 32) && error_mentions("type 1000 is not known"));
    CHECK(!sinter_row_bytes(SINTER_TYPE_MAX_ENUM, 32));
}

int main(void) {
    RUN(facts_need_no_device());
    RUN(missing_things_fail_with_a_message());
    for (int i = 0; i < sinter_device_count(); i++)
        RUN(run_on_device(sinter_device_name_at(i)));
    return finish_tests();
}
