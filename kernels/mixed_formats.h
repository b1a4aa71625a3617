// A model of mixed formats has the same product, such as q, k and v, in other formats from layer to layer. One kernel
// with a main loop for each format compiles sooner than one for each mixture, so such products take their formats as
// arguments. No result changes.
#ifndef SINTER_MIXED_FORMATS_H
#define SINTER_MIXED_FORMATS_H

#include "fusion/fuse.h"
#include "kernels/target.h"

// Sets each product's `formats`. The weights' layouts must be known.
void share_formats(const struct target *target, struct schedule *schedule);

#endif
