// The best rates that a device reaches on plain, large work, against which the cases are set.
#ifndef SINTER_BENCH_CEILINGS_H
#define SINTER_BENCH_CEILINGS_H

#include "base/base.h"

// For each second.
struct ceilings {
    double bytes; // the better of the driver's copy and a streaming read
    double flops; // the best of Sinter's own large products, which is below the maker's peak
};

sinter_status measure_ceilings(sinter_device *device, struct ceilings *ceilings);

#endif
