#include "tools/report.h"

#include "base/escape.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

static void print_string(const struct report *report, const char *string) {
    struct text text = {0};
    (report->json ? text_add_quoted : text_add_escaped)(&text, report->json ? AS_JSON : AS_TEXT, string);
    printf("%s", text_string(&text));
    text_free(&text);
}

static void print_key(struct report *report, const char *key) {
    bool first_line = !report->json && !report->depth && !report->has_members;
    printf("%s%s%*s", report->json && report->has_members ? "," : "", first_line ? "" : "\n", 2 * report->depth, "");
    print_string(report, key);
    putchar(':');
    report->has_members = true;
}

void report_begin(struct report *report) {
    if (report->json)
        putchar('{');
    report->depth = report->json;
}

void report_end(struct report *report) {
    puts(report->json ? "\n}" : "");
}

void report_open(struct report *report, const char *key) {
    print_key(report, key);
    printf("%s", report->json ? " {" : "");
    report->depth++;
    report->has_members = false;
}

void report_close(struct report *report) {
    report->depth--;
    report->has_members = true;
    if (report->json)
        printf("\n%*s}", 2 * report->depth, "");
}

void report_text(struct report *report, const char *key, const char *value) {
    print_key(report, key);
    putchar(' ');
    print_string(report, value);
}

void report_lines(struct report *report, const char *key, const char *lines) {
    struct text line = {0};
    print_key(report, key);
    printf("%s", report->json ? " [" : "");
    for (const char *at = lines, *end; (end = strchr(at, '\n')); at = end + 1) {
        text_clear(&line);
        text_add_bytes(&line, at, (size_t)(end - at));
        printf("%s\n%*s", report->json && at > lines ? "," : "", 2 * report->depth + 2, "");
        print_string(report, text_string(&line));
    }
    printf("%s", report->json ? "]" : "");
    text_free(&line);
}

void report_number(struct report *report, const char *key, int64_t value) {
    print_key(report, key);
    printf(" %" PRId64, value);
}

void report_real(struct report *report, const char *key, double value) {
    print_key(report, key);
    if (report->json && !isfinite(value))
        printf(" null");
    else
        printf(" %.6g", value);
}

void report_flag(struct report *report, const char *key, bool value) {
    print_key(report, key);
    printf(" %s", value ? "true" : "false");
}
