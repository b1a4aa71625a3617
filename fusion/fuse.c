// A group starts at the first node not yet placed, and draws in related nodes from a short window after it.
// It runs where its first node stood, so a node that joins must be free to pass those it leaves behind.
#include "fusion/fuse.h"

#include "fusion/draft.h"
#include "fusion/rewrite.h"
#include "fusion/series.h"

#include <stdlib.h>
#include <string.h>

enum {
    WINDOW = 40,   // nodes with work that a group looks at
    PULL_DEPTH = 3 // levels of passed producers that a joining node may bring along
};

struct candidate {
    struct draft draft;
    int passed[WINDOW], passed_count; // nodes left behind, in order
};

struct fuser {
    const struct graph *graph;
    struct schedule *schedule;
    int *work, work_count; // the nodes that have work
    int *references;
    int *group_of; // NONE until placed
    struct candidate now, before;
};

static int source_root(const struct graph *graph, int node, int source) {
    int index = graph->nodes[node].sources[source];
    return index == NO_NODE ? NO_NODE : graph->nodes[index].root;
}

static bool reads_result_of(const struct graph *graph, int node, int member) {
    for (int s = 0; s < MAX_SOURCES; s++)
        if (source_root(graph, node, s) == graph->nodes[member].root)
            return true;
    return false;
}

// Products of one input, or norms of one earlier group's results, such as the heads of q and k.
static bool are_siblings(const struct fuser *fuser, int node, int member) {
    const struct graph *graph = fuser->graph;
    enum op op = graph->nodes[node].op;
    if (op != graph->nodes[member].op)
        return false;
    if (op_is_product(op))
        return source_root(graph, node, 1) == source_root(graph, member, 1);
    int maker = op == OP_RMS_NORM ? fuser->group_of[source_root(graph, node, 0)] : NONE;
    return maker != NONE && maker == fuser->group_of[source_root(graph, member, 0)];
}

static bool is_related(const struct fuser *fuser, int node) {
    const struct group *group = &fuser->now.draft.group;
    for (int i = 0; i < group->node_count; i++)
        if (reads_result_of(fuser->graph, node, group->nodes[i]) || are_siblings(fuser, node, group->nodes[i]))
            return true;
    return false;
}

static bool take_from_passed(struct candidate *candidate, int node) {
    for (int i = 0; i < candidate->passed_count; i++) {
        if (candidate->passed[i] != node)
            continue;
        candidate->passed_count--;
        memmove(candidate->passed + i, candidate->passed + i + 1, (size_t)(candidate->passed_count - i) * sizeof(int));
        return true;
    }
    return false;
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by PULL_DEPTH
static void join(struct fuser *fuser, int node, int depth) {
    struct candidate *now = &fuser->now;
    for (int s = 0; s < MAX_SOURCES && depth < PULL_DEPTH && !now->draft.refusal; s++) {
        int producer = source_root(fuser->graph, node, s);
        if (producer != NO_NODE && fuser->references[producer] == 1 && take_from_passed(now, producer))
            join(fuser, producer, depth + 1);
    }
    for (int i = 0; i < now->passed_count && now->passed[i] < node && !now->draft.refusal; i++)
        now->draft.refusal = order_conflict(fuser->graph, now->passed[i], node);
    // A producer brought along lands after members that were written later than it.
    for (int i = 0; i < now->draft.group.node_count && !now->draft.refusal; i++)
        if (now->draft.group.nodes[i] > node)
            now->draft.refusal = order_conflict(fuser->graph, node, now->draft.group.nodes[i]);
    if (!now->draft.refusal)
        draft_lower(&now->draft, node);
}

static bool try_to_join(struct fuser *fuser, int node) {
    fuser->before = fuser->now;
    join(fuser, node, 0);
    draft_check(&fuser->now.draft);
    const char *refusal = fuser->now.draft.refusal;
    if (refusal)
        fuser->now = fuser->before;
    if (!refusal || !fuser->schedule->refusals[node])
        fuser->schedule->refusals[node] = refusal;
    return !refusal;
}

static void grow(struct fuser *fuser, int first, int window, bool may_absorb_norm) {
    struct candidate *now = &fuser->now;
    now->passed_count = 0;
    draft_start(&now->draft, fuser->graph, fuser->references, may_absorb_norm);
    draft_lower(&now->draft, fuser->work[first]);
    draft_check(&now->draft);
    for (int i = first + 1; i < fuser->work_count && i < first + window; i++) {
        int node = fuser->work[i];
        if (fuser->group_of[node] == NONE && !(is_related(fuser, node) && try_to_join(fuser, node)))
            now->passed[now->passed_count++] = node;
    }
}

static sinter_status make_group(struct fuser *fuser, int first, bool fusion) {
    struct schedule *schedule = fuser->schedule;
    grow(fuser, first, fusion ? WINDOW : 1, true);
    if (!draft_can_close(&fuser->now.draft))
        grow(fuser, first, WINDOW, false);
    TRY(reserve(&schedule->groups, &schedule->capacity, schedule->count, sizeof(struct group)));
    struct group *group = &schedule->groups[schedule->count];
    TRY(draft_close(&fuser->now.draft, group));
    bool follows = fusion && schedule->count && group->operand_count && series_can_take(group - 1, group);
    for (int i = 0; i < group->node_count; i++)
        fuser->group_of[group->nodes[i]] = schedule->count - follows;
    if (follows)
        return series_append(group - 1, group);
    schedule->count += group->operand_count > 0;
    return SINTER_OK;
}

static void survey(struct fuser *fuser) {
    const struct graph *graph = fuser->graph;
    for (int i = 0; i < graph->count; i++) {
        fuser->group_of[i] = NONE;
        if (!node_has_work(graph, i))
            continue;
        fuser->work[fuser->work_count++] = i;
        fuser->references[graph->nodes[i].root] += graph->nodes[i].root != i;
        for (int s = 0; s < MAX_SOURCES; s++)
            if (graph->nodes[i].sources[s] != NO_NODE)
                fuser->references[source_root(graph, i, s)]++;
    }
}

static sinter_status restate(const struct graph *given, bool fusion, struct schedule *schedule) {
    struct graph *graph = &schedule->graph;
    graph->nodes = allocate((size_t)given->count, sizeof *graph->nodes);
    if (!graph->nodes)
        return SINTER_NO_MEMORY;
    for (; graph->count < given->count; graph->count++)
        graph->nodes[graph->count] = given->nodes[graph->count];
    graph->capacity = graph->count;
    return fusion ? rewrite_and_log(graph, &schedule->rewrites) : SINTER_OK;
}

static sinter_status make_groups(bool fusion, struct schedule *schedule) {
    const struct graph *graph = &schedule->graph;
    size_t count = (size_t)graph->count;
    schedule->refusals = allocate(count, sizeof(char *));
    struct fuser *fuser = allocate(1, sizeof *fuser);
    int *tables = allocate(3 * count, sizeof(int));
    sinter_status status = schedule->refusals && fuser && tables ? SINTER_OK : SINTER_NO_MEMORY;
    if (status == SINTER_OK) {
        fuser->graph = graph;
        fuser->schedule = schedule;
        fuser->work = tables;
        fuser->references = tables + count;
        fuser->group_of = tables + 2 * count;
        survey(fuser);
    }
    for (int i = 0; status == SINTER_OK && i < fuser->work_count; i++)
        if (fuser->group_of[fuser->work[i]] == NONE)
            status = make_group(fuser, i, fusion);
    free(tables);
    free(fuser);
    return status;
}

sinter_status fuse(const struct graph *graph, bool fusion, struct schedule *schedule) {
    *schedule = (struct schedule){0};
    sinter_status status = restate(graph, fusion, schedule);
    if (status == SINTER_OK)
        status = make_groups(fusion, schedule);
    if (status != SINTER_OK)
        schedule_free(schedule);
    return status;
}

void schedule_free(struct schedule *schedule) {
    for (int i = 0; i < schedule->count; i++)
        free(schedule->groups[i].operands);
    free(schedule->groups);
    graph_free(&schedule->graph);
    free((void *)schedule->refusals);
    free(schedule->rewrites.notes);
    *schedule = (struct schedule){0};
}

void group_describe(const struct group *group, const struct graph *graph, struct text *text) {
    static const char *const names[] = {"map", "row", "GEMM", "attention", "routine"};
    bool matvec = group->anchor == ANCHOR_PRODUCT && group->product.columns <= MATVEC_COLUMNS;
    if (group->product.choice != NONE)
        text_add(text, "experts");
    else if (is_convolution(group))
        text_add(text, "convolution");
    else
        text_add(text, matvec ? "mat-vec" : group->in_series ? "series" : names[group->anchor]);
    for (int i = 0; i < group->node_count; i++) {
        const struct node *node = &graph->nodes[group->nodes[i]];
        text_printf(text, "%s%s", i ? ", " : ": ", op_table[node->op].name);
        if (node->name[0])
            text_printf(text, " '%s'", node->name);
    }
}
