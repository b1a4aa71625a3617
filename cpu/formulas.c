#include "cpu/formulas.h"

#include "cpu/dialect.h"

// All formulas have one signature, whatever they use of it.
#pragma GCC diagnostic ignored "-Wunused-parameter"
#include "kernels/ops/moves.kernel"
#include "kernels/ops/resampling.kernel"
#include "kernels/ops/series.kernel"
#include "kernels/ops/streams.kernel"
#include "kernels/ops/windows.kernel"

typedef void row_function(float *restrict values, Context ctx, Call call, Place at, int64_t count);

#define X(op, ...)                                                                                     \
    static void row_of_##op(float *restrict values, Context ctx, Call call, Place at, int64_t count) { \
        for (int64_t i = 0; i < count; i++, at.i[0]++)                                                 \
            values[i] = formula_##op(ctx, call, at);                                                   \
    }
FORMULA_OPS(X)
INNER_FORMULAS(X)
#undef X

void run_formula(const struct variant *variant, float *values, const struct group *group, const struct step *step,
                 const struct run *run) {
    static row_function *const rows[OP_COUNT] = {
#define X(op, ...) [OP_##op] = row_of_##op,
        FORMULA_OPS(X) INNER_FORMULAS(X)
#undef X
    };
    const struct operand *result = &group->operands[step->operand];
    struct call call = make_call(&step->params, result, step->tensors);
    for (int64_t done = 0, count = 0; done < run->count; done += count) {
        Place at;
        for (int64_t d = 0, rest = run->offset + done * run->stride; d < 4; rest /= result->ne[d++])
            at.i[d] = (Index)(rest % result->ne[d]);
        count = run->stride == 1 ? min64(run->count - done, result->ne[0] - (int64_t)at.i[0]) : 1;
        rows[step->op](values + done, variant, &call, at, count);
    }
}
