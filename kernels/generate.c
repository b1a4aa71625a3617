// Launches for element-wise work, row reductions and packing.
#include "kernels/generate.h"

#include "base/os.h"
#include "kernels/depthwise.h"
#include "kernels/swap.h"
#include "kernels/upscale.h"

EMBED_TEXT(map_text, "kernels/portable/map.kernel");
EMBED_TEXT(arranging_text, "kernels/portable/arranging.kernel");
EMBED_TEXT(reductions_text, "kernels/portable/reductions.kernel");
EMBED_TEXT(long_row_text, "kernels/portable/long_row.kernel");
EMBED_TEXT(row_text, "kernels/portable/row.kernel");
EMBED_TEXT(repack_text, "kernels/portable/repack.kernel");

static int lane_width(const struct group *group, int64_t run_length) {
    for (int p = 0; p < group->part_count; p++)
        if (group->parts[p].head_size)
            return 2;
    return run_length % 4 == 0 ? 4 : 1;
}

// Returns the count of blocks.
static int64_t write_arranging(struct writer *writer) {
    const struct group *group = writer->group;
    int64_t items = group->parts[0].positions / 32;
    writer->launch.blocks_per_sm = 6; // so that some load while others compute
    define_shared(writer, "STAGED_PIECES", 16L * writer_threads(writer, 128));
    define(writer, "ARRANGED", constant(handed_store(group, ACCESS_WRITE_ARRANGED)->operand));
    define(writer, "BY_QUADS", constant(divisor_argument(writer, group->arranged_pixels / 4)));
    define(writer, "ITEMS", index_argument(writer, items));
    return divide_up(items, writer->launch.threads);
}

static sinter_status generate_map(const struct target *target, const struct group *group, struct launch_sink *sink) {
    struct writer writer;
    writer_start(&writer, target, group);
    int threads = writer_threads(&writer, 256), width = lane_width(group, group->parts[0].positions);
    int64_t items = group->parts[0].positions / width;
    write_helpers(&writer);
    write_lanes_of(&writer, width);
    CODE(&writer, "FUNCTION Floats compute(Context ctx, Lanes lanes) {\n");
    write_body(&writer, &(struct body){.width = width, .apart = width == 2, .results = {NONE, NONE}, .stores = true});
    write_return(&writer);
    CODE(&writer, "}\n");
    if (group->arranged_pixels) {
        CODE(&writer, "#define start_set(ctx, set) compute(ctx, lanes_of(ctx, 0u, set))\n#define finish_set(ctx, set, "
                      "values) values\n");
        return writer_finish(&writer, write_arranging(&writer), (const char *[]){arranging_text, NULL}, sink);
    }
    define(&writer, "ITEMS", index_argument(&writer, items));
    return writer_finish(&writer, divide_up(items, threads), (const char *[]){map_text, NULL}, sink);
}

// The steps after each part's reduction: their loads, or the rest.
static void write_row_bodies(struct writer *writer, int width, bool gathering) {
    const struct group *group = writer->group;
    for (int p = 0; p < group->part_count; p++) {
        int reduction = group->parts[p].reduction;
        struct body body = {.part = p,
                            .width = width,
                            .apart = width == 2,
                            .loads = gathering ? LOADS_TO_GATHERED : LOADS_FROM_GATHERED,
                            .results = {NONE, NONE},
                            .stores = !gathering,
                            .given_count = gathering ? 0 : 2,
                            .given = {{group->steps[reduction].a, "before"}, {reduction, "after"}}};
        CODE(writer, "  if (part == $u) {\n", p);
        write_body(writer, &body);
        if (returned_store(group) && !gathering)
            write_return(writer);
        CODE(writer, "  }\n");
    }
}

static void write_row_hooks(struct writer *writer, int width) {
    const struct group *group = writer->group;
    CODE(writer, "FUNCTION Floats row_input(Context ctx, u32 part, Lanes lanes) {\n");
    for (int p = 0; p < group->part_count; p++) {
        int input = group->steps[group->parts[p].reduction].a;
        CODE(writer, "$", ((struct term){p + 1 < group->part_count ? "  if (part == $u) {\n" : "  {\n", p}));
        write_body(writer, &(struct body){.part = p, .width = width, .apart = width == 2, .results = {input, NONE}});
        CODE(writer, "    return v$;\n  }\n", input);
    }
    CODE(writer, "}\nFUNCTION float row_sink(Context ctx, u32 part, Lanes lanes) {\n");
    for (int p = 0; p < group->part_count; p++) {
        int sink = group->steps[group->parts[p].reduction].b;
        if (sink == NONE)
            continue;
        CODE(writer, "  if (part == $u) {\n", p);
        write_body(writer, &(struct body){.part = p, .width = width, .apart = width == 2, .results = {sink, NONE}});
        CODE(writer, "    return v$.v[0];\n  }\n", sink);
    }
    CODE(writer, "  return -INFINITE;\n}\n");
    write_gathered_record(writer);
    CODE(writer, "FUNCTION Gathered row_gather(Context ctx, u32 part, Lanes lanes) {\n"
                 "  Gathered gathered;\n  gathered.lanes = lanes;\n");
    write_row_bodies(writer, width, true);
    CODE(writer,
         "  return gathered;\n}\n"
         "FUNCTION Floats finish_lanes(Context ctx, u32 part, Gathered gathered, Floats before, Floats after) {\n"
         "  Lanes lanes = gathered.lanes;\n");
    write_row_bodies(writer, width, false);
    CODE(writer, "  return after;\n}\n");
}

static void write_reductions(struct writer *writer, int width) {
    static const struct {
        enum step_code code;
        const char *name;
    } kinds[] = {{STEP_RMS_NORM, "RMS_NORM"}, {STEP_NORM, "NORM"}, {STEP_L2_NORM, "L2_NORM"},
                 {STEP_SOFT_MAX, "SOFT_MAX"}, {STEP_SUM, "SUM"},   {STEP_RANK, "RANK"}};
    const struct group *group = writer->group;
    struct term rows[MAX_PARTS], items[MAX_PARTS], codes[MAX_PARTS], parameters[MAX_PARTS];
    unsigned used = 0;
    for (int p = 0; p < group->part_count; p++) {
        const struct part *part = &group->parts[p];
        const struct step *reduction = &group->steps[part->reduction];
        rows[p] = index_argument(writer, part->positions / part->row_length);
        items[p] = p && !group->in_series ? items[0] : index_argument(writer, part->row_length / width);
        codes[p] = constant(reduction->code);
        parameters[p] = float_argument(writer, reduction->k[0]);
        used |= 1U << reduction->code;
    }
    for (int i = 0; i < COUNT_OF(kinds); i++)
        CODE(writer, "#define $ $u\n#define HAS_$ $\n", kinds[i].name, kinds[i].code, kinds[i].name,
             used >> kinds[i].code & 1);
    define_table(writer, "PART_ROWS", rows, group->part_count);
    define_table(writer, "ROW_ITEMS", items, group->part_count);
    define_table(writer, "REDUCTION", codes, group->part_count);
    define_table(writer, "PARAMETER", parameters, group->part_count);
    define(writer, "IN_SERIES", bare_number(group->in_series));
}

enum { KEPT = 4, SMALL_TEAM = 32, SORTING_TEAM = 128, MIDDLE_TEAM = 256, LARGE_TEAM = 1024, SERIES_THREADS = 512 };
enum { CROSSWISE_KEPT = 8 };

// A team first sums its row unscaled, and sums again the rare row that needs scaling or centring. That branch holds a
// barrier, so where only some teams would meet it, or the compiler runs a block as loops, every row is scaled at once.
static void define_team(struct writer *writer, int team) {
    int subgroup = writer->target->subgroup;
    define(writer, "TEAM", constant(team));
    bool agrees = team < SMALL_TEAM ? false : subgroup >= team || (subgroup && team == writer->launch.threads);
    define(writer, "TRIES_PLAIN_FRAME", bare_number(agrees));
}

// True if many short rows lie across some tensor, as a picture's channels do. Teams are then narrow, so that a subgroup
// takes neighbouring rows.
static bool has_crosswise_rows(const struct group *group) {
    enum { FEWEST_ROWS = 2048 };
    int64_t length = group->parts[0].row_length;
    bool crosses = false;
    for (const struct operand *operand = group->operands; operand < group->operands + group->operand_count; operand++) {
        const struct index_map *map = &operand->map;
        crosses |= map->rank > 1 && map->size[0] == length && map->stride[0] > 1 && map->stride[1] == 1;
    }
    return crosses && group->part_count == 1 && !group->in_series && !group_sorts(group) &&
           length <= LONGEST_CROSSWISE_ROW && group->parts[0].positions >= FEWEST_ROWS * length;
}

// Such rows take several waves, whose length a team's idle threads would multiply.
static bool has_many_norms(const struct group *group) {
    enum { FEWEST_ROWS = 1024 };
    const struct part *part = &group->parts[0];
    enum step_code code = group->steps[part->reduction].code;
    return group->part_count == 1 && (code == STEP_NORM || code == STEP_RMS_NORM) &&
           part->positions >= FEWEST_ROWS * part->row_length;
}

// True if a team could not keep a row in its registers.
static bool has_long_rows(const struct group *group) {
    enum step_code code = group->steps[group->parts[0].reduction].code;
    return group->part_count == 1 && group->parts[0].row_length > 4 * KEPT * LARGE_TEAM && code != STEP_SOFT_MAX &&
           code != STEP_RANK;
}

bool suits_arranging(const struct group *group) {
    const struct part *part = &group->parts[0];
    if (group->anchor == ANCHOR_ROW)
        return has_long_rows(group) && lane_width(group, part->row_length) == 4 &&
               group->steps[part->reduction].code != STEP_SUM;
    return group->anchor == ANCHOR_MAP && !part->head_size && !suits_depthwise(group);
}

bool suits_narrowed_store(const struct group *group) {
    return !group->arranged_pixels &&
           (group->anchor == ANCHOR_MAP ? !suits_depthwise(group) : group->anchor == ANCHOR_ROW && !group->in_series);
}

bool suits_scaled_store(const struct group *group) {
    enum { LONGEST_KEPT_ROW = 4 * KEPT * SERIES_THREADS };
    if (group->anchor != ANCHOR_ROW || group->part_count != 1 || !suits_narrowed_store(group))
        return false;
    const struct part *part = &group->parts[0];
    enum step_code code = group->steps[part->reduction].code;
    return (code == STEP_NORM || code == STEP_RMS_NORM) && part->row_length <= LONGEST_KEPT_ROW &&
           lane_width(group, part->row_length) == 4;
}

// The pixels of a plane, if the group stores an image with its channels innermost. Else 0.
static int64_t transposed_pixels(const struct group *group) {
    for (const struct operand *operand = group->operands; operand < group->operands + group->operand_count; operand++) {
        const struct index_map *map = &operand->map;
        if (operand->access == ACCESS_WRITE && map->rank > 1 && map->stride[0] > 1 && map->stride[1] == 1 &&
            map->size[0] % 4 == 0 && map->size[1] % 8 == 0)
            return map->size[0];
    }
    return 0;
}

// See long_row.kernel.
enum long_row_stage { RECORDING, COMBINING, FINISHING };

static sinter_status generate_long_rows(const struct target *target, const struct group *group,
                                        enum long_row_stage stage, struct launch_sink *sink) {
    const struct part *part = &group->parts[0];
    int threads = fitting_threads(target, MIDDLE_TEAM), width = lane_width(group, part->row_length);
    int64_t pieces = divide_up(part->row_length / width, KEPT * threads), rows = part->positions / part->row_length;
    int64_t transposed = width == 4 && !group->arranged_pixels ? transposed_pixels(group) : 0;
    bool combines = group->arranged_pixels || transposed || pieces > MIDDLE_TEAM,
         arranges = stage == FINISHING && group->arranged_pixels;
    if (stage == COMBINING && !combines)
        return SINTER_OK;
    struct writer writer;
    writer_start(&writer, target, group);
    writer_threads(&writer, threads);
    define(&writer, "RECORDS", constant(bind_scratch(&writer, 0, 16 * rows * (pieces + combines), stage != FINISHING)));
    reserve_team_space(&writer, threads);
    write_helpers(&writer);
    write_lanes_of(&writer, width);
    write_reductions(&writer, width);
    define(&writer, "KEPT", constant(KEPT));
    define_team(&writer, threads);
    define(&writer, "PIECES", word_argument(&writer, pieces));
    define(&writer, "RECORDING", bare_number(stage == RECORDING));
    define(&writer, "COMBINING", bare_number(stage == COMBINING));
    define(&writer, "COMBINED", bare_number(stage == FINISHING && combines));
    define(&writer, "ARRANGES", bare_number(arranges));
    bool transposes = stage == FINISHING && transposed;
    define(&writer, "TRANSPOSES", bare_number(transposes));
    if (transposes)
        define(&writer, "BY_QUADS", constant(divisor_argument(&writer, transposed / 4)));
    if (arranges || transposes)
        define(&writer, "BY_ROW", constant(divisor_argument(&writer, part->row_length / width)));
    write_row_hooks(&writer, width);
    int64_t blocks = arranges             ? write_arranging(&writer)
                     : transposes         ? divide_up(part->positions / width, threads)
                     : stage == COMBINING ? rows
                                          : rows * pieces;
    return writer_finish(&writer, blocks,
                         (const char *[]){reductions_text, long_row_text, arranges ? arranging_text : NULL, NULL},
                         sink);
}

static void define_slices(struct writer *writer) {
    const struct group *group = writer->group;
    struct term rows[MAX_PARTS];
    for (int p = 0; p < group->part_count; p++)
        rows[p] = word_argument(writer, group->parts[p].positions / group->parts[p].row_length / group->slices);
    define_table(writer, "SLICE_ROWS", rows, group->part_count);
}

static sinter_status generate_row(const struct target *target, const struct group *group, struct launch_sink *sink) {
    if (has_long_rows(group)) {
        TRY(generate_long_rows(target, group, RECORDING, sink));
        TRY(generate_long_rows(target, group, COMBINING, sink));
        return generate_long_rows(target, group, FINISHING, sink);
    }
    struct writer writer;
    writer_start(&writer, target, group);
    int64_t length = 0, all_rows = 0;
    for (int p = 0; p < group->part_count; p++) {
        length = max64(length, group->parts[p].row_length);
        all_rows += group->parts[p].positions / group->parts[p].row_length;
    }
    bool sorts = group_sorts(group);
    int width = sorts || group->in_series ? 1 : lane_width(group, length);
    int64_t per_thread = divide_up(length / width, KEPT);
    int team = per_thread <= SMALL_TEAM ? SMALL_TEAM : per_thread <= MIDDLE_TEAM ? MIDDLE_TEAM : LARGE_TEAM;
    if (team == MIDDLE_TEAM && has_many_norms(group))
        team = (int)power_of_two_above(per_thread);
    // Ranking is slow enough to want a thread for each value.
    if (sorts && team == SMALL_TEAM && length > SMALL_TEAM)
        team = SORTING_TEAM;
    // So is any row, if there are too few to fill the device.
    int64_t items = length / width, wide_team = items <= SMALL_TEAM       ? SMALL_TEAM
                                                : items <= SORTING_TEAM   ? SORTING_TEAM
                                                : items <= SERIES_THREADS ? SERIES_THREADS
                                                                          : LARGE_TEAM;
    bool spread = !sorts && items <= min64(LARGE_TEAM, target->max_threads) &&
                  all_rows * wide_team <= (int64_t)target->sm_count * MIDDLE_TEAM;
    bool crosswise = !spread && has_crosswise_rows(group);
    team = spread ? (int)wide_team : crosswise ? (int)power_of_two_above(divide_up(items, CROSSWISE_KEPT)) : team;
    bool several_in_series = group->in_series && all_rows > (int64_t)group->part_count * group->slices;
    int threads = writer_threads(&writer, team > SMALL_TEAM && !several_in_series
                                              ? team
                                              : (int)max64(team, several_in_series ? SERIES_THREADS : 128));
    team = (int)min64(team, threads);
    int kept = sorts || spread ? (int)power_of_two_above(divide_up(items, team)) : KEPT, row_keys = kept * team;
    kept = crosswise ? (int)divide_up(items, team) : kept;
    while (sorts && threads > team && 4 * threads * (2 * kept + 1) > target->shared_bytes)
        threads = writer_threads(&writer, threads / 2);
    reserve_team_space(&writer, team);
    if (sorts) {
        define_shared(&writer, "KEYS", (int64_t)threads / team * 2 * row_keys);
        define(&writer, "ROW_KEYS", constant(row_keys));
    }
    write_helpers(&writer);
    write_lanes_of(&writer, width);
    write_reductions(&writer, width);
    define_team(&writer, team);
    define(&writer, "KEPT", constant(kept));
    define(&writer, "STORES_SCALED", bare_number(group->handed.scaled_columns != 0));
    write_row_hooks(&writer, width);
    int64_t blocks = group->in_series ? group->slices : divide_up(all_rows, threads / team);
    if (group->in_series)
        define_slices(&writer);
    write_leaf_prefetch(&writer, blocks);
    return writer_finish(&writer, blocks, (const char *[]){reductions_text, row_text, NULL}, sink);
}

sinter_status generate_group(const struct target *target, const struct group *group, struct launch_sink *sink) {
    struct group_copy restated;
    group = swap_convolution(group, &restated);
    switch (group->anchor) {
    case ANCHOR_MAP:
        return suits_depthwise(group) ? generate_depthwise(target, group, sink)
                                      : generate_map(target, restate_upscale(group, &restated), sink);
    case ANCHOR_ROW:
        return generate_row(target, group, sink);
    case ANCHOR_PRODUCT:
        return generate_product(target, group, sink);
    case ANCHOR_ATTENTION:
        return generate_attention(target, group, sink);
    case ANCHOR_ROUTINE:
        return generate_routine(target, group, sink);
    }
    return FAIL(SINTER_UNSUPPORTED, "no kernel does this kind of work");
}

sinter_status generate_repack(const struct target *target, sinter_type type, const struct region *tiles, bool pack,
                              struct launch_sink *sink) {
    enum { LARGEST_TILE_BYTES = 2048 };
    const struct type_info *info = type_info(type);
    struct writer writer;
    writer_start(&writer, target, NULL);
    bind_region(&writer, tiles, true);
    writer_threads(&writer, 128);
    define_shared(&writer, "TILE_BYTES", LARGEST_TILE_BYTES);
    struct term ends[MAX_FIELDS];
    for (int i = 0, end = 0; i < MAX_FIELDS; i++) {
        end += info->fields[i];
        ends[i] = word_argument(&writer, end);
    }
    define_table(&writer, "FIELD_END", ends, MAX_FIELDS);
    define(&writer, "FIELDS", constant(MAX_FIELDS));
    define(&writer, "TILE", word_argument(&writer, info->tile));
    define(&writer, "BLOCK_BYTES", word_argument(&writer, info->bytes));
    define(&writer, "PACKING", word_argument(&writer, pack));
    return writer_finish(&writer, tiles->bytes / info->bytes / info->tile, (const char *[]){repack_text, NULL}, sink);
}
