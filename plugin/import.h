// From a slice of the host's graph to a checked graph at the host's addresses.
#ifndef SINTER_IMPORT_H
#define SINTER_IMPORT_H

#include "plugin/in_place.h"
#include "plugin/port.h"

// Starts zeroed, and keeps its memory from one import to the next.
struct importer {
    struct graph graph;
    struct ledger ledger;
    const sinter_device *device; // NULL when only checking an op, whose tensors may have no addresses yet
    struct port *port;
    struct guests guests;
    int64_t delay; // in microseconds, that the slice's SLEEP nodes ask for
};

sinter_status import_slice(struct importer *importer, struct port *port, const struct host_cgraph *slice);
// Says whether import_slice() would take this op, by importing it. The importer must never be given a slice.
sinter_status import_check(struct importer *importer, const struct host_tensor *op);
void importer_free(struct importer *importer);

#endif
