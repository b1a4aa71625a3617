#include "backend/execute.h"

#include "backend/failure.h"
#include "backend/read_ahead.h"

#include <stdlib.h>

static int launches_of(const sinter_device *device, const struct plan *plan) {
    return device->driver->lower ? plan->launch_count : plan->schedule.count;
}

void plan_count_run(sinter_device *device, struct plan *plan) {
    plan->last_use = ++device->clock;
    plan->runs++;
    device->counters.launches += launches_of(device, plan);
}

sinter_status plan_run(sinter_device *device, struct plan *plan) {
    plan->last_use = ++device->clock;
    if (!launches_of(device, plan))
        return SINTER_OK;
    device->last_started = plan;
    read_ahead_cancel(device);
    sinter_status status = device->driver->run(device, plan);
    if (status == SINTER_OK)
        read_ahead_start(device, plan);
    plan_count_run(device, plan);
    return status;
}

sinter_status plan_run_group(sinter_device *device, const struct plan *plan, int group) {
    struct plan part = {.schedule = plan->schedule, .labels = plan->labels, .launches = plan->launches};
    for (int i = 0; i < plan->launch_count; i++) {
        part.launches += plan->launches[i].group < group;
        part.launch_count += plan->launches[i].group == group;
    }
    if (!device->driver->lower)
        part = (struct plan){.schedule = {.groups = &plan->schedule.groups[group], .count = 1},
                             .labels = &plan->labels[group]};
    device->last_started = NULL;
    read_ahead_cancel(device);
    sinter_status status = launches_of(device, &part) ? device->driver->run(device, &part) : SINTER_OK;
    if (status == SINTER_OK)
        status = device->driver->wait(device);
    if (status != SINTER_OK) {
        note_failure(device, FAIL(status, "%s (in %s)", sinter_last_error(), plan->labels[group]));
        wait_for_idle(device);
    }
    if (part.recording)
        device->driver->discard(device, part.recording);
    return status;
}

static sinter_status time_on_host(sinter_device *device, const struct plan *plan, struct span *spans) {
    double origin = os_seconds();
    for (int g = 0; g < plan->schedule.count; g++) {
        TRY(plan_run_group(device, plan, g));
        spans[g] = (struct span){g ? spans[g - 1].end : 0, os_seconds() - origin};
    }
    return SINTER_OK;
}

static sinter_status time_on_gpu(sinter_device *device, struct plan *plan, struct span *spans) {
    struct span *launches = allocate((size_t)plan->launch_count, sizeof *launches);
    if (!launches)
        return SINTER_NO_MEMORY;
    device->last_started = plan;
    read_ahead_cancel(device);
    sinter_status status = plan->launch_count ? device->driver->run_timed(device, plan, launches) : SINTER_OK;
    for (int g = 0, i = 0; g < plan->schedule.count; g++) {
        spans[g].start = spans[g].end = g ? spans[g - 1].end : 0;
        for (int first = i; i < plan->launch_count && plan->launches[i].group == g; i++)
            spans[g] = (struct span){launches[first].start, launches[i].end};
    }
    free(launches);
    return status;
}

sinter_status plan_run_timed(sinter_device *device, struct plan *plan, struct span *spans) {
    plan_count_run(device, plan);
    return device->driver->lower ? time_on_gpu(device, plan, spans) : time_on_host(device, plan, spans);
}

sinter_status plan_run_once(sinter_device *device, const char *label, launch_emitter emit, void *context) {
    struct plan plan = {.labels = (char **)&label};
    sinter_status status = launches_emit(device, &plan, emit, context, false);
    if (status == SINTER_OK)
        status = plan_run(device, &plan);
    if (status == SINTER_OK)
        status = device->driver->wait(device);
    note_failure(device, status);
    launches_free(device, &plan);
    return status;
}
