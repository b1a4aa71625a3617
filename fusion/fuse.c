// A group starts at the first node not yet placed, and draws in related nodes from a short window after it.
// It runs where its first node stood, so a node that joins must be free to pass those it leaves behind.
#include "fusion/fuse.h"

#include "fusion/draft.h"
#include "fusion/rewrite.h"
#include "fusion/series.h"

#include <stdlib.h>
#include <string.h>

enum {
    WINDOW = 40,         // nodes with work that a group looks at
    PULL_DEPTH = 3,      // levels of passed producers that a joining node may bring along, besides postponed ones
    SMALL_MAP = 1 << 14, // positions, up to which a map costs little but its launch
};

// The nodes of the window that have not joined, in order.
struct passed {
    int nodes[WINDOW + MAX_GROUP_NODES], count;
};

// A small map that waits to be brought along by its only reader, as the sum of experts waits for a shared expert.
struct postponed {
    struct passed members; // none if nothing waits
    int first, reader;     // places in the list of work
};

// A node that has work. Every window that holds it asks what it reads, so that is kept together.
struct work {
    int node;
    bool may_have_siblings;
    int read_count, reads[MAX_SOURCES]; // the roots of its sources
};

struct fuser {
    const struct graph *graph;
    struct schedule *schedule;
    struct work *work;
    int work_count;
    int *references;
    int *group_of;   // NONE until placed
    int *written_by; // by root: the number of the latest draft with a member that writes it
    int draft_number;
    struct draft draft;
    struct passed passed;
    struct postponed postponed;
    int hoisted; // NONE, or the place in the list of work of a node that should run before the draft
};

static int source_root(const struct graph *graph, int node, int source) {
    int index = graph->nodes[node].sources[source];
    return index == NO_NODE ? NO_NODE : graph->nodes[index].root;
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

static bool is_related(const struct fuser *fuser, const struct work *work) {
    const struct group *group = &fuser->draft.group;
    for (int i = 0; i < work->read_count; i++)
        if (fuser->written_by[work->reads[i]] == fuser->draft_number)
            return true;
    for (int i = 0; work->may_have_siblings && i < group->node_count; i++)
        if (are_siblings(fuser, work->node, group->nodes[i]))
            return true;
    return false;
}

static void mark_results(struct fuser *fuser, int first_member) {
    for (int i = first_member; i < fuser->draft.group.node_count; i++)
        fuser->written_by[fuser->graph->nodes[fuser->draft.group.nodes[i]].root] = fuser->draft_number;
}

static bool holds(const struct passed *passed, int node) {
    for (int i = 0; i < passed->count; i++)
        if (passed->nodes[i] == node)
            return true;
    return false;
}

static bool take_from_passed(struct passed *passed, int node) {
    for (int i = 0; i < passed->count; i++) {
        if (passed->nodes[i] != node)
            continue;
        passed->count--;
        memmove(passed->nodes + i, passed->nodes + i + 1, (size_t)(passed->count - i) * sizeof(int));
        return true;
    }
    return false;
}

// The list starts with the postponed nodes, so it is not in order.
static const char *conflict_with_passed(const struct fuser *fuser, int node) {
    const char *conflict = NULL;
    for (int i = 0; i < fuser->passed.count && !conflict; i++)
        if (fuser->passed.nodes[i] < node)
            conflict = order_conflict(fuser->graph, fuser->passed.nodes[i], node);
    return conflict;
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by PULL_DEPTH and the size of a group
static void join(struct fuser *fuser, int node, int depth) {
    struct draft *draft = &fuser->draft;
    struct passed *passed = &fuser->passed;
    bool may_pull = depth < PULL_DEPTH || holds(&fuser->postponed.members, node);
    for (int s = 0; s < MAX_SOURCES && may_pull && !draft->refusal; s++) {
        int producer = source_root(fuser->graph, node, s);
        if (producer != NO_NODE && fuser->references[producer] == 1 && take_from_passed(passed, producer))
            join(fuser, producer, depth + 1);
    }
    if (!draft->refusal)
        draft->refusal = conflict_with_passed(fuser, node);
    // A producer brought along lands after members that were written later than it.
    for (int i = 0; i < draft->group.node_count && !draft->refusal; i++)
        if (draft->group.nodes[i] > node)
            draft->refusal = order_conflict(fuser->graph, node, draft->group.nodes[i]);
    if (!draft->refusal)
        draft_add_node(draft, node);
}

static bool try_to_join(struct fuser *fuser, int node) {
    struct checkpoint checkpoint;
    struct passed passed = fuser->passed;
    draft_save(&fuser->draft, &checkpoint);
    join(fuser, node, 0);
    draft_check(&fuser->draft);
    const char *refusal = fuser->draft.refusal;
    if (refusal) {
        draft_restore(&fuser->draft, &checkpoint);
        fuser->passed = passed;
    }
    mark_results(fuser, checkpoint.group.node_count);
    if (!refusal || !fuser->schedule->refusals[node])
        fuser->schedule->refusals[node] = refusal;
    return !refusal;
}

static bool is_independent(const struct fuser *fuser, int node) {
    const struct group *group = &fuser->draft.group;
    bool independent = true;
    for (int i = 0; i < group->node_count; i++)
        independent &= group->nodes[i] > node || !order_conflict(fuser->graph, group->nodes[i], node);
    return independent && !conflict_with_passed(fuser, node);
}

// A refused node may wait only for a smaller operand that needs nothing of the product, as an expert's scale does.
static void consider_hoisting(struct fuser *fuser, int first, const struct work *work) {
    const struct node *reader = &fuser->graph->nodes[work->node];
    if (fuser->draft.group.anchor != ANCHOR_PRODUCT || !op_table[reader->op].expression || work->read_count != 2)
        return;
    int producer = work->reads[1];
    if (producer < fuser->work[first].node || !holds(&fuser->passed, producer) ||
        op_is_product(fuser->graph->nodes[producer].op) ||
        layout_elements(&fuser->graph->nodes[producer].layout) >= layout_elements(&reader->layout) ||
        !is_independent(fuser, producer))
        return;
    struct checkpoint checkpoint;
    struct passed passed = fuser->passed;
    draft_save(&fuser->draft, &checkpoint);
    take_from_passed(&fuser->passed, producer);
    join(fuser, work->node, 0);
    draft_check(&fuser->draft);
    if (!fuser->draft.refusal)
        for (fuser->hoisted = first; fuser->work[fuser->hoisted].node != producer;)
            fuser->hoisted++;
    draft_restore(&fuser->draft, &checkpoint);
    fuser->passed = passed;
}

static bool is_free(const struct fuser *fuser, int node) {
    return fuser->group_of[node] == NONE && !holds(&fuser->postponed.members, node);
}

static void grow(struct fuser *fuser, int first, int window, bool may_absorb_norm) {
    fuser->passed = fuser->postponed.members;
    fuser->draft_number++;
    fuser->hoisted = NONE;
    draft_start(&fuser->draft, fuser->graph, fuser->references, may_absorb_norm);
    draft_add_node(&fuser->draft, fuser->work[first].node);
    draft_check(&fuser->draft);
    mark_results(fuser, 0);
    const struct work *end = fuser->work + min64(fuser->work_count, first + window);
    for (const struct work *work = fuser->work + first + 1; work < end; work++) {
        if (!is_free(fuser, work->node))
            continue;
        bool offered = is_related(fuser, work);
        if (offered && try_to_join(fuser, work->node))
            continue;
        if (offered)
            consider_hoisting(fuser, first, work);
        fuser->passed.nodes[fuser->passed.count++] = work->node;
    }
}

static void grow_closable(struct fuser *fuser, int first, bool fusion) {
    grow(fuser, first, fusion ? WINDOW : 1, true);
    if (!draft_can_close(&fuser->draft))
        grow(fuser, first, WINDOW, false);
}

static sinter_status close_group(struct fuser *fuser, bool fusion) {
    struct schedule *schedule = fuser->schedule;
    TRY(reserve(&schedule->groups, &schedule->capacity, schedule->count, sizeof(struct group)));
    struct group *group = &schedule->groups[schedule->count];
    TRY(draft_close(&fuser->draft, group));
    bool follows = fusion && schedule->count && group->operand_count && series_can_take(group - 1, group);
    for (int i = 0; i < group->node_count; i++)
        fuser->group_of[group->nodes[i]] = schedule->count - follows;
    if (follows)
        return series_append(group - 1, group);
    schedule->count += group->operand_count > 0;
    return SINTER_OK;
}

// Postpones the draft if it is a small chain of element-wise ops, whose end a later one reads whole.
static bool postpone(struct fuser *fuser, int first) {
    const struct group *group = &fuser->draft.group;
    const struct graph *graph = fuser->graph;
    int last = group->nodes[group->node_count - 1];
    bool suits = group->anchor == ANCHOR_MAP && group->parts[0].positions <= SMALL_MAP;
    for (int i = 0; i < group->node_count && suits; i++) {
        int member = group->nodes[i];
        const struct node *node = &graph->nodes[member];
        suits = op_table[node->op].expression && node->root == member && !node->kept &&
                fuser->references[member] == 1 && (i == 0 || member > group->nodes[i - 1]);
    }
    for (int at = first; suits && at < min64(fuser->work_count, first + WINDOW); at++) {
        const struct work *work = &fuser->work[at];
        const struct node *reader = &graph->nodes[work->node];
        if (work->read_count != 2 || (work->reads[0] != last && work->reads[1] != last) ||
            !op_table[reader->op].expression || layout_elements(&reader->layout) != group->parts[0].positions)
            continue;
        fuser->postponed = (struct postponed){.members.count = group->node_count, .first = first, .reader = at};
        memcpy(fuser->postponed.members.nodes, group->nodes, (size_t)group->node_count * sizeof(int));
        return true;
    }
    return false;
}

// True if the draft cannot run before the postponed map, or has failed to take its reader together with all of it.
static bool ends_postponement(const struct fuser *fuser, int first) {
    const struct postponed *postponed = &fuser->postponed;
    bool ends = false;
    int left = 0;
    for (int i = 0; i < postponed->members.count; i++) {
        ends |= order_conflict(fuser->graph, postponed->members.nodes[i], fuser->work[first].node) != NULL;
        left += holds(&fuser->passed, postponed->members.nodes[i]);
    }
    return ends || (left && (left < postponed->members.count || is_related(fuser, &fuser->work[postponed->reader])));
}

// Places the node at `*first` in the list of work; or a postponed map instead, to which it then goes back. That map's
// reader is still to be placed, so none is left at the end.
static sinter_status make_group(struct fuser *fuser, int *first, bool fusion) {
    struct postponed *postponed = &fuser->postponed;
    grow_closable(fuser, *first, fusion);
    while (fuser->hoisted != NONE) {
        grow(fuser, fuser->hoisted, 1, false);
        TRY(close_group(fuser, fusion));
        grow_closable(fuser, *first, fusion);
    }
    if (ends_postponement(fuser, *first)) {
        postponed->members.count = 0;
        *first = postponed->first;
        grow_closable(fuser, *first, fusion);
    } else if (postponed->members.count && !holds(&fuser->passed, postponed->members.nodes[0])) {
        postponed->members.count = 0;
    } else if (fusion && !postponed->members.count && postpone(fuser, *first)) {
        return SINTER_OK;
    }
    return close_group(fuser, fusion);
}

static void survey(struct fuser *fuser) {
    const struct graph *graph = fuser->graph;
    for (int i = 0; i < graph->count; i++) {
        fuser->group_of[i] = NONE;
        if (!node_has_work(graph, i))
            continue;
        const struct node *node = &graph->nodes[i];
        struct work *work = &fuser->work[fuser->work_count++];
        *work = (struct work){.node = i, .may_have_siblings = op_is_product(node->op) || node->op == OP_RMS_NORM};
        fuser->references[node->root] += node->root != i;
        for (int s = 0; s < MAX_SOURCES; s++)
            if (node->sources[s] != NO_NODE)
                fuser->references[work->reads[work->read_count++] = source_root(graph, i, s)]++;
    }
}

static sinter_status restate(const struct graph *given, bool fusion, struct schedule *schedule) {
    struct graph *graph = &schedule->graph;
    graph->nodes = allocate((size_t)given->count, sizeof *graph->nodes);
    if (!graph->nodes)
        return SINTER_NO_MEMORY;
    for (; graph->count < given->count; graph->count++) {
        const struct node *node = &given->nodes[graph->count];
        bool is_temporary = node->root == graph->count && !node->kept && node->buffer;
        if (is_temporary && layout_span(&node->layout) > schedule->roomiest.bytes &&
            layout_is_contiguous(&node->layout) && node_has_work(given, graph->count))
            schedule->roomiest = (struct region){node->buffer, NO_NODE, node->home, layout_span(&node->layout)};
        graph->nodes[graph->count] = *node;
    }
    graph->capacity = graph->count;
    return fusion ? rewrite_and_log(graph, &schedule->rewrites) : SINTER_OK;
}

static sinter_status make_groups(bool fusion, struct schedule *schedule) {
    const struct graph *graph = &schedule->graph;
    size_t count = (size_t)graph->count;
    schedule->refusals = allocate(count, sizeof(char *));
    struct fuser *fuser = allocate(1, sizeof *fuser);
    int *tables = allocate(3 * count, sizeof(int));
    struct work *work = allocate(count, sizeof *work);
    sinter_status status = schedule->refusals && fuser && tables && work ? SINTER_OK : SINTER_NO_MEMORY;
    if (status == SINTER_OK) {
        fuser->graph = graph;
        fuser->schedule = schedule;
        fuser->work = work;
        fuser->draft.norm_columns = max64(schedule->norm_columns, NORM_COLUMNS);
        fuser->written_by = tables;
        fuser->references = tables + count;
        fuser->group_of = tables + 2 * count;
        survey(fuser);
    }
    for (int i = 0; status == SINTER_OK && i < fuser->work_count; i++)
        if (is_free(fuser, fuser->work[i].node))
            status = make_group(fuser, &i, fusion);
    free(work);
    free(tables);
    free(fuser);
    return status;
}

sinter_status fuse(const struct graph *graph, bool fusion, int64_t norm_columns, struct schedule *schedule) {
    *schedule = (struct schedule){.norm_columns = norm_columns};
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
    if (group->product.expert_ids != NONE)
        text_add(text, "experts");
    else if (is_convolution(group))
        text_add(text, "convolution");
    else
        text_add(text, matvec ? "mat-vec" : group->in_series ? "series" : names[group->anchor]);
    for (int i = 0; i < group->node_count; i++) {
        const struct node *node = &graph->nodes[group->nodes[i]];
        text_add(text, i ? ", " : ": ");
        text_add(text, op_table[node->op].name);
        if (!node->name[0])
            continue;
        text_add(text, " '");
        text_add(text, node->name);
        text_add(text, "'");
    }
}
