// Launches for attention on tensor cores.
#include "cuda/lower.h"

#include "base/os.h"
#include "cuda/attention_tiles.h"

EMBED_TEXT(attention_work_text, "cuda/attention_work.kernel");
EMBED_TEXT(mask_scan_text, "cuda/attention_mask.kernel");
EMBED_TEXT(tensor_attention_text, "cuda/attention.kernel");

enum summary_use { NO_SUMMARY, WRITES_SUMMARY, READS_SUMMARY };

// See attention_mask.kernel.
static int64_t summary_lines(const struct attention_plan *plan) {
    const struct attention *attention = &plan->group->attention;
    return attention->rows / attention->heads / plan->queries * divide_up(gqa_rows(plan), plan->choice.config.tile_m);
}

static int64_t summary_verdicts(const struct attention_plan *plan) {
    return summary_lines(plan) * 4 * divide_up(plan->group->attention.keys, 32);
}

static bool can_summarise(const struct attention_plan *plan) {
    const struct group *group = plan->group;
    return group->attention.mask != NONE && group->operands[group->attention.mask].ne[2] == 1 &&
           plan->choice.config.family != FAMILY_DECODE && plan->choice.config.tile_n >= 32;
}

// It must save each block more time than its launch takes.
static bool wants_summary(const struct attention_plan *plan) {
    enum { MIN_SCANNED = 1 << 16 };
    const struct attention *attention = &plan->group->attention;
    int64_t queries = min64(plan->queries, plan->choice.config.tile_m / plan->gqa);
    return can_summarise(plan) && attention->heads > plan->gqa && summary_verdicts(plan) < INT32_MAX / 4 &&
           queries * split_keys(plan->group, plan->choice.splits) >= MIN_SCANNED;
}

// The summary lasts, so that the layers which share a mask also share the launch that writes it.
static int write_summary(struct writer *writer, const struct attention_plan *plan, enum summary_use use) {
    int64_t bytes = use == NO_SUMMARY ? 0 : 2 * summary_verdicts(plan);
    int slot = bind_scratch(writer, -round_up(bytes, SCRATCH_ALIGNMENT), bytes, use == WRITES_SUMMARY);
    define(writer, "HAS_SUMMARY", boolean(can_summarise(plan)));
    define(writer, "SUMMARY", constant(slot));
    define(writer, "SUMMARY_USE", word_argument(writer, use));
    define(writer, "SUMMARY_LINES", word_argument(writer, summary_lines(plan)));
    return slot;
}

static void bind_only(struct launch *launch, int mask, int summary) {
    for (int slot = 0; slot < launch->memory_count; slot++)
        launch->memory[slot] = launch->memory[slot == summary ? summary : mask];
    launch->need_not_repeat = true;
}

static sinter_status lower_pass(const struct attention_plan *plan, enum summary_use use, struct launch_sink *sink) {
    const struct group *group = plan->group;
    const struct attention *attention = &group->attention;
    struct writer writer;
    writer_start(&writer, plan->target, group);
    writer_configure(&writer, &plan->choice);
    write_attention(&writer, plan->choice.splits);
    int summary = write_summary(&writer, plan, use);
    write_exact_attention(&writer, true);
    write_attention_tiles(&writer, plan);
    define(&writer, "RESULT_IN_PAIRS", constant(rows_are_aligned(&group->operands[attention->result], 2)));
    bool aligned = attention->mask != NONE && rows_are_aligned(&group->operands[attention->mask], 8);
    define(&writer, "MASK_IS_ALIGNED", boolean(aligned));
    define(&writer, "GQA_HEADS", constant(plan->gqa));
    define(&writer, "KV_HEADS", word_argument(&writer, plan->kv_heads));
    define(&writer, "QUERY_COUNT", word_argument(&writer, plan->queries));
    define(&writer, "ROW_TILES", word_argument(&writer, plan->row_tiles));
    const char *templates[3 + MAX_TILE_TEMPLATES] = {attention_work_text, mask_scan_text, tensor_attention_text};
    list_tile_templates(plan, templates + 3);
    int64_t blocks = use == WRITES_SUMMARY ? divide_up(summary_verdicts(plan), plan->choice.config.threads)
                                           : plan->blocks * plan->choice.splits;
    if (use == WRITES_SUMMARY)
        bind_only(&writer.launch, attention->mask, summary);
    return writer_finish(&writer, blocks, templates, sink);
}

static sinter_status lower_blocks(const struct attention_plan *plan, struct launch_sink *sink) {
    if (!wants_summary(plan))
        return lower_pass(plan, NO_SUMMARY, sink);
    TRY(lower_pass(plan, WRITES_SUMMARY, sink));
    return lower_pass(plan, READS_SUMMARY, sink);
}

static sinter_status lower_round(const struct target *target, const struct group *group, struct launch_sink *sink) {
    struct attention_plan plan;
    plan_attention_tiles(target, group, &plan);
    struct group merging = *group;
    merging.attention.always_merges = group->handed.copies && plan.choice.config.family != FAMILY_DECODE;
    plan.group = &merging;
    return lower_attention_plan(plan, lower_blocks, sink);
}

sinter_status cuda_lower_attention(const struct target *target, const struct group *group, struct launch_sink *sink) {
    enum { FEW_QUERIES = 8, MIN_COPYING_TILES = 4 };
    struct attention_plan plan;
    // A few queries on an F32 cache are bound by memory, and the portable kernel narrows nothing.
    if (!plan_attention_tiles(target, group, &plan) ||
        ((plan.k->type == SINTER_F32 || plan.v->type == SINTER_F32 || stays_short(target, group)) &&
         plan.queries <= FEW_QUERIES))
        return generate_attention(target, group, sink);
    bool copying = !tiles_are_f16(group) && gqa_rows(&plan) > FEW_ROWS && plan.row_tiles >= MIN_COPYING_TILES;
    // The kernels for longer caches are compiled now, too.
    if (is_short_attention(target, group) && plan.queries <= FEW_QUERIES) {
        plan.choice.splits = 0;
        if (!copying)
            TRY(lower_pass(&plan, NO_SUMMARY, sink));
        TRY(generate_attention_merge(target, group, 0, sink));
        return generate_short_attention(target, group, sink);
    }
    return lower_in_rounds(target, group, plan.wave / plan.blocks, copying, lower_round, sink);
}
