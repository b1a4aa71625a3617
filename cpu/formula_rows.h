// Faster ways to some formulas' values: a piece of a row at a time, so that what the row shares is worked out once.
#ifndef SINTER_CPU_FORMULA_ROWS_H
#define SINTER_CPU_FORMULA_ROWS_H

#include "cpu/dialect.h"

// Gives `count` values from `at` on, all in one row of the result.
typedef void row_filler(float *restrict values, Context ctx, Call call, Place at, int64_t count);

// NULL if only the formula itself serves this step.
row_filler *find_row_filler(const struct step *step, const struct operand *tensors);

#endif
