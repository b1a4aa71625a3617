// The host's buffers, on the device and pinned.
#ifndef SINTER_PLUGIN_BUFFER_H
#define SINTER_PLUGIN_BUFFER_H

#include "plugin/port.h"

void describe_buffer_types(struct port *port);

#endif
