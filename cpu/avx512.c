// The variants for x86-64 with AVX-512 and its 8-bit dot product, VNNI: without AMX, and with it.
#include "cpu/simd/target.h"

#if defined(__x86_64__)
#include <immintrin.h>

BEGIN_TARGET("avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl,avx512vnni")
#define LANES 16
#include "cpu/simd/vectors.h"

enum { DOT_QUADS = 1, PREFETCH_BYTES = 2048 };
enum { PANEL_VECTORS = 4, BLOCK_COLUMNS = 4, FLOAT_COLUMNS = 6, BYTE_OFFSET = 128, HAS_FUSED_MULTIPLY_ADD = true };

INLINE bytes load_pieces(const uint8_t *at, int64_t pitch) {
    __m512i pieces = _mm512_castsi128_si512(_mm_loadu_si128((const void *)at));
    pieces = _mm512_inserti32x4(pieces, _mm_loadu_si128((const void *)(at + pitch)), 1);
    pieces = _mm512_inserti32x4(pieces, _mm_loadu_si128((const void *)(at + 2 * pitch)), 2);
    return (bytes)_mm512_inserti32x4(pieces, _mm_loadu_si128((const void *)(at + 3 * pitch)), 3);
}

INLINE bytes repeat_piece(const void *at) {
    return (bytes)_mm512_broadcast_i32x4(_mm_loadu_si128(at));
}

INLINE bytes look_up(bytes table, bytes indices) {
    return (bytes)_mm512_shuffle_epi8((__m512i)table, (__m512i)indices);
}

INLINE lanes gather(const uint32_t *table, lanes indices) {
    return (lanes)_mm512_i32gather_epi32((__m512i)indices, table, sizeof *table);
}

INLINE floats multiply_add(floats a, floats b, floats c) {
    return _mm512_fmadd_ps(a, b, c);
}

INLINE lanes widen_words(const void *at) {
    return (lanes)_mm512_cvtepu16_epi32(_mm256_loadu_si256(at));
}

INLINE void narrow_words(void *at, lanes vector) {
    _mm256_storeu_si256(at, _mm512_cvtepi32_epi16((__m512i)vector));
}

INLINE floats widen_f16(const void *at) {
    return _mm512_cvtph_ps(_mm256_loadu_si256(at));
}

INLINE void narrow_f16(void *at, floats values) {
    _mm256_storeu_si256(at, _mm512_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}

INLINE floats f16_in_lanes(lanes halves) {
    return _mm512_cvtph_ps(_mm512_cvtepi32_epi16((__m512i)halves));
}

// Spelled as assembly because GCC copies the sum to another register and back around the intrinsic.
INLINE struct dot dot_add(struct dot dot, bytes weights, bytes input, int bits, int step, int steps) {
    (void)bits, (void)step, (void)steps;
    __asm__ volatile("vpdpbusd %2, %1, %0" : "+v"(dot.total) : "v"(weights), "v"(input));
    return dot;
}

INLINE ints add_neighbours(ints a, ints b, int largest) {
    if (largest <= INT16_MAX)
        return (ints)_mm512_madd_epi16(_mm512_packs_epi32((__m512i)a, (__m512i)b), _mm512_set1_epi16(1));
    return PICK(a, b, 0, 2, 4, 6) + PICK(a, b, 1, 3, 5, 7);
}

INLINE ints sum_quads(ints a, ints b, ints c, ints d, int largest) {
    if (largest > INT16_MAX)
        return sum_int_lanes(a, b, c, d);
    return add_neighbours(add_neighbours(a, b, largest), add_neighbours(c, d, largest), 2 * largest);
}

#include "cpu/simd/kernels.h"
#include "cpu/simd/tiles.h"
END_TARGET

DEFINE_VARIANT(avx512, NULL);
DEFINE_VARIANT(amx, &amx_tiles);
#endif
