// A list of checked nodes, in the order in which they take effect.
#ifndef SINTER_GRAPH_H
#define SINTER_GRAPH_H

#include "graph/layout.h"

enum { NO_NODE = -1, MAX_NODES = 1 << 24, NAME_SIZE = 48 };

struct buffer; // device memory, opaque below backend/

struct node {
    enum op op;
    int sources[MAX_SOURCES];
    // The node that owns the bytes: this one, unless it is a view or writes in place. `offset` counts from the root.
    int root;
    int32_t kept; // on a root: something outside the graph reads it, so it must be written at its home
    int64_t offset;
    // On a root: where its bytes are. A result that is not kept needs no home, and may be given another.
    struct buffer *buffer;
    int64_t home;
    struct layout layout;
    union op_params params;
    char name[NAME_SIZE]; // last, as the plan cache compares what precedes it
};

// The first failure sticks: later calls add nothing and return NO_NODE.
struct graph {
    struct node *nodes;
    int count, capacity;
    sinter_status status;
    char message[MESSAGE_SIZE];
};

void graph_free(struct graph *graph);
// Empties the graph and forgets its failure, keeping its memory.
void graph_clear(struct graph *graph);
// Records this thread's message as the graph's failure, unless it has one. Returns NO_NODE.
int graph_fail(struct graph *graph, sinter_status status);
// Restores the failure's message for this thread.
sinter_status graph_status(const struct graph *graph);

int graph_leaf(struct graph *graph, const struct layout *layout, struct buffer *buffer, int64_t home);
// `offset` counts from the parent's first byte. The view may reach anywhere within the parent's root.
int graph_view(struct graph *graph, int parent, const struct layout *layout, int64_t offset);

struct node_request {
    enum op op;
    int sources[MAX_SOURCES]; // NO_NODE where absent
    union op_params params;
    // The node whose bytes receive the result, or NO_NODE for new ones.
    int into;
    // Without `into`: the result's layout, if the caller has chosen it. CPY needs one or the other.
    const struct layout *layout;
};
// A request with no sources, zero parameters and new storage.
struct node_request node_request(enum op op);
// The one place where ops are validated.
int graph_add(struct graph *graph, const struct node_request *request);
void graph_name(struct graph *graph, int node, const char *name);

struct op_call node_call(const struct graph *graph, const struct node *node);
// False for leaves, views and nodes that have no element to write.
bool node_has_work(const struct graph *graph, int node);
// True for a CPY or SET_ROWS that makes blocks from floats.
bool node_quantises(const struct graph *graph, const struct node *node);
// True for a product with the result of a masked softmax. Its input's zeros are closed keys, so they cancel even a
// weight that is not finite.
bool node_weighs_values(const struct graph *graph, const struct node *node);
// Keeps every result that no node reads.
sinter_status graph_keep_unread(struct graph *graph);
// Adds a description, such as "ADD 'sum' f32 [64,4,1,1]".
void node_describe(const struct node *node, struct text *text);

#endif
