#include "base/windows/win32.h"

#include <aclapi.h>
#include <errno.h>
#include <fcntl.h>
#include <io.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SHARE_ALL = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, LARGEST_PIECE = 1 << 30 };

static bool is_slash(char letter) {
    return letter == '/' || letter == '\\';
}

bool is_absolute(const char *path) {
    return path[0] && ((path[1] == ':' && is_slash(path[2])) || (is_slash(path[0]) && is_slash(path[1])));
}

static DWORD attributes_of(const char *path) {
    wchar_t wide[PATH_SIZE];
    return to_wide_path(path, wide) ? GetFileAttributesW(wide) : INVALID_FILE_ATTRIBUTES;
}

bool is_file(const char *path) {
    return !(attributes_of(path) & FILE_ATTRIBUTE_DIRECTORY); // a missing file has every bit
}

// NULL sets errno.
static HANDLE open_file(const char *path, DWORD access, DWORD sharing, DWORD creation) {
    wchar_t wide[PATH_SIZE];
    HANDLE file =
        to_wide_path(path, wide) ? CreateFileW(wide, access, sharing, NULL, creation, 0, NULL) : INVALID_HANDLE_VALUE;
    if (file != INVALID_HANDLE_VALUE)
        return file;
    last_error_number();
    return NULL;
}

bool read_whole_file(HANDLE file, struct blob *blob) {
    LARGE_INTEGER size;
    DWORD got = 0;
    *blob = (struct blob){0};
    if (GetFileType(file) != FILE_TYPE_DISK || !GetFileSizeEx(file, &size) || size.QuadPart > LARGEST_PIECE)
        return false;
    char *data = allocate(size.LowPart + 1, 1);
    if (!data || SetFilePointer(file, 0, NULL, FILE_BEGIN) != 0 || !ReadFile(file, data, size.LowPart, &got, NULL) ||
        got != size.LowPart) {
        free(data);
        return false;
    }
    *blob = (struct blob){data, got};
    return true;
}

bool write_to_file(HANDLE file, const void *data, size_t size) {
    for (size_t done = 0; done < size;) {
        DWORD written = 0, piece = (DWORD)min64((int64_t)(size - done), LARGEST_PIECE);
        if (!WriteFile(file, (const char *)data + done, piece, &written, NULL) || !written) {
            last_error_number();
            return false;
        }
        done += written;
    }
    return true;
}

static bool is_user(PSID who) {
    HANDLE token;
    union {
        TOKEN_USER about;
        char room[sizeof(TOKEN_USER) + SECURITY_MAX_SID_SIZE];
    } user;
    DWORD size;
    if (!OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &token))
        return false;
    bool same = GetTokenInformation(token, TokenUser, &user, sizeof user, &size) && EqualSid(who, user.about.User.Sid);
    CloseHandle(token);
    return same;
}

// What the user writes as an administrator belongs to that group, and on a disk without owners all is everyone's.
static bool is_ours(HANDLE file) {
    PSID owner = NULL;
    PSECURITY_DESCRIPTOR whole = NULL;
    if (GetSecurityInfo(file, SE_FILE_OBJECT, OWNER_SECURITY_INFORMATION, &owner, NULL, NULL, NULL, &whole) != 0)
        return false;
    bool ours = owner && (IsWellKnownSid(owner, WinBuiltinAdministratorsSid) || IsWellKnownSid(owner, WinWorldSid) ||
                          is_user(owner));
    LocalFree(whole);
    return ours;
}

bool os_read_file(const char *path, struct blob *blob) {
    HANDLE file = open_file(path, GENERIC_READ, SHARE_ALL, OPEN_EXISTING);
    if (!file)
        return false;
    bool ok = is_ours(file) && read_whole_file(file, blob);
    CloseHandle(file);
    return ok;
}

// A failed write raises no signal here.
void os_hold_write_signals(os_signals *before) {
    *before = 0;
}

void os_drop_write_signals(const os_signals *before) {
    (void)before;
}

bool os_write(int file, const void *data, size_t size) {
    return write_to_file(file == _fileno(stderr) ? GetStdHandle(STD_ERROR_HANDLE) : (HANDLE)_get_osfhandle(file), data,
                         size);
}

static bool move_over(const char *from, const char *to) {
    wchar_t source[PATH_SIZE], target[PATH_SIZE];
    if (to_wide_path(from, source) && to_wide_path(to, target) &&
        MoveFileExW(source, target, MOVEFILE_REPLACE_EXISTING))
        return true;
    last_error_number();
    return false;
}

// No two live threads share an id.
bool os_replace_file(const char *path, const struct blob *pieces, int count) {
    char temporary[PATH_SIZE];
    if (snprintf(temporary, sizeof temporary, "%s.%lu", path, GetCurrentThreadId()) >= (int)sizeof temporary)
        return false;
    system_delete_file(temporary);
    HANDLE file = open_file(temporary, GENERIC_WRITE, 0, CREATE_NEW);
    if (!file)
        return false;
    bool ok = true;
    for (int i = 0; ok && i < count; i++)
        ok = write_to_file(file, pieces[i].data, pieces[i].size);
    if (CloseHandle(file) && ok && move_over(temporary, path))
        return true;
    int error = errno;
    system_delete_file(temporary);
    errno = error;
    return false;
}

static FILETIME loaded_at;

__attribute__((constructor)) static void note_loading(void) {
    GetSystemTimeAsFileTime(&loaded_at);
}

// Returns an error number. A device or a pipe is shared as it is.
static int take_over(HANDLE file) {
    BY_HANDLE_FILE_INFORMATION about;
    if (GetFileType(file) != FILE_TYPE_DISK || !GetFileInformationByHandle(file, &about))
        return 0;
    if (join_words(about.nFileSizeHigh, about.nFileSizeLow) && CompareFileTime(&about.ftLastWriteTime, &loaded_at) > 0)
        return EWOULDBLOCK;
    return SetEndOfFile(file) ? 0 : last_error_number();
}

// The lock is that others may only read.
int os_claim_file(const char *path) {
    HANDLE file = open_file(path, GENERIC_WRITE | FILE_READ_ATTRIBUTES, FILE_SHARE_READ, OPEN_ALWAYS);
    if (!file) {
        errno = errno == EBUSY ? EWOULDBLOCK : errno;
        return -1;
    }
    int error = take_over(file), number = error ? -1 : _open_osfhandle((intptr_t)file, _O_NOINHERIT);
    if (number < 0) {
        CloseHandle(file);
        errno = error ? error : EMFILE;
    }
    return number;
}

bool os_make_directories(const char *path) {
    char partial[PATH_SIZE];
    wchar_t wide[PATH_SIZE];
    if (snprintf(partial, sizeof partial, "%s/", path) >= (int)sizeof partial)
        return false;
    for (char *slash = strpbrk(partial + 1, "/\\"); slash; slash = strpbrk(slash + 1, "/\\")) {
        char kind = *slash;
        *slash = '\0';
        if (to_wide_path(partial, wide))
            CreateDirectoryW(wide, NULL);
        *slash = kind;
    }
    if (is_file(path)) {
        errno = ENOTDIR;
        return false;
    }
    HANDLE folder = to_wide_path(path, wide) ? CreateFileW(wide, FILE_ADD_FILE, SHARE_ALL, NULL, OPEN_EXISTING,
                                                           FILE_FLAG_BACKUP_SEMANTICS, NULL)
                                             : INVALID_HANDLE_VALUE;
    if (folder != INVALID_HANDLE_VALUE)
        return CloseHandle(folder);
    last_error_number();
    return false;
}

void os_touch(const char *path) {
    HANDLE file = open_file(path, FILE_WRITE_ATTRIBUTES, SHARE_ALL, OPEN_EXISTING);
    if (!file)
        return;
    FILETIME now;
    GetSystemTimeAsFileTime(&now);
    SetFileTime(file, NULL, NULL, &now);
    CloseHandle(file);
}

int system_list_files(const char *folder, const char *marker, struct dated_files *files) {
    char name[PATH_SIZE];
    wchar_t all[PATH_SIZE];
    WIN32_FIND_DATAW entry;
    if (snprintf(name, sizeof name, "%s/*", folder) >= (int)sizeof name)
        return ENAMETOOLONG;
    HANDLE search = to_wide_path(name, all) ? FindFirstFileW(all, &entry) : INVALID_HANDLE_VALUE;
    if (search == INVALID_HANDLE_VALUE)
        return last_error_number();
    do {
        if (from_wide(entry.cFileName, name) && strstr(name, marker) &&
            !add_dated_file(files, name, join_words(entry.nFileSizeHigh, entry.nFileSizeLow),
                            join_words(entry.ftLastWriteTime.dwHighDateTime, entry.ftLastWriteTime.dwLowDateTime)))
            break;
    } while (FindNextFileW(search, &entry));
    FindClose(search);
    return 0;
}

int system_delete_file(const char *path) {
    wchar_t wide[PATH_SIZE];
    return to_wide_path(path, wide) && DeleteFileW(wide) ? 0 : last_error_number();
}
