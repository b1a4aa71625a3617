#include "harness/pattern.h"

#include <regex.h>
#include <stdlib.h>

struct pattern {
    regex_t compiled;
};

sinter_status pattern_compile(const char *text, struct pattern **pattern) {
    struct pattern *made = allocate(1, sizeof *made);
    if (!made)
        return SINTER_NO_MEMORY;
    if (regcomp(&made->compiled, text, REG_EXTENDED | REG_ICASE | REG_NOSUB) != 0) {
        free(made);
        return FAIL(SINTER_INVALID, "'%s' is not a regular expression", text);
    }
    *pattern = made;
    return SINTER_OK;
}

bool pattern_is_in(const struct pattern *pattern, const char *text) {
    return regexec(&pattern->compiled, text, 0, NULL, 0) == 0;
}

void pattern_free(struct pattern *pattern) {
    regfree(&pattern->compiled);
    free(pattern);
}
