// The whole test framework. A test is a function, which a failed CHECK leaves. It compiles as C and as C++.
#ifndef SINTER_CHECK_H
#define SINTER_CHECK_H

#include <sinter.h>

#include <math.h>
#include <stdio.h>
#include <string.h>

static int tests_run, tests_failed;

#define CHECK(condition)                                                                                          \
    do {                                                                                                          \
        if (!(condition)) {                                                                                       \
            printf("%s:%d: FAIL: %s\n    last error: %s\n", __FILE__, __LINE__, #condition, sinter_last_error()); \
            tests_failed++;                                                                                       \
            return;                                                                                               \
        }                                                                                                         \
    } while (0)

#define RUN(call) (tests_run++, call)

static inline int error_mentions(const char *words) {
    return strstr(sinter_last_error(), words) != NULL;
}

// Prints the last line, and gives the exit status.
static inline int finish_tests(void) {
    printf("%d passed, %d failed\n", tests_run - tests_failed, tests_failed);
    return tests_failed != 0;
}

#endif
