// How each routine's work is cut into passes and items.
#include "fusion/routine.h"

#include <string.h>

static int64_t elements_of(const struct operand *tensor) {
    return tensor->ne[0] * tensor->ne[1] * tensor->ne[2] * tensor->ne[3];
}

static void add_pass(struct passes *passes, struct pass pass) {
    passes->list[passes->count++] = pass;
}

static void quantising_passes(struct passes *passes) {
    int block = type_info(passes->tensors[0].type)->block;
    add_pass(passes, (struct pass){.routine = ROUTINE_QUANTISE,
                                   .items = elements_of(&passes->tensors[1]) / block,
                                   .cost = 4 * (int64_t)block,
                                   .held = block});
}

void routine_passes(const struct group *group, int vector, struct passes *passes) {
    passes->count = 0;
    passes->scratch_bytes = 0;
    memcpy(passes->tensors, group->operands, sizeof passes->tensors);
    (void)vector;
    quantising_passes(passes);
}

union op_params pass_params(const struct group *group, const struct pass *pass) {
    union op_params params = group->steps[0].params;
    memcpy(params.words + PASS_WORD, pass->words, sizeof pass->words);
    return params;
}
