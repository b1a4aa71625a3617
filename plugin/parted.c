#include "plugin/parted.h"

#include "plugin/ops.h"

const struct host_tensor *destination_of(const struct host_tensor *op) {
    if (!op->owner)
        return NULL;
    const struct op_mapping *mapping = find_mapping(op);
    return is_view(mapping) || host_is_empty(op) ? NULL : op->sources[mapping ? mapping->destination_source : 0];
}

const struct host_tensor *parted_copy(const struct host_tensor *op) {
    const struct host_tensor *source = destination_of(op);
    return source && host_root(source) != op->owner && host_same_layout(source, op) ? source : NULL;
}

bool must_search(struct search *search, const struct host_graph *slice) {
    bool follows = search->table == (uintptr_t)slice->table_keys && search->end <= (uintptr_t)slice->nodes;
    *search = (struct search){(uintptr_t)slice->table_keys, (uintptr_t)(slice->nodes + slice->node_count)};
    return !follows;
}

static void pin_owner(const struct host_tensor *op) {
    struct host_tensor *owner = (struct host_tensor *)op->owner;
    if (parted_copy(op) && !owner->buffer && !(owner->flags & HOST_FLAG_OUTPUT))
        owner->flags |= HOST_FLAG_OUTPUT | FLAG_PINNED;
}

void pin_parted_owners(struct search *search, const struct host_graph *slice) {
    // A node that a program added by itself is not in the table.
    for (int i = 0; i < slice->node_count; i++)
        pin_owner(slice->nodes[i]);
    if (!must_search(search, slice))
        return;
    size_t slot = 0;
    for (const struct host_tensor *tensor; (tensor = host_next_tensor(slice, &slot));)
        pin_owner(tensor);
}
