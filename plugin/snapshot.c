#include "plugin/snapshot.h"

#include <stdlib.h>
#include <string.h>

struct tensor_copy {
    const struct host_tensor *tensor;
    int uses;
    char fields[offsetof(struct host_tensor, name)];
};

static void add_copy(struct snapshot *snapshot, const struct host_graph *graph, const struct host_tensor *tensor) {
    struct tensor_copy *copy = &snapshot->copies[snapshot->count++];
    copy->tensor = tensor;
    copy->uses = host_use_count(graph, tensor);
    memcpy(copy->fields, tensor, sizeof copy->fields);
}

sinter_status snapshot_take(struct snapshot *snapshot, const struct host_graph *graph, struct ledger *ledger) {
    snapshot->count = snapshot->node_count = 0;
    // An import looks through the last node's sources even if it skips that node, and the ledger then lacks them.
    const struct entry *last = graph->node_count ? ledger_find(ledger, graph->nodes[graph->node_count - 1]) : NULL;
    if (!last || !last->in_slice)
        return SINTER_OK;
    for (int i = 0, seen = ledger->count; i < seen; i++)
        ledger_entry(ledger, host_root(ledger->entries[i].tensor));
    TRY(reserve(&snapshot->copies, &snapshot->capacity, graph->node_count + ledger->count, sizeof *snapshot->copies));
    for (; snapshot->node_count < graph->node_count; snapshot->node_count++)
        add_copy(snapshot, graph, graph->nodes[snapshot->node_count]);
    for (const struct entry *entry = ledger->entries; entry < ledger->entries + ledger->count; entry++)
        if (!entry->in_slice)
            add_copy(snapshot, graph, entry->tensor);
    return SINTER_OK;
}

// A tensor may have been freed, so it is read only once the list of nodes or an unchanged tensor has referred to it.
bool snapshot_matches(const struct snapshot *snapshot, const struct host_graph *graph) {
    if (!snapshot->count || graph->node_count != snapshot->node_count)
        return false;
    for (int i = 0; i < snapshot->count; i++) {
        const struct tensor_copy *copy = &snapshot->copies[i];
        if ((i < graph->node_count && graph->nodes[i] != copy->tensor) ||
            memcmp(copy->fields, (const char *)copy->tensor, sizeof copy->fields) != 0 ||
            copy->uses != host_use_count(graph, copy->tensor))
            return false;
    }
    return true;
}

void snapshot_free(struct snapshot *snapshot) {
    free(snapshot->copies);
    *snapshot = (struct snapshot){0};
}
