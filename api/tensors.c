#include "api/handles.h"
#include "backend/registry.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

size_t sinter_row_bytes(sinter_type type, int64_t count) {
    struct layout row = {.type = type, .ne = {count, 1, 1, 1}};
    return layout_make_contiguous(&row) == SINTER_OK ? (size_t)layout_span(&row) : 0;
}

struct lent_memory {
    void *data;
    size_t size;
};

static sinter_status borrow(sinter_tensor *tensor, const struct lent_memory *lent) {
    size_t bytes = sinter_tensor_bytes(tensor), alignment = (size_t)type_alignment(tensor->layout.type);
    if (!lent->data)
        return FAIL(SINTER_INVALID, "the data is NULL");
    if (lent->size < bytes)
        return FAIL(SINTER_INVALID, "the tensor takes %zu bytes, but the data has %zu", bytes, lent->size);
    if ((uintptr_t)lent->data % alignment)
        return FAIL(SINTER_INVALID, "the data's address must be a multiple of %zu", alignment);
    return buffer_borrow(tensor->device, lent->data, (int64_t)bytes, &tensor->buffer);
}

static sinter_status make_tensor(sinter_tensor *tensor, const struct lent_memory *lent) {
    if (!tensor->device)
        return FAIL(SINTER_INVALID, "the device is NULL");
    TRY(layout_make_contiguous(&tensor->layout));
    if (lent) {
        TRY(borrow(tensor, lent));
    } else {
        TRY(buffer_new(tensor->device, layout_span(&tensor->layout), &tensor->buffer));
        TRY(buffer_fill(tensor->buffer, 0, 0, tensor->buffer->size));
    }
    return device_open(tensor->device);
}

static sinter_status new_tensor(const char *caller, sinter_device *device, struct layout shape,
                                const struct lent_memory *lent, sinter_tensor **made) {
    sinter_tensor *tensor = allocate(1, sizeof *tensor);
    if (!tensor)
        return SINTER_NO_MEMORY;
    tensor->device = device;
    tensor->layout = shape;
    atomic_init(&tensor->holders, 1);
    sinter_status status = make_tensor(tensor, lent);
    if (status == SINTER_OK) {
        *made = tensor;
        return SINTER_OK;
    }
    set_message("%s(type %d, [%" PRId64 ",%" PRId64 ",%" PRId64 ",%" PRId64 "]): %s", caller, (int)shape.type,
                shape.ne[0], shape.ne[1], shape.ne[2], shape.ne[3], sinter_last_error());
    buffer_free(tensor->buffer);
    free(tensor);
    return status;
}

sinter_tensor *sinter_tensor_new(sinter_device *device, sinter_type type, int64_t ne0, int64_t ne1, int64_t ne2,
                                 int64_t ne3) {
    sinter_tensor *tensor = NULL;
    new_tensor(__func__, device, (struct layout){.type = type, .ne = {ne0, ne1, ne2, ne3}}, NULL, &tensor);
    return tensor;
}

sinter_tensor *sinter_tensor_wrap(sinter_device *device, sinter_type type, int64_t ne0, int64_t ne1, int64_t ne2,
                                  int64_t ne3, void *data, size_t size) {
    sinter_tensor *tensor = NULL;
    new_tensor(__func__, device, (struct layout){.type = type, .ne = {ne0, ne1, ne2, ne3}},
               &(struct lent_memory){data, size}, &tensor);
    return tensor;
}

// The caller gets a view, and the graph is left as the only holder of what it views.
sinter_tensor *sinter_graph_input(sinter_graph *graph, sinter_type type, int64_t ne0, int64_t ne1, int64_t ne2,
                                  int64_t ne3) {
    if (!graph)
        return NULL;
    sinter_tensor *tensor = NULL;
    sinter_status status =
        new_tensor(__func__, graph->device, (struct layout){.type = type, .ne = {ne0, ne1, ne2, ne3}}, NULL, &tensor);
    if (status != SINTER_OK)
        graph_fail(&graph->graph, status);
    sinter_tensor *view = sinter_reshape(graph, tensor, ne0, ne1, ne2, ne3);
    sinter_tensor_free(tensor);
    return view;
}

void sinter_tensor_free(sinter_tensor *tensor) {
    if (!tensor || tensor->graph || atomic_fetch_sub(&tensor->holders, 1) > 1)
        return;
    buffer_free(tensor->buffer);
    device_close(tensor->device);
    free(tensor);
}

sinter_tensor *sinter_tensor_named(sinter_tensor *tensor, const char *name) {
    if (!tensor || !name)
        return tensor;
    (void)snprintf(tensor->name, sizeof tensor->name, "%s", name);
    if (tensor->graph)
        graph_name(&tensor->graph->graph, tensor->node, name);
    return tensor;
}

sinter_type sinter_tensor_type(const sinter_tensor *tensor) {
    return tensor ? tensor->layout.type : SINTER_F32;
}

int64_t sinter_tensor_ne(const sinter_tensor *tensor, int dim) {
    return tensor && dim >= 0 && dim < 4 ? tensor->layout.ne[dim] : 0;
}

size_t sinter_tensor_nb(const sinter_tensor *tensor, int dim) {
    return tensor && dim >= 0 && dim < 4 ? (size_t)tensor->layout.nb[dim] : 0;
}

size_t sinter_tensor_bytes(const sinter_tensor *tensor) {
    return tensor ? (size_t)layout_span(&tensor->layout) : 0;
}

static sinter_status locate(const sinter_tensor *tensor, const void *data, size_t offset, size_t size,
                            const char *if_strided, struct region *region) {
    if (!tensor || (!data && size))
        return FAIL(SINTER_INVALID, "the %s is NULL", tensor ? "data" : "tensor");
    if (!layout_is_contiguous(&tensor->layout))
        return FAIL(SINTER_INVALID, "view '%s' is not contiguous: %s", tensor->name, if_strided);
    size_t bytes = sinter_tensor_bytes(tensor);
    if (size > bytes || offset > bytes - size)
        return FAIL(SINTER_INVALID, "%zu bytes at offset %zu do not fit tensor '%s', which has %zu", size, offset,
                    tensor->name, bytes);
    *region = (struct region){.buffer = tensor->buffer};
    if (tensor->graph) {
        const struct graph *graph = &tensor->graph->graph;
        bool is_leaf = graph->nodes[graph->nodes[tensor->node].root].op == OP_NONE;
        TRY(graph_status(graph));
        *region = node_region(graph, tensor->node);
        if (!is_leaf && !tensor->graph->computed)
            return FAIL(SINTER_INVALID, "result '%s' has not been computed since its graph changed", tensor->name);
        if (!region->buffer)
            return FAIL(SINTER_INVALID, "result '%s' was not kept: see sinter_graph_keep", tensor->name);
    }
    region->offset += (int64_t)offset;
    return SINTER_OK;
}

sinter_status sinter_tensor_write(sinter_tensor *tensor, const void *data, size_t offset, size_t size) {
    struct region region;
    TRY(locate(tensor, data, offset, size, "write a contiguous tensor, and sinter_copy that into the view", &region));
    return size ? buffer_write(region.buffer, region.offset, data, (int64_t)size) : SINTER_OK;
}

sinter_status sinter_tensor_read(const sinter_tensor *tensor, void *data, size_t offset, size_t size) {
    struct region region;
    TRY(locate(tensor, data, offset, size, "read the result of sinter_cont on it", &region));
    return size ? buffer_read(region.buffer, region.offset, data, (int64_t)size) : SINTER_OK;
}
