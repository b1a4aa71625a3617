// Launches for attention without tensor cores.
#include "kernels/generate.h"

#include "base/os.h"

EMBED_TEXT(attention_text, "kernels/portable/attention.kernel");
EMBED_TEXT(tiled_attention_text, "kernels/portable/tiled_attention.kernel");

enum { FEW_ROWS = 256, SMALL_HEAD = 128, LARGE_HEAD = 256, SMALLEST_TEAM = 8 };

static bool is_narrow(const struct operand *cache) {
    return cache->type != SINTER_F32 && rows_are_vectors(cache);
}

static int64_t head_size(const struct group *group) {
    return max64(group->operands[group->attention.k].ne[0], group->operands[group->attention.v].ne[0]);
}

// A crew is the teams of one subgroup, or one team where there are no subgroups.
static int crew_threads(const struct target *target) {
    return (int)max64(target->subgroup, SMALLEST_TEAM);
}

static int64_t crew_words(const struct group *group, int heads) {
    return heads * (group->operands[group->attention.v].ne[0] + 2);
}

// A block has `heads` rows, and each of its teams takes `ahead` keys at a time.
static void add_rows(const struct target *target, const struct group *group, int heads, int team, int ahead, int wanted,
                     int blocks_per_sm, struct candidates *candidates) {
    int threads = fitting_threads(target, wanted), crew = crew_threads(target);
    while (threads > crew && 4 * (threads + threads / crew * crew_words(group, heads) + 4) > target->shared_bytes)
        threads /= 2;
    // If even one crew needs too much shared memory, writer_finish() gives the reason.
    int shared_bytes = (int)min64(4 * crew_words(group, heads) * (threads / crew), target->shared_bytes);
    add_candidate(target, candidates,
                  (struct kernel_config){FAMILY_PORTABLE, SINTER_F32, heads, threads / team,
                                         (int)group->operands[group->attention.k].ne[0], ahead, threads, blocks_per_sm,
                                         shared_bytes});
}

static bool has_narrow_cache(const struct group *group) {
    return is_narrow(&group->operands[group->attention.k]) && is_narrow(&group->operands[group->attention.v]);
}

// Wide enough, if a subgroup is, that a thread has one chunk of a head.
static int widest_team(const struct target *target, const struct group *group) {
    enum { WIDEST_TEAM = 32 };
    int64_t most = min64(crew_threads(target), WIDEST_TEAM);
    return (int)max64(min64(power_of_two_above(divide_up(head_size(group), 8)), most), SMALLEST_TEAM);
}

// Of eight values, that a thread has of a key and its value, or of a query and its sums.
static int64_t count_chunks(const struct group *group, int team) {
    return max64(divide_up(group->operands[group->attention.k].ne[0], 8L * team), 1) +
           max64(divide_up(group->operands[group->attention.v].ne[0], 8L * team), 1);
}

// For the least latency, each row has a large block to itself, as far as registers allow. Small heads take narrow
// teams, which shuffle less.
static void list_short_candidates(const struct target *target, const struct group *group,
                                  struct candidates *candidates) {
    enum { MOST_CHUNKS = 5 };
    bool small = head_size(group) <= SMALL_HEAD;
    int team = small ? SMALLEST_TEAM : widest_team(target, group);
    int64_t chunks = count_chunks(group, team);
    int ahead = chunks > MOST_CHUNKS || !has_narrow_cache(group) ? 1 : !small && chunks == 2 ? 4 : 2;
    const int wanted[] = {group->attention.rows <= FEW_ROWS && chunks <= MOST_CHUNKS ? 512 : 128, 128, 256};
    for (int i = 0; i < COUNT_OF(wanted); i++)
        add_rows(target, group, 1, team, ahead, wanted[i], 1, candidates);
}

// Heads that share a KV head share a block, as far as their queries and sums fit in registers.
static void list_long_candidates(const struct target *target, const struct group *group,
                                 struct candidates *candidates) {
    enum { MOST_HEADS = 4, MOST_CHUNKS = 10, SM_THREADS = 512 };
    int team = widest_team(target, group), heads = (int)min64(power_of_two_above(gqa_heads(group)), MOST_HEADS);
    while (heads * count_chunks(group, team) > MOST_CHUNKS && heads > 1)
        heads /= 2;
    // Without shuffles, each head would add barriers.
    if (heads == 1 || target->subgroup < SMALLEST_TEAM) {
        list_short_candidates(target, group, candidates);
        return;
    }
    int ahead = has_narrow_cache(group) ? 2 : 1;
    for (int threads = 256; threads >= 128; threads /= 2)
        add_rows(target, group, heads, team, ahead, threads, SM_THREADS / threads, candidates);
    add_rows(target, group, heads, team, 2 * ahead, 128, SM_THREADS / 128 - 1, candidates);
}

static int64_t row_blocks(const struct group *group, const struct kernel_config *config) {
    return group->attention.rows / gqa_heads(group) * divide_up(gqa_heads(group), config->tile_m);
}

static void define_list(struct writer *writer, const char *macro, int count) {
    CODE(writer, "#define $", macro);
    for (int i = 0; i < count; i++)
        CODE(writer, " X($u)", i);
    CODE(writer, "\n");
}

// With no splits, the kernel is only compiled.
static sinter_status generate_rows(const struct target *target, const struct group *group,
                                   const struct config_choice *choice, struct launch_sink *sink) {
    const struct attention *attention = &group->attention;
    const struct kernel_config *config = &choice->config;
    int team = config->threads / config->tile_n, heads = config->tile_m;
    struct writer writer;
    writer_start(&writer, target, group);
    writer_configure(&writer, choice);
    reserve_team_space(&writer, team);
    define_shared(&writer, "PARTIALS", config->threads / crew_threads(target) * crew_words(group, heads));
    write_attention(&writer, choice->splits);
    write_prefetch(&writer);
    // A list of cells may not be ready so early.
    bool prefetch = has_narrow_cache(group) && heads == 1 && choice->splits == 1 && attention->cells == NONE &&
                    is_short_attention(target, group);
    define(&writer, "TEAM", constant(team));
    define(&writer, "CREW", constant(crew_threads(target)));
    define(&writer, "AHEAD", constant(config->stages));
    define(&writer, "BLOCK_HEADS", constant(heads));
    define(&writer, "GQA_HEADS", constant(heads == 1 ? 1 : gqa_heads(group)));
    define(&writer, "V_IN_K", bare_number(values_lie_in_keys(group)));
    define(&writer, "NARROW_CACHE", bare_number(has_narrow_cache(group)));
    define_list(&writer, "FOR_HEADS(X)", heads);
    define_list(&writer, "FOR_KEYS(X)", config->stages);
    define(&writer, "PREFETCHED_KEYS", word_argument(&writer, prefetch ? attention->keys : 0));
    define(&writer, "SHARING_HEADS", word_argument(&writer, attention->heads / group->operands[attention->k].ne[2]));
    return writer_finish(&writer, row_blocks(group, config) * choice->splits, (const char *[]){attention_text, NULL},
                         sink);
}

static int most_short_keys(const struct target *target, const struct group *group) {
    return target->thresholds->short_cache / (head_size(group) > LARGE_HEAD ? 2 : 1);
}

bool is_short_attention(const struct target *target, const struct group *group) {
    return group->attention.keys <= most_short_keys(target, group) && group->attention.rows <= target->sm_count;
}

bool stays_short(const struct target *target, const struct group *group) {
    const struct operand *k = &group->operands[group->attention.k];
    int64_t values = k->leaf.bytes / type_info(k->type)->bytes * type_info(k->type)->block;
    return is_short_attention(target, group) && values && values <= most_short_keys(target, group) * k->stride[1];
}

sinter_status generate_short_attention(const struct target *target, const struct group *group,
                                       struct launch_sink *sink) {
    struct candidates candidates = {0};
    list_short_candidates(target, group, &candidates);
    struct config_choice choice = choose_config(target, attention_problem(group), &candidates);
    choice.splits = 1;
    return generate_rows(target, group, &choice, sink);
}

// While the cache is short, the kernels that it will need later are compiled too.
static sinter_status generate_decoding(const struct target *target, const struct group *group,
                                       struct launch_sink *sink) {
    enum { MIN_SPLIT_KEYS = 64, MAX_WAVES = 4 };
    if (stays_short(target, group))
        return generate_short_attention(target, group, sink);
    struct candidates candidates = {0};
    list_long_candidates(target, group, &candidates);
    struct config_choice choice = choose_config(target, attention_problem(group), &candidates);
    int64_t wave = (int64_t)target->sm_count * choice.config.blocks_per_sm, blocks = row_blocks(group, &choice.config);
    int64_t splits = choice.splits == ANY ? wave / blocks : min64(choice.splits, MAX_WAVES * wave / blocks);
    choice.splits = (int)max64(min64(splits, group->attention.keys / MIN_SPLIT_KEYS), 1);
    if (is_short_attention(target, group)) {
        TRY(generate_short_attention(target, group, sink));
        choice.splits = 0;
    }
    TRY(generate_rows(target, group, &choice, sink));
    return splits > 1 ? generate_attention_merge(target, group, choice.splits, sink) : SINTER_OK;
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
    write_attention(&writer, 1);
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
    enum { MIN_TILED_QUERIES = 32 };
    int64_t queries = group->operands[group->attention.q].ne[1];
    if (queries < MIN_TILED_QUERIES || queries >= 1 << 30 || group->attention.keys >= 1 << 28)
        return generate_decoding(target, group, sink);
    struct candidates candidates = {0};
    list_tile_candidates(target, &candidates);
    struct config_choice choice = choose_config(target, attention_problem(group), &candidates);
    choice.splits = 1;
    return generate_tiles(target, group, &choice, sink);
}
