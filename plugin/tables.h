// The host's tables of functions, each of which has had several layouts or may come to.
#ifndef SINTER_TABLES_H
#define SINTER_TABLES_H

#include "plugin/abi.h"

enum host_table { TYPE_TABLE, BUFFER_TABLE, BACKEND_TABLE, DEVICE_TABLE, TABLE_COUNT };

struct table_layout {
    enum host_table table;
    int api_version; // of the first release that had it
    int length;
    // For each slot, the offset of its function in the table's `_i`, or NO_CALL for one that is left null.
    int16_t calls[HOST_MAX_SLOTS];
};
enum { NO_CALL = -1 };

extern const struct table_layout table_layouts[];
extern const int table_layout_count;
// Those of this host, chosen by host_connect().
extern const struct table_layout *host_tables[TABLE_COUNT];

// The interface version that the measured layouts imply.
int32_t tables_api_version(void);
// The number of the slot for the function at this offset in `_i`, or -1 if the layout has none.
int table_slot(const struct table_layout *layout, size_t call);
// Fills `slots` from the table's `_i`.
void table_fill(enum host_table table, void *slots, const void *calls);

static inline void *table_end(enum host_table table, const void *slots) {
    return (any_function *)slots + host_tables[table]->length;
}

static inline struct host_backend_buffer_type_fields *type_fields(const struct host_backend_buffer_type *type) {
    return table_end(TYPE_TABLE, type->words);
}

static inline struct host_backend_buffer_fields *buffer_fields(const struct host_backend_buffer *buffer) {
    return table_end(BUFFER_TABLE, buffer);
}

static inline struct host_backend_fields *backend_fields(const struct host_backend *stream) {
    return table_end(BACKEND_TABLE, stream->words);
}

static inline struct host_backend_device_fields *device_fields(const struct host_backend_device *device) {
    return table_end(DEVICE_TABLE, device->words);
}

// The buffer's own slot for the function at this offset in host_backend_buffer_i, which every layout must have.
static inline any_function *buffer_slot(const struct host_backend_buffer *buffer, size_t call) {
    return (any_function *)buffer + table_slot(host_tables[BUFFER_TABLE], call);
}

#endif
