// These programs have nothing to save when something goes wrong, so they say why and exit.
#ifndef LLAMA_FAIL_H
#define LLAMA_FAIL_H

#include <stdio.h>
#include <stdlib.h>

extern const char program_name[];

#define FAIL(...)                                                                                                \
    ((void)fprintf(stderr, "%s: ", program_name), (void)fprintf(stderr, __VA_ARGS__), (void)fputc('\n', stderr), \
     exit(1))

// Zeroed.
static inline void *new_array(size_t count, size_t item_size) {
    void *array = calloc(count ? count : 1, item_size);
    if (!array)
        FAIL("out of memory");
    return array;
}

#endif
