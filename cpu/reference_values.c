// How the reference finds, decodes and rounds single values.
#include "cpu/reference.h"
#include "cpu/reference_blocks.h"

#include <math.h>
#include <string.h>

int64_t integer_decode(sinter_type type, const uint8_t *bytes) {
    int size = type_info(type)->bytes;
    int64_t value = bytes[size - 1] < 128 ? 0 : -1;
    memcpy(&value, bytes, (size_t)size);
    return value;
}

void integer_encode(sinter_type type, uint8_t *bytes, int64_t value) {
    memcpy(bytes, &value, (size_t)type_info(type)->bytes);
}

double value_decode(sinter_type type, const uint8_t *bytes, int index) {
    if (is_float(type))
        return float_load(type, bytes);
    return is_integer(type) ? (double)integer_decode(type, bytes) : (float)block_decode(type, bytes, index);
}

void value_encode(sinter_type type, uint8_t *bytes, double value) {
    if (is_float(type))
        float_store(type, bytes, (float)value);
    else
        integer_encode(type, bytes, fabs(value) < 0x1p63 ? (int64_t)value : 0);
}

struct reference_tensor reference_tensor(const struct graph *graph, uint8_t *const *memory, int index) {
    if (index == NO_NODE)
        return (struct reference_tensor){0};
    const struct node *node = &graph->nodes[index];
    return (struct reference_tensor){&node->layout, memory[node->root] + node->offset};
}

void element_at(const struct layout *layout, int64_t element, int64_t at[4]) {
    row_at(layout, element / layout->ne[0], at);
    at[0] = element % layout->ne[0];
}

void row_at(const struct layout *layout, int64_t row, int64_t at[4]) {
    at[0] = 0;
    for (int d = 1; d < 4; d++) {
        at[d] = row % layout->ne[d];
        row /= layout->ne[d];
    }
}

int64_t row_count(const struct layout *layout) {
    return layout->ne[1] * layout->ne[2] * layout->ne[3];
}

uint8_t *host_address(struct reference_tensor tensor, const int64_t at[4]) {
    const int64_t *nb = tensor.layout->nb;
    int block = type_info(tensor.layout->type)->block;
    return tensor.data + (block > 1 ? at[0] / block : at[0]) * nb[0] + at[1] * nb[1] + at[2] * nb[2] + at[3] * nb[3];
}

double host_get(struct reference_tensor tensor, const int64_t at[4]) {
    int block = type_info(tensor.layout->type)->block;
    return value_decode(tensor.layout->type, host_address(tensor, at), block > 1 ? (int)(at[0] % block) : 0);
}

void host_set(struct reference_tensor tensor, const int64_t at[4], double value) {
    value_encode(tensor.layout->type, host_address(tensor, at), value);
}
