// The graphs that `sinter bench` times and `sinter explain` describes.
#ifndef SINTER_BENCH_CASES_H
#define SINTER_BENCH_CASES_H

#include "harness/filter.h"
#include "harness/scene.h"

enum { HOST_LAYERS = 32 };

// What is timed.
enum method {
    FUSED_AND_UNFUSED,
    FUSED_ALONE,    // a single op
    HOST_REPEATING, // the host's time to start HOST_LAYERS copies, finding their plan by its uid
    HOST_HASHING,   // the same, by hashing the graph
    PLANNING,
    PLANNING_ALONE, // with its kernels loaded, of a graph that is too large to run and check
};

struct selection {
    struct filter filter;
    bool full;                  // also the cases that are too slow, or too like others, for the default run
    struct text beyond_default; // the filter's names that are sought among those even so
};

// Turns to the full list for each name that the default one has no match for. Fails if a name is in neither, or if
// nothing is selected.
sinter_status selection_settle(struct selection *selection);
void selection_free(struct selection *selection);

typedef void case_visitor(void *context, struct scene *scene, enum method method);
// Returns how many are selected. Without a visitor, none is built.
int each_case(const struct selection *selection, case_visitor *visit, void *context);
// The layers whose problems `sinter tune` takes if it is given none.
void each_common_model(case_visitor *visit, void *context);

#endif
