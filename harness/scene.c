#include "harness/scene.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

// A plain run, one that a driver records, and a replay.
enum { USUAL_RUNS = 3 };

bool scene_begin(struct scene *s, const char *op, const char *format, ...) {
    char params[SCENE_NAME_SIZE - 32];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(params, sizeof params, format, arguments);
    va_end(arguments);
    (void)snprintf(s->name, sizeof s->name, "%s(%s)", op, params);
    graph_clear(&s->graph);
    s->note_count = 0;
    s->fewest_groups = 0;
    s->most_groups = MAX_NODES;
    s->runs = USUAL_RUNS;
    return !s->wanted || s->wanted(s);
}

bool scene_end(struct scene *s) {
    sinter_status status = graph_keep_unread(&s->graph);
    if (status != SINTER_OK)
        graph_fail(&s->graph, status);
    s->visit(s);
    graph_free(&s->graph);
    return false;
}

static void add_note(struct scene *s, struct note note) {
    if (s->note_count == MAX_NOTES)
        graph_fail(&s->graph, FAIL(SINTER_INVALID, "a scene holds at most %d inputs and expectations", MAX_NOTES));
    else
        s->notes[s->note_count++] = note;
}

int64_t spec_ne(struct tensor_spec spec, int dim) {
    return spec.ne[dim] == EMPTY ? 0 : max64(spec.ne[dim], 1);
}

struct spec_text spec_text(struct tensor_spec spec) {
    static const char *const arrangements[] = {"", ":padded", ":unaligned", ":permuted", ":transposed"};
    struct spec_text shown;
    int rank = 4, length = snprintf(shown.text, sizeof shown.text, "%s", type_info(spec.type)->name);
    while (rank > 1 && spec_ne(spec, rank - 1) == 1)
        rank--;
    for (int d = 0; d < rank; d++)
        length += snprintf(shown.text + length, 13, "%c%" PRId32, d ? ',' : '[', (int32_t)spec_ne(spec, d));
    (void)snprintf(shown.text + length, sizeof shown.text - (size_t)length, "]%s", arrangements[spec.arrangement]);
    return shown;
}

static int leaf(struct scene *s, sinter_type type, const int64_t ne[4]) {
    struct layout layout = {.type = type};
    memcpy(layout.ne, ne, sizeof layout.ne);
    layout_make_contiguous(&layout); // graph_leaf reports a bad shape
    return graph_leaf(&s->graph, &layout, NULL, 0);
}

static int arranged_leaf(struct scene *s, struct tensor_spec spec) {
    const int64_t ne[4] = {spec_ne(spec, 0), spec_ne(spec, 1), spec_ne(spec, 2), spec_ne(spec, 3)};
    int64_t block = type_info(spec.type)->block, count = ne[0] * ne[1] * ne[2] * ne[3];
    switch (spec.arrangement) {
    case PADDED:
        return slice(s, leaf(s, spec.type, NE(2 * ne[0], ne[1] + 1, ne[2] + 1, ne[3])), ne, 0, ne[0]);
    case UNALIGNED:
        return reshape(s, slice(s, leaf(s, spec.type, NE(count + block)), NE(count), 0, block), ne);
    case PERMUTED:
        return swap_axes(s, leaf(s, spec.type, NE(ne[0], ne[2], ne[1], ne[3])), 1, 2);
    case TRANSPOSED:
        return swap_axes(s, leaf(s, spec.type, NE(ne[1], ne[0], ne[2], ne[3])), 0, 1);
    default:
        return leaf(s, spec.type, ne);
    }
}

int filled(struct scene *s, struct tensor_spec spec, struct fill fill) {
    int node = arranged_leaf(s, spec);
    add_note(s, (struct note){.kind = NOTE_CONTENTS, .node = node, .fill = fill});
    return node;
}

int input(struct scene *s, struct tensor_spec spec) {
    double range = is_integer(spec.type) ? INT16_MAX : 1;
    return filled(s, spec, UNIFORM(-range, range));
}

int weights(struct scene *s, struct tensor_spec spec) {
    double range = sqrt(3.0 / (double)max64(spec.ne[0], 1));
    return filled(s, spec, UNIFORM(-range, range));
}

int unary(struct scene *s, enum op op, int x) {
    return build_op(&s->graph, op, x, NO_NODE, 0, 0);
}

int binary(struct scene *s, enum op op, int x, int y) {
    return build_op(&s->graph, op, x, y, 0, 0);
}

int binary_in_place(struct scene *s, enum op op, int x, int y) {
    struct node_request request = node_request(op);
    request.sources[0] = request.into = x;
    request.sources[1] = y;
    return graph_add(&s->graph, &request);
}

int scale(struct scene *s, int x, float factor, float bias) {
    return build_op(&s->graph, OP_SCALE, x, NO_NODE, factor, bias);
}

int rms_norm(struct scene *s, int x, float eps) {
    return build_op(&s->graph, OP_RMS_NORM, x, NO_NODE, eps, 0);
}

int mul_mat(struct scene *s, int w, int x) {
    return binary(s, OP_MUL_MAT, w, x);
}

int reshape(struct scene *s, int x, const int64_t ne[4]) {
    return build_reshape(&s->graph, x, ne);
}

int swap_axes(struct scene *s, int x, int a, int b) {
    int axes[4] = {0, 1, 2, 3};
    axes[a] = b;
    axes[b] = a;
    return build_permute(&s->graph, x, axes);
}

int slice(struct scene *s, int x, const int64_t ne[4], int dim, int64_t first) {
    if (x == NO_NODE)
        return NO_NODE;
    struct layout layout = s->graph.nodes[x].layout;
    memcpy(layout.ne, ne, sizeof layout.ne);
    return graph_view(&s->graph, x, &layout, (dim ? first : first / type_info(layout.type)->block) * layout.nb[dim]);
}

struct rope_params plain_rope(int dims, sinter_rope_mode mode) {
    return (struct rope_params){.dims = dims, .mode = mode, .freq_base = 10000, .freq_scale = 1, .attn_factor = 1};
}

int keep(struct scene *s, int node) {
    if (node != NO_NODE)
        s->graph.nodes[s->graph.nodes[node].root].kept = true;
    return node;
}

void place_on(struct scene *s, int node, int host) {
    add_note(s, (struct note){.kind = NOTE_HOME, .node = node, .host = host});
}

void expect_answer(struct scene *s, int node, struct fill answer) {
    add_note(s, (struct note){.kind = NOTE_ANSWER, .node = node, .fill = answer});
}

void expect_groups(struct scene *s, int count) {
    s->fewest_groups = s->most_groups = count;
}

void expect_at_most_groups(struct scene *s, int count) {
    s->most_groups = count;
}

void expect_refusal(struct scene *s, int node, const char *reason) {
    // A rewrite may renumber the node, so it is found again by name.
    char name[NAME_SIZE];
    (void)snprintf(name, sizeof name, "refused %d", node);
    graph_name(&s->graph, node, name);
    add_note(s, (struct note){.kind = NOTE_REFUSAL, .node = node, .reason = reason});
}
