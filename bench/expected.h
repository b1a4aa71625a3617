// The results that a problem's scene should give, in less time than the reference would take over a large one.
#ifndef SINTER_BENCH_EXPECTED_H
#define SINTER_BENCH_EXPECTED_H

#include "harness/trial.h"

// The scene's only result is its last node. A large one is computed by `cpu`, with no operand narrowed, and a small one
// by the reference. Free the truth even on failure.
sinter_status expected_find(struct truth *truth, const struct scene *scene, sinter_device *cpu);

#endif
