// Recipes for a tensor's contents. A recipe takes no memory until a scene is run.
#ifndef SINTER_FILL_H
#define SINTER_FILL_H

#include "cpu/reference.h"

enum { MAX_FILL_VALUES = 34 };

enum fill_kind { FILL_UNIFORM, FILL_VALUES, FILL_BYTES, FILL_IDS, FILL_FORMULA };

typedef double fill_formula(const int64_t at[4], const double *k);

struct fill {
    enum fill_kind kind;
    int count;
    double k[MAX_FILL_VALUES];
    fill_formula *formula;
};

#define FILL_OF(fill_kind, function, ...) \
    ((struct fill){fill_kind, COUNT_OF(((double[]){__VA_ARGS__})), {__VA_ARGS__}, function})

// Random values. Quantised blocks get random bits, with scales that put their values in about [-high, high].
#define UNIFORM(low, high) FILL_OF(FILL_UNIFORM, NULL, low, high)
// These values or bytes, over and over.
#define VALUES(...) FILL_OF(FILL_VALUES, NULL, __VA_ARGS__)
#define BYTES(...) FILL_OF(FILL_BYTES, NULL, __VA_ARGS__)
// Scattered ids below `limit`. A row repeats none until it has used all.
#define IDS(limit) FILL_OF(FILL_IDS, NULL, (double)(limit))
// function(at, k) for the element at `at`, with k the remaining arguments.
#define FORMULA(function, ...) FILL_OF(FILL_FORMULA, function, __VA_ARGS__)

// first, first + step and so on along each row.
#define RAMP(first, step) FORMULA(ramp_formula, (double)(first), (double)(step))
// Query j sees keys up to past + j.
#define CAUSAL_MASK(past) FORMULA(causal_formula, (double)(past))
fill_formula ramp_formula, causal_formula;

// The same seed gives the same contents.
void fill_tensor(struct reference_tensor tensor, const struct fill *fill, uint64_t seed);

#endif
