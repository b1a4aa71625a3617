#include "backend/tuning.h"

#include "backend/disk_cache.h"
#include "base/ascii.h"
#include "base/escape.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *work_name(int work) {
    static const char *const names[] = {"matvec", "gemm", "experts", "convolution", "attention"};
    return work < COUNT_OF(names) ? names[work] : NULL;
}

static const char *family_name(int family) {
    static const char *const names[] = {"portable", "quantised", "mma",       "decode",
                                        "wgmma",    "coopmat",   "fragments", "cublas"};
    return family < COUNT_OF(names) ? names[family] : NULL;
}

static const char *type_word(int type) {
    return type_info(type) ? type_info(type)->name : NULL;
}

#define AT(member) offsetof(struct config_choice, member)
enum { PROBLEM_FIELDS = 7, PRINTED_FIELDS = 17 };

// A field without a name is written as its value alone.
static const struct field {
    const char *name;
    size_t offset;
    const char *(*word)(int value); // NULL for a number
} fields[] = {{"", AT(problem.work), work_name},
              {"type", AT(problem.type), type_word},
              {"m", AT(problem.m), NULL},
              {"n", AT(problem.n), NULL},
              {"k", AT(problem.k), NULL},
              {"batch", AT(problem.batch), NULL},
              {"gqa", AT(problem.gqa), NULL},
              {"", AT(config.family), family_name},
              {"operands", AT(config.operand_type), type_word},
              {"tile_m", AT(config.tile_m), NULL},
              {"tile_n", AT(config.tile_n), NULL},
              {"tile_k", AT(config.tile_k), NULL},
              {"stages", AT(config.stages), NULL},
              {"threads", AT(config.threads), NULL},
              {"blocks_per_sm", AT(config.blocks_per_sm), NULL},
              {"shared_bytes", AT(config.shared_bytes), NULL},
              {"splits", AT(splits), NULL},
              {"candidate", AT(candidate), NULL}};

static int64_t get_field(const struct config_choice *choice, int index) {
    const void *at = (const char *)choice + fields[index].offset;
    return index < PROBLEM_FIELDS ? *(const int64_t *)at : *(const int *)at;
}

static void set_field(struct config_choice *choice, int index, int64_t value) {
    void *at = (char *)choice + fields[index].offset;
    if (index < PROBLEM_FIELDS)
        *(int64_t *)at = value;
    else
        *(int *)at = (int)value;
}

static void print_fields(const struct config_choice *choice, int first, int end, struct text *text) {
    for (int i = first, last = NONE; i < end; i++) {
        int64_t value = get_field(choice, i);
        if (value == ANY || (fields[i].offset == AT(problem.gqa) && !value))
            continue;
        if (last != NONE)
            text_add(text, last < PROBLEM_FIELDS && i >= PROBLEM_FIELDS ? ": " : " ");
        last = i;
        text_printf(text, "%s%s", fields[i].name, *fields[i].name ? "=" : "");
        if (fields[i].word)
            text_add(text, fields[i].word((int)value));
        else
            text_printf(text, "%" PRId64, value);
    }
}

void choice_print(const struct config_choice *choice, struct text *text) {
    print_fields(choice, 0, PRINTED_FIELDS, text);
}

void config_print(const struct config_choice *choice, struct text *text) {
    print_fields(choice, PROBLEM_FIELDS, PRINTED_FIELDS, text);
}

void problem_print(const struct problem *problem, struct text *text) {
    print_fields(&(struct config_choice){.problem = *problem}, 0, PROBLEM_FIELDS, text);
}

// ANY if the word is no value of the field.
static int64_t parse_value(int index, const char *word) {
    for (int value = 0; fields[index].word && value < TYPE_LIMIT; value++)
        if (fields[index].word(value) && ascii_equal_in_any_case(word, fields[index].word(value)))
            return value;
    char *end;
    int64_t number = strtoll(word, &end, 10), most = index < PROBLEM_FIELDS ? INT64_MAX - 1 : INT32_MAX;
    return !fields[index].word && ascii_is_digit(*word) && !*end && number <= most ? number : ANY;
}

static sinter_status parse_word(const char *name, const char *word, struct config_choice *rule) {
    bool is_named = false;
    for (int i = 0; i < COUNT_OF(fields); i++) {
        if (!ascii_equal_in_any_case(name, fields[i].name))
            continue;
        is_named = true;
        if (parse_value(i, word) != ANY) {
            set_field(rule, i, parse_value(i, word));
            return SINTER_OK;
        }
    }
    if (!*name)
        return FAIL(SINTER_INVALID, "'%s' is not a kind of work, a family of kernels or a NAME=VALUE", word);
    return is_named ? FAIL(SINTER_INVALID, "%s cannot be '%s'", name, word)
                    : FAIL(SINTER_INVALID, "a configuration has no field '%s'", name);
}

#define BLANKS " \t\r"
#define SEPARATORS BLANKS ",:"
enum { WORD_SIZE = 32 };

// Returns what follows the word and any blanks.
static const char *take_word(const char *text, char word[WORD_SIZE]) {
    size_t length = strcspn(text, SEPARATORS "=;#\n");
    (void)snprintf(word, WORD_SIZE, "%.*s", (int)min64((int64_t)length, WORD_SIZE), text);
    return text + length + strspn(text + length, BLANKS);
}

sinter_status rules_parse(const char *text, struct config_rules *rules) {
    while (*(text += strspn(text, SEPARATORS ";\n"))) {
        if (*text == '#') {
            text += strcspn(text, "\n");
            continue;
        }
        struct config_choice rule = {0};
        for (int i = 0; i < COUNT_OF(fields); i++)
            set_field(&rule, i, ANY);
        for (; !strchr(";#\n", *text); text += strspn(text, SEPARATORS)) {
            char first[WORD_SIZE], second[WORD_SIZE];
            text = take_word(text, first);
            bool has_name = *text == '=';
            if (has_name)
                text = take_word(text + 1 + strspn(text + 1, BLANKS), second);
            TRY(parse_word(has_name ? first : "", has_name ? second : first, &rule));
        }
        TRY(reserve(&rules->list, &rules->capacity, rules->count, sizeof rule));
        rules->list[rules->count++] = rule;
    }
    return SINTER_OK;
}

// Only attention has a `gqa`, and it is not printed for other work.
static struct problem problem_of(const struct config_choice *rule) {
    struct problem problem = rule->problem;
    if (problem.gqa == ANY && problem.work != WORK_ATTENTION)
        problem.gqa = 0;
    return problem;
}

static sinter_status complete_problem(const struct config_rules *rules, struct problem *problem) {
    if (rules->count != 1)
        return FAIL(SINTER_INVALID, "it must be one problem");
    struct config_choice whole = {.problem = problem_of(rules->list)};
    whole.problem.batch = whole.problem.batch == ANY ? 1 : whole.problem.batch;
    whole.problem.gqa = whole.problem.work != WORK_ATTENTION ? 0 : whole.problem.gqa == ANY ? 1 : whole.problem.gqa;
    for (int i = 0; i < PROBLEM_FIELDS; i++) {
        int64_t value = get_field(&whole, i);
        bool may_be_zero =
            fields[i].word || (fields[i].offset == AT(problem.gqa) && whole.problem.work != WORK_ATTENTION);
        if (value == ANY)
            return FAIL(SINTER_INVALID, "it has no %s", i ? fields[i].name : "kind of work");
        if (!may_be_zero && (value < 1 || value > INT32_MAX))
            return FAIL(SINTER_INVALID, "%s must be from 1 to %d", fields[i].name, INT32_MAX);
    }
    *problem = whole.problem;
    return SINTER_OK;
}

sinter_status problem_parse(const char *text, struct problem *problem) {
    struct config_rules rules = {0};
    sinter_status status = rules_parse(text, &rules);
    if (status == SINTER_OK)
        status = complete_problem(&rules, problem);
    free(rules.list);
    return status;
}

bool tuning_path(const sinter_device *device, char path[PATH_SIZE]) {
    char folder[PATH_SIZE];
    struct hash name = {0};
    hash_string(&name, device->identity);
    return disk_cache_directory(folder) &&
           snprintf(path, PATH_SIZE, "%s/%016" PRIx64 TUNING_SUFFIX, folder, name.low) < PATH_SIZE;
}

sinter_status tuning_read(const char *path, struct text *contents, struct config_rules *rules) {
    struct blob file;
    if (!os_read_file(path, &file))
        return SINTER_OK;
    int before = rules->count;
    text_add_bytes(contents, file.data, file.size);
    free(file.data);
    if (contents->failed)
        return SINTER_NO_MEMORY;
    const char *text = text_string(contents);
    // What is left of a line that was cut short would be a rule for more problems.
    bool whole = strlen(text) == contents->length && (!contents->length || text[contents->length - 1] == '\n');
    sinter_status status = whole ? rules_parse(text, rules) : FAIL(SINTER_INVALID, "it is cut short, or is not text");
    rules->count = status == SINTER_OK ? rules->count : before;
    return status;
}

static void add_line(const struct config_choice *rule, struct text *text) {
    print_fields(rule, 0, COUNT_OF(fields), text);
    text_add(text, "\n");
}

sinter_status tuning_save(const sinter_device *device, const struct problem *problem,
                          const struct config_choice *winner) {
    char folder[PATH_SIZE], path[PATH_SIZE];
    if (!disk_cache_directory(folder) || !tuning_path(device, path))
        return FAIL(SINTER_UNAVAILABLE, "there is no cache: set " HOME_VARIABLE " or SINTER_CACHE_DIR");
    struct text text = {0};
    struct config_rules rules = {0};
    sinter_status status = tuning_read(path, &text, &rules) == SINTER_NO_MEMORY ? SINTER_NO_MEMORY : SINTER_OK;
    text_clear(&text);
    text_add(&text, "# ");
    text_add_escaped(&text, AS_TEXT, device->identity);
    text_add(&text, "\n");
    // It goes first, or a wider rule could hide it.
    if (winner)
        add_line(winner, &text);
    for (int i = 0; i < rules.count; i++) {
        struct problem other = problem_of(&rules.list[i]);
        if (memcmp(&other, problem, sizeof other) != 0)
            add_line(&rules.list[i], &text);
    }
    status = text.failed ? SINTER_NO_MEMORY : status;
    if (status == SINTER_OK &&
        !(os_make_directories(folder) && os_replace_file(path, &(struct blob){text.data, text.length}, 1)))
        status = FAIL(SINTER_UNAVAILABLE, "cannot write %s: %s", path, strerror(errno));
    free(rules.list);
    text_free(&text);
    return status;
}

static sinter_status add_winners(sinter_device *device) {
    char path[PATH_SIZE];
    struct text text = {0};
    int forced = device->rules.count;
    sinter_status status = tuning_path(device, path) ? tuning_read(path, &text, &device->rules) : SINTER_OK;
    text_free(&text);
    if (status == SINTER_INVALID)
        log_info("%s: %s is passed over: %s", device->info.name, path, sinter_last_error());
    else if (device->rules.count > forced)
        log_info("%s: %d tuned configurations from %s", device->info.name, device->rules.count - forced, path);
    return status == SINTER_INVALID ? SINTER_OK : status;
}

sinter_status tuning_load(sinter_device *device) {
    const char *forced = os_variable("SINTER_CONFIG");
    if (!device->driver->lower)
        return SINTER_OK;
    device->target.rules = &device->rules;
    sinter_status status = rules_parse(forced ? forced : "", &device->rules);
    return status == SINTER_OK ? add_winners(device) : FAIL(status, "SINTER_CONFIG: %s", sinter_last_error());
}
