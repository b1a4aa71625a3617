// Threads that share out numbered tasks. One caller at a time.
#ifndef SINTER_CPU_POOL_H
#define SINTER_CPU_POOL_H

#include "base/os.h"
#include "cpu/variant.h"

enum { MAX_POOL_THREADS = 256 };

// `thread` is 0 for the caller, and below the pool's size.
typedef void pool_work(void *context, int task, int thread);

struct pool_worker {
    struct pool *pool;
    os_thread thread;
};

// A zeroed pool is valid, and runs everything on the caller's thread.
struct pool {
    int size;    // threads wanted, the caller's included
    int started; // workers; they start with the first job that has work for them
    bool tried;
    long process;
    struct pool_worker workers[MAX_POOL_THREADS];

    pool_work *work;
    void *context;
    int tasks;

    _Alignas(CACHE_LINE) atomic_int unclaimed;
    atomic_int alarm, sleepers;
    atomic_bool stopping;
    _Alignas(CACHE_LINE) atomic_int unfinished;
    atomic_bool caller_sleeps;
};

// Call it before each series of jobs: it also notices a fork. A size of 1 ends the workers.
void pool_resize(struct pool *pool, int size);
// Returns when every task is done.
void pool_run(struct pool *pool, int tasks, pool_work *work, void *context);

#endif
