// Compiling beside other work: without the device's lock, and ahead of need. It runs on the stand-in CUDA driver, with
// a compiler that the tests can hold up.
#include "backend/compilation.h"
#include "backend/device.h"
#include "backend/disk_cache.h"
#include "backend/forecast.h"
#include "backend/registry.h"
#include "backend/resize.h"
#include "backend/warm.h"
#include "base/process.h"
#include "graph/build.h"
#include "tests/apart.h"

#include <sched.h>
#include <sys/resource.h>

enum { WIDTH = 256, HEAD = 64, HEADS = 4, CACHE_HEADS = 2, CELLS = 4096, MOST_TOKENS = 64, MOST_SEQUENCES = 4 };
enum { BUFFER_BYTES = 16 << 20 };

#define AWAIT(condition) \
    while (!(condition)) \
    os_pause(1000)

static char scratch[] = "/tmp/sinter-stalls-XXXXXX";
static sinter_device *device;
static struct buffer *lasting, *transient;

static struct {
    struct driver driver;
    const char *_Atomic holds; // a compilation waits while this text is in its source
    atomic_int held, running, finished;
    atomic_int priority; // of the last thread to compile
    atomic_bool exits;
    atomic_bool lingers; // as NVRTC does, it registers an exit handler as it runs
} compiler;

static void fail_if_compiling(void) {
    if (compiler.running)
        _exit(3);
}

static sinter_status compile(const sinter_device *on, const char *source, struct blob *binary) {
    enum { LINGERING_MICROSECONDS = 200000 };
    if (compiler.exits)
        exit(0);
    compiler.running++;
    compiler.priority = getpriority(PRIO_PROCESS, 0);
    if (compiler.lingers && atexit(fail_if_compiling) == 0) {
        compiler.held++;
        os_pause(LINGERING_MICROSECONDS);
    }
    const char *text = compiler.holds;
    if (text && strstr(source, text)) {
        compiler.held++;
        AWAIT(compiler.holds != text);
    }
    sinter_status status = cuda_driver.compile(on, source, binary);
    compiler.finished++;
    compiler.running--;
    return status;
}

static bool open_card(void) {
    char cache[PATH_SIZE];
    (void)snprintf(cache, sizeof cache, "%s/%ld", scratch, os_process_id());
    if (setenv("SINTER_CACHE_DIR", cache, 1) != 0 || device_open_named("cuda0", &device) != SINTER_OK)
        return false;
    compiler.driver = *device->driver;
    compiler.driver.compile = compile;
    device->driver = &compiler.driver;
    return buffer_new(device, BUFFER_BYTES, &lasting) == SINTER_OK &&
           buffer_new(device, BUFFER_BYTES, &transient) == SINTER_OK && (transient->transient = true);
}

static void close_card(void) {
    buffer_free(lasting);
    buffer_free(transient);
    device_close(device);
}

// Graphs --------------------------------------------------------------------------------------------------------------

struct model {
    struct graph graph;
    int64_t used[2]; // of the lasting buffer and the transient one
    sinter_status status;
    os_thread thread;
};

static int64_t take(struct model *model, const struct buffer *buffer, const struct layout *layout) {
    int64_t home = model->used[buffer->transient];
    model->used[buffer->transient] += round_up(layout_span(layout), BUFFER_ALIGNMENT);
    return home;
}

static int leaf(struct model *model, struct buffer *buffer, sinter_type type, int64_t ne0, int64_t ne1, int64_t ne3) {
    struct layout layout = {.type = type, .ne = {ne0, ne1, 1, ne3}};
    layout_make_contiguous(&layout);
    return graph_leaf(&model->graph, &layout, buffer, take(model, buffer, &layout));
}

static void keep(struct model *model, int index) {
    struct node *node = index == NO_NODE ? &(struct node){0} : &model->graph.nodes[index];
    node->kept = true;
    node->buffer = transient;
    node->home = take(model, transient, &node->layout);
}

static int project(struct model *model, int x, int64_t rows) {
    return build_op(&model->graph, OP_MUL_MAT, leaf(model, lasting, SINTER_Q8_0, WIDTH, rows, 1), x, 0, 0);
}

static void build_product(struct model *model) {
    keep(model, build_op(&model->graph, OP_TANH, project(model, leaf(model, transient, SINTER_F32, WIDTH, 1, 1), WIDTH),
                         NO_NODE, 0, 0));
}

static int turn(struct model *model, int x, int positions, int64_t heads, int64_t tokens) {
    struct rope_params rope = {.dims = HEAD, .freq_base = 1e4F, .freq_scale = 1, .attn_factor = 1};
    return build_rope(&model->graph, build_reshape(&model->graph, x, (int64_t[]){HEAD, heads, tokens, 1}), positions,
                      NO_NODE, rope);
}

// Returns the view that attention reads.
static int store(struct model *model, int rows, int ids, int64_t tokens) {
    enum { ROW = HEAD * CACHE_HEADS };
    int cache = leaf(model, lasting, SINTER_F16, ROW, CELLS, 1);
    build_set_rows(&model->graph, cache, build_reshape(&model->graph, rows, (int64_t[]){ROW, tokens, 1, 1}), ids);
    return build_view(&model->graph, cache, (int64_t[]){HEAD, CELLS, CACHE_HEADS, 1},
                      (int64_t[]){2L * ROW, 2L * HEAD, 2L * ROW * CELLS}, 0);
}

// One layer, as llama.cpp builds it for a cache that its sequences share. Four heads and two heads of cache are as
// many as some batches have tokens.
static void build_step(struct model *model, struct batch_shape shape) {
    struct graph *graph = &model->graph;
    int64_t tokens = shape.queries * shape.sequences, row = 4L * WIDTH;
    int x = leaf(model, transient, SINTER_F32, WIDTH, tokens, 1);
    int positions = leaf(model, transient, SINTER_I32, tokens, 1, 1),
        ids = leaf(model, transient, SINTER_I64, tokens, 1, 1);
    int normed = build_op(graph, OP_RMS_NORM, x, NO_NODE, 1e-5F, 0), qkv[3];
    qkv[0] = build_view(graph, turn(model, project(model, normed, WIDTH), positions, HEADS, tokens),
                        (int64_t[]){HEAD, shape.queries, HEADS, shape.sequences},
                        (int64_t[]){row, 4L * HEAD, row * shape.queries}, 0);
    qkv[1] = store(model, turn(model, project(model, normed, WIDTH / 2), positions, CACHE_HEADS, tokens), ids, tokens);
    qkv[2] = store(model, project(model, normed, WIDTH / 2), ids, tokens);
    int mask = leaf(model, transient, SINTER_F16, shape.keys, shape.queries, shape.sequences);
    int cells = leaf(model, transient, SINTER_I32, shape.keys, shape.sequences, 1);
    int mixed = build_listed_attention(graph, qkv, mask, NO_NODE, cells, (struct softmax_params){.scale = 0.125F});
    int y = project(model, build_reshape(graph, mixed, (int64_t[]){WIDTH, tokens, 1, 1}), WIDTH);
    if (shape.outputs) {
        int outputs = leaf(model, transient, SINTER_I32, shape.outputs, 1, 1);
        y = build_op(graph, OP_GET_ROWS, y, outputs, 0, 0);
        y = project(model, build_op(graph, OP_ADD, y, build_op(graph, OP_GET_ROWS, x, outputs, 0, 0), 0, 0),
                    4L * WIDTH);
    }
    keep(model, y);
}

static void *compute(void *argument) {
    struct model *model = argument;
    model->status = device_compute(device, &model->graph, 0, true);
    graph_free(&model->graph);
    return NULL;
}

// As the plugin does.
static bool run_step(struct batch_shape shape, bool forecasts) {
    struct model model = {0};
    build_step(&model, shape);
    bool ran = device_compute(device, &model.graph, 0, true) == SINTER_OK;
    if (ran && forecasts)
        forecast_from(device, &model.graph, true, (struct batch_limits){MOST_TOKENS, MOST_SEQUENCES});
    graph_free(&model.graph);
    return ran;
}

static const struct batch_shape first_step = {.queries = 2, .sequences = 1, .outputs = 1, .keys = 256};

// Without the lock ----------------------------------------------------------------------------------------------------

static int users_of_unbuilt_kernels(void) {
    int users = 0;
    os_lock(&device->lock);
    for (int i = 0; i < device->kernel_count; i++)
        users += device->kernels[i]->handle ? 0 : device->kernels[i]->users;
    os_unlock(&device->lock);
    return users;
}

// The text is in the packing kernel, or in the graph's own.
static void a_compilation_holds_up_only_those_who_need_it(const char *text) {
    struct model models[2] = {0};
    struct probe_graph probe;
    CHECK(open_card() && probe_open(&probe, "cuda0") == SINTER_OK);
    compiler.holds = text;
    for (int i = 0, users = 0; i < COUNT_OF(models); i++) {
        build_product(&models[i]);
        CHECK(os_start_thread(&models[i].thread, compute, &models[i]));
        AWAIT(compiler.held && users_of_unbuilt_kernels() > users);
        users = users_of_unbuilt_kernels();
    }
    CHECK(probe_run(&probe) == SINTER_OK && compiler.running == 1);
    compiler.holds = NULL;
    for (int i = 0; i < COUNT_OF(models); i++)
        os_join_thread(models[i].thread);
    CHECK(models[0].status == SINTER_OK && models[1].status == SINTER_OK && compiler.finished == 2);
    probe_close(&probe);
    close_card();
}

// Reading the weights unpacks them, under a plan that was lowered for packed ones.
static void a_plan_that_went_stale_meanwhile_is_made_again(void) {
    struct model model = {0};
    char byte;
    CHECK(open_card());
    build_product(&model);
    compiler.holds = "tanhf(x)";
    CHECK(os_start_thread(&model.thread, compute, &model));
    AWAIT(compiler.held);
    CHECK(lasting->range_count == 1 && buffer_read(lasting, 0, &byte, 1) == SINTER_OK && lasting->range_count == 0);
    compiler.holds = NULL;
    os_join_thread(model.thread);
    CHECK(model.status == SINTER_OK && lasting->range_count == 1 && device->plan_count == 1);
    close_card();
}

// Ahead of need -------------------------------------------------------------------------------------------------------

static bool later_steps_compile_nothing(void) {
    static const struct batch_shape later[] = {{1, 1, 1, 256},  {1, 1, 1, 4096},  {3, 1, 1, 512},  {4, 1, 4, 256},
                                               {7, 1, 2, 768},  {33, 1, 0, 1280}, {64, 1, 1, 256}, {1, 2, 2, 256},
                                               {1, 3, 3, 2048}, {1, 4, 4, 768},   {5, 3, 3, 256},  {16, 4, 0, 3840}};
    int64_t before = device->counters.compiles, reads = device->counters.cache_reads;
    bool ran = true;
    for (int i = 0; ran && i < COUNT_OF(later); i++)
        ran = run_step(later[i], false);
    return ran && device->counters.compiles == before && device->counters.cache_reads > reads + COUNT_OF(later);
}

static int count_threads(void) {
    struct directory_usage threads = os_trim_directory("/proc/self/task", "", INT64_MAX);
    return (int)threads.files;
}

static void other_batches_are_compiled_in_the_background(void) {
    CHECK(open_card() && run_step(first_step, false));
    int threads = count_threads(), finished = compiler.finished, priority = compiler.priority;
    compiler.holds = "";
    CHECK(run_step(first_step, true));
    AWAIT(compiler.held);
    CHECK(compiler.finished == finished && compiler.priority == priority);
    CHECK(run_step(first_step, true));
    compiler.holds = NULL;
    AWAIT(count_threads() <= threads);
    CHECK(later_steps_compile_nothing());
    close_card();
}

static void *spin(void *stop) {
    while (!*(atomic_bool *)stop)
        continue;
    return NULL;
}

// The compiler lets the first guess, of the longest prompt, go only once a request is waiting for it.
static void *let_go_for_a_request(void *unused) {
    AWAIT(users_of_unbuilt_kernels());
    compiler.holds = NULL;
    return unused;
}

static void a_request_takes_what_the_background_has_begun(void) {
    os_thread thread;
    CHECK(open_card() && run_step(first_step, false));
    compiler.holds = "";
    CHECK(run_step(first_step, true));
    AWAIT(compiler.held);
    int64_t reads = device->counters.cache_reads;
    CHECK(os_start_thread(&thread, let_go_for_a_request, NULL) &&
          run_step((struct batch_shape){512, 1, 1, 256}, false));
    os_join_thread(thread);
    CHECK(device->counters.cache_reads > reads);
    close_card();
}

// Several spinners get most of a core, whatever other programs want it.
static void a_core_that_the_host_uses_is_not_spare(void) {
    os_thread threads[8];
    atomic_bool stop = false;
    cpu_set_t one = {0};
    CPU_SET(sched_getcpu(), &one);
    CHECK(sched_setaffinity(0, sizeof one, &one) == 0 && watch_for_spare_core());
    for (int i = 0; i < COUNT_OF(threads); i++)
        CHECK(os_start_thread(&threads[i], spin, &stop));
    AWAIT(!watch_for_spare_core());
    stop = true;
    for (int i = 0; i < COUNT_OF(threads); i++)
        os_join_thread(threads[i]);
    CHECK(watch_for_spare_core());
}

// If it read the host's environment, it would find no cache and give up, and its compiler would fail.
static void the_background_has_an_environment_of_its_own(void) {
    char cache[PATH_SIZE];
    CHECK(open_card() && run_step(first_step, false) && disk_cache_directory(cache));
    int threads = count_threads();
    compiler.holds = "";
    CHECK(run_step(first_step, true));
    AWAIT(compiler.held);
    CHECK(setenv("SINTER_CACHE_DIR", "/dev/null/none", 1) == 0 && setenv("STAND_IN_NVRTC_FAILS", "1", 1) == 0);
    compiler.holds = NULL;
    AWAIT(count_threads() <= threads);
    CHECK(setenv("SINTER_CACHE_DIR", cache, 1) == 0 && later_steps_compile_nothing());
    close_card();
}

static void warming_compiles_them_before_it_returns(void) {
    CHECK(setenv(WARM_VARIABLE, "1", 1) == 0 && freopen("/dev/null", "w", stderr));
    CHECK(open_card() && run_step(first_step, true) && later_steps_compile_nothing());
    close_card();
}

static void another_card_of_the_architecture_compiles_nothing(void) {
    CHECK(open_card() && run_step(first_step, false));
    int64_t finished = compiler.finished, reads = device->counters.cache_reads;
    device_forget_plans(device);
    device->identity[0]++; // of its name
    CHECK(run_step(first_step, false) && compiler.finished == finished && device->counters.cache_reads > reads);
    close_card();
}

static void nothing_starts_unless_it_should(void) {
    struct model model = {0};
    CHECK(open_card() && run_step(first_step, false));
    build_product(&model);
    CHECK(device_compute(device, &model.graph, 0, true) == SINTER_OK);
    // A thread that started would never end.
    compiler.holds = "";
    int threads = count_threads();
    forecast_from(device, &model.graph, true, (struct batch_limits){MOST_TOKENS, MOST_SEQUENCES});
    graph_free(&model.graph);
    CHECK(setenv(AHEAD_VARIABLE, "0", 1) == 0 && run_step(first_step, true));
    CHECK(unsetenv(AHEAD_VARIABLE) == 0 && setenv("SINTER_CACHE_DIR", "/dev/null/none", 1) == 0);
    CHECK(run_step(first_step, true));
    device->info.is_gpu = false;
    CHECK(setenv("SINTER_CACHE_DIR", scratch, 1) == 0 && run_step(first_step, true));
    CHECK(count_threads() <= threads);
    close_card();
}

static bool start_lingering(void) {
    if (!open_card() || !run_step(first_step, false))
        return false;
    compiler.finished = 0;
    compiler.lingers = true;
    bool ran = run_step(first_step, true);
    AWAIT(compiler.held);
    return ran;
}

// The exit handlers fail the test if one runs beside the compiler.
static void exit_waits_for_the_compiler(void) {
    CHECK(start_lingering());
}

static void a_compiler_that_exits_ends_the_process(void) {
    CHECK(open_card() && run_step(first_step, false));
    compiler.exits = true;
    CHECK(run_step(first_step, true));
    AWAIT(!compiler.exits);
}

static void closing_waits_for_the_compiler_and_drops_the_rest(void) {
    enum { FEWER_THAN_FORESEEN = 24 };
    CHECK(start_lingering());
    close_card();
    CHECK(!compiler.running && compiler.finished < FEWER_THAN_FORESEEN);
}

static void a_forked_child_waits_for_no_compiler(void) {
    CHECK(open_card() && run_step(first_step, false));
    compiler.holds = "";
    CHECK(run_step(first_step, true));
    AWAIT(compiler.held);
    pid_t child = start_child();
    if (child == 0) {
        close_card();
        _exit(probe_once("cpu") != SINTER_OK);
    }
    CHECK(child_succeeded(child));
    compiler.holds = NULL;
    close_card();
}

// An exit would wait for a compilation that a failed test has left held.
#define RUN_AND_LET_GO(call) RUN_APART((call, compiler.holds = NULL))

int main(void) {
    if (!mkdtemp(scratch) || unsetenv(AHEAD_VARIABLE) != 0 || unsetenv("SINTER_DEVICES") != 0)
        return 1;
    RUN_AND_LET_GO(a_compilation_holds_up_only_those_who_need_it("FIELD_END"));
    RUN_AND_LET_GO(a_compilation_holds_up_only_those_who_need_it("tanhf(x)"));
    RUN_AND_LET_GO(a_plan_that_went_stale_meanwhile_is_made_again());
    RUN_AND_LET_GO(other_batches_are_compiled_in_the_background());
    RUN_AND_LET_GO(a_request_takes_what_the_background_has_begun());
    RUN_AND_LET_GO(a_core_that_the_host_uses_is_not_spare());
    RUN_AND_LET_GO(the_background_has_an_environment_of_its_own());
    RUN_AND_LET_GO(warming_compiles_them_before_it_returns());
    RUN_AND_LET_GO(another_card_of_the_architecture_compiles_nothing());
    RUN_AND_LET_GO(nothing_starts_unless_it_should());
    RUN_AND_LET_GO(exit_waits_for_the_compiler());
    RUN_AND_LET_GO(a_compiler_that_exits_ends_the_process());
    RUN_AND_LET_GO(closing_waits_for_the_compiler_and_drops_the_rest());
    RUN_AND_LET_GO(a_forked_child_waits_for_no_compiler());
    struct blob output;
    os_run((const char *[]){"rm", "-r", scratch, NULL}, "", &output);
    return finish_tests();
}
