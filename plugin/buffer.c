#include "plugin/buffer.h"

#include "base/pages.h"
#include "plugin/shadow.h"
#include "plugin/transfer.h"

#include <stdlib.h>

enum { PINNED_ALIGNMENT = 64 };

static struct port *port_of(const struct host_backend_buffer *buffer) {
    return type_fields(buffer_fields(buffer)->buft)->context;
}

// A buffer on the device ----------------------------------------------------------------------------------------------

static void on_free_buffer(struct host_backend_buffer *buffer) {
    struct storage *storage = buffer_fields(buffer)->context;
    shadows_drop(storage);
    set_spoilt(storage, false);
    buffer_free(storage->buffer);
    if (storage->pages)
        pages_release(storage->pages, storage->size);
    free(storage);
}

static enum host_status on_init_tensor(struct host_backend_buffer *buffer, struct host_tensor *tensor) {
    (void)buffer;
    (void)shadow_welcome(tensor);
    return HOST_STATUS_SUCCESS;
}

static void on_reset(struct host_backend_buffer *buffer) {
    struct storage *storage = buffer_fields(buffer)->context;
    shadows_send((struct place){storage, 0}, storage->size);
    shadows_drop(storage);
}

static void on_memset_tensor(struct host_backend_buffer *buffer, const struct host_tensor *tensor, uint8_t byte,
                             size_t offset, size_t size) {
    fill_tensor(port_of(buffer), tensor, byte, offset, size);
}

static void on_set_tensor(struct host_backend_buffer *buffer, const struct host_tensor *tensor, const void *data,
                          size_t offset, size_t size) {
    write_tensor(port_of(buffer), tensor, data, offset, size, false);
}

static void on_get_tensor(struct host_backend_buffer *buffer, const struct host_tensor *tensor, void *data,
                          size_t offset, size_t size) {
    read_tensor(port_of(buffer), tensor, data, offset, size, false);
}

static void on_set_tensor_2d(struct host_backend_buffer *buffer, const struct host_tensor *tensor, const void *data,
                             size_t offset, size_t size, size_t count, size_t tensor_pitch, size_t data_pitch) {
    write_tensor_rows(port_of(buffer), tensor, data, (struct row_span){offset, size, count, tensor_pitch, data_pitch});
}

static void on_get_tensor_2d(struct host_backend_buffer *buffer, const struct host_tensor *tensor, void *data,
                             size_t offset, size_t size, size_t count, size_t tensor_pitch, size_t data_pitch) {
    read_tensor_rows(port_of(buffer), tensor, data, (struct row_span){offset, size, count, tensor_pitch, data_pitch});
}

static bool on_cpy_tensor(struct host_backend_buffer *buffer, const struct host_tensor *from,
                          const struct host_tensor *to) {
    return copy_tensors(port_of(buffer), &from, &to, 1);
}

static void on_set_tensor_n(struct host_backend_buffer *buffer, const struct host_tensor *const *tensors,
                            const void *const *data, const size_t *offsets, const size_t *sizes, size_t count) {
    write_tensors(port_of(buffer), tensors, data, offsets, sizes, count);
}

static void on_get_tensor_n(struct host_backend_buffer *buffer, const struct host_tensor *const *tensors,
                            void *const *data, const size_t *offsets, const size_t *sizes, size_t count) {
    read_tensors(port_of(buffer), tensors, data, offsets, sizes, count);
}

static bool on_cpy_tensor_n(struct host_backend_buffer *buffer, const struct host_tensor *const *from,
                            const struct host_tensor *const *to, size_t count) {
    return copy_tensors(port_of(buffer), from, to, count);
}

static void on_clear(struct host_backend_buffer *buffer, uint8_t byte) {
    struct place whole = {buffer_fields(buffer)->context, 0};
    shadows_send(whole, whole.storage->size);
    set_spoilt(whole.storage, false);
    check_write(whole.storage, buffer_fill(whole.storage->buffer, 0, byte, (int64_t)whole.storage->size));
    shadows_fetch(whole, whole.storage->size);
}

static struct host_backend_buffer *present_storage(struct storage *storage) {
    static const struct host_backend_buffer_i calls = {.free_buffer = on_free_buffer,
                                                       .get_base = storage_base,
                                                       .init_tensor = on_init_tensor,
                                                       .reset = on_reset,
                                                       .memset_tensor = on_memset_tensor,
                                                       .set_tensor = on_set_tensor,
                                                       .get_tensor = on_get_tensor,
                                                       .set_tensor_2d = on_set_tensor_2d,
                                                       .get_tensor_2d = on_get_tensor_2d,
                                                       .cpy_tensor = on_cpy_tensor,
                                                       .clear = on_clear,
                                                       .set_tensor_n = on_set_tensor_n,
                                                       .get_tensor_n = on_get_tensor_n,
                                                       .cpy_tensor_n = on_cpy_tensor_n};
    // The host's own constructor takes the table by value, which would need another call for each layout.
    struct host_backend_buffer *buffer = host.backend_cpu_buffer_from_ptr(NULL, storage->size);
    table_fill(BUFFER_TABLE, buffer, &calls);
    buffer_fields(buffer)->buft = &storage->port->buffer_type;
    buffer_fields(buffer)->context = storage;
    return buffer;
}

static struct host_backend_buffer *allocate_on_device(struct host_backend_buffer_type *type, size_t size) {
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
    return present_storage(storage);
}

struct host_backend_buffer *buffer_over(struct port *port, void *memory, size_t size) {
    struct storage *storage = allocate(1, sizeof *storage);
    if (!storage || buffer_borrow(port->device, memory, (int64_t)size, &storage->buffer) != SINTER_OK) {
        host_log(HOST_ERROR, "%s could not use %zu bytes in place: %s", port->name, size, sinter_last_error());
        free(storage);
        return NULL;
    }
    storage->port = port;
    storage->size = size;
    return present_storage(storage);
}

static const char *device_type_name(struct host_backend_buffer_type *type) {
    return ((struct port *)type_fields(type)->context)->name;
}

static size_t device_alignment(struct host_backend_buffer_type *type) {
    (void)type;
    return BUFFER_ALIGNMENT;
}

static size_t device_largest(struct host_backend_buffer_type *type) {
    return (size_t)((struct port *)type_fields(type)->context)->device->max_buffer_size;
}

// A pinned buffer is one of the host's own CPU buffers, over memory from the driver -----------------------------------

static void release_pinned(struct host_backend_buffer *buffer) {
    port_release_pinned(port_of(buffer), host.backend_buffer_get_base(buffer));
}

static struct host_backend_buffer *allocate_pinned(struct host_backend_buffer_type *type, size_t size) {
    struct port *port = type_fields(type)->context;
    void *memory = NULL;
    if (port_allocate_pinned(port, size, &memory) != SINTER_OK) {
        log_info("%s: using ordinary memory for %zu bytes: %s", port->pinned_name, size, sinter_last_error());
        return host.backend_buft_alloc_buffer(host.backend_cpu_buffer_type(), size);
    }
    struct host_backend_buffer *buffer = host.backend_cpu_buffer_from_ptr(memory, size);
    buffer_fields(buffer)->buft = type;
    *buffer_slot(buffer, offsetof(struct host_backend_buffer_i, free_buffer)) = (any_function)release_pinned;
    return buffer;
}

static const char *pinned_type_name(struct host_backend_buffer_type *type) {
    return ((struct port *)type_fields(type)->context)->pinned_name;
}

static size_t pinned_alignment(struct host_backend_buffer_type *type) {
    (void)type;
    return PINNED_ALIGNMENT;
}

static bool pinned_is_host_memory(struct host_backend_buffer_type *type) {
    (void)type;
    return true;
}

void describe_buffer_types(struct port *port) {
    static const struct host_backend_buffer_type_i on_device = {.get_name = device_type_name,
                                                                .alloc_buffer = allocate_on_device,
                                                                .get_alignment = device_alignment,
                                                                .get_max_size = device_largest};
    static const struct host_backend_buffer_type_i pinned = {.get_name = pinned_type_name,
                                                             .alloc_buffer = allocate_pinned,
                                                             .get_alignment = pinned_alignment,
                                                             .is_host = pinned_is_host_memory};
    table_fill(TYPE_TABLE, port->buffer_type.words, &on_device);
    table_fill(TYPE_TABLE, port->pinned_type.words, &pinned);
    *type_fields(&port->buffer_type) = *type_fields(&port->pinned_type) =
        (struct host_backend_buffer_type_fields){&port->face, port};
}
