// Checks the cooperative-matrix kernels on vulkan0, which must have them, and that a device which gets them wrong goes
// without. Each case must really use them.
// If the device's matrices are not fragments, the kernels that need those run on a model of them.
// usage: test-vulkan_matrices [--staged] [REGEX for the cases' parameters]
#include "backend/registry.h"
#include "base/escape.h"
#include "base/os.h"
#include "harness/filter.h"
#include "harness/trial.h"
#include "tests/check.h"
#include "tests/vulkan_cases.h"
#include "vulkan/glsl.h"
#include "vulkan/lower.h"
#include "vulkan/state.h"

#include <stdlib.h>

EMBED_TEXT(fragments_text_to_find, "vulkan/fragments.kernel");
EMBED_TEXT(fragment_model_text, "tests/vulkan_matrices.kernel");

static struct {
    struct filter filter;
    struct launch_sink *sink;
    int used, used_fragments;
    bool models_fragments;
    const char *sabotage; // text that goes before a kernel's first multiplication
    bool spares_others;   // than the kernels on fragments
} run;

// A recipe's texts must last, and be equal only where their addresses are.
static const char *intern(const char *text) {
    static char *texts[1024];
    int i = 0;
    while (i + 1 < COUNT_OF(texts) && texts[i] && strcmp(texts[i], text) != 0)
        i++;
    return i + 1 == COUNT_OF(texts) ? NULL : texts[i] ? texts[i] : (texts[i] = strdup(text));
}

static sinter_status watch_launch(struct launch_sink *sink, const struct launch *launch, struct recipe recipe) {
    (void)sink;
    struct text printed = {0};
    recipe_print(recipe, &printed);
    const char *source = text_string(&printed);
    const char *multiplies = strstr(source, "coopMatMulAdd");
    run.used += multiplies != NULL;
    const char *fragments = strstr(source, fragments_text_to_find);
    run.used_fragments += fragments != NULL;
    struct text changed = {0};
    if (fragments && run.models_fragments) {
        text_printf(&changed, "%.*s%s", (int)(fragments - source), source, fragment_model_text);
        source = fragments;
    }
    if (multiplies && run.sabotage && (fragments || !run.spares_others)) {
        text_printf(&changed, "%.*s%s", (int)(multiplies - source), source, run.sabotage);
        source = multiplies;
    }
    text_add(&changed, source);
    source = printed.failed || changed.failed ? NULL : intern(changed.data);
    text_free(&printed);
    text_free(&changed);
    return source ? run.sink->add(run.sink, launch, TERMS(source)) : SINTER_NO_MEMORY;
}

static sinter_status watch_lowering(const struct target *target, const struct group *group, struct launch_sink *sink) {
    struct launch_sink watcher = {watch_launch};
    run.sink = sink;
    return vulkan_lower(target, group, &watcher);
}

static void case_passes(struct scene *scene) {
    sinter_device *device = scene->visitor;
    struct truth truth = {0};
    double error = 0;
    run.used = run.used_fragments = 0;
    device_forget_plans(device);
    sinter_status status = truth_find(&truth, scene, 1);
    if (status == SINTER_OK)
        status = check_on_device(device, scene, &truth, PLACE_APART, true, &error);
    truth_free(&truth);
    printf("%s: %s  error=%.1e\n", scene->name, status == SINTER_OK ? "OK" : "FAIL", error);
    (void)fflush(stdout);
    CHECK(status == SINTER_OK);
    CHECK((run.used > 0) == (device->target.matrix.m > 0));
    CHECK((run.used_fragments > 0) == device->target.matrix.fragments);
}

static void run_case(struct scene *scene) {
    RUN(case_passes(scene));
}

static bool is_selected(struct scene *scene) {
    return filter_accepts(&run.filter, scene->name);
}

// Three cores leave most work whole, and many make it split.
static void run_whole_and_split(sinter_device *device, struct scene *s, void (*list)(struct scene *s)) {
    device->target.sm_count = 3;
    list(s);
    device->target.sm_count = 132;
    list(s);
}

static void fragments_are_probed(sinter_device *device, const char *sabotage) {
    run.sabotage = sabotage;
    run.spares_others = true;
    run.used_fragments = 0;
    device_forget_plans(device);
    vulkan_probe_matrices(device);
    run.sabotage = NULL;
    run.spares_others = false;
    CHECK(run.used_fragments == 2 && device->target.matrix.m);
    CHECK(device->target.matrix.fragments == !sabotage);
    CHECK(!strstr(vulkan_matrix_note(device), "fragments") == !device->target.matrix.fragments);
}

static void test_fragments(sinter_device *device, struct scene *s) {
    run.models_fragments = !device->target.matrix.fragments;
    device->target.matrix.fragments = true;
    run_whole_and_split(device, s, matrix_cases);
    RUN(fragments_are_probed(device, NULL));
    RUN(fragments_are_probed(device, "sums // "));
}

// Wide heads take a minute to compile, so small ones meet the same want of room: lavapipe's tiles of their keys and
// values do not fit in this side by side.
static void test_stores_in_turn(sinter_device *device, struct scene *s) {
    int usual = device->target.shared_bytes;
    device->target.shared_bytes = 12 << 10;
    small_cache_case(s);
    device->target.shared_bytes = usual;
}

static void faults_turn_them_off(sinter_device *device, struct matrix_shape shape, const char *sabotage,
                                 const char *reason) {
    device->target.matrix = shape;
    run.sabotage = sabotage;
    vulkan_probe_matrices(device);
    run.sabotage = NULL;
    CHECK(device->target.matrix.m == 0);
    CHECK(strstr(vulkan_matrix_note(device), reason));
}

static void old_compilers_are_known(void) {
    CHECK(!glsl_compiler_has_matrices("shaderc 2023.2-1 spirv-tools 2022.4+1.3.236.0-1 glslang 11.13.0-1"));
    CHECK(!glsl_compiler_has_matrices("shaderc v2022.10 v2022.10"));
    CHECK(glsl_compiler_has_matrices("shaderc 2023.8-1build1 spirv-tools 2023.6~rc1-2 glslang 14.0.0-2"));
    CHECK(glsl_compiler_has_matrices("2024.1 1.3.280.0"));
    CHECK(glsl_compiler_has_matrices("shaderc unknown hash"));
}

int main(int count, char **arguments) {
    static struct scene scene = {.wanted = is_selected, .visit = run_case};
    sinter_device *device;
    bool staged_only = count > 1 && strcmp(arguments[1], "--staged") == 0;
    if ((count > 1 + staged_only && filter_set_params(&run.filter, arguments[count - 1]) != SINTER_OK) ||
        device_open_named("vulkan0", &device) != SINTER_OK || !device->target.matrix.m) {
        printf("no cooperative matrices: %s\n0 passed, 1 failed\n", sinter_last_error());
        return 1;
    }
    struct matrix_shape shape = device->target.matrix;
    struct driver watched = *device->driver;
    watched.lower = watch_lowering;
    device->driver = &watched;
    scene.visitor = device;
    shape.fragments = false;
    if (!staged_only)
        test_fragments(device, &scene);
    device->target.matrix = shape;
    run_whole_and_split(device, &scene, staged_matrix_cases);
    test_stores_in_turn(device, &scene);
    RUN(faults_turn_them_off(device, shape, "-", "a product gave"));
    RUN(faults_turn_them_off(device, shape, "@", "glslc failed"));
    huge_weights_case(&scene);
    RUN(old_compilers_are_known());
    device->driver = &vulkan_driver;
    device_close(device);
    return finish_tests();
}
