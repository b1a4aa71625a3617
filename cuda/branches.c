#include "cuda/branches.h"

// What a kernel does with anything but its group's operands, such as scratch space, is its own business.
static bool may_write(const struct plan *plan, const struct launch *launch, int slot) {
    return launch->memory[slot].written || slot >= plan->schedule.groups[launch->group].operand_count;
}

static bool must_follow(const struct plan *plan, const struct launch *earlier, const struct launch *later) {
    if (earlier->group == later->group)
        return true;
    for (int i = 0; i < earlier->memory_count; i++) {
        for (int j = 0; j < later->memory_count; j++) {
            if (bindings_overlap(&earlier->memory[i], &later->memory[j]) &&
                (may_write(plan, earlier, i) || may_write(plan, later, j)))
                return true;
        }
    }
    return false;
}

// Whatever is older than the recent launches comes before one of them that is out of reach.
uint32_t direct_waits(struct branches *branches, const struct plan *plan, int index) {
    uint32_t waits = 0, ancestors = 0;
    for (int back = 1; back < RECENT_LAUNCHES && back <= index; back++) {
        if (ancestors >> back & 1)
            continue;
        if (back > BRANCH_REACH || must_follow(plan, &plan->launches[index - back], &plan->launches[index])) {
            waits |= 1U << back;
            ancestors |= (branches->ancestors[(index - back) % RECENT_LAUNCHES] | 1) << back;
        }
    }
    branches->ancestors[index % RECENT_LAUNCHES] = ancestors;
    return waits;
}
