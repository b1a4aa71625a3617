#include "cuda/landing.h"

enum { ZONE_BYTES = 32 << 20 };

// It is made at first use, as most programs never send much to a busy card.
static bool open_landing(struct landing *landing) {
    if (!landing->zone && !landing->refused &&
        (cu.StreamCreate(&landing->stream, CU_QUEUE_NON_BLOCKING) ||
         cu.EventCreate(&landing->arrived, CU_EVENT_UNTIMED) || cu.EventCreate(&landing->emptied, CU_EVENT_UNTIMED) ||
         cu.MemAlloc(&landing->zone, ZONE_BYTES))) {
        landing_close(landing);
        landing->refused = true;
    }
    return landing->zone;
}

sinter_status landing_reserve(sinter_device *device, int64_t size, uint64_t *address) {
    struct cuda_state *state = device->state;
    struct landing *landing = &state->landing;
    int64_t launches = device->counters.launches;
    *address = 0;
    if (size <= SMALL_WRITE_BYTES || size > ZONE_BYTES || launches == state->launches_finished ||
        !open_landing(landing))
        return SINTER_OK;
    // The zone takes what follows each plan, until it is full.
    if (landing->used && landing->launches != launches) {
        TRY(CU_WORK(device, StreamWaitEvent, landing->stream, landing->emptied, 0));
        landing->used = 0;
    }
    landing->launches = launches;
    if (landing->used + size <= ZONE_BYTES) {
        *address = landing->zone + (uint64_t)landing->used;
        landing->used += round_up(size, BUFFER_ALIGNMENT);
    }
    return SINTER_OK;
}

sinter_status landing_deliver(sinter_device *device, uint64_t to, uint64_t landed, int64_t size) {
    struct cuda_state *state = device->state;
    const struct landing *landing = &state->landing;
    state->busy = true;
    TRY(CU_WORK(device, EventRecord, landing->arrived, landing->stream));
    TRY(CU_WORK(device, StreamWaitEvent, state->stream, landing->arrived, 0));
    TRY(CU_WORK(device, MemcpyDtoDAsync, to, landed, (size_t)size, state->stream));
    return CU_WORK(device, EventRecord, landing->emptied, state->stream);
}

void landing_close(struct landing *landing) {
    if (landing->used)
        cu.EventSynchronize(landing->emptied);
    if (landing->zone)
        cu.MemFree(landing->zone);
    if (landing->emptied)
        cu.EventDestroy(landing->emptied);
    if (landing->arrived)
        cu.EventDestroy(landing->arrived);
    if (landing->stream)
        cu.StreamDestroy(landing->stream);
    *landing = (struct landing){0};
}
