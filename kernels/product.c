// The hooks and tables that every kernel for a product uses.
#include "kernels/generate.h"

#include "base/os.h"
#include "kernels/integer_gemm.h"

EMBED_TEXT(product_text, "kernels/portable/product.kernel");
EMBED_TEXT(epilogue_text, "kernels/portable/epilogue.kernel");
EMBED_TEXT(patches_text, "kernels/portable/patches.kernel");

int64_t part_tasks(const struct part *part) {
    return part->dots[1] == NONE ? divide_up(part->row_length, 2) : part->row_length;
}

int64_t product_tasks(const struct group *group) {
    int64_t tasks = 0;
    for (int p = 0; p < group->part_count; p++)
        tasks += part_tasks(&group->parts[p]);
    return tasks;
}

const struct operand *product_weights(const struct group *group, int part, int side) {
    const int *dots = group->parts[part].dots;
    return &group->operands[group->steps[dots[dots[1] == NONE ? 0 : side]].operand];
}

uint64_t part_formats(const struct writer *writer, int part) {
    uint64_t own = 1ULL << product_weights(writer->group, part, 0)->type;
    return writer->shares_formats ? own | writer->group->product.formats[part] : own;
}

int64_t columns_per_matrix(const struct group *group) {
    if (group->product.expert_ids != NONE)
        return 1;
    int64_t shared = max64(group->product.columns, group->product.all_columns);
    for (int matrix = 0; matrix < 2 * group->part_count; matrix++) {
        const struct index_map *map = &product_weights(group, matrix / 2, matrix % 2)->map;
        for (int64_t run = map->rank && !map->stride[0] ? map->size[0] : 1; run;) {
            int64_t rest = shared % run;
            shared = run;
            run = rest;
        }
    }
    return min64(shared, group->product.columns);
}

bool rows_start_tiles(const struct operand *weights) {
    int count = weights->tile * type_info(weights->type)->block;
    return is_quantised(weights->type) && weights->skipped % count == 0 && rows_are_aligned(weights, count);
}

static void write_weight_tables(struct writer *writer) {
    enum { START, ROW_STRIDE, STRIDE, SLOT, TILE, ALIGNED, STARTS_TILES, TABLES };
    static const char *const names[TABLES] = {
        "MATRIX_START(i, source)", "ROW_STRIDE",      "WEIGHT_STRIDE", "WEIGHT_SLOT", "WEIGHT_TILE",
        "WEIGHT_IS_ALIGNED",       "ROWS_START_TILES"};
    const struct group *group = writer->group;
    struct term tables[TABLES][2 * MAX_PARTS];
    for (int i = 0; i < 2 * group->part_count; i++) {
        const struct operand *weights = product_weights(group, i / 2, i % 2);
        int slot = (int)(weights - group->operands);
        bool repeated = i % 2 && group->parts[i / 2].dots[1] == NONE;
        tables[START][i] = (struct term){"at$(ctx, source)", slot};
        tables[ROW_STRIDE][i] = repeated ? tables[ROW_STRIDE][i - 1] : index_argument(writer, weights->stride[1]);
        tables[STRIDE][i] =
            weights->stride[0] == 1 ? literal("to_index(1u)") : index_argument(writer, weights->stride[0]);
        tables[SLOT][i] = constant(slot);
        tables[TILE][i] = constant(weights->tile);
        tables[ALIGNED][i] = constant(rows_are_aligned(weights, 8));
        tables[STARTS_TILES][i] = constant(rows_start_tiles(weights));
    }
    for (int t = 0; t < TABLES; t++)
        define_table(writer, names[t], tables[t], 2 * group->part_count);
}

static void write_part_tables(struct writer *writer) {
    enum { TYPE, ROWS, TASKS, FIRST_TASK, DUAL, TABLES };
    static const char *const names[TABLES] = {"WEIGHT_TYPE", "PART_ROWS", "PART_TASKS", "PART_FIRST_TASK",
                                              "PART_IS_DUAL"};
    const struct group *group = writer->group;
    struct term tables[TABLES][MAX_PARTS];
    int64_t first_task = 0;
    for (int p = 0; p < group->part_count; p++) {
        const struct part *part = &group->parts[p];
        sinter_type type = product_weights(group, p, 0)->type;
        tables[TYPE][p] = part_formats(writer, p) == 1ULL << type ? type_name(type) : word_argument(writer, type);
        tables[ROWS][p] = word_argument(writer, part->row_length);
        tables[TASKS][p] = word_argument(writer, part_tasks(part));
        tables[FIRST_TASK][p] = p ? word_argument(writer, first_task) : constant(0);
        tables[DUAL][p] = constant(part->dots[1] != NONE);
        first_task += part_tasks(part);
    }
    for (int t = 0; t < TABLES; t++)
        define_table(writer, names[t], tables[t], group->part_count);
}

bool weights_exceed_f16(const struct group *group) {
    bool exceed = false;
    for (int p = 0; p < group->part_count; p++)
        exceed |= is_float(product_weights(group, p, 0)->type) && !fits_f16(product_weights(group, p, 0)->type);
    return exceed;
}

static bool narrows_range(const struct writer *writer) {
    return writer->narrows && weights_exceed_f16(writer->group);
}

static bool rechecks(const struct writer *writer) {
    const struct product *product = &writer->group->product;
    return narrows_range(writer) || product->weighs_values || (product->norm != NONE && !writer->has_exact_norm);
}

static void write_input(struct writer *writer) {
    const struct group *group = writer->group;
    const struct product *product = &group->product;
    bool has_norm = product->norm != NONE;
    int width = product->depth % 4 == 0 && !is_convolution(group) ? 4 : 1,
        unnormed = has_norm ? group->steps[product->norm].a : product->input;
    define(writer, "INPUT_WIDTH", constant(width));
    define(writer, "HAS_NORM", constant(has_norm));
    define(writer, "EPSILON", has_norm ? float_argument(writer, group->steps[product->norm].k[0]) : literal("0.0f"));
    CODE(writer, "RECORD(Input) {\n    Floats values, unnormed;\n};\n"
                 "FUNCTION Input product_input(Context ctx, Index position)");
    if (product->window.swapped || product->input == NONE || (writer->input_is_made && !rechecks(writer))) {
        CODE(writer, product->window.swapped ? "; // in patches.kernel\n" : " {\n    return Input();\n}\n");
        return;
    }
    CODE(writer, " {\n    position += FIRST_COLUMN * DEPTH;\n    Lanes lanes = make_lanes(position, position);\n");
    write_body(writer, &(struct body){.part = INPUT_PART, .width = width, .results = {product->input, unnormed}});
    CODE(writer, "    Input made;\n    made.values = v$;\n    made.unnormed = v$;\n    return made;\n}\n",
         product->input, unnormed);
}

void write_expert_ids(struct writer *writer) {
    const struct group *group = writer->group;
    define(writer, "FIRST_COLUMN",
           group->product.all_columns ? index_argument(writer, group->product.first_column) : literal("to_index(0u)"));
    define(writer, "HAS_EXPERTS", bare_number(group->product.expert_ids != NONE));
    if (group->product.expert_ids == NONE)
        return;
    int ids = group->steps[group->product.expert_ids].operand;
    define(writer, "SKIPPED_ID", (struct term){"($)", SKIPPED_ID});
    define(writer, "EXPERTS", word_argument(writer, group->product.experts));
    CODE(writer, "#define EXPERT_ID(column) load_integer(ctx, $, $u, at$(ctx, FIRST_COLUMN + (column)))\n",
         type_name(group->operands[ids].type), ids, ids);
}

static void write_part_bodies(struct writer *writer, bool gathering) {
    const struct group *group = writer->group;
    for (int p = 0; p < group->part_count; p++) {
        const struct part *part = &group->parts[p];
        bool dual = part->dots[1] != NONE;
        struct body body = {.part = p,
                            .width = dual ? 1 : 2,
                            .apart = part->head_size ? part->rope.mode != SINTER_ROPE_ADJACENT : part->row_length % 2,
                            .loads = gathering ? LOADS_TO_GATHERED : LOADS_FROM_GATHERED,
                            .results = {!gathering && group->handed.records ? group->handed.normed : NONE, NONE},
                            .stores = !gathering,
                            .given_count = dual ? 2 : 1,
                            .given = {{part->dots[0], "both"}, {part->dots[1], "same_floats(second)"}}};
        CODE(writer, "  if (part == $u) {\n", p);
        write_body(writer, &body);
        if (body.results[0] != NONE)
            CODE(writer, "    return v$;\n", body.results[0]);
        CODE(writer, "  }\n");
    }
}

static void write_epilogue(struct writer *writer) {
    define(writer, "HANDS_OVER", bare_number(handed_store(writer->group, ACCESS_WRITE_NARROWED) != NULL));
    write_gathered_record(writer);
    CODE(writer, "FUNCTION Gathered gather(Context ctx, u32 part, Lanes rows, Lanes lanes) {\n"
                 "  Gathered gathered;\n  gathered.lanes = lanes;\n");
    write_part_bodies(writer, true);
    CODE(writer,
         "  return gathered;\n}\n"
         "FUNCTION Floats apply_steps(Context ctx, u32 part, Gathered gathered, float first, float second) {\n");
    CODE(writer, "  Lanes lanes = gathered.lanes;\n  Floats both = same_floats(first);\n  both.v[1] = second;\n");
    write_part_bodies(writer, false);
    CODE(writer, "  return both;\n}\n");
}

static void write_window(struct writer *writer) {
    const struct group *group = writer->group;
    const struct window *window = &group->product.window;
    int slot = group->steps[window->swapped ? group->product.input : group->parts[0].dots[0]].operand;
    const struct operand *image = &group->operands[slot];
    struct term sizes[2], strides[2], pads[2], dilations[2], sides[2], steps[3];
    for (int d = 0; d < 2; d++) {
        sizes[d] = constant(window->size[d]);
        strides[d] = word_argument(writer, window->stride[d]);
        pads[d] = word_argument(writer, window->pad[d]);
        dilations[d] = word_argument(writer, window->dilation[d]);
        sides[d] = word_argument(writer, image->ne[d]);
    }
    for (int d = 0; d < 3; d++)
        steps[d] = index_argument(writer, image->stride[d]);
    define_table(writer, "KERNEL_SIZE", sizes, 2);
    define_table(writer, "KERNEL_STRIDE", strides, 2);
    define_table(writer, "KERNEL_PAD", pads, 2);
    define_table(writer, "KERNEL_DILATION", dilations, 2);
    define_table(writer, "IMAGE_SIZE", sides, 2);
    define_table(writer, "IMAGE_STRIDE", steps, 3);
    define(writer, "PLACES_ACROSS", word_argument(writer, window->places[0]));
    define(writer, "IMAGE_TYPE", type_name(image->type));
    define(writer, "IMAGE_SLOT", constant(slot));
    define(writer, "IMAGE_START(column)", (struct term){"at$(ctx, column)", slot});
    define(writer, "SWAPPED", bare_number(window->swapped));
    if (window->swapped) {
        define(writer, "BY_DEPTH", constant(divisor_argument(writer, group->product.depth)));
        define(writer, "BY_PLACES", constant(divisor_argument(writer, window->places[0] * window->places[1])));
    }
    CODE(writer, patches_text);
}

void write_product(struct writer *writer, struct term depth) {
    const struct product *product = &writer->group->product;
    write_expert_ids(writer);
    define(writer, "CONVOLVES", bare_number(is_convolution(writer->group)));
    define(writer, "DEPTH", depth);
    write_helpers(writer);
    write_part_tables(writer);
    write_weight_tables(writer);
    write_input(writer);
    write_epilogue(writer);
    CODE(writer, product_text);
    if (product->window.size[0])
        write_window(writer);
    define(writer, "NARROWS_RANGE", boolean(narrows_range(writer)));
    define(writer, "WEIGHS_VALUES", boolean(product->weighs_values));
    define(writer, "RECHECKS", bare_number(rechecks(writer)));
    CODE(writer, epilogue_text);
}

struct problem tiled_problem(const struct group *group) {
    const struct product *product = &group->product;
    bool experts = product->expert_ids != NONE;
    int64_t columns = experts ? product->columns : columns_per_matrix(group);
    struct problem problem = {.work = experts ? WORK_EXPERTS : WORK_GEMM,
                              .type = product_weights(group, 0, 0)->type,
                              .m = 2 * product_tasks(group),
                              .n = power_of_two_above(columns),
                              .k = product->depth,
                              .batch = experts ? product->experts : power_of_two_above(product->columns / columns)};
    if (is_convolution(group))
        problem.work = WORK_CONVOLUTION;
    return problem;
}

struct problem product_problem(const struct group *group) {
    struct problem problem = tiled_problem(group);
    if (!is_gemm(group)) {
        problem.work = WORK_MATVEC;
        problem.n = columns_per_matrix(group);
        problem.batch = power_of_two_above(group->product.columns / problem.n);
    }
    return problem;
}

sinter_status generate_product(const struct target *target, const struct group *group, struct launch_sink *sink) {
    if ((target->features & FEATURE_DOT4) && suits_integer_gemm(target, group))
        return generate_integer_gemm(target, group, sink);
    return (is_gemm(group) ? generate_gemm : generate_matvec)(target, group, sink);
}
