// y = x * rms_norm(x), as one fused kernel. For x = (1, 2) it prints 0.632456 and 2.529822.
//
//   cc examples/rms_norm_mul.c -Iinclude build/libsinter.a -pthread -ldl -lm && ./a.out [device]
#include <sinter.h>

#include <stdio.h>

int main(int argc, char **argv) {
    sinter_device *device = sinter_device_open(argc > 1 ? argv[1] : NULL);
    if (!device) {
        (void)fprintf(stderr, "%s\n", sinter_last_error());
        return 1;
    }
    sinter_tensor *x = sinter_tensor_new(device, SINTER_F32, 2, 1, 1, 1);
    sinter_graph *graph = sinter_graph_new(device);
    sinter_tensor *y = sinter_mul(graph, x, sinter_rms_norm(graph, x, 1e-8F));

    float values[2] = {1, 2};
    int failed = sinter_tensor_write(x, values, 0, sizeof values) != SINTER_OK ||
                 sinter_graph_compute(graph) != SINTER_OK ||
                 sinter_tensor_read(y, values, 0, sizeof values) != SINTER_OK;
    if (failed)
        (void)fprintf(stderr, "%s\n", sinter_last_error());
    else
        printf("%s: %f %f\n", sinter_device_name(device), values[0], values[1]);

    sinter_graph_free(graph);
    sinter_tensor_free(x);
    sinter_device_close(device);
    return failed;
}
