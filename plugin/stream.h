// The handle through which a host sends graphs and asynchronous transfers. A device's streams share its one queue.
#ifndef SINTER_STREAM_H
#define SINTER_STREAM_H

#include "plugin/abi.h"

struct host_backend *new_stream(struct host_backend_device *device, const char *options);
// NULL if it belongs to another back end.
struct port *stream_port(const struct host_backend *stream);
void set_stream_threads(struct host_backend *stream, int threads);

#endif
