#include "kernels/target.h"

const struct thresholds default_thresholds = {
    .short_row = 1024, .long_row = 8192, .min_split_depth = 256, .min_split_keys = 256, .short_cache = 512};

int fitting_threads(const struct target *target, int wanted) {
    while (wanted > target->max_threads)
        wanted /= 2;
    return wanted;
}

int shared_budget(const struct target *target, int blocks) {
    enum { GRAIN = 256 };
    const struct sm_limits *sm = &target->sm;
    if (!sm->shared_bytes)
        return target->shared_bytes;
    return (int)min64(target->shared_bytes, sm->shared_bytes / blocks / GRAIN * GRAIN - sm->reserved_bytes);
}

int occupancy(const struct target *target, int threads, int shared_bytes, int wanted) {
    while (wanted > 1 && (shared_bytes > shared_budget(target, wanted) ||
                          (target->sm.threads && wanted * threads > target->sm.threads)))
        wanted--;
    return wanted;
}
