#include "cpu/access.h"

#include "backend/driver.h"

#include <string.h>

// Strided elements pass through a contiguous buffer of this many, which the vector kernels then convert.
enum { STAGE = 256 };

static int64_t bytes_of(const struct operand *operand, int64_t elements) {
    const struct type_info *type = type_info(operand->type);
    return (type->block == 1 ? elements : elements / type->block) * type->bytes;
}

uint8_t *element_address(const struct operand *operand, int64_t offset) {
    uint8_t *start = (uint8_t *)(uintptr_t)operand->region.buffer->address;
    return start + operand->region.offset + bytes_of(operand, offset);
}

struct rows rows_at(const struct operand *operand, int64_t offset) {
    return (struct rows){element_address(operand, offset), bytes_of(operand, operand->stride[1])};
}

// A quantised operand's runs have stride 1, but may start and end within a block.
static void read_blocks(float *values, const struct operand *operand, const struct run *run) {
    const struct type_info *type = type_info(operand->type);
    for (int64_t done = 0, count = 0; done < run->count; done += count) {
        const uint8_t *blocks = element_address(operand, run->offset + done);
        int64_t skipped = (run->offset + done) % type->block;
        count = min64(SPAN - skipped, run->count - done);
        if (count == SPAN) {
            decode_span(values + done, operand->type, blocks);
            continue;
        }
        uint8_t whole[MAX_SPAN_BYTES] = {0};
        float decoded[SPAN];
        memcpy(whole, blocks, (size_t)(divide_up(skipped + count, type->block) * type->bytes));
        decode_span(decoded, operand->type, whole);
        memcpy(values + done, decoded + skipped, (size_t)count * sizeof *values);
    }
}

// The element size is a constant, so that each memcpy compiles to one move.
static void copy_strided(uint8_t *to, int64_t to_stride, const uint8_t *from, int64_t from_stride, int64_t count,
                         int size) {
    for (int64_t i = 0; size == 4 && i < count; i++)
        memcpy(to + i * to_stride * 4, from + i * from_stride * 4, 4);
    for (int64_t i = 0; size == 2 && i < count; i++)
        memcpy(to + i * to_stride * 2, from + i * from_stride * 2, 2);
    for (int64_t i = 0; size == 1 && i < count; i++)
        to[i * to_stride] = from[i * from_stride];
}

void read_floats(const struct variant *variant, float *values, const struct operand *operand, const struct run *run) {
    const struct type_info *type = type_info(operand->type);
    const struct float_kernels *kernels = &variant->floats[operand->type];
    const uint8_t *from = element_address(operand, run->offset);
    if (type->class == CLASS_BLOCK) {
        read_blocks(values, operand, run);
    } else if (run->stride == 1 || run->count == 1) {
        kernels->widen(values, from, run->count);
    } else if (run->stride == 0) {
        kernels->widen(values, from, 1);
        variant->fill(values, values[0], run->count);
    } else if (operand->type == SINTER_F32) {
        copy_strided((uint8_t *)values, 1, from, run->stride, run->count, sizeof(float));
    } else {
        uint8_t stage[STAGE * sizeof(float)];
        for (int64_t done = 0; done < run->count; done += STAGE) {
            int64_t count = min64(STAGE, run->count - done);
            copy_strided(stage, 1, from + done * run->stride * type->bytes, run->stride, count, type->bytes);
            kernels->widen(values + done, stage, count);
        }
    }
}

void write_floats(const struct variant *variant, const struct operand *operand, const struct run *run,
                  const float *values) {
    const struct float_kernels *kernels = &variant->floats[operand->type];
    uint8_t *to = element_address(operand, run->offset);
    if (run->stride == 1 || run->count == 1) {
        kernels->narrow(to, values, run->count);
        return;
    }
    if (run->stride == 0 && run->count) {
        kernels->narrow(to, values + run->count - 1, 1);
        return;
    }
    int size = type_info(operand->type)->bytes;
    uint8_t stage[STAGE * sizeof(float)];
    for (int64_t done = 0; done < run->count; done += STAGE) {
        int64_t count = min64(STAGE, run->count - done);
        kernels->narrow(stage, values + done, count);
        copy_strided(to + done * run->stride * size, run->stride, stage, 1, count, size);
    }
}

void read_integers(int64_t *values, const struct operand *operand, const struct run *run) {
    const void *from = element_address(operand, run->offset);
    for (int64_t i = 0; operand->type == SINTER_I8 && i < run->count; i++)
        values[i] = (int64_t)((const int8_t *)from)[i * run->stride];
    for (int64_t i = 0; operand->type == SINTER_I16 && i < run->count; i++)
        values[i] = ((const int16_t *)from)[i * run->stride];
    for (int64_t i = 0; operand->type == SINTER_I32 && i < run->count; i++)
        values[i] = ((const int32_t *)from)[i * run->stride];
    for (int64_t i = 0; operand->type == SINTER_I64 && i < run->count; i++)
        values[i] = ((const int64_t *)from)[i * run->stride];
}

void write_integers(const struct operand *operand, const struct run *run, const int64_t *values) {
    void *to = element_address(operand, run->offset);
    for (int64_t i = 0; operand->type == SINTER_I8 && i < run->count; i++)
        ((int8_t *)to)[i * run->stride] = (int8_t)values[i];
    for (int64_t i = 0; operand->type == SINTER_I16 && i < run->count; i++)
        ((int16_t *)to)[i * run->stride] = (int16_t)values[i];
    for (int64_t i = 0; operand->type == SINTER_I32 && i < run->count; i++)
        ((int32_t *)to)[i * run->stride] = (int32_t)values[i];
    for (int64_t i = 0; operand->type == SINTER_I64 && i < run->count; i++)
        ((int64_t *)to)[i * run->stride] = values[i];
}

void read_rows(const struct variant *variant, float *values, int64_t pitch, const struct operand *operand,
               int64_t offset, int64_t count, int64_t length) {
    if (!length)
        return;
    if (has_plain_rows(operand)) {
        variant->floats[operand->type].widen_rows(values, pitch, rows_at(operand, offset), count, length);
        return;
    }
    for (int64_t row = 0; row < count; row++)
        read_floats(variant, values + row * pitch, operand,
                    &(struct run){offset + row * operand->stride[1], operand->stride[0], length});
}
