// Launches for attention on cooperative matrices.
#include "vulkan/lower.h"

#include "base/os.h"

EMBED_TEXT(matrix_attention_caches_text, "vulkan/attention_caches.kernel");
EMBED_TEXT(matrix_attention_work_text, "vulkan/attention_work.kernel");
EMBED_TEXT(matrix_attention_text, "vulkan/attention.kernel");
EMBED_TEXT(fragment_attention_text, "vulkan/fragment_attention.kernel");

enum {
    PAD_LINE = 9,
    LARGEST_HEAD = 256,      // a subgroup keeps its queries and sums in registers
    MOST_MASKED_KEYS = 32768 // in a split: bounds the bitmap of open keys
};

struct tiling {
    const struct target *target;
    const struct group *group;
    const struct operand *k, *v;
    bool fragments;
    struct copy copy; // no sets unless the kernel reads a narrowed copy
    int threads, tile_rows, tile_keys, k_pieces, v_pieces, vectors, open_words;
    int64_t queries, packed, caches, blocks, splits;
    int64_t wave, copy_offset; // blocks that run at once, and where the copy starts in the scratch space
};

static struct tiling start_tiling(const struct target *target, const struct group *group) {
    const struct attention *attention = &group->attention;
    const struct operand *k = &group->operands[attention->k], *v = &group->operands[attention->v];
    bool masked = attention->mask != NONE, one_mask = !masked || group->operands[attention->mask].ne[2] == 1;
    return (struct tiling){.target = target,
                           .group = group,
                           .k = k,
                           .v = v,
                           .k_pieces = (int)round_up(k->ne[0], 16) / 8,
                           .v_pieces = (int)round_up(v->ne[0], 16) / 8,
                           .open_words = masked ? MOST_MASKED_KEYS / 32 : 0,
                           .queries = group->operands[attention->q].ne[1],
                           .packed = one_mask && k->ne[2] == v->ne[2] ? attention->heads / k->ne[2] : 1};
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
    enum { LARGEST_FRAGMENT_HEAD = 128, FEWEST_COPYING_ROWS = 256 };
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
    bool suits = made.target->matrix.fragments && head <= LARGEST_FRAGMENT_HEAD && fits(&made);
    if (!is_aligned_f16(made.k) || !is_aligned_f16(made.v)) {
        made.copy = (struct copy){2 * made.caches, round_up(made.k->ne[1], made.tile_keys) * divide_up(head, 8)};
        // A copy pays only if several blocks read it, and its scales would count keys that a mask closes.
        suits &= copy_fits(made.copy) && rows >= FEWEST_COPYING_ROWS && made.group->attention.mask == NONE;
    }
    if (suits)
        *tiling = made;
    return suits;
}

static bool choose_tiling(struct tiling *tiling) {
    int64_t keys = tiling->k->ne[1], rows = tiling->queries * tiling->packed;
    if (tiling->queries <= MATVEC_COLUMNS || rows > INT32_MAX / 2 || !tiling->k->ne[0] ||
        max64(tiling->k->ne[0], tiling->v->ne[0]) > LARGEST_HEAD)
        return false;
    tiling->caches = tiling->group->attention.rows / rows;
    if (!tile_for_fragments(tiling) && !tile_for_matrices(tiling))
        return false;
    tiling->blocks = tiling->caches * divide_up(rows, tiling->tile_rows);
    tiling->splits = max64(min64(tiling->wave / tiling->blocks, keys / ATTENTION_FEWEST_SPLIT_KEYS),
                           tiling->open_words ? keys / MOST_MASKED_KEYS + 1 : 1);
    tiling->copy_offset = partial_bytes(tiling->group, tiling->splits);
    return true;
}

// A few blocks after the last full wave would leave most cores idle. They have the first queries, which then become
// an attention of their own, whose keys are split. Under a mask those queries are usually the cheapest anyway.
static bool split_last_wave(struct tiling *tiling, struct tiling *last, struct group *last_group) {
    const struct attention *attention = &tiling->group->attention;
    int64_t row_tiles = divide_up(tiling->blocks % tiling->wave, tiling->caches), blocks = row_tiles * tiling->caches;
    if (tiling->blocks < tiling->wave || !blocks || attention->mask != NONE || tiling->tile_rows % tiling->packed ||
        attention->rows != tiling->queries * attention->heads)
        return false;
    int64_t splits = min64(tiling->wave / blocks, tiling->k->ne[1] / ATTENTION_FEWEST_SPLIT_KEYS);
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
    tiling->copy_offset = last->copy_offset = partial_bytes(last_group, splits);
    return true;
}

static void start_launch(struct writer *writer, const struct tiling *tiling, bool merging) {
    writer_start(writer, tiling->target, tiling->group);
    write_attention(writer, tiling->splits, merging);
    write_halves(writer);
    define(writer, "TILE_KEYS", constant(tiling->tile_keys));
    define(writer, "PACKED", word_argument(writer, tiling->packed));
    define(writer, "QUERY_COUNT", word_argument(writer, tiling->queries));
    define(writer, "COPIES", term("%d", tiling->copy.sets > 0));
    if (tiling->copy.sets)
        write_copy(writer, tiling->copy, tiling->copy_offset);
    text_add(&writer->code, matrix_attention_caches_text);
}

static sinter_status lower_copy(const struct tiling *tiling, bool checking, struct launch_sink *sink) {
    struct writer writer;
    start_launch(&writer, tiling, false);
    return finish_copying(&writer, tiling->copy, checking, sink);
}

static sinter_status lower_pass(const struct tiling *tiling, bool merging, struct launch_sink *sink) {
    int mask = tiling->group->attention.mask;
    struct writer writer;
    start_launch(&writer, tiling, merging);
    writer.launch.threads = tiling->threads;
    define_shared(&writer, "OPEN", tiling->open_words);
    define_shared(&writer, "LARGEST", 2);
    write_matrices(&writer, tiling->vectors);
    if (tiling->fragments)
        write_fragments(&writer);
    define(&writer, "TILE_ROWS", constant(tiling->tile_rows));
    define(&writer, "HAS_SHORT_TILE", term("%d", tiling->k->ne[1] % tiling->tile_keys != 0 && tiling->fragments));
    define(&writer, "K_PIECES", constant(tiling->k_pieces));
    define(&writer, "V_PIECES", constant(tiling->v_pieces));
    define(&writer, "PAD_LINE", constant(PAD_LINE));
    define(&writer, "MASK_IS_ALIGNED",
           term(mask != NONE && rows_are_aligned(&tiling->group->operands[mask], 8) ? "true" : "false"));
    define(&writer, "CACHES", word_argument(&writer, tiling->caches));
    const char *templates[] = {matrix_attention_work_text,
                               tiling->fragments ? fragment_attention_text : matrix_attention_text, NULL};
    return writer_finish(&writer, merging ? merging_blocks(&writer) : tiling->blocks * tiling->splits, templates, sink);
}

static sinter_status lower_passes(const struct tiling *tiling, struct launch_sink *sink) {
    TRY(lower_pass(tiling, false, sink));
    return tiling->splits > 1 ? lower_pass(tiling, true, sink) : SINTER_OK;
}

sinter_status vulkan_lower_attention(const struct target *target, const struct group *group, struct launch_sink *sink) {
    struct tiling tiling = start_tiling(target, group);
    if (!choose_tiling(&tiling))
        return generate_attention(target, group, sink);
    struct tiling last;
    struct group last_group;
    bool has_last = split_last_wave(&tiling, &last, &last_group);
    for (int checking = 0; tiling.copy.sets && checking < 2; checking++)
        TRY(lower_copy(&tiling, checking, sink));
    TRY(lower_passes(&tiling, sink));
    return has_last ? lower_passes(&last, sink) : SINTER_OK;
}
