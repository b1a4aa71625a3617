// The inner loops, as compiled for one instruction set. simd/ holds their one source.
#ifndef SINTER_CPU_VARIANT_H
#define SINTER_CPU_VARIANT_H

#include "graph/ops.h"

enum {
    CACHE_LINE = 64,
    PADDING = 16, // floats in the widest vector. A "padded" array can be used up to a multiple of this
    MIN_PANEL_ROWS = 8,
    MAX_PANEL_ROWS = 64, // every variant's `panel_rows` divides this, and is a multiple of MIN_PANEL_ROWS
    SPAN = MAX_BLOCK,    // the depth that a quantised GEMM takes at a time
    FEW_COLUMNS = 4,     // columns that share one reading of unquantised rows
    TILE_SIDE = 16,      // the rows and columns of a matrix unit's tile of sums
    TILE_DEPTH = 32,     // the depth that it takes at a time
    TILED_SPANS = 2,     // that its GEMM takes between loading a tile of sums and storing it
    MAX_SPAN_BYTES = 272,
    MAX_PANEL_BYTES = MAX_PANEL_ROWS * SPAN * 2,
};

// A group is the 16 or 32 values that share a weight's scale. These describe four groups of a product's input.
struct input_quad {
    int32_t start[4]; // what the integer dot starts from
    float scale[4], drop[4];
    union {
        float sum[4];              // if the weights have minimums
        int16_t pair_starts[4][2]; // else: what the two halves of a lane start from, where sums are made in pairs
    };
};

// SPAN values of one column of a product's input, in 8 bits, made for one weight format.
struct input_span {
    int8_t quants[SPAN];
    struct input_quad quads[4];
};

// Equally spaced rows.
struct rows {
    const uint8_t *at;
    int64_t pitch; // in bytes
};

// Prefetches the first `bytes` of each row into the second-level cache.
static inline void prefetch_rows(struct rows rows, int64_t count, int64_t bytes) {
    for (int64_t row = 0; row < count; row++)
        for (int64_t byte = 0; byte < bytes; byte += CACHE_LINE)
            __builtin_prefetch(rows.at + row * rows.pitch + byte, 0, 2);
}

// Columns of floats, of which element k of column c is at[k * step + c * pitch].
struct columns {
    const float *at;
    int64_t step, pitch, count;
};

// A panel is `panel_rows` rows of weights, transposed so that a vector holds one place in each of several rows.
// A GEMM adds column c of its result, `panel_rows` floats, to sums + c * pitch.
struct block_kernels {
    // `count` is a multiple of 32, and at most SPAN. The rest of the span becomes zero.
    void (*quantise)(struct input_span *span, const float *values, int64_t count);
    // Span s of the input is input[s * step].
    void (*dot_rows)(float *dots, struct rows weights, int64_t count, int64_t depth, const struct input_span *input,
                     int64_t step);
    // Dequantises `count` values exactly, and on to a multiple of 16. It may read a whole span.
    void (*decode)(float *values, const uint8_t *blocks, int64_t count);
    // Reads a whole span of each row.
    void (*pack)(void *panel, struct rows weights);
    void (*multiply)(float *sums, int64_t pitch, const void *panel, int64_t depth, const struct input_span *input,
                     int64_t columns);
};

struct float_kernels {
    void (*widen)(float *values, const void *from, int64_t count);
    void (*widen_rows)(float *values, int64_t pitch, struct rows from, int64_t count, int64_t length);
    void (*narrow)(void *to, const float *values, int64_t count);
    // Both take up to FEW_COLUMNS columns of step 1, and put column c's results `c * pitch` floats on.
    // The input is padded with zeros.
    void (*dot_rows)(float *dots, int64_t pitch, struct rows weights, int64_t count, int64_t depth,
                     const struct columns *input);
    // Adds each of `count` rows, times its factor, to the padded sums.
    void (*add_rows)(float *sums, int64_t pitch, struct rows rows, int64_t count, int64_t length,
                     const struct columns *factors);
};

// A thread's configuration of its tiles, as AMX lays it out.
struct tile_shapes {
    uint8_t palette, start_row, reserved[14];
    uint16_t row_bytes[16];
    uint8_t rows[16];
};

// What a GEMM reads next, and should prefetch: `bytes` of each of some rows of weights, and a share of the input's next
// spans unless there are no shares.
struct upcoming {
    struct rows weights;
    int64_t rows, bytes, share, shares;
};

// The input and the sums must have room for columns up to a multiple of TILE_SIDE.
struct tile_product {
    float *sums;
    int64_t pitch;
    const void *panel; // one for each span, MAX_PANEL_BYTES apart, as `type` packs it
    sinter_type type;
    void *scratch; // of a panel's size
    int64_t depth;
    const uint16_t *input;
    int64_t step, columns;
};

// GEMMs in BF16, on a matrix unit. Their input is in pieces of TILE_DEPTH values: all columns' first pieces, and `step`
// values further on their second.
struct tile_kernels {
    // ggml's CPU back end configures a thread's tiles only once, so the host's must be put back.
    void (*claim)(struct tile_shapes *before);
    void (*restore)(const struct tile_shapes *before);
    // The rest of the last piece becomes zero.
    void (*round)(uint16_t *to, int64_t step, const float *values, int64_t count);
    // Reads a whole span of each row.
    void (*pack_bf16)(void *panel, struct rows weights);
    void (*multiply)(const struct tile_product *product, struct upcoming upcoming);
};

// Converts to an integer, towards zero. A C cast would be undefined for NaN and for values out of range.
static inline int64_t float_to_integer(float value) {
    return value > -0x1p63F && value < 0x1p63F ? (int64_t)value : 0;
}

// The running softmax of each of a panel's rows.
struct panel_softmax {
    float top[MAX_PANEL_ROWS], total[MAX_PANEL_ROWS];
};

// All three arrays are padded. The result may be a source, but overlaps none otherwise.
typedef void element_kernel(float *result, const float *xs, const float *ys, const float *k, int64_t count);

struct variant {
    const char *name;
    int panel_rows;
    struct block_kernels blocks[TYPE_LIMIT];
    struct float_kernels floats[TYPE_LIMIT];
    element_kernel *elements[OP_COUNT];
    const struct tile_kernels *tiles; // NULL without a matrix unit

    // `rows` is a multiple of PADDING or is `panel_rows`, and `length` is a multiple of 4. Pitches are in floats.
    void (*transpose)(float *to, int64_t to_pitch, const float *from, int64_t from_pitch, int64_t rows, int64_t length);
    void (*multiply)(float *sums, int64_t pitch, const float *panel, int64_t depth, struct columns input);

    // None of these needs padding. `largest` passes over NaN.
    void (*fill)(float *values, float value, int64_t count);
    void (*scale)(float *result, const float *values, float factor, int64_t count);
    void (*to_i32)(void *integers, const void *floats, int64_t count);
    void (*from_i32)(void *floats, const void *integers, int64_t count);
    float (*sum_squares)(const float *values, int64_t count);
    // The mean, and the sum of squared differences from it.
    void (*moments)(const float *values, int64_t count, double *mean, double *squares);
    void (*centre)(float *result, const float *values, float mean, float factor, int64_t count);
    float (*largest)(const float *values, int64_t count);
    bool (*all_equal)(const float *values, float value, int64_t count);
    // Writes exp(value - shift), and returns the sum.
    float (*exponentials)(float *result, const float *values, float shift, int64_t count);

    // The cosine and sine of position * turns[i] revolutions, times the gain. All the arrays are padded.
    void (*sines)(float *cosines, float *sines, const double *turns, double position, float gain, int64_t count);
    // Pair i is values[i] and values[i + pairs] if `split`, else values[2 * i] and the next.
    void (*rotate)(float *result, const float *values, const float *cosines, const float *sines, int64_t pairs,
                   bool split);

    // Adds the mask to the padded scores. Where the mask is -inf so is the score, whatever it was.
    void (*mask_scores)(float *scores, const float *mask, int64_t count);
    // Turns a panel of scores into weights, and rescales the panel of sums, `length` long, to match.
    void (*weigh_panel)(struct panel_softmax *softmax, float *scores, int64_t keys, float *sums, int64_t length);
};

extern const struct variant portable_variant, avx2_variant, avx512_variant, amx_variant, neon_variant, i8mm_variant;

// The best variant that this processor runs, or the one that SINTER_CPU_VARIANT names.
sinter_status choose_variant(const struct variant **variant);

#endif
