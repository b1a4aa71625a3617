// Failures, logging, allocation and small arithmetic, for every other folder.
#ifndef SINTER_BASE_H
#define SINTER_BASE_H

#include "sinter.h"

#include <stdarg.h>
#include <stdbool.h>

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

enum { MESSAGE_SIZE = 1024 };

// Sets this thread's message. The arguments may quote the previous one.
void set_message(const char *format, ...) PRINTF_LIKE(1);
#define FAIL(status, ...) (set_message(__VA_ARGS__), (status))

#define TRY(call)                      \
    do {                               \
        sinter_status tried_ = (call); \
        if (tried_ != SINTER_OK)       \
            return tried_;             \
    } while (0)

// An environment variable. 0, off, false and no are off; 1, on, true and yes are on; case is ignored. Empty is unset.
enum setting { SETTING_UNSET, SETTING_OFF, SETTING_ON, SETTING_OTHER };
enum setting read_setting(const char *variable);
// `usual` if it is unset, and true for any word but those for off.
bool switch_is_on(const char *variable, bool usual);
// True if the value is one of the words, which have spaces between them.
bool setting_is(const char *variable, const char *words);
// Prints a line for each switch that is set to a word that it does not know, with those that it does.
void report_unknown_settings(void);

// Prints to stderr, only under SINTER_LOG=info.
void log_info(const char *format, ...) PRINTF_LIKE(1);
bool log_enabled(void);
// The same at any setting, for what the user has asked to be told.
void log_always(const char *format, ...) PRINTF_LIKE(1);

// Zeroed memory, or NULL with a message that gives the size. Release it with free().
void *allocate(size_t count, size_t size);
// Makes room for item number `count` in a growing array. On failure the array is unchanged.
sinter_status reserve(void *array_pointer, int *capacity, int count, size_t item_size);
// Lets `count` more allocations succeed and fails the next, host or device. Negative turns this off. For tests.
void fail_allocation_after(long count);
bool allocation_must_fail(void);
// How many more may succeed; negative once the failure has happened.
long allocations_left(void);

// A growing string. A failed allocation sticks, so callers check once, at the end.
struct text {
    char *data;
    size_t length, capacity;
    bool failed;
};
void text_add(struct text *text, const char *string);
void text_add_bytes(struct text *text, const void *bytes, size_t size);
void text_printf(struct text *text, const char *format, ...) PRINTF_LIKE(2);
void text_clear(struct text *text);
void text_free(struct text *text);

static inline uint64_t folded_product(uint64_t a, uint64_t b) {
    __extension__ unsigned __int128 product = (unsigned __int128)a * b;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

// Start from zero.
struct hash {
    uint64_t low, high;
};
void hash_bytes(struct hash *hash, const void *data, size_t size);
void hash_string(struct hash *hash, const char *string);

static inline bool hash_equal(struct hash a, struct hash b) {
    return a.low == b.low && a.high == b.high;
}

static inline int64_t min64(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t max64(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static inline int64_t divide_up(int64_t a, int64_t b) {
    return (a + b - 1) / b;
}

static inline int64_t round_up(int64_t a, int64_t b) {
    return divide_up(a, b) * b;
}

#endif
