#include "cpu/shared_copy.h"

#include <string.h>

enum {
    SMALLEST_PIECE = 32 << 10,
    PIECES_PER_THREAD = 2,
    // A card reads a copy from a large shared cache at the link's rate. But it would find a small one still in the
    // cores' own caches, which it reads slowly.
    LARGE_CACHE = 96 << 20,
    SMALLEST_CACHED = 2 << 20,
};

#if defined(__x86_64__)
#include <cpuid.h>
#include <emmintrin.h>

// Only Intel's processors answer this. AMD's divide their cache among groups of cores.
bool has_large_shared_cache(void) {
    enum { CACHES = 4, THIRD_LEVEL = 3 };
    unsigned kind = 0, shape = 0, sets = 0, flags = 0;
    return __get_cpuid_count(CACHES, THIRD_LEVEL, &kind, &shape, &sets, &flags) && kind % 32 &&
           ((shape >> 22) + 1LL) * ((shape >> 12 & 1023) + 1) * ((shape & 4095) + 1) * (sets + 1LL) >= LARGE_CACHE;
}

// Ordinary stores would first read every line that they replace, and the memory's rate is the limit.
static void copy_past_caches(char *to, const char *from, int64_t size) {
    enum { AHEAD = 2048 };
    int64_t done = min64(size, (int64_t)(-(uintptr_t)to % CACHE_LINE));
    memcpy(to, from, (size_t)done);
    for (; done + CACHE_LINE <= size; done += CACHE_LINE) {
        __builtin_prefetch(from + done + AHEAD);
        for (int64_t at = done; at < done + CACHE_LINE; at += (int64_t)sizeof(__m128i))
            _mm_stream_si128((void *)(to + at), _mm_loadu_si128((const void *)(from + at)));
    }
    memcpy(to + done, from + done, (size_t)(size - done));
    _mm_sfence();
}
#else
bool has_large_shared_cache(void) {
    return false;
}

static void copy_past_caches(char *to, const char *from, int64_t size) {
    memcpy(to, from, (size_t)size);
}
#endif

static int64_t piece_of(const struct shared_copy *copy) {
    return round_up(divide_up(copy->size, (int64_t)copy->job.threads * PIECES_PER_THREAD), SMALLEST_PIECE);
}

static void copy_piece(void *context, int task, int thread) {
    (void)thread;
    const struct shared_copy *copy = context;
    int64_t piece = piece_of(copy), first = task * piece;
    int64_t size = min64(piece, copy->size - first);
    if (copy->has_large_cache && copy->size >= SMALLEST_CACHED)
        memcpy(copy->to + first, copy->from + first, (size_t)size);
    else
        copy_past_caches(copy->to + first, copy->from + first, size);
}

void run_shared_copy(void *context) {
    const struct shared_copy *copy = context;
    pool_run(copy->job.pool, (int)divide_up(copy->size, piece_of(copy)), copy_piece, context);
}
