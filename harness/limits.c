#include "harness/limits.h"

#include "backend/judge.h"

#include <math.h>
#include <stdlib.h>

// A product's limit, by what its operands are narrowed to. PRODUCT_LIMIT is that of an 8-bit input.
#define F32_LIMIT 1e-10
#define F16_LIMIT 2e-6
#define FP8_LIMIT 2e-3 // rounding normal values to E4M3 costs 7e-4

static double farthest_position(struct reference_tensor positions) {
    double farthest = 0;
    for (int64_t i = 0; i < positions.layout->ne[0]; i++)
        farthest = fmax(farthest, fabs(host_get(positions, (int64_t[]){i, 0, 0, 0})));
    return farthest;
}

// A value near the edge of its level may fall on either side. The share that do grows with the error before.
static double quantising_limit(int bits, double before) {
    double level = exp2(2 - bits); // over the values' root mean square
    return before + sqrt(fmax(before, ELEMENT_LIMIT)) * level;
}

static double own_limit(const struct truth *truth, const struct node *node) {
    sinter_type from = node->sources[0] == NO_NODE ? SINTER_F32 : truth->graph->nodes[node->sources[0]].layout.type;
    switch (node->op) {
    case OP_GET_ROWS:
    case OP_REPEAT:
    case OP_CONCAT:
    case OP_PAD:
    case OP_PAD_REFLECT_1D:
    case OP_ROLL:
    case OP_DIAG:
    case OP_TRI:
    case OP_DIAG_MASK_INF:
    case OP_DIAG_MASK_ZERO:
    case OP_WIN_PART:
    case OP_WIN_UNPART:
    case OP_GET_REL_POS:
    case OP_TOP_K_MASK:
        return 0;
    case OP_CPY:
    case OP_SET_ROWS:
        if (node_quantises(truth->graph, node))
            return quantising_limit(quantising_bits(node->layout.type),
                                    truth->limits[truth->graph->nodes[node->sources[0]].root].overall);
        if (from == node->layout.type || is_integer(node->layout.type))
            return 0;
        return is_quantised(from) && node->layout.type == SINTER_F32 ? 0 : CONVERSION_LIMIT;
    case OP_SOFT_MAX:
        return SOFT_MAX_LIMIT;
    case OP_ROPE:
        return ELEMENT_LIMIT +
               pow(ROPE_DRIFT * farthest_position(reference_tensor(truth->graph, truth->after, node->sources[1])), 2);
    default:
        return ELEMENT_LIMIT;
    }
}

static bool has_dots(enum op op) {
    return op_is_product(op) || op == OP_CONV_2D || op == OP_CONV_3D || op == OP_CONV_TRANSPOSE_1D ||
           op == OP_CONV_TRANSPOSE_2D || op == OP_FLASH_ATTN_EXT;
}

// A contiguous F32 copy with F16's bits and F32's range. Free its data.
static struct reference_tensor with_f16_bits(struct reference_tensor from, struct layout *layout) {
    *layout = *from.layout;
    layout->type = SINTER_F32;
    layout_make_contiguous(layout);
    struct reference_tensor to = {layout, allocate(1, (size_t)layout_span(layout))};
    for (int64_t i = 0, at[4]; to.data && i < layout_elements(layout); i++) {
        int exponent = 0;
        element_at(layout, i, at);
        double fraction = frexp(host_get(from, at), &exponent);
        host_set(to, at, ldexp(f16_to_f32(f32_to_f16((float)fraction)), exponent));
    }
    return to;
}

// The error that comes of rounding attention's queries and keys to F16, which large scores magnify. Large cases get no
// such allowance, as it takes a second run of the reference.
static double rounding_cost(const struct truth *truth, int index) {
    const struct node *node = &truth->graph->nodes[index];
    struct op_call call = node_call(truth->graph, node);
    struct reference_tensor want = reference_tensor(truth->graph, truth->after, index);
    if (layout_elements(want.layout) * attention_keys(&call) > 1 << 23)
        return 0;
    struct graph graph = {0};
    struct node_request request = node_request(node->op);
    uint8_t *memory[MAX_SOURCES + 1] = {0};
    for (int s = 0; s < MAX_SOURCES && graph.status == SINTER_OK; s++) {
        struct layout layout;
        struct reference_tensor source = reference_tensor(truth->graph, truth->after, node->sources[s]);
        source = s < 2 ? with_f16_bits(source, &layout) : source;
        memory[graph.count] = source.data;
        request.sources[s] = source.layout ? graph_leaf(&graph, source.layout, NULL, 0) : NO_NODE;
    }
    request.params = node->params;
    int result = graph_add(&graph, &request);
    double differences = 0, squares = 0;
    uint8_t *bytes = result == NO_NODE ? NULL : allocate(1, (size_t)layout_span(&graph.nodes[result].layout));
    memory[result == NO_NODE ? MAX_SOURCES : result] = bytes;
    bool computed = bytes && memory[0] && memory[1] && reference_compute(&graph, memory) == SINTER_OK;
    for (int64_t i = 0, at[4]; computed && i < layout_elements(want.layout); i++) {
        element_at(want.layout, i, at);
        double value = host_get(want, at), difference = host_get(reference_tensor(&graph, memory, result), at) - value;
        differences += isfinite(difference) ? difference * difference : 0;
        squares += isfinite(difference) ? value * value : 0;
    }
    free(bytes);
    for (int s = 0; s < 2 && s < graph.count; s++)
        free(memory[s]);
    graph_free(&graph);
    return differences > 0 ? differences / squares : 0;
}

// What docs/internals/kernels.md allows the device to do with this node.
static double dots_limit(const struct truth *truth, int index, const sinter_device *device) {
    const struct graph *graph = truth->graph;
    const struct node *node = &graph->nodes[index];
    if (!device)
        return PRODUCT_LIMIT;
    const struct target *target = &device->target;
    bool has_bf16 = target->features & FEATURE_MMA_BF16,
         has_f16 = (target->features & FEATURE_MMA_F16) || target->matrix.m;
    if (node->op == OP_FLASH_ATTN_EXT && has_f16)
        return fmin(F16_LIMIT + 3 * rounding_cost(truth, index), PRODUCT_LIMIT);
    if (!op_is_product(node->op))
        return has_f16 ? F16_LIMIT : F32_LIMIT;
    struct op_call call = node_call(graph, node);
    enum precision precision = product_precision(&call);
    sinter_type weights = call.sources[0]->type;
    bool is_matvec = row_count(&node->layout) <= MATVEC_COLUMNS;
    bool may_be_matvec = node->layout.ne[1] <= MATVEC_COLUMNS || node->op == OP_MUL_MAT_ID;
    if (precision == PRECISION_F32)
        return F32_LIMIT;
    bool may_call_blas = target->choose_blas && (call.sources[0]->ne[0] >= LEAST_BLAS_DEPTH || device->rules.count);
    if (weights == SINTER_F8_E4M3 && precision == PRECISION_Q8 && !is_matvec && may_call_blas &&
        (target->features & FEATURE_MMA_FP8))
        return FP8_LIMIT;
    bool has_integer_gemm = (target->features & FEATURE_MMA_INT8) || ((target->features & FEATURE_DOT4) && !has_f16);
    if (is_quantised(weights) && precision == PRECISION_Q8 && (may_be_matvec || has_integer_gemm || !target->prelude))
        return PRODUCT_LIMIT;
    // The CPU's matrix unit leaves alone any product that asks for more than 8 bits.
    has_bf16 &= target->prelude || precision == PRECISION_Q8;
    if (has_bf16 && !is_matvec && (is_quantised(weights) || weights == SINTER_BF16))
        return BF16_LIMIT;
    // A mat-vec's input of 15 bits is about as good as F16.
    return (has_f16 && !is_matvec) || (is_quantised(weights) && may_be_matvec && target->prelude) ? F16_LIMIT
                                                                                                  : F32_LIMIT;
}

// A softmax turns its scores' absolute error into a relative one.
static double mean_square_score(const struct truth *truth, const struct node *softmax) {
    struct reference_tensor scores = reference_tensor(truth->graph, truth->after, softmax->sources[0]);
    double squares = 0;
    for (int64_t i = 0, at[4]; i < layout_elements(scores.layout); i++) {
        element_at(scores.layout, i, at);
        double score = host_get(scores, at) * softmax->params.softmax.scale;
        squares += isfinite(score) ? score * score : 0;
    }
    return squares / (double)layout_elements(scores.layout);
}

// What leads to a root.
struct ancestry {
    int product;  // one of them, or 0, as node 0 never is one
    double dots;  // the loosest limit among them
    bool rounded; // some value on the way was stored in fewer bits than F32
};

// A root's limit is the loosest among the nodes that lead to it, and looser again if two of them are products.
static void add_node(struct truth *truth, struct ancestry *ancestries, int index, const sinter_device *device) {
    const struct graph *graph = truth->graph;
    const struct node *node = &graph->nodes[index];
    struct ancestry *own = &ancestries[node->root];
    struct limit *limit = &truth->limits[node->root];
    bool several = false;
    if (has_dots(node->op)) {
        own->product = index;
        own->dots = fmax(own->dots, dots_limit(truth, index, device));
    }
    limit->overall = fmax(limit->overall, has_dots(node->op) ? 0 : own_limit(truth, node));
    own->rounded |= node->layout.type != SINTER_F32;
    for (int s = 0; s < MAX_SOURCES; s++) {
        if (node->sources[s] == NO_NODE)
            continue;
        int root = graph->nodes[node->sources[s]].root;
        const struct ancestry *from = &ancestries[root];
        several |= from->product && own->product && from->product != own->product;
        limit->overall = fmax(limit->overall, truth->limits[root].overall);
        own->product = from->product ? from->product : own->product;
        own->dots = fmax(own->dots, from->dots);
        own->rounded |= from->rounded && !has_dots(node->op);
        // A value near the edge of an 8-bit float's level may fall on either side, as a quantised one may.
        if (type_info(node->layout.type)->bytes == 1 && is_float(node->layout.type) && truth->limits[root].overall > 0)
            limit->overall = fmax(limit->overall, quantising_limit(type_info(node->layout.type)->significant_bits + 2,
                                                                   truth->limits[root].overall));
    }
    if (node->op == OP_SOFT_MAX && own->product)
        own->dots = fmin(own->dots * fmax(1, mean_square_score(truth, node)), PRODUCT_LIMIT);
    limit->overall = fmax(limit->overall, own->dots);
    if (several)
        limit->overall = fmax(limit->overall, own->dots * (SEVERAL_PRODUCTS_LIMIT / PRODUCT_LIMIT));
    // Among many results, a wrong one would not move the overall error enough.
    limit->single = device && own->product && !own->rounded ? 2 * sqrt(limit->overall) : 0;
}

sinter_status find_limits(struct truth *truth, const sinter_device *device) {
    struct ancestry *ancestries = allocate((size_t)truth->graph->count, sizeof *ancestries);
    if (!ancestries)
        return SINTER_NO_MEMORY;
    for (int i = 0; i < truth->graph->count; i++)
        if (node_has_work(truth->graph, i))
            add_node(truth, ancestries, i, device);
    free(ancestries);
    return SINTER_OK;
}
