// Launches for routines.
#include "kernels/generate.h"

sinter_status generate_routine(const struct target *target, const struct group *group, struct launch_sink *sink) {
    (void)target, (void)group, (void)sink;
    return FAIL(SINTER_UNSUPPORTED, "no kernel does this kind of work");
}
