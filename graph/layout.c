#include "graph/layout.h"

#include <inttypes.h>
#include <string.h>

sinter_status layout_check(const struct layout *layout) {
    const struct type_info *type = type_info(layout->type);
    if (!type)
        return FAIL(SINTER_UNSUPPORTED, "type %d is not known", (int)layout->type);
    int64_t size = divide_up(type->bytes, type->block);
    for (int d = 0; d < 4; d++) {
        if (layout->ne[d] < 0)
            return FAIL(SINTER_INVALID, "dimension %d is negative", d);
        if (__builtin_mul_overflow(size, max64(layout->ne[d], 1), &size) || size > MAX_TENSOR_SIZE)
            return FAIL(SINTER_INVALID, "the tensor is larger than the limit of 2^46 bytes");
    }
    if (layout->ne[0] % type->block)
        return FAIL(SINTER_INVALID, "a row of %s must hold a multiple of %d elements", type->name, type->block);
    return SINTER_OK;
}

static int64_t blocks_along(const struct layout *layout, int d) {
    int block = d ? 1 : type_info(layout->type)->block;
    return block == 1 ? layout->ne[d] : layout->ne[d] / block; // planning asks often, and dividing is slow
}

sinter_status layout_check_strides(const struct layout *layout) {
    const struct type_info *type = type_info(layout->type);
    for (int d = 0; d < 4; d++) {
        int64_t reach, steps = blocks_along(layout, d) - 1;
        if (steps <= 0)
            continue;
        if (layout->nb[d] < 0 || __builtin_mul_overflow(layout->nb[d], steps, &reach) || reach > MAX_TENSOR_SIZE)
            return FAIL(SINTER_INVALID, "stride %d reaches past the limit of 2^46 bytes", d);
        if (layout->nb[d] % type->bytes)
            return FAIL(SINTER_UNSUPPORTED, "stride %d is not a multiple of %d bytes", d, type->bytes);
    }
    if (type->block > 1 && layout->nb[0] != type->bytes)
        return FAIL(SINTER_UNSUPPORTED, "the rows of a quantised tensor must be contiguous");
    return SINTER_OK;
}

sinter_status layout_make_contiguous(struct layout *layout) {
    TRY(layout_check(layout));
    layout->nb[0] = type_info(layout->type)->bytes;
    for (int d = 1; d < 4; d++)
        layout->nb[d] = layout->nb[d - 1] * blocks_along(layout, d - 1);
    return SINTER_OK;
}

int64_t layout_span(const struct layout *layout) {
    if (!layout_elements(layout))
        return 0;
    int64_t span = type_info(layout->type)->bytes + (blocks_along(layout, 0) - 1) * layout->nb[0];
    for (int d = 1; d < 4; d++)
        span += (layout->ne[d] - 1) * layout->nb[d];
    return span;
}

bool layout_is_contiguous(const struct layout *layout) {
    int64_t expected = type_info(layout->type)->bytes;
    for (int d = 0; d < 4; d++) {
        if (blocks_along(layout, d) > 1 && layout->nb[d] != expected)
            return !layout_elements(layout);
        expected *= blocks_along(layout, d);
    }
    return true;
}

bool layout_is_disjoint(const struct layout *layout) {
    for (int d = 0; d < 4; d++) {
        int64_t inner_span = type_info(layout->type)->bytes;
        for (int other = 0; other < 4; other++)
            if (other != d && layout->nb[other] <= layout->nb[d] && blocks_along(layout, other) > 1)
                inner_span += (blocks_along(layout, other) - 1) * layout->nb[other];
        if (blocks_along(layout, d) > 1 && layout->nb[d] < inner_span)
            return !layout_elements(layout);
    }
    return true;
}

bool same_shape(const struct layout *a, const struct layout *b) {
    return memcmp(a->ne, b->ne, sizeof a->ne) == 0;
}

void layout_describe(const struct layout *layout, struct text *text) {
    const struct type_info *type = type_info(layout->type);
    text_printf(text, "%s [%" PRId64 ",%" PRId64 ",%" PRId64 ",%" PRId64 "]", type ? type->name : "?", layout->ne[0],
                layout->ne[1], layout->ne[2], layout->ne[3]);
}
