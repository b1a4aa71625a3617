// Threads that share out numbered tasks. One caller at a time.
#ifndef SINTER_CPU_POOL_H
#define SINTER_CPU_POOL_H

#include "backend/driver.h"
#include "cpu/variant.h"

enum { MAX_POOL_THREADS = 256 };

// `thread` is 0 for the caller, and below the pool's size.
typedef void pool_work(void *context, int task, int thread);

struct pool_worker {
    struct thread_pool *pool;
    os_thread thread;
};

// A zeroed pool is valid, and runs everything on the caller's thread.
struct thread_pool {
    // Idle workers poll this cache line, and the caller polls the next.
    _Alignas(CACHE_LINE) atomic_int unclaimed;
    atomic_int alarm, sleepers;
    atomic_bool stopping;
    int tasks;
    pool_work *work;
    void *context;

    _Alignas(CACHE_LINE) atomic_int unfinished;
    atomic_bool caller_sleeps;
    bool tried;  // workers start with the first job that has work for them
    int size;    // threads wanted, the caller's included
    int started; // workers
    long process;
    struct pool_worker workers[MAX_POOL_THREADS];
};

// Call it before each series of jobs: it also notices a fork. A size of 1 ends the workers.
void pool_resize(struct thread_pool *pool, int size);
// Calls `series` on this thread, with OpenMP's threads as the workers of a pool that has none of its own.
void pool_borrow(struct thread_pool *pool, int size, const struct openmp *openmp, void (*series)(void *),
                 void *context);
// Returns when every task is done.
void pool_run(struct thread_pool *pool, int tasks, pool_work *work, void *context);
// Tasks start in order, so one may wait for an earlier one. This is a turn of that loop; `spins` starts at 0.
void pool_pause(int *spins);

#endif
