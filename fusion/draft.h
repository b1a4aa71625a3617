// A group under construction. Nodes are translated into its steps; the legality check guards every access.
#ifndef SINTER_DRAFT_H
#define SINTER_DRAFT_H

#include "fusion/group.h"

// Every member has a store until the draft closes, so a draft holds more operands than a group.
enum { MAX_DRAFT_OPERANDS = 48 };

struct draft {
    const struct graph *graph;
    const int *references; // for each root, how often nodes with work read it or write into it
    bool may_absorb_norm;  // into the input of a product
    int64_t norm_columns;  // the most that such a norm may have
    const char *refusal;   // why the latest node cannot join; the draft is then spoilt, and must be restored
    struct group group;
    struct step steps[MAX_STEPS];
    struct operand operands[MAX_DRAFT_OPERANDS];
};

// What it takes to undo a join. Steps and operands are only added, apart from the part that a step belongs to.
struct checkpoint {
    const char *refusal;
    struct group group;
    int step_parts[MAX_STEPS];
};

void draft_save(const struct draft *draft, struct checkpoint *checkpoint);
void draft_restore(struct draft *draft, const struct checkpoint *checkpoint);

void draft_start(struct draft *draft, const struct graph *graph, const int *references, bool may_absorb_norm);
// Adds the node's steps. The first node of a draft always succeeds.
void draft_add_node(struct draft *draft, int node);
// Checks what must hold between nodes, such as all parts having the same anchor.
void draft_check(struct draft *draft);
// False if a value of a product's input is needed outside, which no kernel can give.
bool draft_can_close(const struct draft *draft);
// Drops the stores that nothing needs and copies out the rest. A group with nothing to write has no operands.
sinter_status draft_close(struct draft *draft, struct group *group);

// For the translators. Once the draft is refused, these return NONE and do nothing.
int draft_refuse(struct draft *draft, const char *reason);
int draft_step(struct draft *draft, struct step step);
int draft_operand(struct draft *draft, const struct operand *operand);

// The one legality check ----------------------------------------------------------------------------------------------

// The step that already holds what this operand would read, or NONE. Refuses a read of some other part of a result.
int legal_read(struct draft *draft, const struct operand *read);
// Refuses a write, by this part, that another position or part could still read or also write.
void legal_write(struct draft *draft, const struct operand *write, int part);
bool reads_region(const struct graph *graph, int node, const struct region *region);
// Why `later` may not run before `earlier`, or NULL if it may.
const char *order_conflict(const struct graph *graph, int earlier, int later);
// True if something outside the draft may read what this store writes.
bool store_is_needed(const struct draft *draft, const struct operand *write);

#endif
