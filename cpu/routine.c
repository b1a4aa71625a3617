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

// ARGMAX of F32 rows. One comparison rules out most stretches of a long row.
static void find_largest(Context ctx, Call call, int64_t first, int64_t end) {
    enum { STRETCH = 128 };
    int64_t length = call->tensors[FIRST].ne[0];
    for (int64_t item = first; item < end; item++) {
        const float *row = floats_of(call, FIRST) + OFFSET(FIRST, 0, (Index)item, 0, 0);
        float best = -INFINITY;
        int64_t index = 0;
        // Which value of a short row wins cannot be predicted, so nothing may branch on it.
        for (int64_t i = 0; length < PADDING && i < length; i++)
            best = row[i] > best ? row[i] : best;
        for (int64_t i = 0; length < PADDING && i < length; i++)
            index = max64(index, i * (row[i] == best));
        for (int64_t start = 0; length >= PADDING && start < length; start += STRETCH) {
            int64_t count = min64(STRETCH, length - start);
            float top = ctx->largest(row + start, count);
            if (top < best)
                continue;
            while (count > 0 && row[start + count - 1] != top)
                count--;
            best = top;
            index = count ? start + count - 1 : index;
        }
        write_integer(ctx, call, RESULT, (Index)item * STRIDE(RESULT, 0), index);
    }
}

// Where items are small, finding their places would cost more than they do. These find it once for each row.
static void mask_rows(Context ctx, Call call, int64_t first, int64_t end) {
    const struct operand *result = &call->tensors[RESULT];
    int64_t length = (int64_t)(PASS_ARGUMENT ? SIZE(RESULT, 0) : ROW_ENTRIES);
    for (int64_t item = first, count; item < end; item += count) {
        Place at = place_of(ctx, call, RESULT, (Index)(item / length) * SIZE(RESULT, 0));
        at.i[0] = (Index)(item % length);
        count = min64(length - item % length, end - item);
        if (PASS_ARGUMENT) {
            fill_raw(element_address(result, (int64_t)OFFSET_AT(RESULT, at)), result->type, -INFINITY, count);
            continue;
        }
        for (Index row = start_in_mask(ctx, call, at), last = at.i[0] + (Index)count; at.i[0] < last; at.i[0]++)
            open_cell(ctx, call, at, row);
    }
}

FUNCTION void quantise_rows(Context ctx, Call shared, int64_t first, int64_t end) {
    // The compiler knows that no write changes this copy.
    const struct call copy = *shared, *call = &copy;
    u32 type = TYPE(RESULT), size = BLOCK_VALUES(RESULT), bytes = BLOCK_BYTES(RESULT);
    for (Index item = (Index)first, count; item < (Index)end; item += count) {
        Place from = place_of(ctx, call, FIRST, item * size);
        i64 to = destination_of(ctx, call, item * size, from);
        count = (SIZE(FIRST, 0) - from.i[0]) / size;
        count = SMALLER(SMALLER(count, (Index)end - item), SIZE(FIRST, 0) == SIZE(RESULT, 0) ? count : 1);
        Index source = OFFSET_AT(FIRST, from), start = (Index)to / size * bytes;
        for (Index b = 0; to >= 0 && b < count; b++, source += size * STRIDE(FIRST, 0), start += bytes) {
            if (size == USUAL_BLOCK)
                quantise_block(ctx, call, type, USUAL_BLOCK, source, start);
            else
                quantise_block(ctx, call, type, size, source, start);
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
    if (routine == ROUTINE_ARGMAX && tensors[FIRST].type == SINTER_F32 && tensors[FIRST].stride[0] == 1)
        return find_largest;
    if (routine == ROUTINE_TOP_K_MASK && tensors[RESULT].stride[0] == 1)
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
};

static void run_task(void *context, int task, int thread) {
    (void)thread;
    const struct pass_job *pass = context;
    int64_t first = task * pass->items_per_task;
    pass->runner(pass->variant, &pass->call, first, min64(first + pass->items_per_task, pass->items));
}

void run_routine(struct job *job) {
    struct passes passes;
    routine_passes(job->group, SLICE, &passes);
    int64_t scratch = claim_bytes(&job->shared_bytes, passes.scratch_bytes);
    for (const struct pass *pass = passes.list; job->pool && pass < passes.list + passes.count; pass++) {
        union op_params params = pass_params(job->group, pass);
        struct pass_job work = {find_runner(pass->routine, passes.tensors, job->variant != &portable_variant),
                                job->variant, make_call(&params, passes.tensors, ROUTINE_TENSORS), pass->items,
                                items_per_task(job, pass->items, LEAST_COST / max64(pass->cost, 1))};
        if (passes.scratch_bytes)
            work.call.starts[EXTRA_TENSOR] = shared_at(job, scratch);
        pool_run(job->pool, (int)divide_up(work.items, work.items_per_task), run_task, &work);
    }
}
