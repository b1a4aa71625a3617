// Serves one of a ggml host's devices over ggml's RPC, as llama.cpp's rpc-server does where the host has that tool.
// usage: rpc-server RPC_LIBRARY DEVICE HOST:PORT
#include <ggml-backend.h>

#include <stdio.h>
#include <unistd.h>

typedef void (*server)(const char *address, const char *cache_folder, size_t threads, size_t device_count,
                       ggml_backend_dev_t *devices);

int main(int count, char **words) {
    ggml_backend_load_all();
    ggml_backend_reg_t rpc = count == 4 ? ggml_backend_load(words[1]) : NULL;
    ggml_backend_dev_t device = rpc ? ggml_backend_dev_by_name(words[2]) : NULL;
    server serve = device ? (server)ggml_backend_reg_get_proc_address(rpc, "ggml_backend_rpc_start_server") : NULL;
    if (!serve) {
        (void)fputs("usage: rpc-server RPC_LIBRARY DEVICE HOST:PORT, with a device that the host lists\n", stderr);
        return 2;
    }
    serve(words[3], NULL, (size_t)sysconf(_SC_NPROCESSORS_ONLN), 1, &device);
    return 1; // it returns only if it cannot listen
}
