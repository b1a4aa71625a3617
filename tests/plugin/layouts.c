// Compares the plugin's layouts with the private headers of one ggml. It needs no library, and takes no arguments.
//
//   cc -std=c11 -D_GNU_SOURCE -I. -isystem GGML/include -isystem GGML/src tests/plugin/layouts.c -o layouts
//
// For ggml 0.9.N, add -DGGML_0_9=N.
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
#define MEMBER(ours, theirs)                                                          \
    check((START) + offsetof(struct OURS, ours) == offsetof(struct THEIRS, theirs) && \
              SIZE_OF(OURS, ours) == SIZE_OF(THEIRS, theirs),                         \
          #ours " lies at " #theirs)
#define FIELD(name) MEMBER(name, name)
#define SLOT(name) MEMBER(name, iface.name)

static void check_constants(void) {
    SAME(HOST_MAX_SRC, GGML_MAX_SRC);
    SAME(HOST_OP_PARAMS * sizeof(int32_t), GGML_MAX_OP_PARAMS);
    SAME(HOST_FLAG_INPUT, GGML_TENSOR_FLAG_INPUT);
    SAME(HOST_FLAG_OUTPUT, GGML_TENSOR_FLAG_OUTPUT);
#if !defined(GGML_0_9) || GGML_0_9 >= 6
    SAME(HOST_FLAG_COMPUTE, GGML_TENSOR_FLAG_COMPUTE);
#endif
    SAME(HOST_USAGE_COMPUTE, GGML_BACKEND_BUFFER_USAGE_COMPUTE);
    SAME(HOST_USAGE_WEIGHTS, GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
    SAME(HOST_DEVICE_ACCEL, GGML_BACKEND_DEVICE_TYPE_ACCEL);
    SAME(HOST_DEVICE_GPU, GGML_BACKEND_DEVICE_TYPE_GPU);
    SAME(HOST_DEVICE_IGPU, GGML_BACKEND_DEVICE_TYPE_IGPU);
    SAME(HOST_STATUS_ALLOC_FAILED, GGML_STATUS_ALLOC_FAILED);
    SAME(HOST_STATUS_FAILED, GGML_STATUS_FAILED);
    SAME(HOST_STATUS_SUCCESS, GGML_STATUS_SUCCESS);
    SAME(HOST_WARNING, GGML_LOG_LEVEL_WARN);
    SAME(HOST_ERROR, GGML_LOG_LEVEL_ERROR);
}

// clang-format off
static void check_whole_structures(void) {
#define START 0
#define OURS host_tensor
#define THEIRS ggml_tensor
    FIELD(type); FIELD(buffer); FIELD(ne); FIELD(nb); FIELD(op); FIELD(op_params); FIELD(flags); FIELD(src);
    FIELD(view_src); FIELD(view_offs); FIELD(data);
    SAME(offsetof(struct host_tensor, name), offsetof(struct ggml_tensor, name));
#undef OURS
#undef THEIRS
#define OURS host_cgraph
#define THEIRS ggml_cgraph
    FIELD(size); FIELD(n_nodes); FIELD(n_leafs); FIELD(nodes); FIELD(leafs); FIELD(use_counts);
    FIELD(visited_hash_set.size); FIELD(visited_hash_set.used); FIELD(visited_hash_set.keys); FIELD(order);
#ifdef GGML_0_9
    SAME(offsetof(struct host_cgraph, uid), sizeof(struct ggml_cgraph));
#else
    FIELD(uid);
    SAME(sizeof(struct host_cgraph), sizeof(struct ggml_cgraph));
#endif
    SAME(sizeof(uint32_t), sizeof(ggml_bitset_t));
#undef OURS
#undef THEIRS
#define OURS host_backend_dev_props
#define THEIRS ggml_backend_dev_props
    FIELD(name); FIELD(description); FIELD(memory_free); FIELD(memory_total); FIELD(type); FIELD(device_id);
    FIELD(caps.async); FIELD(caps.host_buffer); FIELD(caps.buffer_from_host_ptr); FIELD(caps.events);
    SAME(sizeof(struct host_backend_dev_props), sizeof(struct ggml_backend_dev_props));
#undef OURS
#undef THEIRS
#define OURS host_backend_event
#define THEIRS ggml_backend_event
    FIELD(device); FIELD(context);
    SAME(sizeof(struct host_backend_event), sizeof(struct ggml_backend_event));
#undef OURS
#undef THEIRS
#define OURS host_backend_reg
#define THEIRS ggml_backend_reg
    FIELD(api_version); SLOT(get_name); SLOT(get_device_count); SLOT(get_device); SLOT(get_proc_address);
    FIELD(context);
    SAME(sizeof(struct host_backend_reg), sizeof(struct ggml_backend_reg));
#undef OURS
#undef THEIRS
#undef START
}

static void check_fields_after_tables(void) {
#define START (offsetof(struct THEIRS, iface) + SIZE_OF(THEIRS, iface))
#define OURS host_backend_buffer_type_fields
#define THEIRS ggml_backend_buffer_type
    FIELD(device); FIELD(context);
    SAME(START + sizeof(struct OURS), sizeof(struct THEIRS));
#undef OURS
#undef THEIRS
#define OURS host_backend_buffer_fields
#define THEIRS ggml_backend_buffer
    FIELD(buft); FIELD(context); FIELD(size); FIELD(usage);
#undef OURS
#undef THEIRS
#define OURS host_backend_fields
#define THEIRS ggml_backend
    FIELD(device); FIELD(context);
    SAME(START + sizeof(struct OURS), sizeof(struct THEIRS));
    SAME(offsetof(struct host_backend, words), offsetof(struct ggml_backend, iface));
#undef OURS
#undef THEIRS
#define OURS host_backend_device_fields
#define THEIRS ggml_backend_device
    FIELD(reg); FIELD(context);
    SAME(START + sizeof(struct OURS), sizeof(struct THEIRS));
#undef START
}

// The row that the headers call for.
#define AT(iface, theirs) [offsetof(struct iface, theirs) / sizeof(any_function)] = 1 +
#define TYPE(call) AT(ggml_backend_buffer_type_i, call) T(call)
#define BUFFER(call) AT(ggml_backend_buffer_i, call) B(call)
#define BACKEND(call) AT(ggml_backend_i, call) S(call)
#define DEVICE(call) AT(ggml_backend_device_i, call) D(call)
static const struct {
    const char *claim;
    size_t bytes;
    int calls_plus_one[HOST_MAX_SLOTS];
} wanted[TABLE_COUNT] = {
    [TYPE_TABLE] = {"buffer types have a row", sizeof(struct ggml_backend_buffer_type_i), {
        TYPE(get_name), TYPE(alloc_buffer), TYPE(get_alignment), TYPE(get_max_size), TYPE(is_host)}},
    [BUFFER_TABLE] = {"buffers have a row", sizeof(struct ggml_backend_buffer_i), {
        BUFFER(free_buffer), BUFFER(get_base), BUFFER(memset_tensor), BUFFER(set_tensor), BUFFER(get_tensor),
        BUFFER(cpy_tensor), BUFFER(clear), BUFFER(init_tensor), BUFFER(reset),
#ifndef GGML_0_9
        BUFFER(set_tensor_2d), BUFFER(get_tensor_2d),
#endif
#if GGML_BACKEND_API_VERSION >= 3
        BUFFER(set_tensor_n), BUFFER(get_tensor_n), BUFFER(cpy_tensor_n),
#endif
    }},
    [BACKEND_TABLE] = {"back ends have a row", sizeof(struct ggml_backend_i), {
        BACKEND(get_name), BACKEND(free), BACKEND(set_tensor_async), BACKEND(get_tensor_async),
        BACKEND(cpy_tensor_async), BACKEND(synchronize), BACKEND(graph_compute), BACKEND(event_record),
        BACKEND(event_wait), BACKEND(graph_optimize)}},
    [DEVICE_TABLE] = {"devices have a row", sizeof(struct ggml_backend_device_i), {
        DEVICE(get_name), DEVICE(get_description), DEVICE(get_memory), DEVICE(get_type), DEVICE(get_props),
        DEVICE(init_backend), DEVICE(get_buffer_type), DEVICE(get_host_buffer_type), DEVICE(buffer_from_host_ptr),
        DEVICE(supports_op),
        DEVICE(supports_buft), DEVICE(offload_op), DEVICE(event_new), DEVICE(event_free), DEVICE(event_synchronize)}},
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
