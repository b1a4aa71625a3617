// Letters and digits as in the C locale. <ctype.h> follows the host's, and in Turkish the capital of i is not I.
#ifndef SINTER_ASCII_H
#define SINTER_ASCII_H

#include <stdbool.h>

static inline bool ascii_is_digit(char letter) {
    return letter >= '0' && letter <= '9';
}

static inline char ascii_upper(char letter) {
    return (char)(letter >= 'a' && letter <= 'z' ? letter - 'a' + 'A' : letter);
}

static inline char ascii_lower(char letter) {
    return (char)(letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter);
}

static inline bool ascii_equal_in_any_case(const char *a, const char *b) {
    while (*a && ascii_lower(*a) == ascii_lower(*b))
        a++, b++;
    return !*a && !*b;
}

#endif
