// Cuts a GEMM's columns into tiles that share a matrix, first grouping them if each chooses its own.
#include "kernels/generate.h"

#include "base/os.h"

EMBED_TEXT(columns_text, "kernels/portable/columns.kernel");
EMBED_TEXT(grouping_text, "kernels/portable/grouping.kernel");

bool is_worth_grouping(const struct group *group) {
    enum { FEWEST_FOR_EACH_MATRIX = 2, FEWEST_COLUMNS = 32 };
    const struct product *product = &group->product;
    return product->choice != NONE &&
           product->columns >= max64(FEWEST_FOR_EACH_MATRIX * product->matrices, FEWEST_COLUMNS);
}

// For chosen matrices, half as many again as the average lets most of them be read for one tile only.
int64_t columns_worth_a_tile(const struct group *group) {
    const struct product *product = &group->product;
    return product->choice != NONE ? divide_up(3 * product->columns, 2 * product->matrices) : columns_per_matrix(group);
}

int64_t grouped_tiles(const struct group *group, int tile_columns) {
    return group->product.columns / tile_columns + group->product.matrices + 1;
}

int64_t grouped_bytes(const struct group *group, int tile_columns) {
    return 4 * grouped_tiles(group, tile_columns) * (tile_columns + 1);
}

void write_column_tiles(struct writer *writer, int tile_columns, int64_t matrix_columns) {
    define(writer, "TILE_COLUMNS", constant(tile_columns));
    define(writer, "MATRIX_TILES", word_argument(writer, divide_up(matrix_columns, tile_columns)));
    define(writer, "MATRIX_COLUMNS", index_argument(writer, matrix_columns));
    if (writer->group->product.choice != NONE)
        define(writer, "GROUPED", constant(bind_scratch(writer, 0, grouped_bytes(writer->group, tile_columns), true)));
    CODE(writer, columns_text);
}

sinter_status generate_grouping(const struct target *target, const struct group *group, int tile_columns,
                                struct launch_sink *sink) {
    struct writer writer;
    writer_start(&writer, target, group);
    define_shared(&writer, "COUNTS", (int64_t)2 * writer_threads(&writer, 256));
    write_product(&writer, word_argument(&writer, group->product.depth));
    write_column_tiles(&writer, tile_columns, 1);
    define(&writer, "ALL_COLUMNS", word_argument(&writer, group->product.columns));
    return writer_finish(&writer, group->product.matrices + 1, (const char *[]){grouping_text, NULL}, sink);
}

sinter_status lower_in_slices(const struct target *target, const struct group *group, group_lowering *lower,
                              struct launch_sink *sink) {
    enum { MOST_BYTES = 128 << 20, FEWEST_COLUMNS = 8, WIDEST_TILE = 256 };
    int64_t columns = group->product.columns, most = max64(MOST_BYTES / 2 / group->product.depth, FEWEST_COLUMNS);
    if (columns <= most || group->product.window.size[0])
        return lower(target, group, sink);
    // A slice holds whole runs of the columns that share a matrix, or lies within one.
    int64_t shared = columns_per_matrix(group), unit = shared, span = columns;
    if (shared > most || group->product.choice != NONE) {
        span = shared > most ? shared : columns;
        for (unit = WIDEST_TILE; unit > most;)
            unit /= 2;
    }
    int64_t units = divide_up(span, unit), step = divide_up(units, divide_up(units, most / unit)) * unit;
    struct group slice = *group;
    struct product *product = &slice.product;
    for (product->all_columns = columns; product->first_column < columns; product->first_column += product->columns) {
        product->columns = min64(step, span - product->first_column % span);
        TRY(lower(target, &slice, sink));
    }
    return SINTER_OK;
}
