#include "fusion/rewrite_log.h"

#include <string.h>

const char *const rewrite_names[REWRITE_KINDS] = {
    [REWRITE_ATTENTION] = "attention",
    [REWRITE_CONVOLUTION] = "convolution",
    [REWRITE_VOLUME] = "convolution by frames",
    [REWRITE_TRANSPOSED] = "convolution by phases",
    [REWRITE_CONCAT] = "concat in place",
    [REWRITE_LATE_NORM] = "late norm",
    [REWRITE_COPY] = "copy elision",
    [REWRITE_ROWS] = "rows first",
    [REWRITE_PRODUCT] = "product split",
    [REWRITE_STATE_FETCH] = "state fetch",
    [REWRITE_STATE_STORE] = "state store",
    [REWRITE_NORMS] = "q and k norms",
    [REWRITE_WINDOW] = "sliding window",
    [REWRITE_OWN_NORM] = "own norm",
    [REWRITE_STATE_MOVE] = "state move",
    [REWRITE_HADAMARD] = "fast transform",
};

sinter_status rewrite_log_add(struct rewrite_log *log, int node, enum rewrite_kind kind, const char *refusal) {
    TRY(reserve(&log->notes, &log->capacity, log->count, sizeof *log->notes));
    struct rewrite_note *note = &log->notes[log->count++];
    *note = (struct rewrite_note){.node = node, .kind = kind};
    if (refusal)
        memcpy(note->refusal, refusal, strnlen(refusal, REFUSAL_SIZE - 1));
    return SINTER_OK;
}
