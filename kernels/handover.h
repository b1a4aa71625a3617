// Lets a product, such as a GLU's, store its result in the narrowed form that the GEMM after it reads. That GEMM then
// needs no launch to prepare its input.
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

// The operand that the group hands over, or NULL.
const struct operand *handed_operand(const struct group *group);
// The schedule must not yet be placed. A narrowed value takes the bytes of the one that it replaces.
sinter_status hand_over_inputs(const struct target *target, struct schedule *schedule);

#endif
