#include "plugin/port.h"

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

sinter_status port_read_later(struct port *port, struct buffer *buffer, int64_t offset, void *data, size_t size) {
    os_lock(&port->lock);
    sinter_status status = reserve(&port->reads, &port->read_capacity, port->read_count, sizeof *port->reads);
    if (status == SINTER_OK)
        status = buffer_read_later(buffer, offset, data, (int64_t)size);
    if (status == SINTER_OK) {
        port->reads[port->read_count++] = (struct pending_read){data, size};
        port->busy = true;
    }
    os_unlock(&port->lock);
    return status;
}

void port_wait(struct port *port) {
    os_lock(&port->lock);
    bool failed = atomic_exchange(&port->busy, false) && device_wait(port->device) != SINTER_OK;
    for (int i = 0; failed && i < port->read_count; i++)
        memset(port->reads[i].data, NAN_BYTE, port->reads[i].size);
    port->read_count = 0;
    os_unlock(&port->lock);
    if (failed)
        port_fail(port, "finish its work");
}
