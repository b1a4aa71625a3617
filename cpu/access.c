#include "cpu/access.h"

#include <math.h>
#include <string.h>

enum {
    STAGE = 512,    // scattered elements pass through a buffer of this many, which the vector kernels then convert
    SHORT_RUN = 32, // a shorter one does not repay a call of its own
    ROWS_AHEAD = 16,
    SHORT_BYTES = 64 // two moves of a fixed size cover as many
};

struct rows rows_at(const struct operand *operand, int64_t offset) {
    return (struct rows){element_address(operand, offset), bytes_of(operand, operand->stride[1])};
}

// A decoder may read that far, however few values it is asked for.
static bool span_lies_within(const struct operand *operand, const uint8_t *blocks) {
    return blocks + MAX_SPAN_BYTES <= element_address(operand, 0) + operand->region.bytes;
}

// A quantised operand's runs have stride 1, but may start and end within a block.
static void read_blocks(const struct variant *variant, float *values, const struct operand *operand,
                        const struct run *run) {
    const struct type_info *type = type_info(operand->type);
    const struct block_kernels *kernels = &variant->blocks[operand->type];
    for (int64_t done = 0, count = 0; done < run->count; done += count) {
        const uint8_t *blocks = element_address(operand, run->offset + done);
        int64_t skipped = (run->offset + done) % type->block;
        count = min64(SPAN - skipped, run->count - done);
        if (count == SPAN || (!skipped && count % PADDING == 0 && span_lies_within(operand, blocks))) {
            kernels->decode(values + done, blocks, count);
            continue;
        }
        uint8_t whole[MAX_SPAN_BYTES] = {0};
        float decoded[SPAN];
        memcpy(whole, blocks, (size_t)(divide_up(skipped + count, type->block) * type->bytes));
        kernels->decode(decoded, whole, skipped + count);
        memcpy(values + done, decoded + skipped, (size_t)count * sizeof *values);
    }
}

// Distances are in bytes.
struct copy {
    uint8_t *to;
    const uint8_t *from;
    int64_t to_step, from_step, length, to_pitch, from_pitch, rows;
};

// The size is a constant, so that each memcpy compiles to one move.
static inline __attribute__((always_inline)) void copy_elements(struct copy copy, size_t size) {
    for (int64_t row = 0; row < copy.rows; row++, copy.to += copy.to_pitch, copy.from += copy.from_pitch) {
#pragma GCC unroll 2
        for (int64_t i = 0; i < copy.length; i++)
            memcpy(copy.to + i * copy.to_step, copy.from + i * copy.from_step, size);
    }
}

static inline __attribute__((always_inline)) void copy_both_ends(struct copy copy, int64_t bytes, int64_t size) {
    for (int64_t row = 0; row < copy.rows; row++, copy.to += copy.to_pitch, copy.from += copy.from_pitch) {
        memcpy(copy.to, copy.from, (size_t)size);
        memcpy(copy.to + bytes - size, copy.from + bytes - size, (size_t)size);
    }
}

static inline __attribute__((always_inline)) void copy_sheet(struct copy copy, int64_t size) {
    int64_t bytes = copy.length * size;
    bool contiguous = copy.length == 1 || (copy.to_step == size && copy.from_step == size);
    if (contiguous && copy.to_pitch == bytes && copy.from_pitch == bytes) {
        memcpy(copy.to, copy.from, (size_t)(bytes * copy.rows));
        return;
    }
    if (contiguous && bytes > SHORT_BYTES) {
        for (int64_t row = 0; row < copy.rows; row++)
            memcpy(copy.to + row * copy.to_pitch, copy.from + row * copy.from_pitch, (size_t)bytes);
        return;
    }
    if (!contiguous || bytes < 4) {
        if (size == 1)
            copy_elements(copy, 1);
        else if (size == 2)
            copy_elements(copy, 2);
        else if (size == 4)
            copy_elements(copy, 4);
        else
            copy_elements(copy, 8);
    } else if (bytes < 8) {
        copy_both_ends(copy, bytes, 4);
    } else if (bytes < 16) {
        copy_both_ends(copy, bytes, 8);
    } else if (bytes < 32) {
        copy_both_ends(copy, bytes, 16);
    } else {
        copy_both_ends(copy, bytes, 32);
    }
}

void read_raw(void *packed, int64_t packed_pitch, const struct operand *operand, const struct sheet *sheet) {
    int64_t size = type_info(operand->type)->bytes;
    copy_sheet((struct copy){packed, element_address(operand, sheet->run.offset), size, sheet->run.stride * size,
                             sheet->run.count, packed_pitch * size, sheet->pitch * size, sheet->rows},
               size);
}

void write_raw(const struct operand *operand, const struct sheet *sheet, const void *packed) {
    int64_t size = type_info(operand->type)->bytes, count = sheet->run.count;
    int64_t overwritten = sheet->run.stride == 0 && count ? count - 1 : 0;
    copy_sheet((struct copy){element_address(operand, sheet->run.offset), (const uint8_t *)packed + overwritten * size,
                             sheet->run.stride * size, size, count - overwritten, sheet->pitch * size, count * size,
                             sheet->rows},
               size);
}

void clear_raw(void *packed, int64_t pitch, int64_t bytes, int64_t rows) {
    static const uint8_t zeros[SHORT_BYTES];
    if (pitch == bytes)
        memset(packed, 0, (size_t)(bytes * rows));
    else if (bytes <= SHORT_BYTES)
        copy_sheet((struct copy){packed, zeros, 1, 1, bytes, pitch, 0, rows}, 1);
    else
        for (int64_t row = 0; row < rows; row++)
            memset((uint8_t *)packed + row * pitch, 0, (size_t)bytes);
}

void fill_raw(void *packed, sinter_type type, float value, int64_t count) {
    int64_t size = type_info(type)->bytes;
    uint64_t pattern = 0;
    if (is_integer(type) || f32_bits(value) == 0) {
        memset(packed, 0, (size_t)(count * size));
        return;
    }
    float_store(type, (uint8_t *)&pattern, value);
    for (int64_t known = size; known < (int64_t)sizeof pattern; known *= 2)
        pattern |= pattern << 8 * known;
    const uint64_t line[] = {pattern, pattern, pattern, pattern};
    int64_t done = 0;
#pragma GCC unroll 4
    for (; done + (int64_t)sizeof line <= count * size; done += (int64_t)sizeof line)
        memcpy((uint8_t *)packed + done, line, sizeof line);
    memcpy((uint8_t *)packed + done, line, (size_t)(count * size - done));
}

void read_floats(const struct variant *variant, float *values, const struct operand *operand, const struct run *run) {
    const struct float_kernels *kernels = &variant->floats[operand->type];
    if (is_quantised(operand->type)) {
        read_blocks(variant, values, operand, run);
    } else if (run->stride == 1 || run->count == 1) {
        kernels->widen(values, element_address(operand, run->offset), run->count);
    } else if (run->stride == 0) {
        kernels->widen(values, element_address(operand, run->offset), 1);
        variant->fill(values, values[0], run->count);
    } else if (operand->type == SINTER_F32) {
        read_raw(values, 0, operand, &(struct sheet){*run, 1, 0});
    } else {
        uint8_t stage[STAGE * sizeof(float)];
        for (int64_t done = 0; done < run->count; done += STAGE) {
            struct run piece = {run->offset + done * run->stride, run->stride, min64(STAGE, run->count - done)};
            read_raw(stage, 0, operand, &(struct sheet){piece, 1, 0});
            kernels->widen(values + done, stage, piece.count);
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
    uint8_t stage[STAGE * sizeof(float)];
    for (int64_t done = 0; done < run->count; done += STAGE) {
        struct run piece = {run->offset + done * run->stride, run->stride, min64(STAGE, run->count - done)};
        kernels->narrow(stage, values + done, piece.count);
        write_raw(operand, &(struct sheet){piece, 1, 0}, stage);
    }
}

// Runs a statement with `integer` as the C type of the operand's elements.
#define WITH_INTEGER_TYPE(operand, statement)       \
    do {                                            \
        if ((operand)->type == SINTER_I32) {        \
            typedef int32_t integer;                \
            statement;                              \
        } else if ((operand)->type == SINTER_I64) { \
            typedef int64_t integer;                \
            statement;                              \
        } else if ((operand)->type == SINTER_I16) { \
            typedef int16_t integer;                \
            statement;                              \
        } else {                                    \
            typedef int8_t integer;                 \
            statement;                              \
        }                                           \
    } while (0)

void read_integers(int64_t *values, const struct operand *operand, const struct run *run) {
    const void *from = element_address(operand, run->offset);
    int64_t count = run->count, stride = run->stride;
    WITH_INTEGER_TYPE(operand,
                      for (int64_t i = 0; i < count; i++) values[i] = (int64_t)((const integer *)from)[i * stride]);
}

void write_integers(const struct operand *operand, const struct run *run, const int64_t *values) {
    void *to = element_address(operand, run->offset);
    int64_t count = run->count, stride = run->stride;
    WITH_INTEGER_TYPE(operand, for (int64_t i = 0; i < count; i++)((integer *)to)[i * stride] = (integer)values[i]);
}

void look_up_integers(int64_t *offsets, const struct operand *operand, int64_t count) {
    const void *from = element_address(operand, 0);
    WITH_INTEGER_TYPE(operand,
                      for (int64_t i = 0; i < count; i++) offsets[i] = (int64_t)((const integer *)from)[offsets[i]]);
}

// Short or strided runs of floats are moved as they are, many at a time, and converted together.
static bool moves_by_runs(const struct operand *operand, bool raw) {
    const struct index_map *map = &operand->map;
    bool long_runs = map->rank < 2 || map->size[0] >= SHORT_RUN;
    if (raw || operand->type == SINTER_F32)
        return operand->type == SINTER_F32 && long_runs && map->stride[0] == 0 && !operand_is_written(operand);
    return !is_float(operand->type) || long_runs;
}

static void gather(uint8_t *packed, const struct operand *operand, struct walk *walk, int64_t count) {
    for (int64_t done = 0, size = type_info(operand->type)->bytes; done < count;) {
        struct sheet sheet = sheet_ahead(walk, count - done);
        read_raw(packed + done * size, sheet.run.count, operand, &sheet);
        done += walk_past(walk, &sheet);
    }
}

static void scatter(const struct operand *operand, struct walk *walk, int64_t count, const uint8_t *packed) {
    for (int64_t done = 0, size = type_info(operand->type)->bytes; done < count;) {
        struct sheet sheet = sheet_ahead(walk, count - done);
        write_raw(operand, &sheet, packed + done * size);
        done += walk_past(walk, &sheet);
    }
}

void read_positions(const struct variant *variant, void *values, const struct operand *operand,
                    const struct positions *which) {
    struct walk walk;
    walk_start(&walk, &operand->map, which->first);
    if (moves_by_runs(operand, which->raw)) {
        for (int64_t done = 0; done < which->count;) {
            struct run run = run_ahead(&walk, which->count - done);
            if (is_integer(operand->type))
                read_integers((int64_t *)values + done, operand, &run);
            else
                read_floats(variant, (float *)values + done, operand, &run);
            walk_on(&walk, 0, run.count);
            done += run.count;
        }
    } else if (which->raw || operand->type == SINTER_F32) {
        gather(values, operand, &walk, which->count);
    } else {
        uint8_t stage[STAGE * sizeof(float)];
        for (int64_t done = 0; done < which->count; done += STAGE) {
            gather(stage, operand, &walk, min64(STAGE, which->count - done));
            variant->floats[operand->type].widen((float *)values + done, stage, min64(STAGE, which->count - done));
        }
    }
}

void write_positions(const struct variant *variant, const struct operand *operand, const struct positions *which,
                     const void *values) {
    struct walk walk;
    walk_start(&walk, &operand->map, which->first);
    if (moves_by_runs(operand, which->raw)) {
        for (int64_t done = 0; done < which->count;) {
            struct run run = run_ahead(&walk, which->count - done);
            if (is_integer(operand->type))
                write_integers(operand, &run, (const int64_t *)values + done);
            else
                write_floats(variant, operand, &run, (const float *)values + done);
            walk_on(&walk, 0, run.count);
            done += run.count;
        }
    } else if (which->raw || operand->type == SINTER_F32) {
        scatter(operand, &walk, which->count, values);
    } else {
        uint8_t stage[STAGE * sizeof(float)];
        for (int64_t done = 0; done < which->count; done += STAGE) {
            variant->floats[operand->type].narrow(stage, (const float *)values + done,
                                                  min64(STAGE, which->count - done));
            scatter(operand, &walk, min64(STAGE, which->count - done), stage);
        }
    }
}

// The commonest rows need none of a run's tests: their elements are neighbours, and are copied or are floats.
static bool are_plain(const struct operand *operand, const struct chosen_rows *rows) {
    return (rows->stride == 1 || rows->length == 1) && (rows->raw || is_float(operand->type));
}

void read_chosen_rows(const struct variant *variant, void *values, const struct operand *operand,
                      const struct chosen_rows *rows) {
    bool integer = is_integer(operand->type), raw = rows->raw || operand->type == SINTER_F32,
         plain = are_plain(operand, rows);
    int64_t bytes = rows->length * value_bytes(operand, raw), size = type_info(operand->type)->bytes;
    const uint8_t *table = element_address(operand, 0);
    for (int64_t r = 0; r < rows->count; r++, values = (char *)values + bytes) {
        int64_t id = rows->ids[r];
        if (id < 0 || id >= operand->ne[1]) {
            float missing = id == SKIPPED_ID ? rows->skipped : NAN;
            if (integer || (raw && operand->type != SINTER_F32))
                fill_raw(values, raw ? operand->type : SINTER_I64, missing, rows->length);
            else
                variant->fill(values, missing, rows->length);
            continue;
        }
        struct run run = {rows->starts[r] + id * operand->stride[1], rows->stride, rows->length};
        if (plain && raw)
            memcpy(values, table + run.offset * size, (size_t)bytes);
        else if (plain)
            variant->floats[operand->type].widen(values, table + run.offset * size, run.count);
        else if (raw)
            read_raw(values, 0, operand, &(struct sheet){run, 1, 0});
        else if (integer)
            read_integers(values, operand, &run);
        else
            read_floats(variant, values, operand, &run);
    }
}

void write_chosen_rows(const struct variant *variant, const struct operand *operand, const struct chosen_rows *rows,
                       const void *values) {
    bool raw = rows->raw || operand->type == SINTER_F32, plain = are_plain(operand, rows);
    int64_t bytes = rows->length * value_bytes(operand, raw), size = type_info(operand->type)->bytes;
    uint8_t *table = element_address(operand, 0);
    for (int64_t r = 0; r < rows->count; r++, values = (const char *)values + bytes) {
        int64_t id = rows->ids[r];
        if (id < 0 || id >= operand->ne[1])
            continue;
        struct run run = {rows->starts[r] + id * operand->stride[1], rows->stride, rows->length};
        if (plain && raw)
            memcpy(table + run.offset * size, values, (size_t)bytes);
        else if (plain)
            variant->floats[operand->type].narrow(table + run.offset * size, values, run.count);
        else if (raw)
            write_raw(operand, &(struct sheet){run, 1, 0}, values);
        else if (is_integer(operand->type))
            write_integers(operand, &run, values);
        else
            write_floats(variant, operand, &run, values);
    }
}

void read_rows(const struct variant *variant, float *values, int64_t pitch, const struct operand *operand,
               int64_t offset, int64_t count, int64_t length) {
    if (!length)
        return;
    if (has_plain_rows(operand)) {
        variant->floats[operand->type].widen_rows(values, pitch, rows_at(operand, offset), count, length);
        return;
    }
    int64_t row = 0;
    // Short rows of blocks, such as a cache's heads, cannot afford a run's tests.
    if (is_quantised(operand->type) && length <= SPAN && length % PADDING == 0 &&
        offset % type_info(operand->type)->block == 0) {
        struct rows rows = rows_at(operand, offset);
        int64_t within = count;
        while (within > 0 && !span_lies_within(operand, rows.at + (within - 1) * rows.pitch))
            within--;
        for (; row < within; row++) {
            prefetch_rows((struct rows){rows.at + (row + ROWS_AHEAD) * rows.pitch, 0}, 1, 2L * CACHE_LINE);
            variant->blocks[operand->type].decode(values + row * pitch, rows.at + row * rows.pitch, length);
        }
    }
    for (; row < count; row++)
        read_floats(variant, values + row * pitch, operand,
                    &(struct run){offset + row * operand->stride[1], operand->stride[0], length});
}
