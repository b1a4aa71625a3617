// Cuts text into the words within which a byte-level tokenizer may merge.
#ifndef LLAMA_WORDS_H
#define LLAMA_WORDS_H

#include "gguf.h"

// The size of the first word of a text that is not empty.
typedef size_t word_rule(struct string text);
word_rule smollm_word, llama3_word;

// The size of the first UTF-8 character. A stray byte counts as one.
size_t character_size(struct string text);

static inline struct string after(struct string text, size_t size) {
    return (struct string){text.data + size, text.size - size};
}

#endif
