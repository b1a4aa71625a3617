#include "harness/filter.h"

#include "base/ascii.h"
#include "harness/scene.h"

#include <stdio.h>
#include <string.h>

sinter_status filter_set_params(struct filter *filter, const char *pattern) {
    filter_free(filter);
    return pattern_compile(pattern, &filter->params);
}

// A whole name has commas between its parentheses.
static size_t item_length(const char *item) {
    size_t length = 0;
    for (int depth = 0; item[length] && (depth || item[length] != ','); length++)
        depth += (item[length] == '(') - (item[length] == ')');
    return length;
}

static bool lists(const char *list, const char *name) {
    for (const char *item = list; *item;) {
        const char *word = item;
        size_t length = item_length(item), letters = ascii_trim(&word, length);
        if (ascii_starts_in_any_case(name, word, letters) && (name[letters] == '(' || name[letters] == '\0'))
            return true;
        item += length + (item[length] == ',');
    }
    return false;
}

bool filter_accepts(const struct filter *filter, const char *name) {
    char params[SCENE_NAME_SIZE];
    const char *first = strchr(name, '(') + 1;
    (void)snprintf(params, sizeof params, "%.*s", (int)strlen(first) - 1, first);
    return (!filter->ops || lists(filter->ops, name)) && (!filter->params || pattern_is_in(filter->params, params));
}

sinter_status filter_each_name(const struct filter *filter, name_visitor *visit, void *context) {
    for (const char *item = filter->ops; item && *item;) {
        size_t length = item_length(item);
        char name[SCENE_NAME_SIZE];
        (void)snprintf(name, sizeof name, "%.*s", (int)length, item);
        TRY(visit(context, name));
        item += length + (item[length] == ',');
    }
    return SINTER_OK;
}

void filter_free(struct filter *filter) {
    if (filter->params)
        pattern_free(filter->params);
    filter->params = NULL;
}
