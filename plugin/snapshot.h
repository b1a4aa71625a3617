// Recognises a whole graph that the host has built again exactly as before, so that it need not be imported.
#ifndef SINTER_SNAPSHOT_H
#define SINTER_SNAPSHOT_H

#include "plugin/ledger.h"

// All that an import read of the host's graph. Starts zeroed.
struct snapshot {
    struct tensor_copy *copies; // the nodes in order, and then each other tensor after one that refers to it
    int count, capacity, node_count;
};

// Takes one of a graph that was just imported with this ledger, which it adds to.
sinter_status snapshot_take(struct snapshot *snapshot, const struct host_graph *graph, struct ledger *ledger);
bool snapshot_matches(const struct snapshot *snapshot, const struct host_graph *graph);
void snapshot_free(struct snapshot *snapshot);

#endif
