// What the folder of each operating system, such as base/linux/, shares with the rest of base/.
#ifndef SINTER_SYSTEM_H
#define SINTER_SYSTEM_H

#include "base/os.h"

// NULL if it fails, and then system_explain_library() may set the message.
void *system_open_library(const char *name);
void system_explain_library(const char *name);
void *system_symbol(void *library, const char *name);
void system_visit_library(void *handle, library_visitor *visit, void *context);
// `library` is the name for a message.
sinter_status fill_table(void *handle, const char *library, const struct os_symbol *symbols, int count, void *table);

struct dated_files {
    struct dated_file *list;
    int count, capacity;
};
// `touched` grows with time, in any unit. False if there is no memory.
bool add_dated_file(struct dated_files *files, const char *name, int64_t bytes, int64_t touched);
// These return an error number. The first adds the files whose names hold the marker.
int system_list_files(const char *folder, const char *marker, struct dated_files *files);
int system_delete_file(const char *path);

#endif
