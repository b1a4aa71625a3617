// A small language-model runtime on sinter.h alone: it continues a prompt with the likeliest tokens.
//
//   cc -O2 examples/generate.c examples/llama/*.c $(pkg-config --cflags --libs sinter) -lm -o generate
#include "llama/fail.h"
#include "llama/model.h"
#include "llama/tokenizer.h"

#include <locale.h>
#include <math.h>
#include <string.h>

static const char usage[] = "usage: generate [-d DEVICE] [-n TOKENS] [--ids] MODEL.gguf PROMPT\n"
                            "  -d     such as cpu or cuda0; by default the best that works\n"
                            "  -n     the most tokens to add; by default 64\n"
                            "  --ids  print token ids instead of text\n";
enum { LONGEST_CONTEXT = 1 << 24 };

struct options {
    const char *path, *prompt, *device;
    long tokens;
    bool ids;
};

static bool parse(struct options *options, char **words) {
    for (; *words && **words == '-'; words++) {
        char *end = NULL;
        if (strcmp(*words, "--ids") == 0)
            options->ids = true;
        else if (strcmp(*words, "-d") == 0 && words[1])
            options->device = *++words;
        else if (strcmp(*words, "-n") == 0 && words[1] && *words[1])
            options->tokens = strtol(*++words, &end, 10);
        else
            return false;
        if ((end && *end) || options->tokens < 0)
            return false;
    }
    if (!words[0] || !words[1] || words[2])
        return false;
    options->path = words[0];
    options->prompt = words[1];
    return true;
}

static int32_t likeliest(const float *logits, int count) {
    int32_t best = 0;
    for (int32_t i = 0; i < count; i++) {
        if (isnan(logits[i]))
            FAIL("the model's answer is not a number; its weights may be damaged");
        best = logits[i] > logits[best] ? i : best;
    }
    return best;
}

static void show_prompt(const struct options *options, const int32_t *tokens, int count) {
    if (!options->ids)
        (void)fputs(options->prompt, stdout);
    for (int i = 0; options->ids && i < count; i++)
        printf(i ? " %d" : "%d", tokens[i]);
}

static void generate(const struct options *options, const struct gguf *gguf, const struct tokenizer *tokenizer,
                     const int32_t *prompt, int count) {
    int trained = gguf_integer(gguf, "llama.context_length", NAN, 1, LONGEST_CONTEXT);
    if (count == 0)
        FAIL("the prompt is empty");
    if (options->tokens > trained - count)
        FAIL("%d tokens of prompt and %ld more exceed the model's context of %d", count, options->tokens, trained);
    sinter_device *device = sinter_device_open(options->device);
    if (!device)
        FAIL("%s", sinter_last_error());
    struct model *model = model_load(gguf, device, tokenizer_size(tokenizer), count + (int)options->tokens);

    show_prompt(options, prompt, count);
    int32_t token = 0;
    for (long made = 0; made < options->tokens; made++) {
        (void)fflush(stdout);
        const float *logits = made ? model_read(model, &token, 1) : model_read(model, prompt, count);
        token = likeliest(logits, tokenizer_size(tokenizer));
        if (token_ends_text(tokenizer, token))
            break;
        if (options->ids)
            printf(" %d", token);
        else
            print_token(tokenizer, token, stdout);
    }
    model_free(model);
    sinter_device_close(device);
}

int main(int word_count, char **words) {
    struct options options = {.tokens = 64};
    if (word_count < 1 || !parse(&options, words + 1)) {
        bool asked = word_count == 2 && strcmp(words[1], "--help") == 0;
        (void)fputs(usage, asked ? stdout : stderr);
        return asked ? 0 : 2;
    }
    (void)setlocale(LC_CTYPE, "C.UTF-8"); // for the tokenizer to know letters outside ASCII

    struct gguf gguf = gguf_open(options.path);
    model_check(&gguf);
    struct tokenizer *tokenizer = tokenizer_load(&gguf);
    int count = 0;
    int32_t *prompt = tokenize(tokenizer, options.prompt, &count);
    if (options.tokens)
        generate(&options, &gguf, tokenizer, prompt, count);
    else
        show_prompt(&options, prompt, count);
    putchar('\n');

    free(prompt);
    tokenizer_free(tokenizer);
    gguf_close(&gguf);
    return 0;
}
