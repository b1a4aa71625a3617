// Restates a convolution as a plain product, whose weights are the kernel and whose columns are the patches.
#ifndef SINTER_SWAP_H
#define SINTER_SWAP_H

#include "fusion/group.h"

// Returns the restated group, which lies in `swapped`; or the same one, unless it is a convolution that gains by this.
const struct group *swap_convolution(const struct group *group, struct group_copy *swapped);

#endif
