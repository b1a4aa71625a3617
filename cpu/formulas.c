#include "cpu/formulas.h"

#include "cpu/depthwise.h"
#include "cpu/tap_tables.h"

enum { SHORT_ROW = 64 };

// What a move says of an element. See kernels/ops/dialect.kernel.
struct origin {
    u32 tensor; // RESULT for a constant
    float value;
    Index offset, step, length, rows;
};

#define TO_THE_END (~(Index)0)
#define COPY_OF(tensor, offset, step, length, rows) ((struct origin){tensor, 0, offset, step, length, rows})
#define CONSTANT(value, length, rows) ((struct origin){RESULT, value, 0, 0, length, rows})
#define MOVE(op)                                                                                     \
    FUNCTION struct origin origin_##op(Context ctx, Call call, Place at);                            \
    FORMULA(op) {                                                                                    \
        struct origin from = origin_##op(ctx, call, at);                                             \
        return from.tensor == RESULT ? from.value : read_float(ctx, call, from.tensor, from.offset); \
    }                                                                                                \
    FUNCTION struct origin origin_##op(__attribute__((unused)) Context ctx, Call call, __attribute__((unused)) Place at)
#define MOVES(X) X(CONCAT) X(PAD) X(PAD_REFLECT_1D) X(ROLL) X(DIAG) X(WIN_PART) X(WIN_UNPART) X(GET_REL_POS) X(FILL)

// All formulas have one signature, whatever they use of it.
#pragma GCC diagnostic ignored "-Wunused-parameter"
#include "kernels/ops/moves.kernel"
#include "kernels/ops/resampling.kernel"
#include "kernels/ops/series.kernel"
#include "kernels/ops/streams.kernel"
#include "kernels/ops/windows.kernel"

typedef float formula_function(Context ctx, Call call, Place at);
typedef struct origin move_function(Context ctx, Call call, Place at);

FUNCTION void copy_element(uint8_t *to, const uint8_t *from, Index offset, Index size) {
    if (size == 4)
        memcpy(to, from + offset * size, 4);
    else if (size == 2)
        memcpy(to, from + offset * size, 2);
    else
        memcpy(to, from + offset * size, size);
}

// Copies one piece of some rows, as elements of `type`.
FUNCTION void copy_piece(uint8_t *to, Index pitch, sinter_type type, Context ctx, Call call,
                         const struct origin *from) {
    const struct operand *source = &call->tensors[from->tensor];
    int64_t row_bytes = (int64_t)pitch * type_info(type)->bytes;
    struct sheet sheet = {
        {(int64_t)from->offset, (int64_t)from->step, (int64_t)from->length}, (int64_t)from->rows, source->stride[1]};
    if (from->tensor != RESULT && source->type == type && from->length * from->rows == 1) {
        copy_element(to, call->starts[from->tensor], from->offset, (Index)type_info(type)->bytes);
        return;
    }
    if (from->tensor != RESULT && source->type == type) {
        read_raw(to, (int64_t)pitch, source, &sheet);
        return;
    }
    if (from->tensor == RESULT && f32_bits(from->value) == 0) {
        clear_raw(to, row_bytes, sheet.run.count * type_info(type)->bytes, sheet.rows);
        return;
    }
    if (from->tensor == RESULT && from->length == pitch) {
        fill_raw(to, type, from->value, sheet.run.count * sheet.rows);
        return;
    }
    for (int64_t row = 0; row < sheet.rows; row++, to += row_bytes, sheet.run.offset += sheet.pitch) {
        if (from->tensor == RESULT)
            fill_raw(to, type, from->value, sheet.run.count);
        else
            read_floats(ctx, (float *)(void *)to, source, &sheet.run);
    }
}

// True if its constants are zeros, and clearing every row at once costs less than clearing each piece.
FUNCTION bool is_sparse(enum op op, Index length) {
    return op == OP_DIAG || (op == OP_PAD && length < SHORT_ROW);
}

// A piece may fill more rows than a later one allows, but rightly.
FUNCTION void move_rows(move_function *move, uint8_t *to, sinter_type type, Context ctx, Call call, Place at,
                        Index length, Index rows, bool sparse) {
    if (sparse)
        memset(to, 0, length * rows * (Index)type_info(type)->bytes);
    for (Index size = (Index)type_info(type)->bytes, alike; rows > 0; rows -= alike, to += alike * length * size) {
        alike = SMALLER(rows, SIZE(RESULT, 1) - at.i[1]);
        for (Index done = 0; done < length;) {
            struct origin from = move(ctx, call, (Place){{at.i[0] + done, at.i[1], at.i[2], at.i[3]}});
            from.length = from.length ? SMALLER(from.length, length - done) : 1;
            from.rows = alike = from.rows ? SMALLER(from.rows, alike) : 1;
            if (!sparse || from.tensor != RESULT)
                copy_piece(to + done * size, length, type, ctx, call, &from);
            done += from.length;
        }
        at.i[1] += alike - 1;
        at = next_row(ctx, call, at);
    }
}

typedef void row_mover(void *to, sinter_type type, Context ctx, Call call, Place at, Index length, Index rows);

#define X(op)                                                                                                       \
    static void move_##op(void *to, sinter_type type, Context ctx, Call call, Place at, Index length, Index rows) { \
        move_rows(origin_##op, to, type, ctx, call, at, length, rows, is_sparse(OP_##op, length));                  \
    }
MOVES(X)
#undef X

static row_mover *const movers[OP_COUNT] = {
#define X(op) [OP_##op] = move_##op,
    MOVES(X)
#undef X
};

FUNCTION void fill_rows(formula_function *formula, float *restrict values, Context ctx, Call call, Place at,
                        Index length, Index rows) {
    for (; rows > 0; rows--, values += length, at = next_row(ctx, call, at))
        for (Index i = 0; i < length; i++)
            values[i] = formula(ctx, call, (Place){{at.i[0] + i, at.i[1], at.i[2], at.i[3]}});
}

// Told that the sources are of the usual type with contiguous rows, the compiler can tighten the loop.
FUNCTION void fill_elements(formula_function *formula, enum op op, int sources, float *restrict values, Context ctx,
                            Call call, Place at, Index length, Index rows) {
    struct call known = *call;
    known.all_i32 = op == OP_COUNT_EQUAL;
    known.all_f32 = !known.all_i32;
    bool usual = !movers[op] && (known.all_i32 ? call->all_i32 : call->all_f32);
    for (int t = 1; t <= sources; t++)
        usual &= call->tensors[t].stride[0] == 1;
    // NOLINTBEGIN(bugprone-branch-clone): each knows more than the next
    if (!usual)
        fill_rows(formula, values, ctx, call, at, length, rows);
    else if (op == OP_SSM_CONV && SIZE(SECOND, 0) == 4)
        fill_rows(formula, values, ctx, &known, at, length, rows);
    else
        fill_rows(formula, values, ctx, &known, at, length, rows);
    // NOLINTEND(bugprone-branch-clone)
}

#define X(op, sources, ...)                                                                            \
    static void fill_##op(float *values, Context ctx, Call call, Place at, Index length, Index rows) { \
        fill_elements(formula_##op, OP_##op, sources, values, ctx, call, at, length, rows);            \
    }
FORMULA_OPS(X)
INNER_FORMULAS(X)
#undef X

// DSV4_HC_COMB makes a token's whole matrix at once.
static void fill_mixings(float *values, Context ctx, Call call, Place at, Index length, Index rows) {
    for (Mixing mixing = mixing_of(ctx, call, at.i[2]); rows > 0; rows--, values += length) {
        memcpy(values, &mixing.matrix[at.i[1] * HC_STREAMS + at.i[0]], length * sizeof *values);
        at = next_row(ctx, call, at);
        if (at.i[1] == 0 && rows > 1)
            mixing = mixing_of(ctx, call, at.i[2]);
    }
}

static row_filler *find_filler(const struct step *step, const struct operand *tensors) {
    static row_filler *const fillers[OP_COUNT] = {
#define X(op, ...) [OP_##op] = fill_##op,
        FORMULA_OPS(X) INNER_FORMULAS(X)
#undef X
    };
    row_filler *tabled = step->op == OP_DSV4_HC_COMB ? fill_mixings : find_tabled_filler(step, tensors);
    return tabled ? tabled : fillers[step->op];
}

// Cuts the run into a part of a row, whole rows, and another part. Without a mover, the type is F32.
static void make_elements(Context ctx, uint8_t *to, sinter_type type, row_mover *mover, const struct operand *result,
                          const struct step *step, const struct run *run) {
    struct call call = make_call(&step->params, result, step->tensors);
    call.all_f32 = call.all_i32 = true;
    for (int t = 1; t < step->tensors; t++) {
        call.all_f32 &= result[t].type == SINTER_F32;
        call.all_i32 &= result[t].type == SINTER_I32;
    }
    row_filler *filler = mover ? NULL : find_filler(step, result);
    for (int64_t done = 0; done < run->count;) {
        Place at;
        for (int64_t d = 0, rest = run->offset + done * run->stride; d < 4; rest /= result->ne[d++])
            at.i[d] = (Index)(rest % result->ne[d]);
        int64_t left = run->stride == 1 ? run->count - done : 1, length = min64(left, result->ne[0] - (int64_t)at.i[0]);
        int64_t rows = length == result->ne[0] ? left / length : 1;
        void *values = to + done * type_info(type)->bytes;
        if (mover)
            mover(values, type, ctx, &call, at, (Index)length, (Index)rows);
        else
            filler(values, ctx, &call, at, (Index)length, (Index)rows);
        done += length * rows;
    }
}

bool formula_copies(const struct group *group, const struct step *step, sinter_type type) {
    const struct operand *tensors = &group->operands[step->operand];
    return movers[step->op] &&
           (step->tensors == 1 ? is_float(type)
                               : tensors[FIRST].type == type && tensors[step->tensors - 1].type == type);
}

void copy_by_formula(const struct variant *variant, void *packed, sinter_type type, const struct group *group,
                     const struct step *step, const struct run *run) {
    const struct operand *result = &group->operands[step->operand];
    make_elements(variant, packed, type, movers[step->op], result, step, run);
}

void run_formula(const struct variant *variant, float *values, const struct group *group, const struct step *step,
                 const struct run *run) {
    if (step->op == OP_CONV_2D_DW && run_depthwise(variant, values, group, step, run))
        return;
    const struct operand *result = &group->operands[step->operand];
    bool moves =
        movers[step->op] && is_float(result[step->tensors > 1].type) && is_float(result[step->tensors - 1].type);
    make_elements(variant, (uint8_t *)values, SINTER_F32, moves ? movers[step->op] : NULL, result, step, run);
}
