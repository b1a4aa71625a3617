// Recognises a graph that the host sends again exactly as before, so that it need not be imported.
// A uid is not enough: a program may change a scheduled node between runs, and ggml's CPU back end follows.
#ifndef SINTER_SNAPSHOT_H
#define SINTER_SNAPSHOT_H

#include "plugin/ledger.h"

// Under tensor parallelism a card gets two graphs for each layer, and up to eight more that add up shares.
enum { MAX_SNAPSHOTS = 1024 };

// All that an import read of one of the host's graphs.
struct snapshot {
    const void *nodes; // the host's list, by which it is found
    uint64_t host_uid, uid;
    struct tensor_digest *digests; // the nodes in order, and then each other tensor after one that refers to it
    int count, capacity, node_count;
};

// Starts zeroed.
struct album {
    struct snapshot snapshots[MAX_SNAPSHOTS];
    int count, next_to_replace;
};

// Takes a snapshot of a graph that was just imported with this ledger, which it adds to.
// Gives a uid for its plan, or 0 if the graph is of a kind that must always be imported.
sinter_status album_add(struct album *album, const struct host_cgraph *graph, struct ledger *ledger, uint64_t *uid);
// That uid, or 0 if the graph is new or has changed.
uint64_t album_find(const struct album *album, const struct host_cgraph *graph);
void album_free(struct album *album);

#endif
