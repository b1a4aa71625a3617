// Writes a group's steps and maps as functions, which the templates call.
#ifndef SINTER_HOOKS_H
#define SINTER_HOOKS_H

#include "kernels/writer.h"

enum { MAX_GIVEN = 2 };

// A function body over `Lanes lanes`, in which step i is the variable `v<i>`.
struct body {
    int part;
    int width;                                                             // 1, 2 or 4 lanes
    bool apart;                                                            // two lanes may not be neighbours
    enum { LOADS_IN_PLACE, LOADS_TO_GATHERED, LOADS_FROM_GATHERED } loads; // see write_gathered_record
    int results[2];                                                        // steps to compute, or NONE
    bool stores;                                                           // whether to make the part's stores too
    int given_count;                                                       // steps whose values the template supplies
    struct given_step {
        int step;
        const char *value;
    } given[MAX_GIVEN];
};

// What the bodies call: each operand's map, as `at<operand>(ctx, position)`, the ops, and the rotations' arguments.
// Also `FOR_PARTS(X)`, which spells out X(part) for each part, as compilers may not unroll a loop that holds others.
void write_helpers(struct writer *writer);
// Writes portable/handover.kernel. The helpers include it if the group hands a result over, except in attention.
void write_narrowed_order(struct writer *writer);
void write_narrowed_store(struct writer *writer, const struct narrowed_form *form);
void write_body(struct writer *writer, const struct body *body);
// The store of a result that is handed over in this way, or NULL.
const struct step *handed_store(const struct group *group, enum access access);
// The one that the template makes itself, from what the hook returns; or NULL.
const struct step *returned_store(const struct group *group);
// A body leaves an arranged image's store to the template, to which this returns the values.
void write_return(struct writer *writer);
// `Gathered`, which holds the parts' plain loads, so that a template can start many before it needs the first.
void write_gathered_record(struct writer *writer);
// `Lanes lanes_of(ctx, part, item)`, and WIDTH.
void write_lanes_of(struct writer *writer, int width);
// `prefetch_small_operands(ctx)`, for stored tensors such as a norm's weights, which are seldom still in the cache.
void write_prefetch(struct writer *writer);
bool suits_prefetch(const struct operand *operand);
// Writes `prefetch_leaves`, in which the blocks share out the small weights and states while the launch before them
// ends.
void write_leaf_prefetch(struct writer *writer, int64_t blocks);

// True if every row of the operand can be read in aligned vectors of `count` elements.
bool rows_are_aligned(const struct operand *operand, int count);
// True for floats whose rows are whole, aligned vectors of 16 bytes, and of 8 values.
bool rows_are_vectors(const struct operand *operand);

#endif
