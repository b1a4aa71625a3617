// Names come from hosts and files, and may hold any bytes. These keep them text wherever they are written.
#ifndef SINTER_ESCAPE_H
#define SINTER_ESCAPE_H

#include "base/base.h"

enum notation { AS_TEXT, AS_JSON, AS_DOT, AS_XML, AS_CSV, AS_MARKDOWN };

// Adds no quotes around the string. A byte that is not printable UTF-8 is spelt out, as \u00ff in JSON and else \xff.
void text_add_escaped(struct text *text, enum notation notation, const char *string);
// The same, between double quotes.
void text_add_quoted(struct text *text, enum notation notation, const char *string);

// The contents, or "" if nothing was added or memory ran out.
static inline const char *text_string(const struct text *text) {
    return text->data && !text->failed ? text->data : "";
}

#endif
