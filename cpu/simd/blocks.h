// Products with quantised weights. The input is 8-bit, with an F32 scale for each 32 values. Each group's dot is an
// exact integer, and the sum over groups is F32.
//
// A dot need not be converted: it starts from the bits of ANCHOR, so that read as a float it is ANCHOR + dot. One fused
// multiply-add then applies the input's scale and takes ANCHOR off again, exactly, as the scale is cut to 22 bits.
// That scale is kept times UNIT, so that sums cannot overflow before the weights' scales apply.
#ifndef SINTER_CPU_SIMD_BLOCKS_H
#define SINTER_CPU_SIMD_BLOCKS_H

#include "cpu/simd/formats.h"
#include "cpu/simd/level_formats.h"

#include <float.h>

#define ANCHOR ROUNDER
#define UNIT 0x1p-17F
enum {
    INPUT_GROUP = 32,
    STREAMS = 4, // places at which a mat-vec reads its weights at once: a core reads several faster than one
};

// Runs a statement for each i below count, as unrolled as the format asks.
// NOLINTBEGIN(bugprone-macro-parentheses,bugprone-branch-clone): the branches differ in their pragmas
#define REPEAT(format, i, count, statement)                   \
    do {                                                      \
        int i = 0;                                            \
        if ((format).unrolled) {                              \
            UNROLL                                            \
            for (; (i) < (count); (i)++)                      \
                statement;                                    \
        } else {                                              \
            KEEP_LOOP for (; (i) < (count); (i)++) statement; \
        }                                                     \
    } while (0)
// NOLINTEND(bugprone-macro-parentheses,bugprone-branch-clone)

INLINE int span_quads(struct format format) {
    return SPAN / 4 / format.group;
}

INLINE int64_t span_bytes(struct format format) {
    return (int64_t)SPAN / format.block * format.bytes;
}

INLINE int weight_offset(struct format format) {
    return format.bits == 8 ? BYTE_OFFSET : 0;
}

INLINE bytes dot_operand(bytes quants, struct format format) {
    return quants + (uint8_t)weight_offset(format);
}

INLINE floats scaled_dots(ints dots, floats scale, floats drop) {
    return HAS_FUSED_MULTIPLY_ADD ? multiply_add((floats)dots, scale, drop) : ((floats)dots - ANCHOR) * scale;
}

// Returns the scale, times UNIT. Magnitudes are compared as integers, so that a NaN wins and reaches every dot.
static float quantise_group(int8_t *restrict quants, const float *restrict values) {
    int32_t largest = 0;
    for (int i = 0; i < INPUT_GROUP; i++) {
        int32_t magnitude = (int32_t)(f32_bits(values[i]) & INT32_MAX);
        largest = magnitude > largest ? magnitude : largest;
    }
    float scale = f32_from_bits(f32_bits(f32_from_bits((uint32_t)largest) * (1.0F / LARGEST_INPUT)) & ~3U);
    scale = scale < FLT_MIN ? FLT_MIN : scale;
    float inverse = 1 / scale;
    for (int i = 0; i < INPUT_GROUP; i++)
        quants[i] = (int8_t)f32_bits(values[i] * inverse + ROUNDER);
    return largest ? scale * UNIT : 0;
}

struct halves {
    int low, high;
};

// The sums of the first two quants of every four, and of the last two.
INLINE struct halves sum_halves(const int8_t *quants, int count) {
    typedef int16_t pairs __attribute__((vector_size(PIECE_BYTES)));
    typedef uint16_t words __attribute__((vector_size(PIECE_BYTES)));
    typedef uint32_t fours __attribute__((vector_size(PIECE_BYTES)));
    pairs sums = {0}, both;
    UNROLL
    for (int first = 0; first < count; first += PIECE_BYTES) {
        memcpy(&both, quants + first, sizeof both);
        sums += (both >> 8) + ((pairs)((words)both << 8) >> 8);
    }
    fours all = (fours)sums;
    sums += (pairs)(fours){all[2], all[3], all[0], all[1]};
    all = (fours)sums;
    sums += (pairs)(fours){all[1], all[0], all[3], all[2]};
    return (struct halves){sums[0], sums[1]};
}

INLINE void quantise_span(struct input_span *span, const float *values, int64_t count, int group, int zero) {
    float scale = 0;
    if (count < SPAN)
        memset(span->quants, 0, sizeof span->quants);
    for (int64_t first = 0, g = 0; first < SPAN; first += group, g++) {
        if (first % INPUT_GROUP == 0)
            scale = first < count ? quantise_group(span->quants + first, values + first) : 0;
        struct halves halves = sum_halves(span->quants + first, group);
        int sum = halves.low + halves.high;
        struct input_quad *quad = &span->quads[g / 4];
        quad->start[g % 4] = (int32_t)f32_bits(ANCHOR) - zero * sum;
        quad->scale[g % 4] = scale;
        quad->drop[g % 4] = -ANCHOR * scale;
        quad->sum[g % 4] = (float)-sum * scale;
        if (zero) {
            quad->pair_starts[g % 4][0] = (int16_t)(-zero * halves.low);
            quad->pair_starts[g % 4][1] = (int16_t)(-zero * halves.high);
        }
    }
}

static __attribute__((noinline)) void quantise_for(struct input_span *span, const float *values, int64_t count,
                                                   int group, int zero) {
    if (group == INPUT_GROUP)
        quantise_span(span, values, count, INPUT_GROUP, zero);
    else
        quantise_span(span, values, count, PIECE_BYTES, zero);
}

INLINE void quantise(struct input_span *span, const float *values, int64_t count, struct format format) {
    quantise_for(span, values, count, format.group, format.zero + weight_offset(format));
}

// Every piece unpacks the same row, and only the first is used.
INLINE void decode(float *restrict values, const uint8_t *blocks, int64_t count, unpacker *unpack,
                   struct format format) {
    int quads = (int)divide_up(min64(count, SPAN), 4L * format.group);
    KEEP_LOOP
    for (int index = 0; index < quads; index++) {
        struct quad quad;
        unpack(&quad, (struct rows){blocks, 0}, index);
        UNROLL
        for (int run = 0; run < 4 * format.group / PIECE_BYTES; run++) {
            if (index * 4L * format.group + (int64_t)run * PIECE_BYTES >= count)
                return;
            int g = run * PIECE_BYTES / format.group;
            floats scale = repeat_float(quad.scales[g]);
            floats minimum = repeat_float(format.has_minimums ? quad.minimums[g] : 0);
            UNROLL
            for (unsigned first = 0; first < PIECE_BYTES; first += LANES, values += LANES) {
                const lanes own = {FOR_PIECES(PICKS, 0, 1, 2, 3)};
                ints quants = (ints)look_up(quad.quants[run], (bytes)((own + first) << 24 | 0x808080U)) >> 24;
                store_floats(values, scale * to_floats(quants - format.zero) - minimum);
            }
        }
    }
}

// Mat-vec ---------------------------------------------------------------------------------------------------------

_Static_assert(DOT_QUADS <= 2 && DOT_QUADS <= STREAMS / PIECES, "too many quads at once");

// The bound is constant because Clang does not finish unrolling a loop whose bound it learns only by inlining.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define EACH_QUAD(q, count, statement)      \
    do {                                    \
        UNROLL                              \
        for (int q = 0; q < DOT_QUADS; q++) \
            if (q < (count))                \
                statement;                  \
    } while (0)
// NOLINTEND(bugprone-macro-parentheses)

INLINE struct rows vector_rows(struct rows rows, int64_t vector) {
    return (struct rows){rows.at + vector * PIECES * rows.pitch, rows.pitch};
}

// How many quads a mat-vec takes at once, so that one's multiplies hide the latency of another's. Quads of short groups
// lie along one vector of rows, as they share bytes of the weights. Others lie across vectors, and share the input.
struct tiling {
    int across, along;
};

INLINE struct tiling tiling_of(struct format format) {
    int quads = format.unrolled ? DOT_QUADS : 1;
    return format.group == PIECE_BYTES ? (struct tiling){1, quads} : (struct tiling){quads, 1};
}

INLINE void prefetch_span(struct rows span, struct format format) {
    UNROLL
    for (int p = 0; p < PIECES; p++) {
        UNROLL
        for (int64_t byte = 0; byte < span_bytes(format); byte += CACHE_LINE)
            __builtin_prefetch(span.at + p * span.pitch + PREFETCH_BYTES + byte);
    }
}

INLINE floats add_quad(floats sums, const struct dot dots[4], const struct quad *quad, const struct input_quad *terms,
                       struct format format) {
    int largest = format.group / 4 * ((1 << format.bits) - 1) * LARGEST_INPUT;
    ints anchored = sum_quads(dots[0].total, dots[1].total, dots[2].total, dots[3].total, largest) +
                    (ints)repeat_piece(terms->start);
    floats scaled = scaled_dots(anchored, (floats)repeat_piece(terms->scale), (floats)repeat_piece(terms->drop));
    sums = multiply_add(scaled, quad->scales, sums);
    if (format.has_minimums)
        sums = multiply_add((floats)repeat_piece(terms->sum), quad->minimums, sums);
#if defined(__x86_64__)
    // Without this barrier, compilers put the work off until registers spill.
    if (DOT_QUADS > 1)
        __asm__ volatile("" : "+x"(sums));
#endif
    return sums;
}

INLINE void dot_quads(floats *sums, struct tiling tiling, struct rows weights, const struct input_span *input,
                      int index, unpacker *unpack, struct format format) {
    struct quad quads[DOT_QUADS];
    struct dot dots[DOT_QUADS][4] = {0};
    int count = tiling.across * tiling.along, steps = format.group / PIECE_BYTES;
    // A second vector's prefetches wait until here: many at once would hold up the arithmetic.
    if (tiling.across > 1 && index == 1)
        prefetch_span(vector_rows(weights, 1), format);
#define VECTOR(q) ((q) % tiling.across)
#define INDEX(q) (index + (q) / tiling.across)
    EACH_QUAD(q, count, unpack(&quads[q], vector_rows(weights, VECTOR(q)), INDEX(q)));
    UNROLL
    for (int g = 0; g < 4; g++) {
        UNROLL
        for (int step = 0; step < steps; step++) {
            int run = g * steps + step;
            EACH_QUAD(q, count,
                      dots[q][g] =
                          dot_add(dots[q][g], dot_operand(quads[q].quants[run], format),
                                  repeat_piece(&input->quants[INDEX(q) * 4 * format.group + run * PIECE_BYTES]),
                                  format.bits, step, steps));
        }
    }
    EACH_QUAD(q, count,
              sums[VECTOR(q)] = add_quad(sums[VECTOR(q)], dots[q], &quads[q], &input->quads[INDEX(q)], format));
#undef VECTOR
#undef INDEX
}

// The last `count` values of rows that end within a span. A part of a quad is copied out and filled up with zeros.
INLINE floats dot_tail(floats sums, struct rows weights, int64_t count, const struct input_span *input,
                       unpacker *unpack, struct format format) {
    uint8_t ragged[PIECES][MAX_SPAN_BYTES];
    int64_t quad_values = 4 * (int64_t)format.group, quad_bytes = quad_values / format.block * format.bytes;
    if (format.block < quad_values && count % quad_values) {
        for (int p = 0; p < PIECES; p++) {
            memset(ragged[p] + count / quad_values * quad_bytes, 0, (size_t)quad_bytes);
            for (int64_t b = 0; b < count / format.block; b++)
                memcpy(ragged[p] + b * format.bytes, weights.at + p * weights.pitch + b * format.bytes,
                       (size_t)format.bytes);
        }
        weights = (struct rows){ragged[0], MAX_SPAN_BYTES};
    }
    for (int index = 0; index * quad_values < count; index++)
        dot_quads(&sums, (struct tiling){1, 1}, weights, input, index, unpack, format);
    return sums;
}

// Dots `vectors` * PIECES rows, which lie rows.pitch apart. Their dots go `apart` floats apart.
INLINE void dot_streams(float *dots, int64_t apart, struct rows rows, int vectors, int64_t depth,
                        const struct input_span *input, int64_t step, unpacker *unpack, struct format format) {
    struct tiling tiling = tiling_of(format);
    // A leftover row is computed in every vector at once, so the loop needs no special case.
    vectors = tiling.across == STREAMS / PIECES ? tiling.across : vectors;
    floats sums[STREAMS / PIECES] = {0};
    for (int64_t left = depth; left > 0; left -= SPAN, rows.at += span_bytes(format), input += step) {
        KEEP_LOOP
        for (int64_t v = 0; v < vectors; v += tiling.across) {
            struct rows span = vector_rows(rows, v);
            // Loading the input again costs less than keeping it on the stack for the next vector.
            if (tiling.along > 1)
                __asm__ volatile("" : "+r"(input));
            prefetch_span(span, format);
            if (format.block < SPAN && left < SPAN) {
                if (tiling.across > 1)
                    prefetch_span(vector_rows(span, 1), format);
                EACH_QUAD(i, tiling.across,
                          sums[v + i] = dot_tail(sums[v + i], vector_rows(span, i), left, input, unpack, format));
                continue;
            }
            REPEAT(format, turn, span_quads(format) / tiling.along,
                   dot_quads(sums + v, tiling, span, input, turn * tiling.along, unpack, format));
        }
    }
    for (int64_t v = 0; v < vectors; v++) {
        floats totals = sum_in_pieces(sums[v]) / UNIT;
        UNROLL
        for (int p = 0; p < PIECES; p++)
            dots[(v * PIECES + p) * apart] = totals[4 * p];
    }
}

// Each stream works through its own share of the rows. Rows left over go singly, in every piece at once.
INLINE void dot_block_rows(float *dots, struct rows weights, int64_t count, int64_t depth,
                           const struct input_span *input, int64_t step, unpacker *unpack, struct format format) {
    int64_t share = count / STREAMS;
    // No earlier span has prefetched the start of a stream.
    for (int64_t byte = 0; byte < min64(PREFETCH_BYTES, share * weights.pitch); byte += CACHE_LINE)
        for (int64_t stream = 0; stream < STREAMS; stream++)
            __builtin_prefetch(weights.at + stream * share * weights.pitch + byte);
    for (int64_t turn = 0; turn < share + count % STREAMS; turn++) {
        int64_t apart = turn < share ? share : 0, row = turn < share ? turn : turn + (STREAMS - 1) * share;
        dot_streams(dots + row, apart, (struct rows){weights.at + row * weights.pitch, apart * weights.pitch},
                    apart ? STREAMS / PIECES : 1, depth, input, step, unpack, format);
    }
}

// GEMM ------------------------------------------------------------------------------------------------------------

// A lane holds four neighbouring quants of one row, or that row's scale for one group.
// Where codes are kept, a scale's place has its code in each half.
struct block_panel {
    lanes quants[SPAN / 4][PANEL_VECTORS];
    lanes scales[SPAN / PIECE_BYTES][PANEL_VECTORS], minimums[SPAN / PIECE_BYTES][PANEL_VECTORS];
    lanes factors[PANEL_VECTORS];
};

#ifdef HAS_PAIR_SUMS
#define KEEPS_CODES(format) ((format).has_codes)
#else
#define KEEPS_CODES(format) false
#endif

INLINE void store_turned(lanes (*to)[PANEL_VECTORS], int vector, lanes a, lanes b, lanes c, lanes d) {
    lanes turned[4] = {a, b, c, d};
    transpose_pieces(turned);
    UNROLL
    for (int i = 0; i < 4; i++)
        to[i][vector] = turned[i];
}

#ifdef HAS_MATRIX_ADD
// Here a vector of the panel holds eight quants of each of two rows.
INLINE void store_quants(lanes (*to)[PANEL_VECTORS], int vector, lanes a, lanes b, lanes c, lanes d) {
    to[0][vector] = PICK(a, b, 0, 1, 4, 5);
    to[1][vector] = PICK(c, d, 0, 1, 4, 5);
    to[2][vector] = PICK(a, b, 2, 3, 6, 7);
    to[3][vector] = PICK(c, d, 2, 3, 6, 7);
}

// Takes two columns at a time, or one twice.
INLINE void dot_group(struct dot dots[][PANEL_VECTORS], const struct block_panel *panel, int g,
                      const struct input_span *input, int columns, struct format format) {
    UNROLL
    for (int c = 0; c < columns; c += 2) {
        const struct input_span *left = &input[c], *right = &input[c + 1 < columns ? c + 1 : c];
        int32_t left_start = left->quads[g / 4].start[g % 4], right_start = right->quads[g / 4].start[g % 4];
        ints start = {left_start, left_start, right_start, right_start};
        UNROLL
        for (int v = 0; v < PANEL_VECTORS; v++) {
            ints upper = start, lower = start;
            UNROLL
            for (int k = 0; k < format.group; k += 8) {
                int at = g * format.group + k;
                lanes x = load_lanes(&left->quants[at - k % 16]), y = load_lanes(&right->quants[at - k % 16]);
                bytes both = (bytes)(k % 16 ? PICK(x, y, 2, 3, 6, 7) : PICK(x, y, 0, 1, 4, 5));
                upper = matrix_add(upper, both, (bytes)panel->quants[at / 4][v]);
                lower = matrix_add(lower, both, (bytes)panel->quants[at / 4 + 1][v]);
            }
            dots[c][v].total = PICK(upper, lower, 0, 1, 4, 5);
            dots[c + 1][v].total = PICK(upper, lower, 2, 3, 6, 7);
        }
    }
}
_Static_assert(LANES == 4 && BLOCK_COLUMNS % 2 == 0, "a matrix is two rows by two columns");
#else
#define store_quants store_turned

INLINE void dot_group(struct dot dots[][PANEL_VECTORS], const struct block_panel *panel, int g,
                      const struct input_span *input, int columns, struct format format) {
    int steps = format.group / 4;
    UNROLL
    for (int c = 0; c < columns; c++) {
        UNROLL
        for (int v = 0; v < PANEL_VECTORS; v++)
            dots[c][v] = (struct dot){.total = (ints)repeat_lane(&input[c].quads[g / 4].start[g % 4])};
    }
    UNROLL
    for (int step = 0; step < steps; step++) {
        UNROLL
        for (int c = 0; c < columns; c++) {
            bytes four = (bytes)repeat_lane(&input[c].quants[g * format.group + 4 * step]);
            UNROLL
            for (int v = 0; v < PANEL_VECTORS; v++)
                dots[c][v] =
                    dot_add(dots[c][v], (bytes)panel->quants[g * steps + step][v], four, format.bits, step, steps);
        }
    }
}
#endif

INLINE void pack_quads(struct block_panel *panel, int v, struct rows weights, int index, unpacker *unpack,
                       struct format format) {
    int runs = 4 * format.group / PIECE_BYTES;
    // Piece p of q[j] is row 4p + j, so that transposing the pieces leaves the rows in order.
    struct quad q[4];
    REPEAT(format, j, 4, unpack(&q[j], (struct rows){weights.at + j * weights.pitch, 4 * weights.pitch}, index));
#define FOUR(field) (lanes) field(q[0]), (lanes)field(q[1]), (lanes)field(q[2]), (lanes)field(q[3])
#define QUANTS(quad) dot_operand((quad).quants[run], format)
#define SCALES(quad) ((quad).scales / UNIT)
#define CODES(quad) ((lanes)(quad).codes << 16 | ((lanes)(quad).codes & 0xffffU))
#define MINIMUMS(quad) ((quad).minimums / UNIT)
    REPEAT(format, run, runs, store_quants(&panel->quants[4 * (index * runs + run)], v, FOUR(QUANTS)));
    if (KEEPS_CODES(format))
        store_turned(&panel->scales[4 * index], v, FOUR(CODES));
    else
        store_turned(&panel->scales[4 * index], v, FOUR(SCALES));
    if (KEEPS_CODES(format) && index == 0)
        panel->factors[v] = (lanes)(PICK(PICK(q[0].factor, q[1].factor, 0, 5, 2, 3),
                                         PICK(q[2].factor, q[3].factor, 0, 1, 2, 7), 0, 1, 6, 7) /
                                    UNIT);
    if (format.has_minimums)
        store_turned(&panel->minimums[4 * index], v, FOUR(MINIMUMS));
}

INLINE void pack_blocks(struct block_panel *panel, struct rows weights, unpacker *unpack, struct format format) {
    for (int v = 0; v < PANEL_VECTORS; v++, weights.at += LANES * weights.pitch)
        REPEAT(format, index, span_quads(format), pack_quads(panel, v, weights, index, unpack, format));
}

// The integer dots fill the registers, so the float sums stay in memory.
INLINE void multiply_group(float *restrict sums, int64_t pitch, const struct block_panel *panel, int g,
                           const struct input_span *input, int columns, struct format format) {
    struct dot dots[BLOCK_COLUMNS][PANEL_VECTORS];
    dot_group(dots, panel, g, input, columns, format);
    UNROLL
    for (int c = 0; c < columns; c++) {
        const struct input_quad *terms = &input[c].quads[g / 4];
        floats scale = repeat_float(terms->scale[g % 4]), drop = repeat_float(terms->drop[g % 4]);
        floats input_sum = repeat_float(terms->sum[g % 4]);
        UNROLL
        for (int v = 0; v < PANEL_VECTORS; v++) {
            float *at = sums + c * pitch + (int64_t)v * LANES;
            floats sum =
                multiply_add(scaled_dots(dots[c][v].total, scale, drop), (floats)panel->scales[g][v], load_floats(at));
            store_floats(at, format.has_minimums ? multiply_add(input_sum, (floats)panel->minimums[g][v], sum) : sum);
        }
    }
}

INLINE void multiply_blocks(float *sums, int64_t pitch, const struct block_panel *panel, int64_t depth,
                            const struct input_span *input, int64_t columns, struct format format) {
    int groups = (int)depth / format.group;
    int64_t c = 0;
    for (; c + BLOCK_COLUMNS <= columns; c += BLOCK_COLUMNS)
        for (int g = 0; g < groups; g++)
            multiply_group(sums + c * pitch, pitch, panel, g, input + c, BLOCK_COLUMNS, format);
    for (; c < columns; c++)
        for (int g = 0; g < groups; g++)
            multiply_group(sums + c * pitch, pitch, panel, g, input + c, 1, format);
}

#ifdef HAS_PAIR_SUMS
#include "cpu/simd/coded.h"
#else
#define multiply_coded multiply_blocks
#endif

// Once weights are unpacked, only these fields of a format matter, so formats share the code.
#define MULTIPLY_NAME(block, bytes, group, bits, zero, has_minimums, ...) multiply_##group##_##bits##_##has_minimums
#define X(values, width, minimums)                                                                            \
    static void MULTIPLY_NAME(, , values, width, , minimums, )(float *sums, int64_t pitch, const void *panel, \
                                                               int64_t depth, const struct input_span *input, \
                                                               int64_t columns) {                             \
        multiply_blocks(sums, pitch, panel, depth, input, columns,                                            \
                        (struct format){.group = (values), .bits = (width), .has_minimums = (minimums)});     \
    }
PANEL_KINDS(X)
#undef X

#define X(type, unpack, ...)                                                                            \
    static void quantise_##type(struct input_span *span, const float *values, int64_t count) {          \
        quantise(span, values, count, (struct format){__VA_ARGS__});                                    \
    }                                                                                                   \
    static void dot_rows_##type(float *dots, struct rows weights, int64_t count, int64_t depth,         \
                                const struct input_span *input, int64_t step) {                         \
        dot_block_rows(dots, weights, count, depth, input, step, unpack, (struct format){__VA_ARGS__}); \
    }                                                                                                   \
    static void decode_##type(float *values, const uint8_t *blocks, int64_t count) {                    \
        decode(values, blocks, count, unpack, (struct format){__VA_ARGS__});                            \
    }                                                                                                   \
    static void pack_##type(void *panel, struct rows weights) {                                         \
        pack_blocks(panel, weights, unpack, (struct format){__VA_ARGS__});                              \
    }                                                                                                   \
    static void multiply_##type(float *sums, int64_t pitch, const void *panel, int64_t depth,           \
                                const struct input_span *input, int64_t columns) {                      \
        const struct format format = {__VA_ARGS__};                                                     \
        if (KEEPS_CODES(format))                                                                        \
            multiply_coded(sums, pitch, panel, depth, input, columns, format);                          \
        else                                                                                            \
            MULTIPLY_NAME(__VA_ARGS__)(sums, pitch, panel, depth, input, columns);                      \
    }
BLOCK_FORMATS(X)
#undef X

#endif
