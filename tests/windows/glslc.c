// Stands in for the Vulkan SDK's glslc.exe under Wine, by passing its work to Linux's glslc.
// Wine starts a Linux program but gives no handle to it, so the streams and the status go through files.
// GLSLC_FOLDER, a Linux path without blanks, is where.
#include <fcntl.h>
#include <io.h>
#include <process.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

enum { ROOM = 1024, PAUSE_MS = 5, LONGEST_WAIT_MS = 120000 };

static char stem[ROOM];

static const char *file_named(const char *ending) {
    static char path[2 * ROOM];
    (void)snprintf(path, sizeof path, "%s.%s", stem, ending);
    return path;
}

static void copy(FILE *from, FILE *to) {
    char piece[16384];
    for (size_t size; from && to && (size = fread(piece, 1, sizeof piece, from));)
        (void)fwrite(piece, 1, size, to);
}

static void relay(const char *ending, FILE *to) {
    FILE *from = fopen(file_named(ending), "rb");
    copy(from, to);
    if (from)
        (void)fclose(from);
    (void)remove(file_named(ending));
}

int main(int count, char **words) {
    const char *folder = getenv("GLSLC_FOLDER");
    if (!folder || count < 2)
        return 2;
    (void)snprintf(stem, sizeof stem, "%s/%d", folder, _getpid());
    // As the real one does, it ends the lines of its version with CR LF.
    _setmode(_fileno(stdin), _O_BINARY);
    _setmode(_fileno(stdout), strcmp(words[1], "--version") == 0 ? _O_TEXT : _O_BINARY);
    FILE *input = fopen(file_named("in"), "wb");
    copy(stdin, input);
    if (!input || fclose(input) != 0)
        return 2;

    char line[4 * ROOM] = "sh -c \"glslc $@ <$0.in >$0.out 2>$0.err && touch $0.ok; rm $0.in\" ";
    strncat(line, stem, ROOM);
    for (int i = 1; i < count; i++)
        (void)snprintf(line + strlen(line), sizeof line - strlen(line), " %s", words[i]);
    PROCESS_INFORMATION child;
    if (!CreateProcessA("/bin/sh", line, NULL, NULL, FALSE, 0, NULL, NULL, &(STARTUPINFOA){.cb = sizeof(STARTUPINFOA)},
                        &child))
        return 2;
    for (int waited = 0; waited < LONGEST_WAIT_MS && _access(file_named("in"), 0) == 0; waited += PAUSE_MS)
        Sleep(PAUSE_MS);
    relay("out", stdout);
    relay("err", stderr);
    return remove(file_named("ok")) != 0;
}
