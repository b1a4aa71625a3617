// Finds the files that were installed with Sinter, or beside it.
#ifndef SINTER_LOCATE_H
#define SINTER_LOCATE_H

#include "base/os.h"

// The real, absolute folder of the program or library that holds the function.
bool os_folder_of(void (*function)(void), char folder[PATH_SIZE]);
// Seeks the named file in the folders under `root` that match the pattern, as a shell would expand it, last in order
// first. A root that is NULL or relative has none. Without `any_owner`, a folder is passed over if everyone may write
// to it, or if it belongs to someone other than the user, the system, or the owner of the folder that Sinter is in.
// On Windows a pattern has no wildcards, and may end in one pair of braces. Only `any_owner` finds anything there.
bool os_locate(const char *root, const char *pattern, const char *name, bool any_owner, char path[PATH_SIZE]);

#endif
