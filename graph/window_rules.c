// Rules for the ops that slide a window: pooling and the convolutions.
#include "graph/rules.h"

enum { LONGEST_SIDE = 1 << 30 };

// How many places a window of `size` takes along dimension d of an image.
static sinter_status count_places(const struct op_call *call, int d, int64_t image, int64_t size, int64_t dilation,
                                  int64_t *places) {
    int64_t stride = call->params->window.stride[d], pad = call->params->window.pad[d];
    REQUIRE(stride > 0 && dilation > 0 && pad >= 0 && (size > 0 || call->op == OP_CONV_3D),
            "strides, dilations and window sizes must be positive, and padding not negative");
    SUPPORT(image + 2 * pad < LONGEST_SIDE && size < LONGEST_SIDE / dilation, "a side must be shorter than 2^30");
    // The division rounds towards zero, so a window may overhang by less than a stride.
    *places = (image + 2 * pad - dilation * (size - 1) - 1) / stride + 1;
    REQUIRE(*places > 0, "the window is larger than the padded image");
    return SINTER_OK;
}

// The sources are a kernel and an image, whose first `dims` dimensions are spatial.
static sinter_status slide_kernel(const struct op_call *call, int dims, int64_t places[3]) {
    SUPPORT(is_float(call->sources[1]->type), "the image must be of a float type");
    for (int d = 0; d < dims; d++)
        TRY(count_places(call, d, call->sources[1]->ne[d], call->sources[0]->ne[d], call->params->window.dilation[d],
                         &places[d]));
    return SINTER_OK;
}

sinter_status rule_pool(const struct op_call *call, struct layout *result) {
    const struct window_params *window = &call->params->window;
    int64_t ne[4];
    TRY(all_floats(call));
    REQUIRE(window->averages == 0 || window->averages == 1, "the pooling must take the largest or the average");
    memcpy(ne, call->sources[0]->ne, sizeof ne);
    for (int d = 0; d < (call->op == OP_POOL_2D ? 2 : 1); d++)
        TRY(count_places(call, d, ne[d], window->size[d], 1, &ne[d]));
    return result_is(result, SINTER_F32, ne);
}

// The caller's layout may ask for another type than F32.
static sinter_status patches_shaped(struct layout *result, const int64_t ne[4]) {
    SUPPORT(is_float(result->type), "the result must be of a float type");
    return result_is(result, result->type, ne);
}

sinter_status rule_im2col(const struct op_call *call, struct layout *result) {
    const int64_t *kernel = call->sources[0]->ne, *image = call->sources[1]->ne;
    int32_t is_2d = call->params->window.is_2d;
    int64_t places[3];
    REQUIRE(is_2d == 1 || (is_2d == 0 && image[3] == 1), "the image must have one or two spatial dimensions");
    REQUIRE(kernel[1 + is_2d] == image[1 + is_2d], "the kernel and the image must have the same channels");
    TRY(slide_kernel(call, 1 + is_2d, places));
    if (is_2d)
        return patches_shaped(result, (int64_t[]){kernel[0] * kernel[1] * kernel[2], places[0], places[1], image[3]});
    return patches_shaped(result, (int64_t[]){kernel[0] * kernel[1], places[0], image[2], 1});
}

static sinter_status slide_volume(const struct op_call *call, int64_t places[3]) {
    int64_t channels = call->params->window.channels;
    REQUIRE(channels > 0 && call->sources[1]->ne[3] % channels == 0,
            "the channels must divide dimension 3 of the image");
    return slide_kernel(call, 3, places);
}

sinter_status rule_im2col_3d(const struct op_call *call, struct layout *result) {
    const int64_t *kernel = call->sources[0]->ne, channels = call->params->window.channels;
    int64_t places[3];
    TRY(slide_volume(call, places));
    REQUIRE(kernel[0] * kernel[1] * kernel[2] < MAX_TENSOR_SIZE / channels, "the result is too large");
    return patches_shaped(result, (int64_t[]){kernel[0] * kernel[1] * kernel[2] * channels, places[0], places[1],
                                              places[2] * (call->sources[1]->ne[3] / channels)});
}

sinter_status rule_conv_3d(const struct op_call *call, struct layout *result) {
    int64_t places[3], channels = call->params->window.channels, planes = 0;
    TRY(all_floats(call));
    TRY(slide_volume(call, places));
    REQUIRE(call->sources[0]->ne[3] % channels == 0, "the channels must divide dimension 3 of the kernel");
    REQUIRE(!__builtin_mul_overflow(call->sources[0]->ne[3] / channels, call->sources[1]->ne[3] / channels, &planes),
            "the result is too large");
    return result_is(result, SINTER_F32, (int64_t[]){places[0], places[1], places[2], planes});
}

sinter_status rule_conv_2d(const struct op_call *call, struct layout *result) {
    const int64_t *kernel = call->sources[0]->ne, *image = call->sources[1]->ne;
    int64_t places[3];
    TRY(all_floats(call));
    TRY(slide_kernel(call, 2, places));
    REQUIRE(kernel[2] == image[2], "the kernel and the image must have the same channels");
    SUPPORT(kernel[0] * kernel[1] * kernel[2] < 1 << 30 && places[0] * places[1] < 1 << 29,
            "the kernel or the image is too large");
    return patches_shaped(result, (int64_t[]){places[0], places[1], kernel[3], image[3]});
}

sinter_status rule_depthwise(const struct op_call *call, struct layout *result) {
    const int64_t *kernel = call->sources[0]->ne, *image = call->sources[1]->ne;
    int64_t places[3];
    TRY(all_floats(call));
    TRY(slide_kernel(call, 2, places));
    REQUIRE(kernel[2] == 1 && kernel[3] == image[2], "the kernel must have one plane for each channel");
    return result_is(result, call->sources[1]->type, (int64_t[]){places[0], places[1], image[2], image[3]});
}

// The length that `count` windows of `size` cover, a stride apart.
static sinter_status covered(const struct op_call *call, int64_t count, int64_t size, int64_t *length) {
    int64_t stride = call->params->window.stride[0];
    TRY(all_floats(call));
    REQUIRE(stride > 0 && count > 0 && size > 0, "the stride and the sizes must be positive");
    SUPPORT(count < LONGEST_SIDE / stride && size < LONGEST_SIDE, "a side must be shorter than 2^30");
    *length = (count - 1) * stride + size;
    return SINTER_OK;
}

sinter_status rule_col2im(const struct op_call *call, struct layout *result) {
    const struct window_params *window = &call->params->window;
    const int64_t *ne = call->sources[0]->ne;
    int64_t length = 0;
    REQUIRE(window->channels > 0 && ne[0] % window->channels == 0 && ne[2] == 1 && ne[3] == 1 && window->pad[0] >= 0,
            "the operand must be one matrix, whose rows the channels divide");
    TRY(covered(call, ne[1], ne[0] / window->channels, &length));
    return result_is(result, call->sources[0]->type,
                     (int64_t[]){length - 2 * (int64_t)window->pad[0], window->channels, 1, 1});
}

sinter_status rule_transposed_1d(const struct op_call *call, struct layout *result) {
    const int64_t *kernel = call->sources[0]->ne, *x = call->sources[1]->ne;
    int64_t length = 0;
    REQUIRE(kernel[2] == x[1] && kernel[3] == 1 && x[2] == 1 && x[3] == 1,
            "the operand must be one matrix, with the kernel's channels");
    TRY(covered(call, x[0], kernel[0], &length));
    return result_is(result, SINTER_F32, (int64_t[]){length, kernel[1], 1, 1});
}

sinter_status rule_transposed_2d(const struct op_call *call, struct layout *result) {
    const int64_t *kernel = call->sources[0]->ne, *image = call->sources[1]->ne;
    int64_t width = 0, height = 0;
    REQUIRE(kernel[3] == image[2], "the kernel and the image must have the same channels");
    TRY(covered(call, image[0], kernel[0], &width));
    TRY(covered(call, image[1], kernel[1], &height));
    return result_is(result, SINTER_F32, (int64_t[]){width, height, kernel[2], image[3]});
}

static sinter_status count_phases(const struct op_call *call, int64_t *phases) {
    const int32_t *size = call->params->window.size;
    TRY(all_floats(call));
    REQUIRE(size[0] > 0 && size[1] > 0, "each side must have a phase");
    *phases = (int64_t)size[0] * size[1];
    return SINTER_OK;
}

sinter_status rule_phase_filters(const struct op_call *call, struct layout *result) {
    const int32_t *size = call->params->window.size;
    const int64_t *kernel = call->sources[0]->ne;
    int64_t phases = 0;
    TRY(count_phases(call, &phases));
    REQUIRE(kernel[0] % size[0] == 0 && kernel[1] % size[1] == 0, "the kernel must be a multiple of its phases");
    return result_is(result, call->sources[0]->type,
                     (int64_t[]){kernel[0] / size[0], kernel[1] / size[1], kernel[3], phases * kernel[2]});
}

// The caller's layout gives the sides.
sinter_status rule_interleave(const struct op_call *call, struct layout *result) {
    const int64_t *planes = call->sources[0]->ne;
    int64_t phases = 0;
    TRY(count_phases(call, &phases));
    REQUIRE(call->params->window.stride[0] > 0, "the stride must be positive");
    REQUIRE(planes[2] % phases == 0, "each phase must have as many planes");
    return result_is(result, call->sources[0]->type,
                     (int64_t[]){result->ne[0], result->ne[1], planes[2] / phases, planes[3]});
}

sinter_status rule_ssm_conv(const struct op_call *call, struct layout *result) {
    const int64_t *x = call->sources[0]->ne, *kernel = call->sources[1]->ne;
    TRY(all_floats(call));
    REQUIRE(kernel[1] == x[1] && kernel[2] == 1 && kernel[3] == 1 && x[3] == 1,
            "the kernel must have one row for each channel");
    REQUIRE(kernel[0] > 0 && x[0] >= kernel[0] - 1, "a sequence must start with the kernel's length less one");
    return result_is(result, SINTER_F32, (int64_t[]){x[1], x[0] - kernel[0] + 1, x[2], 1});
}
