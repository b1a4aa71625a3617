// Calls to the functions in ops/, which read whole tensors.
#ifndef SINTER_CALLS_H
#define SINTER_CALLS_H

#include "kernels/writer.h"

// What every file of ops/ needs before it.
void write_dialect(struct writer *writer);
// Defines `name` as a `Call` on `count` operands from `first`, the first of which is the result.
void define_call(struct writer *writer, struct term name, const union op_params *params, int first, int count);
// For each FORMULA step i, `formula<i>(ctx, element)`.
void write_formulas(struct writer *writer);

#endif
