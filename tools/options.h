// Finds what a user has told another program: by a flag, a variable or an INI file.
#ifndef SINTER_OPTIONS_H
#define SINTER_OPTIONS_H

#include "base/base.h"

struct host_option {
    const char *flags[3]; // its spellings; those not needed are NULL
    const char *variable; // may be NULL
};

// The word after the last use of a flag ("" if there is none), or else the variable's value, or NULL.
const char *option_given(const struct host_option *option, char *const *command);
// Whether the file sets it, under a flag's name without dashes or the variable's. The last value replaces `value`.
// Unless `any_section`, only what llama.cpp applies to every model counts.
bool option_in_file(const struct host_option *option, const char *path, bool any_section, struct text *value);

#endif
