// Threads, libraries and files. With the rest of base/, this is all that Sinter asks of the operating system.
#ifndef SINTER_OS_H
#define SINTER_OS_H

#include "base/base.h"
#include "base/machine.h"

// Each has the types os_mutex, os_locale, os_thread and os_signals, and these macros:
//   OS_MUTEX_INIT
//   BY_SYSTEM(on_linux, on_windows)    one of the two, for a name or a message
//   CONSTANT_SYMBOL(name)              assembly that starts a read-only symbol, which no other library sees
//   END_OF_CONSTANT                    and that ends it
#ifdef _WIN32
#include "base/windows/types.h"
#else
#include "base/linux/types.h"
#endif

#include <stdatomic.h>

// Paths and variables are UTF-8 on Windows.
enum { PATH_SIZE = 4096 };

// An environment variable, or NULL.
const char *os_variable(const char *name);
// A NULL value removes it.
bool os_set_variable(const char *name, const char *value);
// A thread that outlasts the host's call would race with its setenv(). It reads a copy instead, as do the threads of
// its os_parallel() and the programs that it runs. free() frees the copy, and adopting NULL ends its use.
char **os_copy_environment(void);
void os_adopt_environment(char **copy);
char **os_adopted_environment(void);
// Has the library that holds the function read such a thread's copy, too. Its calls on other threads do not change.
bool os_share_adopted_environment(void (*function)(void));

void os_lock(os_mutex *mutex);
void os_unlock(os_mutex *mutex);
// Calls the function in each forked child, before fork() returns there.
bool os_on_fork(void (*in_child)(void));
// For such a function: frees a mutex whose holder was left behind in the parent. True if there was one.
bool os_recover_lock(os_mutex *mutex);

// For this thread alone.
os_locale os_use_c_locale(void);
void os_restore_locale(os_locale before);

double os_seconds(void);
// The processor time of all this process's threads.
double os_process_seconds(void);

// Calls work(context, i) for each i below count, on up to one thread per core, and waits.
void os_parallel(int count, void (*work)(void *context, int index), void *context);
// The same, on at most this many threads, the caller's included.
void os_parallel_on(int most_threads, int count, void (*work)(void *context, int index), void *context);

// Differs in a forked child.
long os_process_id(void);

// The thread takes no signals, which are the host's to handle.
bool os_start_thread(os_thread *thread, void *(*body)(void *), void *argument);
void os_join_thread(os_thread thread);
// Has exit() call the function, perhaps more than once, before every exit handler registered so far. Asked on the main
// thread, that thread's exit() calls it before those registered later, too, and this library is never unloaded.
void os_before_exit(void (*function)(void));
void os_yield(void);
// Returns at once unless the time is positive.
void os_pause(int64_t microseconds);
// Sleeps until woken, unless the word has already changed. It may return early.
void os_sleep_while(atomic_int *word, int value);
void os_wake(atomic_int *word, int sleepers);

// Not zeroed; on huge pages if it is large. NULL comes with a message.
void *os_allocate_aligned(size_t size, size_t alignment);
void os_free_aligned(void *memory);

// One entry of a table of function pointers to fill from a library.
struct os_symbol {
    const char *name;
    size_t offset;
    bool optional;
};
// Opens the first of the NULL-terminated names that has every required symbol. Libraries are never closed.
sinter_status os_load_library(const char *const *names, const struct os_symbol *symbols, int count, void *table);
// Visits what os_load_library() has opened, with the file that the loader chose.
typedef void library_visitor(void *context, const char *name, const char *path);
void os_each_loaded_library(library_visitor *visit, void *context);
// Fills the table from the first of these that has every required symbol: the process's global symbols, the object
// that holds the address `user` with its dependencies, and then each other loaded object, whatever its file is called.
sinter_status os_find_symbols(const void *user, const struct os_symbol *symbols, int count, void *table);
// Adds what tells one build from another of the loaded file that holds the function: its path, size and time.
bool os_hash_object(struct hash *hash, void (*function)(void));

struct blob {
    void *data;
    size_t size;
};
// Between these two, this thread's writes fail instead of ending the process, as they would past `ulimit -f`.
void os_hold_write_signals(os_signals *before);
void os_drop_write_signals(const os_signals *before);
// Such a write, of all the bytes. False sets errno.
bool os_write(int file, const void *data, size_t size);
// Refuses a file that another user owns or may write.
bool os_read_file(const char *path, struct blob *blob);
// Writes beside the path and renames, so that readers see all of the file or none.
bool os_replace_file(const char *path, const struct blob *pieces, int count);
// Opens a file to write from its start, and locks it until it is closed. Gives -1 and sets errno, which is EWOULDBLOCK
// if it is another's: it is locked, or has been written since this library was loaded.
int os_claim_file(const char *path);
bool os_make_directories(const char *path);
void os_touch(const char *path);
// Visits the files whose names hold the marker, in the order of their names.
void os_each_file(const char *folder, const char *marker, void (*visit)(void *context, const char *name),
                  void *context);
struct directory_usage {
    int64_t files, bytes;
    int error; // the last error number from reading the directory or deleting from it, or 0
};
// Deletes the least recently touched files whose names hold the marker, until the rest fit. Returns what is left.
struct directory_usage os_trim_directory(const char *path, const char *marker, int64_t max_bytes);

// Declares `const char name[]`: a `#line` that names a file of kernel text in the source tree, its text, and a NUL.
#define EMBED_TEXT(name, path)                                                               \
    __asm__(CONSTANT_SYMBOL(#name) ".ascii \"#line 1 \\\"" path "\\\"\\n\"\n.incbin \"" path \
                                   "\"\n.byte 0\n" END_OF_CONSTANT);                         \
    extern const char name[] /* NOLINT(bugprone-macro-parentheses) */

#endif
