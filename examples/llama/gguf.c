#include "gguf.h"

#include "fail.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum value_type { U8, I8, U16, I16, U32, I32, F32, BOOL, STRING, ARRAY, U64, I64, F64, VALUE_TYPES };
// A string takes at least its length.
static const size_t value_sizes[VALUE_TYPES] = {1, 1, 2, 2, 4, 4, 4, 1, 8, 0, 8, 8, 8};
enum { SMALLEST_SETTING = 13, SMALLEST_TENSOR = 24 };

bool string_is(struct string string, const char *text) {
    return string.size == strlen(text) && memcmp(string.data, text, string.size) == 0;
}

// Each `take` removes something from the front of what is left to read.
static struct string take(struct string *rest, uint64_t size) {
    if (size > rest->size)
        FAIL("the file is truncated or damaged: it ends inside its header");
    struct string taken = {rest->data, size};
    *rest = (struct string){rest->data + size, rest->size - size};
    return taken;
}

static uint64_t take_unsigned(struct string *rest, size_t size) {
    const char *bytes = take(rest, size).data;
    uint64_t value = 0;
    while (size--)
        value = value << 8 | (unsigned char)bytes[size];
    return value;
}

static struct string take_string(struct string *rest) {
    return take(rest, take_unsigned(rest, 8));
}

// A count is believed only if that many items could follow.
static size_t take_count(struct string *rest, size_t smallest_item) {
    uint64_t count = take_unsigned(rest, 8);
    if (count > rest->size / smallest_item)
        FAIL("the file is truncated or damaged: its header lists more than it holds");
    return count;
}

static double take_number(struct string *rest, uint32_t type) {
    union {
        uint64_t bits;
        double value;
    } wide = {take_unsigned(rest, value_sizes[type])};
    union {
        uint32_t bits;
        float value;
    } narrow = {(uint32_t)wide.bits};
    if (type == F32 || type == F64)
        return type == F32 ? narrow.value : wide.value;
    int bits = 8 * (int)value_sizes[type];
    bool negative = (type == I8 || type == I16 || type == I32 || type == I64) && wide.bits >> (bits - 1);
    return (double)wide.bits - (negative ? ldexp(1, bits) : 0);
}

static struct gguf_setting take_setting(struct string *rest) {
    struct gguf_setting setting = {.name = take_string(rest), .count = 1};
    setting.type = (uint32_t)take_unsigned(rest, 4);
    bool is_array = setting.type == ARRAY;
    if (is_array)
        setting.type = (uint32_t)take_unsigned(rest, 4);
    if (setting.type >= VALUE_TYPES || setting.type == ARRAY)
        FAIL("the file is damaged: setting '%.*s' has no known type", SHOWN(setting.name));
    if (is_array)
        setting.count = take_count(rest, value_sizes[setting.type]);
    setting.bytes = *rest;
    for (size_t i = 0; i < setting.count; i++)
        take(rest, setting.type == STRING ? take_unsigned(rest, 8) : value_sizes[setting.type]);
    setting.bytes.size -= rest->size;
    return setting;
}

static struct gguf_tensor take_tensor(struct string *rest) {
    struct gguf_tensor tensor = {.name = take_string(rest), .ne = {1, 1, 1, 1}};
    uint64_t dimensions = take_unsigned(rest, 4);
    if (dimensions > 4)
        FAIL("the file is damaged: tensor '%.*s' has more than four dimensions", SHOWN(tensor.name));
    for (uint64_t d = 0; d < dimensions; d++)
        tensor.ne[d] = (int64_t)take_unsigned(rest, 8);
    tensor.type = (sinter_type)take_unsigned(rest, 4);
    tensor.offset = take_unsigned(rest, 8);
    return tensor;
}

static void find_bytes(struct gguf_tensor *tensor, struct string data) {
    size_t size = sinter_row_bytes(tensor->type, tensor->ne[0]);
    if (tensor->ne[0] < 1 || tensor->ne[1] < 1 || tensor->ne[2] < 1 || tensor->ne[3] < 1)
        FAIL("the file is damaged: tensor '%.*s' is empty", SHOWN(tensor->name));
    if (!size)
        FAIL("tensor '%.*s': %s", SHOWN(tensor->name), sinter_last_error());
    for (int d = 1; d < 4; d++)
        size = (uint64_t)tensor->ne[d] > SIZE_MAX / size ? SIZE_MAX : size * (size_t)tensor->ne[d];
    if (size > data.size || tensor->offset > data.size - size)
        FAIL("the file is truncated: it ends before the end of tensor '%.*s'", SHOWN(tensor->name));
    tensor->bytes = (struct string){data.data + tensor->offset, size};
}

static struct string map_file(const char *path) {
    struct stat about;
    int file = open(path, O_RDONLY);
    if (file < 0 || fstat(file, &about) != 0)
        FAIL("%s: %s", path, strerror(errno));
    if (!S_ISREG(about.st_mode) || about.st_size < 4)
        FAIL("%s is not a GGUF file", path);
    const char *data = mmap(NULL, (size_t)about.st_size, PROT_READ, MAP_PRIVATE, file, 0);
    if (data == MAP_FAILED)
        FAIL("%s: %s", path, strerror(errno));
    close(file);
    return (struct string){data, (size_t)about.st_size};
}

struct gguf gguf_open(const char *path) {
    struct gguf gguf = {.file = map_file(path)};
    struct string rest = gguf.file;
    if (!string_is(take(&rest, 4), "GGUF"))
        FAIL("%s is not a GGUF file", path);
    unsigned version = (unsigned)take_unsigned(&rest, 4);
    if (version != 2 && version != 3)
        FAIL("%s is GGUF version %u; only little-endian versions 2 and 3 are read", path, version);

    size_t tensors = take_count(&rest, SMALLEST_TENSOR), settings = take_count(&rest, SMALLEST_SETTING);
    gguf.settings = new_array(settings, sizeof *gguf.settings);
    gguf.tensors = new_array(tensors, sizeof *gguf.tensors);
    while (gguf.setting_count < settings)
        gguf.settings[gguf.setting_count++] = take_setting(&rest);
    while (gguf.tensor_count < tensors)
        gguf.tensors[gguf.tensor_count++] = take_tensor(&rest);

    size_t alignment = (size_t)gguf_integer(&gguf, "general.alignment", 32, 1, 1 << 30);
    if (tensors)
        take(&rest, (alignment - (gguf.file.size - rest.size) % alignment) % alignment);
    for (size_t i = 0; i < tensors; i++)
        find_bytes(&gguf.tensors[i], rest);
    return gguf;
}

void gguf_close(struct gguf *gguf) {
    free(gguf->settings);
    free(gguf->tensors);
    munmap((void *)gguf->file.data, gguf->file.size);
}

const struct gguf_setting *gguf_setting(const struct gguf *gguf, const char *name) {
    for (size_t i = 0; i < gguf->setting_count; i++)
        if (string_is(gguf->settings[i].name, name))
            return &gguf->settings[i];
    return NULL;
}

const struct gguf_tensor *gguf_tensor(const struct gguf *gguf, const char *name) {
    for (size_t i = 0; i < gguf->tensor_count; i++)
        if (string_is(gguf->tensors[i].name, name))
            return &gguf->tensors[i];
    return NULL;
}

// A count of SIZE_MAX allows any.
static struct gguf_setting require(const struct gguf *gguf, const char *name, bool strings, size_t count) {
    const struct gguf_setting *setting = gguf_setting(gguf, name);
    if (!setting)
        FAIL("the file has no setting '%s'", name);
    if ((setting->type == STRING) != strings || (count != SIZE_MAX && setting->count != count))
        FAIL("setting '%s' has the wrong type or length", name);
    return *setting;
}

double gguf_number(const struct gguf *gguf, const char *name, double fallback) {
    if (!isnan(fallback) && !gguf_setting(gguf, name))
        return fallback;
    struct gguf_setting setting = require(gguf, name, false, 1);
    return take_number(&setting.bytes, setting.type);
}

int gguf_integer(const struct gguf *gguf, const char *name, double fallback, int least, int most) {
    double value = gguf_number(gguf, name, fallback);
    if (value != floor(value) || value < least || value > most)
        FAIL("setting '%s' is %.15g, not a whole number from %d to %d", name, value, least, most);
    return (int)value;
}

struct string gguf_string(const struct gguf *gguf, const char *name, const char *fallback) {
    if (fallback && !gguf_setting(gguf, name))
        return (struct string){fallback, strlen(fallback)};
    struct gguf_setting setting = require(gguf, name, true, 1);
    return take_string(&setting.bytes);
}

double *gguf_numbers(const struct gguf *gguf, const char *name, size_t count) {
    struct gguf_setting setting = require(gguf, name, false, count);
    double *numbers = new_array(count, sizeof *numbers);
    for (size_t i = 0; i < count; i++)
        numbers[i] = take_number(&setting.bytes, setting.type);
    return numbers;
}

struct string *gguf_strings(const struct gguf *gguf, const char *name, size_t *count) {
    struct gguf_setting setting = require(gguf, name, true, SIZE_MAX);
    struct string *strings = new_array(setting.count, sizeof *strings);
    for (size_t i = 0; i < setting.count; i++)
        strings[i] = take_string(&setting.bytes);
    *count = setting.count;
    return strings;
}
