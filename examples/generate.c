// A small language-model runtime on sinter.h alone: it continues a prompt with the likeliest tokens.
//
//   cc -O2 examples/generate.c examples/llama/*.c $(pkg-config --cflags --libs sinter) -lm -o generate
#include "llama/fail.h"
#include "llama/model.h"
#include "llama/tokenizer.h"

#include <errno.h>
#include <getopt.h>
#include <locale.h>
#include <math.h>
#include <string.h>

const char program_name[] = "generate";
static const char usage[] = "usage: generate [-d DEVICE] [-n TOKENS] [--ids] [--] MODEL.gguf PROMPT\n"
                            "  -d     such as cpu or cuda0; by default the best that works\n"
                            "  -n     the most tokens to add; by default 64\n"
                            "  --ids  print token ids instead of text\n";
enum { LONGEST_CONTEXT = 1 << 24 };

struct options {
    const char *path, *prompt, *device;
    long tokens;
    bool ids;
};

_Noreturn static void stop_with_usage(int status) {
    (void)fputs(usage, status ? stderr : stdout);
    exit(status);
}

static struct options parse(int count, char **words) {
    static const struct option names[] = {{"ids", no_argument, NULL, 'i'}, {"help", no_argument, NULL, 'h'}, {0}};
    struct options options = {.tokens = 64};
    for (int option; (option = getopt_long(count, words, "d:n:h", names, NULL)) != -1;) {
        char *end = NULL;
        if (option == 'i')
            options.ids = true;
        else if (option == 'd')
            options.device = optarg;
        else if (option == 'n')
            options.tokens = strtol(optarg, &end, 10);
        else
            stop_with_usage(option == 'h' ? 0 : 2);
        if (end && (end == optarg || *end || options.tokens < 0))
            FAIL("-n takes a number of tokens, not '%s'", optarg);
    }
    if (count - optind != 2)
        stop_with_usage(2);
    options.path = words[optind];
    options.prompt = words[optind + 1];
    return options;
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
    struct options options = parse(word_count, words);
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
    if (fflush(stdout) != 0 || ferror(stdout))
        FAIL("cannot write the text: %s", strerror(errno));

    free(prompt);
    tokenizer_free(tokenizer);
    gguf_close(&gguf);
    return 0;
}
