#include "harness/diffusion.h"

#include <math.h>

// A copy, as nodes move when the graph grows.
static struct layout layout_of(const struct scene *s, int node) {
    return node == NO_NODE ? (struct layout){.ne = {1, 1, 1, 1}} : s->graph.nodes[node].layout;
}

int diffusion_conv(struct scene *s, int image, int size, int filters, int stride) {
    struct layout from = layout_of(s, image);
    int64_t depth = (int64_t)size * size * from.ne[2], pad = size / 2, bias_ne[4] = {1, 1, filters, 1};
    int64_t across = (from.ne[0] + 2 * pad - size) / stride + 1, down = (from.ne[1] + 2 * pad - size) / stride + 1;
    double bound = sqrt(3.0 / (double)depth);
    int kernel = filled(s, F16(size, size, from.ne[2], filters), UNIFORM(-bound, bound));
    int patches = build_with_params(
        &s->graph, OP_IM2COL, kernel, image,
        PARAMS(.window = {.stride = {stride, stride}, .pad = {size / 2, size / 2}, .dilation = {1, 1}, .is_2d = true}),
        NE(depth, across, down, from.ne[3]));
    int dots =
        mul_mat(s, reshape(s, patches, NE(depth, across * down * from.ne[3])), reshape(s, kernel, NE(depth, filters)));
    int planes = build_cont(&s->graph, swap_axes(s, reshape(s, dots, NE(across, down, from.ne[3], filters)), 2, 3));
    return binary_in_place(s, OP_ADD, planes, reshape(s, input(s, F32(filters)), bias_ne));
}

static int affine(struct scene *s, int x, struct tensor_spec shape) {
    x = binary(s, OP_MUL, x, filled(s, shape, UNIFORM(0.5, 1.5)));
    return binary(s, OP_ADD, x, input(s, shape));
}

int diffusion_res_block(struct scene *s, int image, int groups) {
    int channels = (int)layout_of(s, image).ne[2], x = image;
    for (int half = 0; half < 2; half++) {
        x = WITH_PARAMS(s, OP_GROUP_NORM, x, NO_NODE, .groups = {1e-6F, groups});
        x = diffusion_conv(s, unary(s, OP_SILU, affine(s, x, F32(1, 1, channels))), 3, channels, 1);
    }
    return binary(s, OP_ADD, x, image);
}

// As [size, heads, tokens], with its dimensions then put in this order.
static int split_heads(struct scene *s, int x, int heads, const int axes[4]) {
    struct layout from = layout_of(s, x);
    return build_cont(&s->graph,
                      build_permute(&s->graph, reshape(s, x, NE(from.ne[0] / heads, heads, from.ne[1])), axes));
}

static int soft_max_in_place(struct scene *s, int x) {
    struct node_request request = node_request(OP_SOFT_MAX);
    request.sources[0] = request.into = x;
    request.params.softmax.scale = 1;
    return graph_add(&s->graph, &request);
}

int diffusion_attention(struct scene *s, const int qkv[3], int heads, int mask) {
    static const int by_head[4] = {0, 2, 1, 3}, by_value[4] = {1, 2, 0, 3};
    struct layout from = layout_of(s, qkv[0]);
    int v = split_heads(s, qkv[2], heads, by_value), k = split_heads(s, qkv[1], heads, by_head);
    int scores = mul_mat(s, k, split_heads(s, qkv[0], heads, by_head));
    scores = scale(s, scores, 1 / sqrtf((float)from.ne[0] / (float)heads), 0);
    if (mask != NO_NODE)
        scores = binary_in_place(s, OP_ADD, scores, mask);
    int mixed = mul_mat(s, v, soft_max_in_place(s, scores));
    return reshape(s, build_cont(&s->graph, swap_axes(s, mixed, 1, 2)), from.ne);
}

static int linear(struct scene *s, int x, int64_t outputs) {
    int product = mul_mat(s, weights(s, F16(layout_of(s, x).ne[0], outputs)), x);
    return binary_in_place(s, OP_ADD, product, input(s, F32(outputs)));
}

static int normed(struct scene *s, int x) {
    return affine(s, build_op(&s->graph, OP_NORM, x, NO_NODE, 1e-5F, 0), F32(layout_of(s, x).ne[0]));
}

int diffusion_transformer(struct scene *s, int x, int heads) {
    int64_t width = layout_of(s, x).ne[0];
    int y = normed(s, x), qkv[3];
    for (int i = 0; i < 3; i++)
        qkv[i] = linear(s, y, width);
    x = binary(s, OP_ADD, linear(s, diffusion_attention(s, qkv, heads, NO_NODE), width), x);
    return binary(s, OP_ADD, linear(s, unary(s, OP_GELU, linear(s, normed(s, x), 4 * width)), width), x);
}

void res_block_case(struct scene *s, const char *name, int side, int channels) {
    CASE(s, name, "side=%d,channels=%d", side, channels) {
        diffusion_res_block(s, input(s, F32(side, side, channels)), 32);
        expect_groups(s, 4);
    }
}

void transformer_case(struct scene *s, const char *name, int tokens, int width, int heads) {
    CASE(s, name, "tokens=%d,width=%d,heads=%d", tokens, width, heads) {
        diffusion_transformer(s, input(s, F32(width, tokens)), heads);
        expect_groups(s, 7);
    }
}
