// Pooling and the convolutions.
#include "tests/ops/cases.h"

#include <math.h>

#define SLIDE(s0, s1, p0, p1, d0, d1, ...) \
    ((struct window_params){               \
        .stride = {s0, s1, 2}, .pad = {p0, p1, 1}, .dilation = {d0, d1, 1}, .size = {3, 2}, __VA_ARGS__})
#define PLAIN SLIDE(1, 1, 1, 1, 1, 1, .is_2d = true)

static void slide(struct scene *s, enum op op, struct tensor_spec kernel, struct tensor_spec image,
                  struct window_params window) {
    CASE(s, op_table[op].name, "kernel=%s,image=%s,stride=%d:%d,pad=%d:%d,dilation=%d:%d", SHOW(kernel), SHOW(image),
         window.stride[0], window.stride[1], window.pad[0], window.pad[1], window.dilation[0], window.dilation[1]) {
        int first = input(s, kernel);
        WITH_PARAMS(s, op, first, input(s, image), .window = window);
    }
}

static void alone(struct scene *s, enum op op, struct tensor_spec x, struct window_params window) {
    CASE(s, op_table[op].name, "x=%s,averages=%d,pad=%d", SHOW(x), window.averages, window.pad[0])
        WITH_PARAMS(s, op, input(s, x), NO_NODE, .window = window);
}

static void windows_with_answers(struct scene *s) {
    CASE(s, "CONV_2D", "worked") {
        int kernel = filled(s, F32(2), VALUES(1, 10)), image = filled(s, F32(3), VALUES(1, 2, 3));
        expect_answer(s, WITH_PARAMS(s, OP_CONV_2D, kernel, image, .window = SLIDE(1, 1, 1, 0, 1, 1, 0)),
                      VALUES(10, 21, 32, 3));
    }
    CASE(s, "CONV_2D", "past_f16") {
        int kernel = filled(s, F16(1, 1, 80, 9), VALUES(2)), image = filled(s, F32(7, 7, 80, 2), VALUES(131072));
        expect_answer(s, WITH_PARAMS(s, OP_CONV_2D, kernel, image, .window = SLIDE(1, 1, 0, 0, 1, 1, 0)),
                      VALUES(160 * 131072));
    }
    CASE(s, "CONV_2D", "no_channels") {
        int kernel = input(s, F32(2, 1, EMPTY)), image = input(s, F32(3, 1, EMPTY));
        expect_answer(s, WITH_PARAMS(s, OP_CONV_2D, kernel, image, .window = SLIDE(1, 1, 1, 0, 1, 1, 0)), VALUES(0));
    }
    CASE(s, "CONV_TRANSPOSE_1D", "worked") {
        int kernel = filled(s, F32(3), VALUES(1, 2, 3)), x = filled(s, F32(2), VALUES(1, 10));
        expect_answer(s, WITH_PARAMS(s, OP_CONV_TRANSPOSE_1D, kernel, x, .window.stride = {2}),
                      VALUES(1, 2, 13, 20, 30));
    }
    CASE(s, "POOL_1D", "leaves_out_padding") {
        int x = filled(s, F32(3), VALUES(2, 4, 9));
        expect_answer(s, WITH_PARAMS(s, OP_POOL_1D, x, NO_NODE, .window = SLIDE(1, 1, 1, 0, 1, 1, .averages = true)),
                      VALUES(3, 5, 6.5));
    }
}

void window_cases(struct scene *s) {
    windows_with_answers(s);
    for (int averages = 0; averages < 2; averages++)
        alone(s, OP_POOL_2D, F32(11, 9, 3), SLIDE(2, 1, 1, 1, 1, 1, .averages = averages));
    alone(s, OP_COL2IM_1D, F32(15, 7), SLIDE(2, 1, 1, 0, 1, 1, .channels = 3));
    slide(s, OP_IM2COL, F16(3, 3, 3, 2), F32(9, 7, 3, 3), SLIDE(1, 2, 1, 2, 2, 1, .is_2d = true));
    slide(s, OP_IM2COL, F16(3, 5, 2), F32(20, 5, 3), SLIDE(2, 0, 1, 0, 1, 0, .is_2d = false));
    slide(s, OP_IM2COL_3D, F16(3, 1, 3, 6), F32(7, 5, 5, 9), SLIDE(1, 2, 1, 0, 1, 1, .channels = 3));
    slide(s, OP_CONV_3D, F16(3, 2, 3, 6), F32(7, 5, 5, 4), SLIDE(1, 2, 1, 0, 2, 1, .channels = 2));
    slide(s, OP_CONV_3D, F32(EMPTY, 1, 1, 1), F32(2, 2, 2, 1), SLIDE(1, 1, 0, 0, 1, 1, .channels = 1));
    slide(s, OP_CONV_2D_DW, F32(3, 3, 1, 5), ARRANGED(PERMUTED, SINTER_F32, 9, 7, 5, 3), SLIDE(2, 1, 1, 1, 1, 2, 0));
    slide(s, OP_CONV_TRANSPOSE_2D, F16(3, 3, 5, 4), F32(6, 5, 4, 3), SLIDE(2, 0, 0, 0, 0, 0, 0));
    slide(s, OP_CONV_2D_DW, F32(5, 3, 1, 3), F32(37, 6, 3, 2), SLIDE(2, 1, 7, 1, 3, 1, 0));
    slide(s, OP_CONV_TRANSPOSE_2D, F16(3, 4, 5, 8), F32(6, 5, 8, 2), SLIDE(2, 0, 0, 0, 0, 0, 0));
    CASE(s, "CONV_TRANSPOSE_1D", "infinite_pixel_stays_under_its_taps") {
        int kernel = weights(s, F32(3, 2, 8)), x = filled(s, F32(6, 8), VALUES(1, 2, INFINITY, 1, 2, 3));
        WITH_PARAMS(s, OP_CONV_TRANSPOSE_1D, kernel, x, .window.stride = {2});
    }
    // More pixels, channels and taps than the CPU multiplies at once.
    slide(s, OP_CONV_TRANSPOSE_2D, F32(6, 3, 11, 67), F32(9, 8, 67), SLIDE(3, 0, 0, 0, 0, 0, 0));
    slide(s, OP_CONV_TRANSPOSE_1D, F16(8, 5, 16), F32(21, 16), SLIDE(4, 0, 0, 0, 0, 0, 0));
    slide(s, OP_CONV_2D_DW, F32(3, 5, 1, 6), F32(41, 21, 6, 2), SLIDE(2, 1, 1, 3, 1, 2, 0));
    slide(s, OP_SSM_CONV, F32(8, 33, 3), F32(4, 33), PLAIN);
    slide(s, OP_CONV_2D, F16(3, 3, 32, 24), F16(20, 13, 32), PLAIN);
    slide(s, OP_CONV_2D, F16(3, 3, 120, 150), F16(11, 9, 120), PLAIN);
    slide(s, OP_CONV_2D, F32(5, 2, 3, 3), ARRANGED(PADDED, SINTER_F32, 19, 11, 3, 2), SLIDE(2, 3, 2, 1, 1, 2, 0));
    slide(s, OP_CONV_2D, F16(1, 1, 80, 9), F32(7, 7, 80, 2), SLIDE(1, 1, 0, 0, 1, 1, 0));
}

void window_full_cases(struct scene *s) {
    CASE(s, "CONV_2D_ROPE", "pairs_far_apart_in_a_large_image") {
        int kernel = weights(s, F16(3, 3, 2, 2)), image = input(s, F32(512, 512, 2));
        int y =
            WITH_PARAMS(s, OP_CONV_2D, kernel, image, .window = {.stride = {1, 1}, .pad = {1, 1}, .dilation = {1, 1}});
        build_rope(&s->graph, reshape(s, y, NE(1 << 18, 1, 2)), filled(s, I32(2), IDS(5)), NO_NODE,
                   plain_rope(1 << 18, SINTER_ROPE_NEOX));
    }
    static const int channels[] = {1, 4, 16, 40, 128, 320};
    EACH(int, count, channels) {
        slide(s, OP_CONV_2D, F16(3, 3, *count, 300), F16(9, 8, *count, 2), PLAIN);
        slide(s, OP_CONV_2D, F16(3, 3, *count, 3), F32(65, 33, *count), SLIDE(2, 2, 0, 0, 1, 1, 0));
    }
    EACH(enum arrangement, arrangement, arrangements) {
        EACH(sinter_type, type, float_types)
            slide(s, OP_CONV_2D, ARRANGED(*arrangement, *type, 3, 4, 17, 6),
                  ARRANGED(*arrangement, *type, 18, 9, 17, 2), PLAIN);
        alone(s, OP_POOL_1D, ARRANGED(*arrangement, SINTER_F16, 17, 3, 2, 2), SLIDE(2, 1, 1, 0, 1, 1, 0));
        slide(s, OP_CONV_TRANSPOSE_1D, ARRANGED(*arrangement, SINTER_F32, 5, 3, 4), F32(9, 4),
              SLIDE(3, 0, 0, 0, 0, 0, 0));
    }
    EACH(enum arrangement, arrangement, arrangements)
        slide(s, OP_CONV_3D, ARRANGED(*arrangement, SINTER_F32, 2, 3, 3, 6),
              ARRANGED(*arrangement, SINTER_F16, 7, 5, 6, 3), SLIDE(1, 2, 1, 0, 2, 1, .channels = 3));
    EACH(enum arrangement, arrangement, arrangements) {
        slide(s, OP_CONV_TRANSPOSE_2D, ARRANGED(*arrangement, SINTER_F16, 2, 3, 4, 5),
              ARRANGED(*arrangement, SINTER_F32, 13, 6, 5, 2), SLIDE(4, 0, 0, 0, 0, 0, 0));
        slide(s, OP_CONV_2D_DW, ARRANGED(*arrangement, SINTER_F32, 3, 2, 1, 6),
              ARRANGED(*arrangement, SINTER_F32, 41, 30, 6, 2), PLAIN);
    }
    slide(s, OP_CONV_TRANSPOSE_1D, F16(400, 3, 2), F32(70, 2), SLIDE(100, 0, 0, 0, 0, 0, 0));
    EACH(enum arrangement, arrangement, arrangements) {
        slide(s, OP_CONV_TRANSPOSE_1D, ARRANGED(*arrangement, SINTER_F32, 6, 3, 9), F32(30, 9),
              SLIDE(3, 0, 0, 0, 0, 0, 0));
        slide(s, OP_CONV_TRANSPOSE_2D, ARRANGED(*arrangement, SINTER_F16, 2, 4, 4, 8),
              ARRANGED(*arrangement, SINTER_F32, 13, 6, 8, 2), SLIDE(2, 0, 0, 0, 0, 0, 0));
    }
    for (int taps = 1; taps <= 11; taps += 2) {
        slide(s, OP_CONV_TRANSPOSE_1D, F16(taps, 24, 40), F32(70, 40), SLIDE(4, 0, 0, 0, 0, 0, 0));
        slide(s, OP_CONV_TRANSPOSE_2D, F32(taps, 5, 3, 9), F32(7, 4, 9, 2), SLIDE(3, 0, 0, 0, 0, 0, 0));
    }
    slide(s, OP_CONV_TRANSPOSE_1D, F32(5, 4, 16), F32(1, 16), SLIDE(1, 0, 0, 0, 0, 0, 0));
    slide(s, OP_CONV_TRANSPOSE_1D, F32(4, 96, 192), F32(512, 192), SLIDE(2, 0, 0, 0, 0, 0, 0));
    slide(s, OP_CONV_2D_DW, F16(7, 7, 1, 40), F16(14, 14, 40), SLIDE(1, 1, 3, 3, 1, 1, 0));
    slide(s, OP_CONV_2D_DW, F32(3, 3, 1, 40), F32(30, 29, 40), SLIDE(2, 2, 1, 1, 1, 1, 0));
    slide(s, OP_CONV_2D_DW, F32(31, 1, 1, 8), F32(999, 1, 8), SLIDE(1, 1, 15, 0, 2, 1, 0));
    // A card of few SMs arranges these images in bands. In the second, some bands lie wholly in the padding.
    slide(s, OP_CONV_2D, F16(3, 3, 2, 3), F32(301, 250, 2, 2), SLIDE(2, 3, 1, 2, 1, 2, 0));
    slide(s, OP_CONV_2D, F16(1, 2, 1, 2), F16(500, 600), SLIDE(9, 7, 0, 900, 1, 1, 0));
    // Eleven seconds of sound are more places than one axis of a grid may have.
    slide(s, OP_IM2COL, F16(7, 1, 32), F32(176000), SLIDE(1, 0, 3, 0, 1, 0, .is_2d = false));
    slide(s, OP_CONV_2D, F16(7, 1, 1, 8), F32(176000), SLIDE(1, 1, 3, 0, 1, 1, 0));
    slide(s, OP_CONV_2D, F16(1, 1, 2, 2), F32(2, 1, 2, 65537), SLIDE(1, 1, 0, 0, 1, 1, 0));
    slide(s, OP_CONV_2D, F16(31, 31, 2, 5), F32(40, 33, 2), SLIDE(1, 1, 40, 5, 1, 1, 0));
}
