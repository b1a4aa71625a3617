// Forks, threads and a host that runs out of memory, on the devices named on the command line.
#include "base/os.h"
#include "tests/apart.h"

#include <glob.h>

// A sanitizer's allocator can itself be left locked.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define ALLOCATOR_SURVIVES_FORKS false
#else
#define ALLOCATOR_SURVIVES_FORKS true
#endif

static void a_fork_before_first_use_works(const char *name) {
    CHECK(probe_once(name) == SINTER_OK);
}

static void use_inherited_device(struct probe_graph *probe, const char *name) {
    if (strcmp(name, "cpu") == 0) {
        CHECK(probe_run(probe) == SINTER_OK);
    } else {
        CHECK(probe_run(probe) == SINTER_UNAVAILABLE && error_mentions("forked"));
        CHECK(!sinter_device_open(name) && error_mentions("forked"));
    }
    probe_close(probe);
    CHECK(probe_once("cpu") == SINTER_OK);
}

static void a_fork_after_first_use_spares_the_parent(const char *name) {
    struct probe_graph probe;
    CHECK(probe_open(&probe, name) == SINTER_OK && probe_run(&probe) == SINTER_OK);
    pid_t child = start_child();
    if (child == 0) {
        use_inherited_device(&probe, name);
        (void)fflush(stdout);
        _exit(tests_failed != 0);
    }
    CHECK(child_succeeded(child) && probe_run(&probe) == SINTER_OK);
    probe_close(&probe);
}

struct user {
    const char *name;
    atomic_bool stop, wrong;
    atomic_int rounds;
};

static void *open_run_and_close(void *argument) {
    struct user *user = argument;
    for (; !user->stop && !user->wrong; user->rounds++)
        user->wrong = probe_once(user->name) != SINTER_OK;
    return NULL;
}

static void two_threads_start_and_stop_a_device(const char *name) {
    enum { ROUNDS = 8 };
    struct user other = {.name = name};
    os_thread thread;
    CHECK(os_start_thread(&thread, open_run_and_close, &other));
    bool right = true;
    for (int round = 0; right && !other.wrong && (round < ROUNDS || other.rounds < ROUNDS); round++)
        right = probe_once(name) == SINTER_OK;
    other.stop = true;
    os_join_thread(thread);
    CHECK(right && !other.wrong);
}

// The child inherits whatever locks the other thread held.
static void a_fork_beside_a_busy_thread_never_hangs(void) {
    enum { FORKS = 50 };
    struct user other = {.name = "cpu"};
    os_thread thread;
    CHECK(probe_once("cpu") == SINTER_OK && os_start_thread(&thread, open_run_and_close, &other));
    bool right = true;
    for (int i = 0; right && i < FORKS; i++) {
        pid_t child = start_child();
        if (child == 0)
            _exit(probe_once("cpu") != SINTER_OK && !error_mentions("forked"));
        right = child_succeeded(child);
    }
    other.stop = true;
    os_join_thread(thread);
    CHECK(right && !other.wrong);
}

// From opening the device to closing it. The sanitized build finds any leak.
static void any_allocation_may_fail(const char *name) {
    CHECK(probe_once(name) == SINTER_OK);
    long count = 0;
    for (bool failed = true; failed; count++) {
        fail_allocation_after(count);
        sinter_status status = probe_once(name);
        failed = allocations_left() < 0;
        fail_allocation_after(-1);
        CHECK(status == SINTER_OK || (failed && status != SINTER_INVALID && error_mentions("bytes")));
    }
    CHECK(count > 20 && probe_once(name) == SINTER_OK);
}

// Whether any file in the cache holds the words. The files are removed.
static bool cache_held(const char *directory, const char *words, size_t *entries) {
    char pattern[PATH_SIZE];
    (void)snprintf(pattern, sizeof pattern, "%s/*", directory);
    glob_t found = {0};
    bool held = false;
    *entries = glob(pattern, 0, NULL, &found) == 0 ? found.gl_pathc : 0;
    for (size_t i = 0; i < *entries; i++) {
        struct blob entry = {0};
        const char *path = found.gl_pathv[i];
        held |= !os_read_file(path, &entry) || memmem(entry.data, entry.size, words, strlen(words));
        free(entry.data);
        unlink(path);
    }
    globfree(&found);
    rmdir(directory);
    return held;
}

// Each cache entry holds its kernel's source.
static void names_never_reach_a_kernel(const char *name) {
    static const char hostile[] = "*/\n#error %s%n \"marker\\";
    char directory[] = "/tmp/sinter-cache-XXXXXX";
    struct probe_graph probe;
    CHECK(mkdtemp(directory) && setenv("SINTER_CACHE_DIR", directory, 1) == 0 && probe_open(&probe, name) == SINTER_OK);
    sinter_tensor_named(probe.y, hostile);
    sinter_tensor_named(sinter_tanh(probe.graph, sinter_graph_keep(probe.graph, probe.y)), hostile);
    CHECK(sinter_graph_compute(probe.graph) == SINTER_OK);
    CHECK(!sinter_reshape(probe.graph, probe.y, 3, 1, 1, 1) && error_mentions(hostile));
    probe_close(&probe);
    size_t entries;
    CHECK(!cache_held(directory, "marker", &entries) && (entries >= 2 || strcmp(name, "cpu") == 0));
}

int main(int count, char **names) {
    for (int i = 1; i < count; i++) {
        printf("%s\n", names[i]);
        RUN_APART(a_fork_before_first_use_works(names[i]));
        RUN_APART(a_fork_after_first_use_spares_the_parent(names[i]));
        RUN_APART(two_threads_start_and_stop_a_device(names[i]));
        RUN_APART(any_allocation_may_fail(names[i]));
        RUN_APART(names_never_reach_a_kernel(names[i]));
    }
    if (ALLOCATOR_SURVIVES_FORKS)
        RUN_APART(a_fork_beside_a_busy_thread_never_hangs());
    return finish_tests();
}
