// Launches for routines.
#include "fusion/routine.h"

#include "base/os.h"
#include "kernels/calls.h"
#include "kernels/delta_net.h"
#include "kernels/generate.h"

EMBED_TEXT(team_text, "kernels/ops/team.kernel");
EMBED_TEXT(routines_text, "kernels/ops/routines.kernel");
EMBED_TEXT(states_text, "kernels/ops/states.kernel");
EMBED_TEXT(masks_text, "kernels/ops/masks.kernel");
EMBED_TEXT(quantising_text, "kernels/ops/quantising.kernel");
EMBED_TEXT(recurrences_text, "kernels/ops/recurrences.kernel");
EMBED_TEXT(scans_text, "kernels/ops/scans.kernel");
EMBED_TEXT(sorting_text, "kernels/ops/sorting.kernel");

static const struct {
    const char *name, *text;
} routines[ROUTINE_COUNT] = {
#define X(name, required, most, rule, file) [ROUTINE_##name] = {#name, file##_text},
    ROUTINES(X)
#undef X
};

static void share_constants(struct writer *writer) {
#define SHARE(name) define(writer, #name, constant(name));
#define SHARE_TYPE(name, bits) SHARE(SINTER_##name)
    SHARE(EXTRA_TENSOR)
    SHARE(PASS_WORD)
    SHARE(ACTIVATION)
    SHARE(HELD_ROWS)
    SHARE(CONVOLVED_TOKENS)
    SHARE(MOVED_PIECE)
    SHARE(BY_MEAN_SQUARE)
    SHARE(SUMMED_PIECE)
    SHARE(SORTED_RUN)
    SHARE(RANKED_RUNS)
    QUANTISING_TYPES(SHARE_TYPE)
#undef SHARE_TYPE
#undef SHARE
}

// A team that holds values sums them often, so it stays within a subgroup.
static int team_size(const struct target *target, const struct pass *pass) {
    enum { WITHOUT_SUBGROUPS = 8 };
    int most = !pass->held ? target->max_threads : target->subgroup ? target->subgroup : WITHOUT_SUBGROUPS, team = 1;
    while (2 * team <= min64(pass->team, most))
        team *= 2;
    return team;
}

static sinter_status generate_pass(const struct target *target, const struct group *group, const struct pass *pass,
                                   struct launch_sink *sink) {
    enum { FEWEST_THREADS = 64 };
    struct writer writer;
    writer_start(&writer, target, group);
    writer.wide_index |= pass->items > INT32_MAX;
    int team = team_size(target, pass), threads = writer_threads(&writer, (int)max64(team, FEWEST_THREADS));
    union op_params params = pass_params(group, pass);
    if (team > 1)
        define_shared(&writer, "TEAM_SPACE", threads);
    write_dialect(&writer);
    share_constants(&writer);
    define_call(&writer, literal("CALL"), &params, 0, ROUTINE_TENSORS);
    define(&writer, "TEAM", constant(team));
    define(&writer, "HELD", constant(max64(divide_up(pass->held, team), 1)));
    define(&writer, "WAITS_ITSELF", bare_number(pass->waits_itself));
    define(&writer, "PASS_CONSTANT", constant(pass->constant));
    define(&writer, "ITEMS", index_argument(&writer, pass->items));
    CODE(&writer, "#define CHOSEN_ROUTINE routine_$\n", routines[pass->routine].name);
    const char *templates[] = {team_text, routines_text, states_text, routines[pass->routine].text, NULL};
    int64_t blocks = divide_up(pass->items, threads / team);
    write_leaf_prefetch(&writer, blocks);
    return writer_finish(&writer, blocks, templates, sink);
}

sinter_status generate_routine(const struct target *target, const struct group *group, struct launch_sink *sink) {
    if (delta_head_size(group) && target->subgroup)
        return generate_delta_net(target, group, sink);
    struct passes passes;
    routine_passes(group, 1, &passes);
    struct group with_scratch = *group;
    with_scratch.operands = passes.tensors;
    for (int p = 0; p < passes.count; p++)
        TRY(generate_pass(target, &with_scratch, &passes.list[p], sink));
    return SINTER_OK;
}
