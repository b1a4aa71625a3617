// A Sinter device as the host sees it, and the failures that the host's void functions cannot return.
#ifndef SINTER_PORT_H
#define SINTER_PORT_H

#include "backend/device.h"
#include "backend/registry.h"
#include "plugin/host.h"
#include "plugin/relay.h"

#include <stdatomic.h>

struct host_bytes {
    void *data;
    size_t size;
};

// Lives as long as the process, as the host expects. It is the context of the three structures in it.
struct port {
    struct host_backend_device face;
    struct host_backend_buffer_type buffer_type, pinned_type;
    sinter_device *device;
    char name[32], pinned_name[40];
    struct buffer *host_memory[2]; // lasting and transient; NULL but for the port of plugin/experts.h

    atomic_bool busy;          // a graph or a transfer may be unfinished
    atomic_bool failed;        // since the last graph, with no way to tell the host
    atomic_int spoilt_buffers; // that have lost a write

    struct relay relay;
    // The first of its peers, whose pinned memory they all use: ggml wants one type for the cards that share a layer.
    struct port *pinner;

    struct port *all; // of the process, this one among them, and then one with no device
    // A bit for each whose results have been copied here, directly or not, and may yet turn out to have failed.
    atomic_uint_fast64_t feeders;

    os_mutex shadow_lock; // taken before `lock`
    struct shadow *shadows;
    atomic_int shadow_count;
    int shadow_capacity;

    os_mutex lock;            // for the rest
    struct host_bytes *reads; // that are unfinished, oldest first
    int read_count, read_capacity;
    int64_t reads_finished;
    struct host_bytes *pinned;
    int pinned_count, pinned_capacity;
};

struct port_event {
    struct host_backend_event face;
    struct event event;
    int64_t reads_started; // on its port, when it was recorded
    uint64_t feeders;
    struct event feeder_events[MAX_LISTED_DEVICES];
};

static inline bool serves_experts(const struct port *port) {
    return port->host_memory[1] != NULL;
}

// Logs this thread's message as the reason, and makes the next graph fail.
void port_fail(struct port *port, const char *action);
// The same, and makes what a read should have given look like NaN in every float type.
void port_fail_read(struct port *port, void *data, size_t size);
// Fails once after port_fail(), and for as long as a buffer is spoilt.
sinter_status port_check(struct port *port);

// From now on, a read or a wait here succeeds only if the feeder's work so far has.
void port_note_feeder(struct port *port, const struct port *feeder);

sinter_status port_read(struct port *port, struct buffer *buffer, int64_t offset, void *data, size_t size);
// Starts a read that port_wait() completes.
sinter_status port_read_later(struct port *port, struct buffer *buffer, int64_t offset, void *data, size_t size);
// Waits for graphs and transfers.
void port_wait(struct port *port);
void port_record_event(struct port *port, struct port_event *event);
// The same as port_wait(), for the work before the event.
void port_wait_for_event(struct port *port, struct port_event *event);
void port_release_event(struct port_event *event);

sinter_status port_allocate_pinned(struct port *port, size_t size, void **memory);
void port_release_pinned(struct port *port, void *memory);
bool port_has_pinned(struct port *port, const void *data, size_t size);

#endif
