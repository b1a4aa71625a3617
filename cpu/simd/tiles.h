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
_Static_assert(TILED_SPANS == 2 && PANEL_VECTORS == 4, "half of each span's rows fill one panel of tiles");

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

// Eight rows' quants, two from each, as floats. Those of under eight bits land in the fraction of WIDENING_ANCHOR,
// which saves converting them.
#define WIDENING_ANCHOR 128.0F
INLINE floats spread_quants(lanes quants, unsigned first_row, unsigned first_byte, bool anchored) {
    const lanes pairs = {0, 1, 4, 5, 8, 9, 12, 13, 16, 17, 20, 21, 24, 25, 28, 29};
    lanes spread = (lanes)repeat_float(anchored ? WIDENING_ANCHOR : 0);
    __asm__("vpermb %2, %1, %0%{%3%}"
            : "+v"(spread)
            : "v"((pairs + 4 * first_row + first_byte) * 0x10001U), "v"(quants),
              "Yk"(anchored ? 0x4444444444444444ULL : 0x1111111111111111ULL));
    return anchored ? (floats)spread : to_floats((ints)spread);
}

// Each value of one half of the vector, twice.
INLINE floats doubled(floats values, unsigned first) {
    return _mm512_permutexvar_ps((__m512i)((lanes){0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7, 7} + first), values);
}

INLINE void widen_rows_of(lanes *to, const struct block_panel *panel, int v, int64_t depth, struct format format,
                          bool anchored) {
    float zero = (float)(format.zero + weight_offset(format));
    for (int64_t g = 0, four = 0; four < depth / 4; g++) {
        floats scale = (floats)panel->scales[g][v] * UNIT;
        floats offset = format.has_minimums ? (floats)panel->minimums[g][v] * -UNIT : scale * -zero;
        offset = anchored ? multiply_add(scale, repeat_float(-WIDENING_ANCHOR), offset) : offset;
        floats scales[2] = {doubled(scale, 0), doubled(scale, 8)},
               offsets[2] = {doubled(offset, 0), doubled(offset, 8)};
        for (int64_t end = four + format.group / 4; four < end; four++) {
            lanes quants = panel->quants[four][v];
            UNROLL
            for (unsigned byte = 0; byte < 4; byte += 2)
                *to++ = to_bf16(multiply_add(spread_quants(quants, 0, byte, anchored), scales[0], offsets[0]),
                                multiply_add(spread_quants(quants, 8, byte, anchored), scales[1], offsets[1]));
        }
    }
}

// Makes the tiles of one vector of a quantised panel's rows.
static void widen_to_tiles(lanes *to, const struct block_panel *panel, int v, int64_t depth, sinter_type type) {
#define X(type, unpack, ...) [type] = {__VA_ARGS__},
    static const struct format formats[TYPE_LIMIT] = {BLOCK_FORMATS(X)};
#undef X
    if (formats[type].bits < 8)
        widen_rows_of(to, panel, v, depth, formats[type], true);
    else
        widen_rows_of(to, panel, v, depth, formats[type], false);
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

// Prefetches that are made a few at a time, between tiles: many at once would hold up the arithmetic.
struct fetching {
    struct upcoming upcoming;
    int64_t input_offset, input_bytes; // of a square's piece of the next spans, from its piece of these
};

INLINE void fetch_some(struct fetching *fetching, const uint16_t *input) {
    struct upcoming *upcoming = &fetching->upcoming;
    prefetch_rows((struct rows){(const uint8_t *)input + fetching->input_offset, 0}, 1, fetching->input_bytes);
    if (upcoming->rows > 0) {
        prefetch_rows(upcoming->weights, 1, upcoming->bytes);
        upcoming->weights.at += upcoming->weights.pitch;
        upcoming->rows--;
    }
}

// Tiles 0 to 3 sum two vectors of rows by one or two tiles of columns. Tiles 4 and 5 are input, and 6 and 7 weights.
INLINE void multiply_square(const struct tile_product *product, float *sums, const lanes *weights,
                            const uint16_t *input, bool wide, struct fetching *fetching) {
    float *more = sums + TILE_SIDE * product->pitch;
    int64_t sum_bytes = product->pitch * (int64_t)sizeof *sums, step = product->step;
    STREAM_TILE(0, sums, sum_bytes);
    STREAM_TILE(1, sums + LANES, sum_bytes);
    if (wide) {
        STREAM_TILE(2, more, sum_bytes);
        STREAM_TILE(3, more + LANES, sum_bytes);
    }
    // From the end of the first span's weights to the start of the second's.
    int64_t gap = product->type == SINTER_BF16 ? MAX_PANEL_BYTES / VECTOR_BYTES - SPAN / 2 : SPAN / 2;
    for (int64_t k = 0; k < product->depth;
         k += TILE_DEPTH, weights += TILE_SIDE + (k == SPAN ? gap : 0), input += step) {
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
        fetch_some(fetching, input);
    }
    STORE_TILE(0, sums, sum_bytes);
    STORE_TILE(1, sums + LANES, sum_bytes);
    if (wide) {
        STORE_TILE(2, more, sum_bytes);
        STORE_TILE(3, more + LANES, sum_bytes);
    }
}

// Half of a panel is widened at a time, which leaves room in the first-level cache.
static void multiply_tiles(const struct tile_product *product, struct upcoming upcoming) {
    enum { PIECE_LINES = 2 * TILE_SIDE, HALVES = PANEL_VECTORS / 2 };
    int64_t lines = upcoming.shares ? divide_up(PIECE_LINES, HALVES * upcoming.shares) : 0;
    struct fetching fetching = {upcoming, 0, lines * CACHE_LINE};
    for (int v = 0; v < PANEL_VECTORS; v += 2) {
        const lanes *weights = ((const struct tile_panel *)product->panel)->pairs[v];
        for (int64_t k = 0; product->type != SINTER_BF16 && k < product->depth; k += SPAN)
            for (int i = 0; i < 2; i++)
                widen_to_tiles(((struct tile_panel *)product->scratch)->pairs[k / SPAN * 2 + i],
                               (const void *)((const char *)product->panel + k / SPAN * MAX_PANEL_BYTES), v + i,
                               min64(SPAN, product->depth - k), product->type);
        weights = product->type == SINTER_BF16 ? weights : product->scratch;
        fetching.input_offset = product->depth / TILE_DEPTH * product->step * (int64_t)sizeof *product->input +
                                (upcoming.share * HALVES + v / 2) * fetching.input_bytes;
        for (int64_t c = 0; c < product->columns; c += 2L * TILE_SIDE) {
            float *sums = product->sums + c * product->pitch + (int64_t)v * LANES;
            if (c + TILE_SIDE < product->columns)
                multiply_square(product, sums, weights, product->input + c * TILE_DEPTH, true, &fetching);
            else
                multiply_square(product, sums, weights, product->input + c * TILE_DEPTH, false, &fetching);
        }
    }
    prefetch_rows(fetching.upcoming.weights, fetching.upcoming.rows, upcoming.bytes);
}

static const struct tile_kernels amx_tiles = {claim_tiles, restore_tiles, round_input, pack_bf16, multiply_tiles};

#endif
