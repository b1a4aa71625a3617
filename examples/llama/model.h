// A Llama model on a Sinter device, with the keys and values of the tokens that it has read.
#ifndef LLAMA_MODEL_H
#define LLAMA_MODEL_H

#include "gguf.h"

struct model;

// Stops the program unless the file holds a model of a kind that model_load() knows.
void model_check(const struct gguf *gguf);
// Copies the weights to the device, and makes room for `context` tokens.
struct model *model_load(const struct gguf *gguf, sinter_device *device, int vocabulary, int context);
void model_free(struct model *model);

// Reads further tokens, and gives the logits of the one to follow them. They last until the next call.
const float *model_read(struct model *model, const int32_t *tokens, int count);

#endif
