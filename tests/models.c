// Plans the products and attention of well-known models for each card, and runs nothing. None may take a generic kernel
// where the card has a better one, exceed its occupancy, or leave most of the card idle. `--spills` also has NVRTC's
// ptxas compile those of a CUDA card, and bounds their stack frames.
// usage: test-models [--spills CARD [MODEL]]
#include "backend/tuning.h"
#include "base/escape.h"
#include "cuda/compiler.h"
#include "cuda/targets.h"
#include "harness/diffusion.h"
#include "harness/layer.h"
#include "harness/scene.h"
#include "tests/check.h"
#include "tests/dry_run.h"

#include <stdlib.h>

static const struct model {
    const char *name;
    int width, heads, kv_heads, k_size, v_size, ffn, experts, used, expert_ffn, vocabulary;
} models[] = {
    {"llama-1b", 2048, 32, 8, 64, 64, 8192, 0, 0, 0, 128256},
    {"llama-8b", 4096, 32, 8, 128, 128, 14336, 0, 0, 0, 128256},
    {"llama-70b", 8192, 64, 8, 128, 128, 28672, 0, 0, 0, 128256},
    {"qwen3-8b", 4096, 32, 8, 128, 128, 12288, 0, 0, 0, 151936},
    {"qwen3-30b-a3b", 2048, 32, 4, 128, 128, 0, 128, 8, 768, 151936},
    {"gpt-oss-20b", 2880, 64, 8, 64, 64, 0, 32, 4, 2880, 201088},
    {"gpt-oss-120b", 2880, 64, 8, 64, 64, 0, 128, 4, 2880, 201088},
    {"qwen3.5-9b", 4096, 16, 4, 256, 256, 12288, 0, 0, 0, 248320},
    {"qwen3.5-27b", 5120, 24, 4, 256, 256, 17408, 0, 0, 0, 248320},
    {"qwen3.5-35b-a3b", 2048, 16, 2, 256, 256, 512, 256, 8, 512, 248320},
    {"gemma3-12b", 3840, 16, 8, 256, 256, 15360, 0, 0, 0, 262208},
    {"gemma4-26b-a4b", 2816, 16, 2, 512, 512, 2112, 128, 8, 704, 262144},
    {"glm-4.7-flash", 2048, 20, 1, 576, 512, 10240, 64, 4, 1536, 154880},
};

static struct {
    bool compiles;
    const char *only_model;
    struct hash compiled[4096];
    int compiled_count, faults, launches, product_kernels;
} run;

static bool has_better_kernel(const struct target *target, const struct problem *problem) {
    enum { WIDEST_MATRIX_HEAD = 256 };
    bool has_mma = target->features & FEATURE_MMA_F16;
    if (problem->work == WORK_ATTENTION)
        return has_mma || (target->matrix.m && problem->m > MATVEC_COLUMNS && problem->k <= WIDEST_MATRIX_HEAD);
    return problem->work == WORK_MATVEC || has_mma || target->matrix.m ||
           ((target->features & FEATURE_DOT4) && is_quantised((sinter_type)problem->type));
}

// Less work than this takes about as long as its launch.
static bool could_fill_card(const struct problem *problem) {
    return problem->work == WORK_ATTENTION || problem->m * problem->k * problem->batch >= 1 << 22;
}

// From the cubin's record of it.
static int64_t frame_bytes(const struct blob *cubin) {
    static const char frame_attribute[] = {0x04, 0x11, 0x08, 0x00};
    const char *record = memmem(cubin->data, cubin->size, frame_attribute, sizeof frame_attribute);
    int32_t bytes = -1;
    if (record)
        memcpy(&bytes, record + 8, sizeof bytes);
    return bytes;
}

// A few words on the stack cost less than losing an SM's second block.
static bool spills(const struct target *target, const struct dry_kernel *kernel) {
    enum { MOST_FRAME_BYTES = 128 };
    for (int i = 0; i < run.compiled_count; i++)
        if (hash_equal(run.compiled[i], kernel->hash))
            return false;
    if (run.compiled_count < COUNT_OF(run.compiled))
        run.compiled[run.compiled_count++] = kernel->hash;
    struct blob cubin = {0};
    int64_t bytes =
        cuda_compile(target->compute_capability, kernel->source, &cubin) == SINTER_OK ? frame_bytes(&cubin) : -1;
    free(cubin.data);
    return bytes < 0 || bytes > MOST_FRAME_BYTES;
}

static const char *find_fault(const struct target *target, const struct launch *launch) {
    const struct config_choice *choice = &launch->choice;
    if (choice->config.family == FAMILY_PORTABLE && has_better_kernel(target, &choice->problem))
        return "is generic";
    if (!blocks_fit(target, launch))
        return "exceeds the card's occupancy";
    if (2 * launch->blocks < target->sm_count && could_fill_card(&choice->problem))
        return "leaves most of the card idle";
    return run.compiles && spills(target, launch->kernel->handle) ? "spills" : NULL;
}

static sinter_status check_launches(sinter_device *device, struct plan *plan) {
    for (const struct launch *launch = plan->launches; launch < plan->launches + plan->launch_count; launch++) {
        // Attention's kernel may first run to summarise the mask.
        bool runs_again = launch + 1 < plan->launches + plan->launch_count && launch[1].kernel == launch->kernel &&
                          launch[1].group == launch->group;
        const char *fault = launch->choice.candidates && !runs_again ? find_fault(&device->target, launch) : NULL;
        if (!fault)
            continue;
        struct text text = {0};
        choice_print(&launch->choice, &text);
        printf("%s: %s %s\n", device->identity, text_string(&text), fault);
        text_free(&text);
        run.faults++;
    }
    return SINTER_OK;
}

// As in a q4_k_m file, where rows that are not whole blocks of 256 take a type with smaller blocks.
static int matrices(struct scene *s, bool fine, int depth, int rows, int count) {
    sinter_type type = depth % 256 ? (fine ? SINTER_Q8_0 : SINTER_Q5_0) : fine ? SINTER_Q6_K : SINTER_Q4_K;
    return weights(s, TENSOR(type, depth, rows, count));
}

static int add_product(struct scene *s, bool fine, int depth, int rows, int x) {
    return mul_mat(s, matrices(s, fine, depth, rows, 1), x);
}

static void add_attention(struct scene *s, const struct model *model, int tokens) {
    enum { KEYS = 8192 };
    int x = input(s, F32(model->width, tokens));
    add_product(s, false, model->width, model->heads * model->k_size, x);
    add_product(s, false, model->width, model->kv_heads * model->k_size, x);
    add_product(s, true, model->width, model->kv_heads * model->v_size, x);
    int qkv[] = {input(s, F32(model->k_size, tokens, model->heads)),
                 input(s, F16(model->k_size, KEYS, model->kv_heads)),
                 input(s, F16(model->v_size, KEYS, model->kv_heads))};
    int heads =
        build_attention(&s->graph, qkv, input(s, F16(KEYS, tokens)), NO_NODE, (struct softmax_params){.scale = 1});
    int depth = model->heads * model->v_size;
    add_product(s, false, depth, model->width, reshape(s, heads, NE(depth, tokens)));
}

static void add_feed_forward(struct scene *s, const struct model *model, int tokens) {
    int x = input(s, F32(model->width, tokens)), gate = add_product(s, false, model->width, model->ffn, x);
    add_product(s, true, model->ffn, model->width,
                binary(s, OP_SWIGLU, gate, add_product(s, false, model->width, model->ffn, x)));
}

static void add_experts(struct scene *s, const struct model *model, int tokens) {
    int x = input(s, F32(model->width, 1, tokens)), ids = input(s, I32(model->used, tokens)), sides[2];
    for (int side = 0; side < 2; side++)
        sides[side] = build_with_ids(&s->graph, OP_MUL_MAT_ID,
                                     matrices(s, false, model->width, model->expert_ffn, model->experts), x, ids);
    int down = matrices(s, true, model->expert_ffn, model->width, model->experts);
    build_with_ids(&s->graph, OP_MUL_MAT_ID, down, binary(s, OP_SWIGLU, sides[0], sides[1]), ids);
}

static void plan_scene(struct scene *scene) {
    CHECK(dry_run(scene->visitor, scene, true, false) == SINTER_OK);
}

static void models_suit(const struct card *card) {
    static struct scene scene = {.visit = plan_scene};
    static const int token_counts[] = {1, 8, 512};
    scene.visitor = dry_device(card, check_launches);
    run.faults = 0;
    for (const struct model *model = models; model < models + COUNT_OF(models); model++) {
        if (run.only_model && strcmp(model->name, run.only_model) != 0)
            continue;
        for (const int *tokens = token_counts; tokens < token_counts + COUNT_OF(token_counts); tokens++) {
            CASE(&scene, "MODEL", "%s,tokens=%d", model->name, *tokens) {
                add_attention(&scene, model, *tokens);
                if (model->ffn)
                    add_feed_forward(&scene, model, *tokens);
                if (model->experts)
                    add_experts(&scene, model, *tokens);
                add_product(&scene, true, model->width, model->vocabulary, input(&scene, F32(model->width, *tokens)));
            }
        }
    }
    // Rotations and stores to a cache make the largest epilogues.
    for (int plain = 0; run.compiles && !run.only_model && plain < 2; plain++) {
        sinter_type type = plain ? SINTER_F16 : SINTER_Q4_K;
        const struct layer layer = {LLAMA, 4096, 32, 8, 128, 14336, type, type, 512, 512, true};
        CASE(&scene, "LAYER", "%s", type_info(type)->name)
            layer_whole(&scene, &layer, input(&scene, F32(layer.width, layer.tokens)));
    }
    CHECK(run.faults == 0);
}

// The rows that list_cards leaves out, and a Turing without int8 or without tensor cores.
static void models_suit_rarer_cards(const struct driver *cuda) {
    static const struct {
        const char *name;
        int generation, sm_count;
    } rarer[] = {{"GTX 970", 52, 13},  {"Jetson TX2", 62, 2},   {"V100", 70, 80},   {"GeForce GTX 1660", 75, 22},
                 {"Tesla T4", 75, 40}, {"Jetson Orin", 87, 16}, {"B200", 100, 148}, {"Jetson Thor", 110, 20}};
    for (int i = 0; i < COUNT_OF(rarer); i++) {
        struct card card = {.name = rarer[i].name, .driver = cuda};
        CHECK(cuda_target_of_card(rarer[i].generation, rarer[i].sm_count, card.name, &card.target) == SINTER_OK);
        models_suit(&card);
    }
}

static sinter_status count_launches(sinter_device *device, struct plan *plan) {
    (void)device;
    run.launches = plan->launch_count;
    run.product_kernels = 0;
    for (const struct launch *launch = plan->launches; launch < plan->launches + plan->launch_count; launch++) {
        const struct launch *first = plan->launches;
        while (first->kernel != launch->kernel)
            first++;
        run.product_kernels +=
            first == launch && launch->choice.candidates && launch->choice.problem.work != WORK_ATTENTION;
    }
    return SINTER_OK;
}

// Five groups, and at most four launches that add up splits. Only the first layer narrows an input.
static void small_batches_need_no_narrowing(const struct card *card) {
    static struct scene scene = {.visit = plan_scene};
    scene.visitor = dry_device(card, count_launches);
    for (int tokens = 4; tokens <= 64; tokens *= 2) {
        const struct layer layer = {LLAMA, 4096, 32, 8, 128, 14336, SINTER_Q4_K, SINTER_Q6_K, tokens, 2048, true};
        CASE(&scene, "LAYERS", "tokens=%d", tokens)
            layer_whole(&scene, &layer, layer_whole(&scene, &layer, input(&scene, F32(layer.width, tokens))));
        CHECK(run.launches > 2 * 5 && run.launches <= 2 * 9 + 1);
    }
}

// Compiling these is most of a cold start. Split GEMMs of any parts share one, and so do both kinds of q, k and v.
static void mixed_formats_share_kernels(const struct card *card) {
    static struct scene scene = {.visit = plan_scene};
    static const struct { int tokens, kernels; } budgets[] = {{1, 5}, {8, 2}, {64, 2}, {512, 4}};
    scene.visitor = dry_device(card, count_launches);
    for (int i = 0; i < COUNT_OF(budgets); i++) {
        struct layer layer = {LLAMA, 4096, 32, 8, 128, 14336, SINTER_Q4_K, SINTER_Q6_K, budgets[i].tokens, 2048, true};
        CASE(&scene, "LAYERS", "tokens=%d", layer.tokens) {
            int x = layer_whole(&scene, &layer, input(&scene, F32(layer.width, layer.tokens)));
            layer.fine_type = SINTER_Q4_K;
            layer_whole(&scene, &layer, x);
        }
        CHECK(run.product_kernels <= budgets[i].kernels);
    }
}

// Seven groups, attention's copy, and a launch to narrow each input that no norm makes.
static void norms_narrow_for_f16_weights(const struct card *card) {
    static struct scene scene = {.visit = plan_scene};
    scene.visitor = dry_device(card, count_launches);
    transformer_case(&scene, "UNET_TRANSFORMER", 4096, 320, 8);
    CHECK(run.launches == 10);
}

int main(int count, char **arguments) {
    static struct card cards[MAX_CARDS];
    run.compiles = count >= 3 && strcmp(arguments[1], "--spills") == 0;
    run.only_model = count > 3 ? arguments[3] : NULL;
    char compiler[256];
    int generation = run.compiles ? (int)strtol(arguments[2] + strcspn(arguments[2], "0123456789"), NULL, 10) : 0;
    if (run.compiles && cuda_compiler_open(0, generation, compiler, sizeof compiler) != SINTER_OK)
        return printf("spills: SKIPPED  %s\n0 passed, 0 failed, 1 skipped\n", sinter_last_error()) < 0;
    for (int i = 0, card_count = list_cards(cards); i < card_count; i++) {
        if (!run.compiles || strcmp(cards[i].name, arguments[2]) == 0)
            RUN(models_suit(&cards[i]));
        if (strcmp(cards[i].name, "sm_90") == 0) {
            RUN(small_batches_need_no_narrowing(&cards[i]));
            RUN(mixed_formats_share_kernels(&cards[i]));
            RUN(norms_narrow_for_f16_weights(&cards[i]));
        }
    }
    if (!run.compiles)
        RUN(models_suit_rarer_cards(cards[0].driver));
    return finish_tests();
}
