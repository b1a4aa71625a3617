// Restates an UPSCALE that only repeats its pixels as a load, whose index map costs a fraction of the formula.
#ifndef SINTER_UPSCALE_H
#define SINTER_UPSCALE_H

#include "fusion/group.h"

// Returns the restated group, which lies in `restated`; or the same one, unless it starts with such a step.
const struct group *restate_upscale(const struct group *group, struct group_copy *restated);

#endif
