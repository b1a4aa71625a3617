// Models merge q, k and v, or gate and up, into one matrix, and read its product in pieces. Each piece becomes a
// product of its own. They still share a launch, as siblings, and their readers can then join it.
#include "fusion/group.h"
#include "fusion/rewrite.h"

enum { MOST_LINKS = 4, MOST_USES = 12, IN_PLACE = MAX_SOURCES };

// Some rows of the weights, and so the same stretch of every column of the result.
struct piece {
    int64_t first, rows;
    int node;   // the piece's copy of the latest link
    bool gains; // a reader could join it
};

// A source of a later node, or its result, restated within a piece.
struct use {
    int node, source, piece;
    struct layout layout;
    int64_t offset;
};

struct cut {
    int links[MOST_LINKS]; // the product, and then element-wise ops such as its bias
    struct piece pieces[MAX_PARTS];
    struct use uses[MOST_USES];
    int link_count, piece_count, use_count;
};

static bool is_plain(const struct node *node) {
    return node->layout.type == SINTER_F32 && layout_is_contiguous(&node->layout);
}

static bool is_kept(const struct rewriter *rewriter, int node) {
    return node_at(rewriter, node_at(rewriter, node)->root)->kept;
}

// The element-wise op that alone reads `link`, or NO_NODE. Its other operand must be a leaf: a result might itself be
// split later, by a rewrite that knows nothing of the readers added here.
static int next_link(const struct rewriter *rewriter, int link) {
    int next = sole_reader(rewriter, link, 0);
    if (next == NO_NODE || !op_table[node_at(rewriter, next)->op].expression || !is_plain(node_at(rewriter, next)) ||
        is_kept(rewriter, next))
        return NO_NODE;
    const struct node *made = node_at(rewriter, link), *reader = node_at(rewriter, next);
    if (!reads_whole(rewriter, next, 0, link) || (reader->root != next && reader->root != made->root))
        return NO_NODE;
    if (reader->sources[1] == NO_NODE)
        return next;
    const struct node *other = node_at(rewriter, reader->sources[1]);
    bool divides = other->layout.ne[0] == 1 || other->layout.ne[0] == made->layout.ne[0];
    return divides && node_at(rewriter, other->root)->op == OP_NONE ? next : NO_NODE;
}

// Finds or adds the piece with these rows. Gives NONE if it overlaps another or is one too many.
static int find_piece(struct cut *cut, int64_t first, int64_t rows) {
    for (int p = 0; p < cut->piece_count; p++) {
        const struct piece *piece = &cut->pieces[p];
        if (first < piece->first + piece->rows && piece->first < first + rows)
            return piece->first == first && piece->rows == rows ? p : NONE;
    }
    if (cut->piece_count == MAX_PARTS)
        return NONE;
    cut->pieces[cut->piece_count] = (struct piece){first, rows, NO_NODE, false};
    return cut->piece_count++;
}

// Each dimension of the view must either step whole columns or stay within one.
static const char *add_use(struct cut *cut, struct use use, const struct node *view, int64_t all_rows) {
    const int64_t value = sizeof(float), pitch = all_rows * value, start = view->offset % pitch;
    int64_t bytes = value;
    if (cut->use_count == MOST_USES)
        return "the result has too many readers";
    for (int d = 0; d < 4; d++)
        bytes += view->layout.nb[d] % pitch ? (view->layout.ne[d] - 1) * view->layout.nb[d] : 0;
    if (view->layout.type != SINTER_F32 || !layout_elements(&view->layout) || start + bytes > pitch || bytes >= pitch)
        return "a reader takes something other than a range of rows";
    use.piece = find_piece(cut, start / value, bytes / value);
    if (use.piece == NONE)
        return "the ranges of rows overlap, or are too many";
    use.layout = view->layout;
    use.offset = view->offset / pitch * bytes;
    for (int d = 0; d < 4; d++)
        if (view->layout.nb[d] % pitch == 0)
            use.layout.nb[d] = view->layout.nb[d] / pitch * bytes;
    cut->uses[cut->use_count++] = use;
    return NULL;
}

static bool could_join(const struct node *reader, int source, const struct node *view) {
    if (op_table[reader->op].expression)
        return layout_elements(&reader->layout) == layout_elements(&view->layout);
    return source == 0 && (reader->op == OP_ROPE || reader->op == OP_SET_ROWS || reader->op == OP_CPY);
}

// Goes on after a refusal, as any piece that it then finds makes this a near match.
static const char *find_uses(const struct rewriter *rewriter, struct cut *cut) {
    int link = cut->links[cut->link_count - 1], root = node_at(rewriter, link)->root;
    int last = (int)min64(rewriter->last_touch[root], link + REWRITE_REACH);
    const char *first_refusal = last < rewriter->last_touch[root] ? REFUSAL_TOO_FAR : NULL;
    for (int i = link + 1; i <= last; i++) {
        const struct node *later = node_at(rewriter, i);
        if (!node_has_work(rewriter->graph, i))
            continue;
        for (int s = 0; s <= IN_PLACE; s++) {
            int used = s == IN_PLACE ? i : later->sources[s];
            if (used == NO_NODE || node_at(rewriter, used)->root != root)
                continue;
            const struct node *view = node_at(rewriter, used);
            const char *refusal =
                add_use(cut, (struct use){.node = i, .source = s}, view, node_at(rewriter, link)->layout.ne[0]);
            first_refusal = first_refusal ? first_refusal : refusal;
            if (!refusal)
                cut->pieces[cut->uses[cut->use_count - 1].piece].gains |= s != IN_PLACE && could_join(later, s, view);
        }
    }
    return first_refusal;
}

// A mat-vec gains by any launch that is saved. A GEMM is slower in pieces, so there each piece must save one,
// unless the launch is so long that a pass over half of its result matters more.
static const char *why_no_gain(const struct cut *cut, const struct layout *result) {
    enum { LONG_LAUNCH = 1 << 24 }; // values of its result
    int64_t gaining = 0, gaining_rows = 0;
    for (int p = 0; p < cut->piece_count; p++) {
        gaining += cut->pieces[p].gains;
        gaining_rows += cut->pieces[p].gains ? cut->pieces[p].rows : 0;
    }
    if (cut->piece_count > 1 && layout_elements(result) >= LONG_LAUNCH && 2 * gaining_rows >= result->ne[0])
        return NULL;
    bool is_matvec = layout_elements(result) <= MATVEC_COLUMNS * result->ne[0];
    if (cut->piece_count == 1)
        return "only one range of rows is read";
    if (!gaining)
        return "no reader could join a product";
    return is_matvec || gaining == cut->piece_count ? NULL : "a range of a GEMM has no reader that could join it";
}

// Unaligned pieces would be read more slowly than the whole.
static bool pieces_start_vectors(const struct cut *cut, const struct layout *weights) {
    enum { VECTOR_VALUES = 8, VECTOR_BYTES = 16 };
    for (int p = 0; p < cut->piece_count; p++)
        if (cut->pieces[p].first % VECTOR_VALUES || cut->pieces[p].first * weights->nb[1] % VECTOR_BYTES)
            return false;
    return true;
}

static int view_of_piece(struct rewriter *rewriter, int node, int dim, const struct piece *piece) {
    if (node == NO_NODE || node_at(rewriter, node)->layout.ne[dim] == 1)
        return node;
    struct layout layout = node_at(rewriter, node)->layout;
    layout.ne[dim] = piece->rows;
    return graph_view(rewriter->graph, node, &layout, piece->first * layout.nb[dim]);
}

// Adds one piece's copy of a link. Its home is that piece's share of the whole link's.
static int add_link(struct rewriter *rewriter, int link, const struct piece *piece) {
    const struct node whole = *node_at(rewriter, link);
    bool is_product = op_is_product(whole.op);
    struct node_request request = node_request(whole.op);
    request.params = whole.params;
    request.sources[0] = is_product ? view_of_piece(rewriter, whole.sources[0], 1, piece) : piece->node;
    request.sources[1] = is_product ? whole.sources[1] : view_of_piece(rewriter, whole.sources[1], 0, piece);
    request.sources[2] = whole.sources[2];
    request.into = whole.root == link ? NO_NODE : piece->node;
    int node = graph_add(rewriter->graph, &request);
    graph_name(rewriter->graph, node, whole.name);
    if (node != NO_NODE && whole.root == link) {
        node_at(rewriter, node)->buffer = whole.buffer;
        node_at(rewriter, node)->home = whole.home + layout_span(&whole.layout) / whole.layout.ne[0] * piece->first;
    }
    return node;
}

static void make_cut(struct rewriter *rewriter, struct cut *cut) {
    for (const int *link = cut->links; link < cut->links + cut->link_count; link++) {
        int first = rewriter->graph->count;
        for (struct piece *piece = cut->pieces; piece < cut->pieces + cut->piece_count; piece++)
            piece->node = add_link(rewriter, *link, piece);
        for (int p = 0; link == cut->links && p < cut->piece_count; p++)
            note_rewrite(rewriter, cut->pieces[p].node, REWRITE_PRODUCT, NULL);
        follow_with_added(rewriter, *link, first);
        drop_node(rewriter, *link);
    }
    for (const struct use *use = cut->uses; use < cut->uses + cut->use_count; use++) {
        int view = graph_view(rewriter->graph, cut->pieces[use->piece].node, &use->layout, use->offset);
        if (view == NO_NODE)
            return;
        struct node *user = node_at(rewriter, use->node);
        if (use->source != IN_PLACE) {
            user->sources[use->source] = view;
            continue;
        }
        user->root = node_at(rewriter, view)->root;
        user->offset = use->offset;
        user->layout = use->layout;
    }
}

void rewrite_product(struct rewriter *rewriter, int product) {
    const struct node *node = node_at(rewriter, product);
    if (!op_is_product(node->op) || node->root != product || !is_plain(node))
        return;
    struct cut cut; // its arrays are large, and seldom used
    cut.piece_count = cut.use_count = 0;
    cut.links[0] = product;
    cut.link_count = 1;
    for (int link = product; cut.link_count < MOST_LINKS && (link = next_link(rewriter, link)) != NO_NODE;)
        cut.links[cut.link_count++] = link;
    const char *refusal = find_uses(rewriter, &cut);
    if (!cut.piece_count)
        return;
    refusal = node->kept ? "the whole result is kept" : refusal ? refusal : why_no_gain(&cut, &node->layout);
    if (!refusal && !pieces_start_vectors(&cut, &node_at(rewriter, node->sources[0])->layout))
        refusal = "a range does not start at a multiple of 8 rows and of 16 bytes";
    if (refusal)
        note_rewrite(rewriter, product, REWRITE_PRODUCT, refusal);
    else
        make_cut(rewriter, &cut);
}
