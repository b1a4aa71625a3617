// The codebooks of the IQ formats. They are facts of the file format: the values are those that ggml 0.21 (MIT
// licence, the ggml authors) defines in ggml-common.h, in the same order.
//
// An IQ3 entry is four magnitudes, a byte each. An IQ1 or IQ2 entry is eight digits from 0 to 2: the first four in
// its bytes' low nibbles, and the others in their high nibbles.
#ifndef SINTER_CODEBOOKS_H
#define SINTER_CODEBOOKS_H

#include "base/base.h"

// The codebooks share one struct, so that a driver can upload them at once.
struct codebooks {
    uint32_t iq1[2048], iq2_xxs[256], iq2_xs[512], iq2_s[1024], iq3_xxs[256], iq3_s[512];
};
extern const struct codebooks codebooks;

struct codebook {
    const uint32_t *entries;
    int count; // 0 for a type that has none
};

struct codebook codebook_of(sinter_type type);

#endif
