// An image classifier on sinter.h alone: a ResNet names what a picture shows. convert_resnet.py makes its model file.
//
//   cc -O2 examples/classify.c examples/llama/gguf.c $(pkg-config --cflags --libs sinter) -lm -o classify
#include "llama/fail.h"
#include "llama/gguf.h"

#include <errno.h>
#include <getopt.h>
#include <math.h>
#include <string.h>

const char program_name[] = "classify";
static const char usage[] = "usage: classify [-d DEVICE] [-n CLASSES] MODEL.gguf IMAGE.ppm\n"
                            "  -d  such as cpu or cuda0; by default the best that works\n"
                            "  -n  how many classes to list, each with its probability, logit and name; by default 5\n";
enum { COLOURS = 3, STAGES = 4, LONGEST_SIDE = 1 << 14, NAME_SIZE = 64 };

struct network {
    struct gguf file;
    sinter_device *device;
    sinter_graph *graph;
    sinter_tensor **weights; // in the file's order
};

static void check(bool succeeded) {
    if (!succeeded)
        FAIL("%s", sinter_last_error());
}

// The CPU reads a weight where the file is mapped. Other devices get a copy.
static sinter_tensor *weight(struct network *net, const char *layer, const char *part) {
    char name[2 * NAME_SIZE];
    (void)snprintf(name, sizeof name, "%s.%s", layer, part);
    const struct gguf_tensor *stored = gguf_tensor(&net->file, name);
    if (!stored)
        FAIL("the file has no tensor '%s'", name);
    const int64_t *ne = stored->ne;
    void *data = (void *)stored->bytes.data;
    sinter_tensor *made =
        sinter_tensor_wrap(net->device, stored->type, ne[0], ne[1], ne[2], ne[3], data, stored->bytes.size);
    if (!made) {
        made = sinter_tensor_new(net->device, stored->type, ne[0], ne[1], ne[2], ne[3]);
        check(made && sinter_tensor_write(made, data, 0, stored->bytes.size) == SINTER_OK);
    }
    return net->weights[stored - net->file.tensors] = sinter_tensor_named(made, name);
}

static bool has_layer(const struct network *net, const char *block, const char *layer) {
    char name[2 * NAME_SIZE];
    (void)snprintf(name, sizeof name, "%s%s.weight", block, layer);
    return gguf_tensor(&net->file, name) != NULL;
}

// The converter has folded the batch norm that follows into the weights and the bias.
static sinter_tensor *convolve(struct network *net, const char *block, const char *layer, sinter_tensor *x,
                               int stride) {
    char name[NAME_SIZE];
    (void)snprintf(name, sizeof name, "%s%s", block, layer);
    sinter_tensor *w = weight(net, name, "weight");
    int64_t pad = sinter_tensor_ne(w, 0) / 2;
    return sinter_add(net->graph, sinter_conv_2d(net->graph, w, x, stride, stride, pad, pad, 1, 1),
                      weight(net, name, "bias"));
}

// Two convolutions, or three in the deeper networks. The first 3x3 takes the stride.
static sinter_tensor *residual_block(struct network *net, const char *block, sinter_tensor *x, int stride) {
    sinter_graph *g = net->graph;
    bool has_three = has_layer(net, block, "conv3");
    sinter_tensor *y = sinter_relu(g, convolve(net, block, "conv1", x, has_three ? 1 : stride));
    y = convolve(net, block, "conv2", y, has_three ? stride : 1);
    if (has_three)
        y = convolve(net, block, "conv3", sinter_relu(g, y), 1);
    if (has_layer(net, block, "downsample.0"))
        x = convolve(net, block, "downsample.0", x, stride);
    return sinter_relu(g, sinter_add(g, y, x));
}

static sinter_tensor *resnet(struct network *net, sinter_tensor *image) {
    sinter_graph *g = net->graph;
    sinter_tensor *x = sinter_relu(g, convolve(net, "", "conv1", image, 2));
    x = sinter_pool_2d(g, x, SINTER_POOL_MAX, 3, 3, 2, 2, 1, 1);
    for (int stage = 1; stage <= STAGES; stage++) {
        for (int index = 0;; index++) {
            char block[NAME_SIZE / 2];
            (void)snprintf(block, sizeof block, "layer%d.%d.", stage, index);
            if (index > 0 && !has_layer(net, block, "conv1"))
                break;
            x = residual_block(net, block, x, stage > 1 && index == 0 ? 2 : 1);
        }
    }
    int64_t pixels = sinter_tensor_ne(x, 0) * sinter_tensor_ne(x, 1), channels = sinter_tensor_ne(x, 2);
    x = sinter_transpose(g, sinter_mean(g, sinter_reshape(g, x, pixels, channels, 1, 1)));
    return sinter_add(g, sinter_mul_mat(g, weight(net, "fc", "weight"), x), weight(net, "fc", "bias"));
}

// Scales the shorter side to the model's, cuts out the middle square, and gives each colour the range seen in training.
static sinter_tensor *prepare(struct network *net, sinter_tensor *pixels) {
    sinter_graph *g = net->graph;
    int64_t shorter = gguf_integer(&net->file, "resnet.shorter_side", NAN, 1, LONGEST_SIDE);
    int64_t side = gguf_integer(&net->file, "resnet.image_size", NAN, 1, (int)shorter);
    int64_t width = sinter_tensor_ne(pixels, 1), height = sinter_tensor_ne(pixels, 2);
    int64_t least = width < height ? width : height;
    sinter_tensor *x = sinter_interpolate(g, sinter_permute(g, pixels, 2, 0, 1, 3), width * shorter / least,
                                          height * shorter / least, COLOURS, 1, SINTER_BILINEAR | SINTER_ANTIALIAS);
    for (int dim = 0; dim < 2; dim++)
        x = sinter_slice(g, x, dim, (sinter_tensor_ne(x, dim) - side) / 2, side);
    return sinter_div(g, sinter_sub(g, x, weight(net, "image", "mean")), weight(net, "image", "std"));
}

// The next number of a PPM's header, and the space after it. Comments run from # to the end of a line.
static int header_number(FILE *file) {
    int number = 0, digits = 0;
    for (int c; (c = getc(file)) != EOF && number <= LONGEST_SIDE;) {
        while (c == '#' && (c = getc(file)) != '\n' && c != EOF)
            c = '#';
        if (c >= '0' && c <= '9')
            number = 10 * number + c - '0', digits++;
        else if (!c || !strchr(" \t\r\n", c))
            break;
        else if (digits)
            return number;
    }
    return 0;
}

// Gives [colours, width, height], from 0 to 1.
static sinter_tensor *read_image(sinter_graph *graph, const char *path) {
    FILE *file = fopen(path, "rb");
    if (!file)
        FAIL("%s: %s", path, strerror(errno));
    char magic[2];
    bool is_ppm = fread(magic, 1, sizeof magic, file) == sizeof magic && memcmp(magic, "P6", sizeof magic) == 0;
    int width = header_number(file), height = header_number(file), brightest = header_number(file);
    if (!is_ppm || width < 1 || height < 1 || brightest < 1 || brightest > 255)
        FAIL("%s is not a binary PPM image with 8-bit colours and sides of up to %d pixels", path, LONGEST_SIDE);
    sinter_tensor *pixels = sinter_graph_input(graph, SINTER_F32, COLOURS, width, height, 1);
    check(pixels);
    size_t size = sinter_tensor_nb(pixels, 2);
    float *row = new_array(size, 1);
    for (int y = 0; y < height; y++) {
        for (int i = 0; i < COLOURS * width; i++)
            row[i] = (float)getc(file) / (float)brightest;
        if (feof(file) || ferror(file))
            FAIL("%s is truncated", path);
        check(sinter_tensor_write(pixels, row, (size_t)y * size, size) == SINTER_OK);
    }
    free(row);
    (void)fclose(file);
    return pixels;
}

static void *contents(const sinter_tensor *result) {
    void *data = new_array(sinter_tensor_bytes(result), 1);
    check(sinter_tensor_read(result, data, 0, sinter_tensor_bytes(result)) == SINTER_OK);
    return data;
}

static void classify(struct network *net, const char *image_path, long wanted) {
    sinter_graph *g = net->graph;
    sinter_tensor *scores = sinter_graph_keep(g, resnet(net, prepare(net, read_image(g, image_path))));
    sinter_tensor *shares = sinter_soft_max(g, scores, NULL, 1), *order = sinter_argsort(g, scores, SINTER_DESCENDING);
    check(sinter_graph_compute(g) == SINTER_OK);

    size_t classes = 0;
    struct string *names = gguf_strings(&net->file, "resnet.classes", &classes);
    if (sinter_tensor_bytes(scores) != classes * sizeof(float) || sinter_tensor_ne(scores, 0) != (int64_t)classes)
        FAIL("the file does not name each of the model's classes");
    float *logits = contents(scores), *probabilities = contents(shares);
    int32_t *ranked = contents(order);
    for (size_t i = 0; i < classes && i < (size_t)wanted; i++)
        printf("%5.1f%% %10.5f  %.*s\n", 100 * probabilities[ranked[i]], logits[ranked[i]], (int)names[ranked[i]].size,
               names[ranked[i]].data);
    free(ranked);
    free(probabilities);
    free(logits);
    free(names);
}

int main(int count, char **words) {
    const char *device_name = NULL;
    long wanted = 5;
    int option;
    while ((option = getopt(count, words, "d:n:h")) == 'd' || option == 'n') {
        char *end = NULL;
        if (option == 'd')
            device_name = optarg;
        else if ((wanted = strtol(optarg, &end, 10)) < 1 || *end)
            FAIL("-n takes a number of classes, not '%s'", optarg);
    }
    if (option != -1 || count - optind != 2) {
        (void)fputs(usage, option == 'h' ? stdout : stderr);
        return option == 'h' ? 0 : 2;
    }

    struct network net = {.file = gguf_open(words[optind])};
    struct string architecture = gguf_string(&net.file, "general.architecture", NULL);
    if (!string_is(architecture, "resnet"))
        FAIL("the model's architecture is '%.*s'; only 'resnet' is known", SHOWN(architecture));
    net.device = sinter_device_open(device_name);
    check(net.device);
    net.graph = sinter_graph_new(net.device);
    check(net.graph);
    net.weights = new_array(net.file.tensor_count, sizeof(sinter_tensor *));
    classify(&net, words[optind + 1], wanted);
    if (fflush(stdout) != 0 || ferror(stdout))
        FAIL("cannot write the answer: %s", strerror(errno));

    // The file's memory must outlast the tensors over it, and the graph that uses them.
    sinter_graph_free(net.graph);
    for (size_t i = 0; i < net.file.tensor_count; i++)
        sinter_tensor_free(net.weights[i]);
    free((void *)net.weights);
    sinter_device_close(net.device);
    gguf_close(&net.file);
    return 0;
}
