// GEMMs on AMX, in BF16 with F32 sums. Weights are widened from the panels that blocks.h packs, so every format has it.
// AMX's int8 is of no use: a scale for each 32 values would send every sum through memory after one instruction.
//
// The instructions are spelled as assembly, because GCC's intrinsics do not say that they touch memory.
#ifndef SINTER_CPU_SIMD_TILES_H
#define SINTER_CPU_SIMD_TILES_H

#include "cpu/simd/kernels.h"

_Static_assert(LANES == TILE_SIDE && TILE_DEPTH == 2 * LANES, "a tile's row is a vector");

#define LOAD_TILE(tile, at, pitch) \
    __asm__ volatile("tileloadd (%0,%1), %%tmm" #tile : : "r"(at), "r"((int64_t)(pitch)) : "memory")
// For data that should not displace the panel from the first-level cache.
#define STREAM_TILE(tile, at, pitch) \
    __asm__ volatile("tileloaddt1 (%0,%1), %%tmm" #tile : : "r"(at), "r"((int64_t)(pitch)) : "memory")
#define STORE_TILE(tile, at, pitch) \
    __asm__ volatile("tilestored %%tmm" #tile ", (%0,%1)" : : "r"(at), "r"((int64_t)(pitch)) : "memory")
#define MULTIPLY_TILES(sums, input, weights) \
    __asm__ volatile("tdpbf16ps %%tmm" #weights ", %%tmm" #input ", %%tmm" #sums : :)

// A lane holds two neighbouring values of one row.
struct tile_panel {
    lanes pairs[PANEL_VECTORS][SPAN / 2];
};
_Static_assert(sizeof(struct tile_panel) <= MAX_PANEL_BYTES, "panel too large");

static void restore_tiles(const struct tile_shapes *shapes) {
    __asm__ volatile("ldtilecfg %0" : : "m"(*shapes));
}

static void claim_tiles(struct tile_shapes *before) {
    enum { TILES = 8 };
    struct tile_shapes full = {.palette = 1};
    for (int tile = 0; tile < TILES; tile++) {
        full.row_bytes[tile] = VECTOR_BYTES;
        full.rows[tile] = TILE_SIDE;
    }
    __asm__ volatile("sttilecfg %0" : "=m"(*before));
    restore_tiles(&full);
}

// Rounds to nearest. The first vector's values come first.
INLINE lanes to_bf16(floats first, floats second) {
    lanes both;
    __asm__("vcvtne2ps2bf16 %1, %2, %0" : "=v"(both) : "v"(first), "v"(second));
    return both;
}

static void round_input(uint16_t *to, int64_t step, const float *values, int64_t count) {
    for (; count > 0; count -= TILE_DEPTH, values += TILE_DEPTH, to += step) {
        __mmask32 valid = count < TILE_DEPTH ? (1U << count) - 1 : UINT32_MAX;
        store_lanes(to, to_bf16(_mm512_maskz_loadu_ps((__mmask16)valid, values),
                                _mm512_maskz_loadu_ps((__mmask16)(valid >> LANES), values + LANES)));
    }
}

INLINE floats widen_quants(lanes quants, unsigned byte, floats scale, floats offset) {
    lanes picked = byte == 0   ? quants & 255
                   : byte == 3 ? quants >> 24
                               : (lanes)look_up((bytes)quants, (bytes)(EACH_PIECE(0, 4, 8, 12) + byte + 0x80808000U));
    return multiply_add(to_floats((ints)picked), scale, offset);
}

static void widen_panel(void *tiles, const void *packed, int64_t depth, sinter_type type) {
#define X(type, unpack, ...) [type] = {__VA_ARGS__},
    static const struct format formats[TYPE_LIMIT] = {BLOCK_FORMATS(X)};
#undef X
    const struct format format = formats[type];
    const struct block_panel *panel = packed;
    const lanes in_pairs = (lanes){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15} * 0x10001U + (LANES << 16);
    float zero = (float)(format.zero + weight_offset(format));
    for (int v = 0; v < PANEL_VECTORS; v++) {
        lanes *to = ((struct tile_panel *)tiles)->pairs[v];
        for (int64_t g = 0, four = 0; four < depth / 4; g++) {
            floats scale = (floats)panel->scales[g][v] * UNIT;
            floats offset = format.has_minimums ? (floats)panel->minimums[g][v] * -UNIT : scale * -zero;
            for (int64_t end = four + format.group / 4; four < end; four++) {
                lanes quants = panel->quants[four][v];
                UNROLL
                for (unsigned byte = 0; byte < 4; byte += 2)
                    *to++ = (lanes)_mm512_permutexvar_epi16(
                        (__m512i)in_pairs, (__m512i)to_bf16(widen_quants(quants, byte, scale, offset),
                                                            widen_quants(quants, byte + 1, scale, offset)));
            }
        }
    }
}

static void pack_bf16(void *tiles, struct rows weights) {
    for (int v = 0; v < PANEL_VECTORS; v++, weights.at += LANES * weights.pitch) {
        for (int64_t pair = 0; pair < SPAN / 2; pair += 4) {
            lanes *four = &((struct tile_panel *)tiles)->pairs[v][pair];
            UNROLL
            for (int j = 0; j < 4; j++)
                four[j] = (lanes)load_pieces(weights.at + j * weights.pitch + 4 * pair, 4 * weights.pitch);
            transpose_pieces(four);
        }
    }
}

// Tiles 0 to 3 sum two vectors of rows by one or two tiles of columns. Tiles 4 and 5 are input, and 6 and 7 weights.
INLINE void multiply_square(float *sums, int64_t pitch, const lanes *weights, int64_t depth, const uint16_t *input,
                            int64_t step, bool wide) {
    float *more = sums + TILE_SIDE * pitch;
    int64_t sum_bytes = pitch * (int64_t)sizeof *sums;
    STREAM_TILE(0, sums, sum_bytes);
    STREAM_TILE(1, sums + LANES, sum_bytes);
    if (wide) {
        STREAM_TILE(2, more, sum_bytes);
        STREAM_TILE(3, more + LANES, sum_bytes);
    }
    for (; depth > 0; depth -= TILE_DEPTH, weights += TILE_SIDE, input += step) {
        STREAM_TILE(4, input, VECTOR_BYTES);
        LOAD_TILE(6, weights, VECTOR_BYTES);
        MULTIPLY_TILES(0, 4, 6);
        LOAD_TILE(7, weights + SPAN / 2, VECTOR_BYTES);
        MULTIPLY_TILES(1, 4, 7);
        if (wide) {
            STREAM_TILE(5, input + (int64_t)TILE_SIDE * TILE_DEPTH, VECTOR_BYTES);
            MULTIPLY_TILES(2, 5, 6);
            MULTIPLY_TILES(3, 5, 7);
        }
    }
    STORE_TILE(0, sums, sum_bytes);
    STORE_TILE(1, sums + LANES, sum_bytes);
    if (wide) {
        STORE_TILE(2, more, sum_bytes);
        STORE_TILE(3, more + LANES, sum_bytes);
    }
}

static void multiply_tiles(float *sums, int64_t pitch, const void *tiles, int64_t depth, const uint16_t *input,
                           int64_t step, int64_t columns) {
    for (int64_t v = 0; v < PANEL_VECTORS; v += 2) {
        const lanes *weights = ((const struct tile_panel *)tiles)->pairs[v];
        int64_t c = 0;
        for (; c + TILE_SIDE < columns; c += 2 * (int64_t)TILE_SIDE)
            multiply_square(sums + c * pitch + v * LANES, pitch, weights, depth, input + c * TILE_DEPTH, step, true);
        if (c < columns)
            multiply_square(sums + c * pitch + v * LANES, pitch, weights, depth, input + c * TILE_DEPTH, step, false);
    }
}

static const struct tile_kernels amx_tiles = {claim_tiles, restore_tiles, round_input,
                                              widen_panel, pack_bf16,     multiply_tiles};

#endif
