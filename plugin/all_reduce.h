// The sums of ggml's tensor parallelism. Whatever is declined here, its meta back end does with copies and additions.
#ifndef SINTER_PLUGIN_ALL_REDUCE_H
#define SINTER_PLUGIN_ALL_REDUCE_H

#include "plugin/port.h"

// Null declines. The streams may belong to any back end.
void *all_reduce_open(struct host_backend *const *streams, size_t count);
// Takes a tensor for each stream. One that is not to be computed counts as zeros.
bool all_reduce_tensors(void *context, const struct host_tensor *const *tensors);
void all_reduce_close(void *context);

#endif
