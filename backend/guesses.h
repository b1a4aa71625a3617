// Plans a model's step for other batches, apart from any device's state, to learn which kernels they would need.
#ifndef SINTER_GUESSES_H
#define SINTER_GUESSES_H

#include "backend/forecast.h"
#include "backend/resize.h"

// A copy of all that planning reads, so that the host may free the model meanwhile.
struct guesser {
    struct graph graph;
    struct model_step step;
    struct batch_limits limits;
    bool fusion;
    bool thorough; // tries every token count, instead of two in each doubling
    struct target target;
    sinter_status (*lower)(const struct target *target, const struct group *group, struct launch_sink *sink);
    struct buffer_copy *buffers;
    atomic_bool cancelled;
};

// Fills in the graph, buffers and target. The device's lock must be held. Free the guesser even after a failure.
sinter_status guesser_copy(struct guesser *guesser, const sinter_device *device, const struct graph *graph);
void guesser_free(struct guesser *guesser);
// Sends the sink every launch of one round of guesses, whose bindings mean nothing. Earlier rounds hold the batches
// that are likely to come sooner. False if there is no such round.
bool guess_round(const struct guesser *guesser, int round, struct launch_sink *sink);

#endif
