// Reads a GGUF file: named settings, and named tensors. Everything points into the mapped file.
#ifndef LLAMA_GGUF_H
#define LLAMA_GGUF_H

#include <sinter.h>

#include <stdbool.h>

// Not terminated.
struct string {
    const char *data;
    size_t size;
};

// An array, or one value with a count of 1.
struct gguf_setting {
    struct string name;
    uint32_t type;
    size_t count;
    struct string bytes;
};

struct gguf_tensor {
    struct string name;
    sinter_type type;
    int64_t ne[4];
    uint64_t offset;
    struct string bytes;
};

struct gguf {
    struct string file;
    struct gguf_setting *settings;
    struct gguf_tensor *tensors;
    size_t setting_count, tensor_count;
};

struct gguf gguf_open(const char *path);
void gguf_close(struct gguf *gguf);

// Both give NULL if there is none of that name.
const struct gguf_setting *gguf_setting(const struct gguf *gguf, const char *name);
const struct gguf_tensor *gguf_tensor(const struct gguf *gguf, const char *name);

// A setting that is absent gives the fallback. As a fallback, NAN or NULL means that it is required.
double gguf_number(const struct gguf *gguf, const char *name, double fallback);
struct string gguf_string(const struct gguf *gguf, const char *name, const char *fallback);
// A whole number from `least` to `most`.
int gguf_integer(const struct gguf *gguf, const char *name, double fallback, int least, int most);

// Required arrays, which the caller frees.
double *gguf_numbers(const struct gguf *gguf, const char *name, size_t count);
struct string *gguf_strings(const struct gguf *gguf, const char *name, size_t *count);

bool string_is(struct string string, const char *text);
// The arguments of "%.*s", cut short in case the file is damaged.
#define SHOWN(string) (int)((string).size < 80 ? (string).size : 80), (string).data

#endif
