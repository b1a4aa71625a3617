// What routines are written in on the CPU, where a team is one thread. See kernels/ops/team.kernel.
#ifndef SINTER_CPU_TEAM_H
#define SINTER_CPU_TEAM_H

#include "cpu/dialect.h"

#define TEAM 1U
#define LANE 0U
#define HELD 256U
#define FOR_HELD EACH
#define READ_HELD(array, tensor, offset, count) \
    read_floats(ctx, array, &call->tensors[tensor], &(struct run){(i64)(offset), (i64)STRIDE(tensor, 0), count})
#define TYPE(tensor) ((u32)call->tensors[tensor].type)
#define BLOCK_VALUES(tensor) ((u32)type_info((int)TYPE(tensor))->block)
#define BLOCK_BYTES(tensor) ((u32)type_info((int)TYPE(tensor))->bytes)
#define f32_to_half f32_to_f16

// These vectorise, and the library's do not.
#define INLINE FUNCTION
#include "cpu/simd/scalars.h"
#define fminf plain_min
#define fmaxf plain_max
#define f32_bits(value) ((u32)bits_of(value))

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

#endif
