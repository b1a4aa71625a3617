// The words of vectors.h for 64-bit Arm with the dot product extension.
#ifndef SINTER_CPU_SIMD_ARM_H
#define SINTER_CPU_SIMD_ARM_H

#if defined(__aarch64__)
#include <arm_neon.h>

#define LANES 4
#include "cpu/simd/vectors.h"

enum { DOT_QUADS = 1, PREFETCH_BYTES = 2048 };
enum { PANEL_VECTORS = 4, BLOCK_COLUMNS = 4, FLOAT_COLUMNS = 5, BYTE_OFFSET = 0, HAS_FUSED_MULTIPLY_ADD = true };

INLINE bytes look_up(bytes table, bytes indices) {
    return (bytes)vqtbl1q_u8((uint8x16_t)table, (uint8x16_t)indices);
}

INLINE lanes gather(const uint32_t *table, lanes indices) {
    return (lanes){table[indices[0]], table[indices[1]], table[indices[2]], table[indices[3]]};
}

INLINE floats multiply_add(floats a, floats b, floats c) {
    return (floats)vfmaq_f32((float32x4_t)c, (float32x4_t)a, (float32x4_t)b);
}

INLINE lanes widen_words(const void *at) {
    return (lanes)vmovl_u16((uint16x4_t)vld1_u8(at));
}

INLINE void narrow_words(void *at, lanes vector) {
    vst1_u8(at, (uint8x8_t)vmovn_u32((uint32x4_t)vector));
}

INLINE floats widen_f16(const void *at) {
    return (floats)vcvt_f32_f16((float16x4_t)vld1_u8(at));
}

INLINE void narrow_f16(void *at, floats values) {
    vst1_u8(at, (uint8x8_t)vcvt_f16_f32((float32x4_t)values));
}

INLINE floats f16_in_lanes(lanes halves) {
    return (floats)vcvt_f32_f16((float16x4_t)vmovn_u32((uint32x4_t)halves));
}

// Quants of fewer than 8 bits are the same read as signed.
INLINE struct dot dot_add(struct dot dot, bytes weights, bytes input, int bits, int step, int steps) {
    (void)bits, (void)step, (void)steps;
    dot.total = (ints)vdotq_s32((int32x4_t)dot.total, (int8x16_t)weights, (int8x16_t)input);
    return dot;
}

INLINE ints sum_quads(ints a, ints b, ints c, ints d, int largest) {
    (void)largest;
    return (ints)vpaddq_s32(vpaddq_s32((int32x4_t)a, (int32x4_t)b), vpaddq_s32((int32x4_t)c, (int32x4_t)d));
}
#endif

#endif
