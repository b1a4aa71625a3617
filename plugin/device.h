// The host's questions about a device: its name, memory, buffer types, events and ops.
#ifndef SINTER_PLUGIN_DEVICE_H
#define SINTER_PLUGIN_DEVICE_H

#include "plugin/port.h"

// The device must be open, and stay so.
void present_device(struct port *port, sinter_device *device, struct host_registry *registry);

#endif
