// Learns the layout of each of the host's tables of functions, by having the host use a decoy.
#ifndef SINTER_MEASURE_H
#define SINTER_MEASURE_H

#include "base/base.h"

// Sets host_tables. Fails if a table matches no row of table_layouts.
sinter_status measure_tables(void);

#endif
