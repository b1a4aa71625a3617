// Compiles, into the disk cache, the kernels that a language model will need for other batches and longer contexts.
// A wrong guess wastes a compilation, and cannot change a result.
#ifndef SINTER_FORECAST_H
#define SINTER_FORECAST_H

#include "backend/driver.h"

// On or off. Unset, it is on for real GPUs whose compiler can be detached from the host. A software device computes on
// the cores that would compile.
#define AHEAD_VARIABLE "SINTER_COMPILE_AHEAD"

// The largest batch that the host has made room for.
struct batch_limits {
    int64_t tokens, sequences;
};

// Starts a forecast in the background from a graph that has just been computed, unless it is no step of a language
// model or one like it has been seen. The device's lock must not be held.
void forecast_from(sinter_device *device, const struct graph *graph, bool fusion, struct batch_limits limits);
// Ends all forecasts for good as the process exits. Call it early, on the main thread if possible.
void forecasts_watch_for_exit(void);
// Drops the device's forecasts, and waits for the kernels that are being compiled for them.
void forecasts_cancel(const sinter_device *device);
// For a forked child, which has no background thread.
void forecasts_forget(void);

#endif
