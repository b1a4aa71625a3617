// The GEMM of formats whose scales have codes, where products are summed in pairs to 16 bits. Widening such a sum is a
// multiplication, which can apply the code at no cost. The span's factor then applies only once.
#ifndef SINTER_CPU_SIMD_CODED_H
#define SINTER_CPU_SIMD_CODED_H

enum { CODED_COLUMNS = 3 }; // with so few, both kinds of sums stay in registers

// These may wrap on the way, as they start from what the weights' zero will add.
typedef uint16_t short_sums __attribute__((vector_size(VECTOR_BYTES)));

// How many values can be summed before a half of a lane overflows.
INLINE int short_run(struct format format) {
    int largest_weight = format.zero ? format.zero : (1 << format.bits) - 1;
    return format.group / 2 * largest_weight * LARGEST_INPUT <= INT16_MAX ? format.group : INPUT_GROUP / 2;
}

// The dots of one short run, times their codes. It is `first` values into group `g` of the input.
INLINE void dot_short_run(ints dots[][PANEL_VECTORS], const struct block_panel *panel, int g, int first,
                          const struct input_span *input, int columns, struct format format) {
    short_sums sums[CODED_COLUMNS][PANEL_VECTORS];
    int group = g * (INPUT_GROUP / format.group) + first / format.group, run = short_run(format);
    UNROLL
    for (int k = 0; k < run; k += 4) {
        UNROLL
        for (int c = 0; c < columns; c++) {
            lanes start = format.zero ? repeat_lane(input[c].quads[group / 4].pair_starts[group % 4]) : (lanes){0};
            bytes four = (bytes)repeat_lane(&input[c].quants[g * INPUT_GROUP + first + k]);
            UNROLL
            for (int v = 0; v < PANEL_VECTORS; v++) {
                bytes weights = (bytes)panel->quants[g * (INPUT_GROUP / 4) + (first + k) / 4][v];
                sums[c][v] = (k ? sums[c][v] : (short_sums)start) + (short_sums)multiply_pairs(weights, four);
                // This fixes the order of the sums, which compilers otherwise put off until registers spill.
                __asm__ volatile("" : "+x"(sums[c][v]));
            }
        }
    }
    UNROLL
    for (int c = 0; c < columns; c++) {
        UNROLL
        for (int v = 0; v < PANEL_VECTORS; v++)
            dots[c][v] =
                (first ? dots[c][v] : (ints){0}) + scale_pairs((shorts)sums[c][v], (shorts)panel->scales[group][v]);
    }
}

INLINE void multiply_coded_columns(float *restrict sums, int64_t pitch, const struct block_panel *panel,
                                   const struct input_span *input, int columns, struct format format) {
    floats totals[CODED_COLUMNS][PANEL_VECTORS] = {0};
// NOLINTBEGIN(bugprone-macro-parentheses)
#define EACH_TOTAL(statement)                   \
    UNROLL                                      \
    for (int c = 0; c < columns; c++) {         \
        UNROLL                                  \
        for (int v = 0; v < PANEL_VECTORS; v++) \
            statement;                          \
    }
// NOLINTEND(bugprone-macro-parentheses)
#define TERM(name, group) repeat_float(input[c].quads[(group) / 4].name[(group) % 4])
#define SUMS (sums + c * pitch + (int64_t)v * LANES)
    KEEP_LOOP
    for (int g = 0; g < SPAN / INPUT_GROUP; g++) {
        ints dots[CODED_COLUMNS][PANEL_VECTORS];
        dot_short_run(dots, panel, g, 0, input, columns, format);
        if (short_run(format) < INPUT_GROUP)
            dot_short_run(dots, panel, g, INPUT_GROUP / 2, input, columns, format);
        EACH_TOTAL(totals[c][v] =
                       multiply_add(to_floats(dots[c][v]), TERM(scale, g * (INPUT_GROUP / format.group)), totals[c][v]))
    }
    EACH_TOTAL(totals[c][v] = multiply_add(totals[c][v], (floats)panel->factors[v], load_floats(SUMS)))
    int minimums = format.has_minimums ? SPAN / format.group : 0;
    UNROLL
    for (int g = 0; g < minimums; g++)
        EACH_TOTAL(totals[c][v] = multiply_add(TERM(sum, g), (floats)panel->minimums[g][v], totals[c][v]))
    EACH_TOTAL(store_floats(SUMS, totals[c][v]))
#undef EACH_TOTAL
#undef TERM
#undef SUMS
}

// The depth is a whole span, as a block is.
INLINE void multiply_coded(float *sums, int64_t pitch, const struct block_panel *panel, int64_t depth,
                           const struct input_span *input, int64_t columns, struct format format) {
    (void)depth;
    int64_t c = 0;
    for (; c + CODED_COLUMNS <= columns; c += CODED_COLUMNS)
        multiply_coded_columns(sums + c * pitch, pitch, panel, input + c, CODED_COLUMNS, format);
    if (columns - c == 2)
        multiply_coded_columns(sums + c * pitch, pitch, panel, input + c, 2, format);
    if (columns - c == 1)
        multiply_coded_columns(sums + c * pitch, pitch, panel, input + c, 1, format);
}

#endif
