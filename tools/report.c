#include "tools/report.h"

#include <inttypes.h>
#include <stdio.h>

// The length of the well-formed UTF-8 character that starts here, or 0.
static int character_length(const unsigned char *at) {
    static const uint32_t least[] = {0, 0, 0xa0, 0x800, 0x10000};
    int length = *at < 0xc0 || *at >= 0xf8 ? 0 : *at < 0xe0 ? 2 : *at < 0xf0 ? 3 : 4;
    if (!length)
        return *at >= ' ' && *at < 0x7f;
    uint32_t code = *at & (0x7fU >> length);
    for (int i = 1; i < length; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (at[i] & 0x3f);
    }
    return code >= least[length] && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff) ? length : 0;
}

static void print_string(const struct report *report, const char *string) {
    const char *quote = report->json ? "\"" : "";
    printf("%s", quote);
    for (const unsigned char *at = (const unsigned char *)string; *at;) {
        int length = character_length(at);
        if (length)
            printf("%s%.*s", report->json && (*at == '"' || *at == '\\') ? "\\" : "", length, (const char *)at);
        else
            printf(report->json ? "\\u%04x" : "\\x%02x", *at);
        at += length ? length : 1;
    }
    printf("%s", quote);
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

void report_number(struct report *report, const char *key, int64_t value) {
    print_key(report, key);
    printf(" %" PRId64, value);
}

void report_flag(struct report *report, const char *key, bool value) {
    print_key(report, key);
    printf(" %s", value ? "true" : "false");
}
