// Text to tokens and back, for SentencePiece vocabularies (Llama 2, Mistral) and byte-level ones (Llama 3, SmolLM).
#ifndef LLAMA_TOKENIZER_H
#define LLAMA_TOKENIZER_H

#include "gguf.h"

#include <stdio.h>

struct tokenizer;

// The file must stay open.
struct tokenizer *tokenizer_load(const struct gguf *gguf);
void tokenizer_free(struct tokenizer *tokenizer);
int tokenizer_size(const struct tokenizer *tokenizer);

// Special tokens may be spelled out in the text. The caller frees the result.
int32_t *tokenize(const struct tokenizer *tokenizer, const char *text, int *count);
void print_token(const struct tokenizer *tokenizer, int32_t token, FILE *stream);
bool token_ends_text(const struct tokenizer *tokenizer, int32_t token);

#endif
