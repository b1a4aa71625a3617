// Quantised weights are rearranged in place at first use, so that kernels can load them in aligned vectors.
#ifndef SINTER_PACKING_H
#define SINTER_PACKING_H

#include "backend/driver.h"

// Packs the schedule's weights, unpacks what it writes or reads as another type, and tells each operand its layout.
sinter_status pack_weights(sinter_device *device, struct schedule *schedule);
// Restores the original bytes of every packed tensor that the range touches.
sinter_status unpack_range(struct buffer *buffer, int64_t offset, int64_t bytes);
// Gives the original bytes, while plans go on reading the layout that they were compiled for.
sinter_status read_leaving_packed(const struct region *region, uint8_t *data);

#endif
