// Linux's part of base/os.h.
#ifndef SINTER_LINUX_TYPES_H
#define SINTER_LINUX_TYPES_H

#include <locale.h>
#include <pthread.h>
#include <signal.h>

typedef pthread_mutex_t os_mutex;
typedef locale_t os_locale;
typedef pthread_t os_thread;
typedef sigset_t os_signals;

#define OS_MUTEX_INIT PTHREAD_MUTEX_INITIALIZER
#define BY_SYSTEM(on_linux, on_windows) on_linux
#define CONSTANT_SYMBOL(name) ".pushsection .rodata\n.globl " name "\n.hidden " name "\n" name ":\n"
#define END_OF_CONSTANT ".popsection"

#endif
