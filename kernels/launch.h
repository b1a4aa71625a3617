// What the generator gives back: a recipe for source text, and how to launch it.
#ifndef SINTER_LAUNCH_H
#define SINTER_LAUNCH_H

#include "fusion/group.h"
#include "kernels/config.h"
#include "kernels/recipe.h"

enum { MAX_MEMORY = MAX_OPERANDS + 6, MAX_WORDS = 640 };

// Bytes that a kernel uses. Until the plan is placed, a NULL buffer means the plan's scratch space. Groups
// take that from 0 up, so what one leaves for later groups lies at negative offsets.
struct binding {
    struct buffer *buffer;
    int64_t offset, bytes;
    bool written;
};

static inline bool bindings_overlap(const struct binding *a, const struct binding *b) {
    return a->buffer == b->buffer && max64(a->offset, b->offset) < min64(a->offset + a->bytes, b->offset + b->bytes);
}

struct kernel;

// The kernel's arguments are `memory_count` addresses and then `word_count` words. Both counts are at least 1.
struct launch {
    int group;      // of the schedule
    int64_t blocks; // from 1 to 2^31 - 1. A sink takes 0 to mean that the kernel will soon be needed
    int threads, shared_bytes;
    int blocks_per_sm;    // that the compiler leaves registers for
    bool clustered;       // blocks 2n and 2n + 1 are a cluster, and can write each other's shared memory. CUDA only
    bool need_not_repeat; // until something else writes its bytes, as it reads none that it writes
    struct config_choice choice;
    int memory_count, word_count;
    struct binding memory[MAX_MEMORY];
    uint32_t *words;
    struct kernel *kernel; // NULL for a call of a library, whose recipe is empty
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
