// The op table: each op's name, sources, shape and type rule, and, if it is element-wise, its expression.
#ifndef SINTER_OPS_H
#define SINTER_OPS_H

#include "graph/types.h"

// X(op, sources, float parameters, expression). The expression reads sources x and y and parameters k0 and k1.
// It is compiled both as C and as kernel text, so it keeps to what the preludes define.
// clang-format off
#define ELEMENT_OPS(X)                                                                          \
    X(ADD,         2, 0, x + y)                                                                 \
    X(SUB,         2, 0, x - y)                                                                 \
    X(MUL,         2, 0, x * y)                                                                 \
    X(DIV,         2, 0, x / y)                                                                 \
    X(SCALE,       1, 2, x * k0 + k1)                                                           \
    X(SQR,         1, 0, x * x)                                                                 \
    X(SQRT,        1, 0, sqrtf(x))                                                              \
    X(CLAMP,       1, 2, x < k0 ? k0 : x > k1 ? k1 : x)                                         \
    X(ABS,         1, 0, fabsf(x))                                                              \
    X(NEG,         1, 0, -x)                                                                    \
    X(EXP,         1, 0, expf(x))                                                               \
    X(TANH,        1, 0, tanhf(x))                                                              \
    X(RELU,        1, 0, x < 0.0f ? 0.0f : x)                                                   \
    X(SIGMOID,     1, 0, LOGISTIC(x))                                                           \
    X(SILU,        1, 0, x * LOGISTIC(x))                                                       \
    X(GELU,        1, 0, GELU_TANH(x))                                                          \
    X(GELU_QUICK,  1, 0, x * LOGISTIC(1.702f * x))                                              \
    X(GELU_ERF,    1, 0, GELU_EXACT(x))                                                         \
    X(REGLU,       2, 0, (x < 0.0f ? 0.0f : x) * y)                                             \
    X(GEGLU,       2, 0, GELU_TANH(x) * y)                                                      \
    X(SWIGLU,      2, 0, x * LOGISTIC(x) * y)                                                   \
    X(SWIGLU_OAI,  2, 2, fminf(x, k1) * LOGISTIC(k0 * fminf(x, k1)) * (fminf(fmaxf(y, -k1), k1) + 1.0f)) \
    X(GEGLU_ERF,   2, 0, GELU_EXACT(x) * y)                                                     \
    X(GEGLU_QUICK, 2, 0, x * LOGISTIC(1.702f * x) * y)

#define LOGISTIC(v) (1.0f / (1.0f + expf(-(v))))
#define GELU_TANH(v) ((v) * LOGISTIC(1.5957691216f * (v) * (1.0f + 0.044715f * (v) * (v))))
#define GELU_EXACT(v) (0.5f * (v) * (1.0f + erff(0.70710678f * (v))))

// X(op, required sources, most sources, rule)
#define OTHER_OPS(X)                                                                            \
    X(NONE,           0, 0, given)     /* a leaf */                                             \
    X(VIEW,           0, 0, given)                                                              \
    X(CPY,            1, 1, copy)      /* also CONT, DUP and casts */                           \
    X(GET_ROWS,       2, 2, get_rows)  /* table, ids */                                         \
    X(SET_ROWS,       2, 2, set_rows)  /* rows, ids; the node itself is the table */            \
    X(ADD_ID,         3, 3, add_id)    /* x, a table of rows to add to it, ids */               \
    X(SUM_ROWS,       1, 1, sum_rows)                                                           \
    X(ARGSORT,        1, 1, argsort)   /* ties keep their order, and NaN comes last */          \
    X(TOP_K,          1, 1, top_k)     /* the start of a descending ARGSORT */                  \
    X(RMS_NORM,       1, 1, norm)                                                               \
    X(SOFT_MAX,       1, 3, soft_max)  /* x, mask, sinks */                                     \
    X(ROPE,           2, 3, rope)      /* x, positions, frequency factors */                    \
    X(MUL_MAT,        2, 2, mul_mat)   /* weights, x */                                         \
    X(MUL_MAT_ID,     3, 3, chosen)    /* matrices, x, the id of each column's matrix */        \
    X(FLASH_ATTN_EXT, 3, 5, attention) /* q, k, v, mask, sinks */
// clang-format on

enum op {
#define X(op, ...) OP_##op,
    OTHER_OPS(X) ELEMENT_OPS(X)
#undef X
        OP_COUNT
};

enum { MAX_SOURCES = 5, MAX_HEAD_SIZE = 576, MAX_SORTED = 1024 };

struct rope_params {
    int32_t dims, first; // the rotated values of a head are [first, first + dims)
    int32_t mode, original_context;
    float freq_base, freq_scale, ext_factor, attn_factor, beta_fast, beta_slow;
};

struct softmax_params {
    float scale, max_bias, softcap;
};

// The largest member comes first, so that `= {0}` clears every byte that the plan cache hashes.
union op_params {
    struct rope_params rope;
    struct softmax_params softmax; // SOFT_MAX and attention
    float k[2];                    // element-wise ops; a norm's epsilon
    int32_t descending;            // ARGSORT
};

struct layout {
    sinter_type type;
    int32_t unused; // spells out the padding, which is hashed
    int64_t ne[4];
    int64_t nb[4];
};

struct op_call {
    enum op op;
    const union op_params *params;
    const struct layout *sources[MAX_SOURCES];
};

struct op_info {
    const char *name;
    int required_sources, most_sources;
    // Checks the sources and sets the result's type and shape, where they follow from them.
    sinter_status (*rule)(const struct op_call *call, struct layout *result);
    const char *expression; // NULL unless element-wise
    int float_params;
};

extern const struct op_info op_table[OP_COUNT];

static inline bool op_is_product(enum op op) {
    return op == OP_MUL_MAT || op == OP_MUL_MAT_ID;
}

#endif
