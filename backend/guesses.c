#include "backend/guesses.h"

#include "backend/packing.h"
#include "backend/placement.h"
#include "kernels/handover.h"
#include "kernels/mixed_formats.h"

#include <stdlib.h>
#include <string.h>

// A lasting buffer with its packed layouts, or one address in a transient buffer, so that what is there can grow.
struct buffer_copy {
    struct buffer buffer;
    const struct buffer *original;
    int64_t home;
    struct buffer_copy *next;
};

// A root without a home gets one of its own, as a guess may keep it.
static sinter_status rehouse(struct guesser *guesser, const struct buffer *arena, struct node *root) {
    const struct buffer *original = root->buffer ? root->buffer : arena;
    if (!root->buffer)
        root->home = (int64_t)root->root * BUFFER_ALIGNMENT;
    int64_t home = original->transient ? root->home : 0;
    struct buffer_copy *copy = guesser->buffers;
    while (copy && (copy->original != original || copy->home != home))
        copy = copy->next;
    if (!copy) {
        if (!(copy = allocate(1, sizeof *copy)))
            return SINTER_NO_MEMORY;
        *copy = (struct buffer_copy){
            {.size = MAX_TENSOR_SIZE, .transient = original->transient}, original, home, guesser->buffers};
        guesser->buffers = copy;
        TRY(copy_layouts(&copy->buffer, original));
    }
    root->buffer = &copy->buffer;
    root->home -= home - home % BUFFER_ALIGNMENT;
    return SINTER_OK;
}

sinter_status guesser_copy(struct guesser *guesser, const sinter_device *device, const struct graph *graph) {
    struct node *nodes = allocate((size_t)graph->count, sizeof *nodes);
    if (!nodes)
        return SINTER_NO_MEMORY;
    memcpy(nodes, graph->nodes, (size_t)graph->count * sizeof *nodes);
    guesser->graph = (struct graph){.nodes = nodes, .count = graph->count, .capacity = graph->count};
    guesser->target = device->target;
    guesser->lower = device->driver->lower;
    for (int i = 0; i < graph->count; i++)
        if (nodes[i].root == i)
            TRY(rehouse(guesser, device->arena, &nodes[i]));
    return SINTER_OK;
}

void guesser_free(struct guesser *guesser) {
    graph_free(&guesser->graph);
    for (struct buffer_copy *copy; (copy = guesser->buffers); free(copy)) {
        guesser->buffers = copy->next;
        free(copy->buffer.ranges);
    }
}

enum extent { WHOLE_GRAPH, ATTENTION_ONLY };

static bool group_attends(const struct schedule *schedule, const struct group *group) {
    bool attends = group->anchor == ANCHOR_ATTENTION;
    for (int i = 0; i < group->node_count; i++)
        attends |= node_attends(&schedule->graph, group->nodes[i]);
    return attends;
}

// A guess that fails, at any point, is just not made.
static void guess(const struct guesser *guesser, struct batch_shape shape, enum extent extent,
                  struct launch_sink *sink) {
    int64_t arena_bytes;
    if (guesser->cancelled)
        return;
    struct graph resized = {0};
    struct schedule schedule = {0};
    struct buffer arena = {.transient = true};
    int count = extent == WHOLE_GRAPH ? guesser->graph.count : guesser->step.attention_nodes;
    if (resize_graph(&guesser->graph, count, &guesser->step.shape, &shape, &resized) == SINTER_OK &&
        fuse(&resized, guesser->fusion, guesser->target.norm_columns, &schedule) == SINTER_OK &&
        (!guesser->fusion || hand_over_inputs(&guesser->target, &schedule) == SINTER_OK) &&
        place_values(&schedule, &arena, MAX_TENSOR_SIZE, 0, &arena_bytes) == SINTER_OK) {
        describe_layouts(&schedule);
        share_formats(&guesser->target, &schedule);
        for (const struct group *group = schedule.groups; group < schedule.groups + schedule.count; group++)
            if (extent == WHOLE_GRAPH || group_attends(&schedule, group))
                (void)guesser->lower(&guesser->target, group, sink);
    }
    for (struct buffer *extra; (extra = arena.next); free(extra))
        arena.next = extra->next;
    schedule_free(&schedule);
    graph_free(&resized);
}

// Each size up to `dense`, then two in each doubling, and then the limit itself.
static int64_t next_size(int64_t size, int64_t dense, int64_t limit) {
    int64_t power = 1;
    while (2 * power <= size)
        power *= 2;
    int64_t next = size < dense ? size + 1 : size - size % (power / 2) + power / 2;
    return size < limit ? min64(next, limit) : limit + 1;
}

enum { FEW = 8, DENSE_QUERIES = 64, KEY_GRAIN = 256 };

// With outputs for all the tokens, or as many as in the graph that was seen.
static struct batch_shape batch_of(const struct guesser *guesser, int64_t queries, int64_t sequences) {
    const struct batch_shape *seen = &guesser->step.shape;
    int64_t tokens = queries * sequences;
    bool all = seen->outputs > 1 && seen->outputs == seen->queries * seen->sequences;
    return (struct batch_shape){queries, sequences, all ? tokens : min64(seen->outputs, tokens), seen->keys};
}

// A host may make a context for each request, with no more room than that needs. A first request is mostly a long
// prompt and then single tokens, and the widest tiles take the longest to compile.
static void guess_powers_of_two(const struct guesser *guesser, struct launch_sink *sink) {
    enum { USUAL_BATCH = 512 };
    int64_t most = power_of_two_above(max64(guesser->limits.tokens, guesser->thorough ? 1 : USUAL_BATCH) + 1) / 2;
    guess(guesser, batch_of(guesser, most, 1), WHOLE_GRAPH, sink);
    guess(guesser, batch_of(guesser, 1, 1), WHOLE_GRAPH, sink);
    for (int64_t tokens = most / 2; tokens > 1; tokens /= 2)
        guess(guesser, batch_of(guesser, tokens, 1), WHOLE_GRAPH, sink);
}

static void guess_token_counts(const struct guesser *guesser, struct launch_sink *sink) {
    int64_t most = guesser->limits.tokens;
    for (int64_t tokens = 3; tokens <= most; tokens = next_size(tokens, guesser->thorough ? most : FEW, most))
        guess(guesser, batch_of(guesser, tokens, 1), WHOLE_GRAPH, sink);
}

static void guess_contexts(const struct guesser *guesser, struct batch_shape shape, struct launch_sink *sink) {
    int64_t most = divide_up(guesser->step.most_keys, KEY_GRAIN);
    for (int64_t grains = 1; grains <= most; grains = next_size(grains, 4, most)) {
        shape.keys = grains * KEY_GRAIN;
        guess(guesser, shape, ATTENTION_ONLY, sink);
    }
}

static void guess_attention(const struct guesser *guesser, struct launch_sink *sink) {
    int64_t dense = guesser->thorough ? DENSE_QUERIES : FEW, most = guesser->limits.sequences;
    guess_contexts(guesser, guesser->step.shape, sink);
    for (int64_t sequences = 1; sequences <= most; sequences = next_size(sequences, dense, most)) {
        int64_t longest = guesser->limits.tokens / sequences;
        for (int64_t queries = 1; queries <= longest; queries = next_size(queries, dense, longest))
            guess_contexts(guesser, batch_of(guesser, queries, sequences), sink);
    }
}

// Each sequence wants logits for one token or none. Speculative decoding and scoring want them for more.
static void guess_outputs_of(const struct guesser *guesser, struct batch_shape shape, struct launch_sink *sink) {
    const struct batch_shape *seen = &guesser->step.shape;
    int64_t sequences = guesser->limits.sequences;
    int64_t tokens = shape.queries * shape.sequences;
    int64_t most = guesser->thorough || seen->outputs > sequences ? tokens : min64(sequences, tokens);
    for (shape.outputs = 0; shape.outputs <= most; shape.outputs = next_size(shape.outputs, FEW, most))
        guess(guesser, shape, WHOLE_GRAPH, sink);
}

static void guess_outputs(const struct guesser *guesser, struct launch_sink *sink) {
    int64_t most = guesser->limits.tokens;
    if (!guesser->step.shape.outputs)
        return;
    guess_outputs_of(guesser, guesser->step.shape, sink);
    for (int64_t tokens = 1; tokens <= most; tokens = next_size(tokens, FEW, most))
        guess_outputs_of(guesser, batch_of(guesser, tokens, 1), sink);
    for (int64_t sequences = 2; sequences <= min64(guesser->limits.sequences, FEW); sequences++)
        guess_outputs_of(guesser, batch_of(guesser, 1, sequences), sink);
}

bool guess_round(const struct guesser *guesser, int round, struct launch_sink *sink) {
    static void (*const rounds[])(const struct guesser *, struct launch_sink *) = {
        guess_powers_of_two, guess_token_counts, guess_attention, guess_outputs};
    if (round < COUNT_OF(rounds))
        rounds[round](guesser, sink);
    return round < COUNT_OF(rounds);
}
