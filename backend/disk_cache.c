// An entry is the source, the device's identity, the binary and a checksum of that. A hash of the first two names the
// file, and they are compared when it is read.
#include "backend/disk_cache.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SUFFIX ".sinter-kernel"

bool disk_cache_directory(char path[PATH_SIZE]) {
    static const char *const choices[][2] = {
        {"SINTER_CACHE_DIR", ""},
        {BY_SYSTEM("XDG_CACHE_HOME", "LOCALAPPDATA"), BY_SYSTEM("/sinter", "\\sinter")},
        {HOME_VARIABLE, BY_SYSTEM("/.cache/sinter", "\\AppData\\Local\\sinter")}};
    for (int i = 0; i < COUNT_OF(choices); i++) {
        const char *value = os_variable(choices[i][0]);
        if (value && value[0])
            return snprintf(path, PATH_SIZE, "%s%s", value, choices[i][1]) < PATH_SIZE;
    }
    return false;
}

static bool append_name(char path[PATH_SIZE], const char *identity, const char *source) {
    struct hash name = {0};
    hash_string(&name, identity);
    hash_string(&name, source);
    size_t length = strlen(path), room = PATH_SIZE - length;
    return (size_t)snprintf(path + length, room, "/%016" PRIx64 "%016" PRIx64 SUFFIX, name.high, name.low) < room;
}

static struct hash checksum(const void *binary, size_t size) {
    struct hash hash = {0};
    hash_bytes(&hash, binary, size);
    return hash;
}

// Leaves only the binary in the entry, if it is sound and has this key.
static bool extract_binary(struct blob *entry, const char *identity, const char *source) {
    char *bytes = entry->data;
    struct hash recorded;
    size_t source_size = strlen(source) + 1, start = source_size + strlen(identity) + 1;
    if (entry->size < start + sizeof recorded || strcmp(bytes, source) != 0 ||
        strcmp(bytes + source_size, identity) != 0)
        return false;
    entry->size -= start + sizeof recorded;
    memcpy(&recorded, bytes + start + entry->size, sizeof recorded);
    return hash_equal(recorded, checksum(memmove(bytes, bytes + start, entry->size), entry->size));
}

bool disk_cache_read(const char *identity, const char *source, struct blob *binary) {
    char path[PATH_SIZE];
    struct blob entry;
    if (!disk_cache_directory(path) || !append_name(path, identity, source) || !os_read_file(path, &entry))
        return false;
    if (!extract_binary(&entry, identity, source)) {
        free(entry.data);
        return false;
    }
    os_touch(path);
    *binary = entry;
    return true;
}

bool disk_cache_has(const char *identity, const char *source) {
    struct blob binary = {0};
    bool found = disk_cache_read(identity, source, &binary);
    free(binary.data);
    return found;
}

bool disk_cache_write(const char *identity, const char *source, const struct blob *binary) {
    char path[PATH_SIZE];
    struct hash sum = checksum(binary->data, binary->size);
    struct blob pieces[] = {
        {(void *)source, strlen(source) + 1}, {(void *)identity, strlen(identity) + 1}, *binary, {&sum, sizeof sum}};
    return disk_cache_directory(path) && os_make_directories(path) && append_name(path, identity, source) &&
           os_replace_file(path, pieces, COUNT_OF(pieces));
}

// What a killed writer left behind has the suffix too, within its name.
struct directory_usage disk_cache_trim(int64_t max_bytes) {
    char path[PATH_SIZE];
    return disk_cache_directory(path) ? os_trim_directory(path, SUFFIX, max_bytes) : (struct directory_usage){0};
}
