// How the reference decodes the weight formats: one value at a time, sharing only the codebooks with the kernels.
#ifndef SINTER_REFERENCE_BLOCKS_H
#define SINTER_REFERENCE_BLOCKS_H

#include "graph/types.h"

double half_at(const uint8_t *bytes);
// Value i of a block, exactly.
double block_decode(sinter_type type, const uint8_t *block, int i);
// Quantises a block of values, for one of the QUANTISING_TYPES.
void block_encode(sinter_type type, uint8_t *block, const double *values);

#endif
