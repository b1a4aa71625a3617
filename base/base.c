#include "base/base.h"

#include "base/os.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static _Thread_local char message[MESSAGE_SIZE];
static atomic_long allocations_before_failure = -1;

// The host's locale may have a comma for the decimal point.
static size_t format_in_c_locale(char *to, size_t room, const char *format, va_list arguments) {
    os_locale hosts = os_use_c_locale();
    int length = vsnprintf(to, room, format, arguments);
    os_restore_locale(hosts);
    return (size_t)length;
}

void set_message(const char *format, ...) {
    char next[MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    format_in_c_locale(next, sizeof next, format, arguments);
    va_end(arguments);
    memcpy(message, next, strlen(next) + 1);
}

const char *sinter_last_error(void) {
    return message;
}

static void print_line(const char *format, va_list arguments) {
    char line[2 * MESSAGE_SIZE] = "sinter: ";
    size_t length = strlen(line);
    format_in_c_locale(line + length, sizeof line - length, format, arguments);
    length = strlen(line);
    line[length] = '\n';
    os_write(STDERR_FILENO, line, length + 1);
}

void log_info(const char *format, ...) {
    if (!log_enabled())
        return;
    va_list arguments;
    va_start(arguments, format);
    print_line(format, arguments);
    va_end(arguments);
}

void log_always(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_line(format, arguments);
    va_end(arguments);
}

void fail_allocation_after(long count) {
    allocations_before_failure = count;
}

bool allocation_must_fail(void) {
    return allocations_before_failure >= 0 && allocations_before_failure-- == 0;
}

long allocations_left(void) {
    return allocations_before_failure;
}

void *allocate(size_t count, size_t size) {
    void *memory = allocation_must_fail() ? NULL : calloc(count ? count : 1, size ? size : 1);
    if (!memory)
        set_message("out of host memory for %zu items of %zu bytes", count, size);
    return memory;
}

static void *reallocate(void *memory, size_t size) {
    void *moved = allocation_must_fail() ? NULL : realloc(memory, size);
    if (!moved)
        set_message("out of host memory for %zu bytes", size);
    return moved;
}

sinter_status reserve(void *array_pointer, int *capacity, int count, size_t item_size) {
    if (count < *capacity)
        return SINTER_OK;
    int wanted = (int)min64(max64(16, 2 * (int64_t)count), INT32_MAX);
    void *array;
    memcpy(&array, array_pointer, sizeof array);
    array = reallocate(array, (size_t)wanted * item_size);
    if (!array)
        return SINTER_NO_MEMORY;
    memcpy(array_pointer, &array, sizeof array);
    *capacity = wanted;
    return SINTER_OK;
}

static bool text_make_room(struct text *text, size_t extra) {
    if (!text->failed && text->length + extra >= text->capacity) {
        size_t capacity = 2 * (text->length + extra) + 1024;
        char *data = reallocate(text->data, capacity);
        text->failed = !data;
        if (data) {
            text->data = data;
            text->capacity = capacity;
        }
    }
    return !text->failed;
}

void text_add_bytes(struct text *text, const void *bytes, size_t size) {
    if (!text_make_room(text, size))
        return;
    memcpy(text->data + text->length, bytes, size);
    text->length += size;
    text->data[text->length] = '\0';
}

void text_add(struct text *text, const char *string) {
    text_add_bytes(text, string, strlen(string));
}

void text_printf(struct text *text, const char *format, ...) {
    for (size_t needed = 128; text_make_room(text, needed);) {
        va_list arguments;
        va_start(arguments, format);
        needed = format_in_c_locale(text->data + text->length, text->capacity - text->length, format, arguments);
        va_end(arguments);
        if (text->length + needed < text->capacity) {
            text->length += needed;
            return;
        }
    }
}

void text_clear(struct text *text) {
    text->length = 0;
    text_add(text, "");
}

void text_free(struct text *text) {
    free(text->data);
    *text = (struct text){0};
}

// The halves are independent hashes of the same words. The constants keep zeros from wiping out what came before.
static struct hash hash_pair(struct hash hash, const uint64_t words[2]) {
    return (struct hash){folded_product(hash.low ^ words[0] ^ 0x9e3779b97f4a7c15, words[1] ^ 0xd6e8feb86659fd93),
                         folded_product(hash.high ^ words[1] ^ 0xbf58476d1ce4e5b9, words[0] ^ 0x94d049bb133111eb)};
}

void hash_bytes(struct hash *hash, const void *data, size_t size) {
    const char *bytes = data;
    struct hash state = *hash;
    uint64_t words[2], last[2] = {0};
    size_t left = size;
    for (; left >= sizeof words; left -= sizeof words, bytes += sizeof words)
        state = hash_pair(state, memcpy(words, bytes, sizeof words));
    if (left)
        memcpy(last, bytes, left);
    *hash = hash_pair(hash_pair(state, last), (const uint64_t[]){size, 0});
}

void hash_string(struct hash *hash, const char *string) {
    hash_bytes(hash, string, strlen(string));
}
