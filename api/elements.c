// The element-wise calls.
#include "api/nodes.h"

#include <math.h>

BINARY(add, ADD)
BINARY(sub, SUB)
BINARY(mul, MUL)
BINARY(div, DIV)
BINARY(add_mask, ADD_MASK)
BINARY(swiglu, SWIGLU)
BINARY(geglu, GEGLU)
BINARY(geglu_erf, GEGLU_ERF)
BINARY(geglu_quick, GEGLU_QUICK)
BINARY(reglu, REGLU)
TERNARY(add_id, ADD_ID)
UNARY(sqr, SQR)
UNARY(neg, NEG)
UNARY(abs, ABS)
UNARY(sqrt, SQRT)
UNARY(exp, EXP)
UNARY(expm1, EXPM1)
UNARY(log, LOG)
UNARY(sin, SIN)
UNARY(cos, COS)
UNARY(floor, FLOOR)
UNARY(ceil, CEIL)
UNARY(round, ROUND)
UNARY(trunc, TRUNC)
UNARY(tanh, TANH)
UNARY(sgn, SGN)
UNARY(step, STEP)
UNARY(relu, RELU)
UNARY(elu, ELU)
UNARY(softplus, SOFTPLUS)
UNARY(hardsigmoid, HARDSIGMOID)
UNARY(hardswish, HARDSWISH)
UNARY(sigmoid, SIGMOID)
UNARY(silu, SILU)
UNARY(gelu, GELU)
UNARY(gelu_erf, GELU_ERF)
UNARY(gelu_quick, GELU_QUICK)
UNARY_WITH_FLOAT(leaky_relu, LEAKY_RELU)

sinter_tensor *sinter_scale(sinter_graph *graph, sinter_tensor *x, float scale, float bias) {
    return ADD(OP_SCALE, WITH(k, {scale, bias}), x);
}

sinter_tensor *sinter_clamp(sinter_graph *graph, sinter_tensor *x, float min, float max) {
    return ADD(OP_CLAMP, WITH(k, {min, max}), x);
}

static float softplus(float x) {
    return fmaxf(x, 0) + log1pf(expf(-fabsf(x)));
}

sinter_tensor *sinter_xielu(sinter_graph *graph, sinter_tensor *x, float alpha_n, float alpha_p, float beta,
                            float eps) {
    return ADD(OP_XIELU, WITH(k, {beta + softplus(alpha_n), softplus(alpha_p), beta, eps}), x);
}

sinter_tensor *sinter_swiglu_clamp(sinter_graph *graph, sinter_tensor *gate, sinter_tensor *up, float limit) {
    return ADD(OP_SWIGLU_CLAMP, WITH(k, {limit}), gate, up);
}

sinter_tensor *sinter_swiglu_oai(sinter_graph *graph, sinter_tensor *gate, sinter_tensor *up, float alpha,
                                 float limit) {
    return ADD(OP_SWIGLU_OAI, WITH(k, {alpha, limit}), gate, up);
}
