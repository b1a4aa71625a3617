// Times a scene on a device.
#ifndef SINTER_TIMING_H
#define SINTER_TIMING_H

#include "harness/trial.h"

// Sorts the samples.
double median(double *samples, int count);
// The median time of the work that `start` sends to the device, from about half a second of samples.
// Short work is sent several times for each sample, so that waiting for the device does not count.
sinter_status median_seconds(sinter_device *device, sinter_status (*start)(void *context), void *context,
                             double *seconds);

// A trial that is run again and again, as a host repeats a graph.
struct repeated_trial {
    struct trial trial;
    uint64_t uid;
    bool fusion;
};
// Loads it and runs it until it is compiled, packed and recorded. Close its trial even on failure.
sinter_status repeated_open(struct repeated_trial *run, sinter_device *device, const struct scene *scene,
                            const struct truth *truth, bool fusion, int copies);
sinter_status repeated_start(void *repeated_trial);

// The median time of one run, within a graph of copies whose memory together is several times any cache.
// Copies are fewer where that would take too long, since a cache then matters little.
sinter_status time_on_device(sinter_device *device, const struct scene *scene, const struct truth *truth, bool fusion,
                             double *seconds);

// The least that a run moves: its leaves and kept results, once each.
int64_t scene_bytes(const struct scene *scene);
// The multiplications and additions of its products and attention, masked or not.
double scene_flops(const struct scene *scene);

#endif
