// Runs a scene on a device, to check it or to time it.
#ifndef SINTER_TRIAL_H
#define SINTER_TRIAL_H

#include "backend/device.h"
#include "harness/homes.h"
#include "harness/verdict.h"

// A scene in a device's memory.
struct trial {
    sinter_device *device;
    const struct scene *scene;
    struct homes homes;
    struct buffer *pools[POOL_COUNT];
    struct graph graph;
    int copies; // of the scene in the graph, each with memory of its own
};

// Close it even on failure.
sinter_status trial_open(struct trial *trial, sinter_device *device, const struct scene *scene,
                         enum placement placement, int copies);
void trial_close(struct trial *trial);
// Writes the inputs, and poison everywhere else.
sinter_status trial_load(struct trial *trial, const struct truth *truth);

// False, with a message, if the scene is too large for the device or the host.
bool scene_fits(const struct scene *scene, sinter_device *device);
// Counts the fused groups, and checks what the scene expects of them.
sinter_status check_fusion(const struct scene *scene, int *groups);
// Checks the results, that every run gives the same bits from one plan, and that no other byte changes.
sinter_status check_on_device(sinter_device *device, const struct scene *scene, const struct truth *truth,
                              enum placement placement, bool fusion, double *worst_error);

#endif
