// A ggml program that loads no plugin: it links Sinter, registers it, and prints the squares of 3 and 4.
#include <ggml-alloc.h>
#include <ggml-sinter.h>

#include <stdio.h>

// Stands for another static back end, which Sinter must neither clash with nor call.
ggml_backend_reg_t ggml_backend_init(void) {
    return NULL;
}

int main(void) {
    size_t devices = ggml_backend_sinter_register(), listed = ggml_backend_dev_count();
    if (!devices || ggml_backend_sinter_register() != devices || ggml_backend_dev_count() != listed)
        return 1;
    ggml_backend_t backend = ggml_backend_init_by_name("SINTER_CPU", NULL);
    struct ggml_context *context = ggml_init((struct ggml_init_params){1 << 20, NULL, true});
    if (!backend || !context)
        return 1;
    struct ggml_tensor *x = ggml_new_tensor_1d(context, GGML_TYPE_F32, 2), *y = ggml_mul(context, x, x);
    struct ggml_cgraph *graph = ggml_new_graph(context);
    ggml_build_forward_expand(graph, y);
    ggml_backend_buffer_t buffer = ggml_backend_alloc_ctx_tensors(context, backend);

    float values[] = {3, 4};
    ggml_backend_tensor_set(x, values, 0, sizeof values);
    bool computed = ggml_backend_graph_compute(backend, graph) == GGML_STATUS_SUCCESS;
    ggml_backend_tensor_get(y, values, 0, sizeof values);
    printf("%g %g\n", values[0], values[1]);

    ggml_backend_buffer_free(buffer);
    ggml_free(context);
    ggml_backend_free(backend);
    return !computed;
}
