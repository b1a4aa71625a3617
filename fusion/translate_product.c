// Turns a product into steps: its shared input, its expert ids, and its dot.
#include "fusion/translate.h"

static bool depends_on(const struct draft *draft, int step, int on) {
    bool depends[MAX_STEPS] = {false};
    depends[on] = true;
    for (int i = on + 1; i <= step; i++) {
        const struct step *next = &draft->steps[i];
        depends[i] = (next->a != NONE && depends[next->a]) || (next->b != NONE && depends[next->b]);
    }
    return depends[step];
}

static bool only_multiplies(const struct draft *draft, int value, int norm) {
    while (value != norm) {
        const struct step *step = &draft->steps[value];
        if (step->code != STEP_ELEMENT || step->op != OP_MUL)
            return false;
        bool through_a = depends_on(draft, step->a, norm);
        if (through_a == depends_on(draft, step->b, norm))
            return false;
        value = through_a ? step->a : step->b;
    }
    return true;
}

// Whatever reads or narrows a product's input has whole columns, so it can take the norm too and save a launch.
static void absorb_norm(struct draft *draft, int input, struct product *product, int64_t most_columns) {
    const struct part *part = &draft->group.parts[0];
    if (draft->group.part_count != 1 || part->anchor != ANCHOR_ROW || part->head_size ||
        draft->steps[part->reduction].code != STEP_RMS_NORM || part->row_length != product->depth)
        draft_refuse(draft, "it needs all of a result that the group is still writing");
    else if (product->columns > most_columns)
        draft_refuse(draft, "a norm of many columns is cheaper done alone");
    else if (!only_multiplies(draft, input, part->reduction))
        draft_refuse(draft, "only multiplications may lie between a norm and a product");
    else if (!draft->may_absorb_norm)
        draft_refuse(draft, "the norm's input or result is also needed elsewhere");
    if (draft->refusal)
        return;
    product->norm = part->reduction;
    draft->group.part_count = 0;
    for (int i = 0; i < draft->group.step_count; i++)
        draft->steps[i].part = INPUT_PART;
}

// The step that gives each column its matrix: the group's own, if that reads the same ids.
static int translate_expert_ids(const struct translation *at) {
    const struct draft *draft = at->draft;
    struct operand ids = source_operand(at, 2, ACCESS_READ_ANY);
    map_repeated(&ids, ids.ne);
    int shared = draft->group.product.expert_ids;
    legal_read(at->draft, &ids);
    if (shared != NONE && same_elements(&ids, &draft->operands[draft->steps[shared].operand]))
        return shared;
    struct step step = new_step(at, STEP_EXPERT_IDS, NONE, NONE);
    step.operand = draft_operand(at->draft, &ids);
    return draft_step(at->draft, step);
}

static void translate_product_input(struct translation *at) {
    struct draft *draft = at->draft;
    const int64_t *ne = at->node->layout.ne;
    struct operand x = source_operand(at, 1, ACCESS_READ);
    map_repeated(&x, (int64_t[]){x.ne[0], ne[1], ne[2], ne[3]});
    struct product product = {.depth = x.ne[0], .columns = ne[1] * ne[2] * ne[3], .norm = NONE, .expert_ids = NONE};
    struct op_call call = node_call(draft->graph, at->node);
    product.precision = product_precision(&call);
    product.weighs_values = node_weighs_values(draft->graph, at->node);
    if (is_convolution(&draft->group))
        draft_refuse(draft, "a convolution shares a launch with no other product");
    const struct product *shared = &draft->group.product;
    at->part = INPUT_PART;
    product.input = legal_read(draft, &x);
    if (product.input == NONE)
        product.input = load_from_memory(at, &x, NONE);
    else if (shared->input == NONE)
        absorb_norm(draft, product.input, &product,
                    at->node->op != OP_MUL_MAT_ID ? draft->norm_columns
                    : product.columns == ne[1]    ? MOST_NORMED_EXPERTS
                                                  : MATVEC_COLUMNS);
    if (at->node->op == OP_MUL_MAT_ID) {
        product.expert_ids = translate_expert_ids(at);
        product.experts = source_layout(at, 0)->ne[2];
    }
    if (shared->input == NONE)
        draft->group.product = product;
    else if (shared->input != product.input || shared->depth != product.depth || shared->columns != product.columns)
        draft_refuse(draft, "its input is not the one that the group's products share");
    else if (shared->expert_ids != product.expert_ids || shared->experts != product.experts)
        draft_refuse(draft, "its matrices are not chosen as the group's are");
    else if (shared->precision != product.precision || shared->weighs_values != product.weighs_values)
        draft_refuse(draft, "it asks for another precision than the group's products");
}

static void translate_dot(struct translation *at, const struct operand *weights, int64_t rows) {
    begin_part(at, layout_elements(&at->node->layout));
    struct step step = new_step(at, STEP_DOT, NONE, NONE);
    step.operand = random_access_operand(at, weights);
    int dot = draft_step(at->draft, step);
    if (at->draft->refusal)
        return;
    current_part(at)->anchor = ANCHOR_PRODUCT;
    current_part(at)->row_length = rows;
    current_part(at)->dots[0] = dot;
    store_result(at, dot);
}

// An implicit GEMM: the kernel is the product's input, with a column for each filter of each image.
void translate_convolution(struct translation *at) {
    struct product *product = &at->draft->group.product;
    const struct window_params *params = &at->node->params.window;
    const int64_t *ne = at->node->layout.ne;
    struct operand kernel = source_operand(at, 0, ACCESS_READ), image = source_operand(at, 1, ACCESS_READ_ANY);
    map_repeated(&kernel, kernel.ne);
    map_append(&kernel.map, ne[3], 0);
    map_append(&image.map, ne[2], 0);
    map_shared(&image, 3, ne[3]);
    if (product->input != NONE)
        draft_refuse(at->draft, "a convolution shares a launch with no other product");
    if (legal_read(at->draft, &kernel) != NONE)
        draft_refuse(at->draft, "it needs all of a result that the group is still writing");
    at->part = INPUT_PART;
    product->input = load_from_memory(at, &kernel, NONE);
    product->depth = kernel.ne[0] * kernel.ne[1] * kernel.ne[2];
    product->columns = ne[2] * ne[3];
    product->precision = PRECISION_F16;
    product->window = (struct window){.size = {kernel.ne[0], kernel.ne[1]},
                                      .places = {ne[0], ne[1]},
                                      .stride = {params->stride[0], params->stride[1]},
                                      .pad = {params->pad[0], params->pad[1]},
                                      .dilation = {params->dilation[0], params->dilation[1]}};
    translate_dot(at, &image, ne[0] * ne[1]);
}

void translate_mul_mat(struct translation *at) {
    struct draft *draft = at->draft;
    const int64_t *ne = at->node->layout.ne;
    struct operand weights = source_operand(at, 0, ACCESS_READ_ANY);
    if (at->node->op == OP_MUL_MAT_ID) {
        map_append(&weights.map, weights.ne[2], weights.stride[2]);
    } else {
        map_append(&weights.map, ne[1], 0);
        map_shared(&weights, 2, ne[2]);
        map_shared(&weights, 3, ne[3]);
    }
    for (int i = 0; i < draft->group.step_count; i++) {
        const struct step *sibling = &draft->steps[i];
        if (sibling->code == STEP_DOT &&
            is_quantised(draft->operands[sibling->operand].type) != is_quantised(weights.type))
            draft_refuse(draft, "quantised and plain weights take different kernels");
    }
    translate_product_input(at);
    translate_dot(at, &weights, ne[0]);
}
