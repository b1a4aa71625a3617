#include "kernels/recipe.h"

#include "base/os.h"
#include "graph/codebooks.h"
#include "graph/types.h"

#include <inttypes.h>
#include <string.h>

EMBED_TEXT(floats_text, "kernels/portable/floats.kernel");
EMBED_TEXT(blocks_text, "kernels/portable/blocks.kernel");
EMBED_TEXT(levels_text, "kernels/portable/levels.kernel");
EMBED_TEXT(formats_text, "kernels/portable/formats.kernel");

// X(type, name, run gap, quant bits, scale span, centre): see portable/formats.kernel.
// clang-format off
#define DECODERS(X)                                                                                                \
    X(Q1_0, q1_0, 1, 1, 32, 0.5f)        X(Q2_0, q2_0, 1, 2, 32, 1.0f)        X(Q4_0, q4_0, 1, 4, 32, 8.0f)        \
    X(Q4_1, q4_1, 1, 4, 32, 7.5f)        X(Q5_0, q5_0, 1, 5, 32, 16.0f)       X(Q5_1, q5_1, 1, 5, 32, 15.5f)       \
    X(Q8_0, q8_0, 1, 8, 32, 0.0f)        X(Q2_K, q2_K, 2, 2, 16, 1.5f)        X(Q3_K, q3_K, 2, 3, 16, 4.0f)        \
    X(Q4_K, q4_K, 2, 4, 32, 7.5f)        X(Q5_K, q5_K, 2, 5, 32, 15.5f)       X(Q6_K, q6_K, 4, 6, 16, 32.0f)       \
    X(TQ1_0, tq1_0, 1, 2, 32, 1.0f)      X(TQ2_0, tq2_0, 2, 2, 32, 1.0f)      X(MXFP4, mxfp4, 1, 8, 32, 0.0f)      \
    X(NVFP4, nvfp4, 1, 8, 16, 0.0f)      X(IQ1_S, iq1_s, 1, 5, 32, IQ1_ZERO)  X(IQ1_M, iq1_m, 1, 5, 16, IQ1_ZERO)  \
    X(IQ2_XXS, iq2_xxs, 1, 8, 32, 0.0f)  X(IQ2_XS, iq2_xs, 1, 8, 16, 0.0f)    X(IQ2_S, iq2_s, 1, 8, 16, 0.0f)      \
    X(IQ3_XXS, iq3_xxs, 1, 8, 32, 0.0f)  X(IQ3_S, iq3_s, 1, 8, 32, 0.0f)      X(IQ4_NL, iq4_nl, 1, 8, 32, 0.0f)    \
    X(IQ4_XS, iq4_xs, 1, 8, 32, 0.0f)
// clang-format on
#define X(type, name, ...) EMBED_TEXT(name##_text, "kernels/formats/" #name ".kernel");
DECODERS(X)
#undef X

static const struct decoder {
    const char *text, *facts;
    int run_gap;
} decoders[TYPE_LIMIT] = {
#define X(type, name, gap, bits, span, centre) \
    [SINTER_##type] = {name##_text, #gap "u, " #bits "u, " #span "u, " #centre, gap},
    DECODERS(X)
#undef X
};

int decoder_run_gap(sinter_type type) {
    return decoders[type].run_gap;
}

const char type_definitions[] = "";
_Static_assert(TYPE_LIMIT < 64, "a term has a bit for each type");

// A file's text starts with a `#line` that names it. Another leads back, so that a compiler's messages point into
// the file, or else into the source as it is printed.
static void print_text(const char *text, struct text *source) {
    text_add(source, text);
    if (strncmp(text, "#line", strlen("#line")) != 0)
        return;
    int line = 2;
    for (size_t i = 0; i < source->length; i++)
        line += source->data[i] == '\n';
    text_printf(source, "#line %d \"generated\"\n", line);
}

// Defines CODEBOOK_name(i), over the driver's copy if there is one and else over a table in the text.
static void print_codebook(sinter_type type, struct text *source) {
    struct codebook book = codebook_of(type);
    const char *name = type_info(type)->name;
    if (!book.count)
        return;
    text_printf(source, "#ifdef LOAD_CODEBOOKS\n#define CODEBOOK_%s(i) LOAD_CODEBOOKS(%tdu + 4u * (i))\n", name,
                (const char *)book.entries - (const char *)&codebooks);
    text_printf(source, "#else\n#define CODEBOOK_%s(i) %s_entries[i]\nTABLE u32 %s_entries[] = {", name, name, name);
    for (int i = 0; i < book.count; i++)
        text_printf(source, "%s0x%08" PRIx32 "u,", i % 8 ? " " : "\n    ", book.entries[i]);
    text_add(source, "\n};\n#endif\n");
}

static void print_floats(uint64_t used, struct text *source) {
    text_add(source, "#define NARROW_FLOATS(X)");
    for (int type = 0; type < TYPE_LIMIT; type++)
        if ((used >> type & 1) && is_float(type) && type != SINTER_F32)
            text_printf(source, " X(%s, %du, %du)", type_info(type)->name, type, type_info(type)->bytes);
    text_add(source, "\n#define IS_FLOAT(type) (false");
    for (int type = 0; type < TYPE_LIMIT; type++)
        if ((used >> type & 1) && is_float(type))
            text_printf(source, " || (type) == %du", type);
    text_add(source, ")\n");
    print_text(floats_text, source);
}

static void print_types(uint64_t used, struct text *source) {
    uint64_t quantised = 0;
    for (int type = 0; type < TYPE_LIMIT; type++) {
        if ((used >> type & 1) || (type_info(type) && is_integer(type))) {
            text_printf(source, "#define %s %du\n", type_info(type)->symbol, type);
            quantised |= (uint64_t)is_quantised(type) << type;
        }
    }
    print_floats(used, source);
    if (!quantised)
        return;
    text_add(source, "#define FORMATS(X)");
    for (int type = 0; type < TYPE_LIMIT; type++)
        if (quantised >> type & 1)
            text_printf(source, " X(%s, %du, %du, %du, %s)", type_info(type)->name, type, type_info(type)->block,
                        type_info(type)->bytes, decoders[type].facts);
    text_add(source, "\n");
    print_text(blocks_text, source);
    print_text(levels_text, source);
    for (int type = 0; type < TYPE_LIMIT; type++) {
        if (quantised >> type & 1) {
            print_codebook(type, source);
            print_text(decoders[type].text, source);
        }
    }
    print_text(formats_text, source);
}

// Returns the term after it and its own.
// NOLINTNEXTLINE(misc-no-recursion): TERMS nests one deep
static const struct term *print_term(const struct term *term, struct text *source) {
    const struct term *next = term + 1;
    const char *text = term->text;
    if (text == type_definitions)
        print_types((uint64_t)term->number, source);
    for (const char *mark; (mark = strchr(text, '$')); text = mark + 1) {
        text_add_bytes(source, text, (size_t)(mark - text));
        if (term->number == NESTED)
            next = print_term(next, source);
        else
            text_printf(source, "%" PRId64, term->number);
    }
    print_text(text, source);
    return next;
}

void recipe_print(struct recipe recipe, struct text *source) {
    for (const struct term *term = recipe.terms; term < recipe.terms + recipe.count;)
        term = print_term(term, source);
}

bool recipe_equal(struct recipe a, struct recipe b) {
    return a.count == b.count && memcmp(a.terms, b.terms, (size_t)a.count * sizeof *a.terms) == 0;
}
