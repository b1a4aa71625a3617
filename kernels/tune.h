#include <stdlib.h>
static inline int tune(const char *name, int value) {
    const char *text = getenv(name);
    return text ? (int)strtol(text, NULL, 10) : value;
}
