// Reads and writes evenly spaced elements of an operand, of any type. Offsets and strides are in elements.
#ifndef SINTER_CPU_ACCESS_H
#define SINTER_CPU_ACCESS_H

#include "backend/driver.h"
#include "cpu/variant.h"
#include "cpu/walk.h"

static inline int64_t bytes_of(const struct operand *operand, int64_t elements) {
    const struct type_info *type = type_info(operand->type);
    return (type->class == CLASS_BLOCK ? elements / type->block : elements) * type->bytes;
}

// For a quantised operand, the block that holds the element.
static inline uint8_t *element_address(const struct operand *operand, int64_t offset) {
    uint8_t *start = (uint8_t *)(uintptr_t)operand->region.buffer->address;
    return start + operand->region.offset + bytes_of(operand, offset);
}

// The rows that start at `offset`, along dimension 1.
struct rows rows_at(const struct operand *operand, int64_t offset);

void read_floats(const struct variant *variant, float *values, const struct operand *operand, const struct run *run);
void write_floats(const struct variant *variant, const struct operand *operand, const struct run *run,
                  const float *values);
void read_integers(int64_t *values, const struct operand *operand, const struct run *run);
void write_integers(const struct operand *operand, const struct run *run, const int64_t *values);

// Replaces each of some offsets with the integer that lies there.
void look_up_integers(int64_t *offsets, const struct operand *operand, int64_t count);

// The elements as they are stored, for an operand that is not quantised. Each run's are `packed_pitch` elements on.
void read_raw(void *packed, int64_t packed_pitch, const struct operand *operand, const struct sheet *sheet);
void write_raw(const struct operand *operand, const struct sheet *sheet, const void *packed);
// Zeroes `bytes` of each row. The pitch is in bytes too.
void clear_raw(void *packed, int64_t pitch, int64_t bytes, int64_t rows);
void fill_raw(void *packed, sinter_type type, float value, int64_t count);

// Some positions of the operand's map. The values are floats, or int64_t for integers, unless they are raw.
struct positions {
    int64_t first, count;
    bool raw;
};
void read_positions(const struct variant *variant, void *values, const struct operand *operand,
                    const struct positions *which);
void write_positions(const struct variant *variant, const struct operand *operand, const struct positions *which,
                     const void *values);

// Runs that each lie in the row that an id names. One that names none is not written, and reads as NaN or 0.
enum { MOST_CHOSEN_ROWS = 256 };
struct chosen_rows {
    int64_t count, length, stride;
    int64_t starts[MOST_CHOSEN_ROWS], ids[MOST_CHOSEN_ROWS]; // a start is as if the id were 0
    float skipped;                                           // what SKIPPED_ID reads as
    bool raw;
};
void read_chosen_rows(const struct variant *variant, void *values, const struct operand *operand,
                      const struct chosen_rows *rows);
void write_chosen_rows(const struct variant *variant, const struct operand *operand, const struct chosen_rows *rows,
                       const void *values);

static inline int64_t value_bytes(const struct operand *operand, bool raw) {
    return raw ? type_info(operand->type)->bytes
               : (int64_t)(is_integer(operand->type) ? sizeof(int64_t) : sizeof(float));
}

// Reads `count` rows along dimension 1, each `length` long, to values + row * pitch.
void read_rows(const struct variant *variant, float *values, int64_t pitch, const struct operand *operand,
               int64_t offset, int64_t count, int64_t length);

// True if float kernels can read the operand's rows where they are.
static inline bool has_plain_rows(const struct operand *operand) {
    return is_float(operand->type) && operand->stride[0] == 1;
}

#endif
