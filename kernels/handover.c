#include "kernels/handover.h"

#include "kernels/generate.h"

#include <stdlib.h>
#include <string.h>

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

static bool is_whole_value(const struct graph *graph, const struct operand *operand, int64_t elements) {
    const struct node *root = &graph->nodes[operand->region.value];
    return operand->type == SINTER_F32 && operand->region.bytes == 4 * elements && !root->kept &&
           layout_span(&root->layout) == operand->region.bytes;
}

static const struct step *plain_store(const struct group *group, int operand) {
    const struct step *store = sole_step(group, operand);
    bool plain = store && store->code == STEP_STORE && store->b == NONE;
    return plain && group->operands[operand].access == ACCESS_WRITE ? store : NULL;
}

// True if each of the product's rows and columns is one of the operand's.
static bool stores_matrix(const struct group *writer, int operand, const struct product *reader) {
    const struct step *store = plain_store(writer, operand);
    return store && writer->anchor == ANCHOR_PRODUCT && !is_convolution(writer) &&
           writer->parts[store->part].row_length == reader->depth &&
           is_in_order(&writer->operands[operand].map, reader->depth * reader->columns);
}

static bool can_narrow(const struct target *target, const struct group *writer, int operand,
                       const struct product *reader, const struct narrowed_form *form) {
    if (form->scaled_columns)
        return suits_scaled_store(writer) && plain_store(writer, operand) &&
               writer->parts[0].row_length == reader->depth &&
               is_in_order(&writer->operands[operand].map, reader->depth * reader->columns);
    // Only such a GEMM can take its rows in the reader's order, and so store whole pieces.
    if (form->is_wide)
        return form->copies == 1 && writer->part_count == 1 && !writer->parts[0].head_size &&
               stores_matrix(writer, operand, reader) && target->narrows_to_bf16(target, writer);
    if (writer->anchor == ANCHOR_ATTENTION)
        return operand == writer->attention.result && form->copies == 1 &&
               rows_are_aligned(&writer->operands[operand], 4);
    if (writer->anchor == ANCHOR_PRODUCT)
        return stores_matrix(writer, operand, reader);
    return plain_store(writer, operand) && suits_narrowed_store(writer);
}

// The value may be larger than the node's own, so it leaves the home that a host gave that.
static struct region narrowed_region(struct graph *graph, int node, const struct narrowed_form *form) {
    graph->nodes[node].buffer = NULL;
    int64_t floats = form->records * form->columns + form->scaled_columns;
    return (struct region){NULL, node, 0, narrowed_form_bytes(form) + 4 * floats};
}

// The load of a product's input, if that is all of a value and nothing more; or else NULL.
static struct operand *loaded_matrix(const struct graph *graph, const struct group *reader, int step) {
    const struct step *load = &reader->steps[step];
    if (load->code != STEP_LOAD || load->b != NONE || !sole_step(reader, load->operand))
        return NULL;
    struct operand *input = &reader->operands[load->operand];
    int64_t elements = reader->product.depth * reader->product.columns;
    bool whole = input->region.value != NO_NODE && is_whole_value(graph, input, elements);
    return whole && is_in_order(&input->map, elements) ? input : NULL;
}

// The operand by which another group writes the whole of the reader's input, if nothing else uses it; or else NULL.
static struct operand *private_result(const struct graph *graph, const struct uses *uses, const struct group *reader) {
    struct operand *result = &uses->group->operands[uses->operand];
    bool whole = is_whole_value(graph, result, reader->product.depth * reader->product.columns);
    return whole && uses->count == 2 && uses->group != reader ? result : NULL;
}

static bool try_handover(const struct target *target, struct graph *graph, const struct uses *all,
                         struct group *reader) {
    struct product *product = &reader->product;
    struct operand *input = loaded_matrix(graph, reader, product->input);
    if (!input)
        return false;
    const struct uses *uses = &all[input->region.value];
    struct group *writer = uses->group;
    struct operand *result = private_result(graph, uses, reader);
    struct narrowed_form form;
    if (!result || writer->handed.copies || !target->narrowed_form(target, reader, &form) ||
        !can_narrow(target, writer, uses->operand, product, &form))
        return false;
    result->region = input->region = narrowed_region(graph, input->region.value, &form);
    result->access = ACCESS_WRITE_NARROWED;
    input->access = ACCESS_READ_ANY;
    writer->handed = product->narrowed_input = form;
    writer->handed.operand = uses->operand;
    product->narrowed_input.operand = (int)(input - reader->operands);
    return true;
}

// A value that a launch will still narrow can at least be stored rounded, which halves its traffic.
static void try_rounding(const struct target *target, const struct graph *graph, const struct uses *all,
                         struct group *reader) {
    enum { FEWEST_COLUMNS = 128 };
    const struct product *product = &reader->product;
    struct operand *input = loaded_matrix(graph, reader, product->input);
    if (!input || product->columns < FEWEST_COLUMNS)
        return;
    const struct uses *uses = &all[input->region.value];
    struct operand *result = private_result(graph, uses, reader);
    if (!result || runs_alone(uses->group->anchor) || !plain_store(uses->group, uses->operand) ||
        !target->narrows_to_bf16(target, reader))
        return;
    result->type = input->type = SINTER_BF16;
    result->region.bytes = input->region.bytes /= 2;
}

// The one vector of F32, outside the plan's values, by which an absorbed norm's result is multiplied; or else NULL.
static const struct operand *norm_weights(const struct group *reader) {
    const struct product *product = &reader->product;
    const struct step *times = &reader->steps[product->input];
    if (times->code != STEP_ELEMENT || times->a != product->norm)
        return NULL;
    const struct step *load = &reader->steps[times->b];
    const struct operand *weights =
        load->code == STEP_LOAD && load->b == NONE ? &reader->operands[load->operand] : NULL;
    struct index_map repeated = {0};
    map_append(&repeated, product->depth, 1);
    map_append(&repeated, product->columns, 0);
    return weights && weights->type == SINTER_F32 && weights->region.value == NO_NODE &&
                   weights->region.offset % 8 == 0 && map_equal(&weights->map, &repeated)
               ? weights
               : NULL;
}

// The member that is the norm, if no group stores it; or else NO_NODE.
static int unstored_norm(const struct graph *graph, const struct uses *all, const struct group *reader) {
    for (const int *node = reader->nodes; node < reader->nodes + reader->node_count; node++)
        if (graph->nodes[*node].op == OP_RMS_NORM && graph->nodes[*node].root == *node && !graph->nodes[*node].kept &&
            !all[*node].count)
            return *node;
    return NO_NODE;
}

// Of the groups from `first` to before `end`.
static int count_writes(const struct group *first, const struct group *end, const struct region *region) {
    int count = 0;
    for (const struct group *group = first; group < end; group++)
        for (const struct operand *operand = group->operands; operand < group->operands + group->operand_count;
             operand++)
            count += operand_is_written(operand) && regions_overlap(&operand->region, region);
    return count;
}

static sinter_status append_operands(struct group *group, const struct operand *operands, int count) {
    struct group grown = *group;
    grown.operand_count += count;
    TRY(group_allocate(&grown));
    memcpy(grown.operands, group->operands, (size_t)group->operand_count * sizeof *operands);
    memcpy(grown.operands + group->operand_count, operands, (size_t)count * sizeof *operands);
    memcpy(grown.steps, group->steps, (size_t)group->step_count * sizeof *group->steps);
    free(group->operands);
    *group = grown;
    return SINTER_OK;
}

// The reader keeps its own operands, for the rare column whose squares leave F32's range.
static sinter_status try_handing_norm(const struct target *target, struct graph *graph, const struct uses *all,
                                      struct group *reader) {
    enum { FARTHEST_WRITER = 8 };
    struct product *product = &reader->product;
    const struct operand *input = loaded_matrix(graph, reader, reader->steps[product->norm].a);
    const struct operand *weights = norm_weights(reader);
    int norm = unstored_norm(graph, all, reader);
    if (!input || !weights || norm == NO_NODE)
        return SINTER_OK;
    const struct uses *uses = &all[input->region.value];
    struct group *writer = uses->group;
    struct narrowed_form form;
    if (reader - writer > FARTHEST_WRITER || writer->handed.copies || writer->operand_count + 2 > MAX_OPERANDS ||
        reader->operand_count == MAX_OPERANDS || !stores_matrix(writer, uses->operand, product) ||
        !is_whole_value(graph, &writer->operands[uses->operand], product->depth * product->columns) ||
        count_writes(writer, reader, &input->region) != 1 || count_writes(writer, reader, &weights->region) ||
        !target->narrowed_form(target, reader, &form) || form.scaled_columns || form.is_wide ||
        !(form.records = target->norm_records(target, writer)))
        return SINTER_OK;
    struct operand added[] = {*weights, {.type = SINTER_F32, .access = ACCESS_WRITE_NARROWED, .tile = 1}};
    added[0].access = ACCESS_READ_ANY;
    added[1].region = narrowed_region(graph, norm, &form);
    writer->handed = product->narrowed_input = form;
    writer->handed.operand = writer->operand_count + 1;
    writer->handed.normed = plain_store(writer, uses->operand)->a;
    product->narrowed_input.operand = reader->operand_count;
    TRY(append_operands(writer, added, 2));
    added[1].access = ACCESS_READ_ANY;
    return append_operands(reader, added + 1, 1);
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
    return sole_step(writer, operand) && !writer->arranged_pixels && !writer->handed.copies &&
           result->access == ACCESS_WRITE && result->type == SINTER_F16 && is_in_order(&result->map, elements) &&
           suits_arranging(writer);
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
    sinter_status status = SINTER_OK;
    for (struct group *group = schedule->groups; status == SINTER_OK && group < end; group++) {
        if (group->anchor != ANCHOR_PRODUCT)
            continue;
        if (is_convolution(group))
            try_arranging(target, &schedule->graph, uses, group);
        else if (group->product.norm != NONE)
            status = try_handing_norm(target, &schedule->graph, uses, group);
        else if (!try_handover(target, &schedule->graph, uses, group))
            try_rounding(target, &schedule->graph, uses, group);
    }
    free(uses);
    return status;
}
