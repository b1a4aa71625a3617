// Groups that are one routine.
#include "cpu/job.h"

void run_routine(struct job *job) {
    (void)job;
}
