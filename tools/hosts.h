// The ggml programs that `sinter run` knows, and how each is told to use a device.
#ifndef SINTER_HOSTS_H
#define SINTER_HOSTS_H

#include "tools/census.h"
#include "tools/options.h"

#define LLAMA_DEVICE_VARIABLE "LLAMA_ARG_DEVICE"
#define ENCODER_VARIABLE "MTMD_BACKEND_DEVICE"

enum device_choice { ALL_BY_NAME, ONE_BY_NAME, ONE_BY_NUMBER };

struct host_kind {
    const char *name;          // for --host
    const char *prefix;        // of its programs' names
    const char *quick_run;     // an argument with which it loads its back ends and exits
    struct host_option device; // its first flag is the one to add
    enum device_choice choice;
    const char *separator; // between names
    const char *advice;    // for a program that does not load the plugin
};

// NULL if there is none.
const struct host_kind *host_named(const char *name);

enum device_use { TAKES_A_DEVICE, CHOOSES_ALONE, NEEDS_NO_DEVICE };

struct host_command {
    char *const *words; // ending in NULL
    int first_option;   // 2 after a subcommand, and otherwise 1
    const struct host_kind *kind;
    enum device_use use;
};

// `kind` may be NULL, and is then told from the program's name if it can be.
struct host_command host_read_command(char *const *words, const struct host_kind *kind);
sinter_status host_ask_for_help(const struct host_command *command, struct text *help);
sinter_status host_take_census(const struct host_command *command, struct census *census);

struct chosen_devices {
    struct text names;      // as the host knows them
    struct text value;      // to add for the host's flag; empty if none is needed
    bool by_variable;       // the value goes in the flag's variable instead
    const char *draft_flag; // to add with the names, or NULL
    struct text encoder;    // for ENCODER_VARIABLE; empty if none is needed
};

// GGML_BACKEND_PATH names the plugin. Says on stderr what will run, and fails rather than let Sinter be left out
// unasked. Free the choice even on failure.
sinter_status host_choose_devices(const struct host_command *command, struct chosen_devices *chosen);
void chosen_devices_free(struct chosen_devices *chosen);

#endif
