#include "kernels/writer.h"

#include "base/os.h"

#include <stdlib.h>
#include <string.h>

EMBED_TEXT(common_text, "kernels/portable/common.kernel");
EMBED_TEXT(elements_text, "kernels/portable/elements.kernel");
EMBED_TEXT(positions_text, "kernels/portable/positions.kernel");

// The first terms are known only at the end.
enum { HEAD_TERMS = 16, USUAL_TERMS = 512 };

void write_terms(struct writer *writer, struct recipe terms) {
    int count = writer->term_count + terms.count;
    if (count >= writer->term_capacity && !writer->no_memory)
        writer->no_memory = reserve(&writer->terms, &writer->term_capacity, (int)max64(count, USUAL_TERMS),
                                    sizeof *writer->terms) != SINTER_OK;
    if (writer->no_memory)
        return;
    memcpy(writer->terms + writer->term_count, terms.terms, (size_t)terms.count * sizeof *terms.terms);
    writer->term_count = count;
}

int bind_region(struct writer *writer, const struct region *region, bool written) {
    writer->wide_index |= region->bytes > INT32_MAX;
    writer->launch.memory[writer->launch.memory_count] =
        (struct binding){region->buffer, region->offset, region->bytes, written};
    return writer->launch.memory_count++;
}

int bind_scratch(struct writer *writer, int64_t offset, int64_t bytes, bool written) {
    bool was_wide = writer->wide_index;
    int slot = bind_region(writer, &(struct region){NULL, NO_NODE, offset, bytes}, written);
    writer->too_large |= writer->wide_index != was_wide && writer->launch.word_count;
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
    *writer = (struct writer){.target = target, .group = group, .launch.blocks_per_sm = 1, .term_count = HEAD_TERMS};
    writer->wide_index = target->wide_index || (group && needs_wide_index(group));
    for (int i = 0; group && i < group->operand_count; i++)
        bind_region(writer, &group->operands[i].region, operand_is_written(&group->operands[i]));
}

int writer_threads(struct writer *writer, int wanted) {
    return writer->launch.threads = fitting_threads(writer->target, wanted);
}

void writer_configure(struct writer *writer, const struct config_choice *choice) {
    writer->launch.choice = *choice;
    writer->launch.threads = choice->config.threads;
    writer->launch.blocks_per_sm = choice->config.blocks_per_sm;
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
    if (writer->wide_index)
        add_word(writer, (uint32_t)(value >> 32));
    return word;
}

struct term constant(int64_t value) {
    return (struct term){"$u", value};
}

struct term word_argument(struct writer *writer, int64_t value) {
    return (struct term){"WORD($u)", add_word(writer, (uint32_t)value)};
}

struct term float_argument(struct writer *writer, float value) {
    return (struct term){"FLOAT_ARG($u)", add_word(writer, f32_bits(value))};
}

struct term index_argument(struct writer *writer, int64_t value) {
    return (struct term){"INDEX_ARG($u)", add_index(writer, value)};
}

// Division by a multiply and a shift (Granlund and Montgomery), exact for dividends below 2^31.
int divisor_argument(struct writer *writer, int64_t value) {
    int word = add_index(writer, value), shift = 0;
    if (writer->wide_index)
        return word;
    while (((int64_t)1 << shift) < value)
        shift++;
    add_word(writer, (uint32_t)(((((uint64_t)1 << shift) - (uint64_t)value) << 32) / (uint64_t)value + 1));
    add_word(writer, (uint32_t)shift);
    return word;
}

struct term type_name(sinter_type type) {
    return literal(type_info(type)->symbol);
}

struct term boolean(bool value) {
    return literal(value ? "true" : "false");
}

void define(struct writer *writer, const char *name, struct term value) {
    CODE(writer, "#define $ $\n", name, value);
}

void define_table(struct writer *writer, const char *name, const struct term *entries, int count) {
    CODE(writer, "#define $$ (", name, strchr(name, '(') ? "" : "(i)");
    while (count > 1 && !memcmp(&entries[count - 1], &entries[count - 2], sizeof *entries))
        count--;
    for (int i = 0; i + 1 < count; i++)
        CODE(writer, "(i) == $u ? $ : ", i, entries[i]);
    CODE(writer, "$)\n", entries[count - 1]);
}

// Types that the group does not use would only slow the compiler. Tensor cores take 16-bit floats for any group.
static struct term used_types(const struct writer *writer) {
    const struct group *group = writer->group;
    int64_t used = 1LL << SINTER_F32 | 1LL << SINTER_F16 | 1LL << SINTER_BF16;
    for (int i = 0; group && i < group->operand_count; i++)
        used |= 1LL << group->operands[i].type;
    for (int i = 0; group && i < group->step_count; i++)
        used |= 1LL << group->steps[i].type;
    for (int p = 0; group && writer->shares_formats && p < group->part_count; p++)
        used |= (int64_t)group->product.formats[p];
    return (struct term){type_definitions, used};
}

static void write_head(struct writer *writer) {
    const struct launch *launch = &writer->launch;
    int count = writer->term_count;
    writer->term_count = 0;
    CODE(writer,
         "#define THREADS $u\n#define SHARED_WORDS $\n#define MEMORY_COUNT $\n#define WORD_COUNT $\n"
         "#define BLOCKS_PER_SM $\n#define SUBGROUP $\n#define WIDE_INDEX $\n#define Index $\n",
         launch->threads, launch->shared_bytes / 4, launch->memory_count, launch->word_count, launch->blocks_per_sm,
         writer->target->subgroup, writer->wide_index, writer->wide_index ? "u64" : "u32");
    const char *coherent = writer->group && writer->group->in_series ? "#define COHERENT\n" : "";
    CODE(writer, "$$$$$$\n// Generated for this group.\n", coherent, writer->target->prelude, common_text,
         used_types(writer), elements_text, positions_text);
    writer->term_count = count;
}

sinter_status writer_finish(struct writer *writer, int64_t blocks, const char *const *templates,
                            struct launch_sink *sink) {
    struct launch *launch = &writer->launch;
    if (!launch->word_count)
        add_word(writer, 0);
    launch->blocks = blocks;
    launch->words = writer->words;
    launch->shared_bytes = (int)max64(launch->shared_bytes, 16);
    launch->blocks_per_sm = occupancy(writer->target, launch->threads, launch->shared_bytes, launch->blocks_per_sm);
    for (; *templates; templates++)
        CODE(writer, *templates);
    write_head(writer);
    sinter_status status = SINTER_NO_MEMORY;
    if (writer->too_large || blocks > INT32_MAX)
        status = FAIL(SINTER_UNSUPPORTED, "the work is too large for one launch");
    else if (launch->shared_bytes > writer->target->shared_bytes)
        status = FAIL(SINTER_UNSUPPORTED, "a kernel needs %d bytes of shared memory, and the device has %d",
                      launch->shared_bytes, writer->target->shared_bytes);
    else if (!writer->no_memory)
        status = sink->add(sink, launch, (struct recipe){writer->terms, writer->term_count});
    free(writer->terms);
    return status;
}
