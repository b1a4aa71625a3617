// The host's ops, found by name, and what each means to Sinter.
#ifndef SINTER_PLUGIN_OPS_H
#define SINTER_PLUGIN_OPS_H

#include "graph/ops.h"
#include "plugin/host.h"

enum op_family { FAMILY_PLAIN, FAMILY_UNARY, FAMILY_GLU, FAMILY_COUNT };

enum { MAX_MAPPED_PARAMS = 16 };

// What to do with one of the host's 32-bit parameters. An implied one repeats what the shapes say.
struct param_mapping {
    enum { PARAM_END, PARAM_COPY, PARAM_HINT, PARAM_IMPLIED } use;
    int index;
    int32_t target; // COPY: a byte offset in op_params. HINT: the one value, besides 0, that changes nothing here
};

struct op_mapping {
    const char *name; // the host's
    enum op_family family;
    enum op op;             // OP_VIEW for whatever has no work
    int destination_source; // a source that merely repeats where the result goes; 0 if there is none
    // The op that Sinter runs may take other operands than the host's does.
    enum { AS_GIVEN, INTO_WINDOW, ON_TRANSPOSES, WITH_SNAPSHOTS, AFTER_A_DELAY, REVERSED } form;
    struct param_mapping params[MAX_MAPPED_PARAMS];
};

// NULL for an op that Sinter lacks.
const struct op_mapping *find_mapping(const struct host_tensor *tensor);
// Fails if the tensor sets a parameter that the mapping does not account for.
sinter_status map_params(const struct op_mapping *mapping, const struct host_tensor *tensor, union op_params *params);
// For a GLU with one source: whether the activated half of each row is the second.
bool glu_is_swapped(const struct host_tensor *tensor);
// Whether the op has enough tokens to repay sending its weights to a GPU for one run.
bool repays_upload(const struct host_tensor *tensor);

static inline bool is_view(const struct op_mapping *mapping) {
    return mapping && mapping->op == OP_VIEW;
}

#endif
