// Rules for the ops that move or generate values. Where a shape does not follow, the caller's layout gives it.
#include "graph/rules.h"

#include <math.h>

static sinter_status floats_shaped(const struct op_call *call, struct layout *result, const int64_t ne[4]) {
    TRY(all_floats(call));
    return result_is(result, call->sources[0]->type, ne);
}

sinter_status rule_same(const struct op_call *call, struct layout *result) {
    return floats_shaped(call, result, call->sources[0]->ne);
}

sinter_status rule_concat(const struct op_call *call, struct layout *result) {
    const struct layout *x = call->sources[0], *y = call->sources[1];
    int dim = call->params->dim;
    REQUIRE(dim >= 0 && dim < 4, "the dimension must be from 0 to 3");
    REQUIRE(x->type == y->type, "the operands must have one type");
    int64_t ne[4];
    for (int d = 0; d < 4; d++) {
        REQUIRE(d == dim || x->ne[d] == y->ne[d], "the operands must agree in every other dimension");
        ne[d] = x->ne[d] + (d == dim ? y->ne[d] : 0);
    }
    int bytes = type_info(x->type)->bytes;
    SUPPORT(is_float(x->type) || bytes <= 2 || !result->nb[0] || result->nb[0] == bytes,
            "the result's rows of wide integers must be contiguous");
    return result_is(result, x->type, ne);
}

sinter_status rule_pad(const struct op_call *call, struct layout *result) {
    const struct pad_params *pad = &call->params->pad;
    int64_t ne[4];
    for (int d = 0; d < 4; d++) {
        SUPPORT(pad->before[d] >= 0, "the padding before must not be negative");
        ne[d] = call->sources[0]->ne[d] + pad->before[d] + pad->after[d];
    }
    REQUIRE(pad->circular == 0 || (pad->circular == 1 && layout_elements(call->sources[0]) > 0),
            "the padding must be zeros, or wrap around an operand that is not empty");
    return floats_shaped(call, result, ne);
}

sinter_status rule_pad_reflect(const struct op_call *call, struct layout *result) {
    const int64_t *ne = call->sources[0]->ne;
    int32_t before = call->params->pad.before[0], after = call->params->pad.after[0];
    REQUIRE(before >= 0 && after >= 0 && before < ne[0] && after < ne[0], "the padding must be shorter than a row");
    return floats_shaped(call, result, (int64_t[]){ne[0] + before + after, ne[1], ne[2], ne[3]});
}

sinter_status rule_diag(const struct op_call *call, struct layout *result) {
    const int64_t *ne = call->sources[0]->ne;
    REQUIRE(ne[1] == 1, "each matrix of the operand must be one row");
    return floats_shaped(call, result, (int64_t[]){ne[0], ne[0], ne[2], ne[3]});
}

sinter_status rule_tri(const struct op_call *call, struct layout *result) {
    REQUIRE(call->params->mode >= TRI_UPPER_AND_DIAGONAL && call->params->mode <= TRI_LOWER, "the mode is not known");
    return rule_same(call, result);
}

sinter_status rule_diag_mask(const struct op_call *call, struct layout *result) {
    REQUIRE(call->params->past >= 0, "the count of past keys must not be negative");
    return rule_same(call, result);
}

sinter_status rule_win_part(const struct op_call *call, struct layout *result) {
    const int64_t *ne = call->sources[0]->ne;
    int64_t side = call->params->side;
    REQUIRE(side > 0 && ne[3] == 1, "there must be one image, and squares of a positive size");
    return floats_shaped(call, result, (int64_t[]){ne[0], side, side, divide_up(ne[1], side) * divide_up(ne[2], side)});
}

sinter_status rule_win_unpart(const struct op_call *call, struct layout *result) {
    const int64_t *ne = call->sources[0]->ne;
    int64_t side = call->params->side;
    TRY(layout_check(result));
    REQUIRE(side > 0 && ne[1] == side && ne[2] == side &&
                divide_up(result->ne[1], side) * divide_up(result->ne[2], side) <= ne[3],
            "the squares must cover the result");
    return floats_shaped(call, result, (int64_t[]){ne[0], result->ne[1], result->ne[2], 1});
}

sinter_status rule_get_rel_pos(const struct op_call *call, struct layout *result) {
    const int64_t *ne = call->sources[0]->ne;
    REQUIRE(ne[1] % 2 == 1 && ne[2] == 1 && ne[3] == 1, "there must be one row for each distance, either way");
    return floats_shaped(call, result, (int64_t[]){ne[0], ne[1] / 2 + 1, ne[1] / 2 + 1, 1});
}

sinter_status rule_add_rel_pos(const struct op_call *call, struct layout *result) {
    const int64_t *x = call->sources[0]->ne, *bias = call->sources[1]->ne;
    REQUIRE(same_shape(call->sources[1], call->sources[2]) && bias[0] < INT32_MAX && bias[0] * bias[0] == x[0] &&
                bias[1] * bias[2] == x[1] && bias[3] == x[2] && x[3] == 1,
            "each query must have a bias for every row and column of a square of keys");
    return rule_same(call, result);
}

sinter_status rule_fill(const struct op_call *call, struct layout *result) {
    if (call->sources[0])
        return rule_same(call, result);
    TRY(layout_check(result));
    SUPPORT(is_float(result->type), "the result must be of a float type");
    return SINTER_OK;
}

sinter_status rule_arange(const struct op_call *call, struct layout *result) {
    const float *k = call->params->k;
    float count = ceilf((k[1] - k[0]) / k[2]);
    REQUIRE(count >= 0 && count <= (float)MAX_TENSOR_SIZE, "the steps must lead from the start to the stop");
    return result_is(result, SINTER_F32, (int64_t[]){(int64_t)count, 1, 1, 1});
}

sinter_status rule_timesteps(const struct op_call *call, struct layout *result) {
    const struct layout *steps = call->sources[0];
    TRY(all_floats(call));
    REQUIRE(call->params->timesteps.size >= 0 && call->params->timesteps.longest_period > 0,
            "the size and the longest period must be positive");
    REQUIRE(layout_elements(steps) == steps->ne[0], "the timesteps must be one row");
    return result_is(result, SINTER_F32, (int64_t[]){call->params->timesteps.size, steps->ne[0], 1, 1});
}

sinter_status rule_upscale(const struct op_call *call, struct layout *result) {
    const struct layout *x = call->sources[0];
    int32_t mode = call->params->mode & ~SAMPLE_CORNERS;
    TRY(all_floats(call));
    TRY(layout_check(result));
    REQUIRE((mode >= SAMPLE_NEAREST && mode <= SAMPLE_CUBIC) || mode == (SAMPLE_LINEAR | SAMPLE_ANTIALIAS),
            "the mode is not known");
    REQUIRE(layout_elements(x) > 0, "the operand must not be empty");
    for (int d = 0; d < 4; d++)
        SUPPORT(x->ne[d] < 1 << 24 && result->ne[d] < 1 << 24 && x->ne[d] * result->ne[d] < 1 << 30,
                "the old size times the new must be below 2^30");
    result->type = x->type;
    return SINTER_OK;
}
