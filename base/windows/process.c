#include "base/process.h"
#include "base/windows/win32.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// The streams are temporary files, so neither side can wait for the other.
enum { INPUT_STREAM, OUTPUT_STREAM, ERROR_STREAM, STREAMS };

// Windows itself would try the current directory first, where a downloaded model may have company.
static bool find_program(const char *name, wchar_t program[PATH_SIZE]) {
    for (const char *entry = os_variable("PATH"); entry && *entry; entry += *entry == ';') {
        char path[PATH_SIZE];
        int length = (int)strcspn(entry, ";"), quote = length > 1 && entry[0] == '"';
        if (snprintf(path, sizeof path, "%.*s\\%s.exe", length - 2 * quote, entry + quote, name) < PATH_SIZE &&
            is_absolute(path) && is_file(path))
            return to_wide_path(path, program);
        entry += length;
    }
    SetLastError(ERROR_FILE_NOT_FOUND);
    return false;
}

// As the C library will split it: backslashes are doubled only before a quote.
static bool join_arguments(const char *const *arguments, wchar_t line[PATH_SIZE]) {
    struct text text = {0};
    for (int i = 0; arguments[i]; i++) {
        text_add(&text, i ? " \"" : "\"");
        for (const char *at = arguments[i]; *at; at++) {
            char after = at[strspn(at, "\\")];
            text_add(&text, *at == '"' || (*at == '\\' && (after == '"' || !after)) ? "\\" : "");
            text_add_bytes(&text, at, 1);
        }
        text_add(&text, "\"");
    }
    bool joined = !text.failed && to_wide(text.data, line);
    text_free(&text);
    return joined;
}

// NULL if it fails.
static HANDLE open_stream(void) {
    wchar_t folder[MAX_PATH + 1], path[MAX_PATH + 1];
    SECURITY_ATTRIBUTES inherited = {sizeof inherited, NULL, TRUE};
    if (!GetTempPathW(COUNT_OF(folder), folder) || !GetTempFileNameW(folder, L"snt", 0, path))
        return NULL;
    HANDLE file = CreateFileW(path, GENERIC_READ | GENERIC_WRITE, FILE_SHARE_READ | FILE_SHARE_DELETE, &inherited,
                              OPEN_EXISTING, FILE_ATTRIBUTE_TEMPORARY | FILE_FLAG_DELETE_ON_CLOSE, NULL);
    return file == INVALID_HANDLE_VALUE ? NULL : file;
}

// The child gets none of the host's other handles, and a hidden console of its own, which Ctrl-C does not reach.
static DWORD start(const char *const *arguments, HANDLE streams[STREAMS], PROCESS_INFORMATION *child) {
    wchar_t program[PATH_SIZE], line[PATH_SIZE];
    void *room[32];
    SIZE_T size = sizeof room;
    STARTUPINFOEXW options = {{.cb = sizeof options,
                               .dwFlags = STARTF_USESTDHANDLES,
                               .hStdInput = streams[INPUT_STREAM],
                               .hStdOutput = streams[OUTPUT_STREAM],
                               .hStdError = streams[ERROR_STREAM]},
                              (LPPROC_THREAD_ATTRIBUTE_LIST)room};
    if (!find_program(arguments[0], program) ||
        !InitializeProcThreadAttributeList(options.lpAttributeList, 1, 0, &size))
        return GetLastError();
    bool lowered = GetThreadPriority(GetCurrentThread()) < THREAD_PRIORITY_NORMAL;
    DWORD flags = EXTENDED_STARTUPINFO_PRESENT | CREATE_NO_WINDOW | (lowered ? BELOW_NORMAL_PRIORITY_CLASS : 0);
    SetLastError(ERROR_NOT_ENOUGH_MEMORY);
    bool started = join_arguments(arguments, line) &&
                   UpdateProcThreadAttribute(options.lpAttributeList, 0, PROC_THREAD_ATTRIBUTE_HANDLE_LIST,
                                             (void *)streams, STREAMS * sizeof(HANDLE), NULL, NULL) &&
                   CreateProcessW(program, line, NULL, NULL, TRUE, flags, NULL, NULL, &options.StartupInfo, child);
    DWORD error = started ? ERROR_SUCCESS : GetLastError();
    DeleteProcThreadAttributeList(options.lpAttributeList);
    return error;
}

// Statuses from here up are the system's, for a crash.
#define FIRST_CRASH 0xc0000000

static sinter_status conclude(const char *name, HANDLE streams[STREAMS], DWORD ending, struct blob *output) {
    struct blob result;
    if (ending >= FIRST_CRASH)
        return FAIL(SINTER_UNAVAILABLE, "%s was ended by exception 0x%lx", name, ending);
    if (!read_whole_file(streams[ending ? ERROR_STREAM : OUTPUT_STREAM], &result))
        return FAIL(SINTER_NO_MEMORY, "cannot read the output of %s", name);
    if (!ending && result.size) {
        *output = result;
        return SINTER_OK;
    }
    set_message("%s failed: %s", name, (const char *)result.data);
    free(result.data);
    return SINTER_UNSUPPORTED;
}

static sinter_status run_once(const char *const *arguments, const char *input, struct blob *output) {
    HANDLE streams[STREAMS] = {0};
    PROCESS_INFORMATION child = {0};
    int opened = 0;
    while (opened < STREAMS && (streams[opened] = open_stream()))
        opened++;
    bool ready = opened == STREAMS && write_to_file(streams[INPUT_STREAM], input, strlen(input)) &&
                 SetFilePointer(streams[INPUT_STREAM], 0, NULL, FILE_BEGIN) == 0;
    DWORD error = ready ? start(arguments, streams, &child) : GetLastError();
    sinter_status status = SINTER_UNAVAILABLE;
    if (child.hProcess) {
        WaitForSingleObject(child.hProcess, INFINITE);
        DWORD ending = FIRST_CRASH;
        GetExitCodeProcess(child.hProcess, &ending);
        CloseHandle(child.hThread);
        CloseHandle(child.hProcess);
        status = conclude(arguments[0], streams, ending, output);
    } else {
        explain_error(ready ? "cannot run" : "cannot write a temporary file for", arguments[0], error);
    }
    while (opened > 0)
        CloseHandle(streams[--opened]);
    return status;
}

// A child that dies as it starts is reported as one that could not start, so that has a second try too.
sinter_status os_run(const char *const *arguments, const char *input, struct blob *output) {
    *output = (struct blob){0};
    sinter_status status = run_once(arguments, input, output);
    return status == SINTER_UNAVAILABLE ? run_once(arguments, input, output) : status;
}
