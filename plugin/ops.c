#include "plugin/ops.h"

#include <stdatomic.h>
#include <string.h>

enum { GLU_SWAPPED = 1, UPLOAD_TOKENS = 32, MAX_HOST_OPS = 256 };

// clang-format off
#define COPY(index, member) {PARAM_COPY, index, offsetof(union op_params, member)}
#define HINT(index, value) {PARAM_HINT, index, value}
#define IMPLIED(index) {PARAM_IMPLIED, index, 0}
#define PRECISIONS COPY(0, precision.accumulator), COPY(3, precision.input)
#define PAIR(index, member) COPY(index, window.member[0]), COPY((index) + 1, window.member[1])
#define ROTATION                                                                                              \
    COPY(1, rope.dims), COPY(2, rope.mode), COPY(3, rope.fractional_ramp), COPY(4, rope.original_context),    \
    COPY(5, rope.freq_base), COPY(6, rope.freq_scale), COPY(7, rope.ext_factor), COPY(8, rope.attn_factor),   \
    COPY(9, rope.beta_fast), COPY(10, rope.beta_slow), COPY(11, rope.sections[0]), COPY(12, rope.sections[1]), \
    COPY(13, rope.sections[2]), COPY(14, rope.sections[3]), COPY(15, rope.first)
#define SLIDES_2D PAIR(0, stride), PAIR(2, pad), PAIR(4, dilation)
#define SLIDES_3D PAIR(0, stride), COPY(2, window.stride[2]), PAIR(3, pad), COPY(5, window.pad[2]), \
                  PAIR(6, dilation), COPY(8, window.dilation[2]), COPY(9, window.channels)
#define PADS(dim) COPY(2 * (dim), pad.before[dim]), COPY(2 * (dim) + 1, pad.after[dim])
#define WINDOW_PLACE IMPLIED(0), IMPLIED(1), IMPLIED(2), IMPLIED(3), IMPLIED(4)
#define SAME(op_name) .name = #op_name, .op = OP_##op_name
#define UNARY(op_name) SAME(op_name), .family = FAMILY_UNARY
#define GLU(op_name) SAME(op_name), .family = FAMILY_GLU

// Sources keep their order. To add an op, add its row.
static const struct op_mapping mappings[] = {
    {.name = "NONE", .op = OP_VIEW},
    {.name = "VIEW", .op = OP_VIEW},
    {.name = "RESHAPE", .op = OP_VIEW},
    {.name = "PERMUTE", .op = OP_VIEW},
    {.name = "TRANSPOSE", .op = OP_VIEW},
    {.name = "SLEEP", .op = OP_VIEW, .form = AFTER_A_DELAY},

    {.name = "DUP", .op = OP_CPY},
    {.name = "CONT", .op = OP_CPY},
    {SAME(CPY), .destination_source = 1},
    {SAME(GET_ROWS)},
    {SAME(SET_ROWS), .destination_source = 2},

    {SAME(ADD)}, {SAME(SUB)}, {SAME(MUL)}, {SAME(DIV)}, {SAME(SQR)}, {SAME(SQRT)}, {SAME(LOG)}, {SAME(SIN)}, {SAME(COS)},
    {.name = "ADD1", .op = OP_ADD},
    {.name = "ACC", .op = OP_ADD, .form = INTO_WINDOW, .params = {WINDOW_PLACE}},
    {.name = "SET", .op = OP_CPY, .form = INTO_WINDOW, .params = {WINDOW_PLACE}},
    {SAME(LEAKY_RELU), .params = {COPY(0, k[0])}},
    {SAME(SCALE), .params = {COPY(0, k[0]), COPY(1, k[1])}},
    {SAME(CLAMP), .params = {COPY(0, k[0]), COPY(1, k[1])}},

    {UNARY(ABS)}, {UNARY(NEG)}, {UNARY(EXP)}, {UNARY(TANH)}, {UNARY(RELU)}, {UNARY(SIGMOID)}, {UNARY(SILU)},
    {UNARY(GELU)}, {UNARY(GELU_QUICK)}, {UNARY(GELU_ERF)}, {UNARY(SGN)}, {UNARY(STEP)}, {UNARY(ELU)}, {UNARY(EXPM1)},
    {UNARY(SOFTPLUS)}, {UNARY(HARDSWISH)}, {UNARY(HARDSIGMOID)}, {UNARY(FLOOR)}, {UNARY(CEIL)}, {UNARY(ROUND)},
    {UNARY(TRUNC)}, {UNARY(XIELU), .params = {COPY(1, k[0]), COPY(2, k[1]), COPY(3, k[2]), COPY(4, k[3])}},

    {GLU(REGLU)}, {GLU(GEGLU)}, {GLU(SWIGLU)}, {GLU(GEGLU_ERF)}, {GLU(GEGLU_QUICK)},
    {GLU(SWIGLU_OAI), .params = {COPY(2, k[0]), COPY(3, k[1])}},
    {GLU(SWIGLU_CLAMP), .params = {COPY(3, k[0])}},

    {SAME(REPEAT)}, {SAME(DIAG)}, {SAME(GET_REL_POS)}, {SAME(SSM_CONV)},
    {SAME(CONCAT), .params = {COPY(0, dim)}},
    {SAME(PAD), .params = {PADS(0), PADS(1), PADS(2), PADS(3), COPY(8, pad.circular)}},
    {SAME(PAD_REFLECT_1D), .params = {PADS(0)}},
    {SAME(ROLL), .params = {COPY(0, shifts[0]), COPY(1, shifts[1]), COPY(2, shifts[2]), COPY(3, shifts[3])}},
    {SAME(TRI), .params = {COPY(0, mode)}},
    {SAME(DIAG_MASK_INF), .params = {COPY(0, past)}},
    {SAME(DIAG_MASK_ZERO), .params = {COPY(0, past)}},
    {SAME(WIN_PART), .params = {IMPLIED(0), IMPLIED(1), COPY(2, side)}},
    {SAME(WIN_UNPART), .params = {COPY(0, side)}},
    {SAME(ADD_REL_POS), .params = {IMPLIED(0)}},
    {SAME(FILL), .params = {COPY(0, k[0])}},
    {SAME(ARANGE), .params = {COPY(0, k[0]), COPY(1, k[1]), COPY(2, k[2])}},
    {SAME(TIMESTEP_EMBEDDING), .params = {COPY(0, timesteps.size), COPY(1, timesteps.longest_period)}},
    {SAME(UPSCALE), .params = {COPY(0, mode)}},

    {SAME(POOL_1D), .params = {COPY(0, window.averages), COPY(1, window.size[0]), COPY(2, window.stride[0]),
                               COPY(3, window.pad[0])}},
    {SAME(POOL_2D), .params = {COPY(0, window.averages), PAIR(1, size), PAIR(3, stride), PAIR(5, pad)}},
    {SAME(IM2COL), .params = {SLIDES_2D, COPY(6, window.is_2d)}},
    {SAME(IM2COL_3D), .params = {SLIDES_3D}},
    {SAME(COL2IM_1D), .params = {COPY(0, window.stride[0]), COPY(1, window.channels), COPY(2, window.pad[0])}},
    {SAME(CONV_2D), .params = {SLIDES_2D}},
    {SAME(CONV_2D_DW), .params = {SLIDES_2D}},
    {SAME(CONV_3D), .params = {SLIDES_3D, IMPLIED(10), IMPLIED(11)}},
    {SAME(CONV_TRANSPOSE_1D), .params = {COPY(0, window.stride[0]), HINT(2, 1)}},
    {SAME(CONV_TRANSPOSE_2D), .params = {COPY(0, window.stride[0])}},

    {SAME(ADD_ID)}, {SAME(SUM)}, {SAME(MEAN)}, {SAME(COUNT_EQUAL)}, {SAME(SUM_ROWS)}, {SAME(TOP_K)},
    {SAME(ARGSORT), .params = {COPY(0, descending)}},

    {SAME(CUMSUM)}, {SAME(ARGMAX)}, {SAME(SOLVE_TRI)}, {SAME(RWKV_WKV6)}, {SAME(RWKV_WKV7)}, {SAME(LIGHTNING_INDEXER)},
    {SAME(GATED_LINEAR_ATTN), .params = {COPY(0, k[0])}},
    {SAME(GATED_DELTA_NET), .form = WITH_SNAPSHOTS, .params = {COPY(0, recurrence.snapshots)}},
    {SAME(SSM_SCAN), .form = WITH_SNAPSHOTS, .params = {COPY(0, recurrence.snapshots)}},
    {SAME(TOP_K_MASK)}, {SAME(DSV4_HC_POST)},
    {SAME(DSV4_HC_PRE), .params = {COPY(0, merging.scale), COPY(1, merging.gated)}},
    {SAME(DSV4_HC_COMB), .params = {COPY(0, balancing.epsilon), COPY(1, balancing.rounds)}},

    {SAME(RMS_NORM), .params = {COPY(0, k[0])}},
    {SAME(NORM), .params = {COPY(0, k[0])}},
    {SAME(L2_NORM), .params = {COPY(0, k[0])}},
    {SAME(GROUP_NORM), .params = {COPY(0, groups.count), COPY(1, groups.epsilon)}},
    {SAME(SOFT_MAX), .params = {COPY(0, softmax.scale), COPY(1, softmax.max_bias)}},
    {SAME(ROPE), .params = {ROTATION}},
    // Not for training alone: DeepSeek 4 undoes the rotation of its attention's result.
    {.name = "ROPE_BACK", .op = OP_ROPE, .form = REVERSED, .params = {ROTATION}},
    {SAME(MUL_MAT), .params = {PRECISIONS, COPY(1, precision.is_hadamard)}},
    {.name = "OUT_PROD", .op = OP_MUL_MAT, .form = ON_TRANSPOSES},
    {SAME(MUL_MAT_ID), .params = {PRECISIONS}},
    // F32 sums satisfy any accumulator, and the mask itself says all that the bound on its open keys does.
    {SAME(FLASH_ATTN_EXT), .params = {COPY(0, softmax.scale), COPY(1, softmax.max_bias), COPY(2, softmax.softcap),
                                      IMPLIED(3), IMPLIED(4)}},
};
// clang-format on

// A family is one op to the host, whose parameter 0 picks the variant.
static const struct op_mapping families[] = {{.name = "UNARY", .family = FAMILY_UNARY},
                                             {.name = "GLU", .family = FAMILY_GLU}};
static const struct op_mapping missing;

static const struct op_mapping *search(enum op_family family, const char *name) {
    for (int i = 0; family == FAMILY_PLAIN && i < COUNT_OF(families); i++)
        if (strcmp(families[i].name, name) == 0)
            return &families[i];
    for (int i = 0; i < COUNT_OF(mappings); i++)
        if (mappings[i].family == family && strcmp(mappings[i].name, name) == 0)
            return &mappings[i];
    return &missing;
}

// The host does not check the range of a number that it is asked to name, so only those on its own tensors are asked.
static const struct op_mapping *look_up(enum op_family family, int32_t number, const struct host_tensor *tensor) {
    static const struct op_mapping *_Atomic known[FAMILY_COUNT][MAX_HOST_OPS];
    if (number < 0 || number >= MAX_HOST_OPS)
        return &missing;
    const struct op_mapping *mapping = known[family][number];
    if (!mapping) {
        mapping = search(family, family == FAMILY_PLAIN ? host.op_name(number) : host.op_desc(tensor));
        known[family][number] = mapping;
    }
    return mapping;
}

const struct op_mapping *find_mapping(const struct host_tensor *tensor) {
    const struct op_mapping *mapping = look_up(FAMILY_PLAIN, tensor->op, tensor);
    if (mapping->family != FAMILY_PLAIN)
        mapping = look_up(mapping->family, tensor->op_params[0], tensor);
    return mapping == &missing ? NULL : mapping;
}

sinter_status map_params(const struct op_mapping *mapping, const struct host_tensor *tensor, union op_params *params) {
    int32_t rest[HOST_OP_PARAMS];
    memcpy(rest, tensor->op_params, sizeof rest);
    if (mapping->family != FAMILY_PLAIN)
        rest[0] = 0;
    if (mapping->family == FAMILY_GLU && rest[GLU_SWAPPED] == 1)
        rest[GLU_SWAPPED] = 0;
    for (int i = 0; i < MAX_MAPPED_PARAMS && mapping->params[i].use != PARAM_END; i++) {
        const struct param_mapping *param = &mapping->params[i];
        if (param->use == PARAM_COPY)
            memcpy((char *)params + param->target, &rest[param->index], sizeof rest[0]);
        if (param->use != PARAM_HINT || rest[param->index] == param->target)
            rest[param->index] = 0;
    }
    if (mapping->form == REVERSED)
        params->rope.reversed = true;
    for (int i = 0; i < HOST_OP_PARAMS; i++)
        if (rest[i])
            return FAIL(SINTER_UNSUPPORTED, "parameter %d has a value that is not understood", i);
    return SINTER_OK;
}

bool glu_is_swapped(const struct host_tensor *tensor) {
    return tensor->op_params[GLU_SWAPPED];
}

bool repays_upload(const struct host_tensor *tensor) {
    const struct op_mapping *mapping = find_mapping(tensor);
    // A gather would have a whole table sent to read a few rows.
    if (!mapping || mapping->op == OP_GET_ROWS)
        return false;
    bool tokens_come_third = mapping->op == OP_ROPE || mapping->op == OP_MUL_MAT_ID || mapping->op == OP_ADD_ID;
    return tensor->ne[tokens_come_third ? 2 : 1] >= UPLOAD_TOKENS;
}
