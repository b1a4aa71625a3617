// Chooses the addresses of a scene's tensors.
#ifndef SINTER_HOMES_H
#define SINTER_HOMES_H

#include "backend/driver.h"
#include "harness/scene.h"

// A host keeps weights and caches in one buffer, and inputs and results in another, which is transient.
enum pool { POOL_LASTING, POOL_TRANSIENT, POOL_COUNT };

enum placement {
    PLACE_APART,   // as Sinter's API does: kept roots lie between guards, and other results have no home
    PLACE_RECYCLED // as ggml's allocator does: every result has a home, which is reused after its last reader
};

enum { NO_POOL = -1 };

struct home {
    int pool;
    int64_t offset, bytes;
};

struct homes {
    struct home *of; // for each node; NO_POOL unless it is a root with a home
    int64_t pool_bytes[POOL_COUNT];
};

// The caller frees `homes->of`.
sinter_status homes_choose(const struct scene *scene, enum placement placement, struct homes *homes);
bool homes_overlap(const struct home *a, const struct home *b);
// Appends a copy of the scene's nodes, at home in copy number `copy` of each pool.
sinter_status homes_apply(const struct scene *scene, const struct homes *homes, struct buffer *const pools[POOL_COUNT],
                          int copy, struct graph *graph);

// A scene's groups, over buffers that have no memory: the pass only compares addresses, so it needs no device.
struct fused_scene {
    struct buffer pools[POOL_COUNT];
    struct schedule schedule;
};
// The caller frees the schedule, even on failure.
sinter_status fuse_scene(struct fused_scene *fused, const struct scene *scene, enum placement placement, bool fusion);

#endif
