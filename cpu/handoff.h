// Lets the threads that have run out of tasks take pieces of those that are under way. Cores differ in speed, and a
// matrix unit can run at a quarter of its rate for a while, so without this a job may wait long for one task.
#ifndef SINTER_CPU_HANDOFF_H
#define SINTER_CPU_HANDOFF_H

#include "cpu/job.h"

struct handoff {
    _Alignas(CACHE_LINE) atomic_int idle;
    const struct job *job;
    int64_t boxes, piece_bytes; // each thread has a box for one piece, at this offset of its private scratch
    _Alignas(CACHE_LINE) atomic_int unfinished; // tasks and pieces
};

void handoff_lay_out(struct handoff *handoff, struct job *job, int64_t piece_bytes);
// Before the job's tasks start. Each of them, and each piece, must end with handoff_finish().
void handoff_start(struct handoff *handoff, int tasks);
// Copies the piece to an idle thread. False if there is none.
bool handoff_give(struct handoff *handoff, const void *piece);
// For a task that comes after all those. Waits for a piece, and returns false once all the work is done.
bool handoff_take(struct handoff *handoff, int thread, void *piece);

static inline void handoff_finish(struct handoff *handoff) {
    handoff->unfinished--;
}

#endif
