#include "cpu/sorting.h"

#include "cpu/access.h"

#include <math.h>
#include <string.h>

enum {
    SORTED_RUN = 8,        // entries that are sorted before merging starts
    SKIPPED_RUN = 16,      // values that one comparison of vectors can rule out
    FEW_KEPT = 16,         // so few are kept in order as they come
    SHORT_ROW = 64,        // values of a row that is ranked side by side with others
    SHORT_SORT = 256,      // and the most that they times the places kept may be
    FEWEST_BY_DIGITS = 48, // entries that repay a radix sort's tables
    LEAST_ROOM = 256,      // for candidates: finding the losers has a fixed cost
    PIECE = 1024,          // values of a long row that are read at a time
    FEWEST_VALUES = 8192,  // that are worth a task of their own
};

// Falls as the value rises, with both zeros alike and NaN last.
static inline int32_t falling_key(float value) {
    int32_t bits = (int32_t)f32_bits(value), magnitude = bits & INT32_MAX, sign = bits >> 31;
    return magnitude > (int32_t)f32_bits(INFINITY) ? INT32_MAX : sign - (magnitude ^ sign);
}

// An entry has a key that sorts as the value does. Its index, in the low half, settles ties.
static uint64_t entry_of(float value, int64_t index) {
    return (uint64_t)((uint32_t)falling_key(-value) ^ 1U << 31) << 32 | (uint32_t)index;
}

static float value_of(uint64_t entry) {
    uint32_t middle = 1U << 31, key = (uint32_t)(entry >> 32);
    return key < middle ? -f32_from_bits(middle - key) : f32_from_bits(key - middle);
}

// A radix sort, of entries that are in the order of their indices. Returns the array that has the result.
static uint64_t *sort_by_digits(uint64_t *from, uint64_t *to, int64_t count) {
    enum { DIGITS = 4, DIGIT_BITS = 8, RADIX = 1 << DIGIT_BITS };
    uint32_t places[RADIX][DIGITS] = {0}, totals[DIGITS] = {0};
#define DIGIT(entry, d) ((entry) >> (32 + (d)*DIGIT_BITS) & (RADIX - 1))
    for (int64_t i = 0; i < count; i++)
        for (int d = 0; d < DIGITS; d++)
            places[DIGIT(from[i], d)][d]++;
    for (int digit = 0; digit < RADIX; digit++) {
        for (int d = 0; d < DIGITS; d++) {
            uint32_t alike = places[digit][d];
            places[digit][d] = totals[d];
            totals[d] += alike;
        }
    }
    for (int d = 0; d < DIGITS; d++) {
        uint64_t *sorted = to;
        for (int64_t i = 0; i < count; i++)
            sorted[places[DIGIT(from[i], d)][d]++] = from[i];
        to = from;
        from = sorted;
    }
#undef DIGIT
    return from;
}

// A merge sort, without branches on the entries. Returns the array that has the result.
static uint64_t *sort_entries(uint64_t *from, uint64_t *to, int64_t count) {
    for (int64_t start = 0; start < count; start += SORTED_RUN) {
        int64_t end = min64(start + SORTED_RUN, count);
        for (int64_t i = start; i < end; i++) {
            int64_t place = start;
            for (int64_t j = start; j < end; j++)
                place += from[j] < from[i];
            to[place] = from[i];
        }
    }
    for (int64_t run = SORTED_RUN; run < count; run *= 2) {
        uint64_t *merged = to;
        to = from;
        from = merged;
        for (int64_t start = 0; start < count; start += 2 * run) {
            int64_t middle = min64(start + run, count), end = min64(middle + run, count), left = start, right = middle;
            uint64_t *next = to + start;
            while (left < middle && right < end) {
                bool takes_left = from[left] < from[right];
                *next++ = takes_left ? from[left] : from[right];
                left += takes_left;
                right += !takes_left;
            }
            memcpy(next, from + (left < middle ? left : right), (size_t)(to + end - next) * sizeof *next);
        }
    }
    return to;
}

// Candidates for the first `kept` places. There is room for twice as many, and the same again to sort them in.
struct selection {
    uint64_t *entries, *spare;
    int64_t count, kept, room;
    float limit; // a later value that is not below this has lost already; NaN until enough have come
};

static int64_t room_for(int64_t kept, int64_t length) {
    return min64(max64(2 * kept, LEAST_ROOM), length) + SKIPPED_RUN;
}

// The entry that would come at `place`, found a byte at a time among those that agree with it so far.
static uint64_t entry_at(const uint64_t *entries, uint64_t *spare, int64_t count, int64_t place) {
    for (; count > SORTED_RUN; entries = spare) {
        uint64_t differences = 0;
        for (int64_t i = 0; i < count; i++)
            differences |= entries[i] ^ entries[0];
        int shift = (int)max64(56 - __builtin_clzll(differences), 0);
        uint32_t alike[256] = {0}, byte = 0;
        for (int64_t i = 0; i < count; i++)
            alike[entries[i] >> shift & 255]++;
        for (; place >= alike[byte]; byte++)
            place -= alike[byte];
        int64_t held = 0;
        for (int64_t i = 0; i < count; i++) {
            uint64_t entry = spare[held] = entries[i];
            held += (entry >> shift & 255) == byte;
        }
        count = held;
    }
    uint64_t few[2][SORTED_RUN];
    memcpy(few[0], entries, (size_t)count * sizeof *entries);
    return sort_entries(few[0], few[1], count)[place];
}

// Those that are kept stay in order.
static void drop_losers(struct selection *selection) {
    uint64_t *entries = selection->entries,
             last = entry_at(entries, selection->spare, selection->count, selection->kept - 1);
    int64_t held = 0;
    for (int64_t i = 0, count = selection->count; i < count; i++) {
        uint64_t entry = entries[held] = entries[i];
        held += entry <= last;
    }
    selection->count = held;
    selection->limit = value_of(last);
}

static void insert_entry(struct selection *selection, uint64_t entry) {
    int64_t place = selection->count;
    for (; place > 0 && selection->entries[place - 1] > entry; place--)
        selection->entries[place] = selection->entries[place - 1];
    selection->entries[place] = entry;
    selection->count += selection->count < selection->kept;
    if (selection->count == selection->kept)
        selection->limit = value_of(selection->entries[selection->kept - 1]);
}

// Values must come in the order of their indices, from `first`.
static void consider(struct selection *selection, const float *values, int64_t first, int64_t count, float sign) {
    for (int64_t done = 0; done < count; done += SKIPPED_RUN) {
        float limit = selection->limit;
        int64_t length = min64(SKIPPED_RUN, count - done);
        int losers = 0;
        if (length == SKIPPED_RUN) {
#pragma GCC unroll 1
            for (int i = 0; i < SKIPPED_RUN; i++)
                losers += values[done + i] * sign >= limit;
        }
        if (losers == SKIPPED_RUN)
            continue;
        if (selection->kept <= FEW_KEPT) {
            for (int64_t i = done; i < done + length; i++)
                if (!(values[i] * sign >= selection->limit))
                    insert_entry(selection, entry_of(values[i] * sign, first + i));
            continue;
        }
        int64_t held = selection->count, count_left = 0;
        uint8_t left[SKIPPED_RUN] = {0};
        for (int64_t i = 0; i < length; i++) {
            left[count_left] = (uint8_t)i;
            count_left += !(values[done + i] * sign >= limit);
        }
        for (int64_t i = 0; i < count_left; i++)
            selection->entries[held++] = entry_of(values[done + left[i]] * sign, first + done + left[i]);
        selection->count = held;
        if (held + SKIPPED_RUN > selection->room)
            drop_losers(selection);
    }
}

static const uint64_t *winners(struct selection *selection) {
    if (selection->kept <= FEW_KEPT)
        return selection->entries;
    if (selection->count > selection->kept)
        drop_losers(selection);
    return (selection->count < FEWEST_BY_DIGITS ? sort_entries : sort_by_digits)(selection->entries, selection->spare,
                                                                                 selection->count);
}

void rank_row(float *ranks, const float *values, int count, int kept, float sign) {
    uint64_t lists[2][MAX_SORTED + SKIPPED_RUN];
    struct selection selection = {lists[0], lists[1], 0, kept, room_for(kept, count), NAN};
    if (kept)
        consider(&selection, values, 0, count, sign);
    const uint64_t *best = winners(&selection);
    for (int i = 0; kept < count && i < count; i++)
        ranks[i] = (float)count;
    for (int i = 0; i < selection.count; i++)
        ranks[(uint32_t)best[i]] = (float)i;
}

struct top_k_job {
    const struct job *job;
    const struct operand *source, *result;
    struct index_map values, rows; // from a value's position: to the value, and to its row of the result
    int64_t length, row_count, kept, result_step;
    float sign;                   // -1 for the largest first
    int64_t rows_per_task, lists; // the last is an offset of shared scratch
    int tasks;
};

static void select_rows(void *context, int task, int thread) {
    const struct top_k_job *top = context;
    int64_t room = room_for(top->kept, top->length), first = task * top->rows_per_task;
    // A row may be huge, so there are no more lists than can be in use.
    uint64_t *lists =
        (uint64_t *)shared_at(top->job, top->lists) + 2 * room * (top->tasks < top->job->threads ? task : thread);
    for (int64_t row = first; row < min64(first + top->rows_per_task, top->row_count); row++) {
        struct selection selection = {lists, lists + room, 0, top->kept, room, NAN};
        for (int64_t done = 0; done < top->length;) {
            float piece[PIECE];
            struct run run = run_at(&top->values, row * top->length + done, min64(PIECE, top->length - done));
            bool in_place = top->source->type == SINTER_F32 && run.stride == 1;
            if (!in_place)
                read_floats(top->job->variant, piece, top->source, &run);
            consider(&selection, in_place ? (const float *)element_address(top->source, run.offset) : piece, done,
                     run.count, top->sign);
            done += run.count;
        }
        const uint64_t *best = winners(&selection);
        int64_t *indices = (int64_t *)lists;
        for (int64_t i = 0; i < top->kept; i++)
            indices[i] = (uint32_t)best[i];
        struct run run = {map_apply(&top->rows, row * top->length), top->result_step, top->kept};
        write_integers(top->result, &run, indices);
    }
}

enum { ABREAST = 32 };

// An insertion sort of the best `kept`, in which each comparison serves a vector of rows and nothing branches.
static void sort_abreast(int32_t indices[restrict][ABREAST], const float *values, int64_t length, int64_t kept) {
    int32_t by_row[SHORT_ROW * ABREAST], keys[SHORT_ROW][ABREAST], newcomer[ABREAST], key[ABREAST], index[ABREAST];
    for (int64_t i = 0; i < length * ABREAST; i++)
        by_row[i] = falling_key(values[i]);
    for (int i = 0; i < length; i++) {
        for (int r = 0; r < ABREAST; r++) {
            // NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): the first loop has filled it
            newcomer[r] = key[r] = by_row[r * length + i];
            index[r] = i;
        }
        for (int place = 0; place < min64(i, kept); place++) {
            for (int r = 0; r < ABREAST; r++) {
                int32_t swaps = -(newcomer[r] < keys[place][r]);
                int32_t key_change = (key[r] ^ keys[place][r]) & swaps;
                int32_t index_change = (index[r] ^ indices[place][r]) & swaps;
                key[r] ^= key_change, keys[place][r] ^= key_change;
                index[r] ^= index_change, indices[place][r] ^= index_change;
            }
        }
        if (i < kept) {
            memcpy(keys[i], key, sizeof key);
            memcpy(indices[i], index, sizeof index);
        }
    }
}

static void select_short_rows(void *context, int task, int thread) {
    const struct top_k_job *top = context;
    int64_t length = top->length, end = min64((task + 1) * top->rows_per_task, top->row_count);
    bool evenly_spaced = top->rows.rank == 2 && top->rows.size[0] == length;
    float values[SHORT_ROW * ABREAST] = {0};
    int32_t indices[SHORT_ROW][ABREAST] = {0};
    (void)thread;
    for (int64_t first = task * top->rows_per_task, count; first < end; first += count) {
        count = min64(ABREAST, end - first);
        for (int64_t done = 0; done < count * length;) {
            struct run run = run_at(&top->values, first * length + done, count * length - done);
            read_floats(top->job->variant, values + done, top->source, &run);
            done += run.count;
        }
        if (top->sign > 0)
            top->job->variant->scale(values, values, -1, count * length);
        sort_abreast(indices, values, length, top->kept);
        int32_t *result = (int32_t *)element_address(top->result, 0);
        for (int64_t r = 0; r < count; r++) {
            int64_t row = first + r;
            int32_t *to = result + (evenly_spaced ? row * top->rows.stride[1] : map_apply(&top->rows, row * length));
            for (int64_t place = 0; place < top->kept; place++)
                to[place * top->result_step] = indices[place][r];
        }
    }
}

static struct top_k_job routine_job(const struct group *group) {
    const struct operand *result = &group->operands[0], *source = result + 1;
    struct top_k_job top = {.source = source,
                            .result = result,
                            .length = source->ne[0],
                            .kept = result->ne[0],
                            .sign = group->steps[0].op == OP_TOP_K || group->steps[0].params.descending ? -1 : 1,
                            .row_count = source->ne[1] * source->ne[2] * source->ne[3],
                            .result_step = result->stride[0]};
    for (int d = 0; d < 4; d++) {
        map_append(&top.values, source->ne[d], source->stride[d]);
        map_append(&top.rows, source->ne[d], d ? result->stride[d] : 0);
    }
    return top;
}

// The steps of a sort with nothing fused to it, and the places of three of them.
static const int lone_steps[] = {STEP_LOAD, STEP_RANK, STEP_CONVERT, STEP_INDEX, STEP_CONVERT, STEP_STORE};
enum { LOAD, RANK, STORE = COUNT_OF(lone_steps) - 1 };

static struct top_k_job steps_job(const struct group *group) {
    const struct operand *source = &group->operands[group->steps[LOAD].operand];
    const struct operand *table = &group->operands[group->steps[STORE].operand];
    int64_t length = group->parts[0].row_length;
    return (struct top_k_job){.source = source,
                              .result = table,
                              .values = source->map,
                              .rows = table->map,
                              .length = length,
                              .row_count = length ? group->parts[0].positions / length : 0,
                              .kept = table->ne[1],
                              .sign = group->steps[RANK].k[0],
                              .result_step = table->stride[1]};
}

bool is_lone_top_k(const struct group *group) {
    const struct step *steps = group->steps;
    if (group->anchor == ANCHOR_ROUTINE)
        return steps[0].op == OP_TOP_K || steps[0].op == OP_ARGSORT;
    bool alone = group->anchor == ANCHOR_ROW && group->step_count == COUNT_OF(lone_steps);
    for (int s = 0; alone && s < COUNT_OF(lone_steps); s++)
        alone = (int)steps[s].code == lone_steps[s];
    return alone && steps[LOAD].b == NONE;
}

void run_top_k(struct job *job) {
    struct top_k_job top = job->group->anchor == ANCHOR_ROUTINE ? routine_job(job->group) : steps_job(job->group);
    top.job = job;
    top.rows_per_task = items_per_task(job, top.row_count, FEWEST_VALUES / max64(top.length, 1));
    top.tasks = (int)divide_up(top.row_count, top.rows_per_task);
    top.lists = claim_bytes(&job->shared_bytes, min64(top.tasks, job->threads) * 2 * room_for(top.kept, top.length) *
                                                    (int64_t)sizeof(uint64_t));
    bool abreast = top.length <= SHORT_ROW && top.length * top.kept <= SHORT_SORT && top.row_count >= ABREAST &&
                   top.result->type == SINTER_I32;
    if (job->pool && top.kept)
        pool_run(job->pool, top.tasks, abreast ? select_short_rows : select_rows, &top);
}
