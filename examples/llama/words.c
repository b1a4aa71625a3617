// Outside ASCII, letters and spaces are what the C library says in the current locale. It differs from the models'
// own Unicode tables on digits and combining marks, where a text may be cut elsewhere than they would cut it.
#include "words.h"

#include <ctype.h>
#include <string.h>
#include <wctype.h>

enum kind { LETTER = 1, DIGIT = 2, SPACE = 4, NEWLINE = 8, SIGN = 16 };
enum { NO_BREAK_SPACE = 0xa0 };

size_t character_size(struct string text) {
    unsigned char lead = (unsigned char)text.data[0];
    size_t size = lead < 0xc0 ? 1 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
    for (size_t i = 1; i < size; i++)
        if (i == text.size || (text.data[i] & 0xc0) != 0x80)
            return 1;
    return size;
}

// 0 past the end.
static int kind_at(struct string text, size_t at) {
    if (at >= text.size)
        return 0;
    size_t size = character_size(after(text, at));
    wint_t code = (unsigned char)text.data[at] & (size == 1 ? 0xff : 0x7f >> size);
    for (size_t i = 1; i < size; i++)
        code = code << 6 | (text.data[at + i] & 0x3f);
    if (code == '\n' || code == '\r')
        return NEWLINE;
    return iswspace(code) || code == NO_BREAK_SPACE ? SPACE : iswdigit(code) ? DIGIT : iswalpha(code) ? LETTER : SIGN;
}

static size_t end_of_run(struct string text, size_t at, int kinds) {
    while (kind_at(text, at) & kinds)
        at += character_size(after(text, at));
    return at;
}

static size_t contraction_size(struct string text, bool any_case) {
    static const char *const endings[] = {"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"};
    for (size_t i = 0; i < sizeof endings / sizeof *endings; i++) {
        size_t same = 0;
        while (endings[i][same] && same < text.size &&
               endings[i][same] == (any_case ? tolower((unsigned char)text.data[same]) : text.data[same]))
            same++;
        if (!endings[i][same])
            return same;
    }
    return 0;
}

// White space leaves its last character to a word of these kinds that follows it.
static size_t white_space_size(struct string text, int kinds) {
    size_t end = end_of_run(text, 0, SPACE | NEWLINE), last = end - 1;
    while (last && (text.data[last] & 0xc0) == 0x80)
        last--;
    return last && kind_at(text, end) & kinds ? last : end;
}

// A digit stands alone. Letters and signs take one space before them.
size_t smollm_word(struct string text) {
    size_t contraction = contraction_size(text, false), start = text.data[0] == ' ';
    if (contraction)
        return contraction;
    if (kind_at(text, 0) == DIGIT)
        return 1;
    if (kind_at(text, start) & (LETTER | SIGN))
        return end_of_run(text, start, kind_at(text, start));
    return white_space_size(text, LETTER | SIGN);
}

// Digits go in threes. Letters take a space or a sign before them. Signs take a space before and line ends after.
size_t llama3_word(struct string text) {
    size_t contraction = contraction_size(text, true), start = text.data[0] == ' ';
    int first = kind_at(text, 0);
    if (contraction)
        return contraction;
    if (first == DIGIT)
        return end_of_run((struct string){text.data, text.size < 3 ? text.size : 3}, 0, DIGIT);
    if (first == LETTER || (first != NEWLINE && kind_at(text, character_size(text)) == LETTER))
        return end_of_run(text, character_size(text), LETTER);
    if (kind_at(text, start) == SIGN)
        return end_of_run(text, end_of_run(text, start, SIGN), NEWLINE);
    for (size_t end = end_of_run(text, 0, SPACE | NEWLINE); end; end--)
        if (text.data[end - 1] == '\n' || text.data[end - 1] == '\r')
            return end;
    return white_space_size(text, LETTER | DIGIT | SIGN);
}
