// Runs the steps of one part of a group, each over a whole tile of positions before the next.
#ifndef SINTER_CPU_PROGRAM_H
#define SINTER_CPU_PROGRAM_H

#include "cpu/job.h"

enum {
    TILE = 1024,        // positions: a few steps' values then fit the first-level cache
    LONGEST_ROW = 8192, // a longer row is reduced in one pass and computed again in a second
};

// `runs` runs of `length` positions, `pitch` apart. A step's values for a tile lie one after another.
struct tile {
    int64_t first, length, runs, pitch;
};

struct program {
    const struct job *job;
    struct part part;
    int result; // the step whose values a consumer gets, or NONE
    int count;
    uint8_t steps[MAX_STEPS];
    bool in_place[MAX_STEPS];         // a load or conversion whose source can be used where it lies
    bool on_demand[MAX_STEPS];        // row ids or positions, which their users fetch once for each row or token
    bool raw[MAX_STEPS];              // the steps of a plain copy or cast, whose elements have their stored form
    sinter_type raw_type[MAX_STEPS];  // for such a step: the type that is stored
    int store_of[MAX_STEPS];          // NONE, or a store in whose operand the step may make its values; or that store
    const float *computed[MAX_STEPS]; // a formula's whole result, if the job has made it beforehand
    bool overwrites;                  // its last step stores over what some loads read, each element in its own place
    int64_t capacity;                 // positions in a tile: whole heads, and whole rows if they are short enough

    // Offsets of scratch.
    int64_t values[MAX_STEPS], angles; // private
    int64_t turns;                     // shared
};

// `part` may be INPUT_PART, whose rows are the product's columns. The capacity will be at least `longest_run`.
void program_lay_out(struct program *program, struct job *job, int part, int64_t longest_run);
// Called once, after all of the job's scratch is laid out.
void program_prepare(const struct program *program);

// The values of DOT step d for run r start at at[d] + r * pitch.
struct dots {
    const float *at[2];
    int64_t pitch;
};

// Runs one tile of a part that has no reduction. The tile's runs hold whole heads.
void program_run_tile(const struct program *program, int thread, struct tile tile, struct dots dots);

// Gets values for `count` positions: whole rows, or a piece of one row that starts at a multiple of SPAN.
typedef void consumer(const void *context, const float *values, int64_t first, int64_t count);
// Runs whole rows of a part that has them. The consumer may be NULL.
void program_run_rows(const struct program *program, int thread, int64_t first_row, int64_t rows, consumer *consume,
                      const void *context);

#endif
