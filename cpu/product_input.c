#include "cpu/product_input.h"

#include <string.h>

enum { FEWEST_VALUES = 16384 }; // that are worth a task of their own

static int64_t count_repeats(const struct program *program, const struct product *product) {
    int64_t repeats = product->expert_ids == NONE ? 1 : max64(product->columns, 1);
    for (int i = 0; repeats > 1 && i < program->count; i++) {
        const struct step *step = &program->job->group->steps[program->steps[i]];
        if (step->code == STEP_ELEMENT || step->code == STEP_CONVERT || step->code == STEP_RMS_NORM)
            continue;
        if (step->code != STEP_LOAD || step->b != NONE)
            return 1;
        const struct index_map *map = &program->job->group->operands[step->operand].map;
        bool broadcasts = map->rank > 1 && map->size[0] == product->depth && map->stride[1] == 0;
        repeats = broadcasts && map->size[1] ? greatest_divisor(repeats, map->size[1]) : 1;
    }
    return repeats;
}

void input_lay_out(struct product_input *input, struct job *job) {
    const struct product *product = &job->group->product;
    program_lay_out(&input->program, job, INPUT_PART, 0);
    input->depth = product->depth;
    input->columns = product->columns;
    input->repeats = count_repeats(&input->program, product);
    input->columns_per_task =
        input->repeats * items_per_task(job, product->columns / input->repeats,
                                        FEWEST_VALUES / max64(product->depth, 1) / input->repeats);
    // An odd number of cache lines, so that neighbouring columns do not compete for one cache set.
    input->pitch = (divide_up(product->depth, PADDING) | 1) * PADDING;
    input->place_of = NULL;
    input->form_count = 0;
}

int64_t input_add_form(struct product_input *input, struct job *job, sinter_type type) {
    for (int f = 0; f < input->form_count; f++)
        if (input->forms[f].type == type)
            return input->forms[f].offset;
    int64_t column_bytes = type == SINTER_F32 ? input->pitch * (int64_t)sizeof(float)
                                              : divide_up(input->depth, SPAN) * (int64_t)sizeof(struct input_span);
    int64_t piece_bytes = input_piece_step(input) * (int64_t)sizeof(uint16_t);
    int64_t bytes =
        type == SINTER_BF16 ? divide_up(input->depth, TILE_DEPTH) * piece_bytes : input->columns * column_bytes;
    struct input_form form = {type, claim_bytes(&job->shared_bytes, bytes)};
    input->forms[input->form_count++] = form;
    return form.offset;
}

static int64_t place_of(const struct product_input *input, int64_t column) {
    return input->place_of ? input->place_of[column] : column;
}

// Rounding to 8 bits is slow enough that a repeated column copies the first of its kind.
static void keep_piece(const struct product_input *input, struct input_form form, int64_t column, int64_t first,
                       const float *values, int64_t count) {
    int64_t original = place_of(input, column - column % input->repeats);
    column = place_of(input, column);
    if (form.type == SINTER_F32) {
        float *floats = input_floats(input, form.offset, column);
        memcpy(floats + first, values, (size_t)count * sizeof *values);
        if (first + count == input->depth)
            memset(floats + input->depth, 0, (size_t)(input->pitch - input->depth) * sizeof *values);
        return;
    }
    const struct variant *variant = input->program.job->variant;
    if (form.type == SINTER_BF16) {
        variant->tiles->round(input_pieces(input, form.offset, first, column), input_piece_step(input), values, count);
        return;
    }
    const struct block_kernels *kernels = &variant->blocks[form.type];
    for (int64_t done = 0; done < count; done += SPAN) {
        struct input_span *spans = input_spans(input, form.offset, (first + done) / SPAN, 0);
        if (column == original)
            kernels->quantise(&spans[column], values + done, min64(SPAN, count - done));
        else
            spans[column] = spans[original];
    }
}

static void keep_values(const void *context, const float *values, int64_t first, int64_t count) {
    const struct product_input *input = context;
    int64_t length = min64(count, input->depth);
    for (int64_t done = 0; done < count; done += length)
        for (int f = 0; f < input->form_count; f++)
            for (int64_t r = 0; r < input->repeats; r++)
                keep_piece(input, input->forms[f], (first + done) / input->depth + r, first % input->depth,
                           values + done, length);
}

static void run_task(void *context, int task, int thread) {
    const struct product_input *input = context;
    int64_t first = task * input->columns_per_task, count = min64(input->columns_per_task, input->columns - first);
    if (input->repeats == 1)
        program_run_rows(&input->program, thread, first, count, keep_values, input);
    for (int64_t column = first; input->repeats > 1 && column < first + count; column += input->repeats)
        program_run_rows(&input->program, thread, column, 1, keep_values, input);
}

bool input_is_one_task(const struct product_input *input) {
    return input->depth && input->columns && input->columns <= input->columns_per_task;
}

void input_compute_on(struct product_input *input, int thread) {
    run_task(input, 0, thread);
}

void input_compute(struct product_input *input) {
    if (input->depth)
        pool_run(input->program.job->pool, (int)divide_up(input->columns, input->columns_per_task), run_task, input);
}
