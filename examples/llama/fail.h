// This program has nothing to save when something goes wrong, so it says why and exits.
#ifndef LLAMA_FAIL_H
#define LLAMA_FAIL_H

#include <stdio.h>
#include <stdlib.h>

#define FAIL(...) \
    ((void)fputs("generate: ", stderr), (void)fprintf(stderr, __VA_ARGS__), (void)fputc('\n', stderr), exit(1))

// Zeroed.
static inline void *new_array(size_t count, size_t item_size) {
    void *array = calloc(count ? count : 1, item_size);
    if (!array)
        FAIL("out of memory");
    return array;
}

#endif
