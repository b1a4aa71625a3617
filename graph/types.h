// Element types and block formats.
#ifndef SINTER_TYPES_H
#define SINTER_TYPES_H

#include "base/base.h"

#include <string.h>

enum { TYPE_LIMIT = 43, MAX_FIELDS = 5, MAX_BLOCK = 256 };

enum type_class { CLASS_FLOAT, CLASS_INTEGER, CLASS_BLOCK };

struct type_info {
    const char *name;
    enum type_class class;
    int block; // elements in a block; 1 for plain types
    int bytes; // bytes in a block
    // The packed layout takes `tile` blocks at a time and gathers each of these fields into a plane of its own.
    int tile;
    int fields[MAX_FIELDS];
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

// The bytes that a tensor's address must be a multiple of.
static inline int type_alignment(sinter_type type) {
    return is_quantised(type) ? 2 : type_info(type)->bytes;
}

// The formats that CPY and SET_ROWS can make from floats. X(type, bits of a code)
#define QUANTISING_TYPES(X) \
    X(Q1_0, 1) X(Q2_0, 2) X(Q4_0, 4) X(Q4_1, 4) X(Q5_0, 5) X(Q5_1, 5) X(Q8_0, 8) X(IQ4_NL, 4) X(MXFP4, 4)
// 0 for any other type.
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
// Both round to nearest, ties to even.
uint16_t f32_to_f16(float value);
uint16_t f32_to_bf16(float value);

#endif
