#include "cuda/peers.h"

#include "cuda/landing.h"

#include <string.h>

enum { PROBE_WORDS = 1024 };

bool cuda_peers_allowed(void) {
    return switch_is_on("SINTER_CUDA_PEERS", true);
}

static struct cuda_state *state_of(const sinter_device *device) {
    return device->state;
}

static sinter_status wait_on_main_queue(sinter_device *device, void *event) {
    struct cuda_state *state = cuda_enter(device);
    state->busy = true;
    return cuda_leave(CU_WORK(device, StreamWaitEvent, state->stream, event, 0));
}

// The follower's later work waits for all that the leader has been sent.
static sinter_status follow(sinter_device *follower, sinter_device *leader) {
    struct event *handover = &state_of(leader)->handover;
    TRY(leader->driver->record_event(handover));
    return wait_on_main_queue(follower, handover->handle);
}

static sinter_status send_across(uint64_t to, const sinter_device *target, uint64_t from, const sinter_device *source,
                                 int64_t size, void *stream) {
    return CU_WORK(target, MemcpyPeerAsync, to, state_of(target)->context, from, state_of(source)->context,
                   (size_t)size, stream);
}

static sinter_status copy_on_main_queue(uint64_t to, sinter_device *target, uint64_t from, sinter_device *source,
                                        int64_t size) {
    TRY(follow(source, target));
    TRY(cuda_leave(send_across(to, target, from, source, size, cuda_enter(source)->stream)));
    return follow(target, source);
}

// The target fetches the bytes while its kernels run, and the source waits only for that.
static sinter_status copy_by_landing(uint64_t to, sinter_device *target, uint64_t from, sinter_device *source,
                                     int64_t size, uint64_t landed) {
    struct event *handover = &state_of(source)->handover;
    TRY(source->driver->record_event(handover));
    const struct landing *landing = &cuda_enter(target)->landing;
    sinter_status status = CU_WORK(target, StreamWaitEvent, landing->stream, handover->handle, 0);
    if (status == SINTER_OK)
        status = send_across(landed, target, from, source, size, landing->stream);
    TRY(cuda_leave(status == SINTER_OK ? landing_deliver(target, to, landed, size) : status));
    return wait_on_main_queue(source, landing->arrived);
}

// Sends a pattern from one buffer to the other, first by the source's queue and then by the target's.
static sinter_status try_route(struct buffer *to, struct buffer *from, bool *works) {
    const struct driver *driver = to->device->driver;
    uint32_t sent[PROBE_WORDS], found[PROBE_WORDS];
    for (int fetches = 0; fetches < 2; fetches++) {
        sinter_device *mover = (fetches ? to : from)->device;
        for (uint32_t i = 0; i < PROBE_WORDS; i++)
            sent[i] = (i + 1) * 0x9e3779b1U + (uint32_t)fetches;
        TRY(driver->fill(to, 0, 0, to->size));
        TRY(driver->write(from, 0, sent, from->size));
        TRY(follow(mover, (fetches ? from : to)->device));
        TRY(cuda_leave(
            send_across(to->address, to->device, from->address, from->device, to->size, cuda_enter(mover)->stream)));
        TRY(driver->wait(mover));
        TRY(driver->read(to, 0, found, to->size));
        *works &= memcmp(sent, found, sizeof sent) == 0;
    }
    return SINTER_OK;
}

// Some boards offer a direct route and then lose the bytes. Without one, the driver copies through the host.
static sinter_status try_peer_access(struct buffer pair[2]) {
    bool works = true;
    for (int i = 0; i < 2; i++) {
        cuda_enter(pair[i].device);
        int code = cu.CtxEnablePeerAccess(state_of(pair[!i].device)->context, 0);
        works &= !code || code == CU_PEER_ACCESS_ALREADY_ENABLED;
        cuda_leave(SINTER_OK);
    }
    for (int i = 0; works && i < 2; i++)
        TRY(try_route(&pair[i], &pair[!i], &works));
    for (int i = 0; !works && i < 2; i++) {
        cuda_enter(pair[i].device);
        cu.CtxDisablePeerAccess(state_of(pair[!i].device)->context);
        cuda_leave(SINTER_OK);
    }
    log_info("peer access between %s and %s is %s", pair[0].device->info.name, pair[1].device->info.name,
             works ? "on" : "off: it failed its check");
    return SINTER_OK;
}

// Once for each pair of cards.
static sinter_status introduce(sinter_device *a, sinter_device *b) {
    uint32_t a_bit = 1U << a->info.ordinal, b_bit = 1U << b->info.ordinal;
    if (state_of(a)->peers_met & b_bit && state_of(b)->peers_met & a_bit)
        return SINTER_OK;
    state_of(a)->peers_met |= b_bit;
    state_of(b)->peers_met |= a_bit;
    int offered = 0;
    if (!cuda_peers_allowed() || cu.DeviceCanAccessPeer(&offered, a->info.ordinal, b->info.ordinal) || !offered)
        return SINTER_OK;
    struct buffer pair[2] = {{.device = a, .size = PROBE_WORDS * sizeof(uint32_t)},
                             {.device = b, .size = PROBE_WORDS * sizeof(uint32_t)}};
    int made = 0;
    while (made < 2 && a->driver->allocate(&pair[made]) == SINTER_OK)
        made++;
    sinter_status status = made == 2 ? try_peer_access(pair) : SINTER_OK;
    while (made > 0)
        a->driver->release(&pair[--made]);
    return status;
}

sinter_status cuda_copy_to_peer(struct buffer *to, int64_t to_offset, struct buffer *from, int64_t from_offset,
                                int64_t size) {
    uint64_t landed = 0, target = to->address + (uint64_t)to_offset, source = from->address + (uint64_t)from_offset;
    TRY(introduce(to->device, from->device));
    cuda_enter(to->device);
    TRY(cuda_leave(landing_reserve(to->device, size, &landed)));
    return landed ? copy_by_landing(target, to->device, source, from->device, size, landed)
                  : copy_on_main_queue(target, to->device, source, from->device, size);
}
