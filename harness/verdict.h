// What a scene should compute, and how a device's results are judged against that.
#ifndef SINTER_VERDICT_H
#define SINTER_VERDICT_H

#include "harness/scene.h"

// NaN in every float type and block scale, and -1 as an integer.
enum { POISON = 0xff };

struct limit {
    double overall; // the sum of squared differences over the sum of squares
    double single;  // the largest difference over the largest value; 0 for no limit
};

// Each array has an entry for every node, of which the roots' are used.
struct truth {
    const struct graph *graph;
    uint8_t **before; // the leaves' first contents
    uint8_t **after;  // the reference's results. A leaf that nothing writes has the same memory as before
    struct limit *limits;
    bool for_any_device; // the limits are not tightened to what a device narrows
};

// Fills the inputs, runs the reference, and checks it against the scene's worked answers. Free it even on failure.
sinter_status truth_find(struct truth *truth, const struct scene *scene, uint64_t seed);
// The first step of that: the results are still poison, for the caller to compute, and there are no limits.
sinter_status truth_start(struct truth *truth, const struct scene *scene, uint64_t seed);
void truth_free(struct truth *truth);
// The host memory that truth_find() and one device's results take.
int64_t truth_bytes(const struct scene *scene);

bool root_is_written(const struct graph *graph, int root);
// Judges a device's bytes for one root, and raises `worst` to its error. Elements that no node writes must be
// unchanged.
sinter_status truth_judge(const struct truth *truth, int root, const uint8_t *bytes, double *worst);

// Fails with the node's description before the message.
sinter_status blame_node(const struct graph *graph, int node, const char *format, ...) PRINTF_LIKE(3);

#endif
