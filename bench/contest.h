// Checks and times each configuration of one problem, to find one that beats the default.
#ifndef SINTER_BENCH_CONTEST_H
#define SINTER_BENCH_CONTEST_H

#include "bench/measure.h"

enum { SPLIT_CHOICES = 4, MAX_CONTENDERS = SPLIT_CHOICES * MAX_CANDIDATES + 1 };

struct contender {
    struct config_choice rule; // that selects it. ANY splits leaves those to the planner
    int splits;                // that its launch has
    struct timing timing;
    char fault[MESSAGE_SIZE]; // why it is out: it is wrong, or cannot be compiled or run. Else empty
};

struct contest {
    // Set by the caller. `cpu` finds the expected results of large problems, and `time` is usually repeated_time.
    sinter_device *device, *cpu;
    sinter_status (*time)(struct repeated_trial *run, double seconds, struct timing *timing);

    struct problem problem;
    enum outcome outcome;
    char reason[MESSAGE_SIZE];                   // unless it was measured
    struct contender contenders[MAX_CONTENDERS]; // the first is the default
    int count, winner;
};

// The device's own rules play no part, and its target is left as it was. No other thread may be using it.
void contest_run(struct contest *contest, struct problem problem);
// Saves the winner, or drops an earlier one if the default won. Does nothing unless the contest was measured.
sinter_status contest_save(const struct contest *contest);

#endif
