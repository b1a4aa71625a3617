// One-node graphs, in the host's terms, on which a host of an untested version must agree with Sinter.
#ifndef SINTER_SAMPLES_H
#define SINTER_SAMPLES_H

#include "plugin/ops.h"

enum { MAX_SAMPLE_SOURCES = 7 };

struct sample_tensor {
    sinter_type type;
    int ne[4];         // 0 stands for 1, but a source whose first is 0 is absent
    float least, most; // of its values; both 0 for the usual range
};

struct sample {
    const char *name; // the host's
    enum op_family family;
    struct sample_tensor result, sources[MAX_SAMPLE_SOURCES];
    union {
        int32_t i;
        float f;
    } params[HOST_OP_PARAMS];
    int since; // the first release that takes this form
};

extern const struct sample samples[];
extern const int sample_count;

#endif
