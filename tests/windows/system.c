// base/windows/, and the rest of what differs there. It writes in the current directory, and runs itself as a child.
#include "backend/disk_cache.h"
#include "base/locate.h"
#include "base/pages.h"
#include "base/process.h"
#include "base/windows/win32.h"
#include "harness/pattern.h"
#include "tests/check.h"

#include <errno.h>
#include <fcntl.h>
#include <io.h>
#include <locale.h>
#include <stdlib.h>

// No one code page has all of these.
#define FOREIGN "Zo\xc3\xab \xe6\xa8\xa1\xe5\x9e\x8b \xf0\x9f\x94\xa5"
#define WIDE_FOREIGN L"Zo\u00eb \u6a21\u578b \U0001f525"

static bool exists(const wchar_t *path) {
    return GetFileAttributesW(path) != INVALID_FILE_ATTRIBUTES;
}

static bool put(const char *path, const char *text) {
    return os_replace_file(path, &(struct blob){(void *)text, strlen(text)}, 1);
}

static bool take(struct blob *blob, const char *text) {
    bool same = blob->size == strlen(text) && strcmp(blob->data, text) == 0;
    free(blob->data);
    return same;
}

static bool has(const char *path, const char *text) {
    struct blob blob;
    return os_read_file(path, &blob) && take(&blob, text);
}

static void the_cache_is_in_local_app_data(void) {
    char path[PATH_SIZE];
    struct blob binary;
    SetEnvironmentVariableW(L"SINTER_CACHE_DIR", NULL);
    SetEnvironmentVariableW(L"LOCALAPPDATA", L"local " WIDE_FOREIGN);
    CHECK(disk_cache_directory(path) && strcmp(path, "local " FOREIGN "\\sinter") == 0);
    CHECK(disk_cache_write("card", "source", &(struct blob){"a\r\n\x1a\nb", 6}));
    CHECK(exists(L"local " WIDE_FOREIGN L"\\sinter"));
    CHECK(disk_cache_read("card", "source", &binary) && binary.size == 6);
    bool same = memcmp(binary.data, "a\r\n\x1a\nb", 6) == 0;
    free(binary.data);
    CHECK(same && !disk_cache_read("card", "other source", &binary));
    CHECK(disk_cache_trim(INT64_MAX).files == 1 && disk_cache_trim(0).files == 0);
    CHECK(!disk_cache_read("card", "source", &binary));
}

static void paths_may_be_long(void) {
    char path[PATH_SIZE];
    size_t length = (size_t)snprintf(path, sizeof path, "%0200d/%0200d\\" FOREIGN, 1, 2);
    CHECK(os_make_directories(path));
    (void)snprintf(path + length, sizeof path - length, "/file");
    CHECK(put(path, "first") && put(path, "second") && has(path, "second"));
    CHECK(!os_make_directories(path) && errno == ENOTDIR);

    // Wine takes a long path without the mark too, so the mark is checked by itself.
    wchar_t wide[PATH_SIZE];
    (void)snprintf(path, sizeof path, "c:/%0300d", 3);
    CHECK(to_wide_path(path, wide) && wcsncmp(wide, L"\\\\?\\c:\\000", 10) == 0 && wcslen(wide) == 307);
    (void)snprintf(path, sizeof path, "//host/share/%0300d", 3);
    CHECK(to_wide_path(path, wide) && wcsncmp(wide, L"\\\\?\\UNC\\host\\share\\000", 22) == 0 && wcslen(wide) == 319);
    CHECK(!put("not UTF-8 \xff", "") && !put("missing/file", "") && errno == ENOENT);
}

static void the_least_recently_touched_are_trimmed(void) {
    const char *const names[] = {"trim/a.entry", "trim/" FOREIGN ".entry", "trim/c.entry", "trim/other"};
    CHECK(os_trim_directory("trim", ".entry", 0).error == 0 && os_make_directories("trim"));
    for (int i = 0; i < COUNT_OF(names); i++, os_pause(30000))
        CHECK(put(names[i], "1234"));
    os_touch(names[0]);
    struct directory_usage left = os_trim_directory("trim", ".entry", 8);
    CHECK(left.files == 2 && left.bytes == 8 && !left.error);
    CHECK(is_file(names[0]) && !is_file(names[1]) && is_file(names[2]) && is_file(names[3]));
}

static void a_report_has_one_writer(void) {
    int file = os_claim_file(FOREIGN ".json");
    CHECK(file >= 0 && os_claim_file(FOREIGN ".json") < 0 && errno == EWOULDBLOCK);
    os_pause(30000);
    CHECK(os_write(file, "a\nb", 3) && _close(file) == 0 && has(FOREIGN ".json", "a\nb"));
    CHECK(os_claim_file(FOREIGN ".json") < 0 && errno == EWOULDBLOCK);
}

static void numbers_ignore_the_locale(void) {
    char theirs[16];
    struct text ours = {0};
    CHECK(setlocale(LC_ALL, "German_Germany.1252"));
    text_printf(&ours, "%.1f %zu %lld", 1.5, (size_t)1 << 40, -(1LL << 40));
    (void)snprintf(theirs, sizeof theirs, "%.1f", 1.5);
    (void)setlocale(LC_ALL, "C");
    CHECK(take(&(struct blob){ours.data, ours.length}, "1.5 1099511627776 -1099511627776"));
    CHECK(strcmp(theirs, "1,5") == 0 && _configthreadlocale(0) == _DISABLE_PER_THREAD_LOCALE);
}

static DWORD state_at(const char *address) {
    MEMORY_BASIC_INFORMATION about = {0};
    VirtualQuery(address, &about, sizeof about);
    return about.State;
}

static void pages_take_memory_only_where_opened(void) {
    const size_t size = (size_t)9 << 30, far_in = (size_t)5 << 30;
    char *start = pages_reserve(size);
    CHECK(start && pages_open(start + far_in - 1, 2));
    start[far_in - 1] = start[far_in] = 1;
    CHECK(state_at(start) == MEM_RESERVE && state_at(start + far_in) == MEM_COMMIT);
    pages_close(start, size);
    CHECK(state_at(start + far_in) == MEM_RESERVE && pages_open(start + far_in, 1) && start[far_in] == 0);
    pages_release(start, size);
    CHECK(state_at(start) == MEM_FREE);
}

static int act_as_child(int count, wchar_t **words) {
    char text[PATH_SIZE];
    _setmode(_fileno(stdin), _O_BINARY);
    _setmode(_fileno(stdout), _O_BINARY);
    if (wcscmp(words[1], L"crash") == 0)
        ExitProcess(EXCEPTION_ACCESS_VIOLATION);
    if (wcscmp(words[1], L"fail") == 0)
        return fputs("a complaint", stderr) >= 0;
    for (int i = 2; i < count && from_wide(words[i], text); i++)
        printf("[%s]", text);
    for (int letter; (letter = getchar()) != EOF;)
        putchar(letter);
    return 0;
}

static void programs_come_from_the_path_alone(void) {
    char folder[PATH_SIZE];
    wchar_t own[PATH_SIZE], wide[PATH_SIZE];
    struct blob output;
    CHECK(GetModuleFileNameW(NULL, own, PATH_SIZE) && CopyFileW(own, L"here.exe", FALSE));
    CHECK(os_make_directories("bin " FOREIGN) && CopyFileW(own, L"bin " WIDE_FOREIGN L"\\child.exe", FALSE));
    CHECK(to_wide_path("bin " FOREIGN, wide) && from_wide(wide, folder));
    (void)swprintf(own, PATH_SIZE, L".;;\"%ls\"", wide);
    SetEnvironmentVariableW(L"PATH", own);
    CHECK(os_run((const char *[]){"here", "echo", NULL}, "x", &output) == SINTER_UNAVAILABLE);
    CHECK(error_mentions("cannot run here: "));

    const char *const awkward[] = {"child", "echo", "", "a b", "\"", "c\\\\\"d\\e", "f\\", (FOREIGN), "%PATH%&", NULL};
    CHECK(os_run(awkward, "\r\n\x1a\n", &output) == SINTER_OK);
    CHECK(take(&output, "[][a b][\"][c\\\\\"d\\e][f\\][" FOREIGN "][%PATH%&]\r\n\x1a\n"));
    CHECK(os_run((const char *[]){"child", "fail", NULL}, "", &output) == SINTER_UNSUPPORTED);
    CHECK(error_mentions("child failed: a complaint"));
    CHECK(os_run((const char *[]){"child", "crash", NULL}, "", &output) == SINTER_UNAVAILABLE);
    CHECK(error_mentions("0xc0000005"));

    char path[PATH_SIZE];
    CHECK(os_locate(folder, "{none,.,other}", "child.exe", true, path) && is_file(path));
    CHECK(!os_locate(".", ".", "here.exe", true, path) && !os_locate(folder, ".", "none.exe", true, path));
}

static int finds(const char *wanted, const char *text) {
    struct pattern *pattern;
    if (pattern_compile(wanted, &pattern) != SINTER_OK)
        return -1;
    bool found = pattern_is_in(pattern, text);
    pattern_free(pattern);
    return found;
}

static void patterns_are_text_with_gaps(void) {
    CHECK(finds("Q4_K.*n=1,", "type=q4_K,m=16,n=1,k=256") == 1 && finds("", "") == 1 && finds(".*a.*", "a") == 1);
    CHECK(finds("n=1.*m=", "m=16,n=1") == 0 && finds("aa.*aa", "aaa") == 0);
    CHECK(finds("a|b", "a") == -1 && error_mentions("'|'"));
}

int wmain(int count, wchar_t **words) {
    if (count > 1)
        return act_as_child(count, words);
    RUN(the_cache_is_in_local_app_data());
    RUN(paths_may_be_long());
    RUN(the_least_recently_touched_are_trimmed());
    RUN(a_report_has_one_writer());
    RUN(numbers_ignore_the_locale());
    RUN(pages_take_memory_only_where_opened());
    RUN(programs_come_from_the_path_alone());
    RUN(patterns_are_text_with_gaps());
    return finish_tests();
}
