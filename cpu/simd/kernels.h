// Compiles every kernel over the words that a variant has defined (see vectors.h).
#ifndef SINTER_CPU_SIMD_KERNELS_H
#define SINTER_CPU_SIMD_KERNELS_H

enum { PANEL_ROWS = PANEL_VECTORS * LANES };

// The other kernel headers build on this one.
#include "cpu/simd/scalars.h"

#include "cpu/simd/blocks.h"
#include "cpu/simd/elements.h"
#include "cpu/simd/floats.h"

_Static_assert(PANEL_ROWS % MIN_PANEL_ROWS == 0, "panel too small");
_Static_assert(MAX_PANEL_ROWS % PANEL_ROWS == 0 && sizeof(struct block_panel) <= MAX_PANEL_BYTES, "panel too large");

#define BLOCK_ENTRY(type, unpack, ...) \
    [type] = {quantise_##type, dot_rows_##type, decode_##type, pack_##type, multiply_##type},
#define KERNELS_OF(type) [type] = {widen_##type, widen_rows_##type, narrow_##type, dot_rows_##type, add_rows_##type},
#define FLOAT_ENTRY(id, ...) KERNELS_OF(SINTER_##id)
#define ELEMENT_ENTRY(op, ...) [OP_##op] = element_##op,

#define DEFINE_VARIANT(variant_name, tile_kernels)  \
    const struct variant variant_name##_variant = { \
        .name = #variant_name,                      \
        .panel_rows = PANEL_ROWS,                   \
        .blocks = {BLOCK_FORMATS(BLOCK_ENTRY)},     \
        .floats = {FLOAT_TYPES(FLOAT_ENTRY)},       \
        .elements = {ELEMENT_OPS(ELEMENT_ENTRY)},   \
        .tiles = (tile_kernels),                    \
        .transpose = transpose,                     \
        .multiply = multiply_floats,                \
        .fill = fill,                               \
        .scale = scale,                             \
        .to_i32 = to_i32,                           \
        .from_i32 = from_i32,                       \
        .sum_squares = sum_squares,                 \
        .moments = moments,                         \
        .centre = centre,                           \
        .largest = largest,                         \
        .all_equal = all_equal,                     \
        .exponentials = exponentials,               \
        .sines = sines,                             \
        .rotate = rotate,                           \
        .mask_scores = mask_scores,                 \
        .weigh_panel = weigh_panel,                 \
    }

#endif
