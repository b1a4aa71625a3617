// Runs the tensor-core kernels without a GPU, by compiling them as C++ over models of their instructions.
// This checks their indices, layouts and barriers; only a card can check the models themselves.
// usage: test-emulator [--full | REGEX | --sample N]     a sample runs each case on one card, which N chooses
//        test-emulator --cublas [REGEX]                  what can go through the stand-in cuBLASLt, on one card
#include "backend/tuning.h"
#include "base/process.h"
#include "cuda/blas.h"
#include "cuda/targets.h"
#include "harness/filter.h"
#include "harness/timing.h"
#include "tests/ops/cases.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

EMBED_TEXT(emulated_prelude, "tests/emulator/prelude.kernel");
EMBED_TEXT(emulated_instructions, "tests/emulator/instructions.kernel");
extern const char instructions_text[];

typedef const char *(*emulation)(char *const *memory, const int64_t *bytes, const uint32_t *words, uint32_t blocks,
                                 uint32_t together);

// Few SMs make a block take many steps, and many make the work split.
static const struct {
    int generation, sm_count;
    const char *name;
} cards[] = {{90, 4, "H100"}, {86, 48, "GeForce RTX 3070"}, {75, 12, "Tesla T4"}, {75, 30, "GeForce RTX 2060"}};

static struct {
    struct filter filter;
    bool full, sampled, through_blas, uses_tensor_cores;
    struct blas blas;
    uint64_t turn; // the sample's number, plus the card's
    char folder[32];
    int passed, failed, left_out;
} run = {.folder = "/tmp/sinter-emulator-XXXXXX"};

static sinter_status compile(const sinter_device *device, const char *source, struct blob *binary) {
    (void)device;
    struct text text = {0};
    const char *instructions = strstr(source, instructions_text);
    if (instructions)
        text_printf(&text, "%.*s%s", (int)(instructions - source), source, emulated_instructions);
    text_add(&text, instructions ? instructions + strlen(instructions_text) : source);
    struct hash hash = {0};
    hash_string(&hash, source);
    char path[PATH_SIZE];
    (void)snprintf(path, sizeof path, "%s/%llx.built.so", run.folder, (unsigned long long)hash.low);
    struct blob output = {0};
    // A program that prints nothing counts as failed, hence the trace. C++'s own headers are slow to read.
    sinter_status status =
        os_run((const char *[]){"c++", "-std=c++17", "-O1", "-fno-strict-aliasing", "-w", "-shared", "-fPIC",
                                "-nostdinc++", "-Wl,--trace", "-x", "c++", "-", "-o", path, NULL},
               text.data, &output);
    free(output.data);
    text_free(&text);
    TRY(status);
    return os_read_file(path, binary) ? SINTER_OK : FAIL(SINTER_UNAVAILABLE, "cannot read %s", path);
}

static sinter_status load(sinter_device *device, const struct blob *binary, const struct launch *shape, void **handle) {
    static int loaded;
    (void)device, (void)shape;
    char path[PATH_SIZE];
    (void)snprintf(path, sizeof path, "%s/%d.so", run.folder, loaded++);
    void *library = os_replace_file(path, binary, 1) ? dlopen(path, RTLD_NOW) : NULL;
    *handle = library ? dlsym(library, "emulate") : NULL;
    return *handle ? SINTER_OK : FAIL(SINTER_UNAVAILABLE, "cannot load %s: %s", path, dlerror());
}

static void unload(sinter_device *device, void *handle) {
    (void)device, (void)handle;
}

static bool choose_blas(sinter_device *device, struct blas_call *call) {
    return blas_load(13000) && (!device || blas_choose(&run.blas, device->target.compute_capability, call));
}

static sinter_status run_plan(sinter_device *device, struct plan *plan) {
    (void)device;
    for (const struct launch *launch = plan->launches; launch < plan->launches + plan->launch_count; launch++) {
        if (!launch->kernel) {
            TRY(blas_run(&run.blas, launch, NULL));
            continue;
        }
        char *memory[MAX_MEMORY];
        int64_t bytes[MAX_MEMORY];
        for (int i = 0; i < launch->memory_count; i++) {
            // NOLINTNEXTLINE(performance-no-int-to-ptr)
            memory[i] = (char *)(uintptr_t)launch->memory[i].buffer->address + launch->memory[i].offset;
            bytes[i] = launch->memory[i].bytes;
        }
        const char *fault = ((emulation)launch->kernel->handle)(memory, bytes, launch->words, (uint32_t)launch->blocks,
                                                                1 + launch->clustered);
        if (fault)
            return FAIL(SINTER_INVALID, "%s in %s", fault, plan->labels[launch->group]);
    }
    return SINTER_OK;
}

static sinter_status note_launch(struct launch_sink *sink, const struct launch *launch, struct recipe recipe) {
    (void)sink;
    run.uses_tensor_cores |= launch->choice.config.family == FAMILY_CUBLAS;
    for (int i = 0; !run.through_blas && i < recipe.count; i++)
        run.uses_tensor_cores |= launch->blocks && recipe.terms[i].text == instructions_text;
    return SINTER_OK;
}

static bool uses_tensor_cores(const struct scene *scene, const struct target *target) {
    struct schedule schedule;
    run.uses_tensor_cores = false;
    if (fuse(&scene->graph, true, target->norm_columns, &schedule) != SINTER_OK)
        return true;
    for (int g = 0; g < schedule.count; g++)
        cuda_driver.lower(target, &schedule.groups[g], &(struct launch_sink){note_launch});
    schedule_free(&schedule);
    return run.uses_tensor_cores;
}

static bool is_selected(struct scene *scene) {
    struct hash name = {0};
    hash_string(&name, scene->name);
    if (run.sampled && (name.low + run.turn) % COUNT_OF(cards))
        return false;
    return (run.full || !scene->full_only) && filter_accepts(&run.filter, scene->name);
}

static void run_case(struct scene *scene) {
    const double most_flops = 3e8;
    sinter_device *device = scene->visitor;
    if (!uses_tensor_cores(scene, &device->target))
        return;
    if (scene_flops(scene) > most_flops) {
        printf("%s %s: SKIPPED  too large to emulate\n", device->identity, scene->name);
        run.left_out++;
        return;
    }
    struct truth truth = {0};
    double error = 0;
    scene->runs = 1;
    sinter_status status = truth_find(&truth, scene, 1);
    if (status == SINTER_OK)
        status = check_on_device(device, scene, &truth, PLACE_APART, true, &error);
    truth_free(&truth);
    *(status == SINTER_OK ? &run.passed : &run.failed) += 1;
    printf("%s %s: ", device->identity, scene->name);
    if (status == SINTER_OK)
        printf("OK  error=%.1e\n", error);
    else
        printf("FAIL  %s\n", sinter_last_error());
    (void)fflush(stdout);
}

int main(int count, char **arguments) {
    static struct scene scene = {.wanted = is_selected, .visit = run_case};
    static sinter_device device = {.info.name = "emulator", .lock = OS_MUTEX_INIT};
    static struct buffer arena = {.device = &device, .transient = true};
    static struct driver driver;
    run.through_blas = count > 1 && strcmp(arguments[1], "--cublas") == 0;
    count -= run.through_blas;
    arguments += run.through_blas;
    run.sampled = count > 2 && strcmp(arguments[1], "--sample") == 0;
    run.turn = run.sampled ? strtoull(arguments[2], NULL, 10) : 0;
    run.full = count > 1 && !run.sampled;
    if (run.full && strcmp(arguments[1], "--full") != 0 && filter_set_params(&run.filter, arguments[1]) != SINTER_OK)
        return 2;
    driver = cpu_driver;
    driver.lower = cuda_driver.lower;
    driver.compile = compile;
    driver.load = load;
    driver.unload = unload;
    driver.run = run_plan;
    device.driver = &driver;
    device.arena = &arena;
    scene.visitor = &device;
    if (!mkdtemp(run.folder) || setenv("SINTER_CACHE_DIR", "/dev/null/no-cache", 1) ||
        (run.through_blas && setenv("SINTER_CONFIG", "cublas", 1)) || driver.open(&device) != SINTER_OK ||
        tuning_load(&device) != SINTER_OK)
        return 1;
    for (int i = 0; i < (run.through_blas ? 1 : COUNT_OF(cards)); i++, run.turn++) {
        device_forget_plans(&device);
        if (cuda_target_of_card(cards[i].generation, cards[i].sm_count, cards[i].name, &device.target) != SINTER_OK)
            return 1;
        device.target.prelude = emulated_prelude;
        device.target.choose_blas = run.through_blas ? choose_blas : NULL;
        device.target.rules = &device.rules;
        (void)snprintf(device.identity, sizeof device.identity, "sm_%d (%s)", cards[i].generation, cards[i].name);
        every_case(&scene);
    }
    os_trim_directory(run.folder, ".so", 0);
    (void)remove(run.folder);
    printf("%d passed, %d failed, %d skipped by design\n", run.passed, run.failed, run.left_out);
    return run.failed || !run.passed;
}
