// The conformance suite, one file for each family of cases.
// Every distinct kernel costs a compile on each device, so a family's everyday list takes each path once.
// Its full list has the sweeps and the sizes of real models.
#ifndef SINTER_CASES_H
#define SINTER_CASES_H

#include "harness/scene.h"

// clang-format off
#define CASE_FAMILIES(X) \
    X(element) X(copy) X(row) X(rope) X(product) X(format) X(attention) X(fusion) X(hazard) X(edge) \
    X(layer) X(experts) X(formula) X(window) X(quantising) X(scan) X(recurrence) X(diffusion) X(merged) \
    X(isolation) X(precision) X(fp8) X(handover)
// clang-format on

#define X(family) void family##_cases(struct scene *s), family##_full_cases(struct scene *s);
CASE_FAMILIES(X)
#undef X

void every_case(struct scene *s);

#define EACH(type, item, array) for (const type *item = (array); item < (array) + COUNT_OF(array); item++) // NOLINT

extern const sinter_type float_types[3], integer_types[3], block_types[6];
extern const enum arrangement arrangements[5];
// Each mat-vec width, the first GEMM widths, and tails around a tile.
extern const int token_counts[9];

#endif
