// What a ggml program says of itself once it has the plugin: its version, and its GPUs.
#ifndef SINTER_TOOLS_CENSUS_H
#define SINTER_TOOLS_CENSUS_H

#include "base/base.h"

#define OUR_PREFIX "SINTER_"
#define OUR_CPU OUR_PREFIX "CPU"

struct census {
    struct text output; // for the caller to free, even after a failure
    const char *gpus;   // within the output, for next_gpu()
    char version[64];   // of its ggml; empty if it gives none
};

struct gpu {
    char name[64];
    bool ours, integrated;
};

// Runs a command that loads its back ends and exits. If it does not load the plugin, the message ends in the advice.
sinter_status census_take(struct census *census, char *const *command, const char *advice);
bool next_gpu(const char **gpus, struct gpu *gpu);
// False for an integrated GPU beside a card, which it would slow down, unless SINTER_DEVICES names it.
bool census_would_use(const struct census *census, const struct gpu *gpu);
// Adds the lines that say why the plugin left a device out and, if `all`, the rest that it or a loader said.
void census_add_reasons(const struct census *census, bool all, struct text *lines);
// The same, on stderr.
void census_show_reasons(const struct census *census, bool all);

#endif
