// Launches for attention on cooperative matrices.
#include "vulkan/lower.h"

#include "base/os.h"
#include "kernels/rounds.h"

EMBED_TEXT(matrix_attention_work_text, "vulkan/attention_work.kernel");
EMBED_TEXT(matrix_attention_text, "vulkan/attention.kernel");
EMBED_TEXT(fragment_attention_text, "vulkan/fragment_attention.kernel");

enum {
    PAD_LINE = 9,
    LARGEST_HEAD = 256, // a subgroup keeps its queries and sums in registers
};

struct tiling {
    const struct target *target;
    const struct group *group;
    const struct operand *k, *v;
    bool fragments;
    int threads, tile_rows, tile_keys, k_pieces, v_pieces, vectors, open_words;
    int64_t queries, packed, caches, blocks, splits;
    int64_t wave; // blocks that run at once
};

static struct tiling start_tiling(const struct target *target, const struct group *group) {
    const struct attention *attention = &group->attention;
    const struct operand *k = &group->operands[attention->k], *v = &group->operands[attention->v];
    return (struct tiling){.target = target,
                           .group = group,
                           .k = k,
                           .v = v,
                           .k_pieces = (int)round_up(k->ne[0], 16) / 8,
                           .v_pieces = (int)round_up(v->ne[0], 16) / 8,
                           .open_words = attention->mask != NONE ? MOST_SPLIT_KEYS / 32 : 0,
                           .queries = group->operands[attention->q].ne[1],
                           .packed = packed_heads(group)};
}

static bool fits(const struct tiling *tiling) {
    return 16 * (tiling->vectors + 1) + 4 * tiling->open_words <= tiling->target->shared_bytes &&
           tiling->threads <= tiling->target->max_threads;
}

// These two are false if the kernel does not suit the group or the device.
static bool tile_for_matrices(struct tiling *tiling) {
    const struct target *target = tiling->target;
    tiling->threads = ATTENTION_SUBGROUPS * target->subgroup;
    tiling->tile_rows = ATTENTION_SUBGROUPS * target->matrix.m;
    tiling->tile_keys = 32;
    tiling->wave = (int64_t)target->cores * BLOCKS_FOR_EACH_CORE;
    tiling->vectors = tiling->tile_keys * (tiling->k_pieces + tiling->v_pieces + 2) + tiling->tile_rows * PAD_LINE;
    return fits(tiling) && target->subgroup <= 4 * target->matrix.m;
}

static bool tile_for_fragments(struct tiling *tiling) {
    enum { LARGEST_FRAGMENT_HEAD = 128 };
    struct tiling made = *tiling;
    int64_t head = max64(made.k->ne[0], made.v->ne[0]);
    made.fragments = true;
    int64_t rows = made.queries * made.packed, core_rows = (int64_t)FRAGMENT_ATTENTION_SUBGROUPS * FRAGMENT_SIDE;
    int core_blocks = rows >= core_rows && made.caches * divide_up(rows, core_rows) >= made.target->cores ? 1 : 2;
    made.wave = (int64_t)made.target->cores * core_blocks;
    made.threads = FRAGMENT_ATTENTION_SUBGROUPS / core_blocks * FRAGMENT_THREADS;
    made.tile_rows = (int)core_rows / core_blocks;
    made.tile_keys = 64;
    made.vectors = (int)max64((int64_t)made.tile_keys * (made.k_pieces + made.v_pieces + 2),
                              (int64_t)made.tile_rows * (made.k_pieces + 1));
    bool suits =
        made.target->matrix.fragments && head <= LARGEST_FRAGMENT_HEAD && fits(&made) && tiles_are_f16(made.group);
    if (suits)
        *tiling = made;
    return suits;
}

static bool choose_tiling(struct tiling *tiling) {
    int64_t keys = tiling->group->attention.keys, rows = tiling->queries * tiling->packed;
    if (tiling->queries <= MATVEC_COLUMNS || rows > INT32_MAX / 2 || !tiling->k->ne[0] ||
        max64(tiling->k->ne[0], tiling->v->ne[0]) > LARGEST_HEAD)
        return false;
    tiling->caches = tiling->group->attention.rows / rows;
    if (!tile_for_fragments(tiling) && !tile_for_matrices(tiling))
        return false;
    tiling->blocks = tiling->caches * divide_up(rows, tiling->tile_rows);
    tiling->splits = max64(min64(tiling->wave / tiling->blocks, keys / ATTENTION_FEWEST_SPLIT_KEYS),
                           tiling->open_words ? max64(divide_up(keys, MOST_SPLIT_KEYS), 1) : 1);
    return true;
}

// A few blocks after the last full wave would leave most cores idle. They have the first queries, which then become
// an attention of their own, whose keys are split. Under a mask those queries are usually the cheapest anyway.
static bool split_last_wave(struct tiling *tiling, struct tiling *last, struct group *last_group) {
    const struct attention *attention = &tiling->group->attention;
    int64_t row_tiles = divide_up(tiling->blocks % tiling->wave, tiling->caches), blocks = row_tiles * tiling->caches;
    if (tiling->blocks < tiling->wave || !blocks || attention->mask != NONE || tiling->tile_rows % tiling->packed ||
        attention->rows != tiling->queries * attention->heads || needs_merging(tiling->group, 1))
        return false;
    int64_t splits = min64(tiling->wave / blocks, attention->keys / ATTENTION_FEWEST_SPLIT_KEYS);
    if (splits < FEWEST_LAST_WAVE_SPLITS)
        return false;
    *last = *tiling;
    last->group = last_group;
    last->queries = row_tiles * tiling->tile_rows / tiling->packed;
    last->blocks = blocks;
    last->splits = splits;
    *last_group = *tiling->group;
    last_group->attention.rows = last->queries * attention->heads;
    tiling->blocks -= blocks;
    return true;
}

static sinter_status lower_pass(const struct tiling *tiling, bool merging, struct launch_sink *sink) {
    int mask = tiling->group->attention.mask;
    struct writer writer;
    writer_start(&writer, tiling->target, tiling->group);
    write_attention(&writer, tiling->splits, merging);
    write_exact_attention(&writer, true);
    write_halves(&writer);
    define(&writer, "TILE_KEYS", constant(tiling->tile_keys));
    define(&writer, "PACKED", word_argument(&writer, tiling->packed));
    define(&writer, "QUERY_COUNT", word_argument(&writer, tiling->queries));
    writer.launch.threads = tiling->threads;
    define_shared(&writer, "OPEN", tiling->open_words);
    write_matrices(&writer, tiling->vectors);
    if (tiling->fragments)
        write_fragments(&writer);
    define(&writer, "TILE_ROWS", constant(tiling->tile_rows));
    define(&writer, "HAS_SHORT_TILE",
           number(tiling->group->attention.keys % tiling->tile_keys != 0 && tiling->fragments));
    define(&writer, "K_PIECES", constant(tiling->k_pieces));
    define(&writer, "V_PIECES", constant(tiling->v_pieces));
    define(&writer, "PAD_LINE", constant(PAD_LINE));
    define(&writer, "MASK_IS_ALIGNED", boolean(mask != NONE && rows_are_aligned(&tiling->group->operands[mask], 8)));
    define(&writer, "CACHES", word_argument(&writer, tiling->caches));
    const char *templates[] = {matrix_attention_work_text,
                               tiling->fragments ? fragment_attention_text : matrix_attention_text, NULL};
    return writer_finish(&writer, merging ? merging_blocks(&writer) : tiling->blocks * tiling->splits, templates, sink);
}

static sinter_status lower_passes(const struct tiling *tiling, struct launch_sink *sink) {
    TRY(lower_pass(tiling, false, sink));
    return needs_merging(tiling->group, tiling->splits) ? lower_pass(tiling, true, sink) : SINTER_OK;
}

static sinter_status lower_round(const struct target *target, const struct group *group, struct launch_sink *sink) {
    struct tiling tiling = start_tiling(target, group), last;
    struct group last_group;
    choose_tiling(&tiling);
    bool has_last = split_last_wave(&tiling, &last, &last_group);
    TRY(lower_passes(&tiling, sink));
    return has_last ? lower_passes(&last, sink) : SINTER_OK;
}

sinter_status vulkan_lower_attention(const struct target *target, const struct group *group, struct launch_sink *sink) {
    enum { FEWEST_COPYING_ROWS = 256 }; // a copy pays only if several blocks read it
    struct tiling tiling = start_tiling(target, group);
    if (!choose_tiling(&tiling))
        return generate_attention(target, group, sink);
    bool copying = !tiles_are_f16(group) && tiling.queries * tiling.packed >= FEWEST_COPYING_ROWS;
    return lower_in_rounds(target, group, tiling.wave / tiling.blocks, copying, lower_round, sink);
}
