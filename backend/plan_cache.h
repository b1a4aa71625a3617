// A device's plans, found by their graphs or by uid. Everything here expects the device's lock to be held.
#ifndef SINTER_PLAN_CACHE_H
#define SINTER_PLAN_CACHE_H

#include "backend/driver.h"

enum { MAX_PLANS = 1024 }; // a model with experts on the host has several slices for each layer, and copies of those

// The plan of an equal graph, which then has this uid; or NULL. Names are not compared.
struct plan *plans_find(sinter_device *device, const struct graph *graph, uint64_t uid, bool fusion);
struct plan *plans_find_uid(const sinter_device *device, uint64_t uid, bool fusion);
// Takes the plan, even on failure, and evicts the least recently used if there are too many.
sinter_status plans_add(sinter_device *device, struct plan *plan, const struct graph *graph, uint64_t uid, bool fusion);
// Those that use this buffer, or all of them if it is NULL.
void plans_drop(sinter_device *device, const struct buffer *buffer);
// Lets the plans that use a buffer outlive a move of its memory, by discarding their recordings.
void plans_unbind(sinter_device *device, const struct buffer *buffer);
// No uid then finds the plans that use the buffer until their keys have matched again. False if there are none.
bool plans_park(sinter_device *device, const struct buffer *buffer);

#endif
