// Runs llama.cpp's own programs on Sinter and without it, for `sinter compare`.
#ifndef SINTER_TRIAL_H
#define SINTER_TRIAL_H

#include "base/os.h"
#include "tools/comparison.h"

struct trial_options {
    const char *prompts, *replies, *depths; // lists of token counts, as llama-bench takes them
    const char *threads;                    // NULL leaves them to llama.cpp
    int users, repeats, rounds;
    bool checks;
    char *const *flags; // for every program; ending in NULL
};

// The words that start one of llama.cpp's programs: its own file, or `llama` and a subcommand.
struct llama_program {
    char path[PATH_SIZE];
    const char *subcommand; // may be NULL
};

// `name` is such as "bench". `folder` may be NULL, for the first on PATH that has llama.cpp.
sinter_status find_llama_program(const char *folder, const char *name, struct llama_program *program);
// Fills a comparison that has its model and devices. Nothing is timed if the predictions differ.
// PLUGIN_VARIABLE must name the plugin.
sinter_status trial_run(const struct trial_options *options, const char *folder, struct comparison *comparison);

#endif
