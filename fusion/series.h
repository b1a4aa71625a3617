// Runs small row groups one after another in one launch, as a router's softmax, sort and weights are.
#ifndef SINTER_SERIES_H
#define SINTER_SERIES_H

#include "fusion/group.h"

// Only cost and room decide. The parts keep their order, their loads and their stores, so no access needs a check.
bool series_can_take(const struct group *series, const struct group *next);
// Frees `next`, even on failure.
sinter_status series_append(struct group *series, struct group *next);

#endif
