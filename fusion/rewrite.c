#include "fusion/rewrite.h"

#include <stdlib.h>
#include <string.h>

void note_rewrite(const struct rewriter *rewriter, int node, enum rewrite_kind kind, const char *refusal) {
    if (rewriter->graph->status == SINTER_OK && rewrite_log_add(rewriter->log, node, kind, refusal) != SINTER_OK)
        graph_fail(rewriter->graph, SINTER_NO_MEMORY);
}

int source_of(const struct rewriter *rewriter, int node, int source) {
    int index = node_at(rewriter, node)->sources[source];
    return index != NO_NODE && index < rewriter->count && rewriter->stand_in[index] ? rewriter->stand_in[index] : index;
}

bool same_view(const struct node *a, const struct node *b) {
    bool same = a->root == b->root && a->offset == b->offset && a->layout.type == b->layout.type &&
                same_shape(&a->layout, &b->layout);
    for (int d = 0; d < 4; d++)
        same &= a->layout.ne[d] == 1 || a->layout.nb[d] == b->layout.nb[d];
    return same;
}

int sole_reader(const struct rewriter *rewriter, int node, int source) {
    const struct node *made = node_at(rewriter, node);
    int next = rewriter->next_touch[node];
    if (next == NO_NODE || node_at(rewriter, made->root)->kept)
        return NO_NODE;
    const struct node *reader = node_at(rewriter, next);
    for (int s = 0; s < MAX_SOURCES; s++)
        if ((reader->sources[s] != NO_NODE && node_at(rewriter, reader->sources[s])->root == made->root) !=
            (s == source))
            return NO_NODE;
    bool ends = reader->root == made->root ? same_view(reader, made) : rewriter->last_touch[made->root] == next;
    return ends && node_has_work(rewriter->graph, next) ? next : NO_NODE;
}

int private_readers(const struct rewriter *rewriter, int node, int readers[MOST_READERS]) {
    int count = 0, last = rewriter->last_touch[node];
    if (node_at(rewriter, node)->root != node || node_at(rewriter, node)->kept || last - node > REWRITE_REACH)
        return 0;
    for (int i = node + 1; i <= last; i++) {
        const struct node *later = node_at(rewriter, i);
        for (int s = 0; s < MAX_SOURCES && node_has_work(rewriter->graph, i); s++) {
            if (later->root == node || count == MOST_READERS)
                return 0;
            if (later->sources[s] != NO_NODE && node_at(rewriter, later->sources[s])->root == node)
                readers[count++] = i;
        }
    }
    return count;
}

bool reads_whole(const struct rewriter *rewriter, int reader, int source, int node) {
    return same_view(node_at(rewriter, source_of(rewriter, reader, source)), node_at(rewriter, node));
}

bool stays_unchanged(const struct rewriter *rewriter, int node, int first, int last) {
    if (node == NO_NODE)
        return true;
    if (last - first > REWRITE_REACH)
        return false;
    struct region read = node_region(rewriter->graph, node);
    for (int i = first + 1; i <= last; i++) {
        struct region written = node_region(rewriter->graph, i);
        if (node_has_work(rewriter->graph, i) && regions_overlap(&read, &written))
            return false;
    }
    return true;
}

int view_of_dims(struct rewriter *rewriter, int node, const int dims[4]) {
    struct layout old = node_at(rewriter, node)->layout, layout = old;
    for (int d = 0; d < 4; d++) {
        layout.ne[d] = dims[d] < 0 ? 1 : old.ne[dims[d]];
        layout.nb[d] = dims[d] < 0 ? 0 : old.nb[dims[d]];
    }
    return graph_view(rewriter->graph, node, &layout, 0);
}

const char *why_invalid(const struct rewriter *rewriter, const struct node_request *request) {
    struct op_call call = {.op = request->op, .params = &request->params};
    struct layout result = *request->layout;
    for (int s = 0; s < MAX_SOURCES; s++)
        call.sources[s] = request->sources[s] == NO_NODE ? NULL : &node_at(rewriter, request->sources[s])->layout;
    if (graph_status(rewriter->graph) != SINTER_OK || op_table[request->op].rule(&call, &result) != SINTER_OK)
        return sinter_last_error();
    bool same = result.type == request->layout->type && same_shape(&result, request->layout);
    return same ? NULL : "the new op would give another type or shape";
}

void replace_node(struct rewriter *rewriter, int index, const struct node_request *request) {
    struct layout old = node_at(rewriter, index)->layout;
    int stand_in = graph_view(rewriter->graph, index, &old, 0);
    if (stand_in == NO_NODE)
        return;
    rewriter->stand_in[index] = stand_in;
    struct node *node = node_at(rewriter, index);
    node->op = request->op;
    node->params = request->params;
    node->layout = *request->layout;
    for (int s = 0; s < MAX_SOURCES; s++) {
        node->sources[s] = request->sources[s];
        int root = node->sources[s] == NO_NODE ? NO_NODE : node_at(rewriter, node->sources[s])->root;
        if (root != NO_NODE && root < rewriter->count && rewriter->last_touch[root] < index)
            rewriter->last_touch[root] = index;
    }
}

void drop_node(struct rewriter *rewriter, int index) {
    struct node *node = node_at(rewriter, index);
    rewriter->dropped_any = true;
    node->op = OP_VIEW;
    for (int s = 0; s < MAX_SOURCES; s++)
        node->sources[s] = NO_NODE;
}

int add_in_place_of(struct rewriter *rewriter, int node, const struct node_request *request) {
    int added = graph_add(rewriter->graph, request);
    if (added != NO_NODE)
        memcpy(node_at(rewriter, added)->name, node_at(rewriter, node)->name, NAME_SIZE);
    return added;
}

int add_copy(struct rewriter *rewriter, int node, int source, const struct layout *layout) {
    struct node_request request = node_request(OP_CPY);
    request.sources[0] = source;
    request.layout = layout;
    return add_in_place_of(rewriter, node, &request);
}

static void note_addition(struct rewriter *rewriter, int after, int first, bool is_preparation) {
    if (reserve(&rewriter->additions, &rewriter->addition_capacity, rewriter->addition_count,
                sizeof *rewriter->additions) != SINTER_OK)
        graph_fail(rewriter->graph, SINTER_NO_MEMORY);
    else
        rewriter->additions[rewriter->addition_count++] =
            (struct addition){after, first, rewriter->graph->count - first, is_preparation};
}

void follow_with_added(struct rewriter *rewriter, int index, int first) {
    note_addition(rewriter, index, first, false);
}

void precede_with_added(struct rewriter *rewriter, int index, int first) {
    for (int i = first; i < rewriter->graph->count; i++)
        node_at(rewriter, i)->name[0] = '\0'; // a name belongs to the first node that has it
    note_addition(rewriter, index - 1, first, true);
}

// Makes the rewriter's tables, in one allocation that `next_touch` owns.
static sinter_status survey(struct rewriter *rewriter) {
    size_t count = (size_t)rewriter->graph->count;
    int *tables = allocate(5 * count, sizeof *tables);
    if (!tables)
        return SINTER_NO_MEMORY;
    *rewriter = (struct rewriter){.graph = rewriter->graph,
                                  .log = rewriter->log,
                                  .count = (int)count,
                                  .next_touch = tables,
                                  .last_touch = tables + count,
                                  .stand_in = tables + 2 * count,
                                  .additions = rewriter->additions,
                                  .addition_capacity = rewriter->addition_capacity,
                                  .work = tables + 3 * count};
    int *upcoming = tables + 4 * count; // by root: its next touch, walking backwards
    for (int i = 0; i < rewriter->count; i++)
        upcoming[i] = rewriter->last_touch[i] = NO_NODE;
    for (int i = rewriter->count - 1; i >= 0; i--) {
        const struct node *node = node_at(rewriter, i);
        rewriter->next_touch[i] = upcoming[node->root];
        if (!node_has_work(rewriter->graph, i))
            continue;
        rewriter->work[rewriter->work_count++] = i;
        for (int s = 0; s <= MAX_SOURCES; s++) {
            int used = s < MAX_SOURCES ? node->sources[s] : i;
            if (used == NO_NODE)
                continue;
            int root = node_at(rewriter, used)->root;
            rewriter->last_touch[root] = (int)max64(rewriter->last_touch[root], i);
            upcoming[root] = i;
        }
    }
    return SINTER_OK;
}

static int compare_additions(const void *first, const void *second) {
    const struct addition *a = first, *b = second;
    if (a->after != b->after)
        return a->after - b->after;
    return a->is_preparation != b->is_preparation ? a->is_preparation - b->is_preparation : a->first - b->first;
}

// Fills `number` with each node's place, once the added nodes have been moved to where they take effect.
static void number_in_order(const struct rewriter *rewriter, int *number) {
    const struct addition *addition = rewriter->additions, *end = addition + rewriter->addition_count;
    int next = 0;
    qsort(rewriter->additions, (size_t)rewriter->addition_count, sizeof *addition, compare_additions);
    for (int i = 0; i < rewriter->count; i++) {
        number[i] = next++;
        for (; addition < end && addition->after == i; addition++)
            for (int added = 0; added < addition->count; added++)
                number[addition->first + added] = next++;
    }
    for (int i = rewriter->count; i < rewriter->graph->count; i++)
        number[i] = number[i] ? number[i] : next++;
}

static sinter_status put_in_order(const struct rewriter *rewriter) {
    struct graph *graph = rewriter->graph;
    if (!rewriter->addition_count)
        return SINTER_OK;
    int *number = allocate((size_t)graph->count, sizeof *number);
    struct node *nodes = number ? allocate((size_t)graph->count, sizeof *nodes) : NULL;
    if (!nodes) {
        free(number);
        return SINTER_NO_MEMORY;
    }
    number_in_order(rewriter, number);
    for (int i = 0; i < graph->count; i++) {
        struct node *node = memcpy(&nodes[number[i]], &graph->nodes[i], sizeof *node);
        node->root = number[node->root];
        for (int s = 0; s < MAX_SOURCES; s++)
            node->sources[s] = node->sources[s] == NO_NODE ? NO_NODE : number[node->sources[s]];
    }
    for (int i = 0; i < rewriter->log->count; i++)
        rewriter->log->notes[i].node = number[rewriter->log->notes[i].node];
    free(number);
    free(graph->nodes);
    graph->nodes = nodes;
    graph->capacity = graph->count;
    return SINTER_OK;
}

// Most passes change nothing, and then the next one uses the same tables. Every change adds a node or drops one.
static sinter_status run_pass(struct rewriter *rewriter, void (*pass)(struct rewriter *, int)) {
    struct graph *graph = rewriter->graph;
    if (!rewriter->next_touch)
        TRY(survey(rewriter));
    for (int i = rewriter->work_count - 1; i >= 0 && graph->status == SINTER_OK; i--)
        if (!rewriter->dropped_any || node_has_work(graph, rewriter->work[i]))
            pass(rewriter, rewriter->work[i]);
    TRY(graph_status(graph));
    if (graph->count == rewriter->count && !rewriter->dropped_any)
        return SINTER_OK;
    for (int i = 0; i < rewriter->count; i++)
        for (int s = 0; s < MAX_SOURCES; s++)
            node_at(rewriter, i)->sources[s] = source_of(rewriter, i, s);
    TRY(put_in_order(rewriter));
    free(rewriter->next_touch);
    rewriter->next_touch = NULL;
    return SINTER_OK;
}

sinter_status rewrite_and_log(struct graph *graph, struct rewrite_log *log) {
    static void (*const passes[])(struct rewriter *, int) = {
        rewrite_attention, rewrite_convolution, rewrite_volume,    rewrite_transposed, rewrite_hadamard,
        rewrite_copy,      rewrite_rows,        rewrite_product,   rewrite_concat,     rewrite_late_norm,
        rewrite_norm,      rewrite_state_move,  rewrite_recurrence};
    struct rewriter rewriter = {.graph = graph, .log = log};
    sinter_status status = SINTER_OK;
    for (int i = 0; i < COUNT_OF(passes) && status == SINTER_OK; i++)
        status = run_pass(&rewriter, passes[i]);
    free(rewriter.next_touch);
    free(rewriter.additions);
    return status;
}

sinter_status rewrite(struct graph *graph) {
    struct rewrite_log log = {0};
    sinter_status status = rewrite_and_log(graph, &log);
    free(log.notes);
    return status;
}
