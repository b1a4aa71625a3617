#include "plugin/experts.h"

#include "plugin/ops.h"

enum { LOWEST_ADDRESS = 4096, MOST_STEPS = 6 };

static bool (*type_is_host)(struct host_backend_buffer_type *type);

// The host does not say when it frees a buffer of its own, so a plan holds only addresses, in a buffer that spans all.
sinter_status experts_open(struct port *port) {
    TRY(host_find(&(struct os_symbol){"ggml_backend_buft_is_host", 0, false}, 1, (void *)&type_is_host));
    TRY(device_open_cpu(&port->device));
    for (int transient = 0; transient < 2; transient++) {
        TRY(buffer_borrow(port->device, (void *)LOWEST_ADDRESS, INT64_MAX / 2, &port->host_memory[transient]));
        port->host_memory[transient]->transient = transient;
    }
    return SINTER_OK;
}

bool experts_can_read(struct host_backend_buffer_type *type) {
    return type_is_host(type);
}

static bool is_host_weight(const struct host_tensor *tensor) {
    const struct host_backend_buffer *buffer = host_root(tensor)->buffer;
    return buffer && buffer_fields(buffer)->usage == HOST_USAGE_WEIGHTS && host.backend_buffer_is_host(buffer);
}

// llama.cpp's expert cache looks up the host's share of the ids on its CPU, which then computes them while the card is
// busy. A further back end in between would wait for the card.
static bool is_looked_up_on_host(const struct host_tensor *ids) {
    const struct host_tensor *root = host_root(ids);
    const struct op_mapping *mapping = find_mapping(root);
    const struct host_tensor *table = mapping && mapping->op == OP_GET_ROWS ? host_root(root->src[0]) : NULL;
    return table && table->buffer && host.backend_buffer_is_host(table->buffer) && !host_is_in_compute_buffer(table);
}

// A scheduler hands a back end every neighbouring op that it accepts. So a step is taken only if it needs nothing more
// from a card, which keeps the rest of the layer there.
// NOLINTNEXTLINE(misc-no-recursion): `steps` bounds it
static bool is_included(const struct host_tensor *op, int steps) {
    const struct op_mapping *mapping = find_mapping(op);
    if (!mapping || is_view(mapping) || op->view_src || !op->src[0] || !steps)
        return false;
    if (mapping->op == OP_MUL_MAT_ID)
        return is_host_weight(op->src[0]) && !repays_upload(op) && !is_looked_up_on_host(op->src[2]);
    if (mapping->op == OP_ADD_ID)
        return is_host_weight(op->src[1]) && is_included(host_root(op->src[0]), steps - 1);
    for (int s = 0; s < HOST_MAX_SRC; s++)
        if (op->src[s] && !is_included(host_root(op->src[s]), steps - 1))
            return false;
    return true;
}

bool experts_include(const struct host_tensor *op) {
    return is_included(op, MOST_STEPS);
}

sinter_status experts_locate(const struct port *port, const struct host_tensor *tensor, struct buffer **buffer,
                             int64_t *offset) {
    const struct host_tensor *owner = tensor->buffer ? tensor : host_root(tensor);
    if (!owner->buffer || !host.backend_buffer_is_host(owner->buffer) || tensor->data < LOWEST_ADDRESS)
        return FAIL(SINTER_INVALID, "'%s' is not in the host's memory", tensor->name);
    *buffer = port->host_memory[host_is_in_compute_buffer(owner)];
    *offset = (int64_t)(tensor->data - LOWEST_ADDRESS);
    return SINTER_OK;
}
