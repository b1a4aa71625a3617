// Kernel binaries on disk, each with its source. Any trouble is a miss, never an error.
#ifndef SINTER_DISK_CACHE_H
#define SINTER_DISK_CACHE_H

#include "base/os.h"

#define HOME_VARIABLE BY_SYSTEM("HOME", "USERPROFILE")

enum { MAX_CACHE_BYTES = 512 << 20 };

// False if the environment names none.
bool disk_cache_directory(char path[PATH_SIZE]);
bool disk_cache_has(const char *identity, const char *source);
// The caller frees the binary.
bool disk_cache_read(const char *identity, const char *source, struct blob *binary);
bool disk_cache_write(const char *identity, const char *source, const struct blob *binary);
// Deletes the least recently used entries, until the rest fit. Returns what is left.
struct directory_usage disk_cache_trim(int64_t max_bytes);

#endif
