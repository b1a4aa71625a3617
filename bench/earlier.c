// Reads any JSON, however it was laid out since, and keeps each object that has a "device", a "case" and "us".
#include "bench/earlier.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_DEPTH = 16 };

struct reader {
    FILE *file;
    int next, line;
    struct earlier_run *run;
};

// A string without its quotes, a number or a literal. It is cut short if no name could be as long.
struct word {
    char text[SCENE_NAME_SIZE];
};

static int take(struct reader *reader) {
    int taken = reader->next;
    reader->line += taken == '\n';
    reader->next = getc(reader->file);
    return taken;
}

static bool consume(struct reader *reader, int letter) {
    while (isspace(reader->next))
        take(reader);
    return reader->next == letter && take(reader) == letter;
}

static sinter_status malformed(const struct reader *reader) {
    if (ferror(reader->file))
        return FAIL(SINTER_INVALID, "%s", strerror(errno));
    return FAIL(SINTER_INVALID, "line %d is not JSON, or the file was cut short", reader->line);
}

static sinter_status read_word(struct reader *reader, struct word *word) {
    size_t length = 0;
    bool quoted = consume(reader, '"');
    while (quoted ? reader->next != '"' && reader->next >= ' '
                  : isalnum(reader->next) || reader->next == '+' || reader->next == '-' || reader->next == '.') {
        int letter = take(reader);
        letter = letter == '\\' ? take(reader) : letter;
        if (length + 1 < sizeof word->text)
            word->text[length++] = (char)letter;
    }
    word->text[length] = '\0';
    return (quoted ? take(reader) == '"' : length > 0) ? SINTER_OK : malformed(reader);
}

static void note_member(struct earlier_time *time, const struct word *key, const struct word *value) {
    if (strcmp(key->text, "device") == 0)
        memcpy(time->device, value->text, sizeof time->device);
    if (strcmp(key->text, "case") == 0)
        memcpy(time->name, value->text, sizeof time->name);
    if (strcmp(key->text, "us") == 0)
        time->seconds = strtod(value->text, NULL) / 1e6;
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH
static sinter_status read_value(struct reader *reader, int depth, struct word *word) {
    int closer = consume(reader, '{') ? '}' : consume(reader, '[') ? ']' : 0;
    if (!closer)
        return read_word(reader, word);
    if (depth == MAX_DEPTH)
        return FAIL(SINTER_INVALID, "line %d is nested too deeply", reader->line);
    struct earlier_time time = {0};
    for (bool first = true; !consume(reader, closer); first = false) {
        struct word key = {0}, value = {0};
        if (!first && !consume(reader, ','))
            return malformed(reader);
        if (closer == '}' && (read_word(reader, &key) != SINTER_OK || !consume(reader, ':')))
            return malformed(reader);
        TRY(read_value(reader, depth + 1, &value));
        note_member(&time, &key, &value);
    }
    struct earlier_run *run = reader->run;
    if (!time.device[0] || !time.name[0] || !isfinite(time.seconds) || time.seconds <= 0)
        return SINTER_OK;
    TRY(reserve(&run->times, &run->capacity, run->count, sizeof time));
    run->times[run->count++] = time;
    return SINTER_OK;
}

sinter_status earlier_run_read(struct earlier_run *run, const char *path) {
    struct reader reader = {.file = fopen(path, "r"), .next = ' ', .line = 1, .run = run};
    if (!reader.file)
        return FAIL(SINTER_INVALID, "cannot read %s: %s", path, strerror(errno));
    sinter_status status = read_value(&reader, 0, &(struct word){0});
    if (status == SINTER_OK && !consume(&reader, EOF))
        status = malformed(&reader);
    if (status == SINTER_OK && !run->count)
        status = FAIL(SINTER_INVALID, "it holds no times from `sinter bench --json`");
    (void)fclose(reader.file);
    return status == SINTER_OK ? status : FAIL(status, "cannot read %s: %s", path, sinter_last_error());
}

double earlier_seconds(const struct earlier_run *run, const char *device, const char *name) {
    for (int i = 0; i < run->count; i++)
        if (strcmp(run->times[i].device, device) == 0 && strcmp(run->times[i].name, name) == 0)
            return run->times[i].seconds;
    return 0;
}
