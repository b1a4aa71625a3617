#include "kernels/hooks.h"

#include "base/os.h"
#include "kernels/calls.h"
#include "kernels/handover.h"

EMBED_TEXT(narrowed_text, "kernels/ops/narrowed.kernel");
EMBED_TEXT(handover_text, "kernels/portable/handover.kernel");

enum { PREFETCH_ALIGNMENT = 16 };

static void write_map(struct writer *writer, struct term name, const struct index_map *map, int64_t start) {
    // Attention's rounds differ in what they skip, and must share a kernel.
    bool may_skip = start || writer->group->anchor == ANCHOR_ATTENTION;
    CODE(writer, "FUNCTION Index $(Context ctx, Index p) {\n    Index at = $;\n", name,
         may_skip ? index_argument(writer, start) : literal("to_index(0u)"));
    int rank = map->rank - (map->rank && !map->stride[map->rank - 1]);
    for (int d = 0; d < rank; d++) {
        bool scaled = map->stride[d] > (d == 0);
        const char *times = scaled ? " * " : "";
        struct term scale = scaled ? index_argument(writer, map->stride[d]) : literal("");
        if (d + 1 == map->rank) {
            CODE(writer, "    at += p$$;\n", times, scale);
            break;
        }
        int word = divisor_argument(writer, map->size[d]);
        if (map->stride[d])
            CODE(writer, "    at += REMAINDER(p, $u)$$;\n", word, times, scale);
        CODE(writer, "    p = QUOTIENT(p, $u);\n", word);
    }
    CODE(writer, "    return at;\n}\n");
}

// Adds RoPE's arguments in the order that positions.kernel expects, and returns the first.
static int rope_arguments(struct writer *writer, const struct part *part) {
    struct rope_constants rope = part->rotation;
    const float floats[] = {rope.log2_ratio, rope.freq_scale, rope.ramp_start,
                            rope.ramp_slope, rope.ramp_gain,  rope.gain};
    int first = writer->launch.word_count;
    word_argument(writer, part->rope.first);
    word_argument(writer, part->rope.dims);
    word_argument(writer, part->rope.mode == SINTER_ROPE_NEOX);
    for (int i = 0; i < COUNT_OF(floats); i++)
        float_argument(writer, floats[i]);
    divisor_argument(writer, part->head_size);
    return first;
}

void write_narrowed_order(struct writer *writer) {
    CODE(writer, narrowed_text);
}

void write_narrowed_store(struct writer *writer, const struct narrowed_form *form) {
    struct term gaps[MAX_PARTS];
    for (int copy = 0; copy < form->copies; copy++)
        gaps[copy] = word_argument(writer, form->run_gaps[copy]);
    define_table(writer, "HANDED_GAP", gaps, form->copies);
    define(writer, "HANDED_SLOT", constant(form->operand));
    define(writer, "HANDED_COPIES", constant(form->copies));
    define(writer, "HANDED_PITCH", word_argument(writer, form->depth * form->columns));
    define(writer, "HANDED_STAGE", word_argument(writer, form->stage_k_blocks));
    define(writer, "HANDED_COLUMNS", word_argument(writer, form->columns));
    define(writer, "HANDED_DEPTH", constant(divisor_argument(writer, form->depth)));
    if (form->scaled_columns)
        define(writer, "HANDED_SCALES", word_argument(writer, narrowed_form_bytes(form) / 4));
    write_narrowed_order(writer);
    CODE(writer, handover_text);
}

void write_helpers(struct writer *writer) {
    const struct group *group = writer->group;
    bool written[OP_COUNT] = {false};
    for (int i = 0; i < group->operand_count; i++)
        write_map(writer, (struct term){"at$", i}, &group->operands[i].map, group->operands[i].skipped);
    for (const struct step *step = group->steps; step < group->steps + group->step_count; step++) {
        if (step->code != STEP_ELEMENT || written[step->op])
            continue;
        written[step->op] = true;
        CODE(writer,
             "FUNCTION float op_$(float x, float y, float k0, float k1, float k2, float k3) {\n    return $;\n}\n",
             op_table[step->op].name, op_table[step->op].expression);
    }
    write_formulas(writer);
    if (group->handed.copies && group->anchor != ANCHOR_ATTENTION)
        write_narrowed_store(writer, &group->handed);
    struct term rotates[MAX_PARTS], words[MAX_PARTS];
    for (int p = 0; p < group->part_count; p++) {
        writer->rope_word[p] = group->parts[p].head_size ? rope_arguments(writer, &group->parts[p]) : 0;
        rotates[p] = constant(group->parts[p].head_size != 0);
        words[p] = constant(writer->rope_word[p]);
    }
    if (group->part_count) {
        define(writer, "PARTS", constant(group->part_count));
        define_table(writer, "PART_ROTATES", rotates, group->part_count);
        define_table(writer, "PART_ROPE", words, group->part_count);
        CODE(writer, "#define FOR_PARTS(X)");
        for (int p = 0; p < group->part_count; p++)
            CODE(writer, " X($u)", p);
        CODE(writer, "\n");
    }
}

void write_lanes_of(struct writer *writer, int width) {
    define(writer, "WIDTH", constant(width));
    CODE(writer, "FUNCTION Lanes lanes_of(Context ctx, u32 part, Index item) {\n"
                 "    if (PART_ROTATES(part) != 0u)\n"
                 "        return rope_lanes(ctx, PART_ROPE(part), item);\n"
                 "    return make_lanes(item * WIDTH, item * WIDTH + 1u);\n}\n");
}

bool suits_prefetch(const struct operand *operand) {
    enum { SMALL_BYTES = 64 << 10 };
    return !operand_is_written(operand) && !is_quantised(operand->type) && operand->leaf.bytes &&
           operand->region.bytes <= SMALL_BYTES && operand->region.offset % PREFETCH_ALIGNMENT == 0;
}

// Only leaves are prefetched. The others have a size of zero, so that a model's first layer needs no kernels of its
// own.
void write_prefetch(struct writer *writer) {
    CODE(writer, "FUNCTION void prefetch_small_operands(Context ctx) {\n");
    for (int i = 0; i < writer->group->operand_count; i++) {
        const struct operand *operand = &writer->group->operands[i];
        const struct region *region = &operand->region;
        if (operand_is_written(operand) || is_quantised(operand->type))
            continue;
        struct term bytes =
            word_argument(writer, suits_prefetch(operand) ? round_up(region->bytes, PREFETCH_ALIGNMENT) : 0);
        CODE(writer, "    if (BLOCK == 0u && THREAD == 0u && $ != 0u) {\n        PREFETCH_RANGE($u, 0u, $);\n    }\n",
             bytes, i, bytes);
    }
    CODE(writer, "}\n");
}

void write_leaf_prefetch(struct writer *writer, int64_t blocks) {
    enum { MOST_BYTES = 4 << 20, MOST_OF_A_BLOCK = 32 << 10 };
    CODE(writer, "FUNCTION void prefetch_leaves(Context ctx) {\n");
    for (int i = 0; (writer->target->features & FEATURE_PDL) && i < writer->group->operand_count; i++) {
        const struct operand *operand = &writer->group->operands[i];
        const struct region *region = &operand->region;
        if (!operand->leaf.bytes || (operand_is_written(operand) && writer->group->anchor != ANCHOR_ROUTINE))
            continue;
        int64_t bytes = round_up(region->bytes, PREFETCH_ALIGNMENT),
                share = round_up(divide_up(bytes, blocks), PREFETCH_ALIGNMENT);
        bool small = bytes <= MOST_BYTES && share <= MOST_OF_A_BLOCK && region->offset % PREFETCH_ALIGNMENT == 0;
        struct term all = word_argument(writer, small ? bytes : 0), mine = word_argument(writer, small ? share : 0);
        CODE(writer, "    if (THREAD == 0u && BLOCK * $ < $) {\n", mine, all);
        CODE(writer, "        PREFETCH_RANGE($u, BLOCK * $, SMALLER($, $ - BLOCK * $));\n    }\n", i, mine, mine, all,
             mine);
    }
    CODE(writer, "}\n");
}

static bool strides_are_multiples(const struct operand *operand, int first_digit, int count) {
    bool multiples = is_quantised(operand->type) ||
                     operand->region.offset % min64(16, (int64_t)count * type_info(operand->type)->bytes) == 0;
    for (int d = first_digit; d < operand->map.rank; d++)
        multiples &= operand->map.stride[d] % count == 0;
    return multiples;
}

bool rows_are_aligned(const struct operand *operand, int count) {
    return operand->stride[0] == 1 && operand->ne[0] % count == 0 && operand->stride[1] % count == 0 &&
           strides_are_multiples(operand, 0, count);
}

bool rows_are_vectors(const struct operand *operand) {
    return is_float(operand->type) && rows_are_aligned(operand, (int)max64(8, 16 / type_info(operand->type)->bytes));
}

static bool are_neighbours(const struct body *body) {
    return body->width > 1 && !body->apart;
}

// True if the lanes are one aligned vector of the step's operand.
static bool is_vector(const struct body *body, const struct step *step, const struct operand *operand) {
    const struct index_map *map = &operand->map;
    int count = body->width;
    return are_neighbours(body) && !is_integer(operand->type) && (count == 4 || !is_quantised(operand->type)) &&
           map->rank && map->stride[0] == 1 && map->size[0] % count == 0 && strides_are_multiples(operand, 1, count) &&
           (step->b == NONE || (operand->ne[0] % count == 0 && operand->stride[1] % count == 0));
}

// True if a product's epilogue finds the operand in the same place for every column, as it does a bias.
static bool follows_rows(const struct group *group, const struct body *body, const struct index_map *map) {
    if (group->anchor != ANCHOR_PRODUCT || body->loads != LOADS_TO_GATHERED || map->rank < 2)
        return false;
    int64_t period = 1;
    for (int d = 0; d + 1 < map->rank; d++)
        period *= map->size[d];
    return !map->stride[map->rank - 1] && period && group->parts[body->part].row_length % period == 0;
}

// Where lane i of a step finds its operand.
static const char *lane_position(const struct writer *writer, const struct body *body, const struct operand *operand,
                                 bool vector) {
    const struct index_map *map = &operand->map;
    int64_t head_size = body->part == INPUT_PART ? 0 : writer->group->parts[body->part].head_size;
    int64_t span = head_size ? head_size : body->apart ? 0 : body->width; // an aligned run that holds all the lanes
    bool by_rows = follows_rows(writer->group, body, map);
    if (vector || body->width == 1 || (span && map->rank && !map->stride[0] && map->size[0] % span == 0))
        return by_rows ? "rows.first" : "lanes.first";
    if (by_rows)
        return "i == 0u ? rows.first : rows.second";
    return body->width == 2 ? "i == 0u ? lanes.first : lanes.second" : "lanes.first + i";
}

// A store rounds by itself, so it passes over a conversion between floats.
static int stored_value(const struct group *group, const struct step *store) {
    const struct step *value = &group->steps[store->a];
    bool rounds = value->code == STEP_CONVERT && is_float(value->type) && is_float(group->steps[value->a].type);
    return rounds && value->type == group->operands[store->operand].type ? value->a : store->a;
}

const struct step *handed_store(const struct group *group, enum access access) {
    for (const struct step *step = group->steps; step < group->steps + group->step_count; step++)
        if (step->code == STEP_STORE && group->operands[step->operand].access == access)
            return step;
    return NULL;
}

const struct step *returned_store(const struct group *group) {
    return handed_store(group, group->handed.scaled_columns ? ACCESS_WRITE_NARROWED : ACCESS_WRITE_ARRANGED);
}

void write_return(struct writer *writer) {
    const struct step *store = returned_store(writer->group);
    if (store)
        CODE(writer, "    return v$;\n", stored_value(writer->group, store));
    else
        CODE(writer, "    return same_floats(0.0f);\n");
}

static void write_access(struct writer *writer, const struct body *body, int index) {
    const struct step *step = &writer->group->steps[index];
    const struct operand *operand = &writer->group->operands[step->operand];
    if (step->code == STEP_STORE && step == returned_store(writer->group))
        return;
    if (operand->access == ACCESS_WRITE_NARROWED && body->width == 4 && is_vector(body, step, operand)) {
        CODE(writer, "    store_narrowed4(ctx, at$(ctx, lanes.first), v$);\n", step->operand, step->a);
        return;
    }
    if (operand->access == ACCESS_WRITE_NARROWED) {
        CODE(writer, "    EACH(i, $u) ", body->width);
        if (writer->group->anchor == ANCHOR_PRODUCT)
            CODE(writer, "store_narrowed(ctx, to_u32(i == 0u ? gathered.rows.first : gathered.rows.second), "
                         "gathered.column");
        else
            CODE(writer, "store_narrowed_element(ctx, at$(ctx, $)", step->operand,
                 lane_position(writer, body, operand, false));
        CODE(writer, ", v$.v[i]);\n", step->a);
        return;
    }
    bool vector = is_vector(body, step, operand), integer = is_integer(operand->type);
    const char *lane = vector ? "0" : "i", *element = vector ? "" : ".v[i]";
    const char *suffix = integer ? "_integer" : !vector ? "1" : body->width == 4 ? "4" : "2";
    if (step->code == STEP_LOAD && step->op == OP_ADD_ID)
        CODE(writer, "    EACH(i, $u) v$.v[i] = f32_from_bits(v$.v[i] == to_i64($) ? 0x80000000u : 0x7fc00000u);\n",
             body->width, index, step->b, SKIPPED_ID);
    else if (step->code == STEP_LOAD && step->b != NONE)
        CODE(writer, "    EACH(i, $u) v$.v[i] = $;\n", body->width, index, integer ? "to_i64(0)" : "NOT_A_NUMBER");
    if (vector)
        CODE(writer, "    ");
    else
        CODE(writer, "    EACH(i, $u) ", body->width);
    if (step->b != NONE)
        CODE(writer, "if (is_row(v$.v[$], $))\n        ", step->b, lane, index_argument(writer, operand->ne[1]));
    if (step->code == STEP_LOAD)
        CODE(writer, "v$$ = load$(ctx, $, ", index, element, suffix, type_name(operand->type));
    else
        CODE(writer, "store$(ctx, $, ", suffix, type_name(operand->type));
    if (step->code == STEP_LOAD && !integer)
        CODE(writer, "$u, ", operand->tile);
    CODE(writer, "$u, at$(ctx, $)", step->operand, step->operand, lane_position(writer, body, operand, vector));
    if (step->b != NONE)
        CODE(writer, " + to_index(v$.v[$]) * $", step->b, lane, index_argument(writer, operand->stride[1]));
    if (step->code == STEP_STORE)
        CODE(writer, ", v$$", stored_value(writer->group, step), element);
    CODE(writer, ");\n");
}

static void write_element(struct writer *writer, const struct step *step) {
    const struct op_info *op = &op_table[step->op];
    CODE(writer, "op_$(v$.v[i], v$.v[i]", op->name, step->a, step->b == NONE ? step->a : step->b);
    for (int k = 0; k < ELEMENT_PARAMS; k++)
        CODE(writer, ", $", k < op->float_params ? float_argument(writer, step->k[k]) : literal("0.0f"));
    CODE(writer, ")");
}

static void write_slope(struct writer *writer, const struct body *body, const struct step *step) {
    struct slope_constants slope = slope_constants(step->k[0], (int64_t)step->k[1]);
    CODE(writer, "alibi_slope(to_f32(at$(ctx, $)), $, ", step->operand,
         lane_position(writer, body, &writer->group->operands[step->operand], false),
         float_argument(writer, slope.first));
    CODE(writer, "$)", float_argument(writer, slope.split));
}

static void write_value(struct writer *writer, const struct body *body, int index) {
    const struct step *step = &writer->group->steps[index];
    if (step->code == STEP_RMS_NORM) { // of a product's input, which scales the dots instead
        CODE(writer, "    Floats v$ = v$;\n", index, step->a);
        return;
    }
    if (step->code == STEP_ROPE) {
        CODE(writer, "    Floats v$ = rope_rotate(ctx, $u, lanes, v$, to_f32($(v$.v[0])), $, $u);\n", index,
             writer->rope_word[step->part], step->a, is_integer(writer->group->steps[step->b].type) ? "to_i32" : "",
             step->b, step->operand == NONE ? "false" : "true", step->operand == NONE ? 0 : step->operand);
        return;
    }
    CODE(writer, is_integer(step->type) ? "    Integers v$;\n" : "    Floats v$ = same_floats(0.0f);\n", index);
    if (step->code == STEP_LOAD) {
        write_access(writer, body, index);
        return;
    }
    CODE(writer, "    EACH(i, $u) v$.v[i] = ", body->width, index);
    if (step->code == STEP_ELEMENT)
        write_element(writer, step);
    else if (step->code == STEP_SLOPE)
        write_slope(writer, body, step);
    else if (step->code == STEP_FORMULA)
        CODE(writer, "formula$(ctx, at$(ctx, $))", index, step->operand,
             lane_position(writer, body, &writer->group->operands[step->operand], false));
    else if (step->code == STEP_INDEX)
        CODE(writer, "to_f32(at$(ctx, $))", step->operand,
             lane_position(writer, body, &writer->group->operands[step->operand], false));
    else if (!is_integer(step->type) && is_integer(writer->group->steps[step->a].type))
        CODE(writer, "rounded($, integer_to_f32(v$.v[i]))", type_name(step->type), step->a);
    else
        CODE(writer, is_integer(step->type) ? "wrapped($, to_i64(v$.v[i]))" : "rounded($, v$.v[i])",
             type_name(step->type), step->a);
    CODE(writer, ";\n");
}

static const char *given_value(const struct body *body, int step) {
    for (int i = 0; i < body->given_count; i++)
        if (body->given[i].step == step)
            return body->given[i].value;
    return NULL;
}

static bool is_gathered(const struct step *step) {
    return (step->code == STEP_LOAD || step->code == STEP_FORMULA) && step->b == NONE && step->part != INPUT_PART;
}

static const char *value_type(const struct step *step) {
    return is_integer(step->type) ? "Integers" : "Floats";
}

void write_gathered_record(struct writer *writer) {
    const struct group *group = writer->group;
    CODE(writer, "RECORD(Gathered) {\n    Lanes lanes;\n");
    if (group->anchor == ANCHOR_PRODUCT && handed_store(group, ACCESS_WRITE_NARROWED))
        CODE(writer, "    Lanes rows;\n    u32 column;\n");
    if (group->product.expert_ids != NONE)
        CODE(writer, "    bool has_matrix, is_skipped;\n");
    for (int i = 0; i < group->step_count; i++)
        if (is_gathered(&group->steps[i]))
            CODE(writer, "    $ v$;\n", value_type(&group->steps[i]), i);
    CODE(writer, "};\n");
}

void write_body(struct writer *writer, const struct body *body) {
    const struct group *group = writer->group;
    bool needed[MAX_STEPS] = {false};
    for (int i = group->step_count - 1; i >= 0; i--) {
        const struct step *step = &group->steps[i];
        bool is_store = step->code == STEP_STORE;
        needed[i] |=
            i == body->results[0] || i == body->results[1] || (is_store && body->stores && step->part == body->part);
        needed[i] |= body->loads == LOADS_TO_GATHERED && step->part == body->part && is_gathered(step);
        if (!needed[i] || given_value(body, i))
            continue;
        if (step->a != NONE)
            needed[is_store ? stored_value(group, step) : step->a] = true;
        if (step->b != NONE)
            needed[step->b] = true;
    }
    // Every load comes before any store, as a result may take the place of a source.
    for (int i = 0; i < group->step_count; i++) {
        if (needed[i] && given_value(body, i))
            CODE(writer, "    Floats v$ = $;\n", i, given_value(body, i));
        else if (needed[i] && body->loads == LOADS_FROM_GATHERED && is_gathered(&group->steps[i]))
            CODE(writer, "    $ v$ = gathered.v$;\n", value_type(&group->steps[i]), i, i);
        else if (needed[i] && group->steps[i].code != STEP_STORE)
            write_value(writer, body, i);
        if (needed[i] && body->loads == LOADS_TO_GATHERED)
            CODE(writer, "    gathered.v$ = v$;\n", i, i);
    }
    for (int i = 0; i < group->step_count; i++)
        if (needed[i] && group->steps[i].code == STEP_STORE)
            write_access(writer, body, i);
}
