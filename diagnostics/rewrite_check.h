// Has the reference compute a graph as it was given and as it is rewritten, side by side, and compares their nodes.
#ifndef SINTER_REWRITE_CHECK_H
#define SINTER_REWRITE_CHECK_H

#include "diagnostics/findings.h"

// Reads the leaves from their device, whose lock must be held, and so goes before the graph runs.
sinter_status check_rewrites(const struct graph *graph, sinter_status (*rewriter)(struct graph *),
                             struct findings *findings);

#endif
