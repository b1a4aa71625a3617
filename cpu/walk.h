// Follows a map from one position on, without dividing again for each run.
#ifndef SINTER_CPU_WALK_H
#define SINTER_CPU_WALK_H

#include "fusion/operand.h"

struct run {
    int64_t offset, stride, count;
};

// `rows` runs like this one, `pitch` apart.
struct sheet {
    struct run run;
    int64_t rows, pitch;
};

struct walk {
    const struct index_map *map;
    int64_t offset, digits[MAX_RANK];
};

// Adds `count` to a digit. As in map_apply(), the last has no limit.
static inline void walk_on(struct walk *walk, int digit, int64_t count) {
    const struct index_map *map = walk->map;
    for (int d = digit; d < map->rank; d++) {
        walk->digits[d] += count;
        walk->offset += count * map->stride[d];
        if (walk->digits[d] < map->size[d] || d + 1 == map->rank)
            return;
        count = walk->digits[d] == map->size[d] ? 1 : walk->digits[d] / map->size[d];
        walk->digits[d] -= count * map->size[d];
        walk->offset -= count * map->size[d] * map->stride[d];
    }
}

// A walk is not returned: copying one just after it was written stalls for longer than a short run takes.
static inline void walk_start(struct walk *walk, const struct index_map *map, int64_t position) {
    *walk = (struct walk){.map = map};
    walk_on(walk, 0, position);
}

// The longest run from here, of up to `most` elements.
static inline struct run run_ahead(const struct walk *walk, int64_t most) {
    const struct index_map *map = walk->map;
    return (struct run){walk->offset, map->rank ? map->stride[0] : 0,
                        map->rank > 1 ? min64(most, map->size[0] - walk->digits[0]) : most};
}

// Likewise, the largest sheet.
static inline struct sheet sheet_ahead(const struct walk *walk, int64_t most) {
    const struct index_map *map = walk->map;
    struct sheet sheet = {run_ahead(walk, most), 1, 0};
    if (map->rank < 2 || sheet.run.count < map->size[0])
        return sheet;
    sheet.rows = map->rank > 2 ? map->size[1] - walk->digits[1] : most;
    sheet.rows = sheet.rows * sheet.run.count > most ? most / sheet.run.count : sheet.rows;
    sheet.pitch = map->stride[1];
    return sheet;
}

// Passes that sheet, and returns how many elements that was.
static inline int64_t walk_past(struct walk *walk, const struct sheet *sheet) {
    if (sheet->rows > 1)
        walk_on(walk, 1, sheet->rows);
    else
        walk_on(walk, 0, sheet->run.count);
    return sheet->rows * sheet->run.count;
}

static inline struct run run_at(const struct index_map *map, int64_t position, int64_t most) {
    if (map->rank < 2)
        return (struct run){map->rank ? position * map->stride[0] : 0, map->rank ? map->stride[0] : 0, most};
    struct walk walk;
    walk_start(&walk, map, position);
    return run_ahead(&walk, most);
}

// True if each row of `length` positions, counted from the first, is one run.
static inline bool rows_are_runs(const struct index_map *map, int64_t length) {
    return map->rank < 2 || map->size[0] == length || map->size[0] % length == 0;
}

// The offsets at which `count` such rows start, from row number `first`.
static inline void find_row_starts(int64_t *starts, const struct index_map *map, int64_t length, int64_t first,
                                   int64_t count) {
    int64_t sizes[MAX_RANK], strides[MAX_RANK];
    int rank = 0;
    for (int d = 0; d < map->rank; d++) {
        sizes[rank] = d + 1 == map->rank ? INT64_MAX : d ? map->size[d] : map->size[0] / length;
        strides[rank] = d ? map->stride[d] : map->stride[0] * length;
        rank += sizes[rank] > 1;
    }
    for (; rank < 2; rank++) {
        sizes[rank] = INT64_MAX;
        strides[rank] = 0;
    }
    // Two digits are followed here, and the others are found again when those run out.
    for (int64_t done = 0; done < count;) {
        int64_t low = (first + done) % sizes[0], high = (first + done) / sizes[0] % sizes[1];
        int64_t offset = map_apply(map, (first + done) * length) - low * strides[0];
        for (; done < count && high < sizes[1]; high++, low = 0, offset += strides[1])
            for (; done < count && low < sizes[0]; low++)
                starts[done++] = offset + low * strides[0];
    }
}

#endif
