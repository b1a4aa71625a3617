// What each kind of group is given to run with.
#ifndef SINTER_CPU_JOB_H
#define SINTER_CPU_JOB_H

#include "cpu/pool.h"
#include "cpu/variant.h"
#include "fusion/group.h"

// A job lays out its scratch memory as offsets, so that a plan's needs are known before any of it runs.
struct job {
    const struct group *group;
    const struct variant *variant;
    int threads;
    int64_t shared_bytes, private_bytes; // for all threads, and for each

    // NULL while the needs are only being measured.
    struct thread_pool *pool;
    char *scratch;
};

// Each lays out its scratch, then runs if the job has a pool. No result depends on how the work is shared out.
void run_map_or_rows(struct job *job);
void run_product(struct job *job);
void run_attention(struct job *job);
void run_routine(struct job *job);

static inline int64_t claim_bytes(int64_t *used, int64_t bytes) {
    int64_t offset = *used;
    *used += round_up(bytes, CACHE_LINE);
    return offset;
}

// Claims room for a padded array of floats.
static inline int64_t claim_floats(int64_t *used, int64_t count) {
    return claim_bytes(used, count * (int64_t)sizeof(float));
}

static inline void *shared_at(const struct job *job, int64_t offset) {
    return job->scratch + offset;
}

static inline void *private_at(const struct job *job, int thread, int64_t offset) {
    return job->scratch + job->shared_bytes + thread * job->private_bytes + offset;
}

// How many of `count` items to put in a task: enough to be worth handing over, yet several tasks for each thread.
static inline int64_t items_per_task(const struct job *job, int64_t count, int64_t fewest) {
    enum { TASKS_PER_THREAD = 8 };
    return max64(max64(fewest, 1), divide_up(count, (int64_t)job->threads * TASKS_PER_THREAD));
}

// The greatest common divisor of two positive numbers.
static inline int64_t greatest_divisor(int64_t a, int64_t b) {
    for (int64_t rest = a % b; rest > 0; rest = a % b) {
        a = b;
        b = rest;
    }
    return b;
}

#endif
