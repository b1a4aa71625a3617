// A job waits for its tasks, never for its threads: a worker that is asleep, off its core or failed to start just takes
// none. That is what keeps an oversubscribed machine moving.
#include "cpu/pool.h"

#include <limits.h>

// An idle thread spins for longer than the gap between two groups, and far less than that between two requests.
static const double SPIN_SECONDS = 200e-6;
enum { SPINS_PER_YIELD = 128 };

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

// Returns false if the time to spin ran out, and the thread should sleep.
static bool spin_until(const struct thread_pool *pool, bool (*ready)(const struct thread_pool *)) {
    double deadline = 0;
    for (;;) {
        for (int i = 0; i < SPINS_PER_YIELD; i++) {
            if (ready(pool))
                return true;
            relax();
        }
        double now = os_seconds();
        deadline = deadline ? deadline : now + SPIN_SECONDS;
        if (now > deadline)
            return false;
        os_yield();
    }
}

static bool has_news(const struct thread_pool *pool) {
    return pool->unclaimed > 0 || pool->stopping;
}

static bool is_finished(const struct thread_pool *pool) {
    return pool->unfinished == 0;
}

static void take_tasks(struct thread_pool *pool, int thread) {
    while (pool->unclaimed > 0) {
        int left = pool->unclaimed--;
        if (left <= 0)
            return;
        // Only now is the job safe to read: it cannot end before this task does.
        pool->work(pool->context, pool->tasks - left, thread);
        if (--pool->unfinished == 0 && pool->caller_sleeps)
            os_wake(&pool->unfinished, 1);
    }
}

static void serve(struct thread_pool *pool, int thread) {
    while (!pool->stopping) {
        take_tasks(pool, thread);
        if (spin_until(pool, has_news))
            continue;
        int alarm = pool->alarm;
        pool->sleepers++;
        if (!has_news(pool))
            os_sleep_while(&pool->alarm, alarm);
        pool->sleepers--;
    }
}

static void *start_serving(void *argument) {
    const struct pool_worker *worker = argument;
    serve(worker->pool, 1 + (int)(worker - worker->pool->workers));
    return NULL;
}

static void wake_workers(struct thread_pool *pool, int count) {
    if (!pool->sleepers)
        return;
    pool->alarm++;
    os_wake(&pool->alarm, count);
}

static void start_workers(struct thread_pool *pool) {
    pool->tried = true;
    pool->process = os_process_id();
    for (; pool->started < pool->size - 1; pool->started++) {
        struct pool_worker *worker = &pool->workers[pool->started];
        worker->pool = pool;
        if (!os_start_thread(&worker->thread, start_serving, worker))
            return;
    }
}

void pool_resize(struct thread_pool *pool, int size) {
    // A forked child has none of the workers, so it must not wait for them.
    bool forked = pool->started && pool->process != os_process_id();
    if (size == pool->size && !forked)
        return;
    pool->stopping = true;
    wake_workers(pool, INT_MAX);
    for (int i = 0; !forked && i < pool->started; i++)
        os_join_thread(pool->workers[i].thread);
    pool->stopping = false;
    pool->sleepers = 0;
    pool->started = 0;
    pool->tried = false;
    pool->size = size;
}

struct loan {
    struct thread_pool *pool;
    const struct openmp *openmp;
    void (*series)(void *);
    void *context;
};

static void lead_or_serve(void *argument) {
    const struct loan *loan = argument;
    int thread = loan->openmp->thread_number();
    if (thread) {
        serve(loan->pool, thread);
        return;
    }
    loan->series(loan->context);
    loan->pool->stopping = true;
    wake_workers(loan->pool, INT_MAX);
}

void pool_borrow(struct thread_pool *pool, int size, const struct openmp *openmp, void (*series)(void *),
                 void *context) {
    pool->size = size;
    pool->tried = true;
    pool->stopping = false;
    openmp->parallel(lead_or_serve, &(struct loan){pool, openmp, series, context}, (unsigned)size, 0);
}

void pool_pause(int *spins) {
    relax();
    *spins = (*spins + 1) % SPINS_PER_YIELD;
    if (!*spins)
        os_yield();
}

void pool_run(struct thread_pool *pool, int tasks, pool_work *work, void *context) {
    if (tasks < 2 || pool->size < 2) {
        for (int task = 0; task < tasks; task++)
            work(context, task, 0);
        return;
    }
    if (!pool->tried)
        start_workers(pool);
    pool->work = work;
    pool->context = context;
    pool->tasks = tasks;
    pool->unfinished = tasks;
    pool->unclaimed = tasks;
    wake_workers(pool, tasks - 1);
    take_tasks(pool, 0);
    if (spin_until(pool, is_finished))
        return;
    pool->caller_sleeps = true;
    for (int left = pool->unfinished; left; left = pool->unfinished)
        os_sleep_while(&pool->unfinished, left);
    pool->caller_sleeps = false;
}
