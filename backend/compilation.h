// Gets a kernel's binary from the disk cache or the compiler, once, however many threads want it.
// Nothing here needs or takes a device's lock.
#ifndef SINTER_COMPILATION_H
#define SINTER_COMPILATION_H

#include "backend/driver.h"

struct compilation {
    // Valid once it has finished.
    sinter_status status;
    char message[MESSAGE_SIZE];
    struct blob binary;
    bool from_disk, on_disk;

    atomic_int stage;
    int claims;
    bool skips_disk;
    struct compilation *next;
    const char *identity;
    char source[];
};

// All that a binary depends on, bar its source.
static inline const char *binary_identity(const sinter_device *device) {
    return device->identity + device->card_length;
}

// Shares the compilation of anyone else who has claimed this source for the same binary identity.
// NULL comes with a message.
struct compilation *compilation_claim(const sinter_device *device, const char *source, bool skips_disk);
// Does the work on this thread, and returns true, unless another thread has begun it.
bool compilation_try(const sinter_device *device, struct compilation *compilation);
// It must have been tried.
void compilation_await(struct compilation *compilation);
void compilation_release(struct compilation *compilation);
// Counts the threads of the host that can do nothing until they have their kernels.
void count_stalled_requests(int change);
// True if the process leaves a core unused, which takes a moment to find out. Unless a request is stalled, compilations
// never get the last one.
bool watch_for_spare_core(void);
// True while this thread is inside a compiler.
bool is_compiling_thread(void);
// For a forked child, which has none of the threads that were compiling.
void compilations_forget(void);

#endif
