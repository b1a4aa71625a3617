// Element types and block formats.
#ifndef SINTER_TYPES_H
#define SINTER_TYPES_H

#include "base/base.h"

#include <string.h>

enum { TYPE_LIMIT = 44, MAX_FIELDS = 5, MAX_BLOCK = 256 };

// The plain float types. X(type, name, bytes, significant bits, largest finite value)
// A new one needs a row, its two conversions here and in kernels/portable/floats.kernel, and one in cpu/simd/floats.h.
#define FLOAT_TYPES(X)                 \
    X(F32, f32, 4, 24, 0x1.fffffep127) \
    NARROW_FLOAT_TYPES(X)
#define NARROW_FLOAT_TYPES(X) X(F16, f16, 2, 11, 65504) X(BF16, bf16, 2, 8, 0x1.fep127) X(F8_E4M3, f8_e4m3, 1, 4, 448)

enum type_class { CLASS_FLOAT, CLASS_INTEGER, CLASS_BLOCK };

struct type_info {
    const char *name;
    enum type_class class;
    int block; // elements in a block; 1 for plain types
    int bytes; // bytes in a block
    // The packed layout takes `tile` blocks at a time and gathers each of these fields into a plane of its own.
    int tile;
    int fields[MAX_FIELDS];
    int significant_bits; // of a float
    float largest;
    const char *symbol; // the name in kernel text, such as Q4_K
};

extern const struct type_info type_table[TYPE_LIMIT];

// NULL for a type that Sinter does not know.
static inline const struct type_info *type_info(int type) {
    return type >= 0 && type < TYPE_LIMIT && type_table[type].name ? &type_table[type] : NULL;
}

static inline bool is_float(sinter_type type) {
    return type_info(type)->class == CLASS_FLOAT;
}

static inline bool is_integer(sinter_type type) {
    return type_info(type)->class == CLASS_INTEGER;
}

static inline bool is_quantised(sinter_type type) {
    return type_info(type)->class == CLASS_BLOCK;
}

// True if F16 holds each of the type's values.
static inline bool fits_f16(sinter_type type) {
    const struct type_info *info = type_info(type), *half = type_info(SINTER_F16);
    return is_float(type) && info->significant_bits <= half->significant_bits && info->largest <= half->largest;
}

// The bytes that a tensor's address must be a multiple of.
static inline int type_alignment(sinter_type type) {
    return is_quantised(type) ? 2 : type_info(type)->bytes;
}

// The formats that CPY and SET_ROWS can make from floats. X(type, bits of a code)
#define QUANTISING_TYPES(X) \
    X(Q1_0, 1) X(Q2_0, 2) X(Q4_0, 4) X(Q4_1, 4) X(Q5_0, 5) X(Q5_1, 5) X(Q8_0, 8) X(IQ4_NL, 4) X(MXFP4, 4)
// The bits of a code in one of those formats, or 0 for any other type.
int quantising_bits(sinter_type type);

static inline uint32_t f32_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float f32_from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

float f16_to_f32(uint16_t bits);
float bf16_to_f32(uint16_t bits);
float f8_e4m3_to_f32(uint8_t bits);
// All round to nearest, ties to even. E4M3 has no infinity, and saturates.
uint16_t f32_to_f16(float value);
uint16_t f32_to_bf16(float value);
uint8_t f32_to_f8_e4m3(float value);

// One value of any float type, in memory.
static inline float float_load(sinter_type type, const void *from) {
    uint32_t bits = 0;
#define X(id, name, bytes, ...)     \
    if (type == SINTER_##id) {      \
        memcpy(&bits, from, bytes); \
        return name##_to_f32(bits); \
    }
    NARROW_FLOAT_TYPES(X)
#undef X
    memcpy(&bits, from, sizeof bits);
    return f32_from_bits(bits);
}

static inline void float_store(sinter_type type, void *to, float value) {
#define X(id, name, bytes, ...)                               \
    if (type == SINTER_##id) {                                \
        memcpy(to, &(uint32_t){f32_to_##name(value)}, bytes); \
        return;                                               \
    }
    NARROW_FLOAT_TYPES(X)
#undef X
    memcpy(to, &value, sizeof value);
}

#endif
