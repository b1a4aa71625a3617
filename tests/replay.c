// Prints a line for every launch that the suite, the benchmarks and some real models' layers make on each card: hashes
// of its source and its arguments, and its grid. A change that only restructures leaves the output as it was.
// usage: test-replay [CARD [FOLDER]]    a card is a prefix, such as sm_90 or vulkan; the folder gets the sources
#include "bench/cases.h"
#include "harness/experts.h"
#include "harness/layer.h"
#include "tests/dry_run.h"
#include "tests/ops/cases.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static struct {
    sinter_device *device;
    const char *folder, *case_name;
    bool fusion;
    int failed;
} run;

static uint64_t hash_arguments(const struct launch *launch) {
    struct hash hash = {0};
    for (const struct binding *slot = launch->memory; slot < launch->memory + launch->memory_count; slot++)
        hash_bytes(&hash, (const int64_t[]){slot->offset, slot->bytes, slot->written}, 3 * sizeof(int64_t));
    hash_bytes(&hash, launch->words, (size_t)launch->word_count * sizeof *launch->words);
    return hash.low;
}

static sinter_status save_source(const struct dry_kernel *kernel) {
    char path[PATH_SIZE];
    (void)snprintf(path, sizeof path, "%s/%016" PRIx64, run.folder, kernel->hash.low);
    if (access(path, F_OK) == 0 ||
        os_replace_file(path, &(struct blob){(void *)kernel->source, strlen(kernel->source)}, 1))
        return SINTER_OK;
    return FAIL(SINTER_INVALID, "cannot write %s", path);
}

static sinter_status print_launches(sinter_device *device, struct plan *plan) {
    for (const struct launch *launch = plan->launches; launch < plan->launches + plan->launch_count; launch++) {
        const struct dry_kernel *kernel = launch->kernel->handle;
        printf("%s\t%s\t%s\t%016" PRIx64 "\t%016" PRIx64 "\t%" PRId64 "x%d%s\t%d\n", device->identity, run.case_name,
               run.fusion ? "fused" : "unfused", kernel->hash.low, hash_arguments(launch), launch->blocks,
               launch->threads, launch->clustered ? " paired" : "", launch->shared_bytes);
        if (run.folder)
            TRY(save_source(kernel));
    }
    return SINTER_OK;
}

static void replay_case(struct scene *scene) {
    run.case_name = scene->name;
    for (int fusion = 0; fusion < 2; fusion++) {
        run.fusion = fusion;
        if (dry_run(run.device, scene, fusion, false) == SINTER_OK)
            continue;
        (void)fprintf(stderr, "%s %s: %s\n", run.device->identity, scene->name, sinter_last_error());
        run.failed++;
    }
}

static void replay_benchmark(void *context, struct scene *scene, enum method method) {
    (void)context;
    if (method == FUSED_AND_UNFUSED || method == FUSED_ALONE)
        replay_case(scene);
}

static void model_cases(struct scene *s) {
    static const struct layer layers[] = {{LLAMA, 4096, 32, 8, 128, 14336, SINTER_Q4_K, SINTER_Q6_K, 0, 0, true},
                                          {LLAMA, 4096, 32, 8, 128, 14336, SINTER_F16, SINTER_F16, 0, 0, false},
                                          {QWEN3, 2560, 16, 4, 256, 9728, SINTER_Q8_0, SINTER_Q8_0, 0, 0, true}};
    static const int tokens[] = {1, 2, 3, 4, 5, 8, 9, 16, 17, 32, 33, 64, 65, 128, 129, 256, 385, 512, 2048};
    for (int t = 0; t < COUNT_OF(tokens); t++) {
        for (int i = 0; i < COUNT_OF(layers); i++) {
            struct layer layer = layers[i];
            layer.tokens = tokens[t];
            for (layer.keys = (int)round_up(layer.tokens, 256); layer.keys <= 32768; layer.keys *= 8)
                layer_case(s, layer);
        }
        experts_case(s, (struct experts){QWEN3_MOE, 2048, 768, 128, 8, SINTER_Q4_K, SINTER_Q6_K, tokens[t]});
    }
}

int main(int count, char **arguments) {
    static struct scene scene = {.visit = replay_case};
    struct card cards[MAX_CARDS];
    const char *prefix = count > 1 ? arguments[1] : "";
    run.folder = count > 2 ? arguments[2] : NULL;
    for (int i = 0, card_count = list_cards(cards); i < card_count; i++) {
        if (strncmp(cards[i].name, prefix, strlen(prefix)) != 0)
            continue;
        run.device = dry_device(&cards[i], print_launches);
        every_case(&scene);
        model_cases(&scene);
        each_case(&(struct selection){.full = true}, replay_benchmark, NULL);
    }
    if (!run.device)
        (void)fprintf(stderr, "there is no card '%s'\n", prefix);
    return !run.device || run.failed;
}
