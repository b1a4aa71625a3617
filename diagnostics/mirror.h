// A copy of a graph's values in host memory, on which the reference repeats what the device does, group by group.
#ifndef SINTER_MIRROR_H
#define SINTER_MIRROR_H

#include "backend/driver.h"

struct mirror {
    const struct graph *graph;
    const struct plan *plan;
    struct schedule unplaced; // the plan's groups, with operands that still name their roots
    uint8_t **memory;         // by root
    int *last_use;            // by root: the last group that needs it
    bool *computed;           // by node
    int *due, due_count;      // the nodes that the current group stands for, in order
    uint8_t **marked;         // for each of those that writes in place: its bytes before the group
};

// Close it even on failure.
sinter_status mirror_open(struct mirror *mirror, const struct graph *graph, const struct plan *plan);
void mirror_close(struct mirror *mirror);

// For each group in turn. `begin` reads what lasts on the device, such as weights and caches, so it goes before the
// group runs. Temporaries are not read: the caller keeps those that are stored equal to the device's.
sinter_status mirror_begin(struct mirror *mirror, int group);
sinter_status mirror_compute(struct mirror *mirror);
// Between `begin` and `compute`, a mark lets the group be computed again after a rewind.
sinter_status mirror_mark(struct mirror *mirror);
void mirror_rewind(struct mirror *mirror);
void mirror_end(struct mirror *mirror, int group);
// The mirror of an operand that the current group writes, and the last node that writes it; NULL if there is none.
uint8_t *mirror_result(const struct mirror *mirror, const struct operand *unplaced, int *node);

#endif
