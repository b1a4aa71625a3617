// Draws the speed-up of each case that was timed both fused and unfused.
#ifndef SINTER_BENCH_CHART_H
#define SINTER_BENCH_CHART_H

#include "bench/measure.h"

// Adds a whole SVG file. The results of a device are next to each other.
void chart_speed_ups(const struct result *results, int count, struct text *svg);

#endif
