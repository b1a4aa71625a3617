// Orders a product's columns by the matrix that each has chosen.
#ifndef SINTER_CPU_COLUMN_ORDER_H
#define SINTER_CPU_COLUMN_ORDER_H

#include "cpu/job.h"

// Neighbouring places whose columns use one matrix.
struct column_slice {
    int64_t first, count;
    int64_t matrix; // the count of matrices, for ids that name none; one more for SKIPPED_ID
};

// Each array lies in the job's shared scratch.
struct column_order {
    int64_t widest; // slice
    int64_t slice_count;
    struct column_slice *slices;
    int32_t *column_at, *place_of;
    struct {
        int64_t slices, column_at, place_of, ends;
    } offsets;
};

// For a product that has a choice.
void order_lay_out(struct column_order *order, struct job *job, int64_t widest);
void order_columns(struct column_order *order, const struct job *job);

#endif
