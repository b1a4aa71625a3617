// Launches for attention on tensor cores.
#include "cuda/lower.h"

#include "base/os.h"
#include "kernels/rounds.h"

EMBED_TEXT(attention_merge_text, "cuda/attention_merge.kernel");
EMBED_TEXT(tensor_attention_text, "cuda/attention.kernel");
EMBED_TEXT(decode_attention_text, "cuda/attention_decode.kernel");
EMBED_TEXT(warp_attention_text, "cuda/attention_warps.kernel");
EMBED_TEXT(warpgroup_attention_text, "cuda/attention_warpgroups.kernel");

enum {
    SPARE_BYTES = MOST_SPLIT_KEYS / 8 + MOST_SPLIT_KEYS / 16 / 8 + 256, // for the bitmaps and barriers
    SMALL_HEAD = 128,
    LARGEST_IN_REGISTERS = 256,
    FEW_QUERIES = 8,
};

struct tiling {
    bool decodes, warpgroups, q_in_registers;
    int resident; // blocks on a core
    int threads, tile_rows, tile_keys, v_slice, ring;
    int64_t queries, packed, caches, slices, query_words, place_words;
};

static int64_t row_tiles(const struct tiling *tiling) {
    return divide_up(tiling->queries * tiling->packed, tiling->tile_rows);
}

// Whether it can go straight into shared memory.
static bool is_direct(const struct group *group, int cache) {
    const struct operand *operand = &group->operands[cache];
    return group->attention.copies || (operand->type == SINTER_F16 && rows_are_vectors(operand));
}

static int fitting_ring(const struct target *target, const struct tiling *tiling, int longest) {
    return (int)min64(((target->shared_bytes - SPARE_BYTES) / 4 - tiling->query_words) / tiling->place_words, longest);
}

// Both return false if the tiles do not fit the card.
static bool tile_for_warpgroups(const struct target *target, int64_t k_size, struct tiling *tiling) {
    enum { PANEL = 64, SHORTEST_RING = 4, LONGEST_RING = 6 };
    int64_t size = max64(k_size, tiling->v_slice);
    tiling->warpgroups = true;
    tiling->threads = 3 * WARPGROUP;
    tiling->resident = 1;
    tiling->tile_rows = WARPGROUP;
    tiling->tile_keys = size <= SMALL_HEAD ? 128 : 64;
    tiling->query_words = round_up(k_size, PANEL) / 2 * tiling->tile_rows;
    tiling->place_words = round_up(size, PANEL) / 2 * tiling->tile_keys;
    tiling->ring = fitting_ring(target, tiling, LONGEST_RING);
    return tiling->ring >= SHORTEST_RING;
}

static bool tile_for_warps(const struct target *target, int64_t k_size, struct tiling *tiling) {
    enum { LONGEST_RING = 3 };
    tiling->q_in_registers = k_size <= SMALL_HEAD;
    tiling->threads = 2 * tiling->tile_rows;
    tiling->resident = tiling->threads == WARPGROUP ? 2 : 1;
    tiling->query_words = tiling->q_in_registers ? 0 : k_size / 2 * tiling->tile_rows;
    for (tiling->tile_keys = 64; tiling->tile_keys >= 32; tiling->tile_keys /= 2) {
        tiling->place_words = (k_size + tiling->v_slice) / 2 * (tiling->tile_keys + 1);
        tiling->ring = fitting_ring(target, tiling, LONGEST_RING);
        if (tiling->ring >= 2)
            return true;
    }
    return false;
}

// The widest copy that the cache's rows are aligned to, or 0 if attention_decode.kernel cannot read them.
static int copy_grain(const struct operand *cache) {
    const struct type_info *type = type_info(cache->type);
    bool readable = is_float(cache->type) ? type->bytes < 4 : type->block == 32 && !may_vanish_in_f16(cache->type);
    int64_t all = cache->region.offset | cache->ne[0] / type->block * type->bytes;
    for (int d = 1; d < 4; d++)
        all |= cache->ne[d] > 1 ? cache->stride[d] / type->block * type->bytes : 0;
    return readable && cache->tile == 1 && cache->stride[0] == 1 && all % 4 == 0 ? (int)min64(all & -all, 16) : 0;
}

// In words. An odd number of vectors spreads the rows over the banks.
static int64_t row_pitch(const struct operand *cache) {
    const struct type_info *type = type_info(cache->type);
    return 4 * (divide_up(cache->ne[0] / type->block * type->bytes, 16) | 1);
}

static bool tile_for_decoding(const struct target *target, const struct group *group, struct tiling *tiling) {
    enum { ROWS = 16, KEYS = 16, RING = 2, MOST_WARPS = 8 };
    const struct operand *k = &group->operands[group->attention.k], *v = &group->operands[group->attention.v];
    int64_t warp_words = max64(RING * KEYS * (row_pitch(k) + row_pitch(v)), ROWS * (v->ne[0] + 4));
    int64_t warps = min64((target->shared_bytes - SPARE_BYTES) / 4 / warp_words, MOST_WARPS);
    if (tiling->queries * tiling->packed > ROWS || !copy_grain(k) || !copy_grain(v) || k->ne[0] % 32 ||
        k->ne[0] > LARGEST_IN_REGISTERS || (v->ne[0] != 64 && v->ne[0] != 128 && v->ne[0] != 256) || !warps)
        return false;
    tiling->decodes = true;
    tiling->threads = (int)warps * WARP;
    tiling->resident = 1;
    tiling->tile_rows = ROWS;
    tiling->tile_keys = KEYS;
    tiling->ring = RING;
    tiling->place_words = warps * warp_words / RING;
    return true;
}

static void define_rows(struct writer *writer, const char *name, int slot) {
    const struct operand *cache = &writer->group->operands[slot];
    CODE(writer, "#define $_GRAIN $u\n#define $_PITCH $u\n", name, copy_grain(cache), name, row_pitch(cache));
    CODE(writer, "#define $_BLOCK $u\n#define $_BLOCK_BYTES $u\n", name, type_info(cache->type)->block, name,
         type_info(cache->type)->bytes);
}

// `direct` says that the keys and the values will be F16.
static bool choose_tiling(const struct target *target, const struct group *group, bool direct, struct tiling *tiling) {
    enum { FEW_ROWS = 64 };
    const struct attention *attention = &group->attention;
    int64_t k_size = round_up(group->operands[attention->k].ne[0], 16);
    int64_t v_size = round_up(group->operands[attention->v].ne[0], 16);
    *tiling = (struct tiling){.queries = group->operands[attention->q].ne[1],
                              .packed = packed_heads(group),
                              .slices = divide_up(v_size, LARGEST_IN_REGISTERS)};
    bool few = tiling->queries * tiling->packed <= FEW_ROWS;
    tiling->tile_rows = few || k_size > SMALL_HEAD ? FEW_ROWS : 2 * FEW_ROWS;
    tiling->v_slice = (int)round_up(divide_up(v_size, tiling->slices), 16);
    tiling->caches = attention->rows / tiling->queries / tiling->packed;
    if (tile_for_decoding(target, group, tiling))
        return true;
    struct tiling other = *tiling;
    if (!target->warpgroup_mma || few || !direct || tiling->slices > 1 || !tile_for_warpgroups(target, k_size, &other))
        return tile_for_warps(target, k_size, tiling);
    *tiling = other;
    return true;
}

// A few queries on an F32 cache are bound by memory, and the portable kernel narrows nothing.
bool attention_suits_tensor_cores(const struct target *target, const struct group *group) {
    struct tiling tiling;
    bool wide = group->operands[group->attention.k].type == SINTER_F32 ||
                group->operands[group->attention.v].type == SINTER_F32;
    return choose_tiling(target, group, tiles_are_f16(group), &tiling) &&
           tiling.queries * tiling.packed <= INT32_MAX / 2 && (!wide || tiling.queries > FEW_QUERIES);
}

static sinter_status lower_pass(const struct target *target, const struct group *group, const struct tiling *tiling,
                                int64_t splits, bool merging, struct launch_sink *sink) {
    const struct attention *attention = &group->attention;
    struct writer writer;
    writer_start(&writer, target, group);
    writer.launch.threads = tiling->threads;
    define_shared(&writer, "TILES", tiling->ring * tiling->place_words);
    define_shared(&writer, "QUERIES", tiling->query_words);
    define_shared(&writer, "OPEN", MOST_SPLIT_KEYS / 32);
    define_shared(&writer, "MIXED", MOST_SPLIT_KEYS / 16 / 32);
    define_shared(&writer, "BARRIERS", 4 * tiling->ring + 2);
    define(&writer, "RING", constant(tiling->ring));
    write_attention(&writer, splits, merging);
    write_exact_attention(&writer, true);
    write_mma(&writer, SINTER_F16, tiling->warpgroups);
    if (tiling->warpgroups) {
        write_wgmma(&writer, "multiply_keys", tiling->tile_keys, ROWS_DESCRIBED);
        write_wgmma(&writer, "multiply_values", tiling->v_slice, COLUMNS_TRANSPOSED);
    }
    define(&writer, "DECODES", number(tiling->decodes));
    if (tiling->decodes) {
        define(&writer, "WARP_WORDS", constant(tiling->ring * tiling->place_words / (tiling->threads / WARP)));
        define_rows(&writer, "K", attention->k);
        define_rows(&writer, "V", attention->v);
    }
    define(&writer, "TILE_ROWS", constant(tiling->tile_rows));
    define(&writer, "TILE_KEYS", constant(tiling->tile_keys));
    define(&writer, "V_SLICE", constant(tiling->v_slice));
    define(&writer, "Q_IN_REGISTERS", constant(tiling->q_in_registers));
    define(&writer, "K_DIRECT", constant(is_direct(group, attention->k)));
    define(&writer, "V_DIRECT", constant(is_direct(group, attention->v)));
    define(&writer, "RESULT_IN_PAIRS", constant(rows_are_aligned(&group->operands[attention->result], 2)));
    bool aligned = attention->mask != NONE && rows_are_aligned(&group->operands[attention->mask], 8);
    define(&writer, "MASK_IS_ALIGNED", boolean(aligned));
    define(&writer, "PACKED", word_argument(&writer, tiling->packed));
    define(&writer, "CACHES", word_argument(&writer, tiling->caches));
    define(&writer, "QUERY_COUNT", word_argument(&writer, tiling->queries));
    int64_t blocks = merging ? merging_blocks(&writer) : row_tiles(tiling) * tiling->caches * tiling->slices * splits;
    const char *kind = tiling->decodes      ? decode_attention_text
                       : tiling->warpgroups ? warpgroup_attention_text
                                            : warp_attention_text;
    return writer_finish(&writer, blocks, (const char *[]){tensor_attention_text, kind, NULL}, sink);
}

static sinter_status lower_merge(const struct target *target, const struct group *group, int64_t splits,
                                 struct launch_sink *sink) {
    struct writer writer;
    writer_start(&writer, target, group);
    writer_threads(&writer, 256);
    write_attention(&writer, splits, true);
    return writer_finish(&writer, merging_blocks(&writer), (const char *[]){attention_merge_text, NULL}, sink);
}

static int64_t filling_splits(const struct target *target, const struct tiling *tiling) {
    int64_t room = (int64_t)target->cores * tiling->resident;
    return room / (row_tiles(tiling) * tiling->caches * tiling->slices);
}

static sinter_status lower_round(const struct target *target, const struct group *group, struct launch_sink *sink) {
    enum { FEWEST_SPLIT_KEYS = 128 };
    struct tiling tiling;
    choose_tiling(target, group, tiles_are_f16(group), &tiling);
    int64_t keys = group->attention.keys, fewest_keys = (int64_t)FEWEST_SPLIT_KEYS * (tiling.warpgroups ? 2 : 1);
    int64_t splits = min64(filling_splits(target, &tiling), keys / fewest_keys);
    splits = max64(max64(splits, divide_up(keys, MOST_SPLIT_KEYS)), 1);
    TRY(lower_pass(target, group, &tiling, splits, false, sink));
    if (!needs_merging(group, splits))
        return SINTER_OK;
    return tiling.queries > FEW_QUERIES ? lower_merge(target, group, splits, sink)
                                        : lower_pass(target, group, &tiling, splits, true, sink);
}

sinter_status lower_attention(const struct target *target, const struct group *group, struct launch_sink *sink) {
    enum { SHORT_CACHE = 512, FEWEST_REPEATS = 4 };
    struct tiling tiling;
    choose_tiling(target, group, tiles_are_f16(group), &tiling);
    bool copying = !tiles_are_f16(group) && row_tiles(&tiling) >= FEWEST_REPEATS;
    // For a few queries and a short cache, latency is all. The kernel for longer caches is compiled now, too.
    if (group->attention.keys <= SHORT_CACHE && tiling.queries <= FEW_QUERIES &&
        group->attention.rows <= 2 * target->cores) {
        if (!copying)
            TRY(lower_pass(target, group, &tiling, 0, false, sink));
        return generate_attention(target, group, sink);
    }
    return lower_in_rounds(target, group, filling_splits(target, &tiling), copying, lower_round, sink);
}
