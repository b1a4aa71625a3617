#include "base/locate.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

// The loader's name for a file may be relative to a directory that the process has since left. The kernel's is not.
bool os_folder_of(void (*function)(void), char folder[PATH_SIZE]) {
    FILE *maps = fopen("/proc/self/maps", "re");
    char *line = NULL;
    size_t capacity = 0;
    bool found = false;
    while (maps && !found && getline(&line, &capacity, maps) > 0) {
        char *rest;
        uintptr_t start = strtoull(line, &rest, 16), end = strtoull(rest + 1, &rest, 16);
        const char *path = strchr(rest, '/');
        found = path && (uintptr_t)function - start < end - start &&
                snprintf(folder, PATH_SIZE, "%.*s", (int)(strrchr(path, '/') - path), path) < PATH_SIZE;
    }
    free(line);
    if (maps)
        (void)fclose(maps);
    return found;
}

static bool is_trusted(const char *folder) {
    struct stat about, own;
    char home[PATH_SIZE];
    if (stat(folder, &about) != 0 || about.st_mode & S_IWOTH)
        return false;
    return about.st_uid == 0 || about.st_uid == geteuid() ||
           (os_folder_of((void (*)(void))is_trusted, home) && stat(home, &own) == 0 && own.st_uid == about.st_uid);
}

bool os_locate(const char *root, const char *pattern, const char *name, bool any_owner, char path[PATH_SIZE]) {
    if (!root || root[0] != '/')
        return false;
    struct text whole = {0};
    for (const char *at = root; *at; at++)
        text_printf(&whole, strchr("\\*?[{},", *at) ? "\\%c" : "%c", *at);
    text_printf(&whole, "/%s", pattern);
    glob_t matches = {0};
    bool found = false;
    if (!whole.failed && glob(whole.data, GLOB_BRACE, NULL, &matches) == 0) {
        char folder[PATH_SIZE];
        for (size_t i = matches.gl_pathc; i > 0 && !found; i--)
            found = realpath(matches.gl_pathv[i - 1], folder) &&
                    snprintf(path, PATH_SIZE, "%s/%s", folder, name) < PATH_SIZE && access(path, R_OK) == 0 &&
                    (any_owner || is_trusted(folder));
    }
    globfree(&matches);
    text_free(&whole);
    return found;
}
