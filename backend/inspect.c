#include "backend/inspect.h"

#include "backend/check.h"
#include "backend/explain.h"
#include "backend/plan.h"
#include "backend/profile.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct output {
    FILE *file; // NULL unless it was asked for
    enum notation notation;
};

// The settings are fixed once `ready`. The lock guards what all devices add to: the files, profile and findings.
static struct {
    os_mutex lock;
    atomic_bool ready;
    long process; // that read the settings, and will write the summaries
    struct output explanations, table, trace;
    bool check, check_once;
    struct profile profile;
    struct findings findings;
} inspection = {.lock = OS_MUTEX_INIT};

static struct output open_output(const char *variable) {
    const char *path = getenv(variable);
    if (!path || read_setting(variable) != SETTING_OTHER)
        return (struct output){switch_is_on(variable, false) ? stderr : NULL, AS_TEXT};
    const char *ending = strrchr(path, '.') ? strrchr(path, '.') : "";
    struct output output = {fopen(path, "we"), strcmp(ending, ".json") == 0  ? AS_JSON
                                               : strcmp(ending, ".dot") == 0 ? AS_DOT
                                                                             : AS_TEXT};
    if (!output.file)
        (void)fprintf(stderr, "sinter: %s: cannot write %s: %s\n", variable, path, strerror(errno));
    return output;
}

// Flushes, as hosts often end without running their exit handlers. Frees the text.
static void deliver(FILE *file, struct text *text) {
    static bool warned;
    bool written = !file || (!text->failed && os_write(fileno(file), text->data, text->length));
    if (!written && !warned)
        (void)fprintf(stderr, "sinter: a report is incomplete: %s\n", strerror(text->failed ? ENOMEM : errno));
    warned |= !written;
    text_free(text);
}

static void write_summaries(void) {
    if (os_process_id() != inspection.process)
        return;
    struct text text = {0};
    os_lock(&inspection.lock);
    profile_summarise(&inspection.profile, inspection.table.notation, &text);
    deliver(inspection.table.file, &text);
    profile_end_trace(&inspection.profile, &text);
    deliver(inspection.trace.file, &text);
    findings_summarise(&inspection.findings, &text);
    deliver(inspection.check ? stderr : NULL, &text);
    inspection.trace.file = NULL; // a later exit handler may still compute
    os_unlock(&inspection.lock);
}

static void read_settings(void) {
    if (inspection.ready)
        return;
    os_lock(&inspection.lock);
    if (!inspection.ready) {
        const char *check = getenv("SINTER_CHECK");
        inspection.check = switch_is_on("SINTER_CHECK", false);
        inspection.check_once = check && strcmp(check, "once") == 0;
        inspection.explanations = open_output("SINTER_EXPLAIN");
        inspection.table = open_output("SINTER_PROFILE");
        inspection.trace = open_output("SINTER_TRACE");
        inspection.process = os_process_id();
        if ((inspection.check || inspection.table.file || inspection.trace.file) && atexit(write_summaries) != 0)
            (void)fputs("sinter: no summary can be written at exit\n", stderr);
    }
    inspection.ready = true;
    os_unlock(&inspection.lock);
}

bool inspection_needs_graphs(void) {
    read_settings();
    return inspection.check;
}

static sinter_status explain_plan(const sinter_device *device, const struct graph *graph, const struct plan *plan) {
    char title[64];
    struct text text = {0};
    (void)snprintf(title, sizeof title, "plan %" PRId64 " on %s", device->counters.plans, device->info.name);
    sinter_status status = explain(&(struct explanation){title, graph, &plan->schedule, plan->fusion},
                                   inspection.explanations.notation, &text);
    deliver(inspection.explanations.file, &text);
    return status;
}

sinter_status inspect_plan(sinter_device *device, const struct graph *graph, struct plan *plan) {
    read_settings();
    bool profiling = inspection.table.file || inspection.trace.file;
    if (!(profiling || inspection.explanations.file) || !device->users)
        return SINTER_OK;
    os_lock(&inspection.lock);
    sinter_status status = inspection.explanations.file ? explain_plan(device, graph, plan) : SINTER_OK;
    if (status == SINTER_OK && profiling)
        status = profile_add_plan(&inspection.profile, device, graph, plan);
    os_unlock(&inspection.lock);
    return status;
}

static sinter_status run_profiled(sinter_device *device, struct plan *plan) {
    struct span *spans = allocate((size_t)plan->schedule.count, sizeof *spans);
    double started = os_seconds();
    sinter_status status = spans ? plan_run_timed(device, plan, spans) : SINTER_NO_MEMORY;
    if (status == SINTER_OK) {
        struct text events = {0};
        os_lock(&inspection.lock);
        profile_add_run(&inspection.profile, plan, spans);
        if (inspection.trace.file)
            profile_trace_run(&inspection.profile, device, plan, spans, started, &events);
        deliver(inspection.trace.file, &events);
        os_unlock(&inspection.lock);
    }
    free(spans);
    return status;
}

// At once, as the host may not live to write a summary.
static void leave_fault_mark(void) {
    const char *path = getenv(FAULT_MARK_VARIABLE);
    if (path && path[0] && !os_replace_file(path, NULL, 0))
        (void)fprintf(stderr, "sinter: " FAULT_MARK_VARIABLE ": cannot write %s\n", path);
}

static sinter_status run_checked(sinter_device *device, const struct graph *graph, struct plan *plan) {
    struct findings findings = {0};
    sinter_status status = check_run(device, graph, plan, &findings);
    os_lock(&inspection.lock);
    if (findings.differing && !inspection.findings.differing) {
        (void)fprintf(stderr, "sinter: check: first difference: %s\n", findings.first);
        leave_fault_mark();
    }
    findings_add(&inspection.findings, &findings);
    os_unlock(&inspection.lock);
    return status;
}

sinter_status inspect_run(sinter_device *device, const struct graph *graph, struct plan *plan) {
    if (inspection.check && device->users && !(inspection.check_once && plan->runs))
        return run_checked(device, graph, plan);
    return plan->profiled && plan->schedule.count ? run_profiled(device, plan) : plan_run(device, plan);
}
