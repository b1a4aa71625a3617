#include "kernels/writer.h"

#include "base/ascii.h"
#include "base/os.h"
#include "graph/codebooks.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

EMBED_TEXT(common_text, "kernels/portable/common.kernel");
EMBED_TEXT(floats_text, "kernels/portable/floats.kernel");
EMBED_TEXT(blocks_text, "kernels/portable/blocks.kernel");
EMBED_TEXT(levels_text, "kernels/portable/levels.kernel");
EMBED_TEXT(formats_text, "kernels/portable/formats.kernel");
EMBED_TEXT(elements_text, "kernels/portable/elements.kernel");
EMBED_TEXT(positions_text, "kernels/portable/positions.kernel");

// clang-format off
#define DECODERS(X)                                                                                   \
    X(Q1_0, q1_0) X(Q2_0, q2_0) X(Q4_0, q4_0) X(Q4_1, q4_1) X(Q5_0, q5_0) X(Q5_1, q5_1) X(Q8_0, q8_0) \
    X(Q2_K, q2_K) X(Q3_K, q3_K) X(Q4_K, q4_K) X(Q5_K, q5_K) X(Q6_K, q6_K)                             \
    X(TQ1_0, tq1_0) X(TQ2_0, tq2_0) X(MXFP4, mxfp4) X(NVFP4, nvfp4)                                   \
    X(IQ1_S, iq1_s) X(IQ1_M, iq1_m) X(IQ2_XXS, iq2_xxs) X(IQ2_XS, iq2_xs) X(IQ2_S, iq2_s)             \
    X(IQ3_XXS, iq3_xxs) X(IQ3_S, iq3_s) X(IQ4_NL, iq4_nl) X(IQ4_XS, iq4_xs)
// clang-format on
#define X(type, name) EMBED_TEXT(name##_text, "kernels/formats/" #name ".kernel");
DECODERS(X)
#undef X

static const char *const decoders[TYPE_LIMIT] = {
#define X(type, name) [SINTER_##type] = name##_text,
    DECODERS(X)
#undef X
};

struct term term(const char *format, ...) {
    struct term made;
    va_list arguments;
    va_start(arguments, format);
    format_text(made.text, sizeof made.text, format, arguments);
    va_end(arguments);
    return made;
}

int bind_region(struct writer *writer, const struct region *region, bool written) {
    writer->wide |= region->bytes > INT32_MAX;
    writer->launch.memory[writer->launch.memory_count] =
        (struct binding){region->buffer, region->offset, region->bytes, written};
    return writer->launch.memory_count++;
}

int bind_scratch(struct writer *writer, int64_t offset, int64_t bytes, bool written) {
    bool wide = writer->wide;
    int slot = bind_region(writer, &(struct region){NULL, NO_NODE, offset, bytes}, written);
    writer->too_large |= writer->wide != wide && writer->launch.word_count;
    return slot;
}

static bool needs_wide_index(const struct group *group) {
    int64_t largest = group->product.depth * max64(group->product.columns, group->product.all_columns);
    for (int p = 0; p < group->part_count; p++)
        largest = max64(largest, group->parts[p].positions);
    for (int i = 0; i < group->operand_count; i++) {
        const struct type_info *type = type_info(group->operands[i].type);
        largest = max64(largest, group->operands[i].region.bytes / type->bytes * type->block);
    }
    // The margin leaves room for the threads past the end of the last block.
    return largest > INT32_MAX - (1 << 16);
}

void writer_start(struct writer *writer, const struct target *target, const struct group *group) {
    *writer = (struct writer){.target = target, .group = group, .resident = 1};
    writer->wide = target->wide_index || (group && needs_wide_index(group));
    for (int i = 0; group && i < group->operand_count; i++)
        bind_region(writer, &group->operands[i].region, operand_is_written(&group->operands[i]));
}

int writer_threads(struct writer *writer, int wanted) {
    while (wanted > writer->target->max_threads)
        wanted /= 2;
    return writer->launch.threads = wanted;
}

void define_shared(struct writer *writer, const char *name, int64_t words) {
    define(writer, name, constant(writer->launch.shared_bytes / 4));
    writer->launch.shared_bytes += (int)round_up(4 * words, 16);
}

void reserve_team_space(struct writer *writer, int widest_team) {
    if (widest_team > writer->target->subgroup)
        define_shared(writer, "TEAM_SPACE", writer->launch.threads);
}

static int add_word(struct writer *writer, uint32_t value) {
    writer->too_large |= writer->launch.word_count == MAX_WORDS;
    if (writer->too_large)
        return 0;
    writer->words[writer->launch.word_count] = value;
    return writer->launch.word_count++;
}

static int add_index(struct writer *writer, int64_t value) {
    int word = add_word(writer, (uint32_t)value);
    if (writer->wide)
        add_word(writer, (uint32_t)(value >> 32));
    return word;
}

struct term constant(int64_t value) {
    return term("%" PRId64 "u", value);
}

struct term word_argument(struct writer *writer, int64_t value) {
    return term("WORD(%du)", add_word(writer, (uint32_t)value));
}

struct term float_argument(struct writer *writer, float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return term("FLOAT_ARG(%du)", add_word(writer, bits));
}

struct term index_argument(struct writer *writer, int64_t value) {
    return term("INDEX_ARG(%du)", add_index(writer, value));
}

// Division by a multiply and a shift (Granlund and Montgomery), exact for dividends below 2^31.
int divisor_argument(struct writer *writer, int64_t value) {
    int word = add_index(writer, value), shift = 0;
    if (writer->wide)
        return word;
    while (((int64_t)1 << shift) < value)
        shift++;
    add_word(writer, (uint32_t)(((((uint64_t)1 << shift) - (uint64_t)value) << 32) / (uint64_t)value + 1));
    add_word(writer, (uint32_t)shift);
    return word;
}

struct term type_name(sinter_type type) {
    struct term name = term("%s", type_info(type)->name);
    for (char *letter = name.text; *letter; letter++)
        *letter = ascii_upper(*letter);
    return name;
}

void define(struct writer *writer, const char *name, struct term value) {
    CODE(writer, "#define %s %s\n", name, value.text);
}

void define_table(struct writer *writer, const char *name, const struct term *entries, int count) {
    CODE(writer, "#define %s%s (", name, strchr(name, '(') ? "" : "(i)");
    while (count > 1 && !strcmp(entries[count - 1].text, entries[count - 2].text))
        count--;
    for (int i = 0; i + 1 < count; i++)
        CODE(writer, "(i) == %du ? %s : ", i, entries[i].text);
    CODE(writer, "%s)\n", entries[count - 1].text);
}

// Defines CODEBOOK_name(i), over the driver's copy if there is one and else over a table in the text.
static void write_codebook(sinter_type type, struct text *source) {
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

static void write_floats(const bool used[TYPE_LIMIT], struct text *source) {
    text_add(source, "#define NARROW_FLOATS(X)");
    for (int type = 0; type < TYPE_LIMIT; type++)
        if (used[type] && is_float(type) && type != SINTER_F32)
            text_printf(source, " X(%s, %du, %du)", type_info(type)->name, type, type_info(type)->bytes);
    text_add(source, "\n#define IS_FLOAT(type) (false");
    for (int type = 0; type < TYPE_LIMIT; type++)
        if (used[type] && is_float(type))
            text_printf(source, " || (type) == %du", type);
    text_printf(source, ")\n%s", floats_text);
}

// Types that the group does not use would only slow the compiler. Tensor cores take 16-bit floats for any group.
static void write_types(const struct group *group, struct text *source) {
    bool used[TYPE_LIMIT] = {[SINTER_F32] = true, [SINTER_F16] = true, [SINTER_BF16] = true}, any = false;
    for (int i = 0; group && i < group->operand_count; i++)
        used[group->operands[i].type] = true;
    for (int i = 0; group && i < group->step_count; i++)
        used[group->steps[i].type] = true;
    for (int type = 0; type < TYPE_LIMIT; type++)
        if (used[type] || (type_info(type) && is_integer(type)))
            text_printf(source, "#define %s %du\n", type_name(type).text, type);
    write_floats(used, source);
    for (int type = 0; type < TYPE_LIMIT; type++)
        any |= used[type] = used[type] && is_quantised(type);
    if (!any)
        return;
    text_add(source, "#define FORMATS(X)");
    for (int type = 0; type < TYPE_LIMIT; type++)
        if (used[type])
            text_printf(source, " X(%s, %du, %du, %du)", type_info(type)->name, type, type_info(type)->block,
                        type_info(type)->bytes);
    text_printf(source, "\n%s%s", blocks_text, levels_text);
    for (int type = 0; type < TYPE_LIMIT; type++) {
        if (used[type]) {
            write_codebook(type, source);
            text_add(source, decoders[type]);
        }
    }
    text_add(source, formats_text);
}

sinter_status writer_finish(struct writer *writer, int64_t blocks, const char *const *templates,
                            struct launch_sink *sink) {
    struct launch *launch = &writer->launch;
    if (!launch->word_count)
        add_word(writer, 0);
    launch->blocks = blocks;
    launch->words = writer->words;
    launch->shared_bytes = (int)max64(launch->shared_bytes, 16);
    struct text source = {0};
    text_printf(&source,
                "#define THREADS %du\n#define SHARED_WORDS %d\n#define MEMORY_COUNT %d\n#define WORD_COUNT %d\n"
                "#define RESIDENT %d\n#define SUBGROUP %d\n#define WIDE_INDEX %d\n#define Index %s\n",
                launch->threads, launch->shared_bytes / 4, launch->memory_count, launch->word_count, writer->resident,
                writer->target->subgroup, writer->wide, writer->wide ? "u64" : "u32");
    text_add(&source, writer->target->prelude);
    text_add(&source, common_text);
    write_types(writer->group, &source);
    text_add(&source, elements_text);
    text_add(&source, positions_text);
    text_add(&source, "\n// Generated for this group.\n");
    text_add(&source, writer->code.data ? writer->code.data : "");
    for (; *templates; templates++)
        text_add(&source, *templates);
    sinter_status status = SINTER_NO_MEMORY;
    if (writer->too_large || blocks > INT32_MAX)
        status = FAIL(SINTER_UNSUPPORTED, "the work is too large for one launch");
    else if (launch->shared_bytes > writer->target->shared_bytes)
        status = FAIL(SINTER_UNSUPPORTED, "a kernel needs %d bytes of shared memory, and the device has %d",
                      launch->shared_bytes, writer->target->shared_bytes);
    else if (!source.failed && !writer->code.failed)
        status = sink->add(sink, launch, source.data);
    text_free(&source);
    text_free(&writer->code);
    return status;
}
