// An op can keep its name and change its result. So a host of an untested version has its own CPU back end answer
// the samples, and keeps any op on which it disagrees with Sinter's reference.
#ifndef SINTER_AUDIT_H
#define SINTER_AUDIT_H

#include "plugin/host.h"

// Returns at once if the version is tested or the verdict is known. Otherwise it waits for a later call if the host has
// no CPU back end yet.
void audit_host(void);
// Fails if the host means something else by this op.
sinter_status audit_permits(const struct host_tensor *op);

#endif
