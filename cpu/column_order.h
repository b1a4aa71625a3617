// Orders a product's columns by the matrix that each has chosen.
#ifndef SINTER_CPU_COLUMN_ORDER_H
#define SINTER_CPU_COLUMN_ORDER_H

#include "cpu/job.h"

// Neighbouring places whose columns use one matrix.
struct column_slice {
    int64_t first, count;
    int64_t matrix; // for ids out of range, the count of matrices; for SKIPPED_ID, one more than that
};

// Each array lies in the job's shared scratch.
struct column_order {
    int64_t widest; // the most columns in a slice
    int64_t slice_count;
    struct column_slice *slices;
    int32_t *column_at, *place_of;
    struct {
        int64_t slices, column_at, place_of, ends;
    } offsets;
};

// Claims scratch memory, for a product with expert ids.
void order_lay_out(struct column_order *order, struct job *job, int64_t widest);
void order_columns(struct column_order *order, const struct job *job);

#endif
