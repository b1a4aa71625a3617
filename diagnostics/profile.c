#include "diagnostics/profile.h"

#include "base/ascii.h"
#include "diagnostics/traffic.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

// Groups of one device whose results have one shape, and whose names differ only in numbers, as a model's layers do.
struct tally {
    struct hash key;
    const sinter_device *device;
    struct text label, result;
    int64_t calls;
    double seconds, bytes;
};

struct profiled_group {
    int tally;
    int64_t bytes;
};

// Names are between single quotes.
static void add_without_numbers(struct text *text, const char *label) {
    bool in_name = false;
    for (const char *at = label; *at; at++) {
        in_name ^= *at == '\'';
        if (!in_name || !ascii_is_digit(*at))
            text_printf(text, "%c", *at);
        else if (!ascii_is_digit(at[1]))
            text_add(text, "*");
    }
}

static sinter_status find_tally(struct profile *profile, const sinter_device *device, const char *label,
                                const struct layout *result, int *index) {
    TRY(reserve(&profile->tallies, &profile->capacity, profile->count, sizeof *profile->tallies));
    struct tally tally = {.device = device};
    add_without_numbers(&tally.label, label);
    layout_describe(result, &tally.result);
    hash_string(&tally.key, device->info.name);
    hash_string(&tally.key, text_string(&tally.label));
    hash_string(&tally.key, text_string(&tally.result));
    *index = 0;
    while (*index < profile->count && !hash_equal(profile->tallies[*index].key, tally.key))
        ++*index;
    bool failed = tally.label.failed || tally.result.failed;
    if (*index == profile->count && !failed) {
        profile->tallies[profile->count++] = tally;
        return SINTER_OK;
    }
    text_free(&tally.label);
    text_free(&tally.result);
    return failed ? SINTER_NO_MEMORY : SINTER_OK;
}

sinter_status profile_add_plan(struct profile *profile, const sinter_device *device, const struct graph *graph,
                               struct plan *plan) {
    plan->profiled = allocate((size_t)plan->schedule.count, sizeof *plan->profiled);
    if (!plan->profiled)
        return SINTER_NO_MEMORY;
    for (int g = 0; g < plan->schedule.count; g++) {
        const struct group *group = &plan->schedule.groups[g];
        const struct layout *result = &graph->nodes[group->nodes[group->node_count - 1]].layout;
        TRY(find_tally(profile, device, plan->labels[g], result, &plan->profiled[g].tally));
        plan->profiled[g].bytes = group_bytes(group, graph);
    }
    return SINTER_OK;
}

void profile_add_run(struct profile *profile, const struct plan *plan, const struct span *spans) {
    profile->runs++;
    for (int g = 0; g < plan->schedule.count; g++) {
        struct tally *tally = &profile->tallies[plan->profiled[g].tally];
        tally->calls++;
        tally->seconds += spans[g].end - spans[g].start;
        tally->bytes += (double)plan->profiled[g].bytes;
    }
}

void profile_forget_runs(struct profile *profile) {
    *profile = (struct profile){.tallies = profile->tallies, .count = profile->count, .capacity = profile->capacity};
    for (struct tally *tally = profile->tallies; tally < profile->tallies + profile->count; tally++)
        tally->seconds = tally->bytes = (double)(tally->calls = 0);
}

static int slowest_first(const void *a, const void *b) {
    double x = ((const struct tally *)a)->seconds, y = ((const struct tally *)b)->seconds;
    return (x < y) - (x > y);
}

static void tally_as_text(const struct tally *tally, double total, struct text *text) {
    bool timed = tally->seconds > 0;
    text_printf(text, "%5.1f%% %10.3f %7" PRId64 " %10.2f %8.1f  %-8s %-24s ", timed ? 100 * tally->seconds / total : 0,
                tally->seconds * 1e3, tally->calls, tally->seconds * 1e6 / (double)tally->calls,
                timed ? tally->bytes / tally->seconds / 1e9 : 0, tally->device->info.name, tally->result.data);
    text_add_escaped(text, AS_TEXT, tally->label.data);
    text_add(text, "\n");
}

static int64_t nanoseconds(double seconds) {
    return llround(fmax(seconds, 0) * 1e9);
}

static void tally_as_json(const struct tally *tally, bool first, struct text *text) {
    text_printf(text,
                "%s\n  {\"device\": \"%s\", \"calls\": %" PRId64 ", \"nanoseconds\": %" PRId64
                ", \"bytes\": %.0f, \"result\": \"%s\", \"group\": ",
                first ? "" : ",", tally->device->info.name, tally->calls, nanoseconds(tally->seconds), tally->bytes,
                tally->result.data);
    text_add_quoted(text, AS_JSON, tally->label.data);
    text_add(text, "}");
}

void profile_summarise(const struct profile *profile, enum notation notation, struct text *text) {
    struct tally *sorted = allocate((size_t)profile->count, sizeof *sorted);
    text->failed |= !sorted;
    if (!sorted)
        return;
    int count = 0;
    double total = 0;
    for (int i = 0; i < profile->count; i++) {
        total += profile->tallies[i].seconds;
        if (profile->tallies[i].calls)
            sorted[count++] = profile->tallies[i];
    }
    qsort(sorted, (size_t)count, sizeof *sorted, slowest_first);
    if (notation == AS_JSON)
        text_printf(text, "{\"runs\": %" PRId64 ", \"groups\": [", profile->runs);
    else
        text_printf(
            text, "sinter: profile: %" PRId64 " graph runs, %.3f ms in groups\n%6s %10s %7s %10s %8s  %-8s %-24s %s\n",
            profile->runs, total * 1e3, "share", "total ms", "calls", "mean us", "GB/s", "device", "last result",
            "group");
    for (int i = 0; i < count; i++) {
        if (notation == AS_JSON)
            tally_as_json(&sorted[i], i == 0, text);
        else
            tally_as_text(&sorted[i], total, text);
    }
    text_add(text, notation == AS_JSON ? "\n]}\n" : "");
    free(sorted);
}

static int find_track(struct profile *profile, const sinter_device *device, struct text *text) {
    int track = 0;
    while (track < profile->track_count && profile->tracks[track].device != device)
        track++;
    if (track == profile->track_count) {
        profile->tracks[profile->track_count++].device = device;
        text_printf(
            text,
            "%s\n{\"ph\": \"M\", \"name\": \"thread_name\", \"pid\": 1, \"tid\": %d, \"args\": {\"name\": \"%s\"}}",
            track ? "," : "[", track + 1, device->info.name);
    }
    return track;
}

// Leaves the event's arguments open. Times are in microseconds.
static void start_event(struct text *text, int track, const char *name, double start, double end) {
    int64_t first = nanoseconds(start), length = max64(nanoseconds(end) - first, 0);
    text_printf(text,
                ",\n{\"ph\": \"X\", \"pid\": 1, \"tid\": %d, \"ts\": %" PRId64 ".%03d, \"dur\": %" PRId64
                ".%03d, \"name\": ",
                track + 1, first / 1000, (int)(first % 1000), length / 1000, (int)(length % 1000));
    text_add_quoted(text, AS_JSON, name);
    text_add(text, ", \"args\": {");
}

void profile_trace_run(struct profile *profile, const sinter_device *device, const struct plan *plan,
                       const struct span *spans, double started, struct text *text) {
    int count = plan->schedule.count;
    if (!profile->track_count)
        profile->origin = started;
    int track = find_track(profile, device, text);
    // The two clocks differ, and events on a track must not overlap.
    double start = fmax(started - profile->origin, profile->tracks[track].end);
    profile->tracks[track].end = start + spans[count - 1].end;
    start_event(text, track, "graph", start, profile->tracks[track].end);
    text_printf(text, "\"groups\": %d, \"launches\": %d}}", count, plan->launch_count);
    for (int g = 0; g < count; g++) {
        start_event(text, track, plan->labels[g], start + spans[g].start, start + spans[g].end);
        text_printf(text, "\"group\": %d, \"bytes\": %" PRId64 ", \"result\": \"%s\"}}", g, plan->profiled[g].bytes,
                    profile->tallies[plan->profiled[g].tally].result.data);
    }
}

void profile_end_trace(const struct profile *profile, struct text *text) {
    text_add(text, profile->track_count ? "\n]\n" : "[]\n");
}
