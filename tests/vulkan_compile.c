// Compiles the cooperative-matrix kernels for cards that are not here. The cases are planned on vulkan0 as if it were
// each card, and nothing is launched. A kernel is compiled if it has text that the card has not met, or with `--full`.
// usage: test-vulkan_compile [--full]
#include "backend/registry.h"
#include "harness/trial.h"
#include "tests/ops/cases.h"
#include "tests/outline.h"
#include "tests/vulkan_cases.h"
#include "vulkan/lower.h"
#include "vulkan/state.h"

#include <stdio.h>
#include <stdlib.h>

static const struct card {
    struct matrix_shape matrix;
    int shared_bytes, cores;
} cards[] = {{{16, 16, 16, 32, true}, 48 << 10, 132},
             {{16, 16, 16, 32, false}, 48 << 10, 3},
             {{16, 16, 16, 64, false}, 32 << 10, 132},
             {{8, 16, 16, 16, false}, 64 << 10, 32}};

static struct {
    int card, used, passed, failed;
    bool full, must_use;
} run;

static sinter_status compile_launch(struct launch_sink *sink, const struct launch *launch, const char *source) {
    (void)sink, (void)launch;
    if (!strstr(source, "coopMatMulAdd"))
        return SINTER_OK;
    run.used++;
    if (!meet_outline(source, 1U << run.card) && !run.full)
        return SINTER_OK;
    struct vulkan_capabilities can = {.features = ~0U, .subgroup = cards[run.card].matrix.subgroup};
    struct blob spirv;
    TRY(vulkan_run_glslc(&can, source, &spirv));
    free(spirv.data);
    run.passed++;
    return SINTER_OK;
}

static sinter_status lower_for_card(const struct target *target, const struct group *group, struct launch_sink *sink) {
    (void)sink;
    struct target card = *target;
    card.matrix = cards[run.card].matrix;
    card.subgroup = card.matrix.subgroup;
    card.shared_bytes = cards[run.card].shared_bytes;
    card.cores = cards[run.card].cores;
    return vulkan_lower(&card, group, &(struct launch_sink){compile_launch});
}

static void compile_case(struct scene *scene) {
    sinter_device *device = scene->visitor;
    struct trial trial;
    run.used = 0;
    device_forget_plans(device);
    sinter_status status = trial_open(&trial, device, scene, PLACE_APART, 1);
    if (status == SINTER_OK)
        status = device_compute(device, &trial.graph, 0, true);
    if (status == SINTER_OK && run.must_use && !run.used)
        status = FAIL(SINTER_INVALID, "it takes no cooperative matrices");
    if (status != SINTER_OK) {
        printf("card %d %s: FAIL  %s\n", run.card, scene->name, sinter_last_error());
        run.failed++;
    }
    trial_close(&trial);
}

static bool is_everyday(struct scene *scene) {
    return !scene->full_only;
}

int main(int count, char **arguments) {
    static struct scene scene = {.wanted = is_everyday, .visit = compile_case};
    sinter_device *device;
    run.full = count > 1 && strcmp(arguments[1], "--full") == 0;
    // The device's own are not needed, and their probe takes long.
    setenv("SINTER_VULKAN_MATRICES", "0", true);
    if (device_open_named("vulkan0", &device) != SINTER_OK) {
        printf("%s\n0 passed, 1 failed\n", sinter_last_error());
        return 1;
    }
    struct driver planner = *device->driver;
    planner.lower = lower_for_card;
    device->driver = &planner;
    scene.visitor = device;
    for (run.card = 0; run.card < COUNT_OF(cards); run.card++) {
        run.must_use = true;
        staged_matrix_cases(&scene);
        run.must_use = false;
        every_case(&scene);
    }
    device->driver = &vulkan_driver;
    device_close(device);
    printf("%d passed, %d failed\n", run.passed, run.failed);
    return run.failed || !run.passed;
}
