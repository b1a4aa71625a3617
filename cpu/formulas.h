// The FORMULA step.
#ifndef SINTER_CPU_FORMULAS_H
#define SINTER_CPU_FORMULAS_H

#include "cpu/access.h"
#include "fusion/group.h"

// The run counts elements of the op's result.
void run_formula(const struct variant *variant, float *values, const struct group *group, const struct step *step,
                 const struct run *run);

// True if the formula only copies elements of this type, or constants. It can then give them as they are stored.
bool formula_copies(const struct group *group, const struct step *step, sinter_type type);
void copy_by_formula(const struct variant *variant, void *packed, sinter_type type, const struct group *group,
                     const struct step *step, const struct run *run);

#endif
