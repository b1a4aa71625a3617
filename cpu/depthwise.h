// A depthwise convolution, a run of results at a time, so that its loops vectorise.
#ifndef SINTER_CPU_DEPTHWISE_H
#define SINTER_CPU_DEPTHWISE_H

#include "cpu/access.h"
#include "fusion/group.h"

// As run_formula(). False, with nothing done, unless the operands are F32 and the run goes along rows or channels.
bool run_depthwise(float *values, const struct group *group, const struct step *step, const struct run *run);

#endif
