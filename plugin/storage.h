// What lies behind one of the host's buffers on a device, and where a tensor is in it.
#ifndef SINTER_STORAGE_H
#define SINTER_STORAGE_H

#include "plugin/port.h"

struct storage {
    struct port *port;
    struct buffer *buffer;
    size_t size;
    // The host does arithmetic on the base, and follows it only into a shadow. NULL if none could be reserved,
    // or if the memory is the host's own.
    char *pages;
    atomic_bool spoilt; // a write was lost, so the contents are not what the host believes
    // Spans the in-place ops that had their addresses before any scheduler saw them.
    int64_t unscheduled_start, unscheduled_end;
};

struct place {
    struct storage *storage;
    int64_t offset;
};

// The `base` of every buffer that has a storage, by which it is known.
uintptr_t storage_base(struct host_backend_buffer *buffer);
// NULL unless the tensor is in one of Sinter's device buffers.
struct storage *storage_of(const struct host_tensor *tensor);
const sinter_device *device_of(const struct host_tensor *tensor);

// Fails unless these bytes of the tensor lie in a buffer of this device.
sinter_status find_place(const sinter_device *device, const struct host_tensor *tensor, size_t offset, size_t size,
                         struct place *place);
// Finds the first `size` bytes of a tensor, for a graph.
sinter_status locate_tensor(const sinter_device *device, const struct host_tensor *tensor, int64_t size,
                            struct buffer **buffer, int64_t *offset);

void set_spoilt(struct storage *storage, bool spoilt);
// Reports a failure through the port, and spoils the storage.
void check_write(struct storage *storage, sinter_status status);

#endif
