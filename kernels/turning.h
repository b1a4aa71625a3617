// Restates a convolution as a plain product, whose weights are the kernel and whose columns are the patches.
#ifndef SINTER_TURNING_H
#define SINTER_TURNING_H

#include "fusion/group.h"

struct turned_group {
    struct group group;
    struct step steps[MAX_STEPS];
    struct operand operands[MAX_OPERANDS];
};

// Returns the restated group, which lies in `turned`; or the same one, unless it is a convolution that gains by this.
const struct group *turn_convolution(const struct group *group, struct turned_group *turned);

#endif
