// Sinter's text is UTF-8, and the system's is UTF-16. The narrow calls would go through the user's code page.
#include "base/windows/win32.h"

#include "base/ascii.h"

#include <errno.h>
#include <locale.h>
#include <stdlib.h>
#include <wchar.h>

bool to_wide(const char *text, wchar_t wide[PATH_SIZE]) {
    return MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, text, -1, wide, PATH_SIZE) > 0;
}

bool from_wide(const wchar_t *wide, char text[PATH_SIZE]) {
    return WideCharToMultiByte(CP_UTF8, WC_ERR_INVALID_CHARS, wide, -1, text, PATH_SIZE, NULL, NULL) > 0;
}

bool to_wide_path(const char *path, wchar_t wide[PATH_SIZE]) {
    enum { LONGEST_PLAIN = MAX_PATH - 13, LONGEST_MARK = 8 }; // a folder must leave room for a short name
    wchar_t given[PATH_SIZE];
    DWORD length = to_wide(path, given) ? GetFullPathNameW(given, PATH_SIZE, wide, NULL) : 0;
    if (length >= PATH_SIZE - LONGEST_MARK)
        SetLastError(ERROR_FILENAME_EXCED_RANGE);
    if (!length || length >= PATH_SIZE - LONGEST_MARK)
        return false;
    if (length <= LONGEST_PLAIN || wcsncmp(wide, L"\\\\?\\", 4) == 0)
        return true;
    bool on_network = wide[0] == '\\';
    const wchar_t *mark = on_network ? L"\\\\?\\UNC" : L"\\\\?\\";
    memmove(wide + wcslen(mark), wide + on_network, (length + 1 - on_network) * sizeof *wide);
    memcpy(wide, mark, wcslen(mark) * sizeof *wide);
    return true;
}

void explain_error(const char *doing, const char *what, DWORD error) {
    wchar_t wide[MESSAGE_SIZE];
    char text[PATH_SIZE];
    DWORD flags = FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS;
    bool known = FormatMessageW(flags, NULL, error, 0, wide, MESSAGE_SIZE, NULL) && from_wide(wide, text);
    const char *words = known ? text : "unknown error";
    int length = (int)ascii_trim(&words, strlen(words));
    set_message("%s %s: %.*s (%lu)", doing, what, length, words, error);
}

int last_error_number(void) {
    switch (GetLastError()) {
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND:
        return errno = ENOENT;
    case ERROR_ACCESS_DENIED:
    case ERROR_WRITE_PROTECT:
        return errno = EACCES;
    case ERROR_SHARING_VIOLATION:
        return errno = EBUSY;
    case ERROR_DISK_FULL:
        return errno = ENOSPC;
    case ERROR_FILENAME_EXCED_RANGE:
        return errno = ENAMETOOLONG;
    case ERROR_INVALID_NAME:
    case ERROR_NO_UNICODE_TRANSLATION:
        return errno = EINVAL;
    default:
        return errno = EIO;
    }
}

// Callers keep what they are given, so each value that has been seen is kept, once.
static const char *keep(const char *text) {
    static struct kept {
        struct kept *next;
        char text[];
    } * all;
    static os_mutex lock = OS_MUTEX_INIT;
    os_lock(&lock);
    struct kept *found = all;
    while (found && strcmp(found->text, text) != 0)
        found = found->next;
    if (!found) {
        found = malloc(sizeof *found + strlen(text) + 1);
        if (found) {
            memcpy(found->text, text, strlen(text) + 1);
            found->next = all;
            all = found;
        }
    }
    os_unlock(&lock);
    return found ? found->text : NULL;
}

// A C library's getenv() reads its own copy, which misses what a host sets through another.
const char *os_variable(const char *name) {
    wchar_t wide_name[PATH_SIZE];
    DWORD size = to_wide(name, wide_name) ? GetEnvironmentVariableW(wide_name, NULL, 0) : 0;
    enum { MOST_BYTES_PER_UNIT = 3 };
    wchar_t *wide = size ? calloc(size, sizeof *wide + MOST_BYTES_PER_UNIT) : NULL;
    if (!wide)
        return NULL;
    char *text = (char *)(wide + size);
    bool read = GetEnvironmentVariableW(wide_name, wide, size) < size &&
                WideCharToMultiByte(CP_UTF8, 0, wide, -1, text, (int)size * MOST_BYTES_PER_UNIT, NULL, NULL) > 0;
    const char *value = read ? keep(text) : NULL;
    free(wide);
    return value;
}

bool os_set_variable(const char *name, const char *value) {
    wchar_t wide_name[PATH_SIZE], wide[PATH_SIZE];
    return to_wide(name, wide_name) && (!value || to_wide(value, wide)) &&
           SetEnvironmentVariableW(wide_name, value ? wide : NULL);
}

bool os_share_adopted_environment(void (*function)(void)) {
    (void)function;
    return true;
}

// The system locks the environment, so the copy can be empty.
char **os_copy_environment(void) {
    return allocate(1, sizeof(char *));
}

void os_adopt_environment(char **copy) {
    (void)copy;
}

char **os_adopted_environment(void) {
    return NULL;
}

os_locale os_use_c_locale(void) {
    os_locale before = {0};
    if (strcmp(localeconv()->decimal_point, ".") == 0)
        return before;
    before.mode = _configthreadlocale(_ENABLE_PER_THREAD_LOCALE);
    wcsncpy(before.name, _wsetlocale(LC_NUMERIC, NULL), COUNT_OF(before.name) - 1);
    _wsetlocale(LC_NUMERIC, L"C");
    return before;
}

void os_restore_locale(os_locale before) {
    if (!before.mode)
        return;
    _wsetlocale(LC_NUMERIC, before.name);
    _configthreadlocale(before.mode);
}
