// A convolution's panels, made straight from its image.
#ifndef SINTER_CPU_PATCHES_H
#define SINTER_CPU_PATCHES_H

#include "cpu/access.h"
#include "fusion/group.h"

// A tile of the im2col matrix of the image at `offset`: rows from `first_row`, and their values from `first_value`.
struct patches {
    const struct window *window;
    const struct operand *image;
    int64_t offset, first_row, rows, first_value, depth;
};

// Value k of row r goes to panel[k * panel_rows + r]. Rows past the last are zero.
void fill_patch_panel(const struct variant *variant, float *panel, const struct patches *patches);

#endif
