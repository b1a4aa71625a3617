#include "plugin/buffer.h"

#include <stdlib.h>

// The host does arithmetic on a buffer's address but never follows it. It only must not be null.
enum { BASE_ADDRESS = 4096, PINNED_ALIGNMENT = 64 };

// The context of a host buffer.
struct storage {
    struct port *port;
    struct buffer *buffer;
    atomic_bool spoilt; // a write was lost, so the contents are not what the host believes
};

struct place {
    struct storage *storage;
    int64_t offset;
};

static uintptr_t base_address(struct host_buffer *buffer) {
    (void)buffer;
    return BASE_ADDRESS;
}

static struct port *port_of(const struct host_buffer *buffer) {
    return type_fields(buffer_fields(buffer)->type)->context;
}

static const struct host_buffer *buffer_of(const struct host_tensor *tensor) {
    return tensor->buffer ? tensor->buffer : host_root(tensor)->buffer;
}

static bool is_on_a_device(const struct host_buffer *buffer) {
    return buffer && *buffer_slot(buffer, offsetof(struct host_buffer_calls, base)) == (any_function)base_address;
}

const sinter_device *device_of(const struct host_tensor *tensor) {
    const struct host_buffer *buffer = buffer_of(tensor);
    return is_on_a_device(buffer) ? port_of(buffer)->device : NULL;
}

static sinter_status find_place(const sinter_device *device, const struct host_tensor *tensor, size_t offset,
                                size_t size, struct place *place) {
    const struct host_buffer *buffer = buffer_of(tensor);
    if (!buffer || device_of(tensor) != device)
        return FAIL(SINTER_INVALID, "'%s' is not in a buffer of this device", tensor->name);
    size_t start = tensor->address - BASE_ADDRESS, room = buffer_fields(buffer)->size;
    if (start > room || offset > room - start || size > room - start - offset)
        return FAIL(SINTER_INVALID, "'%s' reaches outside its buffer", tensor->name);
    *place = (struct place){buffer_fields(buffer)->context, (int64_t)(start + offset)};
    return SINTER_OK;
}

static sinter_status find_intact_place(const struct port *port, const struct host_tensor *tensor, size_t offset,
                                       size_t size, struct place *place) {
    TRY(find_place(port->device, tensor, offset, size, place));
    return place->storage->spoilt ? FAIL(SINTER_DEVICE_FAILED, "an earlier write to its buffer failed") : SINTER_OK;
}

sinter_status locate_tensor(const sinter_device *device, const struct host_tensor *tensor, int64_t size,
                            struct buffer **buffer, int64_t *offset) {
    struct place place;
    TRY(find_place(device, tensor, 0, (size_t)size, &place));
    *buffer = place.storage->buffer;
    *offset = place.offset;
    // The host says what a buffer is for only after allocating it, and without a call.
    if (tensor->buffer && buffer_fields(tensor->buffer)->usage == HOST_USAGE_COMPUTE && !(*buffer)->transient)
        (*buffer)->transient = true;
    return SINTER_OK;
}

static void set_spoilt(struct storage *storage, bool spoilt) {
    if (atomic_exchange(&storage->spoilt, spoilt) != spoilt)
        storage->port->spoilt_buffers += spoilt ? 1 : -1;
}

static void check_write(struct storage *storage, sinter_status status) {
    if (status == SINTER_OK)
        return;
    port_fail(storage->port, "write a tensor");
    set_spoilt(storage, true);
}

static sinter_status start_write(struct port *port, struct place to, const void *data, size_t size, bool later) {
    // Other back ends copy from ordinary memory before they return, so hosts may not keep it.
    if (later && port_has_pinned(port, data, size)) {
        sinter_status status = buffer_write_later(to.storage->buffer, to.offset, data, (int64_t)size);
        port->busy = true;
        return status;
    }
    return port->busy ? relay_write(&port->relay, to.storage->buffer, to.offset, data, (int64_t)size)
                      : buffer_write(to.storage->buffer, to.offset, data, (int64_t)size);
}

static void write_tensor(struct port *port, const struct host_tensor *tensor, const void *data, size_t offset,
                         size_t size, bool later) {
    struct place to;
    if (size && find_place(port->device, tensor, offset, size, &to) == SINTER_OK)
        check_write(to.storage, start_write(port, to, data, size, later));
    else if (size)
        port_fail(port, "write a tensor");
}

void write_tensor_later(struct port *port, const struct host_tensor *tensor, const void *data, size_t offset,
                        size_t size) {
    write_tensor(port, tensor, data, offset, size, true);
}

void read_tensor_later(struct port *port, const struct host_tensor *tensor, void *data, size_t offset, size_t size) {
    struct place from;
    if (size && (find_intact_place(port, tensor, offset, size, &from) != SINTER_OK ||
                 port_read_later(port, from.storage->buffer, from.offset, data, size) != SINTER_OK))
        port_fail_read(port, data, size);
}

bool copy_tensor(struct port *port, const struct host_tensor *from, const struct host_tensor *to) {
    struct place source, target;
    size_t size = host.nbytes(from);
    if (!size || !is_on_a_device(from->buffer))
        return false;
    struct port *origin = port_of(from->buffer);
    if ((origin != port && !devices_are_peers(origin->device, port->device)) ||
        find_intact_place(origin, from, 0, size, &source) != SINTER_OK ||
        find_place(port->device, to, 0, size, &target) != SINTER_OK)
        return false;
    if (source.storage == target.storage && llabs(source.offset - target.offset) < (int64_t)size)
        return false;
    check_write(target.storage,
                (origin == port ? buffer_copy : buffer_copy_to_peer)(
                    target.storage->buffer, target.offset, source.storage->buffer, source.offset, (int64_t)size));
    return true;
}

// A buffer on the device ----------------------------------------------------------------------------------------------

static void on_release(struct host_buffer *buffer) {
    struct storage *storage = buffer_fields(buffer)->context;
    set_spoilt(storage, false);
    buffer_free(storage->buffer);
    free(storage);
}

static void on_fill(struct host_buffer *buffer, const struct host_tensor *tensor, uint8_t byte, size_t offset,
                    size_t size) {
    struct place to;
    if (find_place(port_of(buffer)->device, tensor, offset, size, &to) == SINTER_OK)
        check_write(to.storage, buffer_fill(to.storage->buffer, to.offset, byte, (int64_t)size));
    else
        port_fail(port_of(buffer), "fill a tensor");
}

static void on_write(struct host_buffer *buffer, const struct host_tensor *tensor, const void *data, size_t offset,
                     size_t size) {
    write_tensor(port_of(buffer), tensor, data, offset, size, false);
}

static void on_read(struct host_buffer *buffer, const struct host_tensor *tensor, void *data, size_t offset,
                    size_t size) {
    struct place from;
    if (find_intact_place(port_of(buffer), tensor, offset, size, &from) != SINTER_OK ||
        buffer_read(from.storage->buffer, from.offset, data, (int64_t)size) != SINTER_OK)
        port_fail_read(port_of(buffer), data, size);
}

static bool on_copy(struct host_buffer *buffer, const struct host_tensor *from, const struct host_tensor *to) {
    return copy_tensor(port_of(buffer), from, to);
}

static void on_clear(struct host_buffer *buffer, uint8_t byte) {
    struct storage *storage = buffer_fields(buffer)->context;
    set_spoilt(storage, false);
    check_write(storage, buffer_fill(storage->buffer, 0, byte, (int64_t)buffer_fields(buffer)->size));
}

static struct host_buffer *allocate_on_device(struct host_buffer_type *type, size_t size) {
    static const struct host_buffer_calls calls = {.release = on_release,
                                                   .base = base_address,
                                                   .fill = on_fill,
                                                   .write = on_write,
                                                   .read = on_read,
                                                   .copy = on_copy,
                                                   .clear = on_clear};
    struct port *port = type_fields(type)->context;
    struct storage *storage = allocate(1, sizeof *storage);
    if (!storage || buffer_new(port->device, (int64_t)size, &storage->buffer) != SINTER_OK) {
        host_log(HOST_ERROR, "%s could not allocate %zu bytes: %s", port->name, size, sinter_last_error());
        free(storage);
        return NULL;
    }
    storage->port = port;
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
