// From a graph to the problems that it poses on a device, and from a problem back to a graph.
#ifndef SINTER_BENCH_PROBLEMS_H
#define SINTER_BENCH_PROBLEMS_H

#include "harness/homes.h"

// Each once, in the order in which they were met. Free the list.
struct problems {
    struct problem *list;
    int count, capacity;
};

bool same_problem(const struct problem *a, const struct problem *b);
sinter_status problems_add(struct problems *problems, struct problem problem);
// Adds those of a scene. Nothing is compiled, and the device's memory is not used.
sinter_status problems_of_scene(struct problems *problems, const sinter_device *device, const struct scene *scene);
// Adds those of a product or attention of these sizes, which need not be rounded as a problem's are.
sinter_status problems_of_shape(struct problems *problems, const sinter_device *device, struct problem shape);

// Makes the scene one product or attention, its last node, that poses the problem on this device.
// SINTER_UNSUPPORTED if none is found. Free the scene's graph even on failure.
sinter_status pose_problem(struct scene *scene, const sinter_device *device, const struct problem *problem);

#endif
