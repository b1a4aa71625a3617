// Lets the host find an element of a narrowed form as kernels do. See kernels/handover.h.
#ifndef SINTER_NARROWED_H
#define SINTER_NARROWED_H

#include "fusion/group.h"

typedef uint32_t u32;
#define FUNCTION static inline
#include "kernels/ops/narrowed.kernel"
#undef FUNCTION

// In the first copy.
static inline int64_t narrowed_offset(const struct narrowed_form *form, int64_t element) {
    return narrowed_place((u32)(element % form->depth), (u32)(element / form->depth), (u32)form->run_gaps[0],
                          (u32)form->stage_k_blocks, (u32)form->tile_columns);
}

#endif
