// The one pass: from a graph to the groups that compute it.
#ifndef SINTER_FUSE_H
#define SINTER_FUSE_H

#include "fusion/group.h"
#include "fusion/rewrite_log.h"

struct schedule {
    struct graph graph;   // the one that was given, after its rewrites; the groups' nodes are this one's
    struct group *groups; // in the order in which they must run
    int count, capacity;
    const char **refusals; // for each node, why it did not join a group next to it; else NULL
    struct rewrite_log rewrites;
    int64_t norm_columns;   // as given to fuse
    struct region roomiest; // the largest home that the host gave a temporary, before the rewrites
};

// Without `fusion`, every node is its own group. A product absorbs a norm of up to `norm_columns`, or of
// NORM_COLUMNS if that is more. Takes time linear in the node count.
sinter_status fuse(const struct graph *graph, bool fusion, int64_t norm_columns, struct schedule *schedule);
void schedule_free(struct schedule *schedule);
// Adds a label, such as "mat-vec: RMS_NORM 'norm', MUL, MUL_MAT 'q'".
void group_describe(const struct group *group, const struct graph *graph, struct text *text);

#endif
