#include "kernels/rounds.h"

#include "base/os.h"

#include <string.h>

EMBED_TEXT(cache_copy_text, "kernels/portable/cache_copy.kernel");

bool tiles_are_f16(const struct group *group) {
    const struct operand *k = &group->operands[group->attention.k], *v = &group->operands[group->attention.v];
    return group->attention.copies ||
           (k->type == SINTER_F16 && v->type == SINTER_F16 && rows_are_vectors(k) && rows_are_vectors(v));
}

// Describes a cache's F16 copy in scratch space, with rows padded to whole vectors. With lists of cells, each batch
// has a copy of its own.
static struct operand copy_of(const struct group *group, int slot, int64_t keys, int64_t offset) {
    const struct attention *attention = &group->attention;
    const int64_t *q = group->operands[attention->q].ne, *cache = group->operands[slot].ne;
    struct operand copy = {.type = SINTER_F16,
                           .access = ACCESS_READ_ANY,
                           .ne = {round_up(cache[0], 8), keys, cache[2], attention->cells == NONE ? cache[3] : q[3]},
                           .stride = {1},
                           .tile = 1};
    for (int d = 1; d < 4; d++)
        copy.stride[d] = copy.stride[d - 1] * copy.ne[d - 1];
    copy.region = (struct region){NULL, NO_NODE, offset, round_up(2 * shape_elements(copy.ne), SCRATCH_ALIGNMENT)};
    map_shared(&copy, 2, attention->heads);
    map_append(&copy.map, q[1], 0);
    map_shared(&copy, 3, q[3]);
    return copy;
}

static int64_t copied_bytes(const struct group *group, int64_t keys) {
    return copy_of(group, group->attention.k, keys, 0).region.bytes +
           (values_lie_in_keys(group) ? 0 : copy_of(group, group->attention.v, keys, 0).region.bytes);
}

static sinter_status generate_copies(const struct target *target, const struct group *group, struct launch_sink *sink) {
    const struct attention *attention = &group->attention;
    const int64_t *q = group->operands[attention->q].ne;
    struct writer writer;
    writer_start(&writer, target, group);
    int threads = writer_threads(&writer, 256);
    write_attention(&writer, 1);
    write_exact_attention(&writer, true);
    struct term blocks[2], items[2], heads[2], head_rows[2], batch_rows[2];
    int64_t total = 0;
    for (int side = 0; side < 2; side++) {
        const int64_t *ne = group->operands[attention->copies + side].ne;
        writer.launch.memory[attention->copies + side].written = true;
        blocks[side] = word_argument(&writer, total);
        int64_t count = side && values_lie_in_keys(group) ? 0 : shape_elements(ne) / 8;
        items[side] = index_argument(&writer, count);
        heads[side] = constant(divisor_argument(&writer, ne[2]));
        head_rows[side] = word_argument(&writer, q[2] / ne[2]);
        batch_rows[side] = index_argument(&writer, attention->rows / ne[3]);
        total += divide_up(count, threads);
    }
    define_table(&writer, "FIRST_BLOCK", blocks, 2);
    define_table(&writer, "COPY_ITEMS", items, 2);
    define(&writer, "COPY_KEYS", constant(divisor_argument(&writer, attention->keys)));
    define_table(&writer, "COPY_HEADS", heads, 2);
    define_table(&writer, "HEAD_ROWS", head_rows, 2);
    define_table(&writer, "BATCH_ROWS", batch_rows, 2);
    define(&writer, "V_IN_K", bare_number(values_lie_in_keys(group)));
    define(&writer, "COPIES", constant(attention->copies));
    return writer_finish(&writer, total, (const char *[]){cache_copy_text, NULL}, sink);
}

// Carrying costs two results' worth of scratch space, so rounds are never cut to save less than that.
static int64_t keys_in_a_round(const struct group *group, int64_t splits, bool copying) {
    enum { FEWEST_SPLITS = 3, COPY_BYTES = 64 << 20, GRAIN = 256 };
    const struct attention *attention = &group->attention;
    int64_t most = max64(splits, FEWEST_SPLITS) * MAX_SPLIT_KEYS / GRAIN, grains = divide_up(attention->keys, GRAIN);
    int64_t result_bytes = 4 * attention->rows * group->operands[attention->v].ne[0];
    if (copying)
        most = max64(min64(most, max64(COPY_BYTES, 2 * result_bytes) / copied_bytes(group, GRAIN)), 1);
    return grains <= most ? attention->keys : divide_up(grains, divide_up(grains, most)) * GRAIN;
}

static void skip_keys(struct group *round, int64_t count) {
    const struct attention *attention = &round->attention;
    bool listed = attention->cells != NONE;
    const int slots[] = {attention->mask, attention->cells, listed ? NONE : attention->k, listed ? NONE : attention->v};
    for (int i = 0; i < COUNT_OF(slots); i++)
        if (slots[i] != NONE)
            round->operands[slots[i]].skipped += count * round->operands[slots[i]].stride[i / 2];
}

sinter_status lower_in_rounds(const struct target *target, const struct group *group, int64_t splits, bool copying,
                              group_lowering *lower, struct launch_sink *sink) {
    int64_t left = group->attention.keys, keys = keys_in_a_round(group, splits, copying);
    if (!left)
        return lower(target, group, sink);
    struct group round = *group;
    struct attention *attention = &round.attention;
    struct operand operands[MAX_OPERANDS], *copies = operands + group->operand_count;
    round.operands = memcpy(operands, group->operands, (size_t)group->operand_count * sizeof *operands);
    if (copying) {
        attention->copies = group->operand_count;
        attention->scratch = copied_bytes(group, keys);
        round.operand_count += 2;
    }
    for (; left > 0; left -= keys, attention->round++) {
        attention->keys = min64(keys, left);
        attention->later_rounds = (int)((left - 1) / keys);
        if (copying) {
            copies[0] = copy_of(group, attention->k, attention->keys, 0);
            copies[1] = values_lie_in_keys(group)
                            ? copies[0]
                            : copy_of(group, attention->v, attention->keys, copies[0].region.bytes);
            copies[1].ne[0] = round_up(operands[attention->v].ne[0], 8);
            TRY(generate_copies(target, &round, sink));
        }
        TRY(lower(target, &round, sink));
        skip_keys(&round, keys);
    }
    return SINTER_OK;
}
