// Picks cases by name, as the -o and -p flags do.
#ifndef SINTER_FILTER_H
#define SINTER_FILTER_H

#include "harness/pattern.h"

struct filter {
    const char *ops;        // ops or whole case names, between commas; NULL for all
    struct pattern *params; // searched for between a name's parentheses; NULL for all
};

sinter_status filter_set_params(struct filter *filter, const char *pattern);
bool filter_accepts(const struct filter *filter, const char *name);
typedef sinter_status name_visitor(void *context, const char *name);
// Visits each name in `ops`, until one fails.
sinter_status filter_each_name(const struct filter *filter, name_visitor *visit, void *context);
void filter_free(struct filter *filter);

#endif
