#include "backend/failure.h"

#include <stdio.h>

// Work is asynchronous, so the call that meets a failure is seldom the one that caused it.
static void name_last_started(const struct plan *plan) {
    if (!plan)
        return;
    int last = plan->schedule.count - 1;
    set_message("%s (last started: %s%s%s)", sinter_last_error(), plan->labels[0], last > 0 ? " ... " : "",
                last > 0 ? plan->labels[last] : "");
}

sinter_status note_failure(sinter_device *device, sinter_status status) {
    if (status == SINTER_DEVICE_FAILED && device->failure == SINTER_OK) {
        device->failure = status;
        name_last_started(device->last_started);
        (void)snprintf(device->failure_message, sizeof device->failure_message, "%s", sinter_last_error());
    }
    return status;
}

void wait_for_idle(sinter_device *device) {
    if (device->failure == SINTER_OK)
        note_failure(device, device->driver->wait(device));
}
