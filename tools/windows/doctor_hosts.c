// The command starts no programs on Windows, and so knows no kinds of them.
#include "tools/doctor_hosts.h"

const struct host_kind *host_named(const char *name) {
    (void)name;
    return NULL;
}

sinter_status examine_program(struct report *report, char *program, const struct host_kind *kind) {
    (void)report, (void)kind;
    return FAIL(SINTER_UNSUPPORTED, "cannot try %s: " NO_PROGRAMS_ON_WINDOWS, program);
}
