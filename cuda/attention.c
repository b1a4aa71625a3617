// Launches for attention on tensor cores.
#include "cuda/lower.h"

#include "base/os.h"

#include <string.h>

EMBED_TEXT(tensor_attention_text, "cuda/attention.kernel");

enum {
    MOST_SPLIT_KEYS = 32768, // bounds the bitmap of open keys
    BITMAP_BYTES = MOST_SPLIT_KEYS / 8 + MOST_SPLIT_KEYS / 32 / 8,
    LARGEST_IN_REGISTERS = 256,
};

struct tiling {
    sinter_type half;
    bool warpgroups, q_in_registers;
    int threads, tile_keys, v_slice, ring;
    int64_t queries, packed, caches, row_tiles, slices, query_words, tile_words;
};

static int64_t shared_bytes(const struct tiling *tiling) {
    return 4 * (tiling->ring * tiling->tile_words + tiling->query_words) + BITMAP_BYTES;
}

// False if it does not fit the card.
static bool choose_tiling(const struct target *target, const struct group *group, struct tiling *tiling) {
    enum { FEW_ROWS = 64, LONGEST_RING = 3, SMALL_HEAD = 128 };
    const struct attention *attention = &group->attention;
    const struct operand *q = &group->operands[attention->q], *k = &group->operands[attention->k];
    const struct operand *v = &group->operands[attention->v];
    bool one_mask = attention->mask == NONE || group->operands[attention->mask].ne[2] == 1;
    int64_t k_size = round_up(k->ne[0], 16), v_size = round_up(v->ne[0], 16);
    *tiling = (struct tiling){.half = k->type == SINTER_F16 && v->type == SINTER_F16 ? SINTER_F16 : SINTER_BF16,

                              .queries = q->ne[1],
                              .packed = one_mask && k->ne[2] == v->ne[2] ? attention->heads / k->ne[2] : 1,
                              .slices = divide_up(v_size, LARGEST_IN_REGISTERS)};
    bool few = tiling->queries * tiling->packed <= FEW_ROWS;
    bool large = !few && k_size <= SMALL_HEAD;
    tiling->warpgroups = large && target->warpgroup_mma;
    tiling->q_in_registers = k_size <= SMALL_HEAD && !tiling->warpgroups;
    tiling->threads = large ? 2 * WARPGROUP : WARPGROUP;
    tiling->v_slice = (int)round_up(divide_up(v_size, tiling->slices), 16);
    tiling->caches = attention->rows / tiling->queries / tiling->packed;
    tiling->row_tiles = divide_up(tiling->queries * tiling->packed, tiling->threads / 2);
    tiling->query_words = tiling->q_in_registers ? 0 : k_size / 4 * tiling->threads;
    for (tiling->tile_keys = 64; tiling->tile_keys >= 32; tiling->tile_keys /= 2) {
        tiling->tile_words = (k_size + tiling->v_slice) / 2 * (tiling->tile_keys + 1);
        for (tiling->ring = LONGEST_RING; tiling->ring >= 2; tiling->ring--)
            if (shared_bytes(tiling) <= target->shared_bytes)
                return tiling->half == SINTER_F16 || target->generation >= FIRST_WITH_BF16;
    }
    return false;
}

bool attention_suits_tensor_cores(const struct target *target, const struct group *group) {
    struct tiling tiling;
    return choose_tiling(target, group, &tiling) && tiling.queries * tiling.packed <= INT32_MAX / 2;
}

static sinter_status lower_pass(const struct target *target, const struct group *group, const struct tiling *tiling,
                                int64_t splits, bool merging, struct launch_sink *sink) {
    const struct attention *attention = &group->attention;
    const struct operand *k = &group->operands[attention->k], *v = &group->operands[attention->v];
    struct writer writer;
    writer_start(&writer, target, group);
    writer.launch.threads = tiling->threads;
    define_shared(&writer, "TILES", tiling->ring * tiling->tile_words);
    define_shared(&writer, "QUERIES", tiling->query_words);
    define_shared(&writer, "OPEN", MOST_SPLIT_KEYS / 32);
    define_shared(&writer, "MIXED", MOST_SPLIT_KEYS / 32 / 32);
    write_attention(&writer, splits, merging);
    write_mma(&writer, tiling->half, tiling->warpgroups);
    if (tiling->warpgroups) {
        write_wgmma(&writer, "multiply_keys", tiling->tile_keys, false);
        write_wgmma(&writer, "multiply_values", tiling->v_slice, true);
    }
    define(&writer, "PIECE_STRIDE", constant(tiling->tile_keys + 1));
    define(&writer, "TILE_KEYS", constant(tiling->tile_keys));
    define(&writer, "V_SLICE", constant(tiling->v_slice));
    define(&writer, "RING", constant(tiling->ring));
    define(&writer, "Q_IN_REGISTERS", constant(tiling->q_in_registers));
    define(&writer, "K_DIRECT", constant(k->type == tiling->half && is_aligned_half(k)));
    define(&writer, "V_DIRECT", constant(v->type == tiling->half && is_aligned_half(v)));
    bool aligned = attention->mask != NONE && rows_are_aligned(&group->operands[attention->mask], 8);
    define(&writer, "MASK_IS_ALIGNED", term(aligned ? "true" : "false"));
    define(&writer, "PACKED", word_argument(&writer, tiling->packed));
    define(&writer, "CACHES", word_argument(&writer, tiling->caches));
    define(&writer, "QUERY_COUNT", word_argument(&writer, tiling->queries));
    int64_t blocks = merging ? merging_blocks(&writer) : tiling->row_tiles * tiling->caches * tiling->slices * splits;
    return writer_finish(&writer, blocks, (const char *[]){tensor_attention_text, NULL}, sink);
}

// Converts keys and values that the kernel could not copy straight into shared memory, once instead of in every block.
static sinter_status narrow_caches(const struct target *target, struct group *group, const struct tiling *tiling,
                                   int64_t splits, struct launch_sink *sink) {
    const struct attention *attention = &group->attention;
    int64_t offset = partial_bytes(group, splits);
    for (int i = 0; i < 2; i++) {
        struct operand *cache = &group->operands[i ? attention->v : attention->k], old = *cache;
        if ((old.type == tiling->half && is_aligned_half(&old)) || old.ne[0] % 8 || !old.region.bytes)
            continue;
        TRY(generate_scratch_copy(target, &old, tiling->half, round_up(offset, SCRATCH_ALIGNMENT), cache, sink));
        map_shared(cache, 2, attention->heads);
        map_append(&cache->map, tiling->queries, 0);
        map_shared(cache, 3, attention->rows / attention->heads / tiling->queries);
        offset = cache->region.offset + cache->region.bytes;
    }
    return SINTER_OK;
}

sinter_status lower_attention(const struct target *target, const struct group *group, struct launch_sink *sink) {
    enum { FEWEST_SPLIT_KEYS = 128, SHORT_CACHE = 512, FEW_QUERIES = 8, FEWEST_REPEATS = 4 };
    struct tiling tiling;
    choose_tiling(target, group, &tiling);
    int64_t keys = group->operands[group->attention.k].ne[1];
    // For a few queries and a short cache, latency is all. The kernel for longer caches is compiled now, too.
    if (keys <= SHORT_CACHE && tiling.queries <= FEW_QUERIES && group->attention.rows <= 2 * target->cores) {
        TRY(lower_pass(target, group, &tiling, 0, false, sink));
        return generate_attention(target, group, sink);
    }
    int64_t room = (int64_t)target->cores * (tiling.threads == WARPGROUP ? 2 : 1);
    int64_t splits = min64(room / (tiling.row_tiles * tiling.caches * tiling.slices), keys / FEWEST_SPLIT_KEYS);
    splits = max64(max64(splits, divide_up(keys, MOST_SPLIT_KEYS)), 1);
    struct group narrowed = *group;
    struct operand operands[MAX_OPERANDS];
    narrowed.operands = memcpy(operands, group->operands, (size_t)group->operand_count * sizeof *operands);
    if (tiling.row_tiles >= FEWEST_REPEATS)
        TRY(narrow_caches(target, &narrowed, &tiling, splits, sink));
    TRY(lower_pass(target, &narrowed, &tiling, splits, false, sink));
    return splits > 1 ? lower_pass(target, &narrowed, &tiling, splits, true, sink) : SINTER_OK;
}
