// Puts the values of a row in order.
#ifndef SINTER_CPU_SORTING_H
#define SINTER_CPU_SORTING_H

#include "cpu/job.h"

// The RANK step, for a row of at most MAX_SORTED values. Those after the first `kept` get the rank `count`.
void rank_row(float *ranks, const float *values, int count, int kept, float sign);
// Whether the group is a TOP_K or an ARGSORT, and nothing else.
bool is_lone_top_k(const struct group *group);
// Runs such a group. Only the values that come near the places kept are ranked and stored.
void run_top_k(struct job *job);

#endif
