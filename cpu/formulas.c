#include "cpu/formulas.h"

#include "cpu/depthwise.h"
#include "cpu/formula_rows.h"

// All formulas have one signature, whatever they use of it.
#pragma GCC diagnostic ignored "-Wunused-parameter"
#include "kernels/ops/moves.kernel"
#include "kernels/ops/resampling.kernel"
#include "kernels/ops/series.kernel"
#include "kernels/ops/streams.kernel"
#include "kernels/ops/windows.kernel"

typedef float formula_function(Context ctx, Call call, Place at);

FUNCTION Place next_row(Context ctx, Call call, Place at) {
    at.i[0] = 0;
    at.i[1] = at.i[1] + 1 < SIZE(RESULT, 1) ? at.i[1] + 1 : 0;
    at.i[2] = at.i[1] ? at.i[2] : at.i[2] + 1 < SIZE(RESULT, 2) ? at.i[2] + 1 : 0;
    at.i[3] += !at.i[1] && !at.i[2];
    return at;
}

static void fill_by_rows(row_filler *fill, float *values, Context ctx, Call call, Place at, Index count) {
    for (Index done = 0, length = 0; done < count; done += length, at = next_row(ctx, call, at)) {
        length = SMALLER(count - done, SIZE(RESULT, 0) - at.i[0]);
        fill(values + done, ctx, call, at, (int64_t)length);
    }
}

FUNCTION void fill_rows(formula_function *formula, float *restrict values, Context ctx, Call call, Place at,
                        Index count) {
    for (Index done = 0, length = 0; done < count; done += length, at = next_row(ctx, call, at)) {
        length = SMALLER(count - done, SIZE(RESULT, 0) - at.i[0]);
        for (Index i = 0; i < length; i++)
            values[done + i] = formula(ctx, call, (Place){{at.i[0] + i, at.i[1], at.i[2], at.i[3]}});
    }
}

// Told that the sources are F32, and given its own copy of their shapes, the compiler can tighten the loop.
FUNCTION void fill_elements(formula_function *formula, int sources, float *restrict values, Context ctx,
                            const struct operand *tensors, const struct step *step, Place at, Index count) {
    enum { MOST_SOURCES = 2 };
    struct call call = make_call(&step->params, tensors, step->tensors);
    if (!sources || sources > MOST_SOURCES || tensors[FIRST].type != SINTER_F32 ||
        tensors[sources].type != SINTER_F32) {
        fill_rows(formula, values, ctx, &call, at, count);
        return;
    }
    union op_params params = step->params;
    struct operand floats[1 + MOST_SOURCES] = {tensors[RESULT], tensors[FIRST], tensors[sources]};
    floats[FIRST].type = floats[SECOND].type = SINTER_F32;
    fill_rows(formula, values, ctx, &(struct call){&params, floats, {NULL, call.starts[FIRST], call.starts[sources]}},
              at, count);
}

typedef void filler(float *values, Context ctx, const struct operand *tensors, const struct step *step, Place at,
                    Index count);

#define X(op, sources, ...)                                                                                   \
    static void fill_##op(float *values, Context ctx, const struct operand *tensors, const struct step *step, \
                          Place at, Index count) {                                                            \
        fill_elements(formula_##op, sources, values, ctx, tensors, step, at, count);                          \
    }
FORMULA_OPS(X)
INNER_FORMULAS(X)
#undef X

void run_formula(const struct variant *variant, float *values, const struct group *group, const struct step *step,
                 const struct run *run) {
    static filler *const fillers[OP_COUNT] = {
#define X(op, ...) [OP_##op] = fill_##op,
        FORMULA_OPS(X) INNER_FORMULAS(X)
#undef X
    };
    if (step->op == OP_CONV_2D_DW && run_depthwise(variant, values, group, step, run))
        return;
    const struct operand *result = &group->operands[step->operand];
    int64_t count = run->stride == 1 ? run->count : 1;
    row_filler *by_rows = run->stride == 1 ? find_row_filler(step, result) : NULL;
    for (int64_t done = 0; done < run->count; done += count) {
        Place at;
        for (int64_t d = 0, rest = run->offset + done * run->stride; d < 4; rest /= result->ne[d++])
            at.i[d] = (Index)(rest % result->ne[d]);
        if (by_rows) {
            struct call call = make_call(&step->params, result, step->tensors);
            fill_by_rows(by_rows, values, variant, &call, at, (Index)count);
        } else {
            fillers[step->op](values + done, variant, result, step, at, (Index)count);
        }
    }
}
