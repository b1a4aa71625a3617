#include "cpu/handoff.h"

#include <string.h>

enum { AWAY, WAITING, CLAIMED, FILLED };

struct box {
    atomic_int state;
    char piece[];
};

static struct box *box_of(const struct handoff *handoff, int thread) {
    return private_at(handoff->job, thread, handoff->boxes);
}

void handoff_lay_out(struct handoff *handoff, struct job *job, int64_t piece_bytes) {
    handoff->job = job;
    handoff->piece_bytes = piece_bytes;
    handoff->boxes = claim_bytes(&job->private_bytes, (int64_t)sizeof(struct box) + piece_bytes);
}

void handoff_start(struct handoff *handoff, int tasks) {
    atomic_init(&handoff->idle, 0);
    atomic_init(&handoff->unfinished, tasks);
    for (int thread = 0; thread < handoff->job->threads; thread++)
        atomic_init(&box_of(handoff, thread)->state, AWAY);
}

bool handoff_give(struct handoff *handoff, const void *piece) {
    for (int thread = 0; handoff->idle > 0 && thread < handoff->job->threads; thread++) {
        struct box *box = box_of(handoff, thread);
        if (box->state != WAITING || !atomic_compare_exchange_strong(&box->state, &(int){WAITING}, CLAIMED))
            continue;
        handoff->idle--;
        handoff->unfinished++;
        memcpy(box->piece, piece, (size_t)handoff->piece_bytes);
        box->state = FILLED;
        return true;
    }
    return false;
}

bool handoff_take(struct handoff *handoff, int thread, void *piece) {
    struct box *box = box_of(handoff, thread);
    box->state = WAITING;
    handoff->idle++;
    for (int spins = 0; box->state != FILLED; pool_pause(&spins))
        if (!handoff->unfinished)
            return false;
    memcpy(piece, box->piece, (size_t)handoff->piece_bytes);
    return true;
}
