// A device's memory for temporaries and scratch. Plans share it, as they never run at the same time. It is a chain of
// buffers, each no larger than the device allows. Everything here expects the device's lock to be held.
#ifndef SINTER_ARENA_H
#define SINTER_ARENA_H

#include "backend/driver.h"

// Buffer `index` of the chain, which is added without memory if it is new. NULL if host memory runs out.
struct buffer *arena_buffer(struct buffer *arena, int index);
bool is_in_arena(const struct buffer *buffer);
int64_t arena_size(const sinter_device *device);

// Puts the launches' scratch after the plan's placed values, and grows the arena to hold both. Other plans that use a
// buffer that grows are dropped.
sinter_status arena_accommodate(sinter_device *device, struct plan *plan, int64_t *bytes);
// Drops every plan, and leaves one buffer without memory.
void arena_release(sinter_device *device);

#endif
