// The mapping of the host's ops: their sources and parameters, and what is declined.
#include "tests/plugin/rig.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const double ELEMENT_LIMIT = 1e-7, PRODUCT_LIMIT = 5e-4;

static tensor *new_f32(struct rig *rig, int64_t ne0, int64_t ne1, int64_t ne2) {
    return ggml_new_tensor_3d(rig->context, GGML_TYPE_F32, ne0, ne1, ne2);
}

static bool agrees(int index, tensor *ours, tensor *theirs, void *limit) {
    float *found = malloc(ggml_nbytes(ours));
    (void)index;
    ggml_backend_tensor_get(ours, found, 0, ggml_nbytes(ours));
    EXPECT(error_of(found, theirs->data, ggml_nelements(ours)) <= *(const double *)limit);
    free(found);
    return true;
}

// Every leaf gets seeded values; integer leaves count up from 1.
static void check_against_cpu(struct rig *rig, tensor *result, double limit) {
    ggml_build_forward_expand(rig->graph, result);
    allocate_all(rig);
    uint64_t seed = 0;
    for (tensor *x = ggml_get_first_tensor(rig->context); x; x = ggml_get_next_tensor(rig->context, x)) {
        EXPECT(ggml_backend_supports_op(rig->sinter, x));
        if (x->op == GGML_OP_NONE && x->type != GGML_TYPE_I32)
            set_seeded(x, ++seed);
        for (int32_t i = 0; x->op == GGML_OP_NONE && x->type == GGML_TYPE_I32 && i < x->ne[0]; i++)
            ggml_backend_tensor_set(x, &(int32_t){i + 1}, (size_t)i * sizeof i, sizeof i);
    }
    const tensor *checked = result;
    EXPECT(ggml_backend_compare_graph_backend(rig->sinter, rig->cpu, rig->graph, agrees, &limit, &checked, 1));
    rig_reset(rig);
}

static void the_founding_case(struct rig *rig) {
    tensor *x = new_row(rig, 2), *y = ggml_mul(rig->context, x, ggml_rms_norm(rig->context, x, 1e-8F));
    ggml_build_forward_expand(rig->graph, y);
    allocate_all(rig);
    float values[2] = {1, 2};
    ggml_backend_tensor_set(x, values, 0, sizeof values);
    EXPECT(run_all(rig) == GGML_STATUS_SUCCESS);
    ggml_backend_tensor_get(y, values, 0, sizeof values);
    EXPECT(fabsf(values[0] - 0.632456F) < 1e-6F && fabsf(values[1] - 2.529822F) < 1e-6F);
}

static void glu_takes_the_right_halves(struct rig *rig) {
    check_against_cpu(rig, ggml_swiglu(rig->context, new_f32(rig, 64, 3, 1)), ELEMENT_LIMIT);
    check_against_cpu(rig, ggml_swiglu_swapped(rig->context, new_f32(rig, 64, 3, 1)), ELEMENT_LIMIT);
    tensor *gate = new_f32(rig, 32, 3, 1), *up = new_f32(rig, 32, 3, 1);
    check_against_cpu(rig, ggml_swiglu_oai(rig->context, gate, up, 1.702F, 0.5F), ELEMENT_LIMIT);
}

// Only a host can give a result this layout.
static void a_depthwise_convolution_may_have_its_channels_innermost(struct rig *rig) {
    struct ggml_context *c = rig->context;
    tensor *image = ggml_permute(c, ggml_new_tensor_4d(c, GGML_TYPE_F32, 40, 9, 7, 2), 2, 0, 1, 3);
    tensor *kernel = ggml_permute(c, ggml_new_tensor_4d(c, GGML_TYPE_F32, 40, 1, 3, 2), 3, 2, 0, 1);
    tensor *y = ggml_cont(c, ggml_conv_2d_dw_direct(c, kernel, image, 2, 1, 1, 1, 1, 2));
    check_against_cpu(rig, ggml_add(c, y, new_f32(rig, 1, 1, 40)), ELEMENT_LIMIT);
}

static void parameters_reach_their_fields(struct rig *rig) {
    tensor *x = ggml_rms_norm(rig->context, new_f32(rig, 64, 3, 1), 0.25F);
    check_against_cpu(rig, ggml_clamp(rig->context, ggml_scale_bias(rig->context, x, 2, 0.5F), -1, 2), ELEMENT_LIMIT);

    x = new_f32(rig, 64, 2, 3);
    tensor *positions = ggml_new_tensor_1d(rig->context, GGML_TYPE_I32, 3);
    x = ggml_rope_ext(rig->context, x, positions, NULL, 48, GGML_ROPE_TYPE_NEOX, 512, 5000, 0.5F, 0.75F, 1.25F, 24, 2);
    check_against_cpu(rig, x, ELEMENT_LIMIT);

    x = new_f32(rig, 32, 3, 4);
    x = ggml_soft_max_ext(rig->context, x, new_f32(rig, 32, 3, 1), 0.5F, 8);
    ggml_soft_max_add_sinks(x, new_row(rig, 4));
    check_against_cpu(rig, x, ELEMENT_LIMIT);

    tensor *q = new_f32(rig, 64, 2, 4), *mask = ggml_new_tensor_2d(rig->context, GGML_TYPE_F16, 32, 2);
    tensor *k = ggml_new_tensor_3d(rig->context, GGML_TYPE_F16, 64, 32, 2), *v = ggml_dup_tensor(rig->context, k);
    x = ggml_flash_attn_ext(rig->context, q, k, v, mask, 0.5F, 4, 2);
    ggml_flash_attn_ext_add_sinks(x, new_row(rig, 4));
    x->op_params[3] = GGML_PREC_F32; // hosts differ in the name of the call
    check_against_cpu(rig, x, PRODUCT_LIMIT);
}

static void copies_of_every_kind(struct rig *rig) {
    tensor *x = ggml_cont(rig->context, ggml_transpose(rig->context, new_f32(rig, 8, 6, 1)));
    x = ggml_cast(rig->context, ggml_cast(rig->context, ggml_dup(rig->context, x), GGML_TYPE_F16), GGML_TYPE_F32);
    tensor *ids = ggml_new_tensor_1d(rig->context, GGML_TYPE_I32, 8);
    check_against_cpu(rig, ggml_set_rows(rig->context, new_f32(rig, 6, 10, 1), x, ids), 0);
}

// Later hosts take a count of snapshots as a last argument, which older ones are passed too, and ignore.
typedef tensor *delta_rule(struct ggml_context *, tensor *, tensor *, tensor *, tensor *, tensor *, tensor *, int64_t);
typedef tensor *scan(struct ggml_context *, tensor *, tensor *, tensor *, tensor *, tensor *, tensor *, tensor *,
                     int64_t);

enum { SIZE = 16, HEADS = 2, TOKENS = 4, SEQUENCES = 2 };

#if HOST_SINCE_0_9(8)
// Older hosts give a delta rule one state for each snapshot. The oldest have no snapshots, and take either shape.
static void delta_rules_keep_the_hosts_layout(struct rig *rig) {
    bool counts_snapshots = _Generic(&ggml_gated_delta_net, delta_rule * : true, default : false);
    void (*volatile builder)(void) = (void (*)(void))ggml_gated_delta_net;
    for (int snapshots = 1; snapshots <= 3; snapshots += 2) {
        tensor *heads[5];
        for (int i = 0; i < COUNT_OF(heads); i++)
            heads[i] = ggml_new_tensor_4d(rig->context, GGML_TYPE_F32, i < 3 ? SIZE : 1, HEADS, TOKENS, SEQUENCES);
        tensor *states = ggml_new_tensor_4d(rig->context, GGML_TYPE_F32, SIZE, SIZE, HEADS, SEQUENCES);
        if (HOST_HAS_UIDS && !counts_snapshots)
            states = new_f32(rig, (int64_t)SIZE * SIZE * HEADS, snapshots, SEQUENCES);
        else if (!HOST_HAS_UIDS && snapshots > 1)
            states = new_f32(rig, (int64_t)SIZE * SIZE * HEADS, SEQUENCES, 1);
        check_against_cpu(rig,
                          ((delta_rule *)builder)(rig->context, heads[0], ggml_l2_norm(rig->context, heads[1], 1e-6F),
                                                  heads[2], heads[3], heads[4], states, snapshots),
                          ELEMENT_LIMIT);
    }
}
#endif

static void scans_keep_the_hosts_layout(struct rig *rig) {
    void (*volatile builder)(void) = (void (*)(void))ggml_ssm_scan;
    tensor *states = ggml_new_tensor_4d(rig->context, GGML_TYPE_F32, SIZE, 3, HEADS, SEQUENCES + 1);
    tensor *x = ggml_new_tensor_4d(rig->context, GGML_TYPE_F32, 3, HEADS, TOKENS, SEQUENCES);
    tensor *b = ggml_new_tensor_4d(rig->context, GGML_TYPE_F32, SIZE, 1, TOKENS, SEQUENCES);
    tensor *steps = new_f32(rig, HEADS, TOKENS, SEQUENCES), *rates = new_f32(rig, 1, HEADS, 1);
    tensor *c = ggml_dup_tensor(rig->context, b), *ids = ggml_new_tensor_1d(rig->context, GGML_TYPE_I32, SEQUENCES);
    check_against_cpu(rig, ((scan *)builder)(rig->context, states, x, steps, rates, b, c, ids, 1), ELEMENT_LIMIT);
}

static tensor *new_product(struct rig *rig, enum ggml_type type, int64_t tokens) {
    return ggml_mul_mat(rig->context, ggml_new_tensor_2d(rig->context, type, 256, 8), new_f32(rig, 256, tokens, 1));
}

// As llama.cpp builds it while it places a model's frequency factors.
static void a_rotation_of_no_dimensions_is_a_copy(struct rig *rig) {
    tensor *x = new_f32(rig, 64, 2, 3), *positions = ggml_new_tensor_1d(rig->context, GGML_TYPE_I32, 3);
    tensor *y = ggml_rope_ext(rig->context, x, positions, new_row(rig, 32), 0, 0, 0, 0, 0, 0, 0, 0, 0);
    EXPECT(ggml_backend_supports_op(rig->sinter, y));
    ggml_build_forward_expand(rig->graph, y);
    allocate_all(rig);
    set_all(x, 3);
    EXPECT(run_all(rig) == GGML_STATUS_SUCCESS && holds(y, 3));
}

static void what_is_not_understood_is_declined(struct rig *rig) {
    tensor *product = new_product(rig, GGML_TYPE_F16, 1);
    product->op_params[0] = GGML_PREC_F32;
    EXPECT(ggml_backend_supports_op(rig->sinter, product));
    for (int i = 0; i < COUNT_OF(product->op_params); i++) {
        tensor odd = *product;
        odd.op_params[i] = 7;
        EXPECT(!ggml_backend_supports_op(rig->sinter, &odd));
    }
    for (int s = 2; s < GGML_MAX_SRC; s++) {
        tensor odd = *product;
        odd.src[s] = product->src[1];
        EXPECT(!ggml_backend_supports_op(rig->sinter, &odd));
    }
    EXPECT(!ggml_backend_supports_op(rig->sinter, new_product(rig, GGML_TYPE_F64, 1)));
    EXPECT(!ggml_backend_supports_op(rig->sinter, ggml_map_custom1(rig->context, product, NULL, 1, NULL)));
}

// stable-diffusion.cpp widens a weight by gathering it as one row if the device's name says Vulkan, and else by a
// product.
static void casts_by_other_ops(struct rig *rig) {
    enum { LENGTH = 1 << 17 }; // more than a grid's 65,535
    static const enum ggml_type types[] = {GGML_TYPE_F16, GGML_TYPE_BF16, GGML_TYPE_Q8_0, GGML_TYPE_Q4_K};
    for (int i = 0; i < COUNT_OF(types); i++) {
        tensor *rows = ggml_new_tensor_2d(rig->context, types[i], LENGTH, 2);
        check_against_cpu(rig, ggml_get_rows(rig->context, rows, ggml_new_tensor_1d(rig->context, GGML_TYPE_I32, 1)),
                          ELEMENT_LIMIT);
    }
    tensor *column = ggml_new_tensor_2d(rig->context, GGML_TYPE_F16, 1, LENGTH);
    check_against_cpu(rig, ggml_mul_mat(rig->context, column, new_row(rig, 1)), PRODUCT_LIMIT);
}

// stable-diffusion.cpp's fork has them, with a scale and a bias as more sources, and a rotation as a parameter.
static void int8_products_are_declined(struct rig *rig) {
    for (int extras = 0; extras < 16; extras++) {
        tensor *product = new_product(rig, GGML_TYPE_I8, 4);
        if (extras & 1)
            product->src[1] = ggml_new_tensor_2d(rig->context, GGML_TYPE_I8, 256, 4);
        product->src[2] = extras & 2 ? new_row(rig, 1) : NULL;
        product->src[3] = extras & 4 ? new_row(rig, 8) : NULL;
        product->op_params[2] = extras & 8 ? 256 : 0;
        EXPECT(!ggml_backend_supports_op(rig->sinter, product));
    }
}

// Forks lengthen names, which moves the member after them.
static void a_name_may_fill_its_room(struct rig *rig) {
    tensor *x = new_row(rig, 8), *y = ggml_scale(rig->context, x, 2);
    ggml_build_forward_expand(rig->graph, y);
    ggml_format_name(x, "%0*d", GGML_MAX_NAME - 1, 1);
    ggml_format_name(y, "%0*d", GGML_MAX_NAME - 1, 2);
    allocate_all(rig);
    set_all(x, 3);
    EXPECT(run_all(rig) == GGML_STATUS_SUCCESS && holds(y, 6));
    EXPECT(strlen(y->name) == GGML_MAX_NAME - 1 && y->name[GGML_MAX_NAME - 2] == '2' && !y->extra);
}

static void a_declined_op_fails_its_graph(struct rig *rig) {
    tensor *x = new_row(rig, 8), *a = ggml_scale(rig->context, x, 2);
    ggml_build_forward_expand(rig->graph, ggml_map_custom1(rig->context, a, NULL, 1, NULL));
    allocate_all(rig);
    set_all(x, 1);
    rig->errors_expected = 1;
    EXPECT(run_all(rig) == GGML_STATUS_FAILED && holds(a, NAN));
}

static void triple(tensor *result, const tensor *x, int thread, int threads, void *unused) {
    (void)threads, (void)unused;
    for (int64_t i = 0; thread == 0 && i < x->ne[0]; i++)
        ((float *)result->data)[i] = 3 * ((const float *)x->data)[i];
}

// CLAMP writes in place, here into memory of the host's CPU.
static void the_host_takes_what_is_declined(struct rig *rig) {
    tensor *x = new_row(rig, 8);
    allocate_all(rig);
    set_all(x, 1);
    tensor *y = ggml_map_custom1(rig->context, ggml_scale(rig->context, x, 2), triple, 1, NULL);
    y = ggml_add(rig->context, ggml_clamp(rig->context, y, 0, 5), x);
    ggml_build_forward_expand(rig->graph, y);
    ggml_backend_sched_t scheduler = new_scheduler(rig);
    ggml_backend_sched_set_tensor_backend(scheduler, y, rig->sinter);
    EXPECT(ggml_backend_sched_alloc_graph(scheduler, rig->graph));
    EXPECT(ggml_backend_sched_graph_compute(scheduler, rig->graph) == GGML_STATUS_SUCCESS && holds(y, 6));
    ggml_backend_sched_free(scheduler);
}

static void empty_tensors_need_no_memory(struct rig *rig) {
    tensor *table = new_f32(rig, 64, 16, 1), *ids = ggml_new_tensor_1d(rig->context, GGML_TYPE_I64, 0);
    tensor *rows = ggml_scale(rig->context, new_f32(rig, 64, 0, 1), 2);
    ggml_build_forward_expand(rig->graph, ggml_set_rows(rig->context, table, rows, ids));
    allocate_all(rig);
    rows->data = ids->data = NULL;
    rows->buffer = ids->buffer = NULL;
    set_all(table, 3);
    EXPECT(run_all(rig) == GGML_STATUS_SUCCESS && holds(table, 3));
}

static void one_token_is_not_worth_an_upload(struct rig *rig) {
    tensor *ids = ggml_new_tensor_1d(rig->context, GGML_TYPE_I32, 512);
    EXPECT(!ggml_backend_offload_op(rig->sinter, new_product(rig, GGML_TYPE_F16, 1)));
    EXPECT(!ggml_backend_offload_op(rig->sinter, ggml_get_rows(rig->context, new_f32(rig, 64, 1000, 1), ids)));
}

const struct test op_tests[] = {
    {"the founding case", the_founding_case},
    {"GLU takes the right halves", glu_takes_the_right_halves},
    {"a depthwise convolution may have its channels innermost",
     a_depthwise_convolution_may_have_its_channels_innermost},
    {"parameters reach their fields", parameters_reach_their_fields},
    {"copies of every kind", copies_of_every_kind},
#if HOST_SINCE_0_9(8)
    {"delta rules keep the host's layout", delta_rules_keep_the_hosts_layout},
#endif
    {"scans keep the host's layout", scans_keep_the_hosts_layout},
    {"stable-diffusion.cpp's casts", casts_by_other_ops},
    {"int8 products are declined", int8_products_are_declined},
    {"a name may fill its room", a_name_may_fill_its_room},
    {"a rotation of no dimensions is a copy", a_rotation_of_no_dimensions_is_a_copy},
    {"what is not understood is declined", what_is_not_understood_is_declined},
    {"a declined op fails its graph", a_declined_op_fails_its_graph},
    {"the host takes what is declined", the_host_takes_what_is_declined},
    {"empty tensors need no memory", empty_tensors_need_no_memory},
    {"one token is not worth an upload", one_token_is_not_worth_an_upload},
    {0},
};
