// A transposed convolution as a GEMM. Its formula would read the whole image again for each channel of the result.
#ifndef SINTER_CPU_TRANSPOSED_H
#define SINTER_CPU_TRANSPOSED_H

#include "cpu/job.h"

static inline bool is_transposed_convolution(const struct step *step) {
    return step->code == STEP_FORMULA && (step->op == OP_CONV_TRANSPOSE_1D || step->op == OP_CONV_TRANSPOSE_2D);
}

// Offsets of scratch. The first is shared, and gets the step's whole result in order.
struct transposed_scratch {
    int64_t result, panel, filters, sums;
};

struct transposed_scratch transposed_lay_out(struct job *job, const struct step *step);
void transposed_compute(const struct job *job, const struct step *step, struct transposed_scratch scratch);

#endif
