// Checks each driver below the generator: transfers, arguments, large grids, its prelude and its replays.
// It runs the devices that SINTER_DEVICES allows, with their optional features and then without.
#include "backend/device.h"
#include "backend/execute.h"
#include "backend/registry.h"
#include "graph/build.h"
#include "tests/check.h"
#include "tests/features.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

EMBED_TEXT(dialect_kernel, "tests/drivers.kernel");

enum {
    THREADS = 64,
    RESULTS = 16,
    FIRST_OPTIONAL_RESULT = 12,
    GRID_BLOCKS = 2 * 65536 + 5,
    BUFFER_BYTES = 24 << 20, // more than a driver stages at once
    PINNED_BYTES = 1000,
    UNWRITTEN = 0x5a,
};

static uint32_t random_word(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(state >> 32);
}

static uint32_t bits_of(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static float float_of(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

// Most transfers are short and crowded together, so that their order matters.
static sinter_status random_transfer(struct buffer *buffer, uint8_t *model, uint8_t *bytes) {
    int64_t span = random_word() % 16 ? 4096 : BUFFER_BYTES;
    int64_t size = 1 + random_word() % (span / 2), offset = random_word() % (span - size);
    int64_t source = random_word() % (span - size);
    uint8_t byte = (uint8_t)random_word();
    switch (random_word() % 8) {
    case 0:
        TRY(buffer_read(buffer, offset, bytes, size));
        return memcmp(bytes, model + offset, (size_t)size) ? FAIL(SINTER_INVALID, "a read gave other bytes")
                                                           : SINTER_OK;
    case 1:
        memset(model + offset, byte, (size_t)size);
        return buffer_fill(buffer, offset, byte, size);
    case 2:
    case 3:
        if (llabs(source - offset) < size)
            return device_wait(buffer->device);
        memcpy(model + offset, model + source, (size_t)size);
        return buffer_copy(buffer, offset, buffer, source, size);
    default:
        for (int64_t i = 0; i < size; i++)
            model[offset + i] = bytes[i] = (uint8_t)(byte + i + i / 251);
        TRY(buffer_write(buffer, offset, bytes, size));
        memset(bytes, 0, (size_t)size); // the driver must be done with them
        return SINTER_OK;
    }
}

static sinter_status check_transfers(struct buffer *buffer) {
    static uint8_t model[BUFFER_BYTES], bytes[BUFFER_BYTES];
    for (int i = 0; i < BUFFER_BYTES; i++)
        model[i] = (uint8_t)(i / 253);
    TRY(buffer_write(buffer, 0, model, BUFFER_BYTES));
    for (int i = 0; i < 600; i++)
        TRY(random_transfer(buffer, model, bytes));
    TRY(buffer_read_later(buffer, 0, bytes, BUFFER_BYTES));
    TRY(device_wait(buffer->device));
    return memcmp(bytes, model, BUFFER_BYTES) ? FAIL(SINTER_INVALID, "the transfers left other bytes") : SINTER_OK;
}

static sinter_status read_into_pinned(struct buffer *buffer, uint8_t *pinned) {
    memset(pinned, 0, PINNED_BYTES);
    TRY(buffer_fill(buffer, 0, UNWRITTEN, PINNED_BYTES));
    TRY(buffer_read_later(buffer, 1, pinned + 2, PINNED_BYTES - 3));
    TRY(buffer_write(buffer, 1, "", 1));
    TRY(buffer_read(buffer, 1, pinned + 3, 2));
    for (int i = 0; i < PINNED_BYTES; i++)
        if (pinned[i] != (i < 2 || i == 3 || i == PINNED_BYTES - 1 ? 0 : UNWRITTEN))
            return FAIL(SINTER_INVALID, "byte %d of pinned memory is %#x", i, pinned[i]);
    return SINTER_OK;
}

static sinter_status check_pinned(struct buffer *buffer) {
    void *pinned;
    if (!buffer->device->driver->allocate_pinned)
        return SINTER_OK;
    TRY(device_allocate_pinned(buffer->device, PINNED_BYTES, &pinned));
    sinter_status status = read_into_pinned(buffer, pinned);
    device_release_pinned(buffer->device, pinned);
    return status;
}

static sinter_status emit_launch(void *context, const struct target *target, struct launch_sink *sink) {
    const struct launch *launch = context;
    return sink->add(sink, launch,
                     TERMS("#define THREADS $u\n#define SHARED_WORDS $\n#define MEMORY_COUNT $\n#define WORD_COUNT $\n"
                           "#define BLOCKS_PER_SM 1\n#define SUBGROUP $\n#define Index u32\n$$$",
                           launch->threads, launch->shared_bytes / 4, launch->memory_count, launch->word_count,
                           target->subgroup,
                           ((struct term){launch->blocks > 1 ? "#define ECHO 1\n#define RESULTS $u\n"
                                                             : "#define ECHO 0\n#define RESULTS $u\n",
                                          RESULTS}),
                           target->prelude, dialect_kernel));
}

// Lays the bindings end to end in the buffer.
static void add_binding(struct launch *launch, struct buffer *buffer, int64_t bytes) {
    const struct binding *last = launch->memory_count ? &launch->memory[launch->memory_count - 1] : NULL;
    launch->memory[launch->memory_count++] =
        (struct binding){buffer, last ? last->offset + last->bytes : 0, bytes, true};
}

static sinter_status run_launch(sinter_device *device, struct launch *launch) {
    os_lock(&device->lock);
    sinter_status status = plan_run_once(device, "the test's kernel", emit_launch, launch);
    os_unlock(&device->lock);
    return status;
}

static sinter_status check_echo(struct buffer *buffer) {
    static uint32_t expected[GRID_BLOCKS + MAX_WORDS + MAX_MEMORY - 1], got[COUNT_OF(expected)];
    struct launch launch = {.blocks = GRID_BLOCKS,
                            .threads = THREADS,
                            .shared_bytes = 4,
                            .word_count = MAX_WORDS,
                            .words = expected + GRID_BLOCKS};
    for (int i = 0; i < GRID_BLOCKS + MAX_WORDS; i++)
        expected[i] = i < GRID_BLOCKS ? (uint32_t)i : random_word();
    add_binding(&launch, buffer, GRID_BLOCKS * sizeof *got);
    add_binding(&launch, buffer, MAX_WORDS * sizeof *got);
    for (int slot = 2; slot < MAX_MEMORY; slot++) {
        expected[GRID_BLOCKS + MAX_WORDS + slot - 2] = (uint32_t)slot;
        add_binding(&launch, buffer, sizeof *got);
    }
    expected[COUNT_OF(expected) - 1] = UNWRITTEN * 0x01010101U;
    TRY(buffer_fill(buffer, 0, UNWRITTEN, sizeof got));
    TRY(run_launch(buffer->device, &launch));
    TRY(buffer_read(buffer, 0, got, sizeof got));
    for (int i = 0; i < COUNT_OF(got); i++)
        if (got[i] != expected[i])
            return FAIL(SINTER_INVALID, "word %d of the echo is %#x, not %#x", i, got[i], expected[i]);
    return SINTER_OK;
}

static double half_value(uint32_t bits) {
    int exponent = (int)(bits >> 10 & 31), fraction = (int)(bits & 1023);
    double size = exponent ? ldexp(1024 + fraction, exponent - 25) : ldexp(fraction, -24);
    return (bits & 0x8000 ? -1 : 1) * (exponent < 31 ? size : fraction ? NAN : INFINITY);
}

static double nearest_half(double x) {
    double step = ldexp(1, x == 0 || !isfinite(x) ? 0 : (int)max64(ilogb(x) - 10, -24)),
           rounded = rint(x / step) * step;
    return fabs(rounded) > 65504 ? rounded * INFINITY : rounded;
}

static int32_t byte_dot(uint32_t a, uint32_t b) {
    int32_t sum = 0;
    for (int shift = 0; shift < 32; shift += 8)
        sum += (int8_t)(a >> shift) * (int8_t)(b >> shift);
    return sum;
}

struct pair {
    float x;
    uint32_t bits;
};

static sinter_status check_row(const struct pair *pairs, int thread, int subgroup, const uint32_t *row) {
    double x = pairs[thread].x;
    uint32_t bits = pairs[thread].bits, opposite = pairs[THREADS - 1 - thread].bits, x_bits = bits_of(pairs[thread].x);
    const struct {
        const char *name;
        double got, expected, relative_limit;
    } results[RESULTS] = {
        {"expf", float_of(row[0]), (float)exp(x), 1e-5},
        {"tanhf", float_of(row[1]), tanh(x), 2e-6},
        {"erff", float_of(row[2]), erf(x), 2e-6},
        {"fmaxf", float_of(row[3]), fmax(x, -1), 0},
        {"fminf", float_of(row[4]), fmin(x, 1), 0},
        {"rintf", float_of(row[5]), rint(x), 0},
        {"sqrtf", float_of(row[6]), sqrt(fabs(x)), 1e-6},
        {"half_to_f32", float_of(row[7]), half_value(bits), 0},
        {"mulhi", row[8], (uint32_t)((uint64_t)bits * x_bits >> 32), 0},
        {"LOAD_U16", row[9], bits >> 16, 0},
        {"SHARED", row[10], opposite, 0},
        {"STORE_U16", row[11], opposite & 0xffff, 0},
        {"SHUFFLE_XOR", float_of(row[12]), thread ^ (subgroup - 1), 0},
        {"DOT4", (int32_t)row[13], byte_dot(bits, x_bits) - 7, 0},
        {"f32_to_half", half_value(row[14]), nearest_half(x), 0},
        {"STREAM_U32X4", row[15], pairs[thread & ~1].bits, 0},
    };
    for (int i = 0; i < RESULTS; i++) {
        double got = results[i].got, expected = results[i].expected;
        bool absent = i >= FIRST_OPTIONAL_RESULT && row[i] == UNWRITTEN * 0x01010101U;
        bool near = isfinite(expected) && fabs(got - expected) <= results[i].relative_limit * fabs(expected);
        if (!absent && !near && got != expected && !(isnan(got) && isnan(expected)))
            return FAIL(SINTER_INVALID, "%s gave %.9g, not %.9g, for x = %.9g and bits = %#x", results[i].name, got,
                        expected, x, bits);
    }
    return SINTER_OK;
}

static sinter_status check_prelude(struct buffer *buffer) {
    static const struct pair edges[] = {
        {0, 0x0001},         {1e-6F, 0x83ff},    {-1e-6F, 0x7c00}, {0.249F, 0xfc00}, {0.251F, 0x7e00}, {0.499F, 0x7bff},
        {-0.5F, 0x80808080}, {2.5F, 0x7f7f7f7f}, {10, 0},          {45, 1},          {-45, 2},         {90, 3},
        {2049, 4},           {2051, 5},          {65519, 6},       {65520, 7},       {-1e4F, 8},       {1e30F, 9},
        {-1e30F, 10},        {INFINITY, 11},     {-INFINITY, 12},  {NAN, 13},
    };
    struct pair pairs[THREADS];
    uint32_t rows[THREADS][RESULTS], word = 0;
    for (int i = 0; i < THREADS; i++)
        pairs[i] = i < COUNT_OF(edges) ? edges[i] : (struct pair){(float)(int32_t)random_word() * 2e-9F, random_word()};
    struct launch launch = {
        .blocks = 1, .threads = THREADS, .shared_bytes = 16 * THREADS, .word_count = 1, .words = &word};
    add_binding(&launch, buffer, sizeof pairs);
    add_binding(&launch, buffer, sizeof rows);
    add_binding(&launch, buffer, THREADS * sizeof(uint16_t));
    TRY(buffer_fill(buffer, 0, UNWRITTEN, BUFFER_BYTES));
    TRY(buffer_write(buffer, 0, pairs, sizeof pairs));
    TRY(run_launch(buffer->device, &launch));
    TRY(buffer_read(buffer, sizeof pairs, rows, sizeof rows));
    for (int i = 0; i < THREADS; i++)
        TRY(check_row(pairs, i, buffer->device->target.subgroup, rows[i]));
    return SINTER_OK;
}

// x = 2x, then x += 1, as launches of their own. Their order shows in the result, as does a run that is lost.
static sinter_status run_unawaited(struct buffer *buffer, struct graph *graph) {
    enum { VALUES = 1 << 20, RUNS = 9, AWAITED_RUN = 4 };
    struct layout layout = {.type = SINTER_F32, .ne = {VALUES, 1, 1, 1}};
    TRY(layout_make_contiguous(&layout));
    struct node_request request = node_request(OP_SCALE);
    request.into = request.sources[0] = graph_leaf(graph, &layout, buffer, 0);
    for (int i = 0; i < 2; i++) {
        request.params.k[0] = i ? 1 : 2;
        request.params.k[1] = i ? 1 : 0;
        request.into = request.sources[0] = graph_add(graph, &request);
    }
    TRY(buffer_fill(buffer, 0, 0, layout_span(&layout)));
    for (int run = 0; run < RUNS; run++) {
        TRY(device_compute(buffer->device, graph, 0, false));
        if (run == AWAITED_RUN)
            TRY(device_wait(buffer->device));
    }
    float last;
    TRY(buffer_read(buffer, layout_span(&layout) - (int64_t)sizeof last, &last, sizeof last));
    return last == (1 << RUNS) - 1 ? SINTER_OK : FAIL(SINTER_INVALID, "%d queued runs gave %g", RUNS, last);
}

static sinter_status check_replays(struct buffer *buffer) {
    struct graph graph = {0};
    sinter_status status = run_unawaited(buffer, &graph);
    graph_free(&graph);
    return status;
}

static sinter_status check_buffer(struct buffer *buffer) {
    TRY(check_transfers(buffer));
    TRY(check_pinned(buffer));
    TRY(check_echo(buffer));
    TRY(check_replays(buffer));
    return check_prelude(buffer);
}

static sinter_status check_device(sinter_device *device) {
    struct buffer *buffer;
    TRY(device_open(device));
    sinter_status status = buffer_new(device, BUFFER_BYTES, &buffer);
    if (status == SINTER_OK)
        status = device->driver->lower ? check_buffer(buffer) : check_transfers(buffer);
    buffer_free(buffer);
    device_close(device);
    return status;
}

static void driver_works(sinter_device *device, bool optional_features) {
    use_optional_features(optional_features);
    bool passed = check_device(device) == SINTER_OK;
    printf("%s %s optional features: %s\n", device->info.name, optional_features ? "with" : "without",
           passed ? "OK" : "FAIL");
    CHECK(passed);
}

int main(void) {
    for (int i = 0; i < registry_count(); i++) {
        RUN(driver_works(registry_device(i), true));
        RUN(driver_works(registry_device(i), false));
    }
    return finish_tests() || tests_run == 0;
}
