// Conversions and products for F32, F16 and BF16. All arithmetic is F32.
#ifndef SINTER_CPU_SIMD_FLOATS_H
#define SINTER_CPU_SIMD_FLOATS_H

#define FLOAT_TYPES(X) X(SINTER_F32) X(SINTER_F16) X(SINTER_BF16)

INLINE int64_t float_bytes(sinter_type type) {
    return type == SINTER_F32 ? 4 : 2;
}

INLINE floats widen_vector(const uint8_t *row, int64_t index, sinter_type type) {
    const uint8_t *at = row + index * float_bytes(type);
    return type == SINTER_F32 ? load_floats(at) : type == SINTER_F16 ? widen_f16(at) : (floats)(widen_words(at) << 16);
}

// The row's elements from `index` to `end`, fewer than a vector, and then zeros.
INLINE floats widen_last(const uint8_t *row, int64_t index, int64_t end, sinter_type type) {
    uint8_t last[VECTOR_BYTES] = {0};
    memcpy(last, row + index * float_bytes(type), (size_t)((end - index) * float_bytes(type)));
    return widen_vector(last, 0, type);
}

INLINE void narrow_vector(uint8_t *at, floats values, sinter_type type) {
    if (type == SINTER_F16) {
        narrow_f16(at, values);
        return;
    }
    lanes bits = (lanes)values, is_nan = (lanes)((ints)(bits & INT32_MAX) > bits_of(INFINITY));
    lanes rounded = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    narrow_words(at, (is_nan & (bits >> 16 | 0x40)) | (~is_nan & rounded));
}

INLINE void widen(float *values, const uint8_t *from, int64_t count, sinter_type type) {
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        store_floats(values + i, widen_vector(from, i, type));
    for (; i < count; i++) {
        if (type == SINTER_F32) {
            memcpy(values + i, from + 4 * i, 4);
            continue;
        }
        uint16_t word;
        memcpy(&word, from + 2 * i, 2);
        values[i] = type == SINTER_F16 ? f16_to_f32(word) : bf16_to_f32(word);
    }
}

INLINE void narrow(uint8_t *to, const float *values, int64_t count, sinter_type type) {
    if (type == SINTER_F32) {
        memcpy(to, values, (size_t)count * sizeof *values);
        return;
    }
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        narrow_vector(to + 2 * i, load_floats(values + i), type);
    for (; i < count; i++) {
        uint16_t word = type == SINTER_F16 ? f32_to_f16(values[i]) : f32_to_bf16(values[i]);
        memcpy(to + 2 * i, &word, 2);
    }
}

INLINE void dot_float_rows(float *dots, struct rows weights, int64_t count, int64_t depth, const float *input,
                           sinter_type type) {
    enum { ROWS = 4 };
    int64_t ahead = ROWS * weights.pitch * (depth < 512 ? 4 : 1);
    for (int64_t row = 0, taken = 0; row < count; row += taken) {
        taken = count - row < ROWS ? 1 : ROWS;
        const uint8_t *first = weights.at + row * weights.pitch;
        int64_t pitch = taken == 1 ? 0 : weights.pitch, k = 0;
        floats sums[ROWS] = {0};
        for (; k + LANES <= depth; k += LANES) {
            floats x = load_floats(input + k);
            UNROLL
            for (int r = 0; r < ROWS; r++) {
                __builtin_prefetch(first + r * pitch + ahead + k * float_bytes(type), 0, 2);
                sums[r] = multiply_add(widen_vector(first + r * pitch, k, type), x, sums[r]);
            }
        }
        if (k < depth) {
            UNROLL
            for (int r = 0; r < ROWS; r++)
                sums[r] = multiply_add(widen_last(first + r * pitch, k, depth, type), load_floats(input + k), sums[r]);
        }
        piece_floats four = sum_pieces(sum_float_lanes(sums[0], sums[1], sums[2], sums[3]));
        if (taken == ROWS)
            memcpy(dots + row, &four, sizeof four);
        else
            dots[row] = four[0];
    }
}

INLINE void add_row_vectors(float *sums, struct rows rows, int64_t count, int64_t first, const float *factors,
                            int vectors, sinter_type type) {
    floats held[8];
    UNROLL
    for (int64_t v = 0; v < vectors; v++)
        held[v] = load_floats(sums + first + v * LANES);
    for (int64_t row = 0; row < count; row++, rows.at += rows.pitch) {
        UNROLL
        for (int64_t v = 0; v < vectors; v++)
            held[v] = multiply_add(widen_vector(rows.at, first + v * LANES, type), repeat_float(factors[row]), held[v]);
    }
    UNROLL
    for (int64_t v = 0; v < vectors; v++)
        store_floats(sums + first + v * LANES, held[v]);
}

INLINE void add_rows(float *sums, struct rows rows, int64_t count, int64_t length, const float *factors,
                     sinter_type type) {
    int64_t i = 0;
    UNROLL
    for (int vectors = 8; vectors > 0; vectors /= 2)
        for (; i + (int64_t)vectors * LANES <= length; i += (int64_t)vectors * LANES)
            add_row_vectors(sums, rows, count, i, factors, vectors, type);
    for (int64_t row = 0; i < length && row < count; row++)
        store_floats(sums + i, multiply_add(widen_last(rows.at + row * rows.pitch, i, length, type),
                                            repeat_float(factors[row]), load_floats(sums + i)));
}

#define X(type)                                                                                                       \
    static void widen_##type(float *values, const void *from, int64_t count) {                                        \
        widen(values, from, count, type);                                                                             \
    }                                                                                                                 \
    static void narrow_##type(void *to, const float *values, int64_t count) {                                         \
        narrow(to, values, count, type);                                                                              \
    }                                                                                                                 \
    static void dot_rows_##type(float *dots, struct rows weights, int64_t count, int64_t depth, const float *input) { \
        dot_float_rows(dots, weights, count, depth, input, type);                                                     \
    }                                                                                                                 \
    static void add_rows_##type(float *sums, struct rows rows, int64_t count, int64_t length, const float *factors) { \
        add_rows(sums, rows, count, length, factors, type);                                                           \
    }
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
    _Pragma("GCC unroll 2") for (int64_t k = 0; k < depth; k++, panel += PANEL_ROWS, input.at += input.step) {
        UNROLL
        for (int c = 0; c < columns; c++) {
            floats x = repeat_float(input.at[c * input.pitch]);
            UNROLL
            for (int64_t v = 0; v < PANEL_VECTORS; v++)
                held[c][v] = multiply_add(load_floats(panel + v * LANES), x, held[c][v]);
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
