#include "harness/fill.h"

#include "base/os.h"

#include <math.h>
#include <string.h>

enum { SHARE_ELEMENTS = 1 << 18 };

// Where a block keeps its F16 scales, and the values of them that give it a range of about [-1, 1].
static const struct block_scale {
    int offset;
    double unit;
} block_scales[TYPE_LIMIT][2] = {
    [SINTER_Q4_0] = {{0, 1.0 / 8}},
    [SINTER_Q5_0] = {{0, 1.0 / 16}},
    [SINTER_Q8_0] = {{0, 1.0 / 128}},
    [SINTER_Q4_K] = {{0, 1.0 / 400}, {2, 7.5 / 400}},
    [SINTER_Q5_K] = {{0, 1.0 / 800}, {2, 15.5 / 800}},
    [SINTER_Q6_K] = {{208, 1.0 / 2400}},
    [SINTER_Q4_1] = {{0, 1.0 / 7.5}, {2, -1}},
    [SINTER_Q5_1] = {{0, 1.0 / 15.5}, {2, -1}},
    [SINTER_Q1_0] = {{0, 0.6}},
    [SINTER_Q2_0] = {{0, 0.5}},
    [SINTER_Q2_K] = {{80, 1.0 / 24}, {82, 1.5 / 24}},
    [SINTER_Q3_K] = {{108, 1.0 / 80}},
    [SINTER_TQ1_0] = {{52, 0.7}},
    [SINTER_TQ2_0] = {{64, 0.5}},
    [SINTER_IQ4_NL] = {{0, 1.0 / 127}},
    [SINTER_IQ4_XS] = {{0, 1.0 / 2400}},
    [SINTER_IQ1_S] = {{0, 1.0 / 12}},
    [SINTER_IQ2_XXS] = {{0, 1.0 / 100}},
    [SINTER_IQ2_XS] = {{0, 1.0 / 100}},
    [SINTER_IQ2_S] = {{0, 1.0 / 100}},
    [SINTER_IQ3_XXS] = {{0, 1.0 / 280}},
    [SINTER_IQ3_S] = {{0, 1.0 / 280}},
};

struct filling {
    struct reference_tensor tensor;
    const struct fill *fill;
    uint64_t seed;
    int shares;
};

double ramp_formula(const int64_t at[4], const double *k) {
    return k[0] + k[1] * (double)at[0];
}

double causal_formula(const int64_t at[4], const double *k) {
    return (double)(at[0] - at[1]) <= k[0] ? 0 : -INFINITY;
}

static uint64_t random_bits(uint64_t *state) {
    uint64_t x = *state += 0x9e3779b97f4a7c15;
    x = (x ^ x >> 32) * 0xd6e8feb86659fd93;
    x = (x ^ x >> 32) * 0xd6e8feb86659fd93;
    return x ^ x >> 32;
}

static double random_between(uint64_t *state, double low, double high) {
    return low + (high - low) * (double)(random_bits(state) >> 11) * 0x1p-53;
}

// For the formats whose scales are not plain F16 fields.
static void set_unusual_scales(sinter_type type, uint8_t *block, double scale, uint64_t *state) {
    const double largest_e2m1 = 6;
    if (type == SINTER_MXFP4) {
        block[0] = (uint8_t)(f32_to_bf16((float)(fabs(scale) / largest_e2m1 * random_between(state, 0.75, 2))) >> 7);
    } else if (type == SINTER_NVFP4) {
        // E4M3 is the top of the F16 of a number 256 times smaller.
        for (int i = 0; i < 4; i++) {
            int code = f32_to_f16((float)(fabs(scale) / largest_e2m1 / 256 * random_between(state, 0.5, 1.5))) >> 7;
            block[i] = (uint8_t)min64(code + 1, 126);
        }
    } else if (type == SINTER_IQ1_M) {
        int factor = f32_to_f16((float)(scale / 12 * random_between(state, 0.75, 1.25)));
        for (int i = 0; i < 4; i++)
            block[49 + 2 * i] = (uint8_t)(block[49 + 2 * i] % 16 | factor >> 4 * i << 4);
    }
}

static void random_block(sinter_type type, uint8_t *block, double range, uint64_t *state) {
    for (int i = 0, size = type_info(type)->bytes; i < size; i += 8) {
        uint64_t bits = random_bits(state);
        memcpy(block + i, &bits, (size_t)min64(8, size - i));
    }
    double scale = random_bits(state) % 2 ? range : -range;
    for (const struct block_scale *field = block_scales[type]; field < block_scales[type] + 2; field++)
        if (field->unit != 0)
            value_encode(SINTER_F16, block + field->offset, scale * field->unit * random_between(state, 0.75, 1.25));
    set_unusual_scales(type, block, scale, state);
}

static void fill_row(const struct filling *filling, int64_t row) {
    // A prime above any table's size steps through all of its rows before it repeats one.
    const int64_t id_step = 2147483647;
    const struct fill *fill = filling->fill;
    const struct layout *layout = filling->tensor.layout;
    const struct type_info *type = type_info(layout->type);
    uint64_t state = filling->seed + (uint64_t)row;
    state = random_bits(&state);
    int64_t at[4], first_id = (int64_t)(state >> 32);
    for (row_at(layout, row, at); at[0] < layout->ne[0]; at[0] += type->block) {
        uint8_t *bytes = host_address(filling->tensor, at);
        int64_t element = row * layout->ne[0] + at[0];
        if (fill->kind == FILL_UNIFORM && type->block > 1)
            random_block(layout->type, bytes, fill->k[1], &state);
        else if (fill->kind == FILL_UNIFORM)
            value_encode(layout->type, bytes, random_between(&state, fill->k[0], fill->k[1]));
        else if (fill->kind == FILL_VALUES)
            value_encode(layout->type, bytes, fill->k[element % fill->count]);
        else if (fill->kind == FILL_IDS)
            integer_encode(layout->type, bytes, (first_id + at[0] * id_step) % (int64_t)fill->k[0]);
        else if (fill->kind == FILL_FORMULA)
            value_encode(layout->type, bytes, fill->formula(at, fill->k));
        else
            for (int i = 0; i < type->bytes; i++)
                bytes[i] = (uint8_t)fill->k[(element / type->block * type->bytes + i) % fill->count];
    }
}

static void fill_share(void *context, int share) {
    const struct filling *filling = context;
    int64_t rows = row_count(filling->tensor.layout);
    for (int64_t row = rows * share / filling->shares; row < rows * (share + 1) / filling->shares; row++)
        fill_row(filling, row);
}

void fill_tensor(struct reference_tensor tensor, const struct fill *fill, uint64_t seed) {
    struct filling filling = {tensor, fill, seed, (int)divide_up(layout_elements(tensor.layout), SHARE_ELEMENTS)};
    os_parallel(filling.shares, fill_share, &filling);
}
