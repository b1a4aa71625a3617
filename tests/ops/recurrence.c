// Recurrences, and the layers that llama.cpp builds around them.
#include "harness/layer.h"
#include "tests/ops/cases.h"

#include <math.h>

#define EPSILON 1e-6F

struct heads {
    int size, count, tokens, sequences;
};
#define HEADS_FORMAT "size=%d,heads=%d,tokens=%d,sequences=%d"
#define HEADS_VALUES(h) (h).size, (h).count, (h).tokens, (h).sequences

static int recur(struct scene *s, enum op op, const union op_params *params, const int *sources, int count) {
    struct node_request request = node_request(op);
    request.params = *params;
    for (int i = 0; i < count; i++)
        request.sources[i] = sources[i];
    return graph_add(&s->graph, &request);
}

// A contiguous view, from element `first`.
static int part(struct scene *s, int x, const int64_t ne[4], int64_t first) {
    return build_view(&s->graph, x, ne, (int64_t[]){4 * ne[0], 4 * ne[0] * ne[1], 4 * ne[0] * ne[1] * ne[2]},
                      4 * first);
}

// Keys this short keep a delta rule stable.
static int short_rows(struct scene *s, struct tensor_spec spec) {
    return filled(s, spec, UNIFORM(-1 / sqrt((double)spec.ne[0]), 1 / sqrt((double)spec.ne[0])));
}

static void delta_net(struct scene *s, struct heads h, bool fine_gate, struct recurrence_params params) {
    CASE(s, "GATED_DELTA_NET", HEADS_FORMAT ",fine_gate=%d,snapshots=%d,newest_last=%d", HEADS_VALUES(h), fine_gate,
         params.snapshots, params.newest_last) {
        int sources[6];
        sources[0] = input(s, ARRANGED(PERMUTED, SINTER_F32, h.size, h.count / 2, h.tokens, 1));
        sources[1] = short_rows(s, F32(h.size, h.count / 2, h.tokens, h.sequences));
        sources[2] = input(s, ARRANGED(PADDED, SINTER_F32, h.size, h.count, h.tokens, h.sequences));
        sources[3] = filled(s, F32(fine_gate ? h.size : 1, h.count, h.tokens, h.sequences), UNIFORM(-1, 0));
        sources[4] = filled(s, F32(1, h.count, h.tokens, h.sequences), UNIFORM(0, 1));
        sources[5] = input(s, F32(h.size, h.size, h.count, h.sequences));
        recur(s, OP_GATED_DELTA_NET, PARAMS(.recurrence = params), sources, 6);
    }
}

enum prompt_kind { MILD_DECAY, NO_DECAY, STRONG_DECAY, FINE_DECAY, SPOILT_VALUE };

// As in a model, keys have a length of one. They are also much alike, so that the tokens of a chunk interact.
static void delta_prompt(struct scene *s, struct heads h, enum prompt_kind kind, struct recurrence_params params) {
    static const char *const kinds[] = {"mild_decay", "no_decay", "strong_decay", "fine_decay", "spoilt_value"};
    CASE(s, "GATED_DELTA_NET", "prompt,%s," HEADS_FORMAT ",snapshots=%d,newest_last=%d", kinds[kind], HEADS_VALUES(h),
         params.snapshots, params.newest_last) {
        int sources[6];
        struct tensor_spec gates = F32(kind == FINE_DECAY ? h.size : 1, h.count, h.tokens, h.sequences);
        sources[0] = filled(s, F32(h.size, h.count / 2, h.tokens, 1), UNIFORM(-1e6, 1e6));
        sources[1] =
            WITH_PARAMS(s, OP_L2_NORM, filled(s, F32(h.size, h.count / 2, h.tokens, h.sequences), UNIFORM(-1, 3)),
                        NO_NODE, .k = {0});
        sources[2] = input(s, ARRANGED(PADDED, SINTER_F32, h.size, h.count, h.tokens, h.sequences));
        sources[3] = kind == STRONG_DECAY ? filled(s, gates, VALUES(-0.1, -1e9, -0.01, -0.3, -60, -INFINITY, -0.02))
                                          : filled(s, gates, UNIFORM(kind == NO_DECAY ? -1e-6 : -0.2, 0));
        sources[4] = filled(s, F32(1, h.count, h.tokens, h.sequences), UNIFORM(0, 2));
        sources[5] = input(s, F32(h.size, h.size, h.count, h.sequences));
        if (kind == SPOILT_VALUE)
            build_copy(&s->graph, filled(s, F32(1), VALUES(NAN)),
                       part(s, sources[4], NE(1), (int64_t)h.count * (h.tokens / 2)));
        recur(s, OP_GATED_DELTA_NET, PARAMS(.recurrence = params), sources, 6);
    }
}

// The rule takes over the norms that make q and k.
static void delta_net_after_norms(struct scene *s, int q, int k) {
    int sources[6] = {q, k};
    sources[2] = input(s, F32(32, 2, 3));
    sources[3] = filled(s, F32(1, 2, 3), UNIFORM(-1, 0));
    sources[4] = filled(s, F32(1, 2, 3), UNIFORM(0, 1));
    sources[5] = input(s, F32(32, 32, 2));
    recur(s, OP_GATED_DELTA_NET, PARAMS(.recurrence = {.snapshots = 1}), sources, 6);
    expect_groups(s, 1);
}

static int heads_of_size(struct scene *s, double size) {
    return filled(s, F32(32, 2, 3), UNIFORM(-size, size));
}

// The squares leave F32's range.
static void delta_net_with_norms(struct scene *s, double query_size, double key_size) {
    CASE(s, "GATED_DELTA_NET", "norms_of_sizes=%g,%g", query_size, key_size) {
        int q = WITH_PARAMS(s, OP_L2_NORM, heads_of_size(s, query_size), NO_NODE, .k = {0});
        delta_net_after_norms(s, q, WITH_PARAMS(s, OP_L2_NORM, heads_of_size(s, key_size), NO_NODE, .k = {0}));
    }
}

// From ggml 1.0 on, llama.cpp spells those norms otherwise.
static void delta_net_with_mean_squares(struct scene *s, double size, float epsilon) {
    CASE(s, "GATED_DELTA_NET", "mean_squares_of_size=%g", size) {
        int q = scale(s, rms_norm(s, heads_of_size(s, size), epsilon), 2, 0);
        delta_net_after_norms(s, q, scale(s, rms_norm(s, heads_of_size(s, size), epsilon), 0.15F, 0));
    }
}

// The third and fourth sequences name no state.
static void ssm_scan(struct scene *s, struct heads h, int head_size, int groups, int snapshots) {
    CASE(s, "SSM_SCAN", HEADS_FORMAT ",head_size=%d,groups=%d,snapshots=%d", HEADS_VALUES(h), head_size, groups,
         snapshots) {
        int sources[7];
        sources[0] = input(s, F32(h.size, head_size, h.count, 3));
        sources[1] = input(s, ARRANGED(PADDED, SINTER_F32, head_size, h.count, h.tokens, h.sequences));
        sources[2] = filled(s, F32(h.count, h.tokens, h.sequences), UNIFORM(-8, 2));
        sources[3] = filled(s, F32(head_size == 1 ? h.size : 1, h.count), UNIFORM(-2, 0));
        for (int i = 4; i < 6; i++)
            sources[i] = input(s, F32(h.size, groups, h.tokens, h.sequences));
        sources[6] = filled(s, I32(h.sequences), VALUES(2, 0, 3, -1));
        recur(s, OP_SSM_SCAN, PARAMS(.recurrence = {.snapshots = snapshots}), sources, 7);
    }
}

static void linear_attention(struct scene *s, struct heads h) {
    static const enum op ops[] = {OP_RWKV_WKV6, OP_RWKV_WKV7, OP_GATED_LINEAR_ATTN};
    EACH(enum op, op, ops) {
        CASE(s, op_table[*op].name, HEADS_FORMAT, HEADS_VALUES(h)) {
            int sources[MAX_SOURCES], count = op_table[*op].required_sources;
            for (int i = 0; i < count - 1; i++) {
                struct tensor_spec spec =
                    F32(h.size, h.count, *op == OP_RWKV_WKV6 && i == 3 ? 1 : h.tokens * h.sequences);
                sources[i] = *op == OP_RWKV_WKV7 && i >= 4 ? short_rows(s, spec) : input(s, spec);
            }
            sources[count - 1] = input(s, F32((int64_t)h.size * h.size * h.count, h.sequences));
            recur(s, *op, PARAMS(.k = {*op == OP_GATED_LINEAR_ATTN ? 0.25F : 0}), sources, count);
        }
    }
}

// Each row [1, 2] halves, recalls 1 along k = [0, 1], and moves half of the way to its value of v.
static void worked_delta_net(struct scene *s) {
    CASE(s, "GATED_DELTA_NET", "worked") {
        int sources[6];
        sources[0] = filled(s, F32(2), VALUES(2 * M_SQRT2, M_SQRT2));
        sources[1] = filled(s, F32(2), VALUES(0, 1));
        sources[2] = filled(s, F32(2), VALUES(3, 7));
        sources[3] = filled(s, F32(1), VALUES(-M_LN2));
        sources[4] = filled(s, F32(1), VALUES(0.5));
        sources[5] = filled(s, F32(2, 2), VALUES(1, 2));
        expect_answer(s, recur(s, OP_GATED_DELTA_NET, PARAMS(.recurrence = {.snapshots = 1}), sources, 6),
                      VALUES(3, 5, 0.5, 2, 0.5, 4));
    }
}

// Layers
// ---------------------------------------------------------------------------------------------------------------

enum { SLOTS = 4, FIRST_SLOT = 1, TAPS = 4, WIDTH = 256 };

struct cached {
    struct heads heads;
    int ids;
};

// The new states go to the slots from FIRST_SLOT on. The old ones are there too, or are moving, or are missing.
static struct cached cached_in(struct scene *s, struct heads heads, int first_id) {
    return (struct cached){heads, filled(s, I32(heads.sequences), RAMP(first_id, -1))};
}

static void store_states(struct scene *s, struct cached in, int states, int cache, int64_t size) {
    build_copy(&s->graph, states, part(s, cache, NE(size, in.heads.sequences), FIRST_SLOT * size));
}

static int window_over(struct scene *s, struct cached in, int x, int64_t channels) {
    const int64_t *old = NE(TAPS - 1, channels, in.heads.sequences);
    int cache = input(s, F32((TAPS - 1) * channels, SLOTS));
    int states = reshape(s, binary(s, OP_GET_ROWS, cache, in.ids), old);
    int window = WITH_PARAMS(s, OP_CONCAT, states, swap_axes(s, x, 0, 1), .dim = 0);
    store_states(s, in, slice(s, window, old, 0, in.heads.tokens), cache, (TAPS - 1) * channels);
    return window;
}

// Some heads of the rows of `mixed`, from value `first`.
static int heads_in(struct scene *s, int mixed, int64_t row, struct heads h, int64_t first) {
    return build_view(&s->graph, mixed, NE(h.size, h.count, h.tokens, h.sequences),
                      (int64_t[]){4 * (int64_t)h.size, 4 * row, 4 * row * h.tokens}, 4 * first);
}

static int delta_mixer(struct scene *s, struct cached in, int x) {
    struct heads h = in.heads, keys = {h.size, h.count / 2, h.tokens, h.sequences};
    int64_t inner = (int64_t)h.size * h.count, channels = 2 * inner, state_size = inner * h.size;
    const int64_t *per_head = NE(1, h.count, h.tokens, h.sequences),
                  *values = NE(h.size, h.count, h.tokens, h.sequences);
    int qkv = reshape(s, project(s, SINTER_Q4_K, WIDTH, channels, x), NE(channels, h.tokens, h.sequences));
    int window = window_over(s, in, qkv, channels), cache = input(s, F32(state_size, SLOTS)), sources[6];
    sources[5] = reshape(s, binary(s, OP_GET_ROWS, cache, in.ids), NE(h.size, h.size, h.count, h.sequences));
    int mixed = unary(s, OP_SILU, binary(s, OP_SSM_CONV, window, input(s, F32(TAPS, channels))));
    for (int i = 0; i < 2; i++)
        sources[i] =
            WITH_PARAMS(s, OP_L2_NORM, heads_in(s, mixed, channels, keys, i * inner / 2), NO_NODE, .k = {EPSILON});
    sources[2] = heads_in(s, mixed, channels, h, inner);
    int gate = project(s, SINTER_Q4_K, WIDTH, h.count, x);
    gate = unary(s, OP_SOFTPLUS, binary(s, OP_ADD, gate, input(s, F32(h.count))));
    sources[3] = reshape(s, binary(s, OP_MUL, gate, filled(s, F32(h.count), UNIFORM(-1, 0))), per_head);
    sources[4] = unary(s, OP_SIGMOID, reshape(s, project(s, SINTER_Q4_K, WIDTH, h.count, x), per_head));
    int both = recur(s, OP_GATED_DELTA_NET, PARAMS(.recurrence = {.snapshots = 1}), sources, 6);
    store_states(s, in, part(s, both, NE(h.size, h.size, h.count, h.sequences), inner * h.tokens * h.sequences), cache,
                 state_size);
    int normed = layer_norm(s, part(s, both, values, 0));
    int z = unary(s, OP_SILU, reshape(s, project(s, SINTER_Q4_K, WIDTH, inner, x), values));
    return project(s, SINTER_Q4_K, inner, WIDTH,
                   reshape(s, binary(s, OP_MUL, normed, z), NE(inner, (int64_t)h.tokens * h.sequences)));
}

static void delta_layer(struct scene *s, struct heads h, int first_id, int groups) {
    CASE(s, "DELTA_LAYER", "qwen3.5," HEADS_FORMAT ",first_id=%d", HEADS_VALUES(h), first_id) {
        struct layer layer = {.width = WIDTH, .ffn = WIDTH, .type = SINTER_Q4_K, .tokens = h.tokens * h.sequences};
        int x = input(s, F32(WIDTH, layer.tokens));
        struct cached in = cached_in(s, h, first_id);
        x = binary(s, OP_ADD, delta_mixer(s, in, layer_norm(s, x)), x);
        binary(s, OP_ADD, project(s, SINTER_Q4_K, WIDTH, WIDTH, layer_gate_up(s, &layer, x)), x);
        expect_groups(s, groups);
    }
}

// Three sequences go to slots 1 to 3, from these. Slot 5 is not there.
static void moving_states(struct scene *s, int size, int tokens, int snapshots, const int from[3]) {
    CASE(s, "MOVING_STATES", "size=%d,tokens=%d,snapshots=%d,from=%d/%d/%d", size, tokens, snapshots, from[0], from[1],
         from[2]) {
        struct heads h = {size, 2, tokens, 3};
        struct cached in = {h, filled(s, I32(3), VALUES(from[0], from[1], from[2]))};
        int64_t inner = 2 * (int64_t)size, state_size = inner * size, slots = snapshots > 1 ? 5 * snapshots : 5;
        int window = window_over(s, in, input(s, F32(inner, tokens, 3)), inner);
        int cache = input(s, F32(state_size, slots)), sources[6];
        sources[5] = reshape(s, binary(s, OP_GET_ROWS, cache, in.ids), NE(size, size, 2, 3));
        sources[0] = input(s, F32(size, 1, tokens, 3));
        sources[1] = short_rows(s, F32(size, 1, tokens, 3));
        sources[2] = reshape(s, binary(s, OP_SSM_CONV, window, input(s, F32(TAPS, inner))), NE(size, 2, tokens, 3));
        sources[3] = filled(s, F32(1, 2, tokens, 3), UNIFORM(-1, 0));
        sources[4] = filled(s, F32(1, 2, tokens, 3), UNIFORM(0, 1));
        int both = recur(s, OP_GATED_DELTA_NET, PARAMS(.recurrence = {.snapshots = snapshots}), sources, 6);
        const int64_t *states = NE(state_size, 3, snapshots);
        build_copy(&s->graph, part(s, both, states, inner * tokens * 3),
                   build_view(&s->graph, cache, states,
                              (int64_t[]){4 * state_size, 20 * state_size, 4 * state_size * slots}, 4 * state_size));
        unary(s, OP_NEG, part(s, both, NE(inner * tokens * 3), 0));
        expect_groups(s, 5);
    }
}

// From the projection to the scan's outputs, with no product to loosen the limit.
static void mamba_mixer(struct scene *s, struct heads h, int first_id, bool states_are_read, int groups) {
    CASE(s, "MAMBA_MIXER", HEADS_FORMAT ",first_id=%d,states_are_read=%d", HEADS_VALUES(h), first_id, states_are_read) {
        struct heads x = {3, h.count, h.tokens, h.sequences}, shared = {h.size, 1, h.tokens, h.sequences};
        int64_t inner = 3 * (int64_t)h.count, channels = inner + 2 * (int64_t)h.size, state_size = inner * h.size;
        struct cached in = cached_in(s, h, first_id);
        int window =
            window_over(s, in, input(s, ARRANGED(PADDED, SINTER_F32, channels, h.tokens, h.sequences)), channels);
        int mixed = binary(s, OP_SSM_CONV, window, input(s, F32(TAPS, channels)));
        mixed = unary(s, OP_SILU, binary(s, OP_ADD, mixed, input(s, F32(channels))));
        int cache = input(s, F32(state_size, SLOTS)), sources[7];
        sources[0] = reshape(s, cache, NE(h.size, 3, h.count, SLOTS));
        sources[1] = heads_in(s, mixed, channels, x, 0);
        sources[2] = input(s, F32(h.count, h.tokens, h.sequences));
        sources[3] = filled(s, F32(1, h.count), UNIFORM(-2, 0));
        for (int i = 0; i < 2; i++)
            sources[4 + i] = heads_in(s, mixed, channels, shared, inner + (int64_t)i * h.size);
        sources[6] = in.ids;
        int both = recur(s, OP_SSM_SCAN, PARAMS(.recurrence = {.snapshots = 1}), sources, 7);
        int64_t outputs = inner * h.tokens * h.sequences;
        store_states(s, in, part(s, both, NE(state_size * h.sequences), outputs), cache, state_size);
        unary(s, OP_NEG, part(s, both, NE(outputs + 4 * (int64_t)states_are_read), 0));
        expect_groups(s, groups);
    }
}

void recurrence_cases(struct scene *s) {
    delta_net_with_norms(s, 3e38, 1e-30);
    delta_net_with_norms(s, 1e-25, 1e19);
    delta_net_with_mean_squares(s, 0.1, 0.01F);
    delta_net_with_mean_squares(s, 1e30, 1);
    delta_net_with_mean_squares(s, 1e-18, 1e-36F);
    delta_net(s, (struct heads){32, 4, 5, 2}, true, (struct recurrence_params){.snapshots = 3});
    delta_net(s, (struct heads){30, 2, 4, 1}, false, (struct recurrence_params){.snapshots = 2, .newest_last = true});
    delta_prompt(s, (struct heads){32, 2, 71, 2}, STRONG_DECAY, (struct recurrence_params){.snapshots = 3});
    delta_prompt(s, (struct heads){32, 2, 20, 1}, SPOILT_VALUE, (struct recurrence_params){.snapshots = 1});
    ssm_scan(s, (struct heads){20, 6, 5, 4}, 3, 2, 2);
    ssm_scan(s, (struct heads){20, 7, 3, 2}, 1, 1, 1);
    ssm_scan(s, (struct heads){24, 6, 1, 4}, 3, 2, 1);
    linear_attention(s, (struct heads){10, 3, 4, 2});
    delta_layer(s, (struct heads){32, 8, 1, 1}, FIRST_SLOT, 7);
    delta_layer(s, (struct heads){32, 8, 1, 1}, 3, 7);
    moving_states(s, 10, 1, 1, (int[]){2, 3, 1});
    moving_states(s, 10, 3, 2, (int[]){1, 6, 2});
    moving_states(s, 10, 1, 1, (int[]){5, 1, 1});
    mamba_mixer(s, (struct heads){20, 4, 19, 1}, FIRST_SLOT, false, 3);
}

void recurrence_full_cases(struct scene *s) {
    static const struct heads sizes[] = {{1, 2, 3, 1}, {16, 2, 1, 3}, {64, 4, 33, 2}, {128, 2, 9, 1}, {256, 2, 2, 1}};
    worked_delta_net(s);
    EACH(struct heads, h, sizes) {
        delta_net(s, *h, false, (struct recurrence_params){.snapshots = 1});
        delta_net(s, *h, true, (struct recurrence_params){.snapshots = h->tokens, .newest_last = true});
        ssm_scan(s, *h, 64, 2, 1);
        linear_attention(s, *h);
    }
    static const struct heads prompts[] = {{32, 2, 9, 3}, {64, 2, 64, 2}, {128, 2, 100, 1}, {128, 32, 512, 1}};
    EACH(struct heads, h, prompts)
        for (int kind = MILD_DECAY; kind <= SPOILT_VALUE; kind++)
            delta_prompt(s, *h, (enum prompt_kind)kind,
                         (struct recurrence_params){.snapshots = kind == MILD_DECAY ? 12 : 1 + kind / 2,
                                                    .newest_last = kind == FINE_DECAY});
    delta_layer(s, (struct heads){128, 4, 3, 1}, FIRST_SLOT, 7);
    delta_layer(s, (struct heads){32, 8, 1, 2}, 2, 9);
    delta_layer(s, (struct heads){32, 8, 40, 1}, 0, 11);
    for (int from = 0; from < 125; from += 3)
        moving_states(s, 32, 1 + from % 2 * 40, 1, (int[]){from % 5, from / 5 % 5, from / 25});
    for (int tokens = 1; tokens < 50; tokens *= 2)
        mamba_mixer(s, (struct heads){16, 4, tokens, 1}, tokens % 3, false, 3);
    mamba_mixer(s, (struct heads){16, 4, 2, 1}, SLOTS, false, 3);
    mamba_mixer(s, (struct heads){16, 4, 2, 1}, FIRST_SLOT, true, 4);
    mamba_mixer(s, (struct heads){16, 4, 17, 3}, 3, false, 5);
}
