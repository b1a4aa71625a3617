// The vector types of a variant, which defines LANES first. A vector is a row of 16-byte pieces, and data seldom
// crosses between them: most kernels give each piece a row of its own, so that one text fits every width.
//
// The variant then defines these, and includes kernels.h:
//   DOT_QUADS, PREFETCH_BYTES   quads that a mat-vec takes at once, 1 or 2, and how far ahead it prefetches weights
//   PANEL_VECTORS, BLOCK_COLUMNS, FLOAT_COLUMNS   a GEMM's tile of sums, which must fit the registers
//   BYTE_OFFSET                 what dot_add needs added to signed 8-bit weights: 0 or 128
//   load_pieces(at, pitch)      piece p from at + p * pitch; this and the next only if there are several pieces
//   repeat_piece(at)            the same 16 bytes in every piece
//   look_up(table, indices)     bytes of the same piece; an index of 128 or more gives 0
//   gather(table, indices)      a 32-bit entry for each lane
//   multiply_add(a, b, c)       which rounds only once if HAS_FUSED_MULTIPLY_ADD
//   widen_words(at), narrow_words(at, lanes)   LANES unsigned 16-bit integers
//   widen_f16(at), narrow_f16(at, floats), f16_in_lanes(lanes)   the last ignores each lane's upper half
//   dot_add(dot, weights, input, bits, step, steps)   adds four products to each lane, as step `step` of `steps`
//   sum_quads(a, b, c, d, largest)   in each piece, the sums of a, b, c and d; no lane is above `largest` in size
//   multiply_pairs(weights, input), scale_pairs(pairs, factors)   if HAS_PAIR_SUMS: each adds neighbouring products
//   matrix_add(sums, a, b)      if HAS_MATRIX_ADD: adds the dot of a's half i and b's half j to lane 2i + j of 4
#ifndef SINTER_CPU_SIMD_VECTORS_H
#define SINTER_CPU_SIMD_VECTORS_H

#include "cpu/variant.h"

#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 32")
// A short loop that is unrolled first may never be vectorised.
#define KEEP_LOOP _Pragma("GCC unroll 1")
// No turn of the loop reads what another writes.
#ifdef __clang__
#pragma clang diagnostic ignored "-Wpass-failed"
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

enum { PIECE_BYTES = 16, PIECES = LANES / 4, VECTOR_BYTES = 4 * LANES, LARGEST_INPUT = 127 };

typedef float floats __attribute__((vector_size(VECTOR_BYTES)));
typedef int32_t ints __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t lanes __attribute__((vector_size(VECTOR_BYTES)));
typedef int16_t shorts __attribute__((vector_size(VECTOR_BYTES)));
typedef uint8_t bytes __attribute__((vector_size(VECTOR_BYTES)));

// An integer dot product under way. After its last step, `total` holds all of it.
struct dot {
    ints total;
    shorts recent;
};

// Where products are summed in pairs to 16 bits, `recent` takes as many steps as cannot overflow it.
INLINE bool starts_short_run(int bits, int step) {
    int largest_weight = bits == 8 ? 128 : (1 << bits) - 1;
    return step % (INT16_MAX / (2 * largest_weight * LARGEST_INPUT)) == 0;
}

// X(piece, ...) for each piece, with commas between.
#if LANES == 4
#define FOR_PIECES(X, ...) X(0, __VA_ARGS__)
#elif LANES == 8
#define FOR_PIECES(X, ...) X(0, __VA_ARGS__), X(1, __VA_ARGS__)
#else
#define FOR_PIECES(X, ...) X(0, __VA_ARGS__), X(1, __VA_ARGS__), X(2, __VA_ARGS__), X(3, __VA_ARGS__)
#endif
#define SAME_IN_PIECE(piece, ...) __VA_ARGS__
#define EACH_PIECE(a, b, c, d) ((lanes){FOR_PIECES(SAME_IN_PIECE, a, b, c, d)})

// Picks four lanes within each piece: 0 to 3 from x, and 4 to 7 from y.
#define PICKED(piece, i) (4 * (piece) + (i) % 4 + (i) / 4 * LANES)
#define PICKS(piece, a, b, c, d) PICKED(piece, a), PICKED(piece, b), PICKED(piece, c), PICKED(piece, d)
#ifdef __clang__
#define PICK(x, y, ...) __builtin_shufflevector(x, y, FOR_PIECES(PICKS, __VA_ARGS__))
#else
#define PICK(x, y, ...) __builtin_shuffle(x, y, (ints){FOR_PIECES(PICKS, __VA_ARGS__)})
#endif
#define SPREAD(x, lane) PICK(x, x, lane, lane, lane, lane)

INLINE lanes load_lanes(const void *at) {
    lanes vector;
    memcpy(&vector, at, sizeof vector);
    return vector;
}

#if LANES == 4
INLINE bytes repeat_piece(const void *at) {
    return (bytes)load_lanes(at);
}

INLINE bytes load_pieces(const uint8_t *at, int64_t pitch) {
    (void)pitch;
    return repeat_piece(at);
}
#endif

INLINE floats load_floats(const void *at) {
    return (floats)load_lanes(at);
}

INLINE void store_lanes(void *at, lanes vector) {
    memcpy(at, &vector, sizeof vector);
}

INLINE void store_floats(void *at, floats vector) {
    store_lanes(at, (lanes)vector);
}

INLINE floats repeat_float(float value) {
    return (floats){FOR_PIECES(SAME_IN_PIECE, value, value, value, value)};
}

INLINE lanes repeat_lane(const void *at) {
    uint32_t value;
    memcpy(&value, at, sizeof value);
    return EACH_PIECE(value, value, value, value);
}

INLINE floats to_floats(ints vector) {
    return __builtin_convertvector(vector, floats);
}

// Within each piece, lane j of vector i changes places with lane i of vector j.
INLINE void transpose_pieces(lanes v[4]) {
    lanes low01 = PICK(v[0], v[1], 0, 4, 1, 5), high01 = PICK(v[0], v[1], 2, 6, 3, 7);
    lanes low23 = PICK(v[2], v[3], 0, 4, 1, 5), high23 = PICK(v[2], v[3], 2, 6, 3, 7);
    v[0] = PICK(low01, low23, 0, 1, 4, 5);
    v[1] = PICK(low01, low23, 2, 3, 6, 7);
    v[2] = PICK(high01, high23, 0, 1, 4, 5);
    v[3] = PICK(high01, high23, 2, 3, 6, 7);
}

// In each piece, lane j becomes the sum of vector j's four lanes.
#define DEFINE_SUM_LANES(name, type)                                              \
    INLINE type name(type a, type b, type c, type d) {                            \
        type first = PICK(a, b, 0, 4, 1, 5) + PICK(a, b, 2, 6, 3, 7);             \
        type second = PICK(c, d, 0, 4, 1, 5) + PICK(c, d, 2, 6, 3, 7);            \
        return PICK(first, second, 0, 1, 4, 5) + PICK(first, second, 2, 3, 6, 7); \
    }
DEFINE_SUM_LANES(sum_int_lanes, ints)
DEFINE_SUM_LANES(sum_float_lanes, floats)

// Every lane of a piece becomes the piece's sum.
INLINE floats sum_in_pieces(floats vector) {
    vector += PICK(vector, vector, 2, 3, 0, 1);
    return vector + PICK(vector, vector, 1, 0, 3, 2);
}

// Adds the pieces together.
typedef float piece_floats __attribute__((vector_size(PIECE_BYTES)));
INLINE piece_floats sum_pieces(floats vector) {
    union {
        floats whole;
        piece_floats pieces[PIECES];
    } parts = {vector};
    piece_floats sum = parts.pieces[0];
    UNROLL
    for (int p = 1; p < PIECES; p++)
        sum += parts.pieces[p];
    return sum;
}

INLINE float sum_vector(floats vector) {
    return sum_pieces(sum_in_pieces(vector))[0];
}

#endif
