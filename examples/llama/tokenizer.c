// Both kinds of vocabulary start from single characters, and keep joining the best pair of neighbours.
#include "tokenizer.h"

#include "fail.h"
#include "words.h"

#include <math.h>
#include <string.h>

enum token_type { UNKNOWN = 2, CONTROL = 3, USER_DEFINED = 4, BYTE = 6 };
enum { NONE = -1, STAND_IN_LIMIT = 512 };
// How SentencePiece spells a space.
static const char LOW_BLOCK[] = "\xe2\x96\x81";
enum { LOW_BLOCK_SIZE = sizeof LOW_BLOCK - 1 };

// Strings, and an order in which to search them.
struct list {
    struct string *items;
    const struct string **sorted;
    size_t count;
};

struct tokenizer {
    struct list tokens, merges;
    double *types, *scores;
    int32_t *specials;
    int special_count;
    word_rule *first_word; // NULL for SentencePiece
    bool adds_start, adds_space;
    int32_t start, end, end_of_turn;
    // Byte-level tokens spell each byte as a visible character.
    int stand_in[256];
    unsigned char byte_of[STAND_IN_LIMIT];
};

struct tokens {
    int32_t *ids;
    int count;
};

static int compare(const void *first, const void *second) {
    const struct string *a = *(const struct string *const *)first, *b = *(const struct string *const *)second;
    return a->size != b->size ? (a->size < b->size ? -1 : 1) : memcmp(a->data, b->data, a->size);
}

static struct list load_list(const struct gguf *gguf, const char *name) {
    struct list list = {0};
    list.items = gguf_strings(gguf, name, &list.count);
    if (list.count > INT32_MAX)
        FAIL("setting '%s' is too long", name);
    list.sorted = new_array(list.count, sizeof(void *));
    for (size_t i = 0; i < list.count; i++)
        list.sorted[i] = &list.items[i];
    qsort((void *)list.sorted, list.count, sizeof(void *), compare);
    return list;
}

static int32_t find(const struct list *list, struct string string) {
    const struct string *key = &string;
    const struct string *const *found = bsearch(&key, list->sorted, list->count, sizeof(void *), compare);
    return found ? (int32_t)(*found - list->items) : NONE;
}

static void load_byte_level(struct tokenizer *tokenizer, const struct gguf *gguf) {
    struct string rule = gguf_string(gguf, "tokenizer.ggml.pre", NULL);
    if (string_is(rule, "smollm"))
        tokenizer->first_word = smollm_word;
    else if (string_is(rule, "llama-bpe") || string_is(rule, "llama3"))
        tokenizer->first_word = llama3_word;
    else
        FAIL("the tokenizer cuts words by rule '%.*s'; only 'llama-bpe' and 'smollm' are known", SHOWN(rule));
    tokenizer->merges = load_list(gguf, "tokenizer.ggml.merges");
    for (int byte = 0, spare = 256; byte < 256; byte++) {
        bool visible = (byte > ' ' && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
        tokenizer->stand_in[byte] = visible ? byte : spare++;
        tokenizer->byte_of[tokenizer->stand_in[byte]] = (unsigned char)byte;
    }
}

struct tokenizer *tokenizer_load(const struct gguf *gguf) {
    struct tokenizer *tokenizer = new_array(1, sizeof *tokenizer);
    struct string kind = gguf_string(gguf, "tokenizer.ggml.model", NULL);
    if (!string_is(kind, "llama") && !string_is(kind, "gpt2"))
        FAIL("the tokenizer is '%.*s'; only 'llama' and 'gpt2' are known", SHOWN(kind));
    tokenizer->tokens = load_list(gguf, "tokenizer.ggml.tokens");
    size_t count = tokenizer->tokens.count;
    if (string_is(kind, "llama"))
        tokenizer->scores = gguf_numbers(gguf, "tokenizer.ggml.scores", count);
    else
        load_byte_level(tokenizer, gguf);

    tokenizer->types = gguf_numbers(gguf, "tokenizer.ggml.token_type", count);
    tokenizer->specials = new_array(count, sizeof *tokenizer->specials);
    for (size_t i = 0; i < count; i++)
        if (tokenizer->types[i] >= UNKNOWN && tokenizer->types[i] <= USER_DEFINED)
            tokenizer->specials[tokenizer->special_count++] = (int32_t)i;

    int last = (int)count - 1;
    tokenizer->start = gguf_integer(gguf, "tokenizer.ggml.bos_token_id", NAN, 0, last);
    tokenizer->end = gguf_integer(gguf, "tokenizer.ggml.eos_token_id", NAN, 0, last);
    tokenizer->end_of_turn = gguf_integer(gguf, "tokenizer.ggml.eot_token_id", tokenizer->end, 0, last);
    tokenizer->adds_start =
        gguf_number(gguf, "tokenizer.ggml.add_bos_token", tokenizer->first_word != smollm_word) != 0;
    tokenizer->adds_space = gguf_number(gguf, "tokenizer.ggml.add_space_prefix", 1) != 0;
    return tokenizer;
}

void tokenizer_free(struct tokenizer *tokenizer) {
    free(tokenizer->tokens.items);
    free((void *)tokenizer->tokens.sorted);
    free(tokenizer->merges.items);
    free((void *)tokenizer->merges.sorted);
    free(tokenizer->types);
    free(tokenizer->scores);
    free(tokenizer->specials);
    free(tokenizer);
}

int tokenizer_size(const struct tokenizer *tokenizer) {
    return (int)tokenizer->tokens.count;
}

// How much the vocabulary wants these neighbours joined; -INFINITY if not at all.
static double pair_score(const struct tokenizer *tokenizer, struct string left, struct string right) {
    size_t size = left.size + right.size;
    if (tokenizer->scores) {
        int32_t token = find(&tokenizer->tokens, (struct string){left.data, size});
        return token == NONE ? -INFINITY : tokenizer->scores[token];
    }
    char *merge = new_array(size + 1, 1);
    memcpy(merge, left.data, left.size);
    merge[left.size] = ' ';
    memcpy(merge + left.size + 1, right.data, right.size);
    int32_t rank = find(&tokenizer->merges, (struct string){merge, size + 1});
    free(merge);
    return rank == NONE ? -INFINITY : -(double)rank;
}

// What has no token is written byte by byte, with tokens such as <0x0A>.
static void add_piece(const struct tokenizer *tokenizer, struct string piece, struct tokens *out) {
    int32_t token = find(&tokenizer->tokens, piece);
    if (token != NONE)
        out->ids[out->count++] = token;
    for (size_t i = 0; token == NONE && i < piece.size; i++) {
        char name[8];
        int size = snprintf(name, sizeof name, "<0x%02X>", (unsigned char)piece.data[i]);
        out->ids[out->count] = find(&tokenizer->tokens, (struct string){name, (size_t)size});
        if (out->ids[out->count++] == NONE)
            FAIL("the vocabulary cannot spell '%.*s'", SHOWN(piece));
    }
}

static void add_joined(const struct tokenizer *tokenizer, struct string text, struct tokens *out) {
    struct part {
        struct string text;
        double score; // of joining the next
    } *parts = new_array(text.size, sizeof *parts);
    size_t count = 0;
    for (; text.size; text = after(text, parts[count++].text.size))
        parts[count].text = (struct string){text.data, character_size(text)};
    for (size_t i = 0; i + 1 < count; i++)
        parts[i].score = pair_score(tokenizer, parts[i].text, parts[i + 1].text);
    while (count > 1) {
        size_t best = 0;
        for (size_t i = 1; i + 1 < count; i++)
            best = parts[i].score > parts[best].score ? i : best;
        if (parts[best].score == -INFINITY)
            break;
        parts[best].text.size += parts[best + 1].text.size;
        memmove(&parts[best + 1], &parts[best + 2], (--count - best - 1) * sizeof *parts);
        for (size_t i = best ? best - 1 : 0; i <= best && i + 1 < count; i++)
            parts[i].score = pair_score(tokenizer, parts[i].text, parts[i + 1].text);
    }
    for (size_t i = 0; i < count; i++)
        add_piece(tokenizer, parts[i].text, out);
    free(parts);
}

static void add_sentence(const struct tokenizer *tokenizer, struct string text, struct tokens *out) {
    char *spelled = new_array(text.size + 1, LOW_BLOCK_SIZE);
    size_t size = 0;
    for (ptrdiff_t i = tokenizer->adds_space ? -1 : 0; i < (ptrdiff_t)text.size; i++) {
        bool space = i < 0 || text.data[i] == ' ';
        memcpy(spelled + size, space ? LOW_BLOCK : &text.data[i], space ? LOW_BLOCK_SIZE : 1);
        size += space ? LOW_BLOCK_SIZE : 1;
    }
    add_joined(tokenizer, (struct string){spelled, size}, out);
    free(spelled);
}

static void add_word(const struct tokenizer *tokenizer, struct string word, struct tokens *out) {
    char *spelled = new_array(word.size, 2);
    size_t size = 0;
    for (size_t i = 0; i < word.size; i++) {
        int code = tokenizer->stand_in[(unsigned char)word.data[i]];
        if (code >= 0x80)
            spelled[size++] = (char)(0xc0 | code >> 6);
        spelled[size++] = (char)(code < 0x80 ? code : 0x80 | (code & 0x3f));
    }
    // Llama 3 takes a word that is a token whole, whatever its merges would give.
    bool whole =
        tokenizer->first_word == llama3_word && find(&tokenizer->tokens, (struct string){spelled, size}) != NONE;
    (whole ? add_piece : add_joined)(tokenizer, (struct string){spelled, size}, out);
    free(spelled);
}

static void add_plain_text(const struct tokenizer *tokenizer, struct string text, struct tokens *out) {
    if (!tokenizer->first_word && text.size)
        add_sentence(tokenizer, text, out);
    while (tokenizer->first_word && text.size) {
        size_t size = tokenizer->first_word(text);
        add_word(tokenizer, (struct string){text.data, size}, out);
        text = after(text, size);
    }
}

// The longest special token with which the text starts.
static int32_t leading_special(const struct tokenizer *tokenizer, struct string text) {
    int32_t found = NONE;
    size_t longest = 0;
    for (int i = 0; i < tokenizer->special_count; i++) {
        struct string special = tokenizer->tokens.items[tokenizer->specials[i]];
        if (special.size > longest && special.size <= text.size && memcmp(special.data, text.data, special.size) == 0) {
            found = tokenizer->specials[i];
            longest = special.size;
        }
    }
    return found;
}

int32_t *tokenize(const struct tokenizer *tokenizer, const char *text, int *count) {
    struct string rest = {text, strlen(text)};
    // At worst each byte is a space and has one put before it, and both are written byte by byte.
    struct tokens out = {new_array(rest.size * 2 * LOW_BLOCK_SIZE + 1, sizeof *out.ids), 0};
    if (tokenizer->adds_start)
        out.ids[out.count++] = tokenizer->start;
    while (rest.size) {
        size_t plain = 0;
        int32_t special = NONE;
        while (plain < rest.size && (special = leading_special(tokenizer, after(rest, plain))) == NONE)
            plain++;
        add_plain_text(tokenizer, (struct string){rest.data, plain}, &out);
        if (special != NONE)
            out.ids[out.count++] = special;
        rest = after(rest, plain + (special == NONE ? 0 : tokenizer->tokens.items[special].size));
    }
    *count = out.count;
    return out.ids;
}

void print_token(const struct tokenizer *tokenizer, int32_t token, FILE *stream) {
    struct string text = tokenizer->tokens.items[token];
    double type = tokenizer->types[token];
    if (type == BYTE && text.size == strlen("<0x0A>")) {
        (void)fputc((int)strtol((char[]){text.data[3], text.data[4], 0}, NULL, 16), stream);
        return;
    }
    for (size_t size; type != CONTROL && text.size; text = after(text, size)) {
        size = character_size(text);
        int code = size == 2 ? (text.data[0] & 0x1f) << 6 | (text.data[1] & 0x3f) : STAND_IN_LIMIT;
        if (tokenizer->first_word && type != USER_DEFINED && code < STAND_IN_LIMIT)
            (void)fputc(tokenizer->byte_of[code], stream);
        else if (!tokenizer->first_word && string_is((struct string){text.data, size}, LOW_BLOCK))
            (void)fputc(' ', stream);
        else
            (void)fwrite(text.data, 1, size, stream);
    }
}

bool token_ends_text(const struct tokenizer *tokenizer, int32_t token) {
    return token == tokenizer->end || token == tokenizer->end_of_turn;
}
