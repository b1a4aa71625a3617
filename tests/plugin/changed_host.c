// A host of an untested version in which some ops have changed their meaning. The plugin must leave just those to it.
// usage: changed-host PLUGIN, with SINTER_DEVICES=cpu. It runs itself several times, with a cache folder of its own.
#include <ggml-alloc.h>
#include <ggml-backend.h>

#include <dlfcn.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define REAL(function) ((__typeof__(function) *)dlsym(RTLD_NEXT, #function))

static const struct run {
    const char *claim;
    int build;                         // of the host
    bool changed, checks, cpu_is_late; // `checks` is whether the samples are expected to run
} runs[] =
    {
        {"a host that has changed nothing keeps no op", 1, false, true, false},
        {"its verdict is cached", 1, false, false, false},
        {"another build is checked again, and keeps what it changed", 2, true, true, false},
        {"that verdict is cached too", 2, true, false, false},
        {"the check waits for the CPU back end", 3, true, true, true},
},
  *run;

static int graphs_computed;
static char warning[256];

// The patch number says which build this is, and the minor number is one that was never released.
const char *ggml_version(void) {
    static char version[32];
    const char *real = REAL(ggml_version)();
    (void)snprintf(version, sizeof version, "%s.%d", real[0] == '0' ? "0.11" : "1.999", run->build);
    return version;
}

// What this host calls SIN is a cosine, and the reverse.
const char *ggml_op_name(enum ggml_op op) {
    bool swaps = run->changed && (op == GGML_OP_SIN || op == GGML_OP_COS);
    return REAL(ggml_op_name)(swaps ? GGML_OP_SIN + GGML_OP_COS - op : op);
}

// Its ROLL asserts something new.
enum ggml_status ggml_backend_graph_compute(ggml_backend_t backend, struct ggml_cgraph *graph) {
    graphs_computed++;
    if (run->changed && ggml_graph_node(graph, -1)->op == GGML_OP_ROLL)
        GGML_ABORT("a new rule");
    return REAL(ggml_backend_graph_compute)(backend, graph);
}

// As if the CPU back end were loaded after the plugin.
static bool hides_cpu;
ggml_backend_t ggml_backend_init_by_type(enum ggml_backend_dev_type type, const char *options) {
    return hides_cpu ? NULL : REAL(ggml_backend_init_by_type)(type, options);
}

static void on_log(enum ggml_log_level level, const char *text, void *context) {
    (void)level, (void)context;
    if (strstr(text, "other results"))
        (void)snprintf(warning, sizeof warning, "%s", text);
}

static bool behaves(const char *plugin) {
    ggml_log_set(on_log, NULL);
    setenv("GGML_BACKEND_PATH", plugin, 1);
    hides_cpu = run->cpu_is_late;
    ggml_backend_load_all();
    hides_cpu = false;
    bool checked_at_load = graphs_computed > 0;
    ggml_backend_t backends[] = {ggml_backend_init_by_name("SINTER_CPU", NULL),
                                 ggml_backend_init_by_type(GGML_BACKEND_DEVICE_TYPE_CPU, NULL)};
    if (!backends[0] || !backends[1])
        return false;
    struct ggml_context *context = ggml_init((struct ggml_init_params){.mem_size = 1 << 20, .no_alloc = true});
    struct ggml_tensor *x = ggml_new_tensor_1d(context, GGML_TYPE_F32, 1), *sine = ggml_sin(context, x);
    struct ggml_tensor *y = ggml_scale(context, sine, 2);
    struct ggml_cgraph *graph = ggml_new_graph(context);
    ggml_set_input(x);
    ggml_build_forward_expand(graph, y);
    ggml_backend_sched_t scheduler = ggml_backend_sched_new(backends, NULL, 2, 64, false, false);
    ggml_backend_sched_set_tensor_backend(scheduler, y, backends[0]);
    float value = 1;
    if (!ggml_backend_sched_alloc_graph(scheduler, graph))
        return false;
    ggml_backend_tensor_set(x, &value, 0, sizeof value);
    bool computed = ggml_backend_sched_graph_compute(scheduler, graph) == GGML_STATUS_SUCCESS;
    ggml_backend_tensor_get(y, &value, 0, sizeof value);
    bool kept = ggml_backend_sched_get_tensor_backend(scheduler, sine) == backends[1];
    printf("  %d samples, %g; %s%s", graphs_computed, value, warning, warning[0] ? "" : "\n");
    return computed && fabsf(value - 2 * sinf(1)) < 1e-5F && kept == run->changed &&
           (run->changed ? strstr(warning, " for SIN COS ROLL and ") != NULL : !warning[0]) &&
           (run->checks ? graphs_computed > 90 : graphs_computed == 0) &&
           checked_at_load == (run->checks && !run->cpu_is_late);
}

static bool succeeds(char *const *words) {
    int status = 1;
    (void)fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        execvp(words[0], words);
        _exit(127);
    }
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

int main(int count, char **words) {
    if (count == 3) {
        run = &runs[words[2][0] - '0'];
        return !behaves(words[1]);
    }
    char folder[] = "/tmp/sinter-changed-host-XXXXXX";
    if (count != 2 || !mkdtemp(folder))
        return 2;
    setenv("SINTER_CACHE_DIR", folder, 1);
    int failures = 0;
    for (size_t i = 0; i < sizeof runs / sizeof *runs; i++) {
        bool passed = succeeds((char *[]){words[0], words[1], (char[]){(char)('0' + i), 0}, NULL});
        printf("%s %s\n", passed ? "ok" : "FAIL", runs[i].claim);
        failures += !passed;
    }
    return !succeeds((char *[]){"rm", "-r", folder, NULL}) || failures > 0;
}
