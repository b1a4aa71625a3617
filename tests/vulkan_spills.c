// Has the first Vulkan device's driver compile the kernels of a real model's layer, and runs nothing. Each kernel's
// name goes to stderr, ahead of whatever the driver says of it. tests/vulkan_spills.sh reads that.
// usage: test-vulkan_spills TOKENS...
#include "harness/layer.h"
#include "tests/dry_run.h"
#include "vulkan/state.h"

#include <stdio.h>
#include <stdlib.h>

static struct vulkan_state state;
static sinter_device real = {.state = &state};
static int failures;

static sinter_status compile_launches(sinter_device *device, struct plan *plan) {
    (void)device;
    for (const struct launch *launch = plan->launches; launch < plan->launches + plan->launch_count; launch++) {
        struct blob binary;
        (void)fprintf(stderr, "kernel: %d threads, %s\n", launch->threads, plan->labels[launch->group]);
        TRY(vulkan_compile(&real, ((struct dry_kernel *)launch->kernel->handle)->source, &binary));
        free(binary.data);
    }
    return SINTER_OK;
}

static void compile_case(struct scene *scene) {
    (void)fprintf(stderr, "case: %s\n", scene->name);
    if (dry_run(scene->visitor, scene, true, false) != SINTER_OK)
        failures += fprintf(stderr, "FAIL  %s\n", sinter_last_error()) != 0;
}

static bool is_wanted(struct scene *scene) {
    return scene;
}

// A device without a card behind it has no queue, so it cannot be opened whole.
static sinter_status open_compiler(void) {
    VkInstance instance;
    TRY(vulkan_instance(&instance));
    TRY(CALL_VK(EnumeratePhysicalDevices, instance, &(uint32_t){1}, &state.physical));
    TRY(vulkan_describe(state.physical, &real.info));
    TRY(vulkan_create_device(&real));
    return vulkan_create_layouts(&state);
}

int main(int count, char **arguments) {
    static struct scene scene = {.wanted = is_wanted, .visit = compile_case};
    if (open_compiler() != SINTER_OK) {
        (void)fprintf(stderr, "FAIL  %s\n", sinter_last_error());
        return 1;
    }
    scene.visitor = dry_device(&(struct card){"amd", &vulkan_driver, real.target}, compile_launches);
    for (int i = 1; i < count; i++)
        layer_case(&scene, (struct layer){LLAMA, 4096, 32, 8, 128, 14336, SINTER_Q4_K, SINTER_Q6_K,
                                          (int)strtol(arguments[i], NULL, 10), 4096, true});
    delta_net_case(&scene, 512);
    return failures != 0;
}
