// What -p searches for, in any case: an extended regular expression. Windows has none, and takes text with `.*` in it.
#ifndef SINTER_PATTERN_H
#define SINTER_PATTERN_H

#include "base/base.h"

struct pattern;
// A failure leaves `pattern` as it was.
sinter_status pattern_compile(const char *text, struct pattern **pattern);
bool pattern_is_in(const struct pattern *pattern, const char *text);
void pattern_free(struct pattern *pattern);

#endif
