// Everything that Sinter asks of the operating system.
#ifndef SINTER_OS_H
#define SINTER_OS_H

#include "base/base.h"

#include <pthread.h>
#include <stdatomic.h>

enum { PATH_SIZE = 4096 };

typedef pthread_mutex_t os_mutex;
#define OS_MUTEX_INIT PTHREAD_MUTEX_INITIALIZER
void os_lock(os_mutex *mutex);
void os_unlock(os_mutex *mutex);
// Calls the function in each forked child, before fork() returns there.
bool os_on_fork(void (*in_child)(void));
// For such a function: frees a mutex whose holder was left behind in the parent. True if there was one.
bool os_recover_lock(os_mutex *mutex);

double os_seconds(void);
int os_core_count(void);
void os_memory(size_t *free_bytes, size_t *total_bytes);
const char *os_cpu_name(char *name, size_t size);
// The maker of an NVIDIA, AMD or Intel graphics card on the PCI bus, with or without a driver; or NULL.
const char *os_graphics_card_maker(void);

// Calls work(context, i) for each i below count, on up to one thread per core, and waits.
void os_parallel(int count, void (*work)(void *context, int index), void *context);

// The cores that this process may keep busy: its affinity, or less if a container's quota says so.
int os_core_allowance(void);
bool os_has_arm_dot_product(void);
// Differs in a forked child.
long os_process_id(void);

typedef pthread_t os_thread;
// The thread takes no signals, which are the host's to handle.
bool os_start_thread(os_thread *thread, void *(*body)(void *), void *argument);
void os_join_thread(os_thread thread);
void os_yield(void);
// Sleeps until woken, unless the word has already changed. It may return early.
void os_sleep_while(atomic_int *word, int value);
void os_wake(atomic_int *word, int sleepers);

// Not zeroed; on huge pages if it is large. NULL comes with a message. Release it with free().
void *os_allocate_aligned(size_t size, size_t alignment);

// One entry of a table of function pointers to fill from a library.
struct os_symbol {
    const char *name;
    size_t offset;
    bool optional;
};
// Opens the first of the NULL-terminated names that has every required symbol. Libraries are never closed.
sinter_status os_load_library(const char *const *names, const struct os_symbol *symbols, int count, void *table);
// Visits what os_load_library() has opened, with the file that the loader chose.
void os_each_loaded_library(void (*visit)(void *context, const char *name, const char *path), void *context);
// Fills the table from the first of these that has every required symbol: the process's global symbols, the object
// that holds the address `user` with its dependencies, and then each other loaded object, whatever its file is called.
sinter_status os_find_symbols(const void *user, const struct os_symbol *symbols, int count, void *table);
// Adds what tells one build from another of the loaded file that holds the function: its path, size and time.
bool os_hash_object(struct hash *hash, void (*function)(void));

struct blob {
    void *data;
    size_t size;
};
// Refuses a file that another user owns or may write.
bool os_read_file(const char *path, struct blob *blob);
// Writes beside the path and renames, so that readers see all of the file or none.
bool os_replace_file(const char *path, const struct blob *pieces, int count);
bool os_make_directories(const char *path);
void os_touch(const char *path);
// Deletes the least recently touched files whose names hold the marker, until the rest fit.
void os_trim_directory(const char *path, const char *marker, int64_t max_bytes);

// Runs a program from PATH, without a shell. Its error output becomes the message if it fails.
sinter_status os_run(const char *const *arguments, const char *input, struct blob *output);

// Declares `const char name[]`: the text of a file in the source tree, ending in NUL.
#define EMBED_TEXT(name, path)                                                                              \
    __asm__(".pushsection .rodata\n.globl " #name "\n.hidden " #name "\n" #name ":\n.incbin \"" path "\"\n" \
            ".byte 0\n.popsection");                                                                        \
    extern const char name[] /* NOLINT(bugprone-macro-parentheses) */

#endif
