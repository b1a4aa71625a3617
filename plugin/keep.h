// Which results of a slice must be written where the host put them.
#ifndef SINTER_KEEP_H
#define SINTER_KEEP_H

#include "plugin/ledger.h"

// Clears `kept` on each result that provably nothing reads, bar the slice's own nodes through their sources.
sinter_status choose_kept(struct graph *graph, struct ledger *ledger, const struct host_cgraph *slice);

#endif
