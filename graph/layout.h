// Arithmetic on a tensor's type, shape and strides.
#ifndef SINTER_LAYOUT_H
#define SINTER_LAYOUT_H

#include "graph/ops.h"

// No tensor has more elements or spans more bytes, so sums and small multiples of these fit in 64 bits.
#define MAX_TENSOR_SIZE ((int64_t)1 << 46)

// Checks the type and shape, but not the strides.
sinter_status layout_check(const struct layout *layout);
sinter_status layout_check_strides(const struct layout *layout);
// Checks the type and shape, and gives the layout contiguous strides.
sinter_status layout_make_contiguous(struct layout *layout);

static inline int64_t shape_elements(const int64_t ne[4]) {
    return ne[0] * ne[1] * ne[2] * ne[3];
}

static inline int64_t layout_elements(const struct layout *layout) {
    return shape_elements(layout->ne);
}

// The bytes from the first element to the end of the last.
int64_t layout_span(const struct layout *layout);
bool layout_is_contiguous(const struct layout *layout);
// False if two elements might share an address, which a destination must not allow.
bool layout_is_disjoint(const struct layout *layout);
bool same_shape(const struct layout *a, const struct layout *b);
// Adds a description, such as "f32 [64,4,1,1]".
void layout_describe(const struct layout *layout, struct text *text);

#endif
