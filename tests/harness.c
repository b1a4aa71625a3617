// The suite must notice a faulty device. Each test gives the CPU device one fault.
#include "harness/filter.h"
#include "harness/trial.h"
#include "tests/check.h"

#include <limits.h>
#include <stdlib.h>

// The scene negates an input and stores it in row 1 of a cache of four rows.
enum { ROW = 64, INPUT = 0, CACHE = 1 };

struct fault {
    const char *verdict; // words of the message; NULL if the device should pass
    int node, element;   // the value that goes wrong
    float factor;        // by which it does; a guard's NaN becomes this value
    int from_run;
};

static const struct fault *fault;
static struct homes homes;

static sinter_status faulty_run(sinter_device *device, struct plan *plan) {
    TRY(cpu_driver.run(device, plan));
    struct buffer *buffer = plan->schedule.groups[0].operands[0].region.buffer;
    int64_t offset = homes.of[fault->node].offset + fault->element * (int64_t)sizeof(float);
    float value;
    TRY(cpu_driver.read(buffer, offset, &value, sizeof value));
    value = isnan(value) ? fault->factor : value * fault->factor;
    return plan->runs < fault->from_run ? SINTER_OK : cpu_driver.write(buffer, offset, &value, sizeof value);
}

static void judge_faulty_device(struct scene *s) {
    sinter_device *device = s->visitor;
    struct driver faulty = cpu_driver;
    faulty.run = faulty_run;
    struct truth truth;
    double error = 0;
    CHECK(truth_find(&truth, s, 0) == SINTER_OK && homes_choose(s, PLACE_APART, &homes) == SINTER_OK);
    device->driver = &faulty;
    sinter_status status = check_on_device(device, s, &truth, PLACE_APART, true, &error);
    device->driver = &cpu_driver;
    truth_free(&truth);
    free(homes.of);
    CHECK(fault->verdict ? status != SINTER_OK && error_mentions(fault->verdict) : status == SINTER_OK);
}

static void faults_are_noticed(sinter_device *device) {
    static const struct fault faults[] = {
        {NULL, CACHE, ROW, 1.002F, 0}, // 0.002 squared, over 64 values, is within 1e-7
        {"exceeds 1e-07", CACHE, ROW, 1.003F, 0},
        {"is nan", CACHE, ROW, NAN, 0},
        {"nothing should write", CACHE, 0, 1.000001F, 0},
        {"nothing should write", INPUT, 5, 2, 2},
        {"guard byte 0", CACHE, 4 * ROW, 0, 0},
        {"guard before", INPUT, -1, 0, 0},
        {"run 3 differs", CACHE, ROW, 1.000001F, 2},
    };
    struct scene scene = {.visit = judge_faulty_device, .visitor = device}, *s = &scene;
    for (fault = faults; fault < faults + COUNT_OF(faults); fault++) {
        tests_run++;
        CASE(s, "SET_ROWS", "faulty") {
            int x = filled(s, F32(ROW), VALUES(1)), cache = filled(s, F32(ROW, 4), VALUES(5));
            build_set_rows(&s->graph, cache, unary(s, OP_NEG, x), filled(s, I32(1), VALUES(1)));
        }
    }
}

static void limits_follow_the_contract(struct scene *s) {
    struct truth truth;
    CHECK(truth_find(&truth, s, 0) == SINTER_OK);
    double limit = truth.limits[s->graph.count - 1].overall;
    truth_free(&truth);
    CHECK(limit == *(const double *)s->visitor);
}

static void limit_of(enum op first, enum op second, double limit) {
    struct scene scene = {.visit = limits_follow_the_contract, .visitor = &limit}, *s = &scene;
    CASE(s, "CHAIN", "limit") {
        int x = input(s, F32(8, 8));
        for (int i = 0; i < 2; i++) {
            enum op op = i ? second : first;
            x = op == OP_CPY ? build_cont(&s->graph, x)
                             : binary(s, op, x, op_table[op].required_sources > 1 ? x : NO_NODE);
        }
    }
}

static void recycling_reuses_memory(struct scene *s) {
    CHECK(homes_choose(s, PLACE_RECYCLED, &homes) == SINTER_OK);
    const struct home w = homes.of[0], x = homes.of[1], norm = homes.of[2], first = homes.of[3], second = homes.of[4];
    free(homes.of);
    CHECK(w.pool == POOL_LASTING && x.pool == POOL_TRANSIENT);
    CHECK(norm.offset == x.offset && !homes_overlap(&first, &norm) && second.offset == x.offset);
}

static void recycle_a_chain(void) {
    struct scene scene = {.visit = recycling_reuses_memory}, *s = &scene;
    CASE(s, "CHAIN", "recycled") {
        int w = input(s, F32(8, 8));
        mul_mat(s, w, mul_mat(s, w, rms_norm(s, input(s, F32(8)), 0)));
    }
}

static void filters_match_whole_ops_and_names(void) {
    struct filter filter = {.ops = "MUL,ADD(x=f32[2,3]),CPY"};
    CHECK(filter_accepts(&filter, "MUL(x)") && filter_accepts(&filter, "ADD(x=f32[2,3])"));
    CHECK(filter_accepts(&filter, "CPY(y)") && !filter_accepts(&filter, "MUL_MAT(x)") &&
          !filter_accepts(&filter, "ADD(x)"));
    CHECK(filter_set_params(&filter, "^x$") == SINTER_OK);
    CHECK(filter_accepts(&filter, "MUL(x)") && !filter_accepts(&filter, "MUL(xy)"));
    CHECK(filter_set_params(&filter, "(") == SINTER_INVALID);
}

static void text_is_formatted_as_by_printf(void) {
    struct text text = {0};
    text_printf(&text, "%s %d %d %ld|", "a", 0, INT_MIN, LONG_MIN);
    text_printf(&text, "%d %03x %.1f%%|", 10, 11, 1.5);
    text_printf(&text, "%s%5000d", "", 7);
    const char *expected = "a 0 -2147483648 -9223372036854775808|10 00b 1.5%|";
    struct text copy = {0};
    text_printf(&copy, "%s", text.data);
    bool right = !strncmp(text.data, expected, strlen(expected)) && text.length == strlen(expected) + 5000 &&
                 !strcmp(copy.data, text.data);
    text_free(&text);
    text_free(&copy);
    CHECK(right);
}

int main(void) {
    sinter_device *device = sinter_device_open("cpu");
    if (!device) {
        puts(sinter_last_error());
        return 1;
    }
    faults_are_noticed(device);
    sinter_device_close(device);
    RUN(limit_of(OP_CPY, OP_CPY, 0));
    RUN(limit_of(OP_RMS_NORM, OP_MUL, 1e-7));
    RUN(limit_of(OP_SOFT_MAX, OP_CPY, 1e-6));
    RUN(limit_of(OP_MUL_MAT, OP_MUL, 5e-4));
    RUN(limit_of(OP_MUL_MAT, OP_MUL_MAT, 5e-3));
    RUN(recycle_a_chain());
    RUN(filters_match_whole_ops_and_names());
    RUN(text_is_formatted_as_by_printf());
    return finish_tests();
}
