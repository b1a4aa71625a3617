// What every device must do when things go wrong or go on for long: no memory, a lost device, a damaged cache.
#include "backend/arena.h"
#include "backend/intervals.h"
#include "backend/placement.h"
#include "backend/plan.h"
#include "backend/plan_cache.h"
#include "backend/registry.h"
#include "cuda/branches.h"
#include "cuda/targets.h"
#include "diagnostics/check.h"
#include "diagnostics/rewrite_check.h"
#include "fusion/rewrite.h"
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
    enum { SIZES = MAX_PLANS + 50, SETTLED = 300, BYTES = SIZES * 256 };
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
    CHECK(device->plan_count == MAX_PLANS && device->kernel_count == kernels);
    graph_free(&graph);
    buffer_free(buffer);
}

static int vector_at(struct graph *graph, struct buffer *buffer, int64_t home, int64_t length) {
    return graph_leaf(graph, &(struct layout){SINTER_F32, 0, {length, 1, 1, 1}, {4}}, buffer, home);
}

static int settle(struct graph *graph, int node, struct buffer *buffer, int64_t home, bool kept) {
    if (node != NO_NODE) {
        graph->nodes[node].buffer = buffer;
        graph->nodes[node].home = home;
        graph->nodes[node].kept = kept;
    }
    return node;
}

// With experts on the host, each step is many slices, and a scheduler rotates through copies of their inputs. These
// end in the same node, so only their whole keys tell them apart.
static void many_slices_are_planned_once(void) {
    enum { SLICES = 200 * 4 };
    float values[SLICES + 1];
    for (int i = 0; i <= SLICES; i++)
        values[i] = (float)i;
    struct buffer *buffer;
    struct graph graph = {0};
    CHECK(buffer_new(device, sizeof values, &buffer) == SINTER_OK &&
          buffer_write(buffer, 0, values, sizeof values) == SINTER_OK);
    int64_t plans = device->counters.plans;
    for (int run = 0; run < 2 * SLICES; run++) {
        int slice = run % SLICES + 1;
        float result = 0;
        graph_clear(&graph);
        settle(&graph, build_op(&graph, OP_NEG, vector_at(&graph, buffer, 4 * slice, 1), NO_NODE, 0, 0), buffer, 0,
               true);
        CHECK(device_compute(device, &graph, 0, true) == SINTER_OK);
        CHECK(buffer_read(buffer, 0, &result, sizeof result) == SINTER_OK && result == (float)-slice);
    }
    CHECK(device->counters.plans == plans + SLICES);
    graph_free(&graph);
    buffer_free(buffer);
}

// As stable-diffusion.cpp does for each image. A buffer of another size takes the freed memory meanwhile.
static void a_graph_in_a_new_buffer_reuses_its_plan(void) {
    enum { UID = 77, BYTES = 1000, RESULT = 256 };
    struct buffer *held, *buffer, *other;
    struct graph graph = {0};
    CHECK(buffer_new(device, 4, &held) == SINTER_OK);
    int64_t plans = device->counters.plans;
    for (int image = 1; image <= 3; image++) {
        float x = (float)image, y = 0;
        bool found = true;
        CHECK(buffer_new(device, BYTES + image * BYTES, &other) == SINTER_OK);
        CHECK(device_repeat(device, UID, true, &found) == SINTER_OK && !found);
        CHECK(buffer_new(device, BYTES, &buffer) == SINTER_OK && buffer_write(buffer, 0, &x, sizeof x) == SINTER_OK);
        graph_clear(&graph);
        int sum = build_op(&graph, OP_SUM, vector_at(&graph, buffer, 0, 1), NO_NODE, 0, 0);
        settle(&graph, build_op(&graph, OP_SUM, sum, NO_NODE, 0, 0), buffer, RESULT, true);
        for (int step = 0; step < 3; step++)
            CHECK(device_compute(device, &graph, UID, true) == SINTER_OK);
        CHECK(buffer_read(buffer, RESULT, &y, sizeof y) == SINTER_OK && y == x);
        buffer_free(other);
        buffer_free(buffer);
    }
    CHECK(device->counters.plans == plans + 1);
    graph_free(&graph);
    buffer_free(held);
}

// Once a read has followed a plan, it is started with the plan. Whatever changes the bytes in between must still show.
static void a_result_that_is_read_ahead_is_never_stale(void) {
    enum { X = 0, Y = 256, CHANGES = 6 };
    struct buffer *buffer;
    struct graph negation = {0}, square = {0};
    CHECK(buffer_new(device, 512, &buffer) == SINTER_OK);
    buffer->transient = true;
    settle(&negation, build_op(&negation, OP_NEG, vector_at(&negation, buffer, X, 1), NO_NODE, 0, 0), buffer, Y, true);
    settle(&square, build_op(&square, OP_SQR, vector_at(&square, buffer, X, 1), NO_NODE, 0, 0), buffer, Y, true);
    for (int step = 0; step < 2 * CHANGES; step++) {
        int change = step % 2 ? step / 2 : 0;
        float x = (float)step + 2, y = NAN, expected[CHANGES] = {-x, 7, 0, x, x * x, -x};
        CHECK(buffer_write(buffer, X, &x, sizeof x) == SINTER_OK);
        CHECK(device_compute(device, &negation, 0, true) == SINTER_OK);
        CHECK(step % 2 == 0 || device->read_ahead.started.count == (device->driver->read_later != NULL));
        CHECK((change == 1   ? buffer_write(buffer, Y, &expected[1], sizeof y)
               : change == 2 ? buffer_fill(buffer, Y, 0, sizeof y)
               : change == 3 ? buffer_copy(buffer, Y, buffer, X, sizeof y)
               : change == 4 ? device_compute(device, &square, 0, true)
               : change == 5 ? buffer_read(buffer, X, &y, sizeof y)
                             : SINTER_OK) == SINTER_OK);
        CHECK(change != 5 || y == x);
        CHECK(buffer_read(buffer, Y, &y, sizeof y) == SINTER_OK && y == expected[change]);
    }
    graph_free(&negation);
    graph_free(&square);
    buffer_free(buffer);
}

// As llama.cpp's cache does, each step replaces one expert of a bank, or copies one out.
static void a_bank_of_experts_is_planned_twice_at_most(bool copies) {
    enum { DEPTH = 512, ROWS = 8, EXPERTS = 4, BLOCK = 34, ROW = DEPTH / 32 * BLOCK, EXPERT = ROWS * ROW };
    enum { BANK = EXPERTS * EXPERT, X = BANK, ID = X + 4 * DEPTH, Y = ID + 256, COPY = Y + 256 };
    static uint8_t expert[EXPERT];
    float x[DEPTH] = {1}, y[ROWS];
    struct buffer *buffer;
    struct graph graph = {0};
    CHECK(buffer_new(device, COPY + EXPERT, &buffer) == SINTER_OK && buffer_fill(buffer, 0, 0, COPY) == SINTER_OK);
    CHECK(buffer_write(buffer, X, x, sizeof x) == SINTER_OK);
    struct node_request product = node_request(OP_MUL_MAT_ID);
    product.sources[0] = graph_leaf(
        &graph, &(struct layout){SINTER_Q8_0, 0, {DEPTH, ROWS, EXPERTS, 1}, {BLOCK, ROW, EXPERT, BANK}}, buffer, 0);
    product.sources[1] = vector_at(&graph, buffer, X, DEPTH);
    product.sources[2] = graph_leaf(&graph, &(struct layout){SINTER_I32, 0, {1, 1, 1, 1}, {4, 4, 4, 4}}, buffer, ID);
    CHECK(settle(&graph, graph_add(&graph, &product), buffer, Y, true) != NO_NODE);
    for (int32_t step = 0; step < 2 * EXPERTS; step++) {
        struct device_counters before = device->counters;
        int32_t id = step % EXPERTS;
        memcpy(expert + ROW, (uint8_t[]){0x00, 0x3c, (uint8_t)(step + 1)}, 3); // a scale of 1, and the first value
        if (copies && step)
            CHECK(buffer_copy(buffer, COPY, buffer, id * EXPERT, EXPERT) == SINTER_OK);
        else
            CHECK(buffer_write(buffer, id * EXPERT, expert, EXPERT) == SINTER_OK);
        CHECK(step < 2 || device->counters.launches == before.launches);
        CHECK(buffer_write(buffer, ID, &id, sizeof id) == SINTER_OK);
        CHECK(device_compute(device, &graph, 0, true) == SINTER_OK && buffer_read(buffer, Y, y, sizeof y) == SINTER_OK);
        CHECK(y[0] == 0 && fabsf(y[1] - (float)(copies ? id == 0 : step + 1)) < 0.01F);
        CHECK(step < 2 || device->counters.plans == before.plans);
    }
    graph_free(&graph);
    buffer_free(buffer);
}

// No two temporaries fit in one buffer, and the scan's scratch fits beside none.
static void the_arena_may_exceed_the_largest_buffer(struct scene *s) {
    struct truth own;
    struct trial trial;
    double error = 0;
    int64_t usual = device->max_buffer_size, bytes = layout_span(&s->graph.nodes[0].layout);
    const struct node *last = &s->graph.nodes[s->graph.count - 1];
    float sum = 0;
    tests_run++;
    CHECK(truth_find(&own, s, 0) == SINTER_OK && trial_open(&trial, device, s, PLACE_APART, 1) == SINTER_OK);
    CHECK(trial_load(&trial, &own) == SINTER_OK);
    device->max_buffer_size = bytes - BUFFER_ALIGNMENT;
    sinter_status too_small = device_compute(device, &trial.graph, 0, false);
    bool named = error_mentions("largest buffer");
    device->max_buffer_size = bytes;
    sinter_status status = device_compute(device, &trial.graph, 0, false);
    device->max_buffer_size = usual;
    CHECK(too_small == SINTER_NO_MEMORY && named && status == SINTER_OK && arena_size(device) >= 3 * bytes);
    last = &trial.graph.nodes[last - s->graph.nodes];
    CHECK(buffer_read(last->buffer, last->home, &sum, sizeof sum) == SINTER_OK);
    CHECK(truth_judge(&own, s->graph.count - 1, (const uint8_t *)&sum, &error) == SINTER_OK);
    trial_close(&trial);
    truth_free(&own);
    CHECK(!device->arena->next);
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

// Keys that collide would evict each other from the disk cache.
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

static void intervals_agree_with_a_search(void) {
    enum { COUNT = 300, ROUNDS = 20000, SPAN = 2000 };
    static struct interval all[COUNT];
    bool listed[COUNT] = {false};
    struct interval *set = NULL;
    uint32_t random = 1;
    for (int round = 0; round < ROUNDS; round++) {
        random = random * 1664525U + 1013904223U;
        int chosen = (int)(random >> 8) % COUNT, overlapping = 0;
        int64_t start = (random >> 12) % SPAN, length = 1 + (random >> 26), first_as_long = SPAN;
        for (int i = 0; i < COUNT; i++) {
            overlapping += listed[i] && all[i].start < start + length && start < all[i].end;
            if (listed[i] && all[i].end - all[i].start >= length)
                first_as_long = min64(first_as_long, all[i].start);
        }
        for (struct interval *at = NULL; (at = intervals_overlapping(set, start, start + length, at));)
            CHECK(overlapping-- > 0 && at->start < start + length && start < at->end);
        const struct interval *found = intervals_of_length(set, length);
        CHECK(overlapping == 0 && (found ? found->start : SPAN) == first_as_long);
        if (!listed[chosen])
            all[chosen] = (struct interval){.start = start, .end = start + length};
        (listed[chosen] ? intervals_remove : intervals_add)(&set, &all[chosen]);
        listed[chosen] = !listed[chosen];
    }
}

static void test_device(void) {
    CHECK(device_open(device) == SINTER_OK);
    printf("%s: %s\n", device->info.name, device->info.description);
    RUN(any_allocation_may_fail());
    RUN(plans_are_bounded_and_new_sizes_do_not_compile());
    RUN(a_graph_in_a_new_buffer_reuses_its_plan());
    RUN(many_slices_are_planned_once());
    RUN(a_result_that_is_read_ahead_is_never_stale());
    RUN(a_bank_of_experts_is_planned_twice_at_most(false));
    RUN(a_bank_of_experts_is_planned_twice_at_most(true));
    static struct scene large = {.visit = the_arena_may_exceed_the_largest_buffer};
    CASE(&large, "SUM", "three_live_temporaries") {
        int x = filled(&large, F32(1 << 18), UNIFORM(0, 1)), squares = unary(&large, OP_SQR, x);
        int sums = unary(&large, OP_CUMSUM, unary(&large, OP_SQRT, x));
        unary(&large, OP_SUM, binary(&large, OP_MUL, sums, squares));
    }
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
    bool placed = fuse(graph, fusion, 0, &schedule) == SINTER_OK &&
                  place_values(&schedule, &arena, INT64_MAX, 0, &bytes) == SINTER_OK;
    schedule_free(&schedule);
    return placed ? bytes : -1;
}

// Many small values stay alive while a chain of large ones runs. With homes, in two buffers, none needs the arena.
static void many_live_values_leave_room_for_reuse(bool homes) {
    enum { LIVE = 5000, LINKS = 100, SMALL = BUFFER_ALIGNMENT, LARGE = 1 << 20 };
    static int small[LIVE];
    struct buffer buffers[3] = {0}, *first = homes ? &buffers[1] : NULL, *second = homes ? &buffers[2] : NULL;
    struct graph graph = {0};
    int x = vector_at(&graph, buffers, 0, SMALL / 4), y = vector_at(&graph, buffers, SMALL, LARGE / 4);
    for (int i = 0; i < LIVE; i++)
        small[i] = settle(&graph, build_op(&graph, OP_NEG, x, NO_NODE, 0, 0), first, (int64_t)i * SMALL, false);
    for (int i = 0; i < LINKS + LIVE; i++)
        y = settle(&graph, build_op(&graph, OP_ADD, y, i < LINKS ? x : small[i - LINKS], 0, 0), second, i % 2 * LARGE,
                   false);
    settle(&graph, y, buffers, 2 * LARGE, true);
    int64_t bytes = bytes_of_temporaries(&graph, false);
    graph_free(&graph);
    CHECK(bytes == (homes ? 0 : LIVE * SMALL + 2 * LARGE));
}

// The squares cannot stay over the input. They take the negation's home, unless the sums need that.
static void a_displaced_value_takes_room_that_is_never_written(bool is_needed) {
    const int64_t length = 1 << 22, bytes = 4 * length;
    struct buffer buffer = {.transient = true};
    struct graph graph = {0};
    int y = vector_at(&graph, &buffer, 0, length);
    y = settle(&graph, build_op(&graph, OP_NEG, y, NO_NODE, 0, 0), &buffer, 2 * bytes, false);
    y = settle(&graph, build_op(&graph, OP_SQR, y, NO_NODE, 0, 0), &buffer, BUFFER_ALIGNMENT, false);
    settle(&graph, build_op(&graph, OP_CUMSUM, y, NO_NODE, 0, 0), &buffer, (is_needed ? 2 : 3) * bytes, true);
    int64_t moved = bytes_of_temporaries(&graph, true);
    graph_free(&graph);
    CHECK(moved == (is_needed ? bytes : 0));
}

static void report_little_memory(sinter_device *full, size_t *free_bytes, size_t *total_bytes) {
    (void)full;
    *free_bytes = 500 << 20;
    *total_bytes = (size_t)8 << 30;
}

// The host puts the squares over part of the input, which is safe only if the negation has run before.
static void fusion_gives_way_when_memory_is_short(void) {
    const int64_t length = 1 << 27, bytes = 4 * length;
    struct buffer buffer = {.device = device, .size = 4 * bytes};
    struct graph graph = {0};
    int x = vector_at(&graph, &buffer, 0, length);
    int y = settle(&graph, build_op(&graph, OP_NEG, x, NO_NODE, 0, 0), &buffer, 2 * bytes, false);
    y = settle(&graph, build_op(&graph, OP_SQR, y, NO_NODE, 0, 0), &buffer, BUFFER_ALIGNMENT, false);
    settle(&graph, build_op(&graph, OP_CUMSUM, y, NO_NODE, 0, 0), &buffer, 2 * bytes, true);
    CHECK(bytes_of_temporaries(&graph, true) == bytes);
    const struct driver *real = device->driver;
    struct driver full = *real;
    struct plan *plan;
    size_t free_bytes, total_bytes;
    full.memory = report_little_memory;
    device->driver = &full;
    device_memory(device, &free_bytes, &total_bytes);
    os_lock(&device->lock);
    sinter_status status = plan_build(device, &graph, true, &plan);
    os_unlock(&device->lock);
    device->driver = real;
    graph_free(&graph);
    CHECK(status == SINTER_OK && plan->schedule.count == 3 && arena_size(device) <= 1 << 20);
    plan_free(device, plan);
    CHECK(free_bytes <= (500 - 256) << 20);
}

static sinter_status with_wrong_scale(struct graph *graph) {
    TRY(rewrite(graph));
    for (struct node *node = graph->nodes; node < graph->nodes + graph->count; node++)
        if (node->op == OP_FLASH_ATTN_EXT)
            node->params.softmax.scale *= 1.02F;
    return SINTER_OK;
}

static sinter_status with_last_node_dropped(struct graph *graph) {
    graph->nodes[graph->count - 1].op = OP_VIEW;
    return SINTER_OK;
}

static void a_wrong_rewrite_is_found(struct scene *s) {
    static sinter_status (*const rewriters[])(struct graph *) = {rewrite, with_wrong_scale, with_last_node_dropped};
    struct trial trial;
    tests_run++;
    CHECK(truth_find(&truth, s, 0) == SINTER_OK && trial_open(&trial, device, s, PLACE_APART, 1) == SINTER_OK);
    CHECK(trial_load(&trial, &truth) == SINTER_OK);
    for (int i = 0; i < COUNT_OF(rewriters); i++) {
        struct findings findings = {0};
        CHECK(check_rewrites(&trial.graph, rewriters[i], &findings) == SINTER_OK);
        CHECK(findings.rewritten_nodes.checked == 1 && findings.rewritten_nodes.differing == (i > 0));
    }
    trial_close(&trial);
    truth_free(&truth);
}

static float wrong_factor;

// Runs each group, and then makes the first half of its result too large.
static sinter_status run_wrongly(sinter_device *wrong, struct plan *plan) {
    TRY(cpu_driver.run(wrong, plan));
    const struct group *group = plan->schedule.groups;
    for (const struct operand *result = group->operands; result < group->operands + group->operand_count; result++) {
        float *values = (float *)((char *)result->region.buffer->handle + result->region.offset);
        for (int64_t i = 0; operand_is_written(result) && i < result->region.bytes / 8; i++)
            values[i] *= wrong_factor;
    }
    return SINTER_OK;
}

static double with_outliers(const int64_t at[4], const double *k) {
    return at[0] % 32 ? sin((double)at[0]) : k[0];
}

static void narrowing_is_told_from_a_fault(struct scene *s) {
    struct trial trial;
    struct plan *plan;
    struct findings sound = {0}, faulty = {0};
    struct driver wrong = cpu_driver;
    wrong.run = run_wrongly;
    tests_run++;
    CHECK(truth_find(&truth, s, 0) == SINTER_OK && trial_open(&trial, device, s, PLACE_APART, 1) == SINTER_OK);
    CHECK(trial_load(&trial, &truth) == SINTER_OK && plan_build(device, &trial.graph, true, &plan) == SINTER_OK);
    CHECK(check_run(device, &trial.graph, plan, &sound) == SINTER_OK && !has_fault(&sound));
    device->driver = &wrong;
    sinter_status status = check_run(device, &trial.graph, plan, &faulty);
    device->driver = &cpu_driver;
    CHECK(status == SINTER_OK && faulty.groups.differing == 1);
    plan_free(device, plan);
    trial_close(&trial);
    truth_free(&truth);
}

static void test_on_the_cpu(struct scene *s) {
    if (device_open_named("cpu", &device) != SINTER_OK)
        return;
    RUN(fusion_gives_way_when_memory_is_short());
    s->visit = a_wrong_rewrite_is_found;
    CASE(s, "ATTENTION", "as_products") {
        int k = input(s, F32(64, 40, 2)), q = filled(s, F32(64, 9, 2), UNIFORM(-4, 4)), v = input(s, F32(64, 40, 2));
        int weights =
            build_soft_max(&s->graph, mul_mat(s, k, q), NO_NODE, NO_NODE, (struct softmax_params){.scale = 0.125F});
        unary(s, OP_NEG, mul_mat(s, swap_axes(s, v, 0, 1), weights));
    }
    s->visit = narrowing_is_told_from_a_fault;
    wrong_factor = 1.02F;
    CASE(s, "MUL_MAT", "f16")
        mul_mat(s, weights(s, F16(64, 256)), input(s, F32(64)));
    // The weights ignore the input's outliers, which leaves the values that 8 bits hold badly.
    wrong_factor = 3;
    CASE(s, "MUL_MAT", "outliers") {
        int w = filled(s, TENSOR(SINTER_Q8_0, 64, 32),
                       BYTES(0, 0x3c, 0, 9, 250, 3, 77, 200, 15, 140, 1, 60, 33, 190, 8, 99, 240, 17, 5, 130, 222, 45,
                             71, 160, 12, 88, 201, 39, 6, 180, 54, 230, 21, 110));
        mul_mat(s, w, filled(s, F32(64), FORMULA(with_outliers, 12)));
    }
    device_close(device);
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

static sinter_status ignore_launch(struct launch_sink *sink, const struct launch *launch, struct recipe recipe) {
    (void)sink, (void)launch, (void)recipe;
    return SINTER_OK;
}

static void lowers_for_cuda(struct scene *s) {
    tests_run++;
    struct target target = cuda_target(90, 132);
    struct schedule schedule;
    CHECK(fuse(&s->graph, true, 0, &schedule) == SINTER_OK && schedule.count > 0);
    for (int g = 0; g < schedule.count; g++)
        CHECK(cuda_driver.lower(&target, &schedule.groups[g], &(struct launch_sink){ignore_launch}) == SINTER_OK);
    schedule_free(&schedule);
}

// Each launch reads one byte and writes another. Those that clash must be ordered, however far apart they are.
static void branches_keep_every_order(int bytes) {
    enum { COUNT = 200 };
    static struct launch launches[COUNT];
    static bool follows[COUNT][COUNT];
    static struct group groups[COUNT];
    struct plan plan = {.launches = launches, .launch_count = COUNT, .schedule.groups = groups};
    struct branches branches = {0};
    uint32_t random = 1;
    int forks = 0;
    memset(follows, 0, sizeof follows);
    for (int i = 0; i < COUNT; i++) {
        launches[i] = (struct launch){.group = i, .memory_count = 2};
        groups[i].operand_count = 2;
        const struct binding *mine = launches[i].memory;
        for (int slot = 0; slot < 2; slot++) {
            random = random * 1664525 + 1013904223;
            launches[i].memory[slot] = (struct binding){NULL, (random >> 16) % (uint32_t)bytes, 1, slot};
        }
        uint32_t waits = direct_waits(&branches, &plan, i);
        for (int j = i - 1; j >= 0; j--) {
            const struct binding *its = launches[j].memory;
            for (int k = 0; i - j < 32 && (waits >> (i - j) & 1) && k <= j; k++)
                follows[i][k] |= k == j || follows[j][k];
            CHECK(follows[i][j] || (mine[1].offset != its[0].offset && mine[1].offset != its[1].offset &&
                                    mine[0].offset != its[1].offset));
        }
        forks += i && !follows[i][i - 1];
    }
    CHECK(forks > COUNT / 10);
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
    RUN(branches_keep_every_order(6));
    RUN(branches_keep_every_order(100));
    RUN(intervals_agree_with_a_search());
    RUN(many_live_values_leave_room_for_reuse(false));
    RUN(many_live_values_leave_room_for_reuse(true));
    RUN(a_displaced_value_takes_room_that_is_never_written(false));
    RUN(a_displaced_value_takes_room_that_is_never_written(true));
    test_on_the_cpu(&scene);
    scene.visit = test_devices;
    CASE(&scene, "RMS_NORM_MUL_MAT", "packed_weights_and_a_temporary") {
        int w = weights(&scene, TENSOR(SINTER_Q4_0, 512, 64));
        mul_mat(&scene, w, rms_norm(&scene, input(&scene, F32(512, 17)), 1e-6F));
    }
    RUN(sparse_keys_differ_in_each_half_of_their_hash());
    return finish_tests();
}
