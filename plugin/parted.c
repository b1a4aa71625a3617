#include "plugin/parted.h"

#include "plugin/ops.h"

const struct host_tensor *destination_of(const struct host_tensor *op) {
    if (!op->view_src)
        return NULL;
    const struct op_mapping *mapping = find_mapping(op);
    return is_view(mapping) || host_is_empty(op) ? NULL : op->src[mapping ? mapping->destination_source : 0];
}

const struct host_tensor *parted_copy(const struct host_tensor *op) {
    const struct host_tensor *source = destination_of(op);
    return source && host_root(source) != op->view_src && host_same_layout(source, op) ? source : NULL;
}

bool must_search(struct search *search, const struct host_cgraph *slice) {
    bool follows = search->table == (uintptr_t)slice->visited_hash_set.keys && search->end <= (uintptr_t)slice->nodes;
    *search = (struct search){(uintptr_t)slice->visited_hash_set.keys, (uintptr_t)(slice->nodes + slice->n_nodes)};
    return !follows;
}

static void hold_owner(const struct host_tensor *op) {
    struct host_tensor *owner = (struct host_tensor *)op->view_src;
    if (parted_copy(op) && !owner->buffer && !(owner->flags & HOST_FLAG_OUTPUT))
        owner->flags |= HOST_FLAG_OUTPUT | FLAG_HELD;
}

void hold_parted_owners(struct search *search, const struct host_cgraph *slice) {
    // A node that a program added by itself is not in the table.
    for (int i = 0; i < slice->n_nodes; i++)
        hold_owner(slice->nodes[i]);
    if (!must_search(search, slice))
        return;
    size_t slot = 0;
    for (const struct host_tensor *tensor; (tensor = host_next_tensor(slice, &slot));)
        hold_owner(tensor);
}
