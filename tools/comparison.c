#include "tools/comparison.h"

#include "tools/report.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Two right devices differ by how they round the inputs of products, which gives about a tenth of this.
#define MOST_DIVERGENCE 0.03

enum { COLUMNS = 4, CELL_SIZE = FACT_SIZE };
struct row {
    char cells[COLUMNS][CELL_SIZE];
};

sinter_status comparison_add_rate(struct comparison *comparison, const char *test, enum side side, double rate) {
    int index = 0;
    while (index < comparison->test_count && strcmp(comparison->tests[index].name, test) != 0)
        index++;
    if (index == comparison->test_count) {
        TRY(reserve(&comparison->tests, &comparison->test_capacity, index, sizeof *comparison->tests));
        comparison->tests[comparison->test_count++] = (struct timed_test){0};
        (void)snprintf(comparison->tests[index].name, sizeof comparison->tests->name, "%s", test);
    }
    struct samples *samples = &comparison->tests[index].sides[side];
    TRY(reserve(&samples->rates, &samples->capacity, samples->count, sizeof rate));
    int at = samples->count++;
    for (; at > 0 && samples->rates[at - 1] > rate; at--)
        samples->rates[at] = samples->rates[at - 1];
    samples->rates[at] = rate;
    return SINTER_OK;
}

bool comparison_agrees(const struct comparison *comparison) {
    for (int i = 0; i < comparison->agreement_count; i++)
        if (!(comparison->agreements[i].divergence <= MOST_DIVERGENCE))
            return false;
    return true;
}

static double median(const struct samples *samples) {
    return samples->count ? (samples->rates[(samples->count - 1) / 2] + samples->rates[samples->count / 2]) / 2 : 0;
}

static const struct samples *hosts_best(const struct timed_test *test) {
    return &test->sides[median(&test->sides[HOST_PLAIN]) > median(&test->sides[HOST_FLASH]) ? HOST_PLAIN : HOST_FLASH];
}

static double speed_up(const struct timed_test *test) {
    return median(&test->sides[OURS]) / median(hosts_best(test));
}

static void report_samples(struct report *report, const char *key, const struct samples *samples) {
    if (!samples->count)
        return;
    report_open(report, key);
    report_real(report, "median", median(samples));
    report_real(report, "least", samples->rates[0]);
    report_real(report, "most", samples->rates[samples->count - 1]);
    report_number(report, "runs", samples->count);
    report_close(report);
}

static void report_memory(struct report *report, const char *key, const int64_t mib[SIDE_COUNT]) {
    report_open(report, key);
    if (mib[HOST_FLASH])
        report_number(report, "host", mib[HOST_FLASH]);
    if (mib[OURS])
        report_number(report, "sinter", mib[OURS]);
    report_close(report);
}

struct fact {
    const char *key, *label, *value;
};

static void print_json(const struct comparison *comparison, const struct fact *facts, int fact_count) {
    struct report *report = &(struct report){.json = true};
    report_begin(report);
    for (int i = 0; i < fact_count; i++)
        report_text(report, facts[i].key, facts[i].value);
    report_lines(report, "left_to_host", text_string(&comparison->declined));
    report_open(report, "predictions");
    report_flag(report, "checked", comparison->agreement_count);
    if (comparison->agreement_count)
        report_flag(report, "agree", comparison_agrees(comparison));
    for (int i = 0; i < comparison->agreement_count; i++) {
        report_open(report, comparison->agreements[i].name);
        report_real(report, "kl_divergence", comparison->agreements[i].divergence);
        report_real(report, "same_top_percent", comparison->agreements[i].same_choice);
        report_close(report);
    }
    report_close(report);
    report_open(report, "tokens_per_second");
    for (int i = 0; i < comparison->test_count; i++) {
        const struct timed_test *test = &comparison->tests[i];
        report_open(report, test->name);
        report_samples(report, "host", hosts_best(test));
        report_samples(report, "sinter", &test->sides[OURS]);
        report_flag(report, "host_flash_attention", hosts_best(test) == &test->sides[HOST_FLASH]);
        report_real(report, "speed_up", speed_up(test));
        report_close(report);
    }
    report_close(report);
    report_memory(report, "peak_ram_mib", comparison->host_mib);
    report_memory(report, "gpu_memory_mib", comparison->device_mib);
    report_end(report);
}

static void begin_line(struct text *text, enum notation notation, const char *label) {
    text_printf(text, notation == AS_MARKDOWN ? "- %s: " : "%s: ", label);
}

static void add_findings(struct text *text, enum notation notation, const struct comparison *comparison) {
    begin_line(text, notation, "Predictions");
    text_add(text, !comparison->agreement_count ? "not checked" : comparison_agrees(comparison) ? "agree" : "DIFFER");
    for (int i = 0; i < comparison->agreement_count; i++) {
        const struct agreement *found = &comparison->agreements[i];
        text_printf(text, "; %s: KL divergence %.2g (limit %g), same top token %.0f%%", found->name, found->divergence,
                    MOST_DIVERGENCE, found->same_choice);
    }
    text_add(text, "\n");
    const char *rest = comparison->declined.length ? text_string(&comparison->declined) : "nothing\n";
    while (*rest) {
        char line[MESSAGE_SIZE];
        int length = (int)strcspn(rest, "\n");
        (void)snprintf(line, sizeof line, "%.*s", length, rest);
        begin_line(text, notation, "Left to the host");
        text_add_escaped(text, notation, line);
        text_add(text, "\n");
        rest += length + 1;
    }
}

static void spell_samples(char cell[CELL_SIZE], const struct samples *samples) {
    if (samples->count)
        (void)snprintf(cell, CELL_SIZE, "%.1f (%.1f to %.1f)", median(samples), samples->rates[0],
                       samples->rates[samples->count - 1]);
}

static struct row test_row(const struct timed_test *test) {
    struct row row = {0};
    (void)snprintf(row.cells[0], CELL_SIZE, "%s, tokens/s", test->name);
    spell_samples(row.cells[1], hosts_best(test));
    spell_samples(row.cells[2], &test->sides[OURS]);
    if (hosts_best(test)->count && test->sides[OURS].count)
        (void)snprintf(row.cells[3], CELL_SIZE, "%.2f", speed_up(test));
    return row;
}

static struct row memory_row(const char *name, const int64_t mib[SIDE_COUNT]) {
    struct row row = {0};
    (void)snprintf(row.cells[0], CELL_SIZE, "%s", name);
    for (int i = 0; i < 2; i++)
        if (mib[i ? OURS : HOST_FLASH])
            (void)snprintf(row.cells[1 + i], CELL_SIZE, "%" PRId64, mib[i ? OURS : HOST_FLASH]);
    return row;
}

static void add_rows(struct text *text, enum notation notation, const struct row *rows, int count) {
    int widths[COLUMNS] = {0};
    for (int r = 0; r < count; r++)
        for (int c = 0; c < COLUMNS; c++)
            widths[c] = (int)max64(widths[c], (int64_t)strlen(rows[r].cells[c]));
    for (int r = 0; r < count; r++) {
        for (int c = 0; c < COLUMNS; c++) {
            const char *cell = rows[r].cells[c];
            int padding = widths[c] - (int)strlen(cell);
            if (notation == AS_MARKDOWN)
                text_add(text, c ? " | " : "| ");
            else if (c && (cell[0] || c + 1 < COLUMNS))
                text_printf(text, "%*s", padding + 3, "");
            text_add_escaped(text, notation, cell);
            if (notation != AS_MARKDOWN && !c)
                text_printf(text, "%*s", padding, "");
        }
        text_add(text, notation != AS_MARKDOWN ? "\n" : r ? " |\n" : " |\n|---|--:|--:|--:|\n");
    }
}

static sinter_status add_table(struct text *text, enum notation notation, const struct comparison *comparison) {
    struct row *rows = allocate((size_t)comparison->test_count + 3, sizeof *rows);
    if (!rows)
        return SINTER_NO_MEMORY;
    int count = 1;
    rows[0] = (struct row){{"Median (range)", "", "", "Speed-up"}};
    memcpy(rows[0].cells[1], comparison->host_devices, FACT_SIZE);
    memcpy(rows[0].cells[2], comparison->our_devices, FACT_SIZE);
    for (int i = 0; i < comparison->test_count; i++)
        rows[count++] = test_row(&comparison->tests[i]);
    rows[count++] = memory_row("Peak RAM, MiB", comparison->host_mib);
    if (comparison->device_mib[HOST_FLASH] || comparison->device_mib[OURS])
        rows[count++] = memory_row("GPU memory in use, MiB", comparison->device_mib);
    text_add(text, "\n");
    add_rows(text, notation, rows, count);
    free(rows);
    return SINTER_OK;
}

sinter_status comparison_print(const struct comparison *comparison, enum notation notation) {
    const struct fact facts[] = {{"model", "Model", comparison->model},
                                 {"model_type", "Type", comparison->model_type},
                                 {"sinter", "Sinter", sinter_version()},
                                 {"llama_cpp", "llama.cpp", comparison->build},
                                 {"ggml", "ggml", comparison->ggml},
                                 {"flags", "Flags", text_string(&comparison->flags)},
                                 {"cpu", "CPU", comparison->cpu},
                                 {"threads", "Threads", comparison->threads},
                                 {"host_cpu_features", "The host's CPU back end has", comparison->cpu_features},
                                 {"gpus", "GPUs", comparison->gpus},
                                 {"sinter_devices", "Sinter runs on", comparison->our_devices},
                                 {"host_devices", "The host runs on", comparison->host_devices}};
    if (notation == AS_JSON) {
        print_json(comparison, facts, COUNT_OF(facts));
        return SINTER_OK;
    }
    struct text text = {0};
    for (int i = 0; i < COUNT_OF(facts); i++) {
        if (!facts[i].value[0])
            continue;
        begin_line(&text, notation, facts[i].label);
        text_add_escaped(&text, notation, facts[i].value);
        text_add(&text, "\n");
    }
    add_findings(&text, notation, comparison);
    sinter_status status = comparison->test_count ? add_table(&text, notation, comparison) : SINTER_OK;
    (void)fputs(text_string(&text), stdout);
    status = text.failed ? SINTER_NO_MEMORY : status;
    text_free(&text);
    return status;
}

void comparison_free(struct comparison *comparison) {
    for (int i = 0; i < comparison->test_count; i++)
        for (int side = 0; side < SIDE_COUNT; side++)
            free(comparison->tests[i].sides[side].rates);
    free(comparison->tests);
    text_free(&comparison->flags);
    text_free(&comparison->declined);
}
