// The shape and type rules of the op table, and what they share.
#ifndef SINTER_RULES_H
#define SINTER_RULES_H

#include "graph/layout.h"

#include <string.h>

#define REQUIRE(condition, reason)                     \
    do {                                               \
        if (!(condition))                              \
            return FAIL(SINTER_INVALID, "%s", reason); \
    } while (0)
#define SUPPORT(condition, reason)                         \
    do {                                                   \
        if (!(condition))                                  \
            return FAIL(SINTER_UNSUPPORTED, "%s", reason); \
    } while (0)

static inline bool divides(int64_t part, int64_t whole) {
    return part ? whole % part == 0 : whole == 0;
}

static inline bool repeats_into(const struct layout *small, const struct layout *large) {
    for (int d = 0; d < 4; d++)
        if (!divides(small->ne[d], large->ne[d]))
            return false;
    return true;
}

static inline sinter_status result_is(struct layout *result, sinter_type type, const int64_t ne[4]) {
    result->type = type;
    memcpy(result->ne, ne, sizeof result->ne);
    return SINTER_OK;
}

static inline sinter_status all_floats(const struct op_call *call) {
    for (int s = 0; s < MAX_SOURCES; s++)
        SUPPORT(!call->sources[s] || is_float(call->sources[s]->type), "the operands must be of float types");
    return SINTER_OK;
}

static inline bool is_index(sinter_type type) {
    return type == SINTER_I32 || type == SINTER_I64;
}

#define X(op, required, most, rule, ...) op_rule rule_##rule;
// NOLINTNEXTLINE(readability-redundant-declaration): ops share rules
FORMULA_OPS(X) ROUTINE_OPS(X) op_rule rule_conv_2d;
#undef X

#endif
