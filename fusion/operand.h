// What back ends see of a tensor: where its bytes are, and which of them each element of the work uses.
#ifndef SINTER_OPERAND_H
#define SINTER_OPERAND_H

#include "graph/graph.h"

enum { MAX_RANK = 8 };

// Turns a position in a group's work into an offset in elements: the position is split into digits by `size`, least
// significant first, and each is multiplied by its stride. Views, permutes and broadcasts are all such maps.
struct index_map {
    int rank;
    int64_t size[MAX_RANK], stride[MAX_RANK];
};

// Adds the next digit, merging it with the last where that is the same map. Equal maps therefore compare equal.
void map_append(struct index_map *map, int64_t size, int64_t stride);
bool map_equal(const struct index_map *a, const struct index_map *b);
int64_t map_positions(const struct index_map *map);
int64_t map_apply(const struct index_map *map, int64_t position);

// Follows one map by another, a digit of the first at a time. It fails where the result would be no such map.
struct composer {
    const struct index_map *second;
    int64_t reached[MAX_RANK]; // the most that each digit of the second map may now be
};
// Starts on a first map whose offsets count from `start`. Returns the offset that those of the result count from.
int64_t composer_start(struct composer *composer, const struct index_map *second, int64_t start);
bool composer_add(struct composer *composer, int64_t size, int64_t stride, struct index_map *result);
bool map_compose(const struct index_map *first, const struct index_map *second, struct index_map *result);
// Fails unless the map takes its positions to themselves, in some order.
bool map_invert(const struct index_map *map, struct index_map *inverse);

// A range of bytes. A result that may be moved is a storage of its own, `value`, until backend/ places it.
struct region {
    struct buffer *buffer;
    int value; // the root node, or NO_NODE for bytes that are fixed in `buffer`
    int64_t offset, bytes;
};

struct region node_region(const struct graph *graph, int node);
bool regions_overlap(const struct region *a, const struct region *b);

enum access {
    ACCESS_READ,           // each position reads the one element that its map gives
    ACCESS_WRITE,          // likewise
    ACCESS_WRITE_ROW,      // all positions of a row write the same value to the one element that their map gives
    ACCESS_READ_ANY,       // any position may read any element: weights, tables, keys
    ACCESS_WRITE_ANY,      // rows chosen at run time
    ACCESS_WRITE_NARROWED, // in the order of the GEMM that reads it: see kernels/handover.h
    ACCESS_WRITE_ARRANGED, // an image, likewise
    ACCESS_SPARE,          // room that the group uses as it likes, and leaves no result in
};

struct operand {
    sinter_type type;
    enum access access;
    struct region region;
    int64_t ne[4], stride[4]; // strides are in elements
    struct index_map map;
    // The whole leaf that this is a view of, if it is contiguous and of the same type; else empty.
    struct region leaf;

    // Set by backend/, once the plan is placed.
    int tile;        // blocks interleaved by the packed layout; 1 when raw
    int64_t skipped; // elements between region.offset and the first, since a packed view must start on a tile
};

// Describes the node's bytes. The caller then fills in the map, which starts empty.
struct operand make_operand(const struct graph *graph, int node, enum access access);
// Maps the elements of a tensor of shape `ne`, in order, to the operand repeated over that shape.
void map_repeated(struct operand *operand, const int64_t ne[4]);
// Maps `count` items to the operand's dimension `dim`, each entry of which serves that many neighbours in turn.
void map_shared(struct operand *operand, int dim, int64_t count);
// The same, but item i takes entry i modulo the dimension's length.
void map_cycled(struct operand *operand, int dim, int64_t count);
// True if every position means the same bytes in both.
bool same_elements(const struct operand *a, const struct operand *b);

static inline bool operand_is_written(const struct operand *operand) {
    return operand->access != ACCESS_READ && operand->access != ACCESS_READ_ANY;
}

#endif
