// IM2COL and UPSCALE. All their rows tap the source alike, so a table of the taps saves working them out for each.
// Where a tap falls, and what it weighs, is said only in kernels/ops/.
#ifndef SINTER_CPU_TAP_TABLES_H
#define SINTER_CPU_TAP_TABLES_H

#include "cpu/dialect.h"

// NULL if the formula has no such form for these tensors.
row_filler *find_tabled_filler(const struct step *step, const struct operand *tensors);

#endif
