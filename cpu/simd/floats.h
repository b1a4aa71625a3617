// Conversions and products for the plain float types. All arithmetic is F32.
#ifndef SINTER_CPU_SIMD_FLOATS_H
#define SINTER_CPU_SIMD_FLOATS_H

enum { LONG_RUN = 1024 };

INLINE int64_t float_bytes(sinter_type type) {
#define X(id, name, bytes, ...) type == SINTER_##id ? (bytes):
    return FLOAT_TYPES(X) 0;
#undef X
}

INLINE floats widen_bf16(const uint8_t *at) {
    return (floats)(widen_words(at) << 16);
}

// Widens E4M3 through F16, whose exponent bias is 8 greater. A carry out of the NaN code fills up the exponent.
INLINE floats widen_f8_e4m3(const uint8_t *at) {
    int8_t __attribute__((vector_size(LANES))) codes;
    memcpy(&codes, at, sizeof codes);
    typedef uint16_t halves __attribute__((vector_size(2 * LANES)));
    halves bits = __builtin_convertvector(codes, halves) << 7, magnitude = bits & 0x3f80;
    bits = (bits & 0xbf80) | ((magnitude + 0x80) & 0x4000);
    return widen_f16(&bits) * 0x1p8F;
}

INLINE floats widen_vector(const uint8_t *row, int64_t index, sinter_type type) {
    const uint8_t *at = row + index * float_bytes(type);
#define X(id, name, ...) type == SINTER_##id ? widen_##name(at):
    return NARROW_FLOAT_TYPES(X) load_floats(at);
#undef X
}

// The row's elements from `index` to `end`, fewer than a vector, and then zeros.
INLINE floats widen_last(const uint8_t *row, int64_t index, int64_t end, sinter_type type) {
    uint8_t last[VECTOR_BYTES] = {0};
    memcpy(last, row + index * float_bytes(type), (size_t)((end - index) * float_bytes(type)));
    return widen_vector(last, 0, type);
}

INLINE void narrow_bf16(uint8_t *at, floats values) {
    lanes bits = (lanes)values, is_nan = (lanes)(values != values); // NOLINT(misc-redundant-expression)
    narrow_words(at, ((bits + (~is_nan & (0x7fff + (bits >> 16 & 1)))) | (is_nan & 0x400000)) >> 16);
}

INLINE void narrow_vector(uint8_t *at, floats values, sinter_type type) {
    if (type == SINTER_F16)
        narrow_f16(at, values);
    else
        narrow_bf16(at, values);
}

INLINE void widen(float *values, const uint8_t *from, int64_t count, sinter_type type) {
    int64_t i = 0, line = CACHE_LINE / float_bytes(type);
    // A long run is a tile, and memory should not stand idle while the other steps work on it.
    for (; count >= LONG_RUN && i + line < count; i += line) {
        __builtin_prefetch(from + (i + count) * float_bytes(type), 0, 2);
        UNROLL
        for (int64_t j = 0; j < line; j += LANES)
            store_floats(values + i + j, widen_vector(from, i + j, type));
    }
    for (; i + LANES < count; i += LANES)
        store_floats(values + i, widen_vector(from, i, type));
    // The last vector may overlap the one before.
    if (count >= LANES)
        store_floats(values + count - LANES, widen_vector(from, count - LANES, type));
    for (i = 0; count < LANES && i < count; i++)
        values[i] = float_load(type, from + i * float_bytes(type));
}

INLINE void narrow(uint8_t *to, const float *values, int64_t count, sinter_type type) {
    if (type == SINTER_F32) {
        memcpy(to, values, (size_t)count * sizeof *values);
        return;
    }
    bool by_vectors = (type == SINTER_F16 || type == SINTER_BF16) && count >= LANES;
    int64_t before_last = by_vectors ? count - LANES : 0;
    _Pragma("GCC unroll 2") for (int64_t i = 0; i < before_last; i += LANES)
        narrow_vector(to + 2 * i, load_floats(values + i), type);
    if (by_vectors)
        narrow_vector(to + 2 * (count - LANES), load_floats(values + count - LANES), type);
    for (int64_t i = 0; !by_vectors && i < count; i++)
        float_store(type, to + i * float_bytes(type), values[i]);
}

// The prefetch distance: far enough down the rows to hide memory's latency.
INLINE int64_t bytes_ahead(struct rows rows, int64_t length, int taken) {
    return rows.pitch * (length <= 512 ? 16 : taken);
}

// With fewer columns than the tile, the last is used again, and its extra results are dropped.
INLINE const float *column_at(const struct columns *columns, int c) {
    return columns->at + min64(c, columns->count - 1) * columns->pitch;
}

// The tile is four rows by up to three columns, or some rows by four columns. A dot has the same bits in each.
INLINE void dot_tile(float *dots, int64_t pitch, struct rows weights, int taken, int64_t depth,
                     const struct columns *input, int rows, int columns, sinter_type type) {
    floats sums[4 * FEW_COLUMNS] = {0};
    int64_t ahead = bytes_ahead(weights, depth, rows), k = 0;
    weights.pitch = taken == 1 ? 0 : weights.pitch;
#define ADD_PRODUCTS(widened)                                                                                     \
    UNROLL                                                                                                        \
    for (int r = 0; r < rows; r++) {                                                                              \
        const uint8_t *row = weights.at + r * weights.pitch;                                                      \
        floats w = widened;                                                                                       \
        __builtin_prefetch(row + ahead + k * float_bytes(type));                                                  \
        UNROLL                                                                                                    \
        for (int c = 0; c < columns; c++)                                                                         \
            sums[r * columns + c] = multiply_add(w, load_floats(column_at(input, c) + k), sums[r * columns + c]); \
    }
    for (; k + LANES <= depth; k += LANES) {
        ADD_PRODUCTS(widen_vector(row, k, type))
    }
    if (k < depth) {
        ADD_PRODUCTS(widen_last(row, k, depth, type))
    }
#undef ADD_PRODUCTS
    UNROLL
    for (int i = 0; i < rows * columns; i += 4) {
        piece_floats four = sum_pieces(sum_float_lanes(sums[i], sums[i + 1], sums[i + 2], sums[i + 3]));
        UNROLL
        for (int j = 0; j < 4; j++)
            if ((i + j) / columns < taken && (i + j) % columns < input->count)
                dots[(i + j) % columns * pitch + (i + j) / columns] = four[j];
    }
}

INLINE void dot_tiles(float *dots, int64_t pitch, struct rows weights, int64_t count, int64_t depth,
                      struct columns input, int rows, int columns, sinter_type type) {
    for (int taken = 0; count > 0; count -= taken, dots += taken, weights.at += taken * weights.pitch) {
        taken = count < rows ? 1 : rows;
        dot_tile(dots, pitch, weights, taken, depth, &input, rows, columns, type);
    }
}

INLINE void add_tile(float *sums, int64_t pitch, struct rows rows, int64_t count, int64_t ahead,
                     const struct columns *factors, int vectors, int columns, sinter_type type) {
    floats held[FEW_COLUMNS][2 * PANEL_VECTORS];
    UNROLL
    for (int c = 0; c < columns; c++) {
        UNROLL
        for (int64_t v = 0; v < vectors; v++)
            held[c][v] = load_floats(sums + min64(c, factors->count - 1) * pitch + v * LANES);
    }
    for (int64_t row = 0; row < count; row++, rows.at += rows.pitch) {
        UNROLL
        for (int64_t v = 0; v < vectors; v++) {
            if (v * LANES * float_bytes(type) % CACHE_LINE == 0)
                __builtin_prefetch(rows.at + ahead + v * LANES * float_bytes(type));
            floats values = widen_vector(rows.at, v * LANES, type);
            UNROLL
            for (int c = 0; c < columns; c++)
                held[c][v] = multiply_add(values, repeat_float(column_at(factors, c)[row]), held[c][v]);
        }
    }
    UNROLL
    for (int c = 0; c < columns; c++) {
        UNROLL
        for (int64_t v = 0; v < vectors; v++)
            store_floats(sums + min64(c, factors->count - 1) * pitch + v * LANES, held[c][v]);
    }
}

INLINE void add_tiles(float *sums, int64_t pitch, struct rows rows, int64_t count, int64_t length,
                      struct columns factors, int most_vectors, int columns, sinter_type type) {
    int64_t i = 0, ahead = bytes_ahead(rows, length, 1);
    UNROLL
    for (int vectors = most_vectors; vectors > 0; vectors /= 2)
        for (; i + (int64_t)vectors * LANES <= length; i += (int64_t)vectors * LANES)
            add_tile(sums + i, pitch, (struct rows){rows.at + i * float_bytes(type), rows.pitch}, count, ahead,
                     &factors, vectors, columns, type);
    for (int64_t row = 0; i < length && row < count; row++) {
        floats values = widen_last(rows.at + row * rows.pitch, i, length, type);
        for (int c = 0; c < factors.count; c++) {
            float *at = sums + c * pitch + i;
            store_floats(at, multiply_add(values, repeat_float(column_at(&factors, c)[row]), load_floats(at)));
        }
    }
}

#define FLOAT_KERNELS(type)                                                                                        \
    static void widen_##type(float *values, const void *from, int64_t count) {                                     \
        widen(values, from, count, type);                                                                          \
    }                                                                                                              \
    static void widen_rows_##type(float *values, int64_t pitch, struct rows from, int64_t count, int64_t length) { \
        for (int64_t row = 0; row < count; row++)                                                                  \
            widen(values + row * pitch, from.at + row * from.pitch, length, type);                                 \
    }                                                                                                              \
    static void narrow_##type(void *to, const float *values, int64_t count) {                                      \
        narrow(to, values, count, type);                                                                           \
    }                                                                                                              \
    static void dot_rows_##type(float *dots, int64_t pitch, struct rows weights, int64_t count, int64_t depth,     \
                                const struct columns *input) {                                                     \
        if (input->count == 1)                                                                                     \
            dot_tiles(dots, pitch, weights, count, depth, *input, 4, 1, type);                                     \
        else if (input->count == 2)                                                                                \
            dot_tiles(dots, pitch, weights, count, depth, *input, 4, 2, type);                                     \
        else if (input->count == 3)                                                                                \
            dot_tiles(dots, pitch, weights, count, depth, *input, 4, 3, type);                                     \
        else                                                                                                       \
            dot_tiles(dots, pitch, weights, count, depth, *input, PANEL_VECTORS, FEW_COLUMNS, type);               \
    }                                                                                                              \
    static void add_rows_##type(float *sums, int64_t pitch, struct rows rows, int64_t count, int64_t length,       \
                                const struct columns *factors) {                                                   \
        if (factors->count == 1)                                                                                   \
            add_tiles(sums, pitch, rows, count, length, *factors, 2 * PANEL_VECTORS, 1, type);                     \
        else                                                                                                       \
            add_tiles(sums, pitch, rows, count, length, *factors, PANEL_VECTORS, FEW_COLUMNS, type);               \
    }
#define X(id, ...) FLOAT_KERNELS(SINTER_##id)
FLOAT_TYPES(X)
#undef X

static void transpose(float *to, int64_t to_pitch, const float *from, int64_t from_pitch, int64_t rows,
                      int64_t length) {
    for (int64_t row = 0; row < rows; row += LANES) {
        for (int64_t k = 0; k < length; k += 4) {
            lanes four[4];
            UNROLL
            for (int j = 0; j < 4; j++)
                four[j] = (lanes)load_pieces((const uint8_t *)(from + (row + j) * from_pitch + k),
                                             4 * from_pitch * (int64_t)sizeof *from);
            transpose_pieces(four);
            UNROLL
            for (int j = 0; j < 4; j++)
                store_lanes(to + (k + j) * to_pitch + row, four[j]);
        }
    }
}

INLINE void multiply_float_tile(float *sums, int64_t pitch, const float *panel, int64_t depth, struct columns input,
                                int columns) {
    floats held[FLOAT_COLUMNS][PANEL_VECTORS];
    UNROLL
    for (int c = 0; c < columns; c++) {
        UNROLL
        for (int64_t v = 0; v < PANEL_VECTORS; v++)
            held[c][v] = load_floats(sums + c * pitch + v * LANES);
    }
    // Columns lie too far apart for the processor to fetch the next tile's by itself. Asking for them a line at a time
    // hides the wait behind the multiplies.
    bool fetches = input.step == 1 && input.pitch > depth && input.count > columns;
    int64_t at_once = fetches ? CACHE_LINE / (int64_t)sizeof(float) : depth;
    for (int64_t left = depth; left > 0; left -= at_once) {
        const float *next = input.at + columns * input.pitch;
        UNROLL
        for (int c = 0; c < columns; c++, next += input.pitch)
            __builtin_prefetch(next);
        _Pragma("GCC unroll 2") for (int64_t k = min64(left, at_once); k > 0;
                                     k--, panel += PANEL_ROWS, input.at += input.step) {
            UNROLL
            for (int c = 0; c < columns; c++) {
                floats x = repeat_float(input.at[c * input.pitch]);
                UNROLL
                for (int64_t v = 0; v < PANEL_VECTORS; v++)
                    held[c][v] = multiply_add(load_floats(panel + v * LANES), x, held[c][v]);
            }
        }
    }
    UNROLL
    for (int c = 0; c < columns; c++) {
        UNROLL
        for (int64_t v = 0; v < PANEL_VECTORS; v++)
            store_floats(sums + c * pitch + v * LANES, held[c][v]);
    }
}

static void multiply_floats(float *sums, int64_t pitch, const float *panel, int64_t depth, struct columns input) {
    const int widths[] = {FLOAT_COLUMNS, 4, 2, 1};
    UNROLL
    for (int w = 0; w < COUNT_OF(widths); w++) {
        for (; input.count >= widths[w]; input.count -= widths[w]) {
            multiply_float_tile(sums, pitch, panel, depth, input, widths[w]);
            sums += widths[w] * pitch;
            input.at += widths[w] * input.pitch;
        }
    }
}

#endif
