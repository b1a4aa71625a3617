// The ggml library that loaded the plugin.
#ifndef SINTER_HOST_H
#define SINTER_HOST_H

#include "base/os.h"
#include "plugin/tables.h"

#include <string.h>

struct host_functions {
    const char *(*version)(void);
    const char *(*op_name)(int32_t op);
    const char *(*op_desc)(const struct host_tensor *tensor); // names the variant of a UNARY or GLU
    const char *(*type_name)(int32_t type);
    size_t (*nbytes)(const struct host_tensor *tensor);
    struct host_backend_buffer *(*backend_buft_alloc_buffer)(struct host_backend_buffer_type *type, size_t size);
    void *(*backend_buffer_get_base)(const struct host_backend_buffer *buffer);
    bool (*backend_buffer_is_host)(const struct host_backend_buffer *buffer);
    void (*backend_tensor_get)(const struct host_tensor *tensor, void *data, size_t offset, size_t size);
    void (*backend_tensor_set)(const struct host_tensor *tensor, const void *data, size_t offset, size_t size);
    void (*backend_event_synchronize)(struct host_backend_event *event);
    struct host_backend_buffer *(*backend_cpu_buffer_from_ptr)(void *memory, size_t size);
    struct host_backend_buffer_type *(*backend_cpu_buffer_type)(void);
};

// Filled by host_connect().
extern struct host_functions host;

// What the host's sample graph showed.
struct host_traits {
    int32_t compute_flag; // HOST_FLAG_COMPUTE, or 0 before ggml 0.9.6, which computes every node
    bool has_uids;
};
extern struct host_traits host_traits;

// Finds the ggml that the code at `caller` uses, and measures its tables. Fails unless every layout is known.
sinter_status host_connect(const void *caller);
// Fails if the code at `caller` uses another release of ggml than the one connected, in the same process.
sinter_status host_check_caller(const void *caller);
#define RELEASE(major, minor, patch) (1000000 * (major) + 1000 * (minor) + (patch))
// Of the connected host. A build between releases gives the earlier one.
long host_release(void);
bool host_was_tested(void);
// More functions of that ggml.
sinter_status host_find(const struct os_symbol *symbols, int count, void *table);
// What the loader that runs at `caller` demands in a registry.
int32_t host_api_version(const void *caller);
// One line in the host's log, or on stderr if it has none or is taking a census.
void host_log(enum host_log_level level, const char *format, ...) PRINTF_LIKE(2);

// How many sources in the whole graph refer to this tensor, or -1 if the graph does not say.
int host_use_count(const struct host_cgraph *graph, const struct host_tensor *tensor);
// Steps through every tensor of the whole graph, in no order, and then gives NULL. Start `slot` at zero.
const struct host_tensor *host_next_tensor(const struct host_cgraph *graph, size_t *slot);

// A scheduler's slices have no room of their own for nodes.
static inline bool host_is_slice(const struct host_cgraph *graph) {
    return graph->size == 0;
}

// A scheduler also stamps the caller's own graph, which keeps that uid when it is cleared and built again.
static inline uint64_t host_uid(const struct host_cgraph *graph) {
    return host_traits.has_uids && host_is_slice(graph) ? graph->uid : 0;
}

// False for a node on a branch that the program did not select.
static inline bool host_computes(const struct host_tensor *node) {
    return (node->flags & host_traits.compute_flag) == host_traits.compute_flag;
}

static inline const struct host_tensor *host_root(const struct host_tensor *tensor) {
    return tensor->view_src ? tensor->view_src : tensor;
}

static inline bool host_is_in_compute_buffer(const struct host_tensor *tensor) {
    return tensor->buffer && buffer_fields(tensor->buffer)->usage == HOST_USAGE_COMPUTE;
}

static inline bool host_same_layout(const struct host_tensor *a, const struct host_tensor *b) {
    return a->type == b->type && memcmp(a->ne, b->ne, sizeof a->ne) == 0 && memcmp(a->nb, b->nb, sizeof a->nb) == 0;
}

static inline bool host_is_empty(const struct host_tensor *tensor) {
    return !tensor->ne[0] || !tensor->ne[1] || !tensor->ne[2] || !tensor->ne[3];
}

#endif
