#include "plugin/snapshot.h"

#include <stdlib.h>
#include <string.h>

// The graphs of sinter.h have uids with the top bit set.
static atomic_uint_fast64_t next_uid = 1;

enum { TENSOR_BYTES = offsetof(struct host_tensor, name), CACHE_LINE = 64, MOST_DIGESTS = 1 << 20 };

typedef uint64_t word_pair __attribute__((vector_size(16), aligned(8)));

// Fletcher's two sums, of a tensor's even words and of its odd ones.
struct digest {
    word_pair sums, weighted;
};

struct tensor_digest {
    const struct host_tensor *tensor;
    struct digest digest;
};

// This runs for every tensor before every token, while the device waits, so it only adds.
// Use counts cannot change under a uid, and looking one up would cost more than the rest.
static inline struct digest digest(const struct host_cgraph *graph, const struct host_tensor *tensor) {
    struct digest made = {{host_uid(graph) ? 0 : (unsigned)host_use_count(graph, tensor)}, {0}};
#pragma GCC unroll 16
    for (size_t at = 0; at < TENSOR_BYTES; at += sizeof(word_pair)) {
        word_pair words;
        memcpy(&words, (const char *)tensor + at, sizeof words);
        made.weighted += made.sums += words;
    }
    return made;
}
_Static_assert(TENSOR_BYTES % sizeof(word_pair) == 0, "a digest reads pairs of words");

static inline bool digests_differ(struct digest a, struct digest b) {
    word_pair differences = (a.sums ^ b.sums) | (a.weighted ^ b.weighted);
    return differences[0] | differences[1];
}

static int index_of(const struct album *album, const struct host_cgraph *graph) {
    int index = 0;
    while (index < album->count && album->snapshots[index].nodes != graph->nodes)
        index++;
    return index;
}

static struct snapshot *make_room(struct album *album, const struct host_cgraph *graph) {
    int64_t held = 0;
    int index = index_of(album, graph);
    for (int i = 0; i < album->count; i++)
        held += album->snapshots[i].capacity;
    if (index < album->count)
        return &album->snapshots[index];
    if (held > MOST_DIGESTS)
        album_free(album);
    if (album->count < MAX_SNAPSHOTS)
        return &album->snapshots[album->count++];
    album->next_to_replace = (album->next_to_replace + 1) % MAX_SNAPSHOTS;
    return &album->snapshots[album->next_to_replace];
}

static void add_digest(struct snapshot *snapshot, const struct host_cgraph *graph, const struct host_tensor *tensor) {
    snapshot->digests[snapshot->count++] = (struct tensor_digest){tensor, digest(graph, tensor)};
}

// An import looks through the last node's sources even if it skips that node, and the ledger then lacks them.
// It also searches the rest of a slice's graph, for which only a uid vouches.
static bool can_be_recognised(const struct host_cgraph *graph, const struct ledger *ledger) {
    const struct entry *last = graph->n_nodes ? ledger_find(ledger, graph->nodes[graph->n_nodes - 1]) : NULL;
    return host_is_slice(graph) ? host_uid(graph) && graph->n_nodes : last && last->in_slice;
}

sinter_status album_add(struct album *album, const struct host_cgraph *graph, struct ledger *ledger, uint64_t *uid) {
    *uid = 0;
    if (!can_be_recognised(graph, ledger))
        return SINTER_OK;
    struct snapshot *snapshot = make_room(album, graph);
    *snapshot =
        (struct snapshot){graph->nodes, host_uid(graph), .digests = snapshot->digests, .capacity = snapshot->capacity};
    for (int i = 0, seen = ledger->count; i < seen; i++)
        ledger_entry(ledger, host_root(ledger->entries[i].tensor));
    TRY(reserve(&snapshot->digests, &snapshot->capacity, graph->n_nodes + ledger->count, sizeof *snapshot->digests));
    for (; snapshot->node_count < graph->n_nodes; snapshot->node_count++)
        add_digest(snapshot, graph, graph->nodes[snapshot->node_count]);
    for (const struct entry *entry = ledger->entries; entry < ledger->entries + ledger->count; entry++)
        if (!entry->in_slice)
            add_digest(snapshot, graph, entry->tensor);
    *uid = snapshot->uid = next_uid++;
    return SINTER_OK;
}

// A tensor may have been freed, so it is read only once the list of nodes or an unchanged tensor has referred to it.
uint64_t album_find(const struct album *album, const struct host_cgraph *graph) {
    enum { AHEAD = 16 };
    int index = index_of(album, graph);
    const struct snapshot *snapshot = &album->snapshots[index];
    if (index == album->count || graph->n_nodes != snapshot->node_count || host_uid(graph) != snapshot->host_uid ||
        (host_is_slice(graph) && !host_uid(graph)))
        return 0;
    for (int i = 0; i < snapshot->count; i++) {
        const struct tensor_digest *seen = &snapshot->digests[i];
        const char *later = (const char *)seen[i + AHEAD < snapshot->count ? AHEAD : 0].tensor;
#pragma GCC unroll 8
        for (int at = 0; at <= TENSOR_BYTES; at += CACHE_LINE)
            __builtin_prefetch(later + at);
        if ((i < graph->n_nodes && graph->nodes[i] != seen->tensor) ||
            digests_differ(digest(graph, seen->tensor), seen->digest))
            return 0;
    }
    return snapshot->uid;
}

void album_free(struct album *album) {
    for (int i = 0; i < album->count; i++)
        free(album->snapshots[i].digests);
    memset(album, 0, sizeof *album);
}
