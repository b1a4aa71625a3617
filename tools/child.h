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
// With either of these, one line says why if neither the command nor any process that it started computed a graph.
// This becomes the command, and leaves it a child to say so. It must not be a program that waits for all its children.
sinter_status child_become_observed(char *const *command);
// Runs the command, passes signals on to it, and ends as it does: by the same signal or with the same exit status.
// But if `checked`, a status of 0 becomes 1 if SINTER_CHECK found a fault in it or in a process that it started.
sinter_status child_run_observed(char *const *command, bool checked, int *exit_status);

#endif
