// Launches for attention.
#include "kernels/generate.h"

#include "base/os.h"

EMBED_TEXT(attention_result_text, "kernels/portable/attention_result.kernel");
EMBED_TEXT(exact_attention_text, "kernels/portable/exact_attention.kernel");
EMBED_TEXT(attention_text, "kernels/portable/attention.kernel");
EMBED_TEXT(tiled_attention_text, "kernels/portable/tiled_attention.kernel");

int64_t gqa_heads(const struct group *group) {
    const struct attention *attention = &group->attention;
    const struct operand *k = &group->operands[attention->k], *v = &group->operands[attention->v];
    bool one_mask = attention->mask == NONE || group->operands[attention->mask].ne[2] == 1;
    return one_mask && k->ne[2] == v->ne[2] ? attention->heads / k->ne[2] : 1;
}

struct problem attention_problem(const struct group *group) {
    const struct attention *attention = &group->attention;
    const struct operand *k = &group->operands[attention->k];
    int64_t queries = group->operands[attention->q].ne[1], gqa = gqa_heads(group);
    return (struct problem){WORK_ATTENTION,
                            k->type,
                            power_of_two_above(queries),
                            power_of_two_above(attention->keys),
                            k->ne[0],
                            power_of_two_above(attention->rows / queries / gqa),
                            gqa};
}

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

// Where the cache holds a key of a row. The key may lie past the last, and a list's entry may name no cell.
static void write_addressing(struct writer *writer) {
    const struct attention *attention = &writer->group->attention;
    CODE(writer, "FUNCTION u32 cell_of(Context ctx, Index row, u32 key) {\n");
    if (attention->cells == NONE)
        CODE(writer, "    return key;\n}\n");
    else
        CODE(writer,
             "    u32 cell = LOAD_U32(CELLS_SLOT, 4u * (CELLS_START(row) + SMALLER(key, KEYS - 1u) * CELLS_STRIDE));\n"
             "    return cell < $ ? cell : 0u;\n}\n",
             word_argument(writer, writer->group->operands[attention->k].ne[1]));
}

// A scaled dot becomes a score in two steps, as kernels skip the second where a tile's mask is all zeros.
static void write_score_transform(struct writer *writer) {
    const struct attention *attention = &writer->group->attention;
    struct term softcap = float_argument(writer, attention->params.softcap);
    define(writer, "TRANSFORMS_SCORES", constant(attention->params.softcap != 0));
    CODE(writer, "FUNCTION float transform_score(Context ctx, float score) {\n");
    if (attention->params.softcap != 0)
        CODE(writer, "    score = strict_multiply($, tanhf(score / $));\n", softcap, softcap);
    CODE(writer, "    return score;\n}\n"
                 "FUNCTION float mask_score(float score, float mask, float slope) {\n"
                 "    return mask == -INFINITE ? mask : fmaf(slope, mask, score);\n}\n");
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
    write_addressing(writer);
    define(writer, "HEADS", constant(divisor_argument(writer, attention->heads)));
    define(writer, "SCALE", float_argument(writer, attention->params.scale));
    write_score_transform(writer);
    define(writer, "SLOPE_FIRST", float_argument(writer, slope.first));
    define(writer, "SLOPE_SPLIT", float_argument(writer, slope.split));
    define(writer, "ROWS", index_argument(writer, attention->rows));
    define(writer, "KV_SPLITS", word_argument(writer, splits));
    define(writer, "SPLIT_KEYS", word_argument(writer, round_up(divide_up(attention->keys, max64(splits, 1)), 64)));
    define(writer, "MERGING", word_argument(writer, merging));
    CODE(writer, attention_result_text);
}

// Among block formats only MXFP4 can hold values far below F16's least step, as the others' scales are F16.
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
    define(writer, "TILE_CELLS", bare_number(attention->cells != NONE && !attention->copies));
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

enum { TEAM = 8, FEW_ROWS = 256, SMALL_HEAD = 128 };

// A crew is the teams of one subgroup, or one team where there are no subgroups.
static int crew_threads(const struct target *target) {
    return (int)max64(target->subgroup, TEAM);
}

// A block has one row, and each of its teams takes `stages` keys at a time.
static void list_row_candidates(const struct target *target, const struct group *group, struct candidates *candidates) {
    const struct operand *k = &group->operands[group->attention.k], *v = &group->operands[group->attention.v];
    bool small = max64(k->ne[0], v->ne[0]) <= SMALL_HEAD;
    int ahead = small && is_narrow(k) && is_narrow(v) ? 2 : 1, crew = crew_threads(target);
    const int wanted[] = {group->attention.rows <= FEW_ROWS && small ? 512 : 128, 128, 256, small ? 512 : 256};
    for (int i = 0; i < COUNT_OF(wanted); i++) {
        int threads = fitting_threads(target, wanted[i]);
        while (threads > crew && 4 * (threads + threads / crew * (v->ne[0] + 2) + 4) > target->shared_bytes)
            threads /= 2;
        // If even one crew needs too much shared memory, writer_finish() gives the reason.
        int shared_bytes = (int)min64(4 * (v->ne[0] + 2) * (threads / crew), target->shared_bytes);
        add_candidate(target, candidates,
                      (struct kernel_config){FAMILY_PORTABLE, SINTER_F32, 1, threads / TEAM, (int)k->ne[0], ahead,
                                             threads, 1, shared_bytes});
    }
}

static sinter_status generate_rows(const struct target *target, const struct group *group,
                                   const struct config_choice *choice, bool merging, struct launch_sink *sink) {
    const struct attention *attention = &group->attention;
    const struct operand *k = &group->operands[attention->k], *v = &group->operands[attention->v];
    struct writer writer;
    writer_start(&writer, target, group);
    writer_configure(&writer, choice);
    reserve_team_space(&writer, TEAM);
    define_shared(&writer, "PARTIALS", choice->config.threads / crew_threads(target) * (v->ne[0] + 2));
    write_attention(&writer, choice->splits, merging);
    write_prefetch(&writer);
    bool prefetch = is_narrow(k) && is_narrow(v) && choice->splits == 1 && attention->rows <= FEW_ROWS &&
                    attention->keys <= target->thresholds->short_cache;
    define(&writer, "TEAM", constant(TEAM));
    define(&writer, "CREW", constant(crew_threads(target)));
    define(&writer, "AHEAD", constant(choice->config.stages));
    define(&writer, "PREFETCHED_KEYS", word_argument(&writer, prefetch ? attention->keys : 0));
    define(&writer, "SHARING_HEADS", word_argument(&writer, attention->heads / k->ne[2]));
    return writer_finish(&writer, merging ? merging_blocks(&writer) : attention->rows * choice->splits,
                         (const char *[]){attention_text, NULL}, sink);
}

static void list_tile_candidates(const struct target *target, struct candidates *candidates) {
    for (int tile = 64; tile >= 32; tile /= 2)
        add_candidate(target, candidates,
                      (struct kernel_config){FAMILY_PORTABLE, SINTER_F32, tile, tile, tile / 2, 1, tile * tile / 16, 2,
                                             8 * tile * tile});
}

static sinter_status generate_tiles(const struct target *target, const struct group *group,
                                    const struct config_choice *choice, struct launch_sink *sink) {
    enum { MOST_CHUNKS = 4 };
    const struct attention *attention = &group->attention;
    int tile = choice->config.tile_m;
    int64_t queries = group->operands[attention->q].ne[1], families = attention->rows / queries;
    int64_t chunks = divide_up(group->operands[attention->v].ne[0], tile), slices = divide_up(chunks, MOST_CHUNKS);
    struct writer writer;
    writer_start(&writer, target, group);
    writer_configure(&writer, choice);
    define_shared(&writer, "TILES", choice->config.shared_bytes / 4);
    write_attention(&writer, 1, false);
    write_exact_attention(&writer, false);
    define(&writer, "SIDE", constant(tile / 4));
    define(&writer, "V_CHUNKS", constant(divide_up(chunks, slices)));
    define(&writer, "SLICES", constant(slices));
    define(&writer, "FAMILIES", word_argument(&writer, families));
    define(&writer, "QUERY_COUNT", word_argument(&writer, queries));
    return writer_finish(&writer, divide_up(queries, tile) * families * slices,
                         (const char *[]){tiled_attention_text, NULL}, sink);
}

sinter_status generate_attention(const struct target *target, const struct group *group, struct launch_sink *sink) {
    enum { MIN_SPLIT_KEYS = 256, MIN_TILED_QUERIES = 32 };
    int64_t keys = group->attention.keys, queries = group->operands[group->attention.q].ne[1];
    bool tiled = queries >= MIN_TILED_QUERIES && queries < 1 << 30 && keys < 1 << 28;
    struct candidates candidates = {0};
    if (tiled)
        list_tile_candidates(target, &candidates);
    else
        list_row_candidates(target, group, &candidates);
    struct config_choice choice = choose_config(target, attention_problem(group), &candidates);
    if (choice.splits == ANY)
        choice.splits = keys <= target->thresholds->short_cache ? 1 : (int)(target->sm_count / group->attention.rows);
    choice.splits = tiled ? 1 : (int)max64(min64(choice.splits, keys / MIN_SPLIT_KEYS), 1);
    if (tiled)
        return generate_tiles(target, group, &choice, sink);
    TRY(generate_rows(target, group, &choice, false, sink));
    return choice.splits > 1 ? generate_rows(target, group, &choice, true, sink) : SINTER_OK;
}
