// Lists a directory, and keeps it within a size.
#include "base/system.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct dated_file {
    char name[256];
    int64_t bytes, touched;
};

bool add_dated_file(struct dated_files *files, const char *name, int64_t bytes, int64_t touched) {
    if (reserve(&files->list, &files->capacity, files->count, sizeof *files->list) != SINTER_OK)
        return false;
    struct dated_file *file = &files->list[files->count];
    *file = (struct dated_file){.bytes = bytes, .touched = touched};
    files->count += snprintf(file->name, sizeof file->name, "%s", name) < (int)sizeof file->name;
    return true;
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const struct dated_file *)a)->name, ((const struct dated_file *)b)->name);
}

void os_each_file(const char *folder, const char *marker, void (*visit)(void *context, const char *name),
                  void *context) {
    struct dated_files files = {0};
    system_list_files(folder, marker, &files);
    if (files.count)
        qsort(files.list, (size_t)files.count, sizeof *files.list, by_name);
    for (int i = 0; i < files.count; i++)
        visit(context, files.list[i].name);
    free(files.list);
}

static int newest_first(const void *a, const void *b) {
    int64_t first = ((const struct dated_file *)a)->touched, second = ((const struct dated_file *)b)->touched;
    return (first < second) - (first > second);
}

static int delete_from(const char *folder, const char *name) {
    char path[PATH_SIZE];
    return snprintf(path, sizeof path, "%s/%s", folder, name) < PATH_SIZE ? system_delete_file(path) : ENAMETOOLONG;
}

struct directory_usage os_trim_directory(const char *path, const char *marker, int64_t max_bytes) {
    struct dated_files files = {0};
    int error = system_list_files(path, marker, &files);
    struct directory_usage left = {.error = error == ENOENT ? 0 : error};
    if (files.count)
        qsort(files.list, (size_t)files.count, sizeof *files.list, newest_first);
    for (int i = 0; i < files.count; i++) {
        const struct dated_file *file = &files.list[i];
        max_bytes -= max64(file->bytes, 1);
        error = max_bytes < 0 ? delete_from(path, file->name) : 0;
        if (max_bytes >= 0 || (error && error != ENOENT))
            left = (struct directory_usage){left.files + 1, left.bytes + file->bytes, error};
    }
    free(files.list);
    return left;
}
