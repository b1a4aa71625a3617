// Launches for attention on tensor cores.
#include "cuda/lower.h"

#include "base/os.h"

#include <string.h>

EMBED_TEXT(attention_input_text, "cuda/attention_input.kernel");
EMBED_TEXT(attention_merge_text, "cuda/attention_merge.kernel");
EMBED_TEXT(tensor_attention_text, "cuda/attention.kernel");
EMBED_TEXT(warp_attention_text, "cuda/attention_warps.kernel");
EMBED_TEXT(warpgroup_attention_text, "cuda/attention_warpgroups.kernel");

enum {
    MOST_SPLIT_KEYS = 32768,                                            // bounds the bitmap of open keys
    SPARE_BYTES = MOST_SPLIT_KEYS / 8 + MOST_SPLIT_KEYS / 32 / 8 + 256, // for the bitmaps and barriers
    SMALL_HEAD = 128,
    LARGEST_IN_REGISTERS = 256,
    FEW_QUERIES = 8,
    MOST_PIECES = 32, // of a head, as it is narrowed
};

struct tiling {
    sinter_type half;
    bool scaled;   // F32 keys and values are brought within F16's range, which is finer than BF16
    bool narrowed; // keys and values are read from copies of type `half`
    bool warpgroups, q_in_registers;
    int threads, tile_rows, tile_keys, v_slice, ring;
    int64_t queries, packed, caches, slices, query_words, place_words;
};

static int64_t row_tiles(const struct tiling *tiling) {
    return divide_up(tiling->queries * tiling->packed, tiling->tile_rows);
}

static int64_t head_count(const struct operand *cache) {
    return cache->ne[2] * cache->ne[3];
}

// Whether it can go straight into shared memory.
static bool is_direct(const struct operand *cache, const struct tiling *tiling) {
    return cache->type == tiling->half && is_aligned_half(cache);
}

// Always if they need scales, and else if several blocks would each convert them and they are not too large.
static bool is_worth_narrowing(const struct operand *k, const struct operand *v, const struct tiling *tiling) {
    enum { FEWEST_REPEATS = 4, MOST_BYTES = 64 << 20 };
    int64_t bytes = 2 * k->ne[1] * (k->ne[0] * head_count(k) + v->ne[0] * head_count(v));
    bool converts = k->type != tiling->half || v->type != tiling->half;
    return tiling->scaled || (converts && row_tiles(tiling) >= FEWEST_REPEATS && bytes > 0 && bytes <= MOST_BYTES);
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
    tiling->query_words = tiling->q_in_registers ? 0 : k_size / 2 * tiling->tile_rows;
    for (tiling->tile_keys = 64; tiling->tile_keys >= 32; tiling->tile_keys /= 2) {
        tiling->place_words = (k_size + tiling->v_slice) / 2 * (tiling->tile_keys + 1);
        tiling->ring = fitting_ring(target, tiling, LONGEST_RING);
        if (tiling->ring >= 2)
            return tiling->half == SINTER_F16 || target->generation >= FIRST_WITH_BF16;
    }
    return false;
}

static bool choose_tiling(const struct target *target, const struct group *group, struct tiling *tiling) {
    enum { FEW_ROWS = 64 };
    const struct attention *attention = &group->attention;
    const struct operand *q = &group->operands[attention->q], *k = &group->operands[attention->k];
    const struct operand *v = &group->operands[attention->v];
    bool one_mask = attention->mask == NONE || group->operands[attention->mask].ne[2] == 1;
    int64_t k_size = round_up(k->ne[0], 16), v_size = round_up(v->ne[0], 16);
    bool scaled = k->type == SINTER_F32 || v->type == SINTER_F32;
    *tiling =
        (struct tiling){.half = scaled || (k->type == SINTER_F16 && v->type == SINTER_F16) ? SINTER_F16 : SINTER_BF16,
                        .scaled = scaled,
                        .queries = q->ne[1],
                        .packed = one_mask && k->ne[2] == v->ne[2] ? attention->heads / k->ne[2] : 1,
                        .slices = divide_up(v_size, LARGEST_IN_REGISTERS)};
    bool few = tiling->queries * tiling->packed <= FEW_ROWS;
    tiling->tile_rows = few || k_size > SMALL_HEAD ? FEW_ROWS : 2 * FEW_ROWS;
    tiling->v_slice = (int)round_up(divide_up(v_size, tiling->slices), 16);
    tiling->caches = attention->rows / tiling->queries / tiling->packed;
    tiling->narrowed = is_worth_narrowing(k, v, tiling);
    struct tiling other = *tiling;
    bool direct = tiling->narrowed || (is_direct(k, tiling) && is_direct(v, tiling));
    if (!target->warpgroup_mma || few || !direct || tiling->slices > 1 || !tile_for_warpgroups(target, k_size, &other))
        return tile_for_warps(target, k_size, tiling);
    *tiling = other;
    return true;
}

bool attention_suits_tensor_cores(const struct target *target, const struct group *group) {
    struct tiling tiling;
    bool has_keys = group->operands[group->attention.k].ne[1] > 0;
    return choose_tiling(target, group, &tiling) && tiling.queries * tiling.packed <= INT32_MAX / 2 &&
           (!tiling.scaled || (has_keys && tiling.queries > FEW_QUERIES));
}

// For each head of the keys and then of the values: its scale, and the largest value in each of its pieces.
static int64_t scale_bytes(const struct group *group) {
    return 4 * (1 + MOST_PIECES) *
           (head_count(&group->operands[group->attention.k]) + head_count(&group->operands[group->attention.v]));
}

static void write_scales(struct writer *writer, const struct tiling *tiling, int64_t splits, bool written) {
    const struct group *group = writer->group;
    define(writer, "SCALED", term("%d", tiling->scaled));
    if (!tiling->scaled)
        return;
    int64_t offset = round_up(partial_bytes(group, splits), SCRATCH_ALIGNMENT);
    define(writer, "SCALES", constant(bind_scratch(writer, offset, scale_bytes(group), written)));
    CODE(writer, "#define HEAD_SCALE(head) AT(float, SCALES, %s * (head))\n", constant(4 * (1 + MOST_PIECES)).text);
}

static sinter_status lower_pass(const struct target *target, const struct group *group, const struct tiling *tiling,
                                int64_t splits, bool merging, struct launch_sink *sink) {
    const struct attention *attention = &group->attention;
    const struct operand *k = &group->operands[attention->k], *v = &group->operands[attention->v];
    struct writer writer;
    writer_start(&writer, target, group);
    writer.launch.threads = tiling->threads;
    define_shared(&writer, "TILES", tiling->ring * tiling->place_words);
    define_shared(&writer, "QUERIES", tiling->query_words);
    define_shared(&writer, "OPEN", MOST_SPLIT_KEYS / 32);
    define_shared(&writer, "MIXED", MOST_SPLIT_KEYS / 32 / 32);
    define_shared(&writer, "BARRIERS", 4 * tiling->ring + 2);
    define(&writer, "RING", constant(tiling->ring));
    write_scales(&writer, tiling, splits, false);
    write_attention(&writer, splits, merging);
    if (tiling->scaled)
        define(&writer, "K_HEADS", word_argument(&writer, head_count(k)));
    write_mma(&writer, tiling->half, tiling->warpgroups);
    if (tiling->warpgroups) {
        write_wgmma(&writer, "multiply_keys", tiling->tile_keys, ROWS_DESCRIBED);
        write_wgmma(&writer, "multiply_values", tiling->v_slice, COLUMNS_TRANSPOSED);
    }
    define(&writer, "TILE_ROWS", constant(tiling->tile_rows));
    define(&writer, "TILE_KEYS", constant(tiling->tile_keys));
    define(&writer, "V_SLICE", constant(tiling->v_slice));
    define(&writer, "Q_IN_REGISTERS", constant(tiling->q_in_registers));
    define(&writer, "K_DIRECT", constant(is_direct(k, tiling)));
    define(&writer, "V_DIRECT", constant(is_direct(v, tiling)));
    define(&writer, "RESULT_IN_PAIRS", constant(rows_are_aligned(&group->operands[attention->result], 2)));
    bool aligned = attention->mask != NONE && rows_are_aligned(&group->operands[attention->mask], 8);
    define(&writer, "MASK_IS_ALIGNED", term(aligned ? "true" : "false"));
    define(&writer, "PACKED", word_argument(&writer, tiling->packed));
    define(&writer, "CACHES", word_argument(&writer, tiling->caches));
    define(&writer, "QUERY_COUNT", word_argument(&writer, tiling->queries));
    int64_t blocks = merging ? merging_blocks(&writer) : row_tiles(tiling) * tiling->caches * tiling->slices * splits;
    const char *kind = tiling->warpgroups ? warpgroup_attention_text : warp_attention_text;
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

// In scratch space from `offset`, with each row filled up to whole vectors.
static struct operand narrowed_cache(const struct operand *cache, sinter_type half, int64_t offset) {
    struct operand narrowed = {
        .type = half, .access = ACCESS_READ_ANY, .tile = 1, .stride = {1, round_up(cache->ne[0], 8)}};
    memcpy(narrowed.ne, cache->ne, sizeof narrowed.ne);
    for (int d = 2; d < 4; d++)
        narrowed.stride[d] = narrowed.stride[d - 1] * cache->ne[d - 1];
    narrowed.region =
        (struct region){NULL, NO_NODE, round_up(offset, SCRATCH_ALIGNMENT), 2 * narrowed.stride[3] * cache->ne[3]};
    return narrowed;
}

// Here the maps of the keys and the values take the number of a head.
static sinter_status lower_input(const struct target *target, const struct group *group, const struct tiling *tiling,
                                 int64_t splits, const struct operand narrowed[2], bool rescaling,
                                 struct launch_sink *sink) {
    enum { PIECE_VALUES = 8192 };
    struct writer writer;
    writer_start(&writer, target, group);
    writer.wide |= max64(narrowed[0].region.bytes, narrowed[1].region.bytes) > INT32_MAX;
    reserve_team_space(&writer, writer_threads(&writer, 256));
    define(&writer, "NARROWED_K",
           constant(bind_scratch(&writer, narrowed[0].region.offset, narrowed[0].region.bytes, true)));
    define(&writer, "NARROWED_V",
           constant(bind_scratch(&writer, narrowed[1].region.offset, narrowed[1].region.bytes, true)));
    write_scales(&writer, tiling, splits, true);
    write_attention(&writer, 1, false);
    write_mma(&writer, tiling->half, false);
    int64_t pieces = min64(divide_up(narrowed[0].stride[2], PIECE_VALUES), MOST_PIECES);
    define(&writer, "PIECES", word_argument(&writer, pieces));
    define(&writer, "K_HEADS", word_argument(&writer, head_count(&narrowed[0])));
    define(&writer, "RESCALING", word_argument(&writer, rescaling));
    return writer_finish(&writer, (head_count(&narrowed[0]) + head_count(&narrowed[1])) * pieces,
                         (const char *[]){attention_input_text, NULL}, sink);
}

// Makes the group read copies of its keys and values that can go straight into shared memory.
static sinter_status narrow_caches(const struct target *target, struct group *group, const struct tiling *tiling,
                                   int64_t splits, struct launch_sink *sink) {
    const struct attention *attention = &group->attention;
    struct operand *caches[2] = {&group->operands[attention->k], &group->operands[attention->v]}, narrowed[2];
    int64_t start = round_up(partial_bytes(group, splits), SCRATCH_ALIGNMENT) + scale_bytes(group);
    narrowed[0] = narrowed_cache(caches[0], tiling->half, start);
    narrowed[1] = narrowed_cache(caches[1], tiling->half, narrowed[0].region.offset + narrowed[0].region.bytes);
    for (int i = 0; i < 2; i++) {
        caches[i]->map = (struct index_map){0};
        for (int d = 2; d < 4; d++)
            map_append(&caches[i]->map, caches[i]->ne[d], caches[i]->stride[d]);
    }
    TRY(lower_input(target, group, tiling, splits, narrowed, false, sink));
    if (tiling->scaled)
        TRY(lower_input(target, group, tiling, splits, narrowed, true, sink));
    for (int i = 0; i < 2; i++) {
        *caches[i] = narrowed[i];
        map_shared(caches[i], 2, attention->heads);
        map_append(&caches[i]->map, tiling->queries, 0);
        map_shared(caches[i], 3, attention->rows / attention->heads / tiling->queries);
    }
    return SINTER_OK;
}

sinter_status lower_attention(const struct target *target, const struct group *group, struct launch_sink *sink) {
    enum { FEWEST_SPLIT_KEYS = 128, SHORT_CACHE = 512 };
    struct tiling tiling;
    choose_tiling(target, group, &tiling);
    int64_t keys = group->operands[group->attention.k].ne[1];
    // For a few queries and a short cache, latency is all. The kernel for longer caches is compiled now, too.
    if (keys <= SHORT_CACHE && tiling.queries <= FEW_QUERIES && group->attention.rows <= 2 * target->cores) {
        if (!tiling.narrowed)
            TRY(lower_pass(target, group, &tiling, 0, false, sink));
        return generate_attention(target, group, sink);
    }
    int64_t room = (int64_t)target->cores * (tiling.threads == WARPGROUP ? 2 : 1);
    int64_t fewest_keys = (int64_t)FEWEST_SPLIT_KEYS * (tiling.warpgroups ? 2 : 1);
    int64_t splits = min64(room / (row_tiles(&tiling) * tiling.caches * tiling.slices), keys / fewest_keys);
    splits = max64(max64(splits, divide_up(keys, MOST_SPLIT_KEYS)), 1);
    struct group narrowed = *group;
    struct operand operands[MAX_OPERANDS];
    narrowed.operands = memcpy(operands, group->operands, (size_t)group->operand_count * sizeof *operands);
    if (tiling.narrowed)
        TRY(narrow_caches(target, &narrowed, &tiling, splits, sink));
    TRY(lower_pass(target, &narrowed, &tiling, splits, false, sink));
    if (splits > 1 && tiling.queries > FEW_QUERIES)
        return lower_merge(target, &narrowed, splits, sink);
    return splits > 1 ? lower_pass(target, &narrowed, &tiling, splits, true, sink) : SINTER_OK;
}
