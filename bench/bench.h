// The benchmarks. Each checks its result against the reference before it is timed.
#ifndef SINTER_BENCH_H
#define SINTER_BENCH_H

#include "harness/filter.h"
#include "harness/timing.h"

// Prints a table of the cases that the filter accepts. Prompt-sized ones run only with `full`, or if the filter names
// their op. Returns how many failed; finding none to run is a failure.
int bench_run(sinter_device *device, const struct filter *filter, bool full);

// Scenes that are timed fused and unfused.
void bench_fusions(struct scene *s);
// Products of each weight type, at the shapes of an 8-billion-parameter Llama.
void bench_products(struct scene *s);
// A norm over more memory than any cache holds, to set against a plain copy.
void bench_bandwidth(struct scene *s);
// A layer so small that repeating it measures the host.
void bench_host(struct scene *s);
// Chains of nodes so long that planning them is most of the work.
void bench_planning(struct scene *s);

#endif
