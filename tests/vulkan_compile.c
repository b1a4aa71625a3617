// Compiles the cooperative-matrix kernels for cards that are not here, on a device that runs nothing.
// A kernel is compiled if it has text that the card has not met, or with `--full`.
// usage: test-vulkan_compile [--full]
#include "tests/dry_run.h"
#include "tests/ops/cases.h"
#include "tests/outline.h"
#include "tests/vulkan_cases.h"
#include "vulkan/state.h"

#include <stdio.h>
#include <stdlib.h>

static struct {
    unsigned card_bit;
    int used, passed, failed;
    bool full, must_use;
} run;

static sinter_status compile_launches(sinter_device *device, struct plan *plan) {
    for (const struct launch *launch = plan->launches; launch < plan->launches + plan->launch_count; launch++) {
        const char *source = ((struct dry_kernel *)launch->kernel->handle)->source;
        if (!strstr(source, "coopMatMulAdd"))
            continue;
        run.used++;
        if (!meet_outline(source, run.card_bit) && !run.full)
            continue;
        struct vulkan_capabilities can = {.features = ~0U, .subgroup = device->target.subgroup};
        struct blob spirv;
        TRY(vulkan_make_spirv(&can, source, &spirv));
        free(spirv.data);
        run.passed++;
    }
    return SINTER_OK;
}

static void compile_case(struct scene *scene) {
    sinter_device *device = scene->visitor;
    run.used = 0;
    sinter_status status = dry_run(device, scene, true, false);
    if (status == SINTER_OK && run.must_use && !run.used)
        status = FAIL(SINTER_INVALID, "it takes no cooperative matrices");
    if (status != SINTER_OK) {
        printf("%s %s: FAIL  %s\n", device->identity, scene->name, sinter_last_error());
        run.failed++;
    }
}

static bool is_everyday(struct scene *scene) {
    return !scene->full_only;
}

int main(int count, char **arguments) {
    static struct scene scene = {.wanted = is_everyday, .visit = compile_case};
    struct card cards[MAX_CARDS];
    run.full = count > 1 && strcmp(arguments[1], "--full") == 0;
    run.card_bit = 1;
    for (int i = 0, card_count = list_cards(cards); i < card_count; i++) {
        if (!cards[i].target.matrix.m)
            continue;
        scene.visitor = dry_device(&cards[i], compile_launches);
        run.must_use = true;
        staged_matrix_cases(&scene);
        run.must_use = false;
        every_case(&scene);
        run.card_bit *= 2;
    }
    printf("%d passed, %d failed\n", run.passed, run.failed);
    return run.failed || !run.passed;
}
