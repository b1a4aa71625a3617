// Times two devices of a ggml host against each other, on products of every weight type and on blocks of
// diffusion models and encoders.
#include <ggml-alloc.h>
#include <ggml-backend.h>

#include <math.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] =
    "usage: versus DEVICE PEER [PATTERN]\n"
    "Prints the median microseconds of each case whose name matches, such as 'q3_K x1$' or 'VAE|DIT'.\n"
    "A case whose results differ is not timed, and makes the exit status 1.\n";

enum { ROWS = 4096, DEPTH = 14336, ROTATED_BYTES = 200 << 20, MAX_TENSORS = 512, POOL_BLOCKS = 4099, SAMPLES = 9 };
static const double MOST_ERROR = 5e-3, SAMPLE_US = 2e3, WARM_UP_US = 5e5;

typedef struct ggml_tensor tensor;

struct spec {
    char name[32];
    enum { PRODUCT, RES_BLOCK, TRANSFORMER } kind;
    enum ggml_type type;
    int length, width, heads; // the length is in columns, pixels of a side or tokens
    int sequences;            // that share the tokens, and are kept apart by a mask, as in a batch of embeddings
};

// One spelling of a case on one device.
struct entrant {
    ggml_backend_t backend;
    bool direct; // flash attention, or CONV_2D
    struct ggml_context *leaves, *nodes;
    struct ggml_cgraph *graph;
    ggml_backend_buffer_t buffer;
    ggml_backend_sched_t scheduler;
    tensor *result, *mask;
    int copies, leaf_count;
    float bounds[MAX_TENSORS];
    double samples[SAMPLES];
};

static ggml_backend_t device, peer, cpu;

static tensor *leaf(struct entrant *e, enum ggml_type type, float bound, const int64_t ne[4]) {
    e->bounds[e->leaf_count++] = bound;
    return ggml_new_tensor(e->leaves, type, 4, ne);
}

static tensor *values(struct entrant *e, int64_t ne0, int64_t ne1, int64_t ne2) {
    return leaf(e, GGML_TYPE_F32, 1, (int64_t[]){ne0, ne1, ne2, 1});
}

static tensor *affine(struct entrant *e, tensor *x, int64_t ne0, int64_t ne2) {
    x = ggml_mul(e->nodes, x, values(e, ne0, 1, ne2));
    return ggml_add(e->nodes, x, values(e, ne0, 1, ne2));
}

static tensor *res_block(struct entrant *e, int side, int channels) {
    tensor *image = values(e, side, side, channels), *x = image;
    for (int half = 0; half < 2; half++) {
        x = ggml_silu(e->nodes, affine(e, ggml_group_norm(e->nodes, x, 32, 1e-6F), 1, channels));
        tensor *kernel = leaf(e, GGML_TYPE_F16, 1 / sqrtf(3 * (float)channels), (int64_t[]){3, 3, channels, channels});
        x = (e->direct ? ggml_conv_2d_direct : ggml_conv_2d)(e->nodes, kernel, x, 1, 1, 1, 1, 1, 1);
        x = ggml_add(e->nodes, x, values(e, 1, 1, channels));
    }
    return ggml_add(e->nodes, x, image);
}

static tensor *linear(struct entrant *e, tensor *x, int64_t outputs) {
    tensor *weights = leaf(e, GGML_TYPE_F16, sqrtf(3 / (float)x->ne[0]), (int64_t[]){x->ne[0], outputs, 1, 1});
    return ggml_add(e->nodes, ggml_mul_mat(e->nodes, weights, x), values(e, outputs, 1, 1));
}

static tensor *attention(struct entrant *e, tensor *x, int heads) {
    struct ggml_context *c = e->nodes;
    int64_t size = x->ne[0] / heads;
    float scale = 1 / sqrtf((float)size);
    tensor *qkv[3], *mixed;
    for (int i = 0; i < 3; i++) {
        tensor *split = ggml_reshape_3d(c, linear(e, x, x->ne[0]), size, heads, x->ne[1]);
        split = i == 2 && !e->direct ? ggml_permute(c, split, 1, 2, 0, 3) : ggml_permute(c, split, 0, 2, 1, 3);
        qkv[i] = i && e->direct ? ggml_cast(c, split, GGML_TYPE_F16) : ggml_cont(c, split);
    }
    if (e->direct) {
        mixed = ggml_flash_attn_ext(c, qkv[0], qkv[1], qkv[2], e->mask, scale, 0, 0);
        mixed->op_params[3] = GGML_PREC_F32; // hosts differ in the name of the call
    } else {
        tensor *scores = ggml_mul_mat(c, qkv[1], qkv[0]);
        tensor *shares = e->mask ? ggml_soft_max_ext(c, scores, e->mask, scale, 0)
                                 : ggml_soft_max_inplace(c, ggml_scale_inplace(c, scores, scale));
        mixed = ggml_cont(c, ggml_permute(c, ggml_mul_mat(c, qkv[2], shares), 0, 2, 1, 3));
    }
    return ggml_reshape_2d(c, mixed, x->ne[0], x->ne[1]);
}

static tensor *transformer(struct entrant *e, int tokens, int64_t width, int heads) {
    tensor *x = values(e, width, tokens, 1), *y = affine(e, ggml_norm(e->nodes, x, 1e-5F), width, 1);
    x = ggml_add(e->nodes, linear(e, attention(e, y, heads), width), x);
    y = linear(e, affine(e, ggml_norm(e->nodes, x, 1e-5F), width, 1), 4 * width);
    return ggml_add(e->nodes, linear(e, ggml_gelu(e->nodes, y), width), x);
}

static tensor *product(struct entrant *e, enum ggml_type type, int columns) {
    tensor *weights = leaf(e, type, 1, (int64_t[]){DEPTH, ROWS, 1, 1});
    return ggml_mul_mat(e->nodes, weights, values(e, DEPTH, columns, 1));
}

// Quantising to a codebook is slow, so such a block is random bytes, drawn until its weights are of a sensible size.
static void draw_block(enum ggml_type type, float bound, unsigned char *block, unsigned short seed[3]) {
    float weights[256];
    if (strncmp(ggml_type_name(type), "iq", 2) != 0) {
        for (int i = 0; i < ggml_blck_size(type); i++)
            weights[i] = bound * (float)(2 * erand48(seed) - 1);
        ggml_quantize_chunk(type, weights, block, 0, 1, ggml_blck_size(type), NULL);
        return;
    }
    for (float squares = 0; !(squares > 1 && squares < 100);) {
        for (size_t i = 0; i < ggml_type_size(type); i++)
            block[i] = (unsigned char)(nrand48(seed) >> 16);
        ggml_get_type_traits(type)->to_float(block, weights, ggml_blck_size(type));
        squares = 0;
        for (int i = 0; i < ggml_blck_size(type); i++)
            squares += weights[i] * weights[i];
    }
}

// The copies of a product hold the same values.
static void fill_leaves(struct entrant *e) {
    int number = 0, each = e->leaf_count / e->copies;
    tensor *originals[MAX_TENSORS];
    for (tensor *x = ggml_get_first_tensor(e->leaves); x; x = ggml_get_next_tensor(e->leaves, x), number++) {
        originals[number] = x;
        if (number >= each) {
            ggml_backend_tensor_copy(originals[number % each], x);
            continue;
        }
        size_t size = ggml_type_size(x->type), blocks = ggml_nbytes(x) / size, pool = POOL_BLOCKS * size;
        unsigned char *bytes = malloc(ggml_nbytes(x) + pool);
        unsigned short seed[3] = {1, 2, (unsigned short)number};
        for (size_t i = 0; i < POOL_BLOCKS; i++)
            draw_block(x->type, e->bounds[number], bytes + i * size, seed);
        for (size_t i = POOL_BLOCKS; i < blocks; i += POOL_BLOCKS)
            memcpy(bytes + i * size, bytes, pool);
        ggml_backend_tensor_set(x, bytes, 0, ggml_nbytes(x));
        free(bytes);
    }
}

static void fill_mask(tensor *mask, int sequences) {
    int64_t tokens = mask->ne[0], length = tokens / sequences;
    ggml_fp16_t *halves = malloc(ggml_nbytes(mask)), closed = ggml_fp32_to_fp16(-INFINITY);
    for (int64_t i = 0; i < tokens * tokens; i++)
        halves[i] = i / tokens / length == i % tokens / length ? 0 : closed;
    ggml_backend_tensor_set(mask, halves, 0, ggml_nbytes(mask));
    free(halves);
}

// False if the device declines any of it.
static bool enter(struct entrant *e, const struct spec *spec) {
    struct ggml_init_params room = {MAX_TENSORS * ggml_tensor_overhead() + ggml_graph_overhead(), NULL, true};
    e->leaves = ggml_init(room);
    e->nodes = ggml_init(room);
    e->graph = ggml_new_graph(e->nodes);
    e->copies = spec->kind == PRODUCT ? 8 + (int)(ROTATED_BYTES / ggml_row_size(spec->type, DEPTH) / ROWS) : 1;
    if (spec->sequences)
        e->mask = leaf(e, GGML_TYPE_F16, 0, (int64_t[]){spec->length, spec->length, 1, 1});
    for (int i = 0; i < e->copies; i++) {
        e->result = spec->kind == PRODUCT     ? product(e, spec->type, spec->length)
                    : spec->kind == RES_BLOCK ? res_block(e, spec->length, spec->width)
                                              : transformer(e, spec->length, spec->width, spec->heads);
        ggml_set_output(e->result);
        ggml_build_forward_expand(e->graph, e->result);
    }
    for (int i = 0; i < ggml_graph_n_nodes(e->graph); i++)
        if (!ggml_backend_supports_op(e->backend, ggml_graph_node(e->graph, i)))
            return false;
    e->buffer = ggml_backend_alloc_ctx_tensors(e->leaves, e->backend);
    if (!e->buffer)
        return false;
    ggml_backend_buffer_set_usage(e->buffer, GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
    fill_leaves(e);
    if (e->mask)
        fill_mask(e->mask, spec->sequences);
    e->scheduler = ggml_backend_sched_new((ggml_backend_t[]){e->backend, cpu}, NULL, 2, MAX_TENSORS, false, true);
    return ggml_backend_sched_graph_compute(e->scheduler, e->graph) == GGML_STATUS_SUCCESS;
}

static void leave(struct entrant *e) {
    ggml_backend_sched_free(e->scheduler);
    ggml_backend_buffer_free(e->buffer);
    ggml_free(e->nodes);
    ggml_free(e->leaves);
}

static double difference(const tensor *ours, const tensor *theirs) {
    float *a = malloc(ggml_nbytes(ours)), *b = malloc(ggml_nbytes(ours));
    ggml_backend_tensor_get(ours, a, 0, ggml_nbytes(ours));
    ggml_backend_tensor_get(theirs, b, 0, ggml_nbytes(ours));
    double differences = 0, squares = 0;
    for (int64_t i = 0, count = ggml_nelements(ours); i < count; i++) {
        differences += (double)(a[i] - b[i]) * (a[i] - b[i]);
        squares += (double)b[i] * b[i];
    }
    free(a);
    free(b);
    return differences / squares;
}

static double microseconds(struct entrant *e, double duration) {
    int64_t start = ggml_time_us();
    int runs = 0;
    for (; (double)(ggml_time_us() - start) < duration; runs += 4) {
        for (int i = 0; i < 4; i++)
            ggml_backend_sched_graph_compute_async(e->scheduler, e->graph);
        ggml_backend_sched_synchronize(e->scheduler);
    }
    return (double)(ggml_time_us() - start) / runs / e->copies;
}

static int by_value(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(struct entrant *e, double warm_up) {
    microseconds(e, warm_up);
    for (int i = 0; i < SAMPLES; i++)
        e->samples[i] = microseconds(e, SAMPLE_US);
    qsort(e->samples, SAMPLES, sizeof *e->samples, by_value);
    return e->samples[SAMPLES / 2];
}

// The peer gets the faster of its two spellings of a block.
static bool compare(const struct spec *spec) {
    struct entrant ours = {.backend = device, .direct = spec->sequences > 0}; // as its host spells it by default
    double warm_up = spec->kind == PRODUCT ? SAMPLE_US : WARM_UP_US, best = INFINITY, error = 0;
    bool right = enter(&ours, spec);
    for (int direct = 0; right && direct < (spec->kind == PRODUCT ? 1 : 2); direct++) {
        struct entrant theirs = {.backend = peer, .direct = direct};
        if (enter(&theirs, spec)) {
            error = difference(ours.result, theirs.result);
            right = error <= MOST_ERROR;
            best = right ? fmin(best, median(&theirs, warm_up)) : best;
        }
        leave(&theirs);
    }
    double time = right ? median(&ours, warm_up) : NAN;
    if (right && isinf(best))
        printf("| %s | %.1f | declined | | unchecked |\n", spec->name, time);
    else
        printf("| %s | %.1f | %.1f | %.2f | %.1e |\n", spec->name, time, best, best / time, error);
    (void)fflush(stdout);
    leave(&ours);
    return right;
}

static bool compare_products(const regex_t *pattern) {
    static const int columns[] = {1, 2, 4, 8, 32, 512};
    bool right = true;
    for (enum ggml_type type = 0; type < GGML_TYPE_COUNT; type++) {
        bool is_weight = type == GGML_TYPE_F32 || ggml_get_type_traits(type)->to_float;
        for (size_t i = 0; is_weight && i < sizeof columns / sizeof *columns; i++) {
            struct spec spec = {.kind = PRODUCT, .type = type, .length = columns[i]};
            (void)snprintf(spec.name, sizeof spec.name, "%s x%d", ggml_type_name(type), columns[i]);
            right &= regexec(pattern, spec.name, 0, NULL, 0) || compare(&spec);
        }
    }
    return right;
}

int main(int argc, char **argv) {
    static const struct spec blocks[] = {
        {"VAE_RES", RES_BLOCK, .length = 512, .width = 128},
        {"UNET_RES", RES_BLOCK, .length = 64, .width = 320},
        {"UNET_TRANSFORMER", TRANSFORMER, .length = 4096, .width = 320, .heads = 8},
        {"DIT", TRANSFORMER, .length = 4352, .width = 3072, .heads = 24},
        {"VISION", TRANSFORMER, .length = 1024, .width = 768, .heads = 12},
        {"EMBEDDING", TRANSFORMER, .length = 2048, .width = 768, .heads = 12, .sequences = 32}};
    regex_t pattern;
    if (argc < 3 || argc > 4 || regcomp(&pattern, argc == 4 ? argv[3] : "", REG_EXTENDED | REG_NOSUB)) {
        (void)fputs(usage, stderr);
        return 2;
    }
    ggml_time_init();
    ggml_backend_load_all();
    device = ggml_backend_init_by_name(argv[1], NULL);
    peer = ggml_backend_init_by_name(argv[2], NULL);
    cpu = ggml_backend_init_by_type(GGML_BACKEND_DEVICE_TYPE_CPU, NULL);
    if (!device || !peer || !cpu) {
        (void)fprintf(stderr, "versus: the host has no device %s\n", !device ? argv[1] : !peer ? argv[2] : "CPU");
        return 1;
    }
    printf("| Case | %s | %s | Ratio | Difference |\n|---|--:|--:|--:|--:|\n", argv[1], argv[2]);
    bool right = compare_products(&pattern);
    for (size_t i = 0; i < sizeof blocks / sizeof *blocks; i++)
        right &= regexec(&pattern, blocks[i].name, 0, NULL, 0) || compare(&blocks[i]);
    return !right;
}
