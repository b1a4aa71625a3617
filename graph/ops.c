#include "graph/ops.h"

#include "graph/rules.h"

static sinter_status rule_given(const struct op_call *call, struct layout *result) {
    (void)call, (void)result;
    return SINTER_OK;
}

static sinter_status rule_element(const struct op_call *call, struct layout *result) {
    const struct layout *x = call->sources[0], *y = call->sources[1] ? call->sources[1] : x;
    SUPPORT(is_float(x->type) && is_float(y->type), "the operands must be of float types");
    REQUIRE(repeats_into(y, x) || repeats_into(x, y), "neither operand repeats evenly over the other");
    const struct layout *larger = repeats_into(y, x) ? x : y;
    return result_is(result, larger->type, larger->ne);
}

static sinter_status check_quantising(const struct layout *x, const struct layout *result) {
    SUPPORT(is_float(x->type), "only floats can be quantised");
    SUPPORT(quantising_bits(result->type), "the format is one that is made ahead of time, and cannot be stored to");
    SUPPORT(x->ne[0] % type_info(result->type)->block == 0, "the operand's rows must be whole blocks");
    return SINTER_OK;
}

static sinter_status rule_copy(const struct op_call *call, struct layout *result) {
    const struct layout *x = call->sources[0];
    TRY(layout_check(result));
    REQUIRE(layout_elements(x) == layout_elements(result), "the element counts differ");
    return is_quantised(result->type) && result->type != x->type ? check_quantising(x, result) : SINTER_OK;
}

static sinter_status rule_repeat(const struct op_call *call, struct layout *result) {
    const struct layout *x = call->sources[0];
    TRY(layout_check(result));
    SUPPORT(!is_quantised(x->type), "the operand must not be quantised");
    REQUIRE(repeats_into(x, result), "the operand does not repeat evenly over the result");
    result->type = x->type;
    return SINTER_OK;
}

static sinter_status rule_get_rows(const struct op_call *call, struct layout *result) {
    const struct layout *table = call->sources[0], *ids = call->sources[1];
    REQUIRE(is_index(ids->type), "the ids must be I32 or I64");
    REQUIRE(table->ne[2] == ids->ne[1] && table->ne[3] == ids->ne[2] && ids->ne[3] == 1,
            "dimensions 1 and 2 of the ids must equal dimensions 2 and 3 of the table");
    return result_is(result, is_integer(table->type) ? table->type : SINTER_F32,
                     (int64_t[]){table->ne[0], ids->ne[0], ids->ne[1], ids->ne[2]});
}

static sinter_status rule_set_rows(const struct op_call *call, struct layout *table) {
    const struct layout *rows = call->sources[0], *ids = call->sources[1];
    REQUIRE(is_index(ids->type), "the ids must be I32 or I64");
    REQUIRE(rows->ne[0] == table->ne[0] && rows->ne[2] == table->ne[2] && rows->ne[3] == table->ne[3],
            "the rows and the table must agree in dimensions 0, 2 and 3");
    REQUIRE(ids->ne[0] == rows->ne[1] && divides(ids->ne[1], rows->ne[2]) && divides(ids->ne[2], rows->ne[3]) &&
                ids->ne[3] == 1,
            "there must be one id for each row");
    if (is_quantised(table->type))
        return check_quantising(rows, table);
    SUPPORT(is_float(rows->type) && is_float(table->type), "the rows and the table must not be integers");
    return SINTER_OK;
}

static sinter_status rule_add_id(const struct op_call *call, struct layout *result) {
    const struct layout *x = call->sources[0], *table = call->sources[1], *ids = call->sources[2];
    REQUIRE(is_index(ids->type), "the ids must be I32 or I64");
    REQUIRE(table->ne[0] == x->ne[0] && table->ne[2] == 1 && table->ne[3] == 1,
            "the table must be one matrix, with rows as long as the operand's");
    REQUIRE(ids->ne[0] == x->ne[1] && ids->ne[1] == x->ne[2] && divides(ids->ne[2], x->ne[3]) && ids->ne[3] == 1,
            "there must be one id for each row");
    SUPPORT(is_float(x->type) && is_float(table->type), "the operands must be of float types");
    return result_is(result, x->type, x->ne);
}

static sinter_status rule_sum_rows(const struct op_call *call, struct layout *result) {
    const struct layout *x = call->sources[0];
    SUPPORT(is_float(x->type), "the operand must be of a float type");
    SUPPORT(x->ne[0] > 0, "the rows must not be empty");
    return result_is(result, x->type, (int64_t[]){1, x->ne[1], x->ne[2], x->ne[3]});
}

static sinter_status rule_sum(const struct op_call *call, struct layout *result) {
    const struct layout *x = call->sources[0];
    SUPPORT(is_float(x->type), "the operand must be of a float type");
    SUPPORT(layout_elements(x) > 0, "the operand must not be empty");
    return result_is(result, x->type, (int64_t[]){1, 1, 1, 1});
}

static sinter_status rule_count_equal(const struct op_call *call, struct layout *result) {
    const struct layout *x = call->sources[0], *y = call->sources[1];
    REQUIRE(is_integer(x->type) && is_integer(y->type) && same_shape(x, y),
            "the operands must be integers of one shape");
    SUPPORT(layout_elements(x) > 0 && layout_elements(x) <= 1 << 24, "the operands must have from 1 to 2^24 elements");
    return result_is(result, SINTER_I64, (int64_t[]){1, 1, 1, 1});
}

static sinter_status first_indices(const struct layout *x, int64_t count, struct layout *result) {
    SUPPORT(is_float(x->type), "the operand must be of a float type");
    SUPPORT(x->ne[0] <= MAX_INDEXED, "a sorted row must have at most 2^30 values");
    REQUIRE(count <= x->ne[0], "a row has fewer values than are asked for");
    return result_is(result, SINTER_I32, (int64_t[]){count, x->ne[1], x->ne[2], x->ne[3]});
}

static sinter_status rule_argsort(const struct op_call *call, struct layout *result) {
    REQUIRE(call->params->descending == 0 || call->params->descending == 1,
            "the order must be ascending or descending");
    return first_indices(call->sources[0], call->sources[0]->ne[0], result);
}

// The first dimension of the caller's layout is k.
static sinter_status rule_top_k(const struct op_call *call, struct layout *result) {
    return first_indices(call->sources[0], result->ne[0], result);
}

static sinter_status rule_norm(const struct op_call *call, struct layout *result) {
    const struct layout *x = call->sources[0];
    SUPPORT(is_float(x->type), "the operand must be of a float type");
    REQUIRE(call->params->k[0] >= 0, "epsilon must not be negative");
    return result_is(result, x->type, x->ne);
}

static sinter_status rule_group_norm(const struct op_call *call, struct layout *result) {
    REQUIRE(call->params->groups.count > 0, "there must be at least one group");
    SUPPORT(call->sources[0]->ne[2] % call->params->groups.count == 0, "the groups must divide the channels");
    return rule_norm(call, result);
}

// The scores are [keys, queries, heads, batches].
static sinter_status check_mask_and_sinks(const int64_t scores[4], const struct layout *mask,
                                          const struct layout *sinks) {
    REQUIRE(!mask || (is_float(mask->type) && mask->ne[0] == scores[0] && mask->ne[1] >= scores[1] &&
                      divides(mask->ne[2], scores[2]) && divides(mask->ne[3], scores[3])),
            "the mask must hold floats, one for each key and query, and repeat evenly over heads and batches");
    REQUIRE(!sinks || (sinks->type == SINTER_F32 && sinks->ne[0] == scores[2] && layout_elements(sinks) == scores[2]),
            "there must be one F32 sink for each head");
    return SINTER_OK;
}

static sinter_status rule_soft_max(const struct op_call *call, struct layout *result) {
    const struct layout *x = call->sources[0];
    SUPPORT(is_float(x->type), "the operand must be of a float type");
    TRY(check_mask_and_sinks(x->ne, call->sources[1], call->sources[2]));
    return result_is(result, x->type, x->ne);
}

static sinter_status check_sections(const struct rope_params *rope, int64_t head_size) {
    int64_t total = 0;
    for (int i = 0; i < 4; i++) {
        REQUIRE(rope->sections[i] >= 0, "a section is negative");
        total += rope->sections[i];
    }
    REQUIRE(total > 0 && total <= head_size, "the sections must not be empty, or add up to more than a head");
    REQUIRE(rope->mode != ROPE_VISION || (rope->first == 0 && 2 * (int64_t)rope->dims == head_size),
            "the vision mode turns a whole head, of twice its dimensions");
    return SINTER_OK;
}

static sinter_status rule_rope(const struct op_call *call, struct layout *result) {
    const struct layout *x = call->sources[0], *positions = call->sources[1], *factors = call->sources[2];
    const struct rope_params *rope = &call->params->rope;
    SUPPORT(is_float(x->type), "the operand must be of a float type");
    bool sectioned = rope->mode == ROPE_SECTIONED || rope->mode == ROPE_VISION || rope->mode == ROPE_INTERLEAVED;
    SUPPORT(sectioned || rope->mode == SINTER_ROPE_ADJACENT || rope->mode == SINTER_ROPE_NEOX, "the mode is not known");
    if (sectioned)
        TRY(check_sections(rope, x->ne[0]));
    REQUIRE(rope->dims > 0 && rope->first >= 0 && (int64_t)rope->first + rope->dims <= x->ne[0],
            "the rotated dimensions must lie within a head");
    SUPPORT(rope->dims % 2 == 0 && rope->first % 2 == 0 && x->ne[0] % 2 == 0 && x->ne[0] <= INT32_MAX,
            "the head size and the rotated dimensions must be even");
    REQUIRE(rope->freq_base > 0 && rope->freq_scale > 0, "the frequency base and scale must be positive");
    int64_t count = x->ne[2] * (sectioned ? 4 : 1);
    REQUIRE(positions->type == SINTER_I32 && positions->ne[0] == count && layout_elements(positions) == count,
            "there must be one I32 position for each token, or four with sections");
    REQUIRE(!factors || (factors->type == SINTER_F32 && factors->ne[0] >= rope_span(rope) / 2 && factors->nb[0] == 4 &&
                         layout_elements(factors) > 0),
            "there must be one F32 frequency factor for each rotated pair");
    return result_is(result, x->type, x->ne);
}

static bool is_precision(int32_t value, enum precision coarsest) {
    bool known = value == PRECISION_ANY || value == PRECISION_F32 || value == PRECISION_BF16 ||
                 value == PRECISION_F16 || value == PRECISION_Q8 || value == PRECISION_Q4;
    return known && value <= (int32_t)coarsest;
}

static sinter_status check_factors(const struct op_call *call) {
    const struct layout *w = call->sources[0], *x = call->sources[1];
    SUPPORT(is_precision(call->params->precision.accumulator, PRECISION_F16) &&
                is_precision(call->params->precision.input, PRECISION_Q4),
            "the precision is not known");
    REQUIRE(w->ne[0] == x->ne[0], "the row lengths differ");
    SUPPORT(!is_integer(w->type) && !is_integer(x->type), "the operands must not be integers");
    SUPPORT(w->ne[0] < 1 << 30 && w->ne[1] < 1 << 29, "the first operand has too many rows or columns");
    return SINTER_OK;
}

// Before ggml 0.25 the accumulator was the only thing that could be asked for, and meant true F32 for F32 operands.
// A shallow product, such as of positions and rotary rates, would gain nothing by narrowing.
enum precision product_precision(const struct op_call *call) {
    enum { SHALLOW = 16 };
    const struct precision_params *asked = &call->params->precision;
    bool all_f32 = call->sources[0]->type == SINTER_F32 && call->sources[1]->type == SINTER_F32;
    if (asked->input == PRECISION_F32 ||
        (all_f32 && (asked->accumulator == PRECISION_F32 || call->sources[0]->ne[0] <= SHALLOW)))
        return PRECISION_F32;
    return asked->input == PRECISION_BF16 || asked->input == PRECISION_F16 ? PRECISION_F16 : PRECISION_Q8;
}

static sinter_status rule_mul_mat(const struct op_call *call, struct layout *result) {
    const struct layout *w = call->sources[0], *x = call->sources[1];
    TRY(check_factors(call));
    SUPPORT((uint32_t)call->params->precision.is_hadamard <= 1, "the hint is not known");
    REQUIRE(divides(w->ne[2], x->ne[2]) && divides(w->ne[3], x->ne[3]),
            "dimensions 2 and 3 of the first operand must divide those of the second");
    return result_is(result, SINTER_F32, (int64_t[]){w->ne[1], x->ne[1], x->ne[2], x->ne[3]});
}

static sinter_status rule_chosen(const struct op_call *call, struct layout *result) {
    const struct layout *w = call->sources[0], *x = call->sources[1], *ids = call->sources[2];
    TRY(check_factors(call));
    REQUIRE(is_index(ids->type), "the ids must be I32 or I64");
    REQUIRE(w->ne[2] > 0 && w->ne[3] == 1 && x->ne[3] == 1 && ids->ne[2] == 1 && ids->ne[3] == 1,
            "there must be one list of matrices, and one list of tokens");
    REQUIRE(ids->ne[1] == x->ne[2] && divides(x->ne[1], ids->ne[0]),
            "each token must have a row of ids, over which its columns repeat evenly");
    SUPPORT(w->ne[2] <= 1 << 16 && layout_elements(ids) <= 1 << 24, "there are too many matrices or ids");
    return result_is(result, SINTER_F32, (int64_t[]){w->ne[1], ids->ne[0], ids->ne[1], 1});
}

static sinter_status check_cells(const struct op_call *call) {
    const struct layout *q = call->sources[0], *k = call->sources[1], *v = call->sources[2], *cells = call->sources[5];
    REQUIRE(cells->type == SINTER_I32 && cells->ne[1] == q->ne[3] && cells->ne[2] == 1 && cells->ne[3] == 1,
            "each batch must have one I32 list of cells");
    REQUIRE(call->sources[3] && k->ne[3] == 1 && v->ne[3] == 1, "lists of cells need a mask, and one shared cache");
    SUPPORT(k->ne[1] > 0 && cells->ne[0] > 0, "the cache and the lists of cells must not be empty");
    return SINTER_OK;
}

static sinter_status rule_attention(const struct op_call *call, struct layout *result) {
    const struct layout *q = call->sources[0], *k = call->sources[1], *v = call->sources[2];
    REQUIRE(q->ne[0] == k->ne[0] && q->ne[0] > 0, "q and k must have the same, non-zero head size");
    REQUIRE(k->ne[1] == v->ne[1], "k and v must have the same number of keys");
    for (int d = 2; d < 4; d++)
        REQUIRE(divides(k->ne[d], q->ne[d]) && divides(v->ne[d], q->ne[d]),
                "the heads and batches of k and v must divide those of q");
    SUPPORT(is_float(q->type) && !is_integer(k->type) && !is_integer(v->type), "q, k and v must not be integers");
    SUPPORT(q->ne[0] <= MAX_HEAD_SIZE && v->ne[0] <= MAX_HEAD_SIZE, "the head size must be at most 576");
    if (call->sources[5])
        TRY(check_cells(call));
    int64_t keys = attention_keys(call);
    SUPPORT(max64(keys, k->ne[1]) < 1 << 30, "there are too many keys");
    TRY(check_mask_and_sinks((int64_t[]){keys, q->ne[1], q->ne[2], q->ne[3]}, call->sources[3], call->sources[4]));
    return result_is(result, SINTER_F32, (int64_t[]){v->ne[0], q->ne[2], q->ne[1], q->ne[3]});
}

#define EXPANDED_TEXT(expression) #expression

const struct op_info op_table[OP_COUNT] = {
#define X(op, required, most, rule) [OP_##op] = {#op, required, most, rule_##rule, NULL, 0, false, false},
    OTHER_OPS(X)
#undef X
#define X(op, required, most, rule, file) [OP_##op] = {#op, required, most, rule_##rule, NULL, 0, true, false},
        FORMULA_OPS(X)
#undef X
#define X(op, required, most, rule, file) [OP_##op] = {#op, required, most, rule_##rule, NULL, 0, false, true},
            ROUTINE_OPS(X)
#undef X
#define X(op, sources, params, expression) \
    [OP_##op] = {#op, sources, sources, rule_element, EXPANDED_TEXT(expression), params, false, false},
                ELEMENT_OPS(X)
#undef X
};
