#include "plugin/buffer.h"

#include "plugin/pages.h"
#include "plugin/shadow.h"
#include "plugin/transfer.h"

#include <stdlib.h>

enum { PINNED_ALIGNMENT = 64 };

static struct port *port_of(const struct host_buffer *buffer) {
    return type_fields(buffer_fields(buffer)->type)->context;
}

// A buffer on the device ----------------------------------------------------------------------------------------------

static void on_release(struct host_buffer *buffer) {
    struct storage *storage = buffer_fields(buffer)->context;
    shadows_drop(storage);
    set_spoilt(storage, false);
    buffer_free(storage->buffer);
    if (storage->pages)
        pages_release(storage->pages, storage->size);
    free(storage);
}

static enum host_status on_prepare_tensor(struct host_buffer *buffer, struct host_tensor *tensor) {
    (void)buffer;
    (void)shadow_welcome(tensor);
    return HOST_OK;
}

static void on_forget_tensors(struct host_buffer *buffer) {
    struct storage *storage = buffer_fields(buffer)->context;
    shadows_send((struct place){storage, 0}, storage->size);
    shadows_drop(storage);
}

static void on_fill(struct host_buffer *buffer, const struct host_tensor *tensor, uint8_t byte, size_t offset,
                    size_t size) {
    fill_tensor(port_of(buffer), tensor, byte, offset, size);
}

static void on_write(struct host_buffer *buffer, const struct host_tensor *tensor, const void *data, size_t offset,
                     size_t size) {
    write_tensor(port_of(buffer), tensor, data, offset, size, false);
}

static void on_read(struct host_buffer *buffer, const struct host_tensor *tensor, void *data, size_t offset,
                    size_t size) {
    read_tensor(port_of(buffer), tensor, data, offset, size, false);
}

static bool on_copy(struct host_buffer *buffer, const struct host_tensor *from, const struct host_tensor *to) {
    return copy_tensors(port_of(buffer), &from, &to, 1);
}

static void on_write_batch(struct host_buffer *buffer, const struct host_tensor *const *tensors,
                           const void *const *data, const size_t *offsets, const size_t *sizes, size_t count) {
    write_tensors(port_of(buffer), tensors, data, offsets, sizes, count);
}

static void on_read_batch(struct host_buffer *buffer, const struct host_tensor *const *tensors, void *const *data,
                          const size_t *offsets, const size_t *sizes, size_t count) {
    read_tensors(port_of(buffer), tensors, data, offsets, sizes, count);
}

static bool on_copy_batch(struct host_buffer *buffer, const struct host_tensor *const *from,
                          const struct host_tensor *const *to, size_t count) {
    return copy_tensors(port_of(buffer), from, to, count);
}

static void on_clear(struct host_buffer *buffer, uint8_t byte) {
    struct place whole = {buffer_fields(buffer)->context, 0};
    shadows_send(whole, whole.storage->size);
    set_spoilt(whole.storage, false);
    check_write(whole.storage, buffer_fill(whole.storage->buffer, 0, byte, (int64_t)whole.storage->size));
    shadows_fetch(whole, whole.storage->size);
}

static struct host_buffer *allocate_on_device(struct host_buffer_type *type, size_t size) {
    static const struct host_buffer_calls calls = {.release = on_release,
                                                   .base = storage_base,
                                                   .prepare_tensor = on_prepare_tensor,
                                                   .forget_tensors = on_forget_tensors,
                                                   .fill = on_fill,
                                                   .write = on_write,
                                                   .read = on_read,
                                                   .copy = on_copy,
                                                   .clear = on_clear,
                                                   .write_batch = on_write_batch,
                                                   .read_batch = on_read_batch,
                                                   .copy_batch = on_copy_batch};
    struct port *port = type_fields(type)->context;
    struct storage *storage = allocate(1, sizeof *storage);
    if (!storage || buffer_new(port->device, (int64_t)size, &storage->buffer) != SINTER_OK) {
        host_log(HOST_ERROR, "%s could not allocate %zu bytes: %s", port->name, size, sinter_last_error());
        free(storage);
        return NULL;
    }
    storage->port = port;
    storage->size = size;
    storage->pages = pages_reserve(size);
    // The host's own constructor takes the table by value, which would need another call for each layout.
    struct host_buffer *buffer = host.backend_cpu_buffer_from_ptr(NULL, size);
    table_fill(BUFFER_TABLE, buffer, &calls);
    buffer_fields(buffer)->type = type;
    buffer_fields(buffer)->context = storage;
    return buffer;
}

static const char *device_type_name(struct host_buffer_type *type) {
    return ((struct port *)type_fields(type)->context)->name;
}

static size_t device_alignment(struct host_buffer_type *type) {
    (void)type;
    return BUFFER_ALIGNMENT;
}

static size_t device_largest(struct host_buffer_type *type) {
    return (size_t)((struct port *)type_fields(type)->context)->device->max_buffer_size;
}

// A pinned buffer is one of the host's own CPU buffers, over memory from the driver -----------------------------------

static void release_pinned(struct host_buffer *buffer) {
    port_release_pinned(port_of(buffer), host.backend_buffer_get_base(buffer));
}

static struct host_buffer *allocate_pinned(struct host_buffer_type *type, size_t size) {
    struct port *port = type_fields(type)->context;
    void *memory = NULL;
    if (port_allocate_pinned(port, size, &memory) != SINTER_OK) {
        log_info("%s: using ordinary memory for %zu bytes: %s", port->pinned_name, size, sinter_last_error());
        return host.backend_buft_alloc_buffer(host.backend_cpu_buffer_type(), size);
    }
    struct host_buffer *buffer = host.backend_cpu_buffer_from_ptr(memory, size);
    buffer_fields(buffer)->type = type;
    *buffer_slot(buffer, offsetof(struct host_buffer_calls, release)) = (any_function)release_pinned;
    return buffer;
}

static const char *pinned_type_name(struct host_buffer_type *type) {
    return ((struct port *)type_fields(type)->context)->pinned_name;
}

static size_t pinned_alignment(struct host_buffer_type *type) {
    (void)type;
    return PINNED_ALIGNMENT;
}

static bool pinned_is_host_memory(struct host_buffer_type *type) {
    (void)type;
    return true;
}

void describe_buffer_types(struct port *port) {
    static const struct host_type_calls on_device = {.name = device_type_name,
                                                     .allocate = allocate_on_device,
                                                     .alignment = device_alignment,
                                                     .largest = device_largest};
    static const struct host_type_calls pinned = {.name = pinned_type_name,
                                                  .allocate = allocate_pinned,
                                                  .alignment = pinned_alignment,
                                                  .is_host_memory = pinned_is_host_memory};
    table_fill(TYPE_TABLE, port->buffer_type.words, &on_device);
    table_fill(TYPE_TABLE, port->pinned_type.words, &pinned);
    *type_fields(&port->buffer_type) = *type_fields(&port->pinned_type) = (struct host_type_fields){&port->face, port};
}
