// Kernel binaries on disk, each with its source. Any trouble is a miss, never an error.
#ifndef SINTER_DISK_CACHE_H
#define SINTER_DISK_CACHE_H

#include "base/os.h"

// False if the environment names none.
bool disk_cache_directory(char path[PATH_SIZE]);
// The caller frees the binary.
bool disk_cache_read(struct hash key, struct blob *binary);
void disk_cache_write(struct hash key, const char *source, const struct blob *binary);
void disk_cache_trim(void);

#endif
