// The subcommands of `sinter`. Each gets the arguments after its name, and returns the exit status.
#ifndef SINTER_COMMANDS_H
#define SINTER_COMMANDS_H

// Makes main() print the usage.
enum { EXIT_USAGE = 2 };

int run_doctor(int count, char **arguments);

#endif
