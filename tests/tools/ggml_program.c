// Stands in for a ggml program under `sinter run`. It loads the plugin, has the devices that DEVICES lists, each as a
// digit for its kind and then its name, and prints its arguments. HELP is the text that it adds to them.
// Unless IDLE is set, it claims to have computed a graph.
#include "plugin/idle.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_DEVICES = 8 };

static char *devices[MAX_DEVICES];
static size_t device_count;

size_t ggml_backend_dev_count(void) {
    return device_count;
}

void *ggml_backend_dev_get(size_t index) {
    return devices[index];
}

int ggml_backend_dev_type(const char *device) {
    return device[0] - '0';
}

const char *ggml_backend_dev_name(const char *device) {
    return device + 1;
}

int main(int count, char **arguments) {
    char *list = getenv("DEVICES");
    if (list && !dlopen(getenv("GGML_BACKEND_PATH"), RTLD_NOW))
        return 1;
    while (list && device_count < MAX_DEVICES)
        devices[device_count++] = strsep(&list, " ");
    const char *folder = getenv(IDLE_VARIABLE);
    if (folder && !getenv("IDLE") && chdir(folder) == 0)
        close(creat(IDLE_ENDED, 0600));
    for (int i = 1; i < count; i++)
        printf("<%s>", arguments[i]);
    puts(getenv("HELP") ? getenv("HELP") : "");
    return count > 1 && strcmp(arguments[count - 1], "fail") == 0 ? 7 : 0;
}
