// The variant for any processor, in the compiler's generic 16-byte vectors.
#define LANES 4
#include "cpu/simd/vectors.h"

enum { DOT_QUADS = 1, PREFETCH_BYTES = 2048 };
enum { PANEL_VECTORS = 2, BLOCK_COLUMNS = 2, FLOAT_COLUMNS = 4, BYTE_OFFSET = 0, HAS_FUSED_MULTIPLY_ADD = false };

typedef uint16_t words __attribute__((vector_size(VECTOR_BYTES)));

INLINE bytes look_up_inline(bytes table, bytes indices) {
    bytes found = {0};
    UNROLL
    for (int i = 0; i < PIECE_BYTES; i++)
        found[i] = indices[i] < PIECE_BYTES ? table[indices[i]] : 0;
    return found;
}

static __attribute__((noinline)) bytes look_up_by_call(bytes table, bytes indices) {
    return look_up_inline(table, indices);
}

// Constant indices fold into a few moves. Inlining the other case would take most of this file's compile time.
INLINE bytes look_up(bytes table, bytes indices) {
    return __builtin_constant_p(indices[0]) ? look_up_inline(table, indices) : look_up_by_call(table, indices);
}

INLINE lanes gather(const uint32_t *table, lanes indices) {
    return (lanes){table[indices[0]], table[indices[1]], table[indices[2]], table[indices[3]]};
}

INLINE floats multiply_add(floats a, floats b, floats c) {
    return a * b + c;
}

INLINE lanes widen_words(const void *at) {
    uint16_t four[LANES];
    memcpy(four, at, sizeof four);
    return (lanes){four[0], four[1], four[2], four[3]};
}

INLINE void narrow_words(void *at, lanes vector) {
    uint16_t four[LANES] = {(uint16_t)vector[0], (uint16_t)vector[1], (uint16_t)vector[2], (uint16_t)vector[3]};
    memcpy(at, four, sizeof four);
}

INLINE floats f16_in_lanes(lanes halves) {
    ints magnitude = (ints)(halves & 0x7fff), subnormal = magnitude < 0x400;
    ints normal = ((magnitude << 13) + ((127 - 15) << 23)) | ((magnitude >= 0x7c00) & 0x7f800000);
    ints size = (subnormal & (ints)(to_floats(magnitude) * 0x1p-24F)) | (~subnormal & normal);
    return (floats)((lanes)size | (halves & 0x8000) << 16);
}

INLINE floats widen_f16(const void *at) {
    return f16_in_lanes(widen_words(at));
}

INLINE void narrow_f16(void *at, floats values) {
    narrow_words(at,
                 (lanes){f32_to_f16(values[0]), f32_to_f16(values[1]), f32_to_f16(values[2]), f32_to_f16(values[3])});
}

INLINE shorts even_bytes(bytes vector) {
    return (shorts)((words)vector << 8) >> 8;
}

INLINE struct dot dot_add(struct dot dot, bytes weights, bytes input, int bits, int step, int steps) {
    shorts pairs = even_bytes(weights) * even_bytes(input) + ((shorts)weights >> 8) * ((shorts)input >> 8);
    dot.recent = starts_short_run(bits, step) ? pairs : dot.recent + pairs;
    if (step + 1 == steps || starts_short_run(bits, step + 1))
        dot.total += ((ints)((lanes)dot.recent << 16) >> 16) + ((ints)dot.recent >> 16);
    return dot;
}

INLINE ints sum_quads(ints a, ints b, ints c, ints d, int largest) {
    (void)largest;
    return sum_int_lanes(a, b, c, d);
}

#include "cpu/simd/kernels.h"

DEFINE_VARIANT(portable, NULL);
