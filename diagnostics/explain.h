// Describes what fusion made of a graph: each group's nodes, the rewrites that they took or nearly took, and why they
// did not join the groups that feed them. Also each group's launches, with their configurations.
#ifndef SINTER_EXPLAIN_H
#define SINTER_EXPLAIN_H

#include "base/escape.h"
#include "fusion/fuse.h"
#include "kernels/launch.h"

struct explanation {
    const char *title;
    const struct schedule *schedule; // not yet placed
    bool fusion;
    const struct launch *launches; // of the same groups on some device, in order; or none
    int launch_count;
};

// Adds indented text, a Graphviz graph, or one line of JSON.
sinter_status explain(const struct explanation *explanation, enum notation notation, struct text *text);

#endif
