// A random graph, as a list of moves. Each move has its own seed, so that leaving one out barely disturbs the rest.
#ifndef SINTER_RANDOM_GRAPH_H
#define SINTER_RANDOM_GRAPH_H

#include "harness/homes.h"
#include "harness/verdict.h"

enum { MAX_MOVES = 18 };

struct random_graph {
    uint64_t seed;
    uint32_t moves; // a bit for each; one that is left out passes its input along
};

struct random_graph random_graph_from(uint64_t seed);
// Adds its nodes to a scene that has been begun.
void random_graph_build(struct random_graph drawn, struct scene *scene);

uint64_t next_random(uint64_t *state);

// False if rounding that the contract allows could take a result near its limit, as when a difference cancels.
// Such a graph says nothing about a device. Only the reference is consulted.
bool is_well_conditioned(const struct truth *truth);
// Fails if, once the scene is fused and placed, the order in which a group's positions run could matter.
sinter_status check_for_races(const struct scene *scene, enum placement placement);

static inline bool has_dots(enum op op) {
    return op_is_product(op) || op == OP_CONV_2D || op == OP_FLASH_ATTN_EXT;
}

#endif
