// Compiles every CUDA kernel that the suite needs, without a GPU. The cases are planned on a device that keeps the
// sources and runs nothing. Each kernel is compiled for one generation of card, and for any other that has not yet met
// one of its templates. `--full` compiles each for all, and adds the full suite's cases.
#include "backend/plan.h"
#include "cuda/compiler.h"
#include "harness/trial.h"
#include "tests/ops/cases.h"
#include "tests/outline.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LONGEST_COMPILE_SECONDS = 20 };

static const struct card {
    int generation, cores, shared_bytes;
} cards[] = {{61, 20, 48 << 10}, {75, 40, 64 << 10}, {86, 28, 99 << 10}, {90, 132, 227 << 10}, {120, 170, 99 << 10}};

struct source {
    char *text;
    char needed_by[SCENE_NAME_SIZE];
    unsigned needed_on, chosen_for; // a bit for each card
};

static struct {
    int card;
    bool full;
    const char *case_name;
    struct source *sources;
    int count, capacity, passed, failed;
    os_mutex lock;
} run = {.lock = OS_MUTEX_INIT};

static sinter_status add_source(const char *text) {
    int index = 0;
    while (index < run.count && strcmp(run.sources[index].text, text) != 0)
        index++;
    TRY(reserve(&run.sources, &run.capacity, run.count, sizeof *run.sources));
    struct source *source = &run.sources[index];
    if (index == run.count) {
        *source = (struct source){.text = strdup(text)};
        if (!source->text)
            return SINTER_NO_MEMORY;
        (void)snprintf(source->needed_by, sizeof source->needed_by, "%s", run.case_name);
        run.count++;
    }
    source->needed_on |= 1U << run.card;
    return SINTER_OK;
}

static sinter_status keep_source(const sinter_device *device, const char *source, struct blob *binary) {
    (void)device;
    *binary = (struct blob){0};
    os_lock(&run.lock);
    sinter_status status = add_source(source);
    os_unlock(&run.lock);
    return status;
}

static sinter_status load_nothing(sinter_device *device, const struct blob *binary, const struct launch *shape,
                                  void **handle) {
    (void)binary;
    *handle = device;
    if (shape->threads > device->target.max_threads || shape->shared_bytes > device->target.shared_bytes)
        return FAIL(SINTER_INVALID, "a launch is beyond the card's limits");
    return SINTER_OK;
}

static void unload_nothing(sinter_device *device, void *handle) {
    (void)device, (void)handle;
}

static sinter_status run_nothing(sinter_device *device, struct plan *plan) {
    (void)device, (void)plan;
    return SINTER_OK;
}

static sinter_status wait_for_nothing(sinter_device *device) {
    (void)device;
    return SINTER_OK;
}

static sinter_status allocate_nothing(struct buffer *buffer) {
    (void)buffer;
    return SINTER_OK;
}

static void release_nothing(struct buffer *buffer) {
    (void)buffer;
}

static sinter_status read_nothing(struct buffer *buffer, int64_t offset, void *data, int64_t size) {
    (void)buffer, (void)offset, (void)data, (void)size;
    return SINTER_OK;
}

static sinter_status plan_case(sinter_device *device, const struct scene *scene, bool fusion, bool raw) {
    struct trial trial;
    sinter_status status = trial_open(&trial, device, scene, PLACE_APART, 1);
    if (status == SINTER_OK) {
        trial.pools[POOL_LASTING]->transient = raw;
        status = device_compute(device, &trial.graph, 0, fusion);
    }
    // Reading the weights back unpacks them.
    if (status == SINTER_OK)
        status = buffer_read(trial.pools[POOL_LASTING], 0, NULL, trial.pools[POOL_LASTING]->size);
    trial_close(&trial);
    return status;
}

static void count_outcome(sinter_status status, const char *case_name) {
    os_lock(&run.lock);
    *(status == SINTER_OK ? &run.passed : &run.failed) += 1;
    if (status != SINTER_OK)
        printf("sm_%d %s: FAIL  %s\n", cards[run.card].generation, case_name, sinter_last_error());
    (void)fflush(stdout);
    os_unlock(&run.lock);
}

static bool is_selected(struct scene *scene) {
    return run.full || !scene->full_only;
}

static void collect_sources(struct scene *scene) {
    run.case_name = scene->name;
    // Fused and unfused, as the suite runs them; the full run adds both with no weights packed.
    for (int variant = 0; variant < (run.full ? 4 : 2); variant++) {
        sinter_status status = plan_case(scene->visitor, scene, variant & 1, variant & 2);
        if (status != SINTER_OK)
            count_outcome(status, scene->name);
    }
}

static sinter_status compile_text(const char *text) {
    struct blob binary = {0};
    sinter_status status = cuda_compile(cards[run.card].generation, text, &binary);
    free(binary.data);
    return status == SINTER_OK && !binary.size ? FAIL(SINTER_INVALID, "the binary is empty") : status;
}

// In a process of its own, so that a kernel which hangs or crashes the compiler is named, and the rest still run.
static sinter_status compile_apart(const char *text) {
    pid_t child = fork();
    if (child == 0) {
        setrlimit(RLIMIT_CPU, &(struct rlimit){LONGEST_COMPILE_SECONDS, LONGEST_COMPILE_SECONDS});
        _exit(compile_text(text) != SINTER_OK);
    }
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) != child)
        return FAIL(SINTER_NO_MEMORY, "cannot start a process");
    if (!WIFEXITED(status))
        return FAIL(SINTER_INVALID, "NVRTC crashed, or took over %d s", LONGEST_COMPILE_SECONDS);
    return WEXITSTATUS(status) ? compile_text(text) : SINTER_OK; // again, for the message
}

static void compile_source(void *context, int index) {
    (void)context;
    const struct source *source = &run.sources[index];
    if (!(source->chosen_for >> run.card & 1))
        return;
    sinter_status status = compile_apart(source->text);
    char path[PATH_SIZE];
    (void)snprintf(path, sizeof path, "%s-sm_%d-%d.cu", program_invocation_name, cards[run.card].generation, index);
    if (status != SINTER_OK && os_replace_file(path, &(struct blob){source->text, strlen(source->text)}, 1))
        set_message("its source is %s: %s", path, sinter_last_error());
    count_outcome(status, source->needed_by);
}

static void collect_suite(sinter_device *device) {
    static struct scene scene = {.wanted = is_selected, .visit = collect_sources};
    const struct card *card = &cards[run.card];
    scene.visitor = device;
    device->target = cuda_target(card->generation, card->cores, card->shared_bytes);
    (void)snprintf(device->identity, sizeof device->identity, "sm_%d", card->generation);
    device_forget_plans(device);
    every_case(&scene);
}

static void choose_cards(void) {
    // Later cases are larger, so starting from them covers the outlines with fewer kernels.
    for (int i = run.count - 1; i >= 0; i--) {
        struct source *source = &run.sources[i];
        for (unsigned bit = 1; bit <= source->needed_on; bit *= 2)
            if ((source->needed_on & bit) && (run.full || meet_outline(source->text, bit)))
                source->chosen_for |= bit;
        for (int turn = i; !source->chosen_for; turn++)
            source->chosen_for = source->needed_on & 1U << turn % COUNT_OF(cards);
    }
}

static void compile_chosen(void) {
    double start = os_seconds();
    int before = run.passed + run.failed, needed = 0;
    for (int i = 0; i < run.count; i++)
        needed += (int)(run.sources[i].needed_on >> run.card & 1);
    if (!needed)
        return;
    os_parallel(run.count, compile_source, NULL);
    printf("sm_%d: %d of %d kernels in %.0f s\n", cards[run.card].generation, run.passed + run.failed - before, needed,
           os_seconds() - start);
    (void)fflush(stdout);
}

int main(int count, char **arguments) {
    const struct driver driver = {.name = "cuda",
                                  .wait = wait_for_nothing,
                                  .allocate = allocate_nothing,
                                  .release = release_nothing,
                                  .read = read_nothing,
                                  .lower = cuda_driver.lower,
                                  .compile = keep_source,
                                  .load = load_nothing,
                                  .unload = unload_nothing,
                                  .run = run_nothing};
    static sinter_device device = {.max_buffer_size = MAX_TENSOR_SIZE, .lock = OS_MUTEX_INIT};
    static struct buffer arena = {.device = &device, .transient = true};
    device.driver = &driver;
    device.arena = &arena;
    run.full = count > 1 && strcmp(arguments[1], "--full") == 0;
    // A kernel found on disk would not be offered for compiling.
    setenv("SINTER_CACHE_DIR", "/dev/null/no-cache", 1);
    int skipped = 0;
    for (run.card = 0; run.card < COUNT_OF(cards); run.card++) {
        if (compile_text("extern \"C\" __global__ void sinter_kernel() {}") == SINTER_OK) {
            collect_suite(&device);
        } else {
            printf("sm_%d: SKIPPED  %s\n", cards[run.card].generation, sinter_last_error());
            skipped++;
        }
    }
    choose_cards();
    for (run.card = 0; run.card < COUNT_OF(cards); run.card++)
        compile_chosen();
    printf("%d passed, %d failed, %d skipped\n", run.passed, run.failed, skipped);
    return run.failed != 0;
}
