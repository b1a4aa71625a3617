// The op table: each op's name, sources, shape and type rule, and, if it is element-wise, its expression.
#ifndef SINTER_OPS_H
#define SINTER_OPS_H

#include "graph/types.h"

// X(op, sources, float parameters, expression). The expression reads sources x and y and parameters k0 to k3.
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
    X(CLAMP,       1, 2, x < k0 ? k0 : x > k1 ? (k1 < k0 ? k0 : k1) : x)                        \
    X(ABS,         1, 0, fabsf(x))                                                              \
    X(NEG,         1, 0, -x)                                                                    \
    X(EXP,         1, 0, expf(x))                                                               \
    X(TANH,        1, 0, tanhf(x))                                                              \
    X(RELU,        1, 0, x < 0.0f ? 0.0f : x)                                                   \
    X(SIGMOID,     1, 0, logistic(x))                                                           \
    X(SILU,        1, 0, x * logistic(x))                                                       \
    X(GELU,        1, 0, GELU_TANH(x))                                                          \
    X(GELU_QUICK,  1, 0, x * logistic(1.702f * x))                                              \
    X(GELU_ERF,    1, 0, GELU_EXACT(x))                                                         \
    X(LOG,         1, 0, logf(x))                                                               \
    X(SIN,         1, 0, sinf(x))                                                               \
    X(COS,         1, 0, cosf(x))                                                               \
    X(SGN,         1, 0, x > 0.0f ? 1.0f : x < 0.0f ? -1.0f : 0.0f)                             \
    X(STEP,        1, 0, x > 0.0f ? 1.0f : 0.0f)                                                \
    X(FLOOR,       1, 0, floorf(x))                                                             \
    X(CEIL,        1, 0, -floorf(-x))                                                           \
    X(ROUND,       1, 0, floorf(fabsf(x) + 0.49999997f) * (x < 0.0f ? -1.0f : 1.0f))            \
    X(TRUNC,       1, 0, x < 0.0f ? -floorf(-x) : floorf(x))                                    \
    X(EXPM1,       1, 0, EXP_LESS_ONE(x))                                                       \
    X(SOFTPLUS,    1, 0, x > 20.0f ? x : LOG_OF_ONE_PLUS(expf(x)))                              \
    X(LEAKY_RELU,  1, 1, x < 0.0f ? x * k0 : x)                                                 \
    X(ELU,         1, 0, x > 0.0f ? x : EXP_LESS_ONE(x))                                        \
    X(XIELU,       1, 4, (x > 0.0f ? k1 * x * x : k0 * (EXP_LESS_ONE(fminf(x, k3)) - x)) + k2 * x) \
    X(HARDSIGMOID, 1, 0, RAMP_OF_SIX(x))                                                        \
    X(HARDSWISH,   1, 0, x * RAMP_OF_SIX(x))                                                    \
    X(REGLU,       2, 0, (x < 0.0f ? 0.0f : x) * y)                                             \
    X(GEGLU,       2, 0, GELU_TANH(x) * y)                                                      \
    X(SWIGLU,      2, 0, x * logistic(x) * y)                                                   \
    X(SWIGLU_OAI,  2, 2, fminf(x, k1) * logistic(k0 * fminf(x, k1)) * (fminf(fmaxf(y, -k1), k1) + 1.0f)) \
    X(SWIGLU_CLAMP, 2, 1, AT_MOST(x, k0) * logistic(AT_MOST(x, k0)) * -AT_MOST(-AT_MOST(y, k0), k0)) \
    X(ADD_MASK,    2, 0, y < -3.40282347e38f ? y : x + y) /* a step of SOFT_MAX */              \
    X(GEGLU_ERF,   2, 0, GELU_EXACT(x) * y)                                                     \
    X(GEGLU_QUICK, 2, 0, x * logistic(1.702f * x) * y)

#define AT_MOST(v, limit) ((v) > (limit) ? (limit) : (v))
#define GELU_TANH(v) ((v) * logistic(1.5957691216f * (v) * (1.0f + 0.044715f * (v) * (v))))
#define GELU_EXACT(v) (0.5f * (v) * (1.0f + erff(0.70710678f * (v))))
#define RAMP_OF_SIX(v) ((v) < -3.0f ? 0.0f : (v) > 3.0f ? 1.0f : ((v) + 3.0f) / 6.0f)
// Near zero these use Taylor series, as the plain forms cancel there.
#define EXP_LESS_ONE(v) (fabsf(v) < 0.03f ? (v) * (1.0f + (v) * (0.5f + (v) / 6.0f)) : expf(v) - 1.0f)
#define LOG_OF_ONE_PLUS(v) ((v) < 0.02f ? (v) * (1.0f - (v) * (0.5f - (v) / 3.0f)) : logf(1.0f + (v)))

// X(op, required sources, most sources, rule)
#define OTHER_OPS(X)                                                                            \
    X(NONE,           0, 0, given)     /* a leaf */                                             \
    X(VIEW,           0, 0, given)                                                              \
    X(CPY,            1, 1, copy)      /* also CONT, DUP and casts */                           \
    X(GET_ROWS,       2, 2, get_rows)  /* table, ids */                                         \
    X(SET_ROWS,       2, 2, set_rows)  /* rows, ids; the node itself is the table */            \
    X(ADD_ID,         3, 3, add_id)    /* x, a table of rows to add to it, ids */               \
    X(REPEAT,         1, 1, repeat)                                                             \
    X(SUM,            1, 1, sum)                                                                \
    X(MEAN,           1, 1, sum_rows)                                                           \
    X(COUNT_EQUAL,    2, 2, count_equal)                                                        \
    X(SUM_ROWS,       1, 1, sum_rows)                                                           \
    X(ARGSORT,        1, 1, argsort)   /* ties keep their order, and NaN comes last */          \
    X(TOP_K,          1, 1, top_k)     /* the start of a descending ARGSORT */                  \
    X(RMS_NORM,       1, 1, norm)                                                               \
    X(NORM,           1, 1, norm)                                                               \
    X(L2_NORM,        1, 1, norm)                                                               \
    X(GROUP_NORM,     1, 1, group_norm)                                                         \
    X(SOFT_MAX,       1, 3, soft_max)  /* x, mask, sinks */                                     \
    X(ROPE,           2, 3, rope)      /* x, positions, frequency factors */                    \
    X(MUL_MAT,        2, 2, mul_mat)   /* weights, x */                                         \
    X(MUL_MAT_ID,     3, 3, chosen)    /* matrices, x, the id of each column's matrix */        \
    X(CONV_2D,        2, 2, conv_2d)   /* kernel, image */                                      \
    X(FLASH_ATTN_EXT, 3, 6, attention) /* q, k, v, mask, sinks, the cell of each mask column */

// Each element of the result is a function of its place, which kernels/ops/ gives once for every device.
// X(op, required sources, most sources, rule, file)
#define FORMULA_OPS(X)                                                                          \
    X(CONCAT,             2, 2, concat,          moves)                                         \
    X(PAD,                1, 1, pad,             moves)                                         \
    X(PAD_REFLECT_1D,     1, 1, pad_reflect,     moves)                                         \
    X(ROLL,               1, 1, same,            moves)                                         \
    X(DIAG,               1, 1, diag,            moves)                                         \
    X(TRI,                1, 1, tri,             moves)                                         \
    X(DIAG_MASK_INF,      1, 1, diag_mask,       moves)                                         \
    X(DIAG_MASK_ZERO,     1, 1, diag_mask,       moves)                                         \
    X(WIN_PART,           1, 1, win_part,        moves)                                         \
    X(WIN_UNPART,         1, 1, win_unpart,      moves)                                         \
    X(GET_REL_POS,        1, 1, get_rel_pos,     moves)                                         \
    X(ADD_REL_POS,        3, 3, add_rel_pos,     moves)   /* x, by column, by row */            \
    X(FILL,               0, 1, fill,            series)  /* the source gives only a shape */   \
    X(ARANGE,             0, 0, arange,          series)                                        \
    X(TIMESTEP_EMBEDDING, 1, 1, timesteps,       series)                                        \
    X(UPSCALE,            1, 1, upscale,         resampling)                                    \
    X(POOL_1D,            1, 1, pool,            windows)                                       \
    X(POOL_2D,            1, 1, pool,            windows)                                       \
    X(IM2COL,             2, 2, im2col,          windows) /* kernel, for its shape; image */    \
    X(IM2COL_3D,          2, 2, im2col_3d,       windows)                                       \
    X(COL2IM_1D,          1, 1, col2im,          windows)                                       \
    X(CONV_2D_DW,         2, 2, depthwise,       windows) /* kernel, image */                   \
    X(CONV_3D,            2, 2, conv_3d,         windows)                                       \
    X(CONV_TRANSPOSE_1D,  2, 2, transposed_1d,   windows)                                       \
    X(CONV_TRANSPOSE_2D,  2, 2, transposed_2d,   windows)                                       \
    X(PHASE_FILTERS,      1, 1, phase_filters,   windows) /* a transposed kernel, as plain ones */ \
    X(INTERLEAVE,         1, 1, interleave,      windows) /* their planes, as its result */     \
    X(SSM_CONV,           2, 2, ssm_conv,        windows) /* sequences, kernel */           \
    X(DSV4_HC_PRE,        2, 2, streams_in,      streams) /* streams, weights or gates */   \
    X(DSV4_HC_POST,       3, 4, streams_out,     streams) /* x, streams, weights, mixing */ \
    X(DSV4_HC_COMB,       3, 3, stream_mixing,   streams) /* mixes, scales, bases */

// Each makes its own loads and stores and runs alone, as one function in kernels/ops/. The columns are as above.
// A recurrence gives its outputs and then its last states, in one tensor. An id that names no state gives NaN.
#define ROUTINE_OPS(X)                                                                                        \
    X(GATED_DELTA_NET,   6, 7, delta_net,        recurrences) /* q, k, v, gate, beta, states, their ids */    \
    X(SSM_SCAN,          7, 7, ssm_scan,         recurrences) /* states, x, time steps, rates, B, C, ids */   \
    X(RWKV_WKV6,         6, 6, linear_attention, recurrences) /* k, v, r, bonus, decay, states */             \
    X(RWKV_WKV7,         7, 7, linear_attention, recurrences) /* r, decay, k, v, a, b, states */              \
    X(GATED_LINEAR_ATTN, 5, 5, linear_attention, recurrences) /* k, v, q, decay, states */                    \
    X(SSM_WINDOW,        2, 3, ssm_window,       recurrences) /* states, x, ids: a rewritten CONCAT */        \
    X(MOVE_ROWS,         3, 3, move_rows,        recurrences) /* table, ids, spare room: GET_ROWS in place */ \
    X(LIGHTNING_INDEXER, 4, 4, indexer,          recurrences) /* q, keys, weights, mask */                    \
    X(TOP_K_MASK,        2, 5, top_k_mask,       masks)       /* mask, picks, scores, blocks, extra cells */  \
    X(CUMSUM,            1, 1, same,             scans)                                                       \
    X(HADAMARD,          1, 1, hadamard,         scans)       /* a rewritten MUL_MAT */                       \
    X(ARGMAX,            1, 1, argmax,           scans)       /* the last of the largest, passing over NaN */ \
    X(SOLVE_TRI,         2, 2, solve,            scans)       /* a lower triangle, right-hand sides */

// Formulas that are only a step of the op that they are named for.
#define INNER_FORMULAS(X) X(ROPE, 0, 0, given, series) X(COUNT_EQUAL, 0, 0, given, series)
// clang-format on

enum op {
#define X(op, ...) OP_##op,
    OTHER_OPS(X) FORMULA_OPS(X) ROUTINE_OPS(X) ELEMENT_OPS(X)
#undef X
        OP_COUNT
};

enum { MAX_SOURCES = 7, PARAM_WORDS = 16, ELEMENT_PARAMS = 4, MAX_HEAD_SIZE = 576 };
enum {
    MAX_SORTED = 1024,     // values in a row that one launch sorts; longer rows take a merge sort
    MAX_INDEXED = 1 << 30, // values in a row whose indices are a result
    MAX_HELD = 256,        // values in a row that a routine keeps in registers
    MAX_TAPS = 8,          // of the convolution over an SSM_WINDOW
    HC_STREAMS = 4,        // residual streams that DSV4_HC_COMB mixes
};

// In these modes a token has four positions, and the sections say which of them rotates each pair.
enum { ROPE_SECTIONED = 8, ROPE_VISION = 24, ROPE_INTERLEAVED = 40 };

struct rope_params {
    int32_t dims, first; // the rotated values of a head are [first, first + dims)
    int32_t mode, original_context;
    float freq_base, freq_scale, ext_factor, attn_factor, beta_fast, beta_slow;
    int32_t sections[4];
    int32_t fractional_ramp; // YaRN's bounds are not rounded to whole pairs
    int32_t reversed;        // each pair rotates the other way, as in ROPE_BACK
};

// How many of a head's values RoPE rotates.
static inline int32_t rope_span(const struct rope_params *rope) {
    return rope->mode == ROPE_VISION ? 2 * rope->dims : rope->dims;
}

// For the ops that slide a window. Each array goes by dimension, and its entries past the op's own are ignored.
struct window_params {
    int32_t stride[3], pad[3], dilation[3];
    int32_t size[2];  // pooling, and the phases of a transposed convolution
    int32_t channels; // for the 3-D ops and COL2IM_1D, where channels share a dimension with something else
    int32_t averages; // pooling takes the mean, rather than the maximum
    int32_t is_2d;    // IM2COL
};

struct pad_params {
    int32_t before[4], after[4], circular;
};

enum { SAMPLE_NEAREST, SAMPLE_LINEAR, SAMPLE_CUBIC, SAMPLE_CORNERS = 1 << 8, SAMPLE_ANTIALIAS = 1 << 9 };
enum { TRI_UPPER_AND_DIAGONAL, TRI_UPPER, TRI_LOWER_AND_DIAGONAL, TRI_LOWER };

// ggml's values for a request for precision. A lower one keeps more bits.
enum precision {
    PRECISION_ANY = 0,
    PRECISION_F32 = 10,
    PRECISION_BF16 = 15,
    PRECISION_F16 = 20,
    PRECISION_Q8 = 30,
    PRECISION_Q4 = 40
};

// The coarsest precisions that a product may use for its accumulator and its input.
struct precision_params {
    int32_t accumulator, input;
    int32_t is_hadamard; // MUL_MAT: a promise that the weights are Sylvester's Hadamard matrix, made orthonormal
};

// An id that gives zeros from MUL_MAT_ID, and adds nothing in ADD_ID. Any other that names nothing gives NaN.
enum { SKIPPED_ID = -1 };

struct softmax_params {
    float scale, max_bias, softcap;
};

// Later nodes whose work a routine does too.
enum { STATE_STORE, CONVOLUTION, BIAS, ACTIVATION, MAX_FOLLOWERS };

// How GATED_DELTA_NET normalises q and k: as L2_NORM does, or as RMS_NORM does.
enum { BY_LENGTH = 1, BY_MEAN_SQUARE };

// Only a rewrite sets the epsilon, `normalises`, the followers and the gains.
struct recurrence_params {
    float epsilon;
    int32_t snapshots;                // how many of the last tokens leave their state, for the two ops that take ids
    int32_t newest_last;              // the newest snapshot is last. With fewer tokens, the oldest are not written
    int32_t normalises;               // 0 if it does not
    int32_t followers[MAX_FOLLOWERS]; // 0 where there is none
    float gains[2];                   // of q and k, after their norms
};

// The largest member comes first, so that `= {0}` clears every byte that the plan cache compares.
union op_params {
    int32_t words[PARAM_WORDS]; // as formulas read them
    float k[ELEMENT_PARAMS];    // element-wise ops; a norm's epsilon; FILL's value; ARANGE's start, stop and step
    struct rope_params rope;
    struct softmax_params softmax; // SOFT_MAX and attention
    struct precision_params precision;
    struct window_params window;
    struct pad_params pad;
    struct recurrence_params recurrence;
    struct {
        float epsilon;
        int32_t rounds;
    } balancing; // DSV4_HC_COMB
    struct {
        float scale;
        int32_t gated;
    } merging; // DSV4_HC_PRE. Without gates a scale of 0 means 1, as hosts before ggml 0.25 give none
    struct {
        float epsilon;
        int32_t count;
    } groups;
    struct {
        int32_t size, longest_period;
    } timesteps;
    int32_t shifts[4];  // ROLL
    int32_t descending; // ARGSORT
    int32_t first_row;  // MOVE_ROWS: where its result lies in the table
    int32_t dim;        // CONCAT
    int32_t mode;       // UPSCALE and TRI
    int32_t past;       // DIAG_MASK: the keys that the first query sees before its own
    int32_t side;       // of WIN_PART's squares
};

struct layout {
    sinter_type type;
    int32_t unused; // spells out the padding, which the plan cache compares
    int64_t ne[4];
    int64_t nb[4];
};

struct op_call {
    enum op op;
    const union op_params *params;
    const struct layout *sources[MAX_SOURCES];
};

// Checks the sources and sets the result's type and shape, where they follow from them.
typedef sinter_status op_rule(const struct op_call *call, struct layout *result);

struct op_info {
    const char *name;
    int required_sources, most_sources;
    op_rule *rule;
    const char *expression; // NULL unless element-wise
    int float_params;
    bool is_formula, is_routine;
};

extern const struct op_info op_table[OP_COUNT];

static inline bool op_is_product(enum op op) {
    return op == OP_MUL_MAT || op == OP_MUL_MAT_ID;
}

// The coarsest that a product's input may become: F32, in which case F32 weights stay so too; F16; or Q8.
enum precision product_precision(const struct op_call *call);

// How many keys each query is scored against.
static inline int64_t attention_keys(const struct op_call *call) {
    return call->sources[5] ? call->sources[5]->ne[0] : call->sources[1]->ne[1];
}

struct recurrence {
    int state, slot_dim; // the source that holds the states, and its dimension that counts them
    int64_t outputs, state_size, sequences, snapshots;
};

bool op_is_recurrence(enum op op);
struct recurrence recurrence_of(const struct op_call *call);

#endif
