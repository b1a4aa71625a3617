// A depthwise convolution has no depth to give a GEMM, so it has a template of its own.
#ifndef SINTER_DEPTHWISE_H
#define SINTER_DEPTHWISE_H

#include "kernels/generate.h"

// True for a map around a depthwise convolution that is large enough to repay a kernel for its window.
bool suits_depthwise(const struct group *group);
group_lowering generate_depthwise;

#endif
