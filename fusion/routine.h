// Routines: functions in kernels/ops/ that make their own loads and stores. A team of threads runs one for each item.
// A routine's group has a step for each of its tensors, the first of which also holds the op and its parameters.
#ifndef SINTER_ROUTINE_H
#define SINTER_ROUTINE_H

#include "fusion/group.h"

// Routines that are not an op of their own. X(routine, required sources, most sources, rule, file), as in ROUTINE_OPS.
#define INNER_ROUTINES(X)                \
    X(QUANTISE, 0, 0, given, quantising) \
    X(SORT_RUNS, 0, 0, given, sorting) X(MERGE_RUNS, 0, 0, given, sorting) X(RANK_RUNS, 0, 0, given, sorting)
#define ROUTINES(X) ROUTINE_OPS(X) INNER_ROUTINES(X)

enum routine {
#define X(name, ...) ROUTINE_##name,
    ROUTINES(X)
#undef X
        ROUTINE_COUNT
};

enum {
    // After the result and the sources comes a second result, or the scratch space. An absent tensor has no elements.
    EXTRA_TENSOR = MAX_SOURCES + 1,
    ROUTINE_TENSORS,
    PASS_WORD = PARAM_WORDS - 2, // a pass's argument and constant take the place of the last parameters
    MAX_PASSES = 32,

    // Up to this many, a delta rule is bound by its state's traffic, and repeating the norms of q and k in every team
    // costs less than a launch.
    FEW_RECURRENT_TOKENS = 8,

    // The sizes of items.
    HELD_ROWS = 4, // rows of state in one item: they share a token's loads, and their sums overlap in time
    CONVOLVED_TOKENS = 16,
    MOVED_PIECE = 128,
    SUMMED_PIECE = 1024,
    SORTED_RUN = 16,
    RANKED_RUNS = 16,
};

// One run of a routine over all its items, which may go in any order.
struct pass {
    enum routine routine;
    int64_t items, cost;        // the cost of an item is about the values that it touches
    int team;                   // the most threads that an item can use, a power of two; 0 for one
    int held;                   // values that the team keeps in each of its arrays
    int32_t argument, constant; // on a GPU the constant is compiled in
    bool waits_itself;          // it calls WAIT_FOR_INPUTS, once it has found its places
};

struct passes {
    struct pass list[MAX_PASSES];
    int count;
    struct operand tensors[ROUTINE_TENSORS]; // the scratch space has no buffer
    int64_t scratch_bytes;
};

// `vector` is the number of floats that one thread of the device computes at once.
void routine_passes(const struct group *group, int vector, struct passes *passes);
union op_params pass_params(const struct group *group, const struct pass *pass);

#endif
