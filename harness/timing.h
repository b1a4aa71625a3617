// Times a scene on a device.
#ifndef SINTER_TIMING_H
#define SINTER_TIMING_H

#include "harness/trial.h"

struct timing {
    double seconds; // the median
    double spread;  // the distance between the quartiles, over the median
    int64_t launches;
};

// Sorts the samples. Leaves the launches at zero.
struct timing timing_of(double *samples, int count);
// The time of the work that `start` sends to the device, from about a quarter of a second of samples.
// Short work is sent several times for each sample, so that waiting for the device does not count.
sinter_status time_work(sinter_device *device, sinter_status (*start)(void *context), void *context,
                        struct timing *timing);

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
// Plans it afresh, and gives the time of one of its copies, from about so many seconds of samples.
sinter_status repeated_time(struct repeated_trial *run, double seconds, struct timing *timing);
// How many copies time_scene takes of a scene that runs for so many seconds.
int copies_past_cache(const sinter_device *device, const struct scene *scene, double seconds);

// The time of one run, within a graph of copies whose memory together is several times any cache.
// Copies are fewer where that would take too long, since a cache then matters little.
sinter_status time_scene(sinter_device *device, const struct scene *scene, const struct truth *truth, bool fusion,
                         struct timing *timing);
// The same for both, sampled in turn and in the same memory, so that a machine's changes of speed fall on both alike.
sinter_status time_unfused_and_fused(sinter_device *device, const struct scene *scene, const struct truth *truth,
                                     struct timing *unfused, struct timing *fused);
// The median of time_scene.
sinter_status time_on_device(sinter_device *device, const struct scene *scene, const struct truth *truth, bool fusion,
                             double *seconds);

// The least that a run moves: its leaves and kept results, once each.
int64_t scene_bytes(const struct scene *scene);
// The multiplications and additions of its products, convolutions and attention, masked or not.
double scene_flops(const struct scene *scene);

#endif
