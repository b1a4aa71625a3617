// Reads and writes evenly spaced elements of an operand, of any type. Offsets and strides are in elements.
#ifndef SINTER_CPU_ACCESS_H
#define SINTER_CPU_ACCESS_H

#include "cpu/variant.h"
#include "fusion/operand.h"

struct run {
    int64_t offset, stride, count;
};

// The longest run that a map gives from this position on, up to `most` elements.
static inline struct run run_at(const struct index_map *map, int64_t position, int64_t most) {
    if (map->rank == 0)
        return (struct run){0, 0, most};
    int64_t left = map->rank == 1 ? most : map->size[0] - position % map->size[0];
    return (struct run){map_apply(map, position), map->stride[0], min64(most, left)};
}

// For a quantised operand, the block that holds the element.
uint8_t *element_address(const struct operand *operand, int64_t offset);
// The rows that start at `offset`, along dimension 1.
struct rows rows_at(const struct operand *operand, int64_t offset);

void read_floats(const struct variant *variant, float *values, const struct operand *operand, const struct run *run);
void write_floats(const struct variant *variant, const struct operand *operand, const struct run *run,
                  const float *values);
void read_integers(int64_t *values, const struct operand *operand, const struct run *run);
void write_integers(const struct operand *operand, const struct run *run, const int64_t *values);

// Reads `count` rows along dimension 1, each `length` long, to values + row * pitch.
void read_rows(const struct variant *variant, float *values, int64_t pitch, const struct operand *operand,
               int64_t offset, int64_t count, int64_t length);

// True if float kernels can read the operand's rows where they are.
static inline bool has_plain_rows(const struct operand *operand) {
    return is_float(operand->type) && operand->stride[0] == 1;
}

#endif
