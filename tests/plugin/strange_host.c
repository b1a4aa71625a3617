// Loads the plugin into a host that differs from ggml in one way, and prints how many devices it gets.
// usage: strange-host PLUGIN none|tables|tensors|graphs|version [GGML_BASE_LIBRARY]
//
// The library is a renamed copy of the real one, so that the plugin finds this program's symbols before its own.
#include "plugin/abi.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

static const char *difference;
static void *library;

static bool differs_in(const char *part) {
    return strcmp(difference, part) == 0;
}

#define REAL(function) ((__typeof__(function) *)dlsym(library, #function))

// As before ggml 0.10, whose table had two functions fewer.
const void *ggml_backend_get_device(const void *const *stream) {
    return REAL(ggml_backend_get_device)(differs_in("tables") ? stream - 2 : stream);
}

// As if the flags had moved.
void ggml_set_output(struct host_tensor *tensor) {
    if (!differs_in("tensors"))
        REAL(ggml_set_output)(tensor);
}

// As if a field had been put before the uid.
struct host_graph *ggml_new_graph_custom(void *context, size_t nodes, bool gradients) {
    struct host_graph *graph = REAL(ggml_new_graph_custom)(context, nodes, gradients);
    graph->nodes += differs_in("graphs");
    return graph;
}

const char *ggml_version(void) {
    return differs_in("version") ? "0.99.0" : REAL(ggml_version)();
}

int main(int count, char **words) {
    if (count < 3)
        return 2;
    difference = words[2];
    library = count > 3 ? dlopen(words[3], RTLD_NOW | RTLD_GLOBAL) : NULL;
    void *plugin = count == 3 || library ? dlopen(words[1], RTLD_NOW | RTLD_LOCAL) : NULL;
    if (!plugin) {
        puts(dlerror());
        return 1;
    }
    struct host_registry *registry = ((struct host_registry * (*)(void)) dlsym(plugin, "ggml_backend_init"))();
    printf("%zu devices\n", registry->device_count(registry));
    return 0;
}
