// Matrix products. A block of rows and columns is summed over the whole depth, then passed through the part's steps.
#include "cpu/access.h"
#include "cpu/column_order.h"
#include "cpu/handoff.h"
#include "cpu/patches.h"
#include "cpu/product_input.h"

#include <math.h>
#include <string.h>

enum {
    // Up to this many columns, reading the weights for each costs less than making panels of them.
    QUANTISED_MATVEC_COLUMNS = 2,
    FLOAT_MATVEC_COLUMNS = 3 * FEW_COLUMNS,
    MATVEC_BLOCK_ROWS = 1024,
    MATVEC_SHARED_ROWS = 64, // rows that stay in the cache while each column uses them
    FLOAT_SHARED_ROWS = 16,
    // A block's sums and its slice of the input stay in the second-level cache, and a panel in the first.
    GEMM_BLOCK_ROWS = 128,
    GEMM_BLOCK_COLUMNS = 256,
    COLUMNS_PER_PREFETCH = 48, // a multiple of what any kernel takes at once
    // From this many columns, tiles repay widening quantised weights. They go through the input so fast that a block
    // must be larger, or fetching it from the shared cache would take longer than the sums.
    FEWEST_TILED_COLUMNS = 64,
    TILED_BLOCK_ROWS = 256,
    TILED_BLOCK_COLUMNS = 512,
    TILED_TASKS_PER_THREAD = 2,
    TAPERED_TASKS_PER_THREAD = 4,
    FEWEST_HANDED_COLUMNS = 2 * TILE_SIDE,
    FEWEST_HANDED_TURNS = 3, // with fewer left, a block ends before a helper has fetched its share
    FLOAT_PANEL_SIZE = 4096,
    FEWEST_MULTIPLIES = 1 << 16, // that are worth a task of their own
};

struct product_part {
    struct program program;
    const struct operand *weights[2];
    int dot_count;
    bool quantised; // the input is rounded to 8 bits, for the weights' integer dots
    bool tiled;     // the input and the weights are rounded to BF16, for the matrix unit
    int64_t form;
    int64_t matvec_columns; // the most that a block may have and still skip the panels
    int64_t sharing;        // neighbouring columns that use one matrix; with experts, on average
    int64_t block_rows, block_columns, column_blocks;
    // Tasks share out strips of `strip_rows` rows, from every slice of columns in turn. A block is one or more strips.
    int64_t strip_rows, strips_per_slice, strips, strips_per_task;
    bool tapers; // tasks get ever smaller: few then bear the cost of starting, and the threads still end together
    int tasks;
    int64_t pitch; // between columns of sums
};

struct product_job {
    struct handoff handoff;
    const struct job *job;
    struct product_input input;
    const struct column_order *order; // NULL unless the columns choose their matrices
    struct product_part parts[MAX_PARTS];
    int64_t sums, panel, stage; // offsets of private scratch
    int tasks;
    bool makes_input, hands_off; // in a task before the others; to tasks after them
    atomic_bool has_input;
};

// One matrix's share of a block.
struct block {
    struct product_job *product;
    const struct product_part *part;
    const struct variant *variant;
    int64_t first_row, rows, first_column, columns, depth;
    const struct operand *weights;
    int64_t offset; // of the first row
    float *sums;
    void *panel, *stage;
};

// Both matrices' shares. A GEMM works through them a panel's depth at a time, and has taken `turn` such turns.
struct block_work {
    struct block dots[2];
    int64_t turn;
};

static void dot_quantised_rows(const struct block *block) {
    const struct product_input *input = &block->product->input;
    const struct block_kernels *kernels = &block->variant->blocks[block->weights->type];
    int64_t at_once = block->columns == 1 ? block->rows : MATVEC_SHARED_ROWS;
    for (int64_t row = 0; row < block->rows; row += at_once) {
        struct rows weights = rows_at(block->weights, block->offset + row * block->weights->stride[1]);
        for (int64_t c = 0; c < block->columns; c++)
            kernels->dot_rows(block->sums + c * block->part->pitch + row, weights, min64(at_once, block->rows - row),
                              block->depth, input_spans(input, block->part->form, 0, block->first_column + c),
                              input->columns);
    }
}

static struct columns float_columns(const struct block *block, int64_t k) {
    const struct product_input *input = &block->product->input;
    return (struct columns){input_floats(input, block->part->form, block->first_column) + k, 1, input->pitch,
                            block->columns};
}

static void dot_float_rows(const struct block *block) {
    const struct float_kernels *kernels = &block->variant->floats[block->weights->type];
    int64_t at_once = block->columns <= FEW_COLUMNS ? block->rows : FLOAT_SHARED_ROWS, pitch = block->part->pitch;
    for (int64_t row = 0; row < block->rows; row += at_once) {
        struct rows weights = rows_at(block->weights, block->offset + row * block->weights->stride[1]);
        struct columns input = float_columns(block, 0);
        for (int64_t c = 0; c < block->columns; c += FEW_COLUMNS, input.at += FEW_COLUMNS * input.pitch) {
            input.count = min64(FEW_COLUMNS, block->columns - c);
            kernels->dot_rows(block->sums + c * pitch + row, pitch, weights, min64(at_once, block->rows - row),
                              block->depth, &input);
        }
    }
}

// True if the matrix is transposed: neighbouring rows have their values side by side.
static bool lies_crosswise(const struct group *group, const struct operand *weights) {
    return !is_convolution(group) && is_float(weights->type) && weights->stride[1] == 1 &&
           (weights->stride[0] != 1 || group->product.depth == 1);
}

static struct rows crosswise_rows(const struct operand *weights, int64_t offset) {
    return (struct rows){element_address(weights, offset), weights->stride[0] * type_info(weights->type)->bytes};
}

static void add_crosswise_rows(const struct block *block) {
    struct columns input = float_columns(block, 0);
    block->variant->floats[block->weights->type].add_rows(block->sums, block->part->pitch,
                                                          crosswise_rows(block->weights, block->offset), block->depth,
                                                          block->rows, &input);
}

// Each row's weights from depth `k` on.
static struct rows weights_from(const struct block *block, int64_t row, int64_t k) {
    return rows_at(block->weights, block->offset + row * block->weights->stride[1] + k);
}

// A packer reads a whole panel, so one at an edge is first copied out and filled up with zeros.
static struct rows whole_panel(const struct block *block, int64_t row, int64_t rows, int64_t k, int64_t depth) {
    struct rows weights = weights_from(block, row, k);
    if (rows == block->variant->panel_rows && depth == SPAN)
        return weights;
    int64_t pitch = max64(MAX_SPAN_BYTES, bytes_of(block->weights, SPAN));
    memset(block->stage, 0, (size_t)(block->variant->panel_rows * pitch));
    for (int64_t r = 0; r < rows; r++)
        memcpy((uint8_t *)block->stage + r * pitch, weights.at + r * weights.pitch,
               (size_t)bytes_of(block->weights, depth));
    return (struct rows){block->stage, pitch};
}

// The same rows' next `depth` values, less the line that these end in.
static struct upcoming next_weights(const struct block *block, int64_t row, int64_t rows, int64_t k, int64_t depth) {
    struct rows weights = weights_from(block, row, k);
    int64_t bytes = bytes_of(block->weights, depth);
    weights.at += bytes + CACHE_LINE - 1;
    return (struct upcoming){.weights = weights, .rows = k + depth < block->depth ? rows : 0, .bytes = bytes};
}

static void multiply_tiled_panel(const struct block *block, int64_t row, int64_t rows, int64_t k, int64_t depth) {
    const struct tile_kernels *kernels = block->variant->tiles;
    const struct product_input *input = &block->product->input;
    const struct product_part *part = block->part;
    sinter_type type = block->weights->type;
    for (int64_t done = 0; done < depth; done += SPAN)
        (type == SINTER_BF16 ? kernels->pack_bf16 : block->variant->blocks[type].pack)(
            (char *)block->panel + done / SPAN * MAX_PANEL_BYTES,
            whole_panel(block, row, rows, k + done, min64(SPAN, depth - done)));
    struct upcoming upcoming = next_weights(block, row, rows, k, depth);
    int64_t panels = divide_up(block->rows, MAX_PANEL_ROWS);
    upcoming.share = row / MAX_PANEL_ROWS + (block->weights == part->weights[0] ? 0 : panels);
    upcoming.shares = upcoming.rows ? part->dot_count * panels : 0;
    kernels->multiply(&(struct tile_product){block->sums + row, part->pitch, block->panel, type, block->stage, depth,
                                             input_pieces(input, part->form, k, block->first_column),
                                             input_piece_step(input), block->columns},
                      upcoming);
}

// Prefetches go a few at a time, between the columns: a burst of them holds up the loads that follow it.
static void multiply_quantised_panel(const struct block *block, int64_t row, int64_t rows, int64_t k, int64_t depth) {
    const struct block_kernels *kernels = &block->variant->blocks[block->weights->type];
    const struct input_span *input =
        input_spans(&block->product->input, block->part->form, k / SPAN, block->first_column);
    struct upcoming next = next_weights(block, row, rows, k, depth);
    kernels->pack(block->panel, whole_panel(block, row, rows, k, depth));
    // No earlier span has prefetched the first.
    if (k == 0 && row + rows < block->rows)
        prefetch_rows(weights_from(block, row + rows, 0), rows, next.bytes + CACHE_LINE - 1);
    int64_t share = divide_up(next.rows, divide_up(block->columns, COLUMNS_PER_PREFETCH));
    for (int64_t c = 0; c < block->columns; c += COLUMNS_PER_PREFETCH, next.rows -= share) {
        prefetch_rows(next.weights, min64(share, next.rows), next.bytes);
        next.weights.at += share * next.weights.pitch;
        kernels->multiply(block->sums + row + c * block->part->pitch, block->part->pitch, block->panel, depth,
                          input + c, min64(COLUMNS_PER_PREFETCH, block->columns - c));
    }
}

static int64_t float_panel_depth(const struct variant *variant) {
    return FLOAT_PANEL_SIZE / variant->panel_rows;
}

static void multiply_float_panel(const struct block *block, int64_t row, int64_t rows, int64_t k, int64_t depth) {
    const struct variant *variant = block->variant;
    int64_t offset = block->offset + row * block->weights->stride[1] + k * block->weights->stride[0];
    if (k + depth < block->depth && has_plain_rows(block->weights))
        prefetch_rows(rows_at(block->weights, offset + depth), rows, depth * type_info(block->weights->type)->bytes);
    bool crosswise = lies_crosswise(block->product->job->group, block->weights);
    if (rows < variant->panel_rows)
        memset(crosswise ? block->panel : block->stage, 0,
               (size_t)(crosswise ? depth * variant->panel_rows : FLOAT_PANEL_SIZE) * sizeof(float));
    if (crosswise) {
        variant->floats[block->weights->type].widen_rows(block->panel, variant->panel_rows,
                                                         crosswise_rows(block->weights, offset), depth, rows);
    } else {
        read_rows(variant, block->stage, float_panel_depth(variant), block->weights, offset, rows, depth);
        variant->transpose(block->panel, variant->panel_rows, block->stage, float_panel_depth(variant),
                           variant->panel_rows, round_up(depth, 4));
    }
    variant->multiply(block->sums + row, block->part->pitch, block->panel, depth, float_columns(block, k));
}

static void multiply_patch_panel(const struct block *block, int64_t row, int64_t rows, int64_t k, int64_t depth) {
    fill_patch_panel(block->variant, block->panel,
                     &(struct patches){&block->product->job->group->product.window, block->weights, block->offset,
                                       block->first_row + row, rows, k, depth});
    block->variant->multiply(block->sums + row, block->part->pitch, block->panel, depth, float_columns(block, k));
}

// Gives idle threads equal shares of the last columns. Their sums stay where they are, in this thread's scratch.
static void hand_off_columns(struct block_work *work) {
    struct handoff *handoff = &work->dots[0].product->handoff;
    for (int64_t takers = handoff->idle; takers > 0; takers--) {
        int64_t units = divide_up(work->dots[0].columns, FEWEST_HANDED_COLUMNS);
        int64_t kept = (units - divide_up(units - 1, takers + 1)) * FEWEST_HANDED_COLUMNS;
        if (units < 2)
            return;
        struct block_work piece = *work;
        for (struct block *block = piece.dots; block < piece.dots + 2; block++) {
            block->first_column += kept;
            block->columns -= kept;
            block->sums += kept * block->part->pitch;
        }
        if (!handoff_give(handoff, &piece))
            return;
        work->dots[0].columns = work->dots[1].columns = kept;
    }
}

static void multiply_panels(struct block_work *work) {
    const struct product_job *product = work->dots[0].product;
    const struct product_part *part = work->dots[0].part;
    const struct variant *variant = product->job->variant;
    void (*multiply)(const struct block *, int64_t, int64_t, int64_t, int64_t) =
        part->tiled                           ? multiply_tiled_panel
        : part->quantised                     ? multiply_quantised_panel
        : is_convolution(product->job->group) ? multiply_patch_panel
                                              : multiply_float_panel;
    int64_t panel_depth = part->tiled ? TILED_SPANS * SPAN : part->quantised ? SPAN : float_panel_depth(variant);
    int64_t depth = product->input.depth, spans = divide_up(depth, panel_depth), turns = spans * part->dot_count;
    struct tile_shapes hosts_tiles;
    if (part->tiled)
        variant->tiles->claim(&hosts_tiles);
    for (; work->turn < turns; work->turn++) {
        if (product->hands_off && turns - work->turn >= FEWEST_HANDED_TURNS)
            hand_off_columns(work);
        // Tiles take the two matrices in turns, so that they fetch the input once. The others' caches are too small.
        const struct block *block = &work->dots[part->tiled ? work->turn % part->dot_count : work->turn / spans];
        int64_t k = (part->tiled ? work->turn / part->dot_count : work->turn % spans) * panel_depth;
        for (int64_t row = 0; row < block->rows; row += variant->panel_rows)
            multiply(block, row, min64(variant->panel_rows, block->rows - row), k, min64(panel_depth, depth - k));
    }
    if (part->tiled)
        variant->tiles->restore(&hosts_tiles);
}

// A dot that is not finite may have met a closed key's value, so it is added up again without those.
static void leave_out_closed_keys(const struct block *block) {
    enum { PIECE = 256 };
    const struct operand *values = block->weights;
    struct columns input = float_columns(block, 0);
    for (int64_t c = 0; c < block->columns; c++) {
        float *sums = block->sums + c * block->part->pitch, piece[PIECE];
        bool doubtful = !isfinite(block->variant->sum_squares(sums, block->rows));
        for (int64_t row = 0; doubtful && row < block->rows; row++) {
            if (isfinite(sums[row]))
                continue;
            sums[row] = 0;
            for (int64_t k = 0; k < block->depth; k += PIECE) {
                const float *chances = input.at + c * input.pitch + k;
                struct run run = {block->offset + row * values->stride[1] + k * values->stride[0], values->stride[0],
                                  min64(PIECE, block->depth - k)};
                read_floats(block->variant, piece, values, &run);
                for (int64_t i = 0; i < run.count; i++)
                    sums[row] += chances[i] == 0 ? 0 : chances[i] * piece[i];
            }
        }
    }
}

static void finish_block(const struct block_work *work, int thread) {
    const struct block *block = work->dots;
    struct dots dots = {{block[0].sums, block[1].sums}, block->part->pitch};
    for (int d = 0; d < block->part->dot_count; d++)
        if (block->product->job->group->product.weighs_values && !block->part->quantised)
            leave_out_closed_keys(&block[d]);
    const struct program *program = &block->part->program;
    const struct column_order *order = block->product->order;
    int64_t at_once = order ? 1 : program->capacity / block->rows, row_length = program->part.row_length;
    for (int64_t c = 0; c < block->columns; c += at_once) {
        int64_t column = order ? order->column_at[block->first_column + c] : block->first_column + c;
        struct tile tile = {column * row_length + block->first_row, block->rows, min64(at_once, block->columns - c),
                            row_length};
        program_run_tile(program, thread, tile,
                         (struct dots){{dots.at[0] + c * dots.pitch, dots.at[1] + c * dots.pitch}, dots.pitch});
    }
}

// The columns of one block. The slice's `matrix` is the position to give the weights' maps.
static struct column_slice slice_at(const struct product_job *product, const struct product_part *part, int64_t index) {
    if (product->order)
        return product->order->slices[index];
    int64_t within = index % part->column_blocks * part->block_columns;
    int64_t first = index / part->column_blocks * part->sharing + within;
    return (struct column_slice){first, min64(part->block_columns, part->sharing - within), first};
}

static int64_t sums_per_dot(const struct product_part *part) {
    return round_up(part->block_columns, part->tiled ? TILE_SIDE : 1) * part->pitch;
}

// Memory is the limit of a mat-vec, so it should not stand idle while another thread makes the input.
static void prefetch_until_input(const struct block *block) {
    enum { STRETCH = 1024, MOST_BYTES = 256 << 10 };
    struct rows rows = weights_from(block, 0, 0);
    for (int64_t done = 0; done < min64(block->rows * rows.pitch, MOST_BYTES) && !block->product->has_input;
         done += STRETCH)
        prefetch_rows((struct rows){rows.at + done, 0}, 1, STRETCH);
}

static void run_block(struct product_job *product, const struct product_part *part, struct column_slice slice,
                      int64_t first_row, int64_t rows, int thread) {
    const struct job *job = product->job;
    const struct group *group = job->group;
    bool has_matrix = !product->order || slice.matrix < group->product.experts;
    int64_t sharing = product->order ? slice.count : part->sharing;
    struct block_work work = {.turn = 0};
    for (int d = 0; d < 2; d++) {
        const struct operand *weights = part->weights[d];
        work.dots[d] = (struct block){
            .product = product,
            .part = part,
            .variant = job->variant,
            .first_row = first_row,
            .rows = rows,
            .first_column = slice.first,
            .columns = slice.count,
            .depth = product->input.depth,
            .weights = weights,
            .offset =
                map_apply(&weights->map, slice.matrix) + (is_convolution(group) ? 0 : first_row * weights->stride[1]),
            .sums = (float *)private_at(job, thread, product->sums) + d % part->dot_count * sums_per_dot(part),
            .panel = private_at(job, thread, product->panel),
            .stage = private_at(job, thread, product->stage)};
        if (has_matrix && part->matvec_columns && !product->has_input)
            prefetch_until_input(&work.dots[d]);
    }
    for (int spins = 0; !product->has_input;)
        pool_pause(&spins);
    bool adds_rows =
        sharing <= FEW_COLUMNS && lies_crosswise(group, part->weights[0]) && lies_crosswise(group, part->weights[1]);
    bool by_panels = has_matrix && !adds_rows && sharing > part->matvec_columns;
    for (const struct block *block = work.dots; block < work.dots + part->dot_count; block++) {
        if (!has_matrix || by_panels || adds_rows)
            job->variant->fill(block->sums, !has_matrix && slice.matrix == group->product.experts ? NAN : 0,
                               block->columns * part->pitch);
        else
            (is_quantised(block->weights->type) ? dot_quantised_rows : dot_float_rows)(block);
        if (has_matrix && adds_rows)
            add_crosswise_rows(block);
    }
    if (by_panels)
        multiply_panels(&work);
    finish_block(&work, thread);
}

static int64_t first_strip(const struct product_part *part, int64_t task) {
    int64_t left = part->tasks - task;
    if (part->tapers)
        return part->strips - part->strips * left * (left + 1) / part->tasks / (part->tasks + 1);
    return min64(task * part->strips_per_task, part->strips);
}

static void run_blocks(struct product_job *product, int task, int thread) {
    const struct product_part *part = product->parts;
    for (; task >= part->tasks; part++)
        task -= part->tasks;
    for (int64_t strip = first_strip(part, task), end = first_strip(part, task + 1), count; strip < end;
         strip += count) {
        int64_t within = strip % part->strips_per_slice, first_row = within * part->strip_rows;
        count = min64(min64(end - strip, part->strips_per_slice - within), part->block_rows / part->strip_rows);
        run_block(product, part, slice_at(product, part, strip / part->strips_per_slice), first_row,
                  min64(count * part->strip_rows, part->program.part.row_length - first_row), thread);
    }
}

static void help_others(struct product_job *product, int thread) {
    for (struct block_work work; handoff_take(&product->handoff, thread, &work); handoff_finish(&product->handoff)) {
        for (int d = 0; d < 2; d++) {
            work.dots[d].panel = private_at(product->job, thread, product->panel);
            work.dots[d].stage = private_at(product->job, thread, product->stage);
        }
        multiply_panels(&work);
        finish_block(&work, thread);
    }
}

static void run_task(void *context, int task, int thread) {
    struct product_job *product = context;
    task -= product->makes_input;
    if (task < 0) {
        input_compute_on(&product->input, thread);
        product->has_input = true;
    } else if (task >= product->tasks) {
        help_others(product, thread);
    } else {
        run_blocks(product, task, thread);
        if (product->hands_off)
            handoff_finish(&product->handoff);
    }
}

static int64_t columns_sharing(const struct operand *weights, int64_t columns) {
    return weights->map.rank == 0 ? columns : weights->map.stride[0] ? 1 : weights->map.size[0];
}

static void choose_method(struct product_part *part, const struct job *job, const struct part *source) {
    const struct group *group = job->group;
    part->dot_count = source->dots[1] == NONE ? 1 : 2;
    const struct operand *first = &group->operands[group->steps[source->dots[0]].operand];
    const struct operand *last = &group->operands[group->steps[source->dots[part->dot_count - 1]].operand];
    part->weights[0] = first;
    part->weights[1] = last;
    int64_t columns = group->product.columns;
    part->sharing = greatest_divisor(columns_sharing(first, columns), columns_sharing(last, columns));
    if (group->product.expert_ids != NONE)
        part->sharing = divide_up(columns, group->product.experts);
    bool plain = !is_convolution(group) && group->product.depth > 0 && first->stride[0] == 1 && last->stride[0] == 1;
    bool may_narrow = group->product.precision == PRECISION_Q8;
    bool repays_tiles = is_quantised(first->type) ? part->sharing >= FEWEST_TILED_COLUMNS
                                                  : first->type == SINTER_BF16 && part->sharing > FEW_COLUMNS;
    part->tiled = job->variant->tiles && repays_tiles && plain && may_narrow && last->type == first->type &&
                  !group->product.weighs_values;
    part->quantised = is_quantised(first->type) && may_narrow && !part->tiled;
    part->matvec_columns = !plain || part->tiled   ? 0
                           : part->quantised       ? QUANTISED_MATVEC_COLUMNS
                           : is_float(first->type) ? FLOAT_MATVEC_COLUMNS
                                                   : 0;
}

// A block holds whole heads, and whole panels too unless that would make it huge.
static int64_t row_unit(int64_t head, int64_t panel) {
    for (int64_t unit = head; unit <= MATVEC_BLOCK_ROWS; unit += head)
        if (unit % panel == 0)
            return unit;
    return head;
}

static void count_tasks(struct product_part *part, int64_t slices, int threads) {
    part->strips = part->strips_per_slice * slices;
    int64_t tasks = divide_up(part->strips, part->strips_per_task);
    part->tasks = (int)(part->tapers ? min64(tasks, (int64_t)threads * TAPERED_TASKS_PER_THREAD) : tasks);
}

static void choose_blocks(struct product_part *part, const struct job *job, const struct part *source,
                          const struct column_order *order) {
    const struct product *product = &job->group->product;
    // So few columns seldom choose the same matrix.
    bool matvec = part->sharing <= part->matvec_columns && (!order || product->columns <= MOST_NORMED_EXPERTS);
    int64_t head = max64(source->head_size, 1), panel = job->variant->panel_rows;
    int64_t unit = row_unit(head, matvec ? PADDING : panel);
    part->column_blocks = divide_up(part->sharing, part->tiled ? TILED_BLOCK_COLUMNS : GEMM_BLOCK_COLUMNS);
    part->block_columns = divide_up(part->sharing, part->column_blocks);
    part->column_blocks = divide_up(part->sharing, part->block_columns);
    int64_t slices = product->columns / part->sharing * part->column_blocks;
    int64_t row_cost = max64(product->depth, 1) * part->block_columns;
    if (order) {
        slices = order->slice_count;
        part->block_columns = order->widest;
    }
    int64_t rows = items_per_task(job, source->row_length * slices, FEWEST_MULTIPLIES / row_cost);
    if (part->tiled)
        rows = max64(rows, source->row_length * slices / job->threads / TILED_TASKS_PER_THREAD);
    rows = matvec ? MATVEC_BLOCK_ROWS : min64(rows, part->tiled ? TILED_BLOCK_ROWS / part->dot_count : GEMM_BLOCK_ROWS);
    part->block_rows = round_up(min64(rows, source->row_length), unit);
    part->pitch = round_up(part->block_rows, max64(panel, PADDING));
    // An odd number of cache lines, so that a tile's rows do not compete for one cache set.
    part->pitch += part->tiled ? PADDING : 0;
    part->tapers = matvec;
    part->strip_rows = matvec ? unit : part->block_rows;
    part->strips_per_slice = divide_up(source->row_length, part->strip_rows);
    // A GEMM's task is one block, which balances the threads best, unless blocks are tiny or very many.
    part->strips_per_task =
        max64(FEWEST_MULTIPLIES / row_cost / part->strip_rows, divide_up(part->strips_per_slice * slices, 1 << 20));
    count_tasks(part, slices, job->threads);
}

// The sums that a thread hands off stay in its scratch, so it must have no further block.
static bool may_hand_off(const struct product_job *product) {
    bool wide = false;
    for (const struct product_part *part = product->parts; part < product->parts + product->job->group->part_count;
         part++) {
        if (part->tapers || part->strips_per_task > 1)
            return false;
        wide |= part->sharing > FEWEST_HANDED_COLUMNS;
    }
    return wide && product->job->threads > 1 && product->input.depth > (int64_t)FEWEST_HANDED_TURNS * SPAN;
}

void run_product(struct job *job) {
    const struct group *group = job->group;
    struct product_job product;
    struct column_order order;
    product.job = job;
    product.order = group->product.expert_ids == NONE ? NULL : &order;
    if (product.order)
        order_lay_out(&order, job, min64(group->product.columns, GEMM_BLOCK_COLUMNS));
    input_lay_out(&product.input, job);
    int64_t sums = 0;
    product.tasks = 0;
    for (int p = 0; p < group->part_count; p++) {
        struct product_part *part = &product.parts[p];
        choose_method(part, job, &group->parts[p]);
        choose_blocks(part, job, &group->parts[p], product.order);
        program_lay_out(&part->program, job, p, part->block_rows);
        sinter_type form = part->tiled ? SINTER_BF16 : part->quantised ? part->weights[0]->type : SINTER_F32;
        part->form = input_add_form(&product.input, job, form);
        sums = max64(sums, part->dot_count * sums_per_dot(part));
    }
    product.sums = claim_floats(&job->private_bytes, sums);
    product.panel = claim_bytes(&job->private_bytes, (int64_t)TILED_SPANS * MAX_PANEL_BYTES);
    product.stage = claim_bytes(&job->private_bytes, MAX_PANEL_BYTES);
    product.hands_off = may_hand_off(&product);
    if (product.hands_off)
        handoff_lay_out(&product.handoff, job, sizeof(struct block_work));
    if (!job->pool)
        return;
    if (product.order) {
        order_columns(&order, job);
        product.input.place_of = order.place_of;
    }
    for (int p = 0; p < group->part_count; p++) {
        program_prepare(&product.parts[p].program);
        if (product.order)
            count_tasks(&product.parts[p], order.slice_count, job->threads);
        product.tasks += product.parts[p].tasks;
    }
    product.makes_input = product.tasks > 1 && input_is_one_task(&product.input);
    atomic_init(&product.has_input, !product.makes_input);
    if (!product.makes_input)
        input_compute(&product.input);
    if (product.hands_off)
        handoff_start(&product.handoff, product.tasks);
    pool_run(job->pool, product.makes_input + product.tasks + (product.hands_off ? job->threads : 0), run_task,
             &product);
}
