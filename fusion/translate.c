// Turns each op into steps. A node starts as a part of its own, which merges with every part whose value it reads.
#include "fusion/translate.h"

#include <string.h>

void begin_part(struct translation *at, int64_t positions) {
    struct group *group = &at->draft->group;
    if (group->part_count == MAX_DRAFT_PARTS) {
        draft_refuse(at->draft, "the group is full");
        return;
    }
    at->part = group->part_count++;
    *current_part(at) = (struct part){.positions = positions, .reduction = NONE, .dots = {NONE, NONE}};
}

static void combine_anchors(struct draft *draft, struct part *into, const struct part *from) {
    if (from->anchor == ANCHOR_MAP)
        return;
    if (into->anchor == ANCHOR_MAP) {
        into->anchor = from->anchor;
        into->row_length = from->row_length;
        into->reduction = from->reduction;
        into->dots[0] = from->dots[0];
        into->dots[1] = from->dots[1];
    } else if (into->anchor != ANCHOR_PRODUCT || from->anchor != ANCHOR_PRODUCT) {
        draft_refuse(draft, "a value can pass through only one reduction or product");
    } else if (into->dots[1] != NONE || from->dots[1] != NONE) {
        draft_refuse(draft, "at most two products can meet in a value");
    } else if (draft->operands[draft->steps[into->dots[0]].operand].type !=
               draft->operands[draft->steps[from->dots[0]].operand].type) {
        draft_refuse(draft, "products that meet in a value must have the same weight type");
    } else {
        into->dots[1] = from->dots[0];
    }
}

static void combine_parts(struct draft *draft, struct part *into, const struct part *from) {
    combine_anchors(draft, into, from);
    if (from->head_size && into->head_size)
        draft_refuse(draft, "a value can pass through only one rotation");
    if (from->head_size) {
        into->head_size = from->head_size;
        into->rope = from->rope;
        into->rotation = from->rotation;
    }
}

static void merge_with_part(struct translation *at, int other) {
    struct group *group = &at->draft->group;
    int kept = (int)min64(at->part, other), gone = (int)max64(at->part, other);
    if (gone == INPUT_PART)
        draft_refuse(at->draft, "it reads a value that exists only inside a product");
    if (kept == gone || at->draft->refusal)
        return;
    combine_parts(at->draft, &group->parts[kept], &group->parts[gone]);
    group->part_count--;
    for (int p = gone; p < group->part_count; p++)
        group->parts[p] = group->parts[p + 1];
    for (int i = 0; i < group->step_count; i++) {
        int *part = &at->draft->steps[i].part;
        *part = *part == gone ? kept : *part - (*part > gone && *part != INPUT_PART);
    }
    at->part = kept;
}

static int existing_load(const struct draft *draft, const struct operand *operand, int part) {
    for (int i = 0; operand->access == ACCESS_READ && i < draft->group.step_count; i++) {
        const struct step *step = &draft->steps[i];
        if (step->code == STEP_LOAD && step->b == NONE && step->part == part &&
            same_elements(operand, &draft->operands[step->operand]))
            return i;
    }
    return NONE;
}

int load_from_memory(const struct translation *at, const struct operand *operand, int row) {
    int existing = existing_load(at->draft, operand, at->part);
    if (existing != NONE)
        return existing;
    struct step step = new_step(at, STEP_LOAD, NONE, row);
    step.operand = draft_operand(at->draft, operand);
    step.type = is_integer(operand->type) ? operand->type : SINTER_F32;
    return draft_step(at->draft, step);
}

// The operand itself, or, if the node takes its positions in another order, a copy in `ordered` that follows it.
static const struct operand *in_order(const struct translation *at, const struct operand *operand,
                                      struct operand *ordered) {
    if (!at->order.rank)
        return operand;
    *ordered = *operand;
    if (!map_compose(&at->order, &operand->map, &ordered->map))
        draft_refuse(at->draft, "it reads a result of the group in an order that its other operands cannot follow");
    return ordered;
}

// A node that reads all of a result of the group, but in another order, takes its own positions in that order too.
static void follow_order(struct translation *at, const struct operand *read) {
    const struct draft *draft = at->draft;
    struct index_map inverse;
    for (int i = draft->group.step_count - 1; i >= 0 && !at->order.rank; i--) {
        const struct operand *write =
            draft->steps[i].code == STEP_STORE ? &draft->operands[draft->steps[i].operand] : NULL;
        if (!write || !regions_overlap(&read->region, &write->region))
            continue;
        if (write->access == ACCESS_WRITE && !map_equal(&read->map, &write->map) &&
            draft->group.parts[min64(draft->steps[i].part, at->part)].positions == current_part(at)->positions &&
            map_invert(&read->map, &inverse))
            map_compose(&write->map, &inverse, &at->order);
        return;
    }
}

static int load(struct translation *at, const struct operand *unordered, int row) {
    struct operand ordered;
    const struct operand *operand = in_order(at, unordered, &ordered);
    int held = legal_read(at->draft, operand);
    if (held == NONE)
        return load_from_memory(at, operand, row);
    merge_with_part(at, at->draft->steps[held].part);
    return held;
}

static int load_repeated(struct translation *at, int source, const int64_t ne[4]) {
    struct operand operand = source_operand(at, source, ACCESS_READ);
    map_repeated(&operand, ne);
    return load(at, &operand, NONE);
}

// Loads a vector that has one entry for each index of dimension 2, such as positions or sinks.
static int load_along_dim2(struct translation *at, int source) {
    const int64_t *ne = at->node->layout.ne;
    struct operand operand = source_operand(at, source, ACCESS_READ);
    map_append(&operand.map, ne[0] * ne[1], 0);
    map_cycled(&operand, 0, ne[2] * ne[3]);
    return load(at, &operand, NONE);
}

int random_access_operand(const struct translation *at, const struct operand *operand) {
    legal_read(at->draft, operand);
    return draft_operand(at->draft, operand);
}

// Adds an ELEMENT step. Its parameters, `k`, may be NULL.
static int element(const struct translation *at, enum op op, int a, int b, const float k[ELEMENT_PARAMS]) {
    struct step step = new_step(at, STEP_ELEMENT, a, b);
    step.op = op;
    for (int i = 0; k && i < ELEMENT_PARAMS; i++)
        step.k[i] = k[i];
    return draft_step(at->draft, step);
}

static int scaled(const struct translation *at, int value, float factor) {
    return element(at, OP_SCALE, value, NONE, (const float[ELEMENT_PARAMS]){factor});
}

// Rounds to the destination's type first, so that later steps see what they would have loaded.
static void store(const struct translation *at, const struct operand *unordered, int value, int row) {
    struct draft *draft = at->draft;
    struct operand ordered;
    const struct operand *operand = in_order(at, unordered, &ordered);
    if (draft->refusal)
        return;
    sinter_type held = draft->steps[value].type;
    if (held != operand->type && (operand->type != SINTER_F32 || is_integer(held))) {
        struct step step = new_step(at, STEP_CONVERT, value, NONE);
        step.type = operand->type;
        value = draft_step(draft, step);
    }
    legal_write(draft, operand, at->part);
    struct step step = new_step(at, STEP_STORE, value, row);
    step.operand = draft_operand(draft, operand);
    draft_step(draft, step);
}

void store_result(const struct translation *at, int value) {
    struct operand result = make_operand(at->draft->graph, at->index, ACCESS_WRITE);
    map_repeated(&result, result.ne);
    store(at, &result, value, NONE);
}

// A tensor with one element in each row, as seen from every position of rows this long.
static struct operand spread_over_rows(const struct translation *at, int node, enum access access, int64_t length) {
    struct operand operand = make_operand(at->draft->graph, node, access);
    map_repeated(&operand, (int64_t[]){length, operand.ne[1], operand.ne[2], operand.ne[3]});
    return operand;
}

static void store_row_value(const struct translation *at, int value, int64_t length) {
    struct operand result = spread_over_rows(at, at->index, ACCESS_WRITE_ROW, length);
    store(at, &result, value, NONE);
}

// A function of nothing but a row's sum is computed at every position of the row, and so can stay in its part.
static bool translate_on_row_value(struct translation *at) {
    const struct draft *draft = at->draft;
    const struct node *node = at->node;
    for (int i = 0; node->layout.ne[0] == 1 && !has_source(at, 1) && i < draft->group.step_count; i++) {
        const struct step *step = &draft->steps[i];
        if (step->code != STEP_STORE || draft->operands[step->operand].access != ACCESS_WRITE_ROW)
            continue;
        int64_t length = draft->group.parts[step->part].row_length;
        struct operand x = spread_over_rows(at, node->sources[0], ACCESS_READ, length);
        if (!same_elements(&x, &draft->operands[step->operand]))
            continue;
        int value = load(at, &x, NONE);
        store_row_value(at, element(at, node->op, value, NONE, node->params.k), length);
        return true;
    }
    return false;
}

static void translate_element(struct translation *at) {
    const struct node *node = at->node;
    if (translate_on_row_value(at))
        return;
    struct operand sources[2];
    int count = 1 + has_source(at, 1), values[2] = {NONE, NONE};
    for (int s = 0; s < count; s++) {
        sources[s] = source_operand(at, s, ACCESS_READ);
        map_repeated(&sources[s], node->layout.ne);
        if (s < op_table[node->op].required_sources)
            follow_order(at, &sources[s]);
    }
    for (int s = 0; s < count; s++)
        values[s] = load(at, &sources[s], NONE);
    store_result(at, element(at, node->op, values[0], values[1], node->params.k));
}

// Views a quantised or integer tensor as I8 or I16 pieces, which pass through every step unchanged, even as floats.
static void view_as_pieces(struct operand *operand) {
    const struct type_info *type = type_info(operand->type);
    int pieces = type->bytes % 2 ? type->bytes : type->bytes / 2;
    operand->ne[0] = operand->ne[0] / type->block * pieces;
    for (int d = 1; d < 4; d++)
        operand->stride[d] = operand->stride[d] / type->block * pieces;
    operand->type = type->bytes % 2 ? SINTER_I8 : SINTER_I16;
    operand->leaf = (struct region){0};
}

// Adds a FORMULA step for a result of shape `ne`, which reads `count` of the node's sources, from `first`.
static int formula(const struct translation *at, const int64_t ne[4], int first, int count, bool as_pieces) {
    struct operand place = {.type = SINTER_F32, .region.value = NO_NODE, .tile = 1};
    memcpy(place.ne, ne, sizeof place.ne);
    map_append(&place.map, shape_elements(ne), 1);
    struct step step = new_step(at, STEP_FORMULA, NONE, NONE);
    step.op = at->node->op;
    step.params = at->node->params;
    step.tensors = 1 + count;
    struct operand ordered;
    step.operand = draft_operand(at->draft, in_order(at, &place, &ordered));
    for (int s = first; s < first + count; s++) {
        struct operand source = has_source(at, s) ? source_operand(at, s, ACCESS_READ_ANY) : absent_operand();
        if (as_pieces && is_integer(source.type) && source.stride[0] != 1)
            step.params.words[1] = type_info(source.type)->bytes / 2; // CONCAT is the only such op
        if (as_pieces)
            view_as_pieces(&source);
        struct step use = new_step(at, STEP_SOURCE, NONE, NONE);
        use.operand = random_access_operand(at, &source);
        draft_step(at->draft, use);
    }
    return draft_step(at->draft, step);
}

static void translate_formula(struct translation *at) {
    struct operand result = make_operand(at->draft->graph, at->index, ACCESS_WRITE);
    bool as_pieces = !is_float(result.type);
    if (as_pieces)
        view_as_pieces(&result);
    current_part(at)->positions = shape_elements(result.ne);
    map_repeated(&result, result.ne);
    // An image whose channels are innermost gives such a result, and both are then passed through in memory's order.
    if (at->node->op == OP_CONV_2D_DW && result.stride[2] < result.stride[0]) {
        int64_t plane = result.ne[0] * result.ne[1];
        map_append(&at->order, result.ne[2], plane);
        map_append(&at->order, plane, 1);
        map_append(&at->order, result.ne[3], plane * result.ne[2]);
    }
    int count = at->node->op == OP_FILL ? 0 : op_table[at->node->op].most_sources;
    store(at, &result, formula(at, result.ne, 0, count, as_pieces), NONE);
}

static void translate_repeat(struct translation *at) {
    store_result(at, load_repeated(at, 0, at->node->layout.ne));
}

static void translate_copy(struct translation *at) {
    struct operand from = source_operand(at, 0, ACCESS_READ);
    struct operand to = make_operand(at->draft->graph, at->index, ACCESS_WRITE);
    if (is_quantised(to.type)) {
        view_as_pieces(&from);
        view_as_pieces(&to);
        current_part(at)->positions = shape_elements(to.ne);
    }
    map_repeated(&from, from.ne);
    map_repeated(&to, to.ne);
    follow_order(at, &from);
    store(at, &to, load(at, &from, NONE), NONE);
}

// For rows of shape `ne`: loads each row's id, and maps the table as if every id were zero.
static int load_row_ids(struct translation *at, int source, const int64_t ne[4], struct operand *table) {
    struct operand ids = source_operand(at, source, ACCESS_READ);
    map_append(&ids.map, ne[0], 0);
    for (int d = 1; d < 4; d++)
        map_cycled(&ids, d - 1, ne[d]);
    for (int d = 0; d < 4; d++)
        map_append(&table->map, ne[d], d == 1 ? 0 : table->stride[d]);
    return load(at, &ids, NONE);
}

static void translate_get_rows(struct translation *at) {
    struct operand table = source_operand(at, 0, ACCESS_READ_ANY);
    int row = load_row_ids(at, 1, at->node->layout.ne, &table);
    store_result(at, load(at, &table, row));
}

static void translate_add_id(struct translation *at) {
    int x = load_repeated(at, 0, at->node->layout.ne);
    struct operand table = source_operand(at, 1, ACCESS_READ_ANY);
    int row = load_row_ids(at, 2, at->node->layout.ne, &table);
    int added = load(at, &table, row);
    if (!at->draft->refusal)
        at->draft->steps[added].op = OP_ADD_ID;
    store_result(at, element(at, OP_ADD, x, added, NULL));
}

static void translate_set_rows(struct translation *at) {
    const struct layout *rows = source_layout(at, 0);
    struct operand table = make_operand(at->draft->graph, at->index, ACCESS_WRITE_ANY);
    current_part(at)->positions = layout_elements(rows);
    int value = load_repeated(at, 0, rows->ne);
    store(at, &table, value, load_row_ids(at, 1, rows->ne, &table));
}

static int64_t reduced_length(const struct translation *at) {
    const int64_t *ne = source_layout(at, 0)->ne;
    if (at->node->op == OP_GROUP_NORM)
        return ne[0] * ne[1] * (ne[2] / at->node->params.groups.count);
    return at->node->op == OP_SUM || at->node->op == OP_COUNT_EQUAL ? shape_elements(ne) : ne[0];
}

static int reduce(const struct translation *at, struct step step) {
    struct part row = {.anchor = ANCHOR_ROW, .row_length = reduced_length(at), .dots = {NONE, NONE}};
    row.reduction = draft_step(at->draft, step);
    if (!at->draft->refusal)
        combine_parts(at->draft, current_part(at), &row);
    return row.reduction;
}

static int load_rows(struct translation *at) {
    current_part(at)->positions = layout_elements(source_layout(at, 0));
    return load_repeated(at, 0, source_layout(at, 0)->ne);
}

static void translate_sum(struct translation *at) {
    const struct layout *x = source_layout(at, 0);
    current_part(at)->positions = layout_elements(x);
    int terms = at->node->op == OP_COUNT_EQUAL ? formula(at, x->ne, 0, 2, false) : load_rows(at);
    struct step sum = new_step(at, STEP_SUM, terms, NONE);
    sum.k[0] = at->node->op == OP_MEAN ? 1 / (float)x->ne[0] : 1;
    store_row_value(at, reduce(at, sum), reduced_length(at));
}

// An operand with no bytes, whose map gives each position's index in one dimension of `ne`.
static int index_operand(const struct translation *at, const int64_t ne[4], int dim) {
    struct operand index = {.type = SINTER_F32, .region.value = NO_NODE, .tile = 1};
    for (int d = 0; d < 4; d++)
        map_append(&index.map, ne[d], d == dim);
    return draft_operand(at->draft, &index);
}

// Each value stores its index at its rank. The result is a table of one-element rows, so ranks past its end drop out.
static void translate_sort(struct translation *at) {
    const int64_t *ne = source_layout(at, 0)->ne;
    int x = load_rows(at);
    struct step ranking = new_step(at, STEP_RANK, x, NONE);
    ranking.k[0] = at->node->op == OP_TOP_K || at->node->params.descending ? -1 : 1;
    ranking.k[1] = (float)at->node->layout.ne[0];
    struct step rank = new_step(at, STEP_CONVERT, reduce(at, ranking), NONE);
    rank.type = SINTER_I32;
    struct step index = new_step(at, STEP_INDEX, NONE, NONE);
    index.operand = index_operand(at, ne, 0);
    struct operand table = make_operand(at->draft->graph, at->index, ACCESS_WRITE_ANY);
    for (int d = 0; d < 4; d++)
        map_append(&table.map, ne[d], d == 0 ? 0 : table.stride[d]);
    table.ne[1] = table.ne[0];
    table.stride[1] = table.stride[0];
    table.ne[0] = 1;
    int row = draft_step(at->draft, rank);
    store(at, &table, draft_step(at->draft, index), row);
}

static void translate_norm(struct translation *at) {
    enum op op = at->node->op;
    int x = load_repeated(at, 0, at->node->layout.ne);
    struct step step = new_step(at,
                                op == OP_RMS_NORM  ? STEP_RMS_NORM
                                : op == OP_L2_NORM ? STEP_L2_NORM
                                                   : STEP_NORM,
                                x, NONE);
    step.k[0] = at->node->params.k[0];
    store_result(at, reduce(at, step));
}

static int load_biased_mask(struct translation *at) {
    const int64_t *ne = at->node->layout.ne;
    struct operand mask = source_operand(at, 1, ACCESS_READ);
    mask.ne[1] = ne[1];
    map_repeated(&mask, ne);
    int value = load(at, &mask, NONE);
    if (!(at->node->params.softmax.max_bias > 0))
        return value;
    struct step slope = new_step(at, STEP_SLOPE, NONE, NONE);
    slope.operand = index_operand(at, ne, 2);
    slope.k[0] = at->node->params.softmax.max_bias;
    slope.k[1] = (float)ne[2];
    return element(at, OP_MUL, value, draft_step(at->draft, slope), NULL);
}

static void translate_soft_max(struct translation *at) {
    int x = load_repeated(at, 0, at->node->layout.ne);
    x = scaled(at, x, at->node->params.softmax.scale);
    if (has_source(at, 1))
        x = element(at, OP_ADD_MASK, x, load_biased_mask(at), NULL);
    int sink = has_source(at, 2) ? load_along_dim2(at, 2) : NONE;
    store_result(at, reduce(at, new_step(at, STEP_SOFT_MAX, x, sink)));
}

static void translate_rope(struct translation *at) {
    current_part(at)->head_size = at->node->layout.ne[0];
    const struct rope_params *rope = &at->node->params.rope;
    bool sectioned = rope->mode & ROPE_SECTIONED;
    current_part(at)->rope = (struct rope_params){
        .dims = rope_span(rope), .first = rope->first, .mode = sectioned ? SINTER_ROPE_NEOX : rope->mode};
    current_part(at)->rotation = rope_constants(rope);
    int x = load_repeated(at, 0, at->node->layout.ne);
    int position = sectioned ? formula(at, at->node->layout.ne, 1, 1, false) : load_along_dim2(at, 1);
    struct step step = new_step(at, STEP_ROPE, x, position);
    if (has_source(at, 2)) {
        struct operand factors = source_operand(at, 2, ACCESS_READ_ANY);
        step.operand = random_access_operand(at, &factors);
    }
    store_result(at, draft_step(at->draft, step));
}

static void translate_attention(struct translation *at) {
    struct draft *draft = at->draft;
    const int64_t *ne = at->node->layout.ne;
    int64_t heads = ne[1], queries = ne[2], batches = ne[3];
    int operands[6];
    for (int s = 0; s < COUNT_OF(operands); s++) {
        operands[s] = NONE;
        if (!has_source(at, s))
            continue;
        struct operand operand = source_operand(at, s, ACCESS_READ_ANY);
        if (s == 5) {
            map_append(&operand.map, heads * queries, 0);
            map_cycled(&operand, 1, batches);
            operands[s] = draft_operand(draft, &operand);
            continue;
        }
        bool is_cache = s == 1 || s == 2, is_sinks = s == 4;
        void (*spread)(struct operand *, int, int64_t) = is_cache ? map_shared : map_cycled;
        spread(&operand, is_sinks ? 0 : 2, heads);
        map_append(&operand.map, queries, is_cache || is_sinks ? 0 : operand.stride[1]);
        spread(&operand, 3, batches);
        operands[s] = draft_operand(draft, &operand);
    }
    struct operand result = make_operand(draft->graph, at->index, ACCESS_WRITE_ANY);
    for (int d = 1; d < 4; d++)
        map_cycled(&result, d, ne[d]);
    struct op_call call = node_call(draft->graph, at->node);
    draft->group.anchor = ANCHOR_ATTENTION;
    draft->group.attention = (struct attention){.q = operands[0],
                                                .k = operands[1],
                                                .v = operands[2],
                                                .mask = operands[3],
                                                .sinks = operands[4],
                                                .cells = operands[5],
                                                .keys = attention_keys(&call),
                                                .result = draft_operand(draft, &result),
                                                .rows = heads * queries * batches,
                                                .heads = heads,
                                                .params = at->node->params.softmax};
}

static translator *translator_for(const struct translation *at) {
    // clang-format off
    static translator *const translators[OP_COUNT] = {
        [OP_CPY] = translate_copy, [OP_REPEAT] = translate_repeat, [OP_ROPE] = translate_rope,
        [OP_GET_ROWS] = translate_get_rows, [OP_SET_ROWS] = translate_set_rows, [OP_ADD_ID] = translate_add_id,
        [OP_RMS_NORM] = translate_norm, [OP_NORM] = translate_norm, [OP_L2_NORM] = translate_norm, [OP_GROUP_NORM] = translate_norm,
        [OP_SUM] = translate_sum, [OP_SUM_ROWS] = translate_sum, [OP_MEAN] = translate_sum, [OP_COUNT_EQUAL] = translate_sum,
        [OP_SOFT_MAX] = translate_soft_max, [OP_ARGSORT] = translate_sort, [OP_TOP_K] = translate_sort,
        [OP_MUL_MAT] = translate_mul_mat, [OP_MUL_MAT_ID] = translate_mul_mat, [OP_CONV_2D] = translate_convolution,
        [OP_FLASH_ATTN_EXT] = translate_attention,
    };
    // clang-format on
    enum op op = at->node->op;
    if (is_routine(at->draft->graph, at->index))
        return translate_routine;
    return translators[op] ? translators[op] : op_table[op].is_formula ? translate_formula : translate_element;
}

void draft_add_node(struct draft *draft, int node) {
    struct group *group = &draft->group;
    struct translation at = {.draft = draft, .node = &draft->graph->nodes[node], .index = node};
    translator *translate = translator_for(&at);
    bool alone = translate == translate_attention || translate == translate_routine;
    if (group->node_count == MAX_GROUP_NODES)
        draft_refuse(draft, "the group is full");
    else if (group->node_count && (translate == translate_attention || group->anchor == ANCHOR_ATTENTION))
        draft_refuse(draft, "attention runs alone");
    else if (group->node_count && (alone || runs_alone(group->anchor)))
        draft_refuse(draft, "a routine runs alone");
    else if (!alone && translate != translate_mul_mat && translate != translate_convolution)
        begin_part(&at, layout_elements(&at.node->layout));
    if (draft->refusal)
        return;
    translate(&at);
    group->nodes[group->node_count++] = node;
}
