#include "harness/experts.h"

#include "harness/layer.h"

#include <math.h>

static int soft_max(struct scene *s, int x) {
    return build_soft_max(&s->graph, x, NO_NODE, NO_NODE, (struct softmax_params){.scale = 1});
}

int experts_route(struct scene *s, const struct experts *experts, int logits, int *ids) {
    int used = experts->used, tokens = experts->tokens;
    int scores = experts->routing == QWEN3_MOE ? soft_max(s, logits) : logits;
    *ids = slice(s, build_argsort(&s->graph, scores, true), NE(used, tokens), 0, 0);
    int chosen = binary(s, OP_GET_ROWS, reshape(s, scores, NE(1, experts->count, tokens)), *ids);
    chosen = reshape(s, chosen, NE(used, tokens));
    if (experts->routing == GPT_OSS)
        return reshape(s, soft_max(s, chosen), NE(1, used, tokens));
    int sum = build_op(&s->graph, OP_CLAMP, unary(s, OP_SUM_ROWS, chosen), NO_NODE, 0x1p-14F, INFINITY);
    return reshape(s, binary(s, OP_DIV, chosen, sum), NE(1, used, tokens));
}

// k is the count of experts, which must not be a multiple of 7. Each token has its own order of them.
static double spaced_logit(const int64_t at[4], const double *k) {
    return fmod((double)(7 * at[0] + 3 * at[1]), k[0]) / 8;
}

int experts_spaced_logits(struct scene *s, const struct experts *experts) {
    return filled(s, F32(experts->count, experts->tokens), FORMULA(spaced_logit, experts->count));
}

// A bias spaces the logits further apart than the product moves them, so that rounding cannot change the choice.
static int router_logits(struct scene *s, const struct experts *experts, int x) {
    double small = 0.02 / sqrt(experts->width);
    int logits = mul_mat(s, filled(s, F32(experts->width, experts->count), UNIFORM(-small, small)), x);
    return binary(s, OP_ADD, logits, experts_spaced_logits(s, experts));
}

static int project_by_experts(struct scene *s, const struct experts *experts, struct tensor_spec matrices, int x,
                              int ids) {
    int y = build_with_ids(&s->graph, OP_MUL_MAT_ID, weights(s, matrices), x, ids);
    if (experts->routing != GPT_OSS)
        return y;
    return build_with_ids(&s->graph, OP_ADD_ID, y, input(s, F32(matrices.ne[1], experts->count)), ids);
}

static int add_slots(struct scene *s, const struct experts *experts, int results) {
    int by_token = swap_axes(s, results, 1, 2), sum = NO_NODE;
    for (int slot = 0; slot < experts->used; slot++) {
        int one = slice(s, by_token, NE(experts->width, experts->tokens), 2, slot);
        sum = slot ? binary(s, OP_ADD, sum, one) : one;
    }
    return sum;
}

static void experts_block(struct scene *s, const struct experts *experts, int x) {
    int normed = layer_norm(s, x), ids = NO_NODE;
    int shares = experts_route(s, experts, router_logits(s, experts, normed), &ids);
    normed = reshape(s, normed, NE(experts->width, 1, experts->tokens));
    struct tensor_spec widening = TENSOR(experts->type, experts->width, experts->ffn, experts->count);
    int gate = project_by_experts(s, experts, widening, normed, ids),
        up = project_by_experts(s, experts, widening, normed, ids);
    int hidden = experts->routing == GPT_OSS ? build_op(&s->graph, OP_SWIGLU_OAI, gate, up, 1.702F, 7)
                                             : binary(s, OP_SWIGLU, gate, up);
    int down = project_by_experts(s, experts, TENSOR(experts->down_type, experts->ffn, experts->width, experts->count),
                                  hidden, ids);
    binary(s, OP_ADD, add_slots(s, experts, binary(s, OP_MUL, down, shares)), x);
}

void experts_case(struct scene *s, struct experts experts) {
    CASE(s, experts.routing == QWEN3_MOE ? "QWEN3_EXPERTS" : "GPT_OSS_EXPERTS",
         "width=%d,experts=%d/%d,types=%s+%s,tokens=%d", experts.width, experts.used, experts.count,
         type_info(experts.type)->name, type_info(experts.down_type)->name, experts.tokens) {
        // A small residual, so that it does not hide the errors of what is added to it.
        experts_block(s, &experts, filled(s, F32(experts.width, experts.tokens), UNIFORM(-0.1, 0.1)));
        // The norm, unless the products take it over; the router's product, routing, gate and up, down, and the sum.
        expect_at_most_groups(s, 5 + (experts.tokens > 1));
    }
}
