// What the CPU device promises about its threads, beyond right answers.
#include "backend/registry.h"
#include "cpu/pool.h"
#include "harness/trial.h"
#include "tests/check.h"
#include "tests/ops/cases.h"

#include <sched.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { CORES = 16, TASKS = 40 };

static sinter_device *device;
static struct thread_pool pool;
static int visits[TASKS];

// Takes the place of the C library's, so that a small machine cuts its work as a large one does, and is oversubscribed.
int sched_getaffinity(pid_t process, size_t size, cpu_set_t *allowed) {
    (void)process;
    CPU_ZERO_S(size, allowed);
    for (int core = 0; core < CORES; core++)
        CPU_SET_S(core, size, allowed);
    return 0;
}

static sinter_status hash_results(const struct scene *scene, const struct truth *truth, int threads,
                                  struct hash *hash) {
    struct trial trial;
    device->threads = threads;
    sinter_status status = trial_open(&trial, device, scene, PLACE_APART, 1);
    if (status == SINTER_OK)
        status = trial_load(&trial, truth);
    if (status == SINTER_OK)
        status = device_compute(device, &trial.graph, 0, true);
    for (int p = 0; status == SINTER_OK && p < POOL_COUNT; p++)
        hash_bytes(hash, trial.pools[p]->handle, (size_t)trial.homes.pool_bytes[p]);
    trial_close(&trial);
    return status;
}

static void bits_do_not_depend_on_the_thread_count(struct scene *scene) {
    static const int counts[] = {1, 3, CORES};
    struct hash hashes[COUNT_OF(counts)] = {0};
    struct truth truth;
    bool same = truth_find(&truth, scene, 1) == SINTER_OK;
    for (int i = 0; same && i < COUNT_OF(counts); i++)
        same = hash_results(scene, &truth, counts[i], &hashes[i]) == SINTER_OK && hash_equal(hashes[i], hashes[0]);
    truth_free(&truth);
    tests_run++;
    if (!same)
        puts(scene->name);
    CHECK(same);
}

static bool is_everyday(struct scene *scene) {
    return !scene->full_only;
}

static void visit(void *context, int task, int thread) {
    visits[task] += thread < ((const struct thread_pool *)context)->size;
}

static bool runs_each_task_once(int tasks) {
    memset(visits, 0, sizeof visits);
    pool_run(&pool, tasks, visit, &pool);
    bool once = true;
    for (int task = 0; task < TASKS; task++)
        once &= visits[task] == (task < tasks);
    return once;
}

static void tasks_run_once_whether_workers_are_awake_or_not(void) {
    for (int round = 0; round < 20000; round++) {
        pool_resize(&pool, 2 + round / 2000);
        if (round % 200 == 0)
            usleep(500);
        CHECK(runs_each_task_once(round % TASKS));
    }
}

static void idle_workers_sleep(void) {
    pool_resize(&pool, CORES);
    CHECK(runs_each_task_once(TASKS));
    usleep(100000);
    clock_t before = clock();
    usleep(200000);
    CHECK(clock() - before < CLOCKS_PER_SEC / 50);
}

static void a_forked_child_starts_its_own_workers(void) {
    pool_resize(&pool, 4);
    CHECK(runs_each_task_once(TASKS));
    pid_t child = fork();
    if (child == 0) {
        alarm(30);
        pool_resize(&pool, 4);
        bool right = runs_each_task_once(TASKS) && pool.process == getpid();
        pool_resize(&pool, 1);
        _exit(!right);
    }
    int status = -1;
    CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
    CHECK(runs_each_task_once(TASKS));
}

#if defined(__x86_64__)
static struct tile_shapes own_tiles(void) {
    struct tile_shapes shapes;
    __asm__ volatile("sttilecfg %0" : "=m"(shapes));
    return shapes;
}

// A host that has configured this thread's tiles, as ggml's CPU back end does once, would fault without them.
static void the_hosts_tiles_are_left_as_they_were(void) {
    enum { SIDE = 64 };
    static const float zeros[SIDE * SIDE];
    const struct tile_shapes hosts = {.palette = 1, .row_bytes = {32}, .rows = {8}};
    sinter_tensor *w = sinter_tensor_new(device, SINTER_BF16, SIDE, SIDE, 1, 1);
    sinter_tensor *x = sinter_tensor_new(device, SINTER_F32, SIDE, SIDE, 1, 1);
    sinter_graph *graph = sinter_graph_new(device);
    sinter_mul_mat(graph, w, x);
    CHECK(sinter_tensor_write(w, zeros, 0, sizeof zeros / 2) == SINTER_OK);
    CHECK(sinter_tensor_write(x, zeros, 0, sizeof zeros) == SINTER_OK);
    device->threads = 1;
    __asm__ volatile("ldtilecfg %0" : : "m"(hosts));
    CHECK(sinter_graph_compute(graph) == SINTER_OK);
    struct tile_shapes after = own_tiles();
    CHECK(memcmp(&after, &hosts, sizeof hosts) == 0);
    __asm__ volatile("tilerelease");
    CHECK(sinter_graph_compute(graph) == SINTER_OK && own_tiles().palette == 0);
    sinter_graph_free(graph);
    sinter_tensor_free(w);
    sinter_tensor_free(x);
}
#endif

int main(void) {
    static struct scene scene = {.wanted = is_everyday, .visit = bits_do_not_depend_on_the_thread_count};
    if (device_open_named("cpu", &device) != SINTER_OK) {
        puts(sinter_last_error());
        return 1;
    }
    every_case(&scene);
    // It has far fewer tasks than there are threads, and they are long, so their columns are handed off.
    CASE(&scene, "MUL_MAT_GLU", "few_long_tasks") {
        int x = input(&scene, F32(8192, 250)),
            gate = mul_mat(&scene, weights(&scene, TENSOR(SINTER_Q8_0, 8192, 70)), x);
        binary(&scene, OP_MUL, gate, mul_mat(&scene, weights(&scene, TENSOR(SINTER_Q8_0, 8192, 70)), x));
    }
#if defined(__x86_64__)
    if (device->target.features & FEATURE_MMA_BF16)
        RUN(the_hosts_tiles_are_left_as_they_were());
#endif
    device_close(device);
    RUN(tasks_run_once_whether_workers_are_awake_or_not());
    RUN(idle_workers_sleep());
#ifdef __SANITIZE_THREAD__ // which cannot follow threads into a child
    (void)a_forked_child_starts_its_own_workers;
#else
    RUN(a_forked_child_starts_its_own_workers());
#endif
    pool_resize(&pool, 1);
    return finish_tests();
}
