// A sum waits on its card for every other rank, so the fault of one would leave the rest waiting for ever. A thread
// therefore watches each rank, and aborts them all if its own fails.
#include "cuda/nccl.h"

#include "cuda/peers.h"

#include <stdlib.h>

enum { WATCH_MICROSECONDS = 50000 };

static struct nccl_library {
#define X(name, parameters) int(*name) parameters; // NOLINT(bugprone-macro-parentheses)
    NCCL_FUNCTIONS(X)
#undef X
} nccl;

struct ranks {
    const struct communicator *communicator;
    void *handles[MAX_DRIVER_DEVICES];
    os_thread watchers[MAX_DRIVER_DEVICES];
    int watcher_count;
    atomic_int next_watched;
    atomic_int callers; // the threads that are using the handles
    atomic_bool aborted;
};

static sinter_status load_nccl(void) {
    static const struct os_symbol symbols[] = {
#define X(name, parameters) {"nccl" #name, offsetof(struct nccl_library, name), false},
        NCCL_FUNCTIONS(X)
#undef X
    };
    static const char *const names[] = {BY_SYSTEM("libnccl.so.2", "nccl.dll"), NULL};
    static os_mutex lock = OS_MUTEX_INIT;
    static bool loaded;
    os_lock(&lock);
    bool found = loaded = loaded || os_load_library(names, symbols, COUNT_OF(symbols), &nccl) == SINTER_OK;
    os_unlock(&lock);
    return found ? SINTER_OK : FAIL(SINTER_UNAVAILABLE, "NCCL is not installed (%s)", sinter_last_error());
}

// NCCL changes the current context, so each call comes between this and end_calls(). False once the ranks are aborted.
static bool begin_calls(struct ranks *ranks, int rank) {
    cuda_enter(ranks->communicator->devices[rank]);
    ranks->callers++;
    return !ranks->aborted;
}

static sinter_status end_calls(struct ranks *ranks, sinter_status status) {
    ranks->callers--;
    return cuda_leave(status);
}

// A call that does not return soon is itself waiting for the failed card. Grouped, no rank waits for the next.
static void abort_ranks(struct ranks *ranks, int rank, bool failed) {
    const struct communicator *communicator = ranks->communicator;
    if (atomic_exchange(&ranks->aborted, true))
        return;
    for (int i = 0; failed && i < communicator->count; i++)
        ((struct cuda_state *)communicator->devices[i]->state)->deserted = true;
    for (double deadline = os_seconds() + 1; ranks->callers && os_seconds() < deadline;)
        os_yield();
    cuda_enter(communicator->devices[rank]);
    nccl.GroupStart();
    for (int i = 0; i < communicator->count; i++)
        nccl.CommAbort(ranks->handles[i]);
    nccl.GroupEnd();
    cuda_leave(SINTER_OK);
}

// A query may block behind the host's wait for the same card, so it does not count as using the handles.
static bool has_failed(struct ranks *ranks, int rank) {
    if (!((struct cuda_state *)ranks->communicator->devices[rank]->state)->busy)
        return false;
    struct cuda_state *state = cuda_enter(ranks->communicator->devices[rank]);
    os_lock(&state->capturing);
    int code = cu.StreamQuery(state->stream), error = 0;
    os_unlock(&state->capturing);
    cuda_leave(SINTER_OK);
    if (code != CU_NOT_READY)
        return code && code != CU_DEINITIALIZED;
    if (begin_calls(ranks, rank))
        nccl.CommGetAsyncError(ranks->handles[rank], &error);
    end_calls(ranks, SINTER_OK);
    return error;
}

static void *watch_rank(void *argument) {
    struct ranks *ranks = argument;
    // Otherwise a query would fail, and spoil any graph that the host is capturing.
    cu.ThreadExchangeStreamCaptureMode(&(int){CU_CAPTURE_RELAXED});
    for (int rank = ranks->next_watched++; !ranks->aborted; os_pause(WATCH_MICROSECONDS))
        if (has_failed(ranks, rank))
            abort_ranks(ranks, rank, true);
    return NULL;
}

static void nccl_part(struct communicator *communicator) {
    struct ranks *ranks = communicator->state;
    abort_ranks(ranks, 0, false);
    while (ranks->watcher_count > 0)
        os_join_thread(ranks->watchers[--ranks->watcher_count]);
    free(ranks);
}

static sinter_status nccl_join(struct communicator *communicator) {
    int ordinals[MAX_DRIVER_DEVICES];
    if (!cuda_peers_allowed())
        return FAIL(SINTER_UNAVAILABLE, "SINTER_CUDA_PEERS is off");
    TRY(load_nccl());
    struct ranks *ranks = communicator->state = allocate(1, sizeof *ranks);
    if (!ranks)
        return SINTER_NO_MEMORY;
    ranks->communicator = communicator;
    for (int i = 0; i < communicator->count; i++)
        ordinals[i] = communicator->devices[i]->info.ordinal;
    begin_calls(ranks, 0);
    int code = nccl.CommInitAll(ranks->handles, communicator->count, ordinals);
    end_calls(ranks, SINTER_OK);
    if (code) {
        free(ranks);
        return FAIL(SINTER_UNAVAILABLE, "ncclCommInitAll failed (%d); NCCL_DEBUG=WARN says why", code);
    }
    for (; ranks->watcher_count < communicator->count; ranks->watcher_count++) {
        if (!os_start_thread(&ranks->watchers[ranks->watcher_count], watch_rank, ranks)) {
            nccl_part(communicator);
            return FAIL(SINTER_NO_MEMORY, "cannot start a thread to watch NCCL");
        }
    }
    return SINTER_OK;
}

static sinter_status nccl_all_reduce(const struct communicator *communicator, const struct region *shares) {
    struct ranks *ranks = communicator->state;
    if (!begin_calls(ranks, 0))
        return end_calls(ranks, FAIL(SINTER_DEVICE_FAILED, "a card or link failed during a sum across cards"));
    int code = nccl.GroupStart();
    for (int i = 0; !code && i < communicator->count; i++) {
        struct cuda_state *state = communicator->devices[i]->state;
        void *values = (void *)(uintptr_t)(shares[i].buffer->address + (uint64_t)shares[i].offset);
        state->busy = true;
        code = nccl.AllReduce(values, values, (size_t)shares[i].bytes / sizeof(float), NCCL_FLOAT32, NCCL_SUM,
                              ranks->handles[i], state->stream);
    }
    int ending = nccl.GroupEnd();
    code = code ? code : ending;
    return end_calls(ranks,
                     code ? FAIL(SINTER_DEVICE_FAILED, "ncclAllReduce failed (%d); NCCL_DEBUG=WARN says why", code)
                          : SINTER_OK);
}

const struct collectives nccl_collectives = {nccl_join, nccl_all_reduce, nccl_part};
