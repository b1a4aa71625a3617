#include "plugin/port.h"

#include "backend/failure.h"

#include <stdio.h>
#include <string.h>

enum { NAN_BYTE = 0xff };

void port_fail(struct port *port, const char *action) {
    host_log(HOST_ERROR, "%s could not %s: %s", port->name, action, sinter_last_error());
    port->failed = true;
}

void port_fail_read(struct port *port, void *data, size_t size) {
    port_fail(port, "read a tensor");
    memset(data, NAN_BYTE, size);
}

sinter_status port_check(struct port *port) {
    if (atomic_exchange(&port->failed, false) || port->spoilt_buffers)
        return FAIL(SINTER_DEVICE_FAILED, "an earlier transfer or wait failed");
    return SINTER_OK;
}

_Static_assert(MAX_LISTED_DEVICES <= 64, "each port has a bit in `feeders`");

void port_note_feeder(struct port *port, const struct port *feeder) {
    port->feeders |= (feeder->feeders | UINT64_C(1) << (feeder - port->all)) & ~(UINT64_C(1) << (port - port->all));
}

// Waits for each feeder: for its event if there are events, or else for its whole queue. If one has failed, then
// nothing says which of this device's buffers have since been computed from rubbish, so it is lost too.
static sinter_status check_feeders(struct port *port, uint64_t feeders, struct event *events) {
    for (; feeders; feeders &= feeders - 1) {
        int i = __builtin_ctzll(feeders);
        if ((events ? event_wait(&events[i]) : device_wait(port->all[i].device)) == SINTER_OK)
            continue;
        char reason[MESSAGE_SIZE];
        (void)snprintf(reason, sizeof reason, "%s", sinter_last_error());
        os_lock(&port->device->lock);
        wait_for_idle(port->device); // or its reads would land after they had been failed
        set_message("it was sent results by %s, which failed: %s", port->all[i].name, reason);
        note_failure(port->device, SINTER_DEVICE_FAILED);
        os_unlock(&port->device->lock);
        return SINTER_DEVICE_FAILED;
    }
    return SINTER_OK;
}

// With the port's lock held, so that no other thread's read passes while the answer is awaited.
static sinter_status clear_feeders(struct port *port) {
    return check_feeders(port, atomic_exchange(&port->feeders, 0), NULL);
}

sinter_status port_read(struct port *port, struct buffer *buffer, int64_t offset, void *data, size_t size) {
    os_lock(&port->lock);
    sinter_status status = clear_feeders(port);
    os_unlock(&port->lock);
    return status == SINTER_OK ? buffer_read(buffer, offset, data, (int64_t)size) : status;
}

sinter_status port_read_later(struct port *port, struct buffer *buffer, int64_t offset, void *data, size_t size) {
    os_lock(&port->lock);
    sinter_status status = reserve(&port->reads, &port->read_capacity, port->read_count, sizeof *port->reads);
    if (status == SINTER_OK)
        status = buffer_read_later(buffer, offset, data, (int64_t)size);
    if (status == SINTER_OK) {
        port->reads[port->read_count++] = (struct host_bytes){data, size};
        port->busy = true;
    }
    os_unlock(&port->lock);
    return status;
}

void port_wait(struct port *port) {
    os_lock(&port->lock);
    bool failed = atomic_exchange(&port->busy, false) &&
                  (clear_feeders(port) != SINTER_OK || device_wait(port->device) != SINTER_OK);
    for (int i = 0; failed && i < port->read_count; i++)
        memset(port->reads[i].data, NAN_BYTE, port->reads[i].size);
    port->reads_finished += port->read_count;
    port->read_count = 0;
    os_unlock(&port->lock);
    if (failed)
        port_fail(port, "finish its work");
}

// An event that cannot be recorded still works, by waiting for everything.
void port_record_event(struct port *port, struct port_event *event) {
    os_lock(&port->lock);
    event->reads_started = port->reads_finished + port->read_count;
    (void)event_record(&event->event);
    event->feeders = port->feeders;
    for (uint64_t rest = event->feeders; rest; rest &= rest - 1) {
        struct event *feeder_event = &event->feeder_events[__builtin_ctzll(rest)];
        feeder_event->device = port->all[__builtin_ctzll(rest)].device;
        (void)event_record(feeder_event);
    }
    os_unlock(&port->lock);
}

void port_wait_for_event(struct port *port, struct port_event *event) {
    if (check_feeders(port, event->feeders, event->feeder_events) != SINTER_OK ||
        event_wait(&event->event) != SINTER_OK) {
        port->busy = true;
        port_wait(port);
        return;
    }
    // The host may now free what these reads filled, so a later failure must not touch it.
    os_lock(&port->lock);
    int finished = (int)max64(0, event->reads_started - port->reads_finished);
    port->reads_finished += finished;
    port->read_count -= finished;
    if (finished)
        memmove(port->reads, port->reads + finished, (size_t)port->read_count * sizeof *port->reads);
    os_unlock(&port->lock);
}

void port_release_event(struct port_event *event) {
    event_release(&event->event);
    for (int i = 0; i < COUNT_OF(event->feeder_events); i++)
        if (event->feeder_events[i].device)
            event_release(&event->feeder_events[i]);
}

sinter_status port_allocate_pinned(struct port *port, size_t size, void **memory) {
    port = port->pinner;
    os_lock(&port->lock);
    sinter_status status = reserve(&port->pinned, &port->pinned_capacity, port->pinned_count, sizeof *port->pinned);
    if (status == SINTER_OK)
        status = device_allocate_pinned(port->device, size, memory);
    if (status == SINTER_OK)
        port->pinned[port->pinned_count++] = (struct host_bytes){*memory, size};
    os_unlock(&port->lock);
    return status;
}

void port_release_pinned(struct port *port, void *memory) {
    port = port->pinner;
    for (struct port *user = port; user->device; user++)
        if (user->pinner == port)
            port_wait(user);
    os_lock(&port->lock);
    for (int i = 0; i < port->pinned_count; i++)
        if (port->pinned[i].data == memory)
            port->pinned[i] = port->pinned[--port->pinned_count];
    os_unlock(&port->lock);
    device_release_pinned(port->device, memory);
}

bool port_has_pinned(struct port *port, const void *data, size_t size) {
    bool found = false;
    port = port->pinner;
    os_lock(&port->lock);
    for (int i = 0; !found && i < port->pinned_count; i++) {
        struct host_bytes pinned = port->pinned[i];
        found = size <= pinned.size && (uintptr_t)data - (uintptr_t)pinned.data <= pinned.size - size;
    }
    os_unlock(&port->lock);
    return found;
}
