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
    u32 k = (u32)(element % form->depth), column = (u32)(element / form->depth);
    u32 stage = (u32)form->stage_k_blocks, columns = (u32)form->columns;
    return form->scaled_columns ? scaled_place(k, column, stage, columns)
                                : narrowed_place(k, column, (u32)form->run_gaps[0], stage, columns);
}

#endif
