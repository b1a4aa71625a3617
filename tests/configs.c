// Kernel configurations, planned for cards that are not here: that each fits its card, and that rules choose them.
#include "backend/tuning.h"
#include "base/escape.h"
#include "cuda/targets.h"
#include "harness/layer.h"
#include "tests/check.h"
#include "tests/dry_run.h"
#include "tests/ops/cases.h"

#include <stdlib.h>

static struct {
    struct card cards[MAX_CARDS];
    int card_count, most_candidates;
    struct config_choice last, last_attention; // that a launch made
    int64_t arena_bytes;                       // the most that a launch reached
} run;

static sinter_status check_launches(sinter_device *device, struct plan *plan) {
    for (const struct launch *launch = plan->launches; launch < plan->launches + plan->launch_count; launch++) {
        if (!blocks_fit(&device->target, launch))
            return FAIL(SINTER_INVALID, "blocks of %d threads and %d shared bytes do not fit on an SM of %s, in %s",
                        launch->threads, launch->shared_bytes, device->identity, plan->labels[launch->group]);
        for (const struct binding *used = launch->memory; used < launch->memory + launch->memory_count; used++)
            if (used->buffer == device->arena)
                run.arena_bytes = max64(run.arena_bytes, used->offset + used->bytes);
        run.most_candidates = (int)max64(run.most_candidates, launch->choice.candidates);
        if (launch->choice.candidates)
            run.last = launch->choice;
        if (launch->choice.problem.work == WORK_ATTENTION)
            run.last_attention = launch->choice;
    }
    return SINTER_OK;
}

static void every_candidate_fits(struct scene *scene) {
    sinter_device *device = scene->visitor;
    struct config_choice *rule = device->target.rules->list;
    run.most_candidates = 1;
    for (rule->candidate = 0; rule->candidate < run.most_candidates; rule->candidate++)
        CHECK(dry_run(device, scene, true, false) == SINTER_OK);
}

static sinter_device *device_with_rules(const char *card_name, const char *text) {
    static struct config_rules rules;
    const struct card *card = run.cards;
    while (strcmp(card->name, card_name) != 0)
        card++;
    sinter_device *device = dry_device(card, check_launches);
    rules.count = 0;
    device->target.rules = rules_parse(text, &rules) == SINTER_OK ? &rules : NULL;
    return device;
}

static void launches_fit(const struct card *card) {
    static struct scene scene = {.visit = every_candidate_fits};
    static const int tokens[] = {1, 4, 8, 32, 128, 512};
    scene.visitor = device_with_rules(card->name, "candidate=0");
    every_case(&scene);
    for (int i = 0; i < COUNT_OF(tokens); i++) {
        layer_case(&scene,
                   (struct layer){LLAMA, 8192, 64, 8, 128, 28672, SINTER_Q4_K, SINTER_Q6_K, tokens[i], 4096, true});
        layer_case(&scene,
                   (struct layer){QWEN3, 2560, 16, 4, 256, 9728, SINTER_F16, SINTER_F16, tokens[i], 4096, true});
    }
}

static void plan_scene(struct scene *scene) {
    CHECK(dry_run(scene->visitor, scene, true, false) == SINTER_OK);
}

// For a product of quantised weights and 100 tokens.
static struct config_choice choice_on(sinter_device *device) {
    static struct scene scene = {.visit = plan_scene};
    scene.visitor = device;
    run.last = (struct config_choice){0};
    CASE(&scene, "MUL_MAT", "%s", device->identity) {
        int matrix = weights(&scene, TENSOR(SINTER_Q4_K, 4096, 4096));
        mul_mat(&scene, matrix, input(&scene, F32(4096, 100)));
    }
    return run.last;
}

static struct config_choice choice_under(const char *card, const char *rules) {
    return choice_on(device_with_rules(card, rules));
}

static void stages_follow_shared_memory(void) {
    static const struct {
        const char *card;
        int stages;
    } expected[] = {{"sm_90", 5}, {"sm_80", 4}, {"sm_75", 2}};
    for (int i = 0; i < COUNT_OF(expected); i++) {
        sinter_device *device = device_with_rules(expected[i].card, "");
        device->target.features &= ~FEATURE_MMA_INT8; // as on a T4
        struct kernel_config config = choice_on(device).config;
        CHECK(config.tile_n == 128 && config.blocks_per_sm == 2 && config.stages == expected[i].stages);
    }
}

// A few queries on an F32 cache are left to the portable kernel, which narrows nothing.
static void attention_takes_tensor_cores(const char *card, int k_size, int v_size, sinter_type type) {
    static struct scene scene = {.visit = plan_scene};
    scene.visitor = device_with_rules(card, "");
    for (int queries = type == SINTER_F32 ? 64 : 1; queries <= 512; queries *= 8) {
        CASE(&scene, "FLASH_ATTN_EXT", "%s,head=%d", card, k_size) {
            int q = input(&scene, F32(k_size, queries, 16)), k = input(&scene, TENSOR(type, k_size, 4096, 2));
            int v = input(&scene, TENSOR(type, v_size, 4096, 2));
            build_attention(&scene.graph, (int[]){q, k, v}, NO_NODE, NO_NODE, (struct softmax_params){.scale = 1});
        }
        CHECK(run.last.problem.k == k_size && run.last.config.family != FAMILY_PORTABLE);
    }
}

static void every_head_and_cache_takes_tensor_cores(const char *card) {
    static const int heads[][2] = {{40, 40},   {64, 64},   {72, 72},   {80, 80},   {96, 96},   {112, 112},
                                   {128, 128}, {192, 128}, {256, 256}, {320, 256}, {512, 512}, {576, 512}};
    static const sinter_type types[] = {SINTER_F32,  SINTER_F16,  SINTER_BF16, SINTER_F8_E4M3, SINTER_Q8_0,
                                        SINTER_Q4_0, SINTER_Q4_1, SINTER_Q5_0, SINTER_Q5_1,    SINTER_IQ4_NL};
    for (int h = 0; h < COUNT_OF(heads); h++)
        for (int t = 0; t < COUNT_OF(types); t++)
            if (heads[h][0] % type_info(types[t])->block == 0)
                attention_takes_tensor_cores(card, heads[h][0], heads[h][1], types[t]);
}

static void forced_splits_are_bounded(void) {
    static struct scene scene = {.visit = plan_scene};
    scene.visitor = device_with_rules("sm_90", "attention: splits=1000");
    layer_case(&scene, (struct layer){LLAMA, 4096, 32, 8, 128, 14336, SINTER_F16, SINTER_F16, 512, 32768, true});
    CHECK(run.last_attention.splits == 4);
}

static void a_large_image_takes_little_scratch(void) {
    static struct scene scene = {.visit = plan_scene};
    scene.visitor = device_with_rules("sm_90", "");
    run.arena_bytes = 0;
    CASE(&scene, "CONV_2D", "2048") {
        int kernel = weights(&scene, F16(3, 3, 128, 3));
        WITH_PARAMS(&scene, OP_CONV_2D, kernel, input(&scene, F32(2048, 2048, 128)),
                    .window = {.stride = {1, 1}, .pad = {1, 1}, .dilation = {1, 1}});
    }
    CHECK(run.arena_bytes > 0 && run.arena_bytes < 160 << 20);
}

static void deep_weights_are_read_once(const char *card, int depth, int tokens, enum family family) {
    static struct scene scene = {.visit = plan_scene};
    scene.visitor = device_with_rules(card, "");
    CASE(&scene, "MUL_MAT", "depth=%d", depth) {
        int matrix = weights(&scene, TENSOR(SINTER_Q4_K, depth, 4096));
        mul_mat(&scene, matrix, input(&scene, F32(depth, tokens)));
    }
    CHECK(run.last.config.family == (int)family && run.last.config.tile_n >= tokens);
    CHECK(tokens > 1 || run.last.config.tile_n == 1);
}

static void rules_choose(void) {
    struct config_choice choice = choice_under("sm_90", "gemm type=Q4_K n=128: tile_n=64, blocks_per_sm = 1, splits=3");
    CHECK(choice.config.tile_n == 64 && choice.config.blocks_per_sm == 1 && choice.splits == 3);
    CHECK(choice_under("sm_90", "mma").config.family == FAMILY_MMA);
    CHECK(choice_under("sm_90", "n=64: tile_n=32; attention: tile_n=32\r\ntile_n=64\ntile_n=32").config.tile_n == 64);
    // The card has no such candidate, so the rule does not hold.
    choice = choice_under("sm_86", "wgmma splits=7");
    CHECK(choice.candidate == 0 && choice.splits == choice_under("sm_86", "").splits);
    CHECK(choice_under("sm_90", "splits=1000").splits == 16 && choice_under("sm_90", "splits=0").splits == 1);
}

static void printed_choices_are_rules(void) {
    struct config_choice choice = choice_under("sm_90", "candidate=3 splits=4");
    struct text text = {0};
    choice_print(&choice, &text);
    struct config_choice again = choice_under("sm_90", text_string(&text));
    bool names_problem = strstr(text_string(&text), "gemm type=q4_K m=4096 n=128 k=4096 batch=1: wgmma operands=bf16 ");
    text_free(&text);
    CHECK(names_problem && again.candidate == 3 && again.splits == 4);
}

static void malformed_rules_are_named(void) {
    static const char *const cases[][2] = {{"gem: tile_n=64", "'gem' is not"},
                                           {"tile=64", "no field 'tile'"},
                                           {"tile_n=-1", "cannot be '-1'"},
                                           {"tile_n=", "cannot be ''"},
                                           {"tile_n=9999999999", "cannot be"},
                                           {"type=q4", "cannot be 'q4'"},
                                           {"=", "is not"}};
    for (int i = 0; i < COUNT_OF(cases); i++)
        CHECK(!device_with_rules("sm_90", cases[i][0])->target.rules && strstr(sinter_last_error(), cases[i][1]));
}

static void cards_can_be_held_to_another_row(void) {
    struct target target;
    setenv("SINTER_CUDA_TARGET", "sm_86", true);
    CHECK(cuda_target_of_card(90, 132, "NVIDIA H100", &target) == SINTER_OK && target.compute_capability == 90);
    CHECK(target.shared_bytes == 99 << 10 && target.features == cuda_target(86, 132).features);
    setenv("SINTER_CUDA_TARGET", "sm_90", true);
    CHECK(cuda_target_of_card(75, 40, "Tesla T4", &target) == SINTER_OK &&
          target.features == (cuda_target(75, 40).features & ~FEATURE_MMA_INT8));
    setenv("SINTER_CUDA_PDL", "0", true);
    CHECK(!(cuda_target(90, 132).features & FEATURE_PDL) && !unsetenv("SINTER_CUDA_PDL"));
    setenv("SINTER_CUDA_TARGET", "ampere", true);
    CHECK(cuda_target_of_card(90, 132, "NVIDIA H100", &target) == SINTER_INVALID);
}

static void cards_of_one_chip_differ_by_name(void) {
    struct target target;
    CHECK(cuda_target_of_card(75, 22, "NVIDIA GeForce GTX 1660 SUPER", &target) == SINTER_OK);
    CHECK((target.features & (FEATURE_DOT4 | FEATURE_MMA_F16 | FEATURE_MMA_INT8)) == FEATURE_DOT4);
    CHECK(cuda_target_of_card(75, 30, "NVIDIA GeForce RTX 2060", &target) == SINTER_OK);
    CHECK(target.features == cuda_target(75, 30).features);
    CHECK(cuda_target_of_card(89, 128, "NVIDIA GeForce RTX 4090", &target) == SINTER_OK);
    CHECK(target.features & FEATURE_MMA_INT8);
    CHECK(cuda_target_of_card(89, 142, "NVIDIA L40S", &target) == SINTER_OK && !(target.features & FEATURE_MMA_INT8));
}

static void quantised_prompts_take(const char *card, enum family family, sinter_type operands) {
    struct kernel_config config = choice_under(card, "").config;
    CHECK(config.family == (int)family && config.operand_type == (int)operands && config.tile_n == 128);
}

int main(void) {
    run.card_count = list_cards(run.cards);
    for (int i = 0; i < run.card_count; i++)
        RUN(launches_fit(&run.cards[i]));
    RUN(stages_follow_shared_memory());
    RUN(a_large_image_takes_little_scratch());
    for (int i = 0; i < run.card_count; i++)
        if (run.cards[i].target.features & FEATURE_MMA_F16)
            RUN(every_head_and_cache_takes_tensor_cores(run.cards[i].name));
    RUN(deep_weights_are_read_once("sm_61", 28672, 1, FAMILY_QUANTISED));
    RUN(deep_weights_are_read_once("sm_61", 28672, 3, FAMILY_QUANTISED));
    RUN(deep_weights_are_read_once("sm_61", 53248, 4, FAMILY_QUANTISED));
    RUN(deep_weights_are_read_once("sm_86", 28672, 4, FAMILY_MMA));
    RUN(forced_splits_are_bounded());
    RUN(rules_choose());
    RUN(printed_choices_are_rules());
    RUN(malformed_rules_are_named());
    RUN(cards_of_one_chip_differ_by_name());
    RUN(quantised_prompts_take("sm_61", FAMILY_QUANTISED, SINTER_I8));
    RUN(quantised_prompts_take("sm_75", FAMILY_MMA, SINTER_I8));
    RUN(quantised_prompts_take("sm_80", FAMILY_MMA, SINTER_BF16));
    RUN(quantised_prompts_take("sm_89", FAMILY_MMA, SINTER_I8));
    RUN(cards_can_be_held_to_another_row());
    return finish_tests();
}
