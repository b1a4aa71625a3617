// A program that `sinter warm` or `compare` runs: its reports become a count of kernels, and nothing of it outlives the
// watch.
#ifndef SINTER_WATCH_H
#define SINTER_WATCH_H

#include "base/base.h"

#include <sys/types.h>

struct watch {
    const char *program;
    pid_t child;
    int output, signals; // file descriptors
    bool ended;
    int ending;      // its wait status
    int interrupted; // by this signal
    struct text line, tail;
    int graphs, compiled, unsaved, waiting;
    int requests, all_requests;
    double shown_at;
    const char *stage;   // to show in place of "loading" and "warming", or NULL
    struct text *record; // gets every line, unless it is NULL
    int64_t peak_bytes;  // of its resident memory, once it is stopped
};

// Its input is empty. Call watch_stop() even after a failure.
sinter_status watch_start(struct watch *watch, char *const *command);
// Follows the program for a moment, or until the file, unless that is -1, is ready for the poll() events.
// Fails if the program has ended, or this process was told to.
sinter_status watch_moment(struct watch *watch, int file, short events);
// Succeeds if the program ends well by itself.
sinter_status watch_to_end(struct watch *watch);
// Ends the program and all that it started. After a failure, shows the last that it printed.
void watch_stop(struct watch *watch, bool failed);

#endif
