// Lets a product, such as a GLU's, store its result in the narrowed form that the GEMM after it reads. That GEMM then
// needs no launch to prepare its input.
// Likewise a map or a norm of long rows can store a large F16 image arranged for the convolution after it: in pieces of
// eight channels, by pixel, then by channel.
#ifndef SINTER_HANDOVER_H
#define SINTER_HANDOVER_H

#include "fusion/fuse.h"
#include "kernels/target.h"

// The element of a row and a column lies at the sum of the two maps.
struct narrowed_form {
    sinter_type type;
    struct index_map rows, columns;
    int64_t bytes;
};

// Takes each element of the image, in order, to its place.
struct index_map arranged_order(int64_t pixels, int64_t elements);
// The schedule must not yet be placed. A narrowed value takes the bytes of the one that it replaces.
sinter_status hand_over_inputs(const struct target *target, struct schedule *schedule);

#endif
