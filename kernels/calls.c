#include "kernels/calls.h"

#include "base/os.h"

EMBED_TEXT(dialect_text, "kernels/ops/dialect.kernel");
EMBED_TEXT(places_text, "kernels/ops/places.kernel");
EMBED_TEXT(moves_text, "kernels/ops/moves.kernel");
EMBED_TEXT(series_text, "kernels/ops/series.kernel");
EMBED_TEXT(resampling_text, "kernels/ops/resampling.kernel");
EMBED_TEXT(streams_text, "kernels/ops/streams.kernel");
EMBED_TEXT(windows_text, "kernels/ops/windows.kernel");

static const char *const formula_texts[OP_COUNT] = {
#define X(op, required, most, rule, file) [OP_##op] = file##_text,
    FORMULA_OPS(X) INNER_FORMULAS(X)
#undef X
};

void write_dialect(struct writer *writer) {
#define SHARE(name) define(writer, #name, constant(name))
    SHARE(PARAM_WORDS);
    SHARE(HC_STREAMS);
    SHARE(ROPE_VISION);
    SHARE(ROPE_INTERLEAVED);
    SHARE(SAMPLE_NEAREST);
    SHARE(SAMPLE_CUBIC);
    SHARE(SAMPLE_CORNERS);
    SHARE(SAMPLE_ANTIALIAS);
#undef SHARE
    CODE(writer, dialect_text);
    CODE(writer, places_text);
}

void define_call(struct writer *writer, struct term name, const union op_params *params, int first, int count) {
    int first_word = writer->launch.word_count;
    uint32_t types[3] = {0}, tiles[3] = {0};
    for (int i = 0; i < PARAM_WORDS; i++)
        word_argument(writer, params->words[i]);
    for (int t = 0; t < count; t++) {
        const struct operand *tensor = &writer->group->operands[first + t];
        types[t / 4] |= (uint32_t)tensor->type << t % 4 * 8;
        tiles[t / 4] |= (uint32_t)tensor->tile << t % 4 * 8;
        index_argument(writer, tensor->skipped);
        for (int i = 0; i < 8; i++)
            index_argument(writer, i < 4 ? tensor->ne[i] : tensor->stride[i - 4]);
    }
    CODE(writer, "#define $ make_call($u, $u, ", name, first, first_word);
    CODE(writer, "make_u32x4($u, $u, $u, 0u), make_u32x4($u, $u, $u, 0u))\n", types[0], types[1], types[2], tiles[0],
         tiles[1], tiles[2]);
}

static void write_formula(struct writer *writer, int index) {
    const struct step *step = &writer->group->steps[index];
    define_call(writer, (struct term){"CALL$", index}, &step->params, step->operand, step->tensors);
    CODE(writer, "FUNCTION float formula$(Context ctx, Index p) {\n    Place at;\n", index);
    for (int d = 0; d < 3; d++) {
        int word = divisor_argument(writer, writer->group->operands[step->operand].ne[d]);
        CODE(writer, "    at.i[$] = REMAINDER(p, $u);\n    p = QUOTIENT(p, $u);\n", d, word, word);
    }
    CODE(writer, "    at.i[3] = p;\n    return formula_$(ctx, CALL$, at);\n}\n", op_table[step->op].name, index);
}

void write_formulas(struct writer *writer) {
    const struct group *group = writer->group;
    const char *written[MAX_STEPS];
    int count = 0;
    for (int i = 0; i < group->step_count; i++) {
        if (group->steps[i].code != STEP_FORMULA)
            continue;
        const char *text = formula_texts[group->steps[i].op];
        bool is_new = true;
        for (int w = 0; w < count; w++)
            is_new &= written[w] != text;
        if (!count)
            write_dialect(writer);
        if (is_new)
            CODE(writer, written[count++] = text);
        write_formula(writer, i);
    }
}
