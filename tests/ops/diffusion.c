// The rewrites, and the blocks of diffusion and speech models that they serve.
#include "harness/diffusion.h"
#include "tests/ops/cases.h"

static void attend(struct scene *s, int size, int heads, int queries, int keys, int mask_rows) {
    CASE(s, "ATTENTION_CHAIN", "size=%d,heads=%d,queries=%d,keys=%d,mask_rows=%d", size, heads, queries, keys,
         mask_rows) {
        int qkv[3];
        for (int i = 0; i < 3; i++)
            qkv[i] = filled(s, F32(size * heads, i ? keys : queries), UNIFORM(-2, 2));
        diffusion_attention(s, qkv, heads, mask_rows ? filled(s, F32(keys, mask_rows), CAUSAL_MASK(3)) : NO_NODE);
        expect_groups(s, 1);
    }
}

static int plain_soft_max(struct scene *s, int x) {
    return build_soft_max(&s->graph, x, NO_NODE, NO_NODE, (struct softmax_params){.scale = 0.3F});
}

static void attention_hazards(struct scene *s) {
    CASE(s, "ATTENTION_CHAIN", "casts_as_whisper_does") {
        int k = build_cast(&s->graph, input(s, F32(64, 37, 2)), SINTER_F16), v = input(s, F32(64, 37, 2));
        v = build_cast(&s->graph, swap_axes(s, v, 0, 1), SINTER_F16);
        mul_mat(s, v, plain_soft_max(s, mul_mat(s, k, input(s, F32(64, 19, 2)))));
        expect_groups(s, 3);
    }
    // With BF16's eight bits, large scores that differ by little would miss the limit.
    for (int huge = 0; huge < 2; huge++) {
        CASE(s, "ATTENTION_CHAIN", "close_scores,past_f16=%d", huge) {
            double size = huge ? 1e6 : 1;
            int k = filled(s, F32(40, 77, 2), UNIFORM(9 * size, 11 * size)),
                q = filled(s, F32(40, 70, 2), UNIFORM(19 / size, 21 / size));
            int v = swap_axes(s, filled(s, F32(40, 77, 2), UNIFORM(-size, size)), 0, 1);
            mul_mat(
                s, v,
                build_soft_max(&s->graph, mul_mat(s, k, q), NO_NODE, NO_NODE, (struct softmax_params){.scale = 0.05F}));
            expect_groups(s, 1);
        }
    }
    // A host orders nodes depth first, so the values for a prompt may be made at the very start.
    CASE(s, "ATTENTION_CHAIN", "values_made_long_before") {
        int v = build_cont(&s->graph, swap_axes(s, input(s, F32(8, 9)), 0, 1)), q = input(s, F32(8, 9));
        for (int i = 0; i < 300; i++)
            q = reshape(s, q, NE(8, 9));
        mul_mat(s, v, plain_soft_max(s, mul_mat(s, input(s, F32(8, 9)), q)));
        expect_groups(s, 2);
    }
    CASE(s, "ATTENTION_CHAIN", "weights_are_kept") {
        int k = input(s, F32(8, 9)), chances = keep(s, plain_soft_max(s, mul_mat(s, k, input(s, F32(8, 9)))));
        mul_mat(s, input(s, ARRANGED(TRANSPOSED, SINTER_F32, 9, 8)), chances);
        expect_groups(s, 3);
    }
    CASE(s, "ATTENTION_CHAIN", "keys_change_meanwhile") {
        int k = input(s, F32(8, 9)), scores = mul_mat(s, k, input(s, F32(8, 9)));
        binary_in_place(s, OP_ADD, k, input(s, F32(8, 9)));
        mul_mat(s, input(s, ARRANGED(TRANSPOSED, SINTER_F32, 9, 8)), plain_soft_max(s, scores));
        expect_groups(s, 4);
    }
}

static void convolve(struct scene *s, struct tensor_spec image, int size, int filters, int stride) {
    CASE(s, "CONV_CHAIN", "image=%s,size=%d,filters=%d,stride=%d", SHOW(image), size, filters, stride) {
        unary(s, OP_SILU, diffusion_conv(s, input(s, image), size, filters, stride));
        expect_groups(s, image.type == SINTER_F16 ? 1 : 2);
    }
}

static void convolution_neighbours(struct scene *s) {
    CASE(s, "CONV_CHAIN", "upscaled_then_transposed") {
        int image =
            build_with_params(&s->graph, OP_UPSCALE, input(s, F32(5, 4, 16)), NO_NODE, PARAMS(0), NE(10, 8, 16));
        build_cont(&s->graph, build_permute(&s->graph, diffusion_conv(s, image, 3, 12, 1), (const int[]){1, 2, 0, 3}));
        expect_groups(s, 2);
    }
    for (int side = 0; side < 2; side++) {
        CASE(s, "CONV_CHAIN", "one_dimension,patches_are_source=%d", side) {
            int kernel = input(s, F16(3, 10, 6)), sound = input(s, F32(21, 10, 2));
            int patches =
                build_with_params(&s->graph, OP_IM2COL, kernel, sound,
                                  PARAMS(.window = {.stride = {2}, .pad = {1}, .dilation = {1}}), NE(30, 11, 2));
            int factors[2] = {reshape(s, patches, NE(30, 22)), reshape(s, kernel, NE(30, 6))};
            unary(s, OP_GELU, mul_mat(s, factors[side], factors[!side]));
            expect_groups(s, 2);
        }
    }
    // A rotation pairs places that are not neighbours.
    CASE(s, "CONV_CHAIN", "then_rope") {
        int kernel = input(s, F16(3, 1, 16, 12)), image = input(s, F16(34, 1, 16));
        int planes =
            WITH_PARAMS(s, OP_CONV_2D, kernel, image, .window = {.stride = {1, 1}, .dilation = {1, 1}, .is_2d = true});
        build_rope(&s->graph, planes, filled(s, I32(12), IDS(100)), NO_NODE, plain_rope(32, SINTER_ROPE_NEOX));
        expect_groups(s, 1);
    }
}

// With twice as many filters as places, a GPU takes the kernel as its weights.
static void convolve_small(struct scene *s, struct tensor_spec image, struct tensor_spec kernel, int stride) {
    CASE(s, "CONV_CHAIN", "small,image=%s,kernel=%s,stride=%d", SHOW(image), SHOW(kernel), stride) {
        int taps = weights(s, kernel), pad = (int)kernel.ne[0] / 2;
        int planes = WITH_PARAMS(s, OP_CONV_2D, taps, input(s, image),
                                 .window = {.stride = {stride, 1}, .pad = {pad, 1}, .dilation = {1, 2}, .is_2d = true});
        planes = binary(s, OP_ADD, planes, input(s, F32(1, 1, kernel.ne[3])));
        const int64_t *ne = s->graph.nodes[planes].layout.ne;
        binary(s, OP_ADD, planes, input(s, F32(ne[0], ne[1], ne[2], ne[3])));
        expect_groups(s, 1);
    }
}

// As a video VAE spells it. The volume has `batch` times four channels.
static void convolve_volume(struct scene *s, int width, int planes, int batch, int stride, int pad, int dilation,
                            int groups) {
    CASE(s, "CONV_CHAIN", "volume,width=%d,planes=%d,batch=%d,stride=%d,pad=%d,dilation=%d", width, planes, batch,
         stride, pad, dilation) {
        enum { CHANNELS = 4, FILTERS = 5, DEPTH = 27 * CHANNELS };
        int64_t made = (planes + 2 * pad - 2 * dilation - 1) / stride + 1;
        int kernel = input(s, F16(3, 3, 3, CHANNELS * FILTERS)),
            volume = input(s, F32(width, 7, planes, CHANNELS * batch));
        int patches = build_with_params(&s->graph, OP_IM2COL_3D, kernel, volume,
                                        PARAMS(.window = {.stride = {1, 2, stride},
                                                          .pad = {1, 0, pad},
                                                          .dilation = {1, 1, dilation},
                                                          .channels = CHANNELS}),
                                        NE(DEPTH, width, 3, made * batch));
        int dots = mul_mat(s, reshape(s, patches, NE(DEPTH, made * 3 * width * batch)),
                           reshape(s, kernel, NE(DEPTH, FILTERS)));
        binary_in_place(s, OP_ADD, reshape(s, dots, NE(width, 3, made * batch, FILTERS)),
                        input(s, F32(1, 1, 1, FILTERS)));
        expect_groups(s, groups);
    }
}

// A video VAE's layer: a norm over the channels, the last two frames of the chunk before, zeros around, and the
// convolution.
static void convolve_causally(struct scene *s, int side, int channels) {
    CASE(s, "CONV_CHAIN", "causal,side=%d,channels=%d", side, channels) {
        enum { FRAMES = 4, FILTERS = 6 };
        int x = input(s, F32(side, side, FRAMES, channels)), depth = 27 * channels;
        x = build_cont(&s->graph, build_permute(&s->graph, x, (const int[]){1, 2, 3, 0}));
        x = binary(s, OP_MUL, rms_norm(s, x, 1e-12F), input(s, F32(channels)));
        x = unary(s, OP_SILU, build_cont(&s->graph, build_permute(&s->graph, x, (const int[]){3, 0, 1, 2})));
        x = WITH_PARAMS(s, OP_CONCAT, input(s, F32(side, side, 2, channels)), x, .dim = 2);
        x = WITH_PARAMS(s, OP_PAD, x, NO_NODE, .pad = {.before = {1, 1}, .after = {1, 1}});
        int kernel = weights(s, F16(3, 3, 3, channels * FILTERS));
        int patches =
            build_with_params(&s->graph, OP_IM2COL_3D, kernel, x,
                              PARAMS(.window = {.stride = {1, 1, 1}, .dilation = {1, 1, 1}, .channels = channels}),
                              NE(depth, side, side, FRAMES));
        mul_mat(s, reshape(s, patches, NE(depth, side * side * FRAMES)), reshape(s, kernel, NE(depth, FILTERS)));
        expect_groups(s, 4);
    }
}

// Large enough, for a card of 4 SMs or of 200, that each image's maker arranges it. Pieces straddle the norm's groups.
static void arranged_images(struct scene *s, int height) {
    CASE(s, "CONV_CHAIN", "arranged_by_a_norm,height=%d", height) {
        int x =
            WITH_PARAMS(s, OP_GROUP_NORM, filled(s, F32(70, height, 48), UNIFORM(2, 5)), NO_NODE, .groups = {1e-6F, 4});
        diffusion_conv(s, unary(s, OP_SILU, binary(s, OP_MUL, x, input(s, F32(1, 1, 48)))), 3, 5, 2);
        expect_groups(s, 2);
    }
    CASE(s, "STRIDED_CHAIN", "norm_then_channels_innermost,height=%d", height) {
        int x = WITH_PARAMS(s, OP_GROUP_NORM, input(s, F32(70, height, 24, 2)), NO_NODE, .groups = {1e-6F, 2});
        x = binary(s, OP_MUL, x, input(s, F32(1, 1, 24)));
        build_cont(&s->graph, build_permute(&s->graph, x, (const int[]){1, 2, 0, 3}));
        expect_groups(s, 1);
    }
    CASE(s, "CONV_CHAIN", "arranged_by_a_map,height=%d", height) {
        diffusion_conv(s, keep(s, unary(s, OP_NEG, input(s, F32(70, height, 16, 2)))), 3, 5, 2);
        expect_groups(s, 2);
    }
}

// As ggml spells a depthwise convolution that is not direct.
static void depthwise_by_patches(struct scene *s, bool flat) {
    CASE(s, "CONV_CHAIN", "depthwise,flat=%d", flat) {
        enum { WIDTH = 37, CHANNELS = 6, IMAGES = 2, PLANES = CHANNELS * IMAGES };
        int height = flat ? 1 : 11, rows = flat ? 1 : 3, taps = 5 * rows, places = WIDTH * height;
        int kernel = input(s, F16(5, rows, 1, CHANNELS));
        int image = flat ? input(s, F32(WIDTH, 1, PLANES)) : input(s, F32(WIDTH, height, 1, PLANES));
        int patches =
            build_with_params(&s->graph, OP_IM2COL, kernel, image,
                              PARAMS(.window = {.stride = {1, 1}, .pad = {2, 1}, .dilation = {1, 1}, .is_2d = !flat}),
                              flat ? NE(taps, WIDTH, PLANES) : NE(taps, WIDTH, height, PLANES));
        int factors[2] = {reshape(s, kernel, NE(taps, 1, CHANNELS)),
                          reshape(s, patches, NE(taps, places, CHANNELS, IMAGES))};
        unary(s, OP_RELU, mul_mat(s, factors[0], factors[1]));
        expect_groups(s, 3);
    }
}

static void wide_concats(struct scene *s) {
    enum { TOKENS = 700 };
    // As Flux joins its attention's result and its activations for their last product.
    CASE(s, "STRIDED_CHAIN", "concat_for_a_product") {
        int first = input(s, F32(32, TOKENS)), second = mul_mat(s, weights(s, F16(16, 64)), input(s, F32(16, TOKENS)));
        mul_mat(s, weights(s, F16(96, 8)), WITH_PARAMS(s, OP_CONCAT, first, unary(s, OP_GELU, second), .dim = 0));
        expect_groups(s, 3);
    }
    // As a UNet joins a skip connection.
    CASE(s, "STRIDED_CHAIN", "concat_for_a_group_norm") {
        int skipped = input(s, F32(40, 36, 16)), made = unary(s, OP_NEG, input(s, F32(40, 36, 32)));
        WITH_PARAMS(s, OP_GROUP_NORM, WITH_PARAMS(s, OP_CONCAT, made, skipped, .dim = 2), NO_NODE,
                    .groups = {1e-6F, 4});
        expect_groups(s, 3);
    }
    CASE(s, "STRIDED_CHAIN", "concat_of_a_source_that_changes") {
        int first = unary(s, OP_NEG, input(s, F32(48, TOKENS))), second = unary(s, OP_ABS, input(s, F32(48, TOKENS)));
        int row = slice(s, second, NE(48), 1, 3);
        binary_in_place(s, OP_ADD, row, row);
        build_op(&s->graph, OP_SUM_ROWS, WITH_PARAMS(s, OP_CONCAT, first, second, .dim = 1), NO_NODE, 0, 0);
    }
    CASE(s, "STRIDED_CHAIN", "modulation_made_after_its_norm") {
        int normed = build_op(&s->graph, OP_NORM, input(s, F32(24, 9)), NO_NODE, 1e-6F, 0);
        int both = mul_mat(s, weights(s, F16(8, 48)), input(s, F32(8)));
        int scaled = binary(s, OP_ADD, normed, binary(s, OP_MUL, normed, slice(s, both, NE(24), 0, 0)));
        binary(s, OP_ADD, scaled, slice(s, both, NE(24), 0, 24));
        expect_groups(s, 2);
    }
}

// Flux turns pairs with a table of 2x2 matrices, by copies, repeats and products.
static void flux_rope(struct scene *s, int size, int heads, int tokens) {
    CASE(s, "STRIDED_CHAIN", "flux_rope,size=%d,heads=%d,tokens=%d", size, heads, tokens) {
        static const int pair_last[4] = {3, 0, 1, 2};
        int x = build_cont(&s->graph, swap_axes(s, input(s, F32(size, heads, tokens)), 1, 2)), terms[2];
        x = build_cont(&s->graph, build_permute(&s->graph, reshape(s, x, NE(2, size / 2, tokens, heads)), pair_last));
        int table = build_cont(&s->graph, build_permute(&s->graph, input(s, F32(2, 2, size / 2, tokens)), pair_last));
        for (int i = 0; i < 2; i++) {
            int half = reshape(s, slice(s, x, NE(size / 2, tokens, heads), 3, i), NE(1, size / 2, tokens, heads));
            half = build_with_params(&s->graph, OP_REPEAT, half, NO_NODE, PARAMS(0), NE(2, size / 2, tokens, heads));
            terms[i] = binary(s, OP_MUL, half, slice(s, table, NE(2, size / 2, tokens), 3, i));
        }
        binary(s, OP_ADD, terms[0], terms[1]);
        expect_groups(s, 1);
    }
}

// A vocoder's activation: x + sin(a x)^2 c, with a and c for each channel.
static void snake(struct scene *s, struct tensor_spec spec, sinter_type factors) {
    CASE(s, "STRIDED_CHAIN", "snake,x=%s,factors=%s", SHOW(spec), type_info(factors)->name) {
        int x = input(s, spec), wave = unary(s, OP_SIN, binary(s, OP_MUL, x, input(s, TENSOR(factors, 1, 8))));
        binary(s, OP_ADD, x, binary(s, OP_MUL, unary(s, OP_SQR, wave), input(s, TENSOR(factors, 1, 8))));
        expect_groups(s, 1);
    }
}

static void strided_chains(struct scene *s) {
    snake(s, F32(16, 8, 2, 3), SINTER_F32);
    flux_rope(s, 16, 3, 7);
    CASE(s, "STRIDED_CHAIN", "concat_then_modulate") {
        int first = input(s, F32(24, 5)), both = WITH_PARAMS(s, OP_CONCAT, first, input(s, F32(24, 9)), .dim = 1);
        int normed = build_op(&s->graph, OP_NORM, both, NO_NODE, 1e-6F, 0);
        int gain = build_cont(&s->graph, slice(s, input(s, F32(72)), NE(24), 0, 24));
        binary(s, OP_ADD, normed, binary(s, OP_MUL, normed, gain));
        expect_groups(s, 1);
    }
    CASE(s, "STRIDED_CHAIN", "source_changes_after_its_copy") {
        int x = filled(s, F32(4), VALUES(1, 2, 3, 4)), copy = build_cont(&s->graph, x);
        expect_answer(s, binary(s, OP_SUB, binary_in_place(s, OP_ADD, x, x), copy), VALUES(1, 2, 3, 4));
    }
    CASE(s, "STRIDED_CHAIN", "copy_aligns_a_matrix") {
        int w = build_cont(&s->graph, input(s, ARRANGED(UNALIGNED, SINTER_F32, 8, 9)));
        mul_mat(s, w, input(s, F32(8, 9)));
        expect_groups(s, 2);
    }
    CASE(s, "STRIDED_CHAIN", "sum_with_own_transpose") {
        int x = unary(s, OP_NEG, input(s, F32(6, 6)));
        binary(s, OP_ADD, x, swap_axes(s, x, 0, 1));
        expect_groups(s, 2);
    }
}

// With an image's many tokens, a norm has smaller teams, and a GEMM tiles of other widths.
static void project_tokens(struct scene *s, int tokens, int width, int outputs) {
    CASE(s, "NORM_MUL_MAT", "tokens=%d,width=%d,outputs=%d", tokens, width, outputs) {
        int normed = build_op(&s->graph, OP_NORM, input(s, F32(width, tokens)), NO_NODE, 1e-5F, 0);
        binary(s, OP_ADD, mul_mat(s, weights(s, F16(width, outputs)), normed), input(s, F32(outputs, tokens)));
        expect_groups(s, 2);
    }
}

void diffusion_cases(struct scene *s) {
    attend(s, 40, 2, 70, 77, 0);
    attend(s, 40, 3, 230, 500, 0);
    attend(s, 64, 4, 190, 200, 0); // three warpgroups, on the emulator's four SMs
    attend(s, 64, 3, 20, 20, 1);
    project_tokens(s, 1050, 64, 100);
    attention_hazards(s);
    convolve(s, F32(9, 9, 20, 2), 1, 7, 2);
    convolve_small(s, F16(7, 5, 24, 2), F16(3, 2, 24, 70), 2);
    convolve_volume(s, 43, 5, 1, 1, 0, 1, 3);
    convolve_causally(s, 24, 64);
    depthwise_by_patches(s, false);
    wide_concats(s);
    arranged_images(s, 30);
    convolution_neighbours(s);
    strided_chains(s);
    res_block_case(s, "RES_BLOCK", 12, 32);
    transformer_case(s, "TRANSFORMER", 33, 80, 2);
}

void diffusion_full_cases(struct scene *s) {
    static const int sizes[] = {40, 64, 80, 128, 160, 512};
    EACH(int, size, sizes) {
        attend(s, *size, *size == 512 ? 1 : 4, 300, 300, 0);
        attend(s, *size, 2, 77, 77, 77);
    }
    convolve(s, F16(33, 17, 4), 3, 320, 1);
    convolve(s, ARRANGED(PERMUTED, SINTER_F32, 16, 16, 64, 3), 3, 3, 2);
    convolve(s, F32(8, 8, 320), 3, 640, 1);
    convolve(s, F32(16, 16, 128), 1, 513, 1);
    EACH(sinter_type, type, float_types) {
        convolve_small(s, ARRANGED(PERMUTED, *type, 5, 4, 16, 3), F16(3, 3, 16, 33), 1);
        convolve_small(s, F32(6, 3, 8), TENSOR(*type, 1, 1, 8, 130), 1);
        convolve_small(s, TENSOR(*type, 3, 3, 32), F16(3, 3, 32, 9), 1);
    }
    convolve_volume(s, 43, 3, 1, 1, 0, 1, 3);
    convolve_volume(s, 43, 1, 1, 1, 1, 1, 4); // only the middle plane meets the volume
    convolve_volume(s, 43, 7, 1, 2, 2, 2, 8); // two series of frames
    convolve_volume(s, 43, 4, 1, 1, 2, 1, 4);
    convolve_volume(s, 6, 5, 1, 1, 0, 1, 3);
    convolve_volume(s, 43, 5, 2, 1, 0, 1, 2);
    convolve_volume(s, 5, 3, 33, 1, 0, 1, 2); // the batch is too large
    convolve_causally(s, 40, 96);
    depthwise_by_patches(s, true);
    arranged_images(s, 1502);
    attend(s, 64, 20, 1024, 77, 0);
    attend(s, 64, 20, 1024, 1000, 0);
    project_tokens(s, 1050, 640, 100);
    project_tokens(s, 1024, 1280, 1280);
    project_tokens(s, 4096, 640, 640);
    flux_rope(s, 128, 24, 100);
    snake(s, ARRANGED(PADDED, SINTER_F32, 16, 8), SINTER_F32);
    snake(s, F16(16, 8), SINTER_F16);
    snake(s, F16(16, 8), SINTER_F32);
    res_block_case(s, "RES_BLOCK", 48, 64);
    transformer_case(s, "TRANSFORMER", 256, 320, 8);
}
