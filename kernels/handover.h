// Lets a group, such as a GLU, a norm or attention, store its result in the narrowed form that the GEMM after it reads.
// That GEMM then needs no launch to prepare its input. If it has absorbed a norm of another GEMM's result, that GEMM
// stores the narrowed form besides, times the norm's weights and with sums of its squares. With many columns, only a
// GEMM hands over, and any other result is just rounded to BF16. For F16 weights a column needs a scale, so only a
// norm, which has all of it, hands it over. Likewise a map or a norm of long rows can store a large F16 image arranged
// for the convolution after it: in pieces of eight channels, by pixel, then by channel.
#ifndef SINTER_HANDOVER_H
#define SINTER_HANDOVER_H

#include "fusion/fuse.h"
#include "kernels/target.h"

// Of the copies, which the records of squares or the columns' scales follow.
static inline int64_t narrowed_form_bytes(const struct narrowed_form *form) {
    return 2 * form->depth * form->columns * form->copies;
}

// Takes each element of the image, in order, to its place.
struct index_map arranged_order(int64_t pixels, int64_t elements);
// The schedule must not yet be placed. A narrowed value stands in for the node that it replaces, or for the norm.
sinter_status hand_over_inputs(const struct target *target, struct schedule *schedule);

#endif
