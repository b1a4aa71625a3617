// Hosts free a compute buffer and later build the same graph in another. So a freed buffer's record is parked with its
// plans, and the next buffer of that size takes it over. Everything here expects the device's lock to be held.
#ifndef SINTER_PARKING_H
#define SINTER_PARKING_H

#include "backend/driver.h"

// Frees the buffer's memory, its record and its plans.
void buffer_discard(struct buffer *buffer);
// The same, but parks the record and the plans if they could serve again.
void buffer_retire(struct buffer *buffer);
// A record without memory for a buffer of this size, or NULL if the host has no memory left. Its address is 0, or
// the one that its plans were recorded for.
struct buffer *buffer_record(sinter_device *device, int64_t size);
// Frees all but the latest `kept` records, with their plans.
void trim_parked(sinter_device *device, int kept);

#endif
