// A small host for run.sh to inspect. It computes five groups three times, and prints its result exactly.
// usage: host DEVICE NAME        the name is given to the activation
#include <sinter.h>

#include <stdio.h>

enum { WIDTH = 256, CACHE_ROWS = 512, Q8_BLOCK = 32, Q8_BYTES = 34, RUNS = 3 };

static sinter_tensor *weights(sinter_device *device, unsigned seed) {
    static unsigned char bytes[WIDTH * WIDTH / Q8_BLOCK * Q8_BYTES];
    for (size_t i = 0; i < sizeof bytes; i++) {
        seed = seed * 1664525 + 1013904223;
        bytes[i] = i % Q8_BYTES == 1 ? 0x14 : (unsigned char)(seed >> 24); // a scale near 1/1000
    }
    sinter_tensor *tensor = sinter_tensor_new(device, SINTER_Q8_0, WIDTH, WIDTH, 1, 1);
    sinter_tensor_write(tensor, bytes, 0, sizeof bytes);
    return tensor;
}

static sinter_tensor *ramp(sinter_device *device, int rows) {
    static float values[WIDTH * CACHE_ROWS];
    for (int i = 0; i < WIDTH * rows; i++)
        values[i] = (float)(i % 17 - 8) / 4;
    sinter_tensor *tensor = sinter_tensor_new(device, SINTER_F32, WIDTH, rows, 1, 1);
    sinter_tensor_write(tensor, values, 0, sinter_tensor_bytes(tensor));
    return tensor;
}

int main(int count, char **arguments) {
    sinter_device *device = count == 3 ? sinter_device_open(arguments[1]) : NULL;
    if (!device) {
        (void)fprintf(stderr, "%s\n", sinter_last_error());
        return 1;
    }
    sinter_tensor *x = ramp(device, 1), *cache = ramp(device, CACHE_ROWS), *w = weights(device, 1);
    sinter_tensor *slot = sinter_tensor_new(device, SINTER_I32, 1, 1, 1, 1);
    sinter_graph *g = sinter_graph_new(device);
    sinter_tensor *y = sinter_tensor_named(sinter_mul_mat(g, w, x), "layer-0");
    y = sinter_tensor_named(sinter_mul_mat(g, w, y), "layer-1");
    y = sinter_tensor_named(sinter_silu(g, sinter_mul_mat(g, w, y)), arguments[2]);
    sinter_tensor *stored = sinter_set_rows(g, cache, sinter_tanh(g, sinter_mul_mat(g, w, y)), slot);
    y = sinter_get_rows(g, sinter_tensor_named(stored, "cache"), slot);
    float result[WIDTH];
    int failed = 0;
    for (int32_t run = 0; run < RUNS && !failed; run++)
        failed = sinter_tensor_write(slot, &run, 0, sizeof run) || sinter_graph_compute(g) ||
                 sinter_tensor_read(y, result, 0, sizeof result);
    for (int i = 0; i < WIDTH && !failed; i++)
        printf("%a\n", result[i]);
    if (failed)
        (void)fprintf(stderr, "%s\n", sinter_last_error());
    sinter_graph_free(g);
    sinter_tensor *tensors[] = {x, cache, w, slot};
    for (size_t i = 0; i < 4; i++)
        sinter_tensor_free(tensors[i]);
    sinter_device_close(device);
    return failed;
}
