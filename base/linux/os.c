#include "base/system.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

void os_lock(os_mutex *mutex) {
    pthread_mutex_lock(mutex);
}

void os_unlock(os_mutex *mutex) {
    pthread_mutex_unlock(mutex);
}

bool os_on_fork(void (*in_child)(void)) {
    return pthread_atfork(NULL, NULL, in_child) == 0;
}

bool os_recover_lock(os_mutex *mutex) {
    if (pthread_mutex_trylock(mutex) == 0) {
        pthread_mutex_unlock(mutex);
        return false;
    }
    pthread_mutex_init(mutex, NULL);
    return true;
}

// The C locale is built in, so this allocates nothing.
os_locale os_use_c_locale(void) {
    return uselocale(newlocale(LC_ALL_MASK, "C", (locale_t)0));
}

void os_restore_locale(os_locale before) {
    freelocale(uselocale(before));
}

static double read_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

double os_seconds(void) {
    return read_clock(CLOCK_MONOTONIC);
}

double os_process_seconds(void) {
    return read_clock(CLOCK_PROCESS_CPUTIME_ID);
}

long os_process_id(void) {
    return getpid();
}

bool os_start_thread(os_thread *thread, void *(*body)(void *), void *argument) {
    sigset_t blocked, before;
    sigfillset(&blocked);
    // A fault must still reach the host's crash handler.
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    bool started = pthread_create(thread, NULL, body, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}

void os_join_thread(os_thread thread) {
    pthread_join(thread, NULL);
}

// What C++ uses to destroy a thread's objects, which exit() does first of all.
extern int on_thread_end(void (*function)(void *), void *argument, void *library) __asm__("__cxa_thread_atexit_impl")
    __attribute__((weak));

static void call(void *function) {
    ((void (*)(void))function)();
}

void os_before_exit(void (*function)(void)) {
    if (on_thread_end && syscall(SYS_gettid) == getpid())
        on_thread_end(call, (void *)function, (void *)call);
    (void)atexit(function);
}

void os_yield(void) {
    sched_yield();
}

void os_pause(int64_t microseconds) {
    struct timespec left = {microseconds / 1000000, microseconds % 1000000 * 1000};
    while (microseconds > 0 && nanosleep(&left, &left) != 0 && errno == EINTR)
        continue;
}

void os_sleep_while(atomic_int *word, int value) {
    syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, NULL, NULL, 0);
}

void os_wake(atomic_int *word, int sleepers) {
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, sleepers, NULL, NULL, 0);
}

void *os_allocate_aligned(size_t size, size_t alignment) {
    enum { HUGE_PAGE = 2 << 20 };
    void *memory = NULL;
    if (posix_memalign(&memory, size >= HUGE_PAGE ? HUGE_PAGE : alignment, size) != 0)
        return FAIL(NULL, "out of host memory for %zu bytes", size);
    if (size >= HUGE_PAGE)
        madvise(memory, size / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
    return memory;
}

void os_free_aligned(void *memory) {
    free(memory);
}

void *system_open_library(const char *name) {
    return dlopen(name, RTLD_NOW | RTLD_LOCAL);
}

void system_explain_library(const char *name) {
    (void)name;
    set_message("%s", dlerror());
}

void *system_symbol(void *library, const char *name) {
    return dlsym(library, name);
}

void system_visit_library(void *handle, library_visitor *visit, void *context) {
    struct link_map *library = NULL;
    char path[PATH_SIZE];
    if (dlinfo(handle, RTLD_DI_LINKMAP, (void *)&library) == 0)
        visit(context, basename(library->l_name), realpath(library->l_name, path) ? path : library->l_name);
}

static bool fill_from_loaded(const char *path, const struct os_symbol *symbols, int count, void *table) {
    void *handle = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    bool filled = handle && fill_table(handle, path, symbols, count, table) == SINTER_OK;
    if (handle && !filled)
        dlclose(handle);
    return filled;
}

// The loader's lock is held here, so the objects are opened afterwards.
static int add_object_path(struct dl_phdr_info *object, size_t size, void *paths) {
    (void)size;
    text_printf(paths, "%s\n", object->dlpi_name);
    return 0;
}

sinter_status os_find_symbols(const void *user, const struct os_symbol *symbols, int count, void *table) {
    Dl_info about;
    if (fill_table(RTLD_DEFAULT, "the program", symbols, count, table) == SINTER_OK ||
        (dladdr(user, &about) && fill_from_loaded(about.dli_fname, symbols, count, table)))
        return SINTER_OK;
    struct text paths = {0};
    dl_iterate_phdr(add_object_path, &paths);
    bool filled = false;
    for (char *rest = paths.data, *path; !filled && !paths.failed && (path = strtok_r(rest, "\n", &rest));)
        filled = fill_from_loaded(path, symbols, count, table);
    text_free(&paths);
    return filled ? SINTER_OK : fill_table(RTLD_DEFAULT, "the program", symbols, count, table);
}

bool os_hash_object(struct hash *hash, void (*function)(void)) {
    Dl_info about;
    struct link_map *object = NULL;
    struct stat file;
    if (!dladdr1((void *)function, &about, (void **)&object, RTLD_DL_LINKMAP) ||
        stat(object->l_name[0] ? object->l_name : "/proc/self/exe", &file) != 0)
        return false;
    int64_t facts[] = {file.st_size, file.st_mtim.tv_sec, file.st_mtim.tv_nsec, (int64_t)file.st_ino};
    hash_string(hash, object->l_name);
    hash_bytes(hash, facts, sizeof facts);
    return true;
}

// The contents end in a NUL that the size does not count.
static bool read_all(int file, struct blob *blob) {
    struct stat about;
    *blob = (struct blob){0};
    if (fstat(file, &about) != 0 || !S_ISREG(about.st_mode))
        return false;
    char *data = allocate((size_t)about.st_size + 1, 1);
    if (!data || pread(file, data, (size_t)about.st_size, 0) != about.st_size) {
        free(data);
        return false;
    }
    *blob = (struct blob){data, (size_t)about.st_size};
    return true;
}

bool os_read_file(const char *path, struct blob *blob) {
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return false;
    struct stat about;
    bool ok = fstat(file, &about) == 0 && about.st_uid == geteuid() && !(about.st_mode & (S_IWGRP | S_IWOTH)) &&
              read_all(file, blob);
    close(file);
    return ok;
}

// A write past the limit on file size, or to a pipe with no reader, raises a signal on its own thread.
static void fill_with_write_signals(sigset_t *signals) {
    sigemptyset(signals);
    sigaddset(signals, SIGXFSZ);
    sigaddset(signals, SIGPIPE);
}

void os_hold_write_signals(os_signals *before) {
    sigset_t signals;
    fill_with_write_signals(&signals);
    pthread_sigmask(SIG_BLOCK, &signals, before);
}

void os_drop_write_signals(const os_signals *before) {
    int error = errno;
    sigset_t signals;
    fill_with_write_signals(&signals);
    while (sigtimedwait(&signals, NULL, &(struct timespec){0}) > 0)
        continue;
    pthread_sigmask(SIG_SETMASK, before, NULL);
    errno = error;
}

bool os_write(int file, const void *data, size_t size) {
    os_signals before;
    os_hold_write_signals(&before);
    size_t done = 0;
    while (done < size) {
        ssize_t written = write(file, (const char *)data + done, size - done);
        if (written > 0)
            done += (size_t)written;
        else if (written == 0 || errno != EINTR)
            break;
    }
    os_drop_write_signals(&before);
    return done == size;
}

bool os_replace_file(const char *path, const struct blob *pieces, int count) {
    char temporary[PATH_SIZE];
    if (snprintf(temporary, sizeof temporary, "%s.XXXXXX", path) >= (int)sizeof temporary)
        return false;
    int file = mkostemp(temporary, O_CLOEXEC);
    if (file < 0)
        return false;
    bool ok = true;
    for (int i = 0; ok && i < count; i++)
        ok = os_write(file, pieces[i].data, pieces[i].size);
    ok = close(file) == 0 && ok && rename(temporary, path) == 0;
    if (!ok)
        unlink(temporary);
    return ok;
}

static struct timespec loaded_at;

__attribute__((constructor)) static void note_loading(void) {
    clock_gettime(CLOCK_REALTIME, &loaded_at);
}

static bool is_later(struct timespec a, struct timespec b) {
    return a.tv_sec != b.tv_sec ? a.tv_sec > b.tv_sec : a.tv_nsec > b.tv_nsec;
}

// Returns an error number. A file system may have no locks, and a device or a pipe is shared as it is.
static int take_over(int file) {
    struct stat about;
    if (fstat(file, &about) != 0 || !S_ISREG(about.st_mode))
        return 0;
    if (flock(file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return EWOULDBLOCK;
    if (fstat(file, &about) == 0 && about.st_size && is_later(about.st_mtim, loaded_at))
        return EWOULDBLOCK;
    return ftruncate(file, 0) == 0 ? 0 : errno;
}

int os_claim_file(const char *path) {
    // A name such as /dev/stderr joins the stream, wherever that has been sent.
    for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++) {
        struct stat named, standard;
        if (stat(path, &named) == 0 && fstat(stream, &standard) == 0 && named.st_dev == standard.st_dev &&
            named.st_ino == standard.st_ino)
            return fcntl(stream, F_DUPFD_CLOEXEC, 0);
    }
    int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666), error = file < 0 ? errno : take_over(file);
    if (!error)
        return file;
    close(file);
    errno = error;
    return -1;
}

bool os_make_directories(const char *path) {
    char partial[PATH_SIZE];
    if (snprintf(partial, sizeof partial, "%s/", path) >= (int)sizeof partial)
        return false;
    for (char *slash = strchr(partial + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(partial, 0700);
        *slash = '/';
    }
    return access(path, W_OK) == 0;
}

void os_touch(const char *path) {
    utimensat(AT_FDCWD, path, NULL, 0);
}

int system_list_files(const char *folder, const char *marker, struct dated_files *files) {
    DIR *directory = opendir(folder);
    if (!directory)
        return errno;
    for (struct dirent *entry = readdir(directory); entry; entry = readdir(directory)) {
        struct stat about;
        if (strstr(entry->d_name, marker) &&
            fstatat(dirfd(directory), entry->d_name, &about, AT_SYMLINK_NOFOLLOW) == 0 &&
            !add_dated_file(files, entry->d_name, about.st_size, about.st_mtime))
            break;
    }
    closedir(directory);
    return 0;
}

int system_delete_file(const char *path) {
    return unlink(path) == 0 ? 0 : errno;
}
