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

static inline struct walk walk_from(const struct index_map *map, int64_t position) {
    struct walk walk = {.map = map};
    walk_on(&walk, 0, position);
    return walk;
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
    struct walk walk = walk_from(map, position);
    return run_ahead(&walk, most);
}

#endif
