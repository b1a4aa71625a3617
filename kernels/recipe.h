// A kernel's source as a short list of terms. Equal recipes print equal sources, so a recipe finds a loaded kernel,
// and the text is printed only for one that is missing.
#ifndef SINTER_RECIPE_H
#define SINTER_RECIPE_H

#include "base/base.h"

// Kernel text in which each `$` stands for the number, or for the next term if the number is NESTED.
// Texts are compared by address, so they must be static.
struct term {
    const char *text;
    int64_t number;
};
#define NESTED INT64_MIN

struct recipe {
    const struct term *terms;
    int count;
};

// A term with this text stands for the definitions and decoders of the types whose bits its number has.
extern const char type_definitions[];

bool recipe_equal(struct recipe a, struct recipe b);
void recipe_print(struct recipe recipe, struct text *source);

static inline struct term literal(const char *text) {
    return (struct term){text, 0};
}

// For `#if`, and for parts of names.
static inline struct term bare_number(int64_t value) {
    return (struct term){"$", value};
}

static inline struct term same_term(struct term term) {
    return term;
}

// How many runs apart a decoder's two are, or 0 for a plain type.
int decoder_run_gap(sinter_type type);

// TERMS("at$(ctx, $)", slot, "p") is the recipe for a text with up to eight integers, static strings or terms.
#define TERMS(...) \
    ((struct recipe){(const struct term[]){TERMS_OF(ARITY(__VA_ARGS__))(__VA_ARGS__)}, 1 + ARITY(__VA_ARGS__)})
#define AS_TERM(x) \
    _Generic((x), struct term : same_term, char * : literal, const char * : literal, default : bare_number)(x)
#define ARITY(...) TENTH(__VA_ARGS__, 8, 7, 6, 5, 4, 3, 2, 1, 0, )
#define TENTH(text, a, b, c, d, e, f, g, h, count, ...) count
#define TERMS_OF(count) PASTE(TERMS_, count)
#define PASTE(a, b) a##b
// clang-format off
#define TERMS_0(text) {text, NESTED}
// clang-format on
#define TERMS_1(text, a) TERMS_0(text), AS_TERM(a)
#define TERMS_2(text, a, b) TERMS_1(text, a), AS_TERM(b)
#define TERMS_3(text, a, b, c) TERMS_2(text, a, b), AS_TERM(c)
#define TERMS_4(text, a, b, c, d) TERMS_3(text, a, b, c), AS_TERM(d)
#define TERMS_5(text, a, b, c, d, e) TERMS_4(text, a, b, c, d), AS_TERM(e)
#define TERMS_6(text, a, b, c, d, e, f) TERMS_5(text, a, b, c, d, e), AS_TERM(f)
#define TERMS_7(text, a, b, c, d, e, f, g) TERMS_6(text, a, b, c, d, e, f), AS_TERM(g)
#define TERMS_8(text, a, b, c, d, e, f, g, h) TERMS_7(text, a, b, c, d, e, f, g), AS_TERM(h)

#endif
