// What the generator needs to know about a GPU, and what it gives back: a recipe for source text, and how to launch it.
#ifndef SINTER_LAUNCH_H
#define SINTER_LAUNCH_H

#include "fusion/group.h"
#include "kernels/recipe.h"

// Subgroups of this width multiply `m` x `k` by `k` x `n`, in F16 with sums in F32.
struct matrix_shape {
    int m, n, k, subgroup;
    bool fragments; // they lie in registers as vulkan/fragments.kernel expects
};

// The one table of limits. Drivers fill it from what the device reports; tests may lower it.
struct target {
    const char *prelude;   // the dialect: see docs/kernels.md
    int max_threads;       // in a block; at least 64
    int shared_bytes;      // in a block; at least 16384
    int subgroup;          // the width of SHUFFLE_XOR, a power of two from 4 to 64; or 0 if there is none
    int cores;             // multiprocessors or compute units
    int generation;        // CUDA: the compute capability, such as 90. Else 0
    bool warpgroup_mma;    // CUDA: whether to use Hopper's wgmma
    bool ignores_resident; // its compiler cannot be asked to leave registers for several blocks on a core
    bool coarse_input;     // a quantised mat-vec may round its input to 8 bits, as ggml does on this back end
    bool wide_index;       // forces 64-bit indices, for tests

    struct matrix_shape matrix; // Vulkan: its cooperative matrices, or zeros
};

enum { MAX_MEMORY = MAX_OPERANDS + 6, MAX_WORDS = 640 };

// Bytes that a kernel uses. Until the plan is placed, a NULL buffer means the plan's scratch space.
struct binding {
    struct buffer *buffer;
    int64_t offset, bytes;
    bool written;
};

struct kernel;

// The kernel's arguments are `memory_count` addresses and then `word_count` words. Both counts are at least 1.
struct launch {
    int group;      // of the schedule
    int64_t blocks; // from 1 to 2^31 - 1. A sink takes 0 to mean that the kernel will soon be needed
    int threads, shared_bytes;
    bool paired; // blocks 2n and 2n + 1 run together, and can write each other's shared memory. CUDA only
    int memory_count, word_count;
    struct binding memory[MAX_MEMORY];
    uint32_t *words;
    struct kernel *kernel;
};

// Receives the launches of a group, in order. It copies what it keeps.
struct launch_sink {
    sinter_status (*add)(struct launch_sink *sink, const struct launch *launch, struct recipe recipe);
};

// Lowers any group to portable kernels.
sinter_status generate_group(const struct target *target, const struct group *group, struct launch_sink *sink);
// Packs, or unpacks, whole tiles of blocks in place.
sinter_status generate_repack(const struct target *target, sinter_type type, const struct region *tiles, bool pack,
                              struct launch_sink *sink);

#endif
