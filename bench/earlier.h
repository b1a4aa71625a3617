// The times in a file that `sinter bench --json` wrote.
#ifndef SINTER_BENCH_EARLIER_H
#define SINTER_BENCH_EARLIER_H

#include "harness/scene.h"

struct earlier_run {
    struct earlier_time {
        char device[SCENE_NAME_SIZE], name[SCENE_NAME_SIZE];
        double seconds;
    } * times; // the caller frees them, even on failure
    int count, capacity;
};

sinter_status earlier_run_read(struct earlier_run *run, const char *path);
// Zero if it has no such time.
double earlier_seconds(const struct earlier_run *run, const char *device, const char *name);

#endif
