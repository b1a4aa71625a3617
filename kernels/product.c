// Launches for products: two mat-vecs and a GEMM.
#include "kernels/generate.h"

#include "base/os.h"

EMBED_TEXT(product_text, "kernels/portable/product.kernel");
EMBED_TEXT(epilogue_text, "kernels/portable/epilogue.kernel");
EMBED_TEXT(patches_text, "kernels/portable/patches.kernel");
EMBED_TEXT(matvec_text, "kernels/portable/matvec.kernel");
EMBED_TEXT(quantised_matvec_text, "kernels/portable/quantised_matvec.kernel");
EMBED_TEXT(gemm_text, "kernels/portable/gemm.kernel");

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

int64_t columns_per_matrix(const struct group *group) {
    if (group->product.choice != NONE)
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
        tables[TYPE][p] = type_name(product_weights(group, p, 0)->type);
        tables[ROWS][p] = word_argument(writer, part->row_length);
        tables[TASKS][p] = word_argument(writer, part_tasks(part));
        tables[FIRST_TASK][p] = p ? word_argument(writer, first_task) : constant(0);
        tables[DUAL][p] = constant(part->dots[1] != NONE);
        first_task += part_tasks(part);
    }
    for (int t = 0; t < TABLES; t++)
        define_table(writer, names[t], tables[t], group->part_count);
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
    if (product->window.turned) {
        CODE(writer, "; // in patches.kernel\n");
        return;
    }
    CODE(writer, " {\n    position += FIRST_COLUMN * DEPTH;\n    Lanes lanes = make_lanes(position, position);\n");
    write_body(writer, &(struct body){.part = INPUT_PART, .width = width, .results = {product->input, unnormed}});
    CODE(writer, "    Input made;\n    made.values = v$;\n    made.unnormed = v$;\n    return made;\n}\n",
         product->input, unnormed);
}

static void write_choice(struct writer *writer) {
    const struct group *group = writer->group;
    define(writer, "CHOOSES", number(group->product.choice != NONE));
    if (group->product.choice == NONE)
        return;
    int ids = group->steps[group->product.choice].operand;
    define(writer, "SKIPPED_ID", (struct term){"($)", SKIPPED_ID});
    define(writer, "MATRICES", word_argument(writer, group->product.matrices));
    CODE(writer, "#define MATRIX_ID(column) load_integer(ctx, $, $u, at$(ctx, FIRST_COLUMN + (column)))\n",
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
                            .results = {NONE, NONE},
                            .stores = !gathering,
                            .given_count = dual ? 2 : 1,
                            .given = {{part->dots[0], "both"}, {part->dots[1], "same_floats(second)"}}};
        CODE(writer, "  if (part == $u) {\n", p);
        write_body(writer, &body);
        CODE(writer, "  }\n");
    }
}

static void write_epilogue(struct writer *writer) {
    write_gathered_record(writer);
    CODE(writer, "FUNCTION Gathered gather(Context ctx, u32 part, Lanes lanes) {\n"
                 "  Gathered gathered;\n  gathered.lanes = lanes;\n");
    write_part_bodies(writer, true);
    CODE(writer, "  return gathered;\n}\n"
                 "FUNCTION void apply_steps(Context ctx, u32 part, Gathered gathered, float first, float second) {\n");
    CODE(writer, "  Lanes lanes = gathered.lanes;\n  Floats both = same_floats(first);\n  both.v[1] = second;\n");
    write_part_bodies(writer, false);
    CODE(writer, "}\n");
}

static void write_window(struct writer *writer) {
    const struct group *group = writer->group;
    const struct window *window = &group->product.window;
    int slot = group->steps[window->turned ? group->product.input : group->parts[0].dots[0]].operand;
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
    define(writer, "TURNED", number(window->turned));
    if (window->turned) {
        define(writer, "BY_DEPTH", constant(divisor_argument(writer, group->product.depth)));
        define(writer, "BY_PLACES", constant(divisor_argument(writer, window->places[0] * window->places[1])));
    }
    CODE(writer, patches_text);
}

bool weights_exceed_f16(const struct group *group) {
    bool exceed = false;
    for (int p = 0; p < group->part_count; p++)
        exceed |= is_float(product_weights(group, p, 0)->type) && !fits_f16(product_weights(group, p, 0)->type);
    return exceed;
}

static void write_rechecks(struct writer *writer) {
    const struct product *product = &writer->group->product;
    bool narrows_range = writer->narrows && weights_exceed_f16(writer->group);
    define(writer, "NARROWS_RANGE", boolean(narrows_range));
    define(writer, "WEIGHS_VALUES", boolean(product->weighs_values));
    define(writer, "RECHECKS", number(narrows_range || product->weighs_values || product->norm != NONE));
    CODE(writer, epilogue_text);
}

void write_product(struct writer *writer, struct term depth) {
    const struct product *product = &writer->group->product;
    define(writer, "FIRST_COLUMN",
           product->all_columns ? index_argument(writer, product->first_column) : literal("to_index(0u)"));
    define(writer, "CONVOLVES", number(is_convolution(writer->group)));
    define(writer, "DEPTH", depth);
    write_helpers(writer);
    write_part_tables(writer);
    write_weight_tables(writer);
    write_choice(writer);
    write_input(writer);
    write_epilogue(writer);
    CODE(writer, product_text);
    if (product->window.size[0])
        write_window(writer);
    write_rechecks(writer);
}

struct plain_shape {
    int threads, team, tasks, ahead, resident; // `ahead` is how many vectors of a row a thread loads at once
};

// Otherwise each of a team's sums costs barriers.
static bool sums_by_shuffles(const struct target *target) {
    return target->subgroup >= 8;
}

// A team with several tasks reads the input once for all of them. It is the smallest that still fills the device.
static bool shape_shared_input(const struct target *target, const struct group *group, int64_t columns,
                               struct plain_shape *shape) {
    *shape = (struct plain_shape){
        .threads = 512, .team = columns > 1 ? 64 : 256, .tasks = 4, .ahead = 1, .resident = columns > 1 ? 1 : 2};
    for (int p = 0; p < group->part_count; p++)
        while (part_tasks(&group->parts[p]) % shape->tasks)
            shape->tasks /= 2;
    int64_t teams = product_tasks(group) / shape->tasks * (group->product.columns / columns);
    int64_t filling_threads = (int64_t)target->cores * shape->resident * shape->threads / 8 * 7;
    for (; shape->team <= shape->threads && 8 * (int64_t)shape->team <= group->product.depth; shape->team *= 2)
        if (teams * shape->team >= filling_threads)
            return shape->tasks > 1;
    return false;
}

static struct plain_shape shape_matvec(const struct target *target, const struct group *group, int64_t columns,
                                       bool aligned, bool wide) {
    enum { SHORT_ROW = 128, LONG_ROW = 2048, LONG_WIDE_ROW = 4096 };
    int64_t depth = group->product.depth;
    struct plain_shape shape;
    // One column of input is little beside two rows of F32.
    if (aligned && (columns > 1 || !wide) && sums_by_shuffles(target) &&
        shape_shared_input(target, group, columns, &shape))
        return shape;
    if (depth <= SHORT_ROW)
        shape = (struct plain_shape){.threads = 128, .team = 8, .ahead = 2};
    else if (depth < LONG_ROW || columns > 2)
        shape = (struct plain_shape){.threads = 128, .team = 32, .ahead = 4};
    else if (wide && depth >= LONG_WIDE_ROW)
        shape = (struct plain_shape){.threads = 512, .team = 512, .ahead = 1};
    else
        shape = (struct plain_shape){.threads = 128, .team = 128, .ahead = 2};
    shape.tasks = shape.resident = 1;
    shape.ahead = !aligned ? 1 : wide ? 2 * shape.ahead : shape.ahead;
    return shape;
}

static sinter_status generate_matvec(const struct target *target, const struct group *group, struct launch_sink *sink) {
    struct writer writer;
    writer_start(&writer, target, group);
    bool aligned = true, wide = true, tiny = true;
    for (int matrix = 0; matrix < 2 * group->part_count; matrix++) {
        const struct operand *weights = product_weights(group, matrix / 2, matrix % 2);
        aligned &= rows_are_vectors(weights);
        tiny &= type_info(weights->type)->bytes == 1;
        wide &= weights->type == SINTER_F32;
    }
    int64_t columns = aligned ? columns_per_matrix(group) : 1;
    struct plain_shape shape = shape_matvec(target, group, columns, aligned, wide);
    // As many bytes in flight as with 16-bit weights.
    shape.ahead *= aligned && tiny ? 2 : 1;
    int threads = writer_threads(&writer, shape.threads), team = (int)min64(shape.team, threads);
    int grain = (int)min64(team, sums_by_shuffles(target) ? target->subgroup : 32);
    writer.resident = shape.resident;
    int64_t column_blocks = divide_up(product_tasks(group) / shape.tasks, threads / team);
    reserve_team_space(&writer, grain);
    define_shared(&writer, "PARTIALS", threads / grain * columns * (2 * shape.tasks + 1));
    write_product(&writer, word_argument(&writer, group->product.depth));
    write_prefetch(&writer);
    define(&writer, "TEAM", constant(team));
    define(&writer, "GRAIN", constant(grain));
    define(&writer, "TASKS", constant(shape.tasks));
    define(&writer, "ALIGNED", constant(aligned));
    define(&writer, "RUN", constant(aligned && wide ? 4 : 8));
    define(&writer, "AHEAD", constant(shape.ahead));
    define(&writer, "COLUMNS", constant(columns));
    define(&writer, "COLUMN_BLOCKS", word_argument(&writer, column_blocks));
    return writer_finish(&writer, column_blocks * (group->product.columns / columns),
                         (const char *[]){matvec_text, NULL}, sink);
}

struct matvec_shape {
    int threads, blocks_per_core, team, lane_units, slices, crew_teams, columns, digits, most_jobs;
    int piece_quads; // of the input, that a thread rounds together
    int64_t column_runs;
};

// False if the input does not fit in shared memory.
static bool shape_quantised_matvec(struct writer *writer, int columns, int digits, struct matvec_shape *shape) {
    enum { PARTIAL_WORDS = 2048, SHORT_ROW = 1024, LONG_ROW = 8192, CORE_THREADS = 1024 };
    const struct target *target = writer->target;
    int64_t depth = writer->group->product.depth, units = depth / 32;
    // One block takes the core if rounding the input, which every block does, is much of the work. So it does for a
    // compiler that ignores RESIDENT, which must still leave registers for a whole block.
    bool alone = writer->group->product.columns == 1;
    bool whole_core = target->max_threads >= CORE_THREADS && depth > SHORT_ROW &&
                      (target->ignores_resident ? alone : columns > 1 || (alone && depth >= LONG_ROW));
    shape->threads = writer_threads(writer, whole_core ? CORE_THREADS : depth <= SHORT_ROW ? 256 : 512);
    shape->blocks_per_core = whole_core ? 1 : 2;
    shape->team = (int)min64(target->subgroup ? target->subgroup : 16, 32);
    shape->lane_units = units > shape->team && (columns == 1 || !whole_core) ? 2 : 1;
    int teams = shape->threads / shape->team;
    int64_t slices = divide_up(units, (int64_t)shape->team * shape->lane_units);
    shape->crew_teams = (int)divide_up(slices, divide_up(slices, teams));
    shape->slices = (int)round_up(slices, shape->crew_teams);
    // Several columns are bound by arithmetic, not by memory.
    shape->piece_quads = columns > 1 ? 2 : 1;
    shape->columns = columns;
    shape->digits = digits;
    shape->column_runs = divide_up(depth / 16, 8) * 9;
    shape->most_jobs = (int)min64(shape->threads / columns, max64(PARTIAL_WORDS / (2 * shape->slices), MAX_PARTS));
    int64_t partials = (int64_t)shape->most_jobs * shape->slices * 2;
    int64_t words = columns * (shape->column_runs * (4 * digits + 2) + partials + teams + 12);
    return 4 * (words + (shape->team > target->subgroup ? shape->threads : 0)) <= target->shared_bytes;
}

// Fills in where each part's jobs start, and returns how many a block has.
static int64_t count_jobs(const struct group *group, int64_t blocks, int64_t first_jobs[MAX_PARTS + 1]) {
    first_jobs[0] = 0;
    for (int p = 0; p < group->part_count; p++)
        first_jobs[p + 1] = first_jobs[p] + divide_up(part_tasks(&group->parts[p]), blocks);
    return first_jobs[group->part_count];
}

static sinter_status finish_quantised_matvec(struct writer *writer, const struct matvec_shape *shape,
                                             struct launch_sink *sink) {
    const struct group *group = writer->group;
    int64_t column_sets = group->product.columns / shape->columns, first_jobs[MAX_PARTS + 1];
    int teams = shape->threads / shape->team;
    writer->resident = shape->columns > 1 ? 1 : shape->blocks_per_core;
    int64_t wave = min64(divide_up((int64_t)writer->target->cores * shape->blocks_per_core, column_sets),
                         divide_up(product_tasks(group), teams / shape->crew_teams));
    int64_t blocks = wave * divide_up(product_tasks(group), wave * shape->most_jobs);
    while (count_jobs(group, blocks, first_jobs) > shape->most_jobs)
        blocks += wave;
    reserve_team_space(writer, shape->team);
    define_shared(writer, "QUANTS", 4 * shape->column_runs * shape->columns * shape->digits);
    define_shared(writer, "SCALES", 2 * shape->column_runs * shape->columns);
    define_shared(writer, "SQUARES", (int64_t)teams * shape->columns);
    define_shared(writer, "PARTIALS", (int64_t)2 * shape->most_jobs * shape->slices * shape->columns);
    write_product(writer, constant(group->product.depth));
    write_prefetch(writer);
    struct term jobs[MAX_PARTS + 1] = {constant(0)};
    for (int p = 1; p <= group->part_count; p++)
        jobs[p] = word_argument(writer, first_jobs[p]);
    define_table(writer, "FIRST_JOB", jobs, group->part_count + 1);
    define(writer, "TEAM", constant(shape->team));
    define(writer, "CREW_TEAMS", constant(shape->crew_teams));
    define(writer, "LANE_UNITS", constant(shape->lane_units));
    define(writer, "SLICES", constant(shape->slices));
    define(writer, "COLUMNS", constant(shape->columns));
    define(writer, "DIGITS", constant(shape->digits));
    define(writer, "COLUMN_RUNS", constant(shape->column_runs));
    define(writer, "PIECE_QUADS", constant(shape->piece_quads));
    int64_t thread_quads = min64(divide_up(group->product.depth / 4, shape->threads), 8);
    define(writer, "INPUT_AHEAD", constant(divide_up(thread_quads, shape->piece_quads)));
    define(writer, "COLUMN_BLOCKS", word_argument(writer, blocks));
    return writer_finish(writer, blocks * column_sets, (const char *[]){quantised_matvec_text, NULL}, sink);
}

static sinter_status generate_gemm(const struct target *target, const struct group *group, struct launch_sink *sink) {
    struct writer writer;
    writer_start(&writer, target, group);
    int64_t matrix_columns = columns_per_matrix(group), rows = 2 * product_tasks(group);
    int side = target->max_threads >= 256 ? 16 : 8, wide = 8 * side;
    // Larger shares read shared memory half as often, if there are enough of them to fill the device.
    bool large = side == 16 && min64(rows, matrix_columns) >= wide &&
                 rows * group->product.columns >= (int64_t)target->cores * wide * wide;
    int share = large ? 8 : 4, tile = share * side, step = 8 * side / share;
    int64_t matrix_tiles = divide_up(matrix_columns, tile);
    writer.resident = 2;
    int64_t task_tiles = divide_up(product_tasks(group), tile / 2);
    int64_t column_tiles = matrix_tiles * (group->product.columns / matrix_columns);
    if (group->product.choice != NONE) {
        column_tiles = grouped_tiles(group, tile);
        TRY(generate_grouping(target, group, tile, sink));
    }
    writer_threads(&writer, side * side);
    define_shared(&writer, "TILES", (int64_t)2 * step * tile);
    write_product(&writer, word_argument(&writer, group->product.depth));
    define(&writer, "SIDE", constant(side));
    define(&writer, "SHARE", constant(share));
    define(&writer, "STEP", constant(step));
    define(&writer, "SEVERAL_ROUNDS", number(large));
    define(&writer, "TASK_TILES", word_argument(&writer, task_tiles));
    write_column_tiles(&writer, tile, matrix_columns);
    return writer_finish(&writer, task_tiles * column_tiles, (const char *[]){gemm_text, NULL}, sink);
}

sinter_status generate_product(const struct target *target, const struct group *group, struct launch_sink *sink) {
    int64_t matrix_columns = columns_per_matrix(group);
    if (matrix_columns > MATVEC_COLUMNS || is_worth_grouping(group) || is_convolution(group))
        return generate_gemm(target, group, sink);
    enum precision precision = group->product.precision;
    if (is_quantised(product_weights(group, 0, 0)->type) && group->product.depth && precision != PRECISION_F32) {
        int fewest_digits = precision == PRECISION_Q8 ? 1 : 2;
        struct writer writer;
        struct matvec_shape shape;
        writer_start(&writer, target, group);
        // Reading the weights once for all columns matters more than the second digit.
        int columns[] = {(int)matrix_columns, 1};
        for (int i = 0; i < COUNT_OF(columns); i++)
            for (int digits = target->coarse_input ? fewest_digits : 2; digits >= fewest_digits; digits--)
                if (shape_quantised_matvec(&writer, columns[i], digits, &shape))
                    return finish_quantised_matvec(&writer, &shape, sink);
    }
    return generate_matvec(target, group, sink);
}
