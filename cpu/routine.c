// Groups that are one routine.
#include "cpu/job.h"
#include "cpu/team.h"

// All routines have one signature, whatever they use of it.
#pragma GCC diagnostic ignored "-Wunused-parameter"
#include "kernels/ops/routines.kernel"
#include "kernels/ops/states.kernel"

#include "kernels/ops/masks.kernel"
#include "kernels/ops/quantising.kernel"
#include "kernels/ops/recurrences.kernel"
#include "kernels/ops/scans.kernel"
#include "kernels/ops/sorting.kernel"

enum {
    LEAST_COST = 1 << 14, // that is worth a task of its own
    USUAL_BLOCK = 32,
    WIDENED_VALUES = 512,
};

typedef void item_runner(Context ctx, Call call, int64_t first, int64_t end);

// Each routine is compiled for any processor and, on x86-64, again for those with AVX2.
#if defined(__x86_64__)
#define WIDE_TARGET __attribute__((target("avx2,fma")))
#else
#define WIDE_TARGET
#endif

#define RUNNER(prefix, name)                                                       \
    static void prefix##name(Context ctx, Call call, int64_t first, int64_t end) { \
        for (int64_t item = first; item < end; item++)                             \
            routine_##name(ctx, call, (Index)item, true);                          \
    }
#define X(name, ...) RUNNER(plain_, name) WIDE_TARGET RUNNER(wide_, name)
ROUTINES(X)
#undef X

// Which value of a short row wins cannot be predicted, so nothing may branch on it. Of equals, the last does.
static int64_t place_of_largest(const float *row, int64_t length) {
    float best = -INFINITY;
    int64_t index = 0;
    for (int64_t i = 0; i < length; i++) {
        index = max64(index, i * (row[i] >= best));
        best = row[i] > best ? row[i] : best;
    }
    return index;
}

// One comparison rules out most stretches of a long row.
static int64_t search_for_largest(Context ctx, const float *row, int64_t length) {
    enum { STRETCH = 128 };
    float best = -INFINITY;
    int64_t index = 0;
    for (int64_t start = 0; start < length; start += STRETCH) {
        int64_t count = min64(STRETCH, length - start);
        float top = ctx->largest(row + start, count);
        if (top < best)
            continue;
        while (count > 0 && row[start + count - 1] != top)
            count--;
        best = top;
        index = count ? start + count - 1 : index;
    }
    return index;
}

// ARGMAX of F32 rows, to I32.
static void find_largest(Context ctx, Call call, int64_t first, int64_t end) {
    int64_t length = call->tensors[FIRST].ne[0], pitch = call->tensors[FIRST].stride[1],
            step = call->tensors[RESULT].stride[0];
    const float *rows = floats_of(call, FIRST);
    int32_t *indices = (int32_t *)(void *)call->starts[RESULT];
    for (int64_t item = first; length < PADDING && item < end; item++)
        indices[item * step] = (int32_t)place_of_largest(rows + item * pitch, length);
    for (int64_t item = first; length >= PADDING && item < end; item++)
        indices[item * step] = (int32_t)search_for_largest(ctx, rows + item * pitch, length);
}

// The mask and the result have one type, of `size` bytes, so an open cell is copied as it is.
FUNCTION void open_cells(Context ctx, Call call, Place at, Index end, size_t size) {
    Index cells = SIZE(RESULT, 0), pick_cells = PICK_CELLS, picked = SIZE(PICKS, 0) * pick_cells,
          step = STRIDE(FIRST, 0) * size;
    const uint8_t *mask = call->starts[FIRST] + start_in_mask(ctx, call, at) * size;
    uint8_t *result = call->starts[RESULT] + OFFSET(RESULT, 0, at.i[1], at.i[2], at.i[3]) * size;
    Index entry = at.i[0];
    for (at.i[0] /= pick_cells; entry < SMALLER(end, picked); at.i[0]++) {
        i64 pick = live_pick(ctx, call, at);
        for (Index last = SMALLER(end, (at.i[0] + 1) * pick_cells); entry < last; entry++) {
            i64 cell = cell_of_pick(ctx, call, pick, entry - at.i[0] * pick_cells);
            if (is_row(cell, cells))
                memcpy(result + (Index)cell * size, mask + (Index)cell * step, size);
        }
    }
    for (at.i[0] = entry; at.i[0] < end; at.i[0]++)
        open_cell(ctx, call, at, start_in_mask(ctx, call, at));
}

// Where items are small, finding their places would cost more than they do. These find it once for each row.
static void mask_rows(Context ctx, Call shared, int64_t first, int64_t end) {
    // The compiler knows that no write changes these copies.
    struct operand tensors[EXTRA_CELLS + 1];
    memcpy(tensors, shared->tensors, sizeof tensors);
    struct call copy = *shared, *call = &copy;
    copy.tensors = tensors;
    const struct operand *result = &shared->tensors[RESULT];
    int64_t length = (int64_t)(PASS_ARGUMENT ? SIZE(RESULT, 0) : ROW_ENTRIES), skipped = first % length;
    Place at = place_of(ctx, call, RESULT, (Index)(first / length) * SIZE(RESULT, 0));
    for (int64_t item = first, count; item < end; item += count, skipped = 0, at = next_row(ctx, call, at)) {
        at.i[0] = (Index)skipped;
        count = min64(length - skipped, end - item);
        if (PASS_ARGUMENT)
            fill_raw(element_address(result, (int64_t)OFFSET_AT(RESULT, at)), result->type, -INFINITY, count);
        else if (result->type == SINTER_F32)
            open_cells(ctx, call, at, (Index)(skipped + count), sizeof(float));
        else
            open_cells(ctx, call, at, (Index)(skipped + count), sizeof(uint16_t));
    }
}

// Blocks are read many at a time, unless they are F32 and can be used where they lie.
FUNCTION void quantise_row(Context ctx, Call call, u32 type, u32 size, Index source, Index start, Index count) {
    u32 bytes = BLOCK_BYTES(RESULT);
    bool in_place = TYPE(FIRST) == SINTER_F32 && STRIDE(FIRST, 0) == 1;
    float widened[WIDENED_VALUES];
    struct call blocks = {.tensors = call->tensors, .starts[RESULT] = call->starts[RESULT], .plain_first = true};
    for (Index done = 0, at_once; done < count; done += at_once, source += at_once * size * STRIDE(FIRST, 0)) {
        at_once = SMALLER(count - done, WIDENED_VALUES / size);
        if (!in_place)
            READ_HELD(widened, FIRST, source, (u32)at_once * size);
        blocks.starts[FIRST] = (uint8_t *)(in_place ? floats_of(call, FIRST) + source : widened);
        for (Index b = 0; b < at_once; b++)
            quantise_block(ctx, &blocks, type, size, b * size, start + (done + b) * bytes);
    }
}

FUNCTION void quantise_rows(Context ctx, Call shared, int64_t first, int64_t end) {
    // The compiler knows that no write changes this copy.
    const struct call copy = *shared, *call = &copy;
    u32 type = TYPE(RESULT), size = BLOCK_VALUES(RESULT), bytes = BLOCK_BYTES(RESULT);
    Index blocks = SIZE(FIRST, 0) / size;
    Place from = place_of(ctx, call, FIRST, (Index)first * size);
    for (Index item = (Index)first, count; item < (Index)end; item += count) {
        i64 to = destination_of(ctx, call, item * size, from);
        count = SIZE(FIRST, 0) != SIZE(RESULT, 0)
                    ? 1
                    : SMALLER(from.i[0] ? blocks - from.i[0] / size : blocks, (Index)end - item);
        Index source = OFFSET_AT(FIRST, from), start = (Index)to / size * bytes, made = to < 0 ? 0 : count;
        // NOLINTBEGIN(bugprone-branch-clone): a cache's usual format has code of their own
        if (type == SINTER_Q8_0)
            quantise_row(ctx, call, SINTER_Q8_0, USUAL_BLOCK, source, start, made);
        else if (size == USUAL_BLOCK)
            quantise_row(ctx, call, type, USUAL_BLOCK, source, start, made);
        else
            quantise_row(ctx, call, type, size, source, start, made);
        // NOLINTEND(bugprone-branch-clone)
        from.i[0] += count * size;
        if (from.i[0] == SIZE(FIRST, 0)) {
            from = next_row_of(ctx, call, FIRST, from);
            from.i[0] = 0;
        }
    }
}

static void plain_quantise_rows(Context ctx, Call call, int64_t first, int64_t end) {
    quantise_rows(ctx, call, first, end);
}

WIDE_TARGET static void wide_quantise_rows(Context ctx, Call call, int64_t first, int64_t end) {
    quantise_rows(ctx, call, first, end);
}

static item_runner *find_runner(enum routine routine, const struct operand *tensors, bool wide) {
    static item_runner *const runners[ROUTINE_COUNT][2] = {
#define X(name, ...) [ROUTINE_##name] = {plain_##name, wide_##name},
        ROUTINES(X)
#undef X
    };
    if (routine == ROUTINE_ARGMAX && tensors[FIRST].type == SINTER_F32 && tensors[FIRST].stride[0] == 1 &&
        tensors[RESULT].type == SINTER_I32)
        return find_largest;
    if (routine == ROUTINE_TOP_K_MASK && tensors[RESULT].stride[0] == 1 &&
        tensors[FIRST].type == tensors[RESULT].type && type_info(tensors[RESULT].type)->bytes > 1)
        return mask_rows;
    if (routine == ROUTINE_QUANTISE)
        return wide ? wide_quantise_rows : plain_quantise_rows;
    return runners[routine][wide];
}

struct pass_job {
    item_runner *runner;
    const struct variant *variant;
    struct call call;
    int64_t items, items_per_task;
    bool remembers;
};

static void run_task(void *context, int task, int thread) {
    (void)thread;
    const struct pass_job *pass = context;
    int64_t first = task * pass->items_per_task;
    struct memo memos[MEMOS];
    struct call call = pass->call;
    if (pass->remembers)
        call.memos = memset(memos, 0, sizeof memos);
    pass->runner(pass->variant, &call, first, min64(first + pass->items_per_task, pass->items));
}

void run_routine(struct job *job) {
    struct passes passes;
    routine_passes(job->group, SLICE, &passes);
    int64_t scratch = claim_bytes(&job->shared_bytes, passes.scratch_bytes);
    for (const struct pass *pass = passes.list; job->pool && pass < passes.list + passes.count; pass++) {
        union op_params params = pass_params(job->group, pass);
        struct pass_job work = {find_runner(pass->routine, passes.tensors, job->variant != &portable_variant),
                                job->variant,
                                make_call(&params, passes.tensors, ROUTINE_TENSORS),
                                pass->items,
                                items_per_task(job, pass->items, LEAST_COST / max64(pass->cost, 1)),
                                pass->routine == ROUTINE_SSM_SCAN};
        if (passes.scratch_bytes)
            work.call.starts[EXTRA_TENSOR] = shared_at(job, scratch);
        pool_run(job->pool, (int)divide_up(work.items, work.items_per_task), run_task, &work);
    }
}
