#include "kernels/handover.h"

#include "kernels/generate.h"

#include <stdlib.h>

// Of a value.
struct uses {
    int count;           // of operands
    struct group *group; // that has the first
    int operand;
};

// The one step that uses the operand, or NULL if there are several.
static const struct step *sole_step(const struct group *group, int operand) {
    const struct step *found = NULL;
    for (const struct step *step = group->steps; step < group->steps + group->step_count; step++) {
        if (step->operand == operand && found)
            return NULL;
        found = step->operand == operand ? step : found;
    }
    return found;
}

static bool is_in_order(const struct index_map *map, int64_t elements) {
    return map->rank == 1 && map->stride[0] == 1 && map->size[0] == elements;
}

static bool is_whole_matrix(const struct graph *graph, const struct operand *operand, int64_t elements) {
    const struct node *root = &graph->nodes[operand->region.value];
    return operand->type == SINTER_F32 && operand->region.bytes == 4 * elements &&
           is_in_order(&operand->map, elements) && !root->kept && layout_span(&root->layout) == operand->region.bytes &&
           root->home % 16 == 0;
}

// True if one step makes the operand, and each of the product's rows and columns is one of the reader's input.
static bool stores_input_of(const struct group *writer, int operand, const struct product *reader) {
    const struct step *store = sole_step(writer, operand);
    return writer->anchor == ANCHOR_PRODUCT && !handed_store(writer, ACCESS_WRITE_NARROWED) &&
           !is_convolution(writer) && writer->operands[operand].access == ACCESS_WRITE && store &&
           store->code == STEP_STORE && store->b == NONE && writer->parts[store->part].row_length == reader->depth;
}

static void try_handover(const struct target *target, const struct graph *graph, const struct uses *all,
                         struct group *reader) {
    struct product *product = &reader->product;
    const struct step *load = &reader->steps[product->input];
    if (load->code != STEP_LOAD || load->b != NONE || reader->operands[load->operand].region.value == NO_NODE)
        return;
    struct operand *input = &reader->operands[load->operand];
    const struct uses *uses = &all[input->region.value];
    struct operand *result = &uses->group->operands[uses->operand];
    int64_t elements = product->depth * product->columns;
    struct narrowed_form form;
    if (uses->count != 2 || uses->group == reader || !sole_step(reader, load->operand) ||
        !is_whole_matrix(graph, input, elements) || !is_whole_matrix(graph, result, elements) ||
        !stores_input_of(uses->group, uses->operand, product) || !target->narrowed_form(target, reader, &form) ||
        form.bytes > input->region.bytes)
        return;
    result->type = input->type = form.type;
    result->map = form.rows;
    result->access = ACCESS_WRITE_NARROWED;
    input->access = ACCESS_READ_ANY;
    uses->group->product.handed_columns = form.columns;
    product->input_is_narrowed = true;
}

struct index_map arranged_order(int64_t pixels, int64_t elements) {
    return (struct index_map){3, {pixels, 8, elements / pixels / 8}, {8, 1, 8 * pixels}};
}

// True if the operand is the whole of its value, in order.
static bool is_whole_image(const struct graph *graph, const struct operand *image) {
    int64_t stride = 1;
    bool whole = image->type == SINTER_F16 && image->region.value != NO_NODE;
    for (int d = 0; d < 4; stride *= image->ne[d++])
        whole &= image->ne[d] == 1 || image->stride[d] == stride;
    const struct node *root = whole ? &graph->nodes[image->region.value] : NULL;
    return root && root->layout.type == SINTER_F16 && layout_span(&root->layout) == 2 * stride && root->home % 16 == 0;
}

static bool can_arrange(const struct group *writer, int operand, int64_t elements) {
    const struct operand *result = &writer->operands[operand];
    return sole_step(writer, operand) && !writer->arranged_pixels && result->access == ACCESS_WRITE &&
           result->type == SINTER_F16 && is_in_order(&result->map, elements) && suits_arranging(writer);
}

// A small image is arranged at little cost by the launch that narrows the filters.
static void try_arranging(const struct target *target, const struct graph *graph, const struct uses *all,
                          struct group *reader) {
    enum { FEWEST_PER_SM = 1 << 14, CHANNEL_RUN = 16 };
    const struct operand *image = product_weights(reader, 0, 0);
    int64_t pixels = image->ne[0] * image->ne[1], elements = shape_elements(image->ne);
    if (elements < (int64_t)FEWEST_PER_SM * target->sm_count || pixels % 4 || image->ne[2] % CHANNEL_RUN ||
        !is_whole_image(graph, image))
        return;
    const struct uses *uses = &all[image->region.value];
    if (uses->count != 2 || !can_arrange(uses->group, uses->operand, elements) ||
        !target->takes_arranged(target, reader))
        return;
    uses->group->operands[uses->operand].access = ACCESS_WRITE_ARRANGED;
    uses->group->arranged_pixels = reader->arranged_pixels = pixels;
}

sinter_status hand_over_inputs(const struct target *target, struct schedule *schedule) {
    if (!target->narrowed_form)
        return SINTER_OK;
    struct uses *uses = allocate((size_t)schedule->graph.count, sizeof *uses);
    if (!uses)
        return SINTER_NO_MEMORY;
    struct group *end = schedule->groups + schedule->count;
    for (struct group *group = schedule->groups; group < end; group++) {
        for (int i = 0; i < group->operand_count; i++) {
            int value = group->operands[i].region.value;
            if (value != NO_NODE && !uses[value].count++)
                uses[value] = (struct uses){1, group, i};
        }
    }
    for (struct group *group = schedule->groups; group < end; group++)
        if (group->anchor == ANCHOR_PRODUCT)
            (is_convolution(group) ? try_arranging : try_handover)(target, &schedule->graph, uses, group);
    free(uses);
    return SINTER_OK;
}
