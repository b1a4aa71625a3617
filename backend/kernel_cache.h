// Compiled kernels, kept in memory and on disk. Both caches are bounded.
#ifndef SINTER_KERNEL_CACHE_H
#define SINTER_KERNEL_CACHE_H

#include "backend/driver.h"

struct pending_kernel;

// The kernels that one plan lacks, gathered so that they compile in parallel.
struct kernel_batch {
    sinter_device *device;
    bool unlocks; // the device's lock is let go while the kernels are compiled or read from disk
    struct pending_kernel *pending;
    int count, capacity;
    int oversized_threads; // the block size that a compiled kernel could not take
};

// Sets the launch's kernel and counts it as a user. The kernel can run once the batch is built.
sinter_status kernel_request(struct kernel_batch *batch, struct launch *launch, struct recipe recipe);
sinter_status kernel_batch_build(struct kernel_batch *batch);
// Forgets the kernels that were not built and have no users left.
void kernel_batch_end(struct kernel_batch *batch);
// Unloads the least recently requested kernels that no plan uses, until at most `keep` are left.
void kernels_trim(sinter_device *device, int keep);

#endif
