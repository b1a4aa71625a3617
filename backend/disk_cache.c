// An entry is the source, so that a person can read it, then the binary, then a footer.
#include "backend/disk_cache.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SUFFIX ".sinter-kernel"
enum { MAX_CACHE_BYTES = 512 << 20 };

struct footer {
    uint64_t binary_size;
    struct hash checksum; // of the key and the binary
};

bool disk_cache_directory(char path[PATH_SIZE]) {
    static const char *const choices[][2] = {
        {"SINTER_CACHE_DIR", ""}, {"XDG_CACHE_HOME", "/sinter"}, {"HOME", "/.cache/sinter"}};
    for (int i = 0; i < COUNT_OF(choices); i++) {
        const char *value = getenv(choices[i][0]);
        if (value && value[0])
            return snprintf(path, PATH_SIZE, "%s%s", value, choices[i][1]) < PATH_SIZE;
    }
    return false;
}

static bool append_name(char path[PATH_SIZE], struct hash key) {
    size_t length = strlen(path), room = PATH_SIZE - length;
    return (size_t)snprintf(path + length, room, "/%016" PRIx64 "%016" PRIx64 SUFFIX, key.high, key.low) < room;
}

static struct hash checksum(struct hash key, const void *binary, size_t size) {
    hash_bytes(&key, binary, size);
    return key;
}

bool disk_cache_read(struct hash key, struct blob *binary) {
    char path[PATH_SIZE];
    struct blob file;
    if (!disk_cache_directory(path) || !append_name(path, key) || !os_read_file(path, &file))
        return false;
    struct footer footer;
    if (file.size >= sizeof footer) {
        const char *end = (char *)file.data + file.size - sizeof footer;
        memcpy(&footer, end, sizeof footer);
        if (footer.binary_size <= file.size - sizeof footer &&
            hash_equal(footer.checksum, checksum(key, end - footer.binary_size, footer.binary_size))) {
            *binary =
                (struct blob){memmove(file.data, end - footer.binary_size, footer.binary_size), footer.binary_size};
            os_touch(path);
            return true;
        }
    }
    free(file.data);
    return false;
}

void disk_cache_write(struct hash key, const char *source, const struct blob *binary) {
    char path[PATH_SIZE];
    struct footer footer = {binary->size, checksum(key, binary->data, binary->size)};
    struct blob pieces[] = {{(void *)source, strlen(source) + 1}, *binary, {&footer, sizeof footer}};
    if (disk_cache_directory(path) && os_make_directories(path) && append_name(path, key))
        os_replace_file(path, pieces, COUNT_OF(pieces));
}

// What a killed writer left behind has the suffix too, within its name.
void disk_cache_trim(void) {
    char path[PATH_SIZE];
    if (disk_cache_directory(path))
        os_trim_directory(path, SUFFIX, MAX_CACHE_BYTES);
}
