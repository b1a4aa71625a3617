// Every op has a call in sinter.h, which gives what the reference does for the same node, built directly.
// On the CPU, operands are tensors over read-only memory that ends at a closed page, so a stray access crashes.
// usage: test-calls [DEVICE]
#include "api/handles.h"
#include "harness/verdict.h"
#include "tests/check.h"

#include <sys/mman.h>
#include <unistd.h>

struct direct_node {
    enum op op;
    struct tensor_spec sources[MAX_SOURCES]; // an empty entry is an absent source
    union op_params params;
    struct tensor_spec result; // if the sources do not give it
    struct tensor_spec into;   // if it writes in place
    bool positive;             // its floats; otherwise they have both signs
};

// The call under test uses these: the operands are in the order of the node's sources, and then its destination.
enum { INTO = MAX_SOURCES, OPERANDS };
static sinter_graph *g;
static sinter_tensor *in[OPERANDS];

static sinter_device *device;
static bool on_cpu, reached[OP_COUNT];

static struct {
    struct scene scene;
    struct truth truth;
    int leaves[OPERANDS], root;
    struct mapping {
        char *start;
        size_t size;
    } mappings[OPERANDS];
    int round;
} trial;

static sinter_tensor *at_a_closed_page(const struct layout *layout, const void *data, bool writable,
                                       struct mapping *mapping) {
    int64_t page = sysconf(_SC_PAGESIZE), size = layout_span(layout), open = round_up(size, page);
    mapping->size = (size_t)(open + page);
    mapping->start = mmap(NULL, mapping->size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping->start == MAP_FAILED)
        return NULL;
    char *first = memcpy(mapping->start + open - size, data, (size_t)size);
    if (mprotect(mapping->start + open, (size_t)page, PROT_NONE) ||
        (!writable && mprotect(mapping->start, (size_t)open, PROT_READ)))
        return NULL;
    const int64_t *ne = layout->ne;
    return sinter_tensor_wrap(device, layout->type, ne[0], ne[1], ne[2], ne[3], first, (size_t)size);
}

static sinter_tensor *true_operand(int i) {
    if (trial.leaves[i] == NO_NODE)
        return NULL;
    const struct layout *layout = &trial.scene.graph.nodes[trial.leaves[i]].layout;
    const uint8_t *data = trial.truth.before[trial.leaves[i]];
    if (on_cpu)
        return at_a_closed_page(layout, data, i == INTO, &trial.mappings[i]);
    sinter_tensor *tensor =
        sinter_tensor_new(device, layout->type, layout->ne[0], layout->ne[1], layout->ne[2], layout->ne[3]);
    sinter_tensor_write(tensor, data, 0, sinter_tensor_bytes(tensor));
    return tensor;
}

static struct layout layout_of(struct tensor_spec spec) {
    struct layout layout = {.type = spec.type,
                            .ne = {spec_ne(spec, 0), spec_ne(spec, 1), spec_ne(spec, 2), spec_ne(spec, 3)}};
    layout_make_contiguous(&layout);
    return layout;
}

static bool find_answer(const char *call, const struct direct_node *node) {
    struct scene *s = &trial.scene;
    struct node_request request = node_request(node->op);
    scene_begin(s, op_table[node->op].name, "%s", call);
    for (int i = 0; i < OPERANDS; i++) {
        struct tensor_spec spec = i == INTO ? node->into : node->sources[i];
        struct fill fill = is_integer(spec.type) ? IDS(3) : node->positive ? UNIFORM(0.5, 1) : UNIFORM(-4, 4);
        trial.leaves[i] = spec.ne[0] ? filled(s, spec, fill) : NO_NODE;
    }
    memcpy(request.sources, trial.leaves, sizeof request.sources);
    request.into = trial.leaves[INTO];
    request.params = node->params;
    struct layout result = layout_of(node->result);
    request.layout = node->result.ne[0] ? &result : NULL;
    int added = keep(s, graph_add(&s->graph, &request));
    trial.root = request.into == NO_NODE ? added : request.into;
    trial.round = 0;
    tests_run++;
    if (truth_find(&trial.truth, s, 1) == SINTER_OK)
        return true;
    printf("%s: FAIL: %s\n", call, sinter_last_error());
    tests_failed++;
    return false;
}

// After the true call, each operand in turn is mistaken in each of these ways. Last, the graph is NULL.
enum { IS_NULL, IS_EMPTY, IS_LONGER, IS_BATCHED, IS_HALF, IS_INTEGER, IS_QUANTISED, MISTAKES };
enum { LAST_ROUND = OPERANDS * MISTAKES + 1 };

static sinter_tensor *mistaken_operand(int i, int mistake) {
    struct layout layout = trial.scene.graph.nodes[trial.leaves[i]].layout;
    layout.ne[0] *= mistake == IS_EMPTY ? 0 : mistake == IS_LONGER ? 3 : mistake == IS_QUANTISED ? 32 : 1;
    layout.ne[3] += mistake == IS_BATCHED;
    layout.type = mistake == IS_HALF        ? SINTER_F16
                  : mistake == IS_INTEGER   ? SINTER_I8
                  : mistake == IS_QUANTISED ? SINTER_Q8_0
                                            : layout.type;
    return mistake == IS_NULL
               ? NULL
               : sinter_tensor_new(device, layout.type, layout.ne[0], layout.ne[1], layout.ne[2], layout.ne[3]);
}

static bool start_round(void) {
    int wrong = -1;
    for (; trial.round > 0 && trial.round < LAST_ROUND && wrong < 0; trial.round += wrong < 0)
        if (on_cpu && trial.leaves[(trial.round - 1) / MISTAKES] != NO_NODE)
            wrong = (trial.round - 1) / MISTAKES;
    if (trial.round > LAST_ROUND) {
        truth_free(&trial.truth);
        graph_free(&trial.scene.graph);
        return false;
    }
    g = trial.round == LAST_ROUND ? NULL : sinter_graph_new(device);
    for (int i = 0; i < OPERANDS; i++)
        in[i] = i == wrong ? mistaken_operand(i, (trial.round - 1) % MISTAKES) : true_operand(i);
    set_message("%s", "");
    return true;
}

static void gives_the_answer(const sinter_tensor *result) {
    static uint8_t bytes[1 << 16];
    const struct layout *wanted = &trial.scene.graph.nodes[trial.root].layout;
    double worst = 0;
    CHECK(sinter_graph_compute(g) == SINTER_OK && sinter_tensor_bytes(result) <= sizeof bytes);
    CHECK(result->layout.type == wanted->type && same_shape(&result->layout, wanted));
    CHECK(sinter_tensor_read(result, bytes, 0, sinter_tensor_bytes(result)) == SINTER_OK);
    CHECK(truth_judge(&trial.truth, trial.root, bytes, &worst) == SINTER_OK);
    CHECK(g->graph.nodes[result->node].op == trial.scene.graph.nodes[trial.scene.graph.count - 1].op);
    reached[g->graph.nodes[result->node].op] = true;
}

static void runs_or_says_why_not(const sinter_tensor *result) {
    sinter_status status = sinter_graph_compute(g);
    CHECK(result ? status == SINTER_OK
                 : (status == SINTER_INVALID || status == SINTER_UNSUPPORTED) && sinter_last_error()[0]);
}

static void finish_round(const sinter_tensor *result) {
    int failed = tests_failed;
    (trial.round ? runs_or_says_why_not : gives_the_answer)(result);
    if (tests_failed > failed)
        printf("    in round %d of %s\n", trial.round, trial.scene.name);
    trial.round = tests_failed > failed ? LAST_ROUND + 1 : trial.round + 1;
    sinter_graph_free(g);
    for (int i = 0; i < OPERANDS; i++) {
        sinter_tensor_free(in[i]);
        if (trial.mappings[i].size)
            munmap(trial.mappings[i].start, trial.mappings[i].size);
        trial.mappings[i].size = 0;
    }
}

// SAME(call, op, {sources}, {parameters}, other members)
#define SAME(call, ...)                                                                                           \
    for (bool found = find_answer(#call, &(struct direct_node){.op = OP_##__VA_ARGS__}); found && start_round();) \
    finish_round(sinter_##call)
#define A in[0]
#define AB A, in[1]
#define ABC AB, in[2]
#define ABCD ABC, in[3]
#define ABCDE ABCD, in[4]
#define ABCDEF ABCDE, in[5]
#define ROWS F32(7, 5, 3, 2)

static void element_calls(void) {
#define UNARY(name, op) SAME(name(g, A), op, {ROWS})
#define BINARY(name, op) SAME(name(g, AB), op, {ROWS, F32(7, 5)})
    // clang-format off
    BINARY(add, ADD); BINARY(sub, SUB); BINARY(mul, MUL); BINARY(div, DIV); BINARY(add_mask, ADD_MASK);
    BINARY(swiglu, SWIGLU); BINARY(geglu, GEGLU); BINARY(geglu_erf, GEGLU_ERF); BINARY(geglu_quick, GEGLU_QUICK);
    BINARY(reglu, REGLU);
    UNARY(sqr, SQR); UNARY(neg, NEG); UNARY(abs, ABS); UNARY(exp, EXP); UNARY(expm1, EXPM1); UNARY(sin, SIN);
    UNARY(cos, COS); UNARY(floor, FLOOR); UNARY(ceil, CEIL); UNARY(round, ROUND); UNARY(trunc, TRUNC);
    UNARY(tanh, TANH); UNARY(sgn, SGN); UNARY(step, STEP); UNARY(relu, RELU); UNARY(elu, ELU);
    UNARY(softplus, SOFTPLUS); UNARY(hardsigmoid, HARDSIGMOID); UNARY(hardswish, HARDSWISH); UNARY(sigmoid, SIGMOID);
    UNARY(silu, SILU); UNARY(gelu, GELU); UNARY(gelu_erf, GELU_ERF); UNARY(gelu_quick, GELU_QUICK);
    // clang-format on
    SAME(sqrt(g, A), SQRT, {ROWS}, .positive = true);
    SAME(log(g, A), LOG, {ROWS}, .positive = true);
    SAME(scale(g, A, 2, 3), SCALE, {ROWS}, {.k = {2, 3}});
    SAME(clamp(g, A, -1, 2), CLAMP, {ROWS}, {.k = {-1, 2}});
    SAME(leaky_relu(g, A, 0.25F), LEAKY_RELU, {ROWS}, {.k = {0.25F}});
    // The softplus of 0 is log(2), and that of 1 is log(1 + e).
    SAME(xielu(g, A, 0, 1, 0.5F, -0.25F), XIELU, {ROWS}, {.k = {1.1931472F, 1.3132617F, 0.5F, -0.25F}});
    SAME(swiglu_clamp(g, AB, 2), SWIGLU_CLAMP, {ROWS, ROWS}, {.k = {2}});
    SAME(swiglu_oai(g, AB, 1.5F, 2), SWIGLU_OAI, {ROWS, ROWS}, {.k = {1.5F, 2}});
    SAME(add_id(g, ABC), ADD_ID, {F32(7, 2, 4), F32(7, 3), I32(2, 4)});
}

static void moving_calls(void) {
    SAME(cont(g, A), CPY, {ROWS}, .result = ROWS);
    SAME(cast(g, A, SINTER_F16), CPY, {ROWS}, .result = F16(7, 5, 3, 2));
    SAME(copy(g, A, in[INTO]), CPY, {F32(6, 2)}, .into = F16(4, 3));
    SAME(get_rows(g, AB), GET_ROWS, {F32(7, 3), I32(4)});
    SAME(set_rows(g, in[INTO], AB), SET_ROWS, {F32(7, 2), I64(2)}, .into = F16(7, 3));
    SAME(concat(g, AB, 1), CONCAT, {ROWS, F32(7, 2, 3, 2)}, {.dim = 1});
    SAME(repeat(g, A, 4, 9, 2, 5), REPEAT, {F32(2, 3)}, .result = F32(4, 9, 2, 5));
    SAME(pad(g, A, 2, 1, 3), PAD, {ROWS}, {.pad = {.before[2] = 1, .after[2] = 3}});
    SAME(pad_ext(g, A, 1, 2, 3, 4, 2, 0, 0, 1), PAD, {ROWS}, {.pad = {{1, 3, 2, 0}, {2, 4, 0, 1}, false}});
    SAME(pad_ext_circular(g, A, 1, 2, 3, 4, 2, 0, 0, 1), PAD, {ROWS}, {.pad = {{1, 3, 2, 0}, {2, 4, 0, 1}, true}});
    SAME(pad_reflect_1d(g, A, 2, 3), PAD_REFLECT_1D, {ROWS}, {.pad = {.before = {2}, .after = {3}}});
    SAME(roll(g, A, 3, -1, 2, 1), ROLL, {ROWS}, {.shifts = {3, -1, 2, 1}});
    SAME(roll(g, A, INT64_MIN, INT64_MAX, 0, 0), ROLL, {ROWS}, {.shifts = {6, 2}});
    SAME(diag(g, A), DIAG, {F32(4, 1, 2)});
    SAME(tri(g, A, SINTER_TRI_UPPER_DIAG), TRI, {F32(4, 4)}, {.mode = TRI_UPPER_AND_DIAGONAL});
    SAME(tri(g, A, SINTER_TRI_UPPER), TRI, {F32(4, 4)}, {.mode = TRI_UPPER});
    SAME(tri(g, A, SINTER_TRI_LOWER_DIAG), TRI, {F32(4, 4)}, {.mode = TRI_LOWER_AND_DIAGONAL});
    SAME(tri(g, A, SINTER_TRI_LOWER), TRI, {F32(4, 4)}, {.mode = TRI_LOWER});
    SAME(diag_mask_inf(g, A, 2), DIAG_MASK_INF, {ROWS}, {.past = 2});
    SAME(diag_mask_zero(g, A, 1), DIAG_MASK_ZERO, {ROWS}, {.past = 1});
    SAME(fill(g, A, 3), FILL, {F16(7, 5)}, {.k = {3}});
    SAME(arange(g, 2, 9, 1.5F), ARANGE, .params = {.k = {2, 9, 1.5F}});
}

#define YARN 64, 500, 0.5F, 0.75F, 1.25F, 32, 2
#define YARN_MEMBERS                                                                                         \
    .original_context = 64, .freq_base = 500, .freq_scale = 0.5F, .ext_factor = 0.75F, .attn_factor = 1.25F, \
    .beta_fast = 32, .beta_slow = 2

static void row_calls(void) {
    const int sections[] = {1, 2, 1, 0};
    SAME(rms_norm(g, A, 2), RMS_NORM, {ROWS}, {.k = {2}});
    SAME(layer_norm(g, A, 2), NORM, {ROWS}, {.k = {2}});
    SAME(l2_norm(g, A, 6), L2_NORM, {ROWS}, {.k = {6}});
    UNARY(sum_rows, SUM_ROWS);
    UNARY(mean, MEAN);
    UNARY(cumsum, CUMSUM);
    SAME(sum(g, A), SUM, {ROWS}, .positive = true);
    SAME(count_equal(g, AB), COUNT_EQUAL, {I32(7, 9), I32(7, 9)});
    SAME(argmax(g, A), ARGMAX, {F32(7, 5)});
    SAME(argsort(g, A, SINTER_ASCENDING), ARGSORT, {ROWS});
    SAME(argsort(g, A, SINTER_DESCENDING), ARGSORT, {ROWS}, {.descending = true});
    SAME(top_k(g, A, 3), TOP_K, {ROWS}, .result = I32(3, 5, 3, 2));
    SAME(soft_max(g, AB, 0.5F), SOFT_MAX, {ROWS, F16(7, 5)}, {.softmax = {.scale = 0.5F}});
    SAME(soft_max_ext(g, AB, 0.5F, 8, in[2]), SOFT_MAX, {ROWS, F16(7, 5), F32(3)},
         {.softmax = {.scale = 0.5F, .max_bias = 8}});
    SAME(mul_mat(g, AB), MUL_MAT, {F32(7, 4), ROWS});
    SAME(mul_mat_id(g, ABC), MUL_MAT_ID, {F32(7, 5, 3), F32(7, 2, 4), I32(2, 4)});
    SAME(solve_tri(g, AB, 1, 1, 0), SOLVE_TRI, {F32(4, 4), F32(3, 4)}, .positive = true);
    SAME(rope(g, ABC, 8, SINTER_ROPE_NEOX, 500), ROPE, {F32(12, 2, 3), I32(3), F32(4)},
         {.rope = {.dims = 8, .mode = SINTER_ROPE_NEOX, .freq_base = 500, .freq_scale = 1, .attn_factor = 1}},
         .positive = true);
    SAME(rope_scaled(g, AB, NULL, 16, SINTER_ROPE_ADJACENT, YARN), ROPE, {F32(16, 2, 3), I32(3)},
         {.rope = {.dims = 16, YARN_MEMBERS}});
    SAME(rope_multi(g, AB, NULL, 16, sections, SINTER_ROPE_MROPE, YARN), ROPE, {F32(16, 2, 2), I32(8)},
         {.rope = {.dims = 16, .mode = ROPE_SECTIONED, .sections = {1, 2, 1}, YARN_MEMBERS}});
    SAME(rope_multi(g, AB, NULL, 16, sections, SINTER_ROPE_IMROPE, YARN), ROPE, {F32(16, 2, 2), I32(8)},
         {.rope = {.dims = 16, .mode = ROPE_INTERLEAVED, .sections = {1, 2, 1}, YARN_MEMBERS}});
    SAME(rope_multi(g, AB, NULL, 8, sections, SINTER_ROPE_VISION, YARN), ROPE, {F32(16, 2, 2), I32(8)},
         {.rope = {.dims = 8, .mode = ROPE_VISION, .sections = {1, 2, 1}, YARN_MEMBERS}});
}

static void attention_calls(void) {
    const struct tensor_spec q = F32(8, 3, 4), k = F16(8, 5, 2), v = F16(12, 5, 2);
    const union op_params scores = {.softmax = {.scale = 0.125F, .max_bias = 8, .softcap = 2}};
    SAME(attention(g, ABCD, 0.125F, 2), FLASH_ATTN_EXT, {q, k, v, F16(5, 3)},
         {.softmax = {.scale = 0.125F, .softcap = 2}});
    SAME(flash_attn_ext(g, ABCD, 0.125F, 8, 2, in[4]), FLASH_ATTN_EXT, {q, k, v, F16(5, 3), F32(4)}, scores);
    SAME(flash_attn_ext_rows(g, ABCD, in[5], 0.125F, 8, 2, in[4]), FLASH_ATTN_EXT, {q, k, v, F16(2, 3), F32(4), I32(2)},
         scores);
    SAME(lightning_indexer(g, ABCD), LIGHTNING_INDEXER, {F32(8, 2, 3), F32(8, 1, 5), F32(2, 3), F16(5, 3)});
    SAME(top_k_mask(g, AB, NULL, NULL, NULL), TOP_K_MASK, {F16(6, 4), I32(2, 4)});
    SAME(top_k_mask(g, ABCDE), TOP_K_MASK, {F16(6, 4), I32(1, 4), F32(3, 4), I32(1, 3), I32(1, 4)});
}

#define SLIDES_2D .stride = {2, 3}, .pad = {1, 4}, .dilation = {3, 2}
#define SLIDES_3D .stride = {2, 3, 1}, .pad = {1, 0, 2}, .dilation = {1, 2, 3}, .channels = 2

static void image_calls(void) {
    const struct tensor_spec image = F32(9, 8, 4, 2), w = F32(3, 2, 4, 5), volume = F32(6, 7, 5, 4),
                             cube = F32(3, 2, 2, 6);
    SAME(conv_2d(g, AB, 2, 3, 1, 4, 3, 2), CONV_2D, {w, image}, {.window = {SLIDES_2D}});
    SAME(conv_2d_dw(g, AB, 2, 3, 1, 4, 3, 2), CONV_2D_DW, {F32(3, 2, 1, 4), image}, {.window = {SLIDES_2D}});
    SAME(conv_3d(g, AB, 2, 2, 3, 1, 1, 0, 2, 1, 2, 3), CONV_3D, {cube, volume}, {.window = {SLIDES_3D}});
    SAME(conv_transpose_1d(g, AB, 2, 0, 1), CONV_TRANSPOSE_1D, {F32(3, 2, 4), F32(5, 4)}, {.window.stride = {2}});
    SAME(conv_transpose_2d_p0(g, AB, 2), CONV_TRANSPOSE_2D, {F32(3, 2, 3, 4), image}, {.window.stride = {2}});
    SAME(im2col(g, AB, 2, 3, 1, 4, 3, 2, 1, SINTER_F16), IM2COL, {w, image}, {.window = {SLIDES_2D, .is_2d = 1}},
         F16(24, 3, 5, 2));
    SAME(im2col(g, AB, 2, 0, 1, 0, 3, 0, 0, SINTER_F32), IM2COL, {F32(3, 4), F32(9, 4, 2)}, {.window = {SLIDES_2D}});
    SAME(im2col_3d(g, AB, 2, 2, 3, 1, 1, 0, 2, 1, 2, 3, SINTER_F32), IM2COL_3D, {cube, volume},
         {.window = {SLIDES_3D}});
    SAME(col2im_1d(g, A, 2, 3, 1), COL2IM_1D, {F32(12, 5)}, {.window = {.stride = {2}, .channels = 3, .pad = {1}}});
    SAME(pool_1d(g, A, SINTER_POOL_AVG, 3, 2, 1), POOL_1D, {image},
         {.window = {.averages = 1, .size = {3}, .stride = {2}, .pad = {1}}});
    SAME(pool_2d(g, A, SINTER_POOL_MAX, 4, 5, 2, 3, 1, 2), POOL_2D, {image},
         {.window = {.size = {4, 5}, .stride = {2, 3}, .pad = {1, 2}}});
    SAME(group_norm(g, A, 2, 3), GROUP_NORM, {image}, {.groups = {.epsilon = 3, .count = 2}});
    SAME(upscale(g, A, 12, 11, SINTER_BICUBIC), UPSCALE, {image}, {.mode = SAMPLE_CUBIC}, F32(12, 11, 4, 2));
    SAME(interpolate(g, A, 12, 11, 8, 3, SINTER_BILINEAR | SINTER_ALIGN_CORNERS), UPSCALE, {image},
         {.mode = SAMPLE_LINEAR | SAMPLE_CORNERS}, F32(12, 11, 8, 3));
    SAME(interpolate(g, A, 4, 3, 4, 2, SINTER_BILINEAR | SINTER_ANTIALIAS), UPSCALE, {image},
         {.mode = SAMPLE_LINEAR | SAMPLE_ANTIALIAS}, F32(4, 3, 4, 2));
    SAME(win_part(g, A, 3), WIN_PART, {F32(2, 7, 5)}, {.side = 3});
    SAME(win_unpart(g, A, 7, 5, 3), WIN_UNPART, {F32(2, 3, 3, 6)}, {.side = 3}, F32(2, 7, 5));
    SAME(get_rel_pos(g, A, 3, 3), GET_REL_POS, {F16(4, 5)});
    SAME(add_rel_pos(g, ABC), ADD_REL_POS, {F32(9, 4, 2), F32(3, 2, 2, 2), F32(3, 2, 2, 2)});
    SAME(timestep_embedding(g, A, 6, 100), TIMESTEP_EMBEDDING, {F32(3)},
         {.timesteps = {.size = 6, .longest_period = 100}});
}

static void recurrent_calls(void) {
    const struct tensor_spec heads = F32(8, 2, 3, 2), flat = F32(8, 2, 4), states = F32(128, 2), streams = F32(6, 4, 3);
    SAME(ssm_conv(g, AB), SSM_CONV, {F32(7, 5, 2), F32(4, 5)});
    SAME(ssm_scan(g, ABCDEF, in[6], 2), SSM_SCAN,
         {F32(16, 8, 2, 3), heads, F32(2, 3, 2), F32(1, 2), F32(16, 1, 3, 2), F32(16, 1, 3, 2), I32(2)},
         {.recurrence.snapshots = 2}, .positive = true);
    SAME(gated_delta_net(g, ABCDEF, 2), GATED_DELTA_NET,
         {heads, heads, heads, F32(1, 2, 3, 2), F32(1, 2, 3, 2), F32(8, 8, 2, 2)}, {.recurrence.snapshots = 2},
         .positive = true);
    SAME(rwkv_wkv6(g, ABCDEF), RWKV_WKV6, {flat, flat, flat, F32(8, 2), flat, states});
    SAME(rwkv_wkv7(g, ABCDEF, in[6]), RWKV_WKV7, {flat, flat, flat, flat, flat, flat, states});
    SAME(gated_linear_attn(g, ABCDE, 0.5F), GATED_LINEAR_ATTN, {flat, flat, flat, flat, states}, {.k = {0.5F}});
    SAME(dsv4_hc_pre(g, AB), DSV4_HC_PRE, {streams, F32(4, 3)});
    SAME(dsv4_hc_pre_gated(g, AB, 0.5F), DSV4_HC_PRE, {streams, streams}, {.merging = {.scale = 0.5F, .gated = true}});
    SAME(dsv4_hc_post(g, ABCD), DSV4_HC_POST, {F32(6, 3), streams, F32(4, 3), F32(4, 4, 3)});
    SAME(dsv4_hc_comb(g, ABC, 0.125F, 3), DSV4_HC_COMB, {F32(24, 3), F32(3), F32(24)},
         {.balancing = {.epsilon = 0.125F, .rounds = 3}}, .positive = true);
}

// The tuned kernels read a vector at a time, and the caller's memory has no slack after its last block.
static void products_stay_within_their_operands(sinter_type type, int64_t length, int64_t tokens) {
    int64_t rows = type_info(type)->bytes % 2 ? 18 : 19; // so that the first byte is aligned too
    const struct tensor_spec w = TENSOR(type, length, rows), x = F32(length, tokens);
    SAME(get_rows(g, AB), GET_ROWS, {TENSOR(type, 2 * length, 3), I32(3)});
    SAME(mul_mat(g, AB), MUL_MAT, {w, x});
    SAME(mul_mat_id(g, ABC), MUL_MAT_ID, {TENSOR(type, length, rows, 3), F32(length, 1, tokens), I32(3, tokens)});
    if (length <= MAX_HEAD_SIZE)
        SAME(attention(g, ABCD, 0.01F, 0), FLASH_ATTN_EXT, {x, w, w, F16(rows, tokens)}, {.softmax.scale = 0.01F});
    if (is_float(type))
        SAME(conv_2d(g, AB, 1, 1, 0, 0, 1, 1), CONV_2D, {TENSOR(type, 3, 3, 3, tokens), TENSOR(type, length, 4, 3)},
             {.window = {.stride = {1, 1}, .dilation = {1, 1}}});
}

static void every_format_is_read_within_its_bytes(void) {
    for (int type = 0; type < TYPE_LIMIT; type++) {
        for (int64_t tokens = 1; type_info(type) && !is_integer(type) && tokens < 40; tokens = 4 * tokens + 1) {
            int64_t block = type_info(type)->block;
            products_stay_within_their_operands(type, max64(block, 64), tokens);
            products_stay_within_their_operands(type, block > 1 ? 3 * block : 77, tokens);
        }
    }
}

static void inputs_and_views_have_calls(void) {
    const float rows[] = {1, 2, 3, 4, 5, 6}, columns[] = {1, 4, 2, 5, 3, 6};
    float got[6];
    g = sinter_graph_new(device);
    sinter_tensor *x = sinter_graph_input(g, SINTER_F32, 3, 2, 1, 1), *y = sinter_cont(g, sinter_transpose(g, x));
    bool ran = sinter_tensor_write(x, rows, 0, sizeof rows) == SINTER_OK && sinter_graph_compute(g) == SINTER_OK &&
               sinter_tensor_read(y, got, 0, sizeof got) == SINTER_OK && sinter_tensor_ne(y, 0) == 2;
    for (int i = 0; i < g->graph.count; i++)
        reached[g->graph.nodes[i].op] = true;
    sinter_graph_free(g);
    for (int i = 0; i < COUNT_OF(got); i++)
        CHECK(ran && got[i] == columns[i]);
}

static void every_op_was_reached(void) {
    // Only rewrites make these.
    reached[OP_SSM_WINDOW] = reached[OP_MOVE_ROWS] = reached[OP_HADAMARD] = true;
    reached[OP_PHASE_FILTERS] = reached[OP_INTERLEAVE] = true;
    int missing = 0;
    for (int op = 0; op < OP_COUNT; op++) {
        if (!reached[op])
            printf("%s needs a call in sinter.h, and a passing case here\n", op_table[op].name);
        missing += !reached[op];
    }
    CHECK(missing == 0);
}

int main(int argc, char **argv) {
    device = sinter_device_open(argc > 1 ? argv[1] : "cpu");
    if (!device) {
        printf("%s\n", sinter_last_error());
        return 1;
    }
    on_cpu = device->driver == &cpu_driver;
    element_calls();
    moving_calls();
    row_calls();
    attention_calls();
    image_calls();
    recurrent_calls();
    if (on_cpu)
        every_format_is_read_within_its_bytes();
    RUN(inputs_and_views_have_calls());
    RUN(every_op_was_reached());
    sinter_device_close(device);
    return finish_tests();
}
