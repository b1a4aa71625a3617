// What the reference's ops share. An op is a function that computes one row, or one element.
#ifndef SINTER_REFERENCE_JOB_H
#define SINTER_REFERENCE_JOB_H

#include "cpu/reference.h"

#include <stdatomic.h>

#define AT(i0, i1, i2, i3) ((const int64_t[]){i0, i1, i2, i3})

struct job {
    const struct node *node;
    struct reference_tensor result, sources[MAX_SOURCES];
    // `at` is the start of a row of `rows`, and `scratch` has room for `scratch_size` values.
    void (*row)(const struct job *job, int64_t at[4], double *scratch);
    const struct layout *rows;
    int64_t scratch_size;
    float *columns; // products: the second operand, decoded once
    bool weighs_values;
    int shares;
    atomic_bool out_of_memory;
};

// Shares the rows out among threads.
sinter_status run_rows(struct job *job, void (*row)(const struct job *, int64_t *, double *), const struct layout *rows,
                       int64_t scratch_size);
// Copies one element, exactly if the types are the same. Into a quantised tensor it copies a whole block.
void copy_element(struct reference_tensor to, const int64_t to_at[4], struct reference_tensor from,
                  const int64_t from_at[4]);

// For the ops that move or generate values, and for those that slide a window.
void formula_row(const struct job *job, int64_t at[4], double *scratch);
double window_value(const struct job *job, const int64_t at[4]);
// For the routines, and the ops on residual streams.
sinter_status run_routine_job(struct job *job);

#endif
