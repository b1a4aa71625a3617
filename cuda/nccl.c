#include "cuda/nccl.h"

#include "cuda/peers.h"

static struct nccl_library {
#define X(name, parameters) int(*name) parameters; // NOLINT(bugprone-macro-parentheses)
    NCCL_FUNCTIONS(X)
#undef X
} nccl;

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

// NCCL changes the current context, so each call comes between cuda_enter() and cuda_leave().
static sinter_status nccl_join(struct communicator *communicator) {
    int ordinals[MAX_DRIVER_DEVICES];
    if (!cuda_peers_allowed())
        return FAIL(SINTER_UNAVAILABLE, "SINTER_CUDA_PEERS is off");
    TRY(load_nccl());
    for (int i = 0; i < communicator->count; i++)
        ordinals[i] = communicator->devices[i]->info.ordinal;
    cuda_enter(communicator->devices[0]);
    int code = nccl.CommInitAll(communicator->handles, communicator->count, ordinals);
    return cuda_leave(code ? FAIL(SINTER_UNAVAILABLE, "ncclCommInitAll failed (%d); NCCL_DEBUG=WARN says why", code)
                           : SINTER_OK);
}

static sinter_status nccl_all_reduce(const struct communicator *communicator, const struct region *shares) {
    cuda_enter(communicator->devices[0]);
    int code = nccl.GroupStart();
    for (int i = 0; !code && i < communicator->count; i++) {
        struct cuda_state *state = communicator->devices[i]->state;
        void *values = (void *)(uintptr_t)(shares[i].buffer->address + (uint64_t)shares[i].offset);
        state->busy = true;
        code = nccl.AllReduce(values, values, (size_t)shares[i].bytes / sizeof(float), NCCL_FLOAT32, NCCL_SUM,
                              communicator->handles[i], state->stream);
    }
    int ending = nccl.GroupEnd();
    code = code ? code : ending;
    return cuda_leave(code ? FAIL(SINTER_DEVICE_FAILED, "ncclAllReduce failed (%d); NCCL_DEBUG=WARN says why", code)
                           : SINTER_OK);
}

// Aborting also ends a sum that waits for a card that has failed. Grouped, no rank waits for the next one's turn.
static void nccl_part(struct communicator *communicator) {
    cuda_enter(communicator->devices[0]);
    nccl.GroupStart();
    for (int i = 0; i < communicator->count; i++)
        nccl.CommAbort(communicator->handles[i]);
    nccl.GroupEnd();
    cuda_leave(SINTER_OK);
}

const struct collectives nccl_collectives = {nccl_join, nccl_all_reduce, nccl_part};
