#include "plugin/samples.h"

// clang-format off
#define F32(...) {.type = SINTER_F32, .ne = {__VA_ARGS__}}
#define F16(...) {.type = SINTER_F16, .ne = {__VA_ARGS__}}
#define I32(...) {.type = SINTER_I32, .ne = {__VA_ARGS__}}
#define WITHIN(least, most, ...) {SINTER_F32, {__VA_ARGS__}, least, most}
#define INDICES(least, most, ...) {SINTER_I32, {__VA_ARGS__}, least, most}
#define POSITIVE(...) WITHIN(0.25F, 1, __VA_ARGS__)
#define NEGATIVE(...) WITHIN(-1, -0.25F, __VA_ARGS__)
#define X F32(16, 6)
#define HEADS WITHIN(-0.5F, 0.5F, 64, 1, 2)
#define I(value) {.i = (value)}
#define F(value) {.f = (value)}
#define OP(op) .name = #op, .family = FAMILY_PLAIN, .result =
#define UNARY(op) .name = #op, .family = FAMILY_UNARY, .result = X, .sources = {X}
#define GLU(op) .name = #op, .family = FAMILY_GLU, .result = F32(8, 6), .sources = {X}
#define FROM(...) .sources = {__VA_ARGS__}
#define WITH(...) .params = {__VA_ARGS__}
#define SINCE(major, minor) .since = RELEASE(major, minor, 0)
#define ROPE(mode) I(0), I(12), I(mode), I(0), I(64), F(500), F(0.5F), F(0.75F), F(1.25F), F(8), F(1)

// Parameters are far from their usual values, so that each one shows in the result. An op may have several rows.
const struct sample samples[] = {
    {UNARY(ABS)}, {UNARY(SGN)}, {UNARY(NEG)}, {UNARY(STEP)}, {UNARY(TANH)}, {UNARY(ELU)}, {UNARY(RELU)},
    {UNARY(SIGMOID)}, {UNARY(GELU)}, {UNARY(GELU_QUICK)}, {UNARY(GELU_ERF)}, {UNARY(SILU)}, {UNARY(HARDSWISH)},
    {UNARY(HARDSIGMOID)}, {UNARY(EXP)}, {UNARY(EXPM1)}, {UNARY(SOFTPLUS)}, {UNARY(FLOOR)}, {UNARY(CEIL)},
    {UNARY(ROUND)}, {UNARY(TRUNC)}, {UNARY(XIELU), WITH(I(0), F(0.8F), F(0.6F), F(0.4F), F(-0.25F))},

    {GLU(REGLU)}, {GLU(GEGLU)}, {GLU(GEGLU_ERF)}, {GLU(GEGLU_QUICK)}, {GLU(SWIGLU)}, {GLU(SWIGLU), WITH(I(0), I(1))},
    {GLU(SWIGLU_OAI), WITH(I(0), I(0), F(1.5F), F(2))}, {GLU(SWIGLU_CLAMP), WITH(I(0), I(0), I(0), F(2))},

    {OP(ADD) X, FROM(X, F32(16))}, {OP(SUB) X, FROM(X, F32(8, 2))}, {OP(MUL) X, FROM(X, F32(1, 6))},
    {OP(DIV) X, FROM(X, POSITIVE(16, 6))}, {OP(ADD1) X, FROM(X, F32(1))},
    {OP(SQR) X, FROM(X)}, {OP(SQRT) X, FROM(POSITIVE(16, 6))}, {OP(LOG) X, FROM(POSITIVE(16, 6))},
    {OP(SIN) X, FROM(X)}, {OP(COS) X, FROM(X)}, {OP(LEAKY_RELU) X, FROM(X), WITH(F(0.25F))},
    {OP(SCALE) X, FROM(X), WITH(F(2), F(0.5F))}, {OP(CLAMP) X, FROM(X), WITH(F(-1), F(2))},
    {OP(FILL) X, FROM(X), WITH(F(2))}, {OP(ARANGE) F32(4), WITH(F(1), F(8), F(2))},

    {OP(DUP) X, FROM(X)}, {OP(CONT) F32(8, 12), FROM(X)}, {OP(CPY) F16(16, 6), FROM(X, F16(16, 6))},
    {OP(GET_ROWS) F32(16, 3), FROM(X, INDICES(0, 4, 3))}, {OP(SET_ROWS) X, FROM(F32(16, 3), INDICES(0, 4, 3), X)},
    {OP(ACC) X, FROM(X, F32(4, 2)), WITH(I(64), I(384), I(384), I(72))},
    {OP(SET) X, FROM(X, F32(4, 2)), WITH(I(64), I(384), I(384), I(72))},
    {OP(REPEAT) X, FROM(F32(8, 2))}, {OP(CONCAT) F32(16, 8), FROM(X, F32(16, 2)), WITH(I(1))},
    {OP(PAD) F32(19, 7), FROM(X), WITH(I(1), I(2), I(0), I(1))},
    {OP(PAD_REFLECT_1D) F32(19, 6), FROM(X), WITH(I(1), I(2))}, {OP(ROLL) X, FROM(X), WITH(I(3), I(-1))},
    {OP(DIAG) F32(4, 4), FROM(F32(4))}, {OP(TRI) F32(4, 4), FROM(F32(4, 4)), WITH(I(1))},
    {OP(TRI) F32(4, 4), FROM(F32(4, 4)), WITH(I(2))},
    {OP(DIAG_MASK_INF) X, FROM(X), WITH(I(2))}, {OP(DIAG_MASK_ZERO) X, FROM(X), WITH(I(2))},
    {OP(UPSCALE) F32(32, 9), FROM(X)}, {OP(UPSCALE) F32(32, 9), FROM(X), WITH(I(1))},
    {OP(TIMESTEP_EMBEDDING) F32(8, 3), FROM(F32(3)), WITH(I(8), I(100))},
    {OP(WIN_PART) F32(2, 2, 2, 4), FROM(F32(2, 3, 4)), WITH(I(2), I(2), I(2))},
    {OP(WIN_UNPART) F32(2, 3, 4), FROM(F32(2, 2, 2, 4)), WITH(I(2))},
    {OP(GET_REL_POS) F16(4, 3, 3), FROM(F16(4, 5))},
    {OP(ADD_REL_POS) F32(4, 6), FROM(F32(4, 6), F32(2, 2, 3), F32(2, 2, 3))},

    {OP(SUM) F32(1), FROM(POSITIVE(16, 6))}, {OP(SUM_ROWS) F32(1, 6), FROM(X)}, {OP(MEAN) F32(1, 6), FROM(X)},
    {OP(CUMSUM) X, FROM(X)}, {OP(ARGMAX) I32(6), FROM(X)}, {OP(TOP_K) I32(1, 6), FROM(X)},
    {OP(ARGSORT) I32(16, 6), FROM(X), WITH(I(1))},
    {OP(COUNT_EQUAL) {.type = SINTER_I64, .ne = {1}}, FROM(INDICES(0, 1, 16, 6), INDICES(0, 3, 16, 6))},
    {OP(NORM) X, FROM(X), WITH(F(0.5F))}, {OP(RMS_NORM) X, FROM(X), WITH(F(0.5F))},
    {OP(L2_NORM) X, FROM(X), WITH(F(7))}, {OP(GROUP_NORM) F32(4, 3, 4), FROM(F32(4, 3, 4)), WITH(I(2), F(0.5F))},
    {OP(SOFT_MAX) F32(8, 2, 3), FROM(F32(8, 2, 3), F32(8, 2), F32(3)), WITH(F(0.5F), F(4))},
    {OP(ROPE) F32(16, 2, 3), FROM(F32(16, 2, 3), INDICES(1, 9, 3), POSITIVE(6)), WITH(ROPE(0))},
    {OP(ROPE) F32(16, 2, 3), FROM(F32(16, 2, 3), INDICES(1, 9, 3)), WITH(ROPE(2))},
    {OP(ROPE_BACK) F32(16, 2, 3), FROM(F32(16, 2, 3), INDICES(1, 9, 3)), WITH(ROPE(0))},
    {OP(ROPE) F32(16, 2, 3), FROM(F32(16, 2, 3), INDICES(1, 9, 12)), WITH(ROPE(8), I(1), I(2), I(2), I(1))},

    {OP(MUL_MAT) F32(3, 2, 4), FROM(F32(16, 3, 2), F32(16, 2, 4))}, {OP(OUT_PROD) F32(16, 3), FROM(X, F32(3, 6))},
    {OP(MUL_MAT_ID) F32(3, 2, 2), FROM(F32(16, 3, 4), F32(16, 1, 2), INDICES(0, 3, 2, 2))},
    {OP(MUL_MAT_ID) F32(3, 2, 2), FROM(F32(16, 3, 4), F32(16, 1, 2), INDICES(-1, 2, 2, 2)), SINCE(1, 0)},
    {OP(ADD_ID) F32(16, 2, 2), FROM(F32(16, 2, 2), X, INDICES(0, 3, 2, 2))},
    {OP(ADD_ID) F32(16, 2, 2), FROM(F32(16, 2, 2), X, INDICES(-1, 2, 2, 2)), SINCE(1, 0)},
    {OP(SOLVE_TRI) F32(2, 4), FROM(POSITIVE(4, 4), F32(2, 4))},
    {OP(FLASH_ATTN_EXT) F32(16, 4, 2), FROM(F32(16, 2, 4), F32(16, 8, 2), F32(16, 8, 2), F16(8, 2), F32(4)),
     WITH(F(0.125F), F(4), F(2))},
    {OP(LIGHTNING_INDEXER) F32(6, 2), FROM(F32(16, 3, 2), F32(16, 1, 6), F32(3, 2), F16(6, 2))},

    {OP(POOL_1D) F32(8, 6), FROM(X), WITH(I(1), I(2), I(2), I(0))},
    {OP(POOL_2D) F32(8, 4), FROM(X), WITH(I(1), I(3), I(3), I(2), I(1), I(1), I(0))},
    {OP(IM2COL) F32(6, 8, 4), FROM(F32(3, 2), X), WITH(I(2), I(1), I(1), I(0), I(1), I(2), I(1))},
    {OP(IM2COL_3D) F32(8, 2, 2, 2), FROM(F32(2, 2, 2), F32(4, 3, 3)),
     WITH(I(2), I(1), I(1), I(0), I(0), I(0), I(1), I(1), I(1), I(1))},
    {OP(COL2IM_1D) F32(12, 4), FROM(X), WITH(I(2), I(4), I(1))},
    {OP(CONV_2D) F32(8, 4, 2), FROM(F32(3, 2, 1, 2), X), WITH(I(2), I(1), I(1), I(0), I(1), I(2))},
    {OP(CONV_2D_DW) F32(8, 4), FROM(F32(3, 2), X), WITH(I(2), I(1), I(1), I(0), I(1), I(2))},
    {OP(CONV_3D) F32(2, 2, 2, 2), FROM(F32(2, 2, 2, 2), F32(4, 3, 3)),
     WITH(I(2), I(1), I(1), I(0), I(0), I(0), I(1), I(1), I(1), I(1), I(1), I(2))},
    {OP(CONV_TRANSPOSE_1D) F32(33, 2), FROM(F32(3, 2, 6), X), WITH(I(2), I(0), I(1))},
    {OP(CONV_TRANSPOSE_2D) F32(9, 6, 2), FROM(F16(3, 2, 2, 2), F32(4, 3, 2)), WITH(I(2))},

    {OP(SSM_CONV) F32(6, 13), FROM(X, F32(4, 6))},
    {OP(SSM_SCAN) F32(72), FROM(F32(4, 3, 4, 2), F32(3, 4, 2), F32(4, 2), NEGATIVE(1, 4), F32(4, 2, 2), F32(4, 2, 2),
                                INDICES(1, 1, 1)), WITH(I(1)), SINCE(0, 20)},
    {OP(GATED_DELTA_NET) F32(16, 19), FROM(F32(8, 2, 3), POSITIVE(8, 2, 3), F32(8, 2, 3), NEGATIVE(1, 2, 3),
                                           POSITIVE(1, 2, 3), F32(8, 8, 2)), WITH(I(2)), SINCE(0, 15)},
    {OP(RWKV_WKV6) F32(64, 66), FROM(HEADS, HEADS, HEADS, F32(64), POSITIVE(64, 1, 2), F32(4096))},
    {OP(RWKV_WKV7) F32(64, 66), FROM(HEADS, POSITIVE(64, 1, 2), HEADS, HEADS, HEADS, HEADS, F32(4096))},
    {OP(GATED_LINEAR_ATTN) F32(64, 66), FROM(HEADS, HEADS, HEADS, POSITIVE(64, 1, 2), F32(4096)), WITH(F(0.5F))},
    {OP(DSV4_HC_COMB) F32(4, 4, 2), FROM(F32(24, 2), POSITIVE(3), F32(24)), WITH(F(0.125F), I(3))},
    {OP(DSV4_HC_PRE) F32(8, 2), FROM(F32(8, 4, 2), F32(4, 2)), WITH(F(0.5F)), SINCE(0, 25)},
    {OP(DSV4_HC_PRE) F32(8, 2), FROM(F32(8, 4, 2), F32(8, 4, 2)), WITH(F(0.5F), I(1)), SINCE(0, 25)},
    {OP(DSV4_HC_POST) F32(8, 4, 2), FROM(F32(8, 2), F32(8, 4, 2), F32(4, 2), F32(4, 4, 2))},
    {OP(DSV4_HC_POST) F32(8, 4, 2), FROM(F32(8, 2), F32(8, 4, 2), F32(4, 2)), SINCE(0, 25)},
    {OP(TOP_K_MASK) X, FROM(X, INDICES(0, 15, 3, 6))},
};
// clang-format on
const int sample_count = COUNT_OF(samples);
