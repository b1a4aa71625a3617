// Loads the plugin into a host that differs from ggml in one way, and prints how many devices it gets.
// usage: strange-host PLUGIN none|tables|tensors|graphs|version|old|new [GGML_BASE_LIBRARY]
//
// The plugin finds this program's symbols before the library's. `old` and `new` differ in tables and in version.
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

// As if the table had three functions fewer.
const void *ggml_backend_get_device(const void *const *stream) {
    return REAL(ggml_backend_get_device)(differs_in("tables") || differs_in("old") ? stream - 3 : stream);
}

// As if slots had changed places in a table of the same length.
void ggml_backend_buffer_clear(const void *const *buffer, uint8_t byte) {
    if (differs_in("new"))
        ((void (*)(const void *))((const any_function *)buffer)[4])(buffer);
    else
        REAL(ggml_backend_buffer_clear)(buffer, byte);
}

// As if the flags had moved.
void ggml_set_output(struct host_tensor *tensor) {
    if (!differs_in("tensors"))
        REAL(ggml_set_output)(tensor);
}

// As if a field had been put before the uid.
struct host_cgraph *ggml_new_graph_custom(void *context, size_t nodes, bool gradients) {
    struct host_cgraph *graph = REAL(ggml_new_graph_custom)(context, nodes, gradients);
    graph->nodes += differs_in("graphs");
    return graph;
}

const char *ggml_version(void) {
    if (differs_in("old") || differs_in("new"))
        return differs_in("old") ? "0.9.4" : "2.0.0";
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
    struct host_backend_reg *registry = ((struct host_backend_reg * (*)(void)) dlsym(plugin, "ggml_backend_init"))();
    printf("%zu devices\n", registry->get_device_count(registry));
    return 0;
}
