// Guesses the graph that a language model would have for another batch. The guess is only ever planned, never run.
#ifndef SINTER_RESIZE_H
#define SINTER_RESIZE_H

#include "backend/driver.h"

struct batch_shape {
    int64_t queries, sequences; // their product is the token count
    int64_t outputs;            // the tokens that get logits
    int64_t keys;
};

struct model_step {
    struct batch_shape shape;
    int64_t most_keys;   // that its largest KV cache holds
    int attention_nodes; // this many of the first nodes hold one of each kind of attention
};

// False unless the graph stores to a KV cache and attends under a mask, with its inputs in transient buffers.
bool recognise_model_step(const struct graph *graph, struct model_step *step);
// True for a fused attention, and for the products and softmax of one that is spelt out.
bool node_attends(const struct graph *graph, int node);
// Resizes the first `count` nodes. Roots keep their homes, whatever their new sizes. A node that defies the guess
// becomes an input, so that those after it can still be guessed. SINTER_UNSUPPORTED means that this graph cannot show
// that shape: one token hides which dimension counts tokens, for example.
sinter_status resize_graph(const struct graph *graph, int count, const struct batch_shape *seen,
                           const struct batch_shape *wanted, struct graph *resized);

#endif
