#include "plugin/import.h"

#include "graph/build.h"
#include "plugin/audit.h"
#include "plugin/experts.h"
#include "plugin/growing_cache.h"
#include "plugin/keep.h"
#include "plugin/ops.h"
#include "plugin/storage.h"

#include <string.h>

static sinter_status read_layout(const struct host_tensor *tensor, struct layout *layout) {
    const struct type_info *type = type_info(tensor->type);
    const char *name = host.type_name(tensor->type);
    if (!type || strcmp(type->name, name) != 0)
        return FAIL(SINTER_UNSUPPORTED, "Sinter has no type %s", name);
    *layout = (struct layout){.type = (sinter_type)tensor->type};
    memcpy(layout->ne, tensor->ne, sizeof layout->ne);
    memcpy(layout->nb, tensor->nb, sizeof layout->nb);
    return SINTER_OK;
}

// Gives a root the host's address.
static sinter_status settle(struct importer *importer, int node, const struct host_tensor *tensor) {
    struct node *root = &importer->graph.nodes[node];
    root->kept = true;
    if (!importer->device || host_is_empty(tensor))
        return SINTER_OK;
    int64_t size = layout_span(&root->layout);
    if (serves_experts(importer->port))
        TRY(experts_locate(importer->port, tensor, &root->buffer, &root->home));
    else if (!locate_guest(&importer->guests, tensor, size, &root->buffer, &root->home))
        TRY(locate_tensor(importer->device, tensor, size, &root->buffer, &root->home));
    if (root->home % type_alignment(root->layout.type))
        return FAIL(SINTER_UNSUPPORTED, "'%s' is not aligned for its type", tensor->name);
    return SINTER_OK;
}

static sinter_status record(struct importer *importer, struct entry *entry, int node) {
    entry->node = node;
    graph_name(&importer->graph, node, entry->tensor->name);
    return graph_status(&importer->graph);
}

// Bytes that were there before the slice began.
static sinter_status import_leaf(struct importer *importer, struct entry *entry) {
    struct layout layout;
    TRY(read_layout(entry->tensor, &layout));
    // A view that stands as a leaf must pass the same alignment check before it has an address as after.
    int64_t offset = host_is_empty(entry->tensor) ? 0 : (int64_t)entry->tensor->view_offs;
    TRY(record(importer, entry, graph_leaf(&importer->graph, &layout, NULL, offset)));
    return settle(importer, entry->node, entry->tensor);
}

// The host lets a strided view reach past its owner. Such a view becomes a leaf, related to others by address alone.
static bool lies_within_owner(const struct importer *importer, const struct host_tensor *view) {
    const struct host_tensor *owner = view->view_src;
    if (!owner || owner->view_src || owner->type != view->type || host_is_empty(view) || !type_info(view->type))
        return false;
    if (importer->device && (view->buffer != owner->buffer || view->data != owner->data + view->view_offs))
        return false;
    return view->view_offs % (size_t)type_info(view->type)->bytes == 0 &&
           view->view_offs + host.nbytes(view) <= host.nbytes(owner);
}

// Views are imported when first used: a slice also holds views of other devices' tensors.
static sinter_status import_bytes(struct importer *importer, struct entry *entry) {
    const struct host_tensor *tensor = entry->tensor;
    if (entry->node != NO_NODE)
        return SINTER_OK;
    if (!lies_within_owner(importer, tensor))
        return import_leaf(importer, entry);
    struct entry *owner = ledger_entry(&importer->ledger, tensor->view_src);
    if (owner->node == NO_NODE)
        TRY(import_leaf(importer, owner));
    struct layout layout;
    TRY(read_layout(tensor, &layout));
    return record(importer, entry, graph_view(&importer->graph, owner->node, &layout, (int64_t)tensor->view_offs));
}

static sinter_status import_sources(struct importer *importer, const struct op_mapping *mapping,
                                    const struct host_tensor *tensor, struct node_request *request) {
    for (int s = 0; s < HOST_MAX_SRC; s++) {
        if (!tensor->src[s] || (s && s == mapping->destination_source))
            continue;
        if (s >= MAX_SOURCES)
            return FAIL(SINTER_UNSUPPORTED, "source %d is not understood", s);
        const struct host_tensor *read;
        TRY(true_source(importer, tensor, s, &read));
        struct entry *source = ledger_entry(&importer->ledger, read);
        TRY(import_bytes(importer, source));
        request->sources[s] = source->node;
    }
    return SINTER_OK;
}

// Given lists of cells, the length of attention's views of the cache means nothing. A server's views grow every few
// steps, so they are made as long as the cache, and one plan serves them all. Any later reader gets a view of its own.
static void lengthen_cache_views(struct importer *importer, const struct host_tensor *attention,
                                 const struct node_request *request, int first_new_node) {
    enum { KEYS = 1, VALUES = 2, CELLS = 5 };
    struct graph *graph = &importer->graph;
    int64_t cells = INT32_MAX;
    for (int s = KEYS; s <= VALUES; s++) {
        if (request->sources[CELLS] == NO_NODE || request->sources[s] < first_new_node ||
            request->sources[s] != ledger_entry(&importer->ledger, attention->src[s])->node)
            return;
        const struct node *view = &graph->nodes[request->sources[s]];
        if (view->op != OP_VIEW || graph->nodes[view->root].op != OP_NONE || view->layout.nb[1] <= 0 ||
            view->layout.ne[1] != graph->nodes[request->sources[KEYS]].layout.ne[1] || view->layout.ne[1] > cells)
            return;
        cells = min64(cells, cells_to_the_end(graph, view));
    }
    for (int s = KEYS; s <= VALUES; s++) {
        graph->nodes[request->sources[s]].layout.ne[1] = cells;
        ledger_entry(&importer->ledger, attention->src[s])->node = NO_NODE;
    }
}

// A GLU with one source finds its two operands in the halves of each row.
static sinter_status split_rows(struct graph *graph, struct node_request *request, bool swapped) {
    int whole = request->sources[0];
    if (whole == NO_NODE || request->sources[1] != NO_NODE)
        return SINTER_OK;
    struct layout half = graph->nodes[whole].layout;
    half.ne[0] /= 2;
    request->sources[swapped] = graph_view(graph, whole, &half, 0);
    request->sources[!swapped] = graph_view(graph, whole, &half, half.ne[0] * half.nb[0]);
    return graph_status(graph);
}

// Older hosts give no count of snapshots. There is then one, unless a delta rule's states come as
// [state, snapshot, sequence], as in ggml 0.12: it starts from the first of them, and leaves the newest last.
// Before that, they may also come as [state, sequence].
static sinter_status count_snapshots(struct graph *graph, struct node_request *request) {
    enum { VALUES = 2, STATES = 5, IDS = 6 };
    struct recurrence_params *params = &request->params.recurrence;
    bool is_delta = request->op == OP_GATED_DELTA_NET;
    if (is_delta && request->sources[IDS] != NO_NODE)
        return FAIL(SINTER_UNSUPPORTED, "source %d is not understood", IDS);
    if (params->snapshots)
        return SINTER_OK;
    params->snapshots = 1;
    if (!is_delta || request->sources[VALUES] == NO_NODE || request->sources[STATES] == NO_NODE)
        return SINTER_OK;
    // The op changed twice in its first week, between two releases.
    if (host_release() < RELEASE(0, 9, 8))
        return FAIL(SINTER_UNSUPPORTED, "its states may be transposed in ggml %s", host.version());
    struct layout given = graph->nodes[request->sources[STATES]].layout;
    int64_t size = graph->nodes[request->sources[VALUES]].layout.ne[0];
    int64_t heads = graph->nodes[request->sources[VALUES]].layout.ne[1], step = given.nb[0];
    if (size > MAX_HELD || given.ne[0] != size * size * heads || given.ne[1] > INT32_MAX || given.ne[3] != 1)
        return SINTER_OK;
    int by_sequence = given.ne[2] == 1 && graph->nodes[request->sources[VALUES]].layout.ne[3] > 1 ? 1 : 2;
    params->snapshots = by_sequence == 1 ? 1 : (int32_t)given.ne[1];
    params->newest_last = true;
    request->sources[STATES] =
        build_view(graph, request->sources[STATES], (int64_t[]){size, size, heads, given.ne[by_sequence]},
                   (int64_t[]){size * step, size * size * step, given.nb[by_sequence]}, 0);
    return SINTER_OK;
}

// The bytes exist already if the op writes in place, or if the slice lists it a second time.
static sinter_status add_result(struct importer *importer, struct entry *entry, struct node_request request) {
    const struct host_tensor *tensor = entry->tensor;
    if (tensor->view_src || entry->node != NO_NODE) {
        TRY(import_bytes(importer, entry));
        request.into = entry->node;
        return record(importer, entry, graph_add(&importer->graph, &request));
    }
    struct layout layout;
    TRY(read_layout(tensor, &layout));
    request.layout = &layout;
    TRY(record(importer, entry, graph_add(&importer->graph, &request)));
    return settle(importer, entry->node, tensor);
}

// The result is the first source, with the second copied or added into a view that the parameters describe.
static sinter_status add_into_window(struct importer *importer, struct entry *entry, struct node_request request) {
    struct graph *graph = &importer->graph;
    const int32_t *params = entry->tensor->op_params;
    int patch = request.sources[1];
    if (patch == NO_NODE || is_quantised(graph->nodes[patch].layout.type))
        return FAIL(SINTER_UNSUPPORTED, "the second source must be of a plain type");
    struct node_request whole = node_request(OP_CPY);
    whole.sources[0] = request.sources[0];
    TRY(entry->tensor->view_src ? import_bytes(importer, entry) : add_result(importer, entry, whole));
    struct layout window = graph->nodes[patch].layout;
    window.type = graph->nodes[entry->node].layout.type;
    for (int d = 0; d < 4; d++)
        window.nb[d] = d ? (uint32_t)params[d - 1] : (uint32_t)type_info(window.type)->bytes;
    request.into = graph_view(graph, entry->node, &window, (uint32_t)params[3]);
    request.sources[0] = request.op == OP_ADD ? request.into : patch;
    request.sources[1] = request.op == OP_ADD ? patch : NO_NODE;
    graph_name(graph, graph_add(graph, &request), entry->tensor->name);
    return graph_status(graph);
}

static sinter_status import_op(struct importer *importer, const struct op_mapping *mapping, struct entry *entry) {
    const struct host_tensor *tensor = entry->tensor;
    if (!mapping)
        return FAIL(SINTER_UNSUPPORTED, "Sinter has no such op");
    TRY(audit_permits(tensor));
    struct node_request request = node_request(mapping->op);
    TRY(map_params(mapping, tensor, &request.params));
    int first_new_node = importer->graph.count;
    TRY(import_sources(importer, mapping, tensor, &request));
    if (request.op == OP_FLASH_ATTN_EXT)
        lengthen_cache_views(importer, tensor, &request, first_new_node);
    // llama.cpp asks about such a rotation to decide whether the device may hold a model's frequency factors.
    if (request.op == OP_ROPE && request.params.rope.dims == 0) {
        int x = request.sources[0];
        request = node_request(OP_CPY);
        request.sources[0] = x;
    }
    if (mapping->family == FAMILY_GLU)
        TRY(split_rows(&importer->graph, &request, glu_is_swapped(tensor)));
    if (mapping->form == WITH_SNAPSHOTS)
        TRY(count_snapshots(&importer->graph, &request));
    for (int s = 0; s < 2 && mapping->form == ON_TRANSPOSES; s++)
        request.sources[s] = build_permute(&importer->graph, request.sources[s], (const int[]){1, 0, 2, 3});
    TRY(graph_status(&importer->graph));
    return (mapping->form == INTO_WINDOW ? add_into_window : add_result)(importer, entry, request);
}

static sinter_status start(struct importer *importer, const struct host_tensor *const *tensors, int count) {
    graph_clear(&importer->graph);
    importer->delay = 0;
    return ledger_start(&importer->ledger, tensors, count, importer->guests.alias_count + importer->guests.owner_count);
}

static void count_uses(struct ledger *ledger, struct entry *entry) {
    for (int s = 0; s < HOST_MAX_SRC && !entry->in_slice; s++)
        if (entry->tensor->src[s])
            ledger_entry(ledger, entry->tensor->src[s])->uses++;
    entry->in_slice = true;
}

static sinter_status import_nodes(struct importer *importer, const struct host_cgraph *slice) {
    TRY(start(importer, slice->nodes, slice->n_nodes));
    for (int i = 0; i < slice->n_nodes; i++) {
        const struct host_tensor *tensor = slice->nodes[i];
        if (!host_computes(tensor))
            continue;
        struct entry *entry = ledger_entry(&importer->ledger, tensor);
        count_uses(&importer->ledger, entry);
        if (host_is_empty(tensor))
            continue;
        const struct op_mapping *mapping = find_mapping(tensor);
        if (mapping && mapping->form == AFTER_A_DELAY)
            importer->delay += tensor->op_params[0];
        sinter_status status = is_view(mapping) ? SINTER_OK : import_op(importer, mapping, entry);
        if (status != SINTER_OK)
            return FAIL(status, "%s '%s': %s", host.op_desc(tensor), tensor->name, sinter_last_error());
    }
    return choose_kept(&importer->graph, &importer->ledger, slice);
}

sinter_status import_slice(struct importer *importer, struct port *port, const struct host_cgraph *slice) {
    importer->port = port;
    importer->device = port->device;
    TRY(find_guests(importer, slice));
    sinter_status status = import_nodes(importer, slice);
    if (status == SINTER_OK || !importer->guests.owner_count)
        return status;
    TRY(admit_guests(importer));
    return import_nodes(importer, slice);
}

static sinter_status import_alone(struct importer *importer, const struct host_tensor *op) {
    const struct op_mapping *mapping = find_mapping(op);
    if (is_view(mapping) || host_is_empty(op))
        return SINTER_OK;
    TRY(start(importer, &op, 1));
    return import_op(importer, mapping, ledger_entry(&importer->ledger, op));
}

sinter_status import_check(struct importer *importer, const struct host_tensor *op) {
    TRY(import_alone(importer, op));
    // A scheduler does not keep an in-place op with the maker of its bytes, and would have it write the host's memory.
    const struct host_tensor *owner = op->view_src;
    if (owner && !owner->buffer && !is_view(find_mapping(op)) && import_alone(importer, owner) != SINTER_OK)
        return FAIL(SINTER_UNSUPPORTED, "it writes into the result of %s, which is declined", host.op_desc(owner));
    return SINTER_OK;
}

void importer_free(struct importer *importer) {
    graph_free(&importer->graph);
    ledger_free(&importer->ledger);
    guests_free(&importer->guests);
}
