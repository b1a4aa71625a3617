#include "plugin/keep.h"

#include "graph/layout.h"

#include <stdlib.h>

static void keep_bytes_of(struct graph *graph, struct ledger *ledger, const struct host_tensor *tensor) {
    int node = ledger_entry(ledger, host_root(tensor))->node;
    if (node != NO_NODE)
        graph->nodes[graph->nodes[node].root].kept = true;
}

// A tensor with no uses is not dead: hosts read their final results without flagging them.
static bool is_seen_outside(const struct entry *entry, const struct host_graph *slice) {
    // Its one use was by the op that borrowed it.
    if (entry->borrowed)
        return entry->tensor->flags & HOST_FLAG_OUTPUT || host_use_count(slice, entry->tensor) != 1;
    return !entry->in_slice || entry->tensor->flags != HOST_FLAG_COMPUTE || !entry->uses ||
           entry->uses != host_use_count(slice, entry->tensor);
}

static void keep_what_the_host_may_read(struct graph *graph, struct ledger *ledger, const struct host_graph *slice) {
    // Hosts also read indices, such as the experts chosen, without flagging them.
    for (int i = 0; i < graph->count; i++)
        graph->nodes[i].kept =
            graph->nodes[i].root == i && (graph->nodes[i].op == OP_NONE || is_integer(graph->nodes[i].layout.type));
    for (int i = 0; i < ledger->count; i++)
        if (is_seen_outside(&ledger->entries[i], slice))
            keep_bytes_of(graph, ledger, ledger->entries[i].tensor);

    // An evaluation callback ends a slice, which then has no uid, at any node, and may read it or its sources.
    const struct host_tensor *last = slice->nodes[slice->node_count - 1];
    keep_bytes_of(graph, ledger, last);
    for (int s = 0; s < HOST_SOURCES && !host_uid(slice); s++)
        if (last->sources[s])
            keep_bytes_of(graph, ledger, last->sources[s]);
}

// The roots that a later node still uses. A host's allocator never writes over one, but a program that places tensors
// itself may, and then means the two to share their bytes.
struct sweep {
    int *last_use, *live, live_count;
};

static void find_last_uses(const struct graph *graph, int *last_use) {
    for (int i = 0; i < graph->count; i++) {
        const struct node *node = &graph->nodes[i];
        if (node->op == OP_NONE || node->op == OP_VIEW)
            continue;
        last_use[node->root] = i;
        for (int s = 0; s < MAX_SOURCES; s++)
            if (node->sources[s] != NO_NODE)
                last_use[graph->nodes[node->sources[s]].root] = i;
    }
}

static void sweep_past(struct graph *graph, struct sweep *sweep, int index) {
    const struct node *node = &graph->nodes[index];
    struct node *written = &graph->nodes[node->root];
    int64_t start = written->home + node->offset, end = start + layout_span(&node->layout);
    int still_live = 0;
    for (int i = 0; i < sweep->live_count; i++) {
        if (sweep->last_use[sweep->live[i]] <= index)
            continue;
        struct node *other = &graph->nodes[sweep->live[i]];
        sweep->live[still_live++] = sweep->live[i];
        if (other != written && other->buffer == written->buffer && other->home < end &&
            start < other->home + layout_span(&other->layout))
            other->kept = written->kept = true;
    }
    sweep->live_count = still_live;
    if (node->root == index)
        sweep->live[sweep->live_count++] = index;
}

// Leaving out the other buffers, which hold the weights and caches, keeps the sweep short.
static void list_leaves_beside_results(const struct graph *graph, struct sweep *sweep) {
    const struct buffer *buffers[16];
    int count = 0;
    for (int i = 0; i < graph->count && count < COUNT_OF(buffers); i++) {
        const struct node *node = &graph->nodes[i];
        bool listed = node->root != i || node->kept;
        for (int b = 0; b < count; b++)
            listed |= buffers[b] == node->buffer;
        if (!listed)
            buffers[count++] = node->buffer;
    }
    for (int i = 0; i < graph->count; i++) {
        bool beside = count == COUNT_OF(buffers);
        for (int b = 0; b < count; b++)
            beside |= buffers[b] == graph->nodes[i].buffer;
        if (beside && graph->nodes[i].op == OP_NONE)
            sweep->live[sweep->live_count++] = i;
    }
}

static sinter_status keep_what_shares_addresses(struct graph *graph) {
    int *tables = allocate(2 * (size_t)graph->count, sizeof *tables);
    if (!tables)
        return SINTER_NO_MEMORY;
    struct sweep sweep = {.last_use = tables, .live = tables + graph->count};
    find_last_uses(graph, sweep.last_use);
    list_leaves_beside_results(graph, &sweep);
    for (int i = 0; i < graph->count; i++)
        if (node_has_work(graph, i) && graph->nodes[graph->nodes[i].root].buffer)
            sweep_past(graph, &sweep, i);
    free(tables);
    return SINTER_OK;
}

sinter_status choose_kept(struct graph *graph, struct ledger *ledger, const struct host_graph *slice) {
    if (!graph->count)
        return SINTER_OK;
    keep_what_the_host_may_read(graph, ledger, slice);
    return keep_what_shares_addresses(graph);
}
