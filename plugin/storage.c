#include "plugin/storage.h"

// Any address will do for arithmetic, if it is not null.
enum { MADE_UP_BASE = 4096 };

static uintptr_t base_of(const struct storage *storage) {
    if (storage->buffer->borrowed)
        return storage->buffer->address;
    return storage->pages ? (uintptr_t)storage->pages : MADE_UP_BASE;
}

uintptr_t storage_base(struct host_backend_buffer *buffer) {
    return base_of(buffer_fields(buffer)->context);
}

struct storage *storage_of(const struct host_tensor *tensor) {
    const struct host_backend_buffer *buffer = tensor->buffer ? tensor->buffer : host_root(tensor)->buffer;
    bool is_ours =
        buffer && *buffer_slot(buffer, offsetof(struct host_backend_buffer_i, get_base)) == (any_function)storage_base;
    return is_ours ? buffer_fields(buffer)->context : NULL;
}

const sinter_device *device_of(const struct host_tensor *tensor) {
    const struct storage *storage = storage_of(tensor);
    return storage ? storage->port->device : NULL;
}

sinter_status find_place(const sinter_device *device, const struct host_tensor *tensor, size_t offset, size_t size,
                         struct place *place) {
    struct storage *storage = storage_of(tensor);
    if (!storage || storage->port->device != device)
        return FAIL(SINTER_INVALID, "'%s' is not in a buffer of this device", tensor->name);
    size_t start = tensor->data - base_of(storage), room = storage->size;
    if (start > room || offset > room - start || size > room - start - offset)
        return FAIL(SINTER_INVALID, "'%s' reaches outside its buffer", tensor->name);
    *place = (struct place){storage, (int64_t)(start + offset)};
    return SINTER_OK;
}

sinter_status locate_tensor(const sinter_device *device, const struct host_tensor *tensor, int64_t size,
                            struct buffer **buffer, int64_t *offset) {
    struct place place;
    TRY(find_place(device, tensor, 0, (size_t)size, &place));
    *buffer = place.storage->buffer;
    *offset = place.offset;
    // The host says what a buffer is for only after allocating it, and without a call.
    if (host_is_in_compute_buffer(tensor) && !(*buffer)->transient)
        (*buffer)->transient = true;
    return SINTER_OK;
}

void set_spoilt(struct storage *storage, bool spoilt) {
    if (atomic_exchange(&storage->spoilt, spoilt) != spoilt)
        storage->port->spoilt_buffers += spoilt ? 1 : -1;
}

void check_write(struct storage *storage, sinter_status status) {
    if (status == SINTER_OK)
        return;
    port_fail(storage->port, "write a tensor");
    set_spoilt(storage, true);
}
