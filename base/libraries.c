// Fills tables of function pointers from the libraries that the system opens.
#include "base/system.h"

#include <string.h>

sinter_status fill_table(void *handle, const char *library, const struct os_symbol *symbols, int count, void *table) {
    for (int i = 0; i < count; i++) {
        void *address = system_symbol(handle, symbols[i].name);
        if (!address && !symbols[i].optional)
            return FAIL(SINTER_UNAVAILABLE, "%s has no %s", library, symbols[i].name);
        memcpy((char *)table + symbols[i].offset, &address, sizeof address);
    }
    return SINTER_OK;
}

static void *_Atomic loaded_libraries[16];

static void remember_library(void *handle) {
    for (int i = 0; i < COUNT_OF(loaded_libraries); i++) {
        void *found = NULL;
        if (atomic_compare_exchange_strong(&loaded_libraries[i], &found, handle) || found == handle)
            return;
    }
}

void os_each_loaded_library(library_visitor *visit, void *context) {
    for (int i = 0; i < COUNT_OF(loaded_libraries) && loaded_libraries[i]; i++)
        system_visit_library(loaded_libraries[i], visit, context);
}

sinter_status os_load_library(const char *const *names, const struct os_symbol *symbols, int count, void *table) {
    for (int i = 0; names[i]; i++) {
        void *handle = system_open_library(names[i]);
        if (handle && fill_table(handle, names[i], symbols, count, table) == SINTER_OK) {
            remember_library(handle);
            return SINTER_OK;
        }
        if (!handle && i == 0)
            system_explain_library(names[i]);
    }
    return SINTER_UNAVAILABLE;
}
