#include "harness/pattern.h"

#include "base/ascii.h"

#include <stdlib.h>

#define GAP ".*"

struct pattern {
    size_t size;
    char pieces[]; // the text, with NULs for its gaps
};

sinter_status pattern_compile(const char *text, struct pattern **pattern) {
    size_t size = strlen(text) + 1;
    struct pattern *made = allocate(1, sizeof *made + size);
    if (!made)
        return SINTER_NO_MEMORY;
    made->size = size;
    for (size_t i = 0; text[i]; i++) {
        if (strncmp(text + i, GAP, strlen(GAP)) == 0) {
            i += strlen(GAP) - 1;
        } else if (strchr("\\^$*+?|()[]{}", text[i])) {
            free(made);
            return FAIL(SINTER_INVALID, "'%s' has a '%c': on Windows, a pattern is text and " GAP, text, text[i]);
        } else {
            made->pieces[i] = text[i];
        }
    }
    *pattern = made;
    return SINTER_OK;
}

bool pattern_is_in(const struct pattern *pattern, const char *text) {
    for (const char *piece = pattern->pieces; piece < pattern->pieces + pattern->size; piece += strlen(piece) + 1) {
        while (!ascii_starts_in_any_case(text, piece, strlen(piece)))
            if (!*text++)
                return false;
        text += strlen(piece);
    }
    return true;
}

void pattern_free(struct pattern *pattern) {
    free(pattern);
}
