// Builds a kernel's recipe and its arguments together, so that the two cannot disagree.
#ifndef SINTER_WRITER_H
#define SINTER_WRITER_H

#include "kernels/launch.h"

struct writer {
    const struct target *target;
    const struct group *group; // may be NULL
    struct launch launch;      // operand i is in slot i
    uint32_t words[MAX_WORDS];
    struct term *terms;
    int term_count, term_capacity;
    bool wide_index, too_large, no_memory;
    bool narrows;        // a product's weights are multiplied as F16
    bool has_exact_norm; // a product's norm needs no recheck, as the launch that finds it handles any range
    bool input_is_made;  // by an earlier launch, so that only a recheck would load it
    bool shares_formats; // its kernel has a loop for each of a product's `formats`
    int rope_word[MAX_PARTS];
};

void writer_start(struct writer *writer, const struct target *target, const struct group *group);
// Both return the slot.
int bind_region(struct writer *writer, const struct region *region, bool written);
int bind_scratch(struct writer *writer, int64_t offset, int64_t bytes, bool written);
// Gives the launch its fitting_threads(), and returns them.
int writer_threads(struct writer *writer, int wanted);
// Gives the launch its threads, and asks for its occupancy.
void writer_configure(struct writer *writer, const struct config_choice *choice);
// Reserves shared memory, aligned for vectors, and defines `name` as its first word.
void define_shared(struct writer *writer, const char *name, int64_t words);
// Words at the start of shared memory for team reductions, if teams this wide need them.
void reserve_team_space(struct writer *writer, int widest_team);
// Appends the NULL-terminated templates and passes the launch on. The writer is finished, even on failure.
sinter_status writer_finish(struct writer *writer, int64_t blocks, const char *const *templates,
                            struct launch_sink *sink);

// A constant is compiled in. The others are arguments, which may change without a compile.
struct term constant(int64_t value);
struct term word_argument(struct writer *writer, int64_t value);
struct term float_argument(struct writer *writer, float value);
struct term index_argument(struct writer *writer, int64_t value);
// Returns the first word, for QUOTIENT and REMAINDER.
int divisor_argument(struct writer *writer, int64_t value);
struct term type_name(sinter_type type);
struct term boolean(bool value);

void define(struct writer *writer, const char *name, struct term value);
// Defines `name(i)` as entry i.
void define_table(struct writer *writer, const char *name, const struct term *entries, int count);
void write_terms(struct writer *writer, struct recipe terms);
// Adds a template, or a text with a `$` for each further argument: see TERMS.
#define CODE(writer, ...) write_terms(writer, TERMS(__VA_ARGS__))

#endif
