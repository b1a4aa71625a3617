// Runs the reference again with an error added to every result that a device may round, and sees how far it spreads.
#include "tests/fuzz/random_graph.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

// Relative errors: several times F32's, and about what narrowing a product's inputs to 8 bits gives.
static const double ROUNDING = 2e-6, NARROWING = 7e-3;
// The share of a result's limit that they may take.
static const double HEADROOM = 0.2;
enum { TRIES = 2 };

struct shaken {
    const struct graph *graph;
    uint8_t **memory;
    bool *inexact; // by root
    uint64_t random;
};

struct survey {
    double rms, largest;
    bool short_values; // all have so few bits that a sum or product of two is exact in F32
};

static struct survey survey(const struct shaken *run, int node) {
    struct reference_tensor tensor = reference_tensor(run->graph, run->memory, node);
    struct survey found = {.short_values = true};
    int64_t count = layout_elements(tensor.layout);
    for (int64_t row = 0, at[4]; count && row < row_count(tensor.layout); row++) {
        for (row_at(tensor.layout, row, at); at[0] < tensor.layout->ne[0]; at[0]++) {
            double value = host_get(tensor, at);
            found.rms += value * value / (double)count;
            found.largest = fmax(found.largest, fabs(value));
            found.short_values &= fabs(value) < 1024 && value * 4096 == floor(value * 4096);
        }
    }
    found.rms = sqrt(found.rms);
    return found;
}

static bool only_moves(enum op op) {
    return op == OP_CPY || op == OP_GET_ROWS || op == OP_SET_ROWS || op == OP_NEG || op == OP_ABS || op == OP_RELU ||
           op == OP_CLAMP || op == OP_REPEAT || op == OP_CONCAT || op == OP_PAD || op == OP_ROLL || op == OP_UPSCALE ||
           op == OP_IM2COL;
}

// The least error in the source may change the result by a whole step.
static bool jumps(enum op op) {
    return op == OP_SGN || op == OP_STEP || op == OP_FLOOR || op == OP_CEIL || op == OP_ROUND || op == OP_TRUNC;
}

static bool is_arithmetic(enum op op) {
    return op == OP_ADD || op == OP_SUB || op == OP_MUL || op == OP_SCALE || op == OP_SQR || op == OP_REGLU;
}

// A sum's error follows the size of its terms, not of its result.
static double product_error(const struct shaken *run, const struct node *node) {
    struct survey a = survey(run, node->sources[0]), b = survey(run, node->sources[1]);
    const int64_t *ne = run->graph->nodes[node->sources[0]].layout.ne;
    double depth = (double)(node->op == OP_CONV_2D ? ne[0] * ne[1] * ne[2] : ne[0]);
    double dot = NARROWING * a.rms * fmax(b.rms, b.largest / 3) * sqrt(depth);
    if (node->op != OP_FLASH_ATTN_EXT)
        return dot;
    return survey(run, node->sources[2]).rms * (NARROWING / 2 + dot * node->params.softmax.scale);
}

static void shake(struct shaken *run, int index, double relative, double absolute) {
    struct reference_tensor tensor = reference_tensor(run->graph, run->memory, index);
    uint64_t signs = 0;
    for (int64_t row = 0, at[4], done = 0; row < row_count(tensor.layout); row++) {
        for (row_at(tensor.layout, row, at); at[0] < tensor.layout->ne[0]; at[0]++) {
            signs = done++ % 64 ? signs >> 1 : next_random(&run->random);
            double value = host_get(tensor, at);
            host_set(tensor, at, value + (signs & 1 ? 1 : -1) * (fabs(value) * relative + absolute));
        }
    }
}

// `alone` is the graph with no work in it but this node's. False if the result is not finite.
static bool run_node(struct shaken *run, struct graph *alone, int index) {
    const struct node *node = &run->graph->nodes[index];
    bool inexact = false;
    double absolute = has_dots(node->op) ? product_error(run, node) : 0;
    if (node->op == OP_SUM || node->op == OP_SUM_ROWS || node->op == OP_MEAN)
        absolute = ROUNDING * survey(run, node->sources[0]).largest;
    for (int s = 0; s < MAX_SOURCES; s++)
        inexact |= node->sources[s] != NO_NODE && run->inexact[run->graph->nodes[node->sources[s]].root];
    alone->nodes[index].op = node->op;
    bool computed = reference_compute(alone, run->memory) == SINTER_OK;
    alone->nodes[index].op = OP_VIEW;
    struct survey result = survey(run, index);
    bool rounds = !only_moves(node->op) && (inexact || !is_arithmetic(node->op) || !result.short_values);
    // Functions such as tanh are accurate near zero only in absolute terms.
    if (rounds && !is_arithmetic(node->op))
        absolute += ROUNDING * (result.rms + 0.1);
    double relative = rounds ? ROUNDING : 0;
    if ((inexact || rounds) && node->layout.type != SINTER_F32)
        relative = node->layout.type == SINTER_F16 ? 0x1p-10 : 0x1p-7;
    if (relative > 0)
        shake(run, index, relative, absolute);
    run->inexact[node->root] |= inexact || rounds;
    // Larger values could overflow a square, or F16.
    return computed && !(inexact && jumps(node->op)) && isfinite(result.rms) && result.largest < 3e4;
}

static bool stays_within_limits(struct shaken *run, struct graph *alone, const struct truth *truth) {
    const struct graph *graph = run->graph;
    for (int i = 0; i < graph->count; i++) {
        run->inexact[i] = false;
        if (truth->before[i])
            memcpy(run->memory[i], truth->before[i], (size_t)layout_span(&graph->nodes[i].layout));
    }
    for (int i = 0; i < graph->count; i++)
        if (node_has_work(graph, i) && !run_node(run, alone, i))
            return false;
    for (int i = 0; i < graph->count; i++) {
        double error = 0;
        if (graph->nodes[i].kept && run->inexact[i] &&
            (truth_judge(truth, i, run->memory[i], &error) != SINTER_OK || error > HEADROOM * truth->limits[i].overall))
            return false;
    }
    return true;
}

bool is_well_conditioned(const struct truth *truth) {
    const struct graph *graph = truth->graph;
    size_t count = (size_t)graph->count;
    struct shaken run = {graph, allocate(count, sizeof(uint8_t *)), allocate(count, sizeof(bool)), 0};
    struct graph alone = {.nodes = allocate(count, sizeof(struct node)), .count = graph->count};
    bool well = run.memory && run.inexact && alone.nodes;
    for (int i = 0; well && i < graph->count; i++) {
        alone.nodes[i] = graph->nodes[i];
        alone.nodes[i].op = OP_VIEW;
        if (graph->nodes[i].root == i)
            well = (run.memory[i] = allocate(1, (size_t)layout_span(&graph->nodes[i].layout))) != NULL;
    }
    for (int i = 0; well && i < TRIES; i++)
        well = stays_within_limits(&run, &alone, truth);
    for (int i = 0; run.memory && i < graph->count; i++)
        free(run.memory[i]);
    free((void *)run.memory);
    free(run.inexact);
    free(alone.nodes);
    return well;
}
