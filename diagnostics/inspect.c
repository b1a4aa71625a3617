#include "diagnostics/inspect.h"

#include "backend/execute.h"
#include "backend/observer.h"
#include "diagnostics/check.h"
#include "diagnostics/explain.h"
#include "diagnostics/output.h"
#include "diagnostics/profile.h"
#include "diagnostics/rewrite_check.h"
#include "fusion/rewrite.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

// The settings are fixed once `ready`. The lock guards what all devices add to: the files, profile and findings.
static struct {
    os_mutex lock;
    atomic_bool ready;
    bool has_handlers, check_once;
    struct observer observer;
    struct output explanations, table, trace, verdict;
    struct profile profile;
    struct findings findings;
} inspection = {.lock = OS_MUTEX_INIT};

static void close_outputs(void) {
    output_close(&inspection.explanations);
    output_close(&inspection.table);
    output_close(&inspection.trace);
}

// The files are closed, as a later exit handler may still compute.
static void write_summaries(void) {
    struct text text = {0};
    os_lock(&inspection.lock);
    profile_summarise(&inspection.profile, inspection.table.notation, &text);
    output_deliver(&inspection.table, &text);
    profile_end_trace(&inspection.profile, &text);
    output_deliver(&inspection.trace, &text);
    findings_summarise(&inspection.findings, &text);
    output_deliver(&inspection.verdict, &text);
    close_outputs();
    os_unlock(&inspection.lock);
}

// A child that computes reports its own work, in its own files.
static void start_afresh_in_child(void) {
    close_outputs();
    output_close(&inspection.verdict);
    // Another thread may have left the profile half changed, and then the child reports nothing.
    inspection.observer = (struct observer){0};
    inspection.ready = os_recover_lock(&inspection.lock);
    if (inspection.ready)
        inspection.profile = (struct profile){0};
    profile_forget_runs(&inspection.profile);
    inspection.findings = (struct findings){0};
}

static bool is_profiling(void) {
    return inspection.table.wanted || inspection.trace.wanted;
}

static sinter_status explain_launches(sinter_device *device, const struct graph *graph, const struct plan *plan) {
    if (!inspection.explanations.wanted)
        return SINTER_OK;
    char title[64];
    struct text text = {0};
    struct schedule unplaced;
    (void)snprintf(title, sizeof title, "plan %" PRId64 " on %s", device->counters.plans, device->info.name);
    TRY(fuse(graph, plan->fusion, plan->schedule.norm_columns, &unplaced));
    os_lock(&inspection.lock);
    sinter_status status =
        explain(&(struct explanation){title, &unplaced, plan->fusion, plan->launches, plan->launch_count},
                inspection.explanations.notation, &text);
    output_deliver(&inspection.explanations, &text);
    os_unlock(&inspection.lock);
    schedule_free(&unplaced);
    return status;
}

static sinter_status inspect_plan(sinter_device *device, struct plan *plan) {
    os_lock(&inspection.lock);
    sinter_status status =
        is_profiling() ? profile_add_plan(&inspection.profile, device, &plan->schedule.graph, plan) : SINTER_OK;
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
        if (inspection.trace.wanted)
            profile_trace_run(&inspection.profile, device, plan, spans, started, &events);
        output_deliver(&inspection.trace, &events);
        os_unlock(&inspection.lock);
    }
    free(spans);
    return status;
}

// At once, as the host may not live to write a summary.
static void report_first_fault(const struct findings *findings) {
    const char *path = os_variable(FAULT_MARK_VARIABLE);
    log_always("check: first difference: %s", findings->first);
    if (path && path[0] && !os_replace_file(path, NULL, 0))
        log_always(FAULT_MARK_VARIABLE ": cannot write %s", path);
}

static sinter_status run_checked(sinter_device *device, const struct graph *graph, struct plan *plan) {
    struct findings findings = {0};
    sinter_status status = plan->fusion ? check_rewrites(graph, rewrite, &findings) : SINTER_OK;
    if (status == SINTER_OK)
        status = check_run(device, graph, plan, &findings);
    os_lock(&inspection.lock);
    if (has_fault(&findings) && !has_fault(&inspection.findings))
        report_first_fault(&findings);
    findings_add(&inspection.findings, &findings);
    os_unlock(&inspection.lock);
    return status;
}

static sinter_status inspect_run(sinter_device *device, const struct graph *graph, struct plan *plan) {
    if (inspection.verdict.wanted && !(inspection.check_once && plan->runs))
        return run_checked(device, graph, plan);
    return plan->profiled && plan->schedule.count ? run_profiled(device, plan) : plan_run(device, plan);
}

static void read_settings(void) {
    inspection.check_once = setting_is("SINTER_CHECK", "once");
    inspection.verdict = output_on_stderr("SINTER_CHECK");
    inspection.explanations = output_open("SINTER_EXPLAIN");
    inspection.table = output_open("SINTER_PROFILE");
    inspection.trace = output_open("SINTER_TRACE");
    inspection.observer = (struct observer){0};
    if (!inspection.verdict.wanted && !inspection.explanations.wanted && !is_profiling())
        return;
    inspection.observer = (struct observer){inspection.verdict.wanted, inspect_plan, explain_launches, inspect_run};
    if (!inspection.has_handlers && (atexit(write_summaries) != 0 || !os_on_fork(start_afresh_in_child)))
        log_always("no summary can be written at exit");
    inspection.has_handlers = true;
}

const struct observer *observer_of(const sinter_device *device) {
    if (!device->users)
        return NULL;
    if (!inspection.ready) {
        os_lock(&inspection.lock);
        if (!inspection.ready)
            read_settings();
        inspection.ready = true;
        os_unlock(&inspection.lock);
    }
    return inspection.observer.run ? &inspection.observer : NULL;
}
