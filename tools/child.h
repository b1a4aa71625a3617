// The processes that `sinter run` starts.
#ifndef SINTER_CHILD_H
#define SINTER_CHILD_H

#include "base/base.h"

// Runs a command that ends by itself, and gathers both of its output streams. `ending` is its wait status.
sinter_status child_ask(char *const *command, struct text *output, int *ending);
// Becomes the command, and so returns only on failure.
sinter_status child_become(char *const *command);
// For a child's files: in TMPDIR if the path then fits, and else in /tmp. The path is empty after a failure.
sinter_status make_private_folder(char *path, size_t size);
// Runs the command, passes signals on to it, and ends as it does: by the same signal or with the same exit status.
// But a status of 0 becomes 1 if SINTER_CHECK found a fault in it or in a process that it started.
sinter_status child_run_checked(char *const *command, int *exit_status);

#endif
