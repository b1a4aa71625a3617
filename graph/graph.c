#include "graph/graph.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void graph_free(struct graph *graph) {
    free(graph->nodes);
    graph->nodes = NULL;
    graph->capacity = 0;
    graph_clear(graph);
}

void graph_clear(struct graph *graph) {
    graph->count = 0;
    graph->status = SINTER_OK;
}

int graph_fail(struct graph *graph, sinter_status status) {
    if (graph->status == SINTER_OK) {
        graph->status = status;
        (void)snprintf(graph->message, sizeof graph->message, "%s", sinter_last_error());
    }
    graph_status(graph);
    return NO_NODE;
}

sinter_status graph_status(const struct graph *graph) {
    return graph->status == SINTER_OK ? SINTER_OK : FAIL(graph->status, "%s", graph->message);
}

static void describe_tensor(const struct node *node, struct text *text) {
    if (node->name[0])
        text_printf(text, "'%s' ", node->name);
    layout_describe(&node->layout, text);
}

void node_describe(const struct node *node, struct text *text) {
    text_printf(text, "%s ", op_table[node->op].name);
    describe_tensor(node, text);
}

// Fails with "OP(operands): reason".
static int refuse(struct graph *graph, sinter_status status, const struct node *node, int other) {
    char reason[MESSAGE_SIZE];
    (void)snprintf(reason, sizeof reason, "%s", sinter_last_error());
    struct text call = {0};
    text_printf(&call, "%s(", node->op == OP_NONE ? "tensor" : op_table[node->op].name);
    const char *separator = "";
    for (int i = 0; i <= MAX_SOURCES; i++) {
        int operand = i < MAX_SOURCES ? node->sources[i] : other;
        if (operand < 0 || operand >= graph->count)
            continue;
        text_add(&call, separator);
        describe_tensor(&graph->nodes[operand], &call);
        separator = ", ";
    }
    if (node->op == OP_NONE || node->op == OP_VIEW) {
        text_add(&call, node->op == OP_VIEW ? " as " : "");
        layout_describe(&node->layout, &call);
    }
    set_message("%s): %s", call.failed ? "(" : call.data, reason);
    text_free(&call);
    return graph_fail(graph, status);
}

static struct node new_node(const struct graph *graph, enum op op) {
    struct node node = {.op = op, .root = graph->count};
    for (int i = 0; i < MAX_SOURCES; i++)
        node.sources[i] = NO_NODE;
    return node;
}

static int append(struct graph *graph, const struct node *node) {
    sinter_status status = graph->count < MAX_NODES
                               ? reserve(&graph->nodes, &graph->capacity, graph->count, sizeof *node)
                               : FAIL(SINTER_INVALID, "a graph holds at most %d nodes", MAX_NODES);
    if (status != SINTER_OK)
        return graph_fail(graph, status);
    graph->nodes[graph->count] = *node;
    return graph->count++;
}

static sinter_status check_node(const struct graph *graph, int node) {
    return node >= 0 && node < graph->count ? SINTER_OK : FAIL(SINTER_INVALID, "an operand is missing");
}

static sinter_status check_placed_layout(const struct layout *layout, int64_t offset) {
    TRY(layout_check(layout));
    TRY(layout_check_strides(layout));
    int alignment = type_alignment(layout->type);
    if (offset < 0 || offset > MAX_TENSOR_SIZE)
        return FAIL(SINTER_INVALID, "the offset is out of range");
    if (offset % alignment)
        return FAIL(SINTER_UNSUPPORTED, "offset %" PRId64 " is not a multiple of %d bytes", offset, alignment);
    return SINTER_OK;
}

int graph_leaf(struct graph *graph, const struct layout *layout, struct buffer *buffer, int64_t home) {
    if (graph_status(graph) != SINTER_OK)
        return NO_NODE;
    struct node node = new_node(graph, OP_NONE);
    node.layout = *layout;
    node.buffer = buffer;
    node.home = home;
    node.kept = true;
    sinter_status status = check_placed_layout(layout, home);
    return status == SINTER_OK ? append(graph, &node) : refuse(graph, status, &node, NO_NODE);
}

static sinter_status place_view(const struct graph *graph, struct node *view, int parent, int64_t offset) {
    TRY(check_node(graph, parent));
    TRY(check_placed_layout(&view->layout, offset));
    view->root = graph->nodes[parent].root;
    view->offset = graph->nodes[parent].offset + offset;
    int64_t span = layout_span(&view->layout), available = layout_span(&graph->nodes[view->root].layout);
    if (span && view->offset + span > available)
        return FAIL(SINTER_INVALID, "the view ends at byte %" PRId64 " of a tensor of %" PRId64, view->offset + span,
                    available);
    return SINTER_OK;
}

int graph_view(struct graph *graph, int parent, const struct layout *layout, int64_t offset) {
    if (graph_status(graph) != SINTER_OK)
        return NO_NODE;
    struct node node = new_node(graph, OP_VIEW);
    node.layout = *layout;
    sinter_status status = place_view(graph, &node, parent, offset);
    return status == SINTER_OK ? append(graph, &node) : refuse(graph, status, &node, parent);
}

struct node_request node_request(enum op op) {
    struct node_request request = {.op = op, .into = NO_NODE};
    for (int i = 0; i < MAX_SOURCES; i++)
        request.sources[i] = NO_NODE;
    return request;
}

static sinter_status check_op(const struct graph *graph, const struct node_request *request, struct node *node) {
    const struct op_info *info = &op_table[request->op];
    struct op_call call = {.op = request->op, .params = &request->params};
    for (int i = 0; i < MAX_SOURCES; i++) {
        if (i >= info->required_sources && request->sources[i] == NO_NODE)
            continue;
        if (i >= info->most_sources)
            return FAIL(SINTER_UNSUPPORTED, "the op takes at most %d sources", info->most_sources);
        TRY(check_node(graph, request->sources[i]));
        call.sources[i] = &graph->nodes[request->sources[i]].layout;
    }
    const struct layout *chosen = request->layout;
    if (request->into != NO_NODE || request->op == OP_SET_ROWS || (request->op == OP_CPY && !chosen)) {
        TRY(check_node(graph, request->into));
        chosen = &graph->nodes[request->into].layout;
        node->root = graph->nodes[request->into].root;
        node->offset = graph->nodes[request->into].offset;
    }
    if (chosen) {
        TRY(check_placed_layout(chosen, 0));
        node->layout = *chosen;
    }
    TRY(info->rule(&call, &node->layout));
    if (!chosen)
        return layout_make_contiguous(&node->layout);
    if (node->layout.type != chosen->type || !same_shape(&node->layout, chosen))
        return FAIL(SINTER_UNSUPPORTED, "the result does not have the type and shape that the operands give");
    if (!layout_is_disjoint(chosen))
        return FAIL(SINTER_INVALID, "elements of the destination share an address");
    return SINTER_OK;
}

int graph_add(struct graph *graph, const struct node_request *request) {
    if (graph_status(graph) != SINTER_OK)
        return NO_NODE;
    struct node node = new_node(graph, request->op);
    memcpy(node.sources, request->sources, sizeof node.sources);
    node.params = request->params;
    sinter_status status = check_op(graph, request, &node);
    return status == SINTER_OK ? append(graph, &node) : refuse(graph, status, &node, request->into);
}

void graph_name(struct graph *graph, int node, const char *name) {
    if (node == NO_NODE)
        return;
    size_t length = strnlen(name, NAME_SIZE - 1);
    memcpy(graph->nodes[node].name, name, length);
    graph->nodes[node].name[length] = '\0';
}

struct op_call node_call(const struct graph *graph, const struct node *node) {
    struct op_call call = {.op = node->op, .params = &node->params};
    for (int s = 0; s < MAX_SOURCES; s++)
        call.sources[s] = node->sources[s] == NO_NODE ? NULL : &graph->nodes[node->sources[s]].layout;
    return call;
}

bool node_has_work(const struct graph *graph, int index) {
    const struct node *node = &graph->nodes[index];
    if (node->op == OP_NONE || node->op == OP_VIEW || !layout_elements(&node->layout))
        return false;
    return node->op != OP_SET_ROWS || layout_elements(&graph->nodes[node->sources[0]].layout);
}

bool node_quantises(const struct graph *graph, const struct node *node) {
    return (node->op == OP_CPY || node->op == OP_SET_ROWS) && is_quantised(node->layout.type) &&
           is_float(graph->nodes[node->sources[0]].layout.type);
}

bool node_weighs_values(const struct graph *graph, const struct node *node) {
    const struct node *maker = node->op == OP_MUL_MAT ? &graph->nodes[node->sources[1]] : NULL;
    if (maker && maker->op == OP_VIEW)
        maker = &graph->nodes[maker->root];
    return maker && maker->op == OP_SOFT_MAX && maker->sources[1] != NO_NODE;
}

sinter_status graph_keep_unread(struct graph *graph) {
    // Walking backwards, a write is unread if no later node has read its root.
    bool *read = allocate((size_t)graph->count, sizeof *read);
    if (!read)
        return SINTER_NO_MEMORY;
    for (int i = graph->count - 1; i >= 0; i--) {
        const struct node *node = &graph->nodes[i];
        if (node->op != OP_VIEW && !read[node->root])
            graph->nodes[node->root].kept = true;
        for (int s = 0; s < MAX_SOURCES; s++)
            if (node->sources[s] != NO_NODE)
                read[graph->nodes[node->sources[s]].root] = true;
    }
    free(read);
    return SINTER_OK;
}
