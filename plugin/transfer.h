// Moves the bytes of the host's tensors. Failures are reported through the port.
#ifndef SINTER_TRANSFER_H
#define SINTER_TRANSFER_H

#include "plugin/port.h"

// With `later`, the call may return before the transfer ends, and port_wait() completes it.
void write_tensor(struct port *port, const struct host_tensor *tensor, const void *data, size_t offset, size_t size,
                  bool later);
void read_tensor(struct port *port, const struct host_tensor *tensor, void *data, size_t offset, size_t size,
                 bool later);
void fill_tensor(struct port *port, const struct host_tensor *tensor, uint8_t byte, size_t offset, size_t size);

// Equally spaced rows, as a card's share of a split tensor is in the host's memory.
struct row_span {
    size_t offset, size, count, tensor_pitch, data_pitch;
};
void write_tensor_rows(struct port *port, const struct host_tensor *tensor, const char *data, struct row_span rows);
void read_tensor_rows(struct port *port, const struct host_tensor *tensor, char *data, struct row_span rows);

void write_tensors(struct port *port, const struct host_tensor *const *tensors, const void *const *data,
                   const size_t *offsets, const size_t *sizes, size_t count);
void read_tensors(struct port *port, const struct host_tensor *const *tensors, void *const *data, const size_t *offsets,
                  const size_t *sizes, size_t count);
// False leaves every copy to the host: in some pair the tensors overlap, or `from` is on neither this device nor a
// peer.
bool copy_tensors(struct port *port, const struct host_tensor *const *from, const struct host_tensor *const *to,
                  size_t count);

#endif
