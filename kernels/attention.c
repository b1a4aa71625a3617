// Launches for attention.
#include "kernels/generate.h"

#include "base/os.h"

EMBED_TEXT(attention_result_text, "kernels/portable/attention_result.kernel");
EMBED_TEXT(exact_attention_text, "kernels/portable/exact_attention.kernel");
EMBED_TEXT(attention_text, "kernels/portable/attention.kernel");
EMBED_TEXT(tiled_attention_text, "kernels/portable/tiled_attention.kernel");

static void write_row_function(struct writer *writer, const char *name, int slot) {
    const struct operand *operand = &writer->group->operands[slot];
    CODE(writer,
         "FUNCTION Row $_row(Context ctx, Index result_row, u32 cell) {\n    Row row;\n"
         "    row.type = $;\n    row.tile = $u;\n    row.slot = $u;\n    row.size = $;\n    row.aligned = $;\n",
         name, type_name(operand->type), operand->tile, slot, constant(operand->ne[0]),
         rows_are_aligned(operand, 8) ? "true" : "false");
    CODE(writer, "    row.stride = $;\n", index_argument(writer, operand->stride[0]));
    CODE(writer, "    row.start = at$(ctx, result_row) + cell * $;\n    return row;\n}\n", slot,
         index_argument(writer, operand->stride[1]));
}

static void define_operand(struct writer *writer, const char *name, int slot) {
    CODE(writer, "#define HAS_$ $\n", name, slot != NONE);
    if (slot == NONE) {
        CODE(writer, "#define $_START(row) to_index(0u)\n#define $_STRIDE 0u\n", name, name);
        return;
    }
    const struct operand *operand = &writer->group->operands[slot];
    CODE(writer, "#define $_SLOT $u\n#define $_TYPE $\n", name, slot, name, type_name(operand->type));
    CODE(writer, "#define $_START(row) at$(ctx, row)\n#define $_STRIDE $\n", name, slot, name,
         operand->stride[0] == 1 ? constant(1) : index_argument(writer, operand->stride[0]));
}

bool needs_merging(const struct group *group, int64_t splits) {
    return splits > 1 || group->attention.round || group->attention.later_rounds;
}

static void write_partials(struct writer *writer, int64_t splits, bool merging) {
    const struct attention *attention = &writer->group->attention;
    int64_t bytes = 4 * attention->rows * (writer->group->operands[attention->v].ne[0] + 2);
    int64_t carried = needs_merging(writer->group, 1) ? round_up(2 * bytes, SCRATCH_ALIGNMENT) : 0;
    bool partial = needs_merging(writer->group, splits);
    define(writer, "CARRIED", constant(bind_scratch(writer, attention->scratch, carried, merging)));
    define(writer, "SCRATCH",
           constant(bind_scratch(writer, attention->scratch + carried, partial ? splits * bytes : 0, !merging)));
    CODE(writer, "#define IS_PARTIAL ($ != 0u)\n", word_argument(writer, partial));
    define(writer, "ROUND", word_argument(writer, attention->round));
    define(writer, "LATER_ROUNDS", word_argument(writer, attention->later_rounds));
}

void write_attention(struct writer *writer, int64_t splits, bool merging) {
    const struct attention *attention = &writer->group->attention;
    const struct operand *operands = writer->group->operands;
    struct slope_constants slope = slope_constants(attention->params.max_bias, attention->heads);
    write_partials(writer, splits, merging);
    write_helpers(writer);
    write_row_function(writer, "q", attention->q);
    write_row_function(writer, "k", attention->k);
    write_row_function(writer, "v", attention->v);
    define_operand(writer, "K", attention->k);
    define_operand(writer, "V", attention->v);
    define_operand(writer, "MASK", attention->mask);
    define_operand(writer, "SINKS", attention->sinks);
    define_operand(writer, "CELLS", attention->cells);
    define_operand(writer, "RESULT", attention->result);
    define(writer, "K_SIZE", constant(operands[attention->k].ne[0]));
    define(writer, "V_SIZE", constant(operands[attention->v].ne[0]));
    define(writer, "KEYS", word_argument(writer, attention->keys));
    if (attention->cells != NONE)
        define(writer, "CACHE_CELLS", word_argument(writer, operands[attention->k].ne[1]));
    define(writer, "HEADS", constant(divisor_argument(writer, attention->heads)));
    define(writer, "SCALE", float_argument(writer, attention->params.scale));
    define(writer, "HAS_SOFTCAP", constant(attention->params.softcap != 0));
    define(writer, "SOFTCAP", float_argument(writer, attention->params.softcap));
    define(writer, "SLOPE_FIRST", float_argument(writer, slope.first));
    define(writer, "SLOPE_SPLIT", float_argument(writer, slope.split));
    define(writer, "ROWS", index_argument(writer, attention->rows));
    define(writer, "SPLITS", word_argument(writer, splits));
    define(writer, "SPLIT_KEYS", word_argument(writer, round_up(divide_up(attention->keys, max64(splits, 1)), 64)));
    define(writer, "MERGING", word_argument(writer, merging));
    CODE(writer, attention_result_text);
}

// The other block formats' least step is about F16's.
bool may_vanish_in_f16(sinter_type type) {
    return is_float(type) ? !fits_f16(type) : type == SINTER_MXFP4;
}

void write_exact_attention(struct writer *writer, bool narrows) {
    const struct attention *attention = &writer->group->attention;
    for (int side = 0; side < 2; side++) {
        int slot = side ? attention->v : attention->k;
        sinter_type type = writer->group->operands[slot].type;
        bool inexact = narrows && !fits_f16(type);
        define(writer, side ? "V_MAY_VANISH" : "K_MAY_VANISH", boolean(narrows && may_vanish_in_f16(type)));
        define(writer, side ? "V_MAY_OVERFLOW" : "K_MAY_OVERFLOW", boolean(inexact));
        if (narrows)
            write_row_function(writer, side ? "tile_v" : "tile_k", attention->copies ? attention->copies + side : slot);
    }
    define(writer, "TILE_CELLS", number(attention->cells != NONE && !attention->copies));
    CODE(writer, exact_attention_text);
}

int64_t merging_blocks(const struct writer *writer) {
    const struct attention *attention = &writer->group->attention;
    return divide_up(attention->rows * writer->group->operands[attention->v].ne[0], writer->launch.threads);
}

bool is_aligned_half(const struct operand *operand) {
    return type_info(operand->type)->bytes == 2 && rows_are_vectors(operand);
}

static bool is_narrow(const struct operand *cache) {
    return cache->type != SINTER_F32 && rows_are_vectors(cache);
}

static sinter_status generate_pass(const struct target *target, const struct group *group, int64_t splits, bool merging,
                                   struct launch_sink *sink) {
    enum { TEAM = 8, FEW_ROWS = 256, SHORT_CACHE = 512, SMALL_HEAD = 128 };
    const struct attention *attention = &group->attention;
    const struct operand *k = &group->operands[attention->k], *v = &group->operands[attention->v];
    bool simple = is_narrow(k) && is_narrow(v), small = max64(k->ne[0], v->ne[0]) <= SMALL_HEAD;
    int crew = (int)max64(target->subgroup, TEAM);
    int64_t partial_words = v->ne[0] + 2, keys = attention->keys;
    struct writer writer;
    writer_start(&writer, target, group);
    int threads = writer_threads(&writer, attention->rows <= FEW_ROWS && small ? 512 : 128);
    while (threads > crew && 4 * (threads + threads / crew * partial_words + 4) > target->shared_bytes)
        threads = writer_threads(&writer, threads / 2);

    reserve_team_space(&writer, TEAM);
    define_shared(&writer, "PARTIALS", threads / crew * partial_words);
    write_attention(&writer, splits, merging);
    write_prefetch(&writer);
    bool prefetch = simple && splits == 1 && attention->rows <= FEW_ROWS && keys <= SHORT_CACHE;
    define(&writer, "TEAM", constant(TEAM));
    define(&writer, "CREW", constant(crew));
    define(&writer, "AHEAD", constant(simple && small ? 2 : 1));
    define(&writer, "PREFETCHED_KEYS", word_argument(&writer, prefetch ? keys : 0));
    define(&writer, "SHARING_HEADS", word_argument(&writer, attention->heads / k->ne[2]));
    return writer_finish(&writer, merging ? merging_blocks(&writer) : attention->rows * splits,
                         (const char *[]){attention_text, NULL}, sink);
}

static sinter_status generate_tiles(const struct target *target, const struct group *group, struct launch_sink *sink) {
    enum { MOST_CHUNKS = 4 };
    const struct attention *attention = &group->attention;
    int side = target->max_threads >= 256 && target->shared_bytes >= 32 << 10 ? 16 : 8, tile = 4 * side;
    int64_t queries = group->operands[attention->q].ne[1], families = attention->rows / queries;
    int64_t chunks = divide_up(group->operands[attention->v].ne[0], tile), slices = divide_up(chunks, MOST_CHUNKS);
    struct writer writer;
    writer_start(&writer, target, group);
    writer_threads(&writer, side * side);
    writer.resident = 2;
    define_shared(&writer, "TILES", (int64_t)2 * tile * tile);
    write_attention(&writer, 1, false);
    write_exact_attention(&writer, false);
    define(&writer, "SIDE", constant(side));
    define(&writer, "V_CHUNKS", constant(divide_up(chunks, slices)));
    define(&writer, "SLICES", constant(slices));
    define(&writer, "FAMILIES", word_argument(&writer, families));
    define(&writer, "QUERY_COUNT", word_argument(&writer, queries));
    return writer_finish(&writer, divide_up(queries, tile) * families * slices,
                         (const char *[]){tiled_attention_text, NULL}, sink);
}

sinter_status generate_attention(const struct target *target, const struct group *group, struct launch_sink *sink) {
    enum { UNSPLIT_KEYS = 512, FEWEST_KEYS = 256, FEWEST_TILED_QUERIES = 32 };
    int64_t keys = group->attention.keys, queries = group->operands[group->attention.q].ne[1];
    if (queries >= FEWEST_TILED_QUERIES && queries < 1 << 30 && keys < 1 << 28)
        return generate_tiles(target, group, sink);
    int64_t splits =
        keys <= UNSPLIT_KEYS ? 1 : min64(keys / FEWEST_KEYS, max64(target->cores / group->attention.rows, 1));
    TRY(generate_pass(target, group, splits, false, sink));
    return splits > 1 ? generate_pass(target, group, splits, true, sink) : SINTER_OK;
}
