#include "plugin/tables.h"

#include <string.h>

// clang-format off
#define SLOTS(...) sizeof((int16_t[]){__VA_ARGS__}) / sizeof(int16_t), {__VA_ARGS__}
#define T(call) offsetof(struct host_backend_buffer_type_i, call)
#define B(call) offsetof(struct host_backend_buffer_i, call)
#define S(call) offsetof(struct host_backend_i, call)
#define D(call) offsetof(struct host_backend_device_i, call)
#define NONE NO_CALL

// To serve another layout, add its row. tests/plugin/layouts.c compares the rows with a host's headers.
const struct table_layout table_layouts[] = {
    {TYPE_TABLE, 2, SLOTS(T(get_name), T(alloc_buffer), T(get_alignment), T(get_max_size), NONE, T(is_host))},
    {TYPE_TABLE, 3, SLOTS(T(get_name), T(alloc_buffer), NONE, T(get_alignment), T(get_max_size), NONE, NONE,
                          T(is_host))},

    // ggml 0.9, here and for back ends, has no slots for copies in two dimensions.
    {BUFFER_TABLE, 2, SLOTS(B(free_buffer), B(get_base), B(init_tensor), B(memset_tensor), B(set_tensor), B(get_tensor),
                            B(cpy_tensor), B(clear), B(reset))},
    {BUFFER_TABLE, 2, SLOTS(B(free_buffer), B(get_base), B(init_tensor), B(memset_tensor), B(set_tensor), B(get_tensor),
                            B(set_tensor_2d), B(get_tensor_2d), B(cpy_tensor), B(clear), B(reset))},
    {BUFFER_TABLE, 3, SLOTS(B(free_buffer), B(get_base), B(init_tensor), B(memset_tensor), B(set_tensor), B(get_tensor),
                            B(set_tensor_2d), B(get_tensor_2d), B(cpy_tensor), B(clear), B(reset),
                            B(set_tensor_n), B(get_tensor_n), B(cpy_tensor_n))},

    {BACKEND_TABLE, 2, SLOTS(S(get_name), S(free), S(set_tensor_async), S(get_tensor_async), S(cpy_tensor_async),
                             S(synchronize), NONE, NONE, NONE, NONE, S(graph_compute), S(event_record), S(event_wait),
                             S(graph_optimize))},
    {BACKEND_TABLE, 2, SLOTS(S(get_name), S(free), S(set_tensor_async), S(get_tensor_async), NONE, NONE,
                             S(cpy_tensor_async), S(synchronize), NONE, NONE, NONE, NONE, S(graph_compute),
                             S(event_record), S(event_wait), S(graph_optimize))},

    {DEVICE_TABLE, 2, SLOTS(D(get_name), D(get_description), D(get_memory), D(get_type), D(get_props), D(init_backend),
                            D(get_buffer_type), D(get_host_buffer_type), D(buffer_from_host_ptr), D(supports_op),
                            D(supports_buft), D(offload_op), D(event_new), D(event_free), D(event_synchronize))},
};
// clang-format on
const int table_layout_count = sizeof table_layouts / sizeof table_layouts[0];

const struct table_layout *host_tables[TABLE_COUNT];

int32_t tables_api_version(void) {
    int32_t version = table_layouts[0].api_version;
    for (int table = 0; table < TABLE_COUNT; table++)
        if (host_tables[table] && host_tables[table]->api_version > version)
            version = host_tables[table]->api_version;
    return version;
}

int table_slot(const struct table_layout *layout, size_t call) {
    for (int i = 0; i < layout->length; i++)
        if (layout->calls[i] == (int16_t)call)
            return i;
    return -1;
}

void table_fill(enum host_table table, void *slots, const void *calls) {
    const struct table_layout *layout = host_tables[table];
    memset(slots, 0, (size_t)layout->length * sizeof(any_function));
    for (int i = 0; i < layout->length; i++)
        if (layout->calls[i] != NO_CALL)
            memcpy((any_function *)slots + i, (const char *)calls + layout->calls[i], sizeof(any_function));
}
