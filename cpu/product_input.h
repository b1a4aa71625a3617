// A product's input, computed once for the whole group, in the form that each of its weight types takes.
#ifndef SINTER_CPU_PRODUCT_INPUT_H
#define SINTER_CPU_PRODUCT_INPUT_H

#include "cpu/program.h"

struct product_input {
    struct program program;
    int64_t depth, columns, columns_per_task;
    int64_t repeats;         // neighbouring columns that are equal, as those of a token's experts are
    int64_t pitch;           // floats between columns
    const int32_t *place_of; // where each column is kept; NULL if they stay in order
    int form_count;
    struct input_form {
        sinter_type type; // F32 serves all plain weights, and BF16 all that go through tiles
        int64_t offset;   // in shared scratch
    } forms[MAX_PARTS];
};

void input_lay_out(struct product_input *input, struct job *job);
// Asks for F32, BF16 or the form that a quantised type of weights takes, and returns its offset in shared scratch.
int64_t input_add_form(struct product_input *input, struct job *job, sinter_type type);
void input_compute(struct product_input *input);
// If it is, one thread of a running job may compute it instead.
bool input_is_one_task(const struct product_input *input);
void input_compute_on(struct product_input *input, int thread);

// One column of the input, as floats padded with zeros.
static inline float *input_floats(const struct product_input *input, int64_t form, int64_t column) {
    return (float *)shared_at(input->program.job, form) + column * input->pitch;
}

// Values between a column's pieces for tiles. A tile may be read past the last column, and the step is an odd number of
// them so that the pieces do not compete for the same cache sets.
static inline int64_t input_piece_step(const struct product_input *input) {
    return ((divide_up(input->columns, TILE_SIDE) + 1) | 1) * TILE_SIDE * TILE_DEPTH;
}

// The piece of a column that starts at depth `k`.
static inline uint16_t *input_pieces(const struct product_input *input, int64_t form, int64_t k, int64_t column) {
    return (uint16_t *)shared_at(input->program.job, form) + k / TILE_DEPTH * input_piece_step(input) +
           column * TILE_DEPTH;
}

// All columns' first spans come before their second, so that a GEMM reads straight through.
static inline struct input_span *input_spans(const struct product_input *input, int64_t form, int64_t span,
                                             int64_t column) {
    return (struct input_span *)shared_at(input->program.job, form) + span * input->columns + column;
}

#endif
