// The host's buffers, on the device and pinned.
#ifndef SINTER_PLUGIN_BUFFER_H
#define SINTER_PLUGIN_BUFFER_H

#include "plugin/port.h"

void describe_buffer_types(struct port *port);
// A buffer of the device's own type over the host's memory, such as a mapped model. NULL, and a line in the log, unless
// the device can borrow.
struct host_backend_buffer *buffer_over(struct port *port, void *memory, size_t size);

#endif
