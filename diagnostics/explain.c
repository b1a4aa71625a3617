#include "diagnostics/explain.h"

#include "backend/tuning.h"
#include "diagnostics/traffic.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

// What is said of one node of a group.
struct member {
    int index;
    bool stored;
    int feeders[MAX_SOURCES], feeder_count; // the other groups whose results it reads
    const char *reason;                     // why it is not in one of those, or with a sibling; NULL if nothing asks
};

struct explainer {
    const struct explanation *about;
    enum notation notation;
    struct text *text, scratch;
    int *writer;                 // for each root, the latest group that holds a node that writes it, plus one
    int *first_note, *next_note; // of the rewrites' log, by node and by note: an index, plus one
    int number;                  // of the group
    int next_launch;
    const struct group *group;
    struct member members[MAX_GROUP_NODES];
};

static const char *reason_apart(const struct explanation *about, const struct member *member, bool leads) {
    const char *refusal = about->schedule->refusals[member->index];
    if (!member->feeder_count)
        return leads ? refusal : NULL;
    if (!about->fusion)
        return "fusion is off";
    if (refusal)
        return refusal;
    return leads ? "it is beyond the nodes that the earlier group looks at" : "it joined this group instead";
}

// Later nodes that work in place account for stores first.
static bool is_stored(const struct graph *graph, const struct group *group, int position) {
    struct region result = node_region(graph, group->nodes[position]);
    int stores = 0;
    for (int i = 0; i < group->operand_count; i++)
        stores += operand_is_written(&group->operands[i]) && regions_overlap(&group->operands[i].region, &result);
    for (int i = position + 1; i < group->node_count; i++) {
        struct region later = node_region(graph, group->nodes[i]);
        stores -= regions_overlap(&later, &result);
    }
    return stores > 0;
}

static struct member study_member(struct explainer *explainer, int position) {
    const struct graph *graph = &explainer->about->schedule->graph;
    const struct group *group = explainer->group;
    struct member member = {.index = group->nodes[position], .stored = is_stored(graph, group, position)};
    const struct node *node = &graph->nodes[member.index];
    for (int s = 0; s < MAX_SOURCES; s++) {
        int feeder = node->sources[s] == NO_NODE ? NONE : explainer->writer[graph->nodes[node->sources[s]].root] - 1;
        bool is_new = feeder != NONE && feeder != explainer->number;
        for (int i = 0; i < member.feeder_count; i++)
            is_new &= member.feeders[i] != feeder;
        if (is_new)
            member.feeders[member.feeder_count++] = feeder;
    }
    member.reason = reason_apart(explainer->about, &member, position == 0);
    explainer->writer[node->root] = explainer->number + 1;
    return member;
}

static const struct rewrite_note *note_at(const struct explainer *explainer, int link) {
    return link ? &explainer->about->schedule->rewrites.notes[link - 1] : NULL;
}

// Gives each node its notes, in order and without repeats.
static void link_notes(struct explainer *explainer) {
    const struct rewrite_log *log = &explainer->about->schedule->rewrites;
    for (int i = 0; i < log->count; i++) {
        const struct rewrite_note *note = &log->notes[i], *other;
        int *link = &explainer->first_note[note->node];
        while ((other = note_at(explainer, *link)) &&
               (other->kind != note->kind || strcmp(other->refusal, note->refusal) != 0))
            link = &explainer->next_note[*link - 1];
        *link = other ? *link : i + 1;
    }
}

// As lines of text or of a Graphviz label, or as a JSON member.
static void add_rewrites(struct explainer *explainer, const struct member *member) {
    struct text *text = explainer->text;
    bool json = explainer->notation == AS_JSON;
    for (int first = explainer->first_note[member->index], link = first; link; link = explainer->next_note[link - 1]) {
        const struct rewrite_note *note = note_at(explainer, link);
        bool refused = note->refusal[0];
        if (json) {
            text_printf(text, "%s{\"name\": \"%s\", \"applied\": %s", link == first ? ", \"rewrites\": [" : ", ",
                        rewrite_names[note->kind], refused ? "false, \"reason\": " : "true");
            if (refused)
                text_add_quoted(text, AS_JSON, note->refusal);
            text_add(text, explainer->next_note[link - 1] ? "}" : "}]");
        } else {
            text_add(text, explainer->notation == AS_DOT ? "\\l    " : "\n        ");
            text_printf(text, refused ? "not rewritten by %s: " : "rewritten by %s", rewrite_names[note->kind]);
            text_add_escaped(text, explainer->notation, note->refusal);
        }
    }
}

static void add_kind(struct explainer *explainer) {
    text_clear(&explainer->scratch);
    group_describe(explainer->group, &explainer->about->schedule->graph, &explainer->scratch);
    const char *label = text_string(&explainer->scratch);
    text_printf(explainer->text, "%.*s", (int)strcspn(label, ":"), label);
}

static void add_node(struct explainer *explainer, const struct member *member) {
    text_clear(&explainer->scratch);
    node_describe(&explainer->about->schedule->graph.nodes[member->index], &explainer->scratch);
    text_add_escaped(explainer->text, explainer->notation, text_string(&explainer->scratch));
    text_add(explainer->text, member->stored ? "" : ", never stored");
}

static void add_feeders(struct text *text, const struct member *member) {
    for (int i = 0; i < member->feeder_count; i++)
        text_printf(text, "%s%d", i ? ", " : "", member->feeders[i]);
}

static void add_launches(struct explainer *explainer) {
    const struct explanation *about = explainer->about;
    struct text *text = explainer->text;
    bool json = explainer->notation == AS_JSON;
    int first = explainer->next_launch, i = first;
    for (; i < about->launch_count && about->launches[i].group == explainer->number; i++) {
        const struct launch *launch = &about->launches[i];
        if (json)
            text_printf(text, "%s{\"blocks\": %" PRId64 ", \"threads\": %d", i == first ? ", \"launches\": [" : ", ",
                        launch->blocks, launch->threads);
        else
            text_printf(text, "    launch of %" PRId64 " x %d threads", launch->blocks, launch->threads);
        if (launch->choice.candidates) {
            text_printf(text,
                        json ? ", \"candidate\": %d, \"candidates\": %d, \"config\": \"" : ", candidate %d of %d: ",
                        launch->choice.candidate, launch->choice.candidates);
            choice_print(&launch->choice, text);
            text_add(text, json ? "\"" : "");
        }
        text_add(text, json ? "}" : explainer->notation == AS_DOT ? "\\l" : "\n");
    }
    text_add(text, json && i > first ? "]" : "");
    explainer->next_launch = i;
}

static void group_as_text(struct explainer *explainer, int64_t bytes) {
    struct text *text = explainer->text;
    text_printf(text, "group %d: ", explainer->number);
    add_kind(explainer);
    text_printf(text, ", moving %" PRId64 " bytes\n", bytes);
    for (int i = 0; i < explainer->group->node_count; i++) {
        const struct member *member = &explainer->members[i];
        text_add(text, "    ");
        add_node(explainer, member);
        add_rewrites(explainer, member);
        if (member->reason) {
            text_printf(text, "\n        not fused with %s",
                        member->feeder_count > 1 ? "groups "
                        : member->feeder_count   ? "group "
                                                 : "a sibling");
            add_feeders(text, member);
            text_printf(text, ": %s", member->reason);
        }
        text_add(text, "\n");
    }
    add_launches(explainer);
}

static void group_as_dot(struct explainer *explainer) {
    struct text *text = explainer->text;
    text_printf(text, "  g%d [label=\"%d: ", explainer->number, explainer->number);
    add_kind(explainer);
    text_add(text, "\\n");
    for (int i = 0; i < explainer->group->node_count; i++) {
        add_node(explainer, &explainer->members[i]);
        add_rewrites(explainer, &explainer->members[i]);
        text_add(text, "\\l");
    }
    add_launches(explainer);
    text_add(text, "\"];\n");
    for (int i = 0; i < explainer->group->node_count; i++) {
        const struct member *member = &explainer->members[i];
        for (int f = 0; f < member->feeder_count; f++) {
            text_printf(text, "  g%d -> g%d [label=", member->feeders[f], explainer->number);
            text_add_quoted(text, AS_DOT, member->reason);
            text_add(text, "];\n");
        }
    }
}

static void group_as_json(struct explainer *explainer, int64_t bytes) {
    struct text *text = explainer->text;
    text_printf(text, "%s{\"kind\": \"", explainer->number ? ", " : "");
    add_kind(explainer);
    text_printf(text, "\", \"bytes\": %" PRId64 ", \"nodes\": [", bytes);
    for (int i = 0; i < explainer->group->node_count; i++) {
        const struct member *member = &explainer->members[i];
        const struct node *node = &explainer->about->schedule->graph.nodes[member->index];
        const int64_t *ne = node->layout.ne;
        text_printf(text, "%s{\"op\": \"%s\", \"name\": ", i ? ", " : "", op_table[node->op].name);
        text_add_quoted(text, AS_JSON, node->name);
        text_printf(text,
                    ", \"type\": \"%s\", \"ne\": [%" PRId64 ", %" PRId64 ", %" PRId64 ", %" PRId64
                    "], \"stored\": %s, \"reads_groups\": [",
                    type_info(node->layout.type)->name, ne[0], ne[1], ne[2], ne[3], member->stored ? "true" : "false");
        add_feeders(text, member);
        text_add(text, member->reason ? "], \"not_fused\": " : "]");
        if (member->reason)
            text_add_quoted(text, AS_JSON, member->reason);
        add_rewrites(explainer, member);
        text_add(text, "}");
    }
    text_add(text, "]");
    add_launches(explainer);
    text_add(text, "}");
}

static void add_heading(const struct explanation *about, enum notation notation, struct text *text) {
    int nodes = 0;
    for (int i = 0; i < about->schedule->graph.count; i++)
        nodes += node_has_work(&about->schedule->graph, i);
    if (notation == AS_JSON)
        text_add(text, "{\"title\": \"");
    if (notation == AS_DOT)
        text_add(text, "digraph {\n  node [shape=box];\n  edge [fontsize=10];\n  labelloc=t;\n  label=\"");
    text_add_escaped(text, notation, about->title);
    if (notation == AS_JSON)
        text_printf(text, "\", \"nodes\": %d, \"groups\": [", nodes);
    else
        text_printf(text, ": %d node%s in %d group%s%s\n", nodes, nodes == 1 ? "" : "s", about->schedule->count,
                    about->schedule->count == 1 ? "" : "s", notation == AS_DOT ? "\";" : "");
}

sinter_status explain(const struct explanation *explanation, enum notation notation, struct text *text) {
    size_t nodes = (size_t)explanation->schedule->graph.count;
    int *tables = allocate(2 * nodes + (size_t)explanation->schedule->rewrites.count, sizeof *tables);
    if (!tables)
        return SINTER_NO_MEMORY;
    struct explainer explainer = {.about = explanation,
                                  .notation = notation,
                                  .text = text,
                                  .writer = tables,
                                  .first_note = tables + nodes,
                                  .next_note = tables + 2 * nodes};
    link_notes(&explainer);
    add_heading(explanation, notation, text);
    for (; explainer.number < explanation->schedule->count; explainer.number++) {
        explainer.group = &explanation->schedule->groups[explainer.number];
        for (int i = 0; i < explainer.group->node_count; i++)
            explainer.members[i] = study_member(&explainer, i);
        if (notation == AS_DOT)
            group_as_dot(&explainer);
        else
            (notation == AS_JSON ? group_as_json : group_as_text)(
                &explainer, group_bytes(explainer.group, &explanation->schedule->graph));
    }
    text_add(text, notation == AS_JSON ? "]}\n" : notation == AS_DOT ? "}\n" : "\n");
    bool failed = text->failed || explainer.scratch.failed;
    text_free(&explainer.scratch);
    free(tables);
    return failed ? SINTER_NO_MEMORY : SINTER_OK;
}
