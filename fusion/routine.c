// How each routine's work is cut into passes and items. Its function in kernels/ops/ numbers the items likewise.
#include "fusion/routine.h"

#include <string.h>

enum { RESULT, FIRST, SECOND, THIRD, FOURTH, FIFTH };

static int64_t rows_of(const struct operand *tensor) {
    return tensor->ne[1] * tensor->ne[2] * tensor->ne[3];
}

static void add_pass(struct passes *passes, struct pass pass) {
    passes->list[passes->count++] = pass;
}

static void claim_scratch(struct passes *passes, sinter_type type, int64_t elements) {
    passes->scratch_bytes = elements * type_info(type)->bytes;
    passes->tensors[EXTRA_TENSOR] = (struct operand){.type = type,
                                                     .access = ACCESS_WRITE_ANY,
                                                     .region = {NULL, NO_NODE, 0, passes->scratch_bytes},
                                                     .ne = {elements, 1, 1, 1},
                                                     .stride = {1},
                                                     .tile = 1};
}

// Runs are sorted, and then merged until one is left. A thread merges a stretch of a pair. Where so few entries remain
// that a GPU's pass costs little but its launch, it merges many runs at once instead.
static void sorting_passes(struct passes *passes, int vector, bool descending) {
    enum { MOST_RANKED = 1 << 18 };
    int64_t length = passes->tensors[FIRST].ne[0], rows = rows_of(&passes->tensors[FIRST]);
    int64_t wanted = passes->tensors[RESULT].ne[0];
    int32_t stretch = vector > 1 ? 1024 : 8;
    claim_scratch(passes, SINTER_I64, 2 * rows * length);
    add_pass(passes, (struct pass){.routine = ROUTINE_SORT_RUNS,
                                   .items = rows * divide_up(length, SORTED_RUN),
                                   .cost = (int64_t)SORTED_RUN * SORTED_RUN,
                                   .argument = descending});
    for (int64_t span = SORTED_RUN; span < length;) {
        int64_t entries = rows * divide_up(length, span) * min64(span, wanted), merged = min64(2 * span, wanted);
        struct pass pass = {.routine = ROUTINE_MERGE_RUNS,
                            .items = rows * divide_up(length, 2 * span) * divide_up(merged, stretch),
                            .cost = 8 * min64(merged, stretch),
                            .constant = stretch};
        bool ranks = vector == 1 && entries <= MOST_RANKED;
        if (ranks)
            pass = (struct pass){.routine = ROUTINE_RANK_RUNS, .items = entries, .cost = 8L * RANKED_RUNS};
        pass.argument = (int32_t)span | (passes->count - 1) % 2;
        add_pass(passes, pass);
        span *= ranks ? RANKED_RUNS : 2;
    }
}

// The totals of a long row's pieces are recorded first.
static void running_sum_passes(struct passes *passes) {
    int64_t length = passes->tensors[FIRST].ne[0], pieces = divide_up(length, SUMMED_PIECE);
    struct pass pass = {.routine = ROUTINE_CUMSUM,
                        .items = rows_of(&passes->tensors[FIRST]) * pieces,
                        .cost = 4 * min64(length, SUMMED_PIECE),
                        .team = length > 256 ? 128 : 32};
    if (pieces > 1)
        claim_scratch(passes, SINTER_F32, pass.items);
    for (pass.argument = pieces > 1; pass.argument >= 0; pass.argument--)
        add_pass(passes, pass);
}

// Every cell is closed, and then those that are picked are opened.
static void masking_passes(struct passes *passes) {
    const struct operand *tensors = passes->tensors;
    int64_t rows = rows_of(&tensors[RESULT]);
    int64_t entries = tensors[SECOND].ne[0] * max64(tensors[FOURTH].ne[0], 1) + tensors[FIFTH].ne[0];
    struct pass pass = {.routine = ROUTINE_TOP_K_MASK, .items = rows * tensors[RESULT].ne[0], .cost = 8, .argument = 1};
    add_pass(passes, pass);
    pass.items = rows * entries;
    pass.argument = 0;
    if (entries)
        add_pass(passes, pass);
}

// A team holds HELD_ROWS rows of `length` values, from one of `sets` of `rows`, for `steps` steps.
static struct pass holding_rows(enum routine routine, int64_t sets, int64_t rows, int64_t length, int64_t steps) {
    return (struct pass){.routine = routine,
                         .items = sets * divide_up(rows, HELD_ROWS),
                         .cost = HELD_ROWS * length * steps,
                         .team = (int)min64(length / 4, 32),
                         .held = (int)length};
}

// A thread takes a vector of the `columns` of one of `sets`, and holds `held` values of each.
static struct pass across_columns(enum routine routine, int64_t sets, int64_t columns, int vector, int64_t held,
                                  int64_t cost) {
    return (struct pass){
        .routine = routine, .items = sets * divide_up(columns, vector), .cost = vector * cost, .held = (int)held};
}

static struct pass only_pass(const struct step *call, const struct operand *tensors, int vector) {
    const int64_t *result = tensors[RESULT].ne, *first = tensors[FIRST].ne, *second = tensors[SECOND].ne;
    const int64_t *third = tensors[THIRD].ne, sequences = tensors[EXTRA_TENSOR].ne[1], groups = tensors[FIFTH].ne[1];
    int block = type_info(tensors[RESULT].type)->block;
    struct pass pass;
    switch (call->op) {
    case OP_GATED_DELTA_NET:
        pass = holding_rows(ROUTINE_GATED_DELTA_NET, sequences * third[1], third[0], third[0], third[2]);
        pass.constant = call->params.recurrence.normalises;
        return pass;
    case OP_SSM_SCAN:
        return holding_rows(ROUTINE_SSM_SCAN, sequences * groups, second[0] * second[1] / groups, tensors[FIFTH].ne[0],
                            second[2]);
    case OP_RWKV_WKV7:
        return holding_rows(ROUTINE_RWKV_WKV7, sequences * first[1], first[0], first[0], first[2] / sequences);
    case OP_LIGHTNING_INDEXER:
        pass = holding_rows(ROUTINE_LIGHTNING_INDEXER, rows_of(&tensors[RESULT]), result[0], first[0], first[1]);
        pass.team = (int)min64(pass.team, 8); // a larger team would spend more on reductions than on products
        return pass;
    case OP_RWKV_WKV6:
    case OP_GATED_LINEAR_ATTN:
        return across_columns(call->op == OP_RWKV_WKV6 ? ROUTINE_RWKV_WKV6 : ROUTINE_GATED_LINEAR_ATTN,
                              sequences * first[1], first[0], vector, first[0], first[0] * first[2] / sequences);
    case OP_SSM_WINDOW:
        pass = across_columns(ROUTINE_SSM_WINDOW, second[2] * divide_up(second[0], CONVOLVED_TOKENS), second[1], vector,
                              first[0] + 1, 8 * min64(second[0] + 1, CONVOLVED_TOKENS));
        pass.waits_itself = true;
        return pass;
    case OP_MOVE_ROWS:
        return (struct pass){.routine = ROUTINE_MOVE_ROWS,
                             .items = divide_up(result[0], MOVED_PIECE),
                             .cost = result[1],
                             .team = 32,
                             .held = MOVED_PIECE};
    case OP_HADAMARD:
        pass = (struct pass){.routine = ROUTINE_HADAMARD, .team = 8, .held = (int)min64(first[0], MAX_HELD)};
        pass.items = rows_of(&tensors[FIRST]) * (first[0] / pass.held);
        pass.cost = first[0] + 8L * pass.held;
        pass.constant = pass.held;
        return pass;
    case OP_SOLVE_TRI:
        return across_columns(ROUTINE_SOLVE_TRI, result[2] * result[3], result[0], vector, 0, result[1] * result[1]);
    case OP_ARGMAX:
        return (struct pass){
            .routine = ROUTINE_ARGMAX, .items = first[1], .cost = first[0], .team = first[0] > 1024 ? 1024 : 32};
    default:
        return (struct pass){.routine = ROUTINE_QUANTISE,
                             .items = first[0] / block * rows_of(&tensors[FIRST]),
                             .cost = 4 * (int64_t)block,
                             .held = block};
    }
}

void routine_passes(const struct group *group, int vector, struct passes *passes) {
    const struct step *call = &group->steps[0];
    passes->count = 0;
    passes->scratch_bytes = 0;
    memcpy(passes->tensors, group->operands, sizeof passes->tensors);
    if (call->op == OP_ARGSORT || call->op == OP_TOP_K)
        sorting_passes(passes, vector, call->op == OP_TOP_K || call->params.descending);
    else if (call->op == OP_TOP_K_MASK)
        masking_passes(passes);
    else if (call->op == OP_CUMSUM)
        running_sum_passes(passes);
    else
        add_pass(passes, only_pass(call, passes->tensors, vector));
}

union op_params pass_params(const struct group *group, const struct pass *pass) {
    union op_params params = group->steps[0].params;
    params.words[PASS_WORD] = pass->argument;
    params.words[PASS_WORD + 1] = pass->constant;
    return params;
}
