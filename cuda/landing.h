// A card's second queue, for large transfers into it. While kernels run, the bytes land in a zone of their own, which
// no kernel can be using. The main queue then moves them to their place, so every call still takes effect in order.
#ifndef SINTER_CUDA_LANDING_H
#define SINTER_CUDA_LANDING_H

#include "cuda/library.h"

// All three are called between cuda_enter() and cuda_leave().
// Gives where the caller is to send `size` bytes, on the landing's stream, or 0 if they should take the main queue.
sinter_status landing_reserve(sinter_device *device, int64_t size, uint64_t *address);
// Records `arrived` after that transfer, and has the main queue move it.
sinter_status landing_deliver(sinter_device *device, uint64_t to, uint64_t landed, int64_t size);
void landing_close(struct landing *landing);

#endif
