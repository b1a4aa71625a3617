// How `sinter warm` and the library in the program that it starts speak to each other.
#ifndef SINTER_WARM_H
#define SINTER_WARM_H

#include "base/base.h"

// Forecasts then try every token count and finish before they return, and these reports go to stderr.
#define WARM_VARIABLE "SINTER_WARM"
#define WARM_GRAPH "warm: a graph ran"
#define WARM_COMPILED "warm: a kernel was compiled and saved"
#define WARM_UNSAVED "warm: a kernel could not be saved"
#define WARM_WAITING "warm: kernels waiting:" // and then their number

static inline bool is_warming(void) {
    return switch_is_on(WARM_VARIABLE, false);
}

#endif
