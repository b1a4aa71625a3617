// A stand-in for NCCL, on the stand-in driver's queues. As with the real one, a thread that drives several ranks must
// group its calls.
#include "tests/stand_ins/stand_in.h"

#include <stdbool.h>
#include <string.h>

#define X(name, parameters) int nccl##name parameters;
NCCL_FUNCTIONS(X)
#undef X

extern struct stand_in_state stand_in;

enum { SYSTEM_ERROR = 2, INVALID_USAGE = 5 };

static struct stand_in_sum sum;
static int cards[STAND_IN_MAX_CARDS], ranks, live_ranks, called, sums;
static bool grouped;

static bool behaves(const char *way) {
    const char *behaviour = getenv("STAND_IN_NCCL");
    return behaviour && strcmp(behaviour, way) == 0;
}

int ncclCommInitAll(void **communicators, int count, const int *devices) {
    if (behaves("refuses") || count > STAND_IN_MAX_CARDS || live_ranks)
        return SYSTEM_ERROR;
    for (ranks = 0; ranks < count; ranks++) {
        cards[ranks] = devices[ranks];
        communicators[ranks] = &cards[ranks];
    }
    live_ranks = count;
    stand_in.live_objects += count;
    return 0;
}

int ncclCommGetAsyncError(void *communicator, int *error) {
    *error = 0;
    return 0;
}

int ncclCommAbort(void *communicator) {
    stand_in_end_sums(*(int *)communicator);
    live_ranks--;
    stand_in.live_objects--;
    return 0;
}

int ncclGroupStart(void) {
    grouped = true;
    called = 0;
    return 0;
}

int ncclAllReduce(const void *from, void *to, size_t count, int type, int op, void *communicator, void *stream) {
    ptrdiff_t rank = (int *)communicator - cards;
    if (!grouped || from != to || type != NCCL_FLOAT32 || op != NCCL_SUM || (called && count != sum.count))
        return INVALID_USAGE;
    sum.cards[rank] = cards[rank];
    sum.values[rank] = to;
    sum.streams[rank] = stream;
    sum.count = count;
    called++;
    return 0;
}

int ncclGroupEnd(void) {
    grouped = false;
    if (!called || behaves("idle"))
        return 0;
    sum.ranks = ranks;
    bool fails = behaves("fails") || (behaves("fails-later") && sums++);
    return called != ranks ? INVALID_USAGE : fails || stand_in_add_across(&sum) ? SYSTEM_ERROR : 0;
}
