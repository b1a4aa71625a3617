// Launches for attention on cooperative matrices.
#include "vulkan/lower.h"

#include "base/os.h"

EMBED_TEXT(matrix_attention_text, "vulkan/attention.kernel");

enum {
    TILE_KEYS = 32,
    PAD_LINE = 9,
    LARGEST_HEAD = 256,      // a subgroup keeps its queries and sums in registers
    MOST_MASKED_KEYS = 32768 // in a split: bounds the bitmap of open keys
};

struct tiling {
    int k_pieces, v_pieces, vectors, open_words;
    int64_t queries, packed, caches, blocks, splits;
};

// False if it does not fit the device.
static bool choose_tiling(const struct target *target, const struct group *group, struct tiling *tiling) {
    const struct attention *attention = &group->attention;
    const struct operand *k = &group->operands[attention->k], *v = &group->operands[attention->v];
    int64_t queries = group->operands[attention->q].ne[1], keys = k->ne[1];
    if (queries <= MATVEC_COLUMNS || !k->ne[0] || max64(k->ne[0], v->ne[0]) > LARGEST_HEAD)
        return false;
    bool masked = attention->mask != NONE, one_mask = !masked || group->operands[attention->mask].ne[2] == 1;
    int tile_rows = ATTENTION_SUBGROUPS * target->matrix.m;
    *tiling = (struct tiling){.k_pieces = (int)round_up(k->ne[0], 16) / 8,
                              .v_pieces = (int)round_up(v->ne[0], 16) / 8,
                              .open_words = masked ? MOST_MASKED_KEYS / 32 : 0,
                              .queries = queries,
                              .packed = one_mask && k->ne[2] == v->ne[2] ? attention->heads / k->ne[2] : 1};
    tiling->vectors = TILE_KEYS * (tiling->k_pieces + tiling->v_pieces + 2) + tile_rows * PAD_LINE;
    tiling->caches = attention->rows / queries / tiling->packed;
    tiling->blocks = tiling->caches * divide_up(queries * tiling->packed, tile_rows);
    int64_t room = (int64_t)target->cores * BLOCKS_FOR_EACH_CORE / tiling->blocks;
    tiling->splits = max64(min64(room, keys / ATTENTION_FEWEST_SPLIT_KEYS), masked ? keys / MOST_MASKED_KEYS + 1 : 1);
    return 16 * (tiling->vectors + 1) + 4 * tiling->open_words <= target->shared_bytes &&
           ATTENTION_SUBGROUPS * target->subgroup <= target->max_threads && target->subgroup <= 4 * target->matrix.m &&
           queries * tiling->packed <= INT32_MAX / 2;
}

static sinter_status lower_pass(const struct target *target, const struct group *group, const struct tiling *tiling,
                                bool merging, struct launch_sink *sink) {
    int mask = group->attention.mask;
    struct writer writer;
    writer_start(&writer, target, group);
    writer.launch.threads = ATTENTION_SUBGROUPS * target->subgroup;
    define_shared(&writer, "OPEN", tiling->open_words);
    define_shared(&writer, "LARGEST", 2);
    write_attention(&writer, tiling->splits, merging);
    write_halves(&writer);
    write_matrices(&writer, tiling->vectors);
    define(&writer, "K_PIECES", constant(tiling->k_pieces));
    define(&writer, "V_PIECES", constant(tiling->v_pieces));
    define(&writer, "PAD_LINE", constant(PAD_LINE));
    define(&writer, "MASK_IS_ALIGNED",
           term(mask != NONE && rows_are_aligned(&group->operands[mask], 8) ? "true" : "false"));
    define(&writer, "PACKED", word_argument(&writer, tiling->packed));
    define(&writer, "CACHES", word_argument(&writer, tiling->caches));
    define(&writer, "QUERY_COUNT", word_argument(&writer, tiling->queries));
    return writer_finish(&writer, merging ? merging_blocks(&writer) : tiling->blocks * tiling->splits,
                         (const char *[]){matrix_attention_text, NULL}, sink);
}

sinter_status vulkan_lower_attention(const struct target *target, const struct group *group, struct launch_sink *sink) {
    struct tiling tiling;
    if (!choose_tiling(target, group, &tiling))
        return generate_attention(target, group, sink);
    TRY(lower_pass(target, group, &tiling, false, sink));
    return tiling.splits > 1 ? lower_pass(target, group, &tiling, true, sink) : SINTER_OK;
}
