// The judge of every device: one node at a time, in double, sharing no kernel or fusion code with them.
#ifndef SINTER_REFERENCE_H
#define SINTER_REFERENCE_H

#include "graph/graph.h"

// `memory[i]` holds the bytes of node i if it is a root, and is otherwise unused. Fails only for lack of memory.
sinter_status reference_compute(const struct graph *graph, uint8_t *const *memory);
// Needs the memory of only the roots that the node uses.
sinter_status reference_compute_node(const struct graph *graph, uint8_t *const *memory, int node);

// A node's elements in host memory. An absent source has no layout.
struct reference_tensor {
    const struct layout *layout;
    uint8_t *data;
};
struct reference_tensor reference_tensor(const struct graph *graph, uint8_t *const *memory, int node);

// The indices of the element, or of the start of the row, with this number.
void element_at(const struct layout *layout, int64_t element, int64_t at[4]);
void row_at(const struct layout *layout, int64_t row, int64_t at[4]);
int64_t row_count(const struct layout *layout);

// Where the element is; for a quantised type, its block.
uint8_t *host_address(struct reference_tensor tensor, const int64_t at[4]);
double host_get(struct reference_tensor tensor, const int64_t at[4]);
// Rounds to the tensor's type, which is not quantised. Integers are truncated.
void host_set(struct reference_tensor tensor, const int64_t at[4], double value);

// The same for bare bytes. `index` counts within the block, and is 0 for a plain type.
double value_decode(sinter_type type, const uint8_t *bytes, int index);
void value_encode(sinter_type type, uint8_t *bytes, double value);
// Exact beyond the 53 bits of a double.
int64_t integer_decode(sinter_type type, const uint8_t *bytes);
void integer_encode(sinter_type type, uint8_t *bytes, int64_t value);

#endif
