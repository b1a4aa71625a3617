// Puts the values of a row in order.
#ifndef SINTER_CPU_SORTING_H
#define SINTER_CPU_SORTING_H

#include "cpu/job.h"

// The RANK step, for a row of at most MAX_SORTED values.
void rank_row(float *ranks, const float *values, int count, float sign);

#endif
