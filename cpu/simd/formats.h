// The weight formats. Each is one function that unpacks four groups of values, and one line of BLOCK_FORMATS.
// Every piece of a vector holds a different row, so the functions read as if they handled 16 bytes of one row.
#ifndef SINTER_CPU_SIMD_FORMATS_H
#define SINTER_CPU_SIMD_FORMATS_H

// X(type, unpack, then the fields of struct format)
// clang-format off
#define BLOCK_FORMATS(X)                                     \
    X(SINTER_Q4_0, unpack_q4_0,  32,  18, 32, 4,  8, false)  \
    X(SINTER_Q5_0, unpack_q5_0,  32,  22, 32, 5, 16, false)  \
    X(SINTER_Q8_0, unpack_q8_0,  32,  34, 32, 8,  0, false)  \
    X(SINTER_Q4_K, unpack_q4_k, 256, 144, 32, 4,  0, true)   \
    X(SINTER_Q5_K, unpack_q5_k, 256, 176, 32, 5,  0, true)   \
    X(SINTER_Q6_K, unpack_q6_k, 256, 210, 16, 6, 32, false)
// clang-format on

// A weight is scale * (quant - zero) - minimum. Quants are unsigned, except that those of 8 bits are signed.
struct format {
    int block, bytes; // as in the type table, but known when compiling
    int group;        // values that share a scale: 16 or 32
    int bits, zero;
    bool has_minimums;
};

#define X(type, unpack, block, bytes, ...) _Static_assert(SPAN / (block) * (bytes) <= MAX_SPAN_BYTES, "span too large");
BLOCK_FORMATS(X)
#undef X

// Four groups: their quants in order, 16 to a vector, and a scale and minimum in each lane.
struct quad {
    bytes quants[8];
    floats scales, minimums;
};

// `span` is the start of SPAN values in each row, and `index` counts quads from there.
typedef void unpacker(struct quad *quad, struct rows span, int index);

INLINE bytes piece(struct rows rows, int offset) {
    return load_pieces(rows.at + offset, rows.pitch);
}

// Takes `width` bits of each byte, from bit `from`, and puts them at bit `to`.
INLINE bytes bit_field(bytes source, int from, int width, int to) {
    lanes moved = from > to ? (lanes)source >> (from - to) : (lanes)source << (to - from);
    return (bytes)(moved & ((1U << width) - 1) * 0x01010101U << to);
}

// Four bytes of each piece, starting at byte `first`, at bit `to` of a lane each.
INLINE ints bytes_to_lanes(bytes source, unsigned first, int to) {
    lanes indices = (EACH_PIECE(0, 1, 2, 3) + first) << to | (0x80808080U & ~(0xffU << to));
    return (ints)look_up(source, (bytes)indices);
}

// The F16 scales that start four neighbouring blocks.
INLINE floats leading_scales(struct rows rows, int first, int block_bytes) {
    lanes at[4];
    UNROLL
    for (int b = 0; b < 4; b++)
        at[b] = (lanes)piece(rows, first + b * (block_bytes - 4));
    lanes front = PICK(at[0], at[1], 0, 5, 2, 3), back = PICK(at[2], at[3], 0, 1, 2, 7);
    return f16_in_lanes(PICK(front, back, 0, 1, 6, 7));
}

// A block of 32: the scale, then 16 bytes whose low halves come first.
INLINE void unpack_q4_0(struct quad *quad, struct rows span, int index) {
    enum { BYTES = 18, NIBBLES = 2 };
    UNROLL
    for (int i = 0; i < 8; i++)
        quad->quants[i] = bit_field(piece(span, (4 * index + i / 2) * BYTES + NIBBLES), i % 2 * 4, 4, 0);
    quad->scales = leading_scales(span, 4 * index * BYTES, BYTES);
}

// As Q4_0, with the 32 fifth bits after the scale.
INLINE void unpack_q5_0(struct quad *quad, struct rows span, int index) {
    enum { BYTES = 22, FIFTH_BITS = 2, NIBBLES = 6 };
    const bytes own_bit = (bytes)EACH_PIECE(0x08040201, 0x80402010, 0x08040201, 0x80402010);
    UNROLL
    for (int i = 0; i < 8; i++) {
        int block = (4 * index + i / 2) * BYTES;
        lanes own_byte = (EACH_PIECE(0, 0, 1, 1) + (unsigned)(FIFTH_BITS + i % 2 * 2)) * 0x01010101U;
        bytes is_set = (bytes)((look_up(piece(span, block), (bytes)own_byte) & own_bit) == own_bit);
        quad->quants[i] = bit_field(piece(span, block + NIBBLES), i % 2 * 4, 4, 0) | (is_set & 16);
    }
    quad->scales = leading_scales(span, 4 * index * BYTES, BYTES);
}

INLINE void unpack_q8_0(struct quad *quad, struct rows span, int index) {
    enum { BYTES = 34, QUANTS = 2 };
    UNROLL
    for (int i = 0; i < 8; i++)
        quad->quants[i] = piece(span, (4 * index + i / 2) * BYTES + QUANTS + i % 2 * 16);
    quad->scales = leading_scales(span, 4 * index * BYTES, BYTES);
}

// The header of Q4_K and Q5_K is four lanes: two F16 factors; the first four scales; the first four minimums; and the
// low four bits of the other scales and minimums, whose top two bits lie above the first four's six.
INLINE void unpack_k_header(struct quad *quad, struct rows span, int index) {
    lanes header = (lanes)piece(span, 0), last = SPREAD(header, 3), first = SPREAD(header, 0);
    bytes low_bits = bit_field((bytes)PICK(last, last >> 4, 0, 1, 6, 3), 0, 4, 0);
    bytes six_bits = index ? low_bits | bit_field((bytes)header, 6, 2, 4) : bit_field((bytes)header, 0, 6, 0);
    floats factors = f16_in_lanes(PICK(first, first >> 16, 0, 5, 2, 3));
    quad->scales = SPREAD(factors, 0) * to_floats(bytes_to_lanes(six_bits, 4, 0));
    quad->minimums = SPREAD(factors, 1) * to_floats(bytes_to_lanes(six_bits, 8, 0));
}

// Run `run` of 16 values, where each 32 bytes hold two groups, the first in their low halves.
INLINE bytes k_nibbles(struct rows span, int offset, int run) {
    return bit_field(piece(span, offset + run / 4 * 32 + run % 2 * 16), run / 2 % 2 * 4, 4, 0);
}

INLINE void unpack_q4_k(struct quad *quad, struct rows span, int index) {
    enum { NIBBLES = 16 };
    UNROLL
    for (int i = 0; i < 8; i++)
        quad->quants[i] = k_nibbles(span, NIBBLES, 8 * index + i);
    unpack_k_header(quad, span, index);
}

// Bit g of each of 32 bytes is the fifth bit of a value in group g.
INLINE void unpack_q5_k(struct quad *quad, struct rows span, int index) {
    enum { FIFTH_BITS = 16, NIBBLES = 48 };
    UNROLL
    for (int i = 0; i < 8; i++)
        quad->quants[i] = k_nibbles(span, NIBBLES, 8 * index + i) |
                          bit_field(piece(span, FIFTH_BITS + i % 2 * 16), 4 * index + i / 2, 1, 4);
    unpack_k_header(quad, span, index);
}

// Each half of the block has 64 bytes of nibbles and 32 of bit pairs. Sixteen signed scales and an F16 factor end it.
INLINE void unpack_q6_k(struct quad *quad, struct rows span, int index) {
    enum { PAIRS = 128, SCALES = 192, LAST_PIECE = 194 };
    int half = index / 2, upper = index % 2;
    UNROLL
    for (int i = 0; i < 4; i++)
        quad->quants[i] = bit_field(piece(span, 64 * half + 16 * i), 4 * upper, 4, 0) |
                          bit_field(piece(span, PAIRS + 32 * half + i % 2 * 16), 4 * upper + i / 2 * 2, 2, 4);
    lanes last = (lanes)piece(span, LAST_PIECE);
    ints scales = bytes_to_lanes(piece(span, SCALES), 4 * (unsigned)index, 24) >> 24;
    quad->scales = f16_in_lanes(SPREAD(last, 3) >> 16) * to_floats(scales);
}

#endif
