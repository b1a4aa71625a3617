#include "vulkan/lower.h"

#include "base/os.h"
#include "kernels/swap.h"

EMBED_TEXT(halves_text, "vulkan/halves.kernel");
EMBED_TEXT(matrices_text, "vulkan/matrices.kernel");
EMBED_TEXT(fragments_text, "vulkan/fragments.kernel");

void write_halves(struct writer *writer) {
    CODE(writer, halves_text);
}

void write_matrices(struct writer *writer, int vectors) {
    const struct matrix_shape *shape = &writer->target->matrix;
    define(writer, "COOP_M", constant(shape->m));
    define(writer, "COOP_N", constant(shape->n));
    define(writer, "COOP_K", constant(shape->k));
    define(writer, "SMALL_MATRICES", bare_number(shape->k < 16));
    define(writer, "VECTORS", constant(vectors));
    CODE(writer, matrices_text);
}

void write_fragments(struct writer *writer) {
    CODE(writer, fragments_text);
}

sinter_status vulkan_lower(const struct target *target, const struct group *group, struct launch_sink *sink) {
    struct group_copy swapped;
    group = swap_convolution(group, &swapped);
    bool able = target->matrix.m && target->subgroup == target->matrix.subgroup;
    if (able && group->anchor == ANCHOR_PRODUCT)
        return vulkan_lower_product(target, group, sink);
    if (able && group->anchor == ANCHOR_ATTENTION)
        return vulkan_lower_attention(target, group, sink);
    return generate_group(target, group, sink);
}
