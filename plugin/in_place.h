// A host's scheduler may put an in-place op on one back end and the bytes that it writes on another. It then gives the
// op a copy of those bytes to read, but leaves its result where it was.
#ifndef SINTER_IN_PLACE_H
#define SINTER_IN_PLACE_H

#include "plugin/import.h"

bool writes_elsewhere(const struct importer *importer, const struct host_tensor *op);
// Lets a temporary stand in for the other back end's tensor. `copy` is the node for the scheduler's copy.
sinter_status borrow_destination(struct importer *importer, const struct host_tensor *op, int copy);
// Once the kept roots are chosen. Fails if anything would miss a borrowed tensor's new values, or if another back end
// is going to write through an address of this device.
sinter_status check_writes_in_place(struct importer *importer, const struct host_graph *slice);

#endif
