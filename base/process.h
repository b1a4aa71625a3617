// Runs another program.
#ifndef SINTER_PROCESS_H
#define SINTER_PROCESS_H

#include "base/os.h"

// Runs a program from PATH, without a shell and out of reach of the terminal's Ctrl-C. The output ends in a NUL that
// its size does not count. If the program fails, that is SINTER_UNSUPPORTED, with its error output as the message.
// If it cannot start, or a signal ends it at a second try too, that is SINTER_UNAVAILABLE.
sinter_status os_run(const char *const *arguments, const char *input, struct blob *output);

#endif
