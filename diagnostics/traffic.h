// How much memory work has to move, if caches serve every byte that it uses twice.
#ifndef SINTER_TRAFFIC_H
#define SINTER_TRAFFIC_H

#include "fusion/group.h"

// Each operand counts once, and a table only for the rows or matrices that can be chosen. The group is not yet placed.
int64_t group_bytes(const struct group *group, const struct graph *graph);

#endif
