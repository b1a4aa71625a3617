#include "harness/verdict.h"

#include "harness/limits.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Worked answers are written to six digits or more.
#define ANSWER_PRECISION 1e-6

sinter_status blame_node(const struct graph *graph, int node, const char *format, ...) {
    char reason[MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    struct text name = {0};
    node_describe(&graph->nodes[node], &name);
    set_message("node %d, %s: %s", node, name.failed ? "?" : name.data, reason);
    text_free(&name);
    return SINTER_INVALID;
}

bool root_is_written(const struct graph *graph, int root) {
    for (int i = root; i < graph->count; i++)
        if (graph->nodes[i].root == root && node_has_work(graph, i))
            return true;
    return false;
}

static bool same_value(double a, double b) {
    return a == b || (isnan(a) && isnan(b));
}

static sinter_status check_answer(const struct truth *truth, const struct note *note) {
    struct reference_tensor result = reference_tensor(truth->graph, truth->after, note->node);
    struct layout layout = *result.layout;
    layout.type = SINTER_F32;
    TRY(layout_make_contiguous(&layout));
    struct reference_tensor answer = {&layout, allocate(1, (size_t)layout_span(&layout))};
    if (!answer.data)
        return SINTER_NO_MEMORY;
    fill_tensor(answer, &note->fill, 0);
    sinter_status status = SINTER_OK;
    for (int64_t i = 0, at[4]; status == SINTER_OK && i < layout_elements(&layout); i++) {
        element_at(&layout, i, at);
        double got = host_get(result, at), want = host_get(answer, at);
        if (!same_value(got, want) && !(fabs(got / want - 1) <= ANSWER_PRECISION))
            status = blame_node(truth->graph, note->node,
                                "the reference gives %.9g at %" PRId64 ", not the answer %.9g", got, i, want);
    }
    free(answer.data);
    return status;
}

static sinter_status poisoned_memory(const struct node *root, uint8_t **memory) {
    size_t size = (size_t)layout_span(&root->layout);
    *memory = allocate(1, size);
    if (!*memory)
        return SINTER_NO_MEMORY;
    memset(*memory, POISON, size);
    return SINTER_OK;
}

static sinter_status make_inputs(struct truth *truth, const struct scene *scene, uint64_t seed) {
    const struct graph *graph = &scene->graph;
    for (int i = 0; i < graph->count; i++)
        if (graph->nodes[i].op == OP_NONE)
            TRY(poisoned_memory(&graph->nodes[i], &truth->before[i]));
    struct hash hash = {seed, 0};
    for (const struct note *note = scene->notes; note < scene->notes + scene->note_count; note++) {
        hash_string(&hash, scene->name);
        if (note->kind == NOTE_CONTENTS)
            fill_tensor(reference_tensor(graph, truth->before, note->node), &note->fill, hash.low);
    }
    return SINTER_OK;
}

sinter_status truth_start(struct truth *truth, const struct scene *scene, uint64_t seed) {
    const struct graph *graph = &scene->graph;
    size_t count = (size_t)graph->count;
    *truth = (struct truth){graph, allocate(count, sizeof(uint8_t *)), allocate(count, sizeof(uint8_t *)),
                            allocate(count, sizeof(struct limit)), false};
    if (!truth->before || !truth->after || !truth->limits)
        return SINTER_NO_MEMORY;
    TRY(graph_status(graph));
    TRY(make_inputs(truth, scene, seed));
    for (int i = 0; i < graph->count; i++) {
        truth->after[i] = truth->before[i];
        if (graph->nodes[i].root != i || (truth->before[i] && !root_is_written(graph, i)))
            continue;
        TRY(poisoned_memory(&graph->nodes[i], &truth->after[i]));
        if (truth->before[i])
            memcpy(truth->after[i], truth->before[i], (size_t)layout_span(&graph->nodes[i].layout));
    }
    return SINTER_OK;
}

sinter_status truth_find(struct truth *truth, const struct scene *scene, uint64_t seed) {
    TRY(truth_start(truth, scene, seed));
    TRY(reference_compute(&scene->graph, truth->after));
    for (const struct note *note = scene->notes; note < scene->notes + scene->note_count; note++)
        if (note->kind == NOTE_ANSWER)
            TRY(check_answer(truth, note));
    return find_limits(truth, NULL);
}

void truth_free(struct truth *truth) {
    for (int i = 0; truth->before && truth->after && i < truth->graph->count; i++) {
        if (truth->after[i] != truth->before[i])
            free(truth->after[i]);
        free(truth->before[i]);
    }
    free(truth->before);
    free(truth->after);
    free(truth->limits);
    *truth = (struct truth){0};
}

int64_t truth_bytes(const struct scene *scene) {
    int64_t bytes = 0;
    for (int i = 0; i < scene->graph.count; i++)
        if (scene->graph.nodes[i].root == i)
            bytes += layout_span(&scene->graph.nodes[i].layout) * (root_is_written(&scene->graph, i) ? 4 : 2);
    return bytes;
}

// Marks the elements of its root that a node writes.
static void mark_writes(const struct truth *truth, int index, bool *written) {
    const struct node *node = &truth->graph->nodes[index];
    const struct type_info *type = type_info(node->layout.type);
    struct reference_tensor result = reference_tensor(truth->graph, truth->after, index);
    const struct layout *rows = node->op == OP_SET_ROWS ? &truth->graph->nodes[node->sources[0]].layout : result.layout;
    for (int64_t row = 0, at[4]; row < row_count(rows); row++) {
        row_at(rows, row, at);
        if (node->op == OP_SET_ROWS) {
            struct reference_tensor ids = reference_tensor(truth->graph, truth->after, node->sources[1]);
            const int64_t id_at[4] = {at[1], at[2] % ids.layout->ne[1], at[3] % ids.layout->ne[2], 0};
            at[1] = integer_decode(ids.layout->type, host_address(ids, id_at));
        }
        for (; at[1] >= 0 && at[1] < node->layout.ne[1] && at[0] < rows->ne[0]; at[0] += type->block)
            written[(host_address(result, at) - truth->after[node->root]) / type->bytes] = true;
    }
}

static sinter_status judge_elements(const struct truth *truth, int root, const uint8_t *bytes, const bool *written,
                                    double *worst) {
    const struct layout *layout = &truth->graph->nodes[root].layout;
    int block = type_info(layout->type)->block;
    int64_t size = type_info(layout->type)->bytes, count = layout_span(layout) / size * block, farthest = 0;
    double differences = 0, squares = 0, largest = 0, peak = 0, farthest_got = 0, farthest_want = 0;
    for (int64_t i = 0; i < count; i++) {
        const uint8_t *got_bytes = bytes + i / block * size, *want_bytes = truth->after[root] + i / block * size;
        bool bit_exact =
            !written[i / block] || is_integer(layout->type) || (block > 1 && truth->limits[root].overall == 0);
        if (bit_exact && memcmp(got_bytes, want_bytes, (size_t)size) == 0)
            continue;
        double got = value_decode(layout->type, got_bytes, (int)(i % block)),
               want = value_decode(layout->type, want_bytes, (int)(i % block));
        if (!bit_exact && !isfinite(want) && same_value(got, want))
            continue;
        if (bit_exact || !isfinite(got) || !isfinite(want))
            return blame_node(truth->graph, root, "element %" PRId64 "%s is %.9g, not %.9g", i,
                              written[i / block] ? "" : ", which nothing should write,", got, want);
        differences += (got - want) * (got - want);
        squares += want * want;
        peak = fmax(peak, fabs(want));
        if (fabs(got - want) > largest) {
            largest = fabs(got - want);
            farthest = i;
            farthest_got = got;
            farthest_want = want;
        }
    }
    double error = differences == 0 ? 0 : differences / squares;
    *worst = fmax(*worst, error);
    struct limit limit = truth->limits[root];
    if (error > limit.overall)
        return blame_node(truth->graph, root, "error %.3g exceeds %.3g; element %" PRId64 " is %.9g, not %.9g", error,
                          limit.overall, farthest, farthest_got, farthest_want);
    if (limit.single != 0 && largest > limit.single * peak)
        return blame_node(truth->graph, root, "element %" PRId64 " is %.9g, not %.9g: off by over %.3g of the largest",
                          farthest, farthest_got, farthest_want, limit.single);
    return SINTER_OK;
}

sinter_status truth_judge(const struct truth *truth, int root, const uint8_t *bytes, double *worst) {
    const struct graph *graph = truth->graph;
    const struct layout *layout = &graph->nodes[root].layout;
    if (memcmp(bytes, truth->after[root], (size_t)layout_span(layout)) == 0)
        return SINTER_OK;
    bool *written = allocate((size_t)(layout_span(layout) / type_info(layout->type)->bytes), sizeof *written);
    if (!written)
        return SINTER_NO_MEMORY;
    for (int i = root; i < graph->count; i++)
        if (graph->nodes[i].root == root && node_has_work(graph, i))
            mark_writes(truth, i, written);
    sinter_status status = judge_elements(truth, root, bytes, written, worst);
    free(written);
    return status;
}
