// Lets the functions of kernels/ops/ compile as C. See kernels/ops/dialect.kernel.
#ifndef SINTER_CPU_DIALECT_H
#define SINTER_CPU_DIALECT_H

#include "cpu/access.h"
#include "fusion/routine.h"

#include <math.h>
#include <string.h>

enum { MEMOS = 1024 };

typedef uint32_t u32;
typedef int32_t i32;
typedef int64_t i64;
typedef uint64_t Index;
typedef const struct variant *Context;

// A value that a thread has worked out for an earlier item. Names count from 1.
struct memo {
    Index name;
    float value;
};

struct call {
    const union op_params *params;
    const struct operand *tensors;
    uint8_t *starts[ROUTINE_TENSORS];
    bool all_f32, all_i32; // of the sources; false if unknown
    struct memo *memos;    // MEMOS of them, if the routine asks for any
    bool plain_first;      // READ_HELD finds neighbouring F32 values at the first source's start
};
typedef const struct call *Call;

#define FUNCTION static inline __attribute__((always_inline, unused))
#define RECORD(Name)          \
    typedef struct Name Name; \
    struct Name
#define EACH(i, count) for (u32 i = 0; (i) < (count); (i)++) // NOLINT(bugprone-macro-parentheses)
#define to_u32(value) ((u32)(value))
#define to_i32(value) ((i32)(value))
// No index has its top bit set, and x86 converts signed integers faster.
#define to_f32(value) ((float)_Generic(value, Index : (i64)(value), default : (value)))
#define to_index(value) ((Index)(value))
#define to_i64(value) ((i64)(value))
#define INFINITE INFINITY
#define SMALLER(a, b) ((a) < (b) ? (a) : (b))
#define DIVIDE_UP(a, b) (((a) + (b)-1) / (b))

// libm's would each be a call.
#define INLINE FUNCTION
#include "cpu/simd/scalars.h"
#define fminf plain_min
#define fmaxf plain_max

#define PARAM(word) ((u32)call->params->words[word])
#define SIZE(tensor, dim) ((void)ctx, (Index)call->tensors[tensor].ne[dim])
#define STRIDE(tensor, dim) ((Index)call->tensors[tensor].stride[dim])

FUNCTION struct call make_call(const union op_params *params, const struct operand *tensors, int count) {
    struct call call = {.params = params, .tensors = tensors};
    for (int t = 0; t < count; t++)
        call.starts[t] = tensors[t].region.bytes && tensors[t].region.buffer ? element_address(&tensors[t], 0) : NULL;
    return call;
}

// NOLINTBEGIN(clang-analyzer-core.NullDereference): only a tensor with no elements has no start
FUNCTION i64 read_integer(Context ctx, Call call, u32 tensor, Index offset) {
    (void)ctx;
    if (!call->all_i32 && call->tensors[tensor].type == SINTER_I64)
        return ((const i64 *)(const void *)call->starts[tensor])[offset];
    if (call->all_i32 || call->tensors[tensor].type == SINTER_I32)
        return ((const i32 *)(const void *)call->starts[tensor])[offset];
    i64 value = 0;
    read_integers(&value, &call->tensors[tensor], &(struct run){(int64_t)offset, 1, 1});
    return value;
}

FUNCTION float read_float(Context ctx, Call call, u32 tensor, Index offset) {
    sinter_type type = call->tensors[tensor].type;
    if (__builtin_expect(call->all_f32 || type == SINTER_F32, true))
        return ((const float *)(const void *)call->starts[tensor])[offset];
    if (type == SINTER_F16)
        return f16_to_f32(((const uint16_t *)(const void *)call->starts[tensor])[offset]);
    if (type == SINTER_BF16)
        return f32_from_bits((u32)((const uint16_t *)(const void *)call->starts[tensor])[offset] << 16);
    if (is_integer(type))
        return (float)read_integer(ctx, call, tensor, offset);
    float value = 0;
    read_floats(ctx, &value, &call->tensors[tensor], &(struct run){(int64_t)offset, 1, 1});
    return value;
}

// NOLINTEND(clang-analyzer-core.NullDereference)

#include "kernels/ops/places.kernel"

// Makes `length` values of each of `rows` rows, from `at` on.
typedef void row_filler(float *values, Context ctx, Call call, Place at, Index length, Index rows);

// The same place in the tensor's next row.
FUNCTION Place next_row_of(Context ctx, Call call, u32 tensor, Place at) {
    at.i[1] = at.i[1] + 1 < SIZE(tensor, 1) ? at.i[1] + 1 : 0;
    at.i[2] = at.i[1] ? at.i[2] : at.i[2] + 1 < SIZE(tensor, 2) ? at.i[2] + 1 : 0;
    at.i[3] += !at.i[1] && !at.i[2];
    return at;
}

FUNCTION Place next_row(Context ctx, Call call, Place at) {
    return next_row_of(ctx, call, RESULT, at);
}

#endif
