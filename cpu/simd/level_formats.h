// The formats that look their values up: in a list of 16 levels, or in a codebook. Their layouts are described beside
// their decoders in kernels/formats/.
#ifndef SINTER_CPU_SIMD_LEVEL_FORMATS_H
#define SINTER_CPU_SIMD_LEVEL_FORMATS_H

#include "cpu/simd/formats.h"
#include "graph/codebooks.h"

// E2M1's values, doubled to make them whole, plus an offset of 12.
static const uint8_t e2m1_levels[PIECE_BYTES] = {12, 13, 14, 15, 16, 18, 20, 24, 12, 11, 10, 9, 8, 6, 4, 0};
static const int8_t iq4_levels[PIECE_BYTES] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                               1,    13,   25,  38,  53,  69,  89,  113};
static const uint8_t iq2_levels[PIECE_BYTES] = {8, 25, 43};

// Four groups of 16 bytes, `step` apart, whose low halves come first.
INLINE void unpack_levels(struct quad *quad, struct rows span, int first, int step, const void *levels) {
    UNROLL
    for (int i = 0; i < 8; i++)
        quad->quants[i] = look_up(repeat_piece(levels), bit_field(piece(span, first + i / 2 * step), i % 2 * 4, 4, 0));
}

INLINE void unpack_mxfp4(struct quad *quad, struct rows span, int index) {
    enum { BYTES = 17, NIBBLES = 1 };
    unpack_levels(quad, span, 4 * index * BYTES + NIBBLES, BYTES, e2m1_levels);
    ints exponents = (ints)(leading_lanes(span, 4 * index * BYTES, BYTES) & 255), subnormal = exponents < 2;
    quad->scales = (floats)((subnormal & (exponents + 1) << 21) | (ints)((lanes)(~subnormal & (exponents - 1)) << 23));
}

// Read as F16, a scale is 256 times too small. E4M3's NaN counts as zero.
INLINE void unpack_nvfp4(struct quad *quad, struct rows span, int index) {
    enum { BYTES = 36, NIBBLES = 4 };
    UNROLL
    for (int i = 0; i < 4; i += 2) {
        lanes low = (lanes)piece(span, index * BYTES + NIBBLES + 8 * i), high = low >> 4;
        quad->quants[i] = look_up(repeat_piece(e2m1_levels), (bytes)PICK(low, high, 0, 1, 4, 5) & 15);
        quad->quants[i + 1] = look_up(repeat_piece(e2m1_levels), (bytes)PICK(low, high, 2, 3, 6, 7) & 15);
    }
    ints codes = bytes_to_lanes(piece(span, index * BYTES), 0, 0);
    quad->scales = f16_in_lanes((lanes)(codes & 127 & (codes != 127)) << 7) * 128;
}

INLINE void unpack_iq4_nl(struct quad *quad, struct rows span, int index) {
    enum { BYTES = 18, NIBBLES = 2 };
    unpack_levels(quad, span, 4 * index * BYTES + NIBBLES, BYTES, iq4_levels);
    quad->scales = leading_scales(span, 4 * index * BYTES, BYTES);
}

// Lane i starts at bit i * width of the `size` bytes at `offset`.
INLINE lanes bit_fields(struct rows span, int offset, int size, unsigned width) {
    return numbers(span, offset, size, 0) >> EACH_PIECE(0, 1, 2, 3) * width & ((1U << width) - 1);
}

INLINE void unpack_iq4_xs(struct quad *quad, struct rows span, int index) {
    enum { SCALE_TOPS = 2, SCALES = 4, NIBBLES = 8 };
    unpack_levels(quad, span, NIBBLES + 64 * index, PIECE_BYTES, iq4_levels);
    lanes codes = bit_fields(span, SCALES + 2 * index, 2, 4) | bit_fields(span, SCALE_TOPS + index, 1, 2) << 4;
    quad->scales = f16_at(span, 0) * to_floats((ints)codes - 32);
}

// Codebook formats take 32 values at a time, eight to a lane: the first four in `front` and the others in `back`.
INLINE void store_eights(bytes quants[2], bytes front, bytes back) {
    quants[0] = (bytes)PICK((lanes)front, (lanes)back, 0, 4, 1, 5);
    quants[1] = (bytes)PICK((lanes)front, (lanes)back, 2, 6, 3, 7);
}

// Each lane of `signs` starts with the signs of its eight values.
INLINE void store_signed_eights(bytes quants[2], bytes front, bytes back, lanes signs, uint8_t zero) {
    const bytes own_bit = (bytes)EACH_PIECE(0x08040201, 0x80402010, 0x08040201, 0x80402010);
    store_eights(quants, front, back);
    UNROLL
    for (unsigned i = 0; i < 2; i++) {
        bytes own_byte = (bytes)((EACH_PIECE(0, 0, 4, 4) + 8 * i) * 0x01010101U);
        bytes negative = (bytes)((look_up((bytes)signs, own_byte) & own_bit) == own_bit);
        quants[i] = (quants[i] ^ negative) - negative + zero;
    }
}

// The eighth sign makes the number of negative values even.
INLINE lanes with_eighth_sign(lanes seven) {
    lanes parity = seven ^ seven << 4;
    parity ^= parity << 2;
    return seven | ((parity ^ parity << 1) & 128);
}

INLINE floats odd_scales(floats steps, lanes codes) {
    return steps * to_floats((ints)(2 * codes + 1));
}

// The quants are in eighths, plus an offset of 9.
INLINE void store_iq1(bytes quants[2], lanes indices, lanes lowered) {
    lanes entries = gather(codebooks.iq1, indices), lift = (lanes)(lowered == 0) & 0x02020202U;
    store_eights(quants, (bytes)((entries << 3 & 0x18181818U) | lift), (bytes)((entries >> 1 & 0x18181818U) | lift));
}

INLINE void unpack_iq1_s(struct quad *quad, struct rows span, int index) {
    enum { INDICES = 2, TOPS = 34 };
    KEEP_LOOP
    for (int g = 0; g < 4; g++) {
        int group = 4 * index + g;
        lanes indices = numbers(span, INDICES + 4 * group, 1, 1) | bit_fields(span, TOPS + 2 * group, 2, 3) << 8;
        store_iq1(quad->quants + 2 * g, indices, numbers(span, TOPS + 2 * group, 2, 0) >> 15);
    }
    quad->scales = odd_scales(f16_at(span, 0) / 8, numbers(span, TOPS + 8 * index, 2, 2) >> 12 & 7);
}

INLINE void unpack_iq1_m(struct quad *quad, struct rows span, int index) {
    enum { TOPS = 32, SCALES = 48 };
    UNROLL
    for (int i = 0; i < 2; i++) {
        lanes tops = bit_fields(span, TOPS + 4 * index + 2 * i, 2, 4);
        store_iq1(quad->quants + 2 * i, numbers(span, 8 * index + 4 * i, 1, 1) | (tops & 7) << 8, tops & 8);
    }
    lanes factor = numbers(span, SCALES, 2, 2) >> 12 << EACH_PIECE(0, 4, 8, 12);
    factor |= PICK(factor, factor, 2, 3, 0, 1);
    factor |= PICK(factor, factor, 1, 0, 3, 2);
    quad->scales = odd_scales(f16_in_lanes(factor) / 8, bit_fields(span, SCALES + 2 * index, 2, 3));
}

INLINE void store_iq2(bytes quants[2], lanes entries, lanes signs) {
    bytes levels = repeat_piece(iq2_levels);
    store_signed_eights(quants, look_up(levels, (bytes)entries & 15), look_up(levels, (bytes)(entries >> 4) & 15),
                        signs, 64);
}

INLINE void unpack_iq2_xxs(struct quad *quad, struct rows span, int index) {
    enum { INDICES = 2, SIGNS = 6, GROUP_BYTES = 8 };
    int first = 4 * index * GROUP_BYTES;
    KEEP_LOOP
    for (int g = 0; g < 4; g++)
        store_iq2(quad->quants + 2 * g,
                  gather(codebooks.iq2_xxs, numbers(span, first + g * GROUP_BYTES + INDICES, 1, 1)),
                  with_eighth_sign(bit_fields(span, first + g * GROUP_BYTES + SIGNS, 4, 7)));
    lanes codes =
        PICK((lanes)piece(span, first + INDICES), (lanes)piece(span, first + INDICES + PIECE_BYTES), 1, 3, 5, 7);
    quad->scales = odd_scales(f16_at(span, 0) / 8, codes >> 28);
}

INLINE void unpack_iq2_xs(struct quad *quad, struct rows span, int index) {
    enum { CODES = 2, SCALES = 66 };
    UNROLL
    for (int i = 0; i < 2; i++) {
        lanes codes = numbers(span, CODES + 16 * index + 8 * i, 2, 2);
        store_iq2(quad->quants + 2 * i, gather(codebooks.iq2_xs, codes & 511), with_eighth_sign(codes >> 9));
    }
    quad->scales = odd_scales(f16_at(span, 0) / 8, bit_fields(span, SCALES + 2 * index, 2, 4));
}

INLINE void unpack_iq2_s(struct quad *quad, struct rows span, int index) {
    enum { INDICES = 2, SIGNS = 34, TOPS = 66, SCALES = 74 };
    UNROLL
    for (int i = 0; i < 2; i++) {
        int group = 2 * index + i;
        lanes indices = numbers(span, INDICES + 4 * group, 1, 1) | bit_fields(span, TOPS + group, 1, 2) << 8;
        store_iq2(quad->quants + 2 * i, gather(codebooks.iq2_s, indices), numbers(span, SIGNS + 4 * group, 1, 1));
    }
    quad->scales = odd_scales(f16_at(span, 0) / 8, bit_fields(span, SCALES + 2 * index, 2, 4));
}

INLINE void unpack_iq3_xxs(struct quad *quad, struct rows span, int index) {
    enum { INDICES = 2, SIGNS = 66 };
    KEEP_LOOP
    for (int g = 0; g < 4; g++) {
        int group = 4 * index + g;
        lanes indices = numbers(span, INDICES + 8 * group, 2, 2);
        store_signed_eights(quad->quants + 2 * g, (bytes)gather(codebooks.iq3_xxs, indices & 255),
                            (bytes)gather(codebooks.iq3_xxs, indices >> 8),
                            with_eighth_sign(bit_fields(span, SIGNS + 4 * group, 4, 7)), 64);
    }
    quad->scales = odd_scales(f16_at(span, 0) / 4, (lanes)piece(span, SIGNS + 16 * index) >> 28);
}

INLINE void unpack_iq3_s(struct quad *quad, struct rows span, int index) {
    enum { INDICES = 2, TOPS = 66, SIGNS = 74, SCALES = 106 };
    KEEP_LOOP
    for (int g = 0; g < 4; g++) {
        int group = 4 * index + g;
        lanes indices = numbers(span, INDICES + 8 * group, 2, 2), tops = bit_fields(span, TOPS + group, 1, 2);
        store_signed_eights(quad->quants + 2 * g, (bytes)gather(codebooks.iq3_s, (indices & 255) | (tops & 1) << 8),
                            (bytes)gather(codebooks.iq3_s, indices >> 8 | (tops & 2) << 7),
                            numbers(span, SIGNS + 4 * group, 1, 1), 16);
    }
    quad->scales = odd_scales(f16_at(span, 0), bit_fields(span, SCALES + 2 * index, 2, 4));
}

#endif
