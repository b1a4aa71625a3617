// Attention on tensor cores takes a long cache in rounds, so that its scratch space does not grow with the cache.
// A round is an attention over some of the keys. Its merging launch adds in what the rounds before have carried.
#ifndef SINTER_ROUNDS_H
#define SINTER_ROUNDS_H

#include "kernels/generate.h"

enum { MAX_SPLIT_KEYS = 32768 }; // bounds a block's bitmap of open keys

// `splits` is how many would fill the device. With `copying`, each round first narrows its keys and values to F16 in
// scratch space, for blocks that would otherwise each do so.
sinter_status lower_in_rounds(const struct target *target, const struct group *group, int64_t splits, bool copying,
                              group_lowering *lower, struct launch_sink *sink);
// True if the keys and the values are F16, in aligned vectors, in the cache or in a copy.
bool tiles_are_f16(const struct group *group);

#endif
