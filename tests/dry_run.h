// Devices that plan as a given card would, and run nothing.
#ifndef SINTER_DRY_RUN_H
#define SINTER_DRY_RUN_H

#include "backend/driver.h"
#include "harness/scene.h"

struct card {
    const char *name;
    const struct driver *driver;
    struct target target;
};
enum { MAX_CARDS = 16 };
// Returns how many there are. Those of a back end that the build left out are missing.
int list_cards(struct card cards[MAX_CARDS]);

// The kernel that a launch of such a device would run.
struct dry_kernel {
    struct hash hash;
    char source[];
};

// Is given each plan in place of running it.
typedef sinter_status plan_visitor(sinter_device *device, struct plan *plan);
// There is one such device, which forgets its plans when it becomes another card.
sinter_device *dry_device(const struct card *card, plan_visitor *visit);
// Plans the scene. With `raw`, no weights are packed.
sinter_status dry_run(sinter_device *device, const struct scene *scene, bool fusion, bool raw);
// True if an SM holds as many of its blocks as the launch counts on.
bool blocks_fit(const struct target *target, const struct launch *launch);

#endif
