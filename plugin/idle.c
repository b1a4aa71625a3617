#include "plugin/idle.h"

#include "base/os.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void leave(const char *name, char *text) {
    const char *folder = os_variable(IDLE_VARIABLE);
    char path[PATH_SIZE];
    if (folder && folder[0] && snprintf(path, sizeof path, "%s/%s", folder, name) < PATH_SIZE)
        (void)os_replace_file(path, &(struct blob){text, strlen(text)}, 1);
}

void idle_because(const char *format, ...) {
    char reason[2 * MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    leave(IDLE_REASON, reason);
}

void idle_no_more(void) {
    static atomic_bool said;
    if (!said && !atomic_exchange(&said, true))
        leave(IDLE_ENDED, "");
}
