// The weight formats. Each is one function that unpacks four groups of values, and one line of BLOCK_FORMATS.
// Every piece of a vector holds a different row, so the functions read as if they handled 16 bytes of one row.
#ifndef SINTER_CPU_SIMD_FORMATS_H
#define SINTER_CPU_SIMD_FORMATS_H

// X(type, unpack, then the fields of struct format)
// clang-format off
#define BLOCK_FORMATS(X)                                                        \
    X(SINTER_Q4_0,    unpack_q4_0,     32,  18, 32, 4,  8, false, false, true)  \
    X(SINTER_Q5_0,    unpack_q5_0,     32,  22, 32, 5, 16, false, false, true)  \
    X(SINTER_Q8_0,    unpack_q8_0,     32,  34, 32, 8,  0, false, false, true)  \
    X(SINTER_Q4_K,    unpack_q4_k,    256, 144, 32, 4,  0, true,  true,  true)  \
    X(SINTER_Q5_K,    unpack_q5_k,    256, 176, 32, 5,  0, true,  true,  true)  \
    X(SINTER_Q6_K,    unpack_q6_k,    256, 210, 16, 6, 32, false, true,  true)  \
    X(SINTER_Q4_1,    unpack_q4_1,     32,  20, 32, 4,  0, true,  false, false) \
    X(SINTER_Q5_1,    unpack_q5_1,     32,  24, 32, 5,  0, true,  false, false) \
    X(SINTER_Q1_0,    unpack_q1_0,    128,  18, 32, 4,  1, false, false, false) \
    X(SINTER_Q2_0,    unpack_q2_0,     64,  18, 32, 4,  1, false, false, false) \
    X(SINTER_Q2_K,    unpack_q2_k,    256,  84, 16, 4,  0, true,  true,  false) \
    X(SINTER_Q3_K,    unpack_q3_k,    256, 110, 16, 4,  4, false, true,  false) \
    X(SINTER_TQ1_0,   unpack_tq1_0,   256,  54, 32, 4,  1, false, false, false) \
    X(SINTER_TQ2_0,   unpack_tq2_0,   256,  66, 32, 4,  1, false, false, false) \
    X(SINTER_MXFP4,   unpack_mxfp4,    32,  17, 32, 5, 12, false, false, false) \
    X(SINTER_NVFP4,   unpack_nvfp4,    64,  36, 16, 6, 12, false, false, false) \
    X(SINTER_IQ4_NL,  unpack_iq4_nl,   32,  18, 32, 8,  0, false, false, false) \
    X(SINTER_IQ4_XS,  unpack_iq4_xs,  256, 136, 32, 8,  0, false, false, false) \
    X(SINTER_IQ1_S,   unpack_iq1_s,   256,  50, 32, 5,  9, false, false, false) \
    X(SINTER_IQ1_M,   unpack_iq1_m,   256,  56, 16, 6,  9, false, false, false) \
    X(SINTER_IQ2_XXS, unpack_iq2_xxs, 256,  66, 32, 7, 64, false, false, false) \
    X(SINTER_IQ2_XS,  unpack_iq2_xs,  256,  74, 16, 7, 64, false, false, false) \
    X(SINTER_IQ2_S,   unpack_iq2_s,   256,  82, 16, 7, 64, false, false, false) \
    X(SINTER_IQ3_XXS, unpack_iq3_xxs, 256,  98, 32, 7, 64, false, false, false) \
    X(SINTER_IQ3_S,   unpack_iq3_s,   256, 110, 32, 5, 16, false, false, false)

// X(group, bits, has_minimums) for each combination above.
#define PANEL_KINDS(X)                                                                            \
    X(32, 4, false) X(32, 5, false) X(32, 7, false) X(32, 8, false) X(32, 4, true) X(32, 5, true) \
    X(16, 4, false) X(16, 6, false) X(16, 7, false) X(16, 4, true)
// clang-format on

// A weight is scale * (quant - zero) - minimum. Quants are unsigned, except that those of 8 bits are signed.
struct format {
    int block, bytes; // as in the type table, but known when compiling
    int group;        // values that share a scale: 16 or 32
    int bits, zero;   // quants fit in `bits`; a wider bound lets a format share code
    bool has_minimums;
    bool has_codes; // a group's scale is a small integer, its code, times a factor that the whole span shares
    bool unrolled;  // a copy of the unpacker for each quad: a little faster, and several times longer to compile
};

#define X(type, unpack, block, bytes, ...) _Static_assert(SPAN / (block) * (bytes) <= MAX_SPAN_BYTES, "span too large");
BLOCK_FORMATS(X)
#undef X

// Four groups: their quants in order, 16 to a vector, and a scale and minimum in each lane.
struct quad {
    bytes quants[8];
    floats scales, minimums;
    ints codes;
    floats factor;
};

INLINE void set_codes(struct quad *quad, floats factor, ints codes) {
    quad->codes = codes;
    quad->factor = factor;
    quad->scales = factor * to_floats(codes);
}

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

// Lane i is the unsigned integer of `size` bytes at offset + i * step. No byte after the last is read.
INLINE lanes numbers(struct rows rows, int offset, int size, int step) {
    if (PIECES == 1) {
        lanes four = {0};
        UNROLL
        for (int i = 0; i < 4; i++) {
            uint32_t number = 0;
            memcpy(&number, rows.at + offset + i * step, (size_t)size);
            four[i] = number;
        }
        return four;
    }
    int end = offset + 3 * step + size, start = end > PIECE_BYTES ? end - PIECE_BYTES : 0;
    lanes first = EACH_PIECE(0, 1, 2, 3) * ((unsigned)step * 0x01010101U) + (unsigned)(offset - start) * 0x01010101U;
    unsigned unused = size == 4 ? 0 : 0x80808080U << 8 * size;
    return (lanes)look_up(piece(rows, start), (bytes)((first + 0x03020100U) | unused));
}

INLINE floats f16_at(struct rows rows, int offset) {
    return f16_in_lanes(numbers(rows, offset, 2, 0));
}

// The four bytes that start each of four neighbouring blocks.
INLINE lanes leading_lanes(struct rows rows, int first, int block_bytes) {
    lanes at[4];
    UNROLL
    for (int b = 0; b < 4; b++)
        at[b] = (lanes)piece(rows, first + b * (block_bytes - 4));
    lanes front = PICK(at[0], at[1], 0, 5, 2, 3), back = PICK(at[2], at[3], 0, 1, 2, 7);
    return PICK(front, back, 0, 1, 6, 7);
}

// With two rows, fetching eight numbers singly takes fewer instructions than picking them out of pieces.
INLINE floats leading_scales(struct rows rows, int first, int block_bytes) {
    if (PIECES != 2)
        return f16_in_lanes(leading_lanes(rows, first, block_bytes));
    uint16_t __attribute__((vector_size(2 * LANES))) words = {0};
    UNROLL
    for (int i = 0; i < LANES; i++) {
        uint16_t word;
        memcpy(&word, rows.at + i / 4 * rows.pitch + first + i % 4 * block_bytes, sizeof word);
        words[i] = word;
    }
    return widen_f16(&words);
}

// The four F16 numbers that start at `offset`.
INLINE floats four_f16(struct rows rows, int offset) {
    if (PIECES == 1)
        return widen_f16(rows.at + offset);
    // Doubles only carry the bits: x86 loads them into a vector more cheaply than integers.
    double __attribute__((vector_size(2 * LANES))) fours = {0};
    UNROLL
    for (int p = 0; p < PIECES; p++) {
        double four;
        memcpy(&four, rows.at + p * rows.pitch + offset, sizeof four);
        fours[p] = four;
    }
    return widen_f16(&fours);
}

// All ones in byte i if bit i is set, of the 16 that start at byte `first`.
INLINE bytes bits_to_bytes(bytes source, int first) {
    const bytes own_bit = (bytes)EACH_PIECE(0x08040201, 0x80402010, 0x08040201, 0x80402010);
    lanes own_byte = (EACH_PIECE(0, 0, 1, 1) + (unsigned)first) * 0x01010101U;
    return (bytes)((look_up(source, (bytes)own_byte) & own_bit) == own_bit);
}

// For blocks of 32 that end in 16 bytes whose low halves come first.
INLINE void unpack_nibbles(struct quad *quad, struct rows span, int index, int block_bytes) {
    UNROLL
    for (int i = 0; i < 8; i++)
        quad->quants[i] = bit_field(piece(span, (4 * index + i / 2 + 1) * block_bytes - PIECE_BYTES), i % 2 * 4, 4, 0);
}

INLINE void unpack_q4_0(struct quad *quad, struct rows span, int index) {
    enum { BYTES = 18 };
    unpack_nibbles(quad, span, index, BYTES);
    quad->scales = leading_scales(span, 4 * index * BYTES, BYTES);
}

// The 32 fifth bits come just before the nibbles.
INLINE void unpack_five_bits(struct quad *quad, struct rows span, int index, int block_bytes) {
    int fifth_bits = block_bytes - PIECE_BYTES - 4;
    unpack_nibbles(quad, span, index, block_bytes);
    UNROLL
    for (int i = 0; i < 8; i++)
        quad->quants[i] |= bits_to_bytes(piece(span, (4 * index + i / 2) * block_bytes), fifth_bits + i % 2 * 2) & 16;
}

INLINE void unpack_q5_0(struct quad *quad, struct rows span, int index) {
    enum { BYTES = 22 };
    unpack_five_bits(quad, span, index, BYTES);
    quad->scales = leading_scales(span, 4 * index * BYTES, BYTES);
}

// In Q4_1 and Q5_1, an F16 offset follows the scale.
INLINE void unpack_scales_and_offsets(struct quad *quad, struct rows span, int index, int block_bytes) {
    lanes both = leading_lanes(span, 4 * index * block_bytes, block_bytes);
    quad->scales = f16_in_lanes(both);
    quad->minimums = -f16_in_lanes(both >> 16);
}

INLINE void unpack_q4_1(struct quad *quad, struct rows span, int index) {
    enum { BYTES = 20 };
    unpack_nibbles(quad, span, index, BYTES);
    unpack_scales_and_offsets(quad, span, index, BYTES);
}

INLINE void unpack_q5_1(struct quad *quad, struct rows span, int index) {
    enum { BYTES = 24 };
    unpack_five_bits(quad, span, index, BYTES);
    unpack_scales_and_offsets(quad, span, index, BYTES);
}

// A block of 128: the scale, then a bit for each value, in order.
INLINE void unpack_q1_0(struct quad *quad, struct rows span, int index) {
    enum { BYTES = 18, BITS = 2 };
    UNROLL
    for (int i = 0; i < 8; i++)
        quad->quants[i] = bits_to_bytes(piece(span, index * BYTES + BITS), 2 * i) & 2;
    quad->scales = f16_at(span, index * BYTES);
}

// A block of 64: the scale, then a bit pair for each value, in order.
INLINE void unpack_q2_0(struct quad *quad, struct rows span, int index) {
    enum { BYTES = 18, PAIRS = 2 };
    UNROLL
    for (int b = 0; b < 2; b++) {
        bytes pairs = piece(span, (2 * index + b) * BYTES + PAIRS);
        UNROLL
        for (unsigned i = 0; i < 4; i++) {
            lanes copies = (lanes)bytes_to_lanes(pairs, 4 * i, 0);
            copies |= copies << 12;
            quad->quants[4 * b + i] = (bytes)(copies | copies << 6) & 3;
        }
    }
    quad->scales = PICK(f16_at(span, 2 * index * BYTES), f16_at(span, (2 * index + 1) * BYTES), 0, 1, 4, 5);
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
    lanes header = (lanes)piece(span, 0), last = SPREAD(header, 3);
    bytes low_bits = bit_field((bytes)PICK(last, last >> 4, 0, 1, 6, 3), 0, 4, 0);
    bytes six_bits = index ? low_bits | bit_field((bytes)header, 6, 2, 4) : bit_field((bytes)header, 0, 6, 0);
    floats factors = four_f16(span, 0);
    set_codes(quad, SPREAD(factors, 0), bytes_to_lanes(six_bits, 4, 0));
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
    enum { PAIRS = 128, SCALES = 192, LAST_FOUR = 202 };
    int half = index / 2, upper = index % 2;
    UNROLL
    for (int i = 0; i < 4; i++)
        quad->quants[i] = bit_field(piece(span, 64 * half + 16 * i), 4 * upper, 4, 0) |
                          bit_field(piece(span, PAIRS + 32 * half + i % 2 * 16), 4 * upper + i / 2 * 2, 2, 4);
    floats last = four_f16(span, LAST_FOUR);
    // A scale keeps its sign at the top of a lane, and the factor brings it down for all quads at once.
    ints scales = bytes_to_lanes(piece(span, SCALES), 4 * (unsigned)index, 24);
    set_codes(quad, SPREAD(last, 3), scales >> 24);
    quad->scales = quad->factor * 0x1p-24F * to_floats(scales);
}

// Run i of a quad of 16s, where each 32 bytes hold 128 values, from their lowest bit pairs up.
INLINE bytes k_pairs(struct rows span, int offset, int index, int i) {
    return (bytes)((lanes)piece(span, offset + index / 2 * 32 + i % 2 * 16) >> (index % 2 * 4 + i / 2 * 2)) & 3;
}

// A byte for each group has its scale and minimum. Their F16 factors follow the bit pairs.
INLINE void unpack_q2_k(struct quad *quad, struct rows span, int index) {
    enum { PAIRS = 16, FACTORS = 80 };
    UNROLL
    for (int i = 0; i < 4; i++)
        quad->quants[i] = k_pairs(span, PAIRS, index, i);
    ints codes = bytes_to_lanes(piece(span, 0), 4 * (unsigned)index, 0);
    set_codes(quad, f16_at(span, FACTORS), codes & 15);
    quad->minimums = f16_at(span, FACTORS + 2) * to_floats(codes >> 4);
}

// Third bits come first. The scales have an offset of 32, their low nibbles in 8 bytes and their top bits in 4.
INLINE void unpack_q3_k(struct quad *quad, struct rows span, int index) {
    enum { PAIRS = 32, SCALES = 96, SCALE_TOPS = 104, FACTOR = 108 };
    UNROLL
    for (int i = 0; i < 4; i++) {
        lanes third_bits = (lanes)piece(span, i % 2 * 16) >> (2 * index + i / 2);
        quad->quants[i] = k_pairs(span, PAIRS, index, i) | bit_field((bytes)third_bits, 0, 1, 2);
    }
    lanes low = numbers(span, SCALES + index % 2 * 4, 1, 1) >> index / 2 * 4;
    lanes top = numbers(span, SCALE_TOPS, 1, 1) >> 2 * index;
    set_codes(quad, f16_at(span, FACTOR), (ints)((low & 15) | (top & 3) << 4) - 32);
}

INLINE void unpack_tq2_0(struct quad *quad, struct rows span, int index) {
    enum { SCALE = 64 };
    UNROLL
    for (int i = 0; i < 8; i++)
        quad->quants[i] = bit_field(piece(span, 32 * index + i % 2 * 16), i / 2 * 2, 2, 0);
    quad->scales = f16_at(span, SCALE);
}

// Each byte is a fraction of 256. Its lane's power of three brings a base-3 digit to the front.
INLINE bytes ternary_digits(bytes fractions, lanes powers) {
    typedef uint16_t pairs __attribute__((vector_size(VECTOR_BYTES)));
    pairs both = (pairs)fractions, factors = (pairs)(powers | powers << 16);
    return (bytes)((both * factors & 255) * 3 >> 8 | (((both >> 8) * factors & 255) * 3 & 0x300));
}

// The first 32 bytes hold ten runs of 16 digits, the next 16 hold five, and 4 more hold the last.
INLINE void unpack_tq1_0(struct quad *quad, struct rows span, int index) {
    enum { LAST_RUN = 48, SCALE = 52 };
    static const uint8_t offsets[16] = {0, 16, 0, 16, 0, 16, 0, 16, 0, 16, 32, 32, 32, 32, 32};
    static const uint32_t powers[16] = {1, 1, 3, 3, 9, 9, 27, 27, 81, 81, 1, 3, 9, 27, 81};
    UNROLL
    for (int i = 0; i < 8; i++)
        quad->quants[i] = ternary_digits(piece(span, offsets[8 * index + i]), repeat_lane(&powers[8 * index + i]));
    if (index)
        quad->quants[7] = ternary_digits((bytes)numbers(span, LAST_RUN, 4, 0), EACH_PIECE(1, 3, 9, 27));
    quad->scales = f16_at(span, SCALE);
}

#endif
