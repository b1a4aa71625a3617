// A large copy on many threads, for bytes that this processor will not read again soon.
#ifndef SINTER_CPU_SHARED_COPY_H
#define SINTER_CPU_SHARED_COPY_H

#include "cpu/job.h"

struct shared_copy {
    struct job job; // gives the threads
    char *to;
    const char *from;
    int64_t size;
    bool has_large_cache;
};

// Slow in a virtual machine, so ask once.
bool has_large_shared_cache(void);

void run_shared_copy(void *context);

#endif
