// Disturbs a product's input about as much as the numerical contract lets a device round it. The reference's result
// then moves as far as a sound kernel's may, whatever outliers the input has and whatever cancels afterwards.
#ifndef SINTER_NARROWING_H
#define SINTER_NARROWING_H

#include "graph/graph.h"

// The first trial rounds to nearest, and the others at random.
enum { NARROWING_TRIALS = 8 };

// As the judge's `compute`, which it is for a node that narrows nothing.
sinter_status compute_narrowed(const struct graph *graph, uint8_t **memory, int node, bool has_fp8, int trial);

#endif
