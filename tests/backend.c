// What every device must do when things go wrong or go on for long: no memory, a lost device, a damaged cache.
#include "backend/placement.h"
#include "backend/registry.h"
#include "cuda/compiler.h"
#include "harness/diffusion.h"
#include "harness/trial.h"
#include "tests/check.h"

#include <glob.h>
#include <stdlib.h>
#include <unistd.h>

static sinter_device *device;
static struct scene scene;
static struct truth truth;

static sinter_status run_checked(void) {
    double error = 0;
    return check_on_device(device, &scene, &truth, PLACE_APART, true, &error);
}

static sinter_status reopen(void) {
    device_close(device);
    return device_open(device);
}

static void any_allocation_may_fail(void) {
    CHECK(run_checked() == SINTER_OK);
    for (long count = 0;; count++) {
        fail_allocation_after(count);
        sinter_status status = run_checked();
        // Still armed, if the run made no more allocations than that.
        bool survived_all = false;
        for (long i = 0; i <= count; i++)
            survived_all |= allocation_must_fail();
        fail_allocation_after(-1);
        CHECK(status == SINTER_OK || (status == SINTER_NO_MEMORY && !survived_all));
        if (survived_all)
            break;
    }
    CHECK(run_checked() == SINTER_OK);
}

// As a conversation grows, each step is a new graph.
static void plans_are_bounded_and_new_sizes_do_not_compile(void) {
    enum { SIZES = 600, SETTLED = 300, BYTES = SIZES * 256 };
    struct buffer *buffer;
    struct graph graph = {0};
    CHECK(buffer_new(device, 3 * BYTES, &buffer) == SINTER_OK && buffer_fill(buffer, 0, 0, 3 * BYTES) == SINTER_OK);
    int64_t kernels = 0;
    for (int tokens = 1; tokens <= SIZES; tokens++) {
        graph_clear(&graph);
        int w = graph_leaf(&graph, &(struct layout){SINTER_F32, 0, {64, 64, 1, 1}, {4, 256}}, buffer, 0);
        int x = graph_leaf(&graph, &(struct layout){SINTER_F32, 0, {64, tokens + 64, 1, 1}, {4, 256}}, buffer, 0);
        int y = build_op(&graph, OP_MUL_MAT, w, x, 0, 0);
        CHECK(y != NO_NODE);
        graph.nodes[y].kept = true;
        graph.nodes[y].buffer = buffer;
        graph.nodes[y].home = 3 * BYTES / 2;
        CHECK(device_compute(device, &graph, 0, true) == SINTER_OK);
        kernels = tokens == SETTLED ? device->kernel_count : kernels;
    }
    CHECK(device->plan_count < SETTLED && device->kernel_count == kernels);
    graph_free(&graph);
    buffer_free(buffer);
}

// A buffer that comes and goes beside others, as a host's compute buffer does, must leave the arena alone.
static void temporaries_are_given_back_only_when_needed(void) {
    struct trial trial;
    struct buffer *extra;
    CHECK(trial_open(&trial, device, &scene, PLACE_APART, 1) == SINTER_OK);
    CHECK(device_compute(device, &trial.graph, 0, true) == SINTER_OK && buffer_new(device, 1, &extra) == SINTER_OK);
    buffer_free(extra);
    CHECK(device->arena->size && device->plan_count);
    fail_allocation_after(1); // the buffer's record comes first
    CHECK(buffer_new(device, 1, &extra) == SINTER_OK && allocations_left() < 0 && !device->arena->size);
    CHECK(device_compute(device, &trial.graph, 0, true) == SINTER_OK);
    trial_close(&trial);
    CHECK(device->arena->size);
    buffer_free(extra);
    CHECK(!device->arena->size && run_checked() == SINTER_OK);
}

static sinter_status lose_device(sinter_device *lost) {
    return FAIL(SINTER_DEVICE_FAILED, "%s fell off the bus", lost->info.name);
}

static void a_lost_device_fails_every_later_call(void) {
    struct trial trial;
    CHECK(trial_open(&trial, device, &scene, PLACE_APART, 1) == SINTER_OK);
    const struct driver *real = device->driver;
    struct driver failing = *real;
    failing.wait = lose_device;
    CHECK(device_wait(device) == SINTER_OK);
    device->driver = &failing;
    sinter_status status = device_wait(device);
    device->driver = real;
    char byte;
    CHECK(status == SINTER_DEVICE_FAILED && device_compute(device, &trial.graph, 0, true) == SINTER_DEVICE_FAILED);
    CHECK(buffer_read(trial.pools[0], 0, &byte, 1) == SINTER_DEVICE_FAILED && error_mentions("fell off the bus"));
    trial_close(&trial);
    CHECK(reopen() == SINTER_OK && run_checked() == SINTER_OK);
}

static sinter_status fail_to_compile(const sinter_device *spared, const char *source, struct blob *binary) {
    (void)source;
    *binary = (struct blob){0};
    return FAIL(SINTER_DEVICE_FAILED, "%s's compiler crashed", spared->info.name);
}

// The first kernel that is missing is the one that packs the weights.
static void a_failed_compile_spares_the_device(void) {
    CHECK(setenv("SINTER_CACHE_DIR", "/dev/null/unwritable", 1) == 0 && reopen() == SINTER_OK);
    const struct driver *real = device->driver;
    struct driver failing = *real;
    failing.compile = fail_to_compile;
    device->driver = &failing;
    sinter_status status = run_checked();
    device->driver = real;
    CHECK(status == SINTER_UNAVAILABLE && error_mentions("compiler crashed") && run_checked() == SINTER_OK);
}

enum damage { INTACT, FLIPPED, TRUNCATED, REMOVED };

static bool damage_entries(const char *directory, enum damage damage) {
    char pattern[PATH_SIZE];
    (void)snprintf(pattern, sizeof pattern, "%s/*", directory);
    glob_t found;
    bool done = glob(pattern, 0, NULL, &found) == 0;
    for (size_t i = 0; done && i < found.gl_pathc; i++) {
        struct blob entry = {0};
        done = os_read_file(found.gl_pathv[i], &entry);
        if (done && damage == FLIPPED)
            ((char *)entry.data)[entry.size - 100] ^= 1;
        entry.size /= damage == TRUNCATED ? 2 : 1;
        done = done &&
               (damage == REMOVED ? unlink(found.gl_pathv[i]) == 0 : os_replace_file(found.gl_pathv[i], &entry, 1));
        free(entry.data);
    }
    globfree(&found);
    return done;
}

// Opening a device takes one kernel, its probe, and checks that kernel's answer.
static void a_damaged_cache_entry_is_compiled_again(void) {
    char directory[] = "/tmp/sinter-cache-XXXXXX";
    CHECK(mkdtemp(directory) && setenv("SINTER_CACHE_DIR", directory, 1) == 0 && reopen() == SINTER_OK);
    for (enum damage damage = INTACT; damage <= TRUNCATED; damage++) {
        int64_t compiles = device->counters.compiles;
        CHECK(damage_entries(directory, damage) && reopen() == SINTER_OK);
        CHECK((device->counters.compiles > compiles) == (damage != INTACT));
    }
    CHECK(damage_entries(directory, REMOVED) && rmdir(directory) == 0);
    CHECK(setenv("SINTER_CACHE_DIR", "/dev/null/unwritable", 1) == 0 && reopen() == SINTER_OK);
}

static int compare_words(const void *a, const void *b) {
    return memcmp(a, b, sizeof(uint64_t));
}

// Nodes are mostly zeros and differ in few bits, and a plan is found by their hash alone.
static void sparse_keys_differ_in_each_half_of_their_hash(void) {
    enum { BYTES = 56, BITS = 8 * BYTES, KEYS = BITS * (BITS + 1) / 2 + BYTES + 1 };
    static uint64_t halves[2 * KEYS];
    int count = 0;
    for (int first = 0; first <= BITS; first++) {
        for (int second = 0; second <= (first < BITS ? first : BYTES); second++) {
            uint8_t key[BYTES + 1] = {0};
            key[first / 8] |= 1 << first % 8;
            key[second / 8] |= (first < BITS) << second % 8;
            struct hash hash = {0};
            hash_bytes(&hash, key, first < BITS ? BYTES : (size_t)second);
            halves[count++] = hash.low;
            halves[count++] = hash.high;
        }
    }
    CHECK(count == COUNT_OF(halves));
    qsort(halves, COUNT_OF(halves), sizeof *halves, compare_words);
    for (int i = 1; i < COUNT_OF(halves); i++)
        CHECK(halves[i] != halves[i - 1]);
}

static void test_device(void) {
    CHECK(device_open(device) == SINTER_OK);
    printf("%s: %s\n", device->info.name, device->info.description);
    RUN(any_allocation_may_fail());
    RUN(plans_are_bounded_and_new_sizes_do_not_compile());
    RUN(temporaries_are_given_back_only_when_needed());
    RUN(a_lost_device_fails_every_later_call());
    if (device->driver->lower) {
        char usual[PATH_SIZE];
        (void)snprintf(usual, sizeof usual, "%s", getenv("SINTER_CACHE_DIR") ? getenv("SINTER_CACHE_DIR") : "");
        RUN(a_damaged_cache_entry_is_compiled_again());
        RUN(a_failed_compile_spares_the_device());
        setenv("SINTER_CACHE_DIR", usual, 1);
    }
    device_close(device);
}

static void test_devices(struct scene *s) {
    tests_run++;
    CHECK(truth_find(&truth, s, 0) == SINTER_OK);
    for (int i = 0; (device = registry_device(i)); i++)
        RUN(test_device());
    truth_free(&truth);
}

static int64_t bytes_of_temporaries(const struct graph *graph, bool fusion) {
    struct schedule schedule;
    struct buffer arena = {0};
    int64_t bytes = 0;
    bool placed = fuse(graph, fusion, &schedule) == SINTER_OK && place_values(&schedule, &arena, &bytes) == SINTER_OK;
    schedule_free(&schedule);
    return placed ? bytes : -1;
}

// The image and the result are counted too.
static void fusion_halves_peak_memory(struct scene *s) {
    tests_run++;
    int64_t fixed = 2 * layout_span(&s->graph.nodes[0].layout);
    int64_t fused = fixed + bytes_of_temporaries(&s->graph, true),
            unfused = fixed + bytes_of_temporaries(&s->graph, false);
    printf("%s: %d MiB fused, %d unfused\n", s->name, (int)(fused >> 20), (int)(unfused >> 20));
    CHECK(fused > fixed && 2 * fused < unfused);
}

static sinter_status ignore_launch(struct launch_sink *sink, const struct launch *launch, const char *source) {
    (void)sink, (void)launch, (void)source;
    return SINTER_OK;
}

static void lowers_for_cuda(struct scene *s) {
    tests_run++;
    struct target target = cuda_target(90, 132, 227 << 10);
    struct schedule schedule;
    CHECK(fuse(&s->graph, true, &schedule) == SINTER_OK && schedule.count > 0);
    for (int g = 0; g < schedule.count; g++)
        CHECK(cuda_driver.lower(&target, &schedule.groups[g], &(struct launch_sink){ignore_launch}) == SINTER_OK);
    schedule_free(&schedule);
}

int main(void) {
    scene.visit = lowers_for_cuda;
    CASE(&scene, "FLASH_ATTN_EXT", "partial_results_past_2_gib") {
        int qkv[3];
        for (int i = 0; i < 3; i++)
            qkv[i] = input(&scene, F32(128, 75600, 40));
        build_attention(&scene.graph, qkv, NO_NODE, NO_NODE, (struct softmax_params){.scale = 1});
    }
    scene.visit = fusion_halves_peak_memory;
    res_block_case(&scene, "VAE_RES", 512, 128);
    res_block_case(&scene, "VAE_RES", 1024, 256); // unfused, its patches are past 2^31 elements
    scene.visit = test_devices;
    CASE(&scene, "RMS_NORM_MUL_MAT", "packed_weights_and_a_temporary") {
        int w = weights(&scene, TENSOR(SINTER_Q4_0, 512, 64));
        mul_mat(&scene, w, rms_norm(&scene, input(&scene, F32(512, 17)), 1e-6F));
    }
    RUN(sparse_keys_differ_in_each_half_of_their_hash());
    return finish_tests();
}
