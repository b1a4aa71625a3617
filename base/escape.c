#include "base/escape.h"

#include <string.h>

// The length of the printable, well-formed UTF-8 character that starts here, or 0.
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
    bool reserved = (code >= 0xd800 && code <= 0xdfff) || code == 0xfffe || code == 0xffff;
    return code >= least[length] && code <= 0x10ffff && !reserved ? length : 0;
}

static void add_ascii(struct text *text, enum notation notation, char letter) {
    static const char *const special[] = {[AS_TEXT] = "",      [AS_JSON] = "\"\\", [AS_DOT] = "\"\\&",
                                          [AS_XML] = "\"'<>&", [AS_CSV] = "\"",    [AS_MARKDOWN] = "\\`*[]<>|&~"};
    if (!strchr(special[notation], letter))
        text_printf(text, "%c", letter);
    else if (notation == AS_XML || (notation == AS_DOT && letter == '&'))
        text_printf(text, "&#%d;", letter);
    else
        text_printf(text, "%c%c", notation == AS_CSV ? '"' : '\\', letter);
}

void text_add_escaped(struct text *text, enum notation notation, const char *string) {
    // A spreadsheet would run such a cell as a formula.
    text_add(text, notation == AS_CSV && string[0] && strchr("=+-@", string[0]) ? "'" : "");
    for (const unsigned char *at = (const unsigned char *)string; *at;) {
        int length = character_length(at);
        if (length > 1) {
            text_printf(text, "%.*s", length, (const char *)at);
        } else if (length) {
            add_ascii(text, notation, (char)*at);
        } else if (notation == AS_JSON) {
            text_printf(text, "\\u%04x", *at);
        } else {
            add_ascii(text, notation, '\\');
            text_printf(text, "x%02x", *at);
        }
        at += length ? length : 1;
    }
}

void text_add_quoted(struct text *text, enum notation notation, const char *string) {
    text_add(text, "\"");
    text_add_escaped(text, notation, string);
    text_add(text, "\"");
}
