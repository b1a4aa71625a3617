// From a slice of the host's graph to a checked graph at the host's addresses.
#ifndef SINTER_IMPORT_H
#define SINTER_IMPORT_H

#include "plugin/ledger.h"

// Starts zeroed, and keeps its memory from one import to the next.
struct importer {
    struct graph graph;
    struct ledger ledger;
    const sinter_device *device; // NULL when only checking an op, whose tensors may have no addresses yet
    // Of the last slice that passed check_writes_in_place(): its graph's table, and where its nodes end.
    uintptr_t checked_table, checked_end;
};

sinter_status import_slice(struct importer *importer, const sinter_device *device, const struct host_graph *slice);
// Says whether import_slice() would take this op, by importing it.
sinter_status import_check(struct importer *importer, const struct host_tensor *op);
void importer_free(struct importer *importer);

#endif
