// whisper.cpp copies each step's keys and values to a new place in its cache, and attends to just the cells in use, so
// no two of its graphs are alike. Restated as llama.cpp would build them, they all share one plan: the copies become
// SET_ROWS, and the keys are padded under a longer mask.
#ifndef SINTER_GROWING_CACHE_H
#define SINTER_GROWING_CACHE_H

#include "backend/device.h"

// Starts zeroed, and keeps its memory from one graph to the next.
struct growing_cache {
    struct graph steady, padding;
    struct twin *twins;
    int32_t *ids;
    int twin_capacity, id_count, id_capacity;
    struct buffer *room; // for the longer mask and the ids
};

// True if the first attention under a mask reads keys that the graph has appended to a cache with CPY.
bool cache_grows(const struct graph *graph);
// As device_compute(), for such a graph.
sinter_status growing_cache_compute(struct growing_cache *cache, sinter_device *device, const struct graph *graph,
                                    bool fusion);
void growing_cache_free(struct growing_cache *cache);

// The cells from the first of a view of keys or values to the end of its root.
int64_t cells_to_the_end(const struct graph *graph, const struct node *view);

#endif
