// Writes results as they come: as aligned text, Markdown, CSV or JSON.
#ifndef SINTER_BENCH_TABLE_H
#define SINTER_BENCH_TABLE_H

#include "base/escape.h"
#include "bench/measure.h"

struct table {
    enum notation notation;
    bool compares; // with an earlier run
    int name_width;
    int devices, rows; // so far; rows are those of the latest device
    struct text text;  // for the caller to print and clear
};

void table_add_device(struct table *table, const sinter_device *device, const struct ceilings *ceilings);
void table_add_result(struct table *table, const struct result *result);
void table_end(struct table *table);

#endif
