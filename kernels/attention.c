// What all attention kernels share: addressing, results, and the launch that merges split-KV.
#include "kernels/generate.h"

#include "base/os.h"

#include <string.h>

EMBED_TEXT(attention_result_text, "kernels/portable/attention_result.kernel");
EMBED_TEXT(attention_mask_text, "kernels/portable/attention_mask.kernel");
EMBED_TEXT(attention_merge_text, "kernels/portable/attention_merge.kernel");
EMBED_TEXT(exact_attention_text, "kernels/portable/exact_attention.kernel");

int64_t gqa_heads(const struct group *group) {
    const struct attention *attention = &group->attention;
    const struct operand *k = &group->operands[attention->k], *v = &group->operands[attention->v];
    bool one_mask = attention->mask == NONE || group->operands[attention->mask].ne[2] == 1;
    return one_mask && k->ne[2] == v->ne[2] ? attention->heads / k->ne[2] : 1;
}

bool values_lie_in_keys(const struct group *group) {
    const struct operand *k = &group->operands[group->attention.k], *v = &group->operands[group->attention.v];
    return k->region.buffer == v->region.buffer && k->region.value == v->region.value &&
           k->region.offset == v->region.offset && k->skipped == v->skipped && k->type == v->type &&
           k->tile == v->tile && v->ne[0] <= k->ne[0] && map_equal(&k->map, &v->map) &&
           memcmp(k->stride, v->stride, 2 * sizeof *k->stride) == 0;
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

int64_t split_keys(const struct group *group, int64_t splits) {
    return round_up(divide_up(group->attention.keys, max64(splits, 1)), 64);
}

bool needs_merging(const struct group *group, int64_t splits) {
    return splits > 1 || group->attention.round || group->attention.later_rounds || group->attention.always_merges;
}

// Of a partial result for every row.
static int64_t partial_bytes(const struct group *group) {
    return 4 * group->attention.rows * (round_up(group->operands[group->attention.result].ne[0], 4) + 4);
}

static int64_t carried_bytes(const struct group *group) {
    return needs_merging(group, 1) ? round_up(2 * partial_bytes(group), SCRATCH_ALIGNMENT) : 0;
}

int64_t end_of_partials(const struct group *group, int64_t splits) {
    int64_t bytes = needs_merging(group, splits) ? splits * partial_bytes(group) : 0;
    return group->attention.scratch + carried_bytes(group) + round_up(bytes, SCRATCH_ALIGNMENT);
}

// Whether the result is handed over is an argument, as these kernels are slow to compile.
static void write_handover(struct writer *writer) {
    const struct group *group = writer->group;
    define(writer, "MAY_HAND_OVER", bare_number(writer->target->narrowed_form != NULL));
    if (!writer->target->narrowed_form)
        return;
    struct narrowed_form form = group->handed.copies ? group->handed : (struct narrowed_form){.depth = 1, .copies = 1};
    form.operand = group->attention.result;
    define(writer, "HANDED_OVER", word_argument(writer, group->handed.copies));
    write_narrowed_store(writer, &form);
}

static void write_results(struct writer *writer, int64_t splits, bool merging) {
    const struct group *group = writer->group;
    const struct attention *attention = &group->attention;
    int64_t start = attention->scratch + carried_bytes(group);
    if (merging)
        define(writer, "CARRIED", constant(bind_scratch(writer, attention->scratch, carried_bytes(group), true)));
    define(writer, "SCRATCH", constant(bind_scratch(writer, start, end_of_partials(group, splits) - start, !merging)));
    CODE(writer, "#define IS_PARTIAL ($ != 0u)\n", word_argument(writer, needs_merging(group, splits)));
    write_helpers(writer);
    define_operand(writer, "SINKS", attention->sinks);
    define_operand(writer, "RESULT", attention->result);
    define(writer, "RESULT_IN_FOURS", boolean(rows_are_aligned(&group->operands[attention->result], 4)));
    define(writer, "V_SIZE", constant(group->operands[attention->result].ne[0]));
    define(writer, "KV_SPLITS", word_argument(writer, splits));
    write_handover(writer);
    CODE(writer, attention_result_text);
}

// It is given only the operands that it uses, so that one kernel serves every type of cache.
sinter_status generate_attention_merge(const struct target *target, const struct group *group, int64_t splits,
                                       struct launch_sink *sink) {
    enum { SPLITS_FOR_A_TEAM = 8, MOST_TEAMS = 16 };
    const struct attention *attention = &group->attention;
    struct operand operands[2] = {group->operands[attention->result]};
    struct group results = *group;
    results.operands = operands;
    results.operand_count = 1;
    results.attention.result = 0;
    if (attention->sinks != NONE)
        operands[results.attention.sinks = results.operand_count++] = group->operands[attention->sinks];
    struct writer writer;
    writer_start(&writer, target, &results);
    int threads = writer_threads(&writer, 256);
    int64_t teams = min64(power_of_two_above(divide_up(splits, SPLITS_FOR_A_TEAM)), MOST_TEAMS);
    define_shared(&writer, "TEAM_RESULTS", 6L * threads);
    write_results(&writer, splits, true);
    define(&writer, "MERGE_TEAMS", word_argument(&writer, teams));
    define(&writer, "ROWS", index_argument(&writer, attention->rows));
    define(&writer, "ROUND", word_argument(&writer, attention->round));
    define(&writer, "LATER_ROUNDS", word_argument(&writer, attention->later_rounds));
    int64_t fours = needs_merging(group, splits) ? attention->rows * divide_up(operands[0].ne[0], 4) : 0;
    if (group->handed.copies)
        fours = round_up(fours, 64); // the kernel then permutes that many
    return writer_finish(&writer, divide_up(fours, threads / teams), (const char *[]){attention_merge_text, NULL},
                         sink);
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
    CODE(writer, "    return score;\n}\n");
}

void write_attention(struct writer *writer, int64_t splits) {
    const struct attention *attention = &writer->group->attention;
    struct slope_constants slope = slope_constants(attention->params.max_bias, attention->heads);
    write_results(writer, splits, false);
    write_row_function(writer, "q", attention->q);
    write_row_function(writer, "k", attention->k);
    write_row_function(writer, "v", attention->v);
    define_operand(writer, "K", attention->k);
    define_operand(writer, "V", attention->v);
    define_operand(writer, "MASK", attention->mask);
    define_operand(writer, "CELLS", attention->cells);
    define(writer, "K_SIZE", constant(writer->group->operands[attention->k].ne[0]));
    define(writer, "KEYS", word_argument(writer, attention->keys));
    write_addressing(writer);
    define(writer, "HEADS", constant(divisor_argument(writer, attention->heads)));
    define(writer, "SCALE", float_argument(writer, attention->params.scale));
    write_score_transform(writer);
    define(writer, "SLOPE_FIRST", float_argument(writer, slope.first));
    define(writer, "SLOPE_SPLIT", float_argument(writer, slope.split));
    define(writer, "SPLIT_KEYS", word_argument(writer, split_keys(writer->group, splits)));
    CODE(writer, attention_mask_text);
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

bool is_aligned_half(const struct operand *operand) {
    return type_info(operand->type)->bytes == 2 && rows_are_vectors(operand);
}
