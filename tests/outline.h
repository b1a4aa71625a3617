// Picks, from many kernels' sources, a few that cover all their text between them.
#ifndef SINTER_OUTLINE_H
#define SINTER_OUTLINE_H

#include "base/base.h"

#include <string.h>

enum { LINE_SLOTS = 1 << 22 };

// Adds a text's outline to what a card has met, and says whether any of it was new. The outline is the lines that stand
// for a template, a decoder or a choice between their branches: comments at the margin, and macros defined as 0 or 1.
static inline bool meet_outline(const char *text, unsigned card_bit) {
    static uint8_t met_by[LINE_SLOTS];
    bool any_new = false;
    for (const char *line = text, *end; (end = strchr(line, '\n')); line = end + 1) {
        if (line[0] != '/' && !(line[0] == '#' && end[-2] == ' ' && strchr("01", end[-1])))
            continue;
        struct hash hash = {0};
        hash_bytes(&hash, line, (size_t)(end - line));
        any_new |= !(met_by[hash.low % LINE_SLOTS] & card_bit);
        met_by[hash.low % LINE_SLOTS] |= card_bit;
    }
    return any_new;
}

#endif
