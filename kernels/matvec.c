// Launches for the two mat-vecs. In their configurations, a team of threads takes `tile_m` rows and `tile_k` of their
// depth at a time, with `stages` such loads in flight.
#include "kernels/generate.h"

#include "base/os.h"

EMBED_TEXT(matvec_text, "kernels/portable/matvec.kernel");
EMBED_TEXT(quantised_matvec_text, "kernels/portable/quantised_matvec.kernel");

struct float_weights {
    bool aligned, f32, one_byte; // true of every matrix
    int run;                     // the weights that a thread loads at once
    int columns;                 // the columns that share one load of the weights
};

static struct float_weights survey_weights(const struct group *group) {
    struct float_weights all = {true, true, true, 8, 1};
    for (int matrix = 0; matrix < 2 * group->part_count; matrix++) {
        const struct operand *weights = product_weights(group, matrix / 2, matrix % 2);
        all.aligned &= rows_are_vectors(weights);
        all.one_byte &= type_info(weights->type)->bytes == 1;
        all.f32 &= weights->type == SINTER_F32;
    }
    all.run = all.aligned && all.f32 ? 4 : 8;
    int most = is_beam_search(group) ? (int)group->product.columns : MATVEC_COLUMNS;
    for (all.columns = all.aligned ? most : 1; columns_per_matrix(group) % all.columns;)
        all.columns--;
    return all;
}

// Without shuffles, each of a team's sums costs barriers.
static bool sums_by_shuffles(const struct target *target) {
    return target->subgroup >= 8;
}

// The threads that add up their sums before any goes to shared memory.
static int grain_of(const struct target *target, int team) {
    return (int)min64(team, sums_by_shuffles(target) ? target->subgroup : 32);
}

static int partial_words(const struct target *target, const struct kernel_config *config, int team) {
    return config->threads / grain_of(target, team) * config->tile_n * (config->tile_m + 1);
}

struct team_shape {
    int threads, team, tasks, ahead, blocks_per_sm;
};

static void add_float_candidate(const struct target *target, const struct float_weights *weights,
                                struct team_shape shape, struct candidates *candidates) {
    int threads = fitting_threads(target, shape.threads), team = (int)min64(shape.team, threads);
    // 8-bit weights load twice as far ahead, to keep as many bytes in flight as 16-bit weights do.
    int ahead = shape.ahead * (weights->aligned && weights->one_byte ? 2 : 1);
    struct kernel_config config = {FAMILY_PORTABLE,  SINTER_F32,          2 * shape.tasks,
                                   weights->columns, team * weights->run, ahead,
                                   threads,          shape.blocks_per_sm, 0};
    config.shared_bytes = 4 * partial_words(target, &config, team);
    add_candidate(target, candidates, config);
}

// A team with several tasks reads the input once for all of them. It is the smallest that still fills the device.
static bool shape_shared_input(const struct target *target, const struct group *group, int columns,
                               struct team_shape *shape) {
    *shape = (struct team_shape){512, columns > 1 ? 64 : 256, 4, 1, columns > 1 ? 1 : 2};
    for (int p = 0; p < group->part_count; p++)
        while (part_tasks(&group->parts[p]) % shape->tasks)
            shape->tasks /= 2;
    int64_t teams = product_tasks(group) / shape->tasks * (group->product.columns / columns);
    int64_t filling_threads = (int64_t)target->sm_count * shape->blocks_per_sm * shape->threads / 8 * 7;
    for (; shape->team <= shape->threads && 8 * (int64_t)shape->team <= group->product.depth; shape->team *= 2)
        if (teams * shape->team >= filling_threads)
            return shape->tasks > 1;
    return false;
}

static void list_float_candidates(const struct target *target, const struct group *group,
                                  const struct float_weights *weights, struct candidates *candidates) {
    enum { SHORT_ROW = 128, LONG_ROW = 2048, LONG_F32_ROW = 4096 };
    static const struct team_shape by_depth[] = {
        {128, 8, 1, 2, 1}, {128, 32, 1, 4, 1}, {128, 128, 1, 2, 1}, {512, 512, 1, 1, 1}};
    int64_t depth = group->product.depth;
    struct team_shape shape;
    // Sharing the input gains nothing for one column and F32 weights, whose two rows are most of the traffic.
    if (weights->aligned && (weights->columns > 1 || !weights->f32) && sums_by_shuffles(target) &&
        shape_shared_input(target, group, weights->columns, &shape))
        add_float_candidate(target, weights, shape, candidates);
    bool fills_device = product_tasks(group) >= 4L * target->sm_count;
    int best = depth <= SHORT_ROW                                           ? 0
               : depth < LONG_ROW || (weights->columns > 2 && fills_device) ? 1
               : weights->f32 && depth >= LONG_F32_ROW                      ? 3
                                                                            : 2;
    for (int i = 0; i < COUNT_OF(by_depth); i++) {
        shape = by_depth[(best + i) % COUNT_OF(by_depth)];
        shape.ahead = !weights->aligned ? 1 : weights->f32 ? 2 * shape.ahead : shape.ahead;
        add_float_candidate(target, weights, shape, candidates);
    }
}

static sinter_status finish_float_matvec(struct writer *writer, const struct float_weights *weights,
                                         struct launch_sink *sink) {
    const struct group *group = writer->group;
    const struct kernel_config *config = &writer->launch.choice.config;
    int team = config->tile_k / weights->run, tasks = config->tile_m / 2, grain = grain_of(writer->target, team);
    int64_t column_blocks = divide_up(product_tasks(group) / tasks, config->threads / team);
    reserve_team_space(writer, grain);
    define_shared(writer, "PARTIALS", partial_words(writer->target, config, team));
    write_product(writer, word_argument(writer, group->product.depth));
    write_prefetch(writer);
    define(writer, "TEAM", constant(team));
    define(writer, "GRAIN", constant(grain));
    define(writer, "TASKS", constant(tasks));
    define(writer, "ALIGNED", constant(weights->aligned));
    define(writer, "RUN", constant(weights->run));
    define(writer, "AHEAD", constant(config->stages));
    define(writer, "COLUMNS", constant(config->tile_n));
    define(writer, "COLUMN_BLOCKS", word_argument(writer, column_blocks));
    return writer_finish(writer, column_blocks * (group->product.columns / config->tile_n),
                         (const char *[]){matvec_text, NULL}, sink);
}

// How a block of quantised_matvec.kernel divides its work and its shared memory.
struct crews {
    int team, teams, crew_teams, limbs;
    int64_t rounds, slices, most_jobs, column_runs, shared_words;
};

static int quantised_team(const struct target *target) {
    return (int)min64(target->subgroup ? target->subgroup : 16, 32);
}

// Without a cap on registers, the epilogue's recheck of a norm takes a kernel of several columns past two blocks for
// each SM. Such a kernel instead finds each column's size first, and so needs no recheck.
static bool measures_columns(const struct target *target, const struct kernel_config *config) {
    return config->tile_n > 1 && !(target->features & FEATURE_REGISTER_CAP);
}

// A block has as many jobs as the input leaves room for.
static struct crews lay_out_crews(const struct target *target, int64_t depth, const struct kernel_config *config,
                                  int64_t rounds) {
    enum { PARTIAL_WORDS = 2048, FEWEST_JOBS = 16 };
    struct crews crews = {.team = quantised_team(target), .limbs = type_info(config->operand_type)->bytes};
    int64_t slices = divide_up(depth, rounds * config->tile_k);
    if (config->tile_k < 32 * crews.team) // a narrower team, whose threads each take two units
        crews.team = config->tile_k / 64;
    crews.teams = config->threads / crews.team;
    crews.crew_teams = (int)divide_up(slices, divide_up(slices, crews.teams));
    crews.slices = round_up(slices, crews.crew_teams);
    crews.rounds = divide_up(depth, crews.slices * config->tile_k);
    crews.column_runs = divide_up(min64(depth, crews.slices * config->tile_k) / 16, 8) * 9;
    int64_t words = crews.column_runs * (4 * crews.limbs + 2) + crews.teams + 12;
    words += measures_columns(target, config) ? crews.teams + 4 : 0;
    words = config->tile_n * words + (crews.team > target->subgroup ? config->threads : 0);
    int64_t job_words = 2 * crews.slices * config->tile_n;
    crews.most_jobs = min64(config->threads / config->tile_n, max64(PARTIAL_WORDS / (2 * crews.slices), MAX_PARTS));
    crews.most_jobs = min64(crews.most_jobs, max64((target->shared_bytes / 4 - words) / job_words, FEWEST_JOBS));
    crews.shared_words = words + crews.most_jobs * job_words;
    return crews;
}

// In the fewest rounds that fit, if any do. A round takes whole blocks of weights.
static struct crews form_crews(const struct target *target, int64_t depth, const struct kernel_config *config) {
    enum { LARGEST_BLOCK = 256 };
    struct crews crews = lay_out_crews(target, depth, config, 1);
    for (int64_t rounds = max64(4 * crews.shared_words / target->shared_bytes, 2);
         4 * crews.shared_words > target->shared_bytes && crews.slices > 1 && config->tile_k % LARGEST_BLOCK == 0;
         rounds++)
        crews = lay_out_crews(target, depth, config, rounds);
    return crews;
}

static void add_quantised_candidate(const struct target *target, int64_t depth, struct kernel_config config,
                                    struct candidates *candidates) {
    config.shared_bytes = (int)min64(4 * form_crews(target, depth, &config).shared_words, INT32_MAX);
    add_candidate(target, candidates, config);
}

// Experts cannot fetch before their ids are known, so they gain by taking their rows in fewer trips. Very short rows go
// four to a warp, short ones take more warps, and a row of three units a thread is one slice if registers allow.
static struct kernel_config in_fewer_trips(const struct target *target, const struct group *group,
                                           struct kernel_config config) {
    enum { WARP_DEPTH = 32 * 32, SMALL_UNIT_BYTES = 18 };
    int64_t depth = group->product.depth;
    bool small_units = true;
    for (int p = 0; p < group->part_count; p++) {
        const struct type_info *type = type_info(product_weights(group, p, 0)->type);
        small_units &= type->block == 32 && type->bytes <= SMALL_UNIT_BYTES;
    }
    if (depth <= WARP_DEPTH / 2)
        config.tile_k = WARP_DEPTH / 2;
    else if (depth <= WARP_DEPTH)
        config.threads = fitting_threads(target, 512);
    else if (small_units && divide_up(depth, WARP_DEPTH) == 3)
        config.tile_k = 3 * WARP_DEPTH;
    return config;
}

// Adds none if the input does not fit in shared memory.
static void list_quantised_candidates(const struct target *target, const struct group *group, int columns,
                                      sinter_type input_type, struct candidates *candidates) {
    enum { SM_THREADS = 1024, MANY_WEIGHTS_PER_SM = 1 << 19 };
    int64_t depth = group->product.depth;
    const struct thresholds *thresholds = target->thresholds;
    // One block takes the SM if rounding the input, which every block does, is much of the work. So it does for one
    // column without a cap on registers, as the compiler must still leave enough for one whole block.
    bool alone = group->product.columns == 1;
    bool whole_sm = target->max_threads >= SM_THREADS && depth > thresholds->short_row &&
                    (target->features & FEATURE_REGISTER_CAP ? columns > 1 || (alone && depth >= thresholds->long_row)
                                                             : alone || (columns > 1 && depth >= thresholds->long_row));
    int threads = whole_sm                         ? SM_THREADS
                  : depth <= thresholds->short_row ? 256
                                                   : 512,
        unit = 32 * quantised_team(target);
    int tile_k = depth > unit && (columns == 1 || !whole_sm) ? 2 * unit : unit;
    // Several columns multiply that rounding, so only large matrices repay a second block.
    bool one_block = whole_sm || (columns > 1 && !(target->features & FEATURE_REGISTER_CAP) &&
                                  fitting_threads(target, threads) == 512 &&
                                  2 * product_tasks(group) * depth < (int64_t)MANY_WEIGHTS_PER_SM * target->sm_count);
    struct kernel_config config = {
        FAMILY_QUANTISED, input_type, 2, columns, tile_k, 1, fitting_threads(target, threads), one_block ? 1 : 2, 0};
    if (group->product.expert_ids != NONE && target->subgroup == 32 && (target->features & FEATURE_REGISTER_CAP))
        add_quantised_candidate(target, depth, in_fewer_trips(target, group, config), candidates);
    add_quantised_candidate(target, depth, config, candidates);
    for (config.threads = 256; candidates->count && config.threads <= SM_THREADS; config.threads *= 2) {
        config.blocks_per_sm = config.threads == SM_THREADS ? 1 : 2;
        for (config.tile_k = unit; config.tile_k <= (depth > unit ? 2 * unit : unit); config.tile_k *= 2)
            add_quantised_candidate(target, depth, config, candidates);
    }
}

// Fills in where each part's jobs start, and returns how many a block has.
static int64_t count_jobs(const struct group *group, int64_t blocks, int64_t first_jobs[MAX_PARTS + 1]) {
    first_jobs[0] = 0;
    for (int p = 0; p < group->part_count; p++)
        first_jobs[p + 1] = first_jobs[p] + divide_up(part_tasks(&group->parts[p]), blocks);
    return first_jobs[group->part_count];
}

// The blocks of each set of columns. One more than a wave holds would take a second wave, so where sets are many, their
// blocks are those that take the least time in whole waves.
static int64_t blocks_for_each_set(int64_t slots, int64_t sets, int64_t tasks, int64_t crews) {
    enum { STARTING_TRIPS = 3, TRIED = 4 };
    int64_t fewest = max64(slots / sets, 1), best = fewest, least = INT64_MAX;
    for (int64_t blocks = fewest; blocks < fewest + (sets > 1 ? TRIED : 1); blocks++) {
        int64_t time = divide_up(blocks * sets, slots) * (divide_up(tasks, blocks * crews) + STARTING_TRIPS);
        best = time < least ? blocks : best;
        least = min64(least, time);
    }
    return best;
}

static sinter_status finish_quantised_matvec(struct writer *writer, struct launch_sink *sink) {
    const struct group *group = writer->group;
    const struct kernel_config *config = &writer->launch.choice.config;
    struct crews crews = form_crews(writer->target, group->product.depth, config);
    int columns = config->tile_n;
    int64_t column_sets = group->product.columns / columns, first_jobs[MAX_PARTS + 1];
    // A block has a job for each crew, unless that would leave SMs without one.
    enum { FEWEST_JOBS = 4 };
    int64_t sms = writer->target->sm_count, tasks = product_tasks(group);
    int64_t wave =
        max64(divide_up(tasks, crews.teams / crews.crew_teams), min64(sms / column_sets, tasks / FEWEST_JOBS));
    wave = min64(wave,
                 blocks_for_each_set(sms * config->blocks_per_sm, column_sets, tasks, crews.teams / crews.crew_teams));
    int64_t blocks = wave * divide_up(tasks, wave * crews.most_jobs);
    while (count_jobs(group, blocks, first_jobs) > crews.most_jobs)
        blocks += wave;
    // Several columns are bound by arithmetic, not by memory. They get all the registers, and round more at a time.
    if (columns > 1)
        writer->launch.blocks_per_sm = 1;
    int piece_quads = columns > 1 ? 2 : 1;
    reserve_team_space(writer, crews.team);
    define_shared(writer, "QUANTS", 4 * crews.column_runs * columns * crews.limbs);
    define_shared(writer, "SCALES", 2 * crews.column_runs * columns);
    writer->has_exact_norm = group->product.norm != NONE && measures_columns(writer->target, config);
    define(writer, "GAINS", bare_number(writer->has_exact_norm));
    define_shared(writer, "LARGEST", writer->has_exact_norm ? (int64_t)config->tile_n * crews.teams : 0);
    define_shared(writer, "SQUARES", (int64_t)crews.teams * columns);
    define_shared(writer, "PARTIALS", 2 * crews.most_jobs * crews.slices * columns);
    writer->shares_formats = group->part_count > 1;
    write_product(writer, constant(group->product.depth));
    CODE(writer, "#define FOR_PART_FORMATS(X)");
    for (int p = 0; p < group->part_count; p++)
        for (uint64_t types = part_formats(writer, p); types; types &= types - 1)
            CODE(writer, " X($u, $)", p, type_name(__builtin_ctzll(types)));
    CODE(writer, "\n");
    write_prefetch(writer);
    struct term jobs[MAX_PARTS + 1] = {constant(0)};
    for (int p = 1; p <= group->part_count; p++)
        jobs[p] = word_argument(writer, first_jobs[p]);
    define_table(writer, "FIRST_JOB", jobs, group->part_count + 1);
    define(writer, "TEAM", constant(crews.team));
    define(writer, "CREW_TEAMS", constant(crews.crew_teams));
    define(writer, "LANE_UNITS", constant(config->tile_k / 32 / crews.team));
    define(writer, "SLICES", constant(crews.slices));
    define(writer, "COLUMNS", constant(columns));
    define(writer, "LIMBS", constant(crews.limbs));
    define(writer, "HAS_ROUNDS", bare_number(crews.rounds > 1));
    define(writer, "ROUNDS", constant(crews.rounds));
    define(writer, "COLUMN_RUNS", constant(crews.column_runs));
    define(writer, "PIECE_QUADS", constant(piece_quads));
    int64_t thread_quads =
        min64(divide_up(min64(group->product.depth, crews.slices * config->tile_k) / 4, config->threads), 8);
    define(writer, "INPUT_AHEAD", constant(divide_up(thread_quads, piece_quads)));
    define(writer, "COLUMN_BLOCKS", word_argument(writer, blocks));
    return writer_finish(writer, blocks * column_sets, (const char *[]){quantised_matvec_text, NULL}, sink);
}

// The input keeps as many bits as ggml's back end for the device would.
static bool takes_bytes(const struct target *target, const struct group *group) {
    const uint64_t batched = 1ULL << SINTER_Q4_0 | 1ULL << SINTER_Q4_1 | 1ULL << SINTER_Q5_0 | 1ULL << SINTER_Q5_1 |
                             1ULL << SINTER_Q8_0 | 1ULL << SINTER_Q2_K | 1ULL << SINTER_Q3_K | 1ULL << SINTER_Q4_K |
                             1ULL << SINTER_Q5_K | 1ULL << SINTER_MXFP4 | 1ULL << SINTER_IQ4_XS;
    bool takes = (target->features & FEATURE_Q8_BATCHES) && columns_per_matrix(group) > 1;
    for (int p = 0; p < group->part_count; p++)
        takes &= batched >> product_weights(group, p, 0)->type & 1;
    return group->product.precision == PRECISION_Q8 && (takes || (target->features & FEATURE_Q8_INPUT));
}

// Every candidate rounds the input alike, so that tuning cannot change the precision.
static void list_integer_candidates(const struct target *target, const struct group *group,
                                    struct candidates *candidates) {
    sinter_type input_type = takes_bytes(target, group) ? SINTER_I8 : SINTER_I16;
    list_quantised_candidates(target, group, (int)columns_per_matrix(group), input_type, candidates);
    if (!candidates->count)
        list_quantised_candidates(target, group, 1, input_type, candidates);
}

bool matvec_is_slower(const struct target *target, const struct group *group) {
    struct candidates candidates = {0};
    if (!is_quantised(product_weights(group, 0, 0)->type) || group->product.precision != PRECISION_Q8)
        return false;
    bool has_fast_gemm = target->features & FEATURE_MMA_BF16;
    if (has_fast_gemm && columns_per_matrix(group) == MATVEC_COLUMNS)
        return true;
    list_integer_candidates(target, group, &candidates);
    return !candidates.count || candidates.list[0].tile_n < columns_per_matrix(group) ||
           (has_fast_gemm && candidates.list[0].tile_n > 1 &&
            form_crews(target, group->product.depth, &candidates.list[0]).rounds > 1);
}

sinter_status generate_matvec(const struct target *target, const struct group *group, struct launch_sink *sink) {
    const struct product *product = &group->product;
    struct candidates candidates = {0};
    struct float_weights weights = survey_weights(group);
    if (is_quantised(product_weights(group, 0, 0)->type) && product->depth && product->precision != PRECISION_F32)
        list_integer_candidates(target, group, &candidates);
    if (!candidates.count)
        list_float_candidates(target, group, &weights, &candidates);
    struct config_choice choice = choose_config(target, product_problem(group), &candidates);
    choice.splits = 1;
    struct writer writer;
    writer_start(&writer, target, group);
    writer_configure(&writer, &choice);
    return choice.config.family == FAMILY_QUANTISED ? finish_quantised_matvec(&writer, sink)
                                                    : finish_float_matvec(&writer, &weights, sink);
}
