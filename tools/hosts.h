// The ggml programs that `sinter run` knows, and how each is told to use a device.
#ifndef SINTER_HOSTS_H
#define SINTER_HOSTS_H

#include "base/base.h"

#define OUR_PREFIX "SINTER_"
#define OUR_CPU OUR_PREFIX "CPU"

enum device_choice { ALL_BY_NAME, ONE_BY_NAME, ONE_BY_NUMBER };

struct host_kind {
    const char *name;                         // for --host
    const char *prefix;                       // of its programs' names
    const char *quick_run;                    // an argument with which it loads its back ends and exits
    const char *flag, *short_flag, *variable; // each chooses a device; the last two may be NULL
    enum device_choice choice;
    const char *separator; // between names
    const char *advice;    // for a program that does not load the plugin
};

// NULL if there is none.
const struct host_kind *host_named(const char *name);
const struct host_kind *host_of_program(const char *path);

struct chosen_devices {
    struct text names; // as the host knows them
    struct text value; // to add for the host's flag; empty if none is needed
};

// `command` ends in NULL, and GGML_BACKEND_PATH names the plugin. Says on stderr what will run, and fails rather than
// let Sinter be left out unasked.
sinter_status host_choose_devices(const struct host_kind *host, char *const *command, struct chosen_devices *chosen);

#endif
