#include "cuda/compiler.h"

#include "base/locate.h"
#include "cuda/abi.h"
#include "cuda/nvrtc_files.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_GENERATIONS = 64, NEWEST_MAJOR = 13, OLDEST_MAJOR = 12, OLDEST_GENERATION = 50 };

struct nvrtc {
#define X(name, parameters) int(*name) parameters; // NOLINT(bugprone-macro-parentheses)
    NVRTC_FUNCTIONS(X)
#undef X
    bool sought, loaded;
    int major, minor;
    int generations[MAX_GENERATIONS], generation_count; // in rising order
};

static const char *const common_options[] = {"--std=c++17", "--prec-div=false", "--prec-sqrt=false", "-w"};

// One for each major version, newest first: cards of different ages may need different ones.
static struct nvrtc compilers[NEWEST_MAJOR - OLDEST_MAJOR + 1];
static int known_driver_version;
static os_mutex compilers_lock = OS_MUTEX_INIT;

// NVRTC opens this library by name alone, which finds one that is loaded. If it is missing, compiling says so.
static void load_builtins(const struct nvrtc *nvrtc) {
    char folder[PATH_SIZE], path[PATH_SIZE + 64];
    if (!os_folder_of((void (*)(void))nvrtc->Version, folder))
        return;
    (void)snprintf(path, sizeof path, "%s/" NVRTC_BUILTINS_FILE, folder, nvrtc->major, nvrtc->minor);
    (void)os_load_library((const char *[]){path, NULL}, NULL, 0, NULL);
}

static bool load_compiler(struct nvrtc *nvrtc, int major) {
    static const struct os_symbol symbols[] = {
#define X(name, parameters) {"nvrtc" #name, offsetof(struct nvrtc, name), false},
        NVRTC_FUNCTIONS(X)
#undef X
    };
    if (nvrtc->sought)
        return nvrtc->loaded;
    nvrtc->sought = true;
    char name[32], path[PATH_SIZE];
    (void)snprintf(name, sizeof name, NVRTC_FILE, major);
    const char *names[] = {name, locate_in_toolkits(name, path) ? path : NULL, NULL};
    nvrtc->loaded = os_load_library(names, symbols, COUNT_OF(symbols), nvrtc) == SINTER_OK &&
                    !nvrtc->Version(&nvrtc->major, &nvrtc->minor) &&
                    !nvrtc->GetNumSupportedArchs(&nvrtc->generation_count) && nvrtc->generation_count > 0 &&
                    nvrtc->generation_count <= MAX_GENERATIONS && !nvrtc->GetSupportedArchs(nvrtc->generations);
    if (nvrtc->loaded)
        load_builtins(nvrtc);
    return nvrtc->loaded;
}

static sinter_status choose_locked(int generation, const struct nvrtc **chosen) {
    const struct nvrtc *too_new_for_card = NULL, *too_new_for_driver = NULL;
    for (int major = NEWEST_MAJOR; major >= OLDEST_MAJOR; major--) {
        struct nvrtc *nvrtc = &compilers[NEWEST_MAJOR - major];
        if (!load_compiler(nvrtc, major))
            continue;
        *chosen = nvrtc;
        if (generation < nvrtc->generations[0])
            too_new_for_card = nvrtc;
        else if (known_driver_version && nvrtc->major > known_driver_version / 1000)
            too_new_for_driver = nvrtc;
        else
            return SINTER_OK;
    }
    if (known_driver_version && known_driver_version / 1000 < OLDEST_MAJOR)
        return FAIL(SINTER_UNAVAILABLE, "the driver supports CUDA %d.%d, and Sinter needs %d: update the driver",
                    known_driver_version / 1000, known_driver_version % 1000 / 10, OLDEST_MAJOR);
    if (too_new_for_driver)
        return FAIL(SINTER_UNAVAILABLE,
                    "the driver supports CUDA %d.%d, which cannot run code from NVRTC %d.%d: update "
                    "the driver, or install a CUDA %d toolkit",
                    known_driver_version / 1000, known_driver_version % 1000 / 10, too_new_for_driver->major,
                    too_new_for_driver->minor, OLDEST_MAJOR);
    if (too_new_for_card)
        return FAIL(SINTER_UNAVAILABLE, "the card is sm_%d, and NVRTC %d.%d starts at sm_%d: %s", generation,
                    too_new_for_card->major, too_new_for_card->minor, too_new_for_card->generations[0],
                    too_new_for_card->major > OLDEST_MAJOR && generation >= OLDEST_GENERATION
                        ? "install a CUDA 12 toolkit"
                        : "use Vulkan or OpenCL");
    return FAIL(SINTER_UNAVAILABLE, "NVRTC (" NVRTC_FILES_SOUGHT ") was not found: install it with `pip install "
                                    "nvidia-cuda-nvrtc-cu12`, or set CUDA_HOME to a CUDA toolkit");
}

static sinter_status choose_compiler(int driver_version, int generation, const struct nvrtc **chosen) {
    os_lock(&compilers_lock);
    known_driver_version = driver_version ? driver_version : known_driver_version;
    sinter_status status = choose_locked(generation, chosen);
    os_unlock(&compilers_lock);
    return status;
}

// Returns true for machine code.
static bool name_architecture(const struct nvrtc *nvrtc, int generation, char option[32]) {
    int nearest = nvrtc->generations[0];
    for (int i = 0; i < nvrtc->generation_count && nvrtc->generations[i] <= generation; i++)
        nearest = nvrtc->generations[i];
    bool native = nearest / 10 == generation / 10;
    (void)snprintf(option, 32, "-arch=%s_%d%s", native ? "sm" : "compute", nearest, generation == 90 ? "a" : "");
    return native;
}

sinter_status cuda_compiler_open(int driver_version, int generation, char *identity, size_t size) {
    const struct nvrtc *nvrtc;
    TRY(choose_compiler(driver_version, generation, &nvrtc));
    char architecture[32];
    name_architecture(nvrtc, generation, architecture);
    size_t length = (size_t)snprintf(identity, size, "NVRTC %d.%d %s", nvrtc->major, nvrtc->minor, architecture);
    for (int i = 0; i < COUNT_OF(common_options) && length < size; i++)
        length += (size_t)snprintf(identity + length, size - length, " %s", common_options[i]);
    return SINTER_OK;
}

bool cuda_compiler_detach(int generation) {
    const struct nvrtc *nvrtc;
    return choose_compiler(0, generation, &nvrtc) == SINTER_OK &&
           os_share_adopted_environment((void (*)(void))nvrtc->Version);
}

static bool take_output(program_t program, int (*get_size)(program_t, size_t *), int (*get)(program_t, char *),
                        struct blob *output) {
    *output = (struct blob){0};
    if (!get_size(program, &output->size))
        output->data = allocate(output->size + 1, 1);
    if (output->data && !get(program, output->data))
        return true;
    free(output->data);
    *output = (struct blob){0};
    return false;
}

sinter_status cuda_compile(int generation, const char *source, struct blob *binary) {
    const struct nvrtc *nvrtc;
    TRY(choose_compiler(0, generation, &nvrtc));
    char architecture[32];
    bool native = name_architecture(nvrtc, generation, architecture);
    const char *options[3 + COUNT_OF(common_options)] = {architecture};
    memcpy((void *)(options + 1), (const void *)common_options, sizeof common_options);
    // These change no code. They spare parsing what no kernel uses, such as textures, and a second copy of each kernel
    // in the driver's own cache.
    int count = 1 + COUNT_OF(common_options), version = 100 * nvrtc->major + nvrtc->minor;
    if (version >= 1204)
        options[count++] = "--minimal";
    if (version >= 1209)
        options[count++] = "--no-cache";
    program_t program;
    int code = nvrtc->CreateProgram(&program, source, "kernel.cu", 0, NULL, NULL);
    if (code)
        return FAIL(SINTER_NO_MEMORY, "nvrtcCreateProgram failed with code %d", code);
    sinter_status status = SINTER_OK;
    code = nvrtc->CompileProgram(program, count, options);
    if (code) {
        struct blob log;
        take_output(program, nvrtc->GetProgramLogSize, nvrtc->GetProgramLog, &log);
        status = FAIL(SINTER_UNSUPPORTED, "NVRTC failed with code %d: %s", code, log.data ? (char *)log.data : "");
        free(log.data);
    } else if (!take_output(program, native ? nvrtc->GetCUBINSize : nvrtc->GetPTXSize,
                            native ? nvrtc->GetCUBIN : nvrtc->GetPTX, binary)) {
        status = FAIL(SINTER_NO_MEMORY, "no memory for NVRTC's output");
    }
    nvrtc->DestroyProgram(&program);
    return status;
}
