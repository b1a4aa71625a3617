// What `sinter tune` prints about each contest: a table for people, or JSON.
#ifndef SINTER_BENCH_STANDINGS_H
#define SINTER_BENCH_STANDINGS_H

#include "base/escape.h"
#include "bench/contest.h"

// The text may be printed and cleared after any call.
struct standings {
    bool json;
    struct text text;
    int problem_width, devices, rows;
};

// `path` is the file of its winners.
void standings_add_device(struct standings *standings, const sinter_device *device, const char *path);
void standings_add_contest(struct standings *standings, const struct contest *contest);
void standings_end(struct standings *standings);

#endif
