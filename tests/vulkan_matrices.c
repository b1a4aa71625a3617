// Checks the cooperative-matrix kernels on vulkan0, which must have them, and that a device which gets them wrong goes
// without. Each case must really use them, and is also compiled for the shapes of other devices.
// If the device's matrices are not fragments, the kernels that need those run on a model of them.
// usage: test-vulkan_matrices [REGEX for the cases' parameters]
#include "backend/registry.h"
#include "base/os.h"
#include "harness/filter.h"
#include "harness/trial.h"
#include "tests/check.h"
#include "vulkan/lower.h"
#include "vulkan/state.h"

#include <stdlib.h>

EMBED_TEXT(fragments_text_to_find, "vulkan/fragments.kernel");
EMBED_TEXT(fragment_model_text, "tests/vulkan_matrices.kernel");

static const struct card {
    struct matrix_shape matrix;
    int shared_bytes;
} cards[] = {{{16, 16, 16, 32, true}, 48 << 10},
             {{16, 16, 16, 32, false}, 48 << 10},
             {{16, 16, 16, 64, false}, 32 << 10},
             {{8, 16, 16, 16, false}, 64 << 10}};

static struct {
    struct filter filter;
    struct launch_sink *sink;
    const struct card *card; // NULL while the device's own kernels are lowered
    int used, used_on_cards, used_fragments;
    bool models_fragments;
    const char *sabotage; // text that goes before a kernel's first multiplication
    bool spares_others;   // than the kernels on fragments
} run;

static sinter_status compile_for_card(const char *source) {
    struct vulkan_capabilities can = {.features = ~0U, .subgroup = run.card->matrix.subgroup};
    struct blob spirv;
    TRY(vulkan_run_glslc(&can, source, &spirv));
    free(spirv.data);
    run.used_on_cards++;
    return SINTER_OK;
}

static sinter_status watch_launch(struct launch_sink *sink, const struct launch *launch, const char *source) {
    (void)sink;
    const char *multiplies = strstr(source, "coopMatMulAdd");
    if (run.card)
        return multiplies ? compile_for_card(source) : SINTER_OK;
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
    sinter_status status = changed.failed ? SINTER_NO_MEMORY : run.sink->add(run.sink, launch, changed.data);
    text_free(&changed);
    return status;
}

static sinter_status watch_lowering(const struct target *target, const struct group *group, struct launch_sink *sink) {
    struct launch_sink watcher = {watch_launch};
    for (int i = 0; target->matrix.m && !run.sabotage && i < COUNT_OF(cards); i++) {
        struct target other = *target;
        run.card = &cards[i];
        other.matrix = cards[i].matrix;
        other.subgroup = cards[i].matrix.subgroup;
        other.shared_bytes = cards[i].shared_bytes;
        TRY(vulkan_lower(&other, group, &watcher));
    }
    run.card = NULL;
    run.sink = sink;
    return vulkan_lower(target, group, &watcher);
}

static void case_passes(struct scene *scene) {
    sinter_device *device = scene->visitor;
    struct truth truth = {0};
    double error = 0;
    run.used = run.used_on_cards = run.used_fragments = 0;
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
    CHECK(run.used_on_cards >= run.used && (!run.used || run.used_on_cards >= COUNT_OF(cards)));
}

static void run_case(struct scene *scene) {
    RUN(case_passes(scene));
}

static bool is_selected(struct scene *scene) {
    return filter_accepts(&run.filter, scene->name);
}

static double ripple(const int64_t at[4]) {
    return sin((double)(at[0] * at[0] + 7 * at[1] * (at[0] + 1) + at[2]));
}

// Every third row has size k[0], and the others k[1].
static double uneven_rows(const int64_t at[4], const double *k) {
    return ripple(at) * k[at[1] % 3 != 0];
}

static double undoes_uneven_rows(const int64_t at[4], const double *k) {
    return 1 / k[at[0] % 3 != 0];
}

// Keys grow to size k[0], and from number k[1] on were never written.
static double growing_cache(const int64_t at[4], const double *k) {
    return (double)at[1] < k[1] ? ripple(at) * k[0] * exp2(4 * ((double)at[1] / k[1] - 1)) : NAN;
}

// Query 0 sees nothing, and the others a window that leaves whole tiles closed.
static double window(const int64_t at[4], const double *k) {
    return at[1] && at[0] >= 70 + at[1] && (double)at[0] < k[0] ? ripple(at) : -INFINITY;
}

static void weights_of_size(struct scene *s, sinter_type type, double first, double second) {
    CASE(s, "MUL_MAT", "w=%s,sizes=%g+%g", type_info(type)->name, first, second) {
        int w = filled(s, TENSOR(type, 544, 150), FORMULA(uneven_rows, first, second));
        int y = mul_mat(s, w, filled(s, F32(544, 7), FORMULA(uneven_rows, 1e6, 3e6)));
        binary(s, OP_MUL, y, filled(s, F32(150), FORMULA(undoes_uneven_rows, first, second)));
    }
}

static void blocks_of_size(struct scene *s, sinter_type type, double size) {
    CASE(s, "MUL_MAT", "w=%s,size=%g", type_info(type)->name, size) {
        int w = filled(s, TENSOR(type, 544, 70), UNIFORM(-size, size));
        mul_mat(s, w, input(s, F32(544, 7)));
    }
}

static void cache_of_size(struct scene *s, sinter_type type, double size) {
    enum { HEAD = 32, QUERIES = 21, KEYS = 600, WRITTEN = 541 };
    CASE(s, "FLASH_ATTN_EXT", "cache=%s,size=%g", type_info(type)->name, size) {
        int qkv[3] = {filled(s, F32(HEAD, QUERIES, 6), UNIFORM(-1e6, 1e6))};
        for (int i = 1; i < 3; i++)
            qkv[i] = filled(s, TENSOR(type, HEAD, KEYS, 2), FORMULA(growing_cache, size, WRITTEN));
        int mask = filled(s, F16(KEYS, QUERIES), FORMULA(window, WRITTEN));
        int sinks = filled(s, F32(6), UNIFORM(2, 6));
        build_attention(&s->graph, qkv, mask, sinks, (struct softmax_params){(float)(1e-6 / size), 8, 30});
    }
}

// The second image has size k[0], and the others 1.
static double uneven_images(const int64_t at[4], const double *k) {
    return ripple(at) * (at[3] == 1 ? k[0] : 1);
}

static double undoes_uneven_images(const int64_t at[4], const double *k) {
    return at[3] == 1 ? 1 / k[0] : 1;
}

static void image_of_size(struct scene *s, double size) {
    enum { CHANNELS = 43, IMAGES = 3 };
    CASE(s, "CONV_2D", "size=%g", size) {
        int kernel = input(s, F16(3, 3, CHANNELS, 21));
        int image = filled(s, F32(19, 17, CHANNELS, IMAGES), FORMULA(uneven_images, size));
        int y =
            WITH_PARAMS(s, OP_CONV_2D, kernel, image, .window = {.stride = {1, 2}, .pad = {2, 1}, .dilation = {2, 1}});
        binary(s, OP_MUL, y, filled(s, F32(1, 1, 1, IMAGES), FORMULA(undoes_uneven_images, size)));
    }
}

// With enough queries for a narrowed copy, and heads that end within a piece.
static void open_cache_of_sizes(struct scene *s, double keys, double values) {
    enum { K_HEAD = 36, V_HEAD = 20, QUERIES = 135, KEYS = 530 };
    CASE(s, "FLASH_ATTN_EXT", "unmasked,sizes=%g+%g", keys, values) {
        int qkv[3] = {input(s, F32(K_HEAD, QUERIES, 4))};
        qkv[1] = filled(s, F32(K_HEAD, KEYS, 2), UNIFORM(-keys, keys));
        qkv[2] = filled(s, F32(V_HEAD, KEYS, 2), UNIFORM(-values, values));
        build_attention(&s->graph, qkv, NO_NODE, NO_NODE, (struct softmax_params){.scale = (float)(1 / keys)});
    }
}

// k[0] at place k[1] of a row and onwards, and else positive.
static double ends_in(const int64_t at[4], const double *k) {
    return (double)at[0] >= k[1] ? k[0] : 2 + ripple(at);
}

static double last_row_is_nan(const int64_t at[4], const double *k) {
    return (double)at[1] == k[0] ? NAN : ripple(at);
}

static void values_that_are_not_finite(struct scene *s) {
    CASE(s, "MUL_MAT", "infinite,at_a_ragged_end") {
        int w = filled(s, F16(72, 16), FORMULA(ends_in, INFINITY, 71));
        mul_mat(s, w, filled(s, F32(72, 7), UNIFORM(1, 2)));
    }
    CASE(s, "CONV_2D", "infinite,odd_slabs") {
        int kernel = filled(s, F16(1, 1, 32, 9), UNIFORM(1, 2));
        int image = filled(s, F16(7, 5, 32), FORMULA(ends_in, INFINITY, 6));
        WITH_PARAMS(s, OP_CONV_2D, kernel, image, .window = {.stride = {1, 1}, .dilation = {1, 1}});
    }
    CASE(s, "FLASH_ATTN_EXT", "nan_key,seen_by_the_last_query") {
        int qkv[3] = {input(s, F32(16, 20))};
        qkv[1] = filled(s, F16(16, 20), FORMULA(last_row_is_nan, 19));
        qkv[2] = input(s, F16(16, 20));
        int mask = filled(s, F16(20, 20), CAUSAL_MASK(0));
        build_attention(&s->graph, qkv, mask, NO_NODE, (struct softmax_params){.scale = 1});
    }
}

static void cases(struct scene *s) {
    values_that_are_not_finite(s);
    weights_of_size(s, SINTER_BF16, 1, 1e12);
    weights_of_size(s, SINTER_BF16, 1, 1e-12);
    blocks_of_size(s, SINTER_Q8_0, 1e6);
    blocks_of_size(s, SINTER_MXFP4, 1e-12);
    CASE(s, "MUL_MAT_GLU", "gate_and_up") {
        int x = input(s, F32(512, 70)), gate = mul_mat(s, weights(s, TENSOR(SINTER_Q4_K, 512, 88)), x);
        binary(s, OP_SWIGLU, gate, mul_mat(s, weights(s, TENSOR(SINTER_Q4_K, 512, 88)), x));
    }
    CASE(s, "MUL_MAT_SIBLINGS", "siblings") {
        static const sinter_type types[] = {SINTER_Q4_K, SINTER_Q4_K, SINTER_Q6_K};
        int x = input(s, F32(512, 9));
        for (int i = 0; i < COUNT_OF(types); i++)
            mul_mat(s, weights(s, TENSOR(types[i], 512, 72 - 23 * i)), x);
    }
    CASE(s, "MUL_MAT", "wide_tiles") {
        int w = weights(s, F16(200, 131));
        mul_mat(s, w, input(s, F32(200, 150)));
    }
    // On three cores, the last of seven tiles is split.
    CASE(s, "MUL_MAT_SIBLINGS", "last_wave") {
        int x = input(s, F32(1024, 6));
        mul_mat(s, weights(s, F16(1024, 141)), x);
        mul_mat(s, weights(s, F16(1024, 557)), x);
    }
    image_of_size(s, 1e9);
    image_of_size(s, 1e-9);
    cache_of_size(s, SINTER_F16, 1000);
    open_cache_of_sizes(s, 1, 1e9);
    open_cache_of_sizes(s, 1e-9, 1);
    // On three cores, the block with the first queries is split.
    CASE(s, "FLASH_ATTN_EXT", "last_wave") {
        int qkv[3] = {input(s, F32(16, 205, 2))};
        for (int i = 1; i < 3; i++)
            qkv[i] = input(s, F32(16, 768));
        build_attention(&s->graph, qkv, NO_NODE, NO_NODE, (struct softmax_params){.scale = -2});
    }
}

static void cases_without_fragments(struct scene *s) {
    cases(s);
    cache_of_size(s, SINTER_BF16, 1e9);
    cache_of_size(s, SINTER_BF16, 1e-9);
}

// Three cores leave most work whole, and many make it split.
static void run_whole_and_split(sinter_device *device, struct scene *s, void (*list)(struct scene *s)) {
    device->target.cores = 3;
    list(s);
    device->target.cores = 132;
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
    CHECK(!vulkan_compiler_has_matrices("shaderc 2023.2-1 spirv-tools 2022.4+1.3.236.0-1 glslang 11.13.0-1"));
    CHECK(!vulkan_compiler_has_matrices("shaderc v2022.10 v2022.10"));
    CHECK(vulkan_compiler_has_matrices("shaderc 2023.8-1build1 spirv-tools 2023.6~rc1-2 glslang 14.0.0-2"));
    CHECK(vulkan_compiler_has_matrices("2024.1 1.3.280.0"));
    CHECK(vulkan_compiler_has_matrices("shaderc unknown hash"));
}

int main(int count, char **arguments) {
    static struct scene scene = {.wanted = is_selected, .visit = run_case};
    sinter_device *device;
    if ((count > 1 && filter_set_params(&run.filter, arguments[1]) != SINTER_OK) ||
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
    run.models_fragments = !device->target.matrix.fragments;
    device->target.matrix.fragments = true;
    run_whole_and_split(device, &scene, cases);
    RUN(fragments_are_probed(device, NULL));
    RUN(fragments_are_probed(device, "sums // "));
    device->target.matrix = shape;
    run_whole_and_split(device, &scene, cases_without_fragments);
    RUN(faults_turn_them_off(device, shape, "-", "a product gave"));
    RUN(faults_turn_them_off(device, shape, "@", "glslc failed"));
    weights_of_size(&scene, SINTER_BF16, 1, 1e12);
    RUN(old_compilers_are_known());
    device->driver = &vulkan_driver;
    device_close(device);
    return finish_tests();
}
