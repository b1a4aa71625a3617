// Prints nested facts, either as indented text or as JSON, so that the two cannot disagree.
#ifndef SINTER_REPORT_H
#define SINTER_REPORT_H

#include "base/base.h"

struct report {
    bool json;
    int depth;
    bool has_members; // the innermost open section does
};

void report_begin(struct report *report);
void report_end(struct report *report);
void report_open(struct report *report, const char *key);
void report_close(struct report *report);
// Any bytes are safe: those that are not printable UTF-8 are escaped.
void report_text(struct report *report, const char *key, const char *value);
// A list of the lines, each of which ends in a newline.
void report_lines(struct report *report, const char *key, const char *lines);
void report_number(struct report *report, const char *key, int64_t value);
// Not a number is null in JSON.
void report_real(struct report *report, const char *key, double value);
void report_flag(struct report *report, const char *key, bool value);

#endif
