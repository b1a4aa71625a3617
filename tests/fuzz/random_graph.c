// A move tries something plausible on earlier values. What validation refuses is taken back.
#include "tests/fuzz/random_graph.h"

#include <string.h>

enum { MAX_FUZZ_NODES = 512, LARGEST = 1 << 13, NOTES_PER_MOVE = 8 };

// How far a value may be from the reference's. Narrowing a ROUNDED one could flip a last bit, beyond its limit.
enum grade { EXACT, ROUNDED, MULTIPLIED };

struct maker {
    struct scene *s;
    uint64_t random;
    int values[MAX_MOVES + 1], count;
    enum grade grades[MAX_FUZZ_NODES]; // by root
};

uint64_t next_random(uint64_t *state) {
    struct hash hash = {0};
    *state += 1;
    hash_bytes(&hash, state, sizeof *state);
    return hash.low;
}

static int below(struct maker *m, int64_t limit) {
    return (int)(next_random(&m->random) % (uint64_t)max64(limit, 1));
}

static bool one_in(struct maker *m, int odds) {
    return below(m, odds) == 0;
}

#define CHOOSE(m, ...) (((const int[]){__VA_ARGS__})[below(m, COUNT_OF(((const int[]){__VA_ARGS__})))])

static struct layout layout_of(const struct maker *m, int node) {
    return node == NO_NODE ? (struct layout){0} : m->s->graph.nodes[node].layout;
}

static int root_of(const struct maker *m, int node) {
    return node == NO_NODE ? 0 : m->s->graph.nodes[node].root;
}

static enum grade grade_of(const struct maker *m, int node) {
    return m->grades[root_of(m, node)];
}

// Mostly the latest, so that chains form.
static int pick(struct maker *m) {
    int any = below(m, m->count);
    return m->values[one_in(m, 3) ? any : m->count - 1];
}

// Multiples of 1/8 from k[1] to 2, so that sums and short products are exact on every device.
static double eighths(const int64_t at[4], const double *k) {
    uint64_t state = (uint64_t)k[0] + (uint64_t)(((at[3] * 8191 + at[2]) * 8191 + at[1]) * 8191 + at[0]);
    return k[1] + (double)(next_random(&state) % (uint64_t)(8 * (2 - k[1]) + 1)) / 8;
}

static struct tensor_spec spec_of(struct maker *m, sinter_type type, const int64_t ne[4]) {
    struct tensor_spec spec = {.type = type, .arrangement = one_in(m, 5) ? below(m, TRANSPOSED + 1) : DENSE};
    for (int d = 0; d < 4; d++)
        spec.ne[d] = ne[d] ? ne[d] : EMPTY;
    return spec;
}

static int fresh(struct maker *m, sinter_type type, const int64_t ne[4], double least) {
    struct tensor_spec spec = spec_of(m, type, ne);
    return filled(m->s, spec, FORMULA(eighths, (double)below(m, INT32_MAX), least));
}

static sinter_type any_float(struct maker *m) {
    return CHOOSE(m, SINTER_F32, SINTER_F32, SINTER_F32, SINTER_F16, SINTER_BF16);
}

// A type that can receive x.
static sinter_type type_for(struct maker *m, int x) {
    sinter_type type = any_float(m);
    return grade_of(m, x) == ROUNDED ? SINTER_F32 : type;
}

static int64_t some_divisor(struct maker *m, int64_t size) {
    int64_t divisor = CHOOSE(m, 1, 2, 2, 3, 4, 8);
    return size % divisor == 0 ? divisor : 1;
}

static int contiguous(struct maker *m, int x) {
    struct layout layout = layout_of(m, x);
    return x == NO_NODE || layout_is_contiguous(&layout) ? x : build_cont(&m->s->graph, x);
}

// Some part of `from` that has this shape, in whatever order; or NO_NODE if it is too small.
static int part_of(struct maker *m, int from, const int64_t ne[4]) {
    struct layout layout = layout_of(m, from);
    int64_t count = ne[0] * ne[1] * ne[2] * ne[3], spare = layout_elements(&layout) - count;
    if (memcmp(layout.ne, ne, sizeof layout.ne) == 0 && !one_in(m, 5))
        return from;
    if (spare < 0 || !count || !layout_is_contiguous(&layout))
        return NO_NODE;
    int flat = reshape(m->s, from, NE(spare + count));
    flat = slice(m->s, flat, NE(count), 0, one_in(m, 2) ? 0 : below(m, spare + 1));
    if (one_in(m, 3))
        return swap_axes(m->s, reshape(m->s, flat, NE(ne[1], ne[0], ne[2], ne[3])), 0, 1);
    return reshape(m->s, flat, ne);
}

// Part of an earlier value if that can be had, and else a new input.
static int operand(struct maker *m, sinter_type type, const int64_t ne[4]) {
    int earlier = one_in(m, 4) ? NO_NODE : part_of(m, m->values[below(m, m->count)], ne);
    return earlier != NO_NODE ? earlier : fresh(m, type, ne, -2);
}

static int repeating_operand(struct maker *m, int x) {
    struct layout layout = layout_of(m, x);
    for (int d = 0, broadcast = one_in(m, 3); broadcast && d < 4; d++)
        layout.ne[d] = one_in(m, d ? 2 : 6) ? some_divisor(m, layout.ne[d]) : layout.ne[d];
    return operand(m, layout.type, layout.ne);
}

// An op in place may not read other elements of its own destination.
static int add_op(struct maker *m, struct node_request request) {
    int x = request.sources[0], y = request.sources[1];
    if (one_in(m, 4) && (y == NO_NODE || y == x || root_of(m, y) != root_of(m, x)))
        request.into = x;
    return graph_add(&m->s->graph, &request);
}

static int element(struct maker *m, int x) {
    enum op op = CHOOSE(m, OP_ADD, OP_ADD, OP_ADD, OP_SUB, OP_SUB, OP_MUL, OP_MUL, OP_SCALE, OP_NEG, OP_CLAMP);
    if (layout_of(m, x).type == SINTER_F32 && one_in(m, 3))
        op = OP_ADD + below(m, OP_COUNT - OP_ADD);
    struct node_request request = node_request(op);
    request.sources[0] = op == OP_SQRT || op == OP_LOG ? unary(m->s, OP_ABS, x) : x;
    if (op == OP_DIV) {
        request.sources[1] = fresh(m, any_float(m), NE(layout_of(m, x).ne[0]), 0.5);
    } else if (op_table[op].required_sources == 2) {
        int y = repeating_operand(m, x), side = layout_of(m, y).type == layout_of(m, x).type && one_in(m, 3);
        request.sources[side] = x;
        request.sources[!side] = y;
    }
    request.params.k[0] = op == OP_CLAMP ? -1.5F : (float)CHOOSE(m, -4, -1, 2, 3) / 2;
    request.params.k[1] = (float)CHOOSE(m, 1, 3) / 2;
    return add_op(m, request);
}

static int view(struct maker *m, int x) {
    struct layout layout = layout_of(m, x);
    int dim = below(m, 3), kind = below(m, 4);
    int64_t whole = layout.ne[dim], factor = some_divisor(m, layout.ne[dim]);
    if (kind == 0)
        return swap_axes(m->s, x, dim, dim + 1);
    if (kind == 1) {
        layout.ne[dim] = one_in(m, 12) ? 0 : max64(whole > 0, one_in(m, 2) ? whole / 2 : whole - 1);
        return slice(m->s, x, layout.ne, dim, below(m, whole - layout.ne[dim] + 1));
    }
    factor = kind == 2 ? factor : some_divisor(m, layout.ne[dim + 1]);
    layout.ne[dim + (kind != 2)] /= factor;
    layout.ne[dim + (kind == 2)] *= factor;
    return reshape(m->s, contiguous(m, x), layout.ne);
}

static int cast(struct maker *m, int x) {
    return build_cast(&m->s->graph, x, type_for(m, x));
}

static int copy(struct maker *m, int x) {
    struct layout layout = layout_of(m, x);
    int into = operand(m, type_for(m, x), layout.ne);
    return build_copy(&m->s->graph, x, into);
}

static int get_rows(struct maker *m, int x) {
    struct layout table = layout_of(m, x);
    if (!table.ne[1])
        return NO_NODE;
    int64_t count = one_in(m, 2) ? table.ne[1] : 1 + below(m, 5);
    struct tensor_spec ids = spec_of(m, SINTER_I32, NE(count, table.ne[2], table.ne[3]));
    return binary(m->s, OP_GET_ROWS, x, filled(m->s, ids, IDS(table.ne[1])));
}

// Ids are distinct, and one may be out of range.
static int set_rows(struct maker *m, int x) {
    struct layout rows = layout_of(m, x);
    int64_t room = rows.ne[1] + CHOOSE(m, 0, 0, 1, 3), limit = room + one_in(m, 8);
    int table = operand(m, type_for(m, x), NE(rows.ne[0], room, rows.ne[2], rows.ne[3]));
    struct tensor_spec ids = spec_of(m, CHOOSE(m, SINTER_I32, SINTER_I64), NE(rows.ne[1]));
    return build_set_rows(&m->s->graph, table, x, filled(m->s, ids, IDS(max64(limit, 1))));
}

static int widened(struct maker *m, int x) {
    return layout_of(m, x).type == SINTER_F32 ? x : build_cast(&m->s->graph, x, SINTER_F32);
}

static int norm(struct maker *m, int x) {
    struct node_request request =
        node_request(CHOOSE(m, OP_RMS_NORM, OP_RMS_NORM, OP_RMS_NORM, OP_NORM, OP_L2_NORM, OP_GROUP_NORM));
    request.sources[0] = widened(m, x);
    request.params.k[0] = 0.01F;
    if (request.op == OP_GROUP_NORM)
        request.params.groups.count = (int32_t)some_divisor(m, layout_of(m, x).ne[2]);
    int y = add_op(m, request);
    return one_in(m, 2) ? y : binary(m->s, OP_MUL, y, repeating_operand(m, y));
}

static int soft_max(struct maker *m, int x) {
    struct layout scores = layout_of(m, x);
    struct node_request request = node_request(OP_SOFT_MAX);
    request.sources[0] = widened(m, x);
    if (one_in(m, 2))
        request.sources[1] = operand(m, any_float(m), NE(scores.ne[0], scores.ne[1]));
    request.params.softmax = (struct softmax_params){.scale = 0.5F, .max_bias = one_in(m, 4) ? 8 : 0};
    return add_op(m, request);
}

static int rope(struct maker *m, int x) {
    struct layout heads = layout_of(m, x);
    struct node_request request = node_request(OP_ROPE);
    int dims = (int)(heads.ne[0] % 4 == 0 && one_in(m, 3) ? heads.ne[0] / 2 : heads.ne[0]);
    request.sources[0] = widened(m, x);
    request.sources[1] = filled(m->s, spec_of(m, SINTER_I32, NE(heads.ne[2])), IDS(7));
    request.params.rope = plain_rope(dims, CHOOSE(m, SINTER_ROPE_ADJACENT, SINTER_ROPE_NEOX));
    return add_op(m, request);
}

static int project(struct maker *m, int x, sinter_type type, int64_t rows) {
    int64_t depth = layout_of(m, x).ne[0];
    int w = one_in(m, 4) ? part_of(m, pick(m), NE(depth, rows)) : NO_NODE;
    if (w == NO_NODE)
        w = weights(m->s, TENSOR(depth % type_info(type)->block ? SINTER_F16 : type, depth ? depth : EMPTY, rows));
    return mul_mat(m->s, w, x);
}

// Alone, after a norm, or meeting a second product of the same input.
static int product(struct maker *m, int x) {
    sinter_type type = CHOOSE(m, SINTER_F32, SINTER_F16, SINTER_BF16, SINTER_Q4_0, SINTER_Q8_0, SINTER_Q4_K);
    int64_t rows = one_in(m, 2) ? min64(layout_of(m, x).ne[0], 64) : CHOOSE(m, 3, 8, 32);
    x = one_in(m, 4) ? norm(m, x) : x;
    int y = project(m, x, type, rows);
    if (!one_in(m, 3))
        return y;
    int other = project(m, x, type, rows);
    return binary(m->s, CHOOSE(m, OP_ADD, OP_MUL, OP_SWIGLU), y, other);
}

// Between the links of a chain that a rewrite looks for: sometimes something that must stop it, or that it must see.
static int meddle(struct maker *m, int link, int source) {
    if (one_in(m, 8))
        keep(m->s, link);
    if (one_in(m, 8) && root_of(m, source) != root_of(m, link))
        binary_in_place(m->s, OP_ADD, source, fresh(m, SINTER_F32, NE(1), -2));
    return link;
}

static int merged_product(struct maker *m, int x) {
    int y = project(m, x, CHOOSE(m, SINTER_F32, SINTER_F16, SINTER_Q4_0, SINTER_MXFP4), 32), pieces[2];
    y = meddle(m, one_in(m, 2) ? element(m, meddle(m, y, x)) : y, x);
    struct layout layout = layout_of(m, y);
    layout.ne[0] = CHOOSE(m, 8, 16, 16);
    for (int i = 0; i < 2; i++) {
        pieces[i] = slice(m->s, y, layout.ne, 0, one_in(m, 4) ? 4 * below(m, 5) : 16 * i);
        pieces[i] = one_in(m, 2) ? pieces[i] : one_in(m, 3) ? rope(m, pieces[i]) : element(m, pieces[i]);
    }
    return binary(m->s, CHOOSE(m, OP_ADD, OP_MUL, OP_SWIGLU), pieces[0], pieces[1]);
}

static int attention(struct maker *m, int x) {
    struct layout q = layout_of(m, x);
    int64_t keys = CHOOSE(m, 1, 4, 9);
    int qkv[] = {x, operand(m, SINTER_F16, NE(q.ne[0], keys)), NO_NODE};
    qkv[2] = operand(m, SINTER_F16, NE(q.ne[0], keys));
    int mask = one_in(m, 2) ? NO_NODE : operand(m, SINTER_F16, NE(keys, q.ne[1]));
    return build_attention(&m->s->graph, qkv, mask, NO_NODE,
                           (struct softmax_params){.scale = 1.0F / (float)max64(q.ne[0], 1)});
}

static int sum(struct maker *m, int x) {
    x = widened(m, x);
    int total = unary(m->s, CHOOSE(m, OP_SUM_ROWS, OP_MEAN, OP_SUM), x);
    return one_in(m, 3) ? total : binary(m->s, OP_SUB, x, total);
}

static int any_order(struct maker *m, int x) {
    int axes[4] = {0, 1, 2, 3};
    for (int d = 0; d < 3; d++) {
        int other = d + below(m, 4 - d), axis = axes[other];
        axes[other] = axes[d];
        axes[d] = axis;
    }
    return build_permute(&m->s->graph, x, axes);
}

static int rearrange(struct maker *m, int x) {
    struct layout layout = layout_of(m, x);
    int dim = below(m, 4);
    union op_params params = {0};
    switch (below(m, 6)) {
    case 0:
        layout.ne[dim] *= 2;
        return build_with_params(&m->s->graph, CHOOSE(m, OP_REPEAT, OP_REPEAT, OP_UPSCALE), x, NO_NODE, &params,
                                 layout.ne);
    case 1:
        return WITH_PARAMS(m->s, OP_CONCAT, x, operand(m, layout.type, layout.ne), .dim = dim);
    case 2:
        params.words[dim] = 1;
        return build_with_params(&m->s->graph, CHOOSE(m, OP_PAD, OP_ROLL), x, NO_NODE, &params, NULL);
    default:
        return build_cont(&m->s->graph, any_order(m, x));
    }
}

static int attention_chain(struct maker *m, int x) {
    struct layout q = layout_of(m, x);
    int64_t keys = CHOOSE(m, 1, 4, 9);
    int k = operand(m, any_float(m), NE(q.ne[0], keys, q.ne[2]));
    int v = swap_axes(m->s, operand(m, any_float(m), NE(q.ne[0], keys, q.ne[2])), 0, 1);
    v = one_in(m, 4) ? v : build_cont(&m->s->graph, v);
    struct node_request request = node_request(OP_SCALE);
    request.sources[0] = meddle(m, mul_mat(m->s, k, x), one_in(m, 2) ? k : x);
    request.params.k[0] = 1.0F / (float)max64(q.ne[0], 1);
    int scores = add_op(m, request),
        mask = one_in(m, 2) ? NO_NODE : operand(m, SINTER_F32, NE(keys, one_in(m, 2) ? 1 : q.ne[1]));
    if (mask != NO_NODE)
        scores = meddle(m, binary(m->s, OP_ADD, scores, mask), mask);
    request = node_request(OP_SOFT_MAX);
    request.sources[0] = scores;
    request.params.softmax.scale = one_in(m, 4) ? 0.5F : 1;
    int mixed = meddle(m, mul_mat(m->s, v, meddle(m, add_op(m, request), v)), v);
    return one_in(m, 2) ? mixed : build_cont(&m->s->graph, swap_axes(m->s, mixed, 1, 2));
}

static int convolution_chain(struct maker *m, int x) {
    struct layout image = layout_of(m, x);
    int size = CHOOSE(m, 1, 3), stride = CHOOSE(m, 1, 1, 2);
    int64_t depth = image.ne[2] * size * size, filters = CHOOSE(m, 1, 2, 6, 40);
    int64_t across = divide_up(image.ne[0], stride), down = divide_up(image.ne[1], stride);
    int kernel = contiguous(m, fresh(m, type_for(m, x), NE(size, size, image.ne[2], filters), -2));
    union op_params params = {
        .window = {.stride = {stride, stride}, .pad = {size / 2, size / 2}, .dilation = {1, 1}, .is_2d = true}};
    if (one_in(m, 4))
        return build_with_params(&m->s->graph, OP_CONV_2D, kernel, x, &params, NULL);
    int patches = meddle(
        m, build_with_params(&m->s->graph, OP_IM2COL, kernel, x, &params, NE(depth, across, down, image.ne[3])), x);
    int factors[2] = {reshape(m->s, patches, NE(depth, across * down * image.ne[3])),
                      reshape(m->s, kernel, NE(depth, filters))};
    if (one_in(m, 4))
        return mul_mat(m->s, factors[1], factors[0]);
    int planes = reshape(m->s, mul_mat(m->s, factors[0], factors[1]), NE(across, down, image.ne[3], filters));
    return build_cont(&m->s->graph, swap_axes(m->s, planes, 2, 3));
}

static int volume_chain(struct maker *m, int x) {
    struct layout volume = layout_of(m, x);
    // Patches are rewritten away only from large planes.
    if (layout_elements(&volume) % 128 == 0)
        x = reshape(m->s, contiguous(m, x), NE(16, 8, layout_elements(&volume) / 128));
    volume = layout_of(m, x);
    int planes = CHOOSE(m, 1, 2, 3), stride = CHOOSE(m, 1, 1, 2), pad = CHOOSE(m, 0, 1, 1, 2);
    int64_t depth = volume.ne[3] * planes, filters = CHOOSE(m, 1, 2, 6);
    int64_t made = max64(volume.ne[2] + 2 * pad - planes, 0) / stride + 1;
    int kernel = contiguous(m, fresh(m, type_for(m, x), NE(1, 1, planes, volume.ne[3] * filters), -2));
    union op_params params = {
        .window = {.stride = {1, 1, stride}, .pad = {0, 0, pad}, .dilation = {1, 1, 1}, .channels = (int)volume.ne[3]}};
    if (one_in(m, 3))
        return build_with_params(&m->s->graph, OP_CONV_3D, kernel, x, &params, NULL);
    int patches = meddle(
        m,
        build_with_params(&m->s->graph, OP_IM2COL_3D, kernel, x, &params, NE(depth, volume.ne[0], volume.ne[1], made)),
        x);
    int factors[2] = {reshape(m->s, patches, NE(depth, volume.ne[0] * volume.ne[1] * made)),
                      reshape(m->s, kernel, NE(depth, filters))},
        side = one_in(m, 4);
    return mul_mat(m->s, factors[side], factors[!side]);
}

static int experts(struct maker *m, int x) {
    struct layout layout = layout_of(m, x);
    sinter_type type = CHOOSE(m, SINTER_F16, SINTER_MXFP4, SINTER_IQ4_NL, SINTER_Q5_1);
    int ids = filled(m->s, spec_of(m, SINTER_I32, NE(layout.ne[1] == 1 ? 2 : layout.ne[1], layout.ne[2])), IDS(3));
    int matrices = weights(m->s, TENSOR(layout.ne[0] % 32 ? SINTER_F16 : type, layout.ne[0], 8, 3));
    int y = build_with_ids(&m->s->graph, OP_MUL_MAT_ID, matrices, x, ids);
    return one_in(m, 2) ? y : build_with_ids(&m->s->graph, OP_ADD_ID, y, operand(m, SINTER_F32, NE(8, 3)), ids);
}

static int another_input(struct maker *m, int x) {
    struct layout layout = layout_of(m, x);
    return fresh(m, layout.type, layout.ne, -2);
}

static enum grade own_grade(enum op op) {
    static const enum op exact[] = {OP_NONE, OP_VIEW,    OP_CPY,    OP_GET_ROWS, OP_SET_ROWS, OP_ADD,
                                    OP_SUB,  OP_MUL,     OP_SCALE,  OP_SQR,      OP_NEG,      OP_ABS,
                                    OP_RELU, OP_REGLU,   OP_CLAMP,  OP_REPEAT,   OP_CONCAT,   OP_PAD,
                                    OP_ROLL, OP_UPSCALE, OP_IM2COL, OP_IM2COL_3D};
    for (int i = 0; i < COUNT_OF(exact); i++)
        if (op == exact[i])
            return EXACT;
    return has_dots(op) ? MULTIPLIED : ROUNDED;
}

// Grades the nodes from `first` on. False if one is too large, or narrows what it should not.
static bool accept_nodes(struct maker *m, int first) {
    const struct graph *graph = &m->s->graph;
    for (int i = first; i < graph->count; i++) {
        const struct node *node = &graph->nodes[i];
        enum grade grade = max64(own_grade(node->op), node->root == i ? EXACT : m->grades[node->root]);
        for (int s = 0; s < MAX_SOURCES; s++)
            grade = max64(grade, node->sources[s] == NO_NODE ? EXACT : grade_of(m, node->sources[s]));
        if (node_has_work(graph, i) &&
            (layout_elements(&node->layout) > LARGEST || (grade == ROUNDED && node->layout.type != SINTER_F32)))
            return false;
        m->grades[node->root] = grade;
    }
    return true;
}

static int make_move(struct maker *m, bool wanted) {
    static int (*const moves[])(struct maker *, int) = {element,
                                                        element,
                                                        element,
                                                        element,
                                                        element,
                                                        element,
                                                        element,
                                                        element,
                                                        view,
                                                        view,
                                                        cast,
                                                        copy,
                                                        get_rows,
                                                        set_rows,
                                                        norm,
                                                        soft_max,
                                                        rope,
                                                        product,
                                                        product,
                                                        attention,
                                                        another_input,
                                                        copy,
                                                        rearrange,
                                                        rearrange,
                                                        rearrange,
                                                        view,
                                                        sum,
                                                        attention_chain,
                                                        convolution_chain,
                                                        merged_product,
                                                        volume_chain,
                                                        experts};
    struct scene *s = m->s;
    int x = pick(m), nodes = s->graph.count, notes = s->note_count;
    if (!wanted || notes > MAX_NOTES - NOTES_PER_MOVE)
        return x;
    int y = moves[below(m, COUNT_OF(moves))](m, x);
    if (y != NO_NODE && s->graph.status == SINTER_OK && s->graph.count <= MAX_FUZZ_NODES && accept_nodes(m, nodes))
        return one_in(m, 6) ? keep(s, y) : y;
    s->graph.status = SINTER_OK;
    s->graph.count = nodes;
    s->note_count = notes;
    return x;
}

struct random_graph random_graph_from(uint64_t seed) {
    uint64_t state = seed << 32;
    return (struct random_graph){seed, (1U << (3 + next_random(&state) % (MAX_MOVES - 2))) - 1};
}

// A device works through a small tensor in one piece, which would hide a store that overtakes a load.
static int first_input(struct maker *m) {
    int64_t width = CHOOSE(m, 4, 6, 8, 12, 32, 32, 64, 256), rows = CHOOSE(m, 1, 1, 2, 3, 4, 5, 8, 17);
    int64_t planes = CHOOSE(m, 1, 1, 1, 2, 3), batches = CHOOSE(m, 1, 1, 1, 1, 2);
    if (one_in(m, 8))
        return fresh(m, SINTER_F32, NE(64, 64), -2);
    return fresh(m, any_float(m), width * rows > 512 ? NE(width, rows) : NE(width, rows, planes, batches), -2);
}

void random_graph_build(struct random_graph drawn, struct scene *scene) {
    struct maker m = {.s = scene, .random = (drawn.seed << 32) + 1};
    m.values[m.count++] = first_input(&m);
    for (int move = 0; drawn.moves >> move; move++) {
        m.random = (drawn.seed << 32) + ((uint64_t)(move + 1) << 16);
        int value = make_move(&m, drawn.moves >> move & 1);
        m.values[m.count++] = value;
    }
}
