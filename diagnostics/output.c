#include "diagnostics/output.h"

#include "base/os.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// Such as ".json", or "".
static const char *ending_of(const char *path) {
    const char *name = path;
    for (const char *at = path; *at; at++)
        name = strchr(BY_SYSTEM("/", "/\\"), *at) ? at + 1 : name;
    const char *dot = strrchr(name, '.');
    return dot && dot != name ? dot : name + strlen(name);
}

// After the first try, the process's id goes before the ending. Containers may share an id, hence further tries.
static void name_file(const char *setting, int tries, struct text *path) {
    const char *ending = ending_of(setting);
    text_clear(path);
    text_add_bytes(path, setting, (size_t)(ending - setting));
    if (tries)
        text_printf(path, tries == 1 ? ".%ld" : ".%ld-%d", os_process_id(), tries);
    text_add(path, ending);
}

static int open_file(const char *variable, const char *setting) {
    struct text path = {0};
    int file = -1, tries = 0;
    do {
        name_file(setting, tries++, &path);
        errno = ENOMEM;
        file = path.failed ? -1 : os_claim_file(path.data);
    } while (file < 0 && errno == EWOULDBLOCK);
    if (file < 0)
        log_always("%s: cannot write %s: %s", variable, path.failed ? setting : path.data, strerror(errno));
    else if (tries > 1)
        log_always("%s: %s is taken, so this process writes %s", variable, setting, path.data);
    text_free(&path);
    return file;
}

struct output output_on_stderr(const char *variable) {
    return (struct output){variable, switch_is_on(variable, false), .file = STDERR_FILENO};
}

struct output output_open(const char *variable) {
    const char *setting = os_variable(variable);
    if (!setting || read_setting(variable) != SETTING_OTHER)
        return output_on_stderr(variable);
    const char *ending = ending_of(setting);
    int file = open_file(variable, setting);
    return (struct output){variable, .wanted = file >= 0, .owns_file = file >= 0, .file = file,
                           .notation = strcmp(ending, ".json") == 0  ? AS_JSON
                                       : strcmp(ending, ".dot") == 0 ? AS_DOT
                                                                     : AS_TEXT};
}

// Nothing follows a gap, which would hide it.
void output_deliver(struct output *output, struct text *text) {
    if (output->wanted && !output->failed && (text->failed || !os_write(output->file, text->data, text->length))) {
        log_always("%s: the report is incomplete: %s", output->variable, strerror(text->failed ? ENOMEM : errno));
        output->failed = true;
    }
    text_free(text);
}

void output_close(struct output *output) {
    if (output->owns_file && close(output->file) != 0)
        log_always("%s: the report is incomplete: %s", output->variable, strerror(errno));
    *output = (struct output){0};
}
