// What `sinter compare` found, and how it is printed.
#ifndef SINTER_COMPARISON_H
#define SINTER_COMPARISON_H

#include "base/escape.h"

// The host is timed with both of its kinds of attention, and is credited with the faster.
enum side { HOST_FLASH, HOST_PLAIN, OURS, SIDE_COUNT };
enum { FACT_SIZE = 256 };

// Tokens a second.
struct samples {
    double *rates; // in rising order
    int count, capacity;
};

struct timed_test {
    char name[64];
    struct samples sides[SIDE_COUNT];
};

// Of Sinter's predictions with the host's.
struct agreement {
    const char *name;
    double divergence;  // the mean Kullback-Leibler divergence, in nats
    double same_choice; // the percentage of tokens for which the likeliest is the same
};

// Starts zeroed. A figure that was not measured stays zero.
struct comparison {
    const char *model;
    char model_type[FACT_SIZE], build[FACT_SIZE], ggml[FACT_SIZE], threads[FACT_SIZE];
    char cpu[FACT_SIZE], gpus[FACT_SIZE], cpu_features[FACT_SIZE];
    char our_devices[FACT_SIZE], host_devices[FACT_SIZE]; // with commas
    struct text flags;                                    // the user's own, for llama.cpp
    struct agreement agreements[2];
    int agreement_count;
    int64_t host_mib[SIDE_COUNT], device_mib[SIDE_COUNT];
    struct text declined; // a line for each op and reason
    struct timed_test *tests;
    int test_count, test_capacity;
};

sinter_status comparison_add_rate(struct comparison *comparison, const char *test, enum side side, double rate);
// True also if nothing was checked.
bool comparison_agrees(const struct comparison *comparison);
// As text, Markdown or JSON.
sinter_status comparison_print(const struct comparison *comparison, enum notation notation);
void comparison_free(struct comparison *comparison);

#endif
