#include "plugin/in_place.h"

#include "plugin/buffer.h"
#include "plugin/ops.h"

#include <string.h>

#define REMEDY "put both on one back end with ggml_backend_sched_set_tensor_backend, or write into a copy"

bool writes_elsewhere(const struct importer *importer, const struct host_tensor *op) {
    return importer->device && op->owner && op->owner->buffer && device_of(op) != importer->device;
}

static sinter_status refuse_borrowing(const struct host_tensor *owner) {
    return FAIL(SINTER_UNSUPPORTED, "an op on this device writes in place into '%s', which is on another: " REMEDY,
                owner->name);
}

sinter_status borrow_destination(struct importer *importer, const struct host_tensor *op, int copy) {
    struct entry *owner = ledger_entry(&importer->ledger, op->owner);
    struct graph *graph = &importer->graph;
    if (owner->borrowed)
        return SINTER_OK;
    if (buffer_fields(op->owner->buffer)->usage != HOST_USAGE_COMPUTE)
        return refuse_borrowing(op->owner);
    struct layout layout = graph->nodes[copy].layout;
    if ((int32_t)layout.type != op->owner->type || memcmp(layout.ne, op->owner->ne, sizeof layout.ne) != 0 ||
        memcmp(layout.nb, op->owner->nb, sizeof layout.nb) != 0)
        return refuse_borrowing(op->owner);
    struct node_request request = node_request(OP_CPY);
    request.sources[0] = copy;
    request.layout = &layout;
    owner->node = graph_add(graph, &request);
    owner->borrowed = true;
    graph_name(graph, owner->node, op->owner->name);
    return graph_status(graph);
}

// The scheduler has swapped each of its sources that another back end cannot read for a copy.
static bool is_left_to_the_host(const sinter_device *device, const struct host_tensor *op) {
    for (int s = 0; s < HOST_SOURCES; s++)
        if (op->sources[s] && host_root(op->sources[s]) == op->owner)
            return false;
    const struct op_mapping *mapping = find_mapping(op);
    if (is_view(mapping) || !(op->flags & HOST_FLAG_COMPUTE) || host_is_empty(op) || device_of(op) != device)
        return false;
    const struct host_tensor *copy = op->sources[mapping ? mapping->destination_source : 0];
    return copy && copy->buffer && !device_of(copy);
}

static sinter_status check_alias(struct importer *importer, const struct host_tensor *alias, bool borrows) {
    const struct entry *owner = borrows ? ledger_find(&importer->ledger, alias->owner) : NULL;
    if (owner && owner->borrowed) {
        const struct entry *entry = ledger_find(&importer->ledger, alias);
        if (!entry || !entry->in_slice)
            return refuse_borrowing(alias->owner);
    }
    if (is_left_to_the_host(importer->device, alias))
        return FAIL(SINTER_UNSUPPORTED,
                    "%s '%s' is on another back end, and would write in place into '%s', which is on this one: " REMEDY,
                    host.op_desc(alias), alias->name, alias->owner->name);
    return SINTER_OK;
}

sinter_status check_writes_in_place(struct importer *importer, const struct host_graph *slice) {
    bool borrows = false;
    for (int i = 0; i < importer->ledger.count; i++) {
        const struct entry *entry = &importer->ledger.entries[i];
        if (entry->borrowed && (importer->graph.nodes[entry->node].kept || !host_is_slice(slice)))
            return refuse_borrowing(entry->tensor);
        borrows |= entry->borrowed;
    }
    // The search covers the whole graph, so its later slices need not repeat it.
    bool follows =
        importer->checked_table == (uintptr_t)slice->table_keys && importer->checked_end <= (uintptr_t)slice->nodes;
    bool searches = host_is_slice(slice) && (borrows || !follows);
    size_t slot = 0;
    for (const struct host_tensor *tensor; searches && (tensor = host_next_tensor(slice, &slot));)
        if (tensor->owner)
            TRY(check_alias(importer, tensor, borrows));
    importer->checked_table = (uintptr_t)slice->table_keys;
    importer->checked_end = (uintptr_t)(slice->nodes + slice->node_count);
    return SINTER_OK;
}
