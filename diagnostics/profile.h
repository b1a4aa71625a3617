// Adds up the time of groups, and writes it as a table or as a trace. The caller keeps other threads out.
#ifndef SINTER_PROFILE_H
#define SINTER_PROFILE_H

#include "backend/registry.h"
#include "base/escape.h"

// Start from zero. It lasts as long as the process.
struct profile {
    struct tally *tallies;
    int count, capacity;
    int64_t runs;
    double origin; // the host's clock at the trace's start
    struct track {
        const sinter_device *device;
        double end;
    } tracks[MAX_LISTED_DEVICES];
    int track_count;
};

// Sets `plan->profiled`. The plan is not yet placed.
sinter_status profile_add_plan(struct profile *profile, const sinter_device *device, const struct graph *graph,
                               struct plan *plan);
// There is a span for each group.
void profile_add_run(struct profile *profile, const struct plan *plan, const struct span *spans);
// Plans stay known.
void profile_forget_runs(struct profile *profile);
// The slowest first, as text or JSON.
void profile_summarise(const struct profile *profile, enum notation notation, struct text *text);

// Together these write a JSON array of trace events, which Perfetto reads even without its end.
// `started` is the host's clock when the run was sent.
void profile_trace_run(struct profile *profile, const sinter_device *device, const struct plan *plan,
                       const struct span *spans, double started, struct text *text);
void profile_end_trace(const struct profile *profile, struct text *text);

#endif
