#include "fusion/operand.h"

void map_append(struct index_map *map, int64_t size, int64_t stride) {
    if (size <= 1)
        return;
    int last = map->rank - 1;
    if (last >= 0 && map->stride[last] * map->size[last] == stride) {
        map->size[last] *= size;
        return;
    }
    map->size[map->rank] = size;
    map->stride[map->rank++] = stride;
}

bool map_equal(const struct index_map *a, const struct index_map *b) {
    bool equal = a->rank == b->rank;
    for (int d = 0; equal && d < a->rank; d++)
        equal = a->size[d] == b->size[d] && a->stride[d] == b->stride[d];
    return equal;
}

int64_t map_positions(const struct index_map *map) {
    int64_t count = 1;
    for (int d = 0; d < map->rank; d++)
        count *= map->size[d];
    return count;
}

int64_t map_apply(const struct index_map *map, int64_t position) {
    int64_t offset = 0;
    for (int d = 0; d + 1 < map->rank; d++) {
        offset += position % map->size[d] * map->stride[d];
        position /= map->size[d];
    }
    return map->rank ? offset + position * map->stride[map->rank - 1] : 0;
}

int64_t composer_start(struct composer *composer, const struct index_map *second, int64_t start) {
    *composer = (struct composer){.second = second};
    for (int64_t d = 0, rest = start; d < second->rank; rest /= second->size[d++])
        composer->reached[d] = rest % second->size[d];
    return map_apply(second, start);
}

bool composer_add(struct composer *composer, int64_t size, int64_t stride, struct index_map *result) {
    const struct index_map *second = composer->second;
    for (int d = 0; size > 1 && stride; d++) {
        if (d == second->rank || result->rank == MAX_RANK)
            return false;
        if (stride % second->size[d] == 0) {
            stride /= second->size[d];
            continue;
        }
        // The digit either ends within this one of the second map, or fills it and goes on into the next.
        int64_t room = divide_up(second->size[d], stride), taken = min64(size, room);
        composer->reached[d] += (taken - 1) * stride;
        if (composer->reached[d] >= second->size[d] || (size > room && (second->size[d] % stride || size % room)))
            return false;
        map_append(result, taken, stride * second->stride[d]);
        size /= taken;
        stride = 1;
    }
    if (size > 1 && result->rank == MAX_RANK)
        return false;
    map_append(result, size, 0);
    return true;
}

bool map_compose(const struct index_map *first, const struct index_map *second, struct index_map *result) {
    struct composer composer;
    struct index_map made = {0};
    composer_start(&composer, second, 0);
    for (int d = 0; d < first->rank; d++)
        if (!composer_add(&composer, first->size[d], first->stride[d], &made))
            return false;
    *result = made;
    return true;
}

bool map_invert(const struct index_map *map, struct index_map *inverse) {
    *inverse = (struct index_map){0};
    for (int64_t found = 0, covered = 1; found < map->rank; found++) {
        int64_t d = 0, place = 1;
        while (d < map->rank && map->stride[d] != covered)
            place *= map->size[d++];
        if (d == map->rank)
            return false;
        map_append(inverse, map->size[d], place);
        covered *= map->size[d];
    }
    return true;
}

struct region node_region(const struct graph *graph, int index) {
    const struct node *node = &graph->nodes[index], *root = &graph->nodes[node->root];
    int64_t bytes = layout_span(&node->layout);
    if (root->kept)
        return (struct region){root->buffer, NO_NODE, root->home + node->offset, bytes};
    return (struct region){NULL, node->root, node->offset, bytes};
}

static bool same_storage(const struct region *a, const struct region *b) {
    return a->buffer == b->buffer && a->value == b->value;
}

bool regions_overlap(const struct region *a, const struct region *b) {
    return same_storage(a, b) && max64(a->offset, b->offset) < min64(a->offset + a->bytes, b->offset + b->bytes);
}

struct operand make_operand(const struct graph *graph, int index, enum access access) {
    const struct node *node = &graph->nodes[index], *root = &graph->nodes[node->root];
    const struct type_info *type = type_info(node->layout.type);
    struct operand operand = {
        .type = node->layout.type, .access = access, .region = node_region(graph, index), .tile = 1};
    for (int d = 0; d < 4; d++) {
        operand.ne[d] = node->layout.ne[d];
        operand.stride[d] = operand.ne[d] > 1 ? node->layout.nb[d] / type->bytes * type->block : 0;
    }
    if (type->block > 1 || operand.ne[0] <= 1)
        operand.stride[0] = 1;
    if (root->op == OP_NONE && root->layout.type == operand.type && layout_is_contiguous(&root->layout))
        operand.leaf = node_region(graph, node->root);
    return operand;
}

void map_shared(struct operand *operand, int dim, int64_t count) {
    map_append(&operand->map, count / max64(operand->ne[dim], 1), 0);
    map_append(&operand->map, operand->ne[dim], operand->stride[dim]);
}

void map_cycled(struct operand *operand, int dim, int64_t count) {
    map_append(&operand->map, operand->ne[dim], operand->stride[dim]);
    if (count != operand->ne[dim])
        map_append(&operand->map, count / max64(operand->ne[dim], 1), 0);
}

void map_repeated(struct operand *operand, const int64_t ne[4]) {
    for (int d = 0; d < 4; d++)
        map_cycled(operand, d, ne[d]);
}

bool same_elements(const struct operand *a, const struct operand *b) {
    return a->type == b->type && same_storage(&a->region, &b->region) && a->region.offset == b->region.offset &&
           map_equal(&a->map, &b->map);
}
