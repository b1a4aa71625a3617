// Rewrites restate parts of a graph as cheaper ops, before any grouping. A node that is no longer needed becomes a
// view, and new views go at the end. Nodes keep their numbers, unless others are put between them.
#ifndef SINTER_REWRITE_H
#define SINTER_REWRITE_H

#include "fusion/operand.h"
#include "fusion/rewrite_log.h"

// Changes the graph in place, and gives every kept root the same contents as before.
sinter_status rewrite(struct graph *graph);
sinter_status rewrite_and_log(struct graph *graph, struct rewrite_log *log);

// For the rewrites themselves -----------------------------------------------------------------------------------------

enum {
    REWRITE_REACH = 256, // the nodes that a rewrite may span, which keeps planning linear
    MOST_READERS = 8,
};
#define REFUSAL_TOO_FAR "its nodes are too far apart"

// Added nodes, and the node just after which they take effect.
struct addition {
    int after, first, count;
    bool is_preparation; // for the next node, so they follow any others
};

struct rewriter {
    struct graph *graph; // its nodes move when a view is added
    struct rewrite_log *log;
    int count;       // of its nodes at the start of the pass
    int *next_touch; // by node: the next with work that reads or writes its root, or NO_NODE
    int *last_touch; // by root
    int *stand_in;   // by node: a view with its old shape, if a rewrite changed that
    struct addition *additions;
    int addition_count, addition_capacity;
    int *work, work_count; // the nodes that had work at the start of the pass, last first
    bool dropped_any;
};

// Each is offered every node with work, in order. Their helpers return a refusal: why the rewrite does not apply, or
// NULL if it may.
void rewrite_attention(struct rewriter *rewriter, int node);
void rewrite_convolution(struct rewriter *rewriter, int node);
void rewrite_volume(struct rewriter *rewriter, int node);
void rewrite_transposed(struct rewriter *rewriter, int node);
void rewrite_copy(struct rewriter *rewriter, int node);
void rewrite_hadamard(struct rewriter *rewriter, int node);
void rewrite_concat(struct rewriter *rewriter, int node);
void rewrite_late_norm(struct rewriter *rewriter, int node);
void rewrite_rows(struct rewriter *rewriter, int node);
void rewrite_product(struct rewriter *rewriter, int node);
void rewrite_norm(struct rewriter *rewriter, int node);
void rewrite_state_move(struct rewriter *rewriter, int node);
void rewrite_recurrence(struct rewriter *rewriter, int node); // comes last: the others know nothing of followers

// Logs that the rewrite was applied, if `refusal` is NULL, or else that it nearly matched. The node must still have
// work.
void note_rewrite(const struct rewriter *rewriter, int node, enum rewrite_kind kind, const char *refusal);

static inline struct node *node_at(const struct rewriter *rewriter, int node) {
    return &rewriter->graph->nodes[node];
}
// Use this rather than a node's own list, which may name a node whose shape has changed.
int source_of(const struct rewriter *rewriter, int node, int source);
static inline const struct node *source_at(const struct rewriter *rewriter, int node, int source) {
    return node_at(rewriter, source_of(rewriter, node, source));
}
// Lists the nodes that read a result that is made once, and that nothing outside the graph sees. Else gives 0.
int private_readers(const struct rewriter *rewriter, int node, int readers[MOST_READERS]);
// The only node to use this one's result, which it reads as source `source` and no other; or NO_NODE. It may write
// over the result, in place.
int sole_reader(const struct rewriter *rewriter, int node, int source);
bool same_view(const struct node *a, const struct node *b);
// True if source `source` of `reader` is all of `node`, as it was written.
bool reads_whole(const struct rewriter *rewriter, int reader, int source, int node);
// True if no node after `first`, up to and including `last`, writes bytes of `node`, which may be NO_NODE.
// False if they are too far apart to tell.
bool stays_unchanged(const struct rewriter *rewriter, int node, int first, int last);
// Attention and convolution may narrow their operands, so they cannot stand in for such a product.
static inline bool forbids_narrowing(const struct rewriter *rewriter, int product) {
    return node_at(rewriter, product)->params.precision.input == PRECISION_F32;
}
// Dimension d of the view is dimension dims[d] of the node; or has one entry, if that is negative.
int view_of_dims(struct rewriter *rewriter, int node, const int dims[4]);
// NULL if the op takes these sources and gives this layout. Else the reason, which lasts until the next failure.
const char *why_invalid(const struct rewriter *rewriter, const struct node_request *request);
// Makes a root the result of a valid request instead, over the same bytes.
void replace_node(struct rewriter *rewriter, int node, const struct node_request *request);
// Adds a node that has the name of the one whose work it does.
int add_in_place_of(struct rewriter *rewriter, int node, const struct node_request *request);
int add_copy(struct rewriter *rewriter, int node, int source, const struct layout *layout);
// The nodes added since `first` take effect just after this one. The other functions see them only in the next pass.
void follow_with_added(struct rewriter *rewriter, int node, int first);
// The same, just before it.
void precede_with_added(struct rewriter *rewriter, int node, int first);
void drop_node(struct rewriter *rewriter, int node);
// True for a CONCAT along rows that an SSM_CONV reads.
bool is_window(const struct rewriter *rewriter, int node);
// Why rewrite_volume would refuse this CONV_3D, or NULL.
const char *volume_refusal(const struct rewriter *rewriter, const struct node_request *request);

#endif
