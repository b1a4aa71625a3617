// Which rewrites were applied to each node, and why those that nearly matched were not.
#ifndef SINTER_REWRITE_LOG_H
#define SINTER_REWRITE_LOG_H

#include "base/base.h"

enum rewrite_kind {
    REWRITE_ATTENTION,
    REWRITE_CONVOLUTION,
    REWRITE_VOLUME,
    REWRITE_TRANSPOSED,
    REWRITE_COPY,
    REWRITE_HADAMARD,
    REWRITE_CONCAT,
    REWRITE_LATE_NORM,
    REWRITE_ROWS,
    REWRITE_PRODUCT,
    REWRITE_OWN_NORM,
    REWRITE_STATE_MOVE,
    REWRITE_STATE_FETCH,
    REWRITE_STATE_STORE,
    REWRITE_NORMS,
    REWRITE_WINDOW,
    REWRITE_KINDS
};

extern const char *const rewrite_names[REWRITE_KINDS];

enum { REFUSAL_SIZE = 120 };

struct rewrite_note {
    int node; // in the rewritten graph
    enum rewrite_kind kind;
    char refusal[REFUSAL_SIZE]; // empty if the rewrite was applied
};

// Starts zeroed. Its owner frees `notes`.
struct rewrite_log {
    struct rewrite_note *notes;
    int count, capacity;
};

// `refusal` is NULL if the rewrite was applied.
sinter_status rewrite_log_add(struct rewrite_log *log, int node, enum rewrite_kind kind, const char *refusal);

#endif
