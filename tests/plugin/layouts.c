// Compares the plugin's layouts with the private headers of one ggml. It needs no library, and takes no arguments.
//
//   cc -std=c11 -D_GNU_SOURCE -I. -isystem GGML/include -isystem GGML/src tests/plugin/layouts.c -o layouts
#include <ggml-backend-impl.h>
#include <ggml-impl.h>

#include "plugin/tables.c" // NOLINT(bugprone-suspicious-include)

#include <stdio.h>
#include <stdlib.h>

// The headers' own static functions refer to this.
void ggml_abort(const char *file, int line, const char *format, ...) {
    printf("FAIL %s:%d: %s\n", file, line, format);
    exit(1);
}

static int checks, failures;

static void check(bool condition, const char *text) {
    checks++;
    failures += !condition;
    if (!condition)
        printf("FAIL %s\n", text);
}

#define SAME(ours, theirs) check((int64_t)(ours) == (int64_t)(theirs), #ours " is " #theirs)
#define SIZE_OF(type, member) sizeof(((struct type *)0)->member)
// OURS and THEIRS name the two structures, and ours starts at START in theirs.
#define FIELD(ours, theirs)                                                           \
    check((START) + offsetof(struct OURS, ours) == offsetof(struct THEIRS, theirs) && \
              SIZE_OF(OURS, ours) == SIZE_OF(THEIRS, theirs),                         \
          #ours " lies at " #theirs)

static void check_constants(void) {
    SAME(HOST_SOURCES, GGML_MAX_SRC);
    SAME(HOST_PARAMS * sizeof(int32_t), GGML_MAX_OP_PARAMS);
    SAME(HOST_FLAG_INPUT, GGML_TENSOR_FLAG_INPUT);
    SAME(HOST_FLAG_OUTPUT, GGML_TENSOR_FLAG_OUTPUT);
    SAME(HOST_FLAG_COMPUTE, GGML_TENSOR_FLAG_COMPUTE);
    SAME(HOST_USAGE_COMPUTE, GGML_BACKEND_BUFFER_USAGE_COMPUTE);
    SAME(HOST_DEVICE_GPU, GGML_BACKEND_DEVICE_TYPE_GPU);
    SAME(HOST_DEVICE_INTEGRATED_GPU, GGML_BACKEND_DEVICE_TYPE_IGPU);
    SAME(HOST_NO_MEMORY, GGML_STATUS_ALLOC_FAILED);
    SAME(HOST_FAILED, GGML_STATUS_FAILED);
    SAME(HOST_OK, GGML_STATUS_SUCCESS);
    SAME(HOST_WARNING, GGML_LOG_LEVEL_WARN);
    SAME(HOST_ERROR, GGML_LOG_LEVEL_ERROR);
}

// clang-format off
static void check_whole_structures(void) {
#define START 0
#define OURS host_tensor
#define THEIRS ggml_tensor
    FIELD(type, type); FIELD(buffer, buffer); FIELD(ne, ne); FIELD(nb, nb); FIELD(op, op); FIELD(params, op_params);
    FIELD(flags, flags); FIELD(sources, src); FIELD(owner, view_src); FIELD(owner_offset, view_offs);
    FIELD(address, data);
    SAME(offsetof(struct host_tensor, name), offsetof(struct ggml_tensor, name));
#undef OURS
#undef THEIRS
#define OURS host_graph
#define THEIRS ggml_cgraph
    FIELD(capacity, size); FIELD(node_count, n_nodes); FIELD(leaf_count, n_leafs); FIELD(nodes, nodes);
    FIELD(leaves, leafs); FIELD(use_counts, use_counts); FIELD(table_size, visited_hash_set.size);
    FIELD(table_occupied, visited_hash_set.used); FIELD(table_keys, visited_hash_set.keys); FIELD(uid, uid);
    SAME(sizeof(struct host_graph), sizeof(struct ggml_cgraph));
    SAME(sizeof(uint32_t), sizeof(ggml_bitset_t));
#undef OURS
#undef THEIRS
#define OURS host_properties
#define THEIRS ggml_backend_dev_props
    FIELD(name, name); FIELD(description, description); FIELD(free_bytes, memory_free);
    FIELD(total_bytes, memory_total); FIELD(kind, type); FIELD(bus_id, device_id); FIELD(asynchronous, caps.async);
    FIELD(pins_memory, caps.host_buffer); FIELD(wraps_memory, caps.buffer_from_host_ptr); FIELD(has_events, caps.events);
    SAME(sizeof(struct host_properties), sizeof(struct ggml_backend_dev_props));
#undef OURS
#undef THEIRS
#define OURS host_event
#define THEIRS ggml_backend_event
    FIELD(device, device); FIELD(context, context);
    SAME(sizeof(struct host_event), sizeof(struct ggml_backend_event));
#undef OURS
#undef THEIRS
#define OURS host_registry
#define THEIRS ggml_backend_reg
    FIELD(api_version, api_version); FIELD(name, iface.get_name); FIELD(device_count, iface.get_device_count);
    FIELD(device, iface.get_device); FIELD(extension, iface.get_proc_address); FIELD(context, context);
    SAME(sizeof(struct host_registry), sizeof(struct ggml_backend_reg));
#undef OURS
#undef THEIRS
#undef START
}

static void check_fields_after_tables(void) {
#define START (offsetof(struct THEIRS, iface) + SIZE_OF(THEIRS, iface))
#define OURS host_type_fields
#define THEIRS ggml_backend_buffer_type
    FIELD(device, device); FIELD(context, context);
    SAME(START + sizeof(struct OURS), sizeof(struct THEIRS));
#undef OURS
#undef THEIRS
#define OURS host_buffer_fields
#define THEIRS ggml_backend_buffer
    FIELD(type, buft); FIELD(context, context); FIELD(size, size); FIELD(usage, usage);
#undef OURS
#undef THEIRS
#define OURS host_stream_fields
#define THEIRS ggml_backend
    FIELD(device, device); FIELD(context, context);
    SAME(START + sizeof(struct OURS), sizeof(struct THEIRS));
    SAME(offsetof(struct host_stream, words), offsetof(struct ggml_backend, iface));
#undef OURS
#undef THEIRS
#define OURS host_device_fields
#define THEIRS ggml_backend_device
    FIELD(registry, reg); FIELD(context, context);
    SAME(START + sizeof(struct OURS), sizeof(struct THEIRS));
#undef START
}

// The row that the headers call for.
#define AT(iface, theirs) [offsetof(struct iface, theirs) / sizeof(any_function)] = 1 +
#define TYPE(ours, theirs) AT(ggml_backend_buffer_type_i, theirs) T(ours)
#define BUFFER(ours, theirs) AT(ggml_backend_buffer_i, theirs) B(ours)
#define STREAM(ours, theirs) AT(ggml_backend_i, theirs) S(ours)
#define DEVICE(ours, theirs) AT(ggml_backend_device_i, theirs) D(ours)
static const struct {
    const char *claim;
    size_t bytes;
    int calls_plus_one[HOST_MAX_SLOTS];
} wanted[TABLE_COUNT] = {
    [TYPE_TABLE] = {"buffer types have a row", sizeof(struct ggml_backend_buffer_type_i), {
        TYPE(name, get_name), TYPE(allocate, alloc_buffer), TYPE(alignment, get_alignment), TYPE(largest, get_max_size),
        TYPE(is_host_memory, is_host)}},
    [BUFFER_TABLE] = {"buffers have a row", sizeof(struct ggml_backend_buffer_i), {
        BUFFER(release, free_buffer), BUFFER(base, get_base), BUFFER(fill, memset_tensor), BUFFER(write, set_tensor),
        BUFFER(read, get_tensor), BUFFER(copy, cpy_tensor), BUFFER(clear, clear),
        BUFFER(prepare_tensor, init_tensor), BUFFER(forget_tensors, reset),
#if GGML_BACKEND_API_VERSION >= 3
        BUFFER(write_batch, set_tensor_n), BUFFER(read_batch, get_tensor_n), BUFFER(copy_batch, cpy_tensor_n),
#endif
    }},
    [STREAM_TABLE] = {"back ends have a row", sizeof(struct ggml_backend_i), {
        STREAM(name, get_name), STREAM(release, free), STREAM(write, set_tensor_async), STREAM(read, get_tensor_async),
        STREAM(copy, cpy_tensor_async), STREAM(wait, synchronize), STREAM(compute, graph_compute),
        STREAM(record_event, event_record), STREAM(follow_event, event_wait), STREAM(prepare_slice, graph_optimize)}},
    [DEVICE_TABLE] = {"devices have a row", sizeof(struct ggml_backend_device_i), {
        DEVICE(name, get_name), DEVICE(description, get_description), DEVICE(memory, get_memory), DEVICE(kind, get_type),
        DEVICE(properties, get_props), DEVICE(new_stream, init_backend), DEVICE(buffer_type, get_buffer_type),
        DEVICE(pinned_type, get_host_buffer_type), DEVICE(supports_op, supports_op),
        DEVICE(supports_buffer_type, supports_buft), DEVICE(wants_op, offload_op), DEVICE(new_event, event_new),
        DEVICE(release_event, event_free), DEVICE(wait_for_event, event_synchronize)}},
};
// clang-format on

static void check_tables(void) {
    for (const struct table_layout *row = table_layouts; row < table_layouts + table_layout_count; row++) {
        bool matches = (size_t)row->length * sizeof(any_function) == wanted[row->table].bytes;
        for (int i = 0; i < row->length; i++)
            matches &= row->calls[i] == wanted[row->table].calls_plus_one[i] - 1;
        if (matches)
            host_tables[row->table] = row;
    }
    for (int table = 0; table < TABLE_COUNT; table++)
        check(host_tables[table], wanted[table].claim);
    SAME(tables_api_version(), GGML_BACKEND_API_VERSION);
}

int main(void) {
    check_constants();
    check_whole_structures();
    check_fields_after_tables();
    check_tables();
    printf("%d of %d layouts and constants agree with interface version %d\n", checks - failures, checks,
           GGML_BACKEND_API_VERSION);
    return failures > 0;
}
