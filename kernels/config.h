// How a product or attention is tiled, as plain data. Each family of kernels lists its candidates, and the first runs
// unless a rule names another. docs/tuning.md says what the fields mean for each kind of work.
#ifndef SINTER_CONFIG_H
#define SINTER_CONFIG_H

#include "kernels/target.h"

enum work { WORK_MATVEC, WORK_GEMM, WORK_EXPERTS, WORK_CONVOLUTION, WORK_ATTENTION };

enum family {
    FAMILY_PORTABLE,
    FAMILY_QUANTISED, // the portable kernels on integers
    FAMILY_MMA,
    FAMILY_DECODE, // attention on mma.sync, for a few rows
    FAMILY_WGMMA,
    FAMILY_COOPMAT,
    FAMILY_FRAGMENTS,
    FAMILY_CUBLAS, // a call of that library, which has no kernel
};

// Work that is tuned alike. What changes from run to run, such as tokens and keys, is rounded up to a power of two.
struct problem {
    int64_t work, type, m, n, k, batch, gqa;
};

// It holds no token count, cache length or address.
struct kernel_config {
    int family, operand_type, tile_m, tile_n, tile_k, stages, threads, blocks_per_sm, shared_bytes;
};

struct config_choice {
    struct problem problem;
    struct kernel_config config;
    int splits;                // of the depth or the keys
    int candidate, candidates; // none, for a launch that had no choice
};

// A rule is a choice whose fields may be ANY. Of those for a problem, the first that a candidate meets holds.
// Its `candidate` is taken modulo their count. If its `splits` are ANY, the planner chooses them.
enum { ANY = -1 };
struct config_rules {
    struct config_choice *list;
    int count, capacity;
};

enum { MAX_CANDIDATES = 24 };
struct candidates {
    int count;
    struct kernel_config list[MAX_CANDIDATES];
};

// Lowers `blocks_per_sm` to what fits. Passes over a repeat, or a block that is too large for the target.
void add_candidate(const struct target *target, struct candidates *candidates, struct kernel_config config);
// There must be a candidate. The splits are ANY unless a rule sets them.
struct config_choice choose_config(const struct target *target, struct problem problem,
                                   const struct candidates *candidates);
// For a family that is in no list of candidates: true if the first rule that asks anything of the problem names it.
bool is_chosen(const struct target *target, struct problem problem, enum family family, bool by_default);
int64_t power_of_two_above(int64_t value);

#endif
