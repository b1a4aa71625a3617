// The host's buffers, on the device and pinned, and transfers between them.
#ifndef SINTER_PLUGIN_BUFFER_H
#define SINTER_PLUGIN_BUFFER_H

#include "plugin/port.h"

void describe_buffer_types(struct port *port);

// NULL unless the tensor is in one of Sinter's device buffers.
const sinter_device *device_of(const struct host_tensor *tensor);
// Finds the first `size` bytes of a tensor, for a graph. Fails unless they lie in a buffer of this device.
sinter_status locate_tensor(const sinter_device *device, const struct host_tensor *tensor, int64_t size,
                            struct buffer **buffer, int64_t *offset);

// These report their own failures, through the port.
void write_tensor_later(struct port *port, const struct host_tensor *tensor, const void *data, size_t offset,
                        size_t size);
void read_tensor_later(struct port *port, const struct host_tensor *tensor, void *data, size_t offset, size_t size);
// False leaves the copy to the host: the tensors overlap, or `from` is on neither this device nor a peer.
bool copy_tensor(struct port *port, const struct host_tensor *from, const struct host_tensor *to);

#endif
