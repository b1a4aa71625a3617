// The variant for x86-64 with AVX2, FMA and F16C.
#include "cpu/simd/target.h"

#if defined(__x86_64__)
#include <immintrin.h>

BEGIN_TARGET("avx2,fma,f16c")
#define LANES 8
#include "cpu/simd/vectors.h"

enum { DOT_QUADS = 2, PREFETCH_BYTES = 2048 };
enum { PANEL_VECTORS = 2, BLOCK_COLUMNS = 4, FLOAT_COLUMNS = 6, BYTE_OFFSET = 0, HAS_FUSED_MULTIPLY_ADD = true };

INLINE bytes load_pieces(const uint8_t *at, int64_t pitch) {
    return (bytes)_mm256_inserti128_si256(_mm256_castsi128_si256(_mm_loadu_si128((const void *)at)),
                                          _mm_loadu_si128((const void *)(at + pitch)), 1);
}

INLINE bytes repeat_piece(const void *at) {
    return (bytes)_mm256_broadcastsi128_si256(_mm_loadu_si128(at));
}

INLINE bytes look_up(bytes table, bytes indices) {
    return (bytes)_mm256_shuffle_epi8((__m256i)table, (__m256i)indices);
}

INLINE lanes gather(const uint32_t *table, lanes indices) {
    return (lanes)_mm256_i32gather_epi32((const int *)table, (__m256i)indices, sizeof *table);
}

INLINE floats multiply_add(floats a, floats b, floats c) {
    return _mm256_fmadd_ps(a, b, c);
}

INLINE __m128i low_words(lanes vector) {
    bytes gathered = look_up((bytes)vector, (bytes)EACH_PIECE(0x05040100, 0x0d0c0908, 0, 0));
    return _mm256_castsi256_si128(_mm256_permute4x64_epi64((__m256i)gathered, _MM_SHUFFLE(0, 0, 2, 0)));
}

INLINE lanes widen_words(const void *at) {
    return (lanes)_mm256_cvtepu16_epi32(_mm_loadu_si128(at));
}

INLINE void narrow_words(void *at, lanes vector) {
    _mm_storeu_si128(at, low_words(vector));
}

INLINE floats widen_f16(const void *at) {
    return _mm256_cvtph_ps(_mm_loadu_si128(at));
}

INLINE void narrow_f16(void *at, floats values) {
    _mm_storeu_si128(at, _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}

INLINE floats f16_in_lanes(lanes halves) {
    return _mm256_cvtph_ps(low_words(halves));
}

#define HAS_PAIR_SUMS
INLINE shorts multiply_pairs(bytes weights, bytes input) {
    return (shorts)_mm256_maddubs_epi16((__m256i)weights, (__m256i)input);
}

INLINE ints scale_pairs(shorts pairs, shorts factors) {
    return (ints)_mm256_madd_epi16((__m256i)pairs, (__m256i)factors);
}

INLINE ints add_pairs(shorts vector) {
    return scale_pairs(vector, (shorts)_mm256_set1_epi16(1));
}

// maddubs takes its first operand as unsigned, so a signed weight's sign is moved to the input.
INLINE struct dot dot_add(struct dot dot, bytes weights, bytes input, int bits, int step, int steps) {
    __m256i w = (__m256i)weights, x = (__m256i)input;
    shorts pairs = bits == 8 ? multiply_pairs((bytes)_mm256_abs_epi8(w), (bytes)_mm256_sign_epi8(x, w))
                             : multiply_pairs(weights, input);
    dot.recent = starts_short_run(bits, step) ? pairs : dot.recent + pairs;
    // The empty asm statements fix the order of the sums, which compilers otherwise put off until registers spill.
    if (steps > 2)
        __asm__ volatile("" : "+x"(dot.recent));
    if (step + 1 == steps || starts_short_run(bits, step + 1)) {
        dot.total += add_pairs(dot.recent);
        __asm__("" : "+x"(dot.total));
    }
    return dot;
}

INLINE ints add_neighbours(ints a, ints b, int largest) {
    if (largest <= INT16_MAX)
        return add_pairs((shorts)_mm256_packs_epi32((__m256i)a, (__m256i)b));
    // Shuffled as floats, each pick is one instruction.
    return (ints)_mm256_shuffle_ps((floats)a, (floats)b, _MM_SHUFFLE(2, 0, 2, 0)) +
           (ints)_mm256_shuffle_ps((floats)a, (floats)b, _MM_SHUFFLE(3, 1, 3, 1));
}

INLINE ints sum_quads(ints a, ints b, ints c, ints d, int largest) {
    return add_neighbours(add_neighbours(a, b, largest), add_neighbours(c, d, largest), 2 * largest);
}

#include "cpu/simd/kernels.h"
END_TARGET

DEFINE_VARIANT(avx2, NULL);
#endif
