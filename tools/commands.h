// The subcommands of `sinter`.
#ifndef SINTER_COMMANDS_H
#define SINTER_COMMANDS_H

#include "base/base.h"

// What a command returns to make main() print its usage: on stdout with success, or on stderr with failure.
enum { EXIT_HELP = -1, EXIT_USAGE = 2 };

struct command {
    const char *name, *purpose, *usage;
    // The first argument is "sinter NAME", which getopt puts in its messages. Returns the exit status.
    int (*run)(int count, char **arguments);
};

extern const struct command run_command, compare_command, warm_command, tune_command, bench_command, explain_command,
    doctor_command, cache_command;

// Prints this thread's message on stderr, and returns the exit status for a failure.
int complain(void);
// Says on stderr what is wrong with the command line, and returns EXIT_USAGE.
int mistake(const char *format, ...) PRINTF_LIKE(1);

#endif
