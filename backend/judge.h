// What diagnostics/ needs of the reference. Like a driver, it is declared here and defined by its folder, cpu/.
#ifndef SINTER_JUDGE_H
#define SINTER_JUDGE_H

#include "graph/graph.h"

// The numerical contract, in squared differences over squares. Copies, gathers and dequantisation are exact.
#define ELEMENT_LIMIT 1e-7
#define SOFT_MAX_LIMIT 1e-6
#define CONVERSION_LIMIT 1e-6
#define BF16_LIMIT 1e-4 // of a product whose operands are narrowed to that
#define PRODUCT_LIMIT 5e-4
#define SEVERAL_PRODUCTS_LIMIT 5e-3
// An angle computed in F32 is off by about this many radians for each position.
#define ROPE_DRIFT 1e-7

struct judge {
    // Computes one node. `memory[i]` holds the bytes of node i if it is a root that the node uses.
    sinter_status (*compute)(const struct graph *graph, uint8_t *const *memory, int node);
    // `index` counts within the block, and is 0 for a plain type.
    double (*decode)(sinter_type type, const uint8_t *bytes, int index);
    // Rounds to a plain type.
    void (*encode)(sinter_type type, uint8_t *bytes, double value);
};

extern const struct judge cpu_judge;

#endif
