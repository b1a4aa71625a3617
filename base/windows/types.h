// Windows's part of base/os.h. It keeps <windows.h> and its macros out of the other folders.
#ifndef SINTER_WINDOWS_TYPES_H
#define SINTER_WINDOWS_TYPES_H

#include <stddef.h>

typedef struct {
    void *word; // an SRWLOCK
} os_mutex;
typedef struct {
    int mode;          // of _configthreadlocale(), or 0 if nothing was changed
    wchar_t name[160]; // of the locale for numbers
} os_locale;
typedef void *os_thread;
typedef char os_signals;

#define OS_MUTEX_INIT \
    { NULL }
#define BY_SYSTEM(on_linux, on_windows) on_windows
#define CONSTANT_SYMBOL(name) ".section .rdata,\"dr\"\n.globl " name "\n" name ":\n"
#define END_OF_CONSTANT ".text"

#endif
