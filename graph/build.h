// Shorthands for adding nodes. Each returns the node, or NO_NODE once the graph has failed.
#ifndef SINTER_BUILD_H
#define SINTER_BUILD_H

#include "graph/graph.h"

int build_view(struct graph *graph, int x, const int64_t ne[4], const int64_t nb123[3], int64_t offset);
int build_reshape(struct graph *graph, int x, const int64_t ne[4]);
int build_permute(struct graph *graph, int x, const int axes[4]);

// Any op with one or two sources (y may be NO_NODE) and at most two float parameters.
int build_op(struct graph *graph, enum op op, int x, int y, float k0, float k1);
// Any op with up to two sources. `ne` is the result's shape, for an op whose sources do not give it; else NULL.
int build_with_params(struct graph *graph, enum op op, int x, int y, const union op_params *params,
                      const int64_t ne[4]);
int build_cast(struct graph *graph, int x, sinter_type type);
int build_cont(struct graph *graph, int x);
int build_copy(struct graph *graph, int x, int into);
int build_set_rows(struct graph *graph, int into, int rows, int ids);
// MUL_MAT_ID or ADD_ID.
int build_with_ids(struct graph *graph, enum op op, int first, int second, int ids);
int build_argsort(struct graph *graph, int x, bool descending);
int build_top_k(struct graph *graph, int x, int64_t count);
int build_soft_max(struct graph *graph, int x, int mask, int sinks, struct softmax_params params);
int build_rope(struct graph *graph, int x, int positions, int factors, struct rope_params params);
int build_attention(struct graph *graph, const int qkv[3], int mask, int sinks, struct softmax_params params);
// `cells` lists, for each batch, the cell of the cache that each of the mask's columns means.
int build_listed_attention(struct graph *graph, const int qkv[3], int mask, int sinks, int cells,
                           struct softmax_params params);

#endif
