// What stands behind the opaque types of sinter.h.
#ifndef SINTER_HANDLES_H
#define SINTER_HANDLES_H

#include "backend/device.h"

#include <stdatomic.h>

struct sinter_tensor {
    sinter_device *device;
    struct layout layout;
    char name[NAME_SIZE];
    // Either a tensor that lives on the device, held by its user and by each graph that reads it...
    struct buffer *buffer;
    atomic_int holders;
    // ...or a node of a graph.
    sinter_graph *graph;
    int node;
};

struct graph_entry {
    sinter_tensor *tensor; // the node's handle, or the leaf that it holds; may be NULL
    bool asked;            // sinter_graph_keep() named it
};

struct sinter_graph {
    sinter_device *device;
    struct graph graph;
    struct graph_entry *entries; // by node
    int entry_count, entry_capacity;
    int *leaves, leaf_slots, leaf_count; // a hash table of nodes, by tensor
    struct buffer **results;             // homes of the kept results
    int result_count, result_capacity;
    uint64_t uid; // 0 after any change
    bool fusion, computed;
};

// The tensor's node in this graph. NULL gives NO_NODE, and a tensor that the graph cannot use fails it.
int node_of(sinter_graph *graph, sinter_tensor *tensor);
// A handle for a node just added, or NULL for NO_NODE.
sinter_tensor *handle_for(sinter_graph *graph, int node);

#endif
