// Compiles the functions between two marks for more instructions than the rest of the library may use.
#ifndef SINTER_CPU_SIMD_TARGET_H
#define SINTER_CPU_SIMD_TARGET_H

// Inline functions of the host's headers must be declared outside the marks.
#include "cpu/softmax.h"

#include <string.h>

#define PRAGMA(text) _Pragma(#text)
#ifdef __clang__
#define BEGIN_TARGET(features) PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define END_TARGET PRAGMA(clang attribute pop)
#else
#define BEGIN_TARGET(features) PRAGMA(GCC push_options) PRAGMA(GCC target(features))
#define END_TARGET PRAGMA(GCC pop_options)
#endif

#endif
