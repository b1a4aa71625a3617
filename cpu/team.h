// What routines are written in on the CPU, where a team is one thread. See kernels/ops/team.kernel.
#ifndef SINTER_CPU_TEAM_H
#define SINTER_CPU_TEAM_H

#include "cpu/dialect.h"

#define TEAM 1U
#define LANE 0U
#define HELD MAX_HELD
#define HOLDS_IN_MEMORY
#define TEAM_SUM(value, team) (value)
#define TEAM_MAX(value, team) (value)
#define sum_of_lanes(ctx, value, first, end) ((first) < (end) ? (value) : 0.0F)
#define strict_add(a, b) ((a) + (b))
#define strict_multiply(a, b) ((a) * (b))
#define DIVIDES_EXACTLY true
#define PASS_CONSTANT PARAM(PASS_WORD + 1)
#define WAIT_FOR_INPUTS()
#define NOT_A_NUMBER NAN
#define to_i64(value) ((i64)(value))
#define FOR_HELD(i, count) for (u32 i = 0; (i) < (count); (i)++) // NOLINT(bugprone-macro-parentheses)
// Unrolled, so that small arrays stay in registers.
#undef EACH
#define EACH(i, count) _Pragma("GCC unroll 4") FOR_HELD(i, count)
#define READ_HELD(array, tensor, offset, count) read_held(ctx, call, array, tensor, offset, count)
#define WRITE_BYTES(tensor, offset, array, count) \
    FOR_HELD(i, count)                            \
        call->starts[tensor][(offset) + i] = (uint8_t)(array)[i];
#define EXPECT_TO_READ(tensor, offset) \
    __builtin_prefetch((const void *)((uintptr_t)call->starts[tensor] + (offset) * sizeof(float)))
#define REMEMBERED(place, id, work)                                                                                  \
    (call->memos[(place) % MEMOS].name == (id) + 1 ? call->memos[(place) % MEMOS]                                    \
                                                   : (call->memos[(place) % MEMOS] = (struct memo){(id) + 1, work})) \
        .value
#define TYPE(tensor) ((u32)call->tensors[tensor].type)
#define BLOCK_VALUES(tensor) ((u32)type_info((int)TYPE(tensor))->block)
#define BLOCK_BYTES(tensor) ((u32)type_info((int)TYPE(tensor))->bytes)
#define f32_to_half f32_to_f16
#define LARGER(a, b) ((a) > (b) ? (a) : (b))

// This one vectorises, and libm's does not.
#define expf plain_exp

FUNCTION bool is_row(i64 id, Index rows) {
    return (Index)id < rows;
}

FUNCTION void write_byte(Context ctx, Call call, u32 tensor, Index offset, u32 value) {
    (void)ctx;
    call->starts[tensor][offset] = (uint8_t)value;
}

FUNCTION void write_short(Context ctx, Call call, u32 tensor, Index offset, u32 value) {
    (void)ctx;
    memcpy(call->starts[tensor] + offset, &(uint16_t){(uint16_t)value}, sizeof(uint16_t));
}

FUNCTION float *floats_of(Call call, u32 tensor) {
    return (float *)(void *)call->starts[tensor];
}

FUNCTION float read_f32(Context ctx, Call call, u32 tensor, Index offset) {
    (void)ctx;
    return floats_of(call, tensor)[offset];
}

FUNCTION void write_float(Context ctx, Call call, u32 tensor, Index offset, float value) {
    if (__builtin_expect(TYPE(tensor) == SINTER_F32, true))
        floats_of(call, tensor)[offset] = value;
    else
        write_floats(ctx, &call->tensors[tensor], &(struct run){(i64)offset, 1, 1}, &(float){value});
}

// The tensor is I32 or I64.
FUNCTION void write_integer(Context ctx, Call call, u32 tensor, Index offset, i64 value) {
    (void)ctx;
    if (TYPE(tensor) == SINTER_I64)
        ((i64 *)(void *)call->starts[tensor])[offset] = value;
    else
        ((i32 *)(void *)call->starts[tensor])[offset] = (i32)value;
}

// No slice ever passes through a call, as every function is inlined.
#pragma GCC diagnostic ignored "-Wpsabi"
#define SLICE 8U
typedef float Slice __attribute__((vector_size(SLICE * sizeof(float))));
typedef float half_slice __attribute__((vector_size(SLICE * sizeof(float) / 2)));
typedef Slice unaligned_slice __attribute__((aligned(sizeof(float))));

#define FOR_SLICES(k, size) FOR_HELD(k, DIVIDE_UP(size, SLICE))
#define same_slice(value) ((value) - (Slice){0})
#define SLICE_SUM(slice) sum_of_slice((const Slice[]){slice})
#define slice_exp(slice) (*exponentiate((Slice[]){slice}))
#define slice_butterflies(ctx, slice, count) (*take_butterflies((Slice[]){slice}, count))
#define read_slice(ctx, call, tensor, offset, stride, count)                                  \
    (IS_WHOLE(stride, count) ? *(const unaligned_slice *)(floats_of(call, tensor) + (offset)) \
                             : *gather_slice(&(Slice){0}, floats_of(call, tensor) + (offset), stride, count))
#define write_slice(ctx, call, tensor, offset, stride, count, slice) \
    store_slice(floats_of(call, tensor) + (offset), stride, count, (const Slice[]){slice})
#define IS_WHOLE(stride, count) __builtin_expect((stride) == 1 && (count) >= SLICE, true)
#define DECODE_ROW(target, k, tensor, offset, size)        \
    {                                                      \
        Slice decoded[HELD / SLICE];                       \
        decoded[((size)-1) / SLICE] = (Slice){0};          \
        READ_HELD((float *)decoded, tensor, offset, size); \
        FOR_SLICES(k, size)                                \
            (target) = decoded[k];                         \
    }

// Plain values are whole slices, and are stored as such: a slice that is read back from narrower stores would wait.
FUNCTION void read_held(Context ctx, Call call, float *values, u32 tensor, Index offset, u32 count) {
    if (!call->plain_first) {
        read_floats(ctx, values, &call->tensors[tensor], &(struct run){(i64)offset, (i64)STRIDE(tensor, 0), count});
        return;
    }
#pragma GCC unroll 4
    for (u32 i = 0; i < count; i += SLICE)
        *(unaligned_slice *)(values + i) = *(const unaligned_slice *)(floats_of(call, tensor) + offset + i);
}

FUNCTION float sum_of_slice(const Slice *slice) {
    Slice all = *slice;
    half_slice sums = (half_slice){all[0], all[1], all[2], all[3]} + (half_slice){all[4], all[5], all[6], all[7]};
    sums += (half_slice){sums[2], sums[3], sums[2], sums[3]};
    return sums[0] + sums[1];
}

// Both give the second if the first is NaN.
#if defined(__x86_64__)
#define smaller_four __builtin_ia32_minps
#define larger_four __builtin_ia32_maxps
#else
#define FOUR_OF(f, a, b) ((half_slice){f((a)[0], (b)[0]), f((a)[1], (b)[1]), f((a)[2], (b)[2]), f((a)[3], (b)[3])})
#define smaller_four(a, b) FOUR_OF(SMALLER, a, b)
#define larger_four(a, b) FOUR_OF(LARGER, a, b)
#endif

// Takes whole slices. Only zeros are equal without being the same, so only they need their order.
#define WIDEN_RANGE(low, high, array, count) widen_range(&(low), &(high), array, count);
FUNCTION void widen_range(float *low, float *high, const float *values, u32 count) {
    half_slice lows[2] = {*low - (half_slice){0}, *low - (half_slice){0}};
    half_slice highs[2] = {*high - (half_slice){0}, *high - (half_slice){0}}, four;
#pragma GCC unroll 8
    for (u32 i = 0; i < count / 4; i++) {
        memcpy(&four, values + 4L * i, sizeof four);
        lows[i % 2] = smaller_four(four, lows[i % 2]);
        highs[i % 2] = larger_four(four, highs[i % 2]);
    }
    lows[0] = smaller_four(lows[0], lows[1]);
    highs[0] = larger_four(highs[0], highs[1]);
    *low = SMALLER(SMALLER(lows[0][0], lows[0][1]), SMALLER(lows[0][2], lows[0][3]));
    *high = LARGER(LARGER(highs[0][0], highs[0][1]), LARGER(highs[0][2], highs[0][3]));
    for (u32 i = count; (*low == 0 || *high == 0) && i-- > 0;) {
        *low = values[i] == *low ? values[i] : *low;
        *high = values[i] == *high ? values[i] : *high;
    }
}

FUNCTION Slice *exponentiate(Slice *slice) {
    float *values = (float *)slice;
#pragma GCC unroll 1
    for (u32 i = 0; i < SLICE; i++)
        values[i] = plain_exp(values[i]);
    return slice;
}

FUNCTION Slice *take_butterflies(Slice *slice, u32 count) {
    Slice x = *slice;
    if (count > 1)
        x = (Slice){x[1], x[0], x[3], x[2], x[5], x[4], x[7], x[6]} + x * (Slice){1, -1, 1, -1, 1, -1, 1, -1};
    if (count > 2)
        x = (Slice){x[2], x[3], x[0], x[1], x[6], x[7], x[4], x[5]} + x * (Slice){1, 1, -1, -1, 1, 1, -1, -1};
    if (count > 4)
        x = (Slice){x[4], x[5], x[6], x[7], x[0], x[1], x[2], x[3]} + x * (Slice){1, 1, 1, 1, -1, -1, -1, -1};
    *slice = x;
    return slice;
}

FUNCTION Slice *gather_slice(Slice *slice, const float *from, Index stride, u32 count) {
#define VALUE(i) ((i) < count ? from[(i)*stride] : 0)
    *slice = (Slice){VALUE(0), VALUE(1), VALUE(2), VALUE(3), VALUE(4), VALUE(5), VALUE(6), VALUE(7)};
#undef VALUE
    return slice;
}

FUNCTION void store_slice(float *to, Index stride, u32 count, const Slice *slice) {
    if (IS_WHOLE(stride, count)) {
        *(unaligned_slice *)to = *slice;
        return;
    }
    Slice copy = *slice;
    for (u32 i = 0; i < SLICE && i < count; i++)
        to[i * stride] = copy[i];
}

#endif
