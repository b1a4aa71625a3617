#include "kernels/depthwise.h"

#include "base/os.h"

EMBED_TEXT(depthwise_text, "kernels/portable/depthwise.kernel");

enum { FEWEST_PLACES = 4096, MOST_ROWS = 8, LONGEST_COLUMN = 40 };

static const struct step *find_depthwise(const struct group *group) {
    for (const struct step *step = group->steps; step < group->steps + group->step_count; step++)
        if (step->code == STEP_FORMULA && step->op == OP_CONV_2D_DW)
            return step;
    return NULL;
}

// The pixels of a column that this many rows of the result read.
static int64_t column_length(const struct step *step, const struct operand *kernel, int64_t rows) {
    return (rows - 1) * step->params.window.stride[1] + (kernel->ne[1] - 1) * step->params.window.dilation[1] + 1;
}

// How many channels the positions take before they move along a row: one or all. Or 0, if they take another order.
static int64_t inner_channels(const struct operand *place) {
    const int64_t *ne = place->ne, plane = ne[0] * ne[1], counts[] = {1, ne[2]};
    for (int i = 0; i < COUNT_OF(counts); i++) {
        struct index_map order = {0};
        map_append(&order, counts[i], plane);
        map_append(&order, plane, 1);
        map_append(&order, ne[2] / counts[i] * ne[3], plane * counts[i]);
        if (map_equal(&order, &place->map))
            return counts[i];
    }
    return 0;
}

bool suits_depthwise(const struct group *group) {
    const struct step *step = find_depthwise(group);
    if (!step || group->parts[0].head_size || group->parts[0].positions < FEWEST_PLACES)
        return false;
    const struct operand *place = &group->operands[step->operand];
    return inner_channels(place) && place[2].region.bytes && column_length(step, place + 1, 1) <= LONGEST_COLUMN;
}

static void write_source(struct writer *writer, const char *const names[3], int slot) {
    const struct operand *source = &writer->group->operands[slot];
    struct term strides[4];
    for (int d = 0; d < 4; d++)
        strides[d] =
            d == 0 && source->stride[0] == 1 ? literal("to_index(1u)") : index_argument(writer, source->stride[d]);
    define(writer, names[0], type_name(source->type));
    define(writer, names[1], constant(slot));
    define_table(writer, names[2], strides, 4);
}

sinter_status generate_depthwise(const struct target *target, const struct group *group, struct launch_sink *sink) {
    const struct step *step = find_depthwise(group);
    const struct window_params *window = &step->params.window;
    const struct operand *place = &group->operands[step->operand], *kernel = place + 1, *image = place + 2;
    int64_t rows = min64(MOST_ROWS, power_of_two_above(place->ne[1])), inner = max64(inner_channels(place), 1);
    while (column_length(step, kernel, rows) > LONGEST_COLUMN)
        rows /= 2;
    int64_t strips = divide_up(place->ne[1], rows), items = group->parts[0].positions / place->ne[1] * strips;
    struct writer writer;
    writer_start(&writer, target, group);
    int threads = writer_threads(&writer, 256);
    struct term sizes[2], strides[2], pads[2], dilations[2], sides[2];
    for (int d = 0; d < 2; d++) {
        sizes[d] = constant(kernel->ne[d]);
        strides[d] = constant(window->stride[d]);
        dilations[d] = constant(window->dilation[d]);
        pads[d] = word_argument(&writer, window->pad[d]);
        sides[d] = word_argument(&writer, image->ne[d]);
    }
    write_helpers(&writer);
    define_table(&writer, "KERNEL_SIZE", sizes, 2);
    define_table(&writer, "KERNEL_STRIDE", strides, 2);
    define_table(&writer, "KERNEL_DILATION", dilations, 2);
    define_table(&writer, "KERNEL_PAD", pads, 2);
    define_table(&writer, "IMAGE_SIZE", sides, 2);
    write_source(&writer, (const char *[]){"TAP_TYPE", "TAP_SLOT", "TAP_STRIDE"}, step->operand + 1);
    write_source(&writer, (const char *[]){"IMAGE_TYPE", "IMAGE_SLOT", "IMAGE_STRIDE"}, step->operand + 2);
    define(&writer, "ROWS", constant(rows));
    define(&writer, "HEIGHT", word_argument(&writer, place->ne[1]));
    define(&writer, "ITEMS", index_argument(&writer, items));
    define(&writer, "BY_INNER", constant(divisor_argument(&writer, inner)));
    define(&writer, "BY_OUTER", constant(divisor_argument(&writer, place->ne[2] / inner)));
    define(&writer, "BY_LINE", constant(divisor_argument(&writer, inner * place->ne[0])));
    define(&writer, "BY_STRIPS", constant(divisor_argument(&writer, strips)));
    CODE(&writer, "FUNCTION void finish(Context ctx, Lanes lanes, float sum) {\n");
    write_body(&writer, &(struct body){.width = 1,
                                       .results = {NONE, NONE},
                                       .stores = true,
                                       .given_count = 1,
                                       .given = {{(int)(step - group->steps), "same_floats(sum)"}}});
    CODE(&writer, "}\n");
    return writer_finish(&writer, divide_up(items, threads), (const char *[]){depthwise_text, NULL}, sink);
}
