// Rules for the recurrences, the scans, and DeepSeek's indexer and hyper-connections.
#include "graph/rules.h"

static bool has_shape(const struct layout *layout, int64_t ne0, int64_t ne1, int64_t ne2, int64_t ne3) {
    return layout->ne[0] == ne0 && layout->ne[1] == ne1 && layout->ne[2] == ne2 && layout->ne[3] == ne3;
}

static bool has_f32_rows(const struct layout *layout) {
    return layout->type == SINTER_F32 && (layout->nb[0] == sizeof(float) || layout->ne[0] <= 1);
}

static sinter_status all_f32_rows(const struct op_call *call, int count) {
    for (int s = 0; s < count; s++)
        SUPPORT(has_f32_rows(call->sources[s]), "the operands must be F32, with contiguous rows");
    return SINTER_OK;
}

bool op_is_recurrence(enum op op) {
    return op == OP_GATED_DELTA_NET || op == OP_SSM_SCAN || op == OP_RWKV_WKV6 || op == OP_RWKV_WKV7 ||
           op == OP_GATED_LINEAR_ATTN;
}

struct recurrence recurrence_of(const struct op_call *call) {
    enum op op = call->op;
    int state = op == OP_SSM_SCAN ? 0 : op == OP_GATED_LINEAR_ATTN ? 4 : op == OP_RWKV_WKV7 ? 6 : 5;
    const struct layout *values = call->sources[op == OP_GATED_DELTA_NET ? 2 : 1], *held = call->sources[state];
    bool flat = op != OP_GATED_DELTA_NET && op != OP_SSM_SCAN;
    int slot_dim = flat ? 1 : 3;
    return (struct recurrence){.state = state,
                               .slot_dim = slot_dim,
                               .outputs = layout_elements(values),
                               .state_size = flat ? held->ne[0] : held->ne[0] * held->ne[1] * held->ne[2],
                               .sequences = flat ? held->ne[1] : values->ne[3],
                               .snapshots = flat ? 1 : call->params->recurrence.snapshots};
}

// The outputs and then the states, in rows of `width`, or in one row if that is 0.
static sinter_status outputs_and_states(const struct op_call *call, int64_t width, struct layout *result) {
    struct recurrence shape = recurrence_of(call);
    struct layout one_state = *call->sources[shape.state];
    one_state.ne[shape.slot_dim] = 1;
    SUPPORT(shape.outputs > 0 && shape.state_size > 0, "there must be at least one token");
    SUPPORT(layout_is_contiguous(&one_state), "each state must be contiguous");
    SUPPORT(!result->nb[0] || layout_is_contiguous(result), "the result must be contiguous");
    REQUIRE(shape.snapshots >= 1, "at least one state must be kept");
    REQUIRE((double)shape.state_size * (double)shape.sequences * (double)shape.snapshots <= (double)MAX_TENSOR_SIZE,
            "the states are too large");
    int64_t total = shape.outputs + shape.state_size * shape.sequences * shape.snapshots;
    return result_is(result, SINTER_F32, (int64_t[]){width ? width : total, width ? total / width : 1, 1, 1});
}

static sinter_status check_state_ids(const struct layout *ids, int64_t sequences) {
    REQUIRE(is_index(ids->type) && has_shape(ids, sequences, 1, 1, 1), "each sequence must have one I32 or I64 id");
    return SINTER_OK;
}

static sinter_status check_row_length(int64_t length) {
    SUPPORT(length <= MAX_HELD, "a head or a state's row must have at most 256 values");
    return SINTER_OK;
}

sinter_status rule_delta_net(const struct op_call *call, struct layout *result) {
    const int64_t *v = call->sources[2]->ne;
    const struct layout *gate = call->sources[3], *states = call->sources[5], *ids = call->sources[6];
    TRY(all_f32_rows(call, 6));
    TRY(check_row_length(v[0]));
    for (int s = 0; s < 2; s++) {
        const int64_t *ne = call->sources[s]->ne;
        REQUIRE(ne[0] == v[0] && divides(ne[1], v[1]) && ne[2] == v[2] && divides(ne[3], v[3]),
                "q and k must have v's head size and tokens, and repeat evenly over its heads and sequences");
    }
    REQUIRE(has_shape(gate, gate->ne[0] == 1 ? 1 : v[0], v[1], v[2], v[3]) &&
                has_shape(call->sources[4], 1, v[1], v[2], v[3]),
            "each head of each token must have a beta, and a gate or one for each value");
    REQUIRE(has_shape(states, v[0], v[0], v[1], ids ? states->ne[3] : v[3]),
            "each head of each sequence must have a square state");
    if (ids)
        TRY(check_state_ids(ids, v[3]));
    return outputs_and_states(call, v[0] * v[1], result);
}

sinter_status rule_ssm_scan(const struct op_call *call, struct layout *result) {
    const int64_t *state = call->sources[0]->ne, *x = call->sources[1]->ne;
    const struct layout *rates = call->sources[3], *b = call->sources[4];
    TRY(all_f32_rows(call, 6));
    TRY(check_row_length(state[0]));
    TRY(check_state_ids(call->sources[6], x[3]));
    REQUIRE(state[1] == x[0] && state[2] == x[1], "a state must have a row for each value of a token");
    REQUIRE(has_shape(call->sources[2], x[1], x[2], x[3], 1), "each head of each token must have a time step");
    REQUIRE(has_shape(rates, rates->ne[0] == 1 ? 1 : state[0], x[1], 1, 1),
            "each head must have a rate of decay, or one for each value of a state's row");
    REQUIRE(same_shape(b, call->sources[5]) && has_shape(b, state[0], b->ne[1], x[2], x[3]) && divides(b->ne[1], x[1]),
            "B and C must have a row for each group of heads of each token");
    return outputs_and_states(call, 0, result);
}

sinter_status rule_linear_attention(const struct op_call *call, struct layout *result) {
    int state = recurrence_of(call).state;
    const int64_t *k = call->sources[0]->ne;
    const struct layout *states = call->sources[state];
    TRY(all_f32_rows(call, state + 1));
    TRY(check_row_length(k[0]));
    for (int s = 0; s < state; s++)
        REQUIRE(has_shape(call->sources[s], k[0], k[1], call->op == OP_RWKV_WKV6 && s == 3 ? 1 : k[2], 1),
                "the operands must agree in head size, heads and tokens");
    REQUIRE(has_shape(states, k[0] * k[0] * k[1], states->ne[1], 1, 1) && divides(states->ne[1], k[2]),
            "each sequence must have a square state for each head, and an equal share of the tokens");
    return outputs_and_states(call, k[0] * k[1], result);
}

sinter_status rule_ssm_window(const struct op_call *call, struct layout *result) {
    const struct layout *states = call->sources[0], *x = call->sources[1], *ids = call->sources[2];
    SUPPORT(states->type == SINTER_F32 && x->type == SINTER_F32, "the operands must be F32");
    SUPPORT(states->ne[0] > 0 && states->ne[0] < MAX_TAPS && x->ne[0] > 0, "a state must have from 1 to 7 tokens");
    REQUIRE(has_shape(states, states->ne[0], x->ne[1], ids ? states->ne[2] : x->ne[2], 1) && x->ne[3] == 1,
            "each channel of each sequence must have a state");
    if (ids)
        TRY(check_state_ids(ids, x->ne[2]));
    return result_is(result, SINTER_F32, (int64_t[]){states->ne[0] + x->ne[0], x->ne[1], x->ne[2], 1});
}

sinter_status rule_move_rows(const struct op_call *call, struct layout *result) {
    const struct layout *table = call->sources[0], *room = call->sources[2];
    SUPPORT(has_f32_rows(table) && has_f32_rows(room), "the operands must be F32, with contiguous rows");
    REQUIRE(has_shape(table, room->ne[0], table->ne[1], 1, 1) && has_shape(room, room->ne[0], room->ne[1], 1, 1),
            "the table and the room must be matrices with rows of one length");
    TRY(check_state_ids(call->sources[1], room->ne[1]));
    return result_is(result, SINTER_F32, room->ne);
}

sinter_status rule_argmax(const struct op_call *call, struct layout *result) {
    const struct layout *x = call->sources[0];
    TRY(all_floats(call));
    REQUIRE(x->ne[2] == 1 && x->ne[3] == 1, "the operand must be one matrix");
    SUPPORT(x->ne[0] > 0 && x->ne[0] <= MAX_INDEXED, "a row must have from 1 to 2^30 values");
    return result_is(result, SINTER_I32, (int64_t[]){x->ne[1], 1, 1, 1});
}

sinter_status rule_solve(const struct op_call *call, struct layout *result) {
    const int64_t *b = call->sources[1]->ne;
    TRY(all_f32_rows(call, 2));
    REQUIRE(has_shape(call->sources[0], b[1], b[1], b[2], b[3]), "each right-hand side must have a square matrix");
    return result_is(result, SINTER_F32, b);
}

sinter_status rule_indexer(const struct op_call *call, struct layout *result) {
    const struct layout *k = call->sources[1], *weights = call->sources[2], *mask = call->sources[3];
    const int64_t *q = call->sources[0]->ne;
    TRY(all_f32_rows(call, 1));
    TRY(check_row_length(q[0]));
    SUPPORT(!is_integer(k->type) && is_float(weights->type) && is_float(mask->type),
            "the keys must not be integers, and the weights and the mask must be floats");
    REQUIRE(q[0] > 0 && has_shape(k, q[0], 1, k->ne[2], q[3]), "the keys must have one head, of the queries' size");
    REQUIRE(has_shape(weights, q[1], q[2], 1, q[3]), "each head of each query must have a weight");
    REQUIRE(has_shape(mask, k->ne[2], q[2], 1, mask->ne[3]) && divides(mask->ne[3], q[3]),
            "the mask must have a value for each key and query, and repeat evenly over streams");
    return result_is(result, SINTER_F32, (int64_t[]){k->ne[2], q[2], 1, q[3]});
}

sinter_status rule_top_k_mask(const struct op_call *call, struct layout *result) {
    const struct layout *mask = call->sources[0], *picks = call->sources[1], *scores = call->sources[2];
    const struct layout *blocks = call->sources[3], *extra = call->sources[4];
    const int64_t *ne = picks->ne;
    SUPPORT(is_float(mask->type) && (!scores || is_float(scores->type)), "the mask and the scores must be floats");
    REQUIRE(is_index(picks->type) && (!blocks || is_index(blocks->type)) && (!extra || is_index(extra->type)),
            "the picks, blocks and extra cells must be I32 or I64");
    REQUIRE(divides(mask->ne[1], ne[1]) && divides(mask->ne[2], ne[2]) && divides(mask->ne[3], ne[3]),
            "the mask must repeat evenly over the rows of picks");
    REQUIRE((!scores || has_shape(scores, scores->ne[0], ne[1], ne[2], ne[3])) &&
                (!extra || has_shape(extra, extra->ne[0], ne[1], ne[2], ne[3])),
            "each row of picks must have a row of scores and one of extra cells");
    REQUIRE(!blocks || has_shape(blocks, blocks->ne[0], scores ? scores->ne[0] : blocks->ne[1], 1, 1),
            "there must be one list of blocks, with a block for each score");
    SUPPORT((!scores || scores->ne[0] > 0) && (!blocks || layout_elements(blocks) > 0),
            "the scores and the blocks must not be empty");
    SUPPORT((double)layout_elements(picks) * (double)(blocks ? blocks->ne[0] : 1) <= (double)MAX_TENSOR_SIZE,
            "the picks have too many cells");
    return result_is(result, mask->type, (int64_t[]){mask->ne[0], ne[1], ne[2], ne[3]});
}

sinter_status rule_stream_mixing(const struct op_call *call, struct layout *result) {
    const struct layout *mixes = call->sources[0], *scale = call->sources[1];
    TRY(all_floats(call));
    SUPPORT(has_shape(mixes, (int64_t)HC_STREAMS * (HC_STREAMS + 2), mixes->ne[1], 1, 1), "there must be four streams");
    REQUIRE(scale->ne[0] >= 3 && layout_elements(scale) == scale->ne[0] &&
                has_shape(call->sources[2], mixes->ne[0], 1, 1, 1),
            "there must be three scales, and a base for each mix");
    REQUIRE(call->params->balancing.rounds > 0, "there must be at least one round");
    return result_is(result, SINTER_F32, (int64_t[]){HC_STREAMS, HC_STREAMS, mixes->ne[1], 1});
}

sinter_status rule_hadamard(const struct op_call *call, struct layout *result) {
    const int64_t *ne = call->sources[0]->ne;
    TRY(all_floats(call));
    REQUIRE(ne[0] > 0 && !(ne[0] & (ne[0] - 1)), "the length of a row must be a power of two");
    return result_is(result, SINTER_F32, ne);
}

sinter_status rule_streams_in(const struct op_call *call, struct layout *result) {
    const int64_t *x = call->sources[0]->ne;
    TRY(all_floats(call));
    if (call->params->merging.gated) {
        REQUIRE(x[3] == 1 && same_shape(call->sources[0], call->sources[1]), "each value must have a gate");
    } else {
        REQUIRE(x[3] == 1 && has_shape(call->sources[1], x[1], x[2], 1, 1),
                "each stream of each token must have a weight");
    }
    return result_is(result, SINTER_F32, (int64_t[]){x[0], x[2], 1, 1});
}

sinter_status rule_streams_out(const struct op_call *call, struct layout *result) {
    const int64_t *streams = call->sources[1]->ne;
    TRY(all_floats(call));
    REQUIRE(streams[3] == 1 && has_shape(call->sources[0], streams[0], streams[2], 1, 1) &&
                has_shape(call->sources[2], streams[1], streams[2], 1, 1) &&
                (!call->sources[3] || has_shape(call->sources[3], streams[1], streams[1], streams[2], 1)),
            "each token must have a row, a weight for each stream, and one for each pair of streams");
    return result_is(result, SINTER_F32, streams);
}
