#include "plugin/tables.h"

#include <string.h>

// clang-format off
#define SLOTS(...) sizeof((int16_t[]){__VA_ARGS__}) / sizeof(int16_t), {__VA_ARGS__}
#define T(call) offsetof(struct host_type_calls, call)
#define B(call) offsetof(struct host_buffer_calls, call)
#define S(call) offsetof(struct host_stream_calls, call)
#define D(call) offsetof(struct host_device_calls, call)
#define NONE NO_CALL

// To serve another layout, add its row. tests/plugin/layouts.c compares the rows with a host's headers.
const struct table_layout table_layouts[] = {
    {TYPE_TABLE, 2, SLOTS(T(name), T(allocate), T(alignment), T(largest), NONE, T(is_host_memory))},
    {TYPE_TABLE, 3, SLOTS(T(name), T(allocate), NONE, T(alignment), T(largest), NONE, NONE, T(is_host_memory))},

    {BUFFER_TABLE, 2, SLOTS(B(release), B(base), B(prepare_tensor), B(fill), B(write), B(read), NONE, NONE, B(copy),
                            B(clear), B(forget_tensors))},
    {BUFFER_TABLE, 3, SLOTS(B(release), B(base), B(prepare_tensor), B(fill), B(write), B(read), NONE, NONE, B(copy),
                            B(clear), B(forget_tensors), B(write_batch), B(read_batch), B(copy_batch))},

    {STREAM_TABLE, 2, SLOTS(S(name), S(release), S(write), S(read), NONE, NONE, S(copy), S(wait), NONE, NONE, NONE, NONE,
                            S(compute), S(record_event), S(follow_event), S(prepare_slice))},

    {DEVICE_TABLE, 2, SLOTS(D(name), D(description), D(memory), D(kind), D(properties), D(new_stream), D(buffer_type),
                            D(pinned_type), NONE, D(supports_op), D(supports_buffer_type), D(wants_op), D(new_event),
                            D(release_event), D(wait_for_event))},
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
