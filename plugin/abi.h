// The memory layouts that a ggml host shares with a back end. host.c checks them at load.
// Each `host_x` is ggml's `ggml_x`, with the same names for its members.
// Op numbers are absent on purpose: they change between releases. So does the order of functions, which is in tables.c.
#ifndef SINTER_ABI_H
#define SINTER_ABI_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { HOST_MAX_SRC = 10, HOST_OP_PARAMS = 16 };
enum { HOST_FLAG_INPUT = 1, HOST_FLAG_OUTPUT = 2, HOST_FLAG_COMPUTE = 16 };
enum { HOST_USAGE_WEIGHTS = 1, HOST_USAGE_COMPUTE = 2, HOST_OBJECT_TENSOR = 0, HOST_OP_NONE = 0 };
enum { HOST_DEVICE_GPU = 1, HOST_DEVICE_IGPU = 2, HOST_DEVICE_ACCEL = 3 };
enum host_status { HOST_STATUS_ALLOC_FAILED = -2, HOST_STATUS_FAILED = -1, HOST_STATUS_SUCCESS = 0 };
enum host_log_level { HOST_WARNING = 3, HOST_ERROR = 4 };

typedef void (*any_function)(void);

// Each of these four is a table of functions, whose length depends on the host, and then its `_fields`.
// Only the host makes buffers; the others have room for any table.
enum { HOST_MAX_SLOTS = 24, HOST_OBJECT_WORDS = HOST_MAX_SLOTS + 4 };
struct host_backend_buffer;
struct host_backend_buffer_type {
    any_function words[HOST_OBJECT_WORDS];
};
struct host_backend_device {
    any_function words[HOST_OBJECT_WORDS];
};
// One user's handle for sending work to a device. Behind it the plugin has a `struct stream`.
struct host_backend {
    const uint8_t *guid; // 16 bytes
    any_function words[HOST_OBJECT_WORDS];
};
struct host_backend_reg;

struct host_tensor {
    int32_t type;
    struct host_backend_buffer *buffer;
    int64_t ne[4];
    size_t nb[4];
    int32_t op;
    int32_t op_params[HOST_OP_PARAMS];
    int32_t flags;
    const struct host_tensor *src[HOST_MAX_SRC];
    const struct host_tensor *view_src; // owns the bytes of a view or of a result written in place
    size_t view_offs;
    uintptr_t data;
    char name[]; // forks change its length, so nothing after it is read
};

// In a context, one of these comes just before each tensor or graph.
struct host_object {
    size_t offs, size; // of what follows it, within the context
    const struct host_object *next;
    int32_t type;
    char padding[4];
};

// A whole graph, or a run of its nodes. The table of use counts always describes the whole.
struct host_cgraph {
    int32_t size, n_nodes, n_leafs;
    const struct host_tensor *const *nodes;
    const void *grads, *grad_accs;
    const void *leafs;
    const int32_t *use_counts;
    struct {
        size_t size;
        const uint32_t *used; // one bit for each slot
        const struct host_tensor *const *keys;
    } visited_hash_set;
    int32_t order;
    uint64_t uid; // before ggml 0.10 the graph ends without it, so read it through host_uid()
};

struct host_init_params {
    size_t mem_size;
    void *mem_buffer;
    bool no_alloc;
};

// An `_i` structure holds only the functions that Sinter has for a table, in an order that means nothing to the host.
struct host_backend_buffer_type_i {
    const char *(*get_name)(struct host_backend_buffer_type *type);
    struct host_backend_buffer *(*alloc_buffer)(struct host_backend_buffer_type *type, size_t size);
    size_t (*get_alignment)(struct host_backend_buffer_type *type);
    size_t (*get_max_size)(struct host_backend_buffer_type *type);
    bool (*is_host)(struct host_backend_buffer_type *type);
};

struct host_backend_buffer_type_fields {
    struct host_backend_device *device;
    void *context;
};

struct host_backend_buffer_i {
    void (*free_buffer)(struct host_backend_buffer *buffer);
    uintptr_t (*get_base)(struct host_backend_buffer *buffer);
    // Called as the host gives a tensor its address, and as it takes back those of a whole buffer.
    enum host_status (*init_tensor)(struct host_backend_buffer *buffer, struct host_tensor *tensor);
    void (*reset)(struct host_backend_buffer *buffer);
    void (*memset_tensor)(struct host_backend_buffer *buffer, const struct host_tensor *tensor, uint8_t byte,
                          size_t offset, size_t size);
    void (*set_tensor)(struct host_backend_buffer *buffer, const struct host_tensor *tensor, const void *data,
                       size_t offset, size_t size);
    void (*get_tensor)(struct host_backend_buffer *buffer, const struct host_tensor *tensor, void *data, size_t offset,
                       size_t size);
    bool (*cpy_tensor)(struct host_backend_buffer *buffer, const struct host_tensor *from,
                       const struct host_tensor *to);
    void (*clear)(struct host_backend_buffer *buffer, uint8_t byte);
    // Each moves `count` rows of `size` bytes.
    void (*set_tensor_2d)(struct host_backend_buffer *buffer, const struct host_tensor *tensor, const void *data,
                          size_t offset, size_t size, size_t count, size_t tensor_pitch, size_t data_pitch);
    void (*get_tensor_2d)(struct host_backend_buffer *buffer, const struct host_tensor *tensor, void *data,
                          size_t offset, size_t size, size_t count, size_t tensor_pitch, size_t data_pitch);
    // The tensors of a batch may lie in any buffers of one type.
    void (*set_tensor_n)(struct host_backend_buffer *buffer, const struct host_tensor *const *tensors,
                         const void *const *data, const size_t *offsets, const size_t *sizes, size_t count);
    void (*get_tensor_n)(struct host_backend_buffer *buffer, const struct host_tensor *const *tensors,
                         void *const *data, const size_t *offsets, const size_t *sizes, size_t count);
    bool (*cpy_tensor_n)(struct host_backend_buffer *buffer, const struct host_tensor *const *from,
                         const struct host_tensor *const *to, size_t count);
};

struct host_backend_buffer_fields {
    struct host_backend_buffer_type *buft;
    void *context;
    size_t size;
    int32_t usage;
};

struct host_backend_event {
    struct host_backend_device *device;
    void *context;
};

struct host_backend_i {
    const char *(*get_name)(struct host_backend *backend);
    void (*free)(struct host_backend *backend);
    void (*set_tensor_async)(struct host_backend *backend, const struct host_tensor *tensor, const void *data,
                             size_t offset, size_t size);
    void (*get_tensor_async)(struct host_backend *backend, const struct host_tensor *tensor, void *data, size_t offset,
                             size_t size);
    bool (*cpy_tensor_async)(struct host_backend *from_backend, struct host_backend *to_backend,
                             const struct host_tensor *from, const struct host_tensor *to);
    void (*synchronize)(struct host_backend *backend);
    enum host_status (*graph_compute)(struct host_backend *backend, const struct host_cgraph *graph);
    void (*event_record)(struct host_backend *backend, struct host_backend_event *event);
    void (*event_wait)(struct host_backend *backend, struct host_backend_event *event);
    // Called for each of a scheduler's slices before any has addresses. Later hosts pass a third argument.
    void (*graph_optimize)(struct host_backend *backend, const struct host_cgraph *slice);
};

struct host_backend_fields {
    struct host_backend_device *device;
    void *context;
};

struct host_backend_dev_props {
    const char *name, *description;
    size_t memory_free, memory_total;
    int32_t type;
    const char *device_id;
    struct {
        bool async, host_buffer, buffer_from_host_ptr, events;
        bool mmap_support; // padding before ggml 0.20
    } caps;
};

struct host_backend_device_i {
    const char *(*get_name)(struct host_backend_device *device);
    const char *(*get_description)(struct host_backend_device *device);
    void (*get_memory)(struct host_backend_device *device, size_t *free_bytes, size_t *total_bytes);
    int32_t (*get_type)(struct host_backend_device *device);
    void (*get_props)(struct host_backend_device *device, struct host_backend_dev_props *properties);
    struct host_backend *(*init_backend)(struct host_backend_device *device, const char *options);
    struct host_backend_buffer_type *(*get_buffer_type)(struct host_backend_device *device);
    struct host_backend_buffer_type *(*get_host_buffer_type)(struct host_backend_device *device);
    struct host_backend_buffer *(*buffer_from_host_ptr)(struct host_backend_device *device, void *memory, size_t size,
                                                        size_t largest_tensor);
    bool (*supports_op)(struct host_backend_device *device, const struct host_tensor *op);
    bool (*supports_buft)(struct host_backend_device *device, struct host_backend_buffer_type *type);
    bool (*offload_op)(struct host_backend_device *device, const struct host_tensor *op);
    struct host_backend_event *(*event_new)(struct host_backend_device *device);
    void (*event_free)(struct host_backend_device *device, struct host_backend_event *event);
    void (*event_synchronize)(struct host_backend_device *device, struct host_backend_event *event);
};

struct host_backend_device_fields {
    struct host_backend_reg *reg;
    void *context;
};

struct host_backend_reg {
    int32_t api_version;
    const char *(*get_name)(struct host_backend_reg *registry);
    size_t (*get_device_count)(struct host_backend_reg *registry);
    struct host_backend_device *(*get_device)(struct host_backend_reg *registry, size_t index);
    any_function (*get_proc_address)(struct host_backend_reg *registry, const char *name);
    void *context;
};

#endif
