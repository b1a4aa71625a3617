#include "api/handles.h"
#include "backend/registry.h"

#include <stdlib.h>

sinter_graph *sinter_graph_new(sinter_device *device) {
    if (!device) {
        set_message("sinter_graph_new: the device is NULL");
        return NULL;
    }
    sinter_graph *graph = allocate(1, sizeof *graph);
    if (!graph || device_open(device) != SINTER_OK) {
        free(graph);
        return NULL;
    }
    graph->device = device;
    graph->fusion = fusion_by_default();
    return graph;
}

static void free_results(sinter_graph *graph) {
    while (graph->result_count)
        buffer_free(graph->results[--graph->result_count]);
}

void sinter_graph_free(sinter_graph *graph) {
    if (!graph)
        return;
    free_results(graph);
    for (int i = 0; i < graph->entry_count; i++) {
        sinter_tensor *tensor = graph->entries[i].tensor;
        if (tensor && tensor->graph)
            free(tensor);
        else
            sinter_tensor_free(tensor);
    }
    device_close(graph->device);
    graph_free(&graph->graph);
    free(graph->entries);
    free(graph->leaves);
    free((void *)graph->results);
    free(graph);
}

static void note_change(sinter_graph *graph) {
    graph->uid = 0;
    graph->computed = false;
}

// Gives every node an entry.
static bool add_entries(sinter_graph *graph) {
    note_change(graph);
    for (; graph->entry_count < graph->graph.count; graph->entry_count++) {
        if (reserve(&graph->entries, &graph->entry_capacity, graph->entry_count, sizeof *graph->entries) != SINTER_OK) {
            graph_fail(&graph->graph, SINTER_NO_MEMORY);
            return false;
        }
        graph->entries[graph->entry_count] = (struct graph_entry){0};
    }
    return true;
}

// A slot holds a node plus one, or zero.
static int *leaf_slot(const sinter_graph *graph, const sinter_tensor *tensor) {
    struct hash hash = {0};
    hash_bytes(&hash, (const void *)&tensor, sizeof(void *));
    for (uint64_t i = hash.low;; i++) {
        int *slot = &graph->leaves[i % (uint64_t)graph->leaf_slots];
        if (!*slot || graph->entries[*slot - 1].tensor == tensor)
            return slot;
    }
}

static bool make_room_for_leaf(sinter_graph *graph) {
    if (2 * graph->leaf_count < graph->leaf_slots)
        return true;
    int *old = graph->leaves, old_slots = graph->leaf_slots, slots = 4 * graph->leaf_count + 64;
    int *leaves = allocate((size_t)slots, sizeof *leaves);
    if (!leaves)
        return false;
    graph->leaves = leaves;
    graph->leaf_slots = slots;
    for (int i = 0; i < old_slots; i++)
        if (old[i])
            *leaf_slot(graph, graph->entries[old[i] - 1].tensor) = old[i];
    free(old);
    return true;
}

static int leaf_of(sinter_graph *graph, sinter_tensor *tensor) {
    if (!make_room_for_leaf(graph))
        return graph_fail(&graph->graph, SINTER_NO_MEMORY);
    int *slot = leaf_slot(graph, tensor);
    if (*slot)
        return *slot - 1;
    int node = graph_leaf(&graph->graph, &tensor->layout, tensor->buffer, 0);
    if (node == NO_NODE || !add_entries(graph))
        return NO_NODE;
    graph_name(&graph->graph, node, tensor->name);
    atomic_fetch_add(&tensor->holders, 1);
    graph->entries[node].tensor = tensor;
    graph->leaf_count++;
    *slot = node + 1;
    return node;
}

int node_of(sinter_graph *graph, sinter_tensor *tensor) {
    if (!tensor)
        return NO_NODE;
    if (tensor->device != graph->device)
        return graph_fail(&graph->graph, FAIL(SINTER_INVALID, "tensor '%s' is on %s, but the graph is on %s",
                                              tensor->name, tensor->device->info.name, graph->device->info.name));
    if (tensor->graph && tensor->graph != graph)
        return graph_fail(&graph->graph, FAIL(SINTER_INVALID, "tensor '%s' belongs to another graph", tensor->name));
    return tensor->graph ? tensor->node : leaf_of(graph, tensor);
}

sinter_tensor *handle_for(sinter_graph *graph, int node) {
    if (node == NO_NODE || !add_entries(graph))
        return NULL;
    sinter_tensor *tensor = allocate(1, sizeof *tensor);
    if (!tensor) {
        graph_fail(&graph->graph, SINTER_NO_MEMORY);
        return NULL;
    }
    tensor->device = graph->device;
    tensor->layout = graph->graph.nodes[node].layout;
    tensor->graph = graph;
    tensor->node = node;
    return graph->entries[node].tensor = tensor;
}

sinter_tensor *sinter_graph_keep(sinter_graph *graph, sinter_tensor *tensor) {
    if (!graph)
        return NULL;
    int node = node_of(graph, tensor);
    if (node == NO_NODE) {
        graph_fail(&graph->graph, FAIL(SINTER_INVALID, "sinter_graph_keep: the tensor is NULL"));
        return NULL;
    }
    int root = graph->graph.nodes[node].root;
    if (!graph->graph.nodes[root].kept)
        note_change(graph);
    graph->entries[root].asked = true;
    return tensor;
}

void sinter_graph_set_fusion(sinter_graph *graph, int enabled) {
    if (graph)
        graph->fusion = enabled != 0;
}

static bool is_result(const struct graph *graph, int node) {
    return graph->nodes[node].root == node && graph->nodes[node].op != OP_NONE;
}

// Gives one buffer to as many of the kept results from `*next` on as fit in it.
static sinter_status house_results(sinter_graph *graph, int *next) {
    struct node *nodes = graph->graph.nodes;
    int first = *next, housed = 0;
    int64_t size = 0;
    for (; *next < graph->graph.count; ++*next) {
        if (!is_result(&graph->graph, *next) || !nodes[*next].kept)
            continue;
        int64_t bytes = round_up(layout_span(&nodes[*next].layout), BUFFER_ALIGNMENT);
        if (size && size + bytes > graph->device->max_buffer_size)
            break;
        nodes[*next].home = size;
        size += bytes;
        housed++;
    }
    if (!housed)
        return SINTER_OK;
    TRY(reserve((void *)&graph->results, &graph->result_capacity, graph->result_count, sizeof(struct buffer *)));
    TRY(buffer_new(graph->device, size, &graph->results[graph->result_count]));
    struct buffer *buffer = graph->results[graph->result_count++];
    buffer->transient = true;
    for (int i = first; i < *next; i++)
        if (is_result(&graph->graph, i) && nodes[i].kept)
            nodes[i].buffer = buffer;
    return SINTER_OK;
}

static bool is_borrowed(const struct node *node) {
    return node->op == OP_NONE && node->buffer->borrowed;
}

static sinter_status check_unshared(const struct graph *graph, const struct node *written) {
    const struct buffer *a = written->buffer;
    for (const struct node *other = graph->nodes; other < graph->nodes + graph->count; other++) {
        const struct buffer *b = other->buffer;
        if (other != written && is_borrowed(other) &&
            max64((int64_t)a->address, (int64_t)b->address) <
                min64((int64_t)a->address + a->size, (int64_t)b->address + b->size))
            return FAIL(
                SINTER_INVALID,
                "the graph writes to tensor '%s', whose memory is also that of '%s': wrap it once, and use views",
                written->name, other->name);
    }
    return SINTER_OK;
}

// Fusion takes two buffers to be apart, which two tensors over the caller's memory need not be.
static sinter_status check_borrowed_writes(sinter_graph *graph) {
    const struct node *nodes = graph->graph.nodes;
    for (int i = 0; i < graph->graph.count; i++)
        if (node_has_work(&graph->graph, i) && is_borrowed(&nodes[nodes[i].root]))
            TRY(check_unshared(&graph->graph, &nodes[nodes[i].root]));
    return SINTER_OK;
}

static sinter_status prepare(sinter_graph *graph) {
    // Hosts of the plugin use the lower half of the ids.
    static atomic_uint_fast64_t last_uid = UINT64_C(1) << 63;
    TRY(check_borrowed_writes(graph));
    free_results(graph);
    for (int i = 0; i < graph->graph.count; i++) {
        struct node *node = &graph->graph.nodes[i];
        if (is_result(&graph->graph, i)) {
            node->kept = i < graph->entry_count && graph->entries[i].asked;
            node->buffer = NULL;
            node->home = 0;
        }
    }
    TRY(graph_keep_unread(&graph->graph));
    for (int next = 0; next < graph->graph.count;)
        TRY(house_results(graph, &next));
    graph->uid = atomic_fetch_add(&last_uid, 1) + 1;
    return SINTER_OK;
}

sinter_status sinter_graph_compute(sinter_graph *graph) {
    if (!graph)
        return FAIL(SINTER_INVALID, "sinter_graph_compute: the graph is NULL");
    TRY(graph_status(&graph->graph));
    graph->computed = false;
    if (!graph->uid)
        TRY(prepare(graph));
    bool repeated = false;
    TRY(device_repeat(graph->device, graph->uid, graph->fusion, &repeated));
    if (!repeated)
        TRY(device_compute(graph->device, &graph->graph, graph->uid, graph->fusion));
    graph->computed = true;
    return SINTER_OK;
}
