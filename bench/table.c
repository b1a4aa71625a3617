#include "bench/table.h"

#include <math.h>
#include <stdio.h>

enum column {
    UNFUSED_US,
    UNFUSED_SPREAD,
    US,
    SPREAD,
    SPEED_UP,
    UNFUSED_LAUNCHES,
    LAUNCHES,
    UNFUSED_MEGABYTES,
    MEGABYTES,
    GIGABYTES_A_SECOND,
    TERAFLOPS_A_SECOND,
    BANDWIDTH_SHARE,
    FLOP_SHARE,
    ERROR,
    OLD_US,
    CHANGE,
    COLUMN_COUNT
};

// People get the columns that have a heading, and programs get all.
static const struct {
    const char *key, *heading, *format;
    int width;
} columns[COLUMN_COUNT] = {
    [UNFUSED_US] = {"unfused_us", "unfused us", "%.2f", 11},
    [UNFUSED_SPREAD] = {"unfused_spread_percent", "spread", "%.0f%%", 6},
    [US] = {"us", "fused us", "%.2f", 11},
    [SPREAD] = {"spread_percent", "spread", "%.0f%%", 6},
    [SPEED_UP] = {"speed_up", "speed-up", "%.2fx", 8},
    [UNFUSED_LAUNCHES] = {"unfused_launches", "launches", "%.0f", 8},
    [LAUNCHES] = {"launches", "fused", "%.0f", 5},
    [UNFUSED_MEGABYTES] = {"unfused_megabytes", "MB moved", "%.2f", 8},
    [MEGABYTES] = {"megabytes", "fused", "%.2f", 8},
    [GIGABYTES_A_SECOND] = {"gigabytes_a_second", NULL, NULL, 0},
    [TERAFLOPS_A_SECOND] = {"teraflops_a_second", NULL, NULL, 0},
    [BANDWIDTH_SHARE] = {"bandwidth_percent", "of GB/s", "%.0f%%", 7},
    [FLOP_SHARE] = {"flop_percent", "of FLOP/s", "%.0f%%", 9},
    [ERROR] = {"error", "error", "%.0e", 6},
    [OLD_US] = {"old_us", "old us", "%.2f", 11},
    [CHANGE] = {"change_percent", "change", "%+.0f%%", 6},
};

static double unless_zero(double value) {
    return value > 0 ? value : NAN;
}

// NaN where a figure does not apply, and everywhere unless the result was right.
static void find_figures(const struct result *result, double figures[COLUMN_COUNT]) {
    double seconds = result->fused.seconds, unfused = unless_zero(result->unfused.seconds);
    double bytes = unless_zero((double)result->fused_bytes), flops = unless_zero(result->flops);
    const double found[COLUMN_COUNT] = {
        [UNFUSED_US] = unfused * 1e6,
        [UNFUSED_SPREAD] = isnan(unfused) ? NAN : 100 * result->unfused.spread,
        [US] = seconds * 1e6,
        [SPREAD] = 100 * result->fused.spread,
        [SPEED_UP] = unfused / seconds,
        [UNFUSED_LAUNCHES] = unless_zero((double)result->unfused.launches),
        [LAUNCHES] = unless_zero((double)result->fused.launches),
        [UNFUSED_MEGABYTES] = unless_zero((double)result->unfused_bytes) / 1e6,
        [MEGABYTES] = bytes / 1e6,
        [GIGABYTES_A_SECOND] = bytes / seconds / 1e9,
        [TERAFLOPS_A_SECOND] = flops / seconds / 1e12,
        [BANDWIDTH_SHARE] = 100 * bytes / seconds / result->ceilings.bytes,
        [FLOP_SHARE] = 100 * flops / seconds / result->ceilings.flops,
        [ERROR] = result->error,
        [OLD_US] = unless_zero(result->old_seconds) * 1e6,
        [CHANGE] = 100 * (seconds / unless_zero(result->old_seconds) - 1),
    };
    for (int c = 0; c < COLUMN_COUNT; c++)
        figures[c] = result->outcome == MEASURED ? found[c] : NAN;
}

static int column_count(const struct table *table) {
    return table->compares ? COLUMN_COUNT : OLD_US;
}

static void add_cell(struct table *table, int column, const char *cell) {
    text_printf(&table->text, table->notation == AS_MARKDOWN ? " %*s |" : " %*s", columns[column].width, cell);
}

static void add_name(struct table *table, const char *name) {
    text_add(&table->text, table->notation == AS_MARKDOWN ? "| " : "");
    size_t start = table->text.length;
    text_add_escaped(&table->text, table->notation, name);
    int padding = (int)max64(0, table->name_width - (int64_t)(table->text.length - start));
    text_printf(&table->text, "%*s%s", padding, "", table->notation == AS_MARKDOWN ? " |" : "");
}

static void add_heading(struct table *table, const sinter_device *device, const struct ceilings *ceilings) {
    struct text *text = &table->text;
    text_printf(text, "%s%s: ", table->devices ? "\n" : "", device->info.name);
    text_add_escaped(text, table->notation, device->identity);
    text_printf(text, ". Ceilings: %.4g GB/s and %.4g TFLOP/s.\n\n", ceilings->bytes / 1e9, ceilings->flops / 1e12);
    add_name(table, "case");
    for (int c = 0; c < column_count(table); c++)
        if (columns[c].heading)
            add_cell(table, c, columns[c].heading);
    text_add(text, "\n");
    if (table->notation != AS_MARKDOWN)
        return;
    text_add(text, "|---|");
    for (int c = 0; c < column_count(table); c++)
        text_add(text, columns[c].heading ? "--:|" : "");
    text_add(text, "\n");
}

void table_add_device(struct table *table, const sinter_device *device, const struct ceilings *ceilings) {
    struct text *text = &table->text;
    if (table->notation == AS_JSON) {
        text_printf(text, "%s\n {\"device\": \"%s\", \"software\": ", table->devices ? "\n ]}," : "{\"devices\": [",
                    device->info.name);
        text_add_quoted(text, AS_JSON, device->identity);
        text_printf(text, ", \"gigabytes_a_second\": %.6g, \"teraflops_a_second\": %.6g, \"results\": [",
                    ceilings->bytes / 1e9, ceilings->flops / 1e12);
    } else if (table->notation != AS_CSV) {
        add_heading(table, device, ceilings);
    } else if (!table->devices) {
        text_add(text, "device,description,case,status");
        for (int c = 0; c < column_count(table); c++)
            text_printf(text, ",%s", columns[c].key);
        text_add(text, ",problem\n");
    }
    table->devices++;
    table->rows = 0;
}

static void row_for_people(struct table *table, const struct result *result, const double *figures) {
    add_name(table, result->name);
    for (int c = 0; result->outcome == MEASURED && c < column_count(table); c++) {
        char cell[32] = "-";
        if (columns[c].heading && isfinite(figures[c]))
            (void)snprintf(cell, sizeof cell, columns[c].format, figures[c]);
        if (columns[c].heading)
            add_cell(table, c, cell);
    }
    if (result->outcome != MEASURED) {
        text_printf(&table->text, " %s: ", outcome_name(result->outcome));
        text_add_escaped(&table->text, table->notation, result->problem);
    }
    text_add(&table->text, "\n");
}

static void row_as_csv(struct table *table, const struct result *result, const double *figures) {
    struct text *text = &table->text;
    text_printf(text, "%s,", result->device->info.name);
    text_add_quoted(text, AS_CSV, result->device->info.description);
    text_add(text, ",");
    text_add_quoted(text, AS_CSV, result->name);
    text_printf(text, ",%s,", outcome_name(result->outcome));
    for (int c = 0; c < column_count(table); c++)
        text_printf(text, isfinite(figures[c]) ? "%.6g," : ",", figures[c]);
    text_add_quoted(text, AS_CSV, result->problem);
    text_add(text, "\n");
}

static void row_as_json(struct table *table, const struct result *result, const double *figures) {
    struct text *text = &table->text;
    text_printf(text, "%s\n  {\"device\": \"%s\", \"case\": ", table->rows ? "," : "", result->device->info.name);
    text_add_quoted(text, AS_JSON, result->name);
    text_printf(text, ", \"status\": \"%s\"", outcome_name(result->outcome));
    for (int c = 0; c < column_count(table); c++)
        if (isfinite(figures[c]))
            text_printf(text, ", \"%s\": %.6g", columns[c].key, figures[c]);
    if (result->outcome != MEASURED) {
        text_add(text, ", \"problem\": ");
        text_add_quoted(text, AS_JSON, result->problem);
    }
    text_add(text, "}");
}

void table_add_result(struct table *table, const struct result *result) {
    double figures[COLUMN_COUNT];
    find_figures(result, figures);
    if (table->notation == AS_JSON)
        row_as_json(table, result, figures);
    else if (table->notation == AS_CSV)
        row_as_csv(table, result, figures);
    else
        row_for_people(table, result, figures);
    table->rows++;
}

void table_end(struct table *table) {
    if (table->notation == AS_JSON)
        text_add(&table->text, table->devices ? "\n ]}\n]}\n" : "{\"devices\": []}\n");
}
