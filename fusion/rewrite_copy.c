// A copy that only rearranges or repeats values is dropped, if all of its readers can use views of its source instead.
#include "fusion/group.h"
#include "fusion/rewrite.h"

enum { MOST_READS = 8 };

struct read {
    int node, source;
    struct layout layout;
    int64_t offset;
};

// Restates a view of the copy as one of the copy's source. `from` maps the copy's elements to the source's.
static bool see_through(const struct node *view, const struct index_map *from, struct read *read) {
    int64_t bytes = type_info(view->layout.type)->bytes;
    struct composer composer;
    read->layout = view->layout;
    read->offset = composer_start(&composer, from, view->offset / bytes) * bytes;
    for (int d = 0; d < 4; d++) {
        struct index_map along = {0};
        if (!composer_add(&composer, view->layout.ne[d], view->layout.nb[d] / bytes, &along) || along.rank > 1)
            return false;
        read->layout.nb[d] = along.rank ? along.stride[0] * bytes : view->layout.nb[d];
    }
    return true;
}

static bool rows_start_vectors(const struct layout *layout, int64_t offset) {
    enum { VECTOR_BYTES = 16 };
    for (int d = 1; d < 4; d++)
        offset |= layout->ne[d] > 1 ? layout->nb[d] : 0;
    return offset % VECTOR_BYTES == 0;
}

// False if this layout would make the reader's loads strided, so that the copy is worth making.
static bool suits_reader(const struct node *reader, const struct layout *layout) {
    int d = 0;
    while (d < 3 && layout->ne[d] == 1)
        d++;
    int64_t stride = layout->nb[d] / type_info(layout->type)->bytes;
    if (reader->op == OP_CPY)
        return true;
    if ((reader->op == OP_RMS_NORM || reader->op == OP_NORM) && layout->ne[1] > 1 &&
        layout->nb[1] == type_info(layout->type)->bytes && layout->ne[0] <= LONGEST_CROSSWISE_ROW)
        return true;
    if (op_table[reader->op].expression || reader->op == OP_REPEAT)
        return stride <= 2;
    return layout->nb[0] == type_info(layout->type)->bytes;
}

static const char *redirect(const struct rewriter *rewriter, int copy, const struct index_map *from,
                            struct read *read) {
    int view = source_of(rewriter, read->node, read->source), source = source_of(rewriter, copy, 0);
    const struct node *reader = node_at(rewriter, read->node), *seen = node_at(rewriter, view);
    if (seen->layout.type != node_at(rewriter, copy)->layout.type || !layout_elements(&seen->layout) ||
        !see_through(seen, from, read))
        return "a reader's view of the source cannot be said in four strides";
    if (!suits_reader(reader, &read->layout))
        return "the copy brings a reader's neighbouring values together";
    if ((op_is_product(reader->op) || reader->op == OP_FLASH_ATTN_EXT) &&
        rows_start_vectors(&seen->layout, seen->offset) &&
        !rows_start_vectors(&read->layout, node_at(rewriter, source)->offset + read->offset))
        return "the copy aligns a matrix for tensor cores";
    struct op_call call = node_call(rewriter->graph, reader);
    struct layout result = reader->layout;
    call.sources[read->source] = &read->layout;
    if (op_table[reader->op].rule(&call, &result) != SINTER_OK)
        return "a reader's op does not take the source's strides";
    return stays_unchanged(rewriter, source, copy, read->node) ? NULL : "the source changes before the copy is read";
}

// Restates each read of the copy as one of its source.
static const char *find_reads(const struct rewriter *rewriter, int copy, struct read reads[MOST_READS], int *count) {
    const struct node *node = node_at(rewriter, copy);
    int last = rewriter->last_touch[copy];
    if (last - copy > REWRITE_REACH)
        return REFUSAL_TOO_FAR;
    if (is_quantised(node->layout.type) || !layout_is_contiguous(&node->layout))
        return "the copy is quantised, or not contiguous";
    struct operand from = make_operand(rewriter->graph, source_of(rewriter, copy, 0), ACCESS_READ);
    map_repeated(&from, node->op == OP_REPEAT ? node->layout.ne : from.ne);
    for (int i = copy + 1; i <= last; i++) {
        const struct node *later = node_at(rewriter, i);
        if (!node_has_work(rewriter->graph, i))
            continue;
        if (later->root == copy)
            return "a later node writes into the copy";
        for (int s = 0; s < MAX_SOURCES; s++) {
            if (later->sources[s] == NO_NODE || node_at(rewriter, later->sources[s])->root != copy)
                continue;
            if (*count == MOST_READS)
                return "the copy has too many readers";
            reads[*count] = (struct read){.node = i, .source = s};
            const char *refusal = redirect(rewriter, copy, &from.map, &reads[(*count)++]);
            if (refusal)
                return refusal;
        }
    }
    return NULL;
}

void rewrite_copy(struct rewriter *rewriter, int copy) {
    const struct node *node = node_at(rewriter, copy);
    if ((node->op != OP_CPY && node->op != OP_REPEAT) || node->root != copy || node->kept)
        return;
    int source = source_of(rewriter, copy, 0), count = 0;
    if (node_at(rewriter, source)->layout.type != node->layout.type)
        return;
    struct read reads[MOST_READS];
    const char *refusal = find_reads(rewriter, copy, reads, &count);
    if (refusal) {
        note_rewrite(rewriter, copy, REWRITE_COPY, refusal);
        return;
    }
    for (const struct read *read = reads; read < reads + count; read++) {
        int view = graph_view(rewriter->graph, source, &read->layout, read->offset);
        node_at(rewriter, read->node)->sources[read->source] = view;
        note_rewrite(rewriter, read->node, REWRITE_COPY, NULL);
    }
    drop_node(rewriter, copy);
}
