// Groups that are only their steps: maps and row reductions.
#include "cpu/program.h"
#include "cpu/transposed.h"

enum {
    FEWEST_POSITIONS = 8192, // that are worth a task of their own
    SQUARE_RUNS = 16,        // of a tile across a transposed tensor: a cache line of it
};

struct map_job {
    struct program programs[MAX_PARTS];
    // An item is a row, or a tile of a map.
    int64_t items[MAX_PARTS], items_per_task[MAX_PARTS];
    int tasks[MAX_PARTS];
    int64_t crosswise_pitch[MAX_PARTS]; // positions between the runs of a tile; 0 if it has only one
    int first_task;                     // of this run of the pool: a series takes one for each part
};

// Along a transposed tensor, each value is in another cache line. Tiles then take several runs that share those lines.
static int64_t find_crosswise_pitch(const struct program *program) {
    const struct group *group = program->job->group;
    for (int i = 0; program->part.anchor == ANCHOR_MAP && !program->part.head_size && i < program->count; i++) {
        const struct step *step = &group->steps[program->steps[i]];
        if (step->code != STEP_LOAD || step->b != NONE || is_quantised(group->operands[step->operand].type))
            continue;
        const struct index_map *map = &group->operands[step->operand].map;
        if (map->rank < 2 || map->size[0] < PADDING || map->stride[0] < SQUARE_RUNS)
            continue;
        for (int64_t d = 0, pitch = 1; d < map->rank; pitch *= map->size[d++])
            if (map->stride[d] == 1 && map->size[d] >= SQUARE_RUNS && pitch && program->part.positions % pitch == 0)
                return pitch;
    }
    return 0;
}

static int64_t square_length(const struct program *program) {
    return program->capacity / SQUARE_RUNS;
}

static struct tile tile_at(const struct program *program, int64_t pitch, int64_t item) {
    int64_t positions = program->part.positions;
    if (!pitch)
        return (struct tile){item * program->capacity, min64(program->capacity, positions - item * program->capacity),
                             1, 0};
    int64_t length = square_length(program), across = divide_up(pitch, length);
    int64_t along = item % across * length, run = item / across * SQUARE_RUNS;
    return (struct tile){run * pitch + along, min64(length, pitch - along), min64(SQUARE_RUNS, positions / pitch - run),
                         pitch};
}

static void run_task(void *context, int task, int thread) {
    const struct map_job *map = context;
    int p = 0;
    task += map->first_task;
    while (task >= map->tasks[p])
        task -= map->tasks[p++];
    const struct program *program = &map->programs[p];
    int64_t first = task * map->items_per_task[p], count = min64(map->items_per_task[p], map->items[p] - first);
    if (program->part.anchor == ANCHOR_ROW) {
        program_run_rows(program, thread, first, count, NULL, NULL);
        return;
    }
    for (int64_t item = first; item < first + count; item++)
        program_run_tile(program, thread, tile_at(program, map->crosswise_pitch[p], item), (struct dots){0});
}

void run_map_or_rows(struct job *job) {
    struct map_job map;
    int tasks = map.first_task = 0;
    int64_t positions = 0;
    for (int p = 0; p < job->group->part_count; p++) {
        const struct part *part = &job->group->parts[p];
        program_lay_out(&map.programs[p], job, p, 0);
        int64_t item_size = part->anchor == ANCHOR_ROW ? max64(part->row_length, 1) : map.programs[p].capacity;
        int64_t pitch = map.crosswise_pitch[p] = find_crosswise_pitch(&map.programs[p]);
        map.items[p] =
            pitch ? divide_up(pitch, square_length(&map.programs[p])) * divide_up(part->positions / pitch, SQUARE_RUNS)
                  : divide_up(part->positions, item_size);
        map.items_per_task[p] = items_per_task(job, map.items[p], FEWEST_POSITIONS / item_size);
        map.tasks[p] = (int)divide_up(map.items[p], map.items_per_task[p]);
        tasks += map.tasks[p];
        positions += part->positions;
    }
    // In a series, a convolution may read what an earlier part writes.
    const struct step *steps = job->group->steps;
    int step_count = job->group->in_series ? 0 : job->group->step_count;
    struct transposed_scratch scratches[MAX_STEPS];
    for (int s = 0; s < step_count; s++)
        if (is_transposed_convolution(&steps[s]))
            scratches[s] = transposed_lay_out(job, &steps[s]);
    if (!job->pool)
        return;
    for (int s = 0; s < step_count; s++) {
        if (is_transposed_convolution(&steps[s])) {
            transposed_compute(job, &steps[s], scratches[s]);
            map.programs[steps[s].part].computed[s] = shared_at(job, scratches[s].result);
        }
    }
    for (int p = 0; p < job->group->part_count; p++)
        program_prepare(&map.programs[p]);
    bool shared_out = positions > FEWEST_POSITIONS;
    for (int p = 0; shared_out && map.first_task < tasks; p++) {
        int count = job->group->in_series ? map.tasks[p] : tasks;
        pool_run(job->pool, count, run_task, &map);
        map.first_task += count;
    }
    for (int task = 0; !shared_out && task < tasks; task++)
        run_task(&map, task, 0);
}
