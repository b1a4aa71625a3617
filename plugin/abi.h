// The memory layouts that a ggml host shares with a back end. host.c checks them at load.
// Op numbers are absent on purpose: they change between releases. So does the order of functions, which is in tables.c.
#ifndef SINTER_ABI_H
#define SINTER_ABI_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { HOST_SOURCES = 10, HOST_PARAMS = 16 };
enum { HOST_FLAG_INPUT = 1, HOST_FLAG_OUTPUT = 2, HOST_FLAG_COMPUTE = 16 };
enum { HOST_USAGE_COMPUTE = 2 };
enum { HOST_DEVICE_GPU = 1, HOST_DEVICE_INTEGRATED_GPU = 2 };
enum host_status { HOST_NO_MEMORY = -2, HOST_FAILED = -1, HOST_OK = 0 };
enum host_log_level { HOST_WARNING = 3, HOST_ERROR = 4 };

typedef void (*any_function)(void);

// Each of these four is a table of functions, whose length depends on the host, and then its `_fields`.
// Only the host makes buffers; the others have room for any table.
enum { HOST_MAX_SLOTS = 24, HOST_OBJECT_WORDS = HOST_MAX_SLOTS + 4 };
struct host_buffer;
struct host_buffer_type {
    any_function words[HOST_OBJECT_WORDS];
};
struct host_device {
    any_function words[HOST_OBJECT_WORDS];
};
// What ggml calls a backend: one user's handle for sending work to a device.
struct host_stream {
    const uint8_t *guid; // 16 bytes
    any_function words[HOST_OBJECT_WORDS];
};
struct host_registry;

struct host_tensor {
    int32_t type;
    struct host_buffer *buffer;
    int64_t ne[4];
    size_t nb[4];
    int32_t op;
    int32_t params[HOST_PARAMS];
    int32_t flags;
    const struct host_tensor *sources[HOST_SOURCES];
    const struct host_tensor *owner; // of the bytes, for a view or a result written in place
    size_t owner_offset;
    uintptr_t address;
    char name[]; // forks change its length, so nothing after it is read
};

// A whole graph, or a run of its nodes. The table of use counts always describes the whole.
struct host_graph {
    int32_t capacity, node_count, leaf_count;
    const struct host_tensor *const *nodes;
    const void *gradients[2];
    const void *leaves;
    const int32_t *use_counts;
    size_t table_size;
    const uint32_t *table_occupied; // one bit for each slot
    const struct host_tensor *const *table_keys;
    int32_t visit_order;
    uint64_t uid;
};

struct host_context_options {
    size_t size;
    void *memory;
    bool descriptors_only;
};

// A `_calls` structure holds the functions that Sinter has for a table, in an order that means nothing to the host.
struct host_type_calls {
    const char *(*name)(struct host_buffer_type *type);
    struct host_buffer *(*allocate)(struct host_buffer_type *type, size_t size);
    size_t (*alignment)(struct host_buffer_type *type);
    size_t (*largest)(struct host_buffer_type *type);
    bool (*is_host_memory)(struct host_buffer_type *type);
};

struct host_type_fields {
    struct host_device *device;
    void *context;
};

struct host_buffer_calls {
    void (*release)(struct host_buffer *buffer);
    uintptr_t (*base)(struct host_buffer *buffer);
    // Called as the host gives a tensor its address, and as it takes back those of a whole buffer.
    enum host_status (*prepare_tensor)(struct host_buffer *buffer, struct host_tensor *tensor);
    void (*forget_tensors)(struct host_buffer *buffer);
    void (*fill)(struct host_buffer *buffer, const struct host_tensor *tensor, uint8_t byte, size_t offset,
                 size_t size);
    void (*write)(struct host_buffer *buffer, const struct host_tensor *tensor, const void *data, size_t offset,
                  size_t size);
    void (*read)(struct host_buffer *buffer, const struct host_tensor *tensor, void *data, size_t offset, size_t size);
    bool (*copy)(struct host_buffer *buffer, const struct host_tensor *from, const struct host_tensor *to);
    void (*clear)(struct host_buffer *buffer, uint8_t byte);
    // The tensors of a batch may lie in any buffers of one type.
    void (*write_batch)(struct host_buffer *buffer, const struct host_tensor *const *tensors, const void *const *data,
                        const size_t *offsets, const size_t *sizes, size_t count);
    void (*read_batch)(struct host_buffer *buffer, const struct host_tensor *const *tensors, void *const *data,
                       const size_t *offsets, const size_t *sizes, size_t count);
    bool (*copy_batch)(struct host_buffer *buffer, const struct host_tensor *const *from,
                       const struct host_tensor *const *to, size_t count);
};

struct host_buffer_fields {
    struct host_buffer_type *type;
    void *context;
    size_t size;
    int32_t usage;
};

struct host_event {
    struct host_device *device;
    void *context;
};

struct host_stream_calls {
    const char *(*name)(struct host_stream *stream);
    void (*release)(struct host_stream *stream);
    void (*write)(struct host_stream *stream, const struct host_tensor *tensor, const void *data, size_t offset,
                  size_t size);
    void (*read)(struct host_stream *stream, const struct host_tensor *tensor, void *data, size_t offset, size_t size);
    bool (*copy)(struct host_stream *from_stream, struct host_stream *to_stream, const struct host_tensor *from,
                 const struct host_tensor *to);
    void (*wait)(struct host_stream *stream);
    enum host_status (*compute)(struct host_stream *stream, const struct host_graph *graph);
    void (*record_event)(struct host_stream *stream, struct host_event *event);
    void (*follow_event)(struct host_stream *stream, struct host_event *event);
    // Called for each of a scheduler's slices before any has addresses. Later hosts pass a third argument.
    void (*prepare_slice)(struct host_stream *stream, const struct host_graph *slice);
};

struct host_stream_fields {
    struct host_device *device;
    void *context;
};

struct host_properties {
    const char *name, *description;
    size_t free_bytes, total_bytes;
    int32_t kind;
    const char *bus_id;
    bool asynchronous, pins_memory, wraps_memory, has_events;
    bool loads_from_mmap; // padding before ggml 0.20
};

struct host_device_calls {
    const char *(*name)(struct host_device *device);
    const char *(*description)(struct host_device *device);
    void (*memory)(struct host_device *device, size_t *free_bytes, size_t *total_bytes);
    int32_t (*kind)(struct host_device *device);
    void (*properties)(struct host_device *device, struct host_properties *properties);
    struct host_stream *(*new_stream)(struct host_device *device, const char *options);
    struct host_buffer_type *(*buffer_type)(struct host_device *device);
    struct host_buffer_type *(*pinned_type)(struct host_device *device);
    bool (*supports_op)(struct host_device *device, const struct host_tensor *op);
    bool (*supports_buffer_type)(struct host_device *device, struct host_buffer_type *type);
    bool (*wants_op)(struct host_device *device, const struct host_tensor *op);
    struct host_event *(*new_event)(struct host_device *device);
    void (*release_event)(struct host_device *device, struct host_event *event);
    void (*wait_for_event)(struct host_device *device, struct host_event *event);
};

struct host_device_fields {
    struct host_registry *registry;
    void *context;
};

struct host_registry {
    int32_t api_version;
    const char *(*name)(struct host_registry *registry);
    size_t (*device_count)(struct host_registry *registry);
    struct host_device *(*device)(struct host_registry *registry, size_t index);
    any_function (*extension)(struct host_registry *registry, const char *name);
    void *context;
};

#endif
