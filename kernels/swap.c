// A GEMM rearranges its input at every run, and reads its weights where they lie. A convolution's kernel is usually
// the input, but on a small image it is far larger than the patches, so the two change places.
#include "kernels/swap.h"

#include "kernels/generate.h"

#include <string.h>

static bool restate_kernel(struct operand *kernel, int64_t depth, int64_t columns) {
    bool whole_rows = kernel->map.rank && kernel->map.stride[0] == 1 && kernel->map.size[0] % depth == 0;
    int64_t filters = kernel->ne[3], pitch = kernel->stride[3];
    memcpy(kernel->ne, (int64_t[]){depth, filters, 1, 1}, sizeof kernel->ne);
    memcpy(kernel->stride, (int64_t[]){1, pitch, 0, 0}, sizeof kernel->stride);
    kernel->access = ACCESS_READ_ANY;
    kernel->map = (struct index_map){0};
    map_append(&kernel->map, columns, 0);
    return whole_rows && is_aligned_half(kernel);
}

// Positions now count the filters first.
static bool reorder_positions(struct group *group, int64_t places, int64_t filters, int64_t images) {
    struct index_map order = {0};
    map_append(&order, filters, places);
    map_append(&order, places, 1);
    map_append(&order, images, places * filters);
    int image = group->steps[group->product.input].operand, kernel = group->steps[group->parts[0].dots[0]].operand;
    int rank = 0;
    for (int i = 0; i < group->operand_count; i++) {
        struct index_map *map = &group->operands[i].map;
        if (i != image && i != kernel && map->rank && !map_compose(&order, map, map))
            return false;
        rank += map->rank;
    }
    return rank <= MAX_TOTAL_RANK;
}

const struct group *swap_convolution(const struct group *group, struct group_copy *swapped) {
    if (group->anchor != ANCHOR_PRODUCT || !is_convolution(group) || !group->product.depth || group->parts[0].head_size)
        return group;
    int64_t places = group->parts[0].row_length, images = product_weights(group, 0, 0)->ne[3];
    int64_t filters = group->product.columns / images;
    if (2 * places > filters)
        return group;
    struct group *made = copy_group(group, swapped);
    struct step *dot = &made->steps[group->parts[0].dots[0]], *input = &made->steps[group->product.input];
    dot->operand = group->steps[group->product.input].operand;
    input->operand = group->steps[group->parts[0].dots[0]].operand;
    made->parts[0].row_length = filters;
    made->product.columns = places * images;
    made->product.window.swapped = true;
    struct operand *image = &made->operands[input->operand];
    image->map = (struct index_map){0};
    map_append(&image->map, places, 0);
    map_shared(image, 3, images);
    bool suits = restate_kernel(&made->operands[dot->operand], group->product.depth, places * images) &&
                 reorder_positions(made, places, filters, images);
    return suits ? made : group;
}
