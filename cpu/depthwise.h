// A depthwise convolution, a run of results at a time, so that its loops vectorise.
#ifndef SINTER_CPU_DEPTHWISE_H
#define SINTER_CPU_DEPTHWISE_H

#include "cpu/access.h"
#include "fusion/group.h"

// As run_formula(). False, with nothing done, unless the image is F32 and the run goes along rows, or along channels
// with an F32 kernel.
bool run_depthwise(const struct variant *variant, float *values, const struct group *group, const struct step *step,
                   const struct run *run);

#endif
