// Cuts a GEMM's columns into tiles that share a matrix, first sorting them by expert for a grouped GEMM.
#include "kernels/generate.h"

#include "base/os.h"

EMBED_TEXT(columns_text, "kernels/portable/columns.kernel");
EMBED_TEXT(grouping_text, "kernels/portable/grouping.kernel");

static bool is_worth_grouping(const struct group *group) {
    enum { FEWEST_FOR_EACH_MATRIX = 2, FEWEST_COLUMNS = 32 };
    const struct product *product = &group->product;
    return product->expert_ids != NONE &&
           product->columns >= max64(FEWEST_FOR_EACH_MATRIX * product->experts, FEWEST_COLUMNS);
}

// A router's few long rows stay in the cache, and one mat-vec reads them again sooner than a GEMM's launches end.
static bool is_worth_rereading(const struct group *group) {
    enum { MOST_COLUMNS = 16, LEAST_DEPTH = 1024, MOST_WEIGHTS = 1 << 20 };
    const struct product *product = &group->product;
    return product_weights(group, 0, 0)->type == SINTER_F32 && product->columns <= MOST_COLUMNS &&
           product->depth >= LEAST_DEPTH && 2 * product_tasks(group) * product->depth <= MOST_WEIGHTS;
}

// A beam search has five sequences by default. Its small products take a GEMM three launches, and a mat-vec one.
bool is_beam_search(const struct group *group) {
    enum { BEAMS = 5, FEWEST_WEIGHTS = 1 << 20, MOST_WEIGHTS = 1 << 23 };
    int64_t weights = 2 * product_tasks(group) * group->product.depth;
    return product_weights(group, 0, 0)->type == SINTER_F16 && group->product.columns == BEAMS &&
           columns_per_matrix(group) == BEAMS && weights >= FEWEST_WEIGHTS && weights <= MOST_WEIGHTS;
}

bool is_gemm(const struct group *group) {
    return (columns_per_matrix(group) > MATVEC_COLUMNS && !is_worth_rereading(group) && !is_beam_search(group)) ||
           is_worth_grouping(group) || is_convolution(group);
}

// A tile half as wide again as an expert's average share holds all the columns of most experts, so they are read once.
int64_t columns_worth_a_tile(const struct group *group) {
    const struct product *product = &group->product;
    return product->expert_ids != NONE ? divide_up(3 * product->columns, 2 * product->experts)
                                       : columns_per_matrix(group);
}

int64_t count_column_tiles(const struct group *group, int tile_columns) {
    const struct product *product = &group->product;
    int64_t shared = columns_per_matrix(group);
    return product->expert_ids != NONE ? product->columns / tile_columns + product->experts + 1
                                       : divide_up(shared, tile_columns) * (product->columns / shared);
}

int64_t grouped_bytes(const struct group *group, int tile_columns) {
    return 4 * count_column_tiles(group, tile_columns) * (tile_columns + 2);
}

void write_column_tiles(struct writer *writer, int tile_columns, int64_t matrix_columns, bool compiled_in) {
    define(writer, "TILE_COLUMNS", compiled_in ? constant(tile_columns) : word_argument(writer, tile_columns));
    define(writer, "MATRIX_TILES", word_argument(writer, divide_up(matrix_columns, tile_columns)));
    define(writer, "MATRIX_COLUMNS", index_argument(writer, matrix_columns));
    if (writer->group->product.expert_ids != NONE)
        define(writer, "GROUPED",
               constant(bind_scratch(writer, 0, grouped_bytes(writer->group, tile_columns),
                                     writer->launch.need_not_repeat)));
    CODE(writer, columns_text);
}

// It is given only the ids, so that products which share those share one launch.
sinter_status generate_grouping(const struct target *target, const struct group *group, int tile_columns,
                                struct launch_sink *sink) {
    struct step step = group->steps[group->product.expert_ids];
    struct group ids = {
        .operands = &group->operands[step.operand], .operand_count = 1, .steps = &step, .product = group->product};
    step.operand = ids.product.expert_ids = 0;
    struct writer writer;
    writer_start(&writer, target, &ids);
    writer.launch.need_not_repeat = true;
    define_shared(&writer, "COUNTS", (int64_t)3 * writer_threads(&writer, 256));
    write_helpers(&writer);
    write_expert_ids(&writer);
    write_column_tiles(&writer, tile_columns, 1, false);
    define(&writer, "ALL_COLUMNS", word_argument(&writer, group->product.columns));
    return writer_finish(&writer, group->product.experts + 1, (const char *[]){grouping_text, NULL}, sink);
}
