// Where a report goes: stderr, or a file that no other process is writing. Any failure is told on stderr, once.
#ifndef SINTER_OUTPUT_H
#define SINTER_OUTPUT_H

#include "base/escape.h"

// Start from zero.
struct output {
    const char *variable;
    bool wanted, owns_file, failed;
    int file;
    enum notation notation;
};

// Wanted if the environment variable is on.
struct output output_on_stderr(const char *variable);
// As the environment variable says. See docs/tools.md.
struct output output_open(const char *variable);
// Writes at once, as hosts often end without running their exit handlers. Frees the text.
void output_deliver(struct output *output, struct text *text);
void output_close(struct output *output);

#endif
